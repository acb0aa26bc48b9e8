"""The operators that test one value. Each says what it expects, and raises if it cannot tell."""

import contextlib
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import NamedTuple

from mcp_workbench.core.diff import Difference, differences
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import (
    TYPE_NAMES,
    Json,
    describe_type,
    format_path,
    has_type,
    is_number,
    json_equal,
    parse_json,
    to_json,
    type_name,
)
from mcp_workbench.core.limits import OutOfTime, processor_limit, with_time_limit_for
from mcp_workbench.core.text import plural, suggest
from mcp_workbench.engine.assertions.equality import Equality
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError, schema_problem

MAX_PATTERN_SECONDS = 3.0
_MAX_QUOTED_PATTERN = 200

_BRIEF = 70
_EXACT = Equality()
_COMPARISONS = {
    "gt": (operator.gt, "more than"),
    "gte": (operator.ge, "at least"),
    "lt": (operator.lt, "less than"),
    "lte": (operator.le, "at most"),
}


class Verdict(NamedTuple):
    holds: bool
    expectation: str
    """Completes "expected X to …"."""
    finding: str | None = None
    """Completes "but …", where the value itself would not explain."""
    hint: str | None = None
    message: str | None = None
    """All that a failure says, where "expected …, but …" does not fit."""


def brief(value: Json) -> str:
    """A short value as JSON, a long one by its size. Nothing is cut, so a secret in it can still be masked."""
    if not isinstance(value, (str, list, dict)) or len(value) <= _BRIEF:
        text = to_json(value)
        if len(text) <= _BRIEF or is_number(value):
            return text
    unit = "character" if isinstance(value, str) else "item" if isinstance(value, list) else "key"
    return f"{describe_type(value)} of {plural(len(value), unit)}"


def number_operand(operand: Json, name: str) -> int | float:
    """Text from a template counts if it spells a number."""
    if isinstance(operand, str):
        with contextlib.suppress(ValueError):
            operand = parse_json(operand)
    if not is_number(operand):
        raise WorkbenchError(f"'{name}' needs a number, but was given {brief(operand)}")
    return operand


def compile_pattern(pattern: Json) -> re.Pattern[str]:
    try:
        return re.compile(pattern if isinstance(pattern, str) else to_json(pattern))
    except (re.error, RecursionError, OverflowError) as error:
        hint = "Put a backslash before any of ( ) [ ] { } . * + ? that is meant literally, or use 'contains'."
        raise WorkbenchError(f"invalid regular expression: {error}", hint) from None


def search(pattern: Json, text: str) -> re.Match[str] | None:
    compiled = compile_pattern(pattern)
    hint = "A repeat inside a repeat, such as (a+)+, can take for ever. Simplify the pattern."
    with processor_limit(
        MAX_PATTERN_SECONDS, WorkbenchError(f"the pattern was still running after {MAX_PATTERN_SECONDS:g}s", hint)
    ):
        return compiled.search(text)


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> SchemaValidator:
    schema = parse_json(schema_text)
    if problem := schema_problem(schema):
        raise UnusableSchemaError(problem)
    return SchemaValidator(schema)


def _wrong_type(name: str, wanted: str, value: Json, hint: str | None = None) -> WorkbenchError:
    return WorkbenchError(f"'{name}' needs {wanted}, but it is {describe_type(value)}", hint)


def equals(value: Json, operand: Json, equality: Equality = _EXACT) -> Verdict:
    if not equality.unordered or equality.within is None:
        return _equals(value, operand, equality)
    try:
        return with_time_limit_for(value, lambda: _equals(value, operand, equality))
    except OutOfTime:
        hint = "Many items are near each other. Compare fewer, or without 'within' or 'unordered'."
        raise WorkbenchError("pairing the items takes too long", hint) from None


def _equals(value: Json, operand: Json, equality: Equality) -> Verdict:
    if equality.within is not None and is_number(operand) and not is_number(value):
        raise _wrong_type("within", "a number", value)
    holds, finding, hint = json_equal(value, operand) or equality.holds(value, operand), None, None
    if not holds and isinstance(value, list) and isinstance(operand, list):
        if equality.unordered:
            extra, missing = equality.leftovers(value, operand)
            sides = (("lacks", missing), ("also has", extra))
            finding = "it " + " and ".join(f"{verb} {_some(items)}" for verb, items in sides if items)
        elif Equality(unordered=True).holds(value, operand):
            hint = "They differ only in their order. If that may vary, add 'unordered: true'."
    if not holds and isinstance(value, str) != isinstance(operand, str):
        text, other = (value, operand) if isinstance(value, str) else (operand, value)
        if not isinstance(other, dict | list) and text == to_json(other):
            hint = (
                f"One is text and the other is {describe_type(other)}. Add or remove quotes; with -e, write NAME:=JSON."
            )
    elif not holds and isinstance(value, str) and value.strip() == operand.strip():
        hint = "They differ only in the white space around them."
    elif not holds and isinstance(value, str) and _look_alike(value, operand):
        hint = "They look alike, but differ in Unicode: a no-break space, say, or an accent as a character of its own."
    elif not holds and isinstance(value, float) and is_number(operand) and math.isclose(value, operand):
        hint = "They differ only by rounding. Add 'within: 0.000001'."
    if not holds and equality == _EXACT and brief(value) == brief(operand):
        finding = _first_of(differences(operand, value))
    return Verdict(holds, f"equal {brief(operand)}{equality.wording}", finding, hint)


def _look_alike(one: str, other: str) -> bool:
    return unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other)


def _first_of(found: Iterable[Difference]) -> str | None:
    """The finding for values that are too long to be shown, whose sizes would not explain."""
    for path, kind, expected, actual in found:
        place = format_path(path, "")
        if kind != "changed":
            return f"it {'lacks' if kind == 'missing' else 'also has'} {place}"
        if brief(actual) == brief(expected):
            return f"its {place or 'text'} differs"
        return f"its {place} is {brief(actual)}, not {brief(expected)}"
    return None


def _some(items: list[Json]) -> str:
    return ", ".join(map(brief, items[:3])) + (f" and {len(items) - 3:,} more" if len(items) > 3 else "")


def _one_of(value: Json, operand: Json) -> Verdict:
    if not isinstance(operand, list):
        raise WorkbenchError(f"'one_of' needs a list, but was given {brief(operand)}")
    holds, hint = any(json_equal(value, choice) for choice in operand), None
    if not holds and isinstance(value, list) and not any(isinstance(choice, list) for choice in operand):
        hint = "To hold every item of the list against it, write each: {one_of: […]}."
    return Verdict(holds, f"be one of {brief(operand)}", hint=hint)


def _is_subset(part: Json, whole: Json) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_subset(value, whole[key]) for key, value in part.items())
    return json_equal(part, whole)


def _contains(value: Json, operand: Json) -> Verdict:
    expectation = f"contain {brief(operand)}"
    if isinstance(value, list):
        is_member = any(json_equal(item, operand) for item in value)
        if not is_member and operand and isinstance(operand, dict) and any(_is_subset(operand, item) for item in value):
            hint = (
                "A member must be equal as a whole. Point the path at one key of each, "
                f"as in $[*].{next(iter(operand))}."
            )
            raise WorkbenchError("a member has these keys and more, so neither answer would be right", hint)
        return Verdict(is_member, expectation)
    if isinstance(value, str):
        if not isinstance(operand, str):
            raise WorkbenchError(f"it is text, which cannot contain {describe_type(operand)}", "Quote the operand.")
        return Verdict(operand in value, expectation)
    if not isinstance(value, dict):
        raise _wrong_type("contains", "text, a list or an object", value, "Use 'equals'.")
    if not isinstance(operand, dict):
        hint = "Give 'key: value' pairs, or look for a key with 'exists'."
        raise WorkbenchError(f"it is an object, which cannot contain {describe_type(operand)}", hint)
    if (holds := _is_subset(operand, value)) or brief(value).startswith("{"):
        return Verdict(holds, expectation)
    return Verdict(False, expectation, _first_of(differences(operand, _named_by(operand, value))))


def _named_by(part: Json, whole: Json) -> Json:
    """Without the keys that `contains` does not look at."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return {key: _named_by(value, whole[key]) for key, value in part.items() if key in whole}
    return whole


def _matches(value: Json, operand: Json) -> Verdict:
    if not isinstance(value, str):
        raise _wrong_type("matches", "text", value, "Point the path at text, or leave it out to search all the text.")
    pattern, is_found = compile_pattern(operand), search(operand, value) is not None
    # A long one stands whole in the failure's details. Cutting it here could split a secret, and so unmask it.
    is_short = len(pattern.pattern) <= _MAX_QUOTED_PATTERN
    return Verdict(is_found, f"match /{pattern.pattern}/" if is_short else "match the pattern")


def _compare(name: str, value: Json, operand: Json) -> Verdict:
    bound = number_operand(operand, name)
    if not is_number(value):
        hint = "For digits in text use a rule, such as int(output.count) > 0." if isinstance(value, str) else None
        raise _wrong_type(
            name, "a number", value, "Use 'length' for a list's size." if isinstance(value, list) else hint
        )
    compare, words = _COMPARISONS[name]
    return Verdict(compare(value, bound), f"be {words} {bound}")


def _length(value: Json, operand: Json) -> Verdict:
    if not isinstance(value, str | list | dict):
        raise _wrong_type("length", "text, a list or an object", value)
    finding = f"its length is {len(value)}"
    if not isinstance(operand, dict):
        wanted = number_operand(operand, "length")
        return Verdict(len(value) == wanted, f"have length {wanted}", finding)
    if not operand or operand.keys() - _COMPARISONS.keys():
        raise WorkbenchError(f"'length' needs a number or bounds, but was given {brief(operand)}")
    verdicts = [_compare(name, len(value), bound) for name, bound in operand.items()]
    bounds = " and ".join(verdict.expectation.removeprefix("be ") for verdict in verdicts)
    return Verdict(all(verdict.holds for verdict in verdicts), f"have a length of {bounds}", finding)


def _type(value: Json, operand: Json) -> Verdict:
    if operand not in TYPE_NAMES:
        raise WorkbenchError(f"{brief(operand)} is not a JSON type", suggest(str(operand), TYPE_NAMES))
    return Verdict(has_type(value, operand), f"be of type {operand}", f"it is of type {type_name(value)}")


def _schema(value: Json, operand: Json) -> Verdict:
    violations = _validator(to_json(operand)).violations(value)
    finding = "; ".join(
        violation.describe("") if violation.path else f"it {violation.message}" for violation in violations[:5]
    )
    return Verdict(not violations, "satisfy the schema", finding or "it does")


VALUE_OPERATORS: dict[str, Callable[[Json, Json], Verdict]] = {
    "equals": equals,
    "one_of": _one_of,
    "contains": _contains,
    "matches": _matches,
    **{name: partial(_compare, name) for name in _COMPARISONS},
    "length": _length,
    "type": _type,
    "schema": _schema,
}
