"""The step editor and the run view."""

import json
import sys
from pathlib import Path

import pytest
from support import SERVERS, calls, collection, scripted, survivors, workbench, write
from support.driving import asynchronous, opened

from mcp_workbench.collection.format.step_keys import ACTIONS
from mcp_workbench.workspace.outline import NEW_STEPS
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


@asynchronous
async def test_changing_one_value_changes_one_line():
    path = collection(TEXT)
    path.write_bytes(before := path.read_bytes().replace(b"\n", b"\r\n"))
    async with opened(file=path) as user:
        await user.press("down", "enter")
        await user.focus("word")
        await user.type("{{w")
        await user.sees("→ who")
        await user.press("right")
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
        await user.fill("sleep", "5ms")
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
        await user.fill("sleep", "1ms")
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
async def test_every_key_of_every_action_is_offered_and_variables_are_edited_too():
    collection(f"steps: {json.dumps(list(NEW_STEPS.values()))}")
    async with opened(file="test.yaml") as user:
        for index, (kind, action) in enumerate(ACTIONS.items()):
            await user.select_step(index)
            in_tree = {"block", "rescue", "always", "parallel"}
            assert {kind, *action.companions, "when", "loop"} - in_tree <= user.edit.editor.form.root.members.keys()
            assert user.edit.editor.form.value() == {
                key: value for key, value in NEW_STEPS[kind].items() if key not in in_tree
            }
        await user.select_step()
        user.edit.editor.form.query(".adder").last().focus()
        await user.press("enter")
        await user.choose("vars")
        await user.until(lambda: user.view("vars"))
        await user.focus("vars")
        await user.press("ctrl+n")
        await user.until(lambda: user.app.focused is not None and user.app.focused.has_class("key"))
        await user.press("n", "tab", "x", "escape")
        assert document(user).data["vars"] == {"n": "x"}


@asynchronous
async def test_multi_line_text_with_braces_reads_back_and_a_broken_file_stays_listed():
    write("broken.yaml", "server: demo\nsteps:\n\t- tool: x")
    async with opened(file=collection(TEXT)) as user:
        await user.press("down", "enter")
        await user.focus("word")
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
        await user.press("down", "down", "enter")
        await user.fill("name", "renamed")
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
        await user.fill("api_key", "hunter2-XYZZY")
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


RUNNABLE = """
    steps:
      - {id: make, tool: echo, args: {n: 1}, capture: {n: $.n}}
      - {id: other, tool: echo}
      - {id: wrong, tool: echo, args: {n: "{{n}}"}, expect: {path: $.n, equals: 2}}
      - {id: last, tool: echo}
"""


@asynchronous
async def test_running_all_the_failed_ones_one_step_and_up_to_a_step():
    async with opened(file=collection(RUNNABLE), size=(80, 24)) as user:
        assert await user.run("f5") == ["passed", "passed", "failed", "passed"]
        await user.sees("expected $.n to equal 2, but it is 1")
        assert await user.run("f") == ["passed", "skipped", "failed", "skipped"]
        assert await user.run("u") == ["passed", "passed", "failed", "skipped"]
        await user.press("enter")
        await user.until(lambda: user.app.view == "edit")
        await user.fill("equals", "1")
        assert await user.run("ctrl+r") == ["passed", "skipped", "passed", "skipped"]
        assert "equals: 2" in Path("test.yaml").read_text()
        await user.press("h")
        await user.choose("3 passed, 1 failed")
        await user.sees("past run")
        await user.sees("expected $.n to equal 2")


@asynchronous
async def test_streams_have_lanes_and_stopping_runs_the_clean_up():
    text = """
        steps:
          - block:
              - parallel:
                  - {id: quick, steps: [{tool: echo, loop: [1, 2]}]}
                  - {id: slow, steps: [{tool: wait, args: {seconds: 0.05, steps: 2000}}, {tool: echo}]}
            always: [{tool: count}]
    """
    path = collection(text, scripted("--log", "log.jsonl"))
    async with opened(run=[path]) as user:
        await user.until(lambda: "2/2" in user.screen and "%" in user.screen)
        lanes = [line for line in user.screen.splitlines() if " stream " in line]
        assert ("2/2" in lanes[0], "0/2" in lanes[1]) == (True, True)
        assert await user.run("escape") == ["passed", "passed", "error", "skipped", "passed"]
        await user.sees("STOPPED")
    assert (calls()[-1]["name"], survivors()) == ("count", [])


@asynchronous
async def test_one_key_accepts_a_changed_snapshot():
    text = "steps: [{id: s, tool: echo, args: {n: %d}, snapshot: true}]"
    workbench("run", "-u", collection(text % 1))
    async with opened(file=collection(text % 2)) as user:
        assert await user.run("f5") == ["failed"]
        await user.sees("+ $.n: 2")
        assert await user.run("a") == ["passed"]
    assert workbench("run", "test.yaml").returncode == 0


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
async def test_watch_runs_again_when_the_servers_source_changes():
    for helper in SERVERS.glob("scripted_*.py"):
        write(helper.name, helper.read_text())
    source = write("server.py", (SERVERS / "scripted.py").read_text())
    path = collection(
        "steps: [{tool: wait, args: {seconds: 0}, expect: {equals: mended}}]",
        {"command": sys.executable, "args": ["server.py", "--log", "log.jsonl"]},
    )
    async with opened(file=path) as user:
        await user.press("f2", "home", "enter")
        await user.connected()
        explored = user.explore.servers.server.connection
        await user.press("f8")
        assert await user.run("f5") == ["failed"]
        source.write_text(source.read_text().replace('text("done")', 'text("mended")'))
        await user.sees("PASSED")
        await user.until(lambda: user.explore.servers.server.connection not in (None, explored))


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
