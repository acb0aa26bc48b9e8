"""Orchestra collections: every key, passing and failing, before and after `convert`."""

import json
import os
from pathlib import Path

import pytest
from support import SERVERS, calls, collection, problems, run_file, scripted, scripted_argv, serving, workbench, write
from support.foreign import converted, run_both, verdict

DATA = (
    "{id: a, type: tool_call, tool: echo, input: {n: 1, tags: [x, y], word: hello, "
    "none: null}, save: $.structuredContent}"
)
TOOL_ERROR = "{id: a, type: tool_call, tool: reply, input: {result: {content: [], isError: true}}}"
RPC_ERROR = "{id: a, type: tool_call, tool: reply, input: {error: {code: -32000, message: no}}}"
SLOW = "{id: a, type: tool_call, tool: wait, input: {seconds: 0.05, steps: 400}}"


def orchestra(*steps, top="", server=None, name="test.yaml"):
    return collection(f"version: 1\n{top}\nsteps:\n" + "".join(f"  - {step}\n" for step in steps), server, name)


def check(text, number=0):
    return f"{{id: c{number}, type: assert, from: a, check: {{{text}}}}}"


@pytest.mark.parametrize(
    ("op", "passing", "failing"),
    [
        ("jsonpath_exists", "path: $.none", "path: $.missing"),
        ("jsonpath_exists", "path: '$.tags[*]'", "path: '$.tags[5]'"),
        ("jsonpath_eq", "path: $.n, value: 1", "path: $.n, value: '1'"),
        ("jsonpath_eq", "path: none, value: null", "path: word, value: null"),
        ("jsonpath_eq", "path: $.tags, value: [x, y]", "path: $.missing, value: [x, y]"),
        ("jsonpath_contains", "path: $.word, value: ell", "path: $.word, value: all"),
        ("jsonpath_contains", "path: $.tags, value: x", "path: $.tags, value: z"),
        ("jsonpath_len_eq", "path: $.tags, value: 2", "path: $.tags, value: 3"),
        ("jsonpath_len_gte", "path: $.tags, value: '2'", "path: $.tags, value: 3"),
        ("jsonpath_len_lte", "path: $.tags, value: 2", "path: $.tags, value: 1"),
    ],
)
def test_ops(op, passing, failing):
    result = run_both(orchestra(DATA, check(f"op: {op}, {passing}"), check(f"op: {op}, {failing}", 1)))
    assert verdict(result) == "ppf"
    assert result.steps[2].checks[0].line == 6


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([DATA, check("op: no_error"), check("op: is_error", 1)], "ppf"),
        ([TOOL_ERROR], "p"),
        ([TOOL_ERROR, check("op: is_error"), check("op: no_error", 1)], "ppf"),
        ([TOOL_ERROR[:-1] + ", save: $.structuredContent.id}", check("op: is_error")], "pp"),
        ([RPC_ERROR], "f"),
        ([RPC_ERROR, check("op: no_error")], "fs"),
        ([RPC_ERROR, check("op: is_error"), check("op: jsonpath_exists, path: $.content", 1)], "ppf"),
        (["{id: a, type: tool_call, tool: crash}", check("op: is_error")], "es"),
        (["{id: a, type: tool_call, tool: nonesuch}", check("op: is_error")], "pp"),
        (["{id: a, type: tool_call, tool: typed, input: {count: many}}"], "p"),
        (["{id: a, type: tool_call, tool: echo, input: null, save: $.nothing}", check("op: no_error")], "fs"),
    ],
)
def test_errors_fail_only_what_they_should(steps, expected):
    assert verdict(run_both(orchestra(*steps))) == expected


def test_asserts_see_the_raw_result_or_what_was_saved():
    call = "{id: a, type: tool_call, tool: reply, input: {text: '[1]'}%s}"
    raw, saved = check("op: jsonpath_eq, path: '$.content[0].text', value: '[1]'"), "op: jsonpath_eq, value: text"
    assert verdict(run_both(orchestra(call % "", raw))) == "pp"
    assert (
        verdict(run_both(orchestra(call % ", save: '$.content[*].type'", raw, check(f"{saved}, path: '$[0]'", 1))))
        == "pfp"
    )


def test_env_comes_before_the_process_environment(monkeypatch):
    monkeypatch.setenv("A", "process")
    monkeypatch.setenv("B", "process")
    top = "env: {A: 1.10, 2nd.name: '{{env.A}}!', B: '{{env.B}}+', API_TOKEN: hunter2-secret}"
    given = "{a: '{{env.A}}', b: '{{ env.B }}', c: 'C:\\{{env.2nd.name}}', d: 'Hi {{name}}', e: '{{env.API_TOKEN}}'}"
    path = orchestra(
        f"{{id: a, type: tool_call, tool: echo, input: {given}}}", top=top, server=scripted("--log", "log.jsonl")
    )
    assert "hunter2" not in str(run_both(path).steps[0].request.args)
    sent = {"a": "1.10", "b": "process+", "c": "C:\\1.10!", "d": "Hi {{name}}", "e": "hunter2-secret"}
    assert [call["arguments"] for call in calls()] == [sent, sent]


def test_an_unset_variable_is_an_error_before_and_after():
    path = orchestra("{id: a, type: tool_call, tool: echo, input: {a: '{{env.NOT_SET}}'}}")
    for file in (path, converted(path)):
        assert [error.message for error in run_file(file).errors] == ["the environment variable NOT_SET is not set"]


def test_a_timeout_is_a_total():
    path = orchestra(SLOW, check("op: is_error"), top="defaults: {timeout_ms: 1000}")
    result = run_both(path)
    assert verdict(result) == "es"
    assert "Raise 'timeout_ms'" in result.steps[0].hint
    short = orchestra(SLOW.replace("400", "4"), top="defaults: {timeout_ms: 1}")
    assert verdict(run_both(short, timeout=60)) == "p"
    assert "defaults: {timeout: 30s, deadline: 30s" in converted(orchestra(DATA)).read_text()


@pytest.mark.parametrize(("step", "retries", "attempts"), [(RPC_ERROR, 0, 1), (RPC_ERROR, 1, 2), (TOOL_ERROR, 1, 1)])
def test_retries(step, retries, attempts):
    assert run_both(orchestra(step, top=f"defaults: {{retries: {retries}}}")).steps[0].timing.attempts == attempts


def test_name_delay_and_any_id():
    steps = (
        "{id: 'call 1.a', type: tool_call, tool: echo, delay_ms: 15}",
        "{id: call_1_a, type: assert, from: 'call 1.a', check: {op: no_error}, delay_ms: 2.5}",
    )
    path = orchestra(*steps, top="name: Mine")
    result = run_both(path)
    assert (result.collection_name, verdict(result), result.steps[0].name) == ("Mine", "pp", "call 1.a")
    assert [line.strip() for line in converted(path).read_text().splitlines() if "delay" in line] == [
        "delay: 15ms",
        "delay: 2.5ms",
    ]


def test_the_server_starts_in_the_users_folder():
    for folder, code in ((".", f'exec {" ".join(scripted_argv())} "$@"'), ("suite", "exit 1")):
        write(f"{folder}/serve", f"#!/bin/sh\n{code}\n").chmod(0o755)
    server = {
        "transport": "stdio",
        "command": "./serve",
        "args": ["--page-size", 50],
        "env": {"N": 1},
        "url": "http://127.0.0.1:1",
    }
    path = orchestra(
        "{id: a, type: tool_call, tool: env, save: $.structuredContent}", server=server, name="suite/test.yaml"
    )
    seen = run_both(path).steps[0].reply.output
    assert (seen["cwd"], seen["argv"][1:], seen["env"]["N"]) == (os.getcwd(), ["--page-size", "50"], "1")
    Path("serve").unlink()
    assert run_both(path).exit_code == 3


@pytest.mark.parametrize(
    ("auth", "header"),
    [
        ({"type": "bearer", "token": "{{env.SECRET}}"}, ("Authorization", "Bearer right")),
        ({"type": "api_key", "key": "{{env.SECRET}}"}, ("X-API-Key", "right")),
        ({"type": "api_key", "key": "{{env.SECRET}}", "header": "X-Mine"}, ("X-Mine", "right")),
        ({"type": "basic", "username": "u", "password": "{{env.SECRET}}"}, ("Authorization", "Basic dTpyaWdodA==")),
    ],
)
def test_auth(http_server, auth, header):
    server = {"transport": "http", "url": http_server("--require-header", *header), "auth": auth}
    assert verdict(run_both(orchestra(DATA, top="env: {SECRET: right}", server=server))) == "p"
    assert verdict(run_both(orchestra(DATA, top="env: {SECRET: wrong}", server=server))) == "e"


def test_an_sse_url_may_lack_its_last_part():
    for file in SERVERS.glob("scripted*.py"):
        write(file.name, file.read_text().replace('("/mcp", "/messages")', '("/v1/sse", "/messages")'))
    with serving([*scripted_argv()[:2], "scripted.py", "--http", "sse"]) as url:
        for ending, expected in (("/v1", "p"), ("/v1/", "p"), ("/v1/sse", "p"), ("/v2", "e")):
            server = {"transport": "sse", "url": "{{env.URL}}"}
            path = orchestra(DATA, top=f"env: {{URL: '{url.replace('/mcp', ending)}'}}", server=server)
            assert verdict(run_both(path)) == expected


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("version: 2\nsteps: [{type: tool_call, tool: a}]", (1, 10), "Only version 1"),
        ("- type: tool_call\n  tool: a\n  inptu: {}", (5, 3), "Did you mean 'input'?"),
        ("- type: tool_call\n  tool: a\n  args: {}", (5, 3), "'version' makes this an Orchestra collection"),
        ("- id: a\n  type: call\n  tool: a", (4, 9), "'call' is not valid"),
        ("- id: a\n  tool: a", (3, 3), "needs 'type'"),
        ("- id: a\n  type: tool_call", (3, 3), "needs 'tool'"),
        ("- type: tool_call\n  tool: a\n  from: b", (5, 3), "type: assert"),
        ("- type: tool_call\n  tool: a\n  save: $.a[", (5, 9), "not valid JSONPath"),
        ("- type: tool_call\n  tool: a\n  delay_ms: 1s", (5, 13), "must be a number"),
        ("- type: tool_call\n  tool: a\n  input:\n    deep:\n      - '{{env.NOT_SET}}'", (7, 9), "NOT_SET is not set"),
        ("- type: tool_call\n  tool: a\n  input: {a: '{{evn.X}}'}", (5, 14), "sent as it is"),
        ("- type: assert\n  from: b\n  check: {op: no_error}", (4, 9), "no earlier step has the id 'b'"),
        (f"- {DATA}\n- {DATA}", (4, 8), "duplicate id"),
        (f"- {DATA}\n- type: assert\n  from: a\n  check:\n    op: jsonpath_equals", (7, 9), "jsonpath_eq"),
        (f"- {DATA}\n- type: assert\n  from: a\n  check:\n    op: jsonpath_eq", (7, 5), "needs a 'value'"),
        (f"- {DATA}\n- type: assert\n  from: a\n  check:\n    op: jsonpath_len_eq\n    value: x", (8, 12), "a length"),
        (f"- {DATA}\n- type: assert\n  from: a\n  check:\n    op: jsonpath_exists\n    path: $.[", (8, 11), "JSONPath"),
        (f"- {DATA}\ndefaults:\n  timeout_ms: 0", (5, 15), "at least 1"),
    ],
)
def test_a_mistake_is_reported_once_at_its_own_line(text, place, words):
    [problem] = problems(text if text.startswith("version") else f"version: 1\nsteps:\n{text}", scripted())
    assert (problem.position.line, problem.position.column) == place
    assert words in f"{problem.message} {problem.hint}"


@pytest.mark.slow
def test_every_command_takes_the_file():
    path = orchestra(DATA, check("op: no_error"), top="env: {A: b}")
    assert workbench("run", ".").returncode == 0
    assert workbench("validate", "--live", "--strict", path).returncode == 0
    assert json.loads(workbench("inspect", path, "-o", "json").stdout)["serverInfo"]["name"] == "scripted"
    assert "from-call" in workbench("call", path, "reply", "text=from-call").stdout
    wrong = workbench("validate", "--live", orchestra("{id: a, type: tool_call, tool: ecko}"))
    assert wrong.returncode == 2
    assert "test.yaml:4:36: error: the server has no tool 'ecko'" in wrong.stdout
    assert (
        workbench(
            "validate", "--live", orchestra("{id: a, type: tool_call, tool: ecko}", check("op: is_error"))
        ).returncode
        == 0
    )
