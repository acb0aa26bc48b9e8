"""One run of one collection."""

import asyncio
import contextlib
import time
from dataclasses import replace

from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, Step
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError, has_errors, in_file_order
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.core.text import listing, plural
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.events import Listener, RunFinished, RunStarted, masking
from mcp_workbench.engine.execution.flow import Flow, Skip
from mcp_workbench.engine.execution.pool import ServerPool, certain_servers
from mcp_workbench.engine.execution.state import Place, RunState
from mcp_workbench.engine.execution.verdicts import fail_for_warnings, failing
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Cause, RunResult, Status, StepResult, timestamp
from mcp_workbench.engine.servers import effective_servers
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope, secret_names
from mcp_workbench.servers.errors import UnreachableError


class Run:
    """One run of one collection: it checks the file, runs its steps, closes its servers and gives a `RunResult`."""

    def __init__(
        self,
        collection: Collection,
        options: RunOptions,
        listener: Listener = lambda event: None,
        masker: Masker | None = None,
    ) -> None:
        self.collection = collection
        self.result = RunResult(collection.name, collection.file, variant=options.variant)
        self.scope: Scope | None = None
        """Unmasked, for a front end that builds on what the run saw."""
        masker = Masker() if masker is None else masker
        answers = {*options.asking.kinds, *collection.answer_kinds()}
        self._temporary = TemporaryFolder()
        emit = masking(listener, lambda: masker)
        pool = ServerPool(
            effective_servers(collection, options.servers), answers, options.servers, masker, self.result, emit
        )
        snapshots = Snapshots(collection, options.snapshots, lambda: bool(self._state.secret_sources))
        chosen = options.selection.subset(collection)
        self._state: RunState = RunState(
            options, self.result, emit, masker, pool, snapshots, chosen, secret_names(collection)
        )

    @property
    def chosen(self) -> set[Step] | None:
        return self._state.chosen

    def stop(self) -> None:
        """Cancel what is in flight. `always` steps still run, and `execute` returns as usual."""
        self._state.interrupt()

    def check(self) -> list[Problem]:
        """Everything that would keep the run from starting, and warnings."""
        state = self._state
        problems = lint(self.collection, state.options, for_run=True, chosen=state.chosen)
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

    async def execute(self) -> RunResult:
        state, result = self._state, self.result
        result.started_at, state.started = timestamp(), time.perf_counter()
        with self._temporary:
            result.problems += self.check()
            result.mask(state.masker)
            state.secret_sources = state.steps_that_set_secrets(self.collection)
            known_secrets = len(state.masker)
            state.emit(RunStarted(result, bool(state.secret_sources), self.collection, state.chosen))
            try:
                if self.scope and not has_errors(result.problems):
                    await self._run_steps(self.scope)
                    if state.options.coverage.measure:
                        await self._read_lists(self.scope)
            finally:
                result.duration_ms = (time.perf_counter() - state.started) * 1000
                await state.pool.close()
        result.steps.sort(key=lambda step: step.order)
        result.completed_at = timestamp()
        if len(state.masker) != known_secrets:
            result.mask(state.masker)
        state.emit(RunFinished(result))
        return result

    async def _run_steps(self, scope: Scope) -> None:
        state = self._state
        place = Place(self.collection, scope, scope, ("steps",), stop_on_failure=state.options.policy.fail_fast)
        await Flow(state).run_steps(self.collection.steps, place)
        state.name_a_failure()
        self._report_late_warnings()
        try:
            state.snapshots.save(state.masker)
            state.baselines.save(state.masker)
        except WorkbenchError as error:
            self.result.problems += error.problems

    def _report_late_warnings(self) -> None:
        """There is no step left to carry them. Under --strict they get one, so that every report shows a failure."""
        state, collection = self._state, self.collection
        late: list[tuple[str, list[Problem]]] = []
        for key, violations in state.pool.unreported_violations().items():
            name = "after the last call" + ("" if key == DEFAULT_SERVER else f" to '{key}'")
            late += [(name, violations)] if without_allowed(violations, collection) else []
        if not self.result.interrupted and all(step.status is Status.SKIPPED for step in self.result.steps):
            hint = "Each step says why it was skipped. Check the variables that their 'when' looks at."
            message, at = "every step was skipped, so nothing was tested", collection.origin.position()
            self._warn([Problem.warning(WarningCode.NOTHING_TESTED, message, hint, at)])
        if not state.options.policy.strict:
            self._warn([replace(item, message=f"{name}: {item.message}") for name, found in late for item in found])
            return
        last = (len(collection.steps),)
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

    async def _read_lists(self, scope: Scope) -> None:
        """After the steps, so that asking for coverage cannot change what they see."""
        state = self._state
        timeout = state.options.policy.timeout or self.collection.defaults.timeout
        for key in dict.fromkeys(
            step.request.server for step in self.result.steps if step.request.server and step.request.sent
        ):
            reading = asyncio.create_task(state.pool.listed(key, scope, timeout))
            state.interruptible.add(reading)
            if self.result.interrupted:
                reading.cancel()
            await asyncio.wait([reading])
            state.interruptible.discard(reading)
            if not reading.cancelled():
                self.result.listed[key] = reading.result()

    def rehearse(self) -> RunResult:
        """Check everything and start nothing. Every step is skipped."""
        with self._temporary:
            self.result.problems += self.check()
            self.result.mask(self._state.masker)
        if self.scope and not has_errors(self.result.problems):
            self._state.emit = masking(lambda event: None, lambda: self._state.masker)
            place = Place(self.collection, self.scope.fork(), self.scope, ("steps",))
            Flow(self._state).skip_all(self.collection.steps, place, Skip("dry run"))
        self.scope = self.scope and self.scope.before_steps(self.collection)
        return self.result
