"""A schema as a flat list of parameters that a person can read."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text, to_json
from mcp_workbench.core.text import listing
from mcp_workbench.schema.references import branch_type, branches, choices, item_schema, required_names, resolve

_MAX_DEPTH = 3
_LIMITS = {
    "minimum": "≥ {}",
    "exclusiveMinimum": "> {}",
    "maximum": "≤ {}",
    "exclusiveMaximum": "< {}",
    "minLength": "length ≥ {}",
    "maxLength": "length ≤ {}",
    "minItems": "length ≥ {}",
    "maxItems": "length ≤ {}",
    "format": "{}",
    "pattern": "matches {}",
}


@dataclass(frozen=True, slots=True)
class Parameter:
    """One parameter of a tool, as a row for a person to read."""

    name: str
    type: str
    required: bool
    description: str
    notes: tuple[str, ...]
    depth: int = 0


def type_label(schema: Json, root: Json, _depth: int = 0) -> str:
    labels = []
    for branch in branches(schema, root):
        kind = branch_type(branch)
        if values := choices(branch):
            labels.append(listing(map(to_json, values), 8).replace('", "', '" | "'))
        elif kind == "array" and _depth < _MAX_DEPTH and isinstance(branch.get("items"), dict):
            labels.append(f"list of {type_label(branch['items'], root, _depth + 1)}")
        else:
            labels.append("list" if kind == "array" else kind or "any")
    return " | ".join(dict.fromkeys(labels))


def limits(branch: JsonObject) -> list[str]:
    """A branch's default and bounds, in a few words each."""
    notes = [f"default {to_json(branch['default'])}"] if branch.get("default") is not None else []
    for keyword, wording in _LIMITS.items():
        # Generators write the safe-integer range on every integer; like "not blank", it tells a reader nothing.
        if keyword in branch and branch[keyword] not in (2**53 - 1, 1 - 2**53, r"\S"):
            notes.append(wording.format(as_text(branch[keyword])))
    return notes


def parameters(schema: Json, root: Json = None, _within: tuple[JsonObject, ...] = ()) -> Iterator[Parameter]:
    """Each member of an object, followed by the members of what it holds."""
    root = schema if root is None else root
    options = branches(schema, root)
    options = [inner for option in options for inner in _items_or_itself(option, root)]
    objects = [option for option in options if as_object(option.get("properties"))]
    members = {name: member for option in objects for name, member in option["properties"].items()}
    for name, member in () if members in _within else members.items():  # A schema may contain itself.
        notes = tuple(dict.fromkeys(note for branch in branches(member, root) for note in limits(branch)))
        required = all(name in required_names(option) for option in objects)
        description = as_text(resolve(member, root).get("description", ""))
        yield Parameter(name, type_label(member, root), required, description, notes, len(_within))
        if len(_within) + 1 < _MAX_DEPTH:
            yield from parameters(member, root, (*_within, members))


def _items_or_itself(branch: JsonObject, root: Json) -> list[JsonObject]:
    return branches(item_schema(branch, 0), root) if branch_type(branch) == "array" else [branch]
