"""Reaching servers of every age, and saying why when that fails."""

import base64
import json
import os
import socket
import sys
from pathlib import Path

import pytest
from support import (
    assert_passed,
    calls,
    collection,
    logged,
    posix,
    run,
    run_file,
    scripted,
    scripted_argv,
    serving,
    statuses,
    stdio,
    step,
    warned,
    write,
)

ECHO = "steps: [{tool: echo, args: {n: 1}, expect: {equals: {n: 1}}}]"
REVISIONS = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_revision_is_chosen_automatically(revision, http_server):
    for server in (scripted("--revision", revision), http_server("--revision", revision)):
        result = run(ECHO, server)
        assert_passed(result)
        assert (result.servers[0].protocol, result.servers[0].name) == (revision, "scripted")


@pytest.mark.parametrize(("probe", "starts"), [("refuse", 1), ("ignore", 1), ("null-id", 1), ("die", 2), ("wedge", 2)])
def test_a_server_that_mishandles_the_probe_still_connects(probe, starts):
    assert_passed(run(ECHO, scripted("--probe", probe, "--log", "log.jsonl")))
    assert sum("pid" in entry for entry in logged()) == starts


def test_an_http_server_that_ignores_the_probe_still_connects(http_server):
    assert_passed(run(ECHO, http_server("--probe", "ignore")))


@pytest.mark.parametrize("slowness", [("--startup-delay", 2), ("--probe", "slow")])
def test_a_slow_modern_server_is_not_taken_for_an_old_one(slowness):
    result = run(ECHO, scripted("--revision", "2026-07-28", *slowness))
    assert_passed(result)
    assert result.servers[0].protocol == "2026-07-28"


@pytest.mark.slow
def test_a_server_that_needs_12_seconds_is_started_once_where_the_system_cannot_tell_if_it_reads(monkeypatch):
    monkeypatch.setattr("mcp_workbench.client.transport.process.ChildProcess.bytes_read", lambda self: None)
    slow = "import time; print(file=open('starts', 'a'), flush=True); time.sleep(12)"
    demo = "from mcp_workbench.cli.main import main; main()"
    result = run("steps: [{tool: list_notes}]", {"command": sys.executable, "args": ["-c", f"{slow}; {demo}", "demo"]})
    assert_passed(result)
    assert (result.servers[0].protocol, Path("starts").read_text()) == ("2026-07-28", "\n")


@pytest.mark.parametrize(
    ("speaks", "pinned", "message"),
    [
        ("2024-11-05", "2025-06-18", "does not speak 2025-06-18; it offered 2024-11-05"),
        ("2025-11-25", "2026-07-28", "refused 'server/discover'"),
        ("2026-07-28", "2025-11-25", "refused 'initialize'"),
        ("1999-01-01", "auto", "unknown protocol revision '1999-01-01'"),
    ],
)
def test_a_revision_that_the_server_does_not_speak(speaks, pinned, message):
    result = run(ECHO, scripted("--revision", speaks, protocol=pinned))
    assert result.exit_code == 3
    assert message in result.steps[0].message


@pytest.mark.parametrize(("style", "transport"), [("json", "http"), ("stream", "http"), ("sse", "sse")])
@pytest.mark.parametrize(
    ("keys", "header"),
    [
        ({"auth": {"type": "bearer", "token": "t0ken"}}, ("Authorization", "Bearer t0ken")),
        ({"auth": {"type": "api_key", "key": "k3y-1"}}, ("X-API-Key", "k3y-1")),
        ({"auth": {"type": "api_key", "key": "k3y-1", "header": "X-Own"}}, ("X-Own", "k3y-1")),
        (
            {"auth": {"type": "basic", "username": "ü", "password": "p:w"}},
            ("Authorization", "Basic " + base64.b64encode("ü:p:w".encode()).decode()),
        ),
        ({"headers": {"X-Team": "blue"}}, ("X-Team", "blue")),
    ],
)
def test_credentials_go_with_every_request_on_every_http_transport(http_server, style, transport, keys, header):
    result = run(ECHO, {"url": http_server("--require-header", *header, style=style), **keys})
    assert_passed(result)
    assert result.servers[0].transport == transport


def test_modern_http_requests_carry_their_routing_headers(http_server):
    tool = {
        "name": "env",
        "inputSchema": {"type": "object", "properties": {"r": {"type": "string", "x-mcp-header": "Region"}}},
    }
    write("lists.json", json.dumps({"tools": [tool]}))
    headers = step(
        "{tool: env, args: {r: north}}", http_server("--revision", "2026-07-28", "--lists", "lists.json")
    ).reply.output["headers"]
    assert {
        "mcp-method": "tools/call",
        "mcp-name": "env",
        "mcp-param-region": "north",
        "mcp-protocol-version": "2026-07-28",
    }.items() <= headers.items()


def failure(server):
    result = run("steps: [{tool: echo}, {tool: echo}]", server)
    assert (statuses(result), result.exit_code) == (["error", "error"], 3)
    assert result.steps[0].hint
    return result.steps[0]


def program(code, **keys):
    return stdio([sys.executable, "-S", "-c", f"import os, sys, time; {code}"], **keys)


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"command": "no-such-program"}, "command not found: no-such-program"),
        ("no-such-name", "command not found, and no server has this name"),
        ({"command": "./test.yaml"}, "Permission denied" if os.name == "posix" else "cannot run"),
        ({"command": "sh", "cwd": "missing"}, "does not exist"),
        pytest.param(stdio(["sh", "-c", "kill -SEGV $$"]), "was killed by signal 11", marks=posix),
        (program("os.close(1); time.sleep(60)"), "closed its standard output"),
        pytest.param(
            stdio(["sleep", "60"], connect_timeout="1s"),
            "no answer to 'server/discover' within 1s: it never read its standard input",
            marks=posix,
        ),
        (
            program("sys.stdin.read()", connect_timeout="1s", protocol="2025-11-25"),
            "no answer to 'initialize' within 1s",
        ),
    ],
)
def test_a_server_that_cannot_start(server, message):
    assert message in failure(server).message


def test_an_exit_shows_its_code_and_the_end_of_stderr():
    result = failure(program("print('usage: x', flush=True); print('need KEY', file=sys.stderr); sys.exit(3)"))
    assert (result.message, result.activity.stderr) == ("the server exited with code 3", ["need KEY"])
    assert "usage: x" in warned(result)[0]


def test_a_refused_connection():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "connection refused" in failure(f"http://127.0.0.1:{unused.getsockname()[1]}/mcp").message


@pytest.mark.parametrize("style", ["json", "sse"])
def test_http_statuses_are_named(http_server, style):
    url = http_server("--require-header", "Authorization", "x", style=style)
    assert 'HTTP 401 Unauthorized (WWW-Authenticate: Bearer realm="test")' in failure(url).message
    assert "HTTP 404" in failure({"url": url.replace("/mcp", "/wrong"), "headers": {"Authorization": "x"}}).message


@pytest.mark.parametrize("style", ["json", "sse"])
@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("{code: 401, headers: {WWW-Authenticate: Bearer}}", "HTTP 401 Unauthorized (WWW-Authenticate: Bearer)"),
        ("{code: 429, headers: {Retry-After: 7}}", "HTTP 429 Too Many Requests (Retry-After: 7)"),
        ("{code: 502, type: text/html, body: <html>}", "HTTP 502 Bad Gateway, with an HTML page"),
    ],
)
def test_an_http_failure_on_one_call_is_not_the_tools_error(http_server, style, args, message):
    result = run(
        f"steps: [{{tool: status, args: {args}, expect: {{is_error: true}}}}, {{tool: echo}}]", http_server(style=style)
    )
    assert statuses(result) == ["error", "passed"]
    assert message in result.steps[0].message


def test_a_redirect_is_followed_only_within_the_origin(http_server):
    assert_passed(run(ECHO, http_server("--redirect", "/mcp/")))
    elsewhere = http_server("--log", "log.jsonl")
    assert f"a redirect to {elsewhere}" in failure(http_server("--redirect", elsewhere)).message
    assert [entry for entry in logged() if "method" in entry] == []


def test_a_notification_that_is_never_acknowledged_holds_nothing_up_for_good(http_server):
    result = step("{tool: echo}", http_server("--mute-notifications"))
    assert (result.status, warned(result)) == (
        "passed",
        ["the server did not acknowledge 'notifications/initialized' with HTTP 202"],
    )


def test_an_ended_session_is_named_and_the_call_is_not_repeated(http_server):
    text = "steps: [{tool: status, args: {code: 500, forget_session: true}}, {tool: count}, {tool: count}]"
    result = run(text, http_server())
    assert "the server ended the session (HTTP 404)" in result.steps[1].message
    assert (result.steps[2].reply.output, "connected to again" in warned(result.steps[2])[0]) == ({"n": 1}, True)


def test_an_http_server_that_dies_in_mid_call():
    with serving(scripted_argv("--http", "stream")) as url:
        result = run("steps: [{tool: crash}, {tool: echo}]", url)
    assert (statuses(result), result.exit_code) == (["error", "error"], 3)
    assert "ended without a reply" in result.steps[0].message
    # Which of the two it is depends on whether the system has closed the dead server's port yet.
    assert result.steps[1].message.startswith((f"connection refused at {url}", f"the connection to {url} broke"))


def test_death_in_mid_call_is_reported_and_the_next_step_gets_a_new_server():
    result = run("steps: [{tool: crash, args: {code: 7, stderr: last words}}, {tool: echo}]")
    assert (statuses(result), result.exit_code) == (["error", "passed"], 3)
    assert (result.steps[0].message, result.steps[0].activity.stderr) == (
        "the server exited with code 7",
        ["last words"],
    )
    assert "started again" in warned(result.steps[1])[0]


@pytest.mark.parametrize("banner", ["ready\\n", "ready"])
def test_a_banner_on_stdout_is_shown_and_does_not_hang(banner):
    result = step("{tool: echo}", scripted("--banner", banner))
    assert result.status == "passed"
    assert "stray text on stdout" in warned(result)[0]
    assert "ready" in warned(result)[0]


GOOD = '{"jsonrpc": "2.0", "id": $ID, "result": {"content": []}}'
UNREADABLE = [
    (f"[{GOOD}]".encode(), "a batch"),
    (b'{"jsonrpc": "2.0", "id": $ID, "result": null}', "its result is null"),
    (b'{"id": $ID, "result": {}}', 'lacks "jsonrpc"'),
    (b'{"jsonrpc": "2.0", "id": $ID, "error": "bad"}', "its error lacks"),
    (b'{"jsonrpc": "2.0", "id": $ID, "result": {"n": NaN}}', "NaN is not JSON"),
    (b'{"jsonrpc": "2.0", "id": $ID, "result": {"s": "\xff"}}', "not valid UTF-8"),
    (b'{"jsonrpc": "2.0", "id": $ID, "result": {"a": ' + b"[" * 10_000 + b"]" * 10_000 + b"}}", "levels deep"),
    (f"oops{GOOD}".encode(), "glued to the front"),
]


@pytest.mark.parametrize("style", [None, "json", "stream", "sse"])
def test_an_unreadable_reply_ends_its_step_with_the_cause(style, http_server):
    steps = [
        {"tool": "raw", "args": {"base64": base64.b64encode(data).decode()}, "expect": {"is_error": True}}
        for data, _ in UNREADABLE
    ]
    result = run(f"steps: {json.dumps([*steps, {'tool': 'echo'}])}", http_server(style=style) if style else None)
    assert statuses(result) == ["error"] * len(UNREADABLE) + ["passed"]
    for outcome, (_, cause) in zip(result.steps, UNREADABLE, strict=False):
        assert cause in outcome.message


def test_a_reply_with_a_wrong_id_and_a_second_reply_are_warnings():
    wrong = step(f"{{tool: raw, args: {{line: '{GOOD.replace('$ID', '999')}'}}, timeout: 300ms}}")
    assert (wrong.status, "matches no request" in warned(wrong)[0]) == ("error", True)
    twice = step(f"{{tool: raw, args: {{line: {json.dumps(GOOD + chr(10) + GOOD)}}}}}")
    assert (twice.status, "twice" in warned(twice)[0]) == ("passed", True)


@pytest.mark.parametrize("style", [None, "stream"])
def test_a_large_result_arrives_whole(style, http_server):
    result = step(
        "{tool: big, args: {rows: 20000}, expect: {path: $.rows, length: 20000}}",
        http_server(style=style) if style else None,
    )
    assert result.status == "passed"


@pytest.mark.parametrize("kind", ["tools", "resources", "templates", "prompts"])
def test_lists_are_followed_through_their_pages(kind):
    whole = step(f"{{list: {kind}}}").reply.output
    assert len(whole) >= 3
    assert step(f"{{list: {kind}}}", scripted("--page-size", 1)).reply.output == whole
    stuck = step(f"{{list: {kind}}}", scripted("--stuck-cursor"))
    assert stuck.reply.output == whole
    assert "repeats the cursor 'a'" in warned(stuck)[0]


def test_invalid_tools_and_a_broken_list_do_not_stop_calls():
    tools = [
        7,
        {"name": "gone", "inputSchema": {"properties": {"a": {"$ref": "#/$defs/Gone"}}}},
        {"name": "echo", "inputSchema": {"type": "object"}},
    ]
    write("lists.json", json.dumps({"tools": tools}))
    result = run("steps: [{tool: echo}, {tool: gone, args: {a: 1}}]", scripted("--lists", "lists.json"))
    assert_passed(result)
    assert "leads nowhere" in warned(result.steps[1])[0]
    assert "not prechecked" in warned(step("{tool: echo}", scripted("--broken-list", "tools/list")))[0]


@posix
def test_a_schema_pattern_that_takes_exponential_time_is_given_up():
    tool = {"name": "echo", "inputSchema": {"type": "object", "properties": {"s": {"pattern": "^(a+)+$"}}}}
    write("lists.json", json.dumps({"tools": [tool]}))
    result = step(f"{{tool: echo, args: {{s: {'a' * 60}b}}}}", scripted("--lists", "lists.json"))
    assert (result.status, "takes too long" in warned(result)[0]) == ("passed", True)


def test_paths_start_at_the_files_folder_and_arguments_stay_whole():
    Path("my tests/srv").mkdir(parents=True)
    server = scripted("--log", "a log.jsonl", cwd="./srv", roots=["data"])
    path = collection(
        "steps: [{tool: env}, {tool: ask, args: {questions: [{method: roots/list}]}}]", server, "my tests/t.yaml"
    )
    first, second = run_file(path).steps
    assert first.reply.output["cwd"] == os.path.abspath("my tests/srv")
    assert len(calls("my tests/srv/a log.jsonl")) == 2
    assert second.reply.output["answers"][0]["roots"][0]["uri"] == Path("my tests/data").absolute().as_uri()


@pytest.mark.parametrize(
    ("inherit", "expected"), [(True, {"ONE", "TWO", "OWN"}), (False, {"OWN"}), (["TWO"], {"TWO", "OWN"})]
)
def test_inherit_env(monkeypatch, inherit, expected):
    monkeypatch.setenv("ONE", "1")
    monkeypatch.setenv("TWO", "2")
    env = step("{tool: env}", scripted(inherit_env=inherit, env={"OWN": 3})).reply.output["env"]
    assert env.keys() & {"ONE", "TWO", "OWN"} == expected
    assert (env["OWN"], "PATH" in env) == ("3", True)
