"""What a front end asks of `learn`, what it is told meanwhile, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, TypeAlias

from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.learning.hints import Hints
from mcp_workbench.probe.model import Finding


@dataclass(frozen=True)
class LearnOptions:
    """Which tools may be called, and within which bounds."""

    allow_writes: bool = False
    allow: Sequence[str] = ()
    """Tools to call although they are not marked read-only, or may change what `learn` did not make."""
    deny: Sequence[str] = ()
    """Tools never to call. `*` stands for any letters."""
    allow_remote: bool = False
    hints: Hints = field(default_factory=Hints)
    seed: int = 0
    max_time: float = 120.0
    """For everything, verifying included."""
    max_calls: int = 5000
    """For exploring. Verifying calls each step about three times more."""
    timeout: float = 10.0
    """A call that is silent for this long hangs."""
    update: bool = False
    """Add to the file tests for the tools that it does not call."""


class Phase(StrEnum):
    CONNECTING = "connecting"
    EXPLORING = "exploring"
    COMPOSING = "composing"
    VERIFYING = "verifying"


class Reach(StrEnum):
    """How far `learn` got with a tool."""

    TESTED = "tested"
    UNVERIFIED = "unverified"
    """A call succeeded, but no test of it passed its replays."""
    SET_UP = "set-up"
    """It is called in `before_all`, and has no test."""
    UNREACHED = "unreached"
    SKIPPED = "skipped"
    COVERED = "covered"
    """The file that is being updated calls it already."""


class Shows(StrEnum):
    """What a test checks."""

    ANSWER = "answer"
    EFFECT = "effect"
    """The answer to a write, and then, by a read, what that changed."""
    REFUSAL = "refusal"


@dataclass
class LearnedTool:
    """How it went with one tool."""

    name: str
    reach: Reach = Reach.UNREACHED
    calls: int = 0
    last_args: JsonObject | None = None
    reason: str | None = None
    """The last error, or why it was not called."""
    hint: str | None = None
    fails_in_prose: bool = False
    """It has told of a failure without `isError`."""


@dataclass(frozen=True)
class LearnedTest:
    """A test that passed its replays."""

    name: str
    tool: str
    """What it is about."""
    data: JsonObject
    """As the file holds it."""
    shows: Shows


@dataclass(frozen=True)
class LeftOut:
    """A test that did not pass its replays."""

    name: str
    tool: str
    reason: str


@dataclass(frozen=True)
class Contradiction:
    """An annotation that the server's behaviour belies."""

    tool: str
    annotation: Literal["readOnlyHint", "idempotentHint"]
    witness: str
    """The tool whose answer shows it."""
    message: str


@dataclass
class LearnReport:
    """The result, so far or at the end. It is masked."""

    options: LearnOptions
    server: JsonObject = field(default_factory=dict)
    tools: list[LearnedTool] = field(default_factory=list)
    tests: list[LearnedTest] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    contradictions: list[Contradiction] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    secret_variables: list[str] = field(default_factory=list)
    """The environment variables that stand in the file for secrets."""
    calls: int = 0
    starts: int = 0
    seconds: float = 0.0
    ended_by: Literal["max-calls", "max-time", "interrupt", "lost-server"] | None = None
    """None if there was nothing left to try."""

    @property
    def exit_code(self) -> ExitCode:
        if self.ended_by == "interrupt":
            return ExitCode.INTERRUPTED
        if self.tests or any(tool.reach is Reach.COVERED for tool in self.tools):
            return ExitCode.PASSED
        return ExitCode.UNREACHABLE if self.ended_by == "lost-server" else ExitCode.FAILED


@dataclass(frozen=True)
class Progressed:
    """Sent before each call, and each replayed test."""

    phase: Phase
    subject: str
    """The tool or the test."""
    calls: int
    reached: int
    tools: int
    """How many may be called."""
    seconds: float


@dataclass(frozen=True)
class ToolReached:
    tool: str
    after: Sequence[str]
    """The tools that had to be called first."""


@dataclass(frozen=True)
class TestVerified:
    __test__ = False

    test: LearnedTest


LearnEvent: TypeAlias = Progressed | ToolReached | TestVerified
