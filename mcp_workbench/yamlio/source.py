"""Parsed data that remembers where it was written."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from mcp_workbench.core.codes import ErrorCode, WarningCode
from mcp_workbench.core.errors import Position, Problem
from mcp_workbench.core.jsonvalue import Json

LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")  # What the YAML parser counts as one.


class Span(NamedTuple):
    """Where one entry starts, counted from 0. `written` is the spelling of a scalar that is not text."""

    key_line: int
    key_column: int
    line: int
    column: int
    written: str | None = None


class Map(dict[str, Any]):
    """A dict that remembers where each entry was written."""

    __slots__ = ("spans",)

    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}


class Seq(list[Any]):
    """A list that remembers where each item was written."""

    __slots__ = ("spans",)

    def __init__(self) -> None:
        self.spans: list[Span] = []


def plain(value: Json) -> Json:
    """A copy made of ordinary dicts and lists."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


@dataclass
class Source:
    """A file's name and text, from which positions are made."""

    name: str
    text: str = ""

    @cached_property
    def lines(self) -> list[str]:
        return LINE_BREAK.split(self.text)

    def position(self, line: int, column: int) -> Position:
        return Position(self.name, line + 1, column + 1, self.lines[line] if line < len(self.lines) else "")


class Origin(NamedTuple):
    """A value together with its place. Data that no file holds has a place without a line."""

    source: Source
    value: Json
    span: Span | None = None

    @classmethod
    def unwritten(cls, value: Json = None) -> "Origin":
        return cls(Source(""), value)

    def child(self, *keys: str | int) -> "Origin":
        """The value further in, or the nearest one that exists."""
        source, value, span = self
        for key in keys:
            try:
                if isinstance(value, (Map, Seq)):
                    span = value.spans[key]  # type: ignore[index]
                elif not isinstance(value, list if isinstance(key, int) else dict):
                    break
                value = value[key]
            except (LookupError, TypeError):
                break
        return Origin(source, value, span)

    @property
    def line(self) -> int | None:
        return self.span.line + 1 if self.span else None

    def position(self, *, key: bool = False) -> Position | None:
        if self.span is None:
            return None
        return self.source.position(*(self.span[:2] if key else self.span[2:4]))

    def problem(
        self, message: str, hint: str | None = None, *, key: bool = False, code: ErrorCode | None = None
    ) -> Problem:
        return Problem(message, hint, self.position(key=key), code=code)

    def warning(self, code: WarningCode, message: str, hint: str | None, *, key: bool = False) -> Problem:
        return Problem.warning(code, message, hint, self.position(key=key))
