"""The user's saved servers."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mcp_workbench.collection.format.server_keys import checked_server, is_url
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.folders import changing_stored, config_folder, read_stored
from mcp_workbench.core.jsonvalue import JsonObject, as_object
from mcp_workbench.core.text import suggest
from mcp_workbench.servers.configs.model import HostServer
from mcp_workbench.servers.host_configs import read_config

DEMO = "demo"


@dataclass
class SavedServer:
    """A server that the user saved: its own settings, or a reference to a host's entry, which is never copied."""

    name: str
    entry: JsonObject

    @property
    def imported_from(self) -> Path | None:
        config = as_object(self.entry.get("import")).get("config")
        return Path(config) if isinstance(config, str) else None

    def spec(self, environ: Mapping[str, str] = os.environ) -> ServerSpec:
        if (config := self.imported_from) is None:
            return ServerSpec(checked_server(as_object(self.entry.get("server"))), Path(self.entry.get("folder", ".")))
        reference = self.entry["import"]
        hint = f"Import it again, or drop it with 'workbench servers remove {self.name}'."
        for server in read_config(config, environ) if config.exists() else ():
            if (server.name, server.project) == (reference.get("name"), reference.get("project")):
                return server.spec(hint)
        raise WorkbenchError(f"the server '{self.name}' was imported from {config}, where it no longer is", hint)


def servers_file() -> Path:
    return config_folder() / "servers.json"


def saved_servers() -> dict[str, SavedServer]:
    entries = as_object(read_stored(servers_file()).get("servers"))
    return {name: SavedServer(name, as_object(entry)) for name, entry in entries.items()}


def own_entry(settings: JsonObject, folder: Path) -> JsonObject:
    """Relative paths in the settings keep starting at `folder`, wherever the server is used from."""
    return {"server": checked_server(settings), "folder": str(folder)}


def import_entry(server: HostServer) -> JsonObject:
    return {"import": {"config": str(server.config), "name": server.name, "project": server.project}}


class NameTakenError(WorkbenchError):
    """Another server is saved under that name."""


def save_server(name: str, entry: JsonObject, *, replace: bool = False) -> None:
    if name == DEMO:
        raise WorkbenchError(f"the name '{DEMO}' belongs to the built-in server", "Choose another.")
    if not re.fullmatch(r"[\w@][^\x00-\x1f{}]*(?<! )", name) or is_url(name):
        raise WorkbenchError(f"'{name}' cannot be a server's name", "Start with a letter or a digit.")
    with changing_stored(servers_file()) as stored:
        servers = stored["servers"] = as_object(stored.get("servers"))
        if name in servers and not replace:
            raise NameTakenError(
                f"a server named '{name}' is already saved", "Choose another name, or replace it with --force."
            )
        servers[name] = entry


def remove_server(name: str) -> None:
    with changing_stored(servers_file()) as stored:
        servers = as_object(stored.get("servers"))
        if name not in servers:
            raise WorkbenchError(f"no server named '{name}' is saved", suggest(name, servers, "Saved"))
        del servers[name]
