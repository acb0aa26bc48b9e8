"""Checks worth keeping about an answer: what will be the same next time."""

import re

from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, format_path, leaves, type_name
from mcp_workbench.core.secrets import MASK
from mcp_workbench.core.text import words_in_name
from mcp_workbench.engine.results import StepResult

_MAX_SUGGESTIONS = 8
_LONG_TEXT = 120
_VOLATILE_WORDS = frozenset(
    [
        "id",
        "ids",
        "uuid",
        "guid",
        "at",
        "time",
        "timestamp",
        "date",
        "datetime",
        "created",
        "updated",
        "modified",
        "accessed",
        "expires",
        "duration",
        "elapsed",
        "ms",
        "latency",
        "token",
        "nonce",
        "etag",
        "cursor",
        "pid",
        "hash",
        "sha",
        "session",
        "now",
        "random",
        "seed",
        "uptime",
    ]
)
_VOLATILE_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ][\d:.,]+(?:Z|[+-][\d:]+)?)?|\d\d?:\d\d:\d\d(?: ?[AP]M)?|\d\d?/\d\d?/\d{4}"
    r"|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b(?=[a-f]*\d)[0-9a-f]{12,}\b|\d{10,}"
    rf"|/tmp/\S+|\b\d+(?:\.\d+)? ?ms\b|(?i:\bid\b[:= #]*)\w*\d\w*|#\d+|{re.escape(MASK)}"
)


def name_words(path: KeyPath) -> list[str]:
    return words_in_name(next((key for key in reversed(path) if isinstance(key, str)), ""))


def is_volatile(path: KeyPath, value: Json) -> bool:
    """Whether it looks like a time, an id or a secret."""
    if isinstance(value, dict | list):
        return any(is_volatile(inner, leaf) for inner, leaf in leaves(value, path) if not isinstance(leaf, dict | list))
    if value is None or isinstance(value, bool):
        return False
    return bool(_VOLATILE_WORDS.intersection(name_words(path)[-1:]) or _VOLATILE_TEXT.search(str(value)[:2000]))


def _text_check(text: str) -> JsonObject:
    if len(text) <= _LONG_TEXT and not _VOLATILE_TEXT.search(text):
        return {"equals": escape(text)}
    pieces = [piece.strip() for line in text[:2000].splitlines() for piece in _VOLATILE_TEXT.split(line)]
    stable = next((piece for piece in pieces if len(piece) >= 8), max(pieces, key=len, default=""))[:60].strip()
    return {"contains": escape(stable)} if len(stable) >= 3 else {"type": "string"}


def check_for(path: KeyPath, value: Json, root: str = "$") -> JsonObject:
    """The strictest check on one place that should hold again."""
    check: JsonObject = {"path": format_path(path, root)}
    if "{{" in check["path"]:  # Such a key cannot be written in a path; look at what holds it.
        return {"path": root, "exists": True}
    small = isinstance(value, dict | list) and len(value) <= 5 and len(str(value)) <= _LONG_TEXT
    if isinstance(value, str) and not _VOLATILE_WORDS.intersection(name_words(path)[-1:]):
        return check | _text_check(value)
    if not is_volatile(path, value) if small or not isinstance(value, dict | list) else False:
        return check | {"equals": escape(value)}
    return check | ({"length": len(value)} if isinstance(value, list) else {"type": type_name(value)})


def suggest_checks(step: StepResult) -> list[JsonObject]:
    if step.reply.error is not None:
        return [{"is_error": True}, {"path": "error.code", "equals": step.reply.error.get("code")}]
    failed: list[JsonObject] = [{"is_error": True}] if as_object(step.reply.result).get("isError") else []
    if failed or not isinstance(step.reply.output, dict | list):
        blocks = as_list(as_object(step.reply.result).get("content"))
        others = [index for index, block in enumerate(blocks) if as_object(block).get("type") != "text"][:2]
        kinds = [
            check_for(("content", index, "type"), as_object(blocks[index]).get("type"), "result") for index in others
        ]
        on_text = [_text_check(step.reply.text)] if step.reply.text else []
        return [*failed, *(check for check in on_text if "type" not in check), *kinds]
    checks: list[JsonObject] = []
    pending: list[tuple[KeyPath, Json]] = [((), step.reply.output)]
    while pending and len(checks) < _MAX_SUGGESTIONS:
        path, value = pending.pop(0)
        if isinstance(value, dict) and value:
            pending += [((*path, key), item) for key, item in list(value.items())[:50]]
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value[:1]):
            checks.append({"path": format_path(path), "length": len(value)})
            pending.append(((*path, 0), value[0]))
        elif not is_volatile(path, value) and (
            value not in (None, "", [], {}) or len(path) <= 1 == len(step.reply.output)
        ):
            checks.append(check_for(path, value))
    return checks or [{"type": type_name(step.reply.output)}]
