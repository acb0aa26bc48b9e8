"""The changes between two contracts, as a person reads them."""

from collections.abc import Sequence

from mcp_workbench.contract.diff.changes import SEVERITIES, Change
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.text import plural

SEVERITY_STYLES = {"breaking": "bold red", "compatible": "green", "wording": "yellow"}


def change_lines(changes: Sequence[Change]) -> list[Line]:
    """Grouped by tool, prompt or resource, and then the broken steps. Each group ends with an empty line."""
    groups: dict[str, list[Change]] = {}
    for change in (change for change in changes if change.step is None):
        groups.setdefault(change.subject, []).append(change)
    lines: list[Line] = []
    for subject, group in groups.items():
        lines += [[Styled(_one_row(subject), "bold")], *map(_change_line, group), []]
    for change in (change for change in changes if change.step):
        lines += [*problem_lines(Problem(change.message, change.hint, change.step)), []]
    return lines


def _change_line(change: Change) -> Line:
    return [
        Styled(f"  {change.severity:<12}", SEVERITY_STYLES[change.severity]),
        Styled(_one_row(f"{change.path}: ") if change.path else "", "cyan"),
        Styled(_one_row(change.message)),
    ]


def _one_row(text: str) -> str:
    """A name with a line break in it must not pass for a line of ours."""
    return text.replace("\n", "\\n")


def change_counts(changes: Sequence[Change]) -> str:
    own = [change.severity for change in changes if change.step is None]
    counts = ", ".join(f"{own.count(severity):,} {severity}" for severity in SEVERITIES if severity in own)
    return f"{plural(len(own), 'change')}: {counts}" if own else "no changes"
