"""Building blocks for describing a file format once, for both the loader and the published JSON Schema."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.durations import DURATION_PATTERN, parse_duration
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_text, describe_type, has_type, is_number
from mcp_workbench.core.text import suggest
from mcp_workbench.yamlio.source import Origin

INVALID: Any = object()
"""What `read` returns after it has reported a problem. Reading goes on, so that every problem is found."""


class Shape(Protocol):
    """What one value of a format may be. It reads such a value, and gives its JSON Schema."""

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any: ...

    def schema(self) -> JsonObject: ...


def reject(at: Origin, name: str, wanted: str, problems: list[Problem], hint: str | None = None) -> Any:
    found = "empty" if at.value is None else describe_type(at.value)
    if hint is None and isinstance(at.value, str) and re.match("[“”‘’]", at.value):
        hint = "Replace the curly quotes with straight ones."
    problems.append(at.problem(f"{name} must be {wanted}, but is {found}", hint))
    return INVALID


@dataclass(frozen=True)
class Anything:
    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        return at.value

    def schema(self) -> JsonObject:
        return {}


@dataclass(frozen=True)
class Text:
    """Text. A number or boolean counts as it was spelled, so `1.10` stays `1.10`."""

    pattern: str | None = None
    hint: str | None = None
    may_be_blank: bool = False

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        text = at.value
        if text is None or isinstance(text, (dict, list)):
            return reject(at, name, "text", problems, "Write a value here; quote it if it starts with [ or {.")
        if not isinstance(text, str):
            text = at.span.written if at.span and at.span.written else as_text(text)
        if not self.may_be_blank and not text.strip():
            problems.append(at.problem(f"{name} is blank", "Write a value, or remove the key."))
        elif self.pattern and not re.fullmatch(self.pattern, text):
            problems.append(at.problem(f"'{text}' is not valid for {name}", self.hint))
        else:
            return text
        return INVALID

    def schema(self) -> JsonObject:
        if self.pattern is None:
            return {"type": ["string", "number", "boolean"]} | ({} if self.may_be_blank else {"pattern": r"\S"})
        samples = {"integer": "1", "number": "1.5", "boolean": "true"}
        others = [kind for kind, sample in samples.items() if re.fullmatch(self.pattern, sample)]
        return {"type": ["string", *others], "pattern": _for_editors(self.pattern)}


def _for_editors(pattern: str) -> str:
    r"""They match anywhere in the text, and their \w is ASCII alone. It must stand only inside brackets."""
    letters = pattern.replace(r"[^\W\d]", r"(?!\d)[\w]").replace(r"\w", r"\w\u0080-\uffff")
    return "^(?:" + letters.replace(r"\Z", "$") + ")$"


@dataclass(frozen=True)
class Flag:
    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if isinstance(at.value, bool):
            return at.value
        return reject(at, name, "true or false", problems, "Write true or false, without quotes; yes and no are text.")

    def schema(self) -> JsonObject:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Number:
    whole: bool = False
    minimum: int | None = None
    maximum: int | None = None

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if not is_number(at.value):
            return reject(at, name, "a number", problems, "Write digits, without quotes.")
        if self.whole and not has_type(at.value, "integer"):
            problems.append(at.problem(f"{name} must be a whole number", f"Write {round(at.value)}."))
        elif self.minimum is not None and at.value < self.minimum:
            problems.append(at.problem(f"{name} must be at least {self.minimum}", f"Write {self.minimum} or more."))
        elif self.maximum is not None and at.value > self.maximum:
            problems.append(at.problem(f"{name} must be at most {self.maximum}", f"Write {self.maximum} or less."))
        else:
            return int(at.value) if self.whole else at.value
        return INVALID

    def schema(self) -> JsonObject:
        bound = {} if self.minimum is None else {"minimum": self.minimum}
        bound |= {} if self.maximum is None else {"maximum": self.maximum}
        return {"type": "integer" if self.whole else "number", **bound}


@dataclass(frozen=True)
class Duration:
    may_be_zero: bool = True

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if not isinstance(at.value, str) and not is_number(at.value):
            return reject(at, name, "a duration", problems, "Write it like 250ms, 2s or 1m30s.")
        try:
            seconds = parse_duration(at.value)
        except WorkbenchError as error:
            problems.append(at.problem(error.message, error.hint))
            return INVALID
        if seconds or self.may_be_zero:
            return seconds
        problems.append(at.problem(f"{name} must be longer than zero", "For no practical limit, write 24h."))
        return INVALID

    def schema(self) -> JsonObject:
        written = {"type": "string", "pattern": DURATION_PATTERN}
        if self.may_be_zero:
            return {"anyOf": [written, {"enum": [0, "0"]}]}
        return {**written, "not": {"pattern": "^[^1-9]*$"}}


@dataclass(frozen=True)
class Choice:
    values: Sequence[str | bool]

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if isinstance(at.value, str | bool) and at.value in self.values:
            return at.value
        written = as_text(at.value)
        hint = suggest(written, map(as_text, self.values))
        problems.append(at.problem(f"'{written}' is not valid for {name}", hint))
        return INVALID

    def schema(self) -> JsonObject:
        return {"enum": list(self.values)}


@dataclass(frozen=True)
class OrTemplate:
    """The inner shape, or a template that will give it at run time."""

    inner: Shape

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if isinstance(at.value, str) and has_template(at.value):
            return at.value
        return self.inner.read(at, name, problems)

    def schema(self) -> JsonObject:
        return {"anyOf": [self.inner.schema(), {"type": "string", "pattern": r"\{\{", "title": "template"}]}


@dataclass(frozen=True)
class OrWord:
    """One fixed word, or null, or else the inner shape."""

    word: str | None
    inner: Shape

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        return self.word if at.value == self.word else self.inner.read(at, name, problems)

    def schema(self) -> JsonObject:
        return {"anyOf": [self.inner.schema(), {"enum": [self.word]}]}


@dataclass(frozen=True)
class ListOf:
    item: Shape
    item_name: str | None = None
    one_will_do: bool = False
    may_be_empty: bool = True

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        item_name = self.item_name or f"an item of {name}"
        if isinstance(at.value, list):
            if not at.value and not self.may_be_empty:
                problems.append(at.problem(f"{name} is empty", "Add an item, or remove the key."))
            items = [self.item.read(at.child(index), item_name, problems) for index in range(len(at.value))]
        elif self.one_will_do:
            items = [self.item.read(at, self.item_name or name, problems)]
        else:
            return reject(at, name, "a list", problems, "Start each item with '- ', or write [a, b].")
        return [item for item in items if item is not INVALID]

    def schema(self) -> JsonObject:
        many = {"type": "array", "items": self.item.schema()} | ({} if self.may_be_empty else {"minItems": 1})
        return {"anyOf": [many, self.item.schema()]} if self.one_will_do else many


@dataclass(frozen=True)
class MapOf:
    """A mapping whose keys the user chooses."""

    value: Shape
    key: Text | None = None

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if not isinstance(at.value, dict):
            return reject(at, name, "a mapping", problems, "Write 'name: value' pairs, with a space after each colon.")
        if self.key is None and isinstance(self.value, Anything):
            return at.value
        entries = {}
        for key in at.value:
            child = at.child(key)
            if self.key and self.key.pattern and not re.fullmatch(self.key.pattern, key):
                problems.append(child.problem(f"'{key}' is not a valid name in {name}", self.key.hint, key=True))
            elif (value := self.value.read(child, f"'{key}'", problems)) is not INVALID:
                entries[key] = value
        return entries

    def schema(self) -> JsonObject:
        names = {"propertyNames": {"pattern": _for_editors(self.key.pattern)}} if self.key and self.key.pattern else {}
        return {"type": "object", "additionalProperties": self.value.schema(), **names}


@dataclass(frozen=True)
class ByType:
    """One of several shapes, chosen by the kind of value that is written."""

    scalar: Shape
    mapping: Shape | None = None
    sequence: Shape | None = None

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        shape = self.mapping if isinstance(at.value, dict) else self.sequence if isinstance(at.value, list) else None
        return (shape or self.scalar).read(at, name, problems)

    def schema(self) -> JsonObject:
        return {"anyOf": [shape.schema() for shape in (self.scalar, self.mapping, self.sequence) if shape]}


@dataclass(frozen=True)
class Named:
    """A shape that is published under `$defs`. It is looked up late, so it may contain itself."""

    name: str
    shape: Callable[[], Shape]

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        return self.shape().read(at, name, problems)

    def schema(self) -> JsonObject:
        return {"$ref": f"#/$defs/{self.name}"}


@dataclass(frozen=True)
class Key:
    """One key of a `Record`."""

    shape: Shape
    description: str
    required: bool = False


@dataclass(frozen=True)
class Record:
    """A mapping with known keys. `build` checks what spans several keys and makes the model's object."""

    keys: Mapping[str, Key]
    build: Callable[[JsonObject, Origin, list[Problem]], Any] | None = None
    constraints: JsonObject = field(default_factory=dict)
    mistakes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _required(self) -> list[str]:
        return [name for name, key in self.keys.items() if key.required]

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        if not isinstance(at.value, dict):
            return reject(
                at, name, "a mapping", problems, f"Write 'key: value' pairs, such as '{next(iter(self.keys))}: …'."
            )
        values = {}
        for key in at.value:
            if known := self.keys.get(key):
                if (value := known.shape.read(at.child(key), f"'{key}'", problems)) is not INVALID:
                    values[key] = value
            elif not key.startswith("x-"):
                problems.append(at.child(key).problem(f"unknown key '{key}' in {name}", self._advice(key), key=True))
        complete = True
        for key in self._required:
            if key not in values:
                complete = False
                if key not in at.value:
                    problems.append(at.problem(f"{name} needs '{key}'", f"Add '{key}'. {self.keys[key].description}"))
        if not complete:
            return INVALID
        return self.build(values, at, problems) if self.build else values

    def _advice(self, key: str) -> str | None:
        if ":" in key:
            return "Put a space after the colon."
        if key != key.strip():
            return "Replace the non-breaking spaces on this line with ordinary ones."
        return self.mistakes.get(key) or suggest(key, self.keys, "The keys here are")

    def schema(self) -> JsonObject:
        return {
            "type": "object",
            "properties": {
                name: {"description": key.description, **key.shape.schema()} for name, key in self.keys.items()
            },
            **({"required": list(self._required)} if self._required else {}),
            "patternProperties": {"^x-": {}},
            "additionalProperties": False,
            **self.constraints,
        }
