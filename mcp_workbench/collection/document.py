"""A collection file that is open for editing."""

import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.collection.loader import Loaded, load
from mcp_workbench.core.encoding import decode, encode_like
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.files import display_path, read_bytes, write_atomically
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath, as_object
from mcp_workbench.yamlio.layout import Layout, layout_of
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source, plain

_UNDO_LIMIT = 200


class ChangedOnDiskError(WorkbenchError):
    """The refusal to save over a file that changed since it was read."""


class Change(NamedTuple):
    """One step of undo or redo."""

    text: str
    """What it goes back to."""
    what: str
    address: KeyPath


class Document:
    """A collection file that is open for editing: its text, its loaded form, and its undo history."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))
        self.text = self.saved_text = ""
        self.loaded = Loaded(None, [])
        self._on_disk: bytes | None = None
        self._stamp: tuple[int, int] | None = None
        self._layout: Layout | None = None
        self._undo: list[Change] = []
        self._redo: list[Change] = []
        self.reload()

    @cached_property
    def name(self) -> str:
        return display_path(self.path)

    @property
    def is_dirty(self) -> bool:
        return self.text != self.saved_text

    @property
    def exists(self) -> bool:
        return self._on_disk is not None

    @cached_property
    def data(self) -> JsonObject | None:
        """None when the text cannot be edited through its data: it is unreadable, or not a mapping."""
        collection = self.loaded.collection
        if collection and not collection.dialect and not has_errors(self.loaded.problems):
            return as_object(plain(collection.origin.value))  # That spares reading it again.
        try:
            data = read_yaml(Source(self.name, self.text)).value
        except WorkbenchError:
            return None
        return {} if data is None else plain(data) if isinstance(data, dict) else None

    @property
    def layout(self) -> Layout:
        self._layout = self._layout or layout_of(self.text)
        return self._layout

    def reload(self) -> None:
        """Take what is on disk. Undo brings back the edits that this drops."""
        self._stamp = self._read_stamp()
        self._undo += [Change(self.text, "reading the file again", ())] if self.is_dirty else []
        try:
            self._on_disk = read_bytes(self.path) if self._stamp else None
            self.saved_text = decode(self._on_disk or b"", self.name)
        except WorkbenchError as error:
            self.text, self.saved_text, self.data, self.loaded = "", "", None, Loaded(None, list(error.problems))
            return
        self._show(self.saved_text)

    def changed_on_disk(self, *, thorough: bool = False) -> bool:
        """Unless it is `thorough`, an unchanged time and size are taken on trust."""
        stamp = self._read_stamp()
        if stamp == self._stamp and not thorough:
            return False
        try:
            changed = (read_bytes(self.path) if stamp else None) != self._on_disk
        except WorkbenchError:
            return stamp != self._stamp
        self._stamp = self._stamp if changed else stamp
        return changed

    def edit(self, text: str, what: str = "an edit", address: KeyPath = (), *, continues: bool = False) -> None:
        """An edit that `continues` the last one is undone with it."""
        if text != self.text:
            if not continues:
                self._undo = [*self._undo[-_UNDO_LIMIT:], Change(self.text, what, address)]
            elif self._undo and self._undo[-1].text == text:
                self._undo.pop()
            self._redo.clear()
            self._show(text)

    def undo(self) -> Change | None:
        return self._travel(self._undo, self._redo)

    def redo(self) -> Change | None:
        return self._travel(self._redo, self._undo)

    def load_again(self) -> None:
        """For when a file that it extends or includes has changed."""
        self.loaded = load(self.path, self.text)

    def save(self, *, overwrite: bool = False) -> None:
        """In the encoding that the file had."""
        if not overwrite and self.changed_on_disk(thorough=True):
            what = "changed" if self.path.exists() else "deleted"
            raise ChangedOnDiskError(f"{self.name} was {what} on disk since it was read")
        content = encode_like(self._on_disk or b"", self.text)
        write_atomically(self.path, content)
        self._on_disk, self._stamp, self.saved_text = content, self._read_stamp(), self.text

    def _travel(self, source: list[Change], destination: list[Change]) -> Change | None:
        if not source:
            return None
        change = source.pop()
        destination.append(change._replace(text=self.text))
        self._show(change.text)
        return change

    def _show(self, text: str) -> None:
        self.text, self._layout = text, None
        self.__dict__.pop("data", None)
        self.load_again()

    def _read_stamp(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size
