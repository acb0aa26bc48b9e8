"""Reading HTTP bodies on their way to the SDK: messages are taken out of them, and their size is limited.

The SDK gets no message of the server's, since its parser gives up the whole stream on a batch or half a surrogate pair.
It gets the events' ids, to resume a stream, and an empty result for each reply, without which it would go on resuming.
"""

import asyncio
import codecs
import contextlib
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeAlias

import httpx2

from mcp_workbench.client.message_reader import too_large
from mcp_workbench.core.text import plural
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError

_MAX_ERROR_BODY = 1 << 20
_INFLATED_CHUNK = 1 << 20
_DRAIN_SECONDS = 0.05

Deliver: TypeAlias = Callable[[bytes], list[int]]
"""Takes what the server sent, and gives the ids of the requests that it answers."""


def _empty_result(request_id: int) -> bytes:
    return b'{"jsonrpc": "2.0", "id": %d, "result": {}}' % request_id


class BodyReader:
    """A body that is one message."""

    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._pieces: list[bytes] = []
        self.pending_size = 0
        self.onward: list[bytes] = []
        """What the SDK is to read next."""

    def feed(self, data: bytes, limit: int) -> bool:
        """Whether the message is still within the limit."""
        self._pieces.append(data)
        self.pending_size += len(data)
        return self.pending_size <= limit

    def finish(self) -> None:
        body, self._pieces, self.pending_size = b"".join(self._pieces), [], 0
        self.onward += map(_empty_result, self._deliver(body)[:1])


class EventReader:
    """A stream of server-sent events, each `message` event being one message."""

    def __init__(
        self, deliver: Deliver, *, may_resume: bool = True, given_up: Callable[[], int | None] = lambda: None
    ) -> None:
        """`given_up` gives the id of the stream's request once nobody waits for its reply."""
        self._deliver = deliver
        self._given_up = given_up
        self._kept_fields = (b"event", b"id", b"retry") if may_resume else (b"event",)
        self._line = bytearray()
        self._data = bytearray()
        self._fields: dict[bytes, bytes] = {}
        self.onward: list[bytes] = []
        self._first_line = True
        self._after_return = False
        self.is_resumable = False

    @property
    def pending_size(self) -> int:
        return len(self._line) + len(self._data)

    def feed(self, data: bytes, limit: int) -> bool:
        """Whether every message is within the limit. A line ends at CR, LF or both."""
        if self._after_return:
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        for piece in data.splitlines(keepends=True):
            self._line += piece.rstrip(b"\r\n")
            if self.pending_size > limit + len(b"data: "):
                return False
            if piece.endswith((b"\r", b"\n")):
                line, self._line = bytes(self._line), bytearray()
                self._take(line.removeprefix(codecs.BOM_UTF8) if self._first_line else line)
                self._first_line = False
        return True

    def _take(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"data":
            self._data += value.removeprefix(b" ") + b"\n"
        elif name in self._kept_fields:
            self._fields[name] = value.removeprefix(b" ")
            self.is_resumable = self.is_resumable or (name == b"id" and bool(value.strip()))
        elif not line and (self._data or self._fields):
            self._dispatch()

    def _dispatch(self) -> None:
        data, fields, self._data, self._fields = bytes(self._data[:-1]), self._fields, bytearray(), {}
        payloads = [data]
        if fields.get(b"event", b"").strip() in (b"", b"message"):
            fields.pop(b"event", None)
            payloads = [*map(_empty_result, self._deliver(data) if data else ())] or [b""]
        head = b"".join(b"%s: %s\n" % field for field in fields.items())
        events = [b"data: %s\n\n" % payload.replace(b"\n", b"\ndata: ") for payload in payloads]
        self.onward += [*events[:-1], head, events[-1]]

    def finish(self) -> None:
        """An event without its closing blank line is dropped, as every client must."""
        if self.is_resumable and (request_id := self._given_up()):  # Or the SDK would go on asking for the rest.
            self.onward.append(b"data: %s\n\n" % _empty_result(request_id))


Reader: TypeAlias = BodyReader | EventReader


def _take_onward(reader: Reader) -> bytes:
    pieces, reader.onward = reader.onward, []
    return b"".join(pieces)


class WatchedStream(httpx2.AsyncByteStream):
    """An HTTP body as the SDK sees it: what a reader makes of it or, without one, the body cut short."""

    def __init__(
        self,
        response: httpx2.Response,
        reader: Reader | None,
        limit: int,
        fail: Callable[[NoAnswerError], None],
        answered: Callable[[], bool],
        on_end: Callable[[], None],
    ) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream
        self._chunks = aiter(self._stream)
        # The body is inflated here, piece by piece; the client would do it without any limit.
        self._encoding = response.headers.pop("content-encoding", "").strip().lower().removeprefix("identity")
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        self._reader = reader
        self._limit = limit
        self._fail = fail
        self._answered = answered
        self._on_end = on_end

    async def __aiter__(self) -> AsyncIterator[bytes]:
        reader, size = self._reader, 0
        try:
            async for chunk in self._chunks:
                for piece in self._inflated(chunk) if self._encoding else (chunk,):
                    size += len(piece)
                    if reader is None and size > _MAX_ERROR_BODY:
                        return
                    if reader and not reader.feed(piece, self._limit):
                        self._fail(too_large(self._limit))
                        return
                    yield _take_onward(reader) if reader else piece
        except zlib.error:
            if reader:
                message = f"the server's response is not readable as its Content-Encoding, '{self._encoding[:40]}'"
                self._fail(NoAnswerError(message, "The request asked for no compression; gzip works too."))
            return
        except httpx2.TransportError:
            self._report_cut(size)
            self._on_end()
            raise
        if reader:
            reader.finish()
            yield _take_onward(reader)
            if reader.pending_size:
                self._report_cut(size)
            self._on_end()

    def _inflated(self, data: bytes) -> Iterator[bytes]:
        while piece := self._inflater.decompress(data, _INFLATED_CHUNK):
            yield piece
            data = self._inflater.unconsumed_tail

    def _report_cut(self, size: int) -> None:
        reader = self._reader
        if isinstance(reader, BodyReader):
            hint = "The server's log should say why; a proxy in between may have cut it."
            self._fail(ConnectionLostError(f"the server's response was cut off after {plural(size, 'byte')}", hint))
        elif reader and reader.pending_size and not reader.is_resumable:
            hint = "The server or a proxy cut it, or the event lacks the blank line that must end it."
            self._fail(ConnectionLostError("the server's stream ended in the middle of an event", hint))

    async def aclose(self) -> None:
        try:
            if isinstance(self._reader, EventReader) and self._answered():
                # The SDK stops reading at the reply. Reading on to the end lets the connection be used again.
                with contextlib.suppress(TimeoutError, httpx2.HTTPError, RuntimeError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        async for _ in self._chunks:
                            pass
        finally:
            await self._stream.aclose()
