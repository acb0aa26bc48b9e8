"""One run of one collection."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from mcp_workbench.client.frame_queue import holding
from mcp_workbench.client.library_logs import awaiting_secrets
from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.model import DEFAULT_SERVER, FIXTURES, Collection, Step
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError, has_errors, in_file_order
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.core.text import listing, plural
from mcp_workbench.engine.assertions.baseline_file import BaselineFile
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.cases import Case, all_cases, chosen_cases, chosen_steps
from mcp_workbench.engine.events import Listener, RunFinished, RunStarted, masking
from mcp_workbench.engine.execution.file_flow import LAST, FileFlow
from mcp_workbench.engine.execution.flow import Skip
from mcp_workbench.engine.execution.pool import ServerPool, certain_servers
from mcp_workbench.engine.execution.state import RunState
from mcp_workbench.engine.execution.verdicts import fail_for_warnings, failing
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Cause, Listed, RunResult, Status, StepResult, timestamp
from mcp_workbench.engine.servers import effective_servers
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope, secret_names
from mcp_workbench.servers.errors import UnreachableError

if TYPE_CHECKING:
    from mcp_workbench.engine.execution.head_start import HeadStart
    from mcp_workbench.engine.planning.early_starts import EarlyStarts
    from mcp_workbench.engine.planning.foresight import Foresight


class Run:
    """One run of one collection: it checks the file, runs its tests, closes its servers and gives a `RunResult`."""

    def __init__(
        self,
        collection: Collection,
        options: RunOptions,
        listener: Listener = lambda event: None,
        masker: Masker | None = None,
        slots: asyncio.Semaphore | None = None,
        baselines: BaselineFile | None = None,
    ) -> None:
        """Where there are several runs they share `slots`, the jobs that isolated tests may take, and `baselines`."""
        self.collection = collection
        self.cases = chosen_cases(collection, options)
        self._slots = slots or asyncio.Semaphore(options.suite.jobs - 1)
        self._late: dict[str, list[Problem]] = {}
        """By server: breaches of the protocol after the last call of an isolated test."""
        self.result = RunResult(collection.name, collection.file, variant=options.variant)
        if not options.selection.is_everything:
            self.result.tests_left_out = len(all_cases(collection, options.inputs)) - len(self.cases)
        self.scope: Scope | None = None
        """Unmasked, for a front end that builds on what the run saw."""
        masker = Masker() if masker is None else masker
        answers = {*options.asking.kinds, *collection.answer_kinds()}
        self._temporary = TemporaryFolder()
        self._early: EarlyStarts | None = None
        emit = masking(listener, lambda: masker)
        pool = ServerPool(
            effective_servers(collection, options.servers), answers, options.servers, masker, self.result, emit
        )
        snapshots = Snapshots(collection, options, lambda: bool(self._state.secret_sources), baselines)
        chosen = chosen_steps(collection, options)
        self._state: RunState = RunState(
            options, self.result, emit, masker, pool, snapshots, chosen, secret_names(collection)
        )
        self._state.interceptor = options.intercept(collection, options) if options.intercept else None

    @property
    def chosen(self) -> set[Step] | None:
        return self._state.chosen

    def stop(self) -> None:
        """Cancel what is in flight. Tear-down and `always` steps still run, and `execute` returns as usual."""
        self._state.interrupt()

    def check(self) -> list[Problem]:
        """Everything that would keep the run from starting, and warnings."""
        state = self._state
        problems = lint(self.collection, state.options, for_run=True, chosen=state.chosen)
        problems += [] if has_errors(problems) else [case.problem for case in self.cases if case.problem]
        try:
            self.scope = opening_scope(self.collection, state.options.inputs, state.masker, self._temporary)
            if not has_errors(problems):
                self._settle_servers(self.scope)
        except WorkbenchError as error:
            problems += [] if has_errors(problems) else error.problems
        return [masked_problem(problem, state.masker) for problem in in_file_order(problems)]

    def _settle_servers(self, scope: Scope) -> None:
        state = self._state
        for key in certain_servers(self.collection, state.pool, state.chosen):
            if key not in state.options.servers.connections:
                with contextlib.suppress(UnreachableError):  # The first step to need it reports this.
                    state.pool.settle(key, scope)

    @cached_property
    def foresight(self) -> "Foresight":
        from mcp_workbench.engine.planning.foresight import Foresight

        return Foresight(self.collection, self._state.options, self.cases)

    def _turn(self, case: Case | None = None) -> "contextlib.AbstractAsyncContextManager[HeadStart | None]":
        return self._early.turn(self.foresight.name_of(case)) if self._early else contextlib.nullcontext()

    async def execute(self, asked: AsyncIterator[Case] | None = None, early: "EarlyStarts | None" = None) -> RunResult:
        """`asked` gives the tests to run, out of `cases`, when the caller wants each. `early` expects this run."""
        self._early = early
        async with self._turn() as head_start:
            if head_start:
                self._state.pool.head_start, self._temporary = head_start, head_start.temporary
            return await self._execute(asked)

    async def _execute(self, asked: AsyncIterator[Case] | None) -> RunResult:
        state, result = self._state, self.result
        result.started_at, state.started = timestamp(), time.perf_counter()
        with self._temporary, holding(state.options.servers.frames, state.masker):
            result.problems += self.check()
            result.mask(state.masker)
            state.secret_sources = state.steps_that_set_secrets(self.collection)
            known_secrets = len(state.masker)
            state.emit(RunStarted(result, bool(state.secret_sources), self.collection, state.chosen, self.cases))
            try:
                if self.scope and not has_errors(result.problems):
                    with awaiting_secrets() if state.secret_sources else contextlib.nullcontext():
                        await self._run_steps(self.scope, asked)
            finally:
                result.duration_ms = (time.perf_counter() - state.started) * 1000
                await state.pool.close()
        result.steps.sort(key=lambda step: step.order)
        result.completed_at = timestamp()
        if len(state.masker) != known_secrets or result.pruned:
            result.mask(state.masker)
        state.emit(RunFinished(result))
        return result

    async def _run_steps(self, scope: Scope, asked: AsyncIterator[Case] | None) -> None:
        state = self._state
        flow = FileFlow(self.collection, self.cases, state, scope)
        flow.before_closing, flow.turn_of = self._last_look, self._turn
        await (flow.run(self._slots) if asked is None else flow.run_as_asked(asked))
        self.scope = flow.last_scope
        state.name_a_failure()
        unowned, self.result.pruned = state.snapshots.survey(self.result)
        self._warn(unowned)
        self._report_late_warnings()
        try:
            state.snapshots.save(state.masker)
            state.baselines.save(state.masker)
        except WorkbenchError as error:
            self.result.problems, self.result.pruned = self.result.problems + list(error.problems), ()
        await self._read_lists(state, scope, self.result.steps)

    async def _last_look(self, state: RunState, scope: Scope, steps: list[StepResult]) -> None:
        self._keep_late_violations(state.pool)
        await self._read_lists(state, scope, steps)

    def _keep_late_violations(self, pool: ServerPool) -> None:
        for key, found in pool.unreported_violations().items():
            self._late[key] = list(dict.fromkeys([*self._late.get(key, ()), *found]))

    def _report_late_warnings(self) -> None:
        """There is no step left to carry them. Under --strict they get one, so that every report shows a failure."""
        state, collection = self._state, self.collection
        late: list[tuple[str, list[Problem]]] = []
        self._keep_late_violations(state.pool)
        for key, violations in self._late.items():
            name = "after the last call" + ("" if key == DEFAULT_SERVER else f" to '{key}'")
            late += [(name, violations)] if without_allowed(violations, collection) else []
        is_meant = self.cases and all(case.test.skip for case in self.cases)
        tested = [step for step in self.result.steps if not (step.address[:1] and step.address[0] in FIXTURES)]
        if not (is_meant or self.result.exit_code) and tested and all(step.status is Status.SKIPPED for step in tested):
            unit = "test" if self.cases else "step"
            hint = f"Each {unit} says why it was skipped. Check the variables that their 'when' looks at."
            message, at = f"every {unit} was skipped, so nothing was tested", collection.origin.position()
            self._warn([Problem.warning(WarningCode.NOTHING_TESTED, message, hint, at)])
        if not state.options.policy.strict:
            self._warn([replace(item, message=f"{name}: {item.message}") for name, found in late for item in found])
            return
        last = (LAST,)
        for name, violations in late:
            result = StepResult(name, "protocol", file=collection.file, order=last, warnings=violations)
            fail_for_warnings(result)
            state.finish(result)
        if warnings := failing(self.result.problems):
            result = StepResult("no warnings", "warnings", file=collection.file, order=last)
            codes = listing(dict.fromkeys(str(warning.code) for warning in warnings))
            message = f"--strict fails the run for {plural(len(warnings), 'warning')}: {codes}"
            hint = "Mend what each says, or name its code under 'allow_warnings'."
            result.conclude(Status.FAILED, Cause.WARNING, message, hint)
            state.finish(result)

    def _warn(self, warnings: list[Problem]) -> None:
        wanted = without_allowed(warnings, self.collection)
        self.result.problems += [masked_problem(warning, self._state.masker) for warning in wanted]

    async def _read_lists(self, state: RunState, scope: Scope, steps: list[StepResult]) -> None:
        """After the steps, so that asking for coverage cannot change what they see."""
        if not state.options.coverage.measure:
            return
        timeout = state.options.policy.timeout or self.collection.defaults.timeout
        used = dict.fromkeys(step.request.server for step in steps if step.request.server and step.request.sent)
        for key in filter(state.pool.is_open, used):
            reading = asyncio.create_task(state.pool.listed(key, scope, timeout))
            state.interruptible.add(reading)
            if self.result.interrupted:
                reading.cancel()
            await asyncio.wait([reading])
            state.interruptible.discard(reading)
            if not reading.cancelled():
                self._keep_list(key, reading.result())

    def _keep_list(self, key: str, listed: Listed) -> None:
        """Each isolated test's server may have offered other things."""
        kept = self.result.listed.setdefault(key, listed)
        for kind, items in listed.catalog.items.items() if kept is not listed else ():
            known = kept.catalog.items.setdefault(kind, [])
            known += [item for item in items if item not in known]

    def rehearse(self) -> RunResult:
        """Check everything and start nothing. Every step is skipped."""
        with self._temporary:
            self.result.problems += self.check()
            self.result.mask(self._state.masker)
        if self.scope and not has_errors(self.result.problems):
            self._state.emit = masking(lambda event: None, lambda: self._state.masker)
            FileFlow(self.collection, self.cases, self._state, self.scope.fork()).skip_everything(Skip("dry run"))
        self.scope = self.scope and self.scope.before_steps(self.collection)
        return self.result
