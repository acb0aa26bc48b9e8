import asyncio
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import SERVERS, collection, contracts, run_options, scripted, workbench, write

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.loader import load
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.coverage import Coverage, Item, ServerCoverage, Use, coverage_of, uses_in_collection
from mcp_workbench.engine.suite import Suite
from mcp_workbench.reports.coverage import unused_groups
from mcp_workbench.reports.json_report import report_from_json, report_json

NODE = {"properties": {"kind": {"enum": ["leaf", "fork"]}, "children": {"items": {"$ref": "#/$defs/node"}}}}
SCHEMA = {
    "type": "object",
    "$defs": {"node": NODE},
    "properties": {
        "mode": {"anyOf": [{"enum": ["fast", 1, True]}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
        "tree": {"$ref": "#/$defs/node"},
        "version": {"const": 2},
    },
}
LISTS = {
    "tools": [{"name": "count", "inputSchema": SCHEMA}, {"name": "<b>idle</b>", "inputSchema": {"type": "object"}}],
    "prompts": [{"name": "greet", "arguments": [{"name": "who"}]}],
    "resources": [{"uri": "note://index", "name": "index"}],
    "resourceTemplates": [{"uriTemplate": "note://{id}{?view}", "name": "note"}],
}
CATALOG = Catalog.from_json(LISTS)


def used(server):
    return [tuple(filter(None, item[1:])) for item, count in server.uses.items() if count]


def listing(lists=LISTS, name="lists.json"):
    return scripted("--lists", write(name, json.dumps(lists)).absolute())


def suite(*paths, masker=None, **options):
    options = run_options(coverage=True, **options)
    return asyncio.run(Suite([*map(Path, paths)], options, lambda event: None, masker or Masker()).execute())


def test_parameters_and_values_are_found_behind_references_unions_and_lists():
    arguments = {"mode": 1.0, "tags": ["b", "zzz"], "tree": {"kind": "leaf"}, "stranger": 1}
    server = coverage_of(CATALOG, [Use("tool", "count", arguments), Use("tool", "unlisted")])
    assert used(server) == [
        *[("count",), ("count", "mode"), ("count", "mode", "1"), ("count", "tags"), ("count", "tags[]", '"b"')],
        *[("count", "tree"), ("count", "tree.kind"), ("count", "tree.kind", '"leaf"')],
    ]
    assert unused_groups(server) == [
        ("tools", ["<b>idle</b>"]),
        ("prompts", ["greet"]),
        ("resources", ["note://index", "note://{id}{?view}"]),
        ("in count", ['mode = "fast" | true', 'tags[] = "a"', 'tree.kind = "fork"', "tree.children", "version"]),
    ]


@pytest.mark.parametrize(
    ("uri", "covered"),
    [("note://index", ["note://index"]), ("note://7?view=raw", ["note://{id}{?view}"]), ("note://7/more", [])],
)
def test_a_read_covers_its_resource_or_else_its_template(uri, covered):
    assert used(coverage_of(CATALOG, [Use("resource", uri)])) == [(name,) for name in covered]


def test_steps_as_written_give_coverage_without_a_run():
    text = """
        vars: {speed: fast}
        servers: {main: demo, other: demo}
        steps:
          - block:
              - {tool: count, args: {mode: "{{speed}}", tags: ["{{env.TAG}}"]}}
              - {resource: "note://{{env.ID}}"}
          - {server: other, block: [{request: prompts/get, params: {name: greet, arguments: {who: me}}}]}
    """
    written = load(collection(text, server=False)).valid()
    assert used(coverage_of(CATALOG, uses_in_collection(written))) == [
        *[("count",), ("count", "mode"), ("count", "mode", '"fast"'), ("count", "tags"), ("note://{id}{?view}",)]
    ]
    assert used(coverage_of(CATALOG, uses_in_collection(written, "other"))) == [("greet",), ("greet", "who")]


def test_files_and_revisions_add_up_and_different_servers_stay_apart():
    collection("steps: [{tool: count, args: {mode: fast}}, {prompt: greet, when: 'false'}]", listing(), "a.yaml")
    collection("steps: [{tool: count, args: {tags: [a]}}, {tool: count, args: {tags: 5}}]", listing(), "b.yaml")
    collection("steps: [{tool: count}]", listing({"tools": LISTS["tools"][:1]}, "few.json"), "c.yaml")
    report = suite("a.yaml", "b.yaml", "c.yaml", jobs=3, protocols=["2025-06-18", "2025-11-25"])
    full, few = report.coverage.servers
    assert used(full) == [
        *[("count",), ("count", "mode"), ("count", "mode", '"fast"'), ("count", "tags"), ("count", "tags[]", '"a"')]
    ]
    assert full.uses[Item("tool", "count")] == 4  # Neither the skipped step nor the refused one was sent.
    assert (few.name, used(few)) == ("scripted (c.yaml#default)", [("count",)])
    assert report_from_json(report_json(report)).coverage == report.coverage


def test_a_server_that_died_is_still_measured():
    report = suite(collection("steps: [{tool: crash}]"))
    assert (used(report.coverage.servers[0]), report.coverage.gaps) == ([("crash",)], [])


def test_an_unreadable_list_cannot_meet_a_minimum():
    path = collection("steps: [{tool: count}]", scripted("--broken-list", "prompts/list"))
    assert suite(path).exit_code == 0
    report = suite(path, min_coverage=0.1)
    assert report.exit_code == 1
    assert "could not be measured: in test.yaml, 'prompts/list' failed" in report.shortfall


def test_secrets_in_a_list_are_masked():
    masker = Masker()
    masker.add("hunter2hunter2")
    server = listing({**LISTS, "resources": [{"uri": "db://hunter2hunter2"}]})
    text = json.dumps(report_json(suite(collection("steps: [{tool: count}]", server), masker=masker))["coverage"])
    assert "db://" in text and "hunter2" not in text


@pytest.mark.parametrize(
    ("covered", "total", "minimum", "passes"),
    [(29, 100, 29, True), (2, 3, 66.66, True), (2, 3, 66.7, False), (9999, 10000, 100, False), (0, 0, 1, False)],
)
def test_the_minimum_is_exact(covered, total, minimum, passes):
    server = ServerCoverage("s", uses={Item("tool", str(index)): index < covered for index in range(total)})
    assert (Coverage([server], minimum).shortfall is None) == passes
    assert server.tally().percent < 100


def test_a_missed_minimum_is_red_in_every_report(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = workbench("run", collection("steps: [{tool: count}]", listing()), "--min-coverage", "50%", "-R", "out")
    reason = "coverage is 5.2%, below the minimum of 50%"
    assert result.returncode == 1
    assert "FAILED  1 passed" in result.stdout and reason in result.stdout
    assert "tools: <b>idle</b>" in result.stdout and "::error title=Coverage::" in result.stdout
    document = json.loads(next(Path("out").glob("*.json")).read_text())
    assert (document["status"], document["coverage"]["totals"]["tools"]) == ("failed", {"used": 1, "total": 2})
    assert ElementTree.parse("out/junit.xml").find(".//failure").get("message") == reason
    page = Path("out/report.html").read_text()
    assert reason in page and "&lt;b&gt;idle" in page and "<b>idle" not in page
    assert reason in Path("summary.md").read_text()


def test_a_minimum_must_be_a_percentage():
    result = workbench("run", "any.yaml", "--min-coverage", "101")
    assert (result.returncode, "from 0 to 100" in result.stderr) == (2, True)


def test_every_top_level_parameter_of_real_servers_can_be_covered():
    for contract in contracts().values():
        tools = contract["tools"]
        uses = [Use("tool", tool["name"], dict.fromkeys(tool["inputSchema"].get("properties", ()))) for tool in tools]
        server = coverage_of(Catalog.from_json(contract), uses)
        assert server.tally("parameters").used == sum(len(use.args) for use in uses)


PAGED = {"command": sys.executable, "args": ["-S", str(SERVERS / "paged.py")]}
FAILING = "args: {cursor: '3', bug: planned}"


@pytest.mark.parametrize(
    ("steps", "succeeded", "checked"),
    [
        (f"{{tool: list, {FAILING}, ignore_errors: true}}", 0, 0),
        (f"{{tool: list, {FAILING}, expect: {{is_error: true, contains: page}}}}", 0, 0),
        ("{tool: list, args: {cursor: '3', bug: schema}, expect: {path: $.more, equals: true}}", 0, 0),
        ("{tool: list, capture: {n: $.next}, expect: [{is_error: false}, {max_duration: 1m}]}", 1, 0),
        ("{tool: list, expect: [{path: $.items.pw, exists: false}, {contains: ''}]}", 1, 0),
        ("{tool: list, expect: {path: $.next, equals: wrong}, ignore_errors: true}", 1, 0),
        ("{tool: list, snapshot: true}", 1, 0),
        ("{tool: list, expect: {path: $.next, equals: '3'}}", 1, 1),
        ("{tool: list, expect: {rule: output.more}}", 1, 1),
        ("{id: a, tool: list}, {from: a, expect: {path: $.items, length: 3}}", 1, 1),
        ("{id: a, tool: list}, {tool: b, expect: {path: steps.a.output.items, length: 3}}", 2, 1),
    ],
)
def test_a_used_tool_may_neither_succeed_nor_be_checked(steps, succeeded, checked):
    coverage = suite(collection(f"steps: [{steps}]", PAGED)).coverage
    assert coverage.tally("succeeded") == (succeeded, 4)
    assert coverage.tally("checked") == (checked, 4)


def test_succeeded_and_checked_each_have_a_gate():
    steps = f"{{tool: list, expect: {{contains: items}}}}, {{tool: b}}, {{tool: c, {FAILING}, allow_error: tool}}"
    path = collection(f"steps: [{steps}]", PAGED)
    assert workbench("run", path, "--min-succeeded", "50", "--min-checked", "25").returncode == 0
    result = workbench("run", path, "--min-succeeded", "51", "--min-checked", "26", "-R", "out")
    assert result.returncode == 1
    assert "50% of the tools succeeded, below the minimum of 51%; 25% of the tools were checked" in result.stdout
    assert "Used, but never succeeded: c\n" in result.stdout
    assert "Succeeded, but never checked: b\n" in result.stdout
    assert "Succeeded, but never checked" in Path("out/report.html").read_text()
    document = json.loads(next(Path("out").glob("*.json")).read_text())
    assert document["coverage"]["checked"] == {"percent": 25, "tools": 1, "total": 4}
    assert report_from_json(document).shortfall == document["coverage"]["message"]


def test_the_cursor_that_paginate_sends_is_a_used_parameter():
    report = suite(collection("steps: [{tool: list, paginate: {items: $.items, cursor: $.next}}]", PAGED))
    assert used(report.coverage.servers[0]) == [("list",), ("list", "cursor")]
