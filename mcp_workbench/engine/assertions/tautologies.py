"""Checks that hold for every answer, as their wording alone shows."""

import re
from collections.abc import Iterator
from functools import lru_cache

from mcp_workbench.collection.model import VALUE_NAMES, Check
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import type_name
from mcp_workbench.engine.assertions.operators import search
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.paths import parse_path

# What lets a pattern that is found in empty text be missed in other text.
_MAY_MISS = re.compile(r"\$|\\[ZzB]|\(\?<?!|\(\?\(")


def always_true(check: Check) -> Iterator[tuple[str, str, str]]:
    """The operator, why it holds for every answer, and what to write."""
    operators, gives_list = check.operators, _gives_list(check.path)
    if check.negated:
        for name in ("equals", "one_of", "type") if gives_list else ():
            operand = operators.get(name, [])
            if name not in operators or (isinstance(operand, str) and has_template(operand)):
                continue
            kinds = [operand] if name == "type" else map(type_name, operand if name == "one_of" else [operand])
            if "array" not in kinds:
                reason = f"this check cannot fail: {check.path} gives a list of matches, and '{name}' names no list"
                yield name, reason, f"Write any: {{{name}: …}} in its place, to look at each match."
        return
    if operators.get("contains") in ("", {}):
        yield "contains", "everything contains this", "Write what to look for."
    if "matches" in operators and _matches_everything(operators["matches"]):
        yield "matches", "this pattern is found in any text", "Use + for *, anchor it with ^ and $, or drop a stray |."
    if operators.get("length") == {"gte": 0}:
        yield "length", "every length is at least 0", "Write {gte: 1} for 'not empty'."
    if operators.get("schema") == {}:
        yield "schema", "everything satisfies an empty schema", "Add keywords, such as 'type' and 'required'."
    if gives_list and operators == {"type": "array"}:
        yield "type", f"{check.path} always gives a list of matches", "Check the list itself, or use 'each'."
    if operators.get("exists") and (check.path or "").strip() in ("$", *VALUE_NAMES):
        yield "exists", f"{check.path} always exists, if only as null", "Write not: true with equals: null."
    if "rule" in operators and _is_constant(operators["rule"]):
        yield "rule", "this rule names no value, so it is always true", "Make it about 'output', 'text' or a variable."


def _gives_list(path: str | None) -> bool:
    try:
        return path is not None and parse_path(path).gives_many
    except WorkbenchError:  # It is reported with the path's uses.
        return False


@lru_cache(maxsize=256)
def _matches_everything(pattern: str) -> bool:
    try:
        return not has_template(pattern) and not _MAY_MISS.search(pattern) and bool(search(pattern, ""))
    except WorkbenchError:
        return False


@lru_cache(maxsize=256)
def _is_constant(rule: str) -> bool:
    try:
        return not cel.free_names(rule) and cel.holds(rule, {})
    except WorkbenchError:
        return False
