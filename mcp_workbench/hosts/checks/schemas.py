"""Checks of a tool's schemas that change nothing."""

import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from mcp_workbench.collection.format.shapes import Choice, Flag, Key
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, to_json
from mcp_workbench.core.text import listing, one_line
from mcp_workbench.hosts.checks.check import MAX, WORDS, Flaw, Tool, check
from mcp_workbench.schema.references import follow, required_names, subschemas
from mcp_workbench.schema.validation import schema_problem
from mcp_workbench.schema.walking import Subschema

COMBINATORS = ("anyOf", "oneOf", "allOf")
KEYWORDS = Key(WORDS, "The keywords of JSON Schema that it concerns.", required=True)

_DIALECTS = {
    "2020-12": "https://json-schema.org/draft/2020-12/schema",
    "draft-07": "http://json-schema.org/draft-07/schema#",
}
_SAYS_A_TYPE = ("type", "$ref", *COMBINATORS)
_ESCAPE_OR_CLASS_OR_LOOKAROUND = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\(\?<?[=!])", re.DOTALL)


def has_type(schema: JsonObject, name: str) -> bool:
    return name in (schema.get("type"), *as_list(schema.get("type")))


def compact_size(schema: JsonObject) -> int:
    return len(to_json(schema, compact=True).encode())


@check(
    "tool",
    "An input schema is not valid in the dialect that a host demands",
    "Write what both draft-07 and 2020-12 allow: numbers for exclusive bounds, and one schema for 'items'.",
    dialect=Key(Choice(list(_DIALECTS)), "The meta-schema that is applied.", required=True),
    unless_declared=Key(Flag(), "Whether a schema that declares another dialect is let through."),
)
def meta_schema(tool: Tool, dialect: str, unless_declared: bool = False) -> Iterator[Flaw]:
    if unless_declared and dialect not in str(tool.schema.get("$schema", dialect)):
        return
    if problem := schema_problem({**tool.schema, "$schema": _DIALECTS[dialect]}):
        yield Flaw(f"as {dialect}, {one_line(tool.masker.text(problem), 300)}", ("inputSchema",))


@check(
    "tool",
    "An output schema declares a dialect other than 2020-12",
    "Leave '$schema' out of the outputSchema.",
)
def output_dialect(tool: Tool) -> Iterator[Flaw]:
    declared = as_object(tool.listed.get("outputSchema")).get("$schema")
    if declared and "2020-12" not in str(declared):
        yield Flaw(f"its outputSchema declares {tool.quote(declared)}", ("outputSchema", "$schema"))


@check(
    "tool",
    "An input schema is not of type object",
    'Put "type": "object" at the root, and any other value in a property.',
    emptied=Key(Flag(), "Whether the host sends a schema without parameters instead."),
)
def root_type(tool: Tool, emptied: bool = False) -> Iterator[Flaw]:
    if tool.schema.get("type") != "object":
        lost = tool.schema if emptied else None
        tool.schema = {"type": "object", "properties": {}} if emptied else tool.schema
        yield Flaw('its inputSchema lacks "type": "object"', ("inputSchema",), lost)


@check(
    "tool",
    "An input schema has no 'properties'",
    'Add "properties": {}, even to a tool without parameters.',
)
def root_properties(tool: Tool) -> Iterator[Flaw]:
    if tool.schema.get("type") == "object" and "properties" not in tool.schema:
        yield Flaw("its inputSchema has no 'properties'", ("inputSchema",))


@check(
    "tool",
    "A parameter's schema is true or false",
    "Give the parameter a schema with a 'type'.",
)
def boolean_schema(tool: Tool) -> Iterator[Flaw]:
    for name, member in tool.parameters.items():
        if isinstance(member, bool):
            yield Flaw(f"the schema of '{name}' is {to_json(member)}", ("inputSchema", "properties", name))


@check(
    "tool",
    "A parameter has no type",
    "Give it a 'type'. For a value of any kind, list the kinds under 'anyOf', or take JSON as text.",
    nested=Key(Flag(), "Whether members, items and alternatives need one too, even beside an 'enum'."),
)
def missing_type(tool: Tool, nested: bool = False) -> Iterator[Flaw]:
    enough = _SAYS_A_TYPE if nested else (*_SAYS_A_TYPE, "enum", "const", "properties", "items")
    for part in tool.parts():
        is_parameter = len(part.path) == 3 and part.path[1] == "properties"
        if (_describes_a_value(part) if nested else is_parameter) and not any(key in part.schema for key in enough):
            yield Flaw(f"{part.label} has no type", part.path)
    for name in (name for name, member in tool.parameters.items() if member is True and nested):
        yield Flaw(f"'{name}' has no type", ("inputSchema", "properties", name))


def _describes_a_value(part: Subschema) -> bool:
    """Rather than adding a condition to one that is described elsewhere."""
    if not part.name or part.name.endswith("*") or any("type" in outer for outer in part.around):
        return False
    return not {"not", "if", "then", "else", "allOf", "contains"} & set(part.path)


@check(
    "tool",
    "An array has no 'items'",
    'Say what it holds, as in "items": {"type": "string"}. A tuple needs \'items\' beside \'prefixItems\'.',
    plain=Key(Flag(), "Whether the host overlooks definitions, a tuple's members and lists of types."),
)
def array_items(tool: Tool, plain: bool = False) -> Iterator[Flaw]:
    for part in tool.parts():
        if plain and (part.schema.get("type") != "array" or {"$defs", "definitions", "prefixItems"} & set(part.path)):
            continue
        if has_type(part.schema, "array") and part.schema.get("items", False) is False:
            yield Flaw(f"{part.label} is an array without 'items'", part.path)


@check(
    "tool",
    "An enum holds something other than text, or empty text",
    'List only words. For "none", make the parameter optional. For numbers, use bounds, and describe the values.',
)
def enum_values(tool: Tool) -> Iterator[Flaw]:
    for part in tool.parts():
        if odd := [value for value in as_list(part.schema.get("enum")) if value == "" or not isinstance(value, str)]:
            yield Flaw(f"the enum of {part.label} holds {listing(map(tool.quote, odd), 4)}", (*part.path, "enum"))


@check(
    "tool",
    "A pattern looks ahead or behind",
    "Write the pattern without (?=, (?!, (?<= and (?<!, or check the value in the server. Zod 4's email() has them.",
)
def pattern_lookaround(tool: Tool) -> Iterator[Flaw]:
    for part in tool.parts():
        pattern = part.schema.get("pattern")
        if isinstance(pattern, str) and (found := "".join(_ESCAPE_OR_CLASS_OR_LOOKAROUND.findall(pattern))):
            kind = "lookbehind" if found.startswith("(?<") else "lookahead"
            yield Flaw(f"the pattern of {part.label} has a {kind}", (*part.path, "pattern"))


@check("tool", "A schema refers to itself", "Spell out as many levels as are needed, or take the tree as a flat list.")
def cyclic_reference(tool: Tool) -> Iterator[Flaw]:
    leads_to: dict[str, set[str]] = {}
    pending = ["#"]
    for reference in pending:
        if reference not in leads_to:
            target = as_object(follow(reference, tool.schema))
            own = {key: value for key, value in target.items() if key not in ("$defs", "definitions")}
            leads_to[reference] = {part["$ref"] for part in subschemas(own) if isinstance(part.get("$ref"), str)}
            pending += sorted(leads_to[reference])
    try:
        TopologicalSorter(leads_to).prepare()
    except CycleError as error:
        yield Flaw(f"'{min(error.args[1])}' contains itself", ("inputSchema",))


@check(
    "tool",
    "A schema has a keyword that a host does not know",
    "Write 'enum' for 'const', 'anyOf' for 'oneOf', and inclusive bounds. Check the rest in the server.",
    keywords=KEYWORDS,
)
def unknown_keyword(tool: Tool, keywords: Sequence[str]) -> Iterator[Flaw]:
    for part in tool.parts():
        yield from (Flaw(f"{part.label} has '{key}'", (*part.path, key)) for key in keywords if key in part.schema)


@check("tool", "A 'type' is a list", 'Write "anyOf": [{"type": "string"}, {"type": "null"}], or just one type.')
def type_list(tool: Tool) -> Iterator[Flaw]:
    for part in tool.parts():
        if isinstance(part.schema.get("type"), list):
            yield Flaw(f"the type of {part.label} is a list", (*part.path, "type"))


@check(
    "tool",
    "A 'format' is not one that a host knows",
    "Take 'format' out, and say it in the description.",
    known=Key(WORDS, "The formats that the host takes.", required=True),
)
def unknown_format(tool: Tool, known: Sequence[str]) -> Iterator[Flaw]:
    for part in tool.parts():
        if "format" in part.schema and part.schema["format"] not in known:
            yield Flaw(f"{part.label} has the format {tool.quote(part.schema['format'])}", (*part.path, "format"))


@check("tool", "A property is not required", "Require it, and let null stand for leaving it out.")
def optional_property(tool: Tool) -> Iterator[Flaw]:
    for part in tool.parts():
        required = set(required_names(part.schema))
        if optional := [name for name in as_object(part.schema.get("properties")) if name not in required]:
            yield Flaw(f"{part.label} does not require {listing(optional, 6)}", part.path)


@check("tool", "An object allows other members", 'Add "additionalProperties": false. Take a map as a list of pairs.')
def open_object(tool: Tool) -> Iterator[Flaw]:
    for part in tool.parts():
        if has_type(part.schema, "object") and part.schema.get("additionalProperties") is not False:
            yield Flaw(f"{part.label} is not closed", part.path)


@check(
    "tool",
    "An input schema is larger than a host takes",
    "Split the tool, or flatten and trim its schema.",
    max=MAX,
    of=Key(Choice(["bytes", "levels", "properties", "enum values"]), "What is counted.", required=True),
)
def schema_size(tool: Tool, max: int, of: str) -> Iterator[Flaw]:
    if (size := _size(tool, of)) > max:
        yield Flaw(f"its inputSchema has {size:,} {of}, over {max:,}", ("inputSchema",))


def _size(tool: Tool, of: str) -> int:
    if of == "bytes":
        return compact_size(tool.schema)
    if of == "levels":
        return max(
            (part.path.count("properties") + 1 for part in tool.parts() if has_type(part.schema, "object")), default=0
        )
    if of == "properties":
        return sum(len(as_object(part.schema.get("properties"))) for part in tool.parts())
    return sum(len(as_list(part.schema.get("enum"))) for part in tool.parts())
