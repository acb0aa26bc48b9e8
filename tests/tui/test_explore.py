"""From a server to a test, as a user would go."""

import base64
import json
import shlex
from pathlib import Path

import pytest
from support import calls, collection, logged, node_server, scripted, scripted_line, survivors, workbench, write
from support.driving import asynchronous, exploring, opened

from mcp_workbench.servers.saved import saved_servers
from mcp_workbench.tui.actions import ACTIONS, scope_of
from mcp_workbench.tui.dialogs.questions import QuestionDialog
from mcp_workbench.workspace.live_server import State
from mcp_workbench.yamlio.editor import data_of


def saved():
    return data_of(Path("tests.mcp.yaml").read_text())


def last_steps():
    return [test["steps"][-1] for test in saved()["tests"]]


async def send_json(user, tool, arguments):
    await user.open(tool)
    if user.explore.request.form.raw is None:
        await user.press("ctrl+j")
    user.explore.request.form.raw.text = json.dumps(arguments)
    return await user.send()


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
@asynchronous
async def test_from_an_empty_folder_to_a_passing_collection_on_the_demo(size):
    async with opened(size=size) as user:
        await user.sees("Enter connects")
        await user.press("enter")
        await user.connected()
        await user.press("slash", "a", "d", "n", "t", "enter")
        await user.until(lambda: user.view("title") and user.app.focused is user.view("title").control)
        await user.type("Milk")
        assert (await user.send()).request.args == {"title": "Milk"}
        await user.press("ctrl+l", "v", "down", "c")
        await user.save_step()
        await user.open("get_note")
        await user.type("{{no")
        await user.sees("→ note_id")
        await user.press("right")
        assert (await user.send()).reply.output["title"] == "Milk"
        await user.save_step()
        assert "F1 Help" in user.screen.splitlines()[-1]
    assert [test["name"] for test in saved()["tests"]] == ["add_note", "get_note"]
    first, second = saved()["tests"][1]["steps"]
    assert (first["capture"], first["expect"][0]) == ({"note_id": "$.id"}, {"path": "$.title", "equals": "Milk"})
    assert second["args"] == {"id": "{{note_id}}"}
    checks = {check.pop("path"): check for check in second["expect"]}
    assert checks["$.id"] == {"equals": "{{note_id}}"}
    assert list(checks["$.created_at"]) == ["matches"]
    result = workbench("run", "--headless", "tests.mcp.yaml")
    assert (result.returncode, "2 passed" in result.stdout) == (0, True), result.all


@asynchronous
async def test_from_an_empty_folder_to_a_passing_collection_on_server_memory():
    line = "MEMORY_FILE_PATH={{$tmp}}/memory.jsonl " + shlex.join(node_server("memory"))
    async with opened() as user:
        await user.press("a")
        await user.dialog()
        await user.paste(line)
        await user.sees("MEMORY_FILE")
        await user.leave_dialog("ctrl+s")
        await user.connected()
        await user.open("create_entities")
        await user.press("ctrl+n")
        await user.fill("name", "Ada")
        await user.fill("entityType", "person")
        assert (await user.send()).request.args == {
            "entities": [{"name": "Ada", "entityType": "person", "observations": []}]
        }
        await user.point_at("entities", 0, "entityType")
        await user.press("c", "up", "v")
        await user.open("search_nodes")
        await user.type("Ada")
        await user.send()
        await user.press("ctrl+s")
        await user.sees("query = {{entity_name}}, from $.entities[0].name")
        await user.leave_dialog("enter")
        await user.sees("Saved to")
    assert [(step["tool"], step.get("capture")) for step in saved()["tests"][0]["steps"]] == [
        ("create_entities", {"entity_name": "$.entities[0].name"}),
        ("search_nodes", None),
    ]
    result = workbench("run", "--headless", "tests.mcp.yaml")
    assert (result.returncode, "1 passed" in result.stdout) == (0, True), result.all


@asynchronous
async def test_questions_are_answered_through_dialogs_and_saved_with_the_step():
    async with opened("demo") as user:
        await user.connected()
        await user.open("summarize_note")
        await user.press("1", "ctrl+r")
        await user.dialog(QuestionDialog)
        await user.type("Hi")
        await user.leave_dialog("ctrl+r")
        assert (await user.answered(None)).reply.output["summary"] == "Hi"
        await user.save_step()
        await user.open("clear_notes")
        before = user.explore.result.call
        await user.press("ctrl+r")
        await user.sees("Delete every note in the notebook?")
        await user.focus("confirm")
        await user.leave_dialog("space", "ctrl+r")
        assert (await user.answered(before)).reply.output == {"deleted": 2}
        await user.save_step()
        assert await user.run("f5") == ["passed", "passed"]
    assert [step["answers"] for step in last_steps()] == [
        {"sampling": "Hi"},
        {"elicitation": {"action": "accept", "content": {"confirm": True}}},
    ]


@asynchronous
async def test_prompts_and_templates_use_the_servers_completions():
    async with opened("demo") as user:
        await user.connected()
        await user.open("review_note")
        await user.sees("→ 1, 2")
        await user.press("2", "tab", "f", "o")
        await user.sees("→ formal")
        await user.press("right")
        assert (await user.send()).request.args == {"id": "2", "tone": "formal"}
        await user.open("notes://note/{id}")
        await user.press("1")
        assert (await user.send()).request.target == "notes://note/1"
        await user.sees("Change anything.")
        assert "**" not in user.screen


@asynchronous
async def test_opening_a_folder_offers_what_is_configured_and_starts_nothing():
    write(Path.home() / ".cursor/mcp.json", json.dumps({"mcpServers": {"from-cursor": scripted("--log", "log.jsonl")}}))
    write(
        "own.yaml", f"server: {json.dumps(scripted('--log', 'log.jsonl', '--page-size', 5))}\nsteps: [{{tool: echo}}]"
    )
    async with opened() as user:
        await user.until(
            lambda: [server.name for server in user.app.workspace.servers] == ["from-cursor", "own", "demo"]
        )
        await user.press("f3", "down", "f4", "f2")
        assert logged() == []
        await user.press("enter")
        await user.connected()
        await user.press("escape", "down", "enter")
        await user.connected()
        assert len(survivors()) == 2
        await user.press("escape", "d")
        await user.until(lambda: len(survivors()) == 1)
    assert survivors() == []


@asynchronous
async def test_a_failure_is_diagnosed_in_place_and_a_crash_can_be_restarted():
    async with opened("sh -c 'echo need [KEY] >&2; exit 3'") as user:
        await user.sees("the server exited with code 3")
        assert "│ need [KEY]" in user.screen
    async with exploring() as user:
        assert (await send_json(user, "crash", {"code": 7})).status == "error"
        await user.sees("exited with code 7")
        await user.until(lambda: user.explore.servers.server.state is State.FAILED)
        await user.press("escape", "enter")
        await user.connected()
        assert (await send_json(user, "echo", {"n": 1})).reply.output == {"n": 1}


@asynchronous
async def test_a_server_is_added_through_the_form_and_edited(http_server):
    url = http_server("--require-header", "Authorization", "Bearer s3cret-token")
    async with opened() as user:
        await user.press("a")
        await user.focus("")
        await user.press("right")
        await user.fill("url", url)
        await user.focus("auth")
        await user.press("enter")
        await user.fill("token", "wrong-token")
        await user.leave_dialog("ctrl+s")
        await user.sees("HTTP 401")
        await user.press("e")
        await user.fill("token", "s3cret-token")
        assert "s3cret" not in user.screen
        await user.leave_dialog("ctrl+s")
        await user.connected()
        await user.open("env")
        await user.send()
        await user.press("ctrl+g")
        assert "s3cret" not in user.screen
        await user.press("ctrl+g")
        await user.save_step()
        assert await user.run("f5") == ["passed"]
    assert saved_servers()["local"].entry["server"] == {"url": url, "auth": {"type": "bearer", "token": "s3cret-token"}}
    assert saved()["server"]["auth"]["token"] == "{{env.MCP_TOKEN}}"
    assert "s3cret" not in Path("tests.mcp.yaml").read_text()


@asynchronous
async def test_pasted_json_of_several_lines_adds_every_server():
    async with opened() as user:
        await user.press("a")
        await user.dialog()
        await user.paste(
            json.dumps({"mcpServers": {"one": scripted(), "two": {"url": "http://127.0.0.1:1/mcp"}}}, indent=2)
        )
        await user.sees("These are saved too: two")
        await user.leave_dialog("ctrl+s")
        await user.connected()
    assert list(saved_servers()) == ["one", "two"]


@asynchronous
async def test_progress_cancel_list_changes_traffic_and_earlier_calls():
    async with exploring("--banner", "hello there\\n") as user:
        await send_json(user, "grow", {"name": "fresh", "announce": True, "stderr": "a remark", "log": "a log line"})
        await user.until(lambda: "fresh" in [item.name for item in user.explore.browser.items])
        await user.open("wait")
        await user.press("ctrl+j")
        user.explore.request.form.raw.text = '{"seconds": 0.05, "steps": 2000}'
        before = user.explore.result.call
        await user.press("ctrl+r")
        await user.sees("%")
        await user.press("escape")
        await user.answered(before)
        await user.until(lambda: any(entry.get("method") == "notifications/cancelled" for entry in logged()))
        await user.press("f9")
        await user.choose("grow")
        await user.sees("Result of grow")
        assert user.explore.request.form.value()["name"] == "fresh"
        await user.press("ctrl+g", "ctrl+o", "home")
        for words in ("stray stdout hello there", "stderr a remark", "log info a log line", "← tools/list"):
            await user.sees(words)


@asynchronous
async def test_a_result_can_be_searched_copied_and_saved():
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"not really").decode()}
    result = {
        "content": [image],
        "structuredContent": {"rows": [{"a key": number} for number in range(300)], "zip": "01230"},
    }
    async with exploring() as user:
        await send_json(user, "reply", {"result": result})
        await user.press("ctrl+l", "slash", "2", "9", "9", "enter")
        await user.sees("match 1 of 1")
        await user.press("p")
        assert user.app.clipboard == "$.rows[299]['a key']"
        await user.press("left", "y")
        assert json.loads(user.app.clipboard) == {"a key": 299}
        await user.press("w")
        await user.leave_dialog("enter")
        await user.until(Path("result.png").exists)
        assert Path("result.png").read_bytes() == b"not really"
        await send_json(user, "typed", {"count": 5, "zip": "01230", "other": "a 'b'"})
        await user.press("ctrl+l", "Y")
        command = shlex.split(user.app.clipboard)
    assert json.loads(workbench(*command[1:]).stdout) == {"count": 5, "zip": "01230", "other": "a 'b'"}


@asynchronous
async def test_the_mouse_alone_makes_a_call():
    async with exploring() as user:
        await user.click("○ env", times=2)
        await user.until(lambda: user.explore.request.has_focus_within)
        await user.click("^R Send")
        await user.answered(None)
        await user.click("Raw")
        await user.sees("structuredContent")
        await user.click("F3 Edit")
        await user.sees("No collections here yet")


@asynchronous
async def test_keys_typed_all_at_once_land_where_they_were_aimed():
    async with exploring() as user:
        await user.press(*"/typed", "enter", *"01230", "tab", "7", "ctrl+r")
        await user.answered(None)
        assert [(call["name"], call["arguments"]) for call in calls()] == [("typed", {"zip": "01230", "count": 7})]
        await user.press(
            "ctrl+l", *"/zip", "enter", "ctrl+s", *"fast", "enter", "f3", "a", *"sleep", "enter", *"2ms", "ctrl+s"
        )
        await user.sees("Saved tests.mcp.yaml")
        assert user.app.clipboard == ""
    (test,) = saved()["tests"]
    assert test["name"] == "fast"
    assert [step.get("tool", step.get("sleep")) for step in test["steps"]] == ["typed", "2ms"]


@asynchronous
async def test_secrets_get_names_of_their_own_and_stay_out_of_drafts_and_history():
    for word in ("first-XYZZY", "other-XYZZY"):
        async with exploring() as user:
            await send_json(user, "echo", {"password": word})
            await user.save_step()
    async with exploring() as user:
        await send_json(user, "reply", {"text": '{"token": "issued-123"}'})
        await user.press("ctrl+l", "v")
        await user.save_step()
    assert [step["args"].get("password") for step in last_steps()] == [
        "{{env.PASSWORD}}",
        "{{env.PASSWORD_2}}",
        None,
    ]
    assert saved()["secrets"] == ["token"]
    assert "XYZZY" not in Path("tests.mcp.yaml").read_text() + Path("../stored/data/drafts.json").read_text()


@asynchronous
async def test_saving_leaves_out_a_dropped_check_and_names_the_calls_that_a_run_will_lack():
    async with exploring() as user:
        await send_json(user, "count", {})
        await user.open("echo")
        await user.press("ctrl+s")
        await user.sees("echo has not been sent")
        await send_json(user, "echo", {"a": 1, "b": 2})
        await user.press("ctrl+l", "c", "c", "ctrl+s")
        await user.sees("a run will not do it first: count")
        await user.leave_dialog("enter")
        await user.sees("Saved to")
    assert last_steps()[0]["expect"] == [{"path": "$.b", "equals": 2}]


HOSTILE = "see [/tmp] and [b [@click=app.quit]x[/] \x1b]0;title\x07 \x9b31m &#27;[31m <path>"


@asynchronous
async def test_server_text_is_never_markup_or_an_escape_code():
    member = {"type": "string", "description": HOSTILE, "default": HOSTILE}
    schema = {"type": "object", "properties": {HOSTILE: member, "pick": {"enum": [HOSTILE, "b", "c"]}}}
    write(
        "lists.json",
        json.dumps({"tools": [{"name": "echo", "description": HOSTILE, "inputSchema": schema}, {"name": HOSTILE}, 7]}),
    )
    async with exploring("--lists", "lists.json") as user:
        screens = []
        await user.open("echo")
        await user.press("tab", "enter")
        screens.append(user.screen)
        await user.leave_dialog("enter")
        await user.send()
        for keys in (
            ["ctrl+j"],
            ["ctrl+l", "c"],
            ["t"],
            ["t"],
            ["ctrl+g"],
            ["enter"],
            ["escape", "ctrl+g"],
            ["ctrl+s"],
            ["enter"],
            ["f3"],
        ):
            await user.press(*keys)
            await user.pilot.pause()
            screens.append(user.screen)
        assert await user.run("f5") == ["passed"]
        screens.append(user.screen)
    assert all("[/tmp]" in screen for screen in screens[:8])
    assert "<path>" in screens[1]
    assert not any(character in screen for screen in screens for character in "\x1b\x07\x9b")


@asynchronous
async def test_thousands_of_tools_and_megabytes_of_result_cost_no_widgets():
    tools = [{"name": f"tool_{number}", "inputSchema": {"type": "object"}} for number in range(5000)]
    write("lists.json", json.dumps({"tools": [*tools, {"name": "big", "inputSchema": {"type": "object"}}]}))
    async with exploring("--lists", "lists.json") as user:
        await user.press("end")
        await send_json(user, "big", {"rows": 50_000})
        await user.press("ctrl+l", "right", "end")
        await user.sees("[49999]")
        await user.press("t")
        await user.sees('"rows": [')
        assert len(user.app.screen.query("*")) < 100


@asynchronous
async def test_every_action_has_its_method_and_help_palette_and_theme_work():
    write(Path("../stored/config/themes/mine.yaml"), 'primary: "#ff0000"')
    write(Path("../stored/config/themes/wrong.yaml"), "primary: reddish")
    async with opened(scripted_line()) as user:
        await user.sees("'reddish'")  # Where the rest wraps depends on the length of the path.
        assert ["'reddish' is not a colour" in toast.message for toast in user.app._notifications] == [True]
        await user.connected()
        await user.press("f3", "f4", "f6", "f2")
        await user.open("typed")
        nodes = {scope_of(node): node for node in (user.app, *user.app.screen.query("*"))}
        assert [
            action for action in ACTIONS if not hasattr(nodes[action.scope], f"action_{action.name.partition('(')[0]}")
        ] == []
        await user.press("f1")
        await user.sees("Leave out, null, empty")
        await user.leave_dialog("escape")
        await user.press("ctrl+p")
        await user.choose("choose a theme")
        await user.choose("mine")
    async with opened() as user:
        assert user.app.theme == "mine"
        assert {"dark", "light", "high-contrast", "ember"} <= user.app.available_themes.keys()


@asynchronous
async def test_a_tilde_that_names_no_user_is_part_of_the_files_name():
    async with exploring() as user:
        await user.open("echo")
        await user.send()
        await user.press("ctrl+s")
        (await user.dialog()).query("Input").first().value = "~tests.yaml"
        await user.leave_dialog("enter")
        await user.sees("Saved to ~tests.yaml")


@asynchronous
async def test_a_variable_that_is_copied_to_another_file_stays_secret():
    path = collection("vars: {pin: open-sesame}\nsecrets: [pin]\nsteps: []", scripted(env={"P": "{{pin}}"}))
    async with opened(file=path) as user:
        await user.press("f2", "home", "enter")
        await user.connected()
        await user.open("echo")
        await user.send()
        await user.press("ctrl+s")
        (await user.dialog()).query("Input").first().value = "other.yaml"
        await user.leave_dialog("enter")
        await user.sees("Saved to other.yaml")
    assert json.loads(workbench("call", "other.yaml", "env").stdout)["env"]["P"] == "***"
