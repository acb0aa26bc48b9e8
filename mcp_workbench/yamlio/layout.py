"""Where each value of a YAML text starts and ends, for editing it in place."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import yaml

from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.yamlio.reader import Parser
from mcp_workbench.yamlio.source import LINE_BREAK

_GAP = re.compile(r"(?:\s|#.*)*")
_LINE_END = re.compile(r"\r?\n|\Z")
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*[ \t]*)*")


@dataclass(eq=False)
class Node:
    """One value of a YAML text, with the offsets at which it starts and ends."""

    kind: Literal["scalar", "mapping", "sequence", "alias"]
    start: int
    """After any anchor or tag."""
    end: int
    lead: int
    """Where its entry starts: at its key, at its dash, or in a flow list at the value."""
    style: str = ""
    is_flow: bool = False
    anchor: str | None = None
    children: "dict[str | int, Node]" = field(default_factory=dict)
    parent: "Node | None" = None
    key_end: int | None = None


class Layout:
    """The tree of a YAML text's nodes, for finding what to cut and splice.

    The text must be one that `read_yaml` accepts.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._line_starts = [0, *(match.end() for match in LINE_BREAK.finditer(text)), len(text)]
        self._next_event = Parser(text).get_event
        self._next_event()
        has_document = not isinstance(self._next_event(), yaml.StreamEndEvent)
        self.root = self._node(self._next_event()) if has_document else Node("scalar", len(text), len(text), len(text))

    def _offset(self, mark: Any) -> int:
        return min(self._line_starts[mark.line] + mark.column, len(self.text))

    def _node(self, event: Any) -> Node:
        lead, end = self._offset(event.start_mark), self._offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return Node("alias", lead, end, lead)
        properties = _PROPERTIES.match(self.text, lead) if event.anchor or event.tag else None
        start = min(properties.end(), end) if properties else lead
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">"):  # Its mark lies beyond the blank lines that follow it.
                end = start + len(re.sub(r"(?:[\r\n][ \t]*)+\Z", "", self.text[start:end]))
            return Node("scalar", start, end, lead, event.style or "", anchor=event.anchor)
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        node = Node("mapping" if is_mapping else "sequence", start, end, lead, "", bool(event.flow_style), event.anchor)
        while not isinstance(first := self._next_event(), yaml.CollectionEndEvent):
            child = self._node(first)
            if is_mapping:
                key, child = child, self._node(self._next_event())
                child.lead, child.key_end = key.lead, key.end
            elif not node.is_flow:
                child.lead = self._dash(node.end if node.children else start, child.lead)
            node.children[getattr(first, "value", "") if is_mapping else len(node.children)] = child
            child.parent, node.end = node, child.end
        if node.is_flow:
            node.end = self._offset(first.end_mark)
        return node

    def _dash(self, after: int, before: int) -> int:
        """A comment between an item's dash and its value may hold dashes too."""
        gap = _GAP.match(self.text, after, before)
        return gap.end() if gap and self.text.startswith("-", gap.end(), before) else self.text.rfind("-", 0, before)

    def nearest(self, path: KeyPath) -> tuple[Node, KeyPath]:
        """The deepest node on the path that is written out there, and the way to it."""
        node = self.root
        for depth, key in enumerate(path):
            if key not in node.children:
                return node, path[:depth]
            node = node.children[key]
        return node, path

    def entry_at(self, line: int, column: int) -> Node:
        """The value of the key that is written there."""
        lead, node = self._line_starts[line] + column, self.root
        while node.lead != lead or node.key_end is None:
            node = next(child for child in reversed(node.children.values()) if child.lead <= lead)
        return node

    def borrowed(self, node: Node | None = None, path: KeyPath = ()) -> Iterator[KeyPath]:
        """The places whose content comes, through an alias, from somewhere else."""
        node = node or self.root
        if node.kind == "alias" or "<<" in node.children:
            yield path
        for key, child in node.children.items():
            yield from self.borrowed(child, (*path, key))

    def line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def line_end(self, at: int) -> int:
        """Of either kind, since a file may mix them."""
        found = _LINE_END.search(self.text, at)
        return found.start() if found else len(self.text)

    def column(self, at: int) -> int:
        return at - self._line_starts[bisect_right(self._line_starts, at, hi=len(self._line_starts) - 1) - 1]

    def starts_line(self, node: Node) -> bool:
        return not self.text[self.line_start(node.lead) : node.lead].strip()

    def extent(self, node: Node) -> tuple[int, int]:
        """An entry's whole lines, with the comments directly above it, without the last line end."""
        start = self.line_start(node.lead)
        while start and self.text[self.line_start(start - 1) : start].startswith(" " * self.column(node.lead) + "#"):
            start = self.line_start(start - 1)
        # What heads the file is about the file, not about its first key.
        return start or self.line_start(node.lead), self.line_end(node.end)

    def lines_of(self, path: KeyPath) -> range:
        """The line numbers, from 0, of the entry at or around the path."""
        node, _ = self.nearest(path)
        return range(self.text.count("\n", 0, node.lead), self.text.count("\n", 0, node.end) + 1)


@lru_cache(maxsize=3)
def layout_of(text: str) -> Layout:
    """An edit, its document and the next edit all ask for the same one."""
    return Layout(text)
