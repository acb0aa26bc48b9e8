"""What a server does on its own: asking for a sign-in or a visit, changing a resource, breaking the protocol."""

import json
import sys
from pathlib import Path

import pytest
from support import SERVERS, logged, scripted_line, stdio, survivors, warned, write
from support.driving import asynchronous, exploring, opened

from mcp_workbench.client.call import Call
from mcp_workbench.client.requests import request
from mcp_workbench.tui.dialogs.questions import QuestionDialog
from mcp_workbench.tui.dialogs.sign_in import SignInDialog
from mcp_workbench.workspace.live_server import State

pytestmark = pytest.mark.slow

CHANGING = [sys.executable, str(SERVERS / "changing.py")]


@asynchronous
async def test_signing_in_stepping_up_and_signing_out(guarded):
    async with opened(guarded.url) as user:
        await user.sees("wants you to sign in")
        assert not Path("browsed").exists()
        await user.press("i")
        await user.connected()
        await user.open("whoami")
        assert (await user.send()).reply.output["said"] == "you sent ***"
        await user.open("write")
        assert (await user.send()).went_wrong
        server, connection = user.explore.servers.server, user.explore.servers.server.connection
        await user.confirm("Sign in")
        await user.until(lambda: server.state is State.CONNECTED and server.connection is not connection)
        assert (await user.send()).reply.text == "done"
        await user.press("escape", "escape", "escape", "o")
        await user.until(lambda: server.state is State.IDLE and not server.is_signed_in)


@asynchronous
async def test_a_sign_in_shows_its_address_and_can_be_given_up(guarded, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    async with opened(guarded.url) as user:
        await user.sees("wants you to sign in")
        await user.press("enter")
        await user.dialog(SignInDialog)
        await user.sees(f"{guarded.issuer}/authorize")
        await user.leave_dialog("escape")
        assert not user.explore.servers.server.is_signed_in


@pytest.mark.parametrize("protocol", ["2026-07-28", "2025-11-25"])
@asynchronous
async def test_a_followed_resource_is_read_again_when_it_changes(protocol):
    async with opened(stdio(CHANGING, protocol=protocol)) as user:
        await user.connected()
        server, result = user.explore.servers.server, user.explore.result
        await user.open("test://a")
        await user.press("s")
        await user.sees("● live")
        await user.until(lambda: result.step and not user.explore.running)
        before = result.step
        await request(server.connection, "tools/call", {"name": "touch", "arguments": {"uri": "test://a"}}, Call(30))
        await user.until(lambda: result.step is not before)
        assert (result.step.request.target, result.step.reply.text, before.reply.text) == (
            "test://a",
            "touched 1",
            "touched 0",
        )
        assert len(user.app.workspace.calls) == 1
        await user.press("s")
        await user.until(lambda: "● live" not in user.screen and not server.subscribed)


@asynchronous
async def test_an_address_to_visit_is_shown_and_opened_only_on_request_and_the_log_level_is_chosen(monkeypatch):
    browser = write("browser", '#!/bin/sh\necho "$1" > browsed')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser.absolute()))
    async with opened(stdio(CHANGING)) as user:
        await user.connected()
        await user.open("visit")
        await user.press("ctrl+r")
        await user.dialog(QuestionDialog)
        await user.sees("https://example.com/consent")
        assert not Path("browsed").exists()
        await user.click("Open in the browser")
        await user.until(Path("browsed").exists)
        await user.leave_dialog("ctrl+r")
        assert json.loads((await user.answered(None)).reply.text) == {"action": "accept"}
        user.explore.servers.enter()
        await user.press("l")
        await user.choose("warning")
        await user.sees("Logs of level warning")
        await user.open("log")
        assert [log["level"] for log in (await user.send()).activity.logs] == ["warning", "error"]


@asynchronous
async def test_a_violation_shows_on_the_result_and_in_the_traffic():
    async with exploring() as user:
        await user.open("reply")
        await user.press("ctrl+j")
        user.explore.request.form.raw.text = json.dumps({"result": {"content": [], "isError": None}})
        (warning,) = warned(await user.send())
        assert "isError" in warning
        await user.press("ctrl+g")
        await user.until(lambda: any("tools/call ✗" in line for line in user.screen.splitlines()))
        await user.press("enter")
        await user.dialog()
        await user.sees(f"✗ {warning[:40]}")


@asynchronous
async def test_restarting_a_server_that_ignores_the_end_of_its_input_leaves_no_process():
    line = scripted_line("--log", "log.jsonl")
    async with opened(stdio(["sh", "-c", f"sleep 100 & echo '{{\"pid\":'$!}} >> log.jsonl; {line}; wait"])) as user:
        await user.connected()
        server = user.explore.servers.server
        for keys in ("r", "r", "rr"):
            user.explore.servers.enter()
            connection = server.connection
            await user.press(*keys)
            await user.until(lambda old=connection: server.state is State.CONNECTED and server.connection is not old)
        assert len(survivors()) == 2
    assert (sum("pid" in entry for entry in logged()) >= 8, survivors()) == (True, [])


@asynchronous
async def test_an_error_that_should_not_be_is_saved_as_a_test_that_fails():
    async with exploring() as user:
        await user.open("reply")
        await user.press("ctrl+j")
        user.explore.request.form.raw.text = json.dumps({"result": {"content": [], "isError": True}})
        await user.send()
        await user.press("ctrl+l", "e")
        await user.save_step()
        assert await user.run("f5") == ["failed"]
    assert "is_error: false" in Path("tests.mcp.yaml").read_text()
