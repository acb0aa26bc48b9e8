"""The one widget of a form. It draws its tabs, rows and dropdown as lines, and repaints only those that change."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from mcp_workbench.core.text import one_line
from mcp_workbench.tui.base import shell
from mcp_workbench.tui.edit.drawing import (
    MENU_WIDTH,
    Shades,
    Span,
    draw_dropdown,
    draw_row,
    first_proposal,
    overlaid,
    spans,
    survivor_count,
)
from mcp_workbench.tui.widgets.text import left_and_right, text, wrapped
from mcp_workbench.workspace.editing.cells import Row
from mcp_workbench.workspace.editing.sheet import Sheet

_DROPDOWN_LINES = 8
_ROOMY = 15
"""From this height on there is a gap under the tabs."""
_WIDEST_ROW = 84
_DESCRIBED = 120
"""From this width on every row has its description beside it."""


class SheetView(Widget, can_focus=True):
    """A `Sheet` on screen. What the keys and clicks do is its owner's business."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"sheet--{name}" for name in Shades._fields}
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.sheet: Sheet | None = None
        self.notice = ""
        """What is said when there is no sheet."""
        self.problem = ""
        """What the linter says of the part."""
        self.targets: dict[int, list[tuple[range, str, tuple[int, ...]]]] = {}
        """For each line, what a click there means. The first that holds it wins."""
        self._top = 0
        self._lines: list[Text] = []
        self._strips: dict[int, Strip] = {}
        self._drawn: dict[int, Text] = {}
        self._drawn_for: tuple[object, ...] = ()
        self._styles_in_use: tuple[Style, Shades] | None = None

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return self.sheet is not None and character is not None and character.isprintable()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._styles_in_use, self._drawn_for, self._lines = None, (), []
        self.call_later(self.redraw)

    @property
    def _look(self) -> tuple[Style, Shades]:
        if self._styles_in_use is None:
            backgrounds = (self.get_component_rich_style(f"sheet--{name}").bgcolor for name in Shades._fields)
            self._styles_in_use = self.rich_style, Shades(*(Style(bgcolor=colour) for colour in backgrounds))
        return self._styles_in_use

    def show(self, sheet: Sheet | None, notice: str = "") -> None:
        self.sheet, self.notice = sheet, notice
        self._top = sheet.at - 1 if sheet and sheet.row.is_survivor else 0
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def watch_has_focus(self, value: bool) -> None:
        """Textual would restyle the widget; only the cursor's row changes."""
        self.call_later(self.redraw)

    def on_mouse_scroll_down(self) -> None:
        self._top += 2
        self.redraw(follows_cursor=False)

    def on_mouse_scroll_up(self) -> None:
        self._top -= 2
        self.redraw(follows_cursor=False)

    def redraw(self, *, follows_cursor: bool = True) -> None:
        width, height = self.size
        if not width or not height:
            return
        self.targets = {}
        if self.sheet:
            lines = self._lay_out(self.sheet, width, height, follows_cursor=follows_cursor)
        else:
            lines = wrapped([text((self.notice, "dim"))], width)
        before, self._lines = self._lines, [*lines, *[text()] * (height - len(lines))]
        for y, line in enumerate(self._lines):
            if y >= len(before) or (line is not before[y] and line != before[y]):
                self._strips.pop(y, None)
                self.refresh(Region(0, y, width, 1))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        if y not in self._strips or self._strips[y].cell_length != width:
            line = self._lines[y].copy() if y < len(self._lines) else text()
            line.truncate(width, overflow="ellipsis", pad=True)
            self._strips[y] = Strip(line.render(self.app.console, end="")).apply_style(self._look[0])
        return self._strips[y]

    def _lay_out(self, sheet: Sheet, width: int, height: int, *, follows_cursor: bool) -> list[Text]:
        drawn_for = (sheet.rows, width, height, sheet.column if sheet.row.is_grid else 0)
        if not self._drawn_for or drawn_for[0] is not self._drawn_for[0] or drawn_for[1:] != self._drawn_for[1:]:
            self._drawn, self._drawn_for = {}, drawn_for
        head = [self._tabs(sheet, width), *[text()] * (height >= _ROOMY)]
        is_open = bool(sheet.dropdown) and self.has_focus
        foot = [] if is_open else self._note(sheet, width, 3 if height >= _ROOMY else 2 if height > 6 else 1)
        room = max(height - len(head) - len(foot), 1)
        cursor, total = sheet.at, len(sheet.rows)
        count = min(len(sheet.dropdown), _DROPDOWN_LINES, room - 1) * is_open
        self._top = max(min(self._top, max(total, cursor + 1 + count) - room), 0)
        if follows_cursor:
            self._top = max(min(self._top, cursor), cursor + 1 + count - room)
        shown = range(total)[self._top : self._top + room]
        body = [self._line(sheet, at, width, y) for y, at in enumerate(shown, len(head))]
        body += [text()] * (room - len(body))
        for y, arrow, is_cut in ((0, "↑", self._top > 0), (room - 1, "↓", self._top + room < total)):
            if is_cut and self._top + y != cursor:
                body[y] = overlaid(body[y], text((arrow, "dim")), width - 1)
        lines = [*head, *body, *foot]
        if count and 0 <= cursor - self._top < room - count:
            self._drop_down(sheet, lines, len(head) + cursor - self._top + 1, count, width)
        return lines

    def _tabs(self, sheet: Sheet, width: int) -> Text:
        titles = [
            text(
                (tab.name, "bold underline blue" if tab.name == sheet.tab_name else "" if tab.size else "dim"),
                (f" {tab.size}" * bool(tab.size), "bold red" if tab.has_failure else "dim"),
                survivor_count(tab.survivors, before=" "),
            )
            for tab in sheet.tabs
        ]
        gap = min(max((width - sum(title.cell_len for title in titles)) // max(len(titles) - 1, 1), 1), 3)
        line = text()
        for index, title in enumerate(titles):
            start = line.cell_len
            line = text(line, title, " " * gap)
            self.targets.setdefault(0, []).append((range(start, line.cell_len), "tab", (index,)))
        line.rstrip()
        return line

    def _spans(self, sheet: Sheet, row: Row, width: int) -> list[Span]:
        has_marks = sheet.tab_name in ("Checks", "Captures")
        return spans(row, 2 * has_marks, _row_width(row, width), sheet.column if sheet.row.is_grid else 0)

    def _line(self, sheet: Sheet, at: int, width: int, y: int) -> Text:
        row, masker = sheet.rows[at], shell(self).workspace.masker
        places, own = self._spans(sheet, row, width), _row_width(row, width)
        cells = [(range(start, start + size + 1), "cell", (at, column, start)) for column, start, size in places]
        self.targets[y] = [*cells, (range(width), "cell", (at, -1, 0))]
        if at == sheet.at and self.has_focus:
            shades = self._look[1]
            menu = text(("⋯" if row.commands is not list else " ", "blue"))
            line = left_and_right(draw_row(sheet, row, places, masker, shades), menu, own)
            line.stylize_before(shades.row)
            self.targets[y].insert(0, (range(own - MENU_WIDTH, own), "menu", ()))
            return self._described(line, row, width)
        if at not in self._drawn:
            self._drawn[at] = self._described(draw_row(sheet, row, places, masker, None), row, width)
        return self._drawn[at]

    def _described(self, line: Text, row: Row, width: int) -> Text:
        if (own := _row_width(row, width)) == width:
            return line
        words, style = (row.error, "red") if row.error else (row.verdict.message if row.verdict else row.about, "dim")
        return overlaid(line, text((one_line(shell(self).workspace.masker.text(words)), style)), own + 2)

    def _drop_down(self, sheet: Sheet, lines: list[Text], top: int, count: int, width: int) -> None:
        entries = draw_dropdown(sheet.dropdown, sheet.chosen, count, width, self._look[1])
        start = next((start for column, start, _ in self._spans(sheet, sheet.row, width) if column == sheet.column), 0)
        start = max(min(start - 1, width - entries[0].cell_len), 0)
        for index, entry in enumerate(entries):
            lines[top + index] = overlaid(lines[top + index], entry, start)
            target = (range(start, start + entry.cell_len), "proposal", (first_proposal(sheet.chosen, count) + index,))
            self.targets.setdefault(top + index, []).insert(0, target)

    def _note(self, sheet: Sheet, width: int, count: int) -> list[Text]:
        """What is most pressing about the cursor's row, at the foot."""
        row, masked = sheet.row, shell(self).workspace.masker.text
        failure = row.verdict if row.verdict and not row.verdict.passed else None
        say, offer = partial(_complaint, masked), text()
        if sheet.error:
            note = say(sheet.error.message, sheet.error.hint)
        elif row.error and (self.has_focus or not self.problem):
            note = say(row.error)
        elif failure:
            note = say(failure.message, None if row.accept else failure.hint)
            offer = text(("^A accepts it." * bool(row.accept), "dim"))
        elif self.problem and not (self.has_focus and sheet.has_unwritten_text):
            note = say(self.problem)
        else:
            note = text((masked(row.about) if self.has_focus else "", "dim"))
        lines = wrapped([text(note, "  " * bool(offer), offer)], width)
        if len(lines) > count:  # The message gives way to the offer.
            lines = wrapped([note], width)
            rest = Text(" ").join(line[len(line) - len(line.plain.lstrip()) :] for line in lines[count - 1 :])
            lines = [*lines[: count - 1], left_and_right(rest, offer, width)]
        return [*[text()] * (count - len(lines)), *lines]


def _complaint(masked: Callable[[str], str], words: str, hint: str | None = None) -> Text:
    return text((f"✗ {one_line(masked(words), 400)}", "red"), (f"  {masked(hint)}" if hint else "", "dim"))


def _row_width(row: Row, width: int) -> int:
    return _WIDEST_ROW if width >= _DESCRIBED and not row.is_grid else width
