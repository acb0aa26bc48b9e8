"""How a row of the run view looks."""

from collections.abc import Iterable

from rich.text import Text

from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.results import Cause
from mcp_workbench.reports import details
from mcp_workbench.reports.cases import case_note
from mcp_workbench.tui.widgets.text import bar, left_and_right, text
from mcp_workbench.workspace.running.details import MARKS, clock_text, mark_of, seconds_text
from mcp_workbench.workspace.running.rows import Ending, Kind, Row
from mcp_workbench.workspace.running.tree import waterfall

INDENT = 2
_LABEL_STYLES = {
    Kind.FILE: "bold magenta",
    Kind.NOTE: "bold",
    Kind.FIXTURE: "italic",
    Kind.ATTEMPT: "italic",
    Kind.GROUP: "cyan",
    Kind.STREAM: "cyan",
    Kind.SERVER: "dim",
}
_SHARES = {
    "green": (Ending.PASSED, Ending.HANDLED),
    "red": (Ending.FAILED, Ending.ERROR),
    "yellow": (Ending.SKIPPED,),
}


def share_bar(row: Row, width: int) -> Text:
    """What is done, by how it ended. No share vanishes, and the bar is full only if everything ran."""
    counts = {style: sum(row.counts[ending] for ending in endings) for style, endings in _SHARES.items()}
    counts["dim"] = max(row.total - row.done, 0) if row.total else 1
    whole = sum(counts.values())
    cells = {style: max(count * width // whole, 1) for style, count in counts.items() if count}
    cells[max(cells, key=cells.__getitem__)] += width - sum(cells.values())
    return text(*((("─" if style == "dim" else "━") * size, style) for style, size in cells.items()))


def counts_text(row: Row) -> Text:
    """Such as `46 ✓ 2 ✗`."""
    shown = (ending for ending in Ending if row.counts[ending] and ending is not Ending.NEVER_RAN)
    counts = [text(f"{row.counts[ending]:,} ", MARKS[ending]) for ending in shown]
    if left := row.total - row.done:
        counts.append(text((f"{left:,} {'never ran' if row.is_over else 'to go' if counts else 'to run'}", "dim")))
    return Text(" ", end="").join(counts)


def draw_row(row: Row, width: int, masker: Masker, running: Iterable[Row]) -> Text:
    is_faint = row.verdict in (Ending.SKIPPED, Ending.NEVER_RAN) or not (row.has_started or row.kind is Kind.NOTE)
    style = _LABEL_STYLES.get(row.kind, "")
    left = text(
        " " * (INDENT * row.depth),
        ("▾ " if row.is_open else "▸ " if row.children else "  ", "dim"),
        _mark(row),
        " ",
        (one_line(masker.text(row.label)), f"{style} dim".strip() if is_faint else style),
    )
    right = text((f"{row.warnings:,} ⚠  " if row.own_warnings or (row.warnings and not row.is_open) else "", "yellow"))
    right.append_text(_figures(row, min(max(width // 5, 8), 24), running))
    remark, remark_style = _remark(row)
    if remark and width - left.cell_len - right.cell_len > 8:
        left.append_text(text((f"  {one_line(masker.text(remark))}", remark_style)))
    return left_and_right(left, right, width)


def _mark(row: Row) -> tuple[str, str]:
    if row.kind is Kind.SERVER and row.ending is Ending.PASSED:
        return "●", "green"
    return ("◆", "blue") if row.kind is Kind.NOTE and not row.failures else mark_of(row)


def _remark(row: Row) -> tuple[str, str]:
    step = row.step
    if row.kind is Kind.FILE:
        if row.run.errors:
            return row.run.errors[0].message, "red"
        return row.run.file * (row.run.file != row.label), "dim"
    if row.test and row.is_over:
        return case_note(row.test), "yellow" if row.test.flaky else "dim"
    if step and row.live and row.is_running:
        if row.live.progress:
            return details.progress_text(row.live.progress), "blue"
        return row.live.attempts[-1].reason if row.live.attempts else row.remark, "dim"
    if step and step.went_wrong:
        return ("handled", "yellow") if step.handled else ("stopped" * (step.cause is Cause.INTERRUPTED), "dim")
    if step and step.timing.attempts > 1:
        return f"{step.timing.attempts:,} attempts", "dim"
    return {Kind.STREAM: "stream", Kind.LOOP: "loop"}.get(row.kind, row.remark), "dim"


def _figures(row: Row, cells: int, running: Iterable[Row]) -> Text:
    """Times stand in one column, and beside it the bars or the counts."""
    live = row.live
    if row.kind is Kind.NOTE:
        return text()
    if row.kind is Kind.FILE:
        return counts_text(row)
    if row.kind is Kind.SERVER and live:
        if row.is_running:
            return text((f"starting · {seconds_text(live.seconds)}", "yellow"))
        return text((format_duration(live.seconds), "dim"), " " * (cells + 1))
    if row.kind is Kind.STEP and live and row.is_running:
        taken, limit = live.clock()
        fraction = details.progress_fraction(live.progress) if live.progress else None
        if live.server or live.wait or not limit:
            return text((clock_text(live), "yellow"))
        gauge = bar(taken / limit, cells, "yellow") if fraction is None else bar(fraction, cells)
        return text((clock_text(live), "yellow"), " ", gauge)
    if row.kind is Kind.STEP:
        if row.step is None or row.span is None:
            return text((row.ending if row.ending in (Ending.SKIPPED, Ending.NEVER_RAN) else "", "dim"))
        return text((details.step_duration(row.step), "dim"), " ", _waterfall(row, cells, running))
    count = f"{row.counts[Ending.PASSED]:,}/{row.total:,}" if row.total and row.ending is not Ending.SKIPPED else ""
    if row.kind is Kind.TEST:
        took = format_duration(row.test.duration_ms / 1000) if row.test and row.test.duration_ms else ""
        return text((f"{took} {count.rjust(cells)}" if count else "", "dim"))
    has_bar = row.kind is Kind.STREAM or not row.is_open
    return text((count, "dim"), " ", _waterfall(row, cells, running) if has_bar else " " * cells)


def _waterfall(row: Row, cells: int, running: Iterable[Row]) -> tuple[str, str]:
    if (span := waterfall(row, running)) is None:
        return " " * cells, ""
    start = min(round(span[0] * cells), cells - 1)
    filled = max(round(span[1] * cells) - start, 1)
    return (" " * start + "▬" * filled).ljust(cells), "red" if row.failures else "blue" if row.step else "cyan"
