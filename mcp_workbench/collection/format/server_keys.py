"""The keys of a server."""

from urllib.parse import urlsplit

from mcp_workbench.collection.format.shapes import (
    INVALID,
    ByType,
    Choice,
    Duration,
    Flag,
    Key,
    ListOf,
    MapOf,
    OrTemplate,
    Record,
    Text,
)
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.errors import InvalidFileError, Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.core.sizes import SIZE_PATTERN
from mcp_workbench.yamlio.source import Origin, plain

MODERN_REVISION = "2026-07-28"
HANDSHAKE_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
PROTOCOLS = ("auto", MODERN_REVISION, *HANDSHAKE_REVISIONS)
TRANSPORTS = ("stdio", "http", "sse")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
CLIENT_CREDENTIALS = "client_credentials"
GRANTS = ("authorization_code", CLIENT_CREDENTIALS)
STDIO_KEYS = ("command", "args", "cwd", "env", "inherit_env")
HTTP_KEYS = ("url", "headers", "auth", "ca_file")

# For each type: the keys that it needs, and those that it may have.
AUTH_TYPES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "bearer": (("token",), ()),
    "api_key": (("key",), ("header",)),
    "basic": (("username", "password"), ()),
    "oauth": (
        (),
        (
            *("scopes", "client_id", "client_secret", "issuer", "grant"),
            *("redirect_uri", "client_metadata_url", "resource", "allow_http"),
        ),
    ),
}
AUTH_SECRETS = ("token", "key", "password", "client_secret")

_ANY_TEXT = Text(may_be_blank=True)
_HEADER_NAME = Text(r"[\w!#$%&'*+.^`|~-]+", "A header's name has no spaces or colons.")
_ISSUER_HINT = "Add the URL of the authorization server that knows the client; the secret goes nowhere else."


def _text_like(pattern: str, hint: str) -> Text:
    return Text(pattern + r"|.*\{\{.*", hint)


def _build_auth(values: JsonObject, at: Origin, problems: list[Problem]) -> JsonObject:
    kind = values["type"]
    needed, optional = AUTH_TYPES[kind]
    takes = f"'{kind}' takes: {', '.join(needed + optional)}."
    problems += [at.problem(f"{kind} auth needs '{key}'", takes) for key in needed if key not in at.value]
    for key in values.keys() - {"type", *needed, *optional}:
        problems.append(at.child(key).problem(f"'{key}' does not belong to {kind} auth", takes, key=True))
    if kind == "oauth":
        _check_oauth(values, at, problems)
    return values


def _check_oauth(values: JsonObject, at: Origin, problems: list[Problem]) -> None:
    if values.get("grant") == CLIENT_CREDENTIALS and "client_secret" not in at.value:
        problems.append(at.child("grant").problem("client credentials need 'client_secret'", "Add it."))
    if "client_secret" in at.value:
        for key, hint in (("client_id", "Add the ID that came with the secret."), ("issuer", _ISSUER_HINT)):
            if key not in at.value:
                problems.append(at.child("client_secret").problem(f"'client_secret' needs '{key}'", hint, key=True))


AUTH = Record(
    {
        "type": Key(Choice(tuple(AUTH_TYPES)), f"One of {', '.join(AUTH_TYPES)}.", required=True),
        "token": Key(Text(), "Sent as 'Authorization: Bearer TOKEN'."),
        "key": Key(Text(), "The API key."),
        "header": Key(_HEADER_NAME, "The header that carries the key. Default: X-API-Key."),
        "username": Key(Text(), "The user's name."),
        "password": Key(_ANY_TEXT, "The user's password."),
        "scopes": Key(ListOf(Text(), one_will_do=True), "The scopes to ask for. Default: those that the server names."),
        "client_id": Key(Text(), "A client that is already registered. Default: one is registered at sign-in."),
        "client_secret": Key(Text(), "That client's secret."),
        "issuer": Key(
            _text_like(r"https?://\S+", "Write the authorization server's URL."),
            "The authorization server. Default: the one that the server names.",
        ),
        "grant": Key(
            OrTemplate(Choice(GRANTS)),
            "Default: a client with a secret uses its own credentials, unless someone has signed in.",
        ),
        "redirect_uri": Key(
            _text_like(
                r"http://(127\.0\.0\.1|localhost|\[::1\]):[0-9]+(/[^\s{}#]*)?",
                "It must be on this machine and have a port, like http://127.0.0.1:8765/callback.",
            ),
            "The client's registered redirect URI.",
        ),
        "client_metadata_url": Key(
            _text_like(r"https://[^\s/]+/\S+", "It must start with https:// and have a path."),
            "Your Client ID Metadata Document, for authorization servers that take one.",
        ),
        "resource": Key(Text(), "What the token is for. Default: the server's URL."),
        "allow_http": Key(Flag(), "Send tokens over plain HTTP to hosts other than this machine."),
    },
    _build_auth,
    constraints={
        "oneOf": [
            {
                "properties": {"type": {"const": kind}},
                "required": list(needed),
                "propertyNames": {"anyOf": [{"enum": ["type", *needed, *optional]}, {"pattern": "^x-"}]},
            }
            for kind, (needed, optional) in AUTH_TYPES.items()
        ],
        "dependentRequired": {"client_secret": ["client_id", "issuer"]},
        "if": {"properties": {"grant": {"const": CLIENT_CREDENTIALS}}, "required": ["grant"]},
        "then": {"required": ["client_secret"]},
    },
)


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _has_address(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname) and urlsplit(url).port != 0
    except ValueError:
        return False


def _build_server(values: JsonObject, at: Origin, problems: list[Problem]) -> Json:
    if ("command" in at.value) == ("url" in at.value):
        hint = "Use 'command' for a program to start, or 'url' for a server that is running."
        problems.append(at.problem("a server needs exactly one of 'command' and 'url'", hint))
        return INVALID
    own, foreign = ("command", HTTP_KEYS) if "command" in at.value else ("url", STDIO_KEYS)
    for key in filter(values.__contains__, foreign):
        message = f"'{key}' does not apply to a server with '{own}'"
        hint = "Pass credentials to a program through 'env'." if key in ("auth", "headers") else "Remove it."
        problems.append(at.child(key).problem(message, hint, key=True))
    transport = values.get("transport")
    if transport in TRANSPORTS and (transport == "stdio") != (own == "command"):
        hint = "'stdio' goes with 'command'; 'http' and 'sse' go with 'url'."
        problems.append(at.child("transport").problem(f"transport '{transport}' does not fit '{own}'", hint))
    if "url" in values and not is_url(values["url"]) and not has_template(values["url"]):
        problems.append(at.child("url").problem("'url' must start with http:// or https://", "Add the scheme."))
    elif "url" in values and not has_template(values["url"]) and not _has_address(values["url"]):
        problems.append(
            at.child("url").problem("the URL's host or port is not valid", "Write it like http://127.0.0.1:8000/mcp.")
        )
    if "connect_timeout" in values:
        values["connect_timeout"] = at.value["connect_timeout"]  # As written, so that the settings can be stored.
    return plain(values) if own in values else INVALID


SERVER_MAPPING = Record(
    {
        "command": Key(Text(), "The program to start. No shell is involved."),
        "args": Key(ListOf(_ANY_TEXT), "The program's arguments."),
        "cwd": Key(Text(), "Where it runs. Default: this file's folder."),
        "env": Key(MapOf(_ANY_TEXT), "Environment variables to add."),
        "inherit_env": Key(
            ByType(Flag(), sequence=ListOf(Text())),
            (
                "true (default) passes on the whole environment, false only PATH, "
                "HOME and the like, a list those and more."
            ),
        ),
        "url": Key(Text(), "A Streamable HTTP or HTTP+SSE endpoint."),
        "headers": Key(MapOf(_ANY_TEXT, _HEADER_NAME), "Headers for every request."),
        "auth": Key(AUTH, "How to authenticate."),
        "ca_file": Key(Text(), "A PEM file of the certificates to trust."),
        "transport": Key(OrTemplate(Choice(TRANSPORTS)), "Pins the transport instead of detecting it."),
        "protocol": Key(OrTemplate(Choice(PROTOCOLS)), "Pins the protocol revision. Default: auto."),
        "log_level": Key(
            OrTemplate(Choice((*LOG_LEVELS, "none"))), "The least severe logs to ask the server for. Default: debug."
        ),
        "roots": Key(ListOf(Text()), "Folders to offer to the server."),
        "connect_timeout": Key(OrTemplate(Duration(may_be_zero=False)), "How long connecting may take. Default: 60s."),
        "max_message_size": Key(
            OrTemplate(Text(SIZE_PATTERN, "Write a size such as 200MB or 1GiB.")),
            "The largest message that is accepted. Default: 64MiB.",
        ),
    },
    _build_server,
    constraints={
        "oneOf": [
            {"required": ["command"], "propertyNames": {"not": {"enum": list(HTTP_KEYS)}}},
            {"required": ["url"], "propertyNames": {"not": {"enum": list(STDIO_KEYS)}}},
        ],
        "dependentSchemas": {
            "command": {"properties": {"transport": {"not": {"enum": ["http", "sse"]}}}},
            "url": {
                "properties": {
                    "url": {"type": "string", "pattern": r"^[Hh][Tt][Tt][Pp][Ss]?://[^/]|\{\{"},
                    "transport": {"not": {"const": "stdio"}},
                }
            },
        },
    },
    mistakes={"type": "Did you mean 'transport'?", "timeout": "Did you mean 'connect_timeout'?"},
)
SERVER = ByType(Text(), mapping=SERVER_MAPPING)


def checked_server(settings: JsonObject, at: Origin | None = None) -> JsonObject:
    """The settings, normalised. Problems are reported at `at`, for settings that are no longer as written."""
    problems: list[Problem] = []
    origin = at._replace(value=plain(settings)) if at else Origin.unwritten(settings)
    checked: JsonObject = SERVER_MAPPING.read(origin, "the server", problems)
    if problems:
        raise InvalidFileError(problems)
    return checked
