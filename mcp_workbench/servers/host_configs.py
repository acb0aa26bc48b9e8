"""Reading the MCP configs of Claude Desktop, Claude Code, Cursor and VS Code, as people really write them."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.collection.format.server_keys import HTTP_KEYS, STDIO_KEYS, checked_server
from mcp_workbench.collection.templates import escape, split_command
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, read_env_file, read_text
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, parse_json
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.yamlio.source import Source

PROJECT_CONFIG = ".mcp.json"

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_READ_KEYS = {"type", "transport", "command", "args", "cwd", "env", "envFile", "headers", *_URL_KEYS}
_HOST_ONLY_KEYS = {
    "disabled",
    "enabled",
    "description",
    "name",
    "autoApprove",
    "alwaysAllow",
    "gallery",
    "version",
    "dev",
}


@dataclass
class HostServer:
    """An entry of a host's config, in our server keys. `settings` is None if it was skipped; `notes` says why."""

    name: str
    config: Path
    folder: Path
    project: str | None = None
    settings: JsonObject | None = None
    notes: list[str] = field(default_factory=list)
    passwords: Set[str] = frozenset()
    """The ids of the config's inputs that are marked as passwords."""


def known_configs() -> list[Path]:
    """The configs that exist in the usual places, the project's before the user's."""
    here, home = Path.cwd(), Path.home()
    if sys.platform == "darwin":
        apps = home / "Library" / "Application Support"
    else:
        apps = Path(os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME") or home / ".config")
    candidates = [
        *filter(None, [project_config(here)]),
        here / ".cursor" / "mcp.json",
        here / ".vscode" / "mcp.json",
        here / ".vscode" / "settings.json",
        home / ".claude.json",
        apps / "Claude" / "claude_desktop_config.json",
        home / ".cursor" / "mcp.json",
        apps / "Code" / "User" / "mcp.json",
        apps / "Code" / "User" / "settings.json",
    ]
    return [path for path in dict.fromkeys(candidates) if os.path.isfile(path)]


def project_config(folder: Path) -> Path | None:
    """The nearest `.mcp.json`, in this folder or above it within the same repository."""
    for parent in (folder, *folder.parents):
        if os.path.isfile(parent / PROJECT_CONFIG):
            return parent / PROJECT_CONFIG
        if os.path.exists(parent / ".git") or parent == Path.home():
            break
    return None


def parse_lenient_json(text: str, name: str) -> Json:
    """JSON with comments and trailing commas. They are blanked out, so that positions stay true."""
    stripped = text
    for pattern in (_COMMENT, _TRAILING_COMMA):
        stripped = pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), stripped)
    try:
        return parse_json(stripped) if stripped.strip() else {}
    except json.JSONDecodeError as error:
        position = Source(name, text).position(error.lineno - 1, error.colno - 1)
        if re.search("[“”]", position.source_line):
            hint = "Replace the curly quotes with straight ones."
        elif "\\" in stripped[max(error.pos - 1, 0) : error.pos + 1]:
            hint = "Double each backslash in a Windows path."
        else:
            hint = "Look for a missing comma, quote or bracket just before this place."
        raise WorkbenchError(f"invalid JSON: {error.msg}", hint, position) from None
    except ValueError as error:
        raise WorkbenchError(f"{name} is not valid JSON: {error}") from None


def read_config(path: Path, environ: Mapping[str, str] = os.environ) -> list[HostServer]:
    path = Path(os.path.abspath(path))
    return servers_in(parse_lenient_json(read_text(path), display_path(path)), path, environ)


def servers_in(config: Json, path: Path, environ: Mapping[str, str] = os.environ) -> list[HostServer]:
    if path.parent == Path.home() or path.parent.parent == Path.home() or path.parent.name in ("Claude", "User"):
        folder = Path.cwd()  # A user-wide config belongs to no project.
    else:
        folder = path.parent.parent if path.parent.name in (".vscode", ".cursor") else path.parent
    inputs = as_object(config).get("inputs") or as_object(as_object(config).get("mcp")).get("inputs")
    passwords = {str(item.get("id")) for item in map(as_object, as_list(inputs)) if item.get("password")}
    servers = []
    for project, name, entry in _entries(as_object(config)):
        server = HostServer(name, path, Path(project) if project else folder, project, passwords=passwords)
        try:
            server.settings = _translate(entry, server, environ)
        except WorkbenchError as error:
            server.notes = [error.message]
        servers.append(server)
    return servers


def _entries(config: JsonObject) -> Iterator[tuple[str | None, str, Json]]:
    roots = [config.get(key) for key in ("mcpServers", "servers", "mcp.servers")]
    roots.append(as_object(config.get("mcp")).get("servers"))
    if not any(roots) and all({"command", *_URL_KEYS} & as_object(entry).keys() for entry in config.values()):
        roots = [config]
    for root in roots:
        yield from ((None, name, entry) for name, entry in as_object(root).items())
    for project, settings in as_object(config.get("projects")).items():
        yield from ((project, name, entry) for name, entry in as_object(as_object(settings).get("mcpServers")).items())


def _translate(entry: Json, server: HostServer, environ: Mapping[str, str]) -> JsonObject:
    if not isinstance(entry, dict):
        raise WorkbenchError("it is not an object")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise WorkbenchError("it is disabled")
    spelling = entry.get("type") or entry.get("transport")
    transport = _TRANSPORTS.get(re.sub("[-_ ]", "", str(spelling).lower()))
    if spelling and not transport:
        raise WorkbenchError(f"its transport {spelling!r} is not supported")
    server.notes += [f"the key '{key}' is ignored" for key in entry if key not in _READ_KEYS | _HOST_ONLY_KEYS]
    keys = {key: entry[key] for key in ("command", "args", "cwd", "env", "headers") if entry.get(key)}
    if url := next((entry[key] for key in _URL_KEYS if entry.get(key)), None):
        keys["url"] = url
    if "url" not in keys and "command" not in keys:
        raise WorkbenchError("it has neither a command nor a url")
    is_remote = "url" in keys and (transport in ("http", "sse") or "command" not in keys)
    for key in filter(keys.__contains__, STDIO_KEYS if is_remote else HTTP_KEYS):
        server.notes.append(f"'{key}' does not apply to a {'remote' if is_remote else 'local'} server and is ignored")
        del keys[key]
    keys = _expand(keys, server, environ)
    if transport == "sse":  # Hosts say "http" and fall back to SSE, as we do when nothing is pinned.
        keys["transport"] = transport
    if not is_remote:
        _complete_command(keys, entry, server, environ)
    return checked_server(keys)


def _complete_command(keys: JsonObject, entry: JsonObject, server: HostServer, environ: Mapping[str, str]) -> None:
    command = keys["command"]
    if isinstance(command, str) and not keys.get("args") and " " in command and not os.path.dirname(command.split()[0]):
        command = split_command(command)
    if isinstance(command, list) and command:
        keys["command"], keys["args"] = command[0], command[1:] + list(keys.get("args", []))
    if isinstance(entry.get("envFile"), str):
        from_file = read_env_file(server.folder / _expand(entry["envFile"], server, environ))
        keys["env"] = {**escape(from_file), **as_object(keys.get("env"))}


def _expand(value: Json, server: HostServer, environ: Mapping[str, str]) -> Json:
    """Turn the hosts' `${…}` into values or into our templates."""
    if isinstance(value, dict):
        return {key: _expand(item, server, environ) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expand(item, server, environ) for item in value]
    if not isinstance(value, str):
        return value
    fixed = {
        **dict.fromkeys(("workspaceFolder", "workspaceRoot"), str(server.folder)),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        "workspaceFolderBasename": server.folder.name,
        "userHome": str(Path.home()),
    }

    def replace(match: re.Match[str]) -> str:
        name, has_default, default = match[1].removeprefix("env:").partition(":-")
        if name in fixed:
            return str(escape(fixed[name]))
        if name.startswith("input:"):
            is_password = name.removeprefix("input:") in server.passwords
            name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
            name += "_SECRET" if is_password and not is_credential_name(name) else ""  # So that it is masked.
            server.notes.append(f"{match[0]} is read from the environment variable {name}")
        if not re.fullmatch(r"\w+", name):
            server.notes.append(f"{match[0]} is not understood and is passed on as it is")
            return match[0]
        return default if has_default and not environ.get(name) else f"{{{{env.{name}}}}}"

    return _PLACEHOLDER.sub(replace, escape(value))
