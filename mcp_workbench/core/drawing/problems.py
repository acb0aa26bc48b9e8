"""A problem as a person reads it: where, what, the line itself, and how to fix it."""

from collections.abc import Sequence

from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.text import safe

_SOURCE_WIDTH = 110


def problem_lines(problem: Problem) -> list[Line]:
    colour = "red" if problem.severity == "error" else "yellow"
    at = problem.position
    lines = [
        [
            Styled(f"{at}: " if at else "", "bold"),
            Styled(f"{problem.severity}: ", f"bold {colour}"),
            Styled(problem.message),
            *code_mark(problem),
        ]
    ]
    if at and at.source_line.strip():
        start = max(0, at.column - _SOURCE_WIDTH * 2 // 3) if len(at.source_line) > _SOURCE_WIDTH else 0
        shown = at.source_line[start : start + _SOURCE_WIDTH].replace("\t", " ")
        before = len(safe(shown[: at.column - 1 - start]))
        lines.append([Styled(f"{at.line:>5} │ ", "dim"), Styled(shown)])
        lines.append([Styled("      │ ", "dim"), Styled(" " * before + "^", f"bold {colour}")])
    return lines + (hint_lines(problem.hint, "  ") if problem.hint else [])


def code_mark(problem: Problem) -> Line:
    """A warning shows its code, by which it can be looked up or allowed."""
    return [Styled(f" [{problem.code}]", "dim")] if problem.code and problem.severity == "warning" else []


def hint_lines(hint: str | None, indent: str = "") -> list[Line]:
    return [[Styled(f"{indent}hint: ", "cyan"), Styled(hint)]] if hint else []


def quoted_lines(label: str, texts: Sequence[str]) -> list[Line]:
    """The bar keeps a server's lines from passing for ours, or for commands to a CI system."""
    return [[Styled(f"{label}:", "dim")], *([Styled("  │ ", "dim"), Styled(text)] for text in texts)] if texts else []
