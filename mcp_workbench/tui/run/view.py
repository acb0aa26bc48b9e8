"""The run view: it starts runs, shows them as they go, and runs parts of them again."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.text import clip, listing, plural
from mcp_workbench.engine import events
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import CheckResult, Report, Status, count_statuses
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.suite import Suite
from mcp_workbench.reports import details, history
from mcp_workbench.reports.json_report import report_json
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Area, in_background, shell
from mcp_workbench.tui.borders import button
from mcp_workbench.tui.dialogs.basic import ChoiceDialog
from mcp_workbench.tui.panes.messages import EditRequested, RunRequested, StatusChanged
from mcp_workbench.tui.run.drawing import counts_text, share_bar
from mcp_workbench.tui.run.panes import RunDetailsPane, RunTreePane
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.strips import Bar, Part
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.accepting_snapshots import accept_snapshot
from mcp_workbench.workspace.editing.last_results import written_at
from mcp_workbench.workspace.outline import addresses_for
from mcp_workbench.workspace.running.details import RUNNING, seconds_text, totals_text
from mcp_workbench.workspace.running.rows import Kind, Row
from mcp_workbench.workspace.running.tree import RunTree

if TYPE_CHECKING:
    from mcp_workbench.engine.watch import WaitingServers, Watched
_PAST_RUNS = 40
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
_RUNNING_PER_DRAWING = 6
_NOT_RUNNABLE = (Kind.FILE, Kind.SERVER, Kind.NOTE)


class RunView(Area):
    """The view in which collections are run, and their results read."""

    SCOPE = "run"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self, given_paths: Sequence[Path], *, keeps_history: bool) -> None:
        super().__init__(id="run")
        self.steps, self.details = RunTreePane(), RunDetailsPane()
        self.report: Report | None = None
        """Of the last run that was made here."""
        self.request: RunRequested | None = None
        self.suite: Suite | None = None
        self.keeps_history, self.given_paths = keeps_history, given_paths
        self.seconds = 0.0
        self._header = Bar(self._header_parts, id="run-header")
        self._shown_report: Report | None = None
        self._measures_coverage = False
        self._started = 0.0
        self._turn = asyncio.Lock()
        self._watched: Watched | None = None
        self._waiting: WaitingServers | None = None

    def set_watched(self, watched: "Watched | None") -> None:
        """While something is watched, each run leaves servers waiting for the next."""
        self._watched = watched
        if self._waiting and not (watched or self.suite):
            self._waiting.stop()

    def compose(self) -> ComposeResult:
        yield self._header
        yield Container(self.steps, self.details, classes="main")

    def on_mount(self) -> None:
        self._redraw()

    def enter(self) -> None:
        self.steps.rows.focus()

    @property
    def model(self) -> RunTree:
        return self.steps.model

    @property
    def row(self) -> Row | None:
        return self.steps.row

    async def run(self, request: RunRequested) -> None:
        """A run in progress is stopped first."""
        self.action_stop()
        self.request = request
        async with self._turn:
            if request is not self.request:
                return
            written, self._started = self.workspace.written(), time.monotonic()
            options, masker = self._options(request), self.workspace.masker
            if self._watched and self._waiting is None:
                from mcp_workbench.engine.watch import WaitingServers

                self._waiting = WaitingServers(masker)
            self.suite = suite = Suite(request.paths, options, self._listen, masker, self._waiting)
            self._show(RunTree(), None)
            drawing = asyncio.create_task(self._keep_drawing())
            try:
                planned = await asyncio.to_thread(suite.plan)  # Reading a thousand files takes seconds.
                self.model.plan(planned)
                self.report = self._shown_report = report = await suite.execute(planned)
            finally:
                self.suite, self.seconds = None, time.monotonic() - self._started
                drawing.cancel()
            if self._watched and self._waiting and request is self.request:
                self._waiting.start(self._watched)
            self.model.finish(report)
            self.workspace.results.record(report, written)
            is_clear = self.steps.follows and not self.model.top.failures
            self._redraw(self.model.top.children[0] if is_clear else None)
        if self.keeps_history and report.runs:
            history.remember(await asyncio.to_thread(report_json, report))

    def _options(self, request: RunRequested) -> RunOptions:
        options = self.workspace.run_options(request.paths)
        if not self._is_from_the_command_line(request):
            options = replace(options.with_suite(data=None, shard=None), selection=Selection())
        if request.addresses is not None or request.tests is not None:
            selection = Selection(addresses=request.addresses, tests=request.tests)
            options = replace(options.with_suite(shard=None), selection=selection)
        if self._measures_coverage:
            options = replace(options, coverage=replace(options.coverage, measure=True))
        return options

    def _is_from_the_command_line(self, request: RunRequested) -> bool:
        """Rows and filters were given for certain files, and would make no sense for others."""
        return all(
            any(path.resolve().is_relative_to(given.resolve()) for given in self.given_paths) for path in request.paths
        )

    async def finish(self) -> None:
        """Stop, and wait for the clean-up steps and the servers."""
        self.request = None
        self.action_stop()
        async with self._turn:
            if self._waiting:
                await self._waiting.close()

    def _listen(self, event: events.RunEvent) -> None:
        if isinstance(event, events.FrameSeen):
            name = event.run.collection_name if event.key == "default" else event.key
            event = replace(event, frame=self.workspace.note_frame(name, event.frame))
        self.model(event)

    def _show(self, model: RunTree, report: Report | None) -> None:
        self.steps.model, self.steps.follows, self._shown_report = model, True, report
        self._redraw()

    async def _keep_drawing(self) -> None:
        """The run and the screen share a thread. So the longer a picture takes, the longer the next one waits."""
        took = 0.0
        while True:
            await asyncio.sleep(min(max(took * _RUNNING_PER_DRAWING, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            began, drawn = time.monotonic(), asyncio.Event()
            if self.display:
                self._redraw()
            else:
                self.post_message(StatusChanged())
            self.call_after_refresh(drawn.set)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_PAUSE):
                    await drawn.wait()
            took = time.monotonic() - began

    def _redraw(self, wanted: Row | None = None) -> None:
        empty = "Nothing has run yet.\n\nF5 runs the collection, A runs them all, and h opens a past run."
        if self.model.top.children:
            empty = "Nothing has failed. o shows everything."
        elif self.suite:
            empty = "Reading the collections…"
        self.steps.redraw(wanted, empty)
        self._header.refresh()
        self._show_details()

    def _show_details(self) -> None:
        row, steps, top = self.row, self.steps, self.model.top
        self.details.show(row)
        place = (row.step or row.test) if row else None
        location = clip(place.location[::-1], max(self.details.size.width - 14, 12))[::-1] if place else ""
        edit = [button("Edit", self.action_edit_step)] if self.check_action("edit_step", ()) else []
        self.details.set_bottom([(text(location), None), *edit])
        steps.set_top([(text("Failures" if steps.only_failures else "Steps"), None)])
        buttons = [button("Next failure", self.action_next_failure)] if top.failures else []
        if top.failures or steps.only_failures:
            buttons.append(button("Show all" if steps.only_failures else "Only failures", self.action_only_failures))
        steps.set_bottom([*buttons, button("Run all", self.action_run_everything)])
        self.post_message(StatusChanged())

    def verdict(self) -> Text:
        if self.suite:
            return text(RUNNING, (" RUNNING", "bold yellow"))
        if self._shown_report is None:
            return text()
        code = self._shown_report.exit_code
        if code is ExitCode.INTERRUPTED:
            return text(("- STOPPED", "bold yellow"))
        return text(("✓ PASSED", "bold green") if code is ExitCode.PASSED else ("✗ FAILED", "bold red"))

    def summary(self, with_counts: bool) -> Text:
        """For the top line, while another view is shown."""
        counts = counts_text(self.model.top) if with_counts else text()
        return text(self.verdict(), "  " * bool(counts), counts)

    def _header_parts(self, width: int) -> tuple[Sequence[Part], Sequence[Part]]:
        top = self.model.top
        again = partial(self.app.run_action, "run_collection")
        press = button("Stop", self.action_stop, "red") if self.suite else button("Run", again)
        if not top.children:
            return [(self.verdict(), None)], [press]
        when = seconds_text(time.monotonic() - self._started) if self.suite else format_duration(self.seconds)
        if self.suite is None and self._shown_report is not self.report:
            when = f"past run, {top.children[0].run.started_at[5:16].replace('T', ' ')} UTC"
        words = text(f"{top.done:,}/{top.total:,}  {totals_text(top)}")
        warnings = text((f", {plural(top.warnings, 'warning')}" * bool(top.warnings), "yellow"))
        right: list[Part] = [(text((f"{when} ", "dim")), None), press]
        room = width - sum(part.cell_len for part in (self.verdict(), words, warnings, right[0][0], press[0])) - 4
        gauge = text(share_bar(top, min(room, width // 4)), " ") if room >= 5 else text()
        return [(text(self.verdict(), "  ", gauge, words), None), (warnings, self.action_next_warning)], right

    def on_rows_moved(self) -> None:
        self.steps.follows = False
        self._show_details()

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if self.steps.is_on_arrow(event.x) or (event.times == 2 and self.row and self.row.children):
            self.action_fold()
        elif event.times > 1 and self.check_action("edit_step", ()):
            self.action_edit_step()

    def _changed_snapshot(self) -> CheckResult | None:
        step = self.row.step if self.row and self._shown_report is self.report else None
        checks = step.checks if step else ()
        return next((check for check in checks if check.operator == "snapshot" and check.status is Status.FAILED), None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        row, top = self.row, self.model.top
        match action:
            case "stop":
                return self.suite is not None
            case "accept_snapshot":
                return self.suite is None and self._changed_snapshot() is not None
            case "next_failure":
                return bool(top.failures)
            case "run_failed":
                return bool(top.failures) and any(file.failures for file in top.children if file.kind is Kind.FILE)
            case "only_failures":
                return bool(top.failures) or self.steps.only_failures
            case "next_warning":
                return bool(top.warnings)
            case "run_step" | "run_up_to":
                return row is not None and row.kind not in _NOT_RUNNABLE and self._has_file(row)
            case "edit_step":
                return row is not None and row.kind is not Kind.NOTE and self._has_file(row)
            case "toggle_frames":
                return self.details.shows_frames or (row is not None and row.live is not None)
        return row is not None or action != "fold"

    def _has_file(self, row: Row) -> bool:
        """A row may be about a folder without collections, or about a past run's file that is gone."""
        return row.path in self.workspace.documents or row.path.is_file()

    def action_stop(self) -> None:
        if self.suite:
            self.suite.stop()

    def action_fold(self, opened: bool | None = None) -> None:
        self.steps.fold(opened)
        self._show_details()

    def action_only_failures(self) -> None:
        self.steps.only_failures = not self.steps.only_failures
        self._redraw()

    def action_toggle_frames(self) -> None:
        self.details.turn(not self.details.shows_frames)

    def _go_to_next(self, rows: Iterable[Row]) -> None:
        self.steps.follows = False
        self._redraw(self.model.following(self.row, rows))

    def action_next_failure(self) -> None:
        self._go_to_next(self.model.failures())

    def action_next_warning(self) -> None:
        self.steps.only_failures = False
        self._go_to_next(self.model.warned())

    def action_edit_step(self) -> None:
        if (row := self.row) is None:
            return
        errors = row.run.errors if row.kind is Kind.FILE else []
        if at := next((error.position for error in errors if error.position), None):
            self.post_message(EditRequested(Path(at.file) if Path(at.file).is_file() else row.path, line=at.line))
        elif row.step and row.step.file != row.run.file:
            self.post_message(EditRequested(Path(row.step.file), written_at(row.step)))
        else:
            self.post_message(EditRequested(row.path, row.address))

    def _run_again(self, path: Path, addresses: set[KeyPath], tests: set[str] | None, *, up_to: bool = False) -> None:
        wanted = addresses_for(self.workspace.document(path), addresses, up_to=up_to)
        self.post_message(RunRequested([path], wanted, tests))

    def action_run_step(self, up_to: bool = False) -> None:
        """A test runs whole, and so does one whose fixture is selected."""
        if (row := self.row) is None:
            return
        test = row.within(Kind.TEST)
        names = {test.label} if test and test.address else None
        if names and (len(row.address) <= 2 or row.address[0] != "tests"):
            self.post_message(RunRequested([row.path], tests=names))
        else:
            steps = {inner.address for inner in row.flattened() if inner.kind in (Kind.STEP, Kind.LOOP)}
            self._run_again(row.path, steps, names, up_to=up_to)

    def action_run_up_to(self) -> None:
        self.action_run_step(up_to=True)

    def action_run_failed(self) -> None:
        """Within one file, the failed tests or steps. Across several, the files that failed."""
        failed = [row for row in self.model.failures() if row.kind is not Kind.NOTE]
        paths = list(dict.fromkeys(row.path for row in failed))
        tests = [row.within(Kind.TEST) for row in failed]
        if len(paths) == 1 and all(test and test.address for test in tests):
            self.post_message(RunRequested(paths, tests={test.label for test in tests if test}))
        elif len(paths) == 1 and all(row.address[:1] == ("steps",) for row in failed):
            self._run_again(paths[0], {row.address for row in failed}, None)
        else:
            self.post_message(RunRequested(paths))

    def action_run_everything(self) -> None:
        self.post_message(RunRequested([self.workspace.root]))

    def action_toggle_coverage(self) -> None:
        self._measures_coverage = not self._measures_coverage
        shell(self).show_notice("Runs now measure coverage" if self._measures_coverage else "Coverage is as it was")
        if self._measures_coverage:
            self.post_message(RunRequested(self.request.paths if self.request else [self.workspace.root]))

    def action_accept_snapshot(self) -> None:
        check, row = self._changed_snapshot(), self.row
        assert check is not None and row is not None
        accept_snapshot(self.workspace.document(row.path), row.address, check)
        shell(self).show_notice(f"Accepted the snapshot of '{row.label}'")
        if self.request:
            self.post_message(RunRequested(self.request.paths, self.request.addresses, self.request.tests))

    @in_background
    async def action_history(self) -> None:
        def read() -> list[tuple[Report, Path]]:
            found = []
            for path in history.history_files()[:_PAST_RUNS]:
                with contextlib.suppress(WorkbenchError):
                    found.append(history.recall(path))
            return [(report, folder) for report, folder in found if report.runs]

        if not (past := await asyncio.to_thread(read)):
            raise WorkbenchError("the history is empty", "F5 runs the collection.")
        options = [_describe(report, folder) for report, folder in past]
        if (index := await shell(self).ask(ChoiceDialog("Past runs", options))) is not None:
            await self.finish()
            self._show(RunTree.of_report(*past[index]), past[index][0])


def _describe(report: Report, folder: Path) -> tuple[str, str]:
    first, names = report.runs[0], dict.fromkeys(run.collection_name for run in report.runs)
    totals = details.totals_text(count_statuses(report.outcomes))
    facts = (first.started_at[5:16].replace("T", " "), totals, display_path(folder / first.file))
    return f"{details.MARKS[report.status].text} {listing(names, 2)}", " · ".join(facts)
