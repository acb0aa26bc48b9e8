"""Keywords that stand in a schema and check nothing."""

from collections.abc import Iterator

from mcp_workbench.core.jsonvalue import Json, as_list, as_object, format_path, type_name
from mcp_workbench.schema.references import follow, subschemas

_KEYWORDS = {
    "object": "required properties additionalProperties patternProperties propertyNames minProperties maxProperties "
    "dependentRequired dependentSchemas unevaluatedProperties",
    "array": "items prefixItems contains minItems maxItems uniqueItems unevaluatedItems",
    "string": "minLength maxLength pattern",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
}
_APPLIES_TO = {keyword: kind for kind, keywords in _KEYWORDS.items() for keyword in keywords.split()}
_NOTES = ("format", "contentEncoding", "contentMediaType", "contentSchema")
_COMPANIONS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_SINCE_2019 = ("dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems", "prefixItems")
_SUCCESSORS = {"dependencies": "dependentRequired", "additionalItems": "items"}


def unenforced_keywords(schema: Json) -> Iterator[tuple[str, str]]:
    """What no value can break, and what to write instead."""
    dialect = str(as_object(schema).get("$schema", ""))
    is_old = "draft-0" in dialect
    for inner in subschemas(schema):
        for keyword in inner:
            if keyword in _NOTES and not (keyword == "format" and "pattern" in inner):
                yield f"'{keyword}' is only a note in JSON Schema", "Use 'pattern', or the operator 'matches'."
            elif keyword in _COMPANIONS and _COMPANIONS[keyword] not in inner:
                yield f"'{keyword}' does nothing without '{_COMPANIONS[keyword]}'", "Add that, or remove it."
            elif is_old and keyword in _SINCE_2019:
                yield f"the draft that $schema names has no '{keyword}'", "Remove $schema."
            elif is_old and "$ref" in inner and keyword in _APPLIES_TO:
                yield f"the draft that $schema names ignores '{keyword}' beside $ref", "Remove $schema."
            elif keyword in _SUCCESSORS and not is_old and "2019" not in dialect:
                yield f"JSON Schema 2020-12 has no '{keyword}'", f"Use '{_SUCCESSORS[keyword]}'."


def misapplied_keywords(schema: Json, value: Json) -> Iterator[tuple[str, str, Json]]:
    """Those for one type that met only values of another: the keyword, the path from `value`, and what it met."""
    return _misapplied(schema, [value], "", schema, frozenset())


def _misapplied(
    schema: Json, values: list[Json], place: str, root: Json, followed: frozenset[str]
) -> Iterator[tuple[str, str, Json]]:
    values = [value for value in values if value is not None]
    if not values or not isinstance(schema, dict):
        return
    declared = as_list(schema.get("type")) or [schema.get("type")]
    kinds = {*map(type_name, values), *("number" if kind == "integer" else kind for kind in declared)}
    if idle := next((key for key in schema if key in _APPLIES_TO and _APPLIES_TO[key] not in kinds), None):
        yield idle, place, values[0]
    for part in as_list(schema.get("allOf")):
        yield from _misapplied(part, values, place, root, followed)
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        yield from _misapplied(follow(reference, root), values, place, root, followed | {reference})
    for name, part in as_object(schema.get("properties")).items():
        members = [as_object(value).get(name) for value in values]
        yield from _misapplied(part, members, place + format_path([name])[1:], root, followed)
    items = [item for value in values for item in as_list(value)[len(as_list(schema.get("prefixItems"))) :]]
    yield from _misapplied(schema.get("items"), items, f"{place}[*]", root, followed)
