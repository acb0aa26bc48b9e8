"""Connecting to a collection's server outside a run, to look at it."""

import contextlib
from collections.abc import AsyncIterator, Callable, Collection

from mcp_workbench.client.connection import Connection
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.scope import Scope
from mcp_workbench.engine.servers import settle_server
from mcp_workbench.servers.settings import ServerSettings

EVERY_QUESTION = ("elicitation", "sampling")


def connected(
    spec: ServerSpec,
    scope: Scope,
    masker: Masker,
    on_frame: Callable[[Frame], None] | None = None,
    answers: Collection[str] = EVERY_QUESTION,
) -> contextlib.AbstractAsyncContextManager[Connection]:
    return opened(settle_server(spec, scope, masker), masker, on_frame, answers)


@contextlib.asynccontextmanager
async def opened(
    settings: ServerSettings,
    masker: Masker,
    on_frame: Callable[[Frame], None] | None = None,
    answers: Collection[str] = EVERY_QUESTION,
) -> AsyncIterator[Connection]:
    """Every capability is declared by default, since some servers list tools only for clients that have them."""
    tap = Tap(masker)
    if on_frame:
        tap.listeners.append(on_frame)
    connection = Connection(settings, tap, answers)
    try:
        await connection.open_to_look()
        yield connection
    finally:
        await connection.close()
