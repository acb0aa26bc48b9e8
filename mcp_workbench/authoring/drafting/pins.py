"""Checks for a person to pick from: one for the value that is pointed at, and drafted ones a value at a time."""

from mcp_workbench.authoring.drafting.checks import checks_at
from mcp_workbench.authoring.drafting.samples import Sample
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, format_path, type_name
from mcp_workbench.engine.answers import Answer, make_values

_MAX_MEMBERS = 12


def check_for(path: KeyPath, value: Json, root: str = "$") -> JsonObject:
    """The strictest check on one place that should hold again."""
    written = format_path(path, root)
    if "{{" in written:  # Such a key cannot be written in a path; look at what holds it.
        return {"path": root, "exists": True}
    drafted = checks_at(Sample(Answer(make_values(None, "", value)), {}), path, value)
    here = (check for check in drafted if check.get("path", "$") == format_path(path))
    check = next(here, {"type": type_name(value)})
    return {"path": written, **{key: item for key, item in check.items() if key != "path"}}


def by_member(check: JsonObject) -> list[JsonObject]:
    """A check on an object, as one for each of its members, so that each can be struck out by itself."""
    operator = "equals" if "equals" in check else "contains"
    members = as_object(check.get(operator))
    is_plain = check.keys() <= {"path", operator} and not any("{{" in key for key in members)
    if not (is_plain and 0 < len(members) <= _MAX_MEMBERS):
        return [check]
    places = {key: format_path((key,), check.get("path", "$")) for key in members}
    return [
        {"path": places[key], operator if isinstance(value, dict) and value else "equals": value}
        for key, value in members.items()
    ]
