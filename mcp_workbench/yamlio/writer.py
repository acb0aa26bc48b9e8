"""Writes data as the YAML that a person would: short things on one line, text quoted only where it must be."""

import json
import re

from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.yamlio.reader import plain_scalar

WIDTH = 100

_UNPRINTABLE = re.compile("[\x7f-\x9f\xa0\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]")
_PLAIN = re.compile(r"(?:[\w$/(]|\.[\w/]|--?\w)[^\x00-\x1f]*(?<![ :])")
_FLOW_INDICATORS = re.compile(r"[\[\]{},?]")
# Text to us, but not to the YAML 1.1 tools that may also read the file.
_READ_DIFFERENTLY = re.compile(r"(?i:yes|no|on|off)|[-+]?[0-9][0-9_:.,TZ +-]*")
_FIXTURES = ("before_all", "before_each", "after_each", "after_all")
_ALWAYS_BLOCK = frozenset(
    {"tests", "steps", "block", "rescue", "always", "parallel", "expect", "servers", "environments", *_FIXTURES}
)


def scalar(value: Json, *, in_flow: bool = False) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if _can_be_plain(value) and not (in_flow and _FLOW_INDICATORS.search(value)):
        return value
    if ("\\" in value or '"' in value) and "'" not in value and value.isprintable():
        return f"'{value}'"
    return double_quoted(value)


def double_quoted(text: str) -> str:
    # YAML has no way to write a lone surrogate.
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def _can_be_plain(text: str) -> bool:
    if not _PLAIN.fullmatch(text) or ": " in text or " #" in text or "{{" in text or not text.isprintable():
        return False
    try:
        return isinstance(plain_scalar(text), str) and not _READ_DIFFERENTLY.fullmatch(text)
    except ValueError:
        return False


def flow(value: Json) -> str:
    """The value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{scalar(key, in_flow=True)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return scalar(value, in_flow=True)


def entry_lines(key: str, value: Json, indent: int) -> list[str]:
    """The lines of one `key: value`."""
    head = f"{' ' * indent}{scalar(key)}:"
    if (inline := _inline(value, len(head), force_block=key in _ALWAYS_BLOCK)) is not None:
        return [f"{head} {inline}"]
    if isinstance(value, str):
        return _literal_block(head, value, indent + 2)
    return [head, *block_lines(value, indent + 2, key)]


def item_lines(value: Json, indent: int, parent_key: str = "") -> list[str]:
    """The lines of one `- item` in the list under `parent_key`."""
    head = f"{' ' * indent}-"
    is_step = parent_key in _ALWAYS_BLOCK and parent_key != "expect"
    lone_check = parent_key == "expect" and isinstance(value, dict) and len(value) == 1
    if (inline := _inline(value, len(head), force_block=is_step or lone_check)) is not None:
        return [f"{head} {inline}"]
    if isinstance(value, str):
        return _literal_block(head, value, indent + 2)
    first, *rest = block_lines(value, indent + 2)
    return [f"{head} {first[indent + 2 :]}", *rest]


def block_lines(value: Json, indent: int = 0, parent_key: str = "") -> list[str]:
    """A non-empty mapping or list, an entry to a line."""
    if isinstance(value, dict):
        return [line for key, item in value.items() for line in entry_lines(key, item, indent)]
    lines: list[str] = []
    for item in value:
        if lines and parent_key == "steps" and indent <= 2:
            lines.append("")
        lines += item_lines(item, indent, parent_key)
    return lines


def to_yaml(value: Json, parent_key: str = "") -> str:
    if not value or not isinstance(value, dict | list):
        return flow(value) + "\n"
    return "\n".join(block_lines(value, 0, parent_key)) + "\n"


def _inline(value: Json, column: int, *, force_block: bool) -> str | None:
    if not isinstance(value, dict | list):
        return None if _suits_literal_block(value) else scalar(value)
    if value and force_block:
        return None
    text = flow(value)
    return text if not value or (column + len(text) < WIDTH and "\\n" not in text) else None


def _suits_literal_block(value: Json) -> bool:
    if not isinstance(value, str) or "\n" not in value.rstrip("\n") or value[0].isspace() or value.endswith("\n\n"):
        return False
    return all(line.isprintable() and not line.endswith(" ") for line in value.split("\n"))


def _literal_block(head: str, text: str, indent: int) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    return [f"{head} {'|' if text[-1] == chr(10) else '|-'}", *(" " * indent + line if line else "" for line in lines)]
