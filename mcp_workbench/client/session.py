"""One transport and the SDK's dispatcher on it, owned by one task so that any other may call and be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from mcp_workbench.client.sdk import load_sdk
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_diagnosis import network_failure
from mcp_workbench.client.transport.link import Link
from mcp_workbench.client.transport.stdio import StdioLink
from mcp_workbench.client.wire import PROBE, Waiting, Wire
from mcp_workbench.core.jsonvalue import JsonObject, as_object
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError, RpcError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

_GOODBYE_SECONDS = 2.0
_NEVER_CANCELLED = ("initialize", PROBE, "logging/setLevel")


class Session:
    def __init__(
        self,
        settings: ServerSettings,
        transport: str,
        tap: Tap,
        on_request: Callable[[str, JsonObject], Awaitable[JsonObject]],
        on_notification: Callable[[str, JsonObject], None],
    ) -> None:
        self.wire = Wire(tap, settings.max_message_bytes)
        self.link = _link(settings, transport, self.wire)
        self.on_lost: Callable[[], None] = lambda: None
        self._url = settings.url
        self._on_request = on_request
        self._on_notification = on_notification
        self._dispatcher: JSONRPCDispatcher[Any] | None = None
        self._ready = asyncio.Event()
        self._ending = asyncio.Event()
        self._politely = False
        self._scope: Any = None
        self._owner: asyncio.Task[None] | None = None
        self.wire.on_lost = self._end

    async def open(self, on_loaded: Callable[[], None]) -> None:
        """`on_loaded` is called when our own start-up is over, and any further wait is the server's."""
        self._owner = asyncio.create_task(self._own(on_loaded), name="MCP session")
        await self._ready.wait()
        if self.wire.lost:
            raise self.wire.lost

    async def close(self, *, politely: bool = True) -> None:
        if self.wire.lost is None:
            self._politely = politely
            self.on_lost = lambda: None
            self.wire.lose(ConnectionLostError("the connection was closed", "Connect again."))
        if self._owner:
            await asyncio.shield(self._owner)

    def next_id(self) -> int:
        self.wire.last_id += 1
        return self.wire.last_id

    async def request(
        self,
        method: str,
        params: JsonObject,
        headers: dict[str, str],
        request_id: int | None = None,
        on_log: Callable[[JsonObject], None] | None = None,
    ) -> JsonObject:
        """The result exactly as it was sent. Cancelling the caller cancels the request at the server."""
        if self.wire.lost or self._dispatcher is None:
            raise self.wire.lost or ConnectionLostError("the connection is not open")
        request_id = request_id or self.next_id()
        cause: Exception | None = None
        waiting = Waiting(method, asyncio.timeout(None), as_object(params.get("_meta")).get("progressToken"), on_log)
        cancels = method not in _NEVER_CANCELLED and "task" not in params  # A task has 'tasks/cancel' for that.
        try:
            async with waiting.abort:
                self.wire.waiting[request_id] = waiting
                await self._dispatcher.send_raw_request(
                    method,
                    params,
                    {"request_id": request_id, "headers": headers, "cancel_on_abandon": cancels},
                )
        except Exception as error:  # The wire knows better than the SDK what happened.
            cause = error
        finally:
            self.wire.waiting.pop(request_id, None)
            if waiting.violations:
                self.wire.tap.remember_violations(waiting.violations)
            if waiting.reply is None:
                self.wire.abandoned.add(request_id)
        if waiting.reply is None:
            raise waiting.failure or self.wire.lost or self._unexplained(cause)
        if waiting.reply.get("error"):
            raise RpcError(waiting.reply["error"])
        return waiting.reply["result"]  # type: ignore[no-any-return]

    async def notify(self, method: str, headers: dict[str, str], params: JsonObject | None = None) -> None:
        if self._dispatcher:
            await self._dispatcher.notify(method, params, {"headers": headers})

    def _unexplained(self, cause: Exception | None) -> NoAnswerError:
        if cause is not None and cause.__cause__ is not None:
            return network_failure(cause.__cause__, self._url)
        return ConnectionLostError(f"the server's response ended without a reply ({cause})", "Its log should say why.")

    def _end(self) -> None:
        self._ending.set()
        if self._scope is not None:
            # An HTTP transport may be stuck in opening, or in saying goodbye.
            grace = _GOODBYE_SECONDS if self._dispatcher else 0
            self._scope.deadline = asyncio.get_running_loop().time() + grace
        self.on_lost()

    async def _own(self, on_loaded: Callable[[], None]) -> None:
        try:
            await self.link.start()
            await load_sdk(only_dispatcher=self.link.transport == "stdio")
            if self.wire.lost is None:
                on_loaded()
                await self._serve()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            self.wire.lose(cause if isinstance(cause, NoAnswerError) else self._broken(cause))
        finally:
            self.wire.lose(self._broken(None))
            self._ready.set()
            await self.link.stop(politely=self._politely)

    def _broken(self, cause: BaseException | None) -> NoAnswerError:
        if self.link.transport == "sse" and self._dispatcher is None:
            return ConnectionLostError(
                f"{self._url} named no usable endpoint for messages", "Check that it speaks HTTP+SSE."
            )
        return ConnectionLostError(f"the connection broke: {cause}" if cause else "the server closed the connection")

    async def _serve(self) -> None:
        import anyio
        from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

        with anyio.CancelScope() as self._scope:
            async with self.link.streams() as (read, write), anyio.create_task_group() as tasks:
                dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(read, write)
                await tasks.start(self._dispatch, dispatcher)
                self._dispatcher = dispatcher
                self._ready.set()
                await self._ending.wait()
                tasks.cancel_scope.cancel()

    async def _dispatch(self, dispatcher: "JSONRPCDispatcher[Any]", task_status: Any) -> None:
        from mcp.shared.exceptions import MCPError

        async def on_request(_: object, method: str, params: Mapping[str, Any] | None) -> JsonObject:
            try:
                return await self._on_request(method, dict(params or {}))
            except RpcError as refusal:
                raise MCPError(refusal.error["code"], refusal.error["message"]) from None

        async def never_called(*_: object) -> None:
            """Notifications are intercepted, so that they are handled before the reply that follows them."""

        def intercept(method: str, params: Mapping[str, Any] | None) -> bool:
            self._on_notification(method, dict(params or {}))
            return True

        await dispatcher.run(on_request, never_called, intercept, task_status=task_status)
        self.wire.lose(ConnectionLostError("the server closed the connection", "Its log should say why."))


def _link(settings: ServerSettings, transport: str, wire: Wire) -> Link:
    if transport == "stdio":
        return StdioLink(settings, wire)
    from mcp_workbench.client.transport.http import HttpLink

    return HttpLink(settings, wire, transport)
