"""What a front end asks of a probe, and what comes of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from mcp_workbench.core.codes import NEVER_FAILING
from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.hosts.model import Host
from mcp_workbench.probe.cases import Case
from mcp_workbench.probe.faults import Fault


@dataclass(frozen=True)
class ProbeOptions:
    """Which tools a probe may call, and within which bounds."""

    seed: int = 0
    max_calls: int = 2000
    max_time: float = 120.0
    timeout: float = 5.0
    """A call that is silent for this long hangs."""
    allow: Sequence[str] = ()
    """Tools to call although they are not marked read-only."""
    only: Sequence[str] = ()
    allow_remote: bool = False
    hosts: Sequence[Host] = ()
    """Each result is held against these."""
    strict: bool = False
    """Warnings fail the probe."""


@dataclass
class Finding:
    """A fault that was found, with the tool and the case that show it. The fault is masked."""

    tool: str
    case: Case
    fault: Fault
    reproduced: bool = False
    after: Sequence[tuple[str, JsonObject]] = ()
    """The calls that must go before it, when it does not show on a fresh server."""
    questions: frozenset[str] = frozenset()
    beside: Sequence[tuple[str, JsonObject]] = ()
    """The calls that must be made at the same time."""
    cancelled_after: float | None = None
    """In seconds, if the call must be cancelled."""


@dataclass
class ProbedTool:
    """What was done with one tool, or why it was skipped."""

    name: str
    calls: Counter[str] = field(default_factory=Counter)
    """By the kind of case."""
    succeeded: int = 0
    skipped: str | None = None
    """Why it was not called."""
    notes: list[str] = field(default_factory=list)


@dataclass
class ProbeReport:
    """The result of a probe, so far or at its end."""

    options: ProbeOptions
    server: JsonObject = field(default_factory=dict)
    tools: list[ProbedTool] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    restarts: int = 0
    seconds: float = 0.0
    activity: str = "connecting"
    ended_by: Literal["max-calls", "max-time", "interrupt", "lost-server"] | None = None
    """None if every case was tried."""

    @property
    def calls(self) -> int:
        return sum(tool.calls.total() for tool in self.tools)

    @property
    def exit_code(self) -> ExitCode:
        if self.ended_by == "interrupt":
            return ExitCode.INTERRUPTED
        if self.findings:
            return ExitCode.FAILED
        if self.ended_by == "lost-server":
            return ExitCode.UNREACHABLE
        if self.options.strict and any(warning.code not in NEVER_FAILING for warning in self.warnings):
            return ExitCode.FAILED
        return ExitCode.PASSED if self.calls else ExitCode.INVALID
