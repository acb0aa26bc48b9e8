"""What `workbench new` writes passes as it stands, and has checks where it could call."""

import json
import re
from pathlib import Path

import pytest
from support import workbench, write
from support.sittings import tools_called, tracker

from mcp_workbench.yamlio.editor import data_of


def steps():
    return data_of(Path("tests.mcp.yaml").read_text())["steps"]


def new(*flags):
    server = tracker("--log", "log")
    return workbench("new", *flags, "--", server["command"], *server["args"])


@pytest.mark.slow
def test_the_demos_first_file_passes_whole_and_without_its_writes():
    workbench("new", "--server", "demo")
    whole = workbench("run", "tests.mcp.yaml", "--strict")
    assert re.search(r"PASSED  \d+ passed in", whole.stdout)
    assert len({step["tool"] for step in steps()}) == 9
    assert workbench("run", "tests.mcp.yaml", "--strict", "--skip-tags", "writes").returncode == 0


def with_bug(bug):
    data = data_of(Path("tests.mcp.yaml").read_text())
    data["server"]["args"] += ["--bug", bug]
    return write("bugged.yaml", json.dumps(data))


@pytest.mark.slow
def test_only_reads_are_tried_unasked_and_their_steps_have_captures_and_checks():
    assert "of them verified" in new("not/there/yet.yaml").stdout
    new()
    assert set(tools_called()) == {"get_issue", "list_issues"}
    assert {step["tool"] for step in steps() if "expect" in step} == {"get_issue", "list_issues"}
    assert len(steps()) == len({step["tool"] for step in steps()}) == 8
    assert workbench("run", "tests.mcp.yaml", "--skip-tags", "writes").returncode == 0
    assert workbench("run", with_bug("wrong total"), "--skip-tags", "writes").returncode == 1


@pytest.mark.slow
def test_writes_are_tried_on_request_and_nothing_is_under_no_calls():
    assert new("--no-calls").returncode == 0
    assert tools_called() == []
    new("--force", "--allow-writes")
    assert workbench("run", "tests.mcp.yaml").returncode == 0
    assert workbench("run", with_bug("create forgets")).returncode == 1
