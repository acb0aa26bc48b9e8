"""Any schema opens as a form, and a value survives form, YAML, reload and wire."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_passed, calls, contracts, run_file, scripted, scripted_line, workbench, write
from support.driving import asynchronous, exploring
from support.strategies import schemas_with_values

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.handshake import Identity
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.core.jsonvalue import json_equal
from mcp_workbench.inspection.overview import overview_lines
from mcp_workbench.schema.examples import example
from mcp_workbench.schema.form import Field
from mcp_workbench.schema.validation import SchemaValidator
from mcp_workbench.yamlio import editor as editing


def real_tools():
    return [
        {**tool, "name": f"{server}.{tool['name']}"}
        for server, contract in contracts().items()
        for tool in contract["tools"]
    ]


def fields(field, depth=0):
    """Every field that the form can show, in every branch."""
    yield field
    for mode in list(field.modes) if depth < 4 and len(field.modes) < 9 else ():
        field.mode = mode
        inner = [*field.members.values(), *([field.add_row()] if field.takes_rows else [])]
        for child in inner if mode.kind in ("object", "list") else ():
            yield from fields(child, depth + 1)


def assert_survives(cases):
    """Each case is a tool's schema and its arguments."""
    write(
        "lists.json",
        json.dumps(
            {"tools": [{"name": f"t{index}", "inputSchema": schema} for index, (schema, _) in enumerate(cases)]}
        ),
    )
    Path("log.jsonl").unlink(missing_ok=True)
    steps = []
    for index, (schema, value) in enumerate(cases):
        form = Field(schema)
        form.load(escape(value))
        assert (form.faults(), form.violations()) == ({}, {})
        steps.append({"tool": f"t{index}", "args": form.value()})
    text = editing.set_value(
        "", (), {"server": scripted("--lists", "lists.json", "--log", "log.jsonl"), "steps": steps}
    )
    for (schema, _), step in zip(cases, editing.data_of(text)["steps"], strict=True):
        form = Field(schema)
        form.load(step["args"])
        assert json_equal(form.value(), step["args"])
    Path("t.yaml").write_text(text)
    assert_passed(run_file("t.yaml"))
    for (_, value), call in zip(cases, calls(), strict=True):
        assert json_equal(call["arguments"], value)


def test_real_tools_need_no_raw_json():
    tools = real_tools()
    needing = [
        tool["name"]
        for tool in tools
        if any(field.modes[0].kind == "json" for field in fields(Field(tool["inputSchema"])))
    ]
    assert len(needing) <= len(tools) * 0.05, needing


def test_values_for_real_tools_survive():
    cases = []
    for schema in (tool["inputSchema"] for tool in real_tools()):
        everything = example({**schema, "required": list(schema.get("properties", {}))})
        cases += [
            (schema, value) for value in (example(schema), everything) if not SchemaValidator(schema).violations(value)
        ]
    assert len(cases) > 1.9 * len(real_tools())
    assert_survives(cases)


@pytest.mark.slow
@asynchronous
async def test_every_real_tool_opens_as_a_form():
    write("lists.json", json.dumps({"tools": real_tools()}))
    async with exploring("--lists", "lists.json") as user:
        request = user.explore.request
        for item in [item for item in user.explore.browser.items if item.kind == "tools"]:
            await request.show_item(item)
            assert {view.field.name for view in request.query("FieldView")} >= item.definition["inputSchema"].get(
                "properties", {}
            ).keys()


@settings(max_examples=25)
@given(st.lists(schemas_with_values(), min_size=8, max_size=8))
def test_values_for_generated_schemas_survive(cases):
    assert_survives([({"type": "object", "properties": {"v": schema}}, {"v": value}) for schema, value in cases])


def test_a_schema_that_requires_itself_still_has_a_value():
    assert isinstance(Field({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}).value(), dict)


KEYWORDS = """
    type properties required items prefixItems enum const anyOf oneOf allOf $ref default examples additionalProperties
    patternProperties minimum maximum exclusiveMinimum multipleOf minLength maxItems minItems pattern format title
    description $schema $id x-mcp-header
"""
_odd = st.sampled_from(
    ["object", "array", "string", "integer", "null", "#", "#/properties/a", "a", "(", 0, -1, 0.5, 10**400, True, None]
)
_nonsense = st.recursive(
    _odd,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", *KEYWORDS.split()]), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from(KEYWORDS.split()), _nonsense, max_size=4), _nonsense)
def test_a_schema_that_is_nonsense_can_still_be_shown_and_filled(member, value):
    schema = {"type": "object", "properties": {"a": member}, "required": ["a"]}
    catalog = Catalog(Identity("2025-11-25"))
    catalog.items["tools"] = [{"name": "t", "inputSchema": schema}, {"name": "root", "inputSchema": member}]
    assert "- tool: root" in plain_text(overview_lines(catalog, 80, schemas=False))
    form = Field(schema)
    form.violations()
    form.load({"a": value})
    form.violations()
    assert json_equal(form.value(), {"a": value})


@pytest.mark.slow
@asynchronous
async def test_huge_and_endless_schemas_open_at_once():
    names = [f"p{number}" for number in range(2000)]
    wide = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    endless = {"type": "object", "properties": {name: {"$ref": "#"} for name in names[:20]}, "required": names[:20]}
    write(
        "lists.json",
        json.dumps({"tools": [{"name": "wide", "inputSchema": wide}, {"name": "endless", "inputSchema": endless}]}),
    )
    async with exploring("--lists", "lists.json") as user:
        await user.open("endless")
        assert len(user.explore.query("FieldView")) == 21
        await user.open("wide")
        await user.press("enter")
        await user.choose("p1999")
        await user.fill("p1999", "x")
        assert (await user.send()).reply.output == {"p1999": "x"}
    assert workbench("inspect", scripted_line("--lists", "lists.json")).returncode == 0


def test_a_lone_value_is_kept_when_its_field_becomes_a_list():
    field = Field({"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]})
    field.load({"a": 1})
    field.switch(next(mode for mode in field.modes if mode.kind == "list"))
    assert field.value() == [{"a": 1}]
