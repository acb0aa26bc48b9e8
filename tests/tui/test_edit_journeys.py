"""Four whole jobs on a screen of 80 by 24, each by keyboard and by mouse. No YAML is typed."""

from pathlib import Path

import pytest
from support import collection, workbench
from support.driving import asynchronous, opened

from mcp_workbench.yamlio.editor import data_of

pytestmark = pytest.mark.slow

SMALL = (80, 24)
BUILT = {
    "workbench": 1,
    "name": "Notes",
    "server": "demo",
    "before_each": [{"tool": "list_notes"}],
    "after_each": [{"tool": "delete_note", "args": {"id": "{{note_id}}"}}],
    "tests": [
        {
            "name": "reads back",
            "steps": [
                {"tool": "add_note", "args": {"title": "Milk"}, "capture": {"note_id": "$.id"}},
                {
                    "tool": "get_note",
                    "args": {"id": "{{note_id}}"},
                    "expect": [
                        {"path": "$.title", "equals": "Milk"},
                        {"path": "$.id", "equals": "{{note_id}}"},
                        {"path": "$.tags", "length": 0},
                    ],
                },
            ],
        }
    ],
}


def saved(name):
    return data_of(Path(name).read_text())


def assert_it_was_built_and_passes():
    assert saved("notes.yaml") == BUILT
    result = workbench("run", "--headless", "notes.yaml")
    assert result.returncode == 0, result.all


@asynchronous
async def test_a_test_is_built_from_an_empty_folder_by_keyboard():
    async with opened(size=SMALL) as user:
        await user.press("f3", "t")
        await user.leave_dialog(*"notes", "enter")
        await user.leave_dialog(*"reads back", "enter")
        await user.leave_dialog("enter")
        await user.sees("add_note")
        await user.choose("add_note")
        await user.press(*"Milk", "pagedown", "pagedown", *"id", "enter", "escape", "a")
        await user.choose("get_note")
        await user.press("{", "{", "tab", "pagedown")
        await user.press(*"title", "tab", "tab", *"Milk", "tab")
        await user.press(*"id", "tab", "tab", "{", "{", "tab", "tab")
        await user.press(*"tags", "tab", *"len", "tab", "0", "escape", "a")
        await user.choose("set up")
        await user.choose("list_notes")
        await user.press("escape", "a")
        await user.choose("clean up")
        await user.choose("delete_note")
        await user.press("{", "{", "enter", "ctrl+s")
        await user.sees("Saved notes.yaml")
    assert_it_was_built_and_passes()


@asynchronous
async def test_a_test_is_built_from_an_empty_folder_by_mouse():
    async def pick(words):
        dialog = await user.dialog()
        await user.click(words)
        await user.until(lambda: user.app.screen is not dialog)

    async with opened(size=SMALL) as user:
        await user.click("F3")
        await user.click("+ test")
        for words in ("notes", "reads back"):
            await user.dialog()
            await user.type(words)
            await pick("OK")
        await pick("Connect to demo")
        await pick("add_note")
        await user.type("Milk")
        await user.click("Captures")
        await user.click("+ capture")
        await user.click("$.id")
        await user.click("+ step")
        await pick("get_note")
        await user.type("{{")
        await user.click("note_id  ", index=-1)
        assert await user.run_here() == ["passed", "passed"]
        await user.click("Checks")
        for path in ("$.title", "$.id", "$.tags"):
            await user.click("+ check")
            await user.click(path)
        await user.click("equals", index=2)
        await user.type("len")
        await user.click("length")
        for action, tool in (("Add set-up", "list_notes"), ("Add clean-up", "delete_note")):
            await user.click("+ test  ⋯", shift=8)
            await pick(action)
            await pick(tool)
        await user.type("{{")
        await user.click("note_id  ")
        await user.click("[ Save ]")
        await user.sees("Saved notes.yaml")
    assert_it_was_built_and_passes()


def forty_files():
    """The others call no server, which keeps the run short."""
    for number in range(39):
        collection("steps: [{set: {n: '1'}}]", name=f"area{number % 4}/file{number}.yaml")
    text = """
        tests:
          - name: fine
            steps: [{tool: echo}]
          - name: the title reads back
            steps:
              - {tool: echo, args: {title: new}, capture: {title: $.title}}
              - tool: echo
                args: {title: "{{title}}", n: 1}
                expect:
                  - {path: $.n, equals: 1}
                  - {path: $.title, equals: old}  # the title
    """
    return collection(text, name="area2/red.yaml")


@asynchronous
async def test_four_keys_lead_from_a_red_run_to_a_saved_green_one():
    path = forty_files()
    before = path.read_text()
    async with opened(run=[Path.cwd()], size=SMALL) as user:
        await user.sees("FAILED")
        assert await user.run_here("enter", "ctrl+a", "ctrl+r") == ["passed", "passed"]
        await user.press("ctrl+s")
        await user.sees("Saved area2/red.yaml")
    assert path.read_text() == before.replace("equals: old", "equals: new")


@asynchronous
async def test_four_clicks_lead_from_a_red_run_to_a_saved_green_one():
    path = forty_files()
    before = path.read_text()
    async with opened(run=[Path.cwd()], size=SMALL) as user:
        await user.sees("FAILED")
        await user.click("Enter Edit")
        await user.click('got "new"')
        assert await user.run_here() == ["passed", "passed"]
        await user.click("[ Save ]")
        await user.sees("Saved area2/red.yaml")
    assert path.read_text() == before.replace("equals: old", "equals: new")


def two_files():
    collection("name: Other\nsteps:\n  - tool: echo", name="other.yaml")
    text = """
        steps:
          - {name: greet, tool: echo, args: {who: Ada}}
          - {name: await, tool: echo, args: {state: done}}
          # It belongs elsewhere.
          - {name: stray, tool: count}
    """
    return collection(text)


def assert_they_were_rearranged_and_pass():
    assert saved("test.yaml")["steps"] == [
        {"name": "greet", "tool": "echo", "args": {"who": "{{item}}"}, "loop": ["Ada", "Bo"]},
        {"name": "await", "tool": "echo", "args": {"state": "done"}, "retry": {"until": "output.state == 'done'"}},
    ]
    assert "  - tool: echo\n\n  # It belongs elsewhere.\n  - {name: stray," in Path("other.yaml").read_text()
    assert workbench("run", "--headless", ".").returncode == 0


@asynchronous
async def test_a_loop_polling_and_a_move_to_another_file_by_keyboard():
    async with opened(file=two_files(), size=SMALL) as user:
        await user.press("down", "a")
        await user.choose("loop")
        await user.press(*"Ada, Bo", "pageup", "pageup", "pageup", "{", "{", "tab", "escape", "down", "a")
        await user.choose("poll")
        await user.press(*"output.state == 'done'", "escape", "down", "X", "home", "p", "ctrl+s")
        await user.sees("Saved other.yaml, test.yaml")
    assert_they_were_rearranged_and_pass()


@asynchronous
async def test_a_loop_polling_and_a_move_to_another_file_by_mouse():
    async with opened(file=two_files(), size=SMALL) as user:
        await user.click("greet")
        await user.click("Flow")
        await user.click("Repeat for")
        await user.type("Ada, Bo")
        await user.click("Arguments")
        await user.type("{{")
        await user.click("item  ")
        await user.click("· await")
        await user.sees("─ await")
        await user.click("Flow")
        await user.click("Retry until")
        await user.type("output.state == 'done'")
        await user.click("· stray", button=3)
        await user.dialog()
        await user.click("Move it to another")
        await user.click("other.yaml")
        await user.click("[ Save ]")
        await user.sees("Saved other.yaml, test.yaml")
    assert_they_were_rearranged_and_pass()


GREETING = "vars: {who: Ada}\nsteps: [{tool: echo, args: {who: '{{who}}'}}]"


def assert_it_ran_in_the_new_environment(user):
    assert saved("test.yaml")["environments"] == {"staging": {"who": "Bo"}}
    assert user.edit.report.steps[0].request.args == {"who": "Bo"}
    assert "env staging" in user.screen


@asynchronous
async def test_an_environment_is_added_and_used_by_keyboard():
    async with opened(file=collection(GREETING), size=SMALL) as user:
        await user.press("enter", "down", *"staging", "enter", *"Bo", "up", "enter")
        await user.run_here("ctrl+r")
        await user.press("ctrl+s")
        await user.sees("Saved test.yaml")
        assert_it_ran_in_the_new_environment(user)


@asynchronous
async def test_an_environment_is_added_and_used_by_mouse():
    async with opened(file=collection(GREETING), size=SMALL) as user:
        await user.click("+ environment")
        await user.type("staging")
        await user.click("who")
        await user.click("Ada", index=1)
        await user.type("Bo")
        await user.click("○ use")
        await user.run_here()
        await user.click("[ Save ]")
        await user.sees("Saved test.yaml")
        assert_it_ran_in_the_new_environment(user)
