"""The rows of a JSON value that folds. Only those that are asked for are made, so a long list unfolds at once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence, Set
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, KeyPath


class Entry(NamedTuple):
    """One row of a JSON value's tree."""

    path: KeyPath
    value: Json

    @property
    def keys(self) -> Sequence[str | int]:
        value = self.value
        return list(value) if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)

    def child(self, key: str | int) -> "Entry":
        return Entry((*self.path, key), self.value[key])


class _Siblings(NamedTuple):
    """Rows that follow each other with no deeper row between them."""

    first_row: int
    parent: Entry
    keys: Sequence[str | int]


class ValueRows:
    """The rows of a JSON value as it is unfolded, made only when they are asked for."""

    def __init__(self, value: Json, unfolded: Set[KeyPath]) -> None:
        self._root, self._count = Entry((), value), 1
        self._stretches: list[_Siblings] = []
        self._unfolded_keys: defaultdict[KeyPath, list[str | int]] = defaultdict(list)
        for path in filter(None, unfolded):
            self._unfolded_keys[path[:-1]].append(path[-1])
        if () in unfolded:
            self._unfold(self._root)

    def _unfold(self, parent: Entry) -> None:
        keys, start = parent.keys, 0
        for place in sorted(map(keys.index, self._unfolded_keys[parent.path])):
            self._add(parent, keys[start : place + 1])
            self._unfold(parent.child(keys[place]))
            start = place + 1
        self._add(parent, keys[start:])

    def _add(self, parent: Entry, keys: Sequence[str | int]) -> None:
        if keys:
            self._stretches.append(_Siblings(self._count, parent, keys))
            self._count += len(keys)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: int) -> Entry:
        if row == 0:
            return self._root
        first_row, parent, keys = self._stretches[bisect_right(self._stretches, row, key=lambda item: item[0]) - 1]
        return parent.child(keys[row - first_row])

    def row_of(self, path: KeyPath) -> int:
        """The root's, if the path is not shown."""
        for first_row, parent, keys in self._stretches:
            if path and parent.path == path[:-1] and path[-1] in keys:
                return first_row + keys.index(path[-1])
        return 0
