"""A warning keeps its code, its position and its fix in every output."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import collection, run

import mcp_workbench
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.github import annotations
from mcp_workbench.serving.agent.outcomes import step_brief

UNUSED = "{tool: echo, answers: {sampling: hi}}"
COMMA = "{tool: echo, args: {a: b, c}}"


def test_python_has_the_warnings_of_a_file_and_of_a_step():
    report = mcp_workbench.run(collection(f"steps:\n- {COMMA}\n- {UNUSED}"))
    assert [(found.code, found.file, found.line) for found in report.warnings] == [
        ("unquoted-comma", "test.yaml", 2),
        ("unused-answers", "test.yaml", 3),
    ]
    assert all(found.hint for found in report.warnings)
    assert report.steps[1].warnings == report.warnings[1:]


def test_a_step_that_strict_failed_has_the_code():
    report = mcp_workbench.run(collection(f"steps: [{UNUSED}]"), strict=True)
    (step,) = report.json["runs"][0]["steps"]
    assert step["status"] == "failed"
    assert step["code"] == "unused-answers"
    assert [found.code for found in report.warnings] == ["unused-answers"]


def test_an_agent_is_given_the_code_the_place_and_the_fix():
    (text,) = step_brief(run(f"steps: [{UNUSED}]").steps[0])["problems"]
    assert text.startswith("test.yaml:1:")
    assert "[unused-answers] (Remove" in text


def test_a_warning_of_the_command_is_annotated():
    report = Report(warnings=[Problem.warning(WarningCode.EMPTY_SHARD, "nothing to run", "Use fewer.")])
    assert annotations(report, Path()) == "::warning title=MCP Workbench::nothing to run [empty-shard]%0AUse fewer.\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "summary"), [((), "3 passed in"), (("--workbench-strict",), "2 failed, 1 passed, 1 error")]
)
def test_pytest_lists_each_once_and_fails_only_when_strict(flags, summary):
    collection(f"steps: [{UNUSED}]", name="a.mcp.yaml")
    tests = f"tests:\n- {{name: one, steps: [{UNUSED}]}}\n- {{name: two, steps: [{COMMA}]}}"
    collection(tests, name="b.mcp.yaml")
    argv = [sys.executable, "-m", "pytest", "-q", "-W", "error", *flags]
    output = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    listed = output.partition("= workbench warnings =")[2].partition("short test summary")[0]
    assert summary in output, output
    assert listed.count("[unused-answers]") == 2
    assert listed.count("[unquoted-comma]") == 1
