"""How to reach one server, with every template filled and every path absolute."""

import base64
import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_workbench.collection.format.server_keys import AUTH_SECRETS, PORT
from mcp_workbench.collection.sizes import parse_size
from mcp_workbench.core.durations import parse_duration
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.core.secrets import secrets_in_arguments, secrets_in_pairs, secrets_in_text
from mcp_workbench.core.shell import joined

MAX_MESSAGE_BYTES = 64 * 1024 * 1024

ALWAYS_INHERITED = (
    *("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES"),
    *("SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE"),
)


@dataclass(frozen=True)
class OAuthSettings:
    """How to get a server's tokens: the client, its grant and its scopes."""

    scopes: Sequence[str] | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    issuer: str | None = None
    grant: str | None = None
    redirect_uri: str | None = None
    client_metadata_url: str | None = None
    resource: str | None = None
    allow_http: bool = False

    @classmethod
    def from_mapping(cls, auth: JsonObject) -> "OAuthSettings":
        keys: JsonObject = {key: value.strip() if isinstance(value, str) else value for key, value in auth.items()}
        del keys["type"]
        if "scopes" in keys:
            keys["scopes"] = " ".join(keys["scopes"]).split()
        return cls(**keys)


@dataclass(frozen=True)
class ServerSettings:
    """All that is needed to reach one server, checked and with its variables filled in.

    Only `{{$port}}` stays, until the program is started: settings that differ in nothing else are equal.
    """

    argv: Sequence[str] = ()
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    transport: str | None = None
    protocol: str = "auto"
    roots: Sequence[Path] | None = None
    connect_timeout: float = 60.0
    max_message_bytes: int = MAX_MESSAGE_BYTES
    oauth: OAuthSettings | None = None
    log_level: str = "debug"
    capabilities: JsonObject = field(default_factory=dict)
    start_early: bool | None = field(default=None, compare=False)
    written_program: str = field(default="", compare=False, repr=False)
    """The same for the servers of a file that name one process."""
    target: Sequence[str] = field(default=(), compare=False)
    """The arguments that name it on a command line, if they are known."""
    warnings: Sequence[Problem] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_mapping(cls, keys: JsonObject, folder: Path, environ: Mapping[str, str]) -> "ServerSettings":
        """From the checked and filled keys of a server mapping."""

        def located(path: str) -> Path:
            return Path(os.path.abspath(folder / os.path.expanduser(path)))

        argv = [_program(keys["command"], folder), *keys.get("args", [])] if "command" in keys else []
        auth = keys.get("auth", {})
        headers = {name: value.strip() for name, value in keys.get("headers", {}).items()} | _auth_header(auth)
        require_sendable(headers)
        return cls(
            argv=argv,
            cwd=located(keys.get("cwd", ".")),
            env={**_inherited(keys.get("inherit_env", True), environ), **keys.get("env", {})} if argv else {},
            url=keys.get("url", ""),
            headers=headers,
            ca_file=located(keys["ca_file"]) if "ca_file" in keys else None,
            transport=keys.get("transport"),
            protocol=keys.get("protocol", "auto"),
            roots=[located(root) for root in keys["roots"]] if "roots" in keys else None,
            connect_timeout=parse_duration(keys.get("connect_timeout", "60s")),
            max_message_bytes=parse_size(keys["max_message_size"]) if "max_message_size" in keys else MAX_MESSAGE_BYTES,
            oauth=OAuthSettings.from_mapping(auth) if auth.get("type") == "oauth" else None,
            log_level=keys.get("log_level", "debug"),
            capabilities=keys.get("capabilities", {}),
            start_early=keys.get("start_early"),
        )

    @property
    def starts_http_server(self) -> bool:
        return bool(self.argv and self.url)

    @property
    def program(self) -> Hashable:
        return tuple(self.argv), self.cwd, frozenset(self.env.items())

    @property
    def uses_port(self) -> bool:
        return any(PORT in text for text in (self.url, *self.argv, *self.env.values()))

    def at_port(self, port: int) -> "ServerSettings":
        def filled(text: str) -> str:
            return text.replace(PORT, str(port))

        given = vars(self.oauth) if self.oauth else {}
        texts: JsonObject = {name: filled(value) for name, value in given.items() if isinstance(value, str)}
        oauth = self.oauth and replace(self.oauth, **texts)
        return replace(
            self,
            argv=[*map(filled, self.argv)],
            env={name: filled(value) for name, value in self.env.items()},
            url=filled(self.url),
            headers={name: filled(value) for name, value in self.headers.items()},
            oauth=oauth,
        )

    def without_program(self) -> "ServerSettings":
        """For reaching a server that someone else has started."""
        return replace(self, argv=(), env={}, written_program="")

    @property
    def has_own_authorization(self) -> bool:
        return any(name.lower() == "authorization" for name in self.headers) or bool(
            re.match(r"\w+://[^/?#]*@", self.url)
        )

    @property
    def address(self) -> str:
        """The URL or the command line. It may hold a secret."""
        return self.url or joined(self.argv)


def require_sendable(headers: Mapping[str, str | None]) -> None:
    for name in (name for name, value in headers.items() if not re.fullmatch(r"[\t\x20-\x7e]*", value or "")):
        message = f"the header {name} holds a line break or a character outside ASCII"
        raise WorkbenchError(message, "Check its value for copy-and-paste leftovers.")


def secrets_in_server(keys: JsonObject) -> Iterator[str]:
    """The secret values in a server mapping."""
    auth = keys.get("auth") or {}
    yield from (auth[key] for key in AUTH_SECRETS if auth.get(key))
    if auth.get("type") == "basic":
        yield _auth_header(auth)["Authorization"].removeprefix("Basic ")
    yield from secrets_in_pairs(keys.get("env", {}))
    yield from secrets_in_pairs(keys.get("headers", {}))
    yield from secrets_in_arguments(keys.get("args", []))
    yield from secrets_in_text(keys.get("url", ""))


def literal_secrets(keys: JsonObject) -> list[str]:
    """The secrets that are written out in a server mapping, not brought in by a template."""
    written = to_json(keys)
    return [
        secret
        for secret in dict.fromkeys(secrets_in_server(keys))
        if "{{" not in secret and to_json(secret)[1:-1] in written
    ]


def _program(command: str, folder: Path) -> str:
    """A relative path starts at the file's folder; if nothing is there, at the server's `cwd`."""
    command = os.path.expanduser(command)
    beside_file = os.path.abspath(folder / command)
    return beside_file if os.path.dirname(command) and os.path.exists(beside_file) else command


def _inherited(inherit: bool | list[str], environ: Mapping[str, str]) -> Mapping[str, str]:
    if inherit is True:
        return environ
    return {name: environ[name] for name in (*ALWAYS_INHERITED, *(inherit or ())) if name in environ}


def _auth_header(auth: JsonObject) -> dict[str, str]:
    match auth:
        case {"type": "bearer", "token": token}:
            return {"Authorization": f"Bearer {token.strip()}"}
        case {"type": "api_key", "key": key}:
            return {auth.get("header", "X-API-Key"): key.strip()}
        case {"type": "basic", "username": username, "password": password}:
            pair = f"{username}:{password}".encode(errors="replace")
            return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
    return {}
