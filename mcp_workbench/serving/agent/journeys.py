"""Test journeys that can be told from schemas alone, for when no model can be asked."""

from collections.abc import Iterator, Mapping

from mcp_workbench.authoring.starters import starter_step
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import JsonObject, as_object, format_path
from mcp_workbench.core.text import words_in_name
from mcp_workbench.schema.references import required_names, resolve

_REMOVING = {"delete", "remove", "destroy", "drop"}


def derived_scenarios(tools: Mapping[str, JsonObject]) -> Iterator[JsonObject]:
    """Each has a `name` and `steps`. The richest come first. Nothing is deleted that the journey did not make."""
    readers = {name: tool for name, tool in tools.items() if is_read_only(tool)}
    for name, tool in tools.items():
        if not is_read_only(tool) and not _REMOVING & set(words_in_name(name)) and (found := _life_cycle(name, tools)):
            yield found
    for name, tool in readers.items():
        if not any(map(_is_id, _required(tool))):
            yield {"name": f"{name} answers", "steps": [_call(name, tool) | _shape_checks(tool)]}
    for name, tool in readers.items():
        if required := _required(tool):
            step = _call(name, tool)
            step["args"] = {
                key: value for key, value in as_object(step.get("args")).items() if key != escape(required[0])
            }
            yield {
                "name": f"{name} refuses a call without {required[0]}",
                "steps": [step | {"expect": [{"is_error": True}]}],
            }


def _life_cycle(maker: str, tools: Mapping[str, JsonObject]) -> JsonObject | None:
    """Make a thing, read it back by its id, and remove it."""
    for field in filter(_is_id, _members(tools[maker], "outputSchema")):
        users = {name: key for name, tool in tools.items() if (key := _takes(name, tool, maker, field))}
        reader = next((name for name in users if is_read_only(tools[name])), None)
        if reader is None or any(map(_is_id, _required(tools[maker]))):
            continue
        make = _call(maker, tools[maker]) | {"capture": {"made": format_path([field])}}
        expected = {field: "{{made}}", **as_object(make.get("args"))}
        returned = _members(tools[reader], "outputSchema")
        checks = [{"path": format_path([key]), "equals": value} for key, value in expected.items() if key in returned]
        read = _call(reader, tools[reader], users[reader]) | ({"expect": checks} if checks else {})
        remover = next((name for name in users if _REMOVING & set(words_in_name(name))), None)
        if remover is None:
            return {"name": f"{reader} finds what {maker} made", "steps": [make, read]}
        gone = _call(reader, tools[reader], users[reader]) | {"expect": [{"is_error": True}]}
        steps = [make, read, _call(remover, tools[remover], users[remover]), gone]
        return {"name": f"{reader} finds what {maker} made, until {remover}", "steps": steps}
    return None


def _takes(name: str, tool: JsonObject, maker: str, field: str) -> str | None:
    """The parameter for the maker's id, if that is the only id that the tool needs."""
    ids = list(filter(_is_id, _required(tool)))
    things = {word.removesuffix("s") for word in words_in_name(maker)[1:] + words_in_name(field)[:-1]}
    if name == maker or len(ids) != 1:
        return None
    about = words_in_name(ids[0])[:-1] or words_in_name(name)[1:]
    return ids[0] if things & {word.removesuffix("s") for word in about} else None


def _call(name: str, tool: JsonObject, id_parameter: str | None = None) -> JsonObject:
    step = starter_step("tools", name, tool)
    return step | {"args": {**step.get("args", {}), escape(id_parameter): "{{made}}"}} if id_parameter else step


def _shape_checks(tool: JsonObject) -> JsonObject:
    """The engine holds the result against an outputSchema by itself. Without one, something must come back."""
    return {} if tool.get("outputSchema") else {"expect": [{"path": "result.content", "length": {"gte": 1}}]}


def _schema(tool: JsonObject, key: str) -> JsonObject:
    return resolve(as_object(tool.get(key)), as_object(tool.get(key)))


def _members(tool: JsonObject, key: str) -> JsonObject:
    return as_object(_schema(tool, key).get("properties"))


def _required(tool: JsonObject) -> list[str]:
    return required_names(_schema(tool, "inputSchema"))


def _is_id(name: str) -> bool:
    return words_in_name(name)[-1:] in (["id"], ["uuid"])
