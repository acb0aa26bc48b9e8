"""How the rows of a form look: the widths of their cells, the caret, and the dropdown."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, safe
from mcp_workbench.reports.details import MARKS
from mcp_workbench.tui.widgets.text import left_and_right, text
from mcp_workbench.workspace.editing.cells import Cell, Proposal, Row
from mcp_workbench.workspace.editing.line import Line
from mcp_workbench.workspace.editing.sheet import Sheet

MENU_WIDTH = 2
_GRID_COLUMN = range(11, 29)
_LONGEST_SHOWN = 600
_SHORTEST_INPUT = 10
_CRAMPED = 22
"""With less room for its values, a failed check gives up the columns that it shares with the others."""
SURVIVOR = ("◇", "yellow")


class Shades(NamedTuple):
    """The backgrounds, which come from the theme."""

    row: Style
    cell: Style
    selection: Style
    dropdown: Style


class Span(NamedTuple):
    """Where a cell is drawn."""

    column: int
    start: int
    width: int


def spans(row: Row, start: int, width: int, cursor_column: int) -> list[Span]:
    """`width` is that of the whole line. A grid too wide for it shows the columns around the cursor."""
    room = width - start - MENU_WIDTH
    sizes = {at: min(cell.width, room // 3) for at, cell in enumerate(row.cells) if cell.width}
    sharing = [at for at, cell in enumerate(row.cells) if not cell.width and (at or cell.text or cell.placeholder)]
    left = room - sum(size + 1 for size in sizes.values())
    if (
        row.verdict
        and not row.verdict.passed
        and left < min(sum(cell_len(row.cells[at].text) + 2 for at in sharing), _CRAMPED)
    ):
        sizes = {at: min(size, _needed(row.cells[at])) if at else size for at, size in sizes.items()}
        left = room - sum(size + 1 for size in sizes.values())
    if row.is_grid:
        count = max(left // (_GRID_COLUMN.start + 1), 1)
        first = max(min(cursor_column - count + 1, len(sharing) - count), 0)
        sharing = sharing[first : first + count]
    elif len(sharing) > 1:  # What was found takes no more than it needs: half, or what the value leaves.
        remark = sharing.pop()
        spare = left - max(cell_len(row.cells[sharing[-1]].text) + 2, _SHORTEST_INPUT)
        sizes[remark] = min(cell_len(row.cells[remark].text), max(left // 2, spare))
        left -= sizes[remark] + 1
    share = max((left + 1) // max(len(sharing), 1) - 1, 1)
    sizes |= dict.fromkeys(sharing, min(share, _GRID_COLUMN.stop) if row.is_grid else share)
    found = []
    for at in sorted(sizes):
        found.append(Span(at, start, sizes[at]))
        start += sizes[at] + (bool(at) or bool(row.cells[0].text.strip() or row.cells[0].placeholder) or row.is_grid)
    return found


def _needed(cell: Cell) -> int:
    return max(cell_len(cell.text or cell.placeholder) + 2 * cell.is_choice, 4)


def _shown(words: str) -> str:
    """One character for each, so that the caret stays in its place."""
    words = words.replace("\n", "⏎").replace("\t", "⇥")
    return words if words.isprintable() else "".join(each if safe(each) == each else "�" for each in words)


def _resting(cell: Cell, masker: Masker) -> Text:
    if not cell.text:
        return text((masker.text(cell.placeholder), "cyan" if cell.placeholder.startswith("+") else "dim"))
    words = "••••••" if cell.is_secret else _shown(masker.text(cell.text[:_LONGEST_SHOWN]))
    return text((words, cell.style))


def _typed(cell: Cell, line: Line, width: int, shades: Shades) -> Text:
    """Scrolled so that the caret shows."""
    if not line.text:
        shown = text((cell.placeholder or " ", "dim"))
        shown.stylize("reverse", 0, 1)
        return shown
    caret = 0 if line.is_selected else line.caret
    first = max(caret - width + 1, 0)
    words = line.text[first : first + width]
    words = "•" * len(words) if cell.is_secret and "{{" not in line.text else _shown(words)
    while cell_len(words[: caret - first]) >= width and caret > first:
        first, words = first + 1, words[1:]
    shown = text((words, cell.style))
    if line.is_selected:
        shown.stylize(shades.selection)
    else:
        shown.append(" " * (line.caret == len(line.text)))
        shown.stylize("reverse", caret - first, caret - first + 1)
    return shown


def draw_row(sheet: Sheet, row: Row, places: Sequence[Span], masker: Masker, shades: Shades | None) -> Text:
    """With `shades`, it is the row of the cursor."""
    mark = MARKS[row.status] if row.status else ("✗", "red") if row.error else ("", "")
    mark = SURVIVOR if row.is_survivor else mark
    line = text(mark if places[0].start else "")
    for column, start, width in places:
        cell, has_cursor = row.cells[column], shades is not None and column == sheet.column
        shown = (
            _typed(cell, sheet.line, width, shades) if shades and has_cursor and cell.write else _resting(cell, masker)
        )
        if cell.is_path and not has_cursor and len(shown) > width > 1:
            shown = text(("…", cell.style), shown[len(shown) + 1 - width :])
        if cell.takes_templates and not cell.is_secret and not (has_cursor and sheet.has_unwritten_text):
            words, is_wrong = sheet.form.around.preview(cell.text)
            shown = text(shown, (f" ✗ {words}", "red") if is_wrong else (f" {words}" * bool(words), "dim"))
        if cell.is_choice and shown.cell_len + 2 <= width:
            shown.append(" ▾", "dim")
        if shades and row.kind and column == places[-1].column and shown.cell_len + len(row.kind) + 2 <= width:
            shown = left_and_right(shown, text((row.kind, "dim")), width)
        shown.truncate(width, overflow="ellipsis", pad=True)
        if shades and has_cursor:
            shown.stylize_before(shades.cell)
        line.pad_right(start - line.cell_len)
        line.append_text(shown)
    if row.error and not places[0].start and shades is None:
        line.append(" ✗", "red")
    return line


def draw_dropdown(proposals: Sequence[Proposal], chosen: int, count: int, room: int, shades: Shades) -> list[Text]:
    """`count` entries around the chosen one, all of one width."""
    first = first_proposal(chosen, count)
    shown = proposals[first : first + count]
    names = min(max(cell_len(item.text) for item in shown), room * 2 // 3)
    details, sources = (min(max(cell_len(item[at]) for item in shown), most) for at, most in ((1, 60), (2, 16)))
    width, lines = min(names + details + sources + 6, room), []
    for at, item in enumerate(shown, first):
        name = text((item.text, "bold" * (at == chosen)))
        name.truncate(names, overflow="ellipsis", pad=True)
        more = "↓" if at == first + count - 1 < len(proposals) - 1 else " "
        source = text((clip(item.source, 16), "dim italic"), (more, "dim"))
        line = left_and_right(text(" ", name, "  ", (item.detail, "dim")), source, width)
        line.stylize_before(shades.selection if at == chosen else shades.dropdown)
        lines.append(line)
    return lines


def survivor_count(count: int, before: str = "") -> Text:
    return text((f"{before}{SURVIVOR[0]}{count:,}" * bool(count), SURVIVOR[1]))


def first_proposal(chosen: int, count: int) -> int:
    return max(chosen - count + 1, 0)


def overlaid(under: Text, over: Text, start: int) -> Text:
    left = under.copy()
    left.truncate(start, overflow="crop", pad=True)
    return text(left, over)
