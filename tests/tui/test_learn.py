"""Learning a server, and replaying a test before it is saved, through the interface."""

from pathlib import Path

import pytest
from support import workbench
from support.driving import asynchronous, opened
from support.sittings import tools_called, tracker

from mcp_workbench.tui.dialogs.learn import ReviewDialog, SearchDialog, ToolsDialog
from mcp_workbench.yamlio.editor import data_of

pytestmark = pytest.mark.slow


@asynchronous
async def test_a_server_is_learned_reviewed_and_saved():
    async with opened(tracker("--log", "log"), size=(80, 24)) as user:
        await user.connected()
        await user.press("L")
        await user.dialog(ToolsDialog)
        await user.press("down", "space")
        await user.sees("only data that you can lose")
        await user.press("enter")
        await user.dialog(ReviewDialog)
        await user.sees("- tool: create_issue")
        await user.press("space", "escape")
        await user.sees("Esc again discards")
        assert not Path("tests.mcp.yaml").exists()
        await user.leave_dialog("enter")
        await user.sees("to tests.mcp.yaml")
    assert set(tools_called()) == {"create_issue", "get_issue", "list_issues"}
    names = [test["name"] for test in data_of(Path("tests.mcp.yaml").read_text())["tests"]]
    assert names
    assert not any(name.startswith("what create_issue makes") for name in names)
    assert workbench("run", "tests.mcp.yaml").returncode == 0


@asynchronous
async def test_the_search_shows_where_it_is_and_can_be_stopped_and_discarded_by_mouse():
    async with opened(tracker("--odd", "--slow"), size=(100, 44)) as user:
        await user.connected()
        await user.click("[ Learn ]")
        for tool in ("get_weather", "fetch_page", "wait_long", "fetch_page"):
            await user.click(tool)
        await user.press("enter")
        await user.dialog(SearchDialog)
        await user.sees("▸ wait_long")
        assert "✓ list_issues" in user.screen
        await user.click("Stop")
        await user.dialog(ReviewDialog)
        await user.sees("[x] list_issues")
        await user.click("Discard")
        await user.until(lambda: len(user.app.screen_stack) == 1)
    assert not Path("tests.mcp.yaml").exists()


@asynchronous
async def test_a_write_is_replayed_only_when_the_user_asks():
    async with opened(tracker("--log", "log"), size=(80, 24)) as user:
        await user.connected()
        await user.open("create_project")
        await user.type("WEB")
        await user.send()
        await user.press("ctrl+s")
        await user.sees("again, writes too,")
        assert tools_called() == ["create_project"]
        await user.press("ctrl+r")
        await user.sees("It passes on fresh servers")
        await user.type("a project is made")
        await user.leave_dialog("enter")
        await user.sees("as the test 'a project is made'")
    assert tools_called() == ["create_project"] * 4
