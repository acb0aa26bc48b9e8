"""A form for a JSON Schema, without widgets: what has been entered, and the value that this makes.

Text is kept as it was typed and parsed only when the value is asked for. Members are made when they are first
looked at, so a schema may contain itself.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    KeyPath,
    as_list,
    as_object,
    as_text,
    has_type,
    inert_json,
    is_number,
    json_equal,
    parse_json,
)
from mcp_workbench.schema import references as refs
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError

Kind: TypeAlias = Literal["text", "lines", "number", "choice", "object", "list", "null", "template", "json"]

OMITTED: Any = object()
OWN_ROOT = "x-workbench-root"
"""Marks a schema that was set into another, and whose references start at itself."""

_TYPED: tuple[Kind, ...] = ("text", "lines", "number", "template", "json")
_KINDS: dict[str, Kind] = {
    "string": "text",
    "integer": "number",
    "number": "number",
    "object": "object",
    "array": "list",
    "null": "null",
}
_ANYTHING = [{"type": name} for name in ("string", "number", "boolean", "object", "array", "null")]
_MAX_ROWS = 100
_MAX_UNTOUCHED_DEPTH = 4


@dataclass(frozen=True, eq=False)
class Mode:
    """One way to fill a field: a branch of its schema, a template, or raw JSON."""

    kind: Kind
    label: str
    branch: JsonObject = field(default_factory=dict)
    options: list[Json] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    """Of each option; empty where the schema gives none."""


def _modes(schema: Json, root: Json) -> list[Mode]:
    branches = refs.branches(schema, root)
    escapes = [Mode("template", "template"), Mode("json", "raw JSON")]
    if any("$ref" in branch for branch in branches):
        return escapes[::-1]
    modes: list[Mode] = []
    own_title = refs.resolve(schema, root).get("title")
    for branch in branches:
        unconstrained = not refs.choices(branch) and refs.branch_type(branch) is None
        for option in ({**branch, **typed} for typed in _ANYTHING) if unconstrained else [branch]:
            modes += _branch_modes(option, modes, own_title)
    objects = [mode for mode in modes if mode.kind == "object"]
    if len(objects) == 1 and objects[0].label != "map":  # A name is needed only to tell several apart.
        modes[modes.index(objects[0])] = Mode("object", "object", objects[0].branch)
    # Null is a state to pick, never the one that a field starts in.
    return [*sorted(modes, key=lambda mode: mode.kind == "null"), *escapes]


def _titles(branch: JsonObject, count: int, own_title: Json) -> list[str]:
    """A title that the branch has from its field names the field, and not the value."""
    titles = as_list(branch.get("enumNames")) or [branch.get("title") if branch.get("title") != own_title else ""]
    return [title if isinstance(title, str) else "" for title in titles] if len(titles) == count else [""] * count


def _branch_modes(branch: JsonObject, earlier: list[Mode], own_title: Json) -> list[Mode]:
    name = refs.branch_type(branch) or ""
    values = refs.choices(branch) or ([True, False] if name == "boolean" else None)
    if values and values != [None]:
        titles = _titles(branch, len(values), own_title)
        if shared := next((mode for mode in earlier if mode.kind == "choice"), None):
            shared.options.extend(values)
            shared.titles.extend(titles)
            return []
        return [Mode("choice", "boolean" if name == "boolean" else "choice", branch, list(values), titles)]
    kind = _KINDS[name]
    if kind == "text":
        if any(mode.kind == "text" for mode in earlier) or branch.get("title") == "template":
            return []
        return [Mode("text", "text", branch), Mode("lines", "multi-line", branch)]
    return [Mode(kind, _object_label(branch) if kind == "object" else "list" if kind == "list" else name, branch)]


def _object_label(branch: JsonObject) -> str:
    members = as_object(branch.get("properties"))
    fixed = [
        as_text(values[0]) for member in members.values() if len(values := refs.choices(as_object(member)) or []) == 1
    ]
    if isinstance(branch.get("title"), str) or fixed:
        return fixed[0] if not isinstance(branch.get("title"), str) else str(branch["title"])
    return "{" + ", ".join((refs.required_names(branch) or list(members))[:3]) + "}" if members else "map"


class Field:
    """One field of a form: its schema, what has been entered, and the fields inside it. The root is the form."""

    def __init__(
        self, schema: Json, root: Json = None, name: str = "", required: bool = True, parent: "Field | None" = None
    ) -> None:
        self.root = schema if root is None or OWN_ROOT in as_object(schema) else root
        self.schema = refs.resolve(schema, self.root)
        self.name, self.required, self.parent = name, required, parent
        self.modes = _modes(schema, self.root)
        self.mode = self.modes[0]
        self.text = ""
        self.choice: int | None = None
        self.rows: list[Field] = []
        """A list's items, or the members of an object that its schema does not name."""
        self.explicit = False
        """It is sent even though it is empty."""
        self._default: Json = OMITTED
        """What it was started at, without the user's doing."""
        self._members: dict[Mode, dict[str, Field]] = {}
        self._preselect()

    def _preselect(self) -> None:
        """A choice that is no choice, such as the tag of a union, needs no input."""
        self.choice = 0 if self.required and len(self.mode.options) == 1 else None

    @property
    def description(self) -> str:
        return as_text(self.schema.get("description") or self.mode.branch.get("description") or "")

    @property
    def warning(self) -> str | None:
        broken = (branch["$ref"] for branch in refs.branches(self.schema, self.root) if "$ref" in branch)
        return next((f"the reference {reference} leads nowhere, so this takes raw JSON" for reference in broken), None)

    @property
    def members(self) -> dict[str, "Field"]:
        """A required one starts at its default."""
        if self.mode not in self._members:
            for member in self._new_members().values():
                if member.required and "default" in member.schema:
                    member.load(member.schema["default"])
                    member._default = member.schema["default"]
        return self._members[self.mode]

    def _new_members(self) -> dict[str, "Field"]:
        needed = refs.required_names(self.mode.branch)
        declared = as_object(self.mode.branch.get("properties")) if self.mode.kind == "object" else {}
        self._members[self.mode] = {
            name: Field(declared.get(name, {}), self.root, name, name in needed, self)
            for name in dict.fromkeys([*declared, *(needed if self.mode.kind == "object" else ())])
            if declared.get(name) is not False
        }
        return self._members[self.mode]

    @property
    def _is_touched(self) -> bool:
        """A default alone must not make the optional object around it be sent."""
        return self.is_set and (self._default is OMITTED or not json_equal(self.value(), self._default))

    @property
    def takes_rows(self) -> bool:
        branch = self.mode.branch
        if self.mode.kind != "object":
            return self.mode.kind == "list"
        patterns = as_object(branch.get("patternProperties")).keys() - {"^x-"}
        additional = branch.get("additionalProperties")
        return (
            bool(patterns)
            or isinstance(additional, dict)
            or additional is True
            or (additional is None and not branch.get("properties"))
        )

    @property
    def is_row(self) -> bool:
        return self.parent is not None and self in self.parent.rows

    @property
    def is_set(self) -> bool:
        """Whether the user has put anything here."""
        if self.explicit or self.mode.kind == "null":
            return True
        if self.mode.kind in _TYPED:
            return self.text != ""
        if self.mode.kind == "choice":
            return self.choice is not None and not (self.required and len(self.mode.options) == 1)
        return bool(self.rows) or any(member._is_touched for member in self._members.get(self.mode, {}).values())

    def add_row(self, name: str = "") -> "Field":
        if self.mode.kind == "list":
            schema = refs.item_schema(self.mode.branch, len(self.rows))
        else:
            schema = refs.extra_property_schema(self.mode.branch) or {}
        self.rows.append(Field(schema, self.root, name, True, self))
        return self.rows[-1]

    def move(self, by: int) -> None:
        assert self.parent is not None
        rows = self.parent.rows
        index = rows.index(self)
        rows.insert(min(max(index + by, 0), len(rows) - 1), rows.pop(index))

    def type(self, text: str) -> None:
        """Erasing what was typed leaves an optional field out again."""
        if text != self.text:
            self.text, self.explicit = text, False

    def clear(self) -> None:
        self.mode, self.text, self.rows, self.explicit, self._members = self.modes[0], "", [], False, {}
        self._preselect()

    def switch(self, mode: Mode) -> None:
        """Keep what was entered wherever the new mode can hold it."""
        value, text, was_typed = self.value() if self.is_set else OMITTED, self.text, self.mode.kind in _TYPED
        if mode.kind == "list" and self.mode.kind not in ("list", "json", "template", "null") and value is not OMITTED:
            value = [value]  # One check becomes the first of several.
        if mode.kind == "json":
            self.mode, self.text = mode, "" if value is OMITTED else inert_json(value)
        elif value is OMITTED or not self._load_as(mode, value):
            self.mode, self.rows = mode, []
            self.text = text.replace("\n", "\n" if mode.kind == "lines" else " ") if was_typed else ""
            self._preselect()
            self.explicit = mode.kind == "object" and sum(other.kind == "object" for other in self.modes) > 1

    def load(self, value: Json) -> None:
        """Show a value. What no mode can hold exactly is shown as raw JSON."""
        self.clear()
        if value is OMITTED:
            return
        for mode in sorted(self.modes, key=lambda mode: _misfit(mode, value)):
            if self._load_as(mode, value):
                return
        self.mode = next(mode for mode in self.modes if mode.kind == "json")
        self.text = inert_json(value)

    def _load_as(self, mode: Mode, value: Json) -> bool:
        if not _holds(mode, value):
            return False
        self.mode, self.rows = mode, []
        self.explicit = value in ("", [], {})
        if mode.kind == "choice":
            self.choice = next(index for index, option in enumerate(mode.options) if json_equal(option, value))
            self.explicit = True
        elif mode.kind == "list":
            for item in value:
                self.add_row().load(item)
        elif mode.kind == "object":
            self._new_members()
            for name, item in value.items():
                (self.members.get(name) or self.add_row(name)).load(item)
            for member in self.members.values():
                if member.name not in value and member.required and member.value() is not OMITTED:
                    member.required = False  # The value leaves it out, so the form must not put it in.
        self.text = as_text(value) if mode.kind in _TYPED else ""
        return True

    def value(self) -> Json:
        """`OMITTED` if it is left out. Text that cannot be parsed is given as it is; see `faults`."""
        kind = self.mode.kind
        if not self.is_set and not self.required:
            return OMITTED
        if kind in ("text", "lines", "null"):
            return None if kind == "null" else self.text
        if kind == "choice":
            return OMITTED if self.choice is None else self.mode.options[self.choice]
        if kind in _TYPED:
            return self._parsed()[0] if self.text.strip() else OMITTED
        values = ((child, child.value()) for child in self.children())
        given = [(child, value) for child, value in values if value is not OMITTED]
        if kind == "list":
            return [value for _, value in given]
        return {child.name: value for child, value in given if child.name or not child.is_row or child.is_set}

    def children(self) -> list["Field"]:
        if self.mode.kind != "object":
            return self.rows if self.mode.kind == "list" else []
        return [*(self.members.values() if self.is_set or self.unfolds_by_itself else ()), *self.rows]

    @property
    def unfolds_by_itself(self) -> bool:
        """False where required members, left alone, would go on for ever or grow beyond reason."""
        above, untouched = self.parent, 0
        while above is not None:
            if above.mode.branch.get("properties", ()) is self.mode.branch.get("properties"):
                return False
            untouched += not above.is_set
            above = above.parent
        return untouched <= _MAX_UNTOUCHED_DEPTH

    def _parsed(self) -> tuple[Json, str | None]:
        text = self.text.strip()
        if self.mode.kind == "template" or (self.mode.kind == "number" and "{{" in text):
            return self.text, None
        if self.mode.kind == "json":
            try:
                return parse_json(text), None
            except ValueError as error:
                return self.text, f"is not JSON: {error}"
        spelled = re.sub(r"^(-?)\.", r"\g<1>0.", re.sub(r"^\+|\.$", "", text))
        try:
            number = parse_json(re.sub(r"^(-?)0+(?=\d)", r"\1", spelled))
        except ValueError:
            number = None
        return (number, None) if is_number(number) else (self.text, "is not a number")

    def walk(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, "Field"]]:
        """The fields of the value, and the members that it leaves out."""
        yield path, self
        if self.is_set or self.required:
            index = 0
            for child in self.children():
                yield from child.walk((*path, index if self.mode.kind == "list" else child.name))
                index += child.value() is not OMITTED

    def faults(self) -> dict["Field", str]:
        """What keeps the form from having a value at all. Nothing can be sent until these are mended."""
        found = {}
        for _, item in self.walk():
            if item.mode.kind == "json" and item.text.strip() and (fault := item._parsed()[1]):
                found[item] = fault
            elif item.is_row and item.parent and item.parent.mode.kind == "object":
                namesakes = [
                    other
                    for other in item.parent.children()
                    if other.name == item.name and (other.is_row or other.is_set)
                ]
                if item.name and len(namesakes) > 1:
                    found[item] = "has the same name as another"
        return found

    def violations(self, *, by_schema: bool = True) -> dict["Field", str]:
        """What the schema says against the value. Templates are not judged before they are filled."""
        fields = list(self.walk())
        found = {
            item: fault
            for _, item in fields
            if item.mode.kind == "number" and item.text.strip() and (fault := item._parsed()[1])
        }
        found |= {item: "is empty" for _, item in fields if item.is_row and item.value() is OMITTED}
        if not by_schema:
            return found
        value = self.value()
        try:
            violations = SchemaValidator(self.root).violations({} if value is OMITTED else value)
        except UnusableSchemaError:
            return found
        for violation in violations:
            path, item = max(
                ((path, item) for path, item in fields if violation.path[: len(path)] == path),
                key=lambda pair: len(pair[0]),
            )
            if not (item.mode.kind in _TYPED and "{{" in item.text):
                inner = type(violation)(violation.path[len(path) :], violation.message)
                found.setdefault(item, inner.describe(""))
        return found


def _holds(mode: Mode, value: Json) -> bool:
    match mode.kind:
        case "text" | "lines":
            return (
                isinstance(value, str)
                and (re.sub("[\n\t]", "", value) if mode.kind == "lines" else value).isprintable()
            )
        case "template":
            return isinstance(value, str) and "{{" in value and value.isprintable()
        case "number":
            return is_number(value) or (isinstance(value, str) and "{{" in value and value.isprintable())
        case "choice":
            return any(json_equal(option, value) for option in mode.options)
        case "object":
            return (
                isinstance(value, dict) and len(value) <= _MAX_ROWS and all(key and key.isprintable() for key in value)
            )
        case "list":
            return isinstance(value, list) and len(value) <= _MAX_ROWS
    return mode.kind == "null" and value is None


def _misfit(mode: Mode, value: Json) -> int:
    """Among the modes that can hold a value, the lowest is the one that it was meant for."""
    if mode.kind == "choice":
        return -1
    if mode.kind == "number":
        return int(not has_type(value, mode.label))
    if mode.kind != "object" or not isinstance(value, dict):
        return 0
    members = as_object(mode.branch.get("properties"))
    tags = ((name, refs.choices(as_object(member))) for name, member in members.items() if name in value)
    wrong_tags = sum(1 for name, values in tags if values and value[name] not in values)
    return (
        100 * wrong_tags
        + 10 * len(set(refs.required_names(mode.branch)) - value.keys())
        + len(value.keys() - members.keys())
    )
