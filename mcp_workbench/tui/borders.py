"""A pane whose border holds tabs and buttons, so that they take no line from a small screen."""

from collections.abc import Awaitable, Callable, Sequence

from rich.text import Text
from textual import events

from mcp_workbench.core.text import one_line
from mcp_workbench.tui.base import Pane
from mcp_workbench.tui.widgets.strips import Part
from mcp_workbench.tui.widgets.text import text

_CORNER = 3
"""The cells between a pane's edge and its title."""


def button(label: str, press: Callable[[], object], style: str = "blue") -> Part:
    return text((f"[ {label} ]", style)), press


class ButtonPane(Pane):
    """A pane whose title and subtitle are made of parts that can be clicked."""

    _top: Sequence[Part] = ()
    _bottom: Sequence[Part] = ()

    def set_top(self, parts: Sequence[Part]) -> None:
        if [part for part, _ in parts] != [part for part, _ in self._top]:
            self.border_title = text(*(part for part, _ in parts))
        self._top = parts

    def set_bottom(self, parts: Sequence[Part]) -> None:
        """They stand two spaces apart."""
        parts = [piece for part in parts if part[0] for piece in ((text("  "), None), part)][1:]
        if [part for part, _ in parts] != [part for part, _ in self._bottom]:
            self.border_subtitle = text(*(part for part, _ in parts))
        self._bottom = parts

    async def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.region.offset
        parts, start = self._top if y == 0 else (), _CORNER
        if y == self.region.height - 1:
            parts, start = self._bottom, self.region.width - _CORNER - sum(part.cell_len for part, _ in self._bottom)
        for part, press in parts:
            if press and start <= x < start + part.cell_len:
                if isinstance(outcome := press(), Awaitable):
                    await outcome
                return
            start += part.cell_len


class ToolPane(ButtonPane):
    """A pane with a plain title and buttons. Its subtitle gives way to them."""

    _subtitle = text()
    _buttons: Sequence[Part] = ()

    def set_title(self, title: str, subtitle: Text | None = None) -> None:
        self.set_top([(text(one_line(self.masked(title), 80)), None)])
        self._subtitle = subtitle or text()
        self.on_resize()

    def set_buttons(self, *buttons: Part) -> None:
        self._buttons = buttons
        self.on_resize()

    def on_resize(self) -> None:
        subtitle, taken = self._subtitle.copy(), sum(part.cell_len + 1 for part, _ in self._buttons)
        subtitle.truncate(max(self.outer_size.width - 2 * _CORNER - taken, 1), overflow="ellipsis")
        self.set_bottom([(subtitle, None), *self._buttons])
