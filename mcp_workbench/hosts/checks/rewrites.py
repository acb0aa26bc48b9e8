"""Checks that rewrite an input schema as a host does."""

from collections.abc import Iterator, Sequence

from mcp_workbench.collection.format.shapes import Choice, Key
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object
from mcp_workbench.core.text import listing
from mcp_workbench.hosts.checks.check import MAX, Flaw, Tool, check
from mcp_workbench.hosts.checks.schemas import COMBINATORS, KEYWORDS, compact_size, has_type
from mcp_workbench.schema.references import choices, required_names, resolve, subschemas
from mcp_workbench.schema.walking import Subschema

_DEFINITIONS = ("$defs", "definitions")
_GUESSES = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems"),
    "string": ("enum", "const", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_NESTING = ("items", "properties", "additionalProperties", "$ref", *COMBINATORS)
_KEPT_LEVELS = 3


@check(
    "tool",
    "An input schema has a combinator or a condition at its root",
    "Make the root one plain object. Move the choice into a property, or make a tool of each alternative.",
    keywords=KEYWORDS,
    then=Key(Choice(["merged", "deleted"]), "What the host does with them, if it does not refuse."),
)
def root_keyword(tool: Tool, keywords: Sequence[str], then: str | None = None) -> Iterator[Flaw]:
    for keyword in [keyword for keyword in keywords if keyword in tool.schema]:
        lost = tool.schema[keyword] if then else None
        if then == "merged":
            _merge_branches(tool.schema, keyword)
        elif then:
            del tool.schema[keyword]
        is_harmless = then == "merged" and keyword == "allOf"
        yield Flaw(f"its inputSchema has '{keyword}' at its root", ("inputSchema", keyword), lost, is_harmless)


def _merge_branches(root: JsonObject, keyword: str) -> None:
    branches = [resolve(branch, root) for branch in as_list(root[keyword])]
    del root[keyword]
    properties = dict(as_object(root.get("properties")))
    for branch in branches:
        properties |= {
            name: part for name, part in as_object(branch.get("properties")).items() if name not in properties
        }
    root.update(type="object", properties=properties)
    if keyword == "allOf" and (required := [name for part in (root, *branches) for name in required_names(part)]):
        root["required"] = list(dict.fromkeys(required))


@check(
    "tool",
    "A host fills in 'properties'",
    'Add "properties": {}, even to a tool without parameters.',
)
def added_properties(tool: Tool) -> Iterator[Flaw]:
    if tool.schema.get("type") == "object" and "properties" not in tool.schema:
        tool.schema["properties"] = {}
        yield Flaw("its inputSchema gains an empty 'properties'", ("inputSchema",))


@check(
    "tool",
    "A host guesses a type that the schema does not give",
    "Give every parameter a 'type', and every array its 'items'.",
)
def guessed_type(tool: Tool) -> Iterator[Flaw]:
    for part in tool.parts():
        schema = part.schema
        if not any(key in schema for key in ("type", "$ref", *COMBINATORS)):
            yield from _guess(part)
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if has_type(schema, "object"):
            schema.setdefault("properties", {})
        if has_type(schema, "array") and isinstance(schema.get("items", True), bool):
            leading = as_list(schema.get("prefixItems"))
            is_right = bool(leading) and all(as_object(item).get("type") == "string" for item in leading)
            schema["items"] = {"type": "string"}
            yield Flaw(f"{part.label} becomes an array of strings", part.path, is_harmless=is_right)
        members = as_object(schema.get("properties"))
        for name in [name for name, member in members.items() if isinstance(member, bool)]:
            members[name] = {"type": "string"}
            yield Flaw(f"'{name}' becomes a string", (*part.path, "properties", name))


def _guess(part: Subschema) -> Iterator[Flaw]:
    schema = part.schema
    guess = next((name for name, keywords in _GUESSES.items() if any(key in schema for key in keywords)), None)
    if guess:
        schema["type"] = guess
        if guess == "string" and not all(isinstance(value, str) for value in choices(schema) or ()):
            yield Flaw(f"{part.label} becomes a string, which its values are not", part.path)
    elif schema:
        lost = dict(schema)
        schema.clear()
        described = " and loses its description" * ("description" in lost)
        yield Flaw(f"{part.label} has no type, so it becomes {{}}{described}", part.path, lost, not described)


@check(
    "tool",
    "A host removes keywords from an input schema",
    "Say in the description what the model must know: the default, the bounds, the form.",
    keywords=Key(KEYWORDS.shape, "The keywords that the host keeps.", required=True),
)
def kept_keywords(tool: Tool, keywords: Sequence[str]) -> Iterator[Flaw]:
    for part in tool.parts():
        lost = {key: part.schema.pop(key) for key in list(part.schema) if key not in keywords}
        # These tell a model nothing, and generators put them everywhere.
        if lost := {key: value for key, value in lost.items() if key not in ("title", "$schema")}:
            yield Flaw(f"{part.label} loses {listing(lost)}", part.path, lost)


@check(
    "tool",
    "A host strips a large input schema until it fits",
    "Shorten the parameters' descriptions, move shared advice to the tool's, or split the tool.",
    max=MAX,
)
def schema_compaction(tool: Tool, max: int) -> Iterator[Flaw]:
    _drop_unused_definitions(tool.schema)
    size = compact_size(tool.schema)
    steps = {
        "every description in it": _take_descriptions,
        "its definitions": _take_definitions,
        f"what is nested {_KEPT_LEVELS} levels deep": _take_depths,
        "every union": _take_unions,
    }
    for what, take in steps.items():
        if compact_size(tool.schema) <= max:
            return
        if lost := take(tool):
            yield Flaw(f"its inputSchema has {size:,} bytes, over {max:,}, and loses {what}", ("inputSchema",), lost)


def _drop_unused_definitions(root: JsonObject) -> None:
    used: set[tuple[str, ...]] = set()
    pending: list[Json] = [{key: value for key, value in root.items() if key not in _DEFINITIONS}]
    for schema in pending:
        for part in subschemas(schema):
            place = tuple(step.replace("~1", "/").replace("~0", "~") for step in str(part.get("$ref")).split("/")[1:3])
            if len(place) == 2 and place not in used:
                used.add(place)
                pending.append(as_object(root.get(place[0])).get(place[1]))
    for table in [table for table in _DEFINITIONS if table in root]:
        root[table] = {name: part for name, part in as_object(root[table]).items() if (table, name) in used}
        if not root[table]:
            del root[table]


def _take_descriptions(tool: Tool) -> JsonObject:
    return {
        part.name or "(root)": part.schema.pop("description") for part in tool.parts() if "description" in part.schema
    }


def _take_definitions(tool: Tool) -> JsonObject:
    lost = {table: tool.schema.pop(table) for table in _DEFINITIONS if table in tool.schema}
    for part in tool.parts():
        if str(part.schema.get("$ref")).startswith(tuple(f"#/{table}/" for table in _DEFINITIONS)):
            part.schema.clear()
    return lost


def _take_depths(tool: Tool) -> JsonObject:
    deep = (part for part in tool.parts() if _depth(part.path) >= _KEPT_LEVELS)
    return _emptied(part for part in deep if any(key in part.schema for key in _NESTING))


def _take_unions(tool: Tool) -> JsonObject:
    return _emptied(part for part in tool.parts() if any(key in part.schema for key in COMBINATORS))


def _depth(path: KeyPath) -> int:
    depth, steps = 0, iter(path[1:])
    for keyword in steps:
        depth += 1
        if keyword == "properties" or keyword in COMBINATORS:
            next(steps, None)
    return depth


def _emptied(parts: Iterator[Subschema]) -> JsonObject:
    lost = {}
    for part in parts:
        lost[part.name or "(root)"] = dict(part.schema)
        part.schema.clear()
    return lost
