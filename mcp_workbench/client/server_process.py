"""Programs that we start and then reach at a URL."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Hashable
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.process import ChildProcess, ServerExitedError, describe_exit, happens_within
from mcp_workbench.client.transport.stdio import LineSplitter
from mcp_workbench.collection.format.server_keys import PORT
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.servers.errors import ConnectionLostError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

_POLL_SECONDS = 0.02
_KNOCK_SECONDS = 1.0
_MAX_LINE = 64 * 1024

_taken_ports: set[int] = set()
"""Those of our programs. One that is still starting does not hold its port yet, so the system cannot tell."""


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            if (port := probe.getsockname()[1]) not in _taken_ports:
                return int(port)


class Lease:
    """One user's hold on a `ServerProcess`. Its tap gets the program's output for as long as it lasts."""

    def __init__(self, process: "ServerProcess", tap: Tap) -> None:
        self.process, self.tap = process, tap
        self.on_exit: Callable[[ConnectionLostError], None] = lambda failure: None
        process.leases.append(self)

    async def release(self) -> None:
        process = self.process
        try:
            if process.leases == [self] and not process.is_kept:
                await process.stop()
        finally:
            with contextlib.suppress(ValueError):
                process.leases.remove(self)


class ServerProcess:
    """A program that serves HTTP. It is started when it is needed and is not running, so also after it has died."""

    def __init__(self, *, is_kept: bool = False) -> None:
        self.is_kept = is_kept
        """Otherwise it ends with its last lease."""
        self.leases: list[Lease] = []
        self.port = 0
        self.starts = 0
        self.has_answered = False
        self._child: ChildProcess | None = None
        self._watcher: asyncio.Task[ConnectionLostError] | None = None
        self._lines = {1: LineSplitter(), 2: LineSplitter()}
        self._output: Tap | None = None
        self._held_port: int | None = None
        self._turn = asyncio.Lock()
        self._early_start: asyncio.Task[None] | None = None

    @classmethod
    def started_early(cls, settings: ServerSettings, masker: Masker) -> Self:
        """Before anyone needs it. If that fails, `listening` starts it again, and says why."""
        process = cls(is_kept=True)

        async def start() -> None:
            with contextlib.suppress(UnreachableError):
                async with process._turn:
                    await process._start(settings, Tap(masker))

        process._early_start = asyncio.create_task(start())
        return process

    def replay_output(self, tap: Tap) -> None:
        if self._output and self._child and not self._child.exited.is_set():
            for line in self._output.stderr_since(0):
                tap.stderr(line)

    async def _early_start_over(self) -> None:
        if self._early_start:
            await asyncio.shield(self._early_start)

    async def listening(self, settings: ServerSettings, tap: Tap) -> ServerSettings:
        """Returns once the URL's port takes connections, with the settings that reach it there."""
        await self._early_start_over()
        async with self._turn:
            if self._child is None or self._child.exited.is_set():
                await self._stop()
                await self._start(settings, tap)
            settings = settings.at_port(self.port)
            try:
                async with asyncio.timeout(settings.connect_timeout):
                    while not await _accepts(settings.url):
                        if failure := await self.exit_within(_POLL_SECONDS):
                            raise _never_listened(failure, settings)
            except TimeoutError:
                silence = self._silence(settings)
                await self._stop()
                raise silence from None
            return settings

    async def exit_within(self, seconds: float) -> ConnectionLostError | None:
        """How the program ended, if it does in that time."""
        child, watcher = self._child, self._watcher
        if child is None or watcher is None or not await happens_within(child.exited, seconds):
            return None
        await asyncio.wait([watcher])
        return None if watcher.cancelled() else watcher.result()

    async def stop(self) -> None:
        """End it, with all that it started."""
        await self._early_start_over()
        async with self._turn:
            await self._stop()

    async def _start(self, settings: ServerSettings, tap: Tap) -> None:
        # After a crash it comes back where its clients knew it.
        if not self.port or self.port in _taken_ports or await _accepts(f"http://127.0.0.1:{self.port}"):
            self.port = free_port()
        filled = settings.at_port(self.port)
        port = _address(filled.url)[1]
        is_ours = port in _taken_ports
        if not is_ours:
            _taken_ports.add(port)
            self._held_port = port
        if is_ours or await _accepts(filled.url):  # The steps would test whatever is there.
            await self._stop()
            raise UnreachableError(
                f"the server was not started, because port {port} is in use",
                f"Write {PORT} for the port, in 'url' and in 'args' or 'env'. To test what runs there, drop 'command'.",
            )
        self._output, self.has_answered = Tap(tap.masker), False
        self._child = child = ChildProcess(self._on_output)
        try:
            # Python would hold back what it prints to a pipe, until long after the step that caused it.
            await child.start(filled.argv, filled.cwd or Path.cwd(), {"PYTHONUNBUFFERED": "1", **filled.env})
        except WorkbenchError as error:
            await self._stop()
            raise UnreachableError(error.message, error.hint) from None
        self.starts += 1
        self._watcher = asyncio.create_task(self._report_exit(child))
        tap.publish("note", f"started the server, and waiting for {filled.url}")
        await asyncio.to_thread(import_to_last, "mcp")  # While the program starts, this costs no time.

    async def _stop(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        try:
            if self._child:
                await self._child.stop()
                self._flush()
        finally:
            _taken_ports.discard(self._held_port or 0)
            self._child = self._watcher = self._held_port = None

    async def _report_exit(self, child: ChildProcess) -> ConnectionLostError:
        await child.exited.wait()
        await child.last_output()
        self._flush()
        output = self._said()
        hint = "The end of its output should say why." if output else "It wrote nothing. Have it log what it was doing."
        if child.exit_code == 0 and not self.has_answered:
            hint = "The command must stay in the foreground, and serve HTTP."
        failure = ServerExitedError(f"the server {describe_exit(child.exit_code)}", hint, output)
        for lease in list(self.leases):
            lease.on_exit(failure)
        return failure

    def _silence(self, settings: ServerSettings) -> UnreachableError:
        return UnreachableError(
            f"the server runs, but did not listen at {settings.url} within {format_duration(settings.connect_timeout)}",
            "Check that it serves HTTP on that host and port. If it is just slow to start, raise 'connect_timeout'.",
            self._said(),
        )

    def _said(self) -> list[str]:
        self._flush()
        return self._output.stderr_since(0) if self._output else []

    def _on_output(self, descriptor: int, data: bytes) -> None:
        lines = self._lines[descriptor]
        for line in lines.feed(data):
            self._pass_on(line)
        if lines.pending_size > _MAX_LINE:
            self._pass_on(lines.flush())

    def _flush(self) -> None:
        for lines in self._lines.values():
            self._pass_on(lines.flush())

    def _pass_on(self, line: bytes) -> None:
        if line.strip() and self._output:
            for tap in dict.fromkeys((self._output, *(lease.tap for lease in self.leases))):
                tap.stderr(line.decode(errors="replace").rstrip())


class ServerProcesses:
    """The programs behind a group of connections. Servers that name the same one get the same process."""

    def __init__(self, *, keep: bool, across_files: bool = False) -> None:
        """With `keep`, a process outlives its connections, until `close`.

        Within one file, programs are the same if they are written the same, whatever `{{$uuid}}` makes of each.
        """
        self._keep, self._across_files = keep, across_files
        self._processes: dict[Hashable, ServerProcess] = {}

    def of(self, settings: ServerSettings) -> ServerProcess:
        key = self._key(settings)
        if key not in self._processes:
            self._processes[key] = ServerProcess(is_kept=self._keep)
        return self._processes[key]

    def adopt(self, settings: ServerSettings, process: ServerProcess, tap: Tap) -> bool:
        """Take on one that was started early, unless the settings have a process. `tap` gets what it has written."""
        is_taken = self._processes.setdefault(self._key(settings), process) is process
        if is_taken:
            process.replay_output(tap)
        return is_taken

    async def stop(self, settings: ServerSettings) -> None:
        if process := self._processes.pop(self._key(settings), None):
            await process.stop()

    async def close(self) -> None:
        processes, self._processes = self._processes, {}
        await asyncio.gather(*(process.stop() for process in processes.values()))

    def _key(self, settings: ServerSettings) -> Hashable:
        return settings.program if self._across_files or not settings.written_program else settings.written_program


@contextlib.asynccontextmanager
async def started(settings: ServerSettings, tap: Tap) -> AsyncIterator[ServerSettings]:
    """The settings that reach the server. If it has a program behind its URL, that runs for as long as the block."""
    if not settings.starts_http_server:
        yield settings.at_port(free_port()) if settings.uses_port else settings
        return
    lease = Lease(ServerProcess(), tap)
    try:
        yield (await lease.process.listening(settings, tap)).without_program()
    finally:
        await lease.release()


def _never_listened(exit: ConnectionLostError, settings: ServerSettings) -> UnreachableError:
    return UnreachableError(f"{exit.message} before it listened at {settings.url}", exit.hint, exit.stderr)


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


async def _accepts(url: str) -> bool:
    try:
        async with asyncio.timeout(_KNOCK_SECONDS):
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, *_address(url))
    except (OSError, UnicodeError):
        return False
    # The system may give a knock the very port that it knocks at, which then connects to itself.
    is_echo = transport.get_extra_info("sockname") == transport.get_extra_info("peername")
    transport.abort() if is_echo else transport.close()
    return not is_echo
