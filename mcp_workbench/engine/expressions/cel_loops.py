"""CEL's loops over long lists, run a piece at a time.

The library allows 10,000 iterations in one evaluation, and its `map` and `filter` take quadratic memory.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mcp_workbench.core.errors import WorkbenchError

PIECE = 1000
MAX_ITEMS = 1_000_000
MAX_PIECES = 2000
STRINGS = r"""[rR]"[^"]*"|[rR]'[^']*'|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'"""

_PIECES_BEFORE_FORECAST = 24
_LOOP = re.compile(r"\.\s*(all|exists|exists_one|map|filter)\s*\(\s*([A-Za-z_]\w*)\s*,")
_BUILDS_LIST = re.compile(r"\.\s*(?:map|filter)\s*\(")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

Variables = Mapping[str, Any]


class EvaluationError(Exception):
    """CEL gave an error in place of a value. The argument is its reason."""


class OverBudgetError(Exception):
    """One evaluation would loop too often."""


class _Loop(NamedTuple):
    start: int
    end: int
    target: str
    macro: str
    name: str
    body: str


class Loops:
    """The evaluation of one expression. `once` evaluates with the library, and raises this module's errors."""

    def __init__(self, once: Callable[[str, Variables], Any]) -> None:
        self._once, self._pieces, self._results = once, 0, 0

    def value(self, expression: str, variables: Variables) -> Any:
        try:
            return self._whole(expression, expression, variables)
        except OverBudgetError:
            pass
        variables, failures = dict(variables), {}
        while loop := _first_loop(expression):
            self._results += 1
            name = f"_loop{self._results}_"
            try:
                variables[name] = self._run(loop, variables)
            except EvaluationError as error:  # Left unset, it is an error that && and || may still absorb.
                failures[name] = error
            expression = f"{expression[: loop.start]} {name}{expression[loop.end :]}"
        try:
            return self._once(expression, variables)
        except EvaluationError as error:
            raise (next(iter(failures.values())) if "_loop" in str(error) and failures else error) from None

    def _whole(self, expression: str, inner: str, variables: Variables) -> Any:
        if _BUILDS_LIST.search(inner) and any(
            _is_long(value) for name, value in variables.items() if name in expression
        ):
            raise OverBudgetError
        return self._once(expression, variables)

    def _run(self, loop: _Loop, variables: Variables) -> Any:
        items = self._once(loop.target, variables)
        if not isinstance(items, list | dict):
            raise EvaluationError(f"{loop.macro}() needs a list or a map")
        items, gathered, failure = list(items), [], None
        if len(items) > MAX_ITEMS:
            raise _too_much(f"a loop takes at most {MAX_ITEMS:,} items, and this list has {len(items):,}")
        done, size, streak, before = 0, PIECE, 0, self._pieces
        while done < len(items):
            self._count(self._pieces - before, done / len(items))
            piece = items[done : done + size]
            try:
                found = self._piece(loop, piece, variables)
            except OverBudgetError:
                size, streak = len(piece) // 2, 0
                continue
            except EvaluationError as error:
                if loop.macro not in ("all", "exists"):
                    raise
                found, failure = loop.macro == "all", failure or error
            if isinstance(found, list):
                gathered += found
            elif found == (loop.macro == "exists"):
                return found
            done, streak = done + len(piece), streak + 1
            if streak % 8 == 0:
                size = min(size * 2, PIECE)
        if failure:
            raise failure
        return {"all": True, "exists": False, "exists_one": len(gathered) == 1}.get(loop.macro, gathered)

    def _piece(self, loop: _Loop, piece: list[Any], variables: Variables) -> Any:
        macro = "filter" if loop.macro == "exists_one" else loop.macro
        try:
            return self._whole(f"_piece.{macro}({loop.name},{loop.body})", loop.body, {**variables, "_piece": piece})
        except OverBudgetError:
            if len(piece) > 1:
                raise
        # One item is too much by itself, so the loops in the body are run in pieces too.
        *tests, last = _arguments(loop.body)
        inner = {**variables, loop.name: piece[0]}
        if tests and not self._test(tests[0], inner):
            return []
        if macro == "map":
            return [self.value(last, inner)]
        holds = self._test(last, inner)
        return piece * holds if macro == "filter" else holds

    def _test(self, expression: str, variables: Variables) -> bool:
        if not isinstance(holds := self.value(expression, variables), bool):
            raise EvaluationError(f"'{expression.strip()}' gives neither true nor false")
        return holds

    def _count(self, in_this_loop: int, share_done: float) -> None:
        self._pieces += 1
        is_hopeless = in_this_loop >= _PIECES_BEFORE_FORECAST and share_done and in_this_loop / share_done > MAX_PIECES
        if is_hopeless or self._pieces > 4 * MAX_PIECES:
            raise _too_much("its loops would take more than about ten million turns")


def _too_much(reason: str) -> WorkbenchError:
    hint = "Use a path such as $.rows[*].id with 'each', 'any', or schema: {uniqueItems: true}."
    return WorkbenchError(f"the expression is too much work: {reason}", hint)


def _is_long(value: Any) -> bool:
    if not isinstance(value, list | dict):
        return False
    return len(value) > PIECE or any(map(_is_long, value.values() if isinstance(value, dict) else value))


def _blanked(expression: str) -> str:
    """Of the same length, with nothing inside its strings and comments."""
    return re.sub(f"{STRINGS}|(//.*)", lambda found: (" " if found[1] else "_") * len(found[0]), expression)


def _arguments(body: str) -> list[str]:
    depth = 0
    for at, character in enumerate(_blanked(body)):
        depth += _DEPTH.get(character, 0)
        if character == "," and not depth:
            return [body[:at], body[at + 1 :]]
    return [body]


def _first_loop(expression: str) -> _Loop | None:
    """The first is inside no other, and its target holds none."""
    code = _blanked(expression)
    if not (call := _LOOP.search(code)):
        return None
    end, depth = call.end(), 1
    while depth:
        depth += _DEPTH.get(code[end], 0)
        end += 1
    start = _operand_start(code[: call.start()])
    return _Loop(start, end, expression[start : call.start()], call[1], call[2], expression[call.end() : end - 1])


def _operand_start(code: str) -> int:
    """Where the chain of names, calls and indexes that ends the code begins."""
    while True:
        code = code.rstrip()
        if code.endswith((")", "]", "}")):
            at, depth = len(code) - 1, -1
            while depth:
                at -= 1
                depth += _DEPTH.get(code[at], 0)
            code = code[:at]
            if not re.search(r"(?:\w|[)\]}])\s*$", code) or re.search(r"(?<![\w.])in\s*$", code):
                return at
        else:
            code = re.sub(r"\w+$", "", code)
            if not code.rstrip().endswith("."):
                return len(code)
            code = code.rstrip()[:-1]
