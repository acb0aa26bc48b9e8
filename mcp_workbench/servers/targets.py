"""What a TARGET stands for: the demo, a saved name, a host's entry, a URL or a command line."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mcp_workbench.collection.discovery import is_lock
from mcp_workbench.collection.format.server_keys import is_url
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, ServerSpec
from mcp_workbench.collection.templates import escape, split_command
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import nearest, suggest
from mcp_workbench.servers.configs.model import HostServer
from mcp_workbench.servers.configs.parsing import parsed_config
from mcp_workbench.servers.configs.places import project_config
from mcp_workbench.servers.errors import UnreachableError
from mcp_workbench.servers.host_configs import (
    applies_here,
    claude_code_servers,
    describes_servers,
    precedence,
    read_config,
)
from mcp_workbench.servers.saved import DEMO, saved_servers
from mcp_workbench.servers.settings import ServerSettings

# -P keeps the working folder's files from shadowing modules.
_DEMO_ARGUMENTS = ("-P", "-m", "mcp_workbench", "demo")
_CONTRACT_SUFFIXES = (".lock", ".json")
_CONFIG_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")

_COLLECTION_TARGET = re.compile(r"(.+\.ya?ml)(?:#(.+))?", re.IGNORECASE)
_BARE_NAME = re.compile(r"[\w.@-]+")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+):\d+(/\S*)?")


def demo_spec() -> ServerSpec:
    return ServerSpec({"command": escape(sys.executable), "args": list(_DEMO_ARGUMENTS)})


def is_demo(settings: ServerSettings) -> bool:
    return tuple(settings.argv) == (sys.executable, *_DEMO_ARGUMENTS)


def _named_collection(text: str) -> re.Match[str] | None:
    named = _COLLECTION_TARGET.fullmatch(text)
    return None if named is None or "://" in text or (" " in text and not os.path.isfile(named[1])) else named


def is_file_target(text: str) -> bool:
    """Whether the TARGET names a collection, a config or a contract."""
    return bool(_named_collection(text) or config_target(text) or contract_target(text))


def target_collection(text: str) -> Collection:
    """A collection without steps whose one server is the TARGET, and whose variables are those it may use."""
    named = _named_collection(text)
    if named is None:
        return Collection("", servers={DEFAULT_SERVER: ServerSpec(text)})
    loaded = load(Path(named[1]))
    if has_errors(loaded.problems) and config_target(text):
        return Collection("", servers={DEFAULT_SERVER: ServerSpec(text)})
    collection = loaded.valid()
    key = named[2] or next(iter(collection.servers), "")
    if key not in collection.servers:
        what = f"has no server '{key}'" if key else "names no server"
        raise WorkbenchError(f"{collection.file} {what}", suggest(key, collection.servers) or "Add 'server:' to it.")
    home = replace(collection, servers={}, steps=[], tests=[], fixtures={}, returns=None)
    return replace(home, servers={key: replace(collection.servers[key], home=home)})


def server_names() -> list[str]:
    """The names that can be a TARGET here, as far as their files can be read."""
    names = [DEMO]
    with contextlib.suppress(WorkbenchError):
        names += saved_servers()
        names += listed_servers(Path.cwd())
    return sorted(set(names))


def resolve_target(target: str, folder: Path, environ: Mapping[str, str] = os.environ) -> ServerSpec:
    """A spec whose settings are a mapping."""
    target = target.strip()
    if target == DEMO:
        return demo_spec()
    if is_url(target):
        return ServerSpec({"url": target}, folder)
    saved = saved_servers()
    if target in saved:
        return saved[target].spec(environ)
    if config := config_target(target, folder):
        return _server_in(*config, environ).spec()
    if target.lower().endswith((".mcpb", ".dxt")) and os.path.isfile(folder / target):
        raise WorkbenchError(f"{target} is a packed bundle", "It is a zip file: unpack it, and name its manifest.json.")
    if stored := contract_target(target, folder):
        if stored[0].suffix.lower() == ".json":
            parsed_config(stored[0])  # It may be a config that is missing or broken.
        hint = f"Name the live server, or a stand-in for it: 'workbench mock {target}' in quotes."
        raise WorkbenchError(f"{target} names a file of data, and this needs a server that answers", hint)
    settings = parse_target(target)
    try:
        # Claude Code's own file may be large, so it is read only for what could be a name.
        listed = (listed_servers if _BARE_NAME.fullmatch(target) else _project_servers)(folder, environ)
    except WorkbenchError:
        if settings.get("args"):
            return ServerSpec(settings, folder)  # Plainly a command line, whatever the broken config holds.
        raise
    is_unknown = _BARE_NAME.fullmatch(target) and not shutil.which(target, path=environ.get("PATH"))
    # A program comes before the user scope, so that a file means the same on each machine.
    if (server := listed.get(target)) and (is_unknown or not server.is_user_wide):
        return server.spec()
    if os.path.isdir(folder / target) and not shutil.which(target, path=environ.get("PATH")):
        hint = "Name one collection in it, or give the server's command line, URL or saved name."
        raise UnreachableError(f"{target} is a folder, and this needs one server", hint)
    if is_unknown:
        if similar := nearest(target, [DEMO, *saved, *listed]):
            hint = f"Did you mean '{similar}'?"
        elif (folder / target).is_file():
            hint = f"To run that file, give a command line such as 'python {target}' or './{target}'."
        else:
            hint = "Give a URL, a command line in quotes, or a name from 'workbench servers list'."
        raise UnreachableError(f"command not found, and no server has this name: {target}", hint)
    return ServerSpec(settings, folder)


def listed_servers(folder: Path, environ: Mapping[str, str] = os.environ) -> dict[str, HostServer]:
    """Claude Code's, by name: those of its local scope, then of `.mcp.json`, then of its user scope."""
    listed: dict[str, HostServer] = {}
    servers = [*_project_servers(folder, environ).values(), *claude_code_servers(Path.cwd(), environ)]
    for server in sorted(servers, key=precedence):
        listed.setdefault(server.name, server)
    return listed


def _project_servers(folder: Path, environ: Mapping[str, str]) -> dict[str, HostServer]:
    configs = dict.fromkeys(filter(None, map(project_config, (Path.cwd(), folder))))
    return {server.name: server for config in configs for server in read_config(config, environ)}


def config_target(target: str, folder: Path = Path()) -> tuple[Path, str | None] | None:
    """The file and the entry that `FILE` or `FILE#NAME` names, if the file says how to reach servers."""
    for file, name in _file_readings(target):
        path = folder / os.path.expanduser(file)
        if file.lower().endswith(_CONFIG_SUFFIXES) and os.path.isfile(path) and describes_servers(path):
            return path, name
    return None


def _file_readings(target: str) -> list[tuple[str, str | None]]:
    file, _, key = target.rpartition("#")
    return [] if "://" in target else [(target, None), (file, key)]


def _server_in(path: Path, name: str | None, environ: Mapping[str, str]) -> HostServer:
    here = [server for server in read_config(path, environ) if applies_here(server, Path.cwd())]
    servers = {server.name: server for server in sorted(here, key=precedence)[::-1]}
    usable = [server for server in here if server.settings is not None] or here
    if name in servers:
        return servers[name]
    if name or not usable:
        what = f"has no server '{name}'" if name else "holds no server for this folder"
        raise WorkbenchError(f"{display_path(path)} {what}", suggest(name or "", servers) if servers else None)
    if len({server.name for server in usable}) > 1 and not usable[0].is_one_of_several_ways:
        hint = f"Name one, as in {display_path(path)}#{usable[0].name}. It has: {', '.join(sorted(servers))}."
        raise WorkbenchError(f"{display_path(path)} holds several servers", hint)
    return servers[usable[0].name]


def parse_target(text: str) -> JsonObject:
    """The server keys for a URL, or for a command line that may start with `NAME=value` pairs."""
    if is_url(text):
        return {"url": text}
    if scheme := re.match(r"(\w+)://", text):
        raise WorkbenchError(f"'{scheme[1]}' is not a transport of MCP", "Give an http:// or https:// URL.")
    if _BARE_ADDRESS.fullmatch(text):
        raise WorkbenchError(f"'{text}' has no scheme", f"Write http://{text}")
    return command_settings(split_command(text))


def command_settings(words: list[str]) -> JsonObject:
    env = {}
    while len(words) > 1 and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env[assignment[1]] = assignment[2]
        words = words[1:]
    if not words or not words[0]:
        raise WorkbenchError("the server's command is empty", "Give a URL, a command line or a saved name.")
    return {"command": words[0], **({"args": words[1:]} if words[1:] else {}), **({"env": env} if env else {})}


def contract_target(target: str, folder: Path = Path()) -> tuple[Path, str | None] | None:
    """The file and the server that `FILE` or `FILE#SERVER` names, or None for any other TARGET."""
    for file, server in _file_readings(target):
        path = folder / file
        exists = os.path.isfile(path)
        if (file.lower().endswith(_CONTRACT_SUFFIXES) and (exists or " " not in file)) or (exists and is_lock(path)):
            return None if config_target(target, folder) else (path, server)
    return None
