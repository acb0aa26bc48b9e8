"""Lists and documents that draw only the lines on screen, however many there are."""

import asyncio
from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import Reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip

from mcp_workbench.core.drawing.terminal import Line
from mcp_workbench.tui.widgets.text import highlighted, text, wrapped


class _Canvas(ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}

    _line_width, _line_style = 0, Style()

    # Textual's lays out the whole screen again, where only the scrollbar depends on the number of lines.
    virtual_size = Reactive(Size(0, 0))

    def watch_virtual_size(self, size: Size) -> None:
        self._scroll_update(size)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual works both out anew each time, through every ancestor.
        self._line_width, self._line_style = self.scrollable_content_region.width, self.rich_style
        return super().render_lines(crop)

    def strip(self, line: Text, *, is_cursor: bool = False) -> Strip:
        style = self._line_style + self.get_component_rich_style("rows--cursor") if is_cursor else self._line_style
        line = line.copy()
        line.plain = line.plain.replace("\n", " ")
        line.truncate(self._line_width, overflow="ellipsis", pad=True)
        return Strip(line.render(self.app.console, end="")).apply_style(style)


class Rows(_Canvas):
    """A list with a cursor. `draw` gives the text for an index and a width."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False),
        Binding("down,j", "step(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "step(-999999999)", show=False),
        Binding("end", "step(999999999)", show=False),
    ]

    class Moved(Message):
        """The user moved the cursor."""

    class Clicked(Message):
        def __init__(self, times: int, x: int) -> None:
            super().__init__()
            self.times, self.x = times, x

    def __init__(self, draw: Callable[[int, int], Text], id: str | None = None) -> None:
        super().__init__(id=id)
        self.draw = draw
        self.count = self.cursor = 0
        self.empty = ""
        self.can_rest: Callable[[int], bool] = lambda index: True

    def show(self, count: int, cursor: int | None = None, empty: str | None = None) -> None:
        """`empty` is said when there are no rows. It should name the next key."""
        self.count, self.empty = count, self.empty if empty is None else empty
        self.virtual_size = Size(0, count)
        self.cursor = self._resting_place(self.cursor if cursor is None else cursor, 1)
        if cursor is not None:
            self.call_after_refresh(self._reveal)
        self.refresh()

    def _resting_place(self, index: int, direction: int) -> int:
        index = min(max(index, 0), max(self.count - 1, 0))
        onward, back = range(index, self.count), range(index, -1, -1)
        order = (onward, back) if direction > 0 else (back, onward)
        return next((at for way in order for at in way if self.count and self.can_rest(at)), index)

    def _reveal(self) -> None:
        if self.size.height:
            above = int(self.cursor > 0 and self.size.height > 2)
            self.scroll_to_region(Region(0, self.cursor - above, 1, 1 + above), animate=False, immediate=True)

    def move_to(self, index: int, direction: int = 1) -> None:
        before, self.cursor = self.cursor, self._resting_place(index, direction)
        self._reveal()
        self.refresh_line(before)
        self.refresh_line(self.cursor)
        if self.cursor != before:
            self.post_message(self.Moved())

    def action_step(self, by: int) -> None:
        self.move_to(self.cursor + by, by)

    def action_page(self, by: int) -> None:
        self.action_step(by * max(self.size.height - 1, 1))

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < self.count and self.can_rest(index):
            self.move_to(index)
            self.post_message(self.Clicked(event.chain, offset.x))

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self._line_width
        if not self.count:
            lines = wrapped([text((self.empty, "dim"))], width)
            return self.strip(lines[y] if y < len(lines) else text())
        if index >= self.count:
            return self.strip(text())
        return self.strip(self.draw(index, width), is_cursor=index == self.cursor)


class Reader(_Canvas):
    """A document that is laid out again whenever its width changes."""

    def __init__(self, id: str | None = None, *, fits_content: bool = False) -> None:
        super().__init__(id=id)
        self.lines: Sequence[Text | str] = []
        self.marked: range = range(0)
        self._lay_out: Callable[[int], Sequence[Text | str]] = lambda width: []
        self._language: str | None = None
        self._is_slow = False
        self._fits_content = fits_content
        self._laid_out_for = 0

    def show(
        self,
        lay_out: Callable[[int], Sequence[Text | str]],
        language: str | None = None,
        *,
        is_slow: bool = False,
        keep_place: bool = False,
    ) -> None:
        """Lines that are strings are highlighted as `language`. A slow layout is made in a thread."""
        self._lay_out, self._language, self._is_slow, self._laid_out_for = lay_out, language, is_slow, 0
        self.marked = range(0)
        if not keep_place:
            self.scroll_to(y=0, animate=False, immediate=True)
        self.on_resize()

    def say(self, lines: Sequence[Line | Text], *, keep_place: bool = False) -> None:
        self.show(lambda width: wrapped(lines, width), keep_place=keep_place)

    def mark(self, lines: range) -> None:
        self.marked = lines
        self.refresh()
        self.call_after_refresh(self._reveal)

    def _reveal(self) -> None:
        if self.marked and self.size.height:
            height = min(len(self.marked), self.size.height)
            self.scroll_to_region(Region(0, self.marked.start, 1, height), animate=False, immediate=True, force=True)

    def on_resize(self) -> None:
        width = self.size.width - 1  # Room for the scrollbar, so that its coming changes nothing.
        if width > 0 and width != self._laid_out_for:
            self._laid_out_for = width
            if self._is_slow:
                self._set([text(("Laying out…", "dim"))])
                self.run_worker(self._lay_out_slowly(self._lay_out, width), exclusive=True)
            else:
                self._set(self._lay_out(width))
        self.call_after_refresh(self._reveal)

    async def _lay_out_slowly(self, lay_out: Callable[[int], Sequence[Text | str]], width: int) -> None:
        lines = await asyncio.to_thread(lay_out, width)
        if lay_out is self._lay_out:
            self._set(lines)

    def _set(self, lines: Sequence[Text | str]) -> None:
        self.lines = lines
        self.virtual_size = Size(0, len(lines))
        if self._fits_content:
            self.styles.height = max(len(lines), 1)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        line = self.lines[index] if index < len(self.lines) else ""
        if isinstance(line, str):
            line = highlighted(line, self._language) if self._language else text(line)
        return self.strip(line, is_cursor=index in self.marked)
