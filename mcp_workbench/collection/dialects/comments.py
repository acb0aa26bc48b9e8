"""Writing translated data as YAML, with the comments of the file that it came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.yamlio.reader import Parser
from mcp_workbench.yamlio.source import Map, Origin, Seq, Source
from mcp_workbench.yamlio.writer import entry_lines, item_lines, scalar

_STEP_LISTS = ("steps", "block", "rescue", "always")
_COMMENT = re.compile(r"(?:^|(?<=\s))#")


class Comment(NamedTuple):
    """One comment of a YAML file."""

    line: int
    """Counted from 0, like a span's."""
    text: str
    is_alone: bool


@dataclass
class _Entry:
    """Output that no comment may split, and the line of the old file where it starts."""

    origin_line: int
    lines: list[str]
    after_gap: bool = False
    above: list[str] = field(default_factory=list)
    beside: str = ""


def comments_in(source: Source) -> list[Comment]:
    """A # inside a value is no comment, so the values are blanked out first."""
    lines = list(source.lines)
    for token in yaml.scan(source.text, Parser):
        if isinstance(token, yaml.ScalarToken):
            start, end = token.start_mark, token.end_mark
            # The line of a block's | may hold a comment.
            for number in range(start.line + (token.style in ("|", ">")), min(end.line + 1, len(lines))):
                line = lines[number]
                left, right = (
                    start.column if number == start.line else 0,
                    end.column if number == end.line else len(line),
                )
                lines[number] = line[:left] + re.sub(r"\S", "_", line[left:right]) + line[right:]
    return [
        Comment(number, line[found.start() :].rstrip(), not line[: found.start()].strip())
        for number, line in enumerate(lines)
        if (found := _COMMENT.search(line))
    ]


def commented_yaml(root: Origin, comments: list[Comment]) -> str:
    entries = list(_Writer({comment.line for comment in comments}).mapping(root.value, 0))
    first_line = root.span.line if root.span else 0
    head = [comment.text for comment in comments if comment.line < first_line]
    tail = []
    # Entries that the translation added stand at their parent's line; the first one there is what was written.
    by_line: dict[int, _Entry] = {}
    for entry in entries[1:] + entries[:1]:
        by_line.setdefault(entry.origin_line, entry)
    last_line = max(by_line)
    for comment in comments[len(head) :]:
        if not comment.is_alone:
            entry = next((by_line[line] for line in range(comment.line, -1, -1) if line in by_line), entries[0])
            entry.beside += f"  {comment.text}"
        elif comment.line < last_line:
            next(by_line[line] for line in range(comment.line, last_line + 1) if line in by_line).above.append(
                comment.text
            )
        else:
            tail.append(comment.text)
    lines = head
    for entry in entries:
        first, *rest = entry.lines
        indent = first[: len(first) - len(first.lstrip())]
        lines += [*[""] * entry.after_gap, *(indent + text for text in entry.above), first + entry.beside, *rest]
    return "\n".join([*lines, *tail]) + "\n"


class _Writer:
    def __init__(self, comment_lines: set[int]) -> None:
        self._comment_lines = comment_lines

    def mapping(self, entries: Map, indent: int) -> Iterator[_Entry]:
        for key, value in entries.items():
            line, gap = entries.spans[key].key_line, indent == 0 and key == "steps"
            if value and ((key in _STEP_LISTS and isinstance(value, Seq)) or self._holds_comments(value, line)):
                yield _Entry(line, [f"{' ' * indent}{scalar(key)}:"], gap)
                yield from self._inside(value, indent + 2, key)
            else:
                yield _Entry(line, entry_lines(key, value, indent), gap)

    def _inside(self, value: Json, indent: int, key: str) -> Iterator[_Entry]:
        if isinstance(value, Map):
            yield from self.mapping(value, indent)
            return
        for index, (item, span) in enumerate(zip(value, value.spans, strict=True)):
            if item and isinstance(item, Map) and (key in _STEP_LISTS or self._holds_comments(item, span.key_line)):
                first, *rest = self.mapping(item, indent + 2)
                first.lines[0] = f"{' ' * indent}- {first.lines[0].lstrip()}"
                first.origin_line, first.after_gap = span.key_line, bool(index) and key == "steps"
                yield from (first, *rest)
            else:
                yield _Entry(span.key_line, item_lines(item, indent, key))

    def _holds_comments(self, value: Json, line: int) -> bool:
        return not self._comment_lines.isdisjoint(range(line + 1, _last_line(value) + 1))


def _last_line(value: Json) -> int:
    if isinstance(value, Map):
        return max((max(value.spans[key].line, _last_line(item)) for key, item in value.items()), default=0)
    if isinstance(value, Seq):
        return max((max(span.line, _last_line(item)) for span, item in zip(value.spans, value, strict=True)), default=0)
    return 0
