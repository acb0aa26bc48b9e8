"""One `workbench mutate`, from the clean runs to the report."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeAlias

from mcp_workbench.collection.model import Collection
from mcp_workbench.core.errors import ExitCode, InvalidFileError, Position, Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.secrets.records import mask_record
from mcp_workbench.core.wording import worded
from mcp_workbench.engine.interception import Interceptor
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Report, RunResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.suite import Suite
from mcp_workbench.mutation.changes import Change, changes_to
from mcp_workbench.mutation.fixing import Fix
from mcp_workbench.mutation.model import Kind, MutateOptions, MutationReport, Obstacle, Survivor
from mcp_workbench.mutation.remedies import Remedies, Symptom, obstacle_to
from mcp_workbench.mutation.subjects import Subject, subjects_of
from mcp_workbench.mutation.swallowing import Swallower, is_write
from mcp_workbench.mutation.tape import Call, Tape
from mcp_workbench.mutation.trials import Trials, by_tape

_MAX_FAILURES_SHOWN = 5
_REPLAYS = 2
_SHUFFLES = 3
_INDEX = re.compile(r"\[\d+\]")

_Addition: TypeAlias = tuple[Survivor, Call, JsonObject]


class _Stopped(Exception):
    pass


class SuiteRun(Protocol):
    """One run of the suite as its files are now."""

    async def execute(self) -> Report: ...

    def stop(self) -> None: ...


class Mutator:
    """Scores a suite: it runs it twice as it is, tries each change to each answer, and finds the missing checks."""

    def __init__(
        self,
        paths: Sequence[Path],
        run_options: RunOptions,
        options: MutateOptions,
        masker: Masker,
        on_progress: Callable[[MutationReport], None] = lambda report: None,
        new_run: Callable[[RunOptions], SuiteRun] | None = None,
    ) -> None:
        """`new_run` is for a caller that loads the files in its own way."""
        self._new_run = new_run or (lambda options: Suite(paths, options, lambda _: None, masker))
        self.report = MutationReport(min_score=options.min_score)
        self.first_run: Report | None = None
        """Of the suite as it is, also if that was red."""
        self._run_options, self._options = run_options, options
        self._masker, self._on_progress = masker, on_progress
        self._trials = Trials(self._execute_file)
        self._running: SuiteRun | Run | None = None
        self._symptoms: list[list[Symptom]] = []
        """For each survivor."""
        self._noticed: set[object] = set()
        """The changes to an item of a list that were caught."""
        self._twins: dict[Tape, Tape] = {}

    def stop(self) -> None:
        """The run in flight still tears down, and no file is changed."""
        self.report.interrupted = True
        if self._running:
            self._running.stop()

    async def execute(self) -> MutationReport:
        """Raises if the suite is red, or has no answer to change."""
        try:
            await self._mutate()
        except _Stopped:
            self.report.interrupted = True
        self.report.reruns = self._trials.reruns
        mask_record(self.report, self._masker)
        return self.report

    async def _mutate(self) -> None:
        report = self.report
        first = await self._clean_run("Running the suite", "the suite is red, so nothing can be learnt by breaking it")
        second = await self._clean_run(
            "Running it again, to see what varies", "the suite passed once, and failed when it ran again"
        )
        self._twins = dict(zip(first, second, strict=True))
        subjects, report.set_up_calls = subjects_of(first, second, self._masker)
        writes = [subject for subject in subjects if self._options.deep and is_write(subject.calls[0])]
        report.total = sum(len(subject.changes) for subject in subjects) + len(writes)
        report.varying = sum(subject.varying for subject in subjects)
        if not report.total:
            hint = "It needs a step that calls a tool, reads a resource or gets a prompt, without 'ignore_errors'."
            raise WorkbenchError("the suite got no answer that could be changed", hint)
        for subject in subjects:
            await self._change_answers(subject)
        for subject in writes:
            await self._swallow(subject)
        additions = await self._lasting_checks([*first, *second])
        if self._options.fix and additions:
            await self._fix(additions)

    def _tell(self, activity: str) -> None:
        if self.report.interrupted:
            raise _Stopped
        self.report.activity = activity
        self._on_progress(self.report)

    async def _taped_run(self, activity: str, options: RunOptions) -> tuple[Report, list[Tape]]:
        self._tell(activity)
        tapes: list[Tape] = []

        def intercept(collection: Collection, options: RunOptions) -> Interceptor:
            tapes.append(Tape(collection, options))
            return tapes[-1].record

        self._running = suite = self._new_run(replace(options, intercept=intercept))
        outcome = await suite.execute()
        self._tell(activity)
        return outcome, tapes

    async def _clean_run(self, activity: str, refusal: str) -> list[Tape]:
        outcome, tapes = await self._taped_run(activity, self._run_options)
        self.first_run = self.first_run or outcome
        if outcome.exit_code:
            problems = _failures(outcome)
            runner = worded("'workbench run'", agent="run_collection")
            hint = f"Mend it first: {runner} shows each failure in full."
            is_all_said = problems and outcome is self.first_run and _never_began(outcome)
            error = InvalidFileError(problems if is_all_said else [*problems, Problem(refusal, hint)])
            error.exit_code = max(outcome.exit_code, ExitCode.INVALID)
            raise error
        return tapes

    async def _execute_file(self, collection: Collection, options: RunOptions) -> RunResult:
        self._running = run = Run(collection, options, masker=self._masker.fork())
        result = await run.execute()
        self._tell(self.report.activity)
        if result.exit_code is ExitCode.UNREACHABLE and not any(step.reply.received for step in result.steps):
            error = WorkbenchError(f"the server was lost between two runs: {result.failures[0].message}")
            error.exit_code = ExitCode.UNREACHABLE
            raise error
        return result

    async def _change_answers(self, subject: Subject) -> None:
        call = subject.calls[0]
        for change in subject.changes:
            await asyncio.sleep(0)  # Judging never waits, and must not hold up Ctrl-C.
            self._tell("Changing answers")
            if not await self._trials.is_noticed(change, subject.calls):
                self.report.survivors.append(Survivor(call.site, change.kind, change.path, change.description))
                self._symptoms.append([Symptom(one, change.make(one.answer, False), change) for one in subject.calls])
            elif _INDEX.search(change.path):
                self._noticed.add(_in_any_item(call, change))
            self.report.judged += 1

    async def _swallow(self, subject: Subject) -> None:
        self._tell("Swallowing writes")
        symptoms: list[Symptom] = []
        for tape, calls in by_tape(subject.calls):
            swallower = Swallower(tape, calls)
            result = await self._trials.live(tape, calls, swallower)
            if not swallower.was_convincing:
                self.report.total -= 1
                return
            if result.exit_code:
                self.report.judged += 1
                return
            symptoms += self._later_differences(tape, swallower.seen)
        call = subject.calls[0]
        change = f"{call.exchange.step.target} answers as before, but does nothing"
        self.report.survivors.append(Survivor(call.site, Kind.SWALLOWED, "", change))
        self._symptoms.append(symptoms)
        self.report.judged += 1

    def _later_differences(self, tape: Tape, seen: Tape) -> list[Symptom]:
        """A later read may have shown that the write was lost, with no check there to see it."""
        return [
            Symptom(call, after.answer, change)
            for key, after in seen.calls.items()
            if (call := tape.calls.get(key)) and (twin := self._twins[tape].calls.get(key))
            if call.answer.values["output"] != after.answer.values["output"]
            and call.exchange.judge(after.answer).passed
            for change in changes_to(call.answer, twin.answer, call.tool, self._masker).found
        ]

    async def _lasting_checks(self, tapes: list[Tape]) -> list[_Addition]:
        """Two runs in the same order agree on what one test leaves for the next, so those cannot be the only judges."""
        at_first = self._find_checks(tapes)
        is_shared = any(tape.has_shared_server for tape in tapes)
        if not at_first or not (is_shared or self._options.fix or self._options.replays):
            return at_first
        tapes = [*tapes, *await self._replays(is_shared)]
        tapes += await self._runs_alone([call for _, call, _ in self._find_checks(tapes)])
        additions = self._find_checks(tapes)
        for survivor, _, _ in at_first:
            if is_shared and not survivor.check:
                survivor.obstacle = Obstacle.ORDER
        self._forget_others_items()
        return additions

    async def _replays(self, is_shared: bool) -> list[Tape]:
        """More clean answers. With one run backwards, each test has run both before and after each other."""
        options = self._run_options
        runs = [options] * _REPLAYS
        if is_shared:
            runs = [options.with_tests(shuffle=None, reverse=True)]
            runs += [options.with_tests(shuffle=seed) for seed in range(_SHUFFLES)]
        return [tape for run in runs for tape in (await self._taped_run("Trying the new checks", run))[1]]

    async def _runs_alone(self, calls: Sequence[Call]) -> list[Tape]:
        """If several tests write the same thing, a test may find it in every order but one."""
        alone: list[Tape] = []
        for tape, test in dict.fromkeys((call.tape, call.key.test) for call in calls):
            if test and tape.has_shared_server:
                own = Tape(tape.collection, tape.options)
                result = await self._execute_file(tape.collection, tape.run_options(frozenset([test]), own.record))
                alone += [] if result.exit_code else [own]
        return alone

    def _forget_others_items(self) -> None:
        """A list item that another test left is no gap, if the step notices the same change to its own item."""
        report, kept = self.report, []
        for survivor, symptoms in zip(report.survivors, self._symptoms, strict=True):
            is_of_order = survivor.obstacle is Obstacle.ORDER and survivor.kind is not Kind.SWALLOWED
            if is_of_order and _in_any_item(symptoms[0].call, symptoms[0].change) in self._noticed:
                report.total, report.judged, report.varying = report.total - 1, report.judged - 1, report.varying + 1
            else:
                kept.append((survivor, symptoms))
        report.survivors, self._symptoms = [survivor for survivor, _ in kept], [symptoms for _, symptoms in kept]

    def _find_checks(self, tapes: Sequence[Tape]) -> list[_Addition]:
        remedies, additions = Remedies(tapes, self._masker), []
        for survivor, symptoms in zip(self.report.survivors, self._symptoms, strict=True):
            survivor.check = survivor.check_site = None
            for symptom in symptoms:
                if check := remedies.check_for(symptom):
                    survivor.check, survivor.check_site = check, symptom.call.site
                    additions.append((survivor, symptom.call, check))
                    break
                survivor.obstacle = obstacle_to(symptom)
        return additions

    async def _fix(self, additions: list[_Addition]) -> None:
        report, fix = self.report, Fix([(call, check) for _, call, check in additions])
        report.warnings += fix.warnings
        if not fix.added:
            return
        fix.save()
        try:
            outcome, _ = await self._taped_run("Running the suite with its new checks", self._run_options)
        except BaseException:
            fix.undo()
            raise
        if outcome.exit_code:
            fix.undo()
            message = (
                f"the new checks were taken out again, since the suite then failed: {_failures(outcome)[0].message}"
            )
            report.warnings.append(Problem(message, "A value varies only now and then. Try again.", severity="warning"))
            return
        report.fixed = [survivor for survivor, call, _ in additions if call.written_at in fix.added]
        done = set(map(id, report.fixed))
        report.survivors = [survivor for survivor in report.survivors if id(survivor) not in done]
        sites = (site for one in (*report.survivors, *report.fixed) for site in (one.site, one.check_site) if site)
        for site in sites:
            site.line = fix.lines.get((site.file, site.line), site.line)
        report.checks_added = sum(map(len, fix.added.values()))


def _never_began(outcome: Report) -> bool:
    """Whether a file, the selection or a server's start is at fault, and not a test."""
    return outcome.exit_code is not ExitCode.FAILED and not any(step.reply.received for step in outcome.steps)


def _in_any_item(call: Call, change: Change) -> object:
    return call, change.kind, _INDEX.sub("[*]", change.path)


def _failures(outcome: Report) -> list[Problem]:
    problems = [problem for run in outcome.runs for problem in run.errors]
    for step in (step for run in outcome.runs for step in run.failures):
        problems.append(Problem(f"{step.name}: {step.message}", step.hint, Position(step.file, step.line or 1)))
    return problems[:_MAX_FAILURES_SHOWN]
