"""Opening the terminal interface."""

import asyncio
import contextlib
import gc
import io
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, report_error
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import data_folder
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Report, RunResult
from mcp_workbench.tui.app import StartOptions, WorkbenchApp
from mcp_workbench.workspace.workspace import Workspace

if TYPE_CHECKING:
    from mcp_workbench.reports.console import Verbosity

_TERMINAL_SECONDS = 0.5


class _Screen(io.TextIOWrapper):
    """Where Textual draws. Once a terminal has closed, an error here would end its writing thread and block the app."""

    def __init__(self) -> None:
        super().__init__(open(2, "wb", closefd=False), sys.stderr.encoding, "replace")  # noqa: SIM115

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            super().flush()


def show(root: Path, options: RunOptions, opening: StartOptions) -> WorkbenchApp:
    app = WorkbenchApp(Workspace(root, options, masker), opening)
    made_to_leave = asyncio.Event()

    def leave() -> None:
        if not made_to_leave.is_set():
            made_to_leave.set()
            app.call_later(lambda: app.attempt(app.leave()))

    async def leave_with_the_terminal() -> None:
        """No SIGHUP tells of its end under nohup, or outside its session. Textual would then spin on the dead input."""
        while os.isatty(0):
            await asyncio.sleep(_TERMINAL_SECONDS)
        leave()

    async def run() -> None:
        watcher = asyncio.create_task(leave_with_the_terminal())
        try:
            await app.run_async()
        finally:
            watcher.cancel()

    # A full collection stalls a key for 100 ms once megabytes are on screen, so the app makes those while idle.
    gc.set_threshold(10_000, 5, 1_000_000)
    real_screen = sys.__stderr__
    if sys.platform != "win32":  # There Textual draws on stdout, and a console needs Python's own stream.
        sys.__stderr__ = _Screen()  # type: ignore[misc]
    try:
        run_interruptibly(run(), leave)
    finally:
        sys.__stderr__ = real_screen  # type: ignore[misc]
        if app.crash or made_to_leave.is_set():
            _rescue_edits(app.workspace)
    for fault in app.faults[:3]:
        report_error(fault)
    if app.crash:
        raise getattr(app.crash, "error", app.crash)
    return app


def _rescue_edits(workspace: Workspace) -> None:
    """Nobody could be asked about these."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number, document in enumerate(workspace.documents.values(), 1):  # Files in two folders may share a name.
        if document.is_dirty:
            copy = data_folder() / "unsaved" / f"{stamp}-{number}-{document.path.name}"
            try:
                write_atomically(copy, document.text, private=True)
                err.print(f"The unsaved edits of {document.name} are in {copy}")
            except WorkbenchError as error:
                err.print(f"The unsaved edits of {document.name} are lost: {error.message}")


def run_on_screen(
    paths: Sequence[Path],
    options: RunOptions,
    watch_paths: Sequence[Path] | None,
    verbosity: "Verbosity",
    *,
    keep: bool,
) -> Report:
    """The report of the last run that was made before the user left."""
    from mcp_workbench.reports.console import ConsoleReporter

    file = paths[0] if paths[0].is_file() else None
    app = show(paths[0], options, StartOptions(file, run=paths, watch=watch_paths, keeps_history=keep))
    report = app.runs.report or Report([RunResult("workbench run", "command line", interrupted=True)])
    ConsoleReporter(out, err, masker, verbosity).summarise(report, app.runs.seconds)
    return report
