"""A collection as a tree of editable parts, and the edits that rearrange its steps."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.format.step_keys import ACTIONS
from mcp_workbench.collection.model import FIXTURES, Collection
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, as_text
from mcp_workbench.engine.analysis import all_uses, with_prerequisites
from mcp_workbench.yamlio import editor as editing

NESTED_KEYS = ("steps", "block", "rescue", "always", "parallel", "tests", *FIXTURES)
"""They hold steps, which are edited in the tree and not in a form."""

_PAUSE = {"sleep": "1s"}
_FIRST_KEYS = ("workbench", "id", "name", "description", *ACTIONS, "extends", "server", "servers", "args", "params")
_LAST_KEYS = ("capture", "expect")


class Part(NamedTuple):
    """One row of a collection's outline."""

    kind: Literal["folder", "file", "test", "step", "stream", "section", "inherited"]
    address: KeyPath
    depth: int
    label: str = ""
    detail: str = ""
    badge: str = ""
    """Signs for a loop, a retry and a condition, and the names that it captures."""
    action: str | None = None


def action_of(step: Json) -> str | None:
    return next((key for key in as_object(step) if key in ACTIONS), None)


def outline(data: JsonObject) -> Iterator[Part]:
    """In the order in which they run."""
    yield from _fixtures(data, "before")
    yield from _steps(data.get("steps"), ("steps",), 1)
    for index, test in enumerate(map(as_object, as_list(data.get("tests")))):
        detail = "skipped" if "skip" in test else "expected to fail" * ("expected_failure" in test)
        yield Part("test", ("tests", index), 1, as_text(test.get("name") or "no name"), detail, _badge(test))
        yield from _steps(test.get("steps"), ("tests", index, "steps"), 2)
    yield from _fixtures(data, "after")


def _fixtures(data: JsonObject, when: str) -> Iterator[Part]:
    for name in (name for name in FIXTURES if name.startswith(when) and name in data):
        yield Part("section", (name,), 1, name.replace("_", " "))
        yield from _steps(data[name], (name,), 2)


def _badge(step: JsonObject) -> str:
    signs = "".join(sign for key, sign in (("loop", "↻"), ("retry", "⟳"), ("when", "?")) if key in step)
    captures = as_object(step.get("capture"))
    return f"{signs} →{','.join(captures)}".strip() if captures else signs


def _steps(steps: Json, address: KeyPath, depth: int) -> Iterator[Part]:
    for index, step in enumerate(map(as_object, as_list(steps))):
        here, action = (*address, index), action_of(step)
        written = step[action] if action and action not in NESTED_KEYS else ""
        target = " ".join(map(as_text, written)) if isinstance(written, dict | list) else as_text(written)
        what = target if action == "tool" and target else f"{action or 'no action'} {target}".strip()
        name = as_text(step.get("name") or step.get("id") or what)
        yield Part("step", here, depth, name, "" if name == what else what, _badge(step), action)
        yield from _steps(step.get("block"), (*here, "block"), depth + 1)
        for section in ("rescue", "always") if action == "block" else ():
            yield Part("section", (*here, section), depth + 1, section)
            yield from _steps(step.get(section), (*here, section), depth + 2)
        for number, stream in enumerate(map(as_object, as_list(step.get("parallel")))):
            yield Part("stream", (*here, "parallel", number), depth + 1, as_text(stream.get("id", "")), "stream")
            yield from _steps(stream.get("steps"), (*here, "parallel", number, "steps"), depth + 2)


def without_steps(value: Json) -> JsonObject:
    return {key: item for key, item in as_object(value).items() if key not in NESTED_KEYS}


def _usual_place(key: str) -> int:
    if key in _FIRST_KEYS and key not in NESTED_KEYS:
        return _FIRST_KEYS.index(key)
    return len(_FIRST_KEYS) + (3 if key in NESTED_KEYS else _LAST_KEYS.index(key) + 1 if key in _LAST_KEYS else 0)


def apply_form(text: str, address: KeyPath, entered: JsonObject) -> str:
    """Put a form's value into the text. The keys that stay keep their order; a new one goes where people put it."""
    old = as_object(editing.value_at(editing.shared_data_of(text), address))
    keys = [key for key in old if key in entered or key in NESTED_KEYS]
    for key in (key for key in entered if key not in old):
        earlier = (at for at, other in enumerate(keys) if _usual_place(other) <= _usual_place(key))
        keys.insert(max(earlier, default=0) + 1, key)
    text = editing.set_value(text, address, {key: entered.get(key, old.get(key)) for key in keys})
    has_more_checks = len(as_list(entered.get("expect"))) > len(as_list(old.get("expect")))
    return editing.spread_if_long(text, address) if has_more_checks else text


def place_after(part: Part, data: JsonObject) -> KeyPath:
    """Where a new step goes: after a step, or at the end of what holds steps."""
    holder = part.address if part.kind == "section" else (*part.address, "steps")
    if part.kind == "step":
        if editing.value_at(data, (*part.address, "block")) != []:
            return (*part.address[:-1], int(part.address[-1]) + 1)
        holder = (*part.address, "block")
    elif part.kind == "file" and (tests := as_list(data.get("tests"))):
        holder = ("tests", len(tests) - 1, "steps")
    return (*holder, len(as_list(editing.value_at(data, holder))))


def with_own_names(value: Json, data: JsonObject, address: KeyPath) -> Json:
    """A test, a stream or a step that is to go there, with no name or id that is taken there."""
    if address[:-1] == ("tests",):
        names = {as_object(test).get("name") for test in as_list(data.get("tests"))}
        name = as_text(as_object(value).get("name", ""))
        numbered = (name, *(f"{name} {number}" for number in range(2, len(names) + 2)))
        return {**as_object(value), "name": next(each for each in numbered if each not in names)}
    # Tests do not see each other's ids.
    near = (
        part.address
        for part in outline(data)
        if part.address[0] != "tests" or address[0] != "tests" or part.address[1] == address[1]
    )
    taken = {as_text(old) for place in near if (old := editing.value_at(data, (*place, "id"))) is not None}
    inner = [part.address[1:] for part in _steps([value], (), 0) if part.kind == "step"]
    if address[-2] == "parallel":
        inner += [part.address for part in outline(value) if part.kind == "step"]
    for path in inner:
        if (old := editing.value_at(value, (*path, "id"))) is not None and as_text(old) in taken:
            taken.add(new := unique_name(str(old), taken))
            value = editing.with_value(value, (*path, "id"), new)
    return value


def duplicate(text: str, address: KeyPath) -> tuple[str, KeyPath]:
    data, destination = editing.data_of(text), (*address[:-1], int(address[-1]) + 1)
    copy = with_own_names(editing.value_at(data, address), data, destination)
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
    if len(address) <= (4 if address[0] == "tests" else 2):
        raise WorkbenchError("this step is not inside another")
    holder = address[:-4] if address[-2] == "steps" else address[:-2]
    destination = (*holder[:-1], int(holder[-1]) + 1)
    text = editing.move_item(text, address, destination)
    if editing.value_at(editing.data_of(text), holder) == {"block": []}:
        return editing.delete(text, holder), holder
    return _without_empty_section(text, address[:-1]), destination


def remove(text: str, address: KeyPath) -> tuple[str, KeyPath]:
    return _without_empty_section(editing.delete(text, address), address[:-1]), address


def _without_empty_section(text: str, section: KeyPath) -> str:
    is_empty = section[-1] in ("rescue", "always", *FIXTURES) and editing.value_at(editing.data_of(text), section) == []
    return editing.delete(text, section) if is_empty else text


def addresses_for(document: Document, wanted: set[KeyPath], *, up_to: bool = False) -> set[KeyPath]:
    """The steps to run for these: all before them, or those whose values they need.

    A test's steps build on each other's effects too, so there it is always all before them in the test.
    """
    collection = document.loaded.collection
    if collection is None:
        return wanted
    if not up_to and not collection.tests:
        return with_prerequisites(collection, wanted)
    steps, wanted = list(collection.walk()), wanted | _test_to_clean_up_after(collection, wanted)
    last = {
        address[:2] * (address[0] == "tests"): index for index, (address, _) in enumerate(steps) if address in wanted
    }
    return wanted | {
        address
        for index, (address, step) in enumerate(steps)
        if index < last.get(address[:2] * (address[0] == "tests"), 0) and next(step.children(), None) is None
    }


def _test_to_clean_up_after(collection: Collection, wanted: set[KeyPath]) -> set[KeyPath]:
    """Clean-up may need what only a test captures. These are the steps that give it, in the first test that does."""
    if not any(address[0] == "after_each" for address in wanted):
        return set()
    steps = [(address, step) for address, step in collection.walk() if "include" not in address]
    needed = {use.name for address, step in steps if address[0] == "after_each" for use in all_uses(step)}
    for _, step in (pair for pair in steps if pair[0][0] in ("before_all", "before_each")):
        needed -= {step.id, *step.assigned_names}
    giving = [
        address
        for address, step in steps
        if address[0] == "tests"
        and not collection.tests[int(address[1])].skip
        and needed & {step.id, *step.assigned_names}
    ]
    return {address for address in giving if address[:2] == giving[0][:2]}


def address_at_line(document: Document, line: int) -> KeyPath:
    """Of the innermost step or test that holds the line, counted from 1."""
    holding = (part for part in outline(document.data or {}) if part.kind in ("step", "test"))
    return max(
        (part.address for part in holding if line - 1 in document.layout.lines_of(part.address)), key=len, default=()
    )
