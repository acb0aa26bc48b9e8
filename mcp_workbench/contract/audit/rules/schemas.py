"""Rules about the tools' JSON Schemas."""

import contextlib
import re
import warnings
from collections.abc import Iterator

from mcp_workbench.client.catalog import header_problem
from mcp_workbench.contract.audit.rule import (
    SCHEMA_KEYS,
    AuditedServer,
    Defect,
    Item,
    ParameterMessage,
    rule,
    schemas_in,
)
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, describe_type
from mcp_workbench.core.text import nearest, one_line
from mcp_workbench.schema.references import branches, follow, required_names, resolve, subschemas
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError, schema_problem
from mcp_workbench.schema.walking import Subschema

# Python rejects much that JSON Schema's patterns allow, but these faults are faults in both.
_UNBALANCED = ("missing ), unterminated subpattern", "unbalanced parenthesis", "unterminated character set")


def _roots(subject: AuditedServer) -> Iterator[tuple[Item, str, JsonObject]]:
    for tool in subject.items("tools"):
        yield from ((tool, key, tool.data[key]) for key in SCHEMA_KEYS if isinstance(tool.data.get(key), dict))


@rule(
    "error",
    summary="A tool has no input schema, or one of its schemas is not valid JSON Schema",
    fix='Correct the schema. A tool without parameters has {"type": "object"}.',
)
def invalid_schema(subject: AuditedServer) -> Iterator[Defect]:
    for tool in subject.items("tools"):
        if tool.data and tool.data.get("inputSchema") is None:
            yield Defect(tool, "it has no inputSchema")
        for key in SCHEMA_KEYS:
            if not isinstance(tool.data.get(key), dict | None):
                yield Defect(tool, f"its {key} is {describe_type(tool.data[key])}, not an object", (key,))
    for tool, key, root in _roots(subject):
        if problem := schema_problem(root):
            yield Defect(tool, f"in its {key}, {one_line(subject.masker.text(problem), 300)}", (key,))
        elif key == "inputSchema" and subject.catalog.identity.is_modern and (problem := header_problem(root)):
            yield Defect(tool, f"clients must leave the tool out: {problem}", (key,))
        for part in schemas_in(tool, key):
            if isinstance(pattern := part.schema.get("pattern"), str) and _is_unbalanced(pattern):
                message = f"the pattern of {part.label} has a bracket without its partner: {subject.quote(pattern)}"
                yield Defect(tool, message, (*part.path, "pattern"))


def _is_unbalanced(pattern: str) -> bool:
    with contextlib.suppress(RecursionError, OverflowError, ValueError), warnings.catch_warnings(action="ignore"):
        try:
            re.compile(pattern)
        except re.error as error:
            return error.msg in _UNBALANCED and "[]" not in pattern and "[^]" not in pattern
    return False


@rule(
    "error",
    summary="An input schema, or an output schema before 2026-07-28, is not of type object",
    fix='Put "type": "object" at the root, and any other value in a property. Strict clients reject the whole list.',
)
def root_not_object(subject: AuditedServer) -> Iterator[Defect]:
    for tool, key, root in _roots(subject):
        if root.get("type") != "object" and (key == "inputSchema" or not subject.catalog.identity.is_modern):
            found = f"the type {subject.quote(root['type'])}" if "type" in root else "no type"
            yield Defect(tool, f"its {key} has {found} at its root", (key,))


@rule(
    "error",
    summary="'required' names a property that the schema does not declare",
    fix="Declare the property, or correct or remove the name in 'required'.",
)
def unknown_required(subject: AuditedServer) -> Iterator[Defect]:
    for tool, key, root in _roots(subject):
        for part in schemas_in(tool, key):
            if not required_names(part.schema):
                continue
            related = [option for schema in (*part.around, part.schema) for option in (schema, *branches(schema, root))]
            declared = {name for schema in related for name in as_object(schema.get("properties"))}
            is_closed = part.schema.get("additionalProperties") is False
            if _may_be_declared_elsewhere(part, related, root) or not (declared or is_closed or not part.name):
                continue
            for name in (name for name in required_names(part.schema) if name not in declared):
                message = f"{part.label} requires '{name}', which is not among its properties"
                message += ", so no value is valid" if is_closed else ""
                if meant := nearest(name, declared):
                    message += f"; is '{meant}' meant?"
                yield Defect(tool, message, (*part.path, "required"), None if is_closed else "warning")


def _may_be_declared_elsewhere(part: Subschema, related: list[JsonObject], root: JsonObject) -> bool:
    """By a pattern, as the values of a map, behind a broken reference, or where a definition is mixed in."""
    if any(schema.get("patternProperties") or as_object(schema.get("additionalProperties")) for schema in related):
        return True
    if "$ref" in resolve(part.schema, root) or any(key in ("if", "not") for key in part.path[-1:]):
        return True
    mixed_in = (as_object(other).get("$ref") for schema in subschemas(root) for other in as_list(schema.get("allOf")))
    return any(isinstance(reference, str) and follow(reference, root) is part.schema for reference in mixed_in)


@rule(
    "error",
    summary="A $ref leads nowhere, or out of the schema",
    fix="Put the definition in the same schema, under $defs. Clients do not fetch references.",
)
def dangling_reference(subject: AuditedServer) -> Iterator[Defect]:
    for tool, key, root in _roots(subject):
        for part in schemas_in(tool, key):
            reference = part.schema.get("$ref")
            if isinstance(reference, str) and not _leads_somewhere(reference, root):
                flaw = "does not exist" if reference.startswith("#") else "is outside the schema"
                yield Defect(tool, f"{part.label} refers to '{reference}', which {flaw}", (*part.path, "$ref"))


def _leads_somewhere(reference: str, root: JsonObject) -> bool:
    if follow(reference, root) is not None:
        return True
    # A bundled schema keeps its $id. References name it by that, and those inside it start from it.
    address, _, fragment = reference.partition("#")
    for schema in subschemas(root):
        identifier = schema.get("$id")
        if reference in (identifier, f"#{schema.get('$dynamicAnchor')}"):
            return True
        is_meant = isinstance(identifier, str) and f"/{identifier.rstrip('#')}".endswith(address and f"/{address}")
        if is_meant and follow(f"#{fragment}", schema) is not None:
            return True
    return False


@rule(
    "error",
    summary="A default is rejected by its own schema",
    fix="Change the default, leave it out, or widen the schema. A model or form that sends the default is refused.",
)
def invalid_default(subject: AuditedServer) -> Iterator[Defect]:
    for tool, key, root in _roots(subject):
        for part in (part for part in schemas_in(tool, key) if "default" in part.schema):
            default = part.schema["default"]
            with contextlib.suppress(UnusableSchemaError):  # Other rules report that.
                for violation in SchemaValidator(root).violations(default, part.schema)[:1]:
                    reason = violation.describe("") if violation.path else f"it {violation.demand or violation.message}"
                    reason = one_line(subject.masker.text(reason))
                    flaw = f"is {subject.quote(default)}, but {reason}"
                    common = (
                        ParameterMessage(part.name, f"the default {flaw}")
                        if part.name and key == "inputSchema"
                        else None
                    )
                    yield Defect(tool, f"the default of {part.label} {flaw}", (*part.path, "default"), common=common)


@rule(
    "warning",
    summary="A schema is valid, but written in a way that some clients or model APIs refuse",
    fix="Keep the root a plain object, give every array 'items', and write {} instead of true.",
)
def unportable_schema(subject: AuditedServer) -> Iterator[Defect]:
    for tool, key, root in _roots(subject):
        for name, member in as_object(root.get("properties")).items():
            if isinstance(member, bool) and not subject.catalog.identity.is_modern:
                message = f"in its {key}, '{name}' has a boolean schema, for which strict clients reject the list"
                yield Defect(tool, message, (key, "properties", name))
        if key != "inputSchema":
            continue
        for keyword in (keyword for keyword in ("oneOf", "anyOf", "allOf") if keyword in root):
            yield Defect(tool, f"its inputSchema has '{keyword}' at its root", (key, keyword))
        for part in schemas_in(tool, key):
            if _is_array_of_anything(part, root):
                yield Defect(tool, f"{part.label} is an array without 'items'", part.path)


def _is_array_of_anything(part: Subschema, root: Json) -> bool:
    declared = part.schema.get("type")
    if "array" not in (declared, *as_list(declared)):
        return False
    related = (*part.around, *branches(part.schema, root))
    return not any("items" in schema or "prefixItems" in schema for schema in related)
