"""What came of a step, of a run, and of several runs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from operator import attrgetter
from typing import TYPE_CHECKING

from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    KeyPath,
)
from mcp_workbench.core.secrets import Masker, masked_problem

INTERRUPTED = "the run was interrupted"

INLINE_BASELINE = "inline baseline"
"""The subject of such a comparison, where a snapshot has its key in the baseline file."""

if TYPE_CHECKING:
    from mcp_workbench.client.catalog import Catalog
    from mcp_workbench.engine.coverage import Coverage


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


NOT_SELECTED = "not selected"

_WRONG = (Status.FAILED, Status.ERROR)


@dataclass(slots=True)
class CheckResult:
    operator: str
    status: Status
    """`ERROR` when it could not be evaluated."""
    message: str
    subject: str = ""
    expected: Json = None
    actual: Json = None
    has_actual: bool = True
    negated: bool = False
    hint: str | None = None
    line: int | None = None

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    def masked(self, masker: Masker) -> "CheckResult":
        hide = masker.value
        return CheckResult(
            self.operator,
            self.status,
            hide(self.message),
            hide(self.subject),
            hide(self.expected),
            hide(self.actual),
            self.has_actual,
            self.negated,
            self.hint and hide(self.hint),
            self.line,
        )


@dataclass(slots=True)
class StepResult:
    name: str
    type: str
    id: str | None = None
    file: str = ""
    line: int | None = None
    address: KeyPath = ()
    """The keys that lead to the step in its collection."""
    order: tuple[int, ...] = ()
    stream: str | None = None
    status: Status = Status.PASSED
    handled: bool = False
    exit_code: ExitCode = ExitCode.FAILED
    """What the step leads to if it does not pass."""
    is_aftermath: bool = False
    """It only repeats why an earlier step could not run."""
    message: str | None = None
    hint: str | None = None
    duration_ms: float = 0.0
    """Of the last attempt."""
    started_ms: float = 0.0
    elapsed_ms: float = 0.0
    """With connecting, earlier attempts and the pauses between them."""
    attempts: int = 0
    server: str | None = None
    target: str = ""
    args: Json = None
    sent: bool = False
    answered: bool = False
    output: Json = None
    text: str = ""
    result: Json = None
    error: Json = None
    checks: Sequence[CheckResult] = ()
    captures: JsonObject | None = None
    progress: Sequence[Json] = ()
    logs: Sequence[Json] = ()
    questions: Sequence[Json] = ()
    stderr: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @property
    def went_wrong(self) -> bool:
        return self.status in _WRONG

    @property
    def fails_run(self) -> bool:
        return self.status in _WRONG and not self.handled

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def contents(self) -> list[Json]:
        """The values that may have come from a server or a variable."""
        values = list(filter(None, _masked_fields(self)))
        for check in self.checks:
            values += check.message, check.subject, check.expected, check.actual, check.hint or ""
        return values

    def mask(self, masker: Masker) -> None:
        if len(masker) and masker.would_change(self.contents()):
            for name in _MASKED_FIELDS:
                if value := getattr(self, name):
                    setattr(self, name, masker.value(value))
            self.checks = [check.masked(masker) for check in self.checks]


_MASKED_FIELDS = (
    *("name", "message", "hint", "target", "args", "output", "text", "result", "error", "captures"),
    *("progress", "logs", "questions", "stderr", "warnings"),
)
_masked_fields = attrgetter(*_MASKED_FIELDS)


@dataclass(slots=True)
class ServerInfo:
    key: str
    name: Json
    version: Json
    protocol: str
    transport: str = ""


@dataclass(slots=True)
class Listed:
    """What a server offered, for measuring coverage. It is not masked."""

    address: str
    catalog: "Catalog"
    gaps: list[str]
    """Why the catalog may be incomplete."""


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_run_id() -> str:
    """Sorts by time, and is fit for a file's name."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + f"-{os.urandom(4).hex()}"


@dataclass(slots=True)
class RunResult:
    collection_name: str
    file: str
    run_id: str = field(default_factory=new_run_id)
    variant: str | None = None
    """What sets this run apart from others of the same file: its data row, its protocol revision."""
    started_at: str = field(default_factory=timestamp)
    completed_at: str = field(default_factory=timestamp)
    duration_ms: float = 0.0
    servers: list[ServerInfo] = field(default_factory=list)
    # On its way out, asyncio.run takes the repr of what it returns, which for large results takes seconds.
    steps: list[StepResult] = field(default_factory=list, repr=False)
    problems: list[Problem] = field(default_factory=list)
    """What is wrong with the file or the run as a whole."""
    interrupted: bool = False
    listed: dict[str, Listed] = field(default_factory=dict, repr=False)
    """By server key, and only when coverage is asked for."""

    @property
    def title(self) -> str:
        return f"{self.collection_name} [{self.variant}]" if self.variant else self.collection_name

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def failures(self) -> list[StepResult]:
        """The steps that fail the run, without those that only repeat why."""
        return [step for step in self.steps if step.fails_run and not step.is_aftermath]

    @property
    def exit_code(self) -> ExitCode:
        if self.interrupted:
            return ExitCode.INTERRUPTED
        codes = [step.exit_code for step in self.steps if step.fails_run]
        return max([*codes, ExitCode.INVALID if self.errors else ExitCode.PASSED])

    @property
    def status(self) -> Status:
        if self.exit_code is ExitCode.PASSED:
            ran = any(step.status is not Status.SKIPPED for step in self.steps)
            return Status.PASSED if ran else Status.SKIPPED
        only_failures = all(step.status is Status.FAILED for step in self.steps if step.fails_run)
        return Status.FAILED if only_failures and self.exit_code is ExitCode.FAILED else Status.ERROR

    def mask(self, masker: Masker) -> None:
        self.problems = [masked_problem(problem, masker) for problem in self.problems]
        self.collection_name, self.variant = masker.text(self.collection_name), masker.value(self.variant)
        for server in self.servers:
            server.name, server.version = masker.value(server.name), masker.value(server.version)
        for step in self.steps:
            step.mask(masker)


def count_statuses(steps: Iterable[StepResult]) -> dict[str, int]:
    counts = Counter(step.status for step in steps)
    return {status.value: counts[status] for status in Status}


@dataclass(slots=True)
class Report:
    """Everything that one command ran."""

    runs: list[RunResult] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    """Those that belong to no single run."""
    coverage: "Coverage | None" = None

    @property
    def shortfall(self) -> str | None:
        """Why coverage fails the command."""
        return self.coverage.shortfall if self.coverage else None

    @property
    def steps(self) -> list[StepResult]:
        return [step for run in self.runs for step in run.steps]

    @property
    def exit_code(self) -> ExitCode:
        return max([ExitCode.FAILED if self.shortfall else ExitCode.PASSED, *(run.exit_code for run in self.runs)])

    @property
    def status(self) -> Status:
        statuses = {Status.FAILED if self.shortfall else Status.PASSED, *(run.status for run in self.runs)}
        return next((status for status in (Status.ERROR, Status.FAILED) if status in statuses), Status.PASSED)
