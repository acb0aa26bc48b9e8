"""Reading the servers in hosts' configs, in a registry's `server.json` and in a bundle's `manifest.json`."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.servers.configs import published
from mcp_workbench.servers.configs.entries import is_entry, translated
from mcp_workbench.servers.configs.model import HostServer, Syntax
from mcp_workbench.servers.configs.parsing import parsed_config
from mcp_workbench.servers.configs.places import (
    PROJECT_CONFIG,
    claude_code_config,
    home_of,
    known_configs,
    project_folders,
    syntax_of,
    working_folder,
)
from mcp_workbench.servers.configs.variables import Filler, Input

_ROOTS = ("mcpServers", "servers", "mcp.servers", "mcp_servers", "context_servers")


def read_config(path: Path, environ: Mapping[str, str] = os.environ) -> list[HostServer]:
    path = Path(os.path.abspath(path))
    return servers_in(parsed_config(path), path, environ)


def servers_in(config: Json, path: Path, environ: Mapping[str, str] = os.environ) -> list[HostServer]:
    config = _followed(as_object(config), path)
    inputs = map(as_object, as_list(config.get("inputs") or as_object(config.get("mcp")).get("inputs")))
    declared = {f"input:{item.get('id')}": Input(item.get("default"), bool(item.get("password"))) for item in inputs}
    servers, folder = [], working_folder(path)
    for project, name, syntax, translate in _entries(config, path):
        servers.append(server := HostServer(name, path, Path(project) if project else folder, project))
        server.is_one_of_several_ways = published.is_registry_entry(config)
        try:
            server.settings = translate(Filler(server, environ, syntax, declared))
        except WorkbenchError as error:
            server.notes = [error.message]
    return servers


def _followed(config: JsonObject, path: Path) -> JsonObject:
    """A plugin may keep its servers in a file of their own."""
    if path.name == "plugin.json" and isinstance(other := config.get("mcpServers"), str):
        return as_object(parsed_config(home_of(path) / other.replace("${CLAUDE_PLUGIN_ROOT}", ".")))
    return config


def _entries(
    config: JsonObject, path: Path
) -> Iterator[tuple[str | None, str, Syntax, Callable[[Filler], JsonObject]]]:
    if published.is_manifest(config):
        yield None, str(config.get("name") or "bundle"), Syntax.BRACED, partial(published.from_manifest, config)
    elif published.is_registry_entry(config):
        for name, offer in published.offers(config):
            yield None, name, Syntax.BRACED, partial(published.from_offer, offer)
    else:
        for project, root, entries in _roots(config):
            syntax = syntax_of(path, root, config)
            yield from ((project, name, syntax, partial(translated, entry)) for name, entry in entries.items())


def _roots(config: JsonObject) -> Iterator[tuple[str | None, str, JsonObject]]:
    """Each mapping of names to entries, with its project and its key."""
    mcp = as_object(config.get("mcp"))
    roots = {key: as_object(config.get(key)) for key in _ROOTS} | {"mcp's servers": as_object(mcp.get("servers"))}
    # Under these two keys, other hosts keep other things.
    if any(map(is_entry, mcp.values())):
        roots["mcp"] = mcp
    if any("enabled" in as_object(entry) for entry in as_object(config.get("extensions")).values()):
        roots["extensions"] = config["extensions"]
    if not any(roots.values()) and all(map(is_entry, config.values())):
        roots = {"": config}
    yield from ((None, key, entries) for key, entries in roots.items())
    for project, settings in as_object(config.get("projects")).items():
        yield project, "mcpServers", as_object(as_object(settings).get("mcpServers"))


def describes_servers(path: Path) -> bool:
    """As opposed to what a server lists, which is JSON too."""
    if path.suffix.lower() in (".toml", ".jsonc"):
        return True
    try:
        config = _followed(as_object(parsed_config(path)), path)
    except WorkbenchError:
        return False
    if path.suffix.lower() in (".yaml", ".yml"):  # A collection has `servers` too.
        return "extensions" in config
    has_entry = any(is_entry(entry) for _, _, entries in _roots(config) for entry in entries.values())
    return has_entry or published.is_manifest(config) or published.is_registry_entry(config)


def applies_here(server: HostServer, folder: Path) -> bool:
    """Claude Code keeps all projects' local servers in one file. The home folder is not the project of all below."""
    own = (parent for parent in project_folders(folder) if parent != Path.home() or parent == folder)
    return server.project is None or Path(server.project) in own


def precedence(server: HostServer) -> tuple[int, int]:
    """Sorts Claude Code's local scope first, the nearest folder's before others, and then `.mcp.json`."""
    return (0, -len(server.project)) if server.project else (1 if server.config.name == PROJECT_CONFIG else 2, 0)


def found_servers(
    on_error: Callable[[WorkbenchError], object], environ: Mapping[str, str] = os.environ
) -> list[HostServer]:
    """Those of every config in the usual places that apply here. Of two with one name, the first counts."""
    servers: list[HostServer] = []
    for config in known_configs():
        try:
            servers += (server for server in read_config(config, environ) if applies_here(server, Path.cwd()))
        except WorkbenchError as error:
            on_error(error)
    return sorted(servers, key=precedence)


def claude_code_servers(folder: Path, environ: Mapping[str, str]) -> list[HostServer]:
    """Those of the local and the user scope. If Claude Code cannot read its file, it has none either."""
    with contextlib.suppress(WorkbenchError):
        return [server for server in read_config(claude_code_config(), environ) if applies_here(server, folder)]
    return []
