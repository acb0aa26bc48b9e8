"""JSON values: strict parsing, writing, equality and naming."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TypeAlias, TypeGuard

from mcp_workbench.core.text import safe

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
KeyPath: TypeAlias = tuple[str | int, ...]

TYPE_NAMES = ("string", "number", "integer", "boolean", "null", "array", "object")
MAX_DEPTH = 200

_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_KEY = re.compile(r"(?!(?:where|wherenot|true|false|null)\Z)[A-Za-z_][A-Za-z0-9_]*\Z")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _finite(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"the number {text[:30]} is out of range")
    return number


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite)
_COMPACT = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
_SPACED = json.JSONEncoder(ensure_ascii=False)


def parse_json(text: str) -> Json:
    """Raises ValueError, also for NaN and for nesting that later steps could not walk."""
    try:
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") <= MAX_DEPTH or not _deeper_than(value, MAX_DEPTH):
            return value
    except RecursionError:
        pass
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def _deeper_than(value: Json, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def to_json(value: Json, *, indent: int | None = None, compact: bool = False) -> str:
    """JSON that keeps accents readable and can always be encoded as UTF-8."""
    if indent:
        text = json.dumps(value, ensure_ascii=False, indent=indent)
    else:
        text = (_COMPACT if compact else _SPACED).encode(value)
    return text if text.isascii() else _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def inert_json(value: Json) -> str:
    """Indented, and with escapes for what JSON may hold as it is but a terminal would obey."""
    return safe(to_json(value, indent=2), as_json=True)


def as_text(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else to_json(value)


def as_object(value: Json) -> JsonObject:
    """For reading what a server sent, where anything may be of the wrong type."""
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def type_name(value: Json) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if is_number(value):
        return "number"
    if isinstance(value, str):
        return "string"
    return "array" if isinstance(value, list) else "object"


def has_type(value: Json, name: str) -> bool:
    if name == "integer":
        return is_number(value) and (isinstance(value, int) or value.is_integer())
    return type_name(value) == name


def describe_type(value: Json) -> str:
    words = {"string": "text", "number": "a number", "boolean": "a boolean", "array": "a list", "object": "an object"}
    return words.get(type_name(value), "null")


def canonical(value: Json) -> str:
    """Equal for equal JSON values, whatever their keys' order, and for 1 and 1.0."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(canonical, value))}]"
    return to_json(int(value) if isinstance(value, float) and value.is_integer() else value)


def json_equal(left: Json, right: Json) -> bool:
    """Like `==`, except that `true` is not `1`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def leaves(value: Json, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Json]]:
    """Every scalar and every empty list or object."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def estimate_tokens(value: Json) -> int:
    """A quarter of the JSON's bytes. It undercounts ids and base64."""
    return math.ceil(len(json.dumps(value)) / 4)


def format_path(keys: Iterable[str | int], root: str = "$") -> str:
    """The JSONPath of a place, with brackets around the keys that need them."""
    parts = [root]
    for key in keys:
        if isinstance(key, int):
            parts.append(f"[{key}]")
        elif _PLAIN_KEY.match(key):
            parts.append(f".{key}")
        else:
            parts.append("['" + key.replace("\\", "\\\\").replace("'", "\\'") + "']")
    return "".join(parts).removeprefix(".")
