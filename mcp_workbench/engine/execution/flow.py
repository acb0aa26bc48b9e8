"""The order in which steps run: conditions, loops, blocks, includes and parallel streams."""

import asyncio
import time
from collections.abc import Awaitable, Container, Sequence
from typing import NamedTuple

from mcp_workbench.collection.model import Block, Include, Outward, Parallel, Step, Stream, own_steps, walk, waves
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_text, to_json
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.answers import Answer, make_values
from mcp_workbench.engine.events import FailuresRescued
from mcp_workbench.engine.execution.state import Place, RunState
from mcp_workbench.engine.execution.step_runner import StepRunner, withhold
from mcp_workbench.engine.execution.verdicts import record_error
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.scope import Absent, Scope
from mcp_workbench.engine.results import Cause, Status, StepResult


class Skip(NamedTuple):
    """Why steps do not run."""

    reason: str
    cause: Cause = Cause.SKIPPED
    is_aftermath: bool = False


_NOT_SELECTED = Skip("not selected", Cause.NOT_SELECTED, is_aftermath=True)
INTERRUPTED = Skip("the run was interrupted", Cause.INTERRUPTED, is_aftermath=True)
_NO_ITEM = object()
_AFTER_CHILDREN = 1 << 30


def _failures(results: Sequence[StepResult]) -> list[StepResult]:
    return [result for result in results if result.fails_run]


def _forget_last_turn(step: Step, place: Place) -> None:
    """Or a teardown would act on what the turn before made, as if this turn had."""
    if place.before_loop is not None:
        for inner in own_steps(step):
            for name in set(inner.assigned_names) - place.before_loop:
                place.scope.variables[name] = Absent(inner.label, "was skipped")


def _set_before(loop: Step, place: Place) -> frozenset[str]:
    """In an outer loop, what only this one sets is left from the outer turn before."""
    names = frozenset(place.scope.variables)
    if place.before_loop is None or not isinstance(loop.action, (Block, Parallel)):
        return names
    inside = set(own_steps(loop))
    outside = (name for _, step in place.collection.walk() if step not in inside for name in step.assigned_names)
    return place.before_loop | names.intersection(outside)


class Flow:
    """Walks a list of steps, and decides which run, how often and in what order. `StepRunner` runs each."""

    def __init__(self, state: RunState) -> None:
        self._state = state

    async def run_steps(self, steps: Sequence[Step], place: Place) -> list[StepResult]:
        results: list[StepResult] = []
        stopped_by: StepResult | None = None
        for index, step in enumerate(steps):
            here = place.enter(index, order=index)
            if self._state.chosen is not None and step not in self._state.chosen:
                outcome = self._skip(step, here, _NOT_SELECTED)
            elif skip := self._reason_to_stop(place, stopped_by):
                outcome = self._skip(step, here, skip)
                _forget_last_turn(step, place)
            else:
                outcome = await self._run_step(step, here)
                if place.stop_on_failure:
                    stopped_by = next(iter(_failures(outcome)), None)
            results += outcome
            if self._state.secret_sources and not place.turns and place.test is None:
                for _, inner in walk(step):
                    self._state.capturing_done(inner)
        return results

    def skip_all(self, steps: Sequence[Step], place: Place, skip: Skip) -> list[StepResult]:
        places = ((step, place.enter(index, order=index)) for index, step in enumerate(steps))
        return [result for step, here in places for result in self._skip(step, here, skip)]

    def _reason_to_stop(self, place: Place, stopped_by: StepResult | None) -> Skip | None:
        if self._state.result.interrupted and not place.cleaning_up:
            return INTERRUPTED
        return Skip(f"not run, because '{stopped_by.name}' failed", is_aftermath=True) if stopped_by else None

    def _skip(self, step: Step, place: Place, skip: Skip) -> list[StepResult]:
        self._state.learn_secrets_of_skipped(step, place.scope)
        selected = skip.cause is not Cause.NOT_SELECTED
        withhold(
            step,
            place,
            Absent(step.label, "was skipped" if selected else "was not selected", selected),
            overwrite=False,
        )
        children = list(step.children())
        if not children:
            result = place.blank_result(step)
            result.conclude(Status.SKIPPED, skip.cause, skip.reason)
            result.is_aftermath = skip.is_aftermath
            return [self._state.finish(result)]
        if isinstance(step.action, Include) and step.action.collection:
            place = place._replace(collection=step.action.collection, scope=place.scope.fork())
        return [
            result
            for order, (path, child) in enumerate(children)
            for result in self._skip(child, place.enter(*path, order=order), skip)
        ]

    def _fail(self, step: Step, place: Place, error: WorkbenchError) -> list[StepResult]:
        """For what goes wrong before a step's action: its condition, its loop, its variables."""
        result = place.blank_result(step)
        record_error(result, error)
        for inner in own_steps(step):
            self._state.learn_secrets_of_skipped(inner, place.scope)
        _forget_last_turn(step, place)
        if result.status is Status.SKIPPED:
            return self._skip(step, place, Skip(error.message))
        result.handled = place.ignore_errors
        for inner in own_steps(step):
            withhold(inner, place, Absent(step.label, "failed"), overwrite=inner is step)
        return [self._state.finish(result)]

    def _run_step(self, step: Step, place: Place) -> Awaitable[list[StepResult]]:
        if step.server or step.allow_destructive or step.ignore_errors or step.allow_warnings:
            place = place._replace(
                server=step.server or place.server,
                allow_destructive=place.allow_destructive or step.allow_destructive,
                ignore_errors=place.ignore_errors or step.ignore_errors,
                allowed_warnings=place.allowed_warnings.union(step.allow_warnings),
            )
        return self._run_turn(step, place) if step.loop is None else self._run_loop(step, place)

    async def _run_loop(self, step: Step, place: Place) -> list[StepResult]:
        try:
            items = place.scope.loop_items(step.loop)
        except WorkbenchError as error:
            return self._fail(step, place, error)
        if not items:
            return self._skip(step, place, Skip("the loop has no items"))
        variables = place.scope.variables
        outer_item = variables.get("item", _NO_ITEM)
        place = place._replace(before_loop=_set_before(step, place), loop=step)
        results: list[StepResult] = []
        stopped_by: StepResult | None = None
        ids = [inner.id for inner in own_steps(step) if inner.id]
        last_answers: dict[str, JsonObject | Absent] = {}
        for index, item in enumerate(items):
            await asyncio.sleep(0)  # Turns that never wait must not hold up Ctrl-C or the other streams.
            label = one_line(as_text(self._state.masker.value(item)), 40)
            turn = place._replace(order=(*place.order, index), turns=(*place.turns, label))
            variables["item"] = item
            if skip := self._reason_to_stop(place, stopped_by):
                results += self._skip(step, turn, skip)
                continue
            outcome = await self._run_turn(step, turn)
            has_failure = any(result.went_wrong for result in outcome)
            for step_id in ids:
                if (held := place.scope.steps.get(step_id)) and (has_failure or not isinstance(held, Absent)):
                    last_answers[step_id] = held
            stopped_by = next(iter(_failures(outcome)), None) if place.stop_on_failure else None
            results += outcome
        place.scope.steps |= last_answers  # A turn that was skipped does not hide the one before it.
        variables.pop("item", None)
        if outer_item is not _NO_ITEM:
            variables["item"] = outer_item
        return results

    async def _run_turn(self, step: Step, place: Place) -> list[StepResult]:
        try:
            if step.when and not cel.holds(step.when, place.scope.cel_variables(step.when, None)):
                return self._skip(step, place, Skip(f"'{step.when}' is false"))
            inner_scope = self._include_scope(step.action, place) if isinstance(step.action, Include) else place.scope
        except WorkbenchError as error:
            return self._fail(step, place, error)
        action = step.action
        if isinstance(action, Block):
            results = await self._run_block(action, place)
        elif isinstance(action, Parallel):
            results = await self._run_parallel(action, place)
        elif isinstance(action, Include):
            results = await self._run_include(step, action, place, inner_scope)
        else:
            results = [await StepRunner(step, place, self._state).run()]
        is_call = isinstance(action, Outward)
        delay = step.delay if step.delay is not None else place.collection.defaults.delay if is_call else 0
        if delay and any(result.status is not Status.SKIPPED for result in results):
            if place.due:
                delay = min(delay, place.due[0] - asyncio.get_running_loop().time())
            await (asyncio.sleep(delay) if place.cleaning_up else self._state.pause(delay))
        return results

    async def _run_block(self, block: Block, place: Place) -> list[StepResult]:
        # Inside, a failure must count in order to stop the block; `ignore_errors` applies to what comes of it.
        inside = place._replace(stop_on_failure=True, ignore_errors=False)
        results = await self.run_steps(block.steps, inside.enter("block", order=0))
        failures = _failures(results)
        rescue = inside.enter("rescue", order=1)
        if failures and block.rescue:
            place.scope.reveal_failures()
            rescued = await self.run_steps(block.rescue, rescue)
            results += rescued
            if not _failures(rescued) and any(result.status is not Status.SKIPPED for result in rescued):
                self._mark_handled(failures)
        else:
            results += self.skip_all(block.rescue, rescue, Skip("nothing to rescue", is_aftermath=True))
        clean_up = inside._replace(stop_on_failure=False, cleaning_up=True, due=None).enter("always", order=2)
        results += await self.run_steps(block.always, clean_up)
        if place.ignore_errors:
            self._mark_handled(_failures(results))
        return results

    def _mark_handled(self, failures: list[StepResult]) -> None:
        handled = [failure for failure in failures if failure.exit_code is not ExitCode.INTERRUPTED]
        for failure in handled:
            failure.handled = True
        if handled:
            self._state.emit(FailuresRescued(self._state.result, handled))

    def _include_scope(self, include: Include, place: Place) -> Scope:
        assert include.collection is not None
        scope = place.scope.sibling(include.collection.folder)
        scope.start(
            include.collection, self._state.options.inputs.environment, place.scope.fill_plain(include.variables)
        )
        for name, value in scope.variables.items():
            self._state.learn_secret(name, value)
        return scope

    async def _run_include(self, step: Step, include: Include, place: Place, scope: Scope) -> list[StepResult]:
        included = include.collection
        assert included is not None
        inside = place._replace(collection=included, scope=scope, before_loop=None).enter("include", order=0)
        inside = inside._replace(allowed_warnings=place.allowed_warnings.union(place.collection.allow_warnings))
        started = time.perf_counter()
        results = await self.run_steps(included.steps, inside)
        returned = scope.variables.get(included.returns or "")
        after = place._replace(order=(*place.order, _AFTER_CHILDREN))
        if _failures(results) or self._reason_to_stop(place, None):
            self._state.guess_secrets(step, [result.reply.output for result in results])
            withhold(step, place, Absent(step.label, "did not pass"), overwrite=True)
        elif isinstance(returned, Absent):
            withhold(step, place, Absent(step.label, "returned nothing"), overwrite=True)
            if step.expect:  # Checks that were not made must not vanish from the report.
                unchecked = after.blank_result(step)
                record_error(unchecked, returned.error(f"'{included.returns}'"))
                results.append(self._state.finish(unchecked))
        else:
            values = make_values(returned, to_json(returned), returned)
            values["duration_ms"] = (time.perf_counter() - started) * 1000
            if step.judges_its_include:
                results.append(await StepRunner(step, after, self._state, Answer(values)).run())
            elif step.id:
                place.scope.steps[step.id] = values | {"is_error": False}
        return results

    async def _run_parallel(self, parallel: Parallel, place: Place) -> list[StepResult]:
        in_waves = [stream for wave in waves(parallel.streams) for stream in wave]
        scopes: dict[str, tuple[Scope, Scope]] = {}  # A stream's scope, and what that was like at its start.
        ancestors: dict[str, set[str]] = {}
        for stream in in_waves:
            ancestors[stream.id] = set(stream.needs).union(*(ancestors[needed] for needed in stream.needs))
        slots = asyncio.Semaphore(parallel.max_parallel or len(parallel.streams))
        tasks: dict[str, asyncio.Task[list[StepResult]]] = {}
        failed: list[str] = []
        blocked: set[str] = set()
        fail_fast = self._state.options.policy.fail_fast and not (place.ignore_errors or place.cleaning_up)

        def take_over(scope: Scope, ids: Container[str]) -> None:
            """Only what each stream set itself: a value that it merely inherited may be out of date."""
            for stream in in_waves:
                if stream.id in ids:
                    scope.absorb(*scopes[stream.id])

        async def run_stream(index: int, stream: Stream) -> list[StepResult]:
            if stream.needs:
                await asyncio.sleep(0)  # An eager task gets here before the later streams have theirs.
                await asyncio.wait([tasks[needed] for needed in stream.needs])
            scope = place.scope.fork()
            take_over(scope, ancestors[stream.id])
            scopes[stream.id] = scope, scope.fork()
            outermost = scope if place.server_scope is place.scope else place.server_scope
            here = place._replace(
                scope=scope, server_scope=outermost, stream=stream.id, stop_on_failure=True, ignore_errors=False
            )
            here = here.enter("parallel", index, "steps", order=index)
            async with slots:
                culprits = [needed for needed in stream.needs if needed in failed or needed in blocked]
                if culprits or (failed and fail_fast):
                    blocked.add(stream.id)
                    for step in stream.steps:
                        _forget_last_turn(step, here)
                    reason = f"not run, because stream '{(culprits or failed)[0]}' did not pass"
                    return self.skip_all(stream.steps, here, Skip(reason))
                results = await self.run_steps(stream.steps, _with_deadline(here, stream))
            if _failures(results):
                failed.append(stream.id)
            return results

        async with asyncio.TaskGroup() as group:
            for index, stream in enumerate(parallel.streams):
                tasks[stream.id] = group.create_task(run_stream(index, stream))
        take_over(place.scope, scopes)
        results = [result for task in tasks.values() for result in task.result()]
        if place.ignore_errors:
            self._mark_handled(_failures(results))
        return results


def _with_deadline(place: Place, stream: Stream) -> Place:
    if stream.deadline is None:
        return place
    due = asyncio.get_running_loop().time() + stream.deadline
    return place if place.due and place.due[0] < due else place._replace(due=(due, stream))
