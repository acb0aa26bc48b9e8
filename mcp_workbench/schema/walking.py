"""Every schema written inside a tool's, with its place and a name that a person would know it by."""

from collections.abc import Iterator
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object

_ABOUT_THE_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_ABOUT_ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
_ABOUT_OTHER_MEMBERS = ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames")
_NAMED = ("properties", "$defs", "definitions")
_MAPS = (*_NAMED, "patternProperties", "dependentSchemas", "dependencies")


class Subschema(NamedTuple):
    """One schema inside a tool's, with its place."""

    schema: JsonObject
    path: KeyPath
    name: str = ""
    around: tuple[JsonObject, ...] = ()
    """The enclosing schemas that describe the same value, such as the one whose `oneOf` this is a branch of."""

    @property
    def label(self) -> str:
        if not self.name:
            return f"the {self.path[0]}"
        return f"'{self.name}'" if self.path[0] == "inputSchema" else f"the output's '{self.name}'"


def walk(part: Subschema) -> Iterator[Subschema]:
    yield part
    for keyword, value in part.schema.items():
        for keys, child in _children(keyword, value):
            if not isinstance(child, dict):
                continue
            path = (*part.path, keyword, *keys)
            if keyword in _ABOUT_THE_SAME_VALUE:
                yield from walk(Subschema(child, path, part.name, (*part.around, part.schema)))
            elif keyword in _ABOUT_ITEMS:
                yield from walk(Subschema(child, path, f"{part.name}[]"))
            elif keyword in (*_NAMED, *_ABOUT_OTHER_MEMBERS):
                name = keys[0] if keyword in _NAMED else "*"
                yield from walk(Subschema(child, path, f"{part.name}.{name}" if part.name else str(name)))


def _children(keyword: str, value: Json) -> list[tuple[KeyPath, Json]]:
    if keyword in _MAPS:
        return [((name,), child) for name, child in as_object(value).items()]
    return [((index,), child) for index, child in enumerate(value)] if isinstance(value, list) else [((), value)]
