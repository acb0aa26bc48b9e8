"""The life of one transport, from its opening to its end."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from mcp_workbench.client.router import OnNotification, OnRequest, Router
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_exchange import HttpExchanges
from mcp_workbench.client.transport.interface import Transport
from mcp_workbench.client.transport.stdio import StdioTransport
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.client.transport.early_program import EarlyProgram


class Session:
    """One transport and the router on it. Requests are made through `router`, once `open` has returned.

    A task of its own holds the transport open, so that any other may call and be cancelled.
    """

    def __init__(
        self,
        settings: ServerSettings,
        transport: str,
        tap: Tap,
        on_request: OnRequest,
        on_notification: OnNotification,
        exchanges: HttpExchanges | None = None,
        early: "EarlyProgram | None" = None,
    ) -> None:
        self.router = Router(tap, lambda *outgoing: self.transport.send(*outgoing), on_request, on_notification)
        self.router.checks.conduct.is_ordered = transport != "http"
        self.transport: Transport = (
            StdioTransport(settings, self.router, early)
            if transport == "stdio"
            else _http_transport(settings, transport, self.router, exchanges or HttpExchanges())
        )
        self._url = settings.url
        self._ready = asyncio.Event()
        self._politely = False
        self._owner: asyncio.Task[None] | None = None

    async def open(self, on_started: Callable[[], None]) -> None:
        """`on_started` is called when our own start-up is over, and any further wait is the server's."""
        self._owner = asyncio.create_task(self._own(on_started), name="MCP session")
        await self._ready.wait()
        if self.router.lost:
            raise self.router.lost

    async def close(self, *, politely: bool = True) -> None:
        if self.router.lost is None:
            self._politely = politely
            self.router.on_lost = lambda: None
            self.router.lose(ConnectionLostError("the connection was closed", "Connect again."))
        if self._owner:
            await asyncio.shield(self._owner)

    async def _own(self, on_started: Callable[[], None]) -> None:
        try:
            await self.transport.start()
            if self.router.lost is None:
                on_started()
                await self.transport.run(self._stay_open)
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            self.router.lose(cause if isinstance(cause, NoAnswerError) else self._broken(cause))
        finally:
            self.router.lose(self._broken(None))
            self._ready.set()
            await self.transport.stop(politely=self._politely)

    async def _stay_open(self) -> None:
        self._ready.set()
        try:
            await self.router.ended.wait()
        finally:
            await self.router.stop_answering()

    def _broken(self, cause: BaseException | None) -> NoAnswerError:
        if self.transport.name == "sse" and not self._ready.is_set():
            return ConnectionLostError(
                f"{self._url} named no usable endpoint for messages", "Check that it speaks HTTP+SSE."
            )
        return ConnectionLostError(f"the connection broke: {cause}" if cause else "the server closed the connection")


def _http_transport(settings: ServerSettings, name: str, router: Router, exchanges: HttpExchanges) -> Transport:
    from mcp_workbench.client.transport.http import HttpTransport

    return HttpTransport(settings, router, name, exchanges)
