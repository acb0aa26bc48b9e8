"""The arguments to try on one tool: plausible ones, then each parameter at and beyond the edges of its schema."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, is_number, to_json
from mcp_workbench.probe.safe_values import addresses_for, shortest_waits, with_safe_values
from mcp_workbench.schema.examples import example
from mcp_workbench.schema.references import branch_type, branches, choices, item_schema, required_names
from mcp_workbench.schema.validation import SchemaValidator, Violation

Item = TypeVar("Item")
CaseKind: TypeAlias = Literal["valid", "boundary", "invalid", "mistaken", "overlapping", "cancelled"]
Change: TypeAlias = tuple[KeyPath, Json]
"""The place that was changed, and the whole value with the change in it."""

_MAX_CASES = 400
_MAX_DEPTH = 4
_MAX_TEXT = 100_000
_MAX_ITEMS = 200
_TEXTS = ("", " ", "é😀中", "a\nb", "'\"\\", "%s {0} [(*", "\x00", "-1", "x" * 10_000)
_INTEGERS = (0, 1, -1, 10_000, 2**63)
_FRACTIONS = (0.5, -0.5, 1e308)
# No lenient parser reads one of these as another type, as it would "1" or 1.
_OF_EACH_TYPE = ("text", [["text"]], {"probe": "text"}, None)


@dataclass(frozen=True)
class Case:
    """One set of arguments to try."""

    args: JsonObject
    kind: CaseKind
    place: KeyPath = ()
    violations: tuple[Violation, ...] = ()
    must_be_refused: bool = False


def round_robin(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """One from each group, again and again, so that a limit cuts all groups alike."""
    waiting = [iter(group) for group in groups]
    while waiting:
        for group in list(waiting):
            try:
                yield next(group)
            except StopIteration:
                waiting.remove(group)


class CaseGenerator:
    """The maker of one tool's cases.

    All are made here, so each is made harmless, and judged by the tool's own schema.
    """

    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema
        self._validator = SchemaValidator(schema)
        self._waits = shortest_waits(schema)
        self._made: set[str] = set()

    def make(self, args: JsonObject, place: KeyPath | None = None) -> Case:
        args = with_safe_values(args, self.schema, self.schema)
        violations = tuple(self._validator.violations(args))
        # Many servers read null as "not given", which harms nobody.
        strict = violations and self._validator.violations(_without_nulls(args))
        if violations:
            return Case(args, "invalid", place or (), violations, bool(strict))
        return Case(args, "valid" if place is None else "boundary", place or ())

    def valid(self, values: Iterable[Json]) -> list[Case]:
        """Those of the values that the schema accepts."""
        hurried = ({**self._waits, **value} for value in values if isinstance(value, dict))
        return [case for case in map(self.make, hurried) if not case.violations]

    def plausible(self) -> list[Case]:
        """With only what is required, and with everything. It is empty if the schema is too hard to guess at."""
        schema = {"type": "object", **self.schema}
        least = as_object(example(schema))
        members = as_object(branches(schema, schema)[0].get("properties"))
        most = {name: example(member, schema, name) for name, member in members.items()}
        return self.valid([least, most]) or [case for case in map(self.make, [least]) if not case.violations]

    def around(self, base: Case) -> Iterator[Case]:
        """Each differs from a valid case in one place."""
        changes = _member_changes(branches(self.schema, self.schema)[0], self.schema, base.args, 0)
        return (self.make(args, place) for place, args in itertools.islice(changes, _MAX_CASES))

    def fresh(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            if (text := to_json(case.args)) not in self._made:
                self._made.add(text)
                yield case


def _without_nulls(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _changes(schema: Json, root: Json, name: str, depth: int) -> Iterator[Change]:
    edges = round_robin(_branch_changes(branch, root, name, depth) for branch in branches(schema, root))
    return round_robin([edges, (((), value) for value in _OF_EACH_TYPE)])


def _branch_changes(branch: JsonObject, root: Json, name: str, depth: int) -> Iterator[Change]:
    kind, usual = branch_type(branch), example(branch, root, name)
    yield (), usual
    values: Iterable[Json] = ()
    if listed := choices(branch):
        values = (max(listed) + 1 if all(map(is_number, listed)) else "not-listed", *listed[:30])
    elif kind == "object" and depth < _MAX_DEPTH:
        yield from _member_changes(branch, root, as_object(usual), depth)
    elif kind == "array" and depth < _MAX_DEPTH:
        yield from _list_changes(branch, root, name, usual, depth)
    elif kind in ("integer", "number"):
        values = _numbers(branch)
    elif kind == "boolean":
        values = (True, False)
    elif kind in ("string", None):
        sized = ("x" * size for size in _sizes(branch, "Length", _MAX_TEXT))
        values = (*sized, *addresses_for(branch, root, name), *_TEXTS, *(_INTEGERS if kind is None else ()))
    yield from (((), value) for value in values)


def _member_changes(branch: JsonObject, root: Json, base: JsonObject, depth: int) -> Iterator[Change]:
    def of_member(name: str, member: Json) -> Iterator[Change]:
        if name in required_names(branch):
            yield (name,), {key: value for key, value in base.items() if key != name}
        for place, value in _changes(member, root, name, depth + 1):
            yield (name, *place), {**base, name: value}

    members = as_object(branch.get("properties"))
    stranger: Change = (("probe_unknown",), {**base, "probe_unknown": "text"})
    return round_robin([*(of_member(name, member) for name, member in members.items()), [stranger]])


def _list_changes(branch: JsonObject, root: Json, name: str, usual: Json, depth: int) -> Iterator[Change]:
    def of_size(size: int) -> list[Json]:
        return [example(item_schema(branch, index), root, name) for index in range(size)]

    for size in (0, *_sizes(branch, "Items", _MAX_ITEMS), 2, 50):
        yield (), of_size(size)
    rest = usual[1:] if isinstance(usual, list) else []
    for place, value in _changes(item_schema(branch, 0), root, name, depth + 1):
        yield (0, *place), [value, *rest]


def _sizes(branch: JsonObject, unit: str, most: int) -> list[int]:
    steps = {f"min{unit}": (0, -1), f"max{unit}": (0, 1)}
    sizes = (int(branch[key]) + step for key in steps if is_number(branch.get(key)) for step in steps[key])
    return [size for size in sizes if 0 <= size <= most]


def _numbers(branch: JsonObject) -> Iterator[int | float]:
    is_whole = branch_type(branch) == "integer"
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        # A step of one is lost on a server that holds numbers as doubles.
        if is_number(bound := branch.get(keyword)) and abs(bound) < 2**53:
            edge = math.floor(bound) if is_whole else bound
            yield from (edge, edge + 1, edge - 1)
    yield from _INTEGERS
    yield from (1.5,) if is_whole else _FRACTIONS
