"""A schema as a list of alternatives, each of one JSON type, with references and `allOf` folded in.

However a schema is spelt, its alternatives are the same. Members and items are unfolded only when they are asked for,
so a recursive schema has a finite form.
"""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, TypeAlias

from mcp_workbench.contract.diff.keywords import SchemaDocument, TooComplexError
from mcp_workbench.core.jsonvalue import Json, JsonObject, canonical, has_type
from mcp_workbench.core.limits import processor_limit
from mcp_workbench.schema.references import follow

MAX_PATTERN_SECONDS = 0.5
TYPES = ("string", "number", "boolean", "array", "object", "null")
SIZES = {"string": "Length", "array": "Items", "object": "Properties"}

Conjunction: TypeAlias = Sequence[Json]
"""Schemas that all apply to one value. None at all accept anything."""
Note: TypeAlias = tuple[str, str]
"""A keyword that limits nothing, and its value as canonical JSON."""

_MAX_ALTERNATIVES = 2000
_MAX_DISCRIMINATOR_DEPTH = 3
_FINITE_TYPES: dict[str, list[Json]] = {"null": [None], "boolean": [True, False]}
_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_TEXT_FORMATS = re.compile(r"date.*|time|duration|.*email|.*hostname|ipv.|[ui]r[il].*|uuid.?|.*json-pointer|regex")
# The rules that are compared only by how they are written, in the groups that act together.
_OPAQUE = {
    ("not",): TYPES,
    ("if", "then", "else"): TYPES,
    ("invalid",): TYPES,
    ("contains", "minContains", "maxContains"): ("array",),
    ("dependentRequired",): ("object",),
    ("dependentSchemas",): ("object",),
    ("dependencies",): ("object",),
}
_UNEVALUATED = {"unevaluatedProperties": "object", "unevaluatedItems": "array"}


class OpaqueKeyword(NamedTuple):
    """A keyword whose meaning is not worked out, so that it can only be compared as written."""

    keyword: str
    rules: JsonObject


class Bound(NamedTuple):
    """A lower or an upper limit. Bounds are ordered by strictness, so an upper one is kept negated."""

    limit: float
    exclusive: bool = False


UNBOUNDED = Bound(-math.inf)


def matches(pattern: str, text: str) -> bool:
    slow = TooComplexError(f"the pattern {pattern} takes too long")
    try:
        with processor_limit(MAX_PATTERN_SECONDS, slow), warnings.catch_warnings(action="ignore"):
            return re.search(pattern, text) is not None
    except (re.error, OverflowError):
        raise TooComplexError(f"the pattern {pattern} cannot be read") from None


@dataclass(frozen=True, eq=False)
class Alternative:
    """The values of one JSON type that one branch of a schema allows."""

    type: str
    parts: tuple[JsonObject, ...] = ()
    """The rules that apply, all at once."""
    opaque: tuple[OpaqueKeyword, ...] = ()
    notes: tuple[Note, ...] = ()

    def __and__(self, other: "Alternative") -> "Alternative":
        parts = {id(part): part for part in (*self.parts, *other.parts)}
        notes = dict.fromkeys((*self.notes, *other.notes))
        return Alternative(self.type, tuple(parts.values()), (*self.opaque, *other.opaque), tuple(notes))

    def all(self, keyword: str) -> list[Json]:
        return [part[keyword] for part in self.parts if keyword in part]

    @cached_property
    def values(self) -> dict[str, Json] | None:
        """The only values that can be valid, if they are listed, by their canonical text."""
        lists = [*self.all("enum"), *([value] for value in self.all("const"))]
        lists += [_FINITE_TYPES[self.type]] if self.type in _FINITE_TYPES else []
        if not lists:
            return None
        first, *others = ({canonical(value): value for value in listed} for listed in lists)
        common = {text: value for text, value in first.items() if all(text in other for other in others)}
        return {text: value for text, value in common.items() if self.fits(value)}

    @property
    def is_plain(self) -> bool:
        """Whether `fits` knows all the rules."""
        return self.type not in ("array", "object") and not self.opaque and not self.formats

    @property
    def is_enumeration(self) -> bool:
        return self.values is not None and self.is_plain

    def fits(self, value: Json) -> bool:
        """Whether a value has the type and, if it is text or a number, keeps within the bounds and patterns."""
        if not has_type(value, "integer" if self.is_integer else self.type):
            return False
        if self.type == "string":
            return self.min_size <= len(value) <= self.max_size and all(matches(p, value) for p in self.all("pattern"))
        if self.type == "number":
            is_within = Bound(value) >= self.bound("minimum") and Bound(-value) >= self.bound("maximum")
            return is_within and all(Fraction(str(value)) % step == 0 for step in self.steps)
        return True

    def surely_accepts(self, text: str, value: Json) -> bool:
        return self.is_plain and (self.fits(value) if self.values is None else text in self.values)

    @cached_property
    def steps(self) -> set[Fraction]:
        """What a number must be a multiple of."""
        types = ([names] if isinstance(names, str) else names for names in self.all("type"))
        whole = [1] if any("number" not in names for names in types) else []
        return {Fraction(str(step)) for step in self.all("multipleOf") + whole} if self.type == "number" else set()

    @property
    def is_integer(self) -> bool:
        return any(step.denominator == 1 for step in self.steps)

    def bound(self, keyword: str, *, rounded: bool = False) -> Bound:
        """The "minimum" or the "maximum". Rounded, that of an integer is one that it can have."""
        sign = 1 if keyword == "minimum" else -1
        inclusive = (Bound(sign * limit) for limit in self.all(keyword))
        exclusive = (Bound(sign * limit, True) for limit in self.all(f"exclusive{keyword.title()}"))
        bound = max((UNBOUNDED, *inclusive, *exclusive))
        if rounded and self.is_integer and bound != UNBOUNDED:
            return Bound(math.floor(bound.limit) + 1 if bound.exclusive else math.ceil(bound.limit))
        return bound

    @property
    def min_size(self) -> float:
        return float(max([0, *self.all(f"min{SIZES[self.type]}")]))

    @property
    def max_size(self) -> float:
        return float(min([math.inf, *self.all(f"max{SIZES[self.type]}")]))

    @property
    def formats(self) -> set[tuple[str, str]]:
        """Validators ignore these, but servers enforce them."""
        if self.type == "number":
            return {("format", name) for name in self.all("format") if not _TEXT_FORMATS.fullmatch(name)}
        keywords = ("format", "contentEncoding", "contentMediaType") if self.type == "string" else ()
        return {(keyword, name) for keyword in keywords for name in self.all(keyword)}

    @cached_property
    def names(self) -> dict[str, None]:
        return {name: None for properties in self.all("properties") for name in properties}

    @cached_property
    def required(self) -> dict[str, None]:
        return {name: None for names in self.all("required") for name in names}

    @property
    def name_patterns(self) -> set[str]:
        return {pattern for patterns in self.all("patternProperties") for pattern in patterns}

    def member(self, name: str) -> Conjunction:
        return self.other_member([pattern for pattern in self.name_patterns if matches(pattern, name)], name)

    def other_member(self, matched: Sequence[str] = (), name: str | None = None) -> Conjunction:
        """What applies to a member whose name matches just these patterns."""
        schemas = []
        for part in self.parts:
            own = [schema for pattern, schema in part.get("patternProperties", {}).items() if pattern in matched]
            own += [part["properties"][name]] if name in part.get("properties", ()) else []
            schemas += own or [part.get("additionalProperties", True)]
        return schemas

    def item(self, index: int) -> Conjunction:
        return [
            part["prefixItems"][index] if index < len(part.get("prefixItems", ())) else part.get("items", True)
            for part in self.parts
        ]


_ANYTHING = [Alternative(name) for name in TYPES]


class SchemaExpander:
    """The expander of one document's schemas into their alternatives. It remembers each result."""

    def __init__(self, document: SchemaDocument, spend: Callable[[], None]) -> None:
        self.document = document
        self._spend = spend
        self._unfolded: dict[int, list[Alternative]] = {}
        self._open: set[int] = set()
        self._merged: dict[tuple[int, ...], list[Alternative]] = {}

    def alternatives(self, schemas: Conjunction) -> list[Alternative]:
        key = tuple(id(schema) for schema in schemas if schema is not True)
        if key not in self._merged:
            self._merged[key] = _with_enumerations_merged(self._all_of(map(self._unfold, schemas)))
        return self._merged[key]

    def _all_of(self, unions: Iterable[list[Alternative]]) -> list[Alternative]:
        found = _ANYTHING
        for union in (union for union in unions if union is not _ANYTHING):
            self._spend()
            if sum(one.type == other.type for one in found for other in union) > _MAX_ALTERNATIVES:
                raise TooComplexError(f"its unions have more than {_MAX_ALTERNATIVES:,} combinations")
            joined = (one & other for other in union for one in found if one.type == other.type)
            found = [alternative for alternative in joined if alternative.values != {}]
        return found

    def _unfold(self, schema: Json) -> list[Alternative]:
        if schema is True:
            return _ANYTHING
        if id(schema) not in self._unfolded:
            if id(schema) in self._open:
                raise TooComplexError("it is defined in terms of itself")
            self._open.add(id(schema))
            try:
                self._unfolded[id(schema)] = self._all_of(self._unions(schema))
            finally:
                self._open.remove(id(schema))
        return self._unfolded[id(schema)]

    def _unions(self, schema: Json) -> Iterator[list[Alternative]]:
        rules = self.document.rules(schema)
        notes = tuple((keyword, canonical(value)) for keyword, value in self.document.notes(schema).items())
        parts = (rules,) if rules.keys() - _COMBINING else ()
        named = rules.get("type", TYPES)
        types = {"number" if name == "integer" else name for name in ([named] if isinstance(named, str) else named)}
        yield [Alternative(name, parts, tuple(_opaque(rules, name)), notes) for name in TYPES if name in types]
        if "$ref" in rules:
            target = follow(rules["$ref"], self.document.root)
            unknown = (OpaqueKeyword("$ref", {"$ref": rules["$ref"]}),)
            yield [Alternative(name, (), unknown) for name in TYPES] if target is None else self._unfold(target)
        yield from map(self._unfold, rules.get("allOf", ()))
        if "anyOf" in rules:
            yield [alternative for branch in rules["anyOf"] for alternative in self._unfold(branch)]
        if "oneOf" in rules:
            yield self._one_of(rules["oneOf"])

    def _one_of(self, branches: list[Json]) -> list[Alternative]:
        """It is `anyOf`, but for the alternatives that a value may share with another branch."""
        unions = [self._unfold(branch) for branch in branches]
        shared = {
            alternative
            for first, second in combinations(unions, 2)
            for one in first
            for other in second
            if not self._are_disjoint(one, other)
            for alternative in (one, other)
        }
        exclusive = OpaqueKeyword("oneOf", {"oneOf": branches})
        return [
            replace(alternative, opaque=(*alternative.opaque, exclusive)) if alternative in shared else alternative
            for union in unions
            for alternative in union
        ]

    def _are_disjoint(self, one: Alternative, other: Alternative, depth: int = 0) -> bool:
        if one.type != other.type:
            return True
        if one.values is not None and other.values is not None:
            return one.values.keys().isdisjoint(other.values)
        if listed := one.values or other.values:
            return not any(one.fits(value) and other.fits(value) for value in listed.values())
        if one.type != "object" or depth == _MAX_DISCRIMINATOR_DEPTH:
            return False
        self._spend()
        for name in {**one.required, **other.required}:
            try:
                firsts, seconds = self.alternatives(one.member(name)), self.alternatives(other.member(name))
            except TooComplexError:  # The member may be the very union that is being unfolded.
                continue
            if all(self._are_disjoint(first, second, depth + 1) for first in firsts for second in seconds):
                return True
        return False


def _opaque(rules: JsonObject, type_name: str) -> Iterator[OpaqueKeyword]:
    for keywords, types in _OPAQUE.items():
        if keywords[0] in rules and type_name in types:
            yield OpaqueKeyword(keywords[0], {keyword: rules[keyword] for keyword in keywords if keyword in rules})
    for keyword, name in _UNEVALUATED.items():
        if keyword in rules and name == type_name:
            yield OpaqueKeyword(keyword, rules)  # What it means depends on all that is beside it.


def _with_enumerations_merged(alternatives: list[Alternative]) -> list[Alternative]:
    """A union of constants is an enum."""
    merged = [alternative for alternative in alternatives if not alternative.is_enumeration]
    for name in TYPES:
        group = [alternative for alternative in alternatives if alternative.type == name and alternative.is_enumeration]
        if len(group) < 2:
            merged += group
            continue
        common = [note for note in group[0].notes if all(note in alternative.notes for alternative in group)]
        own = [
            (keyword, canonical([*(alternative.values or {}).values()]) + f" {text}")
            for alternative in group
            for keyword, text in alternative.notes
            if (keyword, text) not in common
        ]
        values = [value for alternative in group for value in (alternative.values or {}).values()]
        merged.append(Alternative(name, ({"enum": values},), (), (*common, *own)))
    return merged
