"""`run --watch` without a screen."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcp_workbench.cli.output import err
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.text import listing
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.watch import Watched, what_to_watch


def keep_running(
    run_once: Callable[[], ExitCode],
    paths: Sequence[Path],
    options: RunOptions,
    named: Sequence[Path],
    report_dir: Path | None,
) -> ExitCode:
    """Until Ctrl-C. A change made during a run starts the next one."""
    while True:
        watched = what_to_watch(paths, options, named)
        watched.ignored = {report_dir.resolve()} if report_dir else set()
        with _watching(watched) as changes:
            if run_once() is ExitCode.INTERRUPTED:
                return ExitCode.INTERRUPTED
            places = sorted(map(display_path, watched.files | watched.suites | watched.sources | watched.named))
            err.print(Styled(f"\nWatching {listing(places, 5)}. Ctrl-C ends it.", "dim"))
            changed = changes.get()
        if isinstance(changed, WorkbenchError):
            raise changed
        err.print(Styled(f"Changed: {listing(map(display_path, changed), 5)}\n", "cyan"))


@contextlib.contextmanager
def _watching(watched: Watched) -> Iterator[queue.Queue[list[Path] | WorkbenchError]]:
    changes: queue.Queue[list[Path] | WorkbenchError] = queue.Queue()
    done = threading.Event()

    async def forward() -> None:
        try:
            async for changed in watched.changes():
                changes.put(changed)
        except WorkbenchError as error:
            changes.put(error)

    async def until_done() -> None:
        forwarding = asyncio.create_task(forward())
        await asyncio.to_thread(done.wait)
        forwarding.cancel()

    thread = threading.Thread(target=lambda: asyncio.run(until_done()))
    thread.start()
    try:
        yield changes
    finally:
        done.set()
        thread.join()
