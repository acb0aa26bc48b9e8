"""`--deep`: a write that answers as before, and does nothing."""

from collections.abc import Sequence

from mcp_workbench.core.jsonvalue import Json, as_object, leaves
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.interception import Exchange
from mcp_workbench.learning.exploring.tools import Role, profiled
from mcp_workbench.mutation.tape import Call, Tape, key_of


def is_write(call: Call) -> bool:
    """By its annotations, or else its name. To swallow a read is no bug, and no test could notice."""
    if call.tool is None or call.answer.is_error:
        return False
    [tool] = profiled({call.tool["name"]: call.tool})
    is_told = tool.verb or not {"readOnlyHint", "destructiveHint"}.isdisjoint(as_object(call.tool.get("annotations")))
    return tool.role is not Role.READ and bool(is_told)


class Swallower:
    """Keeps these calls from the server, and tapes the others."""

    def __init__(self, tape: Tape, calls: Sequence[Call]) -> None:
        self._calls = {call.key: call for call in calls}
        self.seen = Tape(tape.collection, tape.options)
        self.was_convincing = True
        """False if a step failed on its own replayed answer, which says nothing of the write."""

    async def __call__(self, exchange: Exchange) -> Answer:
        call = self._calls.get(key_of(exchange))
        if call is None:
            return await self.seen.record(exchange)
        now = dict(leaves(exchange.result.request.args))
        renamed = {
            old: str(now[path])
            for path, old in leaves(call.args)
            if isinstance(old, str) and len(old) > 3 and isinstance(now.get(path), str) and now[path] != old
        }
        answer = Answer(_renamed(call.answer.values, renamed))
        self.was_convincing &= exchange.judge(answer).passed
        return answer


def _renamed(value: Json, names: dict[str, str]) -> Json:
    """The answer may repeat an argument that is new in each run, such as a path under `{{$tmp}}`."""
    if isinstance(value, dict):
        return {key: _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    for old in sorted(names, key=len, reverse=True) if isinstance(value, str) else ():
        value = value.replace(old, names[old])
    return value
