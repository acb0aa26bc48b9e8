"""What a TARGET stands for: the demo, a saved name, a name in `.mcp.json`, a URL or a command line."""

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
from mcp_workbench.collection.templates import escape, has_template, split_command
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import nearest, suggest
from mcp_workbench.servers.errors import UnreachableError
from mcp_workbench.servers.host_configs import HostServer, project_config, read_config
from mcp_workbench.servers.saved import DEMO, saved_servers

_CONTRACT_SUFFIXES = (".lock", ".json")

_COLLECTION_TARGET = re.compile(r"(.+\.ya?ml)(?:#(.+))?", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+):\d+(/\S*)?")


def demo_spec() -> ServerSpec:
    # -P keeps the working folder's files from shadowing modules.
    return ServerSpec({"command": escape(sys.executable), "args": ["-P", "-m", "mcp_workbench", "demo"]})


def target_collection(text: str) -> Collection:
    """A collection without steps whose one server is the TARGET, and whose variables are those it may use."""
    named = _COLLECTION_TARGET.fullmatch(text)
    if named is None or "://" in text or (" " in text and not os.path.isfile(named[1])):
        return Collection("", servers={DEFAULT_SERVER: ServerSpec(text)})
    collection = load(Path(named[1])).valid()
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
        names += project_servers(Path.cwd())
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
    if contract_target(target, folder):
        hint = f"Name the live server, or a stand-in for it: 'workbench mock {target}' in quotes."
        raise WorkbenchError(f"{target} names a file of data, and this needs a server that answers", hint)
    settings = parse_target(target)
    try:
        listed = project_servers(folder, environ)
    except WorkbenchError:
        if settings.get("args"):
            return ServerSpec(settings, folder)  # Plainly a command line, whatever the broken config holds.
        raise
    if server := listed.get(target):
        if server.settings is None:
            raise WorkbenchError(f"the server '{target}' in {server.config} cannot be used: {server.notes[0]}")
        return ServerSpec(server.settings, server.folder)
    if (
        re.fullmatch(r"[\w.@-]+", target)
        and not has_template(target)
        and not shutil.which(target, path=environ.get("PATH"))
    ):
        if similar := nearest(target, [DEMO, *saved, *listed]):
            hint = f"Did you mean '{similar}'?"
        elif (folder / target).is_file():
            hint = f"To run that file, give a command line such as 'python {target}' or './{target}'."
        else:
            hint = "Give a URL, a command line in quotes, or a name from 'workbench servers list'."
        raise UnreachableError(f"command not found, and no server has this name: {target}", hint)
    return ServerSpec(settings, folder)


def project_servers(folder: Path, environ: Mapping[str, str] = os.environ) -> dict[str, HostServer]:
    configs = dict.fromkeys(filter(None, map(project_config, (Path.cwd(), folder))))
    return {server.name: server for config in configs for server in read_config(config, environ)}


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
    if "://" in target:
        return None
    name, _, key = target.rpartition("#")
    for file, server in ((target, None), (name, key)):
        path = folder / file
        exists = os.path.isfile(path)
        if (file.lower().endswith(_CONTRACT_SUFFIXES) and (exists or " " not in file)) or (exists and is_lock(path)):
            return path, server
    return None
