"""A program and all that it starts, on POSIX: its process group, and a guard that ends it if we are killed."""

import contextlib
import os
import signal
import subprocess
import sys
from typing import Any

assert sys.platform != "win32"

# Told a process group, it waits for a second line. If its input ends first, we were killed and it ends the group.
_GUARD = """
read -r group || exit 0
read -r released && exit 0
kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group"
"""


class ProcessTree:
    """The process group of one program, and the groups that its descendants have made."""

    def __init__(self) -> None:
        self._pid = 0
        self._groups: set[int] = set()
        self._guard: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD], 0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )

    @property
    def start_options(self) -> dict[str, Any]:
        return {"start_new_session": True, "preexec_fn": self._report_to_guard if self._guard else None}

    def _report_to_guard(self) -> None:
        """In the child, before the program runs. If we told the guard, we might be killed before we had."""
        self._tell_guard(str(os.getpid()))

    def adopt(self, pid: int) -> None:
        self._pid = pid
        self._groups.add(pid)

    def note_descendants(self) -> None:
        """While the program lives: browsers, for one, leave their parent's group, and cannot be traced later."""
        import psutil

        with contextlib.suppress(psutil.Error, OSError):
            for descendant in psutil.Process(self._pid).children(recursive=True):
                with contextlib.suppress(OSError):
                    self._groups.add(os.getpgid(descendant.pid))

    def ask_to_end(self) -> None:
        self._signal(signal.SIGTERM)

    def is_alive(self) -> bool:
        return self._signal(0)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def release(self) -> None:
        self._tell_guard("released")
        if self._guard and self._guard.stdin:
            self._guard.stdin.close()
            self._guard.wait()

    def _signal(self, number: int) -> bool:
        """Whether any of the groups was there to get it."""
        reached = False
        for group in self._groups:
            with contextlib.suppress(OSError):
                os.killpg(group, number)
                reached = True
        return reached

    def _tell_guard(self, line: str) -> None:
        if self._guard and self._guard.stdin:
            with contextlib.suppress(OSError, ValueError):
                os.write(self._guard.stdin.fileno(), f"{line}\n".encode())
