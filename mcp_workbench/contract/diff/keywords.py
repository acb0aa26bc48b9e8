"""What a schema's keywords mean in its dialect, and whether two schemas are written alike."""

from collections.abc import Callable
from functools import cached_property

from mcp_workbench.core.jsonvalue import TYPE_NAMES, Json, JsonObject, as_object, is_number, json_equal
from mcp_workbench.schema.references import follow, subschemas

PROSE = ("description", "title", "examples", "example", "$comment", "markdownDescription")


class TooComplexError(Exception):
    """The error for schemas that cannot be taken apart. The message completes "because …"."""


def _is_schema(value: Json) -> bool:
    return isinstance(value, dict | bool)


def _list_of(test: Callable[[Json], bool]) -> Callable[[Json], bool]:
    return lambda value: isinstance(value, list) and all(map(test, value))


def _is_text(value: Json) -> bool:
    return isinstance(value, str)


_ONE_SCHEMA = (
    *("not", "if", "then", "else", "contains", "propertyNames", "items", "additionalItems", "additionalProperties"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_SCHEMA_SETS = ("allOf", "anyOf", "oneOf")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
)
_WELL_FORMED: dict[str, Callable[[Json], bool]] = {
    **dict.fromkeys(_ONE_SCHEMA, _is_schema),
    **dict.fromkeys((*_SCHEMA_SETS, "prefixItems"), _list_of(_is_schema)),
    **dict.fromkeys((*_SCHEMA_MAPS, "dependentRequired"), lambda value: isinstance(value, dict)),
    **dict.fromkeys(_NUMBERS, is_number),
    **dict.fromkeys(("$ref", "pattern", "format", "contentEncoding", "contentMediaType"), _is_text),
    "type": lambda value: value in TYPE_NAMES or _list_of(TYPE_NAMES.__contains__)(value),
    "enum": lambda value: isinstance(value, list),
    "const": lambda value: True,
    "required": _list_of(_is_text),
    "multipleOf": lambda value: is_number(value) and value > 0,
    "uniqueItems": lambda value: isinstance(value, bool),
}
_BOOKKEEPING = frozenset({"$schema", "$id", "$anchor", "$defs", "definitions"})
_SINCE = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), 2019),
    "prefixItems": 2020,
}
_UNTIL = {"dependencies": 7, "additionalItems": 2019}
_DRAFTS = {"draft-03": 3, "draft-04": 4, "draft-06": 6, "draft-07": 7, "2019-09": 2019}


def _draft(schema: Json) -> int:
    uri = str(as_object(schema).get("$schema"))
    return next((draft for name, draft in _DRAFTS.items() if name in uri), 2020)


class SchemaDocument:
    """A whole schema: what its references start from, and the dialect that it is written in."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self.draft = _draft(root)
        self._rules: dict[int, tuple[Json, JsonObject]] = {}

    @cached_property
    def obstacle(self) -> str | None:
        """Why the parts of this schema cannot be understood one by one."""
        inner = list(subschemas(self.root))
        references = [schema["$ref"] for schema in inner if isinstance(schema.get("$ref"), str)]
        named = [schema for schema in inner if isinstance(schema.get("id" if self.draft <= 4 else "$id"), str)]
        if any("$dynamicRef" in schema or "$recursiveRef" in schema for schema in inner):
            return "it has dynamic references"
        if any(schema is not self.root or ref[:1] != "#" for schema in named for ref in references):
            return "its references depend on '$id'"
        if self.draft == 3 or any("$schema" in schema and _draft(schema) != self.draft for schema in inner):
            return "it is written in draft 3, or in several dialects"
        return None

    def rules(self, schema: Json) -> JsonObject:
        """The keywords that limit values, spelt as in draft 2020-12. The same object is returned each time."""
        if id(schema) not in self._rules:
            self._rules[id(schema)] = schema, self._modernised(schema)
        return self._rules[id(schema)][1]

    def notes(self, schema: Json) -> JsonObject:
        """The keywords that limit nothing: descriptions, defaults, extensions."""
        notes = {key: value for key, value in as_object(schema).items() if not self._is_rule(key, schema)}
        if isinstance(notes.get("discriminator"), dict):  # Its mapping only repeats where the branches are kept.
            notes["discriminator"] = notes["discriminator"].get("propertyName")
        return {key: value for key, value in notes.items() if key not in _BOOKKEEPING}

    def _is_rule(self, key: str, schema: JsonObject) -> bool:
        if self.draft <= 7 and "$ref" in schema:
            return key == "$ref"
        if key == "additionalItems" and isinstance(schema.get("items"), list):
            return True
        return key in _WELL_FORMED and _SINCE.get(key, 0) <= self.draft <= _UNTIL.get(key, 2020)

    def _modernised(self, schema: Json) -> JsonObject:
        if not isinstance(schema, dict):
            return {} if schema is True else {"enum": []} if schema is False else {"invalid": {"schema": schema}}
        rules = {key: value for key, value in schema.items() if self._is_rule(key, schema)}
        if rules.get("not") is True or rules.get("not") == {}:  # How zod writes "no value", inside optional ones.
            return {"enum": []}
        rest = rules.pop("additionalItems", True)
        if isinstance(rules.get("items"), list) and "prefixItems" not in rules:
            rules["prefixItems"], rules["items"] = rules["items"], rest
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(rules.get(exclusive), bool) and rules.pop(exclusive) and bound in rules:
                rules[exclusive] = rules.pop(bound)
        invalid = {key: rules.pop(key) for key in list(rules) if not _WELL_FORMED[key](rules[key])}
        if not rules.keys() & {"$ref", *_SCHEMA_SETS, "if", "dependentSchemas", "contains"}:
            for unevaluated, plain in (
                ("unevaluatedProperties", "additionalProperties"),
                ("unevaluatedItems", "items"),
            ):
                if unevaluated in rules:
                    rules.setdefault(plain, rules.pop(unevaluated))
        return {**rules, "invalid": invalid} if invalid else rules


class StructuralEquality:
    """A test of whether rules are written alike, but for order and references. It needs no understanding of them."""

    def __init__(
        self, old: SchemaDocument, new: SchemaDocument, spend: Callable[[], None], *, wording: bool = False
    ) -> None:
        self._old, self._new, self._spend, self._wording = old, new, spend, wording
        self._assumed: set[tuple[int, int]] = set()

    def of_rules(self, old: JsonObject, new: JsonObject) -> bool:
        return old.keys() == new.keys() and all(self._of_keyword(key, old[key], new[key]) for key in old)

    def of_schemas(self, old: Json, new: Json) -> bool:
        self._spend()
        (old, old_notes), (new, new_notes) = _referred(old, self._old), _referred(new, self._new)
        if not self._wording:
            old_notes, new_notes = (
                {key: notes[key] for key in notes.keys() - PROSE} for notes in (old_notes, new_notes)
            )
        if not json_equal(old_notes, new_notes):
            return False
        if (id(old), id(new)) in self._assumed:
            return True
        before = set(self._assumed)
        self._assumed.add((id(old), id(new)))
        if self.of_rules(self._old.rules(old), self._new.rules(new)):
            return True
        self._assumed = before  # What was concluded since rested on this pair.
        return False

    def _of_keyword(self, key: str, old: Json, new: Json) -> bool:
        if key == "$ref":
            targets = follow(old, self._old.root), follow(new, self._new.root)
            return old == new and targets == (None, None) if None in targets else self.of_schemas(*targets)
        if key in _ONE_SCHEMA:
            return self.of_schemas(old, new)
        if key in _SCHEMA_MAPS:
            return old.keys() == new.keys() and all(self.of_schemas(old[name], new[name]) for name in old)
        if key == "prefixItems":
            return len(old) == len(new) and all(map(self.of_schemas, old, new))
        if key in _SCHEMA_SETS:
            return _match_up(old, new, self.of_schemas)
        if key == "dependentRequired":
            return old.keys() == new.keys() and all(_same_set(old[name], new[name]) for name in old)
        return _same_set(old, new) if key in ("type", "enum", "required") else json_equal(old, new)


def _referred(schema: Json, document: SchemaDocument) -> tuple[Json, JsonObject]:
    """What a bare reference stands for, and the notes on the way there."""
    notes, seen = document.notes(schema), {id(schema)}
    while (rules := document.rules(schema)).keys() == {"$ref"}:
        target = follow(rules["$ref"], document.root)
        if target is None or id(target) in seen:
            break
        schema, notes = target, {**document.notes(target), **notes}
        seen.add(id(target))
    return schema, notes


def _same_set(old: Json, new: Json) -> bool:
    before, after = (value if isinstance(value, list) else [value] for value in (old, new))
    return _match_up(before, after, json_equal)


def _match_up(old: list[Json], new: list[Json], alike: Callable[[Json, Json], bool]) -> bool:
    left = list(new)
    for item in old:
        at = next((index for index, other in enumerate(left) if alike(item, other)), None)
        if at is None:
            return False
        del left[at]
    return not left
