"""The test is the unit of every report and every front end."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import calls, collection, scripted, survivors, workbench, write

import mcp_workbench
from mcp_workbench.reports.github import job_summary
from mcp_workbench.reports.html import html_report
from mcp_workbench.reports.json_report import report_from_json, report_json
from mcp_workbench.reports.junit import junit_xml

MIXED = """
    before_all: [{tool: echo, args: {at: before_all}}]
    before_each: [{name: prepare, tool: echo}]
    after_all: [{tool: echo, args: {at: after_all}}]
    tests:
      - {name: passes, tags: quick, steps: [{name: unseen, tool: echo}]}
      - name: "fails <&>"
        steps: [{name: leads there, tool: echo}, {name: culprit, tool: echo, args: {n: 1}, expect: {equals: 2}}]
      - {name: wobbles, steps: [{tool: count, args: {fail_below: 2}}]}
      - {name: known, expected_failure: bug 7, steps: [{tool: nothing}]}
      - {name: later, skip: not built yet, steps: [{tool: nothing}]}
"""
NAMES = ["passes", "fails <&>", "wobbles", "known", "later"]
LOGGING = scripted("--log", "log.jsonl")


@pytest.fixture
def mixed():
    return mcp_workbench.run(collection(MIXED), retries=1)


def junit_cases(report):
    root = ElementTree.fromstring(junit_xml(report_from_json(report.json)))
    return {
        case.get("name"): [child.tag for child in case if child.tag != "system-out"] for case in root.iter("testcase")
    }


def test_the_console_gives_a_test_one_line_and_unfolds_a_failure(mixed):
    lines = [re.sub(r"  [\d.]+m?s", "", line) for line in mixed.text.splitlines() if re.match(r" {2,4}[✓✗!-]", line)]
    assert lines == [
        "  ✓ passes",
        "  ✗ fails <&>, 2 attempts",
        "    ✓ leads there, on retry 1",
        "    ✗ culprit, on retry 1",
        "  ✓ wobbles, flaky: passed on attempt 2",
        "  - known, expected failure: bug 7",
        "  - later  skipped: not built yet",
    ]
    assert "FAILED  2 passed, 1 failed, 1 skipped; 1 flaky; 1 expected failure" in mixed.text


def test_json_has_tests_beside_flat_steps_and_reads_back(mixed):
    (run,) = mixed.json["runs"]
    assert [(test["status"], test["flaky"]) for test in run["tests"]] == [
        ("passed", False),
        ("failed", False),
        ("passed", True),
        ("skipped", False),
        ("skipped", False),
    ]
    assert run["tests"][0]["steps"] == [["before_each", 0], ["tests", 0, "steps", 0]]
    assert len(run["steps"]) == 2 + sum(len(test["steps"]) for test in run["tests"])
    assert report_json(report_from_json(mixed.json))["runs"][0]["tests"] == run["tests"]
    assert [test.name for test in mixed.tests] == NAMES


def test_junit_the_page_and_the_job_summary_name_tests(mixed):
    assert junit_cases(mixed) == dict(zip(NAMES, [[], ["failure"], [], ["skipped"], ["skipped"]], strict=True))
    report = report_from_json(mixed.json)
    assert html_report(report).count('class="step test ') == len(NAMES)
    assert "fails &lt;&amp;&gt; › culprit" in html_report(report)
    assert "2 passed, 1 failed, 2 skipped" in job_summary(report)


@pytest.mark.parametrize("fixture", ["before_all", "before_each"])
def test_a_failed_set_up_is_shown_once_and_counts_for_each_test(fixture):
    text = f"{fixture}: [{{tool: echo, expect: {{equals: 2}}}}]\ntests: [{{name: t, loop: [1, 2, 3], steps: [{{sleep: 0}}]}}]"
    report = mcp_workbench.run(collection(text))
    assert report.text.count("sent: echo") == 1
    assert "FAILED  3 errors" in report.text
    assert list(junit_cases(report).values()) == [["error"]] * 3


def test_a_failed_after_all_is_a_case_of_its_own():
    text = "after_all: [{name: sweep, tool: echo, expect: {equals: 2}}]\ntests: [{name: t, steps: [{sleep: 0}]}]"
    assert junit_cases(mcp_workbench.run(collection(text))) == {"t": [], "after_all: sweep": ["failure"]}


def test_the_command_takes_a_path_after_shuffle_prints_its_seed_and_remembers_failures():
    collection(MIXED)
    first = workbench("run", "--headless", "--retries", "1", "--shuffle", "test.yaml", "-o", "json")
    assert f"seed {json.loads(first.stdout)['seed']}" in first.stderr
    second = workbench("run", "--headless", ".", "--last-failed", "--repeat", "2", "--shuffle", "5", "-o", "json")
    assert [test["name"] for run in json.loads(second.stdout)["runs"] for test in run["tests"]] == ["fails <&>"] * 2


def run_pytest(*flags):
    command = [sys.executable, "-m", "pytest", "-p", "no:locust", "-p", "no:hypothesispytest", "--strict-markers", "-v"]
    return subprocess.run([*command, *flags], capture_output=True, text=True).stdout


def set_up_and_torn_down():
    return [call["arguments"]["at"] for call in calls() if "at" in call["arguments"]]


@pytest.mark.slow
def test_pytest_has_an_item_for_each_test_and_sets_up_once():
    collection("name: base", LOGGING, "base.mcp.yaml")
    write("a.mcp.yaml", MIXED + "    extends: base.mcp.yaml\n")
    output = run_pytest()
    assert re.findall(r"^a\.mcp\.yaml::(.*?) ([A-Z]+)", output, re.MULTILINE) == list(
        zip(NAMES, ["PASSED", "FAILED", "FAILED", "XFAIL", "SKIPPED"], strict=True)
    )
    assert "base.mcp.yaml" not in output
    assert set_up_and_torn_down() == ["before_all", "after_all"]
    assert survivors() == []
    Path("log.jsonl").unlink()
    assert "1 passed, 4 deselected" in run_pytest("-k", "quick")
    assert len(calls()) == 4


@pytest.mark.slow
def test_load_sets_up_once_for_each_user_and_names_steps_by_their_tests():
    text = """
        before_all: [{tool: echo, args: {at: before_all}, capture: {from_set_up: $.at}}]
        after_all: [{tool: echo, args: {at: after_all}}]
        tests: [{name: reads, steps: [{tool: echo, args: {at: "after {{from_set_up}}"}}]}]
    """
    result = workbench("load", collection(text, LOGGING), "--headless", "--iterations", "3")
    assert result.returncode == 0, result.all
    assert "reads › echo" in result.stdout
    assert set_up_and_torn_down() == ["before_all", *["after before_all"] * 3, "after_all"]
