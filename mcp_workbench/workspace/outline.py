"""A collection as a tree of editable parts, and the edits that rearrange its steps."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.format.file_keys import json_schema
from mcp_workbench.collection.format.step_keys import ACTIONS, EVERY_STEP
from mcp_workbench.collection.model import Collection
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, as_text, leaves
from mcp_workbench.engine.analysis import with_prerequisites
from mcp_workbench.engine.variables import BUILT_INS
from mcp_workbench.schema.form import OWN_ROOT
from mcp_workbench.workspace.server_entry import server_schema
from mcp_workbench.yamlio import editor as editing

NESTED_KEYS = ("steps", "block", "rescue", "always", "parallel")
"""They hold steps, which are edited in the tree and not in a form."""

_PAUSE = {"sleep": "1s"}
NEW_STEPS: dict[str, JsonObject] = {
    "tool": {"tool": "name"},
    "resource": {"resource": "scheme://path"},
    "prompt": {"prompt": "name"},
    "list": {"list": "tools"},
    "request": {"request": "ping"},
    "from": {"from": "id"},
    "exec": {"exec": ["echo", "hello"]},
    "set": {"set": {"name": "'value'"}},
    "sleep": _PAUSE,
    "include": {"include": "other.yaml"},
    "block": {"block": [_PAUSE]},
    "parallel": {"parallel": [{"id": "first", "steps": [_PAUSE]}, {"id": "second", "steps": [_PAUSE]}]},
}


class Part(NamedTuple):
    """One row of a collection's outline."""

    kind: Literal["file", "step", "stream", "section"]
    address: KeyPath
    depth: int
    label: str = ""
    detail: str = ""


def action_of(step: Json) -> str | None:
    return next((key for key in as_object(step) if key in ACTIONS), None)


def outline(data: JsonObject) -> Iterator[Part]:
    return _steps(data.get("steps"), ("steps",), 1)


def _steps(steps: Json, address: KeyPath, depth: int) -> Iterator[Part]:
    for index, step in enumerate(map(as_object, as_list(steps))):
        here, action = (*address, index), action_of(step)
        target = as_text(step[action]) if action and action not in NESTED_KEYS else ""
        what = target if action == "tool" else f"{action or 'no action'} {target}".strip()
        name = as_text(step.get("name") or step.get("id") or what)
        yield Part("step", here, depth, name, "" if name == what else what)
        yield from _steps(step.get("block"), (*here, "block"), depth + 1)
        for section in ("rescue", "always") if action == "block" else ():
            yield Part("section", (*here, section), depth + 1, section)
            yield from _steps(step.get(section), (*here, section), depth + 2)
        for number, stream in enumerate(map(as_object, as_list(step.get("parallel")))):
            yield Part("stream", (*here, "parallel", number), depth + 1, as_text(stream.get("id", "")), "stream")
            yield from _steps(stream.get("steps"), (*here, "parallel", number, "steps"), depth + 2)


def form_schema(part: Part, value: Json, argument_schema: JsonObject | None = None) -> JsonObject:
    """The keys that a form offers for this part. `argument_schema` is the tool's own, if a server has told it."""
    published = json_schema()
    definitions = published["$defs"]
    definitions["server"] = {"anyOf": [{"type": "string"}, *server_schema()["anyOf"]]}
    definitions["check"] = {key: item for key, item in definitions["check"].items() if key != "anyOf"}
    members, required = published["properties"], []
    if part.kind == "stream":
        members, required = definitions["step"]["properties"]["parallel"]["items"]["properties"], ["id"]
    elif part.kind == "step":
        members = definitions["step"]["properties"]
        if action := action_of(value):
            order = dict.fromkeys((action, "id", "name", *ACTIONS[action].companions, *EVERY_STEP))
            members, required = {key: members[key] for key in order}, [action]
        if argument_schema and "args" in members:
            members["args"] = {"description": "The arguments.", **argument_schema, "title": "object", OWN_ROOT: True}
    members = {key: member for key, member in members.items() if key not in NESTED_KEYS}
    required = [key for key in required if key in members]
    return {
        "type": "object",
        "properties": members,
        "required": required,
        "additionalProperties": False,
        "$defs": definitions,
    }


def without_steps(value: Json) -> JsonObject:
    return {key: item for key, item in as_object(value).items() if key not in NESTED_KEYS}


def apply_form(text: str, address: KeyPath, entered: JsonObject) -> str:
    """Put a form's value into the text. The keys that stay keep their order; a new one goes before any steps."""
    old = as_object(editing.value_at(editing.data_of(text), address))
    keys = [key for key in old if key in entered or key in NESTED_KEYS]
    at = next((index for index, key in enumerate(keys) if key in NESTED_KEYS and index), len(keys))
    keys[at:at] = [key for key in entered if key not in old]
    return editing.set_value(text, address, {key: entered.get(key, old.get(key)) for key in keys})


def place_after(part: Part, data: JsonObject) -> KeyPath:
    """Where a new step goes: after a step, or at the end of what holds steps."""
    if part.kind == "step":
        return (*part.address[:-1], int(part.address[-1]) + 1)
    holder = part.address if part.kind == "section" else (*part.address, "steps")
    return (*holder, len(as_list(editing.value_at(data, holder))))


def duplicate(text: str, address: KeyPath) -> tuple[str, KeyPath]:
    """The copy and the steps inside it get ids of their own."""
    data = editing.data_of(text)
    copy = editing.value_at(data, address)
    taken = {str(value) for path, value in leaves(data.get("steps")) if path[-1:] == ("id",)}
    inner = [part.address[1:] for part in _steps([copy], (), 0) if part.kind == "step"]
    if address[-2] == "parallel":
        inner += [part.address for part in outline(copy) if part.kind == "step"]
    for path in inner:
        if (old := editing.value_at(copy, (*path, "id"))) is not None:
            taken.add(new := unique_name(str(old), taken))
            copy = editing.with_value(copy, (*path, "id"), new)
    destination = (*address[:-1], int(address[-1]) + 1)
    return editing.insert_item(text, destination, copy), destination


def reorder(text: str, address: KeyPath, by: int) -> tuple[str, KeyPath]:
    index = int(address[-1]) + by
    if index not in range(len(editing.value_at(editing.data_of(text), address[:-1]))):
        return text, address
    neighbour = (*address[:-1], index)
    try:
        return editing.move_item(text, address, neighbour), neighbour
    except editing.EditError:  # It cannot be lifted out if it holds an anchor in use, but its neighbour can.
        return editing.move_item(text, neighbour, address), neighbour


def nest(text: str, address: KeyPath) -> tuple[str, KeyPath]:
    """Into the block above, or into a new block."""
    data = editing.data_of(text)
    above = (*address[:-1], int(address[-1]) - 1)
    if isinstance(inside := editing.value_at(data, (*above, "block")), list):
        destination = (*above, "block", len(inside))
        return editing.move_item(text, address, destination), destination
    text = editing.insert_item(text, address, {"block": [_PAUSE]})
    text = editing.move_item(text, (*address[:-1], int(address[-1]) + 1), (*address, "block", 1))
    return editing.delete(text, (*address, "block", 0)), (*address, "block", 0)


def unnest(text: str, address: KeyPath) -> tuple[str, KeyPath]:
    """Out of its block or stream, to just after it."""
    if len(address) <= 2:
        raise WorkbenchError("this step is not inside another")
    holder = address[:-4] if address[-2] == "steps" else address[:-2]
    destination = (*holder[:-1], int(holder[-1]) + 1)
    text = editing.move_item(text, address, destination)
    if editing.value_at(editing.data_of(text), holder) == {"block": []}:
        return editing.delete(text, holder), holder
    return _without_empty_section(text, address[:-1]), destination


def remove(text: str, address: KeyPath) -> str:
    return _without_empty_section(editing.delete(text, address), address[:-1])


def _without_empty_section(text: str, section: KeyPath) -> str:
    is_empty = section[-1] in ("rescue", "always") and editing.value_at(editing.data_of(text), section) == []
    return editing.delete(text, section) if is_empty else text


def addresses_for(document: Document, wanted: set[KeyPath], *, up_to: bool = False) -> set[KeyPath]:
    """The steps to run for these: all before them, or those whose values they need."""
    collection = document.loaded.collection
    if collection is None:
        return wanted
    if not up_to:
        return with_prerequisites(collection, wanted)
    steps = list(collection.walk())
    last = max((index for index, (address, _) in enumerate(steps) if address in wanted), default=0)
    return wanted | {address for address, step in steps[:last] if next(step.children(), None) is None}


def names_in_scope(collection: Collection | None, address: KeyPath) -> list[str]:
    """What a template in the step at `address` can name."""
    names: list[str] = []
    if collection:
        names = [*collection.vars, *(name for variables in collection.environments.values() for name in variables)]
        names += [param.name for param in collection.params]
        for place, step in collection.walk() if address else ():
            names += ["item"] if step.loop is not None and address[: len(place)] == place else []
            if place == address:
                break
            if "include" not in place:
                names += [*step.assigned_names, *([f"steps.{step.id}.output"] if step.id else [])]
    return list(dict.fromkeys([*names, *BUILT_INS]))


def address_at_line(document: Document, line: int) -> KeyPath:
    """Of the innermost step that holds the line, counted from 1."""
    holding = (part for part in outline(document.data or {}) if part.kind == "step")
    return max(
        (part.address for part in holding if line - 1 in document.layout.lines_of(part.address)), key=len, default=()
    )
