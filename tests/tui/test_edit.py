"""The Edit view, through its keys and the mouse."""

import json
import sys
from pathlib import Path

import pytest
from support import calls, collection, scripted, survivors, workbench, write
from support.driving import asynchronous, exploring, opened

from mcp_workbench.yamlio.editor import data_of

pytestmark = pytest.mark.slow

TEXT = """\
# why
x-common: &a {n: 1}
vars: {who: Ada}
steps:
  # first
  - id: one
    tool: echo   # the tool
    args: {word: 'old', shared: *a}

  # second
  - name: two
    tool: echo
"""


def document(user):
    return user.app.workspace.document(Path("test.yaml"))


@pytest.mark.parametrize("accepting", ["tab", "enter", "right"])
@asynchronous
async def test_changing_one_value_changes_one_line(accepting):
    path = collection(TEXT)
    path.write_bytes(before := path.read_bytes().replace(b"\n", b"\r\n"))
    async with opened(file=path) as user:
        await user.press("down", "enter")
        await user.type("{{w")
        await user.sees('who   "Ada"')
        await user.press(accepting)
        assert user.edit.editor.has_focus_within
        await user.sees("word: '{{who}}'")
        assert path.read_bytes() == before
        await user.press("ctrl+s")
        await user.sees("Saved test.yaml")
    assert path.read_bytes() == before.replace(b"'old'", b"'{{who}}'")


@asynchronous
async def test_steps_are_added_duplicated_moved_nested_deleted_and_undone():
    original = collection(TEXT).read_text()
    async with opened(file="test.yaml") as user:
        await user.press("down", "J")
        assert "# second\n  - name: two\n    tool: echo\n\n  # first\n  - id: one" in document(user).text
        await user.press("d", "greater_than_sign", "up", "up", "x")
        assert document(user).data["steps"][1] == {
            "block": [{"id": "one_2", "tool": "echo", "args": {"word": "old", "shared": {"n": 1}}}]
        }
        await user.select_step(1, "block", 0)
        await user.press("less_than_sign", "a")
        await user.choose("sleep")
        await user.type("5ms")
        await user.press("escape")
        assert [step.get("id", step.get("sleep")) for step in document(user).data["steps"]] == [None, "one_2", "5ms"]
        await user.press(*"u" * 7)
        assert document(user).text == original


@asynchronous
async def test_streams_and_clean_up_are_edited_in_the_tree():
    collection("steps:\n  - parallel: [{id: a, steps: [{id: s, tool: echo}]}]\n  - block: [{tool: echo}]")
    async with opened(file="test.yaml") as user:
        await user.select_step(0, "parallel", 0)
        await user.press("d")
        await user.select_step(1, "always")
        await user.press("a")
        await user.choose("sleep")
        await user.type("1ms")
        await user.press("escape")
        assert document(user).data["steps"] == [
            {
                "parallel": [
                    {"id": "a", "steps": [{"id": "s", "tool": "echo"}]},
                    {"id": "a_2", "steps": [{"id": "s_2", "tool": "echo"}]},
                ]
            },
            {"block": [{"tool": "echo"}], "always": [{"sleep": "1ms"}]},
        ]
        assert await user.run("f5") == ["passed"] * 4


@asynchronous
async def test_multi_line_text_with_braces_reads_back_and_a_broken_file_stays_listed():
    write("broken.yaml", "server: demo\nsteps:\n\t- tool: x")
    async with opened(file=collection(TEXT)) as user:
        await user.press("down", "enter")
        await user.press("ctrl+u")
        await user.paste('{"a": {\n  "b": 1}}\n# no comment')
        await user.until(lambda: "no comment" in document(user).text)
        await user.press("ctrl+s")
        await user.sees("Saved test.yaml")
    async with opened() as user:
        await user.press("f3")
        await user.sees("✗ broken")
        await user.sees("line 3: this line is indented with a tab")
        assert document(user).data["steps"][0]["args"]["word"].endswith('{"a": {\n  "b": 1}}\n# no comment')


@asynchronous
async def test_escape_keeps_an_edit_and_quitting_asks():
    async with opened(file=collection(TEXT)) as user:
        await user.press("down", "down", "r")
        await user.type("renamed")
        await user.press("escape", "up", "f2", "ctrl+q")
        await user.confirm("Stay")
        assert "name: two" in Path("test.yaml").read_text()
        await user.press("f3", "enter", "ctrl+j", "x", "ctrl+q")
        await user.confirm("Drop it")
        await user.dialog()
        await user.press("enter")
    assert "name: renamed" in Path("test.yaml").read_text()


@asynchronous
async def test_a_change_on_disk_is_followed_and_never_overwritten_silently():
    path = collection(TEXT)
    async with opened(file=path) as user:
        path.write_text(path.read_text().replace("name: two", "name: from outside"))
        await user.until(lambda: "from outside" in document(user).text)
        await user.press("down", "x")
        path.write_text(theirs := path.read_text() + "# theirs\n")
        await user.sees("changed on disk")
        await user.press("ctrl+s")
        await user.confirm("Decide later")
        assert path.read_text() == theirs
        path.unlink()
        await user.press("ctrl+s")
        await user.sees("was deleted on disk")
        await user.confirm("Write mine")
        await user.until(path.exists)
        assert len(data_of(path.read_text())["steps"]) == 1
        path.unlink()
        await user.sees("No collections here yet")


@asynchronous
async def test_a_literal_secret_is_offered_as_an_environment_variable():
    async with opened(file=collection("steps: [{tool: echo, args: {api_key: x}}]")) as user:
        await user.press("down", "enter")
        await user.paste("hunter2-XYZZY")
        await user.press("ctrl+s")
        await user.confirm("Use the environment")
        await user.sees("Saved test.yaml")
        assert await user.run("f5") == ["passed"]
        await user.press("down")
        assert "XYZZY" not in user.screen
    assert data_of(Path("test.yaml").read_text())["steps"][0]["args"] == {"api_key": "{{env.API_KEY}}"}


@asynchronous
async def test_the_editor_opens_at_the_steps_line(monkeypatch):
    write("editor.py", "import sys; open(sys.argv[2], 'a').write(f'# opened at {sys.argv[1]}\\n')")
    monkeypatch.setenv("EDITOR", f"{sys.executable} editor.py")
    async with opened(file=collection(TEXT)) as user:
        await user.press("down", "down", "e")
        await user.sees("# opened at +11")


@asynchronous
async def test_a_foreign_file_is_read_only_runs_and_converts():
    original = collection("version: 1\nsteps: [{id: a, type: tool_call, tool: echo, input: {n: 1}}]").read_text()
    async with opened(file="test.yaml") as user:
        await user.sees("This is an Orchestra file")
        assert await user.run("f5") == ["passed"]
        await user.press("f3", "a")
        await user.sees("which is not edited")
        await user.press("enter")
        await user.leave_dialog("enter")
        await user.sees("Converted to test.mcp.yaml")
    assert (Path("test.yaml").read_text(), workbench("run", "test.mcp.yaml").returncode) == (original, 0)


@asynchronous
async def test_a_rondo_converted_into_another_folder_still_finds_its_motif():
    write("part.yaml", "rondo: [{tool: echo}]")
    path = collection("rondo: [{motif: part.yaml}]")
    async with opened(file=path) as user:
        await user.press("enter")
        (await user.dialog()).query_one("Input").value = "native/test.yaml"
        await user.leave_dialog("enter")
        await user.sees("Converted to native/test.yaml")
    assert workbench("run", "native/test.yaml").returncode == 0


@asynchronous
async def test_undo_takes_back_one_change_and_says_which():
    async with opened(file=collection(TEXT)) as user:
        await user.press("down", "enter", *"new", "pageup", *"first", "down", "down", "t", "a", "g", "escape")
        await user.press("u")
        await user.sees("Undid the edit of an item of 'tags' in first")
        step = {"id": "one", "name": "first", "tool": "echo", "args": {"word": "new", "shared": {"n": 1}}}
        assert document(user).data["steps"][0] == step
        await user.press("enter", *"newer", "ctrl+z")
        await user.sees("Undid the edit of 'word'")
        assert user.sheet.line.text == "new"
        assert document(user).data["steps"][0] == step
        await user.press("ctrl+y")
        assert document(user).data["steps"][0]["args"]["word"] == "newer"


@asynchronous
async def test_a_value_that_cannot_be_written_is_never_left_behind():
    async with opened(file=collection(TEXT)) as user:
        await user.press("down", "enter", *"[a, ", "escape")
        await user.sees("this list is not finished")
        await user.click("two")
        assert user.edit.steps.current[1].address == ("steps", 0)
        await user.press("b", "]", "escape")
        assert document(user).data["steps"][0]["args"]["word"] == ["a", "b"]


@asynchronous
async def test_a_step_and_a_long_text_are_edited_in_a_larger_editor():
    async with opened(file=collection('steps: [{tool: echo, args: {poem: "a\\nb"}}]')) as user:
        await user.press("down", "enter", "ctrl+j", "x", "enter", "escape")
        assert document(user).data["steps"][0]["args"] == {"poem": "x\na\nb"}
        await user.press("up", "ctrl+j")
        user.edit.editor.area.text = '{"sleep": "1s"}'
        await user.press("ctrl+j")
        assert document(user).data["steps"] == [{"sleep": "1s"}]
        assert user.sheet.line.text == "1s"


SUITE = """
    before_each:
      - {tool: echo, args: {made: 7}, capture: {made: $.made}}
    tests:
      - name: first
        steps:
          - {tool: echo, args: {title: milk, n: "{{made}}"}, expect: [{path: $.n, equals: "{{made}}"}]}
          - {tool: count}
      - name: second
        steps: [{tool: count}]
"""


@asynchronous
async def test_a_step_runs_in_place_and_its_checks_are_judged_again_without_a_call():
    async with opened(file=collection(SUITE, scripted("--log", "log.jsonl")), size=(80, 24)) as user:
        await user.press("slash", *"first echo", "enter")
        assert user.sheet.line.text == "milk"
        assert await user.run_here("ctrl+r") == ["passed", "passed", "skipped"]
        assert user.app.view == "edit"
        await user.sees("{{made}} → 7")
        await user.press("pagedown", "8")
        await user.sees("got 7")
        await user.press("backspace", "7")
        await user.sees("✓ $.n")
    assert [call["name"] for call in calls()] == ["echo", "echo"]


@asynchronous
async def test_the_result_adds_checks_and_captures_to_the_step():
    async with opened(file=collection(SUITE)) as user:
        await user.press("slash", *"first echo", "enter")
        await user.run_here("ctrl+r")
        await user.press("ctrl+l", "c", "v", "down", "e")
        await user.leave_dialog("9", "enter")
        await user.sees("got 7")
        step = document(user).data["tests"][0]["steps"][0]
        assert step["expect"] == [{"path": "$.n", "equals": 9}, {"path": "$.title", "equals": "milk"}]
        assert step["capture"] == {"title": "$.title"}


@asynchronous
async def test_escape_stops_a_run_in_place_and_its_clean_up_runs():
    text = "after_each: [{tool: count}]\ntests: [{name: slow, steps: [{tool: wait, args: {seconds: 60}}]}]"
    async with opened(file=collection(text, scripted("--log", "log.jsonl"))) as user:
        await user.press("down", "ctrl+r")
        await user.until(calls)
        await user.sees("[ Stop ]")
        assert await user.run_here("escape") == ["error", "passed"]
    assert survivors() == []


@asynchronous
async def test_an_error_of_the_file_opens_at_its_step():
    text = "steps:\n  - tool: echo\n  - tool: echo\n    timeout: soon"
    async with opened(file=collection(text)) as user:
        await user.run("f5")
        await user.press("enter")
        await user.until(lambda: user.app.view == "edit")
        assert user.edit.steps.current[1].address == ("steps", 1)
        assert "soon" in user.edit.editor.view.problem


@asynchronous
async def test_only_the_files_own_environments_are_offered_and_another_does_not_break_it():
    collection("environments: {theirs: {}}\nsteps: [{tool: echo}]", name="other.yaml")
    async with opened(file=collection("environments: {mine: {}}\nsteps: [{tool: echo}]")) as user:
        await user.sees("other.yaml")
        await user.press("ctrl+p")
        await user.choose("Choose an environment")
        await user.sees("mine")
        assert "theirs" not in user.screen
        await user.choose("mine")
        await user.sees("env mine")
        await user.press("home")
        await user.until(lambda: "env mine" not in user.screen)
        assert "broken" not in user.screen
        assert await user.run("f5") == ["passed"]


@asynchronous
async def test_the_palette_finds_a_test_and_folders_fold():
    collection(SUITE, name="deep/suite.yaml")
    collection(SUITE.replace("second", "elsewhere"), name="far/other.yaml")
    async with opened() as user:
        await user.press("f3")
        await user.sees("▸ deep/")
        await user.press("right", "right", "right")
        await user.sees("second")
        await user.press("left", "left", "left")
        await user.until(lambda: "second" not in user.screen)  # The YAML follows the cursor after a moment.
        await user.press("ctrl+p")
        await user.choose("elsewhere")
        await user.until(lambda: user.sheet and user.sheet.line.text == "elsewhere")


@asynchronous
async def test_set_up_that_is_inherited_is_not_replaced_unasked():
    collection("before_each: [{tool: count}]", name="base.yaml")
    path = collection("extends: base.yaml\ntests: [{name: t, steps: [{tool: echo}]}]", server=False)
    async with opened(file=path) as user:
        await user.sees("before each")
        await user.press("a")
        await user.choose("set up")
        await user.confirm("Add to it there")
        await user.choose("wait")
        await user.press(*"1ms", "escape", "slash", *"echo", "enter")
        assert await user.run_here("ctrl+r") == ["passed"] * 3
        assert not document(user).is_dirty


@asynchronous
async def test_a_new_block_asks_for_its_first_step():
    async with opened(file=collection("steps: [{tool: echo}]")) as user:
        await user.press("a")
        await user.choose("block")
        await user.choose("wait")
        assert document(user).data["steps"][1] == {"block": [{"sleep": "1s"}]}


@asynchronous
async def test_in_explore_too_typing_starts_an_item_and_tab_accepts_a_variable():
    tags = {"type": "object", "properties": {"tags": {"type": "array", "items": {"type": "string"}}}}
    write("lists.json", json.dumps({"tools": [{"name": "echo", "inputSchema": tags}]}))
    async with exploring("--lists", "lists.json") as user:
        await user.open("echo")
        await user.focus("tags")
        await user.press(*"ab{{$t", "tab")
        assert user.explore.request.form.value() == {"tags": ["ab{{$tmp}}"]}


@asynchronous
async def test_the_headers_list_of_environments_leads_to_adding_one():
    async with opened(file=collection(TEXT)) as user:
        await user.select_step(1)
        await user.click("env none")
        await user.click("Add one")
        await user.until(lambda: user.sheet and user.sheet.cell.name == "a new environment")
        await user.press(*"staging", "enter", *"Bo", "enter")
        assert document(user).data["environments"] == {"staging": {"who": "Bo"}}


@asynchronous
async def test_a_run_that_fails_while_one_types_leaves_the_cursor_alone():
    text = "steps: [{tool: wait, args: {seconds: 1}, expect: {is_error: true}}]"
    async with opened(file=collection(text)) as user:
        await user.press("down", "r")
        await user.run_here("ctrl+r", *"slow")
        await user.sees("Checks 1")
        await user.press(*" one", "enter")
        assert document(user).data["steps"] == [data_of(text)["steps"][0] | {"name": "slow one"}]


@asynchronous
async def test_what_is_typed_in_the_larger_editor_is_there_to_be_rescued_on_a_signal():
    async with opened(file=collection('steps: [{tool: echo, args: {body: "a\\nb"}}]')) as user:
        await user.press("down", "enter", "ctrl+j", "x")
        await user.app.finish_work()
        assert document(user).data["steps"][0]["args"] == {"body": "xa\nb"}


@asynchronous
async def test_coming_from_a_failure_marks_the_form_as_the_current_pane():
    async with opened(file=collection("steps: [{tool: echo, expect: {is_error: true}}]")) as user:
        await user.run("f5")
        await user.press("enter")
        await user.sees("Checks 1")
        assert user.edit.editor.has_class("current")
        assert not user.edit.steps.has_class("current")


@asynchronous
async def test_the_actual_value_is_accepted_from_the_tree_and_stays_text():
    text = (
        """steps: [{tool: echo, args: {a: "\\e[31m[@click=app.quit]a red value[/]"}, expect: {path: $.a, equals: x}}]"""
    )
    async with opened(file=collection(text), size=(80, 24)) as user:
        await user.run_here("down", "ctrl+r")
        await user.sees("^A accepts it.")
        await user.press("ctrl+a")
        step = document(user).data["steps"][0]
        assert step["expect"]["equals"] == step["args"]["a"]
        assert "[@click=app.quit]" in user.screen
        assert "\x1b" not in user.screen
