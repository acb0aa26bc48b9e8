"""A failure shows its cause first, and once."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest
from support import collection, run, run_file, scripted, stdio, step, workbench, write

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.details import failure_lines, step_duration
from mcp_workbench.reports.junit import junit_xml


def shown(result):
    return plain_text(failure_lines(result))


def cases(*runs):
    return list(ElementTree.fromstring(junit_xml(Report(list(runs)))).iter("testcase"))


@pytest.mark.slow
def test_a_python_tools_exception_and_its_authors_frames_come_first_and_alone():
    write(
        "server.py",
        """
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("raising")

        @server.tool()
        def look_up(key: str) -> dict:
            return {}[key]

        server.run()
        """,
    )
    text = "steps: [{tool: look_up, args: {key: a}, expect: [{path: $.a, equals: 1}, {path: $.b, equals: 1}]}]"
    collection(text, stdio([sys.executable, "server.py"]))
    output = workbench("run", "test.yaml", "-q").stdout
    assert output.splitlines()[1].strip() == "test.yaml:1: the server raised KeyError: 'a'"
    assert output.splitlines()[2].endswith("server.py:7 in look_up: return {}[key]")
    assert output.count("KeyError") == 1
    assert "site-packages" not in output
    assert "$.a" not in output


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_server_that_dies_of_an_exception_shows_it_first():
    write(
        "server.mjs",
        """
        import readline from "node:readline";
        const results = {
          initialize: () => ({ protocolVersion: "2025-11-25", capabilities: {}, serverInfo: { name: "n", version: "1" } }),
          "tools/call": (params) => params.arguments.user.name,
        };
        readline.createInterface({ input: process.stdin }).on("line", (line) => {
          const { id, method, params } = JSON.parse(line);
          const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: "no" } };
          if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
        });
        """,
    )
    first, frame, *_ = shown(step("{tool: greet, precheck: false}", stdio(["node", "server.mjs"]))).splitlines()
    assert first.endswith("the server raised TypeError: Cannot read properties of undefined (reading 'name')")
    assert "server.mjs:4 in tools/call" in frame


def test_a_stack_in_the_answer_is_cut_down_too():
    stack = "TypeError: x\n    at f (/app/a.js:3:1)\n    at g (/app/node_modules/sdk/b.js:9:1)"
    answer = {"isError": True, "content": [{"type": "text", "text": stack}]}
    result = step(json.dumps({"tool": "reply", "args": {"result": answer}}))
    assert result.message == "the server raised TypeError: x\n  at /app/a.js:3 in f\nthe tool reported an error"


def test_an_unexpected_error_is_the_only_failure():
    result = step("{tool: count, args: {fail_below: 9}, expect: [{path: $.a, equals: 1}], capture: {b: $.b}}")
    assert result.cause == "error-answer"
    assert [check for check in result.checks if not check.passed] == []


@pytest.mark.parametrize(
    "checks",
    [
        "[{path: $.user.a, equals: 1}, {path: $.user.b, equals: 1}]",
        "[{path: $.user.a, equals: 1}], capture: {b: $.user.b}",
        "[{contains: denied}, {is_error: true}]",
    ],
)
def test_checks_that_fail_of_one_cause_are_shown_as_one(checks):
    text = shown(step(f"{{tool: echo, args: {{n: 1}}, expect: {checks}}}"))
    assert text.count("test.yaml:2: ") == 1
    assert "the same cause fails 1 more check" in text


def test_checks_that_fail_of_different_causes_are_each_shown():
    text = shown(step("{tool: echo, args: {n: 1}, expect: [{path: $.a, equals: 1}, {path: $.b, equals: 1}]}"))
    assert text.count("test.yaml:2: ") == 2


def exiting(then):
    """The shell outlives the server, and leaves when the next step's program tells it to."""
    line = 'exec 3<&0; "$@" <&3 & until [ -e stop ]; do sleep 0.02; done; rm stop; echo out of disk >&2; exit 4'
    server = scripted()
    steps = "[{tool: echo}, {exec: [sh, -c, 'touch stop; while [ -e stop ]; do sleep 0.02; done']}, {sleep: 600ms}"
    return collection(f"steps: {steps}{then}]", stdio(["sh", "-c", line, "-", server["command"], *server["args"]]))


def test_a_server_that_exits_between_steps_is_a_warning_with_its_code_and_stderr():
    (warning,) = run_file(exiting(", {tool: echo}")).steps[-1].warnings
    assert warning.code is WarningCode.SERVER_EXITED
    assert "exited with code 4 between two steps" in warning.message
    assert warning.message.endswith("out of disk")


@pytest.mark.parametrize("then", [", {tool: echo}", ""])
def test_strict_fails_a_server_that_exits_by_itself(then):
    (failure,) = run_file(exiting(then), strict=True).failures
    assert "exited with code 4" in failure.message


def test_an_exit_that_failed_a_step_is_not_told_again():
    result = run("steps: [{tool: crash}, {tool: echo}]")
    assert [warning.code for warning in result.steps[1].warnings] == [WarningCode.RECONNECTED]


def test_a_step_that_retries_shows_the_time_of_all_its_attempts():
    result = run("steps: [{tool: count, args: {fail_below: 2}, retry: {retries: 3, delay: 10ms}}]")
    result.steps[0].timing.elapsed_ms = 5000
    assert step_duration(result.steps[0]) in ("5s", "5.00s")
    assert cases(result)[0].get("time") == "5.000"
    assert "attempts" in cases(result)[0].findtext("system-out")


def test_junit_cases_are_unique_across_files_and_names():
    text = "steps: [{name: x, sleep: 1ms}, {name: x, sleep: 1ms}, {name: x (2), sleep: 1ms}]"
    runs = [run_file(collection(text, name=name)) for name in ("a/smoke.yaml", "b/smoke.yaml")]
    assert [(case.get("classname"), case.get("name")) for case in cases(*runs)] == [
        (f"smoke ({folder}/smoke.yaml)", name) for folder in "ab" for name in ("x", "x (3)", "x (2)")
    ]
