"""Runs as a tree of rows that fills in as events arrive."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from mcp_workbench.collection.model import DEFAULT_SERVER, Isolation
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.engine import events
from mcp_workbench.engine.coverage import DEPTHS, Coverage
from mcp_workbench.engine.results import Cause, Report, RunResult, StepResult, TestResult
from mcp_workbench.engine.run import Run
from mcp_workbench.reports.cases import fixture_of
from mcp_workbench.reports.coverage import coverage_lines
from mcp_workbench.reports.details import server_text
from mcp_workbench.workspace.running.layout import Layout
from mcp_workbench.workspace.running.live import Live, RunningSteps
from mcp_workbench.workspace.running.rows import Ending, Kind, Row, ending_of


class RunTree:
    """A listener that keeps the rows of the run view. `top` holds the files, and the totals of everything."""

    def __init__(self) -> None:
        self.top = Row(Kind.GROUP, "", RunResult("", ""), Path())
        self.running: dict[Row, None] = {}
        self.steps = RunningSteps()
        self.is_over = False
        self._layouts: dict[int, Layout] = {}
        self._by_step: dict[int, Row] = {}
        self._starting: dict[Row, None] = {}

    @classmethod
    def of_report(cls, report: Report, folder: Path) -> "RunTree":
        """A past run. Its files may have changed since, so its steps stand flat under their tests."""
        tree = cls()
        for run in report.runs:
            file = tree._add_file(run, folder / run.file).file
            outside = [step for step in run.steps if step.test is None]
            tree._add_past(file, [step for step in outside if not run.tests or fixture_of(step) == "before_all"])
            for test in run.tests:
                row = file.add(Kind.TEST, test.name, test.address)
                row.counts_apart = True
                tree._add_past(row, test.last_steps)
                tree._finish_test(row, test)
            tree._add_past(file, [step for step in outside if run.tests and fixture_of(step) != "before_all"])
            tree._finish_file(file)
        tree._open_what_is_alone()
        tree.finish(report)
        return tree

    def _add_past(self, holder: Row, steps: Iterable[StepResult]) -> None:
        ran = (step for step in steps if step.cause is not Cause.NOT_SELECTED)
        for fixture, of_fixture in itertools.groupby(ran, fixture_of):
            group = holder.add(Kind.FIXTURE, fixture.replace("_", " "), (fixture,)) if fixture else holder
            for address, alike in itertools.groupby(of_fixture, lambda step: step.address):
                turns = list(alike)
                loop = group.add(Kind.LOOP, turns[0].request.target or turns[0].type, address) if turns[1:] else group
                for step in turns:
                    row = loop.add(Kind.STEP, step.name, address)
                    row.expect(1)
                    self._finish_step(row, step)

    def plan(self, planned: Sequence[Run | RunResult]) -> None:
        """Every file gets its row before the first starts, so that the totals are true from the outset."""
        for run in planned:
            if isinstance(run, RunResult):
                self._add_file(run, Path(run.file).absolute())
            else:
                layout = self._add_file(run.result, run.collection.path or Path(run.result.file).absolute())
                layout.collection, layout.chosen, layout.cases = run.collection, run.chosen, run.cases
                layout.lay_out_file()
        self._open_what_is_alone()

    def _add_file(self, run: RunResult, path: Path) -> Layout:
        file = self.top.add(Kind.FILE, run.title)
        file.run, file.path = run, path
        self._layouts[id(run)] = Layout(file)
        return self._layouts[id(run)]

    def _open_what_is_alone(self) -> None:
        """Folding the only file, or its only test, would leave nothing to see."""
        if len(self.top.children) == 1:
            tests = [row for row in self.top.children[0].children if row.kind is Kind.TEST]
            for row in (self.top.children[0], *(tests if len(tests) == 1 else ())):
                row.opened = True

    def finish(self, report: Report) -> None:
        self.is_over = True
        for file in self.top.children:
            if not file.is_over:
                self._close(file)
                file.tally(Ending.NEVER_RAN, file.total - file.counts.total())
        notes = [[Styled(note)] for note in report.notes]
        notes += [[Styled(f"Shuffled with the seed {report.seed}.")]] if report.seed is not None else []
        notes += [line for warning in report.warnings for line in problem_lines(warning)]
        if notes:
            row = self.top.add(Kind.NOTE, "Notes")
            row.lines, row.remark = notes, "".join(part.text for part in notes[0])
            row.flag(is_failure=False, warnings=len(report.warnings))
        if coverage := report.coverage:
            row = self.top.add(Kind.NOTE, "Coverage")
            row.remark = coverage_summary(coverage)
            row.lines = [[Styled(coverage.shortfall, "red")], []] if coverage.shortfall else []
            row.lines += coverage_lines(coverage, everything=True)
            row.flag(is_failure=bool(coverage.shortfall), warnings=0)

    def rows(self, *, only_failures: bool = False) -> list[Row]:
        """Those that are not folded away."""
        shown: list[Row] = []

        def add(rows: list[Row]) -> None:
            for row in rows:
                if row.failures or not only_failures or row.is_running:
                    shown.append(row)
                    if row.children and row.is_open:
                        add(row.children)

        add(self.top.children)
        return shown

    def failures(self) -> Iterator[Row]:
        return self._found(self.top, lambda row: row.failures, lambda row: row.is_failure)

    def warned(self) -> Iterator[Row]:
        return self._found(self.top, lambda row: row.warnings, lambda row: row.own_warnings)

    def _found(self, row: Row, holds: Callable[[Row], int], has: Callable[[Row], int]) -> Iterator[Row]:
        if has(row):
            yield row
        for child in filter(holds, row.children):
            yield from self._found(child, holds, has)

    def following(self, row: Row | None, wanted: Iterable[Row]) -> Row | None:
        """The first of them after `row`, going round at the end. It is unfolded to."""
        candidates, every = dict.fromkeys(wanted), list(self.top.flattened())
        start = every.index(row) + 1 if row in every else 0
        found = next((other for other in (*every[start:], *every[:start]) if other in candidates), None)
        for above in found.parent.lineage() if found and found.parent else ():
            above.opened = above.opened if above.is_open else True
        return found

    def __call__(self, event: events.RunEvent) -> None:
        run = event.run
        layout = self._layouts.get(id(run)) or self._add_file(run, Path(run.file).absolute())
        match event:
            case events.FrameSeen(_, key, frame):
                self.steps.hand_over(run, key, frame)
            case events.RunStarted():
                self._start_file(layout)
            case events.StepStarted(_, step):
                self._start_step(layout, event)
            case events.StepFinished(_, step) if step.cause is not Cause.NOT_SELECTED:
                self._finish_step(self._by_step.get(id(step)) or self._row_for(layout, step), step)
            case events.StepProgressed(_, step, report) if live := self._live(step):
                live.progressed(report)
            case events.StepRetrying(_, step, reason, delay) if live := self._live(step):
                self._settle_server(live)
                live.retrying(reason, delay)
            case events.FailuresRescued(_, steps):
                for row in filter(None, (self._by_step.get(id(step)) for step in steps)):
                    self._judge(row)
            case events.ServerStarting(_, key) if live := self.steps.current:
                self._start_server(layout, live, key)
            case events.ServerConnected(_, server) if live := self.steps.current:
                for row in (row for row in self._starting if row.live is live.server):
                    row.label = server_text(server)
                live.server_is_up()
            case events.TestStarted(_, test):
                layout.tests[test.number].test = test
                self._begin(layout.tests[test.number])
                layout.lay_out_test(test.number)
            case events.TestRetrying(_, test, reason):
                self._put_aside(layout.tests[test.number], f"attempt {test.attempts}", reason)
                layout.lay_out_test(test.number)
            case events.TestFinished(_, test):
                self._finish_test(layout.tests[test.number], test)
            case events.RunFinished():
                self._finish_file(layout.file)
        for row in [row for row in self._starting if row.live and row.live.ended] if self._starting else ():
            row.is_over, row.ending = True, row.ending or Ending.PASSED
            del self._starting[row]

    def _live(self, step: StepResult) -> Live | None:
        row = self._by_step.get(id(step))
        return row.live if row else None

    @staticmethod
    def _begin(row: Row) -> None:
        for above in row.lineage():
            above.has_started = True

    def _start_file(self, layout: Layout) -> None:
        file = layout.file
        file.label = file.run.title
        self._begin(file)
        self._flag_file(file)
        if file.run.errors:
            file.children = []

    @staticmethod
    def _flag_file(file: Row) -> None:
        errors = len(file.run.errors)
        file.flag(is_failure=bool(errors), warnings=len(file.run.problems) - errors)

    def _row_for(self, layout: Layout, step: StepResult) -> Row:
        place, lane = layout.places.get((step.test, step.address)), (step.test, step.stream)
        if (loop := layout.open_loops.pop(lane, None)) and loop is not place:
            self._close(loop)
        if place and place.kind is Kind.STEP and place.step is None:
            row = place
        else:  # A turn of a loop, or a verdict on a group, a test or the file.
            holder = layout.file if step.test is None else layout.tests[step.test]
            holder = place if place and place.kind is not Kind.STEP else holder
            row = holder.add(Kind.STEP, step.name, step.address)
            row.counts_apart = holder is layout.file and bool(layout.cases)
            row.total = 1
            if not row.counts_apart and (holder.kind is not Kind.LOOP or len(holder.children) > holder.total):
                holder.expect(1)
            if holder.kind is Kind.LOOP:
                layout.open_loops[lane] = holder
                row.remark = "" if holder.within(Kind.STREAM) else step.stream or ""
        self._by_step[id(step)] = row
        return row

    def _start_step(self, layout: Layout, event: events.StepStarted) -> None:
        step = event.step
        row = self._row_for(layout, step)
        is_isolated = layout.collection is not None and layout.collection.isolation is Isolation.TEST
        row.label, row.step = step.name, step
        row.live = Live(event.run, step, event.timeout, event.deadline, step.test if is_isolated else None)
        self._begin(row)
        self.running[row] = None
        self.steps.start(row.live)

    def _start_server(self, layout: Layout, live: Live, key: str) -> None:
        """It stands at the top of its file, or of the test that has it to itself."""
        holder = layout.file if live.connection is None else layout.tests[live.connection]
        at = sum(row.kind in (Kind.SERVER, Kind.ATTEMPT) for row in holder.children)
        known = next((server_text(server) for server in live.run.servers if server.key == key), None)
        row = holder.add(Kind.SERVER, known or ("the server" if key == DEFAULT_SERVER else key), at=at)
        row.live = live.server = Live(live.run, live.step)
        row.has_started, self._starting[row] = True, None

    def _settle_server(self, live: Live) -> None:
        """The attempt is over. A server that it was still waiting for did not come up."""
        for row in self._starting if live.server else ():
            if row.live is live.server and not live.step.reply.received:
                row.ending = Ending.NEVER_RAN if live.step.cause is Cause.INTERRUPTED else Ending.ERROR
        live.server_is_up()

    def _finish_step(self, row: Row, step: StepResult) -> None:
        row.label, row.step, row.is_over = step.name, step, True
        self._begin(row)
        if row.live:
            self._settle_server(row.live)
            self.steps.finish(row.live)
            self.running.pop(row, None)
        if length := step.timing.shown_ms:
            end = step.timing.started_ms + max(step.timing.elapsed_ms, length)
            row.stretch(end - length, end)
        self._judge(row)

    @staticmethod
    def _judge(row: Row) -> None:
        """A step that went wrong may be rescued later, so this may be asked again."""
        if row.step:
            row.count_as(ending_of(row.step))
            row.flag(is_failure=row.step.fails_run, warnings=len(row.step.warnings))

    def _close(self, holder: Row) -> None:
        """Nothing more will come. A loop may have had fewer turns than it has items."""
        for row in holder.flattened():
            if row.kind is Kind.LOOP and row.has_started and not row.is_over:
                row.expect(len(row.children) - row.total)
            row.is_over = True

    def _put_aside(self, test: Row, label: str, reason: str) -> None:
        self._close(test)
        earlier = [row for row in test.children if row.kind is Kind.ATTEMPT]
        steps, test.children = test.children[len(earlier) :], earlier
        attempt = test.add(Kind.ATTEMPT, label, test.address)
        attempt.children, attempt.remark, attempt.ending = steps, reason, Ending.HANDLED
        attempt.total, attempt.counts, attempt.counts_apart = test.total, test.counts, True
        attempt.has_started = attempt.is_over = True
        for row in steps:
            row.parent = attempt
            for inner in row.flattened():
                inner.depth += 1
                attempt.warnings += inner.own_warnings
        test.total, test.counts, test.is_over = 0, Counter(), False

    def _finish_test(self, row: Row, test: TestResult) -> None:
        row.label, row.test, row.has_started = test.name, test, True
        for unused in [child for child in row.children if child.kind is Kind.FIXTURE and not child.has_started]:
            unused.expect(-unused.total)
            row.children.remove(unused)
        self._close(row)
        for inner in row.flattened() if row.failures else ():
            self._judge(inner)
        row.count_as(ending_of(test))

    def _finish_file(self, file: Row) -> None:
        """From here on its totals are those of the reports. A file that cannot run counts as one error."""
        run = file.run
        self._begin(file)
        self._close(file)
        self._flag_file(file)
        outcomes = (item for item in run.outcomes if getattr(item, "cause", None) is not Cause.NOT_SELECTED)
        counts = Counter(map(ending_of, outcomes))
        counts[Ending.ERROR] += bool(run.errors)
        file.expect(counts.total() - file.total)
        for ending in Ending:
            file.tally(ending, counts[ending] - file.counts[ending])


def coverage_summary(coverage: Coverage) -> str:
    tools = coverage.tally("tools")
    depths = [f"{coverage.tally(depth).used:,} {depth}" for depth in DEPTHS]
    return ", ".join([f"{tools.used:,}/{tools.total:,} tools used", *depths] if tools.total else ["no tools"])


def span_of(row: Row) -> tuple[float, float] | None:
    """That of a running step grows."""
    if row.live and row.step and row.is_running and not row.live.server:
        end = row.step.timing.started_ms + row.live.seconds * 1000
        taken = row.live.seconds if row.live.attempts else time.monotonic() - row.live.attempt_began
        return end - taken * 1000, end
    return row.span


def waterfall(row: Row, running: Iterable[Row]) -> tuple[float, float] | None:
    """Where its bar starts and ends, from 0 to 1: within its test, or else within its file."""

    def reach(holder: Row) -> tuple[float, float] | None:
        growing = (span_of(other) for other in running if holder in other.lineage())
        spans = list(filter(None, (holder.span, *growing)))
        return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None

    frame = row.within(Kind.TEST, Kind.FILE)
    span, whole = reach(row), reach(frame) if frame else None
    if span is None or whole is None:
        return None
    length = whole[1] - whole[0] or 1
    return (span[0] - whole[0]) / length, (span[1] - whole[0]) / length
