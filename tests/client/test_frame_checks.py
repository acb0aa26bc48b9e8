"""Every frame from a server is held against its revision."""

import copy
import json
from pathlib import Path

import pytest
from mcp_types import methods
from pydantic import ValidationError
from support import (
    assert_passed,
    collection,
    contracts,
    run,
    run_file,
    scripted,
    statuses,
    step,
    warned,
    workbench,
    write,
)

from mcp_workbench.client.protocol.revisions import revision_named
from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.engine.events import FrameSeen

MODERN, LEGACY = "2026-07-28", "2025-11-25"
NULL_FLAG = {"tool": "reply", "args": {"result": {"content": [], "isError": None}}}
NULL_FLAG_WARNING = (
    f"protocol violation ({LEGACY}) in the reply to 'tools/call': "
    "result.isError must be left out when it has no value, but is null"
)


def steps(*items):
    return f"steps: {json.dumps(items)}"


def replying(**result):
    return {"tool": "reply", "args": {"result": result}}


def block(**members):
    return replying(content=[members])


def sending(message):
    """A step during which the server sends this, and then a good reply."""
    text = message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message})
    return {"tool": "abuse", "args": {"how": "write", "text": text + "\n"}}


def progress(*values, token="$ID"):
    line = '{"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": %s, "progress": %s}}'
    return sending("\n".join(line % (token, value) for value in values))


def raw(line):
    return {"tool": "raw", "args": {"line": line}}


LOG = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": None}}
AUDIO = block(type="audio", data="T2dnUw==", mimeType="audio/ogg")
LINK = block(type="resource_link", uri="a://b", name="b")
DATED = block(type="text", text="", annotations={"lastModified": 1})
CASES = {
    LEGACY: [
        (block(type="image", data="AA=="), "result.content[0].mimeType is missing"),
        (block(type="image", data="data:image/png;base64,AA", mimeType="a/b"), "content[0].data must be base64"),
        (block(type="json"), 'type must be "text", "image", "audio", "resource" or "resource_link", but is "json"'),
        (block(type="resource", resource={"uri": "a://b"}), "result.content[0].resource.text is missing"),
        (block(type="text", text="", annotations={"priority": 2}), "priority must be a number from 0 to 1, but is 2"),
        (block(type="resource", resource={"uri": "a://b", "text": "", "blob": None}), None),
        (block(type="resource", resource={"uri": "a://b", "text": None, "blob": "?"}), "blob must be base64"),
        (replying(content=[], task="Buy milk"), None),
        (replying(structuredContent={}), "result.content is missing"),
        (replying(content=[], structuredContent=[1]), "result.structuredContent must be an object, but is a list"),
        (replying(content=[{"type": "audio", "data": ""}] * 3), "mimeType is missing (and 2 more like it)"),
        (replying(content=[], extra={"any": None}), None),
        (raw('{"jsonrpc": "2.0", "id": "$ID", "result": {"content": []}}'), "id must be the integer that was sent"),
        (raw('{"jsonrpc": "2.0", "id": $ID, "result": {"content": []}, "error": null}'), "error must be left out"),
        (sending({**LOG, "params": {"level": "warn", "data": 1}}), "params.level must be"),
        (sending({**LOG, "params": []}), "params must be an object or left out"),
        (sending({**LOG, "id": None}), "id must be left out of a notification"),
        (sending({**LOG, "id": 5}), "id must be left out of a notification"),
        (sending({"method": "notifications/of/our/own", "params": {"a": 1}}), None),
        (sending({"method": "ping", "id": "p"}), None),
        (sending(json.dumps([LOG])), "it is a batch"),
        (sending("hello"), "stray text on stdout"),
        (progress(1, 1.5, 2), None),
        (progress(2, 1), "params.progress must grow with each notification, but is 1 after 2"),
        (progress('"1"'), "params.progress must be a number"),
        (progress(1, token='"$ID"'), "params.progressToken must be the integer that was sent"),
        (AUDIO, None),
        (LINK, None),
    ],
    MODERN: [
        (replying(content=[]), "result.resultType is missing"),
        (replying(content=[{"type": "text", "text": "[1]"}], resultType="complete", structuredContent=[1]), None),
        (sending({"method": "ping", "id": "p"}), "may ask only through 'input_required'"),
        ({"resource": "test://1"}, None),
    ],
    "2025-06-18": [(LINK, None), (DATED, "lastModified must be text")],
    "2025-03-26": [
        (AUDIO, None),
        (LINK, 'but is "resource_link"'),
        (sending(json.dumps([LOG, LOG])), None),
        (DATED, None),
        (block(type="resource", resource={"uri": "a://b", "text": "", "_meta": None}, _meta=None), None),
        (progress('1, "message": null'), "params.message must be left out"),
    ],
    "2024-11-05": [(AUDIO, 'but is "audio"'), ({"prompt": "p1"}, None), (progress('1, "message": null'), None)],
}


@pytest.mark.parametrize("revision", CASES)
def test_a_violation_is_a_warning_that_names_the_field_and_under_strict_a_failure(revision):
    text, server = steps(*(case for case, _ in CASES[revision])), scripted("--revision", revision)
    lenient, strict = run(text, server), run(text, server, strict=True)
    assert_passed(lenient)
    for (_, expected), passed, judged in zip(CASES[revision], lenient.steps, strict.steps, strict=True):
        if expected is None:
            assert (warned(passed), judged.status) == ([], "passed")
        else:
            (warning,) = warned(passed)
            assert expected in warning
            assert (judged.status, judged.message, warned(judged)) == ("failed", warning, [])
    assert strict.exit_code == 1


def test_the_one_revision_with_batches_has_them_delivered():
    assert (
        len(run(steps(sending(json.dumps([LOG, LOG]))), scripted("--revision", "2025-03-26")).steps[0].activity.logs)
        == 2
    )


@pytest.mark.parametrize("style", ["json", "stream", "sse"])
def test_frames_are_checked_over_http_and_carry_their_violations(style, http_server):
    events = []
    result = run_file(collection(steps(NULL_FLAG), http_server(style=style)), events.append, trace=True)
    assert warned(result.steps[0]) == [NULL_FLAG_WARNING]
    (frame,) = (event.frame for event in events if isinstance(event, FrameSeen) and event.frame.violations)
    assert (frame.kind, frame.method) == ("received", "tools/call")
    assert frame.violations == [
        ProtocolViolation(ViolationKind.WRONG_FIELD, NULL_FLAG_WARNING, "tools/call", ("result", "isError"), True)
    ]


def test_each_kind_of_slip_in_a_list_is_told_once():
    tools = [{"name": f"t{number}", "description": None, "inputSchema": {"type": "object"}} for number in range(3)]
    write("lists.json", json.dumps({"tools": [*tools, {"name": "echo", "inputSchema": {}}]}))
    first, second = warned(step("{tool: echo}", scripted("--lists", "lists.json")))
    assert first.endswith("description must be left out when it has no value, but is null (and 2 more like it)")
    assert second.endswith("in the reply to 'tools/list': result.tools[3].inputSchema.type is missing")


def test_strict_is_not_undone_by_a_retry_an_expected_error_or_a_flood_of_other_warnings():
    flaky = {"tool": "count", "args": {"fail_below": 2}, "retry": {"retries": 1, "delay": "0s"}}
    result = run(steps(flaky), scripted("--banner", "hello\\n"), strict=True)
    assert (statuses(result), result.steps[0].timing.attempts) == (["failed"], 2)
    errors = (json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": n, "message": ""}}) for n in range(30))
    expected = {**replying(isError=True, content=[], _meta=1), "expect": {"is_error": True}}
    result = run(steps(expected, sending("\n".join([*errors, "hello"]))), strict=True)
    assert statuses(result) == ["failed", "failed"]
    assert warned(result.steps[1])[-1] == "20 more warnings left out; --trace shows all"


def test_a_violation_goes_to_its_own_step_among_parallel_ones():
    streams = [
        {"id": "bad", "steps": [{**NULL_FLAG, "ignore_errors": True}] * 20},
        {"id": "good", "steps": [{"tool": "echo"}] * 20},
    ]
    result = run(steps({"tool": "echo"}, {"parallel": streams}), strict=True)
    assert {(step.stream, step.status) for step in result.steps[1:]} == {("bad", "failed"), ("good", "passed")}


def test_a_violation_after_the_last_call_is_not_lost():
    late = {"tool": "abuse", "args": {"how": "after_file", "text": "late\n", "then": "listen"}}
    text = steps(late, {"exec": ["sh", "-c", "mkfifo go; cat go"]}, {"sleep": "50ms"})
    lenient = run(text)
    assert (lenient.exit_code, "late" in lenient.problems[0].message) == (0, True)
    Path("go").unlink()
    strict = run(text, strict=True)
    assert (strict.exit_code, "late" in strict.failures[0].message) == (1, True)


def test_a_violation_reaches_the_console_the_trace_and_every_report_without_a_secret(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    monkeypatch.setenv("API_TOKEN", "hush" * 40)
    collection(steps(NULL_FLAG, block(type="{{env.API_TOKEN}}")))
    done = workbench("run", "test.yaml", "--trace", "-R", "out")
    reports = [path.read_text() for path in (*Path("out").iterdir(), Path("summary.md"))]
    assert done.returncode == 0
    assert f"::warning file=test.yaml,line=1,col=9,title=test%3A reply::{NULL_FLAG_WARNING}" in done.stdout
    for text in (done.stdout, done.stderr, *reports):
        assert NULL_FLAG_WARNING in text
        assert "hushhush" not in text
    assert workbench("run", "test.yaml", "--strict").returncode == 1


def test_real_lists_raise_no_alarm():
    fields = {
        "tools": "tools",
        "prompts": "prompts",
        "resources": "resources",
        "resources/templates": "resourceTemplates",
    }
    for name, contract in contracts().items():
        for method, field in fields.items():
            rule = revision_named(contract["protocolVersion"]).results[f"{method}/list"]
            result = {field: contract[field], "resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
            assert rule(result) is None, name


DESCRIBED = {"name": "n", "title": "t", "description": "d", "_meta": {}}
DESCRIBED["icons"] = [{"src": "a://b", "mimeType": "a/b", "sizes": ["any"], "theme": "dark"}]
NOTES = {"annotations": {"audience": ["user"], "priority": 0.5, "lastModified": "2030-01-02"}, "_meta": {}}
RESOURCE = {**DESCRIBED, **NOTES, "uri": "a://b", "mimeType": "a/b", "size": 1}
CONTENTS = [{"uri": "a://b", "mimeType": "a/b", key: "AA==", "_meta": {}} for key in ("text", "blob")]
BLOCKS = [
    {"type": "text", "text": "t", **NOTES},
    *({"type": kind, "data": "AA==", "mimeType": "a/b", **NOTES} for kind in ("image", "audio")),
    {"type": "resource_link", **RESOURCE},
    {"type": "resource", "resource": CONTENTS[0], **NOTES},
]
SCHEMA = {"type": "object", "$schema": "s", "properties": {"a": {"type": "string"}}, "required": ["a"]}
HINTS = {"title": "t", **{f"{name}Hint": True for name in ("readOnly", "destructive", "idempotent", "openWorld")}}
TOOL = {**DESCRIBED, "inputSchema": SCHEMA, "outputSchema": SCHEMA, "annotations": HINTS}
OPENING = {"instructions": "i", "capabilities": {"logging": {}, "completions": {}, "experimental": {"a": {}}}}
OPENING["capabilities"] |= {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
RESULTS = {
    "initialize": {**OPENING, "protocolVersion": LEGACY, "serverInfo": {**DESCRIBED, "version": "1"}},
    "server/discover": {**OPENING, "supportedVersions": [MODERN]},
    "tools/list": {"tools": [{**TOOL, "execution": {"taskSupport": "optional"}}], "nextCursor": "c"},
    "tools/call": {"content": BLOCKS, "isError": False, "structuredContent": {}},
    "resources/list": {"resources": [RESOURCE]},
    "resources/templates/list": {"resourceTemplates": [{**RESOURCE, "uriTemplate": "a://{b}"}]},
    "resources/read": {"contents": CONTENTS},
    "prompts/list": {"prompts": [{**DESCRIBED, "arguments": [{"name": "a", "description": "d", "required": True}]}]},
    "prompts/get": {"description": "d", "messages": [{"role": "user", "content": BLOCKS[0]}]},
    "completion/complete": {"completion": {"values": ["a"], "total": 1, "hasMore": False}},
}
PARAMS = {
    "notifications/message": {"level": "info", "data": 1, "logger": "l"},
    "notifications/progress": {"progressToken": 1, "progress": 1, "total": 2, "message": "m"},
    "notifications/cancelled": {"requestId": 1, "reason": "r"},
    "notifications/resources/updated": {"uri": "a://b"},
    "elicitation/create": {"mode": "form", "message": "m", "requestedSchema": SCHEMA},
    "sampling/createMessage": {
        "messages": [{"role": "user", "content": BLOCKS[0]}],
        "maxTokens": 1,
        "systemPrompt": "s",
        "stopSequences": ["s"],
        "modelPreferences": {"hints": [{"name": "n"}], "costPriority": 0.5},
        "tools": [TOOL],
    },
}


def damaged(value):
    """Copies with one member left out, or replaced by something else."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            without = copy.copy(value)
            del without[key]
            yield without
            for other in (None, "other", -1.5, [], {}, *damaged(value[key])):
                changed = copy.copy(value)
                changed[key] = other
                yield changed


@pytest.mark.parametrize("name", [LEGACY, MODERN])
def test_whatever_the_sdk_refuses_is_a_violation(name):
    revision = revision_named(name)
    envelope = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public", "_meta": {}}
    tables = [
        (methods.SERVER_RESULTS, methods.validate_server_result, revision.results, RESULTS, envelope),
        (methods.SERVER_NOTIFICATIONS, methods.parse_server_notification, revision.notifications, PARAMS, {}),
        (methods.SERVER_REQUESTS, methods.parse_server_request, revision.requests, PARAMS, {}),
    ]
    refused = 0
    for known, validate, rules, samples, extra in tables:
        for method in (method for method in samples if (method, name) in known):
            sample = {**samples[method], **extra}
            validate(method, name, sample)
            assert rules[method](sample) is None
            for value in damaged(sample):
                try:
                    validate(method, name, value)
                except ValidationError as error:
                    refused += 1
                    assert rules[method](value), error
    assert refused > 500
