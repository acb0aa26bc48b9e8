"""The stdio transport. Unlike the SDK's, it keeps stray output and exit codes, and ends the whole process group."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcp_workbench.client.message_reader import MessageReader, too_large
from mcp_workbench.client.router import CANCELLED, Router
from mcp_workbench.client.transport.process import (
    EXIT_GRACE,
    ChildProcess,
    ServerExitedError,
    describe_exit,
    happens_within,
)
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.servers.errors import ConnectionLostError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.client.transport.early_program import EarlyProgram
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


class StdioTransport:
    """A server as a child process, with one message on each line of its input and output."""

    name = "stdio"

    def __init__(self, settings: ServerSettings, router: Router, early: "EarlyProgram | None" = None) -> None:
        self._settings = settings
        self._router = router
        self._reader = MessageReader(router)
        self._early = early
        self._process = early.process if early else ChildProcess(self._on_output)
        self._stdout = LineSplitter()
        self._stderr = LineSplitter()
        self._watchers: list[asyncio.Task[None]] = []
        self.exit_grace = EXIT_GRACE
        """How long the server has to leave by itself, when it is stopped politely."""
        self._unread_answers = 0
        self._last_output = 0.0
        self._stderr_start = router.tap.stderr_count

    @property
    def outlived_input(self) -> bool:
        return self._process.outlived_input

    async def start(self) -> None:
        try:
            if self._early:
                await self._early.hand_over(self._on_output)
            else:
                await self._process.start(self._settings.argv, self._settings.cwd or Path.cwd(), self._settings.env)
        except WorkbenchError as error:
            raise UnreachableError(error.message, error.hint) from None
        ends = (self._process.exited, self._process.stdout_closed, self._process.write_refused)
        self._watchers = [asyncio.create_task(self._report_end(end)) for end in ends]

    async def run(self, while_open: Callable[[], Awaitable[None]]) -> None:
        await while_open()

    def is_listening(self) -> bool | None:
        read = self._process.bytes_read()
        if read is None:
            return self._reader.has_read_message or None
        return read == self._process.bytes_written

    async def stop(self, *, politely: bool) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await self._process.stop(self.exit_grace if politely else 0)
        self._flush()

    def send(self, message: JsonObject, headers: dict[str, str] | None) -> None:
        text = to_json(message, compact=True)
        self._router.tap.publish("sent", text, message, message.get("method"))
        data = text.encode() + b"\n"
        self._process.write(data)
        if "method" not in message:
            self._limit_unread_answers(len(data))
        elif pending := self._router.pending.get(message.get("id", 0)):
            pending.written_until = self._process.bytes_written
        elif message["method"] == CANCELLED:
            self._explain_silence(message.get("params", {}).get("requestId"))

    def _limit_unread_answers(self, size: int) -> None:
        """The server decides how many answers there are, so they must not pile up without end."""
        self._unread_answers = self._unread_answers + size if self._process.bytes_buffered else 0
        if self._unread_answers - size > _MAX_UNREAD_ANSWERS:
            message = "the server keeps sending requests, but does not read the answers"
            self._router.lose(ConnectionLostError(message, "--trace shows what it sends."))

    def _explain_silence(self, request_id: Any) -> None:
        pending, read = self._router.pending.get(request_id), self._process.bytes_read()
        if pending is None or pending.failure:
            return
        had_time = time.perf_counter() - pending.started > _STALLED_SECONDS  # A call may be cancelled at once.
        if had_time and read is not None and read < pending.written_until:
            self._router.tap.warn(f"the server is not reading its standard input: it never took '{pending.method}'")
        elif self._stdout.pending_size and time.perf_counter() - self._last_output > _STALLED_SECONDS:
            self._reader.unfinished_line(self._stdout.peek().strip().decode(errors="replace"))

    def _on_output(self, descriptor: int, data: bytes) -> None:
        if descriptor == 2:
            for line in self._stderr.feed(data):
                self._on_stderr(line)
            if self._stderr.pending_size > _MAX_STDERR_LINE:
                self._on_stderr(self._stderr.flush())
        elif self._router.lost is None:
            self._last_output = time.perf_counter()
            for line in self._stdout.feed(data):
                if self._fits(len(line)):
                    self._on_stdout(line)
            self._fits(self._stdout.pending_size)

    def _fits(self, size: int) -> bool:
        """A line that is too long may never end, so the connection does."""
        if size > self._settings.max_message_bytes:
            self._stdout.flush()
            failure = too_large(self._settings.max_message_bytes)
            self._router.lose(ConnectionLostError(failure.message, failure.hint))
        return self._router.lost is None

    def _on_stdout(self, line: bytes) -> None:
        if line := line.strip().removeprefix(b"\xef\xbb\xbf"):
            self._reader.receive(line)

    def _on_stderr(self, line: bytes) -> None:
        if line.strip():
            self._router.tap.stderr(line.decode(errors="replace").rstrip())

    def _flush(self) -> None:
        self._on_stderr(self._stderr.flush())
        if rest := self._stdout.flush().strip():
            self._reader.unfinished_line(rest.decode(errors="replace"))

    async def _report_end(self, end: asyncio.Event) -> None:
        await end.wait()
        exited = await happens_within(self._process.exited, EXIT_GRACE)
        await self._process.last_output()
        self._flush()
        stderr = self._router.tap.stderr_since(self._stderr_start)
        closed = "input" if end is self._process.write_refused else "output"
        what = describe_exit(self._process.exit_code) if exited else f"closed its standard {closed}"
        if stderr:
            hint = "The end of its stderr should say why."
        elif self._reader.has_read_message:
            hint = "It wrote nothing to stderr. Have it log what it was doing."
        else:
            hint = (
                f"It wrote nothing to stderr. Check that this starts an MCP server on stdio: {self._settings.address}"
            )
        self._router.lose(ServerExitedError(f"the server {what}", hint, stderr))
