"""One entry of any host's config, in our server keys."""

import os
import re
from pathlib import PureWindowsPath

from mcp_workbench.collection.format.server_keys import HTTP_KEYS, STDIO_KEYS, checked_server
from mcp_workbench.collection.templates import escape, split_command
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_env_file
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, is_number
from mcp_workbench.servers.configs.variables import Filler

_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_TRANSPORTS["remote"] = "http"
_BUILT_IN = ("builtin", "platform", "frontend", "inlinepython", "sdk")
_SHELLS = ("sh", "bash", "zsh", "dash", "fish", "cmd", "powershell", "pwsh", "wsl")
_SPELLINGS = {
    "type": ("type", "transport", "transportType"),
    "command": ("command", "cmd"),
    "args": ("args",),
    "cwd": ("cwd",),
    "env": ("env", "environment", "envs"),
    "url": ("url", "serverUrl", "httpUrl", "uri"),
    "headers": ("headers", "http_headers"),
}
_OTHER_KEYS = """
    envFile env_vars env_keys bearer_token_env_var env_http_headers oauth auth scopes oauth_resource
    startup_timeout_sec startup_timeout_ms
    disabled enabled description name display_name autoApprove alwaysAllow gallery version dev source bundled trust
    timeout tool_timeout_sec required tools includeTools excludeTools disabledTools enabled_tools disabled_tools
    available_tools
"""
_KNOWN_KEYS = {*_OTHER_KEYS.split(), *(key for keys in _SPELLINGS.values() for key in keys)}


def is_entry(value: Json) -> bool:
    return not {*_SPELLINGS["command"], *_SPELLINGS["url"]}.isdisjoint(as_object(value))


def translated(entry: Json, filler: Filler) -> JsonObject:
    """Raises with the reason why the entry cannot be used."""
    entry, notes = _flattened(entry), filler.server.notes
    keys = {ours: entry[key] for ours, theirs in _SPELLINGS.items() for key in reversed(theirs) if entry.get(key)}
    transport = _transport(keys.pop("type", None))
    notes += [f"the key '{key}' is ignored" for key in entry if key not in _KNOWN_KEYS]
    if "url" not in keys and "command" not in keys:
        is_extension = "settings" in entry or entry.get("source") == "extension"
        raise WorkbenchError(
            "an extension of its host starts it" if is_extension else "it has neither a command nor a url"
        )
    is_remote = "url" in keys and (transport in ("http", "sse") or "command" not in keys)
    if is_remote:  # Goose fills headers from these.
        filler.own = {**filler.own, **{name: str(value) for name, value in as_object(entry.get("envs")).items()}}
    for key in filter(keys.__contains__, STDIO_KEYS if is_remote else HTTP_KEYS):
        notes.append(f"'{key}' does not apply to a {'remote' if is_remote else 'local'} server and is ignored")
        del keys[key]
    keys = _remote(keys, entry, filler) if is_remote else _local(keys, entry, filler)
    if transport == "sse":  # Hosts say "http" and fall back to SSE, as we do when nothing is pinned.
        keys["transport"] = transport
    for key, unit in (("startup_timeout_sec", "s"), ("startup_timeout_ms", "ms")):
        keys |= {"connect_timeout": f"{entry[key]}{unit}"} if is_number(entry.get(key)) else {}
    return checked_server(keys)


def _flattened(entry: Json) -> JsonObject:
    if not isinstance(entry, dict):
        raise WorkbenchError("it is not an object")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise WorkbenchError("it is disabled")
    for nest in ("command", "transport", "config"):  # Zed's older form, Cline's newer one, and Goose's.
        if isinstance(inner := entry.get(nest), dict):
            entry = {key: value for key, value in entry.items() if key != nest}
            entry |= {"command" if key == "path" else key: value for key, value in inner.items()}
    return as_object(entry)


def _transport(spelling: Json) -> str | None:
    word = re.sub("[-_ ]", "", str(spelling).lower())
    if word in _BUILT_IN:
        raise WorkbenchError("it is built into its host")
    if spelling and word not in _TRANSPORTS:
        raise WorkbenchError(f"its transport {spelling!r} is not supported")
    return _TRANSPORTS.get(word)


def _local(keys: JsonObject, entry: JsonObject, filler: Filler) -> JsonObject:
    command, args = keys.pop("command"), keys.pop("args", [])
    first = str(command[0] if isinstance(command, list) else command)
    is_shell = PureWindowsPath(first.partition(" -")[0]).stem.lower() in _SHELLS
    command, args = (filler.fill(words, for_a_shell=is_shell) for words in (command, args))
    if isinstance(command, str) and not args and " " in command and not os.path.dirname(command.split()[0]):
        command = split_command(command)
    if isinstance(command, list) and command:
        command, args = command[0], command[1:] + as_list(args)
    keys = {"command": command, **({"args": args} if args else {}), **filler.fill(keys)}
    # Goose keeps these in the system's keyring.
    env = {name: f"{{{{env.{name}}}}}" for name in as_list(entry.get("env_keys"))}
    filler.server.notes += [f"{name} is read from the environment" for name in env]
    if isinstance(entry.get("envFile"), str):
        env |= escape(read_env_file(filler.server.folder / filler.fill(entry["envFile"])))
    if "env_vars" in entry:  # Codex passes on only these, and the likes of PATH.
        keys["inherit_env"] = [as_object(item).get("name", item) for item in as_list(entry["env_vars"])]
    return keys | ({"env": env | as_object(keys.get("env"))} if env else {})


def _remote(keys: JsonObject, entry: JsonObject, filler: Filler) -> JsonObject:
    keys = as_object(filler.fill(keys))
    named = as_object(entry.get("env_http_headers")).items()
    if headers := {header: f"{{{{env.{name}}}}}" for header, name in named if filler.environ.get(str(name))}:
        keys["headers"] = as_object(keys.get("headers")) | headers
    if name := entry.get("bearer_token_env_var"):
        keys["auth"] = {"type": "bearer", "token": f"{{{{env.{name}}}}}"}
    elif oauth := _oauth(entry, filler):
        keys["auth"] = {"type": "oauth", **oauth}
    return keys


def _oauth(entry: JsonObject, filler: Filler) -> JsonObject:
    written = as_object(entry.get("oauth")) | as_object(entry.get("auth"))
    given = {key.replace("_", "").lower(): value for key, value in written.items()}
    if given.get("enabled") is False:
        return {}
    port = given.get("callbackport")
    keys = {
        "client_id": given.get("clientid"),
        "scopes": given.get("scopes") or given.get("scope") or entry.get("scopes"),
        "redirect_uri": given.get("redirecturi") or (port and f"http://localhost:{port}/callback"),
        "resource": entry.get("oauth_resource"),
    }
    if given.get("clientsecret"):
        filler.server.notes.append("its client secret is not used, since the config does not say whom to send it to")
    return as_object(filler.fill({key: value for key, value in keys.items() if value}))
