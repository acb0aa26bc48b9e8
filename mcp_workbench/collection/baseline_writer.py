"""Rewriting the baselines that stand in a collection, and no other character of it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.core.encoding import decode, encode_like
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_bytes, write_atomically
from mcp_workbench.core.folders import locked
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object
from mcp_workbench.yamlio.layout import Layout, Node
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Map, Origin, Source, plain
from mcp_workbench.yamlio.writer import entry_lines, flow, scalar


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def rewrite_baselines(path: Path, changes: Sequence[tuple[Origin, list[JsonObject]]]) -> None:
    """Each origin is a baseline as the run read it. The file is read again, since another run may have changed it."""
    with locked(path):
        write_atomically(path, _rewritten(read_bytes(path), changes))


def _rewritten(data: bytes, changes: Sequence[tuple[Origin, list[JsonObject]]]) -> bytes:
    source = changes[0][0].source
    then, now = read_yaml(source), read_yaml(Source(source.name, decode(data, source.name)))
    layout, intended = Layout(now.source.text), plain(now.value)
    edits: set[_Edit] = set()
    for at, blocks in changes:
        blocks = [
            {"type": block.get("type", "text")} | ({"text": block["text"]} if _has_text(block) else {})
            for block in blocks
        ]
        assert at.span is not None
        for *step_keys, key in _places(then.value, at.span[:2]):
            step = now.child(*step_keys)
            if not isinstance(step.value, dict) or {**step.value, key: 0} != {**then.child(*step_keys).value, key: 0}:
                message = "the baseline was not updated, because its step was edited meanwhile"
                raise WorkbenchError(message, "Save the file and run it again.", at.position(key=True))
            edits.update(_edits(layout, step.child(key), blocks))
            Origin.unwritten(intended).child(*step_keys).value[key] = blocks
    text = now.source.text
    for edit in sorted(edits, reverse=True):
        text = text[: edit.start] + edit.text + text[edit.end :]
    if not _reads_as(text, intended):
        message = "the baselines cannot be rewritten without changing something else"
        raise WorkbenchError(message, "Write them out, without anchors and aliases.", changes[0][0].position(key=True))
    return encode_like(data, text)


def _has_text(block: JsonObject) -> bool:
    return bool(block["text"]) or block.get("type") == "text"


def _reads_as(text: str, intended: Json) -> bool:
    try:
        return bool(_spelled(read_yaml(Source("", text)).value) == _spelled(intended))
    except WorkbenchError:
        return False


def _spelled(value: Json) -> Json:
    """So that `text: 5`, which is left as it is, equals the text "5"."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    return value if isinstance(value, str) else scalar(value)


def _places(value: Json, key_position: tuple[int, int], path: KeyPath = ()) -> Iterator[KeyPath]:
    """The ways to the key that is written there. Aliases make more than one."""
    if isinstance(value, Map):
        for key, item in value.items():
            if value.spans[key][:2] == key_position:
                yield (*path, key)
            else:
                yield from _places(item, key_position, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _places(item, key_position, (*path, index))


def _edits(layout: Layout, at: Origin, blocks: list[JsonObject]) -> Iterator[_Edit]:
    """Only the texts that differ if the blocks are otherwise alike, so that the comments between them stay."""
    old = [as_object(block) for block in as_list(at.value)]
    alike = [(block.get("type"), block.keys()) for block in old] == [(new["type"], new.keys()) for new in blocks]
    if not alike or _node(layout, at).kind == "alias":
        yield _replacement(layout, at, blocks)
        return
    for index, block in enumerate(blocks):
        if _spelled(old[index]) != block:
            yield _replacement(layout, at.child(index, "text"), block["text"])


def _node(layout: Layout, at: Origin) -> Node:
    assert at.span is not None
    return layout.entry_at(at.span.key_line, at.span.key_column)


def _replacement(layout: Layout, at: Origin, value: Json) -> _Edit:
    node = _node(layout, at)
    assert node.key_end is not None
    if node.kind == "sequence" and not node.is_flow and value:
        lines, margin = [":"], " " * layout.column(node.children[0].lead)
        for block in value:
            for number, (name, text) in enumerate(block.items()):
                lines.append(f"{margin}{' ' if number else '-'} {name}: {scalar(text)}")
    elif node.style in ("|", ">"):
        column = layout.column(node.lead)
        lines = entry_lines("_", value, column)
        lines[0] = lines[0][column + 1 :]
    else:
        lines = [f": {flow(value)}"]
    return _Edit(node.key_end, node.end, layout.newline.join(lines))
