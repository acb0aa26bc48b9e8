"""Reading a schema: local references, `allOf`, unions, and which types it allows. Nothing is ever fetched."""

from collections.abc import Iterator
from urllib.parse import unquote

from mcp_workbench.core.jsonvalue import TYPE_NAMES, Json, JsonObject, as_list, as_object, has_type, type_name

_MAX_HOPS = 16
_MAX_BRANCHES = 200
_TYPE_BY_KEYWORD = {
    "object": ("properties", "additionalProperties", "patternProperties", "required"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NOT_SCHEMAS = ("default", "const", "enum", "examples")


def follow(reference: str, root: Json) -> Json | None:
    """The schema that a local `$ref` points to, or None."""
    if not reference.startswith("#"):
        return None
    fragment = unquote(reference[1:])
    if fragment and not fragment.startswith("/"):
        return next((schema for schema in subschemas(root) if schema.get("$anchor") == fragment), None)
    target = root
    for part in fragment.split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        if isinstance(target, list) and key.isdecimal() and int(key) < len(target):
            target = target[int(key)]
        elif isinstance(target, dict) and key in target:
            target = target[key]
        else:
            return None
    return target if isinstance(target, dict | bool) else None


def subschemas(schema: Json) -> Iterator[JsonObject]:
    """The schema and every schema written inside it."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in _SCHEMA_MAPS:
                yield from subschemas(list(as_object(value).values()))
            elif keyword not in _NOT_SCHEMAS:
                yield from subschemas(value)


def dangling_references(root: Json) -> list[str]:
    references = (schema.get("$ref") for schema in subschemas(root))
    return sorted({ref for ref in references if isinstance(ref, str) and follow(ref, root) is None})


def merge(base: JsonObject, overlay: JsonObject) -> JsonObject:
    """One schema to draw from, out of two that both apply. Validation still uses the original."""
    merged = {**base, **overlay}
    if "properties" in base and "properties" in overlay:
        merged["properties"] = properties = dict(as_object(base["properties"]))
        for name, schema in as_object(overlay["properties"]).items():
            properties[name] = {"allOf": [properties[name], schema]} if name in properties else schema
    if "required" in base and "required" in overlay:
        merged["required"] = as_list(base["required"]) + as_list(overlay["required"])
    return merged


def resolve(schema: Json, root: Json) -> JsonObject:
    """The schema with its own `$ref` and `allOf` folded in. A reference that leads nowhere is left in place."""
    return _resolve(schema, root, set(), ())


def _resolve(schema: Json, root: Json, folded: set[str], trail: tuple[str, ...]) -> JsonObject:
    """Each reference is folded in once. That is all it can add, and `allOf` would repeat it exponentially often."""
    resolved = as_object(schema)
    reference = resolved.get("$ref")
    if isinstance(reference, str) and reference not in trail and len(trail) < _MAX_HOPS:
        if reference in folded:
            resolved = _without(resolved, "$ref")
        elif (target := follow(reference, root)) is not None:
            folded.add(reference)
            resolved = merge(_resolve(target, root, folded, (*trail, reference)), _without(resolved, "$ref"))
    if isinstance(parts := resolved.get("allOf"), list):
        combined: JsonObject = {}
        for part in parts:
            combined = merge(combined, _resolve(part, root, folded, trail))
        resolved = merge(combined, _without(resolved, "allOf"))
    return resolved


def _without(schema: JsonObject, keyword: str) -> JsonObject:
    return {key: value for key, value in schema.items() if key != keyword}


def branches(schema: Json, root: Json) -> list[JsonObject]:
    """The alternatives that a schema offers through `anyOf`, `oneOf` or a list of types, each resolved."""
    found: list[JsonObject] = []
    pending = [resolve(schema, root)]
    for _ in range(_MAX_BRANCHES * 2):  # A union may contain itself.
        if not pending:
            break
        current = pending.pop(0)
        keyword = next((word for word in ("oneOf", "anyOf") if as_list(current.get(word))), None)
        if keyword:
            shared = _without(_without(current, keyword), "title")
            pending[:0] = [merge(shared, resolve(part, root)) for part in current[keyword] if part is not False]
        elif isinstance(current.get("type"), list):
            pending[:0] = filter(None, (_narrowed(current, name) for name in current["type"]))
        elif current not in found:
            found.append(current)
    return found or [{}]


def _narrowed(schema: JsonObject, name: Json) -> JsonObject | None:
    narrowed = {**schema, "type": name}
    if isinstance(schema.get("enum"), list):
        narrowed["enum"] = [value for value in schema["enum"] if has_type(value, name)]
        return narrowed if narrowed["enum"] else None
    return narrowed


def choices(branch: JsonObject) -> list[Json] | None:
    """The only values that a branch accepts, if it lists them."""
    if "const" in branch:
        return [branch["const"]]
    return as_list(branch.get("enum")) or None


def branch_type(branch: JsonObject) -> str | None:
    """The JSON type that a branch declares or implies. None means any."""
    if branch.get("type") in TYPE_NAMES:
        return str(branch["type"])
    if values := choices(branch):
        names = {type_name(value) for value in values}
        return names.pop() if len(names) == 1 else None
    return next((name for name, words in _TYPE_BY_KEYWORD.items() if any(word in branch for word in words)), None)


def allows_text(schema: Json, root: Json) -> bool:
    for branch in branches(schema, root):
        values = choices(branch)
        if any(isinstance(value, str) for value in values) if values else branch_type(branch) in ("string", None):
            return True
    return False


def required_names(branch: JsonObject) -> list[str]:
    return [name for name in as_list(branch.get("required")) if isinstance(name, str)]


def item_schema(branch: JsonObject, index: int) -> Json:
    items = branch.get("items", {})
    leading = items if isinstance(items, list) else as_list(branch.get("prefixItems"))
    if index < len(leading):
        return leading[index]
    return branch.get("additionalItems", {}) if isinstance(items, list) else items


def extra_property_schema(branch: JsonObject) -> Json | None:
    """The schema of the members that an object does not name, if it describes them."""
    patterned = list(as_object(branch.get("patternProperties")).values())
    additional = branch.get("additionalProperties")
    options = [*patterned, additional] if isinstance(additional, dict) or additional is True else patterned
    return None if not options else options[0] if len(options) == 1 else {"anyOf": options}


def child_schema(schema: Json, root: Json, key: str | int) -> Json:
    """The schema of one member or item, over every branch that describes it."""
    options = []
    for branch in branches(schema, root):
        if isinstance(key, int):
            option = item_schema(branch, key) if branch_type(branch) == "array" else None
        else:
            option = as_object(branch.get("properties")).get(key, extra_property_schema(branch))
        if option is not None:
            options.append(option)
    return options[0] if len(options) == 1 else {"anyOf": options}
