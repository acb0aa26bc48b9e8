"""Streamable HTTP and HTTP+SSE: the SDK's transports, on a client that shows the wire what they hide."""

import asyncio
import contextlib
import ssl
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from mcp_workbench import __version__
from mcp_workbench.connections.errors import ConnectionLostError, NoAnswerError, UnreachableError
from mcp_workbench.connections.http_diagnosis import network_failure, status_failure
from mcp_workbench.connections.settings import ServerSettings
from mcp_workbench.connections.stdio import LineSplitter
from mcp_workbench.connections.wire import MAX_MESSAGE_BYTES, Wire, envelope_fault
from mcp_workbench.core.jsonvalue import JsonObject, as_object, parse_json

_MAX_ERROR_BODY = 1 << 20
_DRAIN_SECONDS = 0.05
_ACKNOWLEDGE_SECONDS = 3.0
_OVERDUE = "workbench.overdue"
_REQUEST_ID = "workbench.request_id"
_NOT_ABOUT_THE_REQUEST = (401, 403, 407, 429)


class HttpLink:
    def __init__(self, settings: ServerSettings, wire: Wire, transport: str) -> None:
        self.transport = transport
        self._settings = settings
        self._wire = wire

    async def start(self) -> None:
        """There is nothing to start."""

    def is_listening(self) -> bool | None:
        return None

    async def stop(self, *, politely: bool) -> None:
        """Leaving `streams` has closed everything."""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        url, size = self._settings.url, MAX_MESSAGE_BYTES
        try:
            if self.transport == "sse":
                async with sse_client(url, httpx_client_factory=self._client, max_sse_event_size=size) as streams:
                    yield streams
            else:
                async with (
                    self._client() as client,
                    streamable_http_client(
                        url, http_client=client, max_sse_event_size=size, keep_open_on_network_error=True
                    ) as streams,
                ):
                    yield streams
        except* (httpx2.HTTPError, httpx2.InvalidURL, OSError) as group:
            self._wire.lose(network_failure(group, url))

    def _client(self, headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        try:
            verify = ssl.create_default_context(cafile=self._settings.ca_file) if self._settings.ca_file else True
        except OSError as error:
            message = f"cannot read the certificates in {self._settings.ca_file}: {error.strerror}"
            raise UnreachableError(message, "'ca_file' must be a PEM file.") from None
        all_headers = httpx2.Headers({"User-Agent": f"mcp-workbench/{__version__}", "Accept-Encoding": "identity"})
        all_headers.update(self._settings.headers)
        return httpx2.AsyncClient(
            headers=all_headers,
            verify=verify,
            timeout=None,  # Each step has its own.
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [self._on_request], "response": [self._on_response]},
        )

    async def _on_request(self, request: httpx2.Request) -> None:
        if request.method == "POST" and _REQUEST_ID not in request.extensions:
            text = (await request.aread()).decode()
            message = as_object(parse_json(text))
            request.extensions[_REQUEST_ID] = message.get("id") if "method" in message else None
            self._wire.tap.publish("sent", text, message, message.get("method"))
            if request.extensions[_REQUEST_ID] is None:
                # The SDK sends nothing else until this is acknowledged, and no step's timeout covers it.
                request.extensions["timeout"] = httpx2.Timeout(None, read=_ACKNOWLEDGE_SECONDS).as_dict()
                warning = f"the server did not acknowledge '{message.get('method', 'an answer')}' with HTTP 202"
                request.extensions[_OVERDUE] = asyncio.get_running_loop().call_later(
                    _ACKNOWLEDGE_SECONDS, self._wire.tap.warn, warning
                )

    async def _on_response(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        request_id: int | None = request.extensions.get(_REQUEST_ID)
        if _OVERDUE in request.extensions:
            request.extensions[_OVERDUE].cancel()
        content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if status >= 300:
            self._wire.tap.publish("note", f"{request.method} {request.url} answered HTTP {status}")
        if status < 300 and content_type == "text/event-stream":
            self._watch(response, _EventReader(lambda data: self._wire.receive(data, request_id)), request_id)
        elif status < 300 and content_type == "application/json" and request_id and self.transport == "http":
            self._watch(response, _BodyReader(lambda data: self._wire.receive(data, request_id)), request_id)
        elif not self._is_routine(response, request_id):
            await self._on_refusal(response, request_id)

    def _is_routine(self, response: httpx2.Response, request_id: int | None) -> bool:
        request = response.request
        if response.has_redirect_location:
            target = request.url.join(response.headers["location"])
            same_origin = (target.scheme, target.host, target.port) == (
                request.url.scheme,
                request.url.host,
                request.url.port,
            )
            return same_origin and (response.status_code in (307, 308) or request.method == "GET")
        if self.transport == "sse":
            return request.method == "POST" and response.is_success
        # The optional GET stream and the closing DELETE may be refused.
        return request.method != "POST" or (request_id is None and response.is_success)

    async def _on_refusal(self, response: httpx2.Response, request_id: int | None) -> None:
        self._watch(response, None, request_id)
        try:
            body = await response.aread()
        except httpx2.HTTPError:
            body = b""
        status, error = response.status_code, _rpc_error_in(body)
        in_session = "mcp-session-id" in response.request.headers
        if in_session and (status == 404 or (status == 400 and b"session" in body.lower())):
            hint = "It may have restarted. The call was not repeated; the next one reconnects."
            self._wire.lose(ConnectionLostError(f"the server ended the session (HTTP {status})", hint))
        elif error and error.get("id") == request_id and request_id and status not in _NOT_ABOUT_THE_REQUEST:
            self._wire.receive(body, request_id)
        else:
            failure = status_failure(response, self._wire.tap.excerpt(body.decode(errors="replace"), 200))
            if self.transport == "sse":  # The SDK's transport sends nothing more after a refusal.
                self._wire.lose(failure)
            elif request_id:
                self._wire.fail(request_id, failure)
            else:
                self._wire.tap.warn(f"a notification or an answer was refused: {failure.message}")

    def _watch(self, response: httpx2.Response, reader: "_Reader | None", request_id: int | None) -> None:
        def too_large() -> None:
            message = f"the server sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB"
            self._wire.fail(request_id, NoAnswerError(message, "Have it page or link to large results."))

        def answered() -> bool:
            waiting = self._wire.waiting.get(request_id or 0)
            return request_id is not None and (
                waiting.reply is not None if waiting else request_id not in self._wire.abandoned
            )

        assert isinstance(response.stream, httpx2.AsyncByteStream)
        compressed = response.headers.get("content-encoding") in ("gzip", "deflate")
        response.stream = _WatchedStream(response.stream, reader, compressed, too_large, answered)


def _rpc_error_in(body: bytes) -> JsonObject | None:
    try:
        message = parse_json(body.decode())
    except ValueError:
        return None
    return message if envelope_fault(message) is None and message.get("error") else None


class _BodyReader:
    """A body that is one message."""

    def __init__(self, deliver: Callable[[bytes], object]) -> None:
        self._deliver = deliver
        self._pieces: list[bytes] = []
        self.pending_size = 0

    def feed(self, data: bytes) -> None:
        self._pieces.append(data)
        self.pending_size += len(data)

    def finish(self) -> None:
        self._deliver(b"".join(self._pieces))


class _EventReader:
    """A stream of server-sent events, each `message` event being one message."""

    def __init__(self, deliver: Callable[[bytes], object]) -> None:
        self._deliver = deliver
        self._lines = LineSplitter()
        self._data: list[bytes] = []
        self._event = b""

    @property
    def pending_size(self) -> int:
        return self._lines.pending_size + sum(map(len, self._data))

    def feed(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            name, _, value = line.removesuffix(b"\r").partition(b":")
            if name == b"data":
                self._data.append(value.removeprefix(b" "))
            elif name == b"event":
                self._event = value.strip()
            elif not line.strip():
                if any(self._data) and self._event in (b"", b"message"):
                    self._deliver(b"\n".join(self._data))
                self._data, self._event = [], b""

    def finish(self) -> None:
        self.feed(b"\n\n")


_Reader = _BodyReader | _EventReader


class _WatchedStream(httpx2.AsyncByteStream):
    """Passes a body on to the SDK after showing it to a reader. Without one, it only limits the size."""

    def __init__(
        self,
        stream: httpx2.AsyncByteStream,
        reader: _Reader | None,
        compressed: bool,
        too_large: Callable[[], None],
        answered: Callable[[], bool],
    ) -> None:
        self._stream = stream
        self._chunks = aiter(stream)
        self._reader = reader
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None
        self._too_large = too_large
        self._answered = answered

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._chunks:
            size += len(chunk)
            if self._reader is None:
                if size > _MAX_ERROR_BODY:
                    return
            else:
                self._reader.feed(self._inflater.decompress(chunk, MAX_MESSAGE_BYTES + 1) if self._inflater else chunk)
                if self._reader.pending_size > MAX_MESSAGE_BYTES:
                    self._too_large()
                    return
            yield chunk
        if self._reader:
            self._reader.finish()

    async def aclose(self) -> None:
        try:
            if isinstance(self._reader, _EventReader) and self._answered():
                # The SDK stops reading at the reply. Reading on to the end lets the connection be used again.
                with contextlib.suppress(TimeoutError, httpx2.HTTPError, RuntimeError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        async for _ in self._chunks:
                            pass
        finally:
            await self._stream.aclose()
