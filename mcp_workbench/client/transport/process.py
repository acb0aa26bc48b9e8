"""Child processes that do not outlive the workbench, however it ends."""

import asyncio
import contextlib
import errno
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.errors import ConnectionLostError

if sys.platform == "win32":
    from mcp_workbench.client.transport.windows_jobs import ProcessTree
else:
    from mcp_workbench.client.transport.process_groups import ProcessTree

EXIT_GRACE = 1.0
"""How long a stdio server has to leave by itself, once its input is closed."""

_TERMINATE_GRACE = 2.0
_STRAGGLER_GRACE = 0.5
_LAST_OUTPUT_GRACE = 0.2
_READ_SIZE = 64 * 1024
"""What a pipe holds. For asyncio's 256 kB, the C library would map and unmap memory at every read."""
_WINDOWS_SUFFIXES = ".com;.exe;.bat;.cmd"

_live_trees: set[ProcessTree] = set()


class ServerExitedError(ConnectionLostError):
    """A server's process ended, or closed its pipes, without being asked to."""


def kill_all_children() -> None:
    """For leaving at once."""
    for tree in _live_trees:
        tree.note_descendants()
        tree.kill()


class _DirectOutput(asyncio.Protocol):
    """Hands on a pipe's data as it is read. asyncio's own protocol keeps each reply for another turn of the loop."""

    def __init__(self, pipe: Any, descriptor: int, on_output: Callable[[int, bytes], None]) -> None:
        self._replaced, self._descriptor, self._on_output = pipe.get_protocol(), descriptor, on_output
        pipe.max_size = _READ_SIZE

    def data_received(self, data: bytes) -> None:
        self._on_output(self._descriptor, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._replaced.connection_lost(exc)


class ChildProcess(asyncio.SubprocessProtocol):
    """A program in a process group of its own. `on_output` gets the descriptor (1 or 2) and the bytes."""

    def __init__(self, on_output: Callable[[int, bytes], None]) -> None:
        self._on_output = on_output
        self._transport: asyncio.SubprocessTransport | None = None
        self._input: asyncio.WriteTransport | None = None
        self._tree: ProcessTree | None = None
        self._open_outputs = {1, 2}
        self._stopping: asyncio.Task[None] | None = None
        self.exited = asyncio.Event()
        self.stdout_closed = asyncio.Event()
        self.write_refused = asyncio.Event()
        """It was written to after it had closed its input."""
        self.bytes_written = 0
        self.outlived_input = False
        """Whether `stop` had to end it."""
        self._outputs_closed = asyncio.Event()

    async def start(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        if not cwd.is_dir():
            raise WorkbenchError(
                f"the working folder {cwd} does not exist", "Check 'cwd'; it starts at the file's folder."
            )
        program = windows_program(argv[0], cwd, env) if sys.platform == "win32" else argv[0]
        self._tree = ProcessTree()
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self, program, *argv[1:], cwd=cwd, env=env, **self._tree.start_options
            )
        except (OSError, ValueError) as error:
            self._tree.release()
            self._tree = None
            raise _start_failure(argv[0], error) from None
        # While the program starts, this costs no time. Left until stopping, a signal could find it half imported.
        import psutil  # noqa: F401

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        stdin = transport.get_pipe_transport(0)
        self._input = stdin if isinstance(stdin, asyncio.WriteTransport) else None
        assert self._tree is not None
        self._tree.adopt(transport.get_pid())
        _live_trees.add(self._tree)
        for descriptor in (1, 2) if sys.platform != "win32" else ():
            if pipe := transport.get_pipe_transport(descriptor):  # What it has read so far is queued, and comes first.
                pipe.set_protocol(_DirectOutput(pipe, descriptor, self._on_output))

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._on_output(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_outputs.discard(fd)
        if fd == 1:
            self.stdout_closed.set()
        if not self._open_outputs:
            self._outputs_closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    @property
    def _stdin(self) -> asyncio.WriteTransport | None:
        return self._input if self._input and not self._input.is_closing() else None

    def write(self, data: bytes) -> None:
        """Never blocks: what a process does not read stays buffered."""
        if stdin := self._stdin:
            self.bytes_written += len(data)
            stdin.write(data)
        if stdin is None or stdin.is_closing():
            self.write_refused.set()

    @property
    def bytes_buffered(self) -> int:
        return stdin.get_write_buffer_size() if (stdin := self._stdin) else 0

    def close_input(self) -> None:
        if stdin := self._stdin:
            stdin.close()

    def bytes_read(self) -> int | None:
        """How much the process has taken of what we wrote, or None where the system does not tell."""
        if sys.platform == "linux" and (stdin := self._stdin):
            import fcntl
            import termios

            with contextlib.suppress(OSError):
                in_pipe = fcntl.ioctl(stdin.get_extra_info("pipe"), termios.FIONREAD, bytes(4))
                return self.bytes_written - self.bytes_buffered - int.from_bytes(in_pipe, sys.byteorder)
        return None

    async def last_output(self) -> None:
        """After the exit, wait for what is still in the pipes. A grandchild may hold them open for good."""
        await happens_within(self._outputs_closed, _LAST_OUTPUT_GRACE)

    async def stop(self, grace: float = 0.0) -> None:
        """Close its input, give it `grace` seconds to leave, then end it and all that it started."""
        self._stopping = self._stopping or asyncio.create_task(self._stop(grace))
        await asyncio.shield(self._stopping)

    async def _stop(self, grace: float) -> None:
        if (tree := self._tree) is None:
            return
        if self._transport is not None:
            if not self.exited.is_set():
                tree.note_descendants()
            self.close_input()
            self.outlived_input = not await happens_within(self.exited, grace)
            if tree.is_alive():
                tree.ask_to_end()
                await happens_within(self.exited, _TERMINATE_GRACE)
                for _ in range(int(_STRAGGLER_GRACE / 0.01)):
                    if not tree.is_alive():
                        break
                    await asyncio.sleep(0.01)
                tree.kill()
            await happens_within(self.exited, _TERMINATE_GRACE)
            await self.last_output()
            self._transport.close()
        _live_trees.discard(tree)
        tree.release()


def windows_program(program: str, cwd: Path, env: Mapping[str, str]) -> str:
    """The file that a command names. Windows itself tries only `.exe`, on our PATH and in our folder.

    `shutil.which` will not do: some versions skip the suffixes for a path, or pick the shell script beside `npx.cmd`.
    """
    variables = {name.upper(): value for name, value in env.items()}
    suffixes = [suffix for suffix in variables.get("PATHEXT", _WINDOWS_SUFFIXES).lower().split(";") if suffix]
    names = [program] if program.lower().endswith(tuple(suffixes)) else [program + suffix for suffix in suffixes]
    on_path = [entry.strip('"') for entry in variables.get("PATH", "").split(";") if entry]
    candidates = (cwd / folder / name for folder in ([""] if os.path.dirname(program) else on_path) for name in names)
    return next((os.path.abspath(path) for path in candidates if os.path.isfile(path)), program)


async def happens_within(event: asyncio.Event, seconds: float) -> bool:
    if not event.is_set():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    return event.is_set()


def describe_exit(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"


def _start_failure(command: str, error: OSError | ValueError) -> WorkbenchError:
    if isinstance(error, FileNotFoundError):
        if os.path.isfile(command):
            return WorkbenchError(f"the interpreter of {command} was not found", "Check its #! line and its line ends.")
        if " " in command:
            hint = "'command' is the program alone. Put its arguments in 'args'."
        else:
            hint = "Install it, add its folder to PATH, or give its full path."
        return WorkbenchError(f"command not found: {command}", hint)
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ENOEXEC):
        hint = "Make it executable, or start it through its interpreter, such as 'python FILE'."
        return WorkbenchError(f"cannot run {command}: {error.strerror}", hint)
    return WorkbenchError(f"cannot run {command}: {error}", "Check the command, its arguments and its environment.")
