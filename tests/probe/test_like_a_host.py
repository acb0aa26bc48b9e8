"""Overlapping and cancelled calls, the mistakes that models make, and content."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import SERVERS, contracts, serving, stdio, workbench, write

from mcp_workbench.probe.cases import CaseGenerator
from mcp_workbench.probe.mistakes import is_misread, mistakes


def fragile(*arguments):
    return [sys.executable, "-S", str(SERVERS / "fragile.py"), *arguments]


def target(flaw, transport="stdio"):
    server = stdio(fragile(flaw))
    if transport != "stdio":
        server = stdio(fragile(flaw, "--http", transport, "--port", "{{$port}}"), url="http://127.0.0.1:{{$port}}/mcp")
    return write("target.yaml", json.dumps({"server": server, "steps": []}))


def probed(target, *flags):
    done = workbench("probe", target, "-o", "json", *flags)
    report = json.loads(done.stdout)
    assert report["exit_code"] == done.returncode
    return report


def found(report):
    return [(finding["kind"], finding["input"], finding["reproduced"]) for finding in report["findings"]]


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "stream"])
@pytest.mark.parametrize(
    ("flaw", "kind", "said"), [("overlap", "overlapping", "cursor is in use"), ("cancel", "cancelled", "been answered")]
)
def test_an_exit_that_needs_timing_is_found_and_its_test_fails_until_it_is_mended(flaw, kind, said, transport):
    report = probed(target(flaw, transport), "--max-calls", 48, "--out", "found.yaml")
    assert found(report) == [("crash", kind, True)]
    assert said in report["findings"][0]["stderr"][-1]
    assert report["exit_code"] == 1
    assert workbench("run", "found.yaml").returncode == 3
    write("found.yaml", re.sub(rf"(?<= ){flaw}(?=[],\n])", "none", Path("found.yaml").read_text()))
    assert workbench("run", "found.yaml", "--strict").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "json"])
def test_the_mended_twin_is_quiet(transport):
    report = probed(target("none", transport), "--strict")
    assert (report["findings"], report["warnings"], report["ended_by"]) == ([], [], None)
    assert all(report["tools"][0]["calls"].values())


@pytest.mark.slow
def test_a_crash_is_kept_when_the_probe_cannot_start_the_server_again():
    with serving(fragile("overlap", "--http", "json")) as url:
        report = probed(url, "--max-calls", 30)
    assert found(report) == [("crash", "overlapping", False)]
    assert (report["ended_by"], report["exit_code"]) == ("lost-server", 1)


@pytest.mark.slow
def test_a_call_that_is_dropped_beside_another_hangs():
    report = probed(target("drop"), "--max-calls", 30, "--timeout", "1s")
    assert found(report) == [("hang", "overlapping", True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "said"), [("shared", ["answer of another call"]), ("locked", ["database is locked"]), ("busy", [])]
)
def test_a_call_that_is_harmed_by_another_warns_and_one_that_is_refused_does_not(flaw, said):
    report = probed(target(flaw), "--max-calls", 30)
    assert report["exit_code"] == 0
    assert [warning["code"] for warning in report["warnings"]] == ["unsafe-overlap"] * len(said)
    assert all(words in report["warnings"][0]["message"] for words in said)


@pytest.mark.slow
def test_a_mistake_that_crashes_is_a_finding_and_one_that_is_misread_a_warning():
    report = probed(target("unparsed"), "--max-calls", 50)
    assert found(report) == [("crash", "mistaken", True)]
    assert report["findings"][0]["args"] == {"n": 1, "where": "{}"}
    report = probed(target("truthy"), "--max-calls", 60)
    (warning,) = report["warnings"]
    assert (warning["code"], report["exit_code"]) == ("misread-argument", 0)
    assert '{"n": 1, "loud": "false"} gives café!, but {"n": 1, "loud": false} gives café' in warning["message"]


def test_each_flaw_in_content_warns_once_with_its_arguments():
    report = probed(target("content"), "--strict", "--max-calls", 60)
    said = {warning["code"]: warning["message"] for warning in report["warnings"]}
    assert sorted(said) == ["broken-text", "empty-content", "hidden-error", "wrong-media-type"]
    assert len(report["warnings"]) == 4
    assert said["hidden-error"].startswith("""with {"n": 2}, in the answer of 'look'""")
    assert (report["findings"], report["exit_code"]) == ([], 1)


def test_each_mistake_is_made_where_the_schema_forbids_it():
    point = {"type": "object", "properties": {"x": {"type": "number", "default": 2}}, "required": ["x"]}
    properties = {
        "at": point,
        "tags": {"type": "array", "items": {"enum": ["red"]}, "minItems": 1},
        "id": {"type": ["integer", "string", "null"]},
    }
    made = list(mistakes(CaseGenerator({"type": "object", "properties": properties, "required": ["at"]})))
    assert sorted((each.what, json.dumps(each.case.args[each.case.place[0]])) for each in made) == [
        ("a choice in the wrong case", '["RED"]'),
        ("a list as JSON text", r'"[\"red\"]"'),
        ("a number as text", '{"x": "2"}'),
        ("an item without its list", '"red"'),
        ("an object as JSON text", r'"{\"x\": 2}"'),
        ("null for an optional parameter", "null"),
    ]
    for mistake in made:
        assert not is_misread(mistake, json.dumps(mistake.case.args), json.dumps(mistake.meant.args))
        assert is_misread(mistake, "51", "6")


def test_real_schemas_get_mistakes_that_need_not_be_refused():
    tools = [tool for contract in contracts().values() for tool in contract["tools"]]
    made = [mistake for tool in tools for mistake in mistakes(CaseGenerator(tool["inputSchema"]))]
    assert len(made) > len(tools)
    assert not any(mistake.case.must_be_refused or mistake.meant.violations for mistake in made)
