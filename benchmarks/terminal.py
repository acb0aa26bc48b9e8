"""A full-screen program on a real pseudo-terminal, and the time that it takes to draw."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from benchmarks.bench import PATIENCE, BenchError

DOWN, RIGHT, ENTER, CTRL_L, CTRL_R = "\x1b[B", "\x1b[C", "\r", "\x0c", "\x12"

_ROWS, _COLUMNS = 36, 120
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_QUIET = 0.15
_KEY_PATIENCE = 10.0


class Terminal:
    def __init__(self, screen: int, name: str, started: float, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._screen, self._name, self.started = screen, name, started
        self._drawn = b""

    def wait_for(self, *texts: str) -> float:
        """The moment by which all of them have been drawn, since the last key."""
        moment = time.perf_counter()
        deadline = moment + PATIENCE
        while not all(text in self._text() for text in texts):
            if not self._read(deadline - time.perf_counter()):
                raise BenchError(f"{self._name} never drew {texts}; it ended with: {self._text()[-600:]}")
            moment = time.perf_counter()
        return moment

    def type(self, *keys: str) -> None:
        for key in keys:
            self.press(key)

    def press(self, key: str) -> float:
        """Seconds until the screen changes. Whatever the key before set off is over first."""
        self._settle()
        self._drawn = b""
        pressed = time.perf_counter()
        os.write(self._screen, key.encode())
        while not self._text().strip():
            if not self._read(_KEY_PATIENCE):
                raise BenchError(f"{self._name} drew nothing after the key {key!r}")
        return time.perf_counter() - pressed

    def processor_seconds(self) -> float:
        """So far, once the screen is at rest."""
        self._settle()
        return sum(self._process.cpu_times()[:2])

    def _settle(self) -> None:
        deadline = time.perf_counter() + _KEY_PATIENCE
        while self._read(_QUIET) and time.perf_counter() < deadline:
            pass

    def _text(self) -> str:
        return _ESCAPE.sub(b"", self._drawn).decode(errors="replace")

    def _read(self, seconds: float) -> bool:
        if not select.select([self._screen], [], [], max(seconds, 0))[0]:
            return False
        try:
            data = os.read(self._screen, 1 << 16)
        except OSError:  # The program has left.
            return False
        self._drawn = self._drawn[-200_000:] + data
        return bool(data)


@contextlib.contextmanager
def opened(argv: Sequence[str], folder: Path, environ: Mapping[str, str]) -> Iterator[Terminal]:
    screen, device = os.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", _ROWS, _COLUMNS, 0, 0))
    started = time.perf_counter()
    process = subprocess.Popen(
        argv, stdin=device, stdout=device, stderr=device, cwd=folder, env=environ, start_new_session=True
    )
    os.close(device)
    try:
        yield Terminal(screen, Path(argv[0]).name, started, process.pid)
    finally:
        process.kill()  # The workbench's servers end when it does, however it does.
        process.wait()
        os.close(screen)
