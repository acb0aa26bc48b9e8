"""Plausible values for a schema: a starting point that the schema accepts."""

import math
import re
from collections.abc import Iterator

from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, is_number
from mcp_workbench.schema.patterns import text_matching
from mcp_workbench.schema.references import (
    branch_type,
    branches,
    choices,
    extra_property_schema,
    item_schema,
    required_names,
)

_MAX_DEPTH = 6
_MAX_ITEMS = 100
_BY_FORMAT = {
    "date": "2030-01-02",
    "date-time": "2030-01-02T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "PT5M",
    "email": "user@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_BY_NAME = {
    "timezone": "Europe/London",
    "url": _BY_FORMAT["uri"],
    "uri": _BY_FORMAT["uri"],
    "email": _BY_FORMAT["email"],
    "date": _BY_FORMAT["date"],
    "time": "09:30",
    "path": ".",
}


def example(schema: Json, root: Json = None, name: str = "", _within: tuple[object, ...] = ()) -> Json:
    """A value with every required member and no optional one."""
    root = schema if root is None else root
    options = branches(schema, root)
    # Deep down, the simplest alternative is the one that ends a recursion.
    avoided = ("null",) if len(_within) < _MAX_DEPTH // 2 else ("object", "array")
    branch = next((option for option in options if branch_type(option) not in avoided), options[0])
    for offered in (branch.get("default"), *as_list(branch.get("examples"))):
        if offered is not None and _fits(offered, branch, root):
            return offered
    if values := choices(branch):
        return values[0]
    members = branch.get("properties")
    goes_on = len(_within) < _MAX_DEPTH and not any(members is outer for outer in _within if outer)
    match branch_type(branch):
        case "object":
            return _example_object(branch, root, (*_within, members)) if goes_on else {}
        case "array":
            return _example_list(branch, root, name, _within) if goes_on else []
        case "integer" | "number":
            return _example_number(branch)
        case "boolean":
            return False
        case "null":
            return None
    return _example_text(branch, name)


def _fits(value: Json, branch: JsonObject, root: Json) -> bool:
    from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError

    definitions = {key: item for key, item in as_object(root).items() if key in ("$defs", "definitions", "$schema")}
    try:
        return not SchemaValidator({**definitions, **branch}).violations(value)
    except UnusableSchemaError:
        return False


def _example_object(branch: JsonObject, root: Json, within: tuple[object, ...]) -> JsonObject:
    declared = as_object(branch.get("properties"))
    names = list(dict.fromkeys(required_names(branch)))
    spare = [name for name in (*declared, "key") if name not in names]
    names += spare[: max(0, _count(branch, "minProperties", 0) - len(names))]
    extra = extra_property_schema(branch)
    return {name: example(declared.get(name, extra), root, name, within) for name in names}


def _example_list(branch: JsonObject, root: Json, name: str, within: tuple[object, ...]) -> list[Json]:
    usual = len(as_list(branch.get("prefixItems"))) or int(len(within) < _MAX_DEPTH // 2)
    size = min(max(_count(branch, "minItems", 0), usual), _count(branch, "maxItems", _MAX_ITEMS))
    items: list[Json] = []
    for index in range(size):
        schema = item_schema(branch, index)
        item = example(schema, root, name, (*within, None))
        if branch.get("uniqueItems") is True and item in items:
            offered = [value for option in branches(schema, root) for value in choices(option) or ()]
            others = (other for other in (*offered, *_variations(item, size)) if other not in items)
            item = next((other for other in others if _fits(other, as_object(schema), root)), item)
        items.append(item)
    return items


def _variations(value: Json, count: int) -> Iterator[Json]:
    if isinstance(value, bool):
        yield not value
    elif is_number(value):
        yield from (other for n in range(1, count + 1) for other in (value + n, value * (n + 1), value / (n + 1)))
    elif isinstance(value, str):
        yield from (f"{value}{n}" for n in range(2, count + 1))
        yield from (value[:-1] + last for last in "123456789bcdefgBCDEFG")
    elif isinstance(value, dict):
        yield from ({**value, key: other} for key, item in value.items() for other in _variations(item, count))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in _variations(value[0], count))


def _count(branch: JsonObject, keyword: str, default: int) -> int:
    return min(int(branch[keyword]), _MAX_ITEMS) if is_number(branch.get(keyword)) else default


def _example_number(branch: JsonObject) -> int | float:
    def bound(keyword: str, default: float) -> float:
        return branch[keyword] if is_number(branch.get(keyword)) and abs(branch[keyword]) < 1e100 else default

    above, below = bound("exclusiveMinimum", -math.inf), bound("exclusiveMaximum", math.inf)
    low, high = max(bound("minimum", -math.inf), above), min(bound("maximum", math.inf), below)
    step = bound("multipleOf", 1) if bound("multipleOf", 1) > 1e-100 else 1
    edges = [math.floor(edge / step) + shift for edge in (low, high) if math.isfinite(edge) for shift in (0, 1, -1)]
    candidates = (step * multiple for multiple in (1, *edges))
    fitting = (number for number in candidates if low <= number <= high and above < number < below)
    return next(fitting, (low + high) / 2 if math.isfinite(low + high) else 1)


def _example_text(branch: JsonObject, name: str) -> str:
    last_word = (re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) or [""])[-1].lower()
    text = _BY_FORMAT.get(str(branch.get("format"))) or _BY_NAME.get(last_word, "example")
    text = text.ljust(_count(branch, "minLength", 0), "x")[: _count(branch, "maxLength", _MAX_ITEMS)]
    pattern = branch.get("pattern")
    return text_matching(pattern, text) if isinstance(pattern, str) else text
