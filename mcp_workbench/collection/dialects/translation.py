"""What the readers share. Each checks a file in its own terms, then restates it as native data at the same lines."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from mcp_workbench.collection.format.server_keys import SERVER_MAPPING
from mcp_workbench.collection.format.shapes import INVALID, Key, Record, Shape, Text
from mcp_workbench.collection.model import FORMAT_VERSION
from mcp_workbench.collection.templates import escape, parse_template
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.yamlio.source import Map, Origin, Seq

UNREADABLE = "?"
"""Stands for something that is already reported as wrong, so that it is not reported as missing too."""

_BRACES = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_BACKSLASH = "_backslash"


class Translation(NamedTuple):
    """Another tool's file as native data, at the lines of the original."""

    root: Origin
    notes: list[Problem]
    """What has no effect, and so no place in the native data."""


class Fields(dict[str, Any]):
    """The valid entries of one mapping."""

    def __init__(self, values: JsonObject, at: Origin) -> None:
        super().__init__(values)
        self.at = at

    def placed(self, key: str, value: Json = INVALID) -> Origin:
        """The key's value, or what it translates to, at the key's place."""
        return Origin(self.at.source, self[key] if value is INVALID else value, self.at.child(key).span)

    def carried(self, *keys: str) -> JsonObject:
        return {key: self.placed(key) for key in keys if key in self}


@dataclass(frozen=True)
class ForeignRecord:
    """A mapping of another tool. There, an empty value is the same as none."""

    keys: Mapping[str, Key]
    native: Record | None = None
    """Its native counterpart, whose keys get a hint of their own."""
    why: str = ""
    """What made the file count as this tool's."""
    meaningful_nulls: Sequence[str] = ()

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if isinstance(at.value, Map):
            given = Map()
            given.update({key: item for key, item in at.value.items() if item is not None or self._keeps_null(key)})
            given.spans = at.value.spans
            at = at._replace(value=given)
        return self._record.read(at, name, problems)

    @cached_property
    def _record(self) -> Record:
        hint = f"That is a native key, but {self.why}. 'workbench convert' rewrites such a file as a native one."
        mistakes = dict.fromkeys(self.native.keys if self.native else (), hint)
        return Record(self.keys, lambda values, at, _: Fields(values, at), mistakes=mistakes)

    def _keeps_null(self, key: str) -> bool:
        return key in self.meaningful_nulls or key not in self.keys or self.keys[key].required

    def schema(self) -> JsonObject:
        return self._record.schema()


class AnyText:
    """A scalar as it was spelled. An empty value is empty text."""

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        return "" if at.value is None else Text(may_be_blank=True).read(at, name, problems)

    def schema(self) -> JsonObject:
        return {"type": ["string", "number", "boolean", "null"]}


@dataclass(frozen=True)
class AsWritten:
    """A value that the inner shape checks, but that is left for the native loader to interpret."""

    inner: Shape

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        return INVALID if self.inner.read(at, name, problems) is INVALID else at.value

    def schema(self) -> JsonObject:
        return self.inner.schema()


def server_keys(*names: str) -> dict[str, Key]:
    return {name: SERVER_MAPPING.keys[name] for name in names}


def with_spans(value: Json, at: Origin) -> Origin:
    """Data that knows its lines. A part that is an `Origin` brings its own place; the rest take theirs from `at`."""
    if isinstance(value, Origin):
        is_placed = type(value.value) not in (dict, list)
        return value if is_placed else with_spans(value.value, Origin(value.source, None, value.span))
    assert at.span is not None
    if isinstance(value, dict):
        entries = Map()
        for key, item in value.items():
            inner = with_spans(item, at.child(key))
            entries[key], entries.spans[key] = inner.value, inner.span or at.span
        return Origin(at.source, entries, at.span)
    if isinstance(value, list):
        items = Seq()
        for index, item in enumerate(value):
            inner = with_spans(item, at.child(index))
            items.append(inner.value)
            items.spans.append(inner.span or at.span)
        return Origin(at.source, items, at.span)
    return Origin(at.source, value, at.span)


def is_template(reference: str) -> bool:
    try:
        return not reference.endswith("?") and bool(parse_template(f"{{{{{reference}}}}}"))
    except WorkbenchError:
        return False


class DialectReader(ABC):
    """The base of the translators, each of which reads one other tool's format."""

    shape: ForeignRecord

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems
        self._notes: list[Problem] = []
        self._needs_backslash = False

    @abstractmethod
    def collection(self, top: Fields) -> JsonObject:
        """The native top level."""

    @abstractmethod
    def reference(self, written: str) -> str | None:
        """What stands between the braces natively, or None if the other tool sees no template here."""

    def translate(self, root: Origin) -> Translation:
        native = self.collection(self.shape.read(root, "the collection", self.problems))
        if self._needs_backslash:
            variables = with_spans(native.get("vars", {}), root)
            own = {name: variables.child(name) for name in variables.value}
            native["vars"] = variables._replace(value={_BACKSLASH: "\\", **own})
        order = ("workbench", "name", "description", "server", "servers", "vars", "secrets", "defaults", "params")
        native = {"workbench": FORMAT_VERSION, **native}
        native = {key: native[key] for key in (*order, *native) if key in native}
        return Translation(with_spans(native, root), self._notes)

    def drop(self, at: Origin, reason: str) -> None:
        self._notes.append(at.warning(WarningCode.NOT_TRANSLATED, reason, None, key=True))

    def templated(self, fields: Fields, key: str) -> Origin:
        """The key's value with native templates in it."""
        return self.with_templates(with_spans(fields[key], fields.at.child(key)))

    def with_templates(self, at: Origin) -> Origin:
        if isinstance(at.value, dict):
            inner = {self._text(key, at.child(key)): self.with_templates(at.child(key)) for key in at.value}
            return with_spans(inner, at)
        if isinstance(at.value, list):
            return with_spans([self.with_templates(at.child(index)) for index in range(len(at.value))], at)
        return at._replace(value=self._text(at.value, at)) if isinstance(at.value, str) else at

    def _text(self, text: str, at: Origin) -> str:
        native, end = "", 0
        for found in _BRACES.finditer(text):
            reference = self.reference(found[1])
            if reference is None:
                message = f"{found[0]} is not a template in this format, so it is sent as it is"
                self.problems.append(
                    at.warning(WarningCode.NOT_TRANSLATED, message, "If it should be one, check its spelling.")
                )
                continue
            native += escape(text[end : found.start()])
            if native.endswith("\\"):  # As in C:\{{folder}}, where natively it would make the braces literal.
                native, self._needs_backslash = f"{native[:-1]}{{{{{_BACKSLASH}}}}}", True
            native, end = f"{native}{{{{{reference}}}}}", found.end()
        return native + str(escape(text[end:]))

    def server(self, fields: Fields) -> Origin:
        """The other tools start a server in the user's folder, not in the file's."""
        if any(key in fields.at.value and key not in fields for key in ("command", "url")):
            return fields.at._replace(value=UNREADABLE)
        native: JsonObject = {key: self.templated(fields, key) for key in fields}
        if command := native.get("command"):
            if os.path.dirname(command.value) and not os.path.isabs(command.value) and command.value[0] not in "~{":
                native["command"] = command._replace(value="{{$cwd}}/" + command.value.removeprefix("./"))
            native["cwd"] = command._replace(value="{{$cwd}}")
        return fields.at._replace(value=native)
