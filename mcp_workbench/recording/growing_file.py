"""A file that is replaced after every call, at the cost of what has changed."""

import contextlib
import os
import shutil
from pathlib import Path

from mcp_workbench.core.files import write_atomically

_SMALL = 8192


class GrowingFile:
    """A file of numbered pieces, of which mostly the last change. A kill leaves it as it was at some `save`.

    Appending in place could leave half a piece. So a large file has a hidden twin, one save behind: the twin is
    brought up to date, and the two swap names.
    """

    def __init__(self, path: Path, ending: str = "") -> None:
        self._path, self._ending = path, ending.encode()
        self._content = bytearray()
        self._ends: list[int] = []
        self._changed_from: int | None = 0
        self._twin_changed_from: int | None = None
        """None while there is no twin."""
        self._saved: tuple[int, int, int] | None = None
        """To tell whether the file is still the one that we wrote."""
        self._target = target = Path(os.path.realpath(path))
        self._twin, self._passing = (target.with_name(f".{target.name[-100:]}.{end}") for end in ("twin", "old"))

    def put(self, index: int, text: str) -> None:
        """Replace a piece, or add the next."""
        data = text.encode(errors="backslashreplace")  # As `write_atomically` does.
        if index == len(self._ends):
            self._ends.append(len(self._content))
        start, end = self._ends[index - 1] if index else 0, self._ends[index]
        if self._content[start:end] != data:
            self._content[start:end] = data
            self._ends[index:] = [at + len(data) - (end - start) for at in self._ends[index:]]
            self._changed_from = start if self._changed_from is None else min(start, self._changed_from)

    def save(self) -> None:
        if self._changed_from is None:
            return
        is_swapped = False
        # Not every file system has hard links. Writing the file whole says what is wrong, if anything is.
        with contextlib.suppress(OSError):
            if len(self._content) > _SMALL and self._identity() == self._saved:
                self._swap(self._changed_from)
                is_swapped = True
        if not is_swapped:
            self.close()
            write_atomically(self._path, bytes(self._content + self._ending))
        self._twin_changed_from, self._changed_from = self._changed_from if is_swapped else None, None
        with contextlib.suppress(OSError):
            self._saved = self._identity()

    def _identity(self) -> tuple[int, int, int]:
        status = self._target.stat()
        return status.st_ino, status.st_mtime_ns, status.st_mode

    def _swap(self, changed_from: int) -> None:
        if self._twin_changed_from is None:
            self.close()
            self._twin.touch(0o600, exist_ok=False)
            shutil.copymode(self._target, self._twin)
        self._catch_up(min(changed_from, self._twin_changed_from or 0))
        os.link(self._target, self._passing)
        self._twin.replace(self._target)
        self._passing.replace(self._twin)

    def _catch_up(self, start: int) -> None:
        with self._twin.open("r+b") as twin:
            twin.seek(start)
            twin.write(self._content[start:] + self._ending)
            twin.truncate()
            os.fsync(twin.fileno())

    def close(self) -> None:
        """Remove the twin, also one that a killed recorder left. The file itself is complete without this."""
        self._twin_changed_from = None
        for path in (self._twin, self._passing):
            with contextlib.suppress(OSError):
                path.unlink()
