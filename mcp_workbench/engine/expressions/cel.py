"""CEL expressions. The library is loaded on first use, and nothing else imports it."""

import datetime
import math
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, describe_type
from mcp_workbench.engine.expressions.cel_loops import STRINGS, EvaluationError, Loops, OverBudgetError

_MENTION = re.compile(rf"""{STRINGS}|(?<![\w.])([A-Za-z_]\w*)(?:\s*\.\s*(\w++)(?!\s*\()|\[["']([\w-]+)["']\])?""")
_OPERAND = r"-?\w+(?:\.\w+|\[\w*\])*"
# Between brackets, commas and logical operators, so that each side is the whole operand.
_EQUALITY = re.compile(
    rf"(?:^|(?<=[(\[,&|?:]))\s*+({_OPERAND})\s*+(?:[=!]=\s*+({_OPERAND})\s*+(?=$|[)\],&|?:])|in\s*\[([-\w.,\s]+)\])"
)
_BOUND_BY_MACRO = re.compile(r"\.(?:all|exists|exists_one|map|filter)\(\s*(\w+)")
_UNDECLARED = re.compile(r"undeclared reference to '\.?([\w.]+)'")
_UNREPRESENTABLE_TEXT = re.compile("[\0\ud800-\udfff]")


@cache
def _environment() -> Any:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_strings
    except ImportError:
        hint = (
            "It has no build for this platform. Use the other operators, "
            "or Python 3.14 or older on glibc, macOS or x64 Windows."
        )
        raise WorkbenchError("CEL needs the package cel-expr-python, which is not installed", hint) from None
    return cel.NewEnv(extensions=[ext_strings.ExtStrings()])


@lru_cache(maxsize=1024)
def compile_expression(expression: str) -> Any:
    if "{{" in re.sub(STRINGS, "", expression) or re.search(r"""["']\{\{[\w.$]+\}\}["']""", expression):
        raise WorkbenchError("CEL takes no templates", "Use the bare name: output.id == note, not {{note}}.")
    try:
        return _environment().compile(expression, disable_check=True)
    except (RuntimeError, TypeError, ValueError) as error:
        reason = re.sub(r"^.*?<input>:\d+:(\d+): (Syntax error: )?", r"at column \1: ", str(error).splitlines()[0])
        hint = "CEL uses ==, &&, || and !, as in output.count > 0 && output.name != ''."
        raise WorkbenchError(f"invalid CEL {reason}", hint) from None


@lru_cache(maxsize=1024)
def mentions(expression: str) -> tuple[tuple[str, str | None], ...]:
    """Each name in the expression with the member that follows it: `steps.add` gives ("steps", "add").

    A method is no member: `env.size()` needs all of `env`.
    """
    found = ((name, dotted or quoted or None) for name, dotted, quoted in _MENTION.findall(expression) if name)
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=1024)
def equalities(expression: str) -> tuple[tuple[str, str], ...]:
    """The plain names and literals other than text that `==`, `!=` or `in [...]` compare, each pair both ways round."""
    code = re.sub(STRINGS, '""', expression)
    pairs = [(left, right.strip()) for left, one, many in _EQUALITY.findall(code) for right in (one or many).split(",")]
    bound = _BOUND_BY_MACRO.findall(code)
    return tuple(pair for left, right in pairs for pair in ((left, right), (right, left)) if pair[0] not in bound)


@lru_cache(maxsize=1024)
def free_names(expression: str) -> frozenset[str]:
    """The variables that the expression needs. Raises if it is malformed or calls an unknown function."""
    compile_expression(expression)
    try:
        _environment().compile(expression)
    except RuntimeError as error:
        undeclared = {name.split(".")[0] for name in _UNDECLARED.findall(str(error))}
        for name in sorted(undeclared):
            if re.search(rf"\b{name}\s*\(", expression):
                hint = (
                    "Use size(x) for a length."
                    if name in ("len", "length")
                    else "See the CEL section of the format's docs."
                )
                raise WorkbenchError(f"CEL has no function '{name}'", hint) from None
        return frozenset(undeclared)
    return frozenset()


def evaluate(expression: str, variables: Mapping[str, Json]) -> Json:
    compile_expression(expression)
    for name, value in variables.items():
        if flaw := _unrepresentable(value):
            raise WorkbenchError(f"'{name}' holds {flaw}, which CEL cannot represent", "Check it with a path instead.")
    try:
        return _as_json(Loops(_evaluate_once).value(expression, variables), expression)
    except EvaluationError as error:
        reason = re.sub(r"^[A-Z_]+: ", "", str(error))
        hint = "CEL does not mix types: convert with int(), double() or string()." if "overload" in reason else None
        raise WorkbenchError(f"cannot evaluate '{expression}': {reason}", hint) from None


def _evaluate_once(expression: str, variables: Mapping[str, Any]) -> Any:
    used = {name: variables[name] for name, _ in mentions(expression) if name in variables}
    try:
        result = compile_expression(expression).eval(data=used)
        failed, value = result.type().name() in ("ERROR", "UNKNOWN"), result.plain_value()
    except (RuntimeError, TypeError, ValueError) as error:
        failed, value = True, error
    if failed:
        # The library's errors have no kinds.
        raise OverBudgetError if "Iteration budget exceeded" in str(value) else EvaluationError(value)
    return value


def holds(expression: str, variables: Mapping[str, Json]) -> bool:
    value = evaluate(expression, variables)
    if not isinstance(value, bool):
        raise WorkbenchError(
            f"'{expression}' gives {describe_type(value)}, not true or false", "Compare it with something."
        )
    return value


def _unrepresentable(value: Json) -> str | None:
    """The library would cut such text short or drop the whole variable, and a rule could then pass wrongly."""
    if isinstance(value, str):
        return "a NUL or a lone surrogate" if _UNREPRESENTABLE_TEXT.search(value) else None
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return next(filter(None, map(_unrepresentable, items)), None)
    return "an integer beyond 64 bits" if isinstance(value, int) and not -(2**63) <= value < 2**63 else None


def _as_json(value: Any, expression: str) -> Json:
    if isinstance(value, dict):
        # CEL's maps have no order; sorting keeps runs repeatable.
        return {str(key): _as_json(value[key], expression) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_as_json(item, expression) for item in value]
    if isinstance(value, datetime.datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise WorkbenchError(f"'{expression}' gives {value!r}, which is not a JSON value", "Convert it with string().")
