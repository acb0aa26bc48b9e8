"""An editor that uses `workbench schema` accepts and rejects what the loader does."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from support import ROOT, workbench

from mcp_workbench.collection.format import shapes
from mcp_workbench.collection.format.file_keys import COLLECTION
from mcp_workbench.collection.format.step_keys import ACTIONS, STEP
from mcp_workbench.collection.loader import load
from mcp_workbench.core.jsonvalue import to_json
from mcp_workbench.yamlio.editor import data_of, value_at, with_value

pytestmark = pytest.mark.slow

VALUES = [
    *(
        None,
        True,
        0,
        1,
        2,
        -1,
        1.5,
        "",
        " ",
        "a",
        "é",
        "a b",
        "1a",
        "env",
        "1s",
        "0s",
        "{{a}}",
        "http://h",
        "sse",
        "stdio",
    ),
    "client_credentials",
    *([], ["a"], [None], {}, {"a": "a"}, {"a b": "a"}, {"x-a": 1}),
]
STEPS = [{"tool": "a"}]
ACTION_VALUES = {
    **dict.fromkeys(("list", "subscribe", "unsubscribe", "notification", "no_notification"), "tools"),
    "set": {"a": "1"},
    "sleep": "1s",
    "block": STEPS,
    "parallel": [{"id": "a", "steps": STEPS}],
}
# What a record needs before one more key can be tried in it.
BASES = {
    "command": [{"command": "a"}, {"url": "http://h"}],
    "token": [{"type": "bearer", "token": "a"}, {"type": "api_key", "key": "a"}, {"type": "oauth"}],
    "equals": [{"path": "$", "equals": 1}, {}],
    "needs": [{"id": "a", "steps": STEPS}],
    "required": [{"name": "a"}],
    "text": [{"type": "text"}],
}


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(workbench("schema").stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def attempts(shape, seen):
    """Values for a shape, right and wrong: every sample at every key of every record below it."""
    match shape:
        case shapes.Named() if shape.name not in seen:
            seen.add(shape.name)
            yield from attempts(shape.shape(), seen)
        case shapes.ListOf():
            yield from ([value] for value in attempts(shape.item, seen))
        case shapes.MapOf():
            yield from ({"a": value} for value in attempts(shape.value, seen))
        case shapes.ByType() if shape.mapping:
            yield from attempts(shape.mapping, seen)
        case shapes.Record():
            for name, key in shape.keys.items():
                values = [*VALUES, *attempts(key.shape, seen)]
                yield from ({**base, name: value} for base in bases(shape, name) for value in values)


def step_of(kind):
    return {kind: ACTION_VALUES.get(kind, "a")} | ({"argument": {"a": "a"}} if kind == "complete" else {})


def bases(record, name):
    if record is STEP:
        return [step_of(next((kind for kind, action in ACTIONS.items() if name in (kind, *action.companions)), "tool"))]
    return next((found for marker, found in BASES.items() if marker in record.keys), [{}])


def loader_accepts(document):
    """An included file, and the server that `process` names, are beyond any schema."""
    loaded = load(Path("t.yaml"), to_json(document))
    errors = [item.message for item in loaded.problems if item.severity == "error"]
    return all("does not exist" in message or "has no server" in message for message in errors)


def disagreements(validator, documents):
    verdicts = [(document, validator.is_valid(document), loader_accepts(document)) for document in documents]
    assert {verdict[1:] for verdict in verdicts} >= {(True, True), (False, False)}
    return [f"schema says {schema}: {to_json(document)}" for document, schema, loader in verdicts if schema != loader]


def test_every_kind_of_value_at_every_key(validator):
    assert disagreements(validator, attempts(COLLECTION, set())) == []


def test_every_key_beside_every_action(validator):
    def fitting(name):
        tried = (
            ACTION_VALUES.get(name),
            *VALUES,
            "tools",
            "any",
            "disconnect",
            "flooded",
            {"items": "$", "cursor": "$"},
        )
        return next(value for value in tried if loader_accepts({"steps": [{**bases(STEP, name)[0], name: value}]}))

    keys = {name: fitting(name) for name in STEP.keys}
    steps = ({**step_of(kind), name: value} for kind in ACTIONS for name, value in keys.items())
    assert disagreements(validator, ({"steps": [step]} for step in steps)) == []


def test_the_examples_as_they_are_and_with_a_misspelt_key(validator):
    examples = [data_of(path.read_text()) for path in sorted((ROOT / "collections").rglob("*.yaml"))]
    misspelt = [with_value(data, ("steps", 0, "nme"), "a") for data in examples if value_at(data, ("steps",))]
    assert disagreements(validator, examples + misspelt) == []
