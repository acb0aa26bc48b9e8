"""The two panes of the run view: the tree, and the details of its selected row."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text
from textual.app import ComposeResult

from mcp_workbench.core.drawing.terminal import Line
from mcp_workbench.core.text import one_line
from mcp_workbench.tui.borders import ButtonPane
from mcp_workbench.tui.run.drawing import INDENT, draw_row
from mcp_workbench.tui.widgets.rows import Reader, Rows
from mcp_workbench.tui.widgets.strips import Part, tab
from mcp_workbench.tui.widgets.text import hard_wrapped, highlighted, text, wrapped
from mcp_workbench.workspace.running.details import JSON, frame_lines, row_lines
from mcp_workbench.workspace.running.rows import Row
from mcp_workbench.workspace.running.tree import RunTree


class RunTreePane(ButtonPane):
    """The files, tests and steps of a run. Its cursor follows the run, and then goes to the first failure."""

    def __init__(self) -> None:
        super().__init__(id="run-tree")
        self.rows = Rows(self._draw)
        self.model = RunTree()
        self.shown: list[Row] = []
        self.only_failures = False
        self.follows = True

    def compose(self) -> ComposeResult:
        yield self.rows

    @property
    def row(self) -> Row | None:
        return self.shown[self.rows.cursor] if self.shown else None

    def redraw(self, wanted: Row | None = None, empty: str | None = None) -> None:
        """The cursor stays on its row, or goes to what that is folded into."""
        before, model = self.row, self.model
        self.shown = model.rows(only_failures=self.only_failures)
        if wanted is None and self.follows:
            wanted = next(model.failures() if model.is_over else iter(model.running), None)
        places = (row for row in (wanted or before or model.top).lineage() if row in self.shown)
        cursor = self.shown.index(place) if (place := next(places, None)) else 0
        self.rows.show(len(self.shown), None if cursor == self.rows.cursor and place is before else cursor, empty)

    def _draw(self, index: int, width: int) -> Text:
        return draw_row(self.shown[index], width, self.workspace.masker, self.model.running)

    def fold(self, opened: bool | None = None) -> None:
        """Folding what is folded goes to its holder. None turns it."""
        if (row := self.row) is None:
            return
        self.follows = False
        if row.children and opened is not row.is_open:
            row.opened = not row.is_open
        elif opened is False and row.parent is not self.model.top:
            row = row.parent
        self.redraw(row)

    def is_on_arrow(self, x: int) -> bool:
        return self.row is not None and bool(self.row.children) and x < INDENT * (self.row.depth + 1)


class RunDetailsPane(ButtonPane):
    """What there is to say about a row, or the frames that it sent and received."""

    def __init__(self) -> None:
        super().__init__(id="run-details")
        self.reader = Reader()
        self.shows_frames = False
        self._row: Row | None = None
        self._lines: Sequence[Line] | None = None

    def compose(self) -> ComposeResult:
        yield self.reader

    def turn(self, to_frames: bool) -> None:
        self.shows_frames = to_frames
        self.show(self._row, keep_place=False)

    def show(self, row: Row | None, *, keep_place: bool = True) -> None:
        keep_place, self._row = keep_place and row is self._row, row
        lines = (frame_lines if self.shows_frames else row_lines)(row, self.workspace.masker) if row else []
        if not keep_place or lines != self._lines:
            self._lines = lines
            self.reader.show(partial(_laid_out, lines), JSON, keep_place=keep_place)
        name = one_line(self.masked(row.label), max(self.size.width - 28, 12)) if row else "Details"
        top: list[Part] = [(text(name), None)]
        if row and (row.live or self.shows_frames):
            count = len(row.live.frames) + row.live.frames_left_out if row.live else 0
            top += [
                (text(" "), None),
                tab("Details", not self.shows_frames, partial(self.turn, False)),
                tab(f"Frames {count:,}", self.shows_frames, partial(self.turn, True)),
            ]
        self.set_top(top)

    def on_resize(self) -> None:
        self.show(self._row)


def _laid_out(lines: Sequence[Line], width: int) -> list[Text | str]:
    """Lines that are all JSON stay strings, which are highlighted only when they are on screen."""
    laid_out: list[Text | str] = []
    for line in lines:
        if line and line[-1].style == JSON and not "".join(part.text for part in line[:-1]).strip():
            pieces = hard_wrapped("".join(part.text for part in line), width)
            if len(pieces) == 1:
                laid_out += pieces
                continue
        if any(part.style == JSON for part in line):
            parts = (highlighted(part.text, JSON) if part.style == JSON else part for part in line)
            laid_out += wrapped([text(*parts)], width)
        else:
            laid_out += wrapped([line], width)
    return laid_out
