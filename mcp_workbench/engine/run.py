"""One run of one collection."""

import asyncio
import contextlib
import time

from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, Step
from mcp_workbench.core.errors import Problem, WorkbenchError, has_errors, in_file_order
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.events import Listener, RunFinished, RunStarted
from mcp_workbench.engine.execution.flow import Flow
from mcp_workbench.engine.execution.pool import ServerPool, certain_servers
from mcp_workbench.engine.execution.state import Place, RunState
from mcp_workbench.engine.execution.step_runner import fail_for_violations
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import RunResult, StepResult, timestamp
from mcp_workbench.engine.servers import effective_servers
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope, secret_names
from mcp_workbench.servers.errors import UnreachableError


class Run:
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
        answers = {*options.asks, *collection.answer_kinds()}
        self._temporary = TemporaryFolder()
        self._state: RunState = RunState(
            options,
            self.result,
            listener,
            masker,
            ServerPool(effective_servers(collection, options), answers, options, masker, self.result, listener),
            Snapshots(
                collection,
                update=options.update_snapshots,
                row_label=options.row_label,
                secrets_pending=lambda: bool(self._state.secret_sources),
            ),
            options.selection.subset(collection),
            secret_names(collection),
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
            self.scope = opening_scope(self.collection, state.options, state.masker, self._temporary)
            if not has_errors(problems):
                self._settle_servers(self.scope)
        except WorkbenchError as error:
            problems += [] if has_errors(problems) else error.problems
        return [masked_problem(problem, state.masker) for problem in in_file_order(problems)]

    def _settle_servers(self, scope: Scope) -> None:
        state = self._state
        for key in certain_servers(self.collection, state.pool, state.chosen):
            if key not in state.options.connections:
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
                    if state.options.coverage:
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
        place = Place(self.collection, scope, scope, ("steps",), stop_on_failure=state.options.fail_fast)
        await Flow(state).run_steps(self.collection.steps, place)
        state.name_a_failure()
        self._report_late_violations()
        try:
            state.snapshots.save(state.masker)
            state.baselines.save(state.masker)
        except WorkbenchError as error:
            self.result.problems += error.problems

    def _report_late_violations(self) -> None:
        """There is no step left to carry them. Under --strict they get one, so that every report shows a failure."""
        state = self._state
        for key, violations in state.pool.unreported_violations().items():
            name = "after the last call" + ("" if key == DEFAULT_SERVER else f" to '{key}'")
            if state.options.strict:
                last = (len(self.collection.steps),)
                late = StepResult(name, "protocol", file=self.collection.file, order=last, warnings=violations)
                fail_for_violations(late, violations)
                state.finish(late)
            else:
                self.result.problems += [
                    Problem(state.masker.text(f"{name}: {violation}"), severity="warning") for violation in violations
                ]

    async def _read_lists(self, scope: Scope) -> None:
        """After the steps, so that asking for coverage cannot change what they see."""
        state = self._state
        timeout = state.options.timeout or self.collection.defaults.timeout
        for key in dict.fromkeys(step.server for step in self.result.steps if step.server and step.sent):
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
            self._state.emit = lambda event: None
            place = Place(self.collection, self.scope.fork(), self.scope, ("steps",))
            Flow(self._state).skip_all(self.collection.steps, place, "dry run")
        self.scope = self.scope and self.scope.before_steps(self.collection)
        return self.result
