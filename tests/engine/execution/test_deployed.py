"""Servers behind a URL that we start, HTTP statuses, notifications, cancelling and completions."""

import json
import socket
import sys
from urllib.parse import urlsplit

import pytest
from support import SERVERS, assert_passed, collection, problems, run, run_file, statuses, workbench, write

URL = "http://127.0.0.1:{{$port}}/mcp"
ADMIN = {
    "command": sys.executable,
    "args": ["-S", str(SERVERS / "roles.py"), "{{$port}}"],
    "url": URL,
    "auth": {"type": "bearer", "token": "admin-token"},
    "capabilities": {"extensions": {"example.org/ui": {}}},
}
ROLES = f"""
servers:
  admin: {json.dumps(ADMIN)}
  viewer: {{process: admin, auth: {{type: bearer, token: viewer-token}}}}
  nobody: {{process: admin}}
"""
SHARED_STATE = "[{tool: bump}, {tool: look, server: viewer, expect: {path: $.count, equals: %d}}]"


def with_roles(*steps):
    return run_file(write("test.yaml", f"{ROLES}steps: [{', '.join(steps)}]"))


def test_roles_share_a_process_that_ends_with_the_run():
    result = with_roles("{tool: bump}", "{tool: look, server: viewer, capture: {count: $.count, url: http.url}}")
    assert result.steps[1].captures["count"] == 1
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(result.steps[1].captures["url"]).port))


def test_refusals_can_be_expected():
    result = with_roles(
        "{tool: bump, server: viewer, expect: [{http_status: 403}, {path: $.reason, equals: admins only}]}",
        "{list: tools, server: nobody,"
        " expect: {http_status: 401, path: http.headers.WWW-Authenticate, equals: Bearer}}",
        "{tool: look, headers: {Authorization: null}, expect: {http_status: 401}}",
        "{tool: bump, server: viewer, headers: {authorization: Bearer admin-token}, expect: {http_status: 200}}",
    )
    assert_passed(result)
    assert not any(step.warnings for step in result.steps)


def test_any_other_answer_fails_the_status_check():
    result = with_roles(
        "{tool: bump, expect: {http_status: 401}}",
        "{tool: bump, server: viewer, expect: {http_status: 401}}",
        "{tool: bump, server: viewer, expect: {http_status: 401, not: true}}",
    )
    assert statuses(result) == ["failed", "failed", "error"]


def test_meta_and_capabilities_are_sent():
    meta = with_roles("{tool: look, meta: {tenant: a}}").steps[0].reply.output["meta"]
    assert meta["tenant"] == "a"
    declared = meta["io.modelcontextprotocol/clientCapabilities"]["extensions"]
    assert set(declared) == {"example.org/ui", "io.modelcontextprotocol/tasks"}


def test_a_crash_is_told_with_its_output_and_the_server_comes_back():
    crash, after = with_roles("{tool: crash}", "{tool: look}").steps
    assert crash.message == "the server exited with code 7"
    assert "out of luck" in crash.activity.stderr
    assert after.status == "passed"


@pytest.mark.parametrize(
    ("then", "said"),
    [("raise SystemExit(4)", "exited with code 4 before it listened"), ("input()", "did not listen at")],
)
def test_a_server_that_never_listens(then, said):
    server = ADMIN | {"args": ["-S", "-c", f"print('no database'); {then}", "{{$port}}"], "connect_timeout": "1s"}
    step = run("steps: [{tool: look}]", server).steps[0]
    assert said in step.message
    assert step.activity.stderr == ["no database"]


def test_a_port_in_use_is_not_tested_by_mistake():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        step = run("steps: [{tool: look}]", ADMIN | {"url": f"http://127.0.0.1:{port}/mcp"}).steps[0]
    assert f"port {port} is in use" in step.message


@pytest.mark.parametrize(
    ("text", "server", "message"),
    [
        ("steps: [{tool: a}]", {"url": URL}, "nothing listens on it"),
        ("steps: [{tool: a}]", {"command": "a", "url": URL}, "the program is not told"),
        ("steps: [{tool: a}]", {"process": "b"}, "no server 'b'"),
        ("steps: [{tool: a}]", {"command": "a", "capabilities": {"a.b/ui": {}}}, "name of an extension"),
        ("steps: [{tool: a, expect: {http_status: 401}}]", "demo", "needs HTTP"),
        ("steps: [{tool: a, expect: {http_status: 4010}}]", ADMIN, "at most 999"),
        ("steps: [{tool: a, args: {p: '{{$port}}'}}]", "demo", "'$port' is not set"),
        ("steps: [{notification: tools}]", "demo", "no earlier step subscribes"),
        ("steps: [{subscribe: tool}]", "demo", "not valid"),
        ("steps: [{complete: a}]", "demo", "needs one 'argument'"),
    ],
)
def test_bad_input_is_found_before_a_server_starts(text, server, message):
    problem = problems(text, server)[0]
    assert message in problem.message
    assert problem.position
    assert problem.hint


@pytest.mark.slow
def test_isolated_tests_get_a_process_each_side_by_side():
    tests = "".join(f"\n  - {{name: t{n}, steps: {SHARED_STATE % 1}}}" for n in range(3))
    done = workbench("run", "--headless", "-j", 2, write("test.yaml", f"{ROLES}isolation: test\ntests:{tests}"))
    assert done.returncode == 0, done.all


@pytest.mark.slow
def test_a_suite_shares_the_process_between_files():
    files = [
        write(f"{n}.yaml", f"{ROLES}isolation: suite\ntests: [{{name: t, steps: {SHARED_STATE % n}}}]") for n in (1, 2)
    ]
    done = workbench("run", "--headless", *files)
    assert done.returncode == 0, done.all


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["2026-07-28", "2025-11-25"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_notifications_cancelling_and_completions(transport, protocol):
    server = {"command": sys.executable, "args": ["-m", "mcp_workbench", "demo"], "protocol": protocol}
    if transport == "http":
        server |= {"args": [*server["args"], "--http", "{{$port}}"], "url": URL}
    text = """
        tests:
          - name: one that leaves a notification behind
            steps: [{subscribe: "notes://index"}, {tool: add_note, args: {title: a}}]
          - name: it is not this one's
            steps: [{subscribe: "notes://note/1"}, {notification: "notes://index", timeout: 100ms}]
          - name: an update comes once, and none after unsubscribing
            steps:
              - subscribe: notes://index
              - {tool: add_note, args: {title: b}}
              - {notification: "notes://index", expect: {equals: {uri: "notes://index"}}}
              - {no_notification: "notes://index", for: 50ms}
              - unsubscribe: notes://index
              - {tool: add_note, args: {title: c}}
              - {no_notification: "notes://index", for: 50ms}
          - name: an unwanted one
            steps:
              - subscribe: notes://index
              - {tool: delete_note, args: {id: 1}}
              - {no_notification: "notes://index", for: 20s}
          - name: cancelled
            steps:
              - {tool: count_words, args: {seconds: 2}, cancel_after: progress, expect: {path: progress, length: 1}}
              - {tool: count_words, args: {seconds: 60}, cancel_after: 50ms}
              - {complete: review_note, argument: {tone: f}, expect: {equals: [friendly, formal]}}
          - name: too quick to cancel
            steps: [{tool: list_notes, cancel_after: 20s}]
    """
    result = run_file(collection(text, server))
    assert [test.status.value for test in result.tests] == ["passed", "failed", "passed", "failed", "passed", "failed"]
