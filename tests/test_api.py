"""The Python interface, and the pytest plugin on top of it."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from support import calls, collection, scripted, survivors, write

import mcp_workbench

CHECKED = "steps: [{id: one, tool: echo, args: {n: '{{n}}'}, capture: {got: $.n}, expect: {path: $.n, equals: 1}}]"


def test_a_report_is_true_only_when_the_run_passed_and_nothing_is_printed(capfd):
    path = collection(CHECKED)
    passed, failed = (mcp_workbench.run(path, variables={"n": n}) for n in (1, 2))
    assert (bool(passed), passed.status, passed.exit_code, passed.json["totals"]["passed"]) == (True, "passed", 0, 1)
    assert [(step.id, step.line, step.output, step.captures) for step in passed.steps] == [
        ("one", 1, {"n": 1}, {"got": 1})
    ]
    assert (bool(failed), failed.status, failed.exit_code) == (False, "failed", 1)
    assert "test.yaml:1" in failed.text and "expected $.n to equal 1" in failed.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({}, 2, "'n' is not set"),
        ({"env_file": "none.env"}, 2, "none.env does not exist"),
        ({"variables": {"n": 1}, "server": "./none"}, 3, "./none"),
        ({"variables": {"n": 1}, "tags": "slow"}, 2, "no step is selected"),
    ],
)
def test_what_cannot_run_is_told_in_the_report(options, code, words):
    report = mcp_workbench.run(collection(CHECKED), **options)
    assert (report.passed, report.exit_code, words in report.text) == (False, code, True)


def test_a_programmers_mistake_is_raised():
    async def inside_a_loop():
        mcp_workbench.run("test.yaml")

    with pytest.raises(TypeError, match="unknown option 'vars'"):
        mcp_workbench.run("test.yaml", vars={})
    with pytest.raises(ValueError, match="protocol must be one of"):
        mcp_workbench.run("test.yaml", protocol="2020")
    with pytest.raises(RuntimeError, match="run_async"):
        asyncio.run(inside_a_loop())


def test_cancelling_runs_the_clean_up_and_stops_the_server():
    text = "steps: [{block: [{tool: wait, args: {seconds: 100}}], always: [{tool: echo}]}]"

    async def cancel_it():
        task = asyncio.create_task(mcp_workbench.run_async(collection(text, scripted("--log", "log.jsonl"))))
        while not calls():
            await asyncio.sleep(0.02)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_it())
    assert ([call["name"] for call in calls()], survivors()) == (["wait", "echo"], [])


def run_pytest(*flags):
    command = [sys.executable, "-m", "pytest", "-p", "no:locust", "-p", "no:hypothesispytest", "--strict-markers"]
    return subprocess.run([*command, *flags], capture_output=True, text=True)


def test_pytest_runs_each_collection_as_a_test():
    collection(CHECKED, name="good.mcp.yaml")
    collection(CHECKED.replace("equals: 1", "equals: 2"), name="deep/bad.mcp.yml")
    collection("steps: [{tool: echo, when: 'false'}]", name="idle.mcp.yaml")
    write("broken.mcp.yaml", "steps: [")
    write("other.yaml", "steps: [")
    result = run_pytest("-v", "-m", "workbench", "--workbench-var", "n:=1")
    assert result.returncode == 1, result.stdout + result.stderr
    for words in ("good.mcp.yaml::good PASSED", "deep/bad.mcp.yml:1", "invalid YAML", "2 failed, 1 passed, 1 skipped"):
        assert words in result.stdout


def test_the_plugin_imports_nothing_in_a_project_without_collections():
    wanted = "['mcp_workbench', 'mcp_workbench.pytest_plugin']"
    write(
        "test_it.py", f"import sys\ndef test_it(): assert sorted(m for m in sys.modules if m[:3] == 'mcp') == {wanted}"
    )
    result = run_pytest()
    assert result.returncode == 0, result.stdout


TERSE = "{format: 1, hosts: {terse: {rules: [{check: result-size, max: 5, of: characters, effect: altered}]}}}"
WORDY = "{tool: echo, args: {said: more than five}}"


@pytest.mark.parametrize("hosts", ["terse.yaml", Path("terse.yaml"), ["codex, terse.yaml"]])
def test_results_are_held_against_hosts(hosts):
    write("terse.yaml", TERSE)
    report = mcp_workbench.run(collection(f"steps: [{WORDY}]"), hosts=hosts)
    assert [warning.code for warning in report.warnings] == ["host-limit"]


@pytest.mark.parametrize("name", ["claude", ""])
def test_an_unknown_host_is_told_in_the_report(name):
    report = mcp_workbench.run(collection(f"steps: [{WORDY}]"), hosts=name)
    assert report.exit_code == 2
    assert f"there is no host '{name}'" in report.text


@pytest.mark.slow
def test_pytest_holds_results_against_hosts():
    write("terse.yaml", TERSE)
    collection(f"steps: [{WORDY}]", name="steps.mcp.yaml")
    collection(f"tests: [{{name: one, steps: [{WORDY}]}}]", name="tests.mcp.yaml")
    result = run_pytest("--workbench-host=terse.yaml", "--workbench-strict")
    assert "2 failed" in result.stdout
    assert "In terse, over 5 characters" in result.stdout
