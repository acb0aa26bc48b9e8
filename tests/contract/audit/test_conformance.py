"""Each check against a server that breaks it, and against that server's mended twin."""

import asyncio
import contextlib
import importlib.util
import json
import re
import sys
import threading
from functools import partial

import pytest
from support import ROOT, SERVERS, WORKBENCH, calls, logged, node_server, serving, workbench, write

from mcp_workbench.contract.audit.auditing import RULES, AuditOptions, ConformanceOptions, audit_server
from mcp_workbench.contract.audit.conformance.check import REVISIONS
from mcp_workbench.contract.audit.conformance.running import CHECKS
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.servers import opened
from mcp_workbench.servers.settings import ServerSettings

SCRIPT = SERVERS / "nonconforming.py"
NEW, OLD, BATCHING, FIRST = "2026-07-28", "2025-11-25", "2025-03-26", "2024-11-05"
TOKEN = "s3cr3t-t0ken"
WAITS = ("falsy-id", "unknown-method", "reads-chunks", "lingers", "no-acknowledgement")
"""The faults that show as silence."""

# The rule, the transport, the revision, the faults, the severity, and words of the finding.
BREACHES = [
    ("notification-answered", "stdio", OLD, "answers-notifications", "error", "a notification got error -32601"),
    ("notification-answered", "http", OLD, "answers-notifications", "error", "got HTTP 200 and a body"),
    ("request-id", "http", OLD, "falsy-id", "error", "the id 0 got HTTP 202"),
    ("request-id", "stdio", NEW, "numbered-id", "error", '"900001" came back as 900001'),
    ("unknown-method", "stdio", OLD, "unknown-method", "error", "got no reply"),
    ("unknown-method", "stdio", OLD, "dies-on-unknown-method", "error", "exited with code 7"),
    ("unknown-method", "http", OLD, "serves-anything", "error", "got HTTP 200 and a result"),
    ("unknown-method", "http", OLD, "wrong-code", "note", "error -32603, not error -32601"),
    ("unknown-method", "http", NEW, "wrong-code", "error", "not HTTP 404 and error -32601"),
    ("invalid-params", "http", OLD, "nameless-call", "error", "without a name got HTTP 200 and a result"),
    ("line-framing", "stdio", OLD, "reads-chunks", "error", "1 got no reply"),
    ("batch", "http", BATCHING, "no-batches", "error", "got HTTP 400"),
    ("batch", "stdio", BATCHING, "no-batches", "error", "got error -32600"),
    ("malformed-json", "stdio", OLD, "malformed", "note", "got no reply, not error -32700"),
    ("malformed-json", "stdio", NEW, "dies-on-malformed", "error", "exited with code 7"),
    ("malformed-json", "http", OLD, "malformed", "error", "got HTTP 202, not an error status"),
    ("malformed-json", "sse", FIRST, "malformed", "note", "not error -32700"),
    ("invalid-request", "stdio", OLD, "non-request", "error", "is a number got a result"),
    ("invalid-cursor", "http", NEW, "any-cursor", "note", "made-up cursor got HTTP 200 and a result"),
    ("unknown-tool", "http", OLD, "any-tool", "error", "an unknown tool got HTTP 200 and a result"),
    ("unchecked-input", "http", OLD, "unchecked", "error", "'light' succeeded without"),
    ("tool-result", "http", NEW, "wrong-output", "error", "breaks the outputSchema of 'light'"),
    ("tool-result", "stdio", OLD, "dies-on-wrong-output", "error", "exited with code 7"),
    ("unknown-resource", "http", NEW, "empty-contents", "error", "not error -32602"),
    ("unknown-resource", "http", OLD, "empty-contents", "note", "not error -32002"),
    ("invalid-prompt", "http", OLD, "any-prompt", "note", "an unknown prompt got"),
    ("invalid-log-level", "http", OLD, "any-level", "note", "an unknown log level got"),
    ("invalid-log-level", "http", NEW, "any-level", "note", "an unknown log level got"),
    ("undeclared-feature", "http", NEW, "undeclared-prompts", "error", "1 prompt without declaring 'prompts'"),
    ("undeclared-feature", "http", OLD, "undeclared-completions", "error", "without declaring 'completions'"),
    ("undeclared-feature", "http", OLD, "undeclared-logging", "error", "without declaring 'logging'"),
    ("meta-key", "http", OLD, "bad-meta-key", "error", "the key '_private'"),
    ("meta-key", "http", NEW, "bare-extension", "error", "the extension 'rooms'"),
    ("unknown-task", "http", OLD, "with-tasks task-code", "error", "error -32603, not error -32602"),
    ("task-life-cycle", "http", OLD, "with-tasks task-not-required", "error", "a plain call to 'survey'"),
    ("task-life-cycle", "http", OLD, "with-tasks born-completed", "error", "began as 'completed'"),
    ("task-life-cycle", "http", OLD, "with-tasks unlisted-task", "error", "'tasks/list' lacks"),
    ("task-life-cycle", "http", OLD, "with-tasks unrelated-result", "error", "does not name its task"),
    ("task-life-cycle", "http", OLD, "with-tasks cancels-ended", "error", "cancelling a task that has ended"),
    ("undeclared-task", "http", OLD, "always-tasks", "error", "made a task, but the server declares none"),
    ("ping", "sse", FIRST, "no-ping", "error", "error -32601"),
    ("ping", "http", OLD, "wordy-ping", "error", "is not empty"),
    ("late-cancellation", "stdio", NEW, "dies-on-unknown-cancellation", "error", "exited with code 7"),
    ("cancelled-call", "stdio", OLD, "with-slow ignores-cancellation", "note", "answered a call to 'measure'"),
    ("cancelled-call", "stdio", NEW, "with-slow ignores-cancellation", "warning", "answered a call to 'measure'"),
    ("outlives-input", "stdio", OLD, "lingers", "warning", "after its input was closed"),
    ("version-negotiation", "http", OLD, "echoes-version", "error", "agreed to 1999-01-01"),
    ("version-negotiation", "http", OLD, "refuses-version", "note", "not another revision"),
    ("version-negotiation", "stdio", OLD, "false-counter", "error", "proposed 2024-11-05, and then did not"),
    ("before-initialize", "stdio", OLD, "serves-early", "note", "served 'tools/list' before"),
    ("before-initialize", "stdio", OLD, "asks-early", "note", "sent 'example/hello' before"),
    ("server-info", "http", NEW, "anonymous", "note", "has no serverInfo"),
    ("request-meta", "stdio", NEW, "lenient-meta", "error", "without clientCapabilities got a result"),
    ("request-meta", "http", NEW, "needs-client-info", "error", "which is optional"),
    ("unsupported-version", "http", NEW, "any-version", "error", "not HTTP 400 and error -32022"),
    ("routing-header", "http", NEW, "ignores-headers", "error", "without Mcp-Method got HTTP 200"),
    ("routing-header", "http", NEW, "no-base64", "error", "in Base64 was refused"),
    ("parameter-header", "http", NEW, "ignores-parameter-header", "error", "without Mcp-Param-Room"),
    ("missing-capability", "http", NEW, "with-question mild-status", "error", "got HTTP 200 and error -32021"),
    ("subscription", "stdio", NEW, "no-acknowledgement", "error", "no acknowledgement came"),
    ("subscription", "http", NEW, "promises-more", "error", "promises promptsListChanged"),
    ("statelessness", "stdio", NEW, "needs-discover", "error", "as a connection's first request"),
    ("earlier-client", "http", NEW, "terse", "note", "does not name 2026-07-28"),
    ("foreign-origin", "http", NEW, "any-origin", "error", "got HTTP 200 and a result"),
    ("foreign-origin", "sse", FIRST, "any-origin", "error", "a foreign Origin got"),
    ("foreign-origin", "http", OLD, "origin-400", "error", "HTTP 400, not 403"),
    ("invalid-token", "http", OLD, "with-token any-token", "error", "a made-up token got HTTP 200"),
    ("version-header", "http", OLD, "any-version", "error", "not HTTP 400"),
    ("get-stream", "http", OLD, "page-for-get", "error", "a GET got HTTP 200"),
    ("get-stream", "http", OLD, "broadcasts", "error", "a reply came on the stream"),
    ("event-id", "http", OLD, "with-events same-event", "error", "two streams have an event '1'"),
    ("session-id", "http", OLD, "spaced-session", "error", "the byte 0x20"),
    ("session-id", "http", OLD, "optional-session", "note", "without the id got HTTP 200"),
    ("second-session", "http", OLD, "one-session", "error", "after the first client had left"),
    ("second-session", "http", OLD, "one-at-a-time", "error", "a second client's opening got HTTP 500"),
    ("second-session", "http", OLD, "same-session", "error", "the same session id"),
    ("ended-session", "http", OLD, "immortal-session", "error", "not HTTP 404"),
]
# What the rules on every message find in the checks' traffic.
VIOLATIONS = [
    ("stdio", OLD, "bad-blob", "blob must be base64", "/2025-11-25/basic"),
    ("http", NEW, "with-question asks-anyway", "needs the capability roots", "/2026-07-28/basic#_meta"),
]

specification = importlib.util.spec_from_file_location("nonconforming", SCRIPT)
nonconforming = importlib.util.module_from_spec(specification)
specification.loader.exec_module(nonconforming)


def argv(revision, faults=""):
    return [sys.executable, "-S", str(SCRIPT), revision, *faults.split()]


@contextlib.contextmanager
def url_of(revision, faults="", transport="http"):
    with nonconforming.http_server(revision, faults.split(), is_sse=transport == "sse") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            server.shutdown()


def audited(transport, revision, faults="", only=(), conformance=True):
    with contextlib.ExitStack() as stack:
        if transport == "stdio":
            settings = ServerSettings(argv=argv(revision, faults), protocol=revision)
        else:
            url = stack.enter_context(url_of(revision, faults, transport))
            headers = {"Authorization": f"Bearer {TOKEN}"} if "with-token" in faults else {}
            settings = ServerSettings(url=url, protocol=revision, headers=headers)
        trying = ConformanceOptions(1.0 if faults in WAITS else 30.0) if conformance else None
        options = AuditOptions(only=only, conformance=trying)
        return asyncio.run(audit_server(partial(opened, settings, Masker()), 30, options))


def statuses(audit):
    return {outcome.check: outcome.status for outcome in audit.conformance.outcomes}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "transport", "revision", "faults", "severity", "words"),
    BREACHES,
    ids=["-".join(case[:4]) for case in BREACHES],
)
def test_a_breach_is_found_with_its_clause_and_frames(rule, transport, revision, faults, severity, words):
    audit = audited(transport, revision, faults, [rule, *["tool-result"] * (faults == "undeclared-logging")])
    finding = audit.findings[0]
    assert (finding.rule, finding.severity) == (rule, severity)
    assert words in finding.message
    assert finding.clause.url.startswith(
        (f"https://modelcontextprotocol.io/specification/{revision}/", "https://www.j")
    )
    assert finding.frames
    assert audit.passed == (severity != "error")
    assert statuses(audit)[rule] == ("failed" if severity == "error" else "noted")


TWINS = [
    *(("stdio", revision, "") for revision in (BATCHING, FIRST)),
    ("stdio", NEW, "with-slow"),
    ("stdio", OLD, "with-slow with-tasks"),
    ("http", NEW, "with-question with-redirect"),
    ("http", OLD, "with-token with-events"),
    ("http", OLD, "with-tasks with-polling"),
    *(("http", revision, "") for revision in ("2025-06-18", BATCHING)),
    ("sse", FIRST, ""),
]


@pytest.mark.slow
def test_the_mended_twins_are_quiet_and_pass_every_check_between_them():
    passed = set()
    for twin in TWINS:
        audit = audited(*twin)
        assert audit.findings == [], twin
        passed |= {check for check, status in statuses(audit).items() if status == "passed"}
    assert passed == set(CHECKS)
    assert {revision for _, revision, _ in TWINS} == set(REVISIONS)


def test_every_check_has_a_breach_and_a_row_in_the_manual():
    assert {rule for rule, *_ in BREACHES} == set(CHECKS)
    manual = (ROOT / "docs" / "conformance.md").read_text()
    assert [name for name in CHECKS if f"| `{name}` |" not in manual] == []
    named = set(re.findall(r"`([a-z]+(?:-[a-z]+)+)`", manual))
    assert named - set(CHECKS) - set(RULES) <= {"x-mcp-header", "mcp-server-time"}


@pytest.mark.slow
@pytest.mark.parametrize(("transport", "revision", "faults", "words", "page"), VIOLATIONS)
def test_a_violation_in_the_checks_traffic_is_an_error_with_its_frames(transport, revision, faults, words, page):
    (finding,) = audited(transport, revision, faults, ["protocol-fault"]).findings
    assert finding.severity == "error"
    assert words in finding.message
    assert finding.clause.url.endswith(page)
    assert [frame.kind for frame in finding.frames] == ["sent", "received"]


@pytest.mark.slow
def test_a_list_that_grows_with_use_is_found():
    (finding,) = audited("stdio", NEW, "list-grows", ["statelessness", "invalid-cursor", "request-meta"]).findings
    assert finding.message == "only one of two connections lists later"


def test_after_a_crash_the_other_checks_get_a_new_server_and_only_safe_calls_are_made():
    audit = audited("stdio", OLD, "dies-on-malformed")
    (finding,) = audit.findings
    assert finding.rule == "malformed-json"
    assert finding.frames[0].text == '{"jsonrpc":"2.0","id":900031,"method":'
    assert finding.frames[-1] == ("stderr", "RuntimeError: malformed")
    assert statuses(audit)["ping"] == "passed"
    assert {call.get("name") for call in calls()} == {None, "workbench-no-such-tool", "light", "fetch"}
    assert [call["arguments"] for call in calls() if call.get("name") == "fetch"] == [{}]
    assert audit.conformance.called == ["light", "fetch"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transport", "fault", "rule"),
    [
        ("http", "one-session", "second-session"),
        ("http", "one-at-a-time", "second-session"),
        ("http", "answers-notifications", "notification-answered"),
        ("stdio", "lingers", "outlives-input"),
    ],
)
def test_a_plain_audit_warns_and_passes(transport, fault, rule):
    audit = audited(transport, OLD, fault, conformance=False)
    assert [(finding.rule, finding.severity) for finding in audit.findings] == [(rule, "warning")]
    assert audit.passed
    assert audited(transport, OLD, conformance=False).findings == []
    assert calls() == []


@pytest.mark.parametrize("output", ["text", "json", "markdown", "sarif"])
@pytest.mark.slow
def test_every_report_has_the_clause_and_the_frames(output):
    flags = ["--conformance", "--only", "ping", *(["-o", output] if output != "text" else [])]
    result = workbench("audit", *flags, "--", *argv(OLD, "wordy-ping"))
    assert result.returncode == 1
    assert "https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/ping" in result.stdout
    assert '"pong": true' in result.stdout.replace("\\", "")
    if output == "json":
        report = json.loads(result.stdout)
        assert report["conformance"]["checks"] == [{"check": "ping", "status": "failed", "reason": None}]
        assert [frame["kind"] for frame in report["findings"][0]["frames"]] == ["sent", "received"]
    if output == "markdown":
        assert "--only ping --trace --conformance --" in result.stdout


@pytest.mark.slow
def test_a_secret_in_a_frame_is_masked():
    write("server.py", SCRIPT.read_text().replace('{"pong": True}', '{"pong": os.environ["API_TOKEN"]}'))
    flags = ["--conformance", "--only", "ping", "--server-env", f"API_TOKEN={TOKEN}"]
    result = workbench("audit", *flags, "--", sys.executable, "-S", "server.py", OLD, "wordy-ping")
    assert '"pong": "***"' in result.stdout
    assert TOKEN not in result.all


@pytest.mark.slow
def test_a_host_that_is_not_plainly_this_machine_needs_allow_remote():
    with url_of(OLD) as url:
        arguments = ("audit", url.replace("127.0.0.1", "127.1"), "--conformance", "--only", "ping")
        refused = workbench(*arguments)
        assert refused.returncode == 2
        assert "--allow-remote" in refused.stderr
        assert logged() == []
        assert workbench(*arguments, "--allow-remote").returncode == 0


@pytest.mark.slow
def test_a_program_behind_a_url_is_started_again_after_a_crash():
    command, *words = argv(OLD, "dies-on-malformed --http {{$port}}")
    server = {"command": command, "args": words, "url": "http://127.0.0.1:{{$port}}/mcp"}
    write("s.yaml", json.dumps({"server": server, "steps": [{"tool": "light"}]}))
    report = json.loads(workbench("audit", "s.yaml", "--conformance", "-o", "json").stdout)
    assert [finding["rule"] for finding in report["findings"]] == ["malformed-json"]
    assert {"check": "second-session", "status": "passed", "reason": None} in report["conformance"]["checks"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["contract.json", "--conformance"], "needs a running server"),
        (["demo", "--only", "ping"], "Add --conformance"),
        (["--conformance", "--only", "batch", "--", *argv(OLD)], "it is not for 2025-11-25 over stdio"),
    ],
)
def test_what_cannot_be_checked_is_refused(arguments, words):
    write("contract.json", '{"tools": []}')
    result = workbench("audit", *arguments)
    assert result.returncode == 2
    assert words in result.stderr


def breaches(*target):
    result = workbench("audit", "--conformance", "-o", "json", *target)
    report = json.loads(result.stdout)
    return result.returncode, sorted({finding["rule"] for finding in report["findings"] if "clause" in finding})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "protocol", "notes"), [(["demo"], NEW, ["unknown-tool"]), (["mock", "contract.json"], BATCHING, [])]
)
def test_our_own_servers_keep_every_clause_over_http(words, protocol, notes):
    write("contract.json", json.dumps({"tools": nonconforming.Session(NEW, []).tools()}))
    with serving([WORKBENCH, *words, "--http", "0"]) as url:
        assert breaches(url, "--protocol", protocol) == (0, notes)


@pytest.mark.slow
def test_our_own_agent_server_keeps_every_clause_on_stdio():
    assert breaches("--protocol", BATCHING, "--", WORKBENCH, "mcp") == (0, [])


@pytest.mark.slow
def test_a_server_of_the_typescript_sdk_gets_only_notes():
    assert breaches("--", *node_server("memory"))[0] == 0


@pytest.mark.slow
def test_a_server_behind_oauth_is_tested_with_its_token(guarded):
    settings = ServerSettings.from_mapping(guarded.machine(), ROOT, {})
    options = AuditOptions(only=["invalid-token", "unknown-method"], conformance=ConformanceOptions(30))
    audit = asyncio.run(audit_server(partial(opened, settings, Masker()), 30, options))
    assert statuses(audit) == {"unknown-method": "passed", "invalid-token": "passed"}
