"""The run view while a run goes on, and finding one's way in it."""

import pytest
from support import collection
from support.driving import asynchronous, opened

pytestmark = pytest.mark.slow

SUITE = """
    before_each: [{name: prepare, tool: echo}]
    tests:
      - {name: fine, steps: [{name: folded away, tool: echo}]}
      - name: "item {{item}}"
        loop: [1, 2, 3]
        steps: [{name: "[b]judge", tool: echo, args: {n: "{{item}}"}, expect: {path: $.n, equals: 2}}]
"""


def ran(user):
    return [test.name for test in user.runs.report.tests]


@asynchronous
async def test_by_keyboard():
    async with opened(file=collection(SUITE), size=(80, 24)) as user:
        await user.run("f5")
        await user.sees("2 ✓ 2 ✗")
        await user.sees("[b]judge")
        await user.press("n")
        await user.sees("but it is 3")
        await user.press("t")
        await user.sees("→ tools/call")
        await user.press("t", "left", "left", "home", "down", "down", "right")
        await user.sees("folded away")
        await user.press("o")
        assert "fine" not in user.screen
        await user.run("f")
        assert ran(user) == ["item 1", "item 3"]
        await user.run("r")
        assert ran(user) == ["item 1"]
        await user.run("o", "c")
        await user.press("end")
        await user.sees("1/17 tools used, 1 succeeded, 1 checked")


@asynchronous
async def test_by_mouse():
    collection(SUITE)
    async with opened() as user:
        await user.click("Run them all")
        await user.sees("FAILED")
        await user.click("▸ ✓ fine")
        await user.sees("folded away")
        await user.click("[ Only failures ]")
        await user.until(lambda: "fine" not in user.screen)
        await user.click("[ Next failure ]")
        await user.sees("expected $.n to equal 2")
        await user.click("Frames 2")
        await user.sees("← tools/call")
        before = user.runs.report
        await user.click("[ Run ]")
        await user.until(lambda: user.runs.report is not before)
        await user.click("[ Edit ]")
        await user.until(lambda: user.app.view == "edit")


@asynchronous
async def test_a_step_shows_while_it_runs_and_stopping_says_what_never_ran():
    text = "vars: {who: Ada}\nsteps: [{tool: wait, args: {seconds: 60, log: 'hello {{who}}'}, timeout: 50s}]"
    collection(text, name="a.yaml")
    for number in range(3):
        collection("steps: [{tool: echo}, {tool: echo}]", name=f"b{number}.yaml")
    async with opened(size=(80, 24)) as user:
        await user.press("f4", "A")
        for words in ("0/7", "of 50s", '"log": "hello Ada"', "info hello Ada"):
            await user.sees(words)
        await user.click("[ Stop ]")
        await user.sees("1/7  1 error, 6 never ran")


@asynchronous
async def test_a_folder_without_collections_says_so_and_is_not_opened_as_a_file():
    async with opened() as user:
        await user.run("f4", "A")
        await user.sees("no collections in")
        await user.press("enter")
        assert user.app.view == "run"
        assert user.app.workspace.documents == {}


@asynchronous
async def test_the_top_line_keeps_the_totals_in_other_views():
    async with opened(file=collection(SUITE)) as user:
        await user.run("f5")
        await user.press("f2")
        await user.sees("✗ FAILED  2 ✓ 2 ✗")


@asynchronous
async def test_the_cursor_follows_the_run_past_a_failure_and_comes_back_at_the_end():
    text = "steps: [{name: wrong, tool: echo, expect: {equals: 1}}, {name: long, tool: wait, args: {seconds: 60}}]"
    async with opened(run=[collection(text)]) as user:
        await user.sees("─ long ")
        await user.run("escape")
        await user.sees("─ wrong ")
