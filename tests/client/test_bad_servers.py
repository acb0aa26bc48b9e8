"""A broken server costs bounded time and memory, and the message names what it did."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    WORKBENCH,
    assert_passed,
    collection,
    logged,
    run,
    scripted,
    scripted_line,
    statuses,
    stdio,
    step,
    survivors,
    warned,
    workbench,
    write,
)

from mcp_workbench.client.message_reader import MessageReader
from mcp_workbench.client.router import Router
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.stdio import LineSplitter
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.html import html_report

REPLY = '{"jsonrpc": "2.0", "id": $ID, "result": {"content": []}}'
ECHO = {"tool": "echo"}


def steps(*items):
    return f"steps: {json.dumps(items)}"


def abuse(how, *, step=None, **args):
    return {"tool": "abuse", "args": {"how": how, **args}, **(step or {})}


def listing(*tools):
    write("lists.json", json.dumps({"tools": [{"inputSchema": {"type": "object"}, **tool} for tool in tools]}))
    return scripted("--lists", "lists.json")


MEASURING = """
    import resource, subprocess, sys

    with open("report.json", "w") as report:
        subprocess.run(sys.argv[1:], stdout=report)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A process's peak starts at that of its parent, so a small one stands between pytest and the command."""


def measured(*arguments):
    """The command's JSON report, and the most memory that it or its server held, in MB."""
    command = [WORKBENCH, "run", "test.yaml", "-o", "json", *arguments]
    peak = subprocess.check_output([sys.executable, write("measuring.py", MEASURING), *command])
    (result,) = json.loads(Path("report.json").read_text())["runs"]
    return result["steps"], int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what a process has read")
def test_a_server_that_stops_reading_is_named_however_much_is_sent():
    large = {"tool": "echo", "args": {"text": "x" * 300_000}, "timeout": "200ms"}
    result = run(steps(abuse("nothing", then="reply and hang"), large, {**ECHO, "timeout": "200ms"}))
    assert statuses(result) == ["passed", "error", "error"]
    for outcome in result.steps[1:]:
        assert warned(outcome) == ["the server is not reading its standard input: it never took 'tools/call'"]


def test_a_server_that_closes_its_input_is_not_waited_for():
    result = run(steps(abuse("close_input", then="reply and hang"), {**ECHO, "timeout": "1h"}, ECHO))
    assert statuses(result) == ["passed", "error", "passed"]
    assert result.steps[1].message == "the server closed its standard input"


def test_death_ends_every_call_in_flight_and_shows_the_half_that_was_written():
    waiting = {"tool": "wait", "args": {"seconds": 100}, "timeout": "1h"}
    dying = abuse("write", text=REPLY[:30], then="exit")
    result = run(steps(ECHO, {"parallel": [{"id": "a", "steps": [waiting]}, {"id": "b", "steps": [dying]}]}))
    assert [step.message for step in result.steps[1:]] == ["the server exited with code 4"] * 2
    (warning,) = (warning for step in result.steps for warning in warned(step))
    assert warning.startswith('a message on stdout lacks its line end: {"jsonrpc"')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (REPLY, "lacks its line end"),
        (REPLY.replace("{", "{\n").replace("}", "\n}") + "\n", "spread over several lines"),
        (f"Content-Length: 55\r\n\r\n{REPLY}", "Content-Length headers"),
        ('{"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "Parse error"}}\n', "names no request"),
    ],
    ids=["no line end", "indented", "headers", "no id"],
)
def test_a_reply_that_is_framed_wrongly_is_named_when_the_step_times_out(text, cause):
    outcome = run(steps(ECHO, abuse("write", text=text, then="listen", step={"timeout": "1s"}))).steps[1]
    assert (outcome.status, cause in warned(outcome)[0]) == ("error", True)


def test_a_log_line_that_mentions_the_request_is_not_taken_for_its_reply():
    lines = ['{"level": "info", "id": $ID}', 'got {"jsonrpc": "2.0", "id": $ID, "method": "tools/call"}']
    result = run(steps(*(abuse("write", text=f"{line}\n") for line in lines)))
    assert_passed(result)
    assert [warned(step)[0][:20] for step in result.steps] == ["stray text on stdout"] * 2


@pytest.mark.parametrize("style", ["stream", "sse"])
def test_bad_ids_floods_and_half_a_character_over_http(style, http_server, monkeypatch):
    log = '{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": 1}}'
    replies = [
        [REPLY.replace("$ID", "2"), REPLY],
        [REPLY.replace("[]", '[{"type": "text", "text": "\\ud800"}]')],
        [*[log] * 30, REPLY],
        [REPLY.replace("$ID", "999")],
    ]
    calls = [{"tool": "raw", "args": {"line": "\n\ndata: ".join(events)}} for events in replies]
    calls[-1]["timeout"] = "1s"
    monkeypatch.setattr("mcp_workbench.client.call.MAX_NOTIFICATIONS", 20)
    result = run(steps(*calls), http_server(style=style))
    assert statuses(result) == ["passed", "passed", "passed", "error"]
    assert (result.steps[1].reply.text, len(result.steps[2].activity.logs)) == ("\ud800", 20)
    warnings = " ".join(warning for step in result.steps for warning in warned(step))
    assert re.search("twice.*the last 10 were not kept.*matches no request", warnings)


def test_progress_beyond_any_float_can_be_reported():
    params = f'{{"progressToken": $ID, "progress": 0.5, "total": {10**400}}}'
    text = f'{{"jsonrpc": "2.0", "method": "notifications/progress", "params": {params}}}\n'
    assert "Progress</h3><pre>0.5" in html_report(Report([run(steps(abuse("write", text=text)))]))


PIECES = [REPLY.replace("$ID", "1").encode(), b'{"jsonrpc": "2.0", "method": "a"}', b"\n", b"\r\n", b"\xef\xbb\xbf"]


@given(st.lists(st.sampled_from([*PIECES, "é".encode()]) | st.binary(max_size=4)).map(b"".join), st.integers(1, 9))
def test_any_output_is_read_the_same_however_the_pipe_cuts_it(data, size):
    def frames(size):
        seen, tap, lines = [], Tap(Masker()), LineSplitter()
        tap.listeners.append(lambda frame: seen.append((frame.kind, frame.text, frame.violations)))
        reader = MessageReader(Router(tap, send=None, on_request=None, on_notification=lambda *_: None))
        for start in range(0, len(data), size):
            for line in lines.feed(data[start : start + size]):
                reader.receive(line)
        return seen, lines.flush()

    seen, rest = frames(size)
    assert (seen, rest) == frames(len(data) + 1)
    assert (len(seen), rest) == (data.count(b"\n"), data.rpartition(b"\n")[2])


def test_reconnecting_leaves_no_earlier_server_behind():
    lingering = stdio(["sh", "-c", scripted_line("--log", "log.jsonl") + "; sleep 100"])
    lost = {"tool": "spawn", "fault": "disconnect", "ignore_errors": True}
    assert statuses(run(steps(lost, lost, lost), lingering)) == ["error"] * 3
    assert (sum("pid" in entry for entry in logged()), survivors()) == (6, [])


def test_a_long_list_and_integers_beyond_floats_pass_the_wire_unharmed():
    members = {"whole": {"type": "integer"}, "any": {"type": "number"}}
    server = listing(
        {"name": "echo", "description": "d" * 200_000, "inputSchema": {"type": "object", "properties": members}}
    )
    call = (
        "{tool: echo, args: {whole: 9007199254740995, any: '{{n}}'}, expect: {path: $.any, equals: 9007199254740995}}"
    )
    outcome = step(call, server, variables={"n": "9007199254740995"})
    assert (outcome.status, outcome.reply.text) == ("passed", '{"whole": 9007199254740995, "any": 9007199254740995}')


@pytest.mark.slow
def test_floods_are_cut_and_cost_bounded_memory():
    collection(
        steps(
            abuse("stderr", text="y" * 1000, times=200_000),
            abuse("stderr", text="line\n", times=100_000),
            abuse("logs", text="tick", times=10_050),
            abuse("logs", text="z" * 100_000, times=2000),
            abuse("write", text="noise $ID\n", times=10_000),
            abuse("write", text="x" * 100_000, times=3000),
            ECHO,
        )
    )
    (endless, lines, many, large, noise, too_long, after), megabytes = measured()
    assert {step["status"] for step in (endless, lines, many, large, noise, after)} == {"passed"}
    assert (len(lines["stderr"]), lines["stderr"][-1], "earlier lines" in lines["stderr"][0]) == (41, "line", True)
    assert "the last 50 were not kept" in many["warnings"][0]
    assert "flooded the step with notifications" in large["warnings"][0]
    assert len(noise["warnings"]) == 1
    assert too_long["message"] == "the server sent a message of more than 64 MiB"
    assert megabytes < 300


def test_a_flood_does_not_keep_a_timeout_from_firing():
    outcome = run(steps(ECHO, abuse("logs", text="tick", times=10**9, step={"timeout": "200ms"}))).steps[1]
    assert "timed out" in outcome.message


def test_answers_do_not_pile_up_for_a_server_that_only_asks():
    outcome = run(steps(abuse("pings", text="p" * 100_000, times=10**6))).steps[0]
    assert outcome.message == "the server keeps sending requests, but does not read the answers"


def test_a_50_mb_result_is_checked_whole_and_cut_in_every_report():
    checks = [{"path": "$.rows[4999].id", "equals": 4999}, {"path": "$.rows[4999].text", "length": 10_000}]
    collection(steps({"tool": "big", "args": {"rows": 5000, "width": 10_000}, "expect": checks}))
    (big,), megabytes = measured("-R", "out")
    assert (big["status"], big["cut"], megabytes < 600) == ("passed", ["output", "result"], True)
    (history,) = Path(os.environ["WORKBENCH_HOME"]).rglob("history/*.json")
    assert max(path.stat().st_size for path in (history, *Path("out").iterdir())) < 1_000_000
    assert "more items cut" in history.read_text()
    assert "more characters cut" in Path("out/report.html").read_text()


@pytest.mark.parametrize("style", [None, "json", "stream", "sse"])
def test_the_size_of_a_message_can_be_limited(style, http_server):
    server = {**({"url": http_server(style=style)} if style else scripted()), "max_message_size": "20kB"}
    result = run(steps(*({"tool": "big", "args": {"rows": 1, "width": width}} for width in (20_000, 19_000))), server)
    assert statuses(result) == ["error", "passed"]
    assert result.steps[0].message == "the server sent a message of more than 20.0 kB"
    assert "'max_message_size'" in result.steps[0].hint


def test_a_list_without_an_end_is_given_up(monkeypatch):
    same = step("{list: prompts}", scripted("--endless", "same"))
    assert (len(same.reply.output), "gives the same page for a new cursor" in warned(same)[0]) == (3, True)
    large = step("{list: prompts}", scripted("--endless", "new", max_message_size="2kB"))
    assert "add up to more than 'max_message_size'" in warned(large)[0]
    monkeypatch.setattr("mcp_workbench.client.catalog.MAX_PAGES", 20)
    long = step("{list: prompts}", scripted("--endless", "new"))
    assert (len(long.reply.output), "has more than 20 pages" in warned(long)[0]) == (20, True)


BAIT = "a" * 60 + "b"
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 8} for n in range(30)} | {"d30": {}}
ENDLESS_SCHEMAS = {
    "the pattern ^(a+)+$": {"properties": {BAIT: {"pattern": "^(a+)+$"}}},
    "checking against it": {"patternProperties": {"^(a+)+$": {}}, "additionalProperties": False},
    "against it": {"properties": {BAIT: {"$ref": "#/$defs/d0"}}, "$defs": DOUBLING},
}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("mcp_workbench.core.limits.BASE_SECONDS", 0.1)


@pytest.mark.parametrize("culprit", ENDLESS_SCHEMAS)
def test_a_schema_that_takes_exponential_time_is_given_up_wherever_it_stands(culprit, impatient):
    schema = {"type": "object", **ENDLESS_SCHEMAS[culprit]}
    server = listing({"name": "echo", "inputSchema": schema, "outputSchema": schema})
    call = {"tool": "echo", "args": {BAIT: "{{bait}}"}, "expect": {"schema": schema, "not": True}}
    outcome = run(steps(call), server, variables={"bait": BAIT}).steps[0]
    assert outcome.status == "failed"
    for text in (outcome.message, *warned(outcome)):
        assert f"{culprit} takes too long" in text
    assert [re.search(r"\w+Schema", warning)[0] for warning in warned(outcome)] == ["inputSchema", "outputSchema"]


def test_a_large_value_gets_the_time_that_it_needs(monkeypatch):
    monkeypatch.setattr("mcp_workbench.core.limits.BASE_SECONDS", 0.01)
    rows = {"items": {"properties": {"id": {"type": "integer", "maximum": 4998}}}}
    server = listing({"name": "big", "outputSchema": {"type": "object", "properties": {"rows": rows}}})
    assert "$.rows[4999].id must be at most 4998" in step("{tool: big, args: {rows: 5000}}", server).message


def test_a_filter_that_takes_exponential_time_is_given_up(impatient):
    call = {"tool": "echo", "args": {"a": [{"s": BAIT}]}, "expect": {"path": "$.a[?(@.s =~ '^(a+)+$')]", "length": 0}}
    outcome = run(steps(call)).steps[0]
    assert (outcome.status, "takes too long" in outcome.message) == ("failed", True)


HOSTILE = "<<\x1b]0;title\x07\x9b2J\x00\r]]><b>\u202e\ud800\n::error::forged>>"


def test_what_a_server_says_is_inert_in_every_place_that_shows_it(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    said, printable = HOSTILE, HOSTILE.replace("\ud800", "")
    text = steps(
        {"tool": "reply", "args": {"text": said, "log": said, "stderr": printable}, "expect": {"equals": "x"}},
        {"tool": "reply", "args": {"error": {"code": 1, "message": said, "data": {said: said}}}},
        {"tool": "reply", "args": {"result": {"content": [{"type": said, "uri": said}]}}},
        {"tool": "ask", "args": {"questions": [{"method": said}]}},
        abuse("write", text=f"{printable}\n"),
        {"tool": "no such tool"},
        {"tool": "crash", "args": {"stderr": printable}},
    )
    names = ("reply", "ask", "abuse", "crash", said)
    collection(text.replace("\\ud800", "{{half}}"), listing(*({"name": name} for name in names)))
    done = workbench("run", "test.yaml", "-v", "-r", "--trace", "-R", "out", "-e", 'half:="\\ud800"')
    assert done.returncode == 3
    reports = {path.name: path.read_bytes().decode() for path in (*Path("out").iterdir(), Path("summary.md"))}
    for name, shown in {"stdout": done.stdout, "stderr": done.stderr, **reports}.items():
        assert "]0;title" in shown, name
        assert re.findall("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", shown) == [], name
    assert re.findall(r"(?m)^\s*::error::.*", done.all) == []
    assert "<b><" not in reports["report.html"].replace("\\u202e", "<")
    assert "]]><b>" in ElementTree.fromstring(reports["junit.xml"]).find(".//failure").text
