"""Text that is not in the `format` that its schema names.

To JSON Schema a format is only a note, but the TypeScript SDK enforces it, with ajv-formats.
"""

import datetime
import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, has_type, type_name
from mcp_workbench.schema.references import (
    branches,
    choices,
    extra_property_schema,
    item_schema,
    required_names,
    subschemas,
)

_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d:(?:[0-5]\d|60)(?:\.\d+)?(?:z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)"
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_ATOM = r"[a-z0-9!#$%&'*+/=?^_`{|}~-]++"
_URI_REST = r"(?:[a-z0-9._~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-f]{2})*+"


def _pattern(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)


def _is_date(text: str) -> bool:
    try:
        return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", text) and datetime.date.fromisoformat(text))
    except ValueError:
        return False


def _is_address(text: str, version: int) -> bool:
    try:
        return ipaddress.ip_address(text).version == version
    except ValueError:
        return False


class Format(NamedTuple):
    fits: Callable[[str], object]
    example: str


FORMATS = {
    "date": Format(_is_date, "2030-01-02"),
    "time": Format(_pattern(_TIME), "03:04:05Z"),
    "date-time": Format(
        lambda text: _is_date(text[:10]) and _pattern(rf"[t\s]{_TIME}")(text[10:]), "2030-01-02T03:04:05Z"
    ),
    "duration": Format(
        _pattern(r"P(?!$)(?:(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?=\d)(?:\d+H)?(?:\d+M)?(?:\d+S)?)?|\d+W)"), "PT1H30M"
    ),
    "email": Format(_pattern(rf"{_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+{_LABEL}"), "ada@example.com"),
    "hostname": Format(_pattern(rf"(?=.{{1,254}}$){_LABEL}(?:\.{_LABEL})*\.?"), "example.com"),
    "ipv4": Format(lambda text: _is_address(text, 4), "192.0.2.1"),
    "ipv6": Format(lambda text: _is_address(text, 6), "2001:db8::1"),
    "uri": Format(_pattern(rf"[a-z][a-z0-9+.-]*:{_URI_REST}"), "https://example.com/a%20b"),
    "uri-reference": Format(_pattern(_URI_REST), "/a%20b"),
    "uuid": Format(
        _pattern(r"(?:urn:uuid:)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "123e4567-e89b-12d3-a456-426614174000"
    ),
    "json-pointer": Format(_pattern(r"(?:/(?:[^~/]|~[01])*+)*"), "/items/0"),
}


class Misfit(NamedTuple):
    path: KeyPath
    format: str


class FormatChecker:
    """A finder of misfits in values that otherwise satisfy one schema."""

    def __init__(self, schema: Json) -> None:
        self._root = schema
        self._has_formats = any(str(inner.get("format")) in FORMATS for inner in subschemas(schema))
        self._branches: dict[int, tuple[Json, list[JsonObject]]] = {}

    def first_misfit(self, value: Json) -> Misfit | None:
        return self._misfit(self._root, value, ()) if self._has_formats else None

    def _misfit(self, schema: Json, value: Json, path: KeyPath) -> Misfit | None:
        if not schema or not isinstance(value, str | list | dict):
            return None
        if id(schema) not in self._branches:  # Keeping the schema keeps its id unique.
            self._branches[id(schema)] = (schema, branches(schema, self._root))
        misfit = None
        for branch in self._branches[id(schema)][1]:
            if _may_describe(branch, value) and not (misfit := next(self._in_branch(branch, value, path), None)):
                return None
        return misfit

    def _in_branch(self, branch: JsonObject, value: Json, path: KeyPath) -> Iterator[Misfit]:
        if isinstance(value, str):
            if (name := str(branch.get("format"))) in FORMATS and not FORMATS[name].fits(value):
                yield Misfit(path, name)
            return
        named = as_object(branch.get("properties"))
        others = None if "patternProperties" in branch else extra_property_schema(branch)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            inner = item_schema(branch, key) if isinstance(key, int) else named.get(key, others)
            if misfit := self._misfit(inner, item, (*path, key)):
                yield misfit


def _may_describe(branch: JsonObject, value: Json) -> bool:
    """Enough to tell the alternatives of a union apart: by type, by required keys and by constants."""
    if not has_type(value, branch.get("type", type_name(value))) or value not in (choices(branch) or [value]):
        return False
    if not isinstance(value, dict):
        return True
    named = as_object(branch.get("properties"))
    fits_constants = all(item in (choices(as_object(named.get(key))) or [item]) for key, item in value.items())
    return fits_constants and value.keys() >= set(required_names(branch))
