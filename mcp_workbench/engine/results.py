"""What came of a step, of a test, of a run, and of several runs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    KeyPath,
)
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.core.secrets.records import UNMASKED, mask_record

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


class Cause(StrEnum):
    """Why a step did not pass. Code decides by this, and leaves the message to people."""

    CHECK = "check"
    """The message is that of the first check that failed."""
    UNTIL = "until"
    ERROR_ANSWER = "error-answer"
    BAD_ANSWER = "bad-answer"
    WARNING = "warning"
    UNKNOWN_TOOL = "unknown-tool"
    ARGUMENTS = "arguments"
    """The tool's schema rejects them."""
    MISSPELT_ARGUMENTS = "misspelt-arguments"
    """The precheck stopped them, and its hint says what to write instead."""
    REFUSED = "refused"
    QUESTION = "question"
    TIMEOUT = "timeout"
    HTTP_STATUS = "http-status"
    CONNECTION = "connection"
    NO_ANSWER = "no-answer"
    INVALID = "invalid"
    """A fault of the file that showed only in running, such as a template that cannot be filled."""
    UNEXPECTED_PASS = "unexpected-pass"
    INTERRUPTED = "interrupted"
    NOT_SELECTED = "not-selected"
    SKIPPED = "skipped"


_WRONG = (Status.FAILED, Status.ERROR)


@dataclass(slots=True)
class CheckResult:
    """The verdict of one operator of one check."""

    operator: str = field(metadata=UNMASKED)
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
    was_stored: bool = False
    """It passed by writing its baseline, and not by matching it."""
    could_fail: bool = True
    expected_rest: JsonObject | None = None
    actual_rest: JsonObject | None = None
    """Of a snapshot: what the answer's `result` or `error` says besides the output."""

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED


@dataclass(slots=True)
class Timing:
    started_ms: float = 0.0
    """Since the run began."""
    elapsed_ms: float = 0.0
    """With connecting, earlier attempts and the pauses between them."""
    duration_ms: float = 0.0
    """Of the last attempt."""
    attempts: int = 0

    @property
    def shown_ms(self) -> float:
        """What a person means by the step's time: that of its call, or of all its attempts and their pauses."""
        return self.elapsed_ms if self.attempts > 1 else self.duration_ms


@dataclass(slots=True)
class Request:
    """What a step sent, or would have."""

    server: str | None = field(default=None, metadata=UNMASKED)
    target: str = ""
    args: Json = None
    sent: bool = False
    last_page_args: Json = None
    """With its cursor, if `paginate` asked for a second page."""


@dataclass(slots=True)
class Reply:
    """What came of the last attempt."""

    received: bool = False
    output: Json = None
    text: str = ""
    result: Json = None
    error: Json = None
    http_status: int | None = None


@dataclass(slots=True)
class Activity:
    """What else the server sent or wrote during the last attempt."""

    progress: Sequence[Json] = ()
    logs: Sequence[Json] = ()
    questions: Sequence[Json] = ()
    stderr: Sequence[str] = ()


@dataclass(slots=True)
class StepResult:
    """One turn of one step: which it is, its verdict, and what passed between it and the server."""

    name: str
    type: str = field(metadata=UNMASKED)
    id: str | None = field(default=None, metadata=UNMASKED)
    file: str = field(default="", metadata=UNMASKED)
    line: int | None = None
    address: KeyPath = field(default=(), metadata=UNMASKED)
    """The keys that lead to the step in its collection."""
    order: tuple[int, ...] = field(default=(), metadata=UNMASKED)
    stream: str | None = None
    test: int | None = None
    """The `number` of the test that it ran for. None outside tests, as in `before_all`."""
    test_attempt: int = 1

    status: Status = Status.PASSED
    cause: Cause | None = None
    message: str | None = None
    hint: str | None = None
    handled: bool = False
    exit_code: ExitCode = ExitCode.FAILED
    """What the step leads to if it does not pass."""
    is_aftermath: bool = False
    """It only repeats why an earlier step could not run."""
    checks: Sequence[CheckResult] = ()
    warnings: Sequence[Problem] = ()
    failed_on: Problem | None = None
    """The warning that `--strict` made its message of. It is not among `warnings`, so that it is shown once."""
    captures: JsonObject | None = None

    timing: Timing = field(default_factory=Timing)
    request: Request = field(default_factory=Request)
    reply: Reply = field(default_factory=Reply)
    activity: Activity = field(default_factory=Activity)

    @property
    def went_wrong(self) -> bool:
        return self.status in _WRONG

    @property
    def fails_run(self) -> bool:
        return self.status in _WRONG and not self.handled

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def all_warnings(self) -> Sequence[Problem]:
        return [self.failed_on, *self.warnings] if self.failed_on else self.warnings

    def conclude(self, status: Status, cause: Cause, message: str, hint: str | None = None) -> None:
        self.status, self.cause, self.message, self.hint = status, cause, message, hint

    def mask(self, masker: Masker) -> None:
        mask_record(self, masker)


@dataclass(slots=True)
class TestResult:
    """One test of a run: which it is, its verdict, and the steps that ran for it."""

    __test__: ClassVar[bool] = False  # Not one of pytest's.

    name: str
    file: str = field(default="", metadata=UNMASKED)
    line: int | None = None
    address: KeyPath = field(default=(), metadata=UNMASKED)
    """`("tests", index)`. The tests of one loop share it."""
    number: int = 0
    """Its place in the run's `tests`."""
    turn: int | None = None
    """Which item of its loop it is for."""
    tags: Sequence[str] = ()

    status: Status = Status.PASSED
    message: str | None = None
    flaky: bool = False
    """It failed, and passed on a retry."""
    expected_failure: str | None = None
    failed_as_expected: bool = False
    """Then it counts as skipped."""
    is_aftermath: bool = False
    """It only repeats what an earlier test or `before_all` has shown."""
    attempts: int = 0
    started_ms: float = 0.0
    duration_ms: float = 0.0
    steps: list[StepResult] = field(default_factory=list, repr=False)
    """Of every attempt, with `before_each` and `after_each`. The run's `steps` holds the same objects."""

    @property
    def went_wrong(self) -> bool:
        return self.status in _WRONG

    @property
    def last_steps(self) -> list[StepResult]:
        return [step for step in self.steps if step.test_attempt >= self.attempts]

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def conclude(self, status: Status, message: str | None) -> None:
        self.status, self.message = status, message

    def mask(self, masker: Masker) -> None:
        mask_record(self, masker)


@dataclass(slots=True)
class ServerInfo:
    key: str = field(metadata=UNMASKED)
    name: Json
    version: Json
    protocol: str = field(metadata=UNMASKED)
    transport: str = field(default="", metadata=UNMASKED)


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
    """One run of one collection."""

    collection_name: str
    file: str = field(metadata=UNMASKED)
    run_id: str = field(default_factory=new_run_id, metadata=UNMASKED)
    variant: str | None = None
    """What sets this run apart from others of the same file: its data row, its protocol revision."""
    started_at: str = field(default_factory=timestamp, metadata=UNMASKED)
    completed_at: str = field(default_factory=timestamp, metadata=UNMASKED)
    duration_ms: float = 0.0
    servers: list[ServerInfo] = field(default_factory=list)
    # On its way out, asyncio.run takes the repr of what it returns, which for large results takes seconds.
    steps: list[StepResult] = field(default_factory=list, repr=False)
    tests: list[TestResult] = field(default_factory=list, repr=False)
    """Those that were selected, as they started. Empty for a file of `steps`."""
    tests_left_out: int = 0
    problems: list[Problem] = field(default_factory=list)
    """What is wrong with the file or the run as a whole."""
    interrupted: bool = False
    pruned: Sequence[str] = ()
    """The keys of the baselines that were dropped, because they belong to no step."""
    listed: dict[str, Listed] = field(default_factory=dict, repr=False, metadata=UNMASKED)
    """By server key, and only when coverage is asked for. It is masked when that is measured."""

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
    def outcomes(self) -> list[TestResult | StepResult]:
        """What reports count: a file's steps; or its tests, and any failure that no test answers for."""
        if not self.tests:
            return list(self.steps)
        is_answered = any(test.status is Status.ERROR and not test.attempts for test in self.tests)
        outside = (step for step in self.steps if step.test is None and step.fails_run)
        return [*self.tests, *(step for step in outside if not (is_answered and step.address[:1] == ("before_all",)))]

    @property
    def exit_code(self) -> ExitCode:
        if self.interrupted:
            return ExitCode.INTERRUPTED
        codes = [step.exit_code for step in self.steps if step.fails_run]
        return max([*codes, ExitCode.INVALID if self.errors else ExitCode.PASSED])

    @property
    def status(self) -> Status:
        if self.exit_code is ExitCode.PASSED:
            ran = any(step.status is not Status.SKIPPED for step in self.outcomes)
            return Status.PASSED if ran else Status.SKIPPED
        only_failures = all(step.status is Status.FAILED for step in self.steps if step.fails_run)
        only_failures = only_failures and all(test.status is not Status.ERROR for test in self.tests)
        return Status.FAILED if only_failures and self.exit_code is ExitCode.FAILED else Status.ERROR

    def mask(self, masker: Masker) -> None:
        # A line of the file may show a credential that the masker was never told of.
        self.problems = [masked_problem(problem, masker) for problem in self.problems]
        mask_record(self, masker)


def count_statuses(steps: Iterable[StepResult | TestResult]) -> dict[str, int]:
    counts = Counter(step.status for step in steps)
    return {status.value: counts[status] for status in Status}


@dataclass(slots=True)
class Report:
    """Everything that one command ran."""

    runs: list[RunResult] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    """Those that belong to no single run."""
    coverage: "Coverage | None" = None
    seed: int | None = None
    """That of `--shuffle`."""
    tests_left_out: int = 0
    """Those of the files that did not run at all."""
    notes: list[str] = field(default_factory=list)
    """How the command was understood, where that may surprise."""

    @property
    def shortfall(self) -> str | None:
        """Why coverage fails the command."""
        return self.coverage.shortfall if self.coverage else None

    @property
    def steps(self) -> list[StepResult]:
        return [step for run in self.runs for step in run.steps]

    def all_warnings(self) -> list[Problem]:
        """Those of the command, its runs and their steps, each once."""
        of_runs = [problem for run in self.runs for problem in run.problems if problem.severity == "warning"]
        of_steps = [warning for step in self.steps for warning in step.all_warnings()]
        return list(dict.fromkeys([*self.warnings, *of_runs, *of_steps]))

    @property
    def tests(self) -> list[TestResult]:
        return [test for run in self.runs for test in run.tests]

    @property
    def outcomes(self) -> list[TestResult | StepResult]:
        return [outcome for run in self.runs for outcome in run.outcomes]

    @property
    def exit_code(self) -> ExitCode:
        return max([ExitCode.FAILED if self.shortfall else ExitCode.PASSED, *(run.exit_code for run in self.runs)])

    @property
    def status(self) -> Status:
        statuses = {Status.FAILED if self.shortfall else Status.PASSED, *(run.status for run in self.runs)}
        return next((status for status in (Status.ERROR, Status.FAILED) if status in statuses), Status.PASSED)
