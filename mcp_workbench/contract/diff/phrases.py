"""Saying how a value, a text or a type changed, so that the difference itself is in sight."""

import re
from collections.abc import Sequence

from mcp_workbench.contract.diff.alternatives import TYPES, Alternative, OpaqueKeyword
from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.jsonvalue import Json, to_json
from mcp_workbench.core.text import clip, listing

UNPROVED = "; this cannot be proved compatible"

_WIDTH = 400
_CONTEXT_WORDS = 3
_WORD = re.compile(r"\s*\S+|\s+")


def value_text(value: Json) -> str:
    """As JSON, with invisible characters spelt out."""
    text = escape_invisible(clip(to_json(value), _WIDTH))
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def value_change(subject: str, old: str | None, new: str | None) -> str:
    """None stands for not there."""
    if old is None:
        return f"{subject} is now {new}"
    return f"{subject} is no longer {old}" if new is None else f"{subject} changed from {old} to {new}"


def text_change(subject: str, old: Json, new: Json) -> str:
    if old is None or new is None:
        return f"gained {subject} {value_text(new)}" if old is None else f"lost {subject} {value_text(old)}"
    if isinstance(old, str) and isinstance(new, str):
        old, new = _where_they_differ(old, new)
    return value_change(subject, value_text(old), value_text(new))


def _shared_start(first: list[str], second: list[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def _where_they_differ(old: str, new: str) -> tuple[str, str]:
    first, second = _WORD.findall(old), _WORD.findall(new)
    head = _shared_start(first, second)
    tail = _shared_start(first[head:][::-1], second[head:][::-1])
    head, tail = (count - _CONTEXT_WORDS if count > 2 * _CONTEXT_WORDS else 0 for count in (head, tail))

    def excerpt(words: list[str]) -> str:
        return "…" * bool(head) + "".join(words[head : len(words) - tail]) + "…" * bool(tail)

    return excerpt(first), excerpt(second)


def listed(texts: Sequence[str]) -> str:
    return listing((clip(text, 60) for text in texts), 8)


def _type_name(alternative: Alternative) -> str:
    return "integer" if alternative.is_integer else alternative.type


def type_change(before: list[Alternative], after: list[Alternative]) -> str:
    def names(alternatives: list[Alternative]) -> str:
        found = dict.fromkeys(_type_name(one) for name in TYPES for one in alternatives if one.type == name)
        return "any" if found.keys() >= set(TYPES) else " or ".join(found)

    if not before or not after:
        return "is now allowed" if after else "is no longer allowed"
    return value_change("the type", names(before), names(after))


def summary(alternative: Alternative) -> str:
    if alternative.values:
        return listed(list(alternative.values))
    if alternative.type != "object" or not alternative.names:
        return _type_name(alternative) + "".join(f" ({name})" for _, name in sorted(alternative.formats))
    tags = {
        name: to_json(schema["const"])
        for properties in alternative.all("properties")
        for name, schema in properties.items()
        if isinstance(schema, dict) and "const" in schema
    }
    return f"an object with {listed([f'{name} {tags[name]}' if name in tags else name for name in alternative.names])}"


def opaque_name(rule: OpaqueKeyword) -> str:
    match rule.keyword:
        case "$ref":
            return f"the reference '{rule.rules['$ref']}', which cannot be followed,"
        case "oneOf":
            return "a 'oneOf' whose branches may overlap"
        case "invalid":
            return f"an invalid {listed([repr(keyword) for keyword in rule.rules['invalid']])}"
    return f"the rule '{rule.keyword}'"
