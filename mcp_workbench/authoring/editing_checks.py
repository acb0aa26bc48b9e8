"""Writing and changing one check, with the last answer in view. `OMITTED` stands for no answer."""

import re

from mcp_workbench.authoring.typed_values import blank_value, plain_shape, problems_as
from mcp_workbench.collection.format.check_keys import CHECK, OPERATORS
from mcp_workbench.collection.format.shapes import ListOf
from mcp_workbench.collection.model import VALUE_NAMES
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, is_number, json_equal, to_json, type_name
from mcp_workbench.core.secrets import MASK
from mcp_workbench.engine.results import CheckResult
from mcp_workbench.schema.form import OMITTED

MODIFIERS = {name: key for name, key in CHECK.keys.items() if name not in (*OPERATORS, "path", "not")}
"""The keys that adjust a check, and have no cell in its row."""

_LONGEST_PROPOSED = 300


def operator_names() -> dict[str, str]:
    """Each operator with its description, and then each under `not`."""
    plain = {name: key.description for name, key in OPERATORS.items()}
    return plain | {f"not {name}": f"The opposite of '{name}'." for name in plain}


def holds_checks(operator: str) -> bool:
    shape = plain_shape(OPERATORS[operator].shape) if operator in OPERATORS else None
    return isinstance(shape, ListOf) and plain_shape(shape.item) is CHECK


def as_path(typed: str) -> str:
    """`title` is `$.title`."""
    typed = typed.strip()
    root = re.match(r"\w*", typed)
    if not typed or typed.startswith("$") or (root and root[0] in (*VALUE_NAMES, "steps")):
        return typed
    return f"${typed}" if typed.startswith((".", "[")) else f"$.{typed}"


def _holding_operand(operator: str, actual: Json) -> Json:
    """One with which the operator holds for the value, or `OMITTED`."""
    if actual is OMITTED:
        return OMITTED
    if operator == "type":
        return type_name(actual)
    if operator == "length":
        return len(actual) if isinstance(actual, str | list | dict) else OMITTED
    if MASK in to_json(actual):
        return OMITTED
    if operator == "equals" or (operator == "contains" and isinstance(actual, str)):
        return escape(actual)
    if operator in ("gte", "lte") and is_number(actual):
        return actual
    return [escape(actual)] if operator == "one_of" else OMITTED


def _starting_operand(operator: str, actual: Json) -> Json:
    operand = _holding_operand(operator, actual)
    if operand is not OMITTED and len(to_json(operand)) <= _LONGEST_PROPOSED:
        return operand
    return [{"equals": ""}] if holds_checks(operator) else blank_value(OPERATORS[operator].shape)


def new_check(path: str | None, operator: str, actual: Json) -> JsonObject:
    return {**({"path": path} if path else {}), operator: _starting_operand(operator, actual)}


def with_operator(check: JsonObject, old: str, typed: str, actual: Json) -> JsonObject:
    """A value that the user gave stays if the new operator can take it."""
    new = typed.removeprefix("not ")
    operand = check.get(old, "")
    was_proposed = old not in OPERATORS or json_equal(operand, _starting_operand(old, actual))
    fits = holds_checks(old) == holds_checks(new) and not problems_as(OPERATORS[new].shape, new, operand)
    if new != old and (was_proposed or not fits):
        operand = _starting_operand(new, actual)
    changed = {new if key == old else key: value for key, value in check.items() if key != "not"} | {new: operand}
    return changed | ({"not": True} if typed != new else {})


def accepted(check: JsonObject, operator: str, result: CheckResult) -> JsonObject | None:
    """The check, changed so that it holds for what was answered. None if no value would say that."""
    if result.negated:
        return None
    if operator in ("exists", "is_error"):
        return {**check, operator: not result.expected}
    operand = _holding_operand(operator, result.actual) if result.has_actual else OMITTED
    if operand is OMITTED:
        return None
    if operator == "one_of":
        return {**check, operator: [*as_list(check[operator]), *operand]} if isinstance(check[operator], list) else None
    return {**check, operator: operand}
