"""`run --watch` without a screen."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from mcp_workbench.cli.output import err, masker
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.files import display_path
from mcp_workbench.core.text import listing
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Report
from mcp_workbench.engine.suite import Suite
from mcp_workbench.engine.watch import WaitingServers, Watched, what_to_watch

Prepare: TypeAlias = Callable[[WaitingServers], tuple[Suite, Callable[[Report], ExitCode]]]


class Watch:
    """Runs again after each change, until it is stopped. A change made during a run starts the next one."""

    def __init__(
        self, paths: Sequence[Path], options: RunOptions, named: Sequence[Path], report_dir: Path | None
    ) -> None:
        self._paths, self._options, self._named, self._report_dir = paths, options, named, report_dir
        self._waiting = WaitingServers(masker)
        self._is_stopped = False
        self._suite: Suite | None = None
        self._change: asyncio.Task[list[Path]] | None = None

    def stop(self) -> None:
        self._is_stopped = True
        if self._suite:
            self._suite.stop()
        if self._change:
            self._change.cancel()

    async def keep_running(self, prepare: Prepare) -> ExitCode:
        try:
            while not self._is_stopped:
                watched = what_to_watch(self._paths, self._options, self._named)
                watched.ignored = {self._report_dir.resolve()} if self._report_dir else set()
                self._change = change = await watched.next_change()
                try:
                    if not self._is_stopped:
                        self._suite, conclude = prepare(self._waiting)
                        conclude(await self._suite.execute())
                    if not self._is_stopped:
                        await self._wait(watched, change)
                finally:
                    change.cancel()
                    await asyncio.gather(change, return_exceptions=True)
        finally:
            await self._waiting.close()
        return ExitCode.INTERRUPTED

    async def _wait(self, watched: Watched, change: asyncio.Task[list[Path]]) -> None:
        places = sorted(map(display_path, watched.files | watched.suites | watched.sources | watched.named))
        err.print(Styled(f"\nWatching {listing(places, 5)}. Ctrl-C ends it.", "dim"))
        if not change.done():
            self._waiting.start(watched)
        with contextlib.suppress(asyncio.CancelledError):
            changed = await change
            err.print(Styled(f"Changed: {listing(map(display_path, changed), 5)}\n", "cyan"))
