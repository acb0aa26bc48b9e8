"""Runs as a tree of rows that fills in as events arrive."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mcp_workbench.collection.model import Block, Collection, Include, Parallel, Step
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath
from mcp_workbench.engine import events
from mcp_workbench.engine.results import Report, RunResult, Status, StepResult


@dataclass(eq=False, slots=True)
class Row:
    """One line of the run view: a run, a group, a stream or a step."""

    """One row of the run view: a run, a group, a lane or a step."""

    kind: Literal["run", "group", "lane", "step"]
    label: str
    run: RunResult
    path: Path
    address: KeyPath = ()
    depth: int = 0
    children: "list[Row]" = field(default_factory=list)
    step: StepResult | None = None
    is_running: bool = False
    progress: JsonObject | None = None
    turns: "list[Row]" = field(default_factory=list)
    """The later turns of a loop."""
    parent: "Row | None" = None
    # Of the steps below it. They are kept up as events arrive, since counting 10,000 anew would starve the run.
    total: int = 0
    counts: Counter[Status] = field(default_factory=Counter)
    gone_wrong: "list[Row]" = field(default_factory=list)
    has_started: bool = False

    def ancestors(self) -> Iterator["Row"]:
        row = self.parent
        while row:
            yield row
            row = row.parent

    def flattened(self) -> Iterator["Row"]:
        yield self
        for row in (*self.turns, *self.children):
            yield from row.flattened()

    @property
    def is_done(self) -> bool:
        return self.step is not None and not self.is_running

    def figures(self) -> tuple[int, int, Status | None]:
        """How many steps below are done, how many there are, and how it stands; None until that is known."""
        done = self.counts.total()
        if self.kind == "run" and self.run.errors:
            return done, done, Status.ERROR
        if (failure := self.first_failure()) and failure.step:
            return done, self.total, failure.step.status
        all_skipped = self.counts[Status.SKIPPED] == done
        return done, self.total, None if done < self.total else Status.SKIPPED if all_skipped else Status.PASSED

    def first_failure(self) -> "Row | None":
        """A step that went wrong may be rescued later, so this is asked anew."""
        if self.kind == "run" and self.run.errors:
            return self
        return next((row for row in self.gone_wrong if row.step and row.step.fails_run), None)


class RunTree:
    """A listener that keeps the rows of the run view."""

    """The rows of the run view, which fill in as events arrive."""

    def __init__(self) -> None:
        self.roots: list[Row] = []
        self.changes = 0
        self.slowest_ms = 0.0
        self.running: dict[Row, None] = {}
        self._flat: list[Row] | None = None
        self._by_address: dict[tuple[int, KeyPath], Row] = {}
        self._by_step: dict[int, Row] = {}

    @classmethod
    def of_report(cls, report: Report, folder: Path) -> "RunTree":
        tree = cls()
        for run in report.runs:
            root = Row("run", run.title, run, folder / run.file)
            root.children = [Row("step", step.name, run, root.path, step.address, 1, step=step) for step in run.steps]
            tree._add(root, None)
            for row in root.children:
                tree._count(row)
        return tree

    def rows(self) -> list[Row]:
        if self._flat is None:
            self._flat = [row for root in self.roots for row in root.flattened()]
        return self._flat

    def _add(self, row: Row, parent: Row | None) -> None:
        """Enter a row, and those below it, into the totals."""
        self._flat, row.parent = None, parent
        if parent is None:
            self.roots.append(row)
        for above in row.ancestors() if row.kind == "step" else ():
            above.total += 1
        for child in row.children:
            self._add(child, row)

    def _count(self, row: Row) -> None:
        assert row.step is not None
        self.slowest_ms = max(self.slowest_ms, row.step.timing.shown_ms)
        for above in row.ancestors():
            above.has_started = True
            if row.is_done:
                above.counts[row.step.status] += 1
                above.gone_wrong += [row] * row.step.went_wrong

    def __call__(self, event: events.RunEvent) -> None:
        self.changes += 1
        match event:
            case events.RunStarted(run, collection=collection, chosen=chosen):
                root = Row(
                    "run",
                    run.title,
                    run,
                    collection.path if collection and collection.path else Path(run.file).absolute(),
                )
                if collection and not run.errors:
                    root.children = self._file_rows(root, collection, chosen)
                self._add(root, None)
            case events.StepStarted(run, step) | events.StepFinished(run, step):
                if (row := self._row_for(run, step)) and not row.is_done:
                    row.label, row.step, row.is_running = step.name, step, isinstance(event, events.StepStarted)
                    self._count(row)
                    self.running.setdefault(row) if row.is_running else self.running.pop(row, None)
            case events.StepProgressed(_, step, report) if id(step) in self._by_step:
                self._by_step[id(step)].progress = report
            case events.StepRetrying(_, step, reason) if id(step) in self._by_step:
                self._by_step[id(step)].progress = {"message": f"attempt {step.timing.attempts}: {reason}"}

    def _row_for(self, run: RunResult, step: StepResult) -> Row | None:
        row = self._by_step.get(id(step)) or self._by_address.get((id(run), step.address))
        if row is not None and (row.kind != "step" or (row.step is not None and row.step is not step)):
            extra = Row("step", step.name, run, row.path, step.address, row.depth + (row.kind != "step"))
            (row.turns if row.kind == "step" else row.children).append(extra)
            self._add(extra, row.parent if row.kind == "step" else row)
            row = extra
        if row is not None:
            self._by_step[id(step)] = row
        return row

    def _file_rows(self, root: Row, collection: Collection, chosen: Set[Step] | None) -> list[Row]:
        """A group for each fixture and each test."""
        rows = []
        for address, steps in collection.step_lists():
            if address == ("steps",):
                rows += self._rows(root, steps, address, 1, chosen)
            elif children := self._rows(root, steps, address, 2, chosen):
                label = collection.tests[int(address[1])].name if address[0] == "tests" else str(address[0])
                rows.append(Row("group", label, root.run, root.path, address[:2], 1, children))
        return rows

    def _rows(
        self, root: Row, steps: Sequence[Step], prefix: KeyPath, depth: int, chosen: Set[Step] | None
    ) -> list[Row]:
        rows = []
        for index, step in enumerate(steps):
            if chosen is not None and step not in chosen:
                continue
            address = (*prefix, index)
            row = Row(
                "group" if next(step.children(), None) else "step", step.label, root.run, root.path, address, depth
            )
            self._by_address[id(root.run), address] = row
            rows.append(row)
            lanes: list[tuple[str, KeyPath, list[Step]]] = []
            match step.action:
                case Block(body, rescue, always):
                    row.children = self._rows(root, body, (*address, "block"), depth + 1, chosen)
                    lanes = [("rescue", ("rescue",), rescue), ("always", ("always",), always)]
                case Parallel(streams):
                    lanes = [
                        (stream.id, ("parallel", number, "steps"), stream.steps)
                        for number, stream in enumerate(streams)
                    ]
                case Include(collection=included) if included:
                    row.children = self._rows(root, included.steps, (*address, "include"), depth + 1, chosen)
            for label, keys, inner in lanes:
                if children := self._rows(root, inner, address + keys, depth + 2, chosen):
                    kind: Literal["lane", "group"] = "lane" if keys[0] == "parallel" else "group"
                    row.children.append(Row(kind, label, root.run, root.path, address + keys[:2], depth + 1, children))
        return rows
