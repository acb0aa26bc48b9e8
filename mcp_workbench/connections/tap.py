"""The one place that everything to and from a server passes."""

import time
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, one_line

FrameKind: TypeAlias = Literal["sent", "received", "stderr", "stdout", "warning", "note"]

_STDERR_LINES = 40
_STDERR_LINE_LENGTH = 2000
_MAX_WARNINGS = 10


class Frame(NamedTuple):
    """One message, one line of stderr or stray stdout, or a remark of ours. It is not masked."""

    kind: FrameKind
    text: str
    time: float
    message: JsonObject | None = None
    method: str | None = None
    """For a reply, the method that it answers."""
    latency: float | None = None


class Tap:
    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self.listeners: list[Callable[[Frame], None]] = []
        self.stderr_count = 0
        self._stderr: deque[str] = deque(maxlen=_STDERR_LINES)
        self._warnings: dict[str, None] = {}

    def publish(
        self,
        kind: FrameKind,
        text: str,
        message: JsonObject | None = None,
        method: str | None = None,
        latency: float | None = None,
    ) -> None:
        for listener in self.listeners:
            listener(Frame(kind, text, time.time(), message, method, latency))

    def excerpt(self, text: str, limit: int = 160) -> str:
        """The start of a server's text, for a message."""
        return one_line(self.masker.text(text[:100_000]), limit)

    def stderr(self, line: str) -> None:
        self.stderr_count += 1
        self._stderr.append(line)
        self.publish("stderr", line)

    def stderr_since(self, count: int) -> list[str]:
        """The last lines written since `stderr_count` had this value."""
        written = self.stderr_count - count
        if not written:
            return []
        lines = [clip(self.masker.text(line), _STDERR_LINE_LENGTH) for line in list(self._stderr)[-written:]]
        return lines if written == len(lines) else [f"… {written - len(lines):,} earlier lines", *lines]

    def stray_stdout(self, line: str) -> None:
        self.publish("stdout", line)
        self._remember(
            f"stray text on stdout, which is for protocol messages only (log to stderr): {self.excerpt(line)}"
        )

    def warn(self, warning: str) -> None:
        self.publish("warning", warning)
        self._remember(warning)

    def take_warnings(self) -> list[str]:
        """The warnings that nobody has reported yet."""
        warnings = list(self._warnings)
        self._warnings.clear()
        return warnings

    def _remember(self, warning: str) -> None:
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings[warning] = None
