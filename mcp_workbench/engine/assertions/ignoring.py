"""Blanking out of a baseline, and out of an answer, what a step's `snapshot` ignores."""

from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.core.limits import processor_limit
from mcp_workbench.engine.assertions.answer_rest import DIGEST
from mcp_workbench.engine.assertions.operators import compile_pattern
from mcp_workbench.engine.expressions.paths import parse_path

IGNORED = "<ignored>"

_ABSENT = "<absent>\0"
_MAX_PATTERN_SECONDS = 5.0


class Ignoring:
    """What one step's `snapshot` ignores. A baseline that was written with it comes out of `blanked` as it is."""

    def __init__(self, snapshot: JsonObject | bool | None) -> None:
        keys = as_object(snapshot)
        self._patterns = [compile_pattern(pattern) for pattern in keys.get("ignore_text", ())]
        self._paths = [(parse_path(path), IGNORED) for path in keys.get("ignore", ())]
        self._paths += [(parse_path(path), _ABSENT) for path in keys.get("optional", ())]
        self._has_optional = bool(keys.get("optional"))

    def blanked(self, baseline: Baseline) -> Baseline:
        output = self._without_paths(self._without_text(baseline.output), "output")
        if not baseline.rest:
            return Baseline(output, baseline.rest)
        rest = {root: self._part_of_rest(root, part) for root, part in baseline.rest.items()}
        return Baseline(output, {root: part for root, part in rest.items() if part})

    def _part_of_rest(self, root: str, part: Json) -> Json:
        part = self._without_paths(part, root)
        if not isinstance(part, dict):
            return part
        part = {key: self._without_text(member, spare_digests=True) for key, member in part.items()}
        if isinstance(part.get("content"), list):
            part["content"] = list(map(self._block, as_list(part["content"])))
        return part

    def _block(self, block: Json) -> Json:
        """A text that is JSON is most likely another rendering of the output."""
        data = as_object(block).get("text")
        return {**block, "text": self._without_paths(data, "output")} if isinstance(data, dict) else block

    def _without_paths(self, value: Json, root: str) -> Json:
        for path, replacement in self._paths:
            if path.root == root:
                value = path.replaced(value, replacement)
        return _without_absent(value) if self._has_optional else value

    def _without_text(self, value: Json, *, spare_digests: bool = False) -> Json:
        """A copy with `IGNORED` in place of every match, in keys too."""
        if not self._patterns:
            return value

        def walk(item: Json) -> Json:
            if isinstance(item, str):
                return item if spare_digests and DIGEST.fullmatch(item) else self._in_text(item)
            if not isinstance(item, dict):
                return list(map(walk, item)) if isinstance(item, list) else item
            members: JsonObject = {}
            for key, member in item.items():
                name = self._in_key(key)
                members[f"{name} #{len(members) + 1}" if name in members else name] = walk(member)
            return members

        hint = "A repeat inside a repeat, such as (a+)+, can take for ever. Simplify the pattern."
        with processor_limit(_MAX_PATTERN_SECONDS, WorkbenchError("a pattern of 'ignore_text' takes too long", hint)):
            return walk(value)

    def _in_key(self, key: str) -> str:
        """The number that tells two blanked keys apart is ours, and a pattern for digits must leave it."""
        name, mark, number = key.rpartition(" #")
        return self._in_text(name) + mark + number if IGNORED in name and number.isdigit() else self._in_text(key)

    def _in_text(self, text: str) -> str:
        pieces = text.split(IGNORED)
        for expression in self._patterns:
            marked = (expression.sub(lambda match: IGNORED if match[0] else "", piece) for piece in pieces)
            pieces = [part for piece in marked for part in piece.split(IGNORED)]
        return IGNORED.join(pieces)


def _without_absent(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _without_absent(item) for key, item in value.items() if item != _ABSENT}
    if isinstance(value, list):
        return [_without_absent(item) for item in value if item != _ABSENT]
    return None if value == _ABSENT else value
