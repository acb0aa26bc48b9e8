"""The run view."""

import sys
from pathlib import Path

import pytest
from support import SERVERS, calls, collection, scripted, survivors, workbench, write
from support.driving import asynchronous, opened
from support.keeping import KEEPER, LOG, keeper, pids

pytestmark = pytest.mark.slow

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
        await user.type("1")
        assert await user.run_here("ctrl+r") == ["passed", "skipped", "passed", "skipped"]
        assert "equals: 2" in Path("test.yaml").read_text()
        await user.press("f4", "h")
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
async def test_watch_has_a_server_waiting_until_it_is_turned_off_or_the_interface_ends():
    source = write("src/server.py", KEEPER.read_text())
    server = keeper(script=source, start_early=True)
    path = collection("steps: [{tool: look, expect: {path: $.version, equals: later}}]", server)
    async with opened(file=path) as user:
        await user.press("f8")
        assert await user.run("f5") == ["failed"]
        await user.until(lambda: len(pids("started")) == 2)
        assert await user.run("f5") == ["failed"]
        await user.until(lambda: len(pids("started")) == 3)
        assert pids("used") == pids("started")[:2]
        source.write_text(source.read_text().replace('"first"', '"later"'))
        await user.sees("PASSED")
        await user.until(lambda: len(pids("started")) == 5)
        await user.press("f8")
        await user.until(lambda: not survivors(LOG))
        await user.press("f8")
        assert await user.run("f5") == ["passed"]
        await user.until(lambda: len(pids("started")) == 7)
    assert survivors(LOG) == []
    assert sorted(pids("ended")) == sorted(pids("started"))
