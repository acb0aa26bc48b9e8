"""The order in which a file runs: its set-up, its tests or its steps, and its tear-down."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_workbench.collection.model import Collection, Isolation, Step, walk
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import as_object, to_json
from mcp_workbench.engine.cases import Case
from mcp_workbench.engine.events import FailuresRescued, TestFinished, TestRetrying, TestStarted
from mcp_workbench.engine.execution.case_scopes import in_own_folder, names_set_by, waiting_for_set_up
from mcp_workbench.engine.execution.case_verdicts import Attempt, Repeats, failures
from mcp_workbench.engine.execution.flow import INTERRUPTED, Flow, Skip
from mcp_workbench.engine.execution.secret_learning import SecretsFromSetUp
from mcp_workbench.engine.execution.state import Place, RunState
from mcp_workbench.engine.execution.verdicts import record_error
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.scope import Absent, Scope
from mcp_workbench.engine.results import Cause, Status, StepResult, TestResult
from mcp_workbench.engine.variables import TemporaryFolder

if TYPE_CHECKING:
    from mcp_workbench.engine.execution.head_start import HeadStart
LAST = 1 << 30
"""Sorts after every step and every test."""

_FIXTURE_ORDER = {"before_all": -2, "before_each": -1, "after_each": LAST - 2, "after_all": LAST - 1}


class FileFlow:
    """Runs one file's fixtures around its tests, or around its steps. `Flow` runs each list of steps."""

    def __init__(self, collection: Collection, cases: Sequence[Case], state: RunState, scope: Scope) -> None:
        self._collection, self._cases, self._state = collection, cases, state
        self._scope, self._opening = scope, scope.fork() if cases or collection.fixtures else scope
        self._shared = self._opening
        """What there was after `before_all`."""
        self._top = Place(collection, scope, scope)
        self._is_set_up = False
        self._blocker: StepResult | None = None
        """The step of `before_all` that failed."""
        self._first_failure: TestResult | None = None
        self._repeats = Repeats()
        self._cases_left = Counter(case.test for case in cases)
        self._from_set_up = SecretsFromSetUp(collection, state.secret_names)
        self._set_by_tests = names_set_by(collection.tests if collection.fixtures.get("after_each") else ())
        self.before_closing: Callable[[RunState, Scope, list[StepResult]], Awaitable[None]] | None = None
        """Gets a last look at the servers of an isolated test."""
        self.turn_of: Callable[[Case], contextlib.AbstractAsyncContextManager[HeadStart | None]]
        """Lasts as long as an isolated test, and gives what was started for it."""
        self.turn_of = lambda case: contextlib.nullcontext()
        self.last_scope = scope
        """That of the test that ended last."""

    async def run(self, slots: asyncio.Semaphore | None = None) -> None:
        """Isolated tests run side by side, on as many of the `slots` as they can get besides the run's own."""
        await self.set_up()
        await self.run_body(slots)
        await self.tear_down()

    async def run_as_asked(self, asked: AsyncIterator[Case]) -> None:
        await self.set_up()
        async for case in asked:
            await self._run_case(len(self._state.result.tests), case)
        await self.tear_down()

    def carry_on_from(self, earlier: "FileFlow") -> None:
        """In place of `set_up`: take what an earlier flow's `before_all` captured."""
        self._scope.absorb(earlier._shared, earlier._opening)
        self._is_set_up = True

    @property
    def is_blocked(self) -> bool:
        return self._blocker is not None

    async def set_up(self) -> None:
        is_needed = not self._collection.tests or any(not case.test.skip for case in self._cases)
        if is_needed and not self._state.result.interrupted:
            self._is_set_up = True
            self._blocker = next(iter(failures(await self._fixture("before_all", self._state, self._top))), None)
            self._shared = self._scope.fork() if self._collection.fixtures else self._opening

    async def tear_down(self) -> None:
        if self._is_set_up:
            await self._fixture("after_all", self._state, self._top)

    async def run_body(self, slots: asyncio.Semaphore | None = None) -> None:
        tests, fixtures = self._collection.tests, self._collection.fixtures
        self._capturing_done(step for test in tests if test not in self._cases_left for step in test.steps)
        await (self._run_cases(slots) if tests else self._run_steps())
        self._capturing_done([*fixtures.get("before_each", ()), *fixtures.get("after_each", ())])

    async def _run_cases(self, slots: asyncio.Semaphore | None) -> None:
        waiting = iter(enumerate(self._cases))
        idle: set[asyncio.Task[None]] = set()

        async def work() -> None:
            for number, case in waiting:
                await asyncio.sleep(0)  # Tests that never wait must not hold up Ctrl-C.
                await self._run_case(number, case)

        async def help_out(slots: asyncio.Semaphore) -> None:
            async with slots:
                idle.discard(asyncio.current_task())
                await work()

        count = min(self._state.options.suite.jobs, len(self._cases)) if self._may_overlap() else 1
        helpers = [asyncio.create_task(help_out(slots)) for _ in range(count - 1)] if slots else []
        idle.update(helpers)
        try:
            await work()
            await asyncio.gather(*(helper for helper in helpers if helper not in idle))
        finally:  # After a fault in one, the others must still close their servers.
            for helper in helpers:
                helper.cancel()
            await asyncio.gather(*helpers, return_exceptions=True)

    def skip_everything(self, skip: Skip) -> None:
        flow, top = Flow(self._state), self._top
        for name in ("before_all", "before_each"):
            flow.skip_all(self._collection.fixtures.get(name, ()), top.enter(name, order=_FIXTURE_ORDER[name]), skip)
        flow.skip_all(self._collection.steps, top._replace(address=("steps",)), skip)
        for number, case in enumerate(self._cases):
            test = self._start(number, case)
            self._skip(case, test, skip)
            self._finish(test)
        for name in ("after_each", "after_all"):
            flow.skip_all(self._collection.fixtures.get(name, ()), top.enter(name, order=_FIXTURE_ORDER[name]), skip)

    def _may_overlap(self) -> bool:
        """Two copies of a server that listens on a fixed port would answer for each other."""
        settings = [as_object(spec.settings) for spec in self._state.pool.specs.values()]
        is_fixed = any("command" in keys and "url" in keys and "$port" not in to_json(keys) for keys in settings)
        return self._collection.isolation is Isolation.TEST and not is_fixed

    async def _run_steps(self) -> None:
        state, flow = self._state, Flow(self._state)
        place = self._top._replace(address=("steps",), stop_on_failure=state.options.policy.fail_fast)
        is_begun = self._is_set_up and not self._blocker and not state.result.interrupted
        failed = failures(await self._fixture("before_each", state, self._top)) if is_begun else []
        if self._blocker or failed:
            flow.skip_all(self._collection.steps, place, _after_failed("before_each" if failed else "before_all"))
        else:
            await flow.run_steps(self._collection.steps, place)
        if is_begun:
            await self._fixture("after_each", state, self._top)

    async def _fixture(self, name: str, state: RunState, place: Place) -> list[StepResult]:
        if not (steps := self._collection.fixtures.get(name)):
            return []
        is_set_up = name.startswith("before")
        place = place._replace(stop_on_failure=is_set_up, cleaning_up=not is_set_up)
        with place.scope.moved_to(self._collection.writer_of(name).folder):
            results = await Flow(state).run_steps(steps, place.enter(name, order=_FIXTURE_ORDER[name]))
        if is_set_up:
            state.masker.add(self._from_set_up.secrets(place.scope))
        return results

    def _start(self, number: int, case: Case) -> TestResult:
        collection, state = self._collection, self._state
        test = TestResult(case.name, collection.file, case.test.origin.line, case.address, number, case.turn)
        test.tags, test.expected_failure = sorted(collection.tags_of(case.test)), case.test.expected_failure
        test.started_ms = (time.perf_counter() - state.started) * 1000
        state.result.tests.append(test)
        state.emit(TestStarted(state.result, test))
        return test

    def _finish(self, test: TestResult) -> None:
        test.steps.sort(key=lambda step: step.order)
        if test.attempts:
            test.duration_ms = (time.perf_counter() - self._state.started) * 1000 - test.started_ms
        if test.went_wrong:
            self._first_failure = self._first_failure or test
        self._state.emit(TestFinished(self._state.result, test))

    def _skip(self, case: Case, test: TestResult, skip: Skip) -> None:
        place = Place(self._collection, self._scope.fork(), self._scope, (*case.address, "steps"), (test.number,))
        test.steps = Flow(self._state).skip_all(case.test.steps, place._replace(test=test.number), skip)
        test.conclude(Status.SKIPPED, skip.reason)
        test.is_aftermath = skip.is_aftermath

    def _reason_to_skip(self, case: Case) -> Skip | None:
        if case.test.skip:
            return Skip(case.test.skip)
        if case.test.loop is not None and case.turn is None:
            return Skip("the loop has no items")
        if self._state.result.interrupted:
            return INTERRUPTED
        if self._first_failure and self._state.options.policy.fail_fast and not self._blocker:
            return Skip(f"not run, because '{self._first_failure.name}' failed", is_aftermath=True)
        return None

    async def _run_case(self, number: int, case: Case) -> None:
        test = self._start(number, case)
        if skip := self._reason_to_skip(case):
            self._skip(case, test, skip)
        elif self._blocker:
            self._skip(case, test, _after_failed("before_all"))
            test.conclude(Status.ERROR, f"before_all failed: {self._blocker.message}")
        else:
            await self._attempts(case, test)
        if not test.attempts and self._collection.isolation is Isolation.TEST:
            async with self.turn_of(case):  # Ends what was started for it.
                pass
        self._finish(test)
        self._cases_left[case.test] -= 1
        if not self._cases_left[case.test]:
            self._capturing_done(case.test.steps)

    def _capturing_done(self, steps: Iterable[Step]) -> None:
        """Only when they will not run again: each turn may be given another secret."""
        for _, step in (pair for top in steps for pair in walk(top)) if self._state.secret_sources else ():
            self._state.capturing_done(step)

    async def _attempts(self, case: Case, test: TestResult) -> None:
        state = self._state
        while True:
            test.attempts += 1
            state.snapshots.start_attempt(test.number, case)
            async with self._surroundings(case, test) as (own_state, place):
                attempt = await self._attempt(case, test, own_state, place)
                test.steps += attempt.results
                self.last_scope = place.scope
            if test.attempts > state.options.tests.retries or state.result.interrupted:
                break
            if not attempt.is_worth_repeating or (test.expected_failure and attempt.own and not attempt.set_up_failed):
                break
            failed = self._handle(failures(attempt.results))
            state.emit(TestRetrying(state.result, test, failed[0].message or ""))
        attempt.conclude(test)
        self._repeats.mark(attempt, test)

    def _handle(self, failed: list[StepResult]) -> list[StepResult]:
        for failure in failed:
            failure.handled = True
        self._state.emit(FailuresRescued(self._state.result, failed))
        return failed

    @contextlib.asynccontextmanager
    async def _surroundings(self, case: Case, test: TestResult) -> AsyncIterator[tuple[RunState, Place]]:
        """The servers, snapshots and variables of one attempt."""
        state = replace(self._state, all_passed_so_far=False)
        place = self._top._replace(order=(test.number, test.attempts), test=test.number, attempt=test.attempts)
        if self._collection.isolation is not Isolation.TEST:
            of_the_file = state.pool.subscriptions()
            yield state, place._replace(scope=self._scope.fork())
            await state.pool.keep_subscriptions(of_the_file)
            return
        state.pool = state.pool.fresh()
        async with self.turn_of(case) as head_start:
            state.pool.head_start = head_start
            with contextlib.nullcontext(head_start.temporary) if head_start else TemporaryFolder() as temporary:
                scope = in_own_folder(self._collection, state.options.inputs, self._opening, self._scope, temporary)
                try:
                    yield state, place._replace(scope=scope, server_scope=scope)
                    if self.before_closing:
                        await self.before_closing(state, scope, test.steps)
                finally:
                    await state.pool.close()

    async def _attempt(self, case: Case, test: TestResult, state: RunState, place: Place) -> Attempt:
        written, scope, flow, attempt = case.test, place.scope, Flow(state), Attempt()
        own = place._replace(stop_on_failure=True).enter(*case.address, "steps", order=0)
        late = waiting_for_set_up(written, self._collection)
        try:
            if case.turn is not None:
                is_listed = isinstance(written.loop, list)  # Its items may use this test's own {{$tmp}}.
                scope.variables["item"] = scope.fill_plain(written.loop[case.turn]) if is_listed else case.item
            self._set_variables(case, [name for name in written.vars if name not in late], scope)
            if written.when and not cel.holds(written.when, scope.cel_variables(written.when, None)):
                return Attempt(own=flow.skip_all(written.steps, own, Skip(f"'{written.when}' is false")))
        except WorkbenchError as error:
            return Attempt(own=self._cannot_run(case, test, own, error))
        attempt.set_up = await self._fixture("before_each", state, place)
        if attempt.set_up_failed:
            attempt.own = flow.skip_all(written.steps, own, _after_failed("before_each"))
        else:
            attempt.own = await self._own_steps(case, test, late, state, own)
        self._hold_to_expectation(attempt, test, own)
        for name in self._set_by_tests - scope.variables.keys():
            scope.variables[name] = Absent(test.name, "did not set it")
        attempt.tear_down = await self._fixture("after_each", state, place)
        return attempt

    async def _own_steps(
        self, case: Case, test: TestResult, late: set[str], state: RunState, place: Place
    ) -> list[StepResult]:
        steps: Sequence[Step] = case.test.steps
        try:
            self._set_variables(case, [name for name in case.test.vars if name in late], place.scope)
        except WorkbenchError as error:
            return self._cannot_run(case, test, place, error)
        if case.test.deadline:
            place = place._replace(due=(asyncio.get_running_loop().time() + case.test.deadline, case.test))
        return await Flow(state).run_steps(steps, place)

    def _set_variables(self, case: Case, names: list[str], scope: Scope) -> None:
        for name in names:
            if name not in self._state.options.inputs.variables:
                scope.variables[name] = scope.fill_plain(case.test.vars[name])
                self._state.learn_secret(name, scope.variables[name])

    def _hold_to_expectation(self, attempt: Attempt, test: TestResult, place: Place) -> None:
        if not test.expected_failure or self._state.result.interrupted:
            return
        if expected := attempt.expectable_failures:
            self._handle(expected)
            test.failed_as_expected = True
        elif attempt.has_passed and not any(result.cause is Cause.NOT_SELECTED for result in attempt.own):
            result = _result_of_test("expected_failure", test, place, LAST)
            message = f"the test passed, but is expected to fail: {test.expected_failure}"
            result.conclude(Status.FAILED, Cause.UNEXPECTED_PASS, message, "Remove 'expected_failure' from it.")
            attempt.own.append(self._state.finish(result))

    def _cannot_run(self, case: Case, test: TestResult, place: Place, error: WorkbenchError) -> list[StepResult]:
        """For what goes wrong in a test's `vars` or its `when`."""
        result = _result_of_test(test.name, test, place, -1)
        record_error(result, error)
        if result.status is Status.SKIPPED:
            return Flow(self._state).skip_all(case.test.steps, place, Skip(error.message))
        skip = Skip("not run, because the test could not start", is_aftermath=True)
        return [self._state.finish(result), *Flow(self._state).skip_all(case.test.steps, place, skip)]


def _after_failed(fixture: str) -> Skip:
    return Skip(f"not run, because {fixture} failed", is_aftermath=True)


def _result_of_test(name: str, test: TestResult, place: Place, order: int) -> StepResult:
    """A verdict that no step carries still needs one, since a run's outcome is that of its steps."""
    result = StepResult(name, "test", None, test.file, test.line, test.address, (*place.order, order))
    result.test, result.test_attempt = place.test, place.attempt
    return result
