"""Finding a connected server again among those of an open file."""

from collections.abc import Mapping
from pathlib import Path

from mcp_workbench.authoring.secret_extraction import extract_secrets, literal_secrets_in
from mcp_workbench.authoring.written_servers import servers_by_key, written_server
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.workspace.live_server import LiveServer


def key_of_server(
    server: LiveServer, document: Document, environ: Mapping[str, str], data: JsonObject | None = None
) -> str | None:
    """Its key in the document, however it is spelled there. `data` stands in for the document's own."""
    folder, present = document.path.parent, servers_by_key(data or document.data or {})
    if server.collection and server.collection.path == document.path and server.key in present:
        return server.key
    ours = _spelled_out(server.spec, folder) if server.spec else None
    if ours is None:
        return None
    spellings = [
        ours,
        server.name,
        extract_secrets({"server": ours}, literal_secrets_in({"server": ours}, environ))["server"],
    ]
    for key, settings in present.items():
        if settings in spellings or _spelled_out(ServerSpec(settings, folder), folder) == ours:
            return key
    return None


def _spelled_out(spec: ServerSpec, folder: Path) -> Json:
    try:
        return written_server(spec, folder) if isinstance(spec.settings, str | dict) else None
    except WorkbenchError:
        return None
