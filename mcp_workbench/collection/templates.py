"""The syntax of `{{templates}}`. What a name stands for is the engine's business."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_text
from mcp_workbench.core.shell import split_words
from mcp_workbench.core.text import one_line
from mcp_workbench.schema.coercion import LooseText

NAME_PATTERN = r"[^\W\d][\w-]*"
_CONSONANTS = "bcdfghjklmnpqrstvwxz"
UNIQUE_WORD = f"wb[{_CONSONANTS}]{{6}}"
"""Finds what `{{$unique}}` gave, which is in no language."""

_OPENING = re.compile(r"\\\{\{|\{\{(?!\{)")
_KEY = re.compile(r"""\.([\w-]+)|\[(-?[0-9]{1,9})\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\]""")
_TEMPLATE = re.compile(rf"\s*(?P<text>(?P<name>\$?{NAME_PATTERN})(?P<keys>(?:{_KEY.pattern})*)\??)\s*\}}\}}")


class Reference(NamedTuple):
    """What one `{{template}}` names: a variable, and a path into it."""

    name: str
    keys: KeyPath
    text: str

    @property
    def may_be_unset(self) -> bool:
        return self.text.endswith("?")


@lru_cache(maxsize=4096)
def parse_template(text: str) -> tuple[str | Reference, ...]:
    """The text as literal pieces and references."""
    parts: list[str | Reference] = []
    at = 0
    while opening := _OPENING.search(text, at):
        parts.append(text[at : opening.start()])
        if opening[0].startswith("\\"):
            parts.append("{{")
            at = opening.end()
        elif template := _TEMPLATE.match(text, opening.end()):
            parts.append(Reference(template["name"], parse_keys(template["keys"]), template["text"]))
            at = template.end()
            if template["text"].endswith("?") and template["name"] != "env":
                raise WorkbenchError("only {{env.NAME?}} may end with '?'", "Give the variable a default in 'vars'.")
        else:
            written, closing, _ = text[opening.start() :].partition("}}")
            raise WorkbenchError(
                f"'{one_line(written + closing, 60)}' is not a template",
                "Write {{name}} or {{name.items[0].id}}. For literal braces write \\{{, in single quotes.",
            )
    parts.append(text[at:])
    return tuple(part for part in parts if part != "")


def unique_word() -> str:
    """Only letters, so that it fits in the name of a file, a table or a branch."""
    return "wb" + "".join(_CONSONANTS[byte % len(_CONSONANTS)] for byte in os.urandom(6))


def parse_keys(text: str) -> KeyPath:
    keys: list[str | int] = []
    for dotted, index, single, double in _KEY.findall(text):
        keys.append(int(index) if index else dotted or re.sub(r"\\(.)", r"\1", single or double))
    return tuple(keys)


def has_template(value: Json) -> bool:
    """Whether the value depends on a name anywhere. A malformed template counts."""
    return any(opening == "{{" for _, text in texts_in(value) for opening in _OPENING.findall(text))


def texts_in(value: Json, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Every text with braces in it, keys included, and the way to it."""
    if isinstance(value, str):
        if "{{" in value:
            yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            if "{{" in key:
                yield (*path, key), key
            yield from texts_in(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from texts_in(item, (*path, index))


def fill(value: Json, look_up: Callable[[Reference], Json]) -> Json:
    """A copy with its templates filled, in one pass: what they bring in is never read as a template."""
    if isinstance(value, str):
        if "{{" not in value:
            return value
        parts = parse_template(value)
        if len(parts) == 1 and isinstance(parts[0], Reference):
            found = look_up(parts[0])
            return LooseText(found) if isinstance(found, str) else found
        text = "".join(as_text(look_up(part)) if isinstance(part, Reference) else part for part in parts)
        is_loose = isinstance(value, LooseText) or any(isinstance(part, Reference) for part in parts)
        return LooseText(text) if is_loose else text
    if isinstance(value, dict):
        return {
            str(as_text(fill(key, look_up)) if "{{" in key else key): fill(item, look_up) for key, item in value.items()
        }
    return [fill(item, look_up) for item in value] if isinstance(value, list) else value


def escape(value: Json) -> Json:
    """The value written so that filling it gives it back unchanged."""
    if isinstance(value, str):
        return type(value)(value.replace("{{", "\\{{")) if "{{" in value else value
    if isinstance(value, dict):
        return {escape(key): escape(item) for key, item in value.items()}
    return [escape(item) for item in value] if isinstance(value, list) else value


def split_command(line: str) -> list[str]:
    """Split as a shell would, but expand nothing, and keep each template whole and unfilled."""
    kept: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        kept.append(match[0])
        return "\0"

    protected = re.sub(r"\\\{\{|\{\{[^{}]*\}\}|\0", set_aside, line)
    try:
        words = split_words(protected)
    except ValueError as error:
        raise WorkbenchError(f"cannot split the command line: {str(error).lower()}", "Check its quotes.") from None
    pieces = iter(kept)
    return [re.sub("\0", lambda _: next(pieces), word) for word in words]


def shell_misuse(line: str) -> WorkbenchError | None:
    """`a && b` would give `a` two more arguments, and pass although `b` never ran."""
    bare = re.sub(r"""\{\{[^{}]*\}\}|\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", "_", line)
    if found := re.search(r"&&|\|\||;(?!\S)|(?<!\S)(?:\||\d?>>?|<)", bare):
        hint = "Run one program at a time, or write sh -c '…'. If it is meant as an argument, put it in quotes."
        return WorkbenchError(f"no shell reads this command, so '{found[0]}' is only passed to the program", hint)
    return None
