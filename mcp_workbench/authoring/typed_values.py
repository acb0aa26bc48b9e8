"""A value as a person types it on one line: `3`, `true`, `[a, b]`, and text without quotes."""

import re

from mcp_workbench.collection.format.shapes import (
    ByType,
    Choice,
    Duration,
    Flag,
    ListOf,
    MapOf,
    Named,
    OrTemplate,
    Record,
    Shape,
    Text,
)
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, as_text, to_json
from mcp_workbench.yamlio.editor import data_of
from mcp_workbench.yamlio.reader import plain_scalar
from mcp_workbench.yamlio.source import Origin
from mcp_workbench.yamlio.writer import flow

_STRUCTURED = re.compile(r"""["'\[]|\{(?!\{)""")
_QUOTED_OR_TEMPLATE = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|(?<=[\[,:])\s*(\{\{[^{}"]*\}\})(?=\s*[,\]}])""")


def typed_value(text: str) -> Json:
    """What the text means where any type may stand. Quotes make text of what looks like something else."""
    if "\n" in text:
        return text
    if _STRUCTURED.match(text):
        quoted = _QUOTED_OR_TEMPLATE.sub(lambda found: f' "{found[1]}"' if found[1] else found[0], text)
        try:
            (value,) = data_of(f"[{quoted}\n]")
        except (WorkbenchError, ValueError):
            what = {"[": "list", "{": "object"}.get(text[0], "quotation")
            hint = "Close it, or put the whole in double quotes to make it text."
            raise WorkbenchError(f"this {what} is not finished", hint) from None
        return value
    try:
        value = plain_scalar(text) if text else text
    except ValueError:
        return text
    # 007 and 1.10 are more likely a code and a version than numbers that lose their spelling.
    return value if to_json(value) == text else text


def spelled(value: Json) -> str:
    """The text that `typed_value` reads back as the value."""
    if not isinstance(value, str):
        return flow(value)
    if value and value.isprintable() and value == value.strip() and not _STRUCTURED.match(value):
        return value if typed_value(value) == value else to_json(value)
    return to_json(value)


def typed_list(text: str) -> Json:
    """`a, b` or `[a, b]`; or one template, which stands for a list."""
    text = text.strip()
    if re.fullmatch(r"\{\{[^{}]*\}\}", text):
        return text
    value = typed_value(f"[{text}]")
    return value[0] if text.startswith("[") and len(value) == 1 else value


def spelled_list(value: Json) -> str:
    if not isinstance(value, list):
        return as_text(value)
    return flow(value) if not value or isinstance(value[0], list) else flow(value)[1:-1]


def plain_shape(shape: Shape) -> Shape:
    """Without what only wraps it."""
    while isinstance(shape, OrTemplate | Named):
        shape = shape.inner if isinstance(shape, OrTemplate) else shape.shape()
    return shape


def choices_of(shape: Shape) -> list[str]:
    inner = plain_shape(shape)
    return list(map(as_text, inner.values if isinstance(inner, Choice) else (True, False) * isinstance(inner, Flag)))


def typed_as(shape: Shape, text: str) -> Json:
    """What the text means for a key of the format."""
    inner = plain_shape(shape)
    if isinstance(inner, Text) or (isinstance(inner, Choice) and text in inner.values):
        return text
    return typed_list(text) if isinstance(inner, ListOf) else typed_value(text)


def spelled_as(shape: Shape, value: Json) -> str:
    inner = plain_shape(shape)
    if isinstance(inner, Text | Choice):
        return as_text(value)
    return spelled_list(value) if isinstance(inner, ListOf) else spelled(value)


def problems_as(shape: Shape, name: str, value: Json) -> list[Problem]:
    """What the loader would say against the value."""
    problems: list[Problem] = []
    shape.read(Origin.unwritten(value), name, problems)
    return problems


def blank_value(shape: Shape) -> Json:
    """What a key starts with before anything is typed."""
    match plain_shape(shape):
        case Choice(values):
            return values[0]
        case Flag():
            return True
        case Duration():
            return "1s"
        case ListOf():
            return []
        case MapOf() | Record():
            return {}
        case ByType(scalar):
            return blank_value(scalar)
    return ""
