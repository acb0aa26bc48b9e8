"""The keys of a server."""

import re
from urllib.parse import urlsplit

from mcp_workbench.collection.format.shapes import (
    INVALID,
    Anything,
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
from mcp_workbench.collection.sizes import SIZE_PATTERN
from mcp_workbench.collection.templates import has_template, texts_in
from mcp_workbench.core.errors import InvalidFileError, Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.core.text import nearest
from mcp_workbench.yamlio.source import Origin, plain

MODERN_REVISION = "2026-07-28"
HANDSHAKE_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
PROTOCOLS = ("auto", MODERN_REVISION, *HANDSHAKE_REVISIONS)
TRANSPORTS = ("stdio", "http", "sse")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
CLIENT_CREDENTIALS = "client_credentials"
GRANTS = ("authorization_code", CLIENT_CREDENTIALS)
STDIO_KEYS = ("command", "args", "cwd", "env", "inherit_env")
PROGRAM_KEYS = (*STDIO_KEYS, "start_early")
HTTP_KEYS = ("url", "headers", "auth", "ca_file")
CREDENTIAL_KEYS = ("headers", "auth")
PORT = "{{$port}}"

_PORT = re.compile(r"(?<!\\)\{\{\s*\$port\s*\}\}")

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

_CAPABILITIES = ("elicitation", "experimental", "extensions", "roots", "sampling", "tasks")
_ANY_TEXT = Text(may_be_blank=True)
HEADER_NAME = Text(r"[\w!#$%&'*+.^`|~-]+", "A header's name has no spaces or colons.")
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
        "header": Key(HEADER_NAME, "The header that carries the key. Default: X-API-Key."),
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
    own = next((key for key in ("process", "url", "command") if key in at.value), None)
    if own is None:
        hint = "Use 'command' for a program on stdio, 'url' for a server that is running, or both to start that one."
        problems.append(at.problem("a server needs 'command' or 'url'", hint))
        return INVALID
    foreign = HTTP_KEYS if own == "command" else () if own == "url" and "command" in at.value else PROGRAM_KEYS
    for key in filter(values.__contains__, foreign):
        message = f"'{key}' does not apply to a server with '{own}'"
        hint = "Pass credentials to a program through 'env'." if key in CREDENTIAL_KEYS else "Remove it."
        if own == "url":
            hint = "Remove it, or add the 'command' that starts the server."
        problems.append(at.child(key).problem(message, hint, key=True))
    transport = values.get("transport")
    if transport in TRANSPORTS and (transport == "stdio") != (own == "command"):
        hint = "'stdio' goes with 'command' alone; 'http' and 'sse' go with 'url'."
        problems.append(at.child("transport").problem(f"transport '{transport}' does not fit '{own}'", hint))
    if "url" in values:
        _check_url(_PORT.sub("1", values["url"]), at.child("url"), problems)
    if own == "url":
        _check_port(values, at, problems)
    if "capabilities" in values:
        _check_capabilities(values["capabilities"], at.child("capabilities"), problems)
    if "connect_timeout" in values:
        values["connect_timeout"] = at.value["connect_timeout"]  # As written, so that the settings can be stored.
    return plain(values) if own in values else INVALID


def _check_url(url: str, at: Origin, problems: list[Problem]) -> None:
    if has_template(url):
        return
    if not is_url(url):
        problems.append(at.problem("'url' must start with http:// or https://", "Add the scheme."))
    elif not _has_address(url):
        problems.append(at.problem("the URL's host or port is not valid", "Write it like http://127.0.0.1:8000/mcp."))


def _check_port(values: JsonObject, at: Origin, problems: list[Problem]) -> None:
    """A free port is of use only if both the program and the URL are told of it."""
    using = {path[0] for path, text in texts_in(values) if _PORT.search(text)}
    if using and "command" not in at.value:
        hint = "Add the 'command' that starts the server there, or write the port that it runs on."
        problems.append(at.child(min(using)).problem(f"{PORT} is a free port, so nothing listens on it", hint))
    elif (
        "url" in using and using.isdisjoint(STDIO_KEYS) and all(key in values for key in STDIO_KEYS if key in at.value)
    ):
        hint = f"""Pass it on, as in args: [--port, "{PORT}"] or env: {{PORT: "{PORT}"}}."""
        problems.append(at.child("url").problem(f"the URL has {PORT}, but the program is not told of it", hint))


def _check_capabilities(values: JsonObject, at: Origin, problems: list[Problem]) -> None:
    for name in values:
        if "/" in name:
            hint = f"Write capabilities: {{extensions: {{{name}: {{…}}}}}}."
            problems.append(at.child(name).problem(f"'{name}' is the name of an extension", hint, key=True))
        elif name not in _CAPABILITIES and (meant := nearest(name, _CAPABILITIES)):
            problems.append(
                at.child(name).problem(f"unknown capability '{name}'", f"Did you mean '{meant}'?", key=True)
            )
    for name, settings in values.get("extensions", {}).items():
        if not isinstance(settings, dict):
            hint = "Write {} for an extension without settings."
            problems.append(at.child("extensions", name).problem(f"'{name}' must be a mapping", hint))


SERVER_MAPPING = Record(
    {
        "command": Key(Text(), "The program to start. No shell is involved. With 'url', it is reached there."),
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
        "start_early": Key(
            Flag(), "Whether the program may be started while the file or test before its own is still running."
        ),
        "url": Key(Text(), "A Streamable HTTP or HTTP+SSE endpoint."),
        "process": Key(Text(), "Another server, whose program and URL this one shares, with credentials of its own."),
        "headers": Key(MapOf(_ANY_TEXT, HEADER_NAME), "Headers for every request."),
        "auth": Key(AUTH, "How to authenticate."),
        "ca_file": Key(Text(), "A PEM file of the certificates to trust."),
        "transport": Key(OrTemplate(Choice(TRANSPORTS)), "Pins the transport instead of detecting it."),
        "protocol": Key(OrTemplate(Choice(PROTOCOLS)), "Pins the protocol revision. Default: auto."),
        "log_level": Key(
            OrTemplate(Choice((*LOG_LEVELS, "none"))), "The least severe logs to ask the server for. Default: debug."
        ),
        "capabilities": Key(MapOf(MapOf(Anything())), "Client capabilities to declare as well, extensions included."),
        "roots": Key(ListOf(Text()), "Folders to offer to the server."),
        "connect_timeout": Key(OrTemplate(Duration(may_be_zero=False)), "How long connecting may take. Default: 60s."),
        "max_message_size": Key(
            OrTemplate(Text(SIZE_PATTERN, "Write a size such as 200MB or 1GiB.")),
            "The largest message that is accepted. Default: 64MiB.",
        ),
    },
    _build_server,
    constraints={
        "anyOf": [
            {
                "required": ["command"],
                "propertyNames": {"not": {"enum": [*HTTP_KEYS, "process"]}},
                "properties": {"transport": {"not": {"enum": ["http", "sse"]}}},
            },
            {"required": ["command", "url"], "propertyNames": {"not": {"const": "process"}}},
            {"required": ["url"], "propertyNames": {"not": {"enum": list(PROGRAM_KEYS)}}},
            {"required": ["process"], "propertyNames": {"not": {"enum": list(PROGRAM_KEYS)}}},
        ],
        "dependentSchemas": {
            "process": {"properties": {"transport": {"not": {"const": "stdio"}}}},
            "url": {
                "properties": {
                    "url": {"type": "string", "pattern": r"^[Hh][Tt][Tt][Pp][Ss]?://[^/]|\{\{"},
                    "transport": {"not": {"const": "stdio"}},
                }
            },
        },
    },
    mistakes={
        "port": f"Write the port in 'url'; {PORT} is a free one.",
        "extensions": "It belongs under 'capabilities'.",
        "type": "Did you mean 'transport'?",
        "timeout": "Did you mean 'connect_timeout'?",
    },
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
