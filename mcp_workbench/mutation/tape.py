"""The calls of one clean run, kept so that they can be judged again, and played again without the server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from mcp_workbench.collection.model import Collection, Isolation
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath
from mcp_workbench.engine.analysis import action_uses
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.interception import Exchange, Interceptor
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.mutation.model import Site


class CallKey(NamedTuple):
    """Which call of a file is meant, whatever tests run beside it and in whatever order."""

    test: KeyPath | None
    turn: int | None
    order: tuple[int, ...]


def key_of(exchange: Exchange) -> CallKey:
    test, order = exchange.test, exchange.result.order
    return CallKey(test.address, test.turn, order[2:]) if test else CallKey(None, None, order)


@dataclass(eq=False)
class Call:
    """The last attempt at one turn of a step, and its answer. It is not masked."""

    tape: "Tape"
    key: CallKey
    exchange: Exchange
    answer: Answer
    tool: JsonObject | None
    args: Json

    @property
    def site(self) -> Site:
        result, test = self.exchange.result, self.exchange.test
        return Site(result.name, result.file, result.line, result.address, test.name if test else None)

    @property
    def written_at(self) -> tuple[str, int | None, int]:
        """The same for every turn of a step, and in every file that includes or inherits it."""
        position = self.exchange.step.origin.position()
        return self.exchange.result.file, self.exchange.result.line, position.column if position else 0


Edits: TypeAlias = Mapping[CallKey, Callable[[Answer], Answer]]


class Tape:
    """One run of one file: how it was asked for, and its calls."""

    def __init__(self, collection: Collection, options: RunOptions) -> None:
        self.collection = collection
        self.options = replace(options, intercept=None).with_servers(shared=None)
        self.calls: dict[CallKey, Call] = {}

    @property
    def has_shared_server(self) -> bool:
        """Whether a test may see what another has left."""
        tests = self.collection.tests
        are_several = len(tests) > 1 or any(test.loop is not None for test in tests)
        return are_several and self.collection.isolation != Isolation.TEST

    async def record(self, exchange: Exchange) -> Answer:
        answer, key = await exchange.send(), key_of(exchange)
        self.calls[key] = Call(self, key, exchange, answer, exchange.tool(), exchange.result.request.args)
        return answer

    def run_options(self, tests: frozenset[KeyPath] | None, interceptor: Interceptor) -> RunOptions:
        options = replace(self.options, intercept=lambda collection, options: interceptor)
        return options if tests is None else options.with_selection(addresses=tests)


class Playback:
    """Answers a run from a tape, for as long as the run asks what was asked then."""

    def __init__(self, tape: Tape, edits: Edits) -> None:
        self._tape, self._edits = tape, edits
        self.has_left_the_tape = False

    async def __call__(self, exchange: Exchange) -> Answer:
        call = self._tape.calls.get(key_of(exchange))
        if call is None or _inputs(call.exchange) != _inputs(exchange):
            self.has_left_the_tape = True
            raise WorkbenchError("only the server knows the answer to this call")
        return self._edits[call.key](call.answer) if call.key in self._edits else call.answer


def _inputs(exchange: Exchange) -> list[object]:
    held: dict[str, Mapping[str, object]] = {"variable": exchange.scope.variables, "step": exchange.scope.steps}
    return [held[use.kind].get(use.name) for use in action_uses(exchange.step, []) if use.kind in held]
