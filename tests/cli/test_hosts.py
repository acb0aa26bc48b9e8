"""`--host` in audit, inspect, run and probe."""

import json
import re
import shlex
import sys

import pytest
from support import SERVERS, collection, stdio, workbench, write

pytestmark = pytest.mark.slow

SCHEMA = {"type": "object", "properties": {"unit": {"type": "string", "enum": ["", "m"], "default": "m"}}}
TOOL = {"name": "measure", "description": "Measure the room.", "inputSchema": SCHEMA}


@pytest.fixture
def contract():
    return write("room.json", json.dumps({"serverInfo": {"name": "room", "version": "1"}, "tools": [TOOL]}))


def returning(size):
    echo = {"inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}}
    tools = {"dump": {"result": {"content": [{"type": "text", "text": "x" * size}]}}, "echo": echo}
    write("tools.json", json.dumps(tools))
    return collection(
        "steps:\n  - tool: dump", stdio([sys.executable, "-S", str(SERVERS / "returning.py"), "tools.json"])
    )


def test_a_refusal_fails_the_audit_only_when_its_host_is_asked_for(contract):
    assert workbench("audit", contract).returncode == 0
    result = workbench("audit", contract, "--host", "codex,gemini")
    assert result.returncode == 1
    assert re.search(r"gemini +refused +\d+ +1 error +measure", result.stdout)
    assert "in gemini: every request fails" in result.stdout


def test_json_and_sarif_have_each_hosts_verdict(contract):
    flags = ("audit", contract, "--host", "codex", "--host", "gemini", "-o")
    report = json.loads(workbench(*flags, "json").stdout)
    verdicts = [(entry["host"], entry["verdict"], entry["tools"]) for entry in report["hosts"]]
    assert verdicts == [("codex", "works", []), ("gemini", "refused", ["measure"])]
    assert report["findings"][0]["path"] == "$.tools[0].inputSchema.properties.unit.enum"
    (run,) = json.loads(workbench(*flags, "sarif").stdout)["runs"]
    first = run["results"][0]
    assert run["tool"]["driver"]["rules"][first["ruleIndex"]]["id"] == "host-enum-values"
    assert first["properties"]["hosts"] == ["gemini"]
    assert [entry["verdict"] for entry in run["properties"]["hosts"]] == ["works", "refused"]


def test_the_markdowns_command_reproduces_a_finding_of_a_users_host(contract):
    write(
        "mine.yaml",
        "format: 1\nhosts: {mine: {rules: [{check: name-length, max: 9, with_server: true, effect: dropped}]}}",
    )
    page = workbench("audit", contract, "--host", "mine.yaml", "--server-name", "hall", "-o", "markdown").stdout
    assert "**refused**" in page
    again = workbench(*shlex.split(re.search(r"workbench (audit .*host-name-length.*)", page)[1]))
    assert again.returncode == 1
    assert "'hall'" in again.stdout


def test_inspect_lists_the_losses_apart_from_the_tools(contract):
    view = json.loads(workbench("inspect", contract, "--host", "codex", "-o", "json").stdout)
    assert view["tools"][0]["name"] == "mcp__room__measure"
    assert view["tools"][0]["inputSchema"]["properties"] == {"unit": {"type": "string", "enum": ["", "m"]}}
    assert [(loss["tool"], loss["lost"]) for loss in view["losses"]] == [("measure", {"default": "m"})]


@pytest.mark.parametrize(
    "target", ["demo", shlex.join([sys.executable, "-m", "mcp_server_time"])], ids=["demo", "time"]
)
def test_an_ordinary_server_works_everywhere(target):
    report = json.loads(workbench("audit", target, "--host", "all", "--ignore", "unstable-order", "-o", "json").stdout)
    assert {entry["verdict"] for entry in report["hosts"]} == {"works"}
    assert report["findings"] == []


@pytest.mark.parametrize("command", [("run", "--no-report"), ("probe",)], ids=["run", "probe"])
def test_a_large_result_warns_and_fails_under_strict_but_its_twin_passes(command):
    flags = (*command, returning(480_000), "--host", "all")
    warned = workbench(*flags)
    assert warned.returncode == 0
    assert warned.all.count("[host-limit]") == 1
    assert workbench(*flags, "--strict").returncode == 1
    returning(4_800)
    assert workbench(*flags, "--strict").returncode == 0


def test_a_clean_run_names_the_hosts_that_it_checked():
    assert "Results were held against cursor." in workbench("run", returning(10), "--host", "cursor").stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("audit --host codx", "Did you mean 'codex'?"),
        ("audit --host ''", "there is no host ''"),
        ("audit --only host-tool-count", "Add --host"),
        ("inspect --host all", "one host at a time"),
    ],
)
def test_a_wrong_choice_of_host_is_refused(contract, line, words):
    result = workbench(*shlex.split(line), contract)
    assert result.returncode == 2
    assert words in result.stderr
