"""Whether a suite notices one change, found out in the cheapest way that gives the true verdict."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache

from mcp_workbench.client.precheck import Validators, output_fault
from mcp_workbench.collection.model import VALUE_NAMES, Assign, Block, Collection
from mcp_workbench.core.jsonvalue import KeyPath, to_json
from mcp_workbench.engine.analysis import all_uses
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.interception import Exchange, Interceptor, Trial
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import RunResult
from mcp_workbench.mutation.changes import Change
from mcp_workbench.mutation.tape import Call, Playback, Tape, key_of
from mcp_workbench.schema.validation import UnusableSchemaError

Tests = frozenset[KeyPath] | None
"""None is the whole file."""


class _Readers:
    """What the steps of one file take from the steps before them."""

    def __init__(self, collection: Collection) -> None:
        steps = [step for _, step in collection.walk()]
        uses = [use for step in steps for use in all_uses(step)]
        self.ids = {use.name for use in uses if use.kind == "step"}
        rules = [step.when or "" for step in steps]
        rules += [
            rule for step in steps if isinstance(step.action, Assign) for rule in step.action.expressions.values()
        ]
        self.read_any_answer = any(name in rule for rule in rules for name in (*VALUE_NAMES, "steps"))
        self.rescuers = [at for at, step in collection.walk() if isinstance(step.action, Block) and step.action.rescue]
        self.server_settings = to_json([spec.settings for spec in collection.servers.values()])


class Trials:
    """Tries changes: on the step's own checks, then on the taped answers of its test, and last on the server."""

    def __init__(self, execute: Callable[[Collection, RunOptions], Awaitable[RunResult]]) -> None:
        self._execute = execute
        self._validators = Validators()
        self._readers = cache(_Readers)
        self._plays: dict[tuple[Tape, Tests], bool] = {}
        self._stands_alone: dict[tuple[Tape, Tests], bool] = {}
        self._as_it_was: dict[Call, Trial] = {}
        self.reruns = 0

    async def is_noticed(self, change: Change, calls: Sequence[Call]) -> bool:
        undecided: list[Call] = []
        needs_the_server = False
        for call in calls:
            answer, readers = change.make(call.answer, False), self._readers(call.tape.collection)
            trial, address = call.exchange.judge(answer), call.exchange.result.address
            if self._breaks_its_schema(call, answer):
                return True
            if not trial.passed and not any(address[: len(block)] == block for block in readers.rescuers):
                return True
            if call not in self._as_it_was:
                self._as_it_was[call] = call.exchange.judge(call.answer)
            is_read = call.exchange.step.id in readers.ids or readers.read_any_answer
            if trial != self._as_it_was[call] or is_read:
                undecided.append(call)
                needs_the_server |= any(name in readers.server_settings for name in trial.captures)
        for tape, own in by_tape(undecided):
            noticed = None if needs_the_server else await self._on_tape(tape, own, change)
            if noticed or (noticed is None and (await self.live(tape, own, _spoiling(own, change))).exit_code):
                return True
        return False

    def _breaks_its_schema(self, call: Call, answer: Answer) -> bool:
        if not call.tool or answer.is_error or call.exchange.step.paginate:
            return False
        try:
            return output_fault(call.tool, answer.values["result"], self._validators) is not None
        except UnusableSchemaError:
            return False

    async def _on_tape(self, tape: Tape, calls: Sequence[Call], change: Change) -> bool | None:
        """None if the verdict needs the server. Unchanged, the tape must pass: it may hold another run's `$uuid`."""
        tests = _tests_of(calls)
        if (tape, tests) not in self._plays:
            self._plays[tape, tests] = await self._play(tape, tests, Playback(tape, {})) is False
        edits = dict.fromkeys((call.key for call in calls), lambda answer: change.make(answer, False))
        return await self._play(tape, tests, Playback(tape, edits)) if self._plays[tape, tests] else None

    async def _play(self, tape: Tape, tests: Tests, playback: Playback) -> bool | None:
        result = await self._execute(tape.collection, tape.run_options(tests, playback))
        return None if playback.has_left_the_tape else bool(result.exit_code)

    async def live(self, tape: Tape, calls: Sequence[Call], interceptor: Interceptor) -> RunResult:
        """Runs the tests that hold these calls; or the whole file, if they fail without the others anyway."""
        tests = _tests_of(calls)
        result = await self._rerun(tape, tests, interceptor)
        if not result.exit_code or tests is None or tape.collection.isolation == "test":
            return result
        if (tape, tests) not in self._stands_alone:
            control = await self._rerun(tape, tests, lambda exchange: exchange.send())
            self._stands_alone[tape, tests] = not control.exit_code
        return result if self._stands_alone[tape, tests] else await self._rerun(tape, None, interceptor)

    async def _rerun(self, tape: Tape, tests: Tests, interceptor: Interceptor) -> RunResult:
        self.reruns += 1
        return await self._execute(tape.collection, tape.run_options(tests, interceptor))


def by_tape(calls: Sequence[Call]) -> Iterator[tuple[Tape, list[Call]]]:
    grouped: defaultdict[Tape, list[Call]] = defaultdict(list)
    for call in calls:
        grouped[call.tape].append(call)
    yield from grouped.items()


def _tests_of(calls: Sequence[Call]) -> Tests:
    tests = frozenset(call.key.test or () for call in calls)
    return None if () in tests else tests


def _spoiling(calls: Sequence[Call], change: Change) -> Interceptor:
    keys = {call.key for call in calls}

    async def intercept(exchange: Exchange) -> Answer:
        answer = await exchange.send()
        return change.make(answer, True) if key_of(exchange) in keys else answer

    return intercept
