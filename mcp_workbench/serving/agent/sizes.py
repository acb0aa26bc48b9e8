"""Keeping results small enough for a model's context. Everything here is masked before it is cut."""

from collections.abc import Iterable, Sequence

from mcp_workbench.core.jsonvalue import Json, JsonObject, to_json

MAX_RESULT = 32_000
"""Characters of compact JSON."""
MAX_PAYLOAD = 24_000
"""For the part of a result that grows: a page of a list, a document, a tool's output."""

# Ever tighter limits on a text's characters, a list's items, an object's keys and the depth.
_LIMITS = (
    (MAX_PAYLOAD, 1000, 1000, 100),
    (8000, 200, 200, 50),
    (2000, 100, 100, 20),
    (500, 50, 50, 12),
    (300, 20, 30, 10),
    (200, 8, 20, 8),
    (100, 3, 20, 6),
    (60, 1, 20, 4),
    (60, 1, 20, 2),
    (60, 1, 5, 1),
)


def size_of(value: Json) -> int:
    return len(to_json(value, compact=True))


def shortened(value: Json, limit: int) -> tuple[Json, bool]:
    """A value that fits, and whether anything was cut. Every part that is left keeps its type."""
    if size_of(value) <= limit:
        return value, False
    for characters, items, keys, depth in _LIMITS:
        cut = _cut(value, min(characters, limit - 100), items, keys, depth)
        if size_of(cut) <= limit:
            break
    return cut, True


def _cut(value: Json, characters: int, items: int, keys: int, depth: int) -> Json:
    def inner(member: Json) -> Json:
        return _cut(member, characters, items, keys, depth - 1)

    if isinstance(value, str) and len(value) > characters:
        return f"{value[:characters]}… [{len(value) - characters:,} more characters]"
    if isinstance(value, dict):
        return {inner(key): inner(value[key]) for key in list(value)[: keys if depth else 0]}
    return [inner(item) for item in value[: items if depth else 0]] if isinstance(value, list) else value


def first_that_fit(items: Iterable[Json], room: int) -> list[Json]:
    """The first items, for as long as they fit. The very first is always kept."""
    kept: list[Json] = []
    for item in items:
        room -= size_of(item) + 1
        if room < 0 and kept:
            break
        kept.append(item)
    return kept


def page(name: str, items: Sequence[Json], offset: int) -> JsonObject:
    """As many of the items from `offset` on as fit, under `name`; and where to go on, if any are left."""
    kept = first_that_fit((shortened(item, MAX_PAYLOAD)[0] for item in items[offset:]), MAX_PAYLOAD)
    end = offset + len(kept)
    more = {"next_offset": end} if end < len(items) else {}
    return {name: kept, **more, **({} if kept == list(items[offset:end]) else {"truncated": True})}


def text_page(name: str, text: str, offset: int) -> JsonObject:
    part = text[offset : offset + MAX_PAYLOAD]
    while size_of(part) > MAX_PAYLOAD:  # Escapes take room.
        part = part[: len(part) * 9 // 10]
    if offset + len(part) >= len(text):
        return {name: part}
    part = part[: part.rfind("\n") + 1] or part
    return {name: part, "next_offset": offset + len(part)}
