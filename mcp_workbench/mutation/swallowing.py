"""`--deep`: a write that answers as before, and does nothing."""

from collections.abc import Sequence

from mcp_workbench.core.jsonvalue import Json, as_object, leaves
from mcp_workbench.core.text import words_in_name
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.interception import Exchange
from mcp_workbench.mutation.tape import Call, Tape, key_of

_WRITING_VERBS = frozenset(
    ["add", "append", "apply", "archive", "assign", "cancel", "clear", "close", "commit", "copy", "create", "delete", "drop", "edit", "execute", "import", "increment", "insert", "make", "mark", "merge", "move", "patch", "post", "publish", "put", "register", "remove", "rename", "replace", "reset", "restore", "save", "send", "set", "start", "stop", "store", "submit", "update", "upload", "upsert", "write"]
)


def is_write(call: Call) -> bool:
    """By its annotations, or else its name. To swallow a read is no bug, and no test could notice."""
    if call.tool is None or call.answer.is_error:
        return False
    hints = as_object(call.tool.get("annotations"))
    if "readOnlyHint" in hints or "destructiveHint" in hints:
        return not hints.get("readOnlyHint")
    return not _WRITING_VERBS.isdisjoint(word.lower() for word in words_in_name(call.tool["name"]))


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
