"""The one serving layer: any server of the SDK's, in both protocol eras, over stdio or HTTP, until it is stopped."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import anyio
import uvicorn
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import MCPServer
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_workbench.serving.address import PATH, Address
from mcp_workbench.serving.batches import BATCHING_REVISION, BatchSplitter
from mcp_workbench.serving.gate import AccessGuard
from mcp_workbench.serving.refusals import answer_malformed, refuse_cursors

AnyServer = Server[Any] | MCPServer[Any]

MAX_BODY_BYTES = 4 * 2**20

_LISTEN = "subscriptions/listen"
_LAST_WORDS_SECONDS = 0.1
_AFTER_INPUT_SECONDS = 3
_UNHEARD_SECONDS = 0.5


class Listener:
    """The host of one server: over stdio, or over HTTP when it has an address.

    The server's lifespan is entered once either way.
    """

    def __init__(self, server: AnyServer, address: Address | None, drain_seconds: float) -> None:
        self._server = server
        self._address = address
        self._drain_seconds = drain_seconds
        self._stopping = asyncio.Event()
        self._drained = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._in_flight = 0
        self._heard = 0
        self._takes_batches = False
        """On stdio, which has one client."""
        self._subscriptions: set[asyncio.Timeout] = set()
        server.middleware[:0] = [self._admit, refuse_cursors]

    def stop(self) -> int:
        """Refuse new requests, and end once those under way are answered or have had their time. Returns how many."""
        self._stopping.set()
        return self._in_flight

    async def serve(self, on_listening: Callable[[str], None] = lambda url: None) -> None:
        """`on_listening` gets the URL once connections are accepted."""
        if self._address is None:
            await self._serve_stdio()
        else:
            await self._serve_http(self._address, on_listening)

    async def _admit(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        self._heard += 1
        if ctx.method == "initialize":
            self._takes_batches = (ctx.params or {}).get("protocolVersion") == BATCHING_REVISION
        if ctx.request_id is None:
            return await call_next(ctx)
        if ctx.method == _LISTEN:
            return await self._subscription(ctx, call_next)
        # A request that brings answers is the second half of one that was admitted.
        if self._stopping.is_set() and "inputResponses" not in (ctx.params or {}):
            raise MCPError(INTERNAL_ERROR, "The server is shutting down.")
        self._in_flight += 1
        self._idle.clear()
        try:
            return await call_next(ctx)
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    async def _subscription(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        """It ends with a result when the server stops, by which a client tells that from a lost connection."""
        end = asyncio.timeout(None)
        try:
            async with end:
                self._subscriptions.add(end)
                return await call_next(ctx)
        except TimeoutError:
            return {"resultType": "complete", "_meta": {"io.modelcontextprotocol/subscriptionId": ctx.request_id}}
        finally:
            self._subscriptions.discard(end)

    @contextlib.contextmanager
    def _when_drained(self, close: Callable[[], None]) -> Iterator[None]:
        async def drain() -> None:
            await self._stopping.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), self._drain_seconds)
            for end in self._subscriptions:
                end.reschedule(0)
            await asyncio.sleep(_LAST_WORDS_SECONDS)  # A reply is handed to the transport after its handler returns.
            self._drained.set()
            close()

        task = asyncio.create_task(drain())
        try:
            yield
        finally:
            task.cancel()

    async def _serve_stdio(self) -> None:
        loop = asyncio.get_running_loop()
        close = _closable_stdin(lambda sent: asyncio.run_coroutine_threadsafe(self._catch_up(sent), loop).result())
        # MCPServer has no way of its own to run on given streams.
        server = self._server._lowlevel_server if isinstance(self._server, MCPServer) else self._server
        onward, messages = anyio.create_memory_object_stream[Any](0)
        with self._when_drained(close):
            async with stdio_server() as (read, write), anyio.create_task_group() as tasks:
                tasks.start_soon(answer_malformed, read, write, onward, lambda: self._takes_batches)
                await server.run(messages, write, server.create_initialization_options())

    async def _catch_up(self, sent: int) -> None:
        """Requests that are piped in come with the end of the input, at which the SDK would cancel them."""
        now = asyncio.get_running_loop().time
        ended = busy = now()
        waited = False
        while self._in_flight or (self._heard < sent and now() - busy < _UNHEARD_SECONDS):
            if self._stopping.is_set() or now() - ended > _AFTER_INPUT_SECONDS:
                return
            heard, waited = self._heard, True
            await asyncio.sleep(_LAST_WORDS_SECONDS / 5)
            if self._in_flight or self._heard > heard:
                busy = now()
        if waited:
            await asyncio.sleep(_LAST_WORDS_SECONDS)

    async def _serve_http(self, address: Address, on_listening: Callable[[str], None]) -> None:
        app = self._server.streamable_http_app(
            streamable_http_path=PATH,
            max_request_body_size=MAX_BODY_BYTES,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # The gate's job.
        )
        web = _WebServer(
            uvicorn.Config(
                AccessGuard(_EndingStreams(BatchSplitter(app, MAX_BODY_BYTES), self._drained), address),
                log_level="critical",
                lifespan="on",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=2,
                ssl_certfile=address.tls_cert,
                ssl_keyfile=address.tls_key,
            )
        )
        with address.bind() as socket, self._when_drained(web.close):
            on_listening(address.url(socket.getsockname()[1]))
            await web.serve([socket])


class _WebServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Not uvicorn's to handle: it would cut every event stream, and the replies that they are about to carry."""
        yield

    def close(self) -> None:
        self.should_exit = True


class _EndingStreams:
    """Ends the streams on which clients wait for news, which would otherwise hold a shutdown up."""

    def __init__(self, app: ASGIApp, ended: asyncio.Event) -> None:
        self._app = app
        self._ended = ended

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_until_ended() -> Message:
            message, ended = asyncio.ensure_future(receive()), asyncio.ensure_future(self._ended.wait())
            try:
                await asyncio.wait([message, ended], return_when=asyncio.FIRST_COMPLETED)
                return message.result() if message.done() else {"type": "http.disconnect"}
            finally:
                message.cancel()
                ended.cancel()

        waits = scope["type"] == "http" and (
            scope["method"] == "GET" or Headers(scope=scope).get("mcp-method") == _LISTEN
        )
        await self._app(scope, receive_until_ended if waits else receive, send)


def _closable_stdin(before_end: Callable[[int], None]) -> Callable[[], None]:
    """Put a pipe of ours in front of standard input. The SDK reads in a thread, which only an end of file frees.

    The end of the real input is passed on once `before_end` returns. It gets about how many messages there were.
    """
    source = os.dup(0)
    read_end, write_end = os.pipe()
    os.dup2(read_end, 0)
    os.close(read_end)

    def close() -> None:
        # The number stays taken, so that a late write cannot land in another file.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), write_end, inheritable=False)

    def copy() -> None:
        sent, line_end = 0, b""
        with contextlib.suppress(OSError, RuntimeError, CancelledError):  # The server may have ended first.
            while chunk := os.read(source, 2**16):
                sent += chunk.count(b'"method"')
                line_end = b"" if chunk.endswith(b"\n") else b"\n"
                while chunk:
                    chunk = chunk[os.write(write_end, chunk) :]
            os.write(write_end, line_end)
            before_end(sent)
        close()

    threading.Thread(target=copy, name="stdin", daemon=True).start()
    return close
