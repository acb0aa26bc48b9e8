"""The run view: the engine's events as a tree of steps, with the details of the selected one."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.text import listing, one_line
from mcp_workbench.engine import events
from mcp_workbench.engine.results import CheckResult, Report, Status, count_statuses
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.suite import Suite
from mcp_workbench.reports import details, history
from mcp_workbench.reports.json_report import report_json
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Area, Pane, in_background, shell
from mcp_workbench.tui.dialogs.basic import ChoiceDialog
from mcp_workbench.tui.panes.messages import EditRequested, RunRequested, StatusChanged
from mcp_workbench.tui.widgets.rows import Reader, Rows
from mcp_workbench.tui.widgets.strips import Bar, Part
from mcp_workbench.tui.widgets.text import bar, highlighted, left_and_right, text
from mcp_workbench.workspace.accepting_snapshots import accept_snapshot
from mcp_workbench.workspace.editing.last_results import written_at
from mcp_workbench.workspace.outline import addresses_for
from mcp_workbench.workspace.row_details import JSON, row_lines
from mcp_workbench.workspace.run_tree import Row, RunTree

_PENDING, _RUNNING = ("·", "dim"), ("◌", "bold yellow")
_PAST_RUNS = 40


class RunView(Area):
    """The view in which collections are run, and their results read."""

    SCOPE = "run"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self) -> None:
        super().__init__(id="run")
        self.rows, self.details = Rows(self._draw), Reader()
        self.model = RunTree()
        self.report: Report | None = None
        """Of the last run that was made here."""
        self.request: RunRequested | None = None
        self.suite: Suite | None = None
        self.keeps_history = True
        self.given_paths: Sequence[Path] = ()
        self.seconds = 0.0
        self._header = Bar(self._header_parts, id="run-header")
        self._tree_pane, self._detail_pane = Pane(self.rows), Pane(self.details)
        self._shown: list[Row] = []
        self._shown_report: Report | None = None
        self._drawn_changes = 0
        self._follows = True
        self._started = 0.0
        self._turn = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield self._header
        yield Container(self._tree_pane, self._detail_pane, classes="main")

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.1, self._tick, pause=True)
        self._tree_pane.set_title("Steps")
        self._redraw()

    def enter(self) -> None:
        self.rows.focus()

    @property
    def row(self) -> Row | None:
        return self._shown[self.rows.cursor] if self._shown else None

    async def run(self, request: RunRequested) -> None:
        """A run in progress is stopped first."""
        self.action_stop()
        self.request = request
        async with self._turn:
            if request is not self.request:
                return
            options, written = self.workspace.run_options(request.paths), self.workspace.written()
            if not self._is_from_the_command_line(request):
                options = replace(options.with_suite(data=None, shard=None), selection=Selection())
            if request.addresses is not None:
                options = replace(options.with_suite(shard=None), selection=Selection(addresses=request.addresses))
            self.model, self._shown_report, self._follows, self._started = RunTree(), None, True, time.monotonic()
            self.suite = Suite(request.paths, options, self._listen, self.workspace.masker)
            self._ticker.resume()
            self._redraw()
            try:
                self.report = self._shown_report = report = await self.suite.execute()
            finally:
                self.suite, self.seconds = None, time.monotonic() - self._started
                self._ticker.pause()
            self.workspace.results.record(report, written)
            self._redraw()
        if self.keeps_history and report.runs:
            history.remember(await asyncio.to_thread(report_json, report))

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
            pass

    def _listen(self, event: events.RunEvent) -> None:
        if isinstance(event, events.FrameSeen):
            self.workspace.note_frame(event.run.collection_name if event.key == "default" else event.key, event.frame)
        else:
            self.model(event)

    def _tick(self) -> None:
        self._redraw() if self.model.changes != self._drawn_changes else self._header.refresh()

    def _redraw(self) -> None:
        selected = self.row
        self._drawn_changes, self._shown, wanted = self.model.changes, self.model.rows(), selected
        if self._follows:
            failures = filter(None, (root.first_failure() for root in self.model.roots))
            wanted = next(failures, next(iter(self.model.running), selected if self.suite else None))
        cursor = self._shown.index(wanted) if wanted in self._shown else 0
        self.rows.show(
            len(self._shown),
            cursor,
            "Starting…" if self.suite else "Nothing has run yet.\n\nF5 runs the collection; h opens a past run.",
        )
        self._show_details(keep_place=self.row is selected)
        self._header.refresh()
        self.post_message(StatusChanged())

    @staticmethod
    def _is_failure(row: Row) -> bool:
        return (
            bool(row.run.errors) if row.kind == "run" else row.is_done and row.step is not None and row.step.fails_run
        )

    def verdict(self) -> Text:
        if self.suite:
            return text(_RUNNING, (" RUNNING", "bold yellow"))
        if self._shown_report is None:
            return text()
        code = self._shown_report.exit_code
        if code is ExitCode.INTERRUPTED:
            return text(("- STOPPED", "bold yellow"))
        return text(("✓ PASSED", "bold green") if code is ExitCode.PASSED else ("✗ FAILED", "bold red"))

    def _header_parts(self, width: int) -> tuple[Sequence[Part], Sequence[Part]]:
        if not self.model.roots:
            return [(self.verdict(), None)], []
        figures = [root.figures() for root in self.model.roots]
        done, total = sum(figure[0] for figure in figures), sum(figure[1] for figure in figures)
        has_failed = any(status in (Status.FAILED, Status.ERROR) for _, _, status in figures)
        counts = {status.value: sum(root.counts[status] for root in self.model.roots) for status in Status}
        progress = bar(
            done / total if total else 1, max(width // 4, 8), "red" if has_failed else "blue" if self.suite else "green"
        )
        summary = f" {done:,}/{total:,}  {details.totals_text(counts) if done else ''}"
        is_past = self.suite is None and self._shown_report is not self.report
        elapsed = format_duration(time.monotonic() - self._started if self.suite else self.seconds)
        right = f"past run, {self.model.roots[0].run.started_at[:16].replace('T', ' ')} UTC" if is_past else elapsed
        left = text(self.verdict(), "  ", progress, summary)
        if coverage := self._shown_report.coverage if self._shown_report else None:
            words = coverage.shortfall or f"coverage {coverage.tally().percent:g}%"
            left = text(left, (f"; {words}", "red" if coverage.shortfall else ""))
        return [(left, None)], [(text((right, "dim")), None)]

    def _draw(self, index: int, width: int) -> Text:
        row = self._shown[index]
        label, indent = one_line(self.masked(row.label)), "  " * row.depth
        if row.kind != "step":
            done, total, status = row.figures()
            mark = details.MARKS[status] if status else _RUNNING if row.has_started else _PENDING
            figure = text(
                bar(done / total if total else 0, 8) if row.kind == "lane" else "", (f" {done:,}/{total:,}", "dim")
            )
            style = "bold magenta" if row.kind == "run" else "cyan"
            return left_and_right(
                text(indent, mark, " ", (label, style), (" stream" * (row.kind == "lane"), "dim")), figure, width
            )
        step = row.step
        if step is None:
            return text(indent, _PENDING, " ", (label, "dim"))
        if row.is_running:
            return left_and_right(
                text(indent, _RUNNING, " ", label),
                text((one_line(details.progress_text(row.progress, 8), width // 2) if row.progress else "", "yellow")),
                width,
            )
        name = text(
            indent,
            details.MARKS[step.status],
            " ",
            (label, "dim" if step.status is Status.SKIPPED else ""),
            (" handled" * step.handled, "yellow"),
        )
        if not step.timing.shown_ms:
            return left_and_right(name, text(("skipped" * (step.status is Status.SKIPPED), "dim")), width)
        cells = min(width // 5, 12)
        filled = max(round(cells * step.timing.shown_ms / (self.model.slowest_ms or 1)), 1)
        return left_and_right(
            name,
            text((details.step_duration(step).rjust(6) + " ", "dim"), (("▬" * filled).ljust(cells), "blue")),
            width,
        )

    def on_rows_moved(self) -> None:
        self._follows = False
        self._show_details()
        self.post_message(StatusChanged())

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.times > 1:
            self.action_edit_step()

    def _show_details(self, *, keep_place: bool = False) -> None:
        row = self.row
        self._detail_pane.set_title(
            row.label if row else "Details", text(row.step.location if row and row.step else "")
        )
        lines = row_lines(row, self.workspace.masker) if row else []
        self.details.say(
            [text(*(highlighted(part.text, JSON) if part.style == JSON else part for part in line)) for line in lines],
            keep_place=keep_place,
        )

    def _changed_snapshot(self) -> CheckResult | None:
        step = self.row.step if self.row and self._shown_report is self.report else None
        return (
            next(
                (check for check in step.checks if check.operator == "snapshot" and check.status is Status.FAILED), None
            )
            if step
            else None
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "stop":
                return self.suite is not None
            case "accept_snapshot":
                return self.suite is None and self._changed_snapshot() is not None
            case "run_failed" | "next_failure":
                return any(root.first_failure() for root in self.model.roots)
            case "run_step" | "run_up_to":
                return self.row is not None and self.row.kind != "run"
        return self.row is not None or action != "edit_step"

    def action_stop(self) -> None:
        if self.suite:
            self.suite.stop()

    def action_next_failure(self) -> None:
        count = len(self._shown)
        onward = ((self.rows.cursor + step) % count for step in range(1, count + 1))
        self.rows.move_to(next((at for at in onward if self._is_failure(self._shown[at])), self.rows.cursor))

    def action_edit_step(self) -> None:
        if (row := self.row) is None:
            return
        at = next((error.position for error in row.run.errors if error.position), None) if row.kind == "run" else None
        if at and Path(at.file).is_file():
            self.post_message(EditRequested(Path(at.file), line=at.line))
        elif at:
            self.post_message(EditRequested(row.path, line=at.line))
        elif row.step and row.step.file != row.run.file:
            self.post_message(EditRequested(Path(row.step.file), written_at(row.step)))
        else:
            self.post_message(EditRequested(row.path, row.address))

    def _run_again(self, path: Path, addresses: set[KeyPath], *, up_to: bool = False) -> None:
        self.post_message(RunRequested([path], addresses_for(self.workspace.document(path), addresses, up_to=up_to)))

    def action_run_step(self) -> None:
        if row := self.row:
            self._run_again(row.path, {inner.address for inner in row.flattened() if inner.kind == "step"})

    def action_run_up_to(self) -> None:
        if row := self.row:
            self._run_again(row.path, {inner.address for inner in row.flattened() if inner.kind == "step"}, up_to=True)

    def action_run_failed(self) -> None:
        """Within one file, the failed steps. Across several, the files that failed."""
        failed = [row for row in self._shown if self._is_failure(row)]
        paths = list(dict.fromkeys(row.path for row in failed))
        if len(paths) > 1 or any(row.kind == "run" for row in failed):
            self.post_message(RunRequested(paths))
        else:
            self._run_again(paths[0], {row.address for row in failed})

    def action_run_everything(self) -> None:
        self.post_message(RunRequested([self.workspace.root]))

    def action_accept_snapshot(self) -> None:
        check, row = self._changed_snapshot(), self.row
        assert check is not None and row is not None
        accept_snapshot(self.workspace.document(row.path), row.address, check)
        shell(self).show_notice(f"Accepted the snapshot of '{row.label}'")
        if self.request:
            self.post_message(RunRequested(self.request.paths, self.request.addresses))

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
            self.model, self._shown_report, self._follows = RunTree.of_report(*past[index]), past[index][0], True
            self._redraw()


def _describe(report: Report, folder: Path) -> tuple[str, str]:
    first, names = report.runs[0], dict.fromkeys(run.collection_name for run in report.runs)
    totals = details.totals_text(count_statuses(report.steps))
    facts = (first.started_at[5:16].replace("T", " "), totals, display_path(folder / first.file))
    return f"{details.MARKS[report.status].text} {listing(names, 2)}", " · ".join(facts)
