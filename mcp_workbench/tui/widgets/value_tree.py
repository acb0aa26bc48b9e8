"""A JSON value as a tree that folds."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from mcp_workbench.core.jsonvalue import Json, KeyPath, as_text, to_json
from mcp_workbench.core.text import clip, plural
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import left_and_right, text
from mcp_workbench.tui.widgets.value_rows import Entry, ValueRows

_OPEN_AT_FIRST = 200
_SCALAR_STYLES = {str: "green", int: "yellow", float: "yellow"}


def _children(entry: Entry) -> list[Entry]:
    return list(map(entry.child, entry.keys))


def _size(value: Json) -> int:
    return len(value) if isinstance(value, dict | list) else 0


def matching_paths(value: Json, needle: str) -> list[KeyPath]:
    """Where a key or a scalar holds the needle, in any case."""
    needle, found = needle.lower(), []

    def look(path: KeyPath, item: Json) -> None:
        in_key = bool(path) and isinstance(path[-1], str) and needle in path[-1].lower()
        if in_key or (not isinstance(item, (dict, list)) and needle in as_text(item).lower()):
            found.append(path)
        for key, inner in item.items() if isinstance(item, dict) else enumerate(item) if isinstance(item, list) else ():
            look((*path, key), inner)

    look((), value)
    return found


class ValueTree(Rows):
    """The widget that shows a JSON value as a tree that folds."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,space", "fold", show=False),
        Binding("right,l", "fold(True)", show=False),
        Binding("left,h", "fold(False)", show=False),
    ]

    def __init__(self, remark: Callable[[KeyPath], str], id: str | None = None) -> None:
        super().__init__(self._draw, id)
        self.entries = ValueRows(None, set())
        self.root_name = "$"
        self.needle = ""
        self._remark = remark
        self._open: set[KeyPath] = set()

    @property
    def current(self) -> Entry:
        return self.entries[self.cursor]

    def load(self, value: Json, root_name: str) -> None:
        """Open level by level while that stays readable."""
        self.root_name, self._open = root_name, {()}
        root = Entry((), value)
        level, room = _children(root) if _size(value) <= _OPEN_AT_FIRST else [], _OPEN_AT_FIRST - _size(value)
        while level:
            entry = level.pop(0)
            if 0 < _size(entry.value) <= room:
                room -= _size(entry.value)
                self._open.add(entry.path)
                level += _children(entry)
        self.entries = ValueRows(value, self._open)
        self.show(len(self.entries), int(len(self.entries) > 1))

    def _refold(self) -> None:
        self.entries = ValueRows(self.entries[0].value, self._open)
        self.show(len(self.entries))

    def reveal(self, path: KeyPath) -> None:
        if closed := {path[:depth] for depth in range(len(path))} - self._open:
            self._open |= closed
            self._refold()
        self.move_to(self.entries.row_of(path))

    def action_fold(self, unfold: bool | None = None) -> None:
        if not self.count:
            return
        entry = self.current
        is_open = entry.path in self._open and bool(_size(entry.value))
        if unfold is False and not is_open:
            self.reveal(entry.path[:-1])
        elif _size(entry.value) and unfold is not is_open:
            self._open ^= {entry.path}
            self._refold()

    def on_rows_clicked(self) -> None:
        self.action_fold()

    def _draw(self, index: int, width: int) -> Text:
        path, value = self.entries[index]
        mark = "  " if not _size(value) else "▾ " if path in self._open else "▸ "
        key = (
            (self.root_name, "dim")
            if not path
            else (f"[{path[-1]}]", "dim")
            if isinstance(path[-1], int)
            else (clip(path[-1], 200), "blue")
        )
        if _size(value):
            shown = (plural(len(value), "key" if isinstance(value, dict) else "item"), "dim")
        else:
            shown = (
                to_json(clip(value, 400) if isinstance(value, str) else value),
                _SCALAR_STYLES.get(type(value), "magenta"),
            )
        line = text("  " * min(len(path), 20), (mark, "dim"), key, "  ", shown)
        if self.needle:
            line.highlight_words([self.needle], "reverse", case_sensitive=False)
        remark = self._remark(path)
        return left_and_right(line, text((remark, "bold red" if remark.startswith("✗") else "bold cyan")), width)
