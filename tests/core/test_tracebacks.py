"""Tracebacks as Python, Rich and Node really print them."""

import asyncio
import io
import json
import logging
import shutil
import subprocess

import pytest
from rich.console import Console
from rich.logging import RichHandler
from support import write

from mcp_workbench.client.tap import Tap
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.tracebacks.condensing import condense

KEY = "a key that is long enough to be folded by a handler"


def look_up_with_a_name_that_is_wider_than_the_column():
    return json.loads("{}")[KEY]


def in_a_group():
    async def member():
        look_up_with_a_name_that_is_wider_than_the_column()

    async def group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(member())

    asyncio.run(group())


def with_a_cause():
    try:
        json.loads("{")
    except ValueError as error:
        raise RuntimeError("bad settings") from error


def logged(work, layout):
    stream = io.StringIO()
    logger = logging.Logger("server")
    rich = RichHandler(console=Console(file=stream, width=80), rich_tracebacks=layout == "boxed")
    logger.addHandler(logging.StreamHandler(stream) if layout == "plain" else rich)
    try:
        work()
    except Exception:
        logger.exception("before")
    logger.error("afterwards")
    return [line.rstrip() for line in stream.getvalue().splitlines() if line.strip()]


@pytest.mark.parametrize("layout", ["plain", "folded", "boxed"])
@pytest.mark.parametrize("work", [look_up_with_a_name_that_is_wider_than_the_column, in_a_group])
def test_the_exception_leads_its_authors_frames_and_other_lines_stay(work, layout):
    lines, raised = condense(logged(work, layout))
    assert raised[0] == f"KeyError: '{KEY}'"
    assert raised[1].startswith(f"  at {__file__}:23 in look_up_with_a_name_that_is_wider_than_the_column: return")
    assert [line for line in raised[1:] if __file__ not in line] == []
    assert "before" in lines[0]
    assert lines[1:-1] == raised
    assert "afterwards" in lines[-1]


@pytest.mark.parametrize("layout", ["plain", "folded", "boxed"])
def test_a_cause_follows(layout):
    headlines = [line for line in condense(logged(with_a_cause, layout)).raised if not line.startswith("  at ")]
    assert headlines[0] == "RuntimeError: bad settings"
    assert "JSONDecodeError: Expecting property name" in headlines[1]


def test_an_installed_servers_frames_are_its_own_and_the_sdks_wrapper_is_not():
    lines = [
        "Traceback (most recent call last):",
        '  File "/venv/site-packages/mcp/tools.py", line 1, in run',
        '  File "/venv/site-packages/notes/server.py", line 2, in get',
        "KeyError: 1",
        "The above exception was the direct cause of the following exception:",
        "Traceback (most recent call last):",
        '  File "/venv/site-packages/mcp/tools.py", line 3, in run',
        "ToolError: it failed",
    ]
    assert condense(lines).lines == ["KeyError: 1", "  at /venv/site-packages/notes/server.py:2 in get"]


def test_a_traceback_that_breaks_off_is_left_as_it_is():
    lines = ["Traceback (most recent call last):", '  File "a.py", line 1, in f']
    assert condense(lines) == (lines, [])


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_error_with_a_cause():
    script = write("a b.mjs", 'try { JSON.parse("{") } catch (cause) { console.error(new Error("bad", { cause })) }')
    raised = condense(subprocess.run(["node", script], capture_output=True, text=True).stderr.splitlines()).raised
    assert raised[:2] == ["Error: bad", f"  at {script.resolve()}:1"]
    assert raised[2].startswith("caused by SyntaxError")


def test_a_secret_that_was_folded_is_masked_once_it_is_whole_again():
    masker = Masker()
    masker.add([KEY])
    tap = Tap(masker)
    for line in logged(look_up_with_a_name_that_is_wider_than_the_column, "folded"):
        tap.stderr(line)
    assert tap.raised_since(0)[0] == "KeyError: '***'"
