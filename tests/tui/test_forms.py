"""What is typed into a form is what the server gets."""

import json

import pytest
from support import calls, workbench, write
from support.driving import asynchronous, exploring

from mcp_workbench.tui.forms.field_view import FieldView

pytestmark = pytest.mark.slow


def offering(**schemas):
    write(
        "lists.json",
        json.dumps(
            {"tools": [{"name": name, "inputSchema": {"type": "object", **schema}} for name, schema in schemas.items()]}
        ),
    )
    return exploring("--lists", "lists.json")


async def sent(user):
    await user.send()
    return calls()[-1]["arguments"]


@asynchronous
async def test_omitted_null_empty_and_a_value_are_four_states():
    city = {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None}
    members = {"city": city, "qty": {"type": "integer"}, "tags": {"type": "array"}, "prefix": {"type": "string"}}
    async with offering(t={"properties": members, "required": ["prefix"]}) as user:
        await user.open("t")
        assert await sent(user) == {"prefix": ""}
        await user.type("Oslo")
        await user.press("tab", "4", "backspace")
        assert await sent(user) == {"city": "Oslo", "prefix": ""}
        for entry, expected in (("empty", {"city": ""}), ("null", {"city": None}), ("leave out", {})):
            await user.menu("city", entry)
            assert await sent(user) == {**expected, "prefix": ""}


@asynchronous
async def test_typed_text_reaches_the_wire_as_its_schema_says():
    members = {
        "a": {"type": "string"},
        "b": {"$ref": "#/properties/a"},
        "n": {"type": ["integer", "null"]},
        "big": {"type": "number"},
        "x": {"type": "number"},
        "offset": {"type": "integer", "default": 5},
        "deep": {"type": "boolean", "default": True},
        "size": {"type": ["string", "null"], "enum": ["s", "m"], "default": None},
        "p": {"$ref": "#/$defs/P"},
        "gone": {"$ref": "#/$defs/Gone"},
    }
    async with offering(
        t={"properties": members, "$defs": {"P": {"type": "object", "properties": {"k": {"type": "integer"}}}}}
    ) as user:
        await user.open("t")
        await user.sees("leads nowhere")
        for name, words in {
            "a": "01230",
            "b": "2030-01-02",
            "n": "7",
            "big": "9007199254740995",
            "offset": "0",
            "gone": "[1]",
        }.items():
            await user.fill(name, words)
        await user.focus("x")
        await user.type("-0.5")
        await user.focus("deep")
        await user.press("left", "down", "right", "down", "enter")
        await user.fill("k", "1")
        assert "null" not in [mode.kind for mode in user.view("size").field.modes]
        expected = {
            "a": "01230",
            "b": "2030-01-02",
            "n": 7,
            "big": 9007199254740995,
            "x": -0.5,
            "offset": 0,
            "deep": False,
            "size": "s",
            "p": {"k": 1},
            "gone": [1],
        }
        assert await sent(user) == expected
        await user.save_step()
    assert workbench("run", "tests.mcp.yaml").returncode == 0
    assert json.dumps(calls()[-1]["arguments"]) == json.dumps(expected)


@asynchronous
async def test_root_unions_lists_of_objects_and_recursion():
    union = {
        "oneOf": [
            {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
            {"properties": {"slug": {"type": "string"}}, "required": ["slug"]},
        ]
    }
    lines = {
        "properties": {
            "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}}}}
        }
    }
    tree = {"properties": {"name": {"type": "string"}, "child": {"$ref": "#"}}}
    async with offering(union=union, lines=lines, tree=tree) as user:
        await user.open("union")
        await user.press("right")
        await user.fill("slug", "s")
        assert await sent(user) == {"slug": "s"}
        await user.open("lines")
        for index, sku in enumerate("abc"):
            await user.focus("lines")
            await user.press("ctrl+n")
            await user.fill("sku", sku, index)
        await user.press("ctrl+up")
        await user.until(lambda: user.explore.request.form.value()["lines"][1] == {"sku": "c"} and user.app.focused)
        await user.menu("sku", "remove the item")
        assert await sent(user) == {"lines": [{"sku": "c"}, {"sku": "b"}]}
        await user.open("tree")
        assert len(user.explore.query(FieldView)) == 3
        for depth in range(2):
            await user.focus("child", depth)
            await user.press("enter")
        await user.fill("name", "deep", 2)
        assert await sent(user) == {"child": {"child": {"name": "deep"}}}


@asynchronous
async def test_what_is_on_screen_is_sent_and_drafts_are_per_tool_and_outlive_the_app():
    schema = {"properties": {"k": {"type": "integer", "maximum": 5}}}
    async with offering(one=schema, two=schema) as user:
        await user.open("one")
        await user.press("1")
        assert await sent(user) == {"k": 1}
        await user.press("backspace", "9")
        await user.sees("✗ must be at most 5")
        before = user.explore.result.call
        await user.press("ctrl+r")
        await user.confirm("Send anyway")
        assert (await user.answered(before)).reply.output == {"k": 9}
        await user.open("two")
        assert await sent(user) == {}
        await user.press("ctrl+j")
        await user.type("oops")
        await user.press("ctrl+r")
        await user.sees("this is not JSON")
        assert len(calls()) == 3
    async with offering(one=schema, two=schema) as user:
        await user.open("two")
        assert "oops" in user.explore.request.form.raw.text
        await user.open("one")
        assert user.explore.request.form.value() == {"k": 9}


@asynchronous
async def test_text_that_looks_like_something_else_big_integers_and_lists_inside_lists():
    line = {"type": "object", "properties": {"dims": {"type": "array", "items": {"type": "number"}}}}
    members = {
        **{name: {"type": "string"} for name in "ab"},
        "big": {"type": "integer"},
        "size": {"type": ["string", "null"], "enum": ["s", "m"], "default": None},
        "lines": {"type": "array", "items": line},
    }
    expected = {"a": "no", "b": "1e3", "big": 9007199254740995, "lines": [{"dims": [1.5]}]}
    async with offering(echo={"properties": members}) as user:
        await user.open("echo")
        for name in ("a", "b", "big"):
            await user.fill(name, str(expected[name]))
        for name in ("lines", "dims"):
            await user.focus(name)
            await user.press("ctrl+n")
        await user.type("1.5")
        assert await sent(user) == expected
        await user.until(lambda: user.screen.count("9007199254740995") == 2)
        await user.save_step()
    assert workbench("run", "tests.mcp.yaml").returncode == 0
    assert json.dumps(calls()[-1]["arguments"]) == json.dumps(expected)
