"""Calls that are sound one by one, made as hosts make them: at the same time, and cancelled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import one_line
from mcp_workbench.probe.cases import Case, CaseKind
from mcp_workbench.probe.faults import Fault, FaultKind
from mcp_workbench.probe.model import Finding, ProbedTool, ProbeReport
from mcp_workbench.probe.probed_server import CallOutcome, ProbedServer

AT_ONCE = 4

_WITHOUT_ANSWER = (FaultKind.CRASH, FaultKind.HANG, FaultKind.MALFORMED_ANSWER)
_RACE_REPEATS = 3


class Sample(NamedTuple):
    """A call that showed no fault when it was made alone."""

    definition: JsonObject
    record: ProbedTool
    case: Case
    alone: CallOutcome


Spend: TypeAlias = Callable[[ProbedTool, CaseKind, str], None]
"""Counts a call of some kind, and says what is being done. It raises when no call is left."""


class _Trial(NamedTuple):
    samples: Sequence[Sample]
    cancel_after: float | None = None
    """Without it, the calls overlap."""

    @property
    def kind(self) -> CaseKind:
        return "overlapping" if self.cancel_after is None else "cancelled"


class TimingProbe:
    """The part of a probe that overlaps and cancels calls. What it finds goes into the report."""

    def __init__(self, subject: ProbedServer, report: ProbeReport, spend: Spend) -> None:
        self._subject, self._report, self._spend = subject, report, spend
        self._warned: set[str] = set()

    async def overlap(self, tools: Sequence[Sequence[Sample]]) -> None:
        """Each tool with itself, then with others. Such a bug is mostly the whole server's, so the first ends it."""
        own = [[samples[index % len(samples)] for index in range(AT_ONCE)] for samples in tools]
        mixed = [[samples[0] for samples in tools[start : start + AT_ONCE]] for start in range(0, len(tools), AT_ONCE)]
        for samples in (*own, *(group for group in mixed if len(group) > 1)):
            if await self._finds_bug(_Trial(samples)):
                samples[0].record.notes.append("no further calls were overlapped, in any tool")
                return

    async def cancel(self, tools: Sequence[Sequence[Sample]]) -> None:
        """Each tool as soon as it is called, and halfway through."""
        for first, *_ in tools:
            sample = first._replace(alone=await self._alone(first))  # A first call is often slower than the rest.
            for after in () if sample.alone.fault else (0, sample.alone.seconds / 2):
                if await self._finds_bug(_Trial([sample], after)):
                    sample.record.notes.append("no further calls were cancelled, in any tool")
                    return

    async def _finds_bug(self, trial: _Trial) -> bool:
        if (fault := await self._fault_in(trial)) is None:
            return False
        findings, (first, *others) = self._report.findings, trial.samples
        names = {sample.record.name for sample in trial.samples}
        finding = Finding(first.record.name, replace(first.case, kind=trial.kind), fault)
        finding.beside = [(sample.definition["name"], sample.case.args) for sample in others]
        finding.cancelled_after = trial.cancel_after
        # A crash counts even if it cannot be repeated, unless these tools are known to crash anyway.
        is_known = any(each.tool in names and each.fault.kind is fault.kind for each in findings)
        if is_sure := fault.kind is FaultKind.CRASH and not is_known:
            findings.append(finding)
        if await self._fails_in_turn(trial, fault):
            if is_sure:
                finding.reproduced, finding.case = True, first.case
                finding.after, finding.beside, finding.cancelled_after = self._lead_up(trial), (), None
            return False
        for _ in range(_RACE_REPEATS if fault.kind in (FaultKind.CRASH, FaultKind.MALFORMED_ANSWER) else 1):
            if (again := await self._fault_in(trial)) and again.kind is fault.kind:
                finding.reproduced = True
                findings += [] if is_sure else [finding]
                return True
        return is_sure

    async def _fails_in_turn(self, trial: _Trial, fault: Fault) -> bool:
        """Whether the same calls fail a fresh server one after another, so that timing is not the cause."""
        await self._subject.close(politely=False)
        for sample in (*trial.samples, trial.samples[0]):
            if (seen := (await self._alone(sample)).fault) and seen.kind is fault.kind:
                return True
        return False

    def _lead_up(self, trial: _Trial) -> list[tuple[str, JsonObject]]:
        return [(sample.definition["name"], sample.case.args) for sample in trial.samples]

    async def _alone(self, sample: Sample) -> CallOutcome:
        await self._subject.connection()
        self._spend(sample.record, sample.case.kind, "repeating")
        outcome = await self._subject.call(sample.definition, sample.case)
        sample.record.succeeded += outcome.succeeded
        return outcome

    async def _fault_in(self, trial: _Trial) -> Fault | None:
        await self._subject.connection()
        first, seconds = trial.samples[0], sum(sample.alone.seconds for sample in trial.samples)
        if trial.cancel_after is not None:
            for kind in (trial.kind, first.case.kind):
                self._spend(first.record, kind, "cancelling")
            outcome = await self._subject.call_after_cancelling(
                first.definition, first.case, trial.cancel_after, seconds
            )
            first.record.succeeded += outcome.succeeded
            return outcome.fault
        for sample in trial.samples:
            self._spend(sample.record, trial.kind, "overlapping")
        outcomes = await self._subject.call_together([(it.definition, it.case) for it in trial.samples], seconds)
        for sample, outcome in zip(trial.samples, outcomes, strict=True):
            sample.record.succeeded += outcome.succeeded
        faults = [outcome.fault for outcome in outcomes if outcome.fault and outcome.fault.kind in _WITHOUT_ANSWER]
        if faults:
            return min(faults, key=lambda fault: _WITHOUT_ANSWER.index(fault.kind))
        for sample, outcome in zip(trial.samples, outcomes, strict=True):
            await self._compare(sample, outcome, trial.samples)
        return None

    async def _compare(self, sample: Sample, outcome: CallOutcome, samples: Sequence[Sample]) -> None:
        """A server may be refusing the load, and answers may vary by themselves, so these only warn."""
        name, own = sample.record.name, sample.alone.text
        if name in self._warned or not sample.alone.succeeded:
            return
        if outcome.fault:
            trouble = f"fails: {one_line(outcome.fault.evidence or outcome.fault.message, 160)}"
        elif is_read_only(sample.definition) and outcome.text != own and outcome.succeeded:
            if not any(outcome.text == other.alone.text for other in samples):
                return
            trouble = "gets the answer of another call"
        else:
            return
        for _ in range(_RACE_REPEATS):
            again = await self._alone(sample)
            if not again.succeeded or (again.text != own and not outcome.fault):
                return
        self._warned.add(name)
        message = f"when calls overlap, a call of '{name}' that succeeds alone {trouble}"
        hint = "Keep each call's state in the call, or guard what calls share with a lock: hosts make them in parallel."
        self._report.warnings.append(Problem.warning(WarningCode.UNSAFE_OVERLAP, message, hint))
