"""The contract view, and its marks in the browser."""

import json
import sys
from pathlib import Path

import pytest
from support import SERVERS, calls, collection, scripted, stdio, survivors, workbench, write
from support.driving import asynchronous, exploring, opened

pytestmark = pytest.mark.slow

FLAGS = ("--lists", "lists.json")


def offer(*sizes):
    size = {"enum": list(sizes), "description": "How large."}
    tools = [
        {
            "name": name,
            "description": f"Does what a tool that is called {name} does.",
            "inputSchema": {"type": "object", "properties": {"size": size} if name == "echo" else {}},
            **({"annotations": {"readOnlyHint": True}} if name == "echo" else {}),
        }
        for name in ("echo", "[b]count\x1b[2J")
    ]
    write("lists.json", json.dumps({"tools": tools}))


def row_of(user, name):
    return next(line[:34] for line in user.screen.splitlines() if f" {name}" in line[:20])


@asynchronous
async def test_locking_then_breaking_marks_the_tool_and_leads_to_the_step():
    offer("s", "m")
    collection("steps:\n  - sleep: 1ms\n  - tool: echo\n    args: {size: s}", scripted("--log", "log.jsonl", *FLAGS))
    async with exploring(*FLAGS) as user:
        await user.press("f6", "right", "right")
        await user.sees("has no lock yet")
        await user.press("l")
        await user.leave_dialog("enter")
        await user.sees("Nothing has changed since mcp.lock")
        assert workbench("lock", "test.yaml", "--check", "--out", "mcp.lock").returncode == 0
        offer("m", "l")
        await user.press("f2", "escape", "escape", "r")
        await user.until(lambda: "Δ" in user.screen)
        assert "Δ" in row_of(user, "echo")
        await user.press("f6")
        await user.sees('can no longer be "s"')
        assert "broken step test.yaml:4" in user.screen
        await user.press("enter")
        await user.until(lambda: user.app.view == "edit")
        assert user.edit.steps.current[1].address == ("steps", 1)
    assert calls() == []


@asynchronous
async def test_an_untested_tool_is_marked_and_one_key_from_its_form():
    offer("s", "m")
    async with exploring(*FLAGS, size=(80, 24)) as user:
        assert "○ echo" in user.screen
        await user.press("f6", "left", "left")
        await user.sees("Coverage 0%")
        await user.press("enter")
        await user.until(lambda: user.explore.request.has_focus_within)
        assert user.explore.request.item.name == "echo"
        await user.send()
        await user.save_step()
        await user.until(lambda: "○ echo" not in user.screen)
        assert [server.source for server in user.app.workspace.servers] == ["command line", "built in"]
        await user.press("f6", "end")
        await user.sees("○ echo  size")


@asynchronous
async def test_the_audit_the_cost_and_the_markdown_of_a_server_with_odd_names():
    offer("s", "m")
    async with exploring(*FLAGS, "--banner", "ready\n") as user:
        assert ("!" in row_of(user, "[b]count"), "!" in row_of(user, "echo")) == (True, False)
        await user.press("f6")
        await user.sees("missing-annotations")
        assert "stray-stdout" not in user.screen and "\x1b" not in user.screen
        await user.press("a")
        await user.sees("stray-stdout")
        await user.press("right")
        await user.sees("% of all")
        for choice in ("doc", "audit"):
            await user.press("m")
            await user.choose(choice)
            await user.leave_dialog("enter")
        await user.sees("Wrote audit.md")
        await user.press("d")
        await user.choose("file")
        await user.dialog()
        await user.paste("lists.json")
        await user.leave_dialog("enter")
        await user.sees("since lists.json")
    assert "How large." in Path("TOOLS.md").read_text()
    assert "stray-stdout" in Path("audit.md").read_text()
    assert survivors() == []


@asynchronous
async def test_a_probe_finding_opens_in_its_form_and_is_saved_as_a_test():
    async with opened(stdio([sys.executable, "-S", str(SERVERS / "buggy.py"), "--log", "log.jsonl"])) as user:
        await user.connected()
        await user.press("f6", "p")
        await user.choose("average")
        await user.sees("The probe made")
        await user.press("home", "enter")
        await user.until(lambda: user.app.view == "explore")
        assert user.explore.request.form.value() == {"values": []}
        await user.press("f6", "w")
        await user.leave_dialog("enter")
        await user.until(lambda: user.app.view == "edit")
        assert await user.run("f5") == ["failed"]
    assert ({call["name"] for call in calls()}, survivors()) == ({"average"}, [])


@asynchronous
async def test_a_tool_that_may_write_is_probed_only_after_a_yes_and_quitting_ends_the_probe():
    async with exploring() as user:
        await user.press("f6", "p")
        await user.choose("count")
        await user.confirm("Do not")
        assert user.app.contract.probes == {}
        await user.press("p")
        await user.choose("count")
        await user.confirm("Probe it")
        await user.until(calls)
    assert survivors() == []


@asynchronous
async def test_long_uris_keep_the_end_that_tells_them_apart():
    resources = [{"uri": f"demo://resource/static/documents/{name}.md", "name": name} for name in ("one", "two")]
    write("lists.json", json.dumps({"resources": resources}))
    async with exploring(*FLAGS) as user:
        assert "documents/one.md" in user.screen and "documents/two.md" in user.screen


@asynchronous
async def test_saved_findings_keep_the_environment_that_was_probed():
    text = "vars: {script: absent.py}\nenvironments: {here: {script: " + json.dumps(str(SERVERS / "buggy.py")) + "}}"
    path = collection(text + "\nsteps: []", stdio([sys.executable, "-S", "{{script}}"]))
    async with opened(file=path) as user:
        await user.press("ctrl+p")
        await user.choose("Choose an environment")
        await user.choose("here")
        await user.press("f2", "home", "enter")
        await user.connected()
        await user.press("f6", "p")
        await user.choose("average")
        await user.sees("The probe made")
        await user.press("w")
        await user.leave_dialog("enter")
        await user.until(lambda: user.app.view == "edit")
    assert workbench("run", "probe.mcp.yaml").returncode == 1


@pytest.mark.parametrize(("name", "keys"), [("scripted", 2), ("stranger", 3)])
@asynchronous
async def test_locking_keeps_the_other_servers_of_the_folders_lock(name, keys):
    offer("s")
    others = {"one": {"serverInfo": {"name": name}, "tools": []}, "two": {"serverInfo": {"name": "two"}, "tools": []}}
    write("mcp.lock", json.dumps({"workbench_lock": 1, "servers": others}))
    async with exploring(*FLAGS) as user:
        await user.press("f6", "right", "right", "l")
        await user.leave_dialog("enter")
        await user.sees("Nothing has changed since mcp.lock")
    servers = json.loads(Path("mcp.lock").read_text())["servers"]
    assert (len(servers), servers["two"]["serverInfo"]) == (keys, {"name": "two"})


@asynchronous
async def test_the_table_of_hosts_leads_to_what_a_model_receives_and_on_to_the_form():
    offer("s", "")
    async with exploring(*FLAGS) as user:
        await user.press("f6", "right", "right", "right")
        await user.sees("gemini          refused")
        await user.press("down", "down", "down", "down", "down")
        await user.sees("the enum of 'size' holds")
        await user.press("up", "up", "enter")
        await user.sees("what it receives from Codex")
        await user.sees("mcp__scripted__echo")
        assert "\x1b" not in user.screen
        await user.press("left")
        await user.until(lambda: user.app.contract.entry.host == "codex")
        await user.press("right", "down", "enter")
        await user.until(lambda: user.app.view == "explore")
        assert user.explore.request.item.name == "echo"


@asynchronous
async def test_a_broken_file_of_hosts_is_explained_in_place_of_the_table():
    write("../stored/config/hosts.yaml", "format: 1\nhosts:\n  mine: {rules: [{check: nope}]}")
    async with exploring() as user:
        await user.press("f6", "right", "right", "right")
        await user.sees("'nope'")
