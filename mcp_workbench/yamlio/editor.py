"""Edits to a YAML text that leave the other lines, and the comments, anchors, quoting and line ends, as they are.

Each edit is read back and compared with the data that was meant before it is accepted.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from mcp_workbench.core.diff import differences
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, json_equal
from mcp_workbench.yamlio import writer
from mcp_workbench.yamlio.layout import Node, layout_of
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source, plain


class EditError(WorkbenchError):
    """The refusal of an edit that would change more than was asked for."""

    def __init__(self) -> None:
        hint = "An alias may depend on an anchor there. Make the change in your own editor."
        super().__init__("this change cannot be made without disturbing the rest of the file", hint)


def data_of(text: str) -> Json:
    return plain(read_yaml(Source("", text)).value)


def value_at(data: Json, path: KeyPath, default: Json = None) -> Json:
    for key in path:
        if not (key in data if isinstance(data, dict) else isinstance(data, list) and key in range(len(data))):
            return default
        data = data[key]
    return data


_ABSENT = object()
_LONGEST_INLINE_ITEM = 110
_ANCHORS = re.compile(r"[\s\[{][&*]\w")


def set_value(text: str, path: KeyPath, value: Json, after: str | None = None) -> str:
    """Change only what differs. A missing last key is added: after the key `after`, or else at the end."""
    edit = _Edit(text)
    edit.patch(path, value, after)
    return edit.text


def insert_item(text: str, path: KeyPath, value: Json, lines: list[str] | None = None) -> str:
    """The path ends in the index that the item will have. `lines` are used if they give the value there."""
    edit = _Edit(text)
    edit.insert(path, value, lines)
    return edit.text


def spread_if_long(text: str, path: KeyPath) -> str:
    """A list's item that has outgrown its one line gets a line for each key. Its comments stay."""
    edit = _Edit(text)
    edit.spread(path)
    return edit.text


def item_as_written(text: str, path: KeyPath) -> list[str] | None:
    """Its lines and comments, for `insert_item`."""
    return _Edit(text).written_lines(path)


def delete(text: str, path: KeyPath) -> str:
    edit = _Edit(text)
    edit.delete(path)
    return edit.text


def move_item(text: str, source: KeyPath, destination: KeyPath) -> str:
    """With its comments. `destination` is its path once it has left `source`."""
    edit = _Edit(text)
    value, lines = value_at(edit.data, source), edit.written_lines(source)
    edit.delete(source, keep_comments=False)
    edit.insert(destination, value, lines)
    return edit.text


def rename_key(text: str, path: KeyPath, name: str) -> str:
    edit = _Edit(text)
    edit.rename(path, name)
    return edit.text


def with_value(data: Json, path: KeyPath, value: Json) -> Json:
    if not path:
        return value
    changed = list(data) if isinstance(data, list) else dict(data or {})
    changed[path[0]] = with_value(value_at(data, path[:1]), path[1:], value)  # type: ignore[index]
    return changed


@lru_cache(maxsize=3)
def shared_data_of(text: str) -> Json:
    """Not to be changed. An edit starts from the text that the one before has just read back."""
    return data_of(text)


class _Edit:
    def __init__(self, text: str) -> None:
        self.text, self.data, self.layout = text, shared_data_of(text), layout_of(text)

    def patch(self, path: KeyPath, new: Json, after: str | None = None) -> None:
        old = value_at(self.data, path, _ABSENT)
        if old is _ABSENT:
            self._add_key(path, new, after)
        elif json_equal(old, new):
            return
        elif old and new and isinstance(old, dict) and isinstance(new, dict):
            for before, after_renaming in zip(old, new, strict=True) if len(old) == len(new) else ():
                if before not in new and after_renaming not in old:
                    self.rename((*path, before), after_renaming)
            for previous, key in zip([None, *new], new, strict=False):
                self.patch((*path, key), new[key], previous)
            for key in [key for key in value_at(self.data, path) if key not in new]:
                self.delete((*path, key))
        elif old and new and isinstance(old, list) and isinstance(new, list):
            self._patch_list(path, old, new)
        else:
            self.commit(path, new, iter(()))

    def rename(self, path: KeyPath, name: str) -> None:
        node, found = self.layout.nearest(path)
        renamed = {name if key == path[-1] else key: item for key, item in value_at(self.data, path[:-1]).items()}
        # The key ends at one of the colons before its value; it may hold some itself.
        colons = (at for at in range(node.lead, node.start) if found == path and self.text[at] == ":")
        self.commit(
            path[:-1], renamed, (self._splice(node.lead, at, [writer.scalar(name, in_flow=True)]) for at in colons)
        )

    def spread(self, path: KeyPath) -> None:
        node, found = self.layout.nearest(path)
        written, value = self.text[node.start : node.end], value_at(self.data, path)
        is_inline = found == path and node.is_flow and node.parent and not node.parent.is_flow and "\n" not in written
        if is_inline and len(written) > _LONGEST_INLINE_ITEM and not node.anchor and not _ANCHORS.search(written):
            column, end = self.layout.column(node.lead), self.layout.line_end(node.end)
            first, *others = writer.item_lines(value, column, str(path[-2]))
            lines = [first[column:] + self.text[node.end : end], *others]
            self.commit(path, value, iter([self._splice(node.lead, end, lines)]))

    def _patch_list(self, path: KeyPath, old: list[Json], new: list[Json]) -> None:
        shorter = min(len(old), len(new))
        head = next((at for at in range(shorter) if not json_equal(old[at], new[at])), shorter)
        tail = next((at for at in range(shorter - head) if not json_equal(old[-1 - at], new[-1 - at])), shorter - head)
        for index in range(head, len(new) - tail):
            if index < len(old) - tail:
                self.patch((*path, index), new[index])
            else:
                self.insert((*path, index), new[index])
        for _ in range(len(old) - len(new)):
            self.delete((*path, len(new) - tail))

    def commit(self, path: KeyPath, value: Json, attempts: Iterator[str]) -> None:
        """Take the first text that gives `value` at `path`. After `attempts`, the value is written anew."""
        intended = with_value(self.data, path, value)
        for candidate in (*attempts, *self._rewrites(path, intended)):
            try:
                data, layout = shared_data_of(candidate), layout_of(candidate)
            except WorkbenchError:
                continue
            # Changing what has an anchor changes its aliases too, as it would in any editor.
            following = [place for place in layout.borrowed() if place != path[: len(place)]]
            strays = (found.path for found in differences(intended, data))
            if all(any(stray[: len(place)] == place for place in following) for stray in strays):
                self.text, self.data, self.layout = candidate, data, layout
                return
        raise EditError

    def _splice(self, start: int, end: int, lines: Sequence[str]) -> str:
        return self.text[:start] + self.layout.newline.join(lines) + self.text[end:]

    def _rewrites(self, path: KeyPath, intended: Json) -> Iterator[str]:
        layout = self.layout
        node, found = layout.nearest(path)
        if found != path and "<<" in node.children:  # Override the merged key; the merge stays.
            key = path[len(found)]
            yield from self._with_entry(node, str(key), value_at(intended, (*found, key)), None)
        value, parent = value_at(intended, found), node.parent
        is_same_kind = bool(value) and isinstance(value, dict if node.kind == "mapping" else list)
        if is_same_kind and node.children and re.search(r"\s[#&]", self.text[node.start : node.end]):
            return  # Writing it anew would drop the comments and anchors of the entries that stay.
        if parent is None:
            lines = writer.to_yaml(value).split("\n")
            yield self._splice(node.start, node.end, lines if node.start == len(self.text) else lines[:-1])
            return
        gap = " " if node.start == node.end else ""
        if isinstance(value, str) and node.kind == "scalar" and node.style in ("'", '"') and "\n" not in value:
            single = node.style == "'" and value.isprintable()
            quoted = "'" + value.replace("'", "''") + "'" if single else writer.double_quoted(value)
            yield self._splice(node.start, node.end, [quoted])
        if not parent.is_flow:
            column, key = layout.column(node.lead), found[-1]
            if isinstance(key, str):
                lines = writer.entry_lines(key, value, column)
            else:
                lines = writer.item_lines(value, column, str(found[-2]) if len(found) > 1 else "")
            is_one_scalar = len(lines) == 1 and not isinstance(value, dict | list)
            if is_one_scalar and (node.kind in ("scalar", "alias") or node.is_flow):
                yield self._splice(node.start, node.end, [gap + writer.scalar(value)])
            if not node.anchor:
                # A comment beside the old value moves up beside the key.
                end = layout.line_end(node.end)
                yield self._splice(node.lead, end, [lines[0][column:] + self.text[node.end : end].rstrip(), *lines[1:]])
        yield self._splice(node.start, node.end, [gap + writer.flow(value)])

    def _add_key(self, path: KeyPath, value: Json, after: str | None) -> None:
        siblings = value_at(self.data, path[:-1], _ABSENT)
        if not isinstance(siblings, dict) or not siblings:
            self.patch(path[:-1], {path[-1]: value})
            return
        node, found = self.layout.nearest(path[:-1])
        written_here = found == path[:-1] and node.kind == "mapping"
        attempts = self._with_entry(node, str(path[-1]), value, after) if written_here else iter(())
        self.commit(path[:-1], {**siblings, path[-1]: value}, attempts)

    def _with_entry(self, node: Node, key: str, value: Json, after: str | None) -> Iterator[str]:
        previous = node.children.get(after or "") or next(reversed(node.children.values()))
        if node.is_flow:
            yield self._splice(previous.end, previous.end, [f", {writer.flow({key: value})[1:-1]}"])
        else:
            end = self.layout.line_end(previous.end)
            yield self._splice(end, end, ["", *writer.entry_lines(key, value, self.layout.column(previous.lead))])
            yield self._splice(
                end, end, ["", f"{' ' * self.layout.column(previous.lead)}{writer.scalar(key)}: {writer.flow(value)}"]
            )

    def written_lines(self, path: KeyPath) -> list[str] | None:
        """A block item as it is written, without its indentation."""
        node, found = self.layout.nearest(path)
        if found != path or node.parent is None or node.parent.is_flow or not self.layout.starts_line(node):
            return None
        start, end = self.layout.extent(node)
        column = self.layout.column(node.lead)
        return [
            line[min(column, len(line) - len(line.lstrip())) :] for line in re.split(r"\r?\n", self.text[start:end])
        ]

    def insert(self, path: KeyPath, value: Json, lines: list[str] | None = None) -> None:
        index, items = int(path[-1]), value_at(self.data, path[:-1]) or []
        if not items:
            self.patch(path[:-1], [value])
            if lines:  # Now that there is a block list, put the item in as it was written.
                node, _ = self.layout.nearest(path)
                as_written = self._indented(lines, self.layout.column(node.lead))
                self.commit(path[:-1], [value], iter([self._splice(*self.layout.extent(node), as_written)]))
            return
        node, found = self.layout.nearest(path[:-1])
        written_here = found == path[:-1] and node.kind == "sequence"
        attempts = self._with_item(node, path, value, lines) if written_here else iter(())
        self.commit(path[:-1], [*items[:index], value, *items[index:]], attempts)

    def _with_item(self, node: Node, path: KeyPath, value: Json, lines: list[str] | None) -> Iterator[str]:
        layout, index = self.layout, int(path[-1])
        neighbour = node.children[max(index - 1, 0)]
        if node.is_flow:
            at, text = (
                (neighbour.end, f", {writer.flow(value)}") if index else (neighbour.lead, f"{writer.flow(value)}, ")
            )
            yield self._splice(at, at, [text])
            return
        if len(node.children) > 1:
            gap = self.text[layout.line_end(node.children[0].end) : layout.extent(node.children[1])[0]]
            blank = [""] * (gap.count("\n") > 1)
        else:
            blank = [""] * (path[:-1] in (("steps",), ("tests",)))
        start, end = layout.extent(neighbour)
        for item in filter(None, (lines, writer.item_lines(value, 0, str(path[-2]) if len(path) > 1 else ""))):
            block = self._indented(item, layout.column(neighbour.lead))
            yield (
                self._splice(end, end, ["", *blank, *block])
                if index
                else self._splice(start, start, [*block, *blank, ""])
            )
            if index and end == len(self.text):  # A literal block may need the line end that the file lacks.
                yield self._splice(end, end, ["", *blank, *block, ""])

    @staticmethod
    def _indented(lines: list[str], column: int) -> list[str]:
        return [" " * column + line if line else "" for line in lines]

    def delete(self, path: KeyPath, *, keep_comments: bool = True) -> None:
        """The comments above a list's item go with it. Those above a key stay."""
        siblings = value_at(self.data, path[:-1])
        if isinstance(siblings, dict):
            remaining: Json = {key: item for key, item in siblings.items() if key != path[-1]}
        else:
            remaining = [item for index, item in enumerate(siblings) if index != path[-1]]
        node, found = self.layout.nearest(path)
        keep_comments = keep_comments and isinstance(siblings, dict)
        attempts = self._without(node, keep_comments) if remaining else self._emptied(node)
        self.commit(path[:-1], remaining, attempts if found == path else iter(()))

    def _emptied(self, only: Node) -> Iterator[str]:
        """A list's last item takes its own comments with it, too."""
        holder = only.parent
        if holder and holder.kind == "sequence" and not holder.is_flow and not holder.anchor and holder.key_end:
            colon = self.text.index(":", holder.key_end) + 1
            beside_key = self.text[colon : self.layout.line_end(colon)]
            yield self._splice(colon, self.layout.line_end(only.end), [f" []{beside_key}"])

    def _without(self, node: Node, keep_comments: bool) -> Iterator[str]:
        assert node.parent is not None
        layout, entries = self.layout, list(node.parent.children.values())
        index = entries.index(node)
        following = entries[index + 1] if index + 1 < len(entries) else None
        if node.parent.is_flow:
            yield (
                self._splice(node.lead, following.lead, [])
                if following
                else self._splice(entries[index - 1].end, node.end, [])
            )
        elif not layout.starts_line(node) and following:  # It shares its line with the dash of its list.
            if "#" not in self.text[layout.line_end(node.end) : following.lead]:
                yield self._splice(node.lead, following.lead, [])
            yield self._splice(node.lead - 1, layout.line_end(node.end), [])
        else:
            start, end = layout.extent(node)
            start = layout.line_start(node.lead) if keep_comments else start
            before, after = self.text[:start], self.text[end:].removeprefix("\r").removeprefix("\n")
            blank = layout.newline
            if after.startswith(blank) and (not index or before.endswith(blank * 2)):
                after = after.removeprefix(blank)
            elif not following and before.endswith(blank * 2):
                before = before.removesuffix(blank)
            yield before + after
