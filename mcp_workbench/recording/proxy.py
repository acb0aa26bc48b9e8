"""Standing between a client on our standard streams and a server, and showing a watcher what passes."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from mcp_workbench.client.server_process import started
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.process import ChildProcess, describe_exit, happens_within
from mcp_workbench.client.transport.stdio import LineSplitter
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.recording.traffic import Traffic
from mcp_workbench.recording.upstream import LAST_ANSWERS_SECONDS, Upstream, messages_in
from mcp_workbench.servers.errors import ConnectionLostError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

_CHUNK = 1 << 16
_EXIT_GRACE = 1.0


class Proxy:
    """A relay between the client on our standard streams and a server, which shows each message to `Traffic`."""

    def __init__(
        self, settings: ServerSettings, traffic: Traffic, tap: Tap, on_fault: Callable[[Exception], None]
    ) -> None:
        """`on_fault` hears what goes wrong in watching, which never stops the conversation."""
        self._settings, self._traffic, self._tap, self._on_fault = settings, traffic, tap, on_fault
        self._patience: float | None = None
        self._first_answer: asyncio.Timeout | None = None

    async def run(self, patience: float | None = None) -> None:
        """Until either side leaves, or the server has said nothing within `patience` of the client's first message."""
        self._patience = patience
        try:
            async with started(self._settings, self._tap) as settings, asyncio.timeout(None) as self._first_answer:
                await self._relay(settings)
        except TimeoutError:
            message = f"the server did not answer within {format_duration(patience or 0)}"
            raise UnreachableError(message, "Raise --timeout if it needs longer to start.") from None
        finally:
            self._first_answer = None
            self._traffic.end()

    async def _relay(self, settings: ServerSettings) -> None:
        upstream: Upstream
        if settings.argv:
            upstream = _Program(settings, self._tap, self._to_client, self._traffic.is_idle)
        else:
            from mcp_workbench.recording.remote_proxy import HttpUpstream

            upstream = HttpUpstream(settings, self._tap, self._to_client, self._traffic.catalog)
        lines = LineSplitter()

        def on_input(data: bytes) -> None:
            if self._patience and self._first_answer:
                self._first_answer.reschedule(asyncio.get_running_loop().time() + self._patience)
                self._patience = None
            for line in [line + b"\n" for line in lines.feed(data)] if data else filter(None, [lines.flush()]):
                self._watch(self._traffic.from_client, line)
                upstream.send(line)
            if not data:
                upstream.end_input()

        # A thread, as no event loop can wait for every kind of standard input.
        threading.Thread(target=_read_input, args=(asyncio.get_running_loop(), on_input), daemon=True).start()
        await upstream.run()

    def _to_client(self, line: bytes) -> None:
        if self._first_answer and not self._first_answer.expired():
            self._first_answer.reschedule(None)
        self._first_answer = None
        # First the watcher, so that a call that the client has seen completed is on disk.
        self._watch(self._traffic.from_server, line)
        with contextlib.suppress(OSError):  # The client has left, and our input is about to end.
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def _watch(self, watcher: Callable[[JsonObject], None], line: bytes) -> None:
        for message in messages_in(line):
            try:
                watcher(message)
            except Exception as error:
                self._on_fault(error)


def _read_input(loop: asyncio.AbstractEventLoop, on_input: Callable[[bytes], None]) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has ended.
        with contextlib.suppress(OSError):
            while data := os.read(0, _CHUNK):
                loop.call_soon_threadsafe(on_input, data)
        loop.call_soon_threadsafe(on_input, b"")


class _Program:
    """A stdio server. Both sides get the very bytes that the other wrote."""

    def __init__(
        self, settings: ServerSettings, tap: Tap, to_client: Callable[[bytes], None], is_idle: Callable[[], bool]
    ) -> None:
        self._settings, self._tap, self._to_client, self._is_idle = settings, tap, to_client, is_idle
        self._process = ChildProcess(self._on_output)
        self._lines = {1: LineSplitter(), 2: LineSplitter()}
        self._input: asyncio.Queue[bytes | None] = asyncio.Queue()

    def send(self, line: bytes) -> None:
        self._publish("sent", line)
        self._input.put_nowait(line)

    def end_input(self) -> None:
        self._input.put_nowait(None)

    async def run(self) -> None:
        process, settings = self._process, self._settings
        tasks: list[asyncio.Task[object]] = []
        try:
            try:
                await process.start(settings.argv, settings.cwd or Path.cwd(), settings.env)
            except WorkbenchError as error:
                raise UnreachableError(error.message, error.hint) from None
            tasks = [
                asyncio.create_task(work)
                for work in (self._feed(), process.exited.wait(), process.stdout_closed.wait())
            ]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if tasks[0].done():
                process.close_input()
                await happens_within(process.exited, _EXIT_GRACE if self._is_idle() else LAST_ANSWERS_SECONDS)
            else:
                exited = await happens_within(process.exited, _EXIT_GRACE)
                what = describe_exit(process.exit_code) if exited else "closed its standard output"
                raise ConnectionLostError(f"the server {what}", "What it wrote to stderr, if anything, is above.")
        finally:
            for task in tasks:
                task.cancel()
            await process.stop()
            for descriptor, lines in self._lines.items():
                self._pass_on(descriptor, lines.flush())

    async def _feed(self) -> None:
        while (line := await self._input.get()) is not None:
            self._process.write(line)

    def _on_output(self, descriptor: int, data: bytes) -> None:
        for line in self._lines[descriptor].feed(data):
            self._pass_on(descriptor, line + b"\n")

    def _pass_on(self, descriptor: int, line: bytes) -> None:
        if line and descriptor == 2:
            self._tap.stderr(line.decode(errors="replace").rstrip())
        elif line:
            self._publish("received", line)
            self._to_client(line)

    def _publish(self, kind: Literal["sent", "received"], line: bytes) -> None:
        self._tap.publish(kind, line.decode(errors="replace").rstrip())
