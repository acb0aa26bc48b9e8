"""`workbench inspect` and `workbench call`, through the installed command."""

import json
import os
import subprocess
import sys

import pytest
from support import WORKBENCH, collection, contracts, posix, scripted, scripted_argv, scripted_line, workbench, write

from mcp_workbench.authoring.starters import expand_uri, starter_step
from mcp_workbench.schema.validation import SchemaValidator


def test_inspect_shows_everything_with_steps_that_validate_when_pasted():
    output = workbench("inspect", "demo").stdout
    for part in ("add_note", "title", "required", "review_note", "notes://index", "notes://note/{id}", "read-only"):
        assert part in output
    assert "inputSchema" not in output
    steps = [line for line in output.splitlines() if line.startswith(("    - ", "      args:"))]
    write("pasted.yaml", "server: demo\nsteps:\n" + "\n".join(steps))
    assert len(steps) > 12
    assert workbench("validate", "--live", "--strict", "pasted.yaml").returncode == 0


def test_inspect_hides_nothing_and_its_json_can_stand_in_for_the_server():
    tools = [
        {"name": "fine", "inputSchema": {"type": "object"}, "x-extra": 1},
        {"name": "dangling", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}}}},
        {
            "name": "odd",
            "inputSchema": {"type": "object", "properties": {"x": True}},
            "outputSchema": {"type": "array"},
        },
        {"name": "invalid", "inputSchema": {"type": "object", "required": "a"}, "description": "\x1b]0;title\x07"},
        {"description": 5},
    ]
    write("lists.json", json.dumps({"tools": tools}))
    result = workbench(
        "inspect",
        "-o",
        "json",
        "--",
        *scripted_argv("--lists", "lists.json", "--page-size", 2, "--broken-list", "prompts/list"),
    )
    contract = json.loads(result.stdout)
    assert (contract["tools"], len(contract["resources"]), len(contract["resourceTemplates"])) == (tools, 3, 3)
    assert {(problem["list"], problem["name"]) for problem in contract["problems"]} == {
        ("prompts", None),
        ("server", None),
        *(("tools", name) for name in ("dangling", "odd", "invalid", "#5")),
    }
    (violation,) = (problem["message"] for problem in contract["problems"] if problem["list"] == "server")
    assert violation.endswith("description must be text, but is 5")
    shown = workbench("inspect", "-v", write("contract.json", result.stdout)).stdout
    assert "problem: in its inputSchema, the reference '#/$defs/Gone' leads nowhere" in shown
    assert "inputSchema: {" in shown
    assert "\x1b" not in shown


def test_starter_steps_are_valid_for_real_tools():
    tools = [tool for contract in contracts().values() for tool in contract["tools"]]
    assert len(tools) > 100
    for tool in tools:
        arguments = starter_step("tools", tool["name"], tool).get("args", {})
        assert SchemaValidator(tool["inputSchema"]).violations(arguments) == [], tool["name"]


@pytest.mark.parametrize(
    ("template", "uri"),
    [
        ("a://{x}", "a://b%2Fc"),
        ("a://{+x}", "a://b/c"),
        ("a://h{/x}{?y,z}", "a://h/b%2Fc?y={{n}}%20"),
        ("a://h{?z}", "a://h"),
    ],
)
def test_uri_templates(template, uri):
    assert expand_uri(template, {"x": "b/c", "y": "{{n}} "}) == uri


def test_the_schema_decides_each_type():
    result = workbench(
        "call", scripted_line(), "typed", "zip=01230", "count=5", 'point={"x": 1}', "flags:=[true]", "note={{x}}=y"
    )
    assert json.loads(result.stdout) == {
        "zip": "01230",
        "count": 5,
        "point": {"x": 1},
        "flags": [True],
        "note": "{{x}}=y",
    }


@pytest.mark.parametrize("source", ['{"count": 1}', "@args.json", "-"])
def test_arguments_as_one_document(source):
    write("args.json", '{"count": 1}')
    result = workbench("call", "typed", "--args", source, "zip=2", "--", *scripted_argv(), input='{"count": 1}')
    assert json.loads(result.stdout) == {"count": 1, "zip": "2"}


def test_resources_prompts_raw_results_and_a_collection_as_the_target():
    collection("vars: {value: from the file}", scripted(env={"OWN": "{{value}}"}))
    assert workbench("call", "test.yaml", "--resource", "test://1").stdout == "read test://1\n"
    assert workbench("call", "test.yaml", "--prompt", "p0", "n=5").stdout == '{"n": "5"}\n'
    raw = json.loads(workbench("call", "test.yaml", "env", "--server-env", "MORE=1", "-o", "json").stdout)
    assert {"OWN": "from the file", "MORE": "1"}.items() <= raw["structuredContent"]["env"].items()


def test_progress_goes_to_stderr():
    result = workbench("call", scripted_line(), "wait", "seconds:=0", "steps:=2")
    assert (result.stdout, result.stderr) == ("done\n", "progress: 50%\nprogress: 100%\n")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["demo", "get_note", "id=99"], 1, "There is no note 99"),
        (["demo", "clear_notes"], 1, "Delete every note"),
        ([scripted_line(), "tiped"], 1, "Did you mean 'typed'?"),
        ([scripted_line(), "typed", "count=many"], 1, "count must be of type integer"),
        (["demo"], 2, "Missing TOOL"),
        (["demo", "x", "oops"], 2, "not an assignment"),
        (["demo", "x", "a:={"], 2, "is not JSON"),
        (["demo", "x", "--header", "A: b"], 2, "Use --server-env"),
        (["http://127.0.0.1:99999/mcp", "x"], 2, "host or port is not valid"),
        (["ws://127.0.0.1:1/mcp", "x"], 2, "not a transport of MCP"),
        (["http://127.0.0.1:1/mcp", "x", "-H", "A: café"], 2, "outside ASCII"),
        (["dmeo", "x"], 3, "Did you mean 'demo'?"),
    ],
)
def test_call_failures(arguments, code, message):
    result = workbench("call", *arguments)
    assert result.returncode == code
    assert message in result.all


@posix
def test_a_question_is_asked_on_a_terminal():
    ours, theirs = os.openpty()
    os.write(ours, b"y\nperhaps\nyes\n")
    result = subprocess.run([WORKBENCH, "call", "demo", "clear_notes"], stdin=theirs, capture_output=True, text=True)
    assert json.loads(result.stdout) == {"deleted": 2}
    assert "Delete every note in the notebook?" in result.stderr
    assert "must be of type boolean" in result.stderr


def test_headers_from_the_command_line(http_server):
    url = http_server("--require-header", "Authorization", "Bearer abcd")
    assert workbench("inspect", url).returncode == 3
    assert workbench("inspect", url, "--header", "Authorization: Bearer abcd").returncode == 0


def test_a_server_that_fails_to_start_has_its_stdout_shown():
    assert (
        "missing config"
        in workbench("inspect", "--", sys.executable, "-c", "print('missing', 'config'); exit(1)").stderr
    )


def test_info_schema_and_an_unknown_command():
    assert json.loads(workbench("info", "-o", "json").stdout)["folders"]["config"].startswith(
        os.environ["WORKBENCH_HOME"]
    )
    assert "steps" in json.loads(workbench("schema").stdout)["properties"]
    assert "Did you mean 'validate'?" in workbench("valdate").stderr
