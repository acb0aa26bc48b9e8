"""Every server that the user can name, for listing."""

from dataclasses import dataclass
from pathlib import Path

from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.shell import joined
from mcp_workbench.servers.saved import DEMO, saved_servers
from mcp_workbench.servers.settings import literal_secrets
from mcp_workbench.servers.targets import demo_spec, listed_servers


@dataclass
class NamedServer:
    """A server that has a name: where the name comes from, and its settings or what is wrong with them."""

    name: str
    source: str
    spec: ServerSpec | None = None
    problem: str | None = None

    @property
    def keys(self) -> JsonObject:
        return self.spec.settings if self.spec and isinstance(self.spec.settings, dict) else {}

    @property
    def transport(self) -> str:
        return str(self.keys.get("transport") or ("http" if "url" in self.keys else "stdio" if self.keys else ""))

    @property
    def address(self) -> str:
        return "workbench demo" if self.name == DEMO else masked_address(self.keys)


def masked_address(keys: JsonObject) -> str:
    """The URL or command line as written, without the secrets in it. Templates stay readable."""
    masker = Masker()
    masker.add(literal_secrets(keys))
    if "command" in keys:
        return joined(masker.value([keys["command"], *keys.get("args", [])]))
    return masker.text(keys.get("url", ""))


def named_servers(folder: Path) -> list[NamedServer]:
    """In the order in which a name is looked up."""
    servers = [NamedServer(DEMO, "built in", demo_spec())]
    for name, saved in saved_servers().items():
        server = NamedServer(name, f"imported from {saved.imported_from}" if saved.imported_from else "saved")
        try:
            server.spec = saved.spec()
        except WorkbenchError as error:
            server.problem = str(error.problems[0])
        servers.append(server)
    try:
        listed = listed_servers(folder)
    except WorkbenchError as error:
        return [*servers, NamedServer(".mcp.json", "project", problem=str(error.problems[0]))]
    taken = {server.name for server in servers}
    for name, entry in ((name, entry) for name, entry in listed.items() if name not in taken):
        spec = entry.spec() if entry.settings else None
        servers.append(NamedServer(name, display_path(entry.config), spec, None if spec else entry.notes[0]))
    return servers
