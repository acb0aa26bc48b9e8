"""The tree of collections on screen: its rows, its folding and its filter."""

import asyncio
from pathlib import Path
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import Input

from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Document
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.results import Status
from mcp_workbench.reports.details import MARKS
from mcp_workbench.tui.borders import ButtonPane
from mcp_workbench.tui.edit.drawing import survivor_count
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import left_and_right, text
from mcp_workbench.workspace.editing.tree import Node, SuiteTree
from mcp_workbench.workspace.outline import Part
from mcp_workbench.workspace.workspace import Workspace

_EMPTY = "No collections here yet.\n\nn starts one. Or call a tool in Explore (F2) and press ^S."
_STYLES = {"folder": "bold", "file": "bold magenta", "section": "cyan", "stream": "cyan", "inherited": "dim cyan"}
_FILES_AT_ONCE = 10
_NARROW = 28
"""Below this width a level is indented by one cell."""


class Spot(NamedTuple):
    """A place in a form."""

    tab: str
    row: str
    column: int | None = None


class TreePane(ButtonPane):
    """The pane with the tree. `StepsPane` adds the edits."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l", "fold(True)", show=False),
        Binding("left,h", "fold(False)", show=False),
        Binding("space", "fold", show=False),
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
    ]

    class Picked(Message):
        """`at` is the tab, the row and perhaps the column of the form where the cursor is wanted."""

        def __init__(self, *, wants_to_edit: bool = False, at: Spot | None = None) -> None:
            super().__init__()
            self.wants_to_edit, self.at = wants_to_edit or at is not None, at

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.model = SuiteTree(workspace)
        self.rows = Rows(self._draw)
        self.filter = Input(placeholder="Find a file, test or step", compact=True)
        self.filter.display = False
        self._prepared = 0
        self._drawn: dict[tuple[int, int], Text] = {}

    def compose(self) -> ComposeResult:
        yield from (self.filter, self.rows)

    def enter(self) -> None:
        self.screen.set_focus(self.rows)

    async def _prepare_filter(self) -> None:
        """List every file's parts between keys, so that the filter's first key need not."""
        for number, document in enumerate(list(self.workspace.documents.values())):
            self.model.parts(document)
            if number % _FILES_AT_ONCE == 0:
                await asyncio.sleep(0.005)

    @property
    def node(self) -> Node | None:
        return self.model.nodes[self.rows.cursor] if self.rows.cursor < len(self.model.nodes) else None

    @property
    def current(self) -> tuple[Document, Part] | None:
        """None on a folder."""
        node = self.node
        return (node.document, node.part) if node and node.document else None

    def reload(self, document: Document | None = None, address: KeyPath | None = None) -> None:
        """List again, with the cursor on that part, or else where it was."""
        node = self.node
        if document:
            self._end_filter()
            cursor = self.model.reveal(document, address or ())
        else:
            self.model.refresh()
            row = self.model.row_of(node.key) if node else None
            is_there = node and node.document and node.path in self.workspace.documents and not self.model.query
            if row is None and node and node.document and is_there:
                row = self.model.reveal(node.document, node.part.address)
            cursor = self.rows.cursor if row is None else row
        self._show(cursor)
        if self._prepared != (count := len(self.workspace.documents)):
            self._prepared = count
            self.run_worker(self._prepare_filter(), group="filter", exclusive=True)

    def _show(self, cursor: int) -> None:
        self._drawn, is_filtered = {}, bool(self.model.query.strip())
        self.rows.show(len(self.model.nodes), cursor, "Nothing matches. Esc shows all." if is_filtered else _EMPTY)
        score = self.workspace.scores.score(self.workspace.documents)
        title = (
            f"{self.model.matches:,} found" if is_filtered else "Collections" if score is None else f"Score {score:g}"
        )
        self.set_top([(text(title), None)])

    def _indent(self, node: Node, width: int) -> int:
        return min(node.depth * (1 if width < _NARROW else 2), width // 2)

    def _draw(self, index: int, width: int) -> Text:
        if (index, width) not in self._drawn:
            self._drawn[index, width] = self._row(self.model.nodes[index], width)
        return self._drawn[index, width]

    def _row(self, node: Node, width: int) -> Text:
        part, document = node.part, node.document
        arrow = text(({True: "▾ ", False: "▸ ", None: "  "}[node.is_open], "dim"))
        name = text((one_line(self.masked(part.label)), _STYLES.get(part.kind, "")))
        if node.folder:
            count, status = self.model.tally(node.folder)
            right = text((f"{count:,} ", "dim"), MARKS[status] if status else " ")
        elif document:
            right = self._mark(document, part)
            if part.kind == "file" and document.is_dirty:
                name = text(("● ", "yellow"), name)
            elif part.kind == "step" and node.is_open is None:
                arrow, right = text(right or ("·", "dim"), " "), text()
        if not node.is_open and (count := self.model.survivors_in(node)):
            right = text(survivor_count(count), " " * bool(right), right)
        line = text(" " * self._indent(node, width), arrow, name)
        for words, style in ((part.badge, "cyan"), (part.detail, "dim")):
            shown = f" {one_line(self.masked(words))}"
            if words and line.cell_len + len(shown) + right.cell_len + bool(right) <= width:
                line.append_text(text((shown, style)))
            elif words and style == "cyan":  # Its first sign stays, and the name gives way.
                right = text((words[0], style), " " * bool(right), right)
        return left_and_right(line, right, width)

    def _mark(self, document: Document, part: Part) -> Text:
        """An error of the file, or else the last verdict: dim if the step has been edited since."""
        errors = [problem for problem in self.workspace.problems_of(document) if problem.severity == "error"]
        if errors and part.kind == "file":
            return text(("✗ broken", "red"))
        if errors and part.kind in ("step", "test") and self.workspace.errors_in(document, part.address):
            return text(("!", "bold red"))
        if part.kind == "inherited":
            document = self.writer_of(document, str(part.address[0]))
        results = self.workspace.results.of(document)
        status, outcome = results.status(part.address), results.outcomes.get(part.address)
        if status is None:
            return text((dialect_of(document.data) or "", "dim")) if part.kind == "file" else text()
        if outcome and outcome.result.handled and status is Status.PASSED:
            return text(("✗", "yellow"))
        return text((MARKS[status].text, "dim" if results.is_edited(part.address) else MARKS[status].style))

    def writer_of(self, document: Document, fixture: str) -> Document:
        collection = document.loaded.collection
        path = collection.writer_of(fixture).path if collection and fixture in collection.fixtures else None
        return self.workspace.document(path) if path else document

    def on_rows_moved(self) -> None:
        self.post_message(self.Picked())

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        node = self.node
        if node and self.model.query:
            self.action_open()
        elif node and node.is_open is not None and event.times == 1:
            is_on_arrow = event.x <= self._indent(node, self.rows.size.width) + 1
            self._fold(node, is_open=not node.is_open if is_on_arrow or node.folder else True)
        elif node and node.document and event.times > 1:
            self.action_open()

    def action_open(self) -> None:
        if (node := self.node) is None:
            return
        if node.document is None:
            self._fold(node, is_open=not node.is_open)
            return
        if self.model.query:
            self.reload(node.document, node.part.address)
        self.enter()
        self.open_part(node.document, node.part)

    def open_part(self, document: Document, part: Part) -> None:
        if (node := self.node) and node.is_open is False:
            self._fold(node, is_open=True)
        self.post_message(self.Picked(wants_to_edit=part.kind != "section"))

    def _fold(self, node: Node, *, is_open: bool) -> None:
        self.model.fold(node, is_open=is_open)
        self._show(self.rows.cursor)

    def action_fold(self, unfold: bool | None = None) -> None:
        node, cursor = self.node, self.rows.cursor
        if node is None or self.model.query:
            return
        if node.is_open is not None and node.is_open is not unfold:
            self._fold(node, is_open=not node.is_open)
        elif unfold is False:
            above = (row for row in range(cursor, -1, -1) if self.model.nodes[row].depth < node.depth)
            self.rows.move_to(next(above, cursor))
        elif node.is_open:
            self.rows.action_step(1)

    def action_step(self, by: int) -> None:
        """From the filter."""
        self.rows.action_step(by)

    def start_filter(self) -> None:
        self.filter.display = True
        self.screen.set_focus(self.filter)
        self.filter.select_all()

    def _end_filter(self) -> None:
        if self.filter.has_focus:
            self.enter()
        with self.filter.prevent(Input.Changed):
            self.model.query = self.filter.value = ""
        self.filter.display = False

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape" and self.filter.display:
            event.stop()
            current = self.current
            self._end_filter()
            self.reload(*((current[0], current[1].address) if current else ()))
            self.post_message(self.Picked())

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value != self.model.query:
            self.model.query = event.value
            self.model.refresh()
            self._show(self.model.best if event.value.strip() else 0)
            self.post_message(self.Picked())

    def on_input_submitted(self) -> None:
        self.action_open()

    @property
    def folder(self) -> Path:
        """That of the cursor's row."""
        node = self.node
        return self.workspace.folder if node is None else node.path if node.folder else node.path.parent
