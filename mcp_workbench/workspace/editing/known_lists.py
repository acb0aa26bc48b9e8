"""What a file's server lists: from its connection, or else from a lock."""

import asyncio
import contextlib
from functools import lru_cache
from pathlib import Path

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import DEFAULT_SERVER
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.targets import parse_target
from mcp_workbench.workspace.live_server import LiveServer, State
from mcp_workbench.workspace.server_entry import guess_name
from mcp_workbench.workspace.workspace import Workspace, is_written_as

_POLL_SECONDS = 0.02


def server_for(workspace: Workspace, document: Document, key: str = "") -> LiveServer | None:
    """The listed server that the file means, connected or not. Without a key, its default one."""
    servers = document.loaded.collection.servers if document.loaded.collection else {}
    if (spec := servers.get(key or next(iter(servers), ""))) is None:
        return None
    for server in sorted(workspace.servers, key=lambda server: server.state is not State.CONNECTED):
        if server.collection and server.spec:
            if (server.spec.settings, server.spec.folder) == (spec.settings, spec.folder):
                return server
            if server.state is not State.CONNECTED:
                continue
        if spec.settings in (server.name, server.spec and server.spec.settings) or is_written_as(server, spec):
            return server
    return None


def name_of(server: LiveServer) -> str:
    """One that is written in files is listed under the first file's name, which would mislead in the others."""
    settings = server.spec.settings if server.spec else ""
    if server.collection is None or server.key != DEFAULT_SERVER:
        return server.name
    with contextlib.suppress(WorkbenchError, KeyError):
        return guess_name(parse_target(settings) if isinstance(settings, str) else settings)
    return server.name


def catalog_for(workspace: Workspace, document: Document, key: str = "") -> Catalog | None:
    server, collection = server_for(workspace, document, key), document.loaded.collection
    if server and server.catalog:
        return server.catalog
    if collection is None:
        return None
    from mcp_workbench.contract.lock import DEFAULT_LOCK, lock_path

    key, default = key or next(iter(collection.servers), ""), next(iter(collection.servers), "")
    for path in (lock_path(collection), collection.folder / DEFAULT_LOCK, workspace.folder / DEFAULT_LOCK):
        try:
            catalogs = _read_lock(path, path.stat().st_mtime_ns)
        except (OSError, WorkbenchError):
            continue
        return catalogs.get(key) or (next(iter(catalogs.values())) if key == default else None)
    return None


@lru_cache(maxsize=8)
def _read_lock(path: Path, stamp: int) -> dict[str, Catalog]:
    from mcp_workbench.contract.files import read_contracts

    return read_contracts(path)


async def connect(server: LiveServer, workspace: Workspace) -> None:
    """Connect, and wait until its lists are there. Raises why they are not."""
    if server.state not in (State.CONNECTING, State.CONNECTED):
        await server.connect(workspace.options)
    while server.state is State.CONNECTING:
        await asyncio.sleep(_POLL_SECONDS)
    if server.state is not State.CONNECTED:
        raise server.error or WorkbenchError(f"{server.name} was disconnected")
