"""Why a check that has passed could not have failed, judged by the value that it met."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, describe_type, is_number, type_name
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.cel_loops import STRINGS
from mcp_workbench.engine.expressions.dead_paths import slip_for
from mcp_workbench.schema.idle_keywords import misapplied_keywords

_QUOTES = "Add or remove quotes; with -e, write NAME:=JSON."
_CHAIN = r"[A-Za-z_]\w*(?:\.\w+|\[\d+\])*"
_LITERAL = rf"{STRINGS}|-?\d+(?:\.\d+)?|true|false"
# Only between && and the rule's ends, where nothing else can take part in the comparison.
_DENIAL = re.compile(
    rf"""{STRINGS} | (?:^|&&)\s*(?:
        (?P<left>{_CHAIN})\s*!=\s*(?P<right>{_LITERAL}|{_CHAIN})
        | !\s*\(\s*(?P<member>{_LITERAL}|{_CHAIN})\s+in\s+(?P<list>{_CHAIN})\s*\)
        | !\s*has\(\s*(?P<holder>{_CHAIN})\.(?P<key>\w+)\s*\)
    )\s*(?=$|&&)""",
    re.VERBOSE,
)


class Doubt(NamedTuple):
    reason: str
    """Completes "this check cannot fail: …"."""
    hint: str | None


def doubts_under_not(name: str, subject: str, value: Json, operand: Json) -> Iterator[Doubt]:
    """The operator does not hold, and never could."""
    if name in ("equals", "one_of"):
        choices = as_list(operand) if name == "one_of" else [operand]
        if choices and all(_never_equal(value, choice) for choice in choices):
            reason = f"{subject} is {describe_type(value)}, which never equals {describe_type(choices[0])}"
            yield Doubt(reason, _advice(value, choices[0]))
        elif name == "equals" and _items_never_equal(value, operand):
            reason = (
                f"an item of {subject} is {describe_type(value[0])}, which never equals {describe_type(operand[0])}"
            )
            yield Doubt(reason, _advice(value[0], operand[0]))
    elif name == "contains" and isinstance(value, list) and value:
        if all(_never_equal(item, operand) for item in value):
            reason = f"an item of {subject} is {describe_type(value[0])}, which never equals {describe_type(operand)}"
            is_nested = isinstance(value[0], dict | list)
            yield Doubt(
                reason,
                "Point the path further in, as in $.users[*].role or $.users[*].tags[*]." if is_nested else _QUOTES,
            )
        elif isinstance(operand, dict):
            yield from _never_subset(subject, [item for item in value if isinstance(item, dict)], operand)
    elif name == "contains" and isinstance(value, dict) and isinstance(operand, dict):
        yield from _never_subset(subject, [value], operand)
    elif name == "length" and is_number(operand) and (operand < 0 or operand % 1):
        yield Doubt(f"no length is {operand}", "Write a whole number.")


def rule_doubts(rule: str, variables: JsonObject) -> Iterator[Doubt]:
    """The parts of a rule that deny what could never be so."""
    for denial in _DENIAL.finditer(rule):
        try:
            met = {
                part: cel.evaluate(text, variables)
                for part, text in denial.groupdict().items()
                if text and part != "key"
            }
        except WorkbenchError:  # It names a loop's variable.
            continue
        if "left" in met and _never_equal(met["left"], met["right"]):
            reason = (
                f"{denial['left']} is {describe_type(met['left'])}, which never equals {describe_type(met['right'])}"
            )
            yield Doubt(reason, "Compare values of one type; convert with int(), double() or string().")
        elif isinstance(met.get("list"), list):
            for doubt in doubts_under_not("contains", denial["list"], met["list"], met["member"]):
                yield doubt._replace(hint=f"Write !{denial['list']}.exists(item, …), with a test of each item.")
        elif isinstance(met.get("holder"), dict) and (meant := slip_for(denial["key"], met["holder"])):
            yield Doubt(f"{denial['holder']} has no '{denial['key']}' to begin with", f"Did you mean '{meant}'?")


def schema_doubts(subject: str, value: Json, schema: Json) -> Iterator[Doubt]:
    for keyword, place, met in misapplied_keywords(schema, value):
        where = ("$" if subject == "output" and place else subject) + place
        hint = "Add 'type' to the schema, or point the path at the value that is meant."
        if isinstance(met, list):
            hint = "To hold every item against the schema, write each: {schema: …}, or put it under 'items'."
        yield Doubt(f"'{keyword}' does not apply to {where}, which is {describe_type(met)}", hint)
    if isinstance(schema, dict) and isinstance(value, dict) and isinstance(named := schema.get("properties"), dict):
        for key in named:
            if key not in value and (meant := slip_for(key, (other for other in value if other not in named))):
                yield Doubt(f"{subject} has no '{key}' for 'properties' to check", f"Did you mean '{meant}'?")


def _never_equal(value: Json, operand: Json) -> bool:
    """Servers put null, and false, where a value of any type is missing."""
    if value is None or operand is None or type_name(value) == type_name(operand):
        return False
    return (
        operand is not False
        or (isinstance(value, str) and value.lower() in ("true", "false"))
        or isinstance(value, list)
    )


def _items_never_equal(value: Json, operand: Json) -> bool:
    if not (isinstance(value, list) and isinstance(operand, list) and value and operand):
        return False
    return all(_never_equal(item, operand[0]) for item in value)


def _advice(value: Json, operand: Json) -> str:
    if isinstance(value, list):
        return "Use 'contains' to look for it among the items."
    if isinstance(value, dict):
        return "Point the path at one of its keys."
    return "Use 'one_of' for a choice of values." if isinstance(operand, list) else _QUOTES


def _never_subset(subject: str, objects: list[Json], part: Json) -> Iterator[Doubt]:
    for key, wanted in part.items():
        held = [item[key] for item in objects if key in item]
        if not held and (meant := slip_for(key, {name: None for item in objects for name in item})):
            yield Doubt(f"nothing in {subject} has '{key}'", f"Did you mean '{meant}'?")
        elif held and all(_never_equal(value, wanted) for value in held):
            reason = f"'{key}' in {subject} is {describe_type(held[0])}, which never equals {describe_type(wanted)}"
            yield Doubt(reason, _advice(held[0], wanted))
        elif isinstance(wanted, dict):
            yield from _never_subset(subject, [value for value in held if isinstance(value, dict)], wanted)
