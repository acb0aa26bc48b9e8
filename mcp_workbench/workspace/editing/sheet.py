"""The cursor of a form: which cell it is in, what has been typed there, and the dropdown under it.

A key changes only the `Line`. The file is written when the cell is left or typing pauses.
"""

import re
from collections.abc import Callable, Hashable
from itertools import chain

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.workspace.editing.cells import Cell, Proposal, Row, Tab, matching
from mcp_workbench.workspace.editing.line import Line
from mcp_workbench.workspace.editing.part_form import PartForm

_LARGEST_LIVE_FILE = 50_000
"""A longer one takes so long to read back that the next key would wait. It is written when the cell is left."""
_OPEN_TEMPLATE = re.compile(r"(?<!\\)\{\{\s*([\w.$\[\]-]*)\Z")
_OPEN_NAME = re.compile(r"(?<![\w.])[A-Za-z_][\w.\[\]]*\Z")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_REST_OF_TEMPLATE = re.compile(r"[\w.$\[\]-]*\s*\}\}")


class Sheet:
    """A form with a cursor in one of its cells."""

    def __init__(self, form: PartForm) -> None:
        self.form = form
        self.tabs: list[Tab] = []
        self.rows: list[Row] = []
        self.tab_name = ""
        self.at = self.column = 0
        self.line = Line()
        self.error: WorkbenchError | None = None
        """Why what is typed cannot be written."""
        self.dropdown: list[Proposal] = []
        self.chosen = 0
        self._written = ""
        self._offered: dict[bool, list[Proposal]] = {}
        self._build()
        if pressing := next((tab for tab in self.tabs if tab.has_failure or tab.survivors), None):
            self.tab_name = pressing.name
            self._build()
        self._go_to_start()

    @property
    def row(self) -> Row:
        return self.rows[self.at] if self.rows else Row(None, [Cell()])

    @property
    def cell(self) -> Cell:
        return self.row.cells[self.column]

    @property
    def place(self) -> tuple[str, Hashable, int]:
        return self.tab_name, self.row.key, self.column

    @property
    def has_unwritten_text(self) -> bool:
        return self.cell.write is not None and self.line.text != self._written

    def _build(self) -> None:
        self.tabs = self.form.tabs()
        tab = next((tab for tab in self.tabs if tab.name == self.tab_name), self.tabs[0])
        self.tab_name, self.rows = tab.name, tab.rows()

    def _enter(self, at: int, column: int | None = None) -> None:
        """At the nearest row that takes the cursor."""
        usable = [index for index, row in enumerate(self.rows) if row.stops]
        self.at = min(usable, key=lambda index: (abs(index - at), index < at), default=0)
        stops = self.row.stops or [0]
        wanted = self.row.main % len(self.row.cells) if column is None else column
        self.column = min(stops, key=lambda index: abs(index - wanted))
        self.line, self._written = Line(self.cell.text), self.cell.text
        self.error, self.dropdown, self._offered = None, [], {}
        self.form.end_change()

    def _go_to_start(self) -> None:
        """A failed check or a survivor, or else a required value that is missing, or else the first argument."""
        rows = list(enumerate(self.rows))
        failed = (at for at, row in rows if row.verdict and not row.verdict.passed and row.stops)
        survivors = (at for at, row in rows if row.is_survivor and row.stops)
        missing = (at for at, row in rows if row.is_required and row.stops and not row.cells[row.main].text)
        first = (
            at
            for at, row in rows
            if row.key not in ("action", "environments") and row.stops and row.cells[row.main].write
        )
        self._enter(next(chain(failed, survivors, missing, first), 0))

    def find(self, tab: str, key: Hashable, column: int | None = None) -> None:
        if tab != self.tab_name:
            self.tab_name = tab
            self._build()
        self._enter(next((at for at, row in enumerate(self.rows) if row.key == key), self.at), column)

    def rebuild(self) -> bool:
        """Make the rows again, and keep what is being typed. Returns whether the form sent the cursor elsewhere."""
        key, wanted, self.form.wanted = self.row.key, self.form.wanted, None
        self._build()
        if wanted:
            self.find(self.tab_name, *wanted)
            return True
        at = next((at for at, row in enumerate(self.rows) if row.key == key and self.column in row.stops), None)
        if at is None:
            self._enter(self.at)
        else:
            self.at = at
        return False

    def catch_up(self) -> None:
        """With new results, lists or variables. They come at any moment, so the caret and the typing stay."""
        self.form.look_around()
        place, shown = self.place, self.cell.text
        self.rebuild()
        self._offered = {}
        if self.place == place and self.cell.text != shown and not self.has_unwritten_text:
            self._enter(self.at, self.column)

    def _settled_text(self) -> str:
        """What a choice has been typed into."""
        cell, typed = self.cell, self.line.text
        if not cell.is_choice or not typed or (cell.takes_templates and "{{" in typed):
            return typed
        if found := matching(self._proposals(of_template=False), typed):
            return found[0].text
        raise WorkbenchError(f"'{typed}' is not one of the choices", "Erase it and press Enter to see them.")

    def _write(self) -> bool:
        """Returns whether the form sent the cursor elsewhere."""
        cell = self.cell
        if cell.write is None or not self.has_unwritten_text:
            return False
        try:
            text = self._settled_text()
            with self.form.changing(f"the edit of {cell.name or 'a value'}"):
                cell.write(text)
        except WorkbenchError as error:
            self.error = error
            raise
        self.line = self.line if text == self.line.text else Line(text)
        self._written, self.error = text, None
        return self.rebuild()

    def pause(self) -> None:
        """Typing has paused: write what can be written so far."""
        is_quick = len(self.form.document.text) <= _LARGEST_LIVE_FILE
        if is_quick and self.cell.is_live and not self.cell.is_choice and not self.dropdown:
            try:
                self._write()
            except WorkbenchError:  # It is shown, and may be half typed.
                return

    def commit(self) -> bool:
        """Write the cell, or raise why that cannot be done. Returns whether the form sent the cursor elsewhere."""
        self.dropdown = []
        return self._write()

    def revert(self) -> None:
        self.line, self.error, self.dropdown = Line(self._written), None, []

    def run(self, action: Callable[[], object], what: str) -> None:
        """Do something to the form that is a change of its own."""
        self.form.end_change()
        with self.form.changing(what):
            action()
        if not self.rebuild():
            self._enter(self.at, self.column)

    def show_tab(self, name: str) -> None:
        self.commit()
        self.tab_name = name
        self._build()
        self._go_to_start()

    def turn_tab(self, by: int) -> None:
        names = [tab.name for tab in self.tabs]
        self.show_tab(names[(names.index(self.tab_name) + by) % len(names)])

    def open_at(self, tab: str, key: str, column: int | None = None) -> None:
        """At a row that may be one of the format's keys. Its choices, if it is empty, are shown at once."""
        self.show_tab(tab)
        self.find(self.tab_name, key if any(row.key == key for row in self.rows) else (key,), column)
        if not self.line.text:
            self.open_dropdown()

    def click(self, at: int, column: int, offset: int, *, presses: bool = True) -> None:
        """A click beside the cells has a negative column. One in the cursor's own cell places the caret."""
        key, is_here = self.rows[at].key, (at, column) == (self.at, self.column)
        if not is_here:
            self.commit()
            self.find(self.tab_name, key, None if column < 0 else column)
        if self.row.key != key or column not in range(len(self.row.cells)) or not presses:
            return
        cell = self.row.cells[column]
        if cell.press:
            self.run(cell.press, f"the change to {cell.name or 'the form'}")
        elif cell is self.cell and (cell.is_choice or not self.line.text):
            self.open_dropdown()
        elif is_here:
            self.line.caret, self.line.is_selected = min(offset, len(self.line.text)), False

    def choose(self, index: int) -> None:
        self.chosen = index
        self.accept_proposal()

    def replace_text(self, text: str) -> None:
        self.line = Line(text)
        self.commit()

    def move_down(self, by: int) -> None:
        if self.dropdown:
            self.chosen = (self.chosen + by) % len(self.dropdown)
        elif not self.commit():
            onward = range(self.at + by, len(self.rows) if by > 0 else -1, by)
            at = next((at for at in onward if self.rows[at].stops), self.at)
            target = self.rows[at] if self.rows else self.row
            is_alike = (target.is_grid and self.row.is_grid) or len(target.stops) == len(self.row.stops) > 1
            self._enter(at, self.column if is_alike else None)

    def move_on(self, by: int, *, turns_tabs: bool = True) -> None:
        """To the next cell, and past the last one to the next tab."""
        if self.commit():
            return
        stops = [(at, column) for at, row in enumerate(self.rows) for column in row.stops]
        onward = [stop for stop in stops[::by] if (stop > (self.at, self.column)) == (by > 0)]
        if following := next((stop for stop in onward if stop != (self.at, self.column)), None):
            self._enter(*following)
        elif turns_tabs:
            self.turn_tab(by)
        else:
            self._enter(self.at, self.column)

    def tab(self, by: int) -> None:
        if self.dropdown and by > 0:
            self.accept_proposal()
        else:
            self.move_on(by)

    def type(self, words: str) -> None:
        if self.cell.starts_typing and words.strip():
            self.press()
        if self.cell.write:
            self.line.insert(words)
            self._propose()

    def edit(self, key: str) -> bool:
        """Whether it is a key that edits or moves within a row."""
        by = {"left": -1, "right": 1}.get(key, 0)
        if by > 0 and self.dropdown and self.line.is_at_edge(by):
            self.accept_proposal(moves_on=False)
        elif by and self.cell.is_choice and not self.has_unwritten_text and "{{" not in self.line.text:
            self._turn_choice(by)
        elif by and (self.cell.write is None or self.line.is_at_edge(by)):
            if any((column - self.column) * by > 0 for column in self.row.stops):
                self.move_on(by)
        elif self.cell.write:
            before = self.line.text
            if not self.line.press(key):
                return False
            self._propose() if self.line.text != before else self.dropdown.clear()
        else:
            return False
        return True

    def _turn_choice(self, by: int) -> None:
        texts = [proposal.text for proposal in self._proposals(of_template=False)]
        if texts:
            at = texts.index(self.line.text) + by if self.line.text in texts else min(by, 0)
            self.line = Line(texts[at % len(texts)])
            self.commit()

    def press(self) -> None:
        """Enter: accept a proposal, open a dropdown, press a button, or go on."""
        cell = self.cell
        if self.dropdown:
            self.accept_proposal()
        elif cell.press:
            self.run(cell.press, f"the change to {cell.name or 'the form'}")
        elif self.has_unwritten_text or (cell.text and not cell.is_choice) or not self.open_dropdown():
            self.move_on(1, turns_tabs=False)

    def open_dropdown(self) -> bool:
        self.dropdown = list(self._proposals(of_template=False)) if self.cell.proposals else []
        self.chosen = next((at for at, proposal in enumerate(self.dropdown) if proposal.text == self.line.text), 0)
        return bool(self.dropdown)

    def _proposals(self, *, of_template: bool) -> list[Proposal]:
        """Asked for once in each cell, and only filtered as it is typed in."""
        if of_template not in self._offered:
            source = self.form.variables if of_template else self.cell.proposals or self.cell.words
            self._offered[of_template] = list(source()) if source else []
        return self._offered[of_template]

    def _open_template(self) -> re.Match[str] | None:
        return _OPEN_TEMPLATE.search(self.line.before[-200:]) if self.cell.takes_templates else None

    def _open_name(self) -> str:
        before = _QUOTED.sub(" ", self.line.before[-200:]) if self.cell.words else ""
        found = None if "'" in before or '"' in before else _OPEN_NAME.search(before)
        return found[0] if found else ""

    def _propose(self) -> None:
        self.error, self.chosen = None, 0
        if opened := self._open_template():
            found = matching(self._proposals(of_template=True), opened[1])
            # The process's environment is long, and seldom what is meant.
            self.dropdown = [item for item in found if opened[1].startswith("env") or item.source != "process"]
        elif self.cell.words:
            name = self._open_name()
            found = [item for item in self._proposals(of_template=False) if name and item.text.startswith(name)]
            # A name that is whole is not offered again: Enter and the arrows must go on.
            self.dropdown = [] if name in ("in", *(item.text for item in found)) else found
        else:
            typed = self.line.text
            self.dropdown = matching(self._proposals(of_template=False), typed) if typed else []

    def accept_proposal(self, *, moves_on: bool = True) -> None:
        text, line = self.dropdown[self.chosen].text, self.line
        self.dropdown = []
        if opened := self._open_template():
            rest = _REST_OF_TEMPLATE.match(line.text, line.caret)
            line.replace(line.caret - len(opened[1]), rest.end() if rest else line.caret, text + "}}")
            self.pause()
        elif self.cell.words:
            line.replace(line.caret - len(self._open_name()), line.caret, text)
        else:
            line.replace(0, len(line.text), text)
            if moves_on:
                self.move_on(1, turns_tabs=False)
