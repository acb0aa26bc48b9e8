"""Scoring a suite by mutation in the Edit view, and closing what survived."""

from pathlib import Path

import pytest
from support import calls, collection, scripted, survivors, workbench
from support.driving import asynchronous, opened

pytestmark = pytest.mark.slow

SUITE = """
    tests:
      - {name: first, steps: [{tool: echo, args: {title: "[b]milk[/b]", size: 3}}]}
      - {name: second, steps: [{tool: echo, args: {kind: oat}}]}
"""


def assert_nothing_survives():
    result = workbench("mutate", "test.yaml", "--min-score", "100")
    assert result.returncode == 0, result.all


@asynchronous
async def test_a_file_is_scored_and_its_survivors_are_closed_by_keyboard():
    async with opened(file=collection(SUITE), size=(80, 24)) as user:
        await user.press("S")
        await user.confirm("Score")
        await user.sees("4 changes went unnoticed")
        assert 'equals "[b]milk[/b]"' in user.screen
        await user.press("enter", "ctrl+a", "escape", "N")
        await user.sees("2 changes went unnoticed")
        await user.press("enter", "ctrl+s")
        await user.sees("Saved test.yaml")
        assert "Score 100" in user.screen
    assert_nothing_survives()


@asynchronous
async def test_a_file_is_scored_and_its_survivors_are_closed_by_mouse():
    async with opened(file=collection(SUITE), size=(80, 24)) as user:
        await user.click("[ Score ]")
        await user.dialog()
        await user.click("Score  ")
        await user.click("+ add all")
        await user.click("◇2")
        await user.click("+ add")
        await user.click("[ Save ]")
        await user.sees("Saved test.yaml")
    assert_nothing_survives()


@asynchronous
async def test_a_red_suite_is_not_scored_and_its_failure_is_marked():
    async with opened(file=collection("steps: [{tool: echo, expect: {is_error: true}}]")) as user:
        await user.press("S")
        await user.confirm("Score")
        await user.sees("the suite is red")
        assert "✗ echo" in user.screen
        assert "[ Stop ]" not in user.screen


@asynchronous
async def test_escape_stops_a_scoring_and_leaves_no_score():
    file = collection("steps: [{tool: wait, args: {seconds: 60}}]", scripted("--log", "log.jsonl"))
    before = Path(file).read_text()
    async with opened(file=file) as user:
        await user.press("S")
        await user.confirm("Score")
        await user.until(calls)
        await user.press("escape")
        await user.sees("The scoring was stopped")
        assert "Collections" in user.screen
    assert Path(file).read_text() == before
    assert survivors() == []
