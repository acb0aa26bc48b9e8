"""The keys of a check."""

from mcp_workbench.collection.format.shapes import (
    INVALID,
    Anything,
    ByType,
    Choice,
    Duration,
    Flag,
    Key,
    MapOf,
    Number,
    OrTemplate,
    Record,
    Text,
)
from mcp_workbench.collection.model import Check
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import TYPE_NAMES, Json, JsonObject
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

OPERATORS = {
    "equals": Key(Anything(), 'Equal as JSON: 1 equals 1.0, but not true or "1".'),
    "contains": Key(Anything(), "A substring of text, a member of a list, or a subset of an object."),
    "matches": Key(Text(), "A regular expression that is found in the text."),
    "exists": Key(Flag(), "Whether the path matches something."),
    **{name: Key(_NUMBER, f"{words} this number.") for name, words in _BOUNDS.items()},
    "length": Key(ByType(_COUNT, mapping=_RANGE), "The length of text, a list or an object: a number, or bounds."),
    "type": Key(OrTemplate(Choice(TYPE_NAMES)), "The value's JSON type."),
    "schema": Key(OrTemplate(MapOf(Anything())), "A JSON Schema that the value satisfies."),
    "rule": Key(Text(), "A CEL expression that is true."),
    "is_error": Key(Flag(), "Whether the server answers with isError or a JSON-RPC error."),
    "max_duration": Key(OrTemplate(Duration()), "The longest that the call may take."),
    "max_tokens": Key(_COUNT, "The largest estimated size of the result."),
}


def _build_check(values: JsonObject, at: Origin, problems: list[Problem]) -> Json:
    operators = {name: operand for name, operand in values.items() if name in OPERATORS}
    if not operators:
        if all(key in values or key.startswith("x-") for key in at.value):
            problems.append(at.problem("this check has no operator", f"Add one of: {listing(OPERATORS, 20)}."))
        return INVALID
    if "exists" in operators and "path" not in at.value:
        problems.append(at.problem("'exists' needs a 'path'", "Name what should exist, such as path: $.id."))
    if "trim" in values and "equals" not in at.value:
        problems.append(at.child("trim").problem("'trim' goes with 'equals'", "Remove it.", key=True))
    negated, trim = values.get("not", False), values.get("trim", False)
    return Check(operators, values.get("path"), negated, values.get("message"), at, trim)


CHECK = Record(
    {
        "path": Key(Text(), "A JSONPath into the output, or one that starts at a value such as result or error."),
        **OPERATORS,
        "trim": Key(Flag(), "Has 'equals' ignore the white space around text."),
        "not": Key(Flag(), "Passes when the operators do not all hold."),
        "message": Key(Text(), "What to say when the check fails."),
    },
    _build_check,
    constraints={
        "anyOf": [{"required": [name]} for name in OPERATORS],
        "dependentRequired": {"exists": ["path"], "trim": ["equals"]},
    },
    mistakes={
        **dict.fromkeys(("eq", "value", "is"), "Did you mean 'equals'?"),
        **dict.fromkeys(("regex", "pattern"), "Did you mean 'matches'?"),
        **dict.fromkeys(("not_equals", "not_contains"), "Use the plain operator together with 'not: true'."),
        "error": "Did you mean 'is_error'?",
    },
)
