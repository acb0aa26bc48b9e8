"""The rows of the run view, and the totals that each keeps of those below it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from pathlib import Path

from mcp_workbench.core.drawing.terminal import Line
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.engine.results import Cause, RunResult, Status, StepResult, TestResult
from mcp_workbench.workspace.running.live import Live


class Kind(Enum):
    FILE = auto()
    TEST = auto()
    FIXTURE = auto()
    ATTEMPT = auto()
    """An earlier attempt at a test."""
    LOOP = auto()
    GROUP = auto()
    STREAM = auto()
    STEP = auto()
    SERVER = auto()
    NOTE = auto()
    """Something about the whole command, such as its coverage."""


class Ending(StrEnum):
    """How a test or a step counts."""

    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    HANDLED = "handled"
    SKIPPED = "skipped"
    NEVER_RAN = "never ran"


def ending_of(item: StepResult | TestResult) -> Ending:
    steps = [item] if isinstance(item, StepResult) else [] if item.attempts else item.steps
    if item.status is Status.SKIPPED and any(step.cause is Cause.INTERRUPTED for step in steps):
        return Ending.NEVER_RAN
    return Ending.HANDLED if isinstance(item, StepResult) and item.handled and item.went_wrong else Ending(item.status)


_FOLDED_UNLESS_WRONG = (Kind.FILE, Kind.TEST, Kind.FIXTURE, Kind.LOOP)


@dataclass(eq=False, slots=True)
class Row:
    """One line of the run view. Its totals are kept up as events arrive: counting anew would starve the run."""

    kind: Kind
    label: str
    run: RunResult
    path: Path
    address: KeyPath = ()
    parent: "Row | None" = None
    children: "list[Row]" = field(default_factory=list)
    depth: int = -1
    step: StepResult | None = None
    test: TestResult | None = None
    live: Live | None = None
    remark: str = ""
    lines: list[Line] = field(default_factory=list)
    """What a note says."""

    has_started: bool = False
    is_over: bool = False
    opened: bool | None = None
    """Set once the user has folded or unfolded it."""
    counts_apart: bool = False
    """Its steps are not counted above it, where tests are."""

    total: int = 0
    counts: Counter[Ending] = field(default_factory=Counter)
    """Of the tests or steps at or below it."""
    ending: Ending | None = None
    is_failure: bool = False
    failures: int = 0
    own_warnings: int = 0
    warnings: int = 0
    span: tuple[float, float] | None = None
    """From when to when its steps were at work, in milliseconds of the run."""

    def lineage(self) -> Iterator["Row"]:
        row: Row | None = self
        while row:
            yield row
            row = row.parent

    def within(self, *kinds: Kind) -> "Row | None":
        return next((row for row in self.lineage() if row.kind in kinds), None)

    def flattened(self) -> Iterator["Row"]:
        yield self
        for child in self.children:
            yield from child.flattened()

    def add(self, kind: Kind, label: str, address: KeyPath = (), at: int | None = None) -> "Row":
        child = Row(kind, label, self.run, self.path, address, self, depth=self.depth + 1)
        self.children.insert(len(self.children) if at is None else at, child)
        return child

    def _counters(self) -> Iterator["Row"]:
        """The rows in whose totals this one's steps, or this test, count."""
        for row in self.lineage():
            yield row
            if row.counts_apart:
                return

    def expect(self, more: int) -> None:
        for row in self._counters():
            row.total += more

    def count_as(self, ending: Ending) -> None:
        if ending is not self.ending:
            holder = self.parent if self.kind is Kind.TEST and self.parent else self
            holder.tally(ending, 1)
            if self.ending:
                holder.tally(self.ending, -1)
            self.ending = ending

    def tally(self, ending: Ending, more: int) -> None:
        for row in self._counters():
            row.counts[ending] += more

    def flag(self, *, is_failure: bool, warnings: int) -> None:
        failed, warned = is_failure - self.is_failure, warnings - self.own_warnings
        self.is_failure, self.own_warnings = is_failure, warnings
        for row in self.lineage() if failed or warned else ():
            row.failures += failed
            row.warnings += warned

    def stretch(self, start: float, end: float) -> None:
        for row in self.lineage():
            row.span = (min(row.span[0], start), max(row.span[1], end)) if row.span else (start, end)

    @property
    def done(self) -> int:
        return self.counts.total() - self.counts[Ending.NEVER_RAN]

    @property
    def is_running(self) -> bool:
        is_full = self.counts.total() >= self.total
        if self.kind in (Kind.GROUP, Kind.STREAM, Kind.FIXTURE) and is_full:
            return False
        if self.kind is Kind.LOOP and is_full and self.parent and not self.parent.is_running:
            return False  # It ends its stream, so no later step says that it is over.
        return self.has_started and not self.is_over

    @property
    def verdict(self) -> Ending | None:
        """None until it is known. What holds a failure shows it at once."""
        if self.ending:
            return self.ending
        if self.failures:
            return Ending.FAILED if self.counts[Ending.FAILED] or not self.counts[Ending.ERROR] else Ending.ERROR
        if self.is_running or not (self.has_started or self.is_over):
            return None
        if self.counts[Ending.NEVER_RAN] or not self.has_started:
            return Ending.NEVER_RAN
        return Ending.SKIPPED if self.counts[Ending.SKIPPED] == self.done else Ending.PASSED

    @property
    def is_open(self) -> bool:
        if self.opened is not None or not self.children:
            return bool(self.opened and self.children)
        if self.kind not in _FOLDED_UNLESS_WRONG:
            return self.kind is not Kind.ATTEMPT
        return bool(self.failures) or self.is_running
