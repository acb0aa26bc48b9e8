"""`--trace` for the commands that run a collection many times."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator

from mcp_workbench.client.tap import Frame
from mcp_workbench.core.secrets import Masker


class FrameQueue:
    """Frames on their way to be shown. Each waits for the runs under way, which may yet find a secret in it."""

    def __init__(self, show: Callable[[Frame, Masker], None], masker: Masker) -> None:
        self._show, self._command_masker, self._masker = show, masker, masker.fork()
        self._waiting: deque[tuple[Frame, frozenset[object]]] = deque()
        self._runs: frozenset[object] = frozenset()

    def add(self, frame: Frame) -> None:
        self._waiting.append((frame, self._runs))
        self._show_ready()

    @contextlib.contextmanager
    def during_run(self, masker: Masker) -> Iterator[None]:
        self._runs |= {run := object()}
        try:
            yield
        finally:
            self._masker.learn_from(masker)
            self._runs -= {run}
            self._show_ready()

    def _show_ready(self) -> None:
        self._masker.learn_from(self._command_masker)
        while self._waiting and self._waiting[0][1].isdisjoint(self._runs):
            self._show(self._waiting.popleft()[0], self._masker)


def holding(frames: FrameQueue | None, masker: Masker) -> contextlib.AbstractContextManager[None]:
    return frames.during_run(masker) if frames else contextlib.nullcontext()
