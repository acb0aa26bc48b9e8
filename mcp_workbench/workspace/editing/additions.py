"""What can be added to a collection, in the words that a person would look for, and the edits that add it."""

import re
from typing import NamedTuple

from mcp_workbench.authoring.starters import step_for
from mcp_workbench.authoring.typed_values import blank_value
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.format.step_keys import ACTIONS
from mcp_workbench.collection.format.suite_keys import SUITE_KEYS
from mcp_workbench.collection.model import FIXTURES
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath, as_list, as_object, as_text
from mcp_workbench.workspace.outline import Part, nest
from mcp_workbench.yamlio import editor as editing
from mcp_workbench.yamlio.layout import Layout
from mcp_workbench.yamlio.writer import scalar

_FLOW_KINDS = ("block", "parallel", "sleep", "include", "set")
_STARTS: dict[str, JsonObject] = {
    "parallel": {"parallel": [{"id": "first", "steps": []}, {"id": "second", "steps": []}]},
    "request": {"request": "ping"},
}
_WORDS = {
    "sleep": "wait pause delay",
    "block": "group try catch rescue",
    "parallel": "concurrent together streams",
    "include": "reuse import call file",
    "set": "variable assign compute",
    "exec": "shell command program run script",
    "from": "earlier check assert",
    "before_each": "set up setup fixture prepare",
    "before_all": "set up setup fixture prepare",
    "after_each": "clean up cleanup tear down teardown fixture",
    "after_all": "clean up cleanup tear down teardown fixture",
}
_FILE_ORDER = ("before_all", "before_each", "after_each", "after_all", "tests", "steps")


class Offer(NamedTuple):
    """One entry of the picker: a step to add, or else the name of something to do."""

    group: str
    title: str
    remark: str
    words: str = ""
    """Others by which it is found."""
    step: JsonObject | None = None
    intent: str = ""


def new_step(kind: str) -> JsonObject:
    return _STARTS.get(kind) or {kind: blank_value(ACTIONS[kind].key.shape)}


def step_offers(catalog: Catalog | None, intents: list[Offer]) -> list[Offer]:
    """The server's own first, and the rarer kinds of step last."""
    offers = [
        Offer(kind, name, as_text(item.get("description") or ""), step=step_for(kind, name, {}))
        for kind in ("tools", "prompts", "resources")
        for name, item in (catalog.named(kind) if catalog else ())
    ]
    for kind in dict.fromkeys((*_FLOW_KINDS, *ACTIONS)):
        group = "flow" if kind in _FLOW_KINDS else "other"
        offers.append(Offer(group, kind, ACTIONS[kind].key.description, _WORDS.get(kind, ""), new_step(kind)))
    order = ["tools", "this step", "suite", "flow", "prompts", "resources", "other"]
    return sorted([*offers, *intents], key=lambda offer: order.index(offer.group))


def intent_offers(part: Part) -> list[Offer]:
    """What people look for under Add although it is no kind of step."""
    on_a_step = [
        Offer("this step", "Add a check", "On its answer.", "check assert expect verify", intent="check"),
        Offer("this step", "Capture a value", "For later steps.", "variable extract save", intent="capture"),
        Offer("this step", "Repeat this step", "Once for each of some values.", "loop for each", intent="repeat"),
        Offer("this step", "Poll", "Repeat it until a condition holds.", "retry until wait polling", intent="poll"),
        Offer("this step", "Only if", "Skip it unless a condition holds.", "when condition skip", intent="only_if"),
    ]
    return [
        *(on_a_step if part.kind == "step" else ()),
        Offer("suite", "New test", "Steps that pass or fail together.", "case", intent="new_test"),
        Offer("suite", "Add set-up", "A step before each test.", _WORDS["before_each"], intent="set_up"),
        Offer("suite", "Add clean-up", "A step that runs whatever happened.", _WORDS["after_each"], intent="clean_up"),
        Offer("suite", "Add a variable", "For the file's steps.", "vars constant", intent="variable"),
        Offer("suite", "Add an environment", "Other values for variables.", "env staging", intent="environment"),
        *(
            Offer("suite", name.replace("_", " "), SUITE_KEYS[name].description, _WORDS[name], intent=name)
            for name in ("before_all", "after_all")
        ),
    ]


def rank(offer: Offer, query: str) -> tuple[int, int] | None:
    """Lower is better, and None is no match."""
    query, title = query.lower().strip(), offer.title.lower()
    if not query or query == title:
        return 0, 0
    if title.startswith(query):
        return 1, len(title)
    if f" {query}" in f" {offer.words}":
        return 2, f" {offer.words}".index(f" {query}")
    if all(word in title for word in query.split()):
        return 3, len(title)
    return (4, 0) if query in f"{offer.group} {offer.remark}".lower() else None


def insert_step(text: str, address: KeyPath, step: JsonObject) -> str:
    """A fixture that the file lacks goes above its tests."""
    return editing.insert_item(with_holder(text, address), address, step)


def with_holder(text: str, address: KeyPath) -> str:
    data = as_object(editing.data_of(text))
    if address[0] in data or address[0] not in FIXTURES:
        return text
    later = _FILE_ORDER[_FILE_ORDER.index(str(address[0])) :]
    earlier = list(data)[: next((at for at, key in enumerate(data) if key in later), len(data))]
    return editing.set_value(text, address[:1], [], after=earlier[-1] if earlier else None)


def add_test(text: str, name: str, near: Part, name_for_steps: str) -> tuple[str, KeyPath]:
    """After the test that `near` is in, or at the end. The file's own steps become a test first."""
    data = as_object(editing.data_of(text))
    if data.get("steps") and "tests" not in data:
        text = _steps_as_test(text, name_for_steps)
    elif "steps" in data and not data["steps"]:
        text = editing.delete(text, ("steps",))
    tests = as_list(as_object(editing.data_of(text)).get("tests"))
    if name in (as_object(test).get("name") for test in tests):
        raise WorkbenchError(f"there is a test called '{name}' already", "Choose another name.")
    address = ("tests", int(near.address[1]) + 1 if near.address[:1] == ("tests",) else len(tests))
    return editing.insert_item(text, address, {"name": name, "steps": []}), address


def _steps_as_test(text: str, name: str) -> str:
    """Indenting the lines keeps their comments. Where that would change the data, they are written anew."""
    data, layout = editing.data_of(text), Layout(text)
    tests = [{"name": name, "steps": data["steps"]}]
    node, _ = layout.nearest(("steps",))
    head = layout.newline.join(["tests:", f"  - name: {scalar(name)}", ""])
    body = re.sub(r"(?m)^(?=[^\r\n])", "    ", text[node.lead : node.end])
    indented = text[: node.lead] + head + body + text[node.end :]
    try:
        if editing.data_of(indented).get("tests") == tests:
            return indented
    except WorkbenchError:
        pass
    return editing.set_value(editing.rename_key(text, ("steps",), "tests"), ("tests",), tests)


def clean_up_place(text: str, part: Part) -> tuple[str, KeyPath]:
    """Where clean-up goes: in the `always` of the block at hand, and otherwise in `after_each`."""
    data = as_object(editing.data_of(text))
    around = (part.address[:size] for size in range(len(part.address), 1, -1))
    block = next((at for at in around if "block" in as_object(editing.value_at(data, at))), None)
    if block is None and part.kind == "step" and part.address[0] == "steps":
        text, inner = nest(text, part.address)
        block = inner[:-2]
    return text, end_of(editing.data_of(text), (*block, "always") if block else ("after_each",))


def end_of(data: JsonObject | None, holder: KeyPath) -> KeyPath:
    return (*holder, len(as_list(editing.value_at(data, holder))))
