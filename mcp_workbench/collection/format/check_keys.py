"""The keys of a check, and of a capture."""

from collections.abc import Iterator

from mcp_workbench.collection.format.shapes import (
    INVALID,
    Anything,
    ByType,
    Choice,
    Duration,
    Flag,
    Key,
    ListOf,
    MapOf,
    Named,
    Number,
    OrTemplate,
    Record,
    Text,
)
from mcp_workbench.collection.model import Check
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import TYPE_NAMES, Json, JsonObject, is_number, leaves
from mcp_workbench.core.text import listing
from mcp_workbench.yamlio.source import Origin

_NUMBER = OrTemplate(Number())
_COUNT = OrTemplate(Number(whole=True, minimum=0))
_BOUNDS = {"gt": "More than", "gte": "At least", "lt": "Less than", "lte": "At most"}


def _build_range(values: JsonObject, at: Origin, problems: list[Problem]) -> Json:
    if all(key.startswith("x-") for key in at.value):
        problems.append(at.problem("'length' has no bound", "Write a number, or bounds such as {gte: 1, lte: 10}."))
    return values


_RANGE = Record(
    {name: Key(_COUNT, f"{words} this many.") for name, words in _BOUNDS.items()},
    _build_range,
    constraints={"not": {"propertyNames": {"pattern": "^x-"}}},
    mistakes={"min": "Did you mean 'gte'?", "max": "Did you mean 'lte'?"},
)

_FOR_ITEMS = ListOf(Named("check", lambda: CHECK), "a check", one_will_do=True, may_be_empty=False)
_ABOUT_THE_CALL = ("is_error", "http_status", "max_duration")
_WITH_EQUALS = ("trim", "unordered", "within")

OPERATORS = {
    "equals": Key(Anything(), 'Equal as JSON: 1 equals 1.0, but not true or "1".'),
    "one_of": Key(OrTemplate(ListOf(Anything(), may_be_empty=False)), "Equal to one of these."),
    "contains": Key(Anything(), "A substring of text, a member of a list, or a subset of an object."),
    "matches": Key(Text(), "A regular expression that is found in the text."),
    "exists": Key(Flag(), "Whether the path matches something."),
    **{name: Key(_NUMBER, f"{words} this number.") for name, words in _BOUNDS.items()},
    "length": Key(ByType(_COUNT, mapping=_RANGE), "The length of text, a list or an object: a number, or bounds."),
    "type": Key(OrTemplate(Choice(TYPE_NAMES)), "The value's JSON type."),
    "schema": Key(OrTemplate(MapOf(Anything())), "A JSON Schema that the value satisfies."),
    "each": Key(_FOR_ITEMS, "Checks that every item of a list passes. In them, $ is the item."),
    "any": Key(_FOR_ITEMS, "Checks that at least one item of a list passes. In them, $ is the item."),
    "rule": Key(Text(), "A CEL expression that is true."),
    "is_error": Key(Flag(), "Whether the server answers with isError or a JSON-RPC error."),
    "http_status": Key(
        OrTemplate(Number(whole=True, minimum=100, maximum=999)), "The HTTP status of the call, or of the handshake."
    ),
    "max_duration": Key(OrTemplate(Duration()), "The longest that the call may take."),
    "max_tokens": Key(_COUNT, "The largest estimated size of the result."),
}


def _build_check(values: JsonObject, at: Origin, problems: list[Problem]) -> Json:
    operators = {name: operand for name, operand in values.items() if name in OPERATORS}
    if not operators:
        if all(key in values or key.startswith("x-") for key in at.value):
            problems.append(
                at.problem("this check has no operator", f"Add one of: {listing(OPERATORS, len(OPERATORS))}.")
            )
        return INVALID
    if "exists" in operators and "path" not in at.value:
        problems.append(at.problem("'exists' needs a 'path'", "Name what should exist, such as path: $.id."))
    problems += _modifier_problems(values, at)
    for_items: dict[str, list[Check]] = {name: operators[name] for name in ("each", "any") if name in operators}
    for inner in (inner for checks in for_items.values() for inner in checks):
        for name in inner.operators.keys() & _ABOUT_THE_CALL:
            message = f"'{name}' is about the call, not about an item"
            problems.append(inner.origin.child(name).problem(message, "Make it a check of its own.", key=True))
    return Check(
        operators | {name: at.value[name] for name in for_items},
        values.get("path"),
        values.get("not", False),
        values.get("message"),
        at,
        for_items=for_items,
        **{name: values[name] for name in _WITH_EQUALS if name in values},
    )


def _modifier_problems(values: JsonObject, at: Origin) -> Iterator[Problem]:
    if "equals" not in at.value:
        for name in filter(values.__contains__, _WITH_EQUALS):
            yield at.child(name).problem(f"'{name}' goes with 'equals'", "Add 'equals', or remove it.", key=True)
        return
    operand = values["equals"]
    if any(isinstance(leaf, str) and has_template(leaf) for _, leaf in leaves(operand)):
        return
    if values.get("unordered") and not isinstance(operand, list | dict):
        yield at.child("equals").problem("'unordered' needs a list to compare with", "Write equals: [a, b].")
    if "within" in values and not any(is_number(leaf) for _, leaf in leaves(operand)):
        yield at.child("equals").problem("'within' needs a number to compare with", "Write digits, without quotes.")


CHECK: Record = Record(
    {
        "path": Key(Text(), "A JSONPath into the output, or one that starts at a value such as result or error."),
        **OPERATORS,
        "trim": Key(Flag(), "Has 'equals' ignore the white space around text."),
        "unordered": Key(Flag(), "Has 'equals' ignore the order of lists, at every depth. Repeats still count."),
        "within": Key(OrTemplate(Number(minimum=0)), "How far each number may be from the one in 'equals'."),
        "not": Key(Flag(), "Passes when the operators do not all hold."),
        "message": Key(Text(), "What to say when the check fails."),
    },
    _build_check,
    constraints={
        "anyOf": [{"required": [name]} for name in OPERATORS],
        "dependentRequired": {"exists": ["path"], **{name: ["equals"] for name in _WITH_EQUALS}},
        "if": {"required": ["unordered"], "properties": {"unordered": {"const": True}}},
        "then": {"properties": {"equals": {"type": ["array", "object", "string"], "pattern": r"\{\{"}}},
    },
    mistakes={
        **dict.fromkeys(("eq", "value", "is"), "Did you mean 'equals'?"),
        **dict.fromkeys(("regex", "pattern"), "Did you mean 'matches'?"),
        **dict.fromkeys(("not_equals", "not_contains"), "Use the plain operator together with 'not: true'."),
        **dict.fromkeys(("all", "every", "for_each"), "Did you mean 'each'?"),
        **dict.fromkeys(("in", "enum", "oneOf", "any_of"), "Did you mean 'one_of'?"),
        **dict.fromkeys(("approx", "tolerance", "close_to", "delta"), "Use 'equals' together with 'within'."),
        **dict.fromkeys(("any_order", "ignore_order", "ordered"), "Use 'equals' together with 'unordered: true'."),
        "some": "Did you mean 'any'?",
        **dict.fromkeys(("status", "status_code"), "Did you mean 'http_status'?"),
        "error": "Did you mean 'is_error'?",
    },
)


def _build_capture(values: JsonObject, at: Origin, problems: list[Problem]) -> Json:
    if not values and all(key.startswith("x-") for key in at.value):
        problems.append(at.problem("this capture is empty", "Write a path, or {regex: 'id (\\w+)'}."))
    return {"path": "text", **values}


CAPTURE = ByType(
    Text(),
    mapping=Record(
        {
            "path": Key(Text(), "Where to look. Default: text."),
            "regex": Key(Text(), "A regular expression. Its first group is captured, or else the whole match."),
        },
        _build_capture,
        constraints={"anyOf": [{"required": ["path"]}, {"required": ["regex"]}]},
        mistakes=dict.fromkeys(("matches", "pattern", "re"), "Did you mean 'regex'?"),
    ),
)
