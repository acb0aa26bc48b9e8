"""The stdio transport. Unlike the SDK's, it keeps stray output and exit codes, and ends the whole process group."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mcp_workbench.client.transport.process import ChildProcess, describe_exit, happens_within
from mcp_workbench.client.wire import Wire, too_large
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.servers.errors import ConnectionLostError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp.shared.message import SessionMessage

_EXIT_GRACE = 1.0
_STALLED_SECONDS = 0.1
_MAX_STDERR_LINE = 64 * 1024
_MAX_UNREAD_ANSWERS = 16 << 20


class LineSplitter:
    """Cuts a stream of bytes into lines, in time that is linear in its length."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self.pending_size = 0

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = data.split(b"\n")
        if lines and self._pieces:
            lines[0] = self.flush() + lines[0]
        if rest:
            self._pieces.append(rest)
            self.pending_size += len(rest)
        return lines

    def peek(self) -> bytes:
        return b"".join(self._pieces)

    def flush(self) -> bytes:
        rest = self.peek()
        self._pieces.clear()
        self.pending_size = 0
        return rest


class StdioLink:
    transport = "stdio"

    def __init__(self, settings: ServerSettings, wire: Wire) -> None:
        self._settings = settings
        self._wire = wire
        self._process = ChildProcess(self._on_output)
        self._stdout = LineSplitter()
        self._stderr = LineSplitter()
        self._inbox: asyncio.Queue[JsonObject] = asyncio.Queue()
        self._watchers: list[asyncio.Task[None]] = []
        self._has_spoken = False
        self._unread_answers = 0
        self._last_output = 0.0
        self._stderr_start = wire.tap.stderr_count

    async def start(self) -> None:
        try:
            await self._process.start(self._settings.argv, self._settings.cwd or Path.cwd(), self._settings.env)
        except WorkbenchError as error:
            raise UnreachableError(error.message, error.hint) from None
        ends = (self._process.exited, self._process.stdout_closed, self._process.write_refused)
        self._watchers = [asyncio.create_task(self._report_end(end)) for end in ends]

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        stream = _MessageStream(self._inbox, self._write)
        yield stream, stream

    def is_listening(self) -> bool | None:
        read = self._process.bytes_read()
        return None if read is None else read == self._process.bytes_written

    async def stop(self, *, politely: bool) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await self._process.stop(_EXIT_GRACE if politely else 0)
        self._flush()

    def _write(self, message: JsonObject) -> None:
        text = to_json(message, compact=True)
        self._wire.tap.publish("sent", text, message, message.get("method"))
        data = text.encode() + b"\n"
        self._process.write(data)
        if "method" not in message:
            self._limit_unread_answers(len(data))
        elif waiting := self._wire.waiting.get(message.get("id", 0)):
            waiting.written_until = self._process.bytes_written
        elif message["method"] == "notifications/cancelled":
            self._explain_silence(message.get("params", {}).get("requestId"))

    def _limit_unread_answers(self, size: int) -> None:
        """The server decides how many answers there are, so they must not pile up without end."""
        self._unread_answers = self._unread_answers + size if self._process.bytes_buffered else 0
        if self._unread_answers - size > _MAX_UNREAD_ANSWERS:
            message = "the server keeps sending requests, but does not read the answers"
            self._wire.lose(ConnectionLostError(message, "--trace shows what it sends."))

    def _explain_silence(self, request_id: Any) -> None:
        waiting, read = self._wire.waiting.get(request_id), self._process.bytes_read()
        if waiting is None or waiting.failure:
            return
        if read is not None and read < waiting.written_until:
            self._wire.tap.warn(f"the server is not reading its standard input: it never took '{waiting.method}'")
        elif self._stdout.pending_size and time.perf_counter() - self._last_output > _STALLED_SECONDS:
            self._wire.unfinished_line(self._stdout.peek().strip().decode(errors="replace"))

    def _on_output(self, descriptor: int, data: bytes) -> None:
        if descriptor == 2:
            for line in self._stderr.feed(data):
                self._on_stderr(line)
            if self._stderr.pending_size > _MAX_STDERR_LINE:
                self._on_stderr(self._stderr.flush())
        elif self._wire.lost is None:
            self._last_output = time.perf_counter()
            for line in self._stdout.feed(data):
                if self._fits(len(line)):
                    self._on_stdout(line)
            self._fits(self._stdout.pending_size)

    def _fits(self, size: int) -> bool:
        """A line that is too long may never end, so the connection does."""
        if size > self._wire.max_message_bytes:
            self._stdout.flush()
            failure = too_large(self._wire.max_message_bytes)
            self._wire.lose(ConnectionLostError(failure.message, failure.hint))
        return self._wire.lost is None

    def _on_stdout(self, line: bytes) -> None:
        line = line.strip().removeprefix(b"\xef\xbb\xbf")
        for message in self._wire.receive(line) if line else ():
            self._has_spoken = True
            self._inbox.put_nowait(message)

    def _on_stderr(self, line: bytes) -> None:
        if line.strip():
            self._wire.tap.stderr(line.decode(errors="replace").rstrip())

    def _flush(self) -> None:
        self._on_stderr(self._stderr.flush())
        if rest := self._stdout.flush().strip():
            self._wire.unfinished_line(rest.decode(errors="replace"))

    async def _report_end(self, end: asyncio.Event) -> None:
        await end.wait()
        exited = await happens_within(self._process.exited, _EXIT_GRACE)
        await self._process.last_output()
        self._flush()
        stderr = self._wire.tap.stderr_since(self._stderr_start)
        closed = "input" if end is self._process.write_refused else "output"
        what = describe_exit(self._process.exit_code) if exited else f"closed its standard {closed}"
        if stderr:
            hint = "The end of its stderr should say why."
        elif self._has_spoken:
            hint = "It wrote nothing to stderr. Have it log what it was doing."
        else:
            hint = (
                f"It wrote nothing to stderr. Check that this starts an MCP server on stdio: {self._settings.address}"
            )
        self._wire.lose(ConnectionLostError(f"the server {what}", hint, stderr))


class _MessageStream:
    """Both of the streams that the SDK's dispatcher expects."""

    def __init__(self, inbox: asyncio.Queue[JsonObject], write: Callable[[JsonObject], None]) -> None:
        import mcp_types
        from mcp.shared.message import SessionMessage

        self._inbox = inbox
        self._write = write
        self._types = mcp_types
        self._wrap = SessionMessage

    async def send(self, item: "SessionMessage") -> None:
        message = item.message
        if isinstance(message, self._types.JSONRPCRequest) and message.params:  # They need no copy.
            self._write({"jsonrpc": "2.0", "id": message.id, "method": message.method, "params": message.params})
        else:
            self._write(message.model_dump(by_alias=True, exclude_unset=True))

    async def __anext__(self) -> "SessionMessage":
        message, types = await self._inbox.get(), self._types
        if "method" not in message:
            # The session reads the reply from the wire; the dispatcher only has to wake it.
            return self._wrap(types.JSONRPCResponse(jsonrpc="2.0", id=message["id"], result={}))
        method, params = message["method"], message.get("params") or None
        if message.get("id") is None:
            return self._wrap(types.JSONRPCNotification(jsonrpc="2.0", method=method, params=params))
        return self._wrap(types.JSONRPCRequest(jsonrpc="2.0", id=message["id"], method=method, params=params))

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """The link closes the pipes."""
