"""Telling a path that matches nothing today from one that never could."""

import re
from collections.abc import Iterable
from typing import Any

from mcp_workbench.collection.dialects.wording import length_operator
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, describe_type, format_path, leaves, type_name
from mcp_workbench.core.text import listing
from mcp_workbench.engine.expressions.paths import Path, dead_end

_SHORTEST_SLIP = 3
_SHORTEST_WITH_WRONG_LETTER = 6


def why_never(path: Path, start: Json, dollar: str = "$", *, expects_keys: bool = False) -> WorkbenchError | None:
    """Why the path cannot match in any answer of this shape. With `expects_keys`, a key that no item has counts."""
    try:
        _follow_keys(start, path.keys, dollar if path.text.startswith("$") else path.root)
        if path.expression is not None:
            _Walk(start, expects_keys).follow(path.expression, [start])
    except WorkbenchError as reason:
        return reason
    return None


def slip_for(word: str, keys: Iterable[str]) -> str | None:
    """The key that differs only in case, in _ and -, or by one keystroke. Looser guesses would blame sound checks."""
    typed = _bare(word)
    return next((key for key in keys if key != word and _is_one_slip(typed, _bare(key))), None)


def _bare(key: str) -> str:
    return re.sub("[_ -]", "", key).casefold()


def _is_one_slip(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if short == long:
        return True
    if len(short) < _SHORTEST_SLIP or len(long) - len(short) > 1 or re.findall(r"\d", one) != re.findall(r"\d", other):
        return False
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    is_swap = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return is_swap or (len(short) >= _SHORTEST_WITH_WRONG_LETTER and short[at + 1 :] == long[at + 1 :])


def _follow_keys(value: Json, keys: KeyPath, root: str) -> None:
    for depth, key in enumerate(keys):
        fits = isinstance(value, dict if isinstance(key, str) else list)
        if fits and (key in value if isinstance(key, str) else -len(value) <= key < len(value)):
            value = value[key]
            continue
        is_wrapped = isinstance(value, dict) and list(value) == ["result"] and isinstance(value["result"], dict | list)
        is_slip = fits and isinstance(key, str) and slip_for(key, value)
        if (not fits and value is not None) or (is_wrapped and not depth) or is_slip:
            raise dead_end(format_path(keys[:depth], root), value, key)
        return


class _Walk:
    """Follows jsonpath-ng's tree one segment at a time, and raises where it ends for good."""

    def __init__(self, start: Json, expects_keys: bool) -> None:
        self._start, self._expects_keys = start, expects_keys

    def follow(self, node: Any, values: list[Json], *, in_filter: bool = False) -> list[Json]:
        from jsonpath_ng import Child, Descendants, Fields, Index, Root
        from jsonpath_ng.ext.filter import Filter

        if isinstance(node, Root):
            return [self._start]
        if isinstance(node, Child):
            reached = self.follow(node.left, values, in_filter=in_filter)
            return self.follow(node.right, reached, in_filter=in_filter)
        if isinstance(node, Descendants):
            reached = self.follow(node.left, values, in_filter=in_filter)
            found = self._find(Descendants(Root(), node.right), reached)
            if not found and isinstance(node.right, Fields):
                keys = {key: None for place, _ in leaves(reached) for key in place if isinstance(key, str)}
                self._blame_slip(node.right.fields[0], keys)
            return found
        found, present = self._find(node, values), [value for value in values if value is not None]
        if found or not present:
            return found
        if isinstance(node, Fields):
            self._blame_key(node.fields[0], present, expects_keys=self._expects_keys and not in_filter)
        elif isinstance(node, Index) and not any(isinstance(value, list) for value in present):
            raise WorkbenchError(f"[{node.indices[0]}] meets {describe_type(present[0])}, not a list")
        elif isinstance(node, Filter):
            self._blame_filter(node.expressions, present)
        elif not any(isinstance(value, dict | list) for value in present):
            raise WorkbenchError(f"there is nothing to look through in {describe_type(present[0])}")
        return []

    def _find(self, node: Any, values: list[Json]) -> list[Json]:
        from jsonpath_ng import DatumInContext

        root = DatumInContext(self._start)
        try:
            return [match.value for value in values for match in node.find(DatumInContext(value, context=root))]
        except Exception:  # Whatever a filter trips over, this is only a second opinion.
            return [None]

    def _blame_key(self, key: str, values: list[Json], *, expects_keys: bool) -> None:
        objects = [value for value in values if isinstance(value, dict)]
        if not objects:
            hint = None
            if key in ("length", "size", "count") and isinstance(values[0], list | str):
                hint = f"In a filter write length(@.tags); elsewhere use {length_operator()}."
            elif isinstance(values[0], list):
                hint = f"Write [*].{key} to look in its items."
            raise WorkbenchError(f"'.{key}' meets {describe_type(values[0])}, which has no keys", hint)
        keys = {name: None for value in objects for name in value}
        self._blame_slip(key, keys)
        if expects_keys and keys:
            hint = f"They have: {listing(keys)}. To check that it is absent, use 'exists: false'."
            raise WorkbenchError(f"no item has '{key}'", hint)

    @staticmethod
    def _blame_slip(key: str, keys: Iterable[str]) -> None:
        if meant := slip_for(key, keys):
            raise WorkbenchError(f"nothing there has '{key}'", f"Did you mean '{meant}'?")

    def _blame_filter(self, tests: Iterable[Any], values: list[Json]) -> None:
        from jsonpath_ng import JSONPath
        from jsonpath_ng.ext.filter import Expression

        containers = (value for value in values if isinstance(value, dict | list))
        items = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
        for test in tests:
            if hasattr(test, "operands"):
                self._blame_filter(test.operands, values)
            elif isinstance(test, Expression) and test.op != "!":
                compared = [value for value in self.follow(test.target, items, in_filter=True) if value is not None]
                is_literal = test.value is not None and not isinstance(test.value, JSONPath)
                if is_literal and compared and type_name(test.value) not in map(type_name, compared):
                    raise WorkbenchError(
                        f"its filter compares {describe_type(compared[0])} with {describe_type(test.value)}",
                        "Add or remove quotes, or point the filter at a value of that type.",
                    )
