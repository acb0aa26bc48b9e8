"""One part of a document while its form is open."""

import contextlib
from collections.abc import Hashable, Iterator

from mcp_workbench.collection.document import Document
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.workspace.editing.cells import Request
from mcp_workbench.workspace.outline import Part, apply_form, without_steps
from mcp_workbench.yamlio.editor import value_at


class Draft:
    """The keys of one file, test or step. Rows change them here, and each change becomes one step of undo."""

    def __init__(self, document: Document, part: Part) -> None:
        self.document, self.part = document, part
        self.value = without_steps(value_at(document.data, part.address))
        self.wanted: tuple[Hashable, int | None] | None = None
        """The row and the cell to which a change sends the cursor."""
        self.request: Request | None = None
        self.revealed: set[Hashable] = set()
        """Rows that are shown although their key is not set yet."""
        self._base = self._applied = document.text
        self._what = ""

    @property
    def is_current(self) -> bool:
        """False once something else has changed the document."""
        return self.document.text == self._applied

    @contextlib.contextmanager
    def changing(self, what: str) -> Iterator[None]:
        self._what = f"{what} in {self.part.label}"
        yield

    def end_change(self) -> None:
        self._base = self._applied

    def update(self, changes: JsonObject) -> None:
        """`OMITTED` removes a key. It applies to the text that the change began on, so erasing leaves no trace."""
        value = {key: item for key, item in (self.value | changes).items() if item is not OMITTED}
        text = apply_form(self._base, self.part.address, value)
        self.document.edit(text, self._what, self.part.address, continues=self._applied != self._base)
        self.value, self._applied = value, text

    def ask_for(self, request: Request) -> None:
        self.request = request

    def reveal(self, key: Hashable) -> None:
        self.revealed.add(key)
        self.wanted = key, None
