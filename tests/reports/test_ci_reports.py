"""The HTML page, GitHub Actions, and spans."""

import json
import os
import re
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support import calls, collection, run, scripted, workbench, write

from mcp_workbench.engine.results import Report
from mcp_workbench.reports.html import html_report

MARKUP = '</pre></style><script>alert(1)</script><img src=x onerror="alert(2)">'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_the_page_has_failures_first_then_every_step_with_its_values():
    collection("steps: [{name: fine, tool: echo, args: {city: Oslo}, capture: {c: $.city}}]", name="a.yaml")
    collection("steps: [{id: moved, tool: echo, args: {n: 2}, snapshot: true}]", name="b.yaml")
    write("b.snap.json", '{"format": 1, "snapshots": {"moved": {"n": 1}}}')
    write("c.yaml", "workbench: 1\nstep: []")
    assert workbench("run", ".", "-R", "out").returncode == 2
    page = Page(Path("out/report.html").read_text())
    failures, timeline = page.text.split("Failures")[1].split("Timeline")
    assert ("- $.n: 1\n" in failures, "+ $.n: 2\n" in failures, "c.yaml:2:1" in failures) == (True, True, True)
    assert ("fine" in failures, timeline.index("moved") < timeline.index("fine")) == (False, True)
    assert 'Arguments{\n  "city": "Oslo"\n}Output{' in timeline
    assert page.values("href") == ["#step-1-0", "#run-2"]
    assert {"step-1-0", "run-2"} <= set(page.values("id"))


def test_what_a_server_says_stays_text_in_a_page_that_loads_nothing():
    said = json.dumps(MARKUP + "\x1b[2J")
    result = run(f"name: {said}\nsteps: [{{name: {said}, tool: reply, args: {{text: {said}}}, expect: {{equals: x}}}}]")
    text = html_report(Report([result]))
    page = Page(text)
    assert f"Output{MARKUP}\\x1b[2J" in page.text
    assert {"script", "img", "link"}.isdisjoint(tag for tag, _ in page.tags)
    assert (page.values("src"), page.values("onerror"), re.findall(r"url\(|@import|\x1b", text)) == ([], [], [])


def test_the_timeline_covers_retries_and_large_values_are_cut():
    result = run("steps: [{tool: count, args: {fail_below: 2}, retry: {delay: 20ms}}, {tool: big, args: {rows: 9000}}]")
    text = html_report(Report([result]))
    widths = [float(found[1]) for style in Page(text).values("style") if (found := re.search(r"width:(.*)%", style))]
    assert len(widths) == 4
    assert 100 >= widths[0] > widths[1] >= 0
    assert ("more characters cut" in text, len(text) < 100_000) == (True, True)


COMMANDS = "first\n::error::forged\n  ::stop-commands::x\n##[error]forged 100%\n```\n# forged @someone <b>"


def in_actions(*flags):
    same = "\nthe same" * 12
    collection(
        f"""
        name: "a|b, `c`: <i>"
        steps:
          - {{tool: echo, expect: {{contains: ""}}}}
          - tool: reply
            args: {{text: {json.dumps(COMMANDS + same)}}}
            expect:
              - equals: {json.dumps(COMMANDS.replace("first", "other") + same)}
          - {{set: {{n: 1 / 0}}, ignore_errors: true}}
        """
    )
    summary = write("summary.md", "Earlier.\n")
    actions = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(Path.cwd().parent),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    return workbench("run", "test.yaml", *flags, env=os.environ | actions)


def obeyed(text):
    """The lines that the runner takes for commands."""
    return [line for line in text.splitlines() if line.lstrip().startswith("::") or "##[" in line]


def test_failures_become_annotations_and_nothing_else_becomes_a_command():
    result = in_actions("-r", "--trace")
    warning, error = obeyed(result.all)
    assert warning.startswith("::warning file=project/test.yaml,line=3,col=")
    assert error.startswith("::error file=project/test.yaml,line=7,title=a|b%2C `c`%3A <i>%3A reply::expected")
    assert ("%0A" in error, "100%25" in error, ": :error::forged" in result.stdout) == (True, True, True)


@pytest.mark.parametrize("output", ["json", "junit"])
def test_a_document_on_standard_output_stays_pure(output):
    result = in_actions("-o", output)
    assert (obeyed(result.stdout), len(obeyed(result.stderr))) == ([], 2)
    if output == "json":
        assert json.loads(result.stdout)["runs"][0]["steps"][1]["output"].startswith(COMMANDS)
    else:
        failure = ElementTree.fromstring(result.stdout).find(".//failure").text
        assert ("  ::error::forged" in failure, "##[error]" in failure) == (True, True)


def test_the_job_summary_is_added_and_shows_server_text_as_code():
    in_actions()
    page = Page(MarkdownIt("commonmark").enable("table").render(Path("summary.md").read_text()))
    tags = [tag for tag, _ in page.tags]
    assert page.text.startswith("Earlier.\n❌ MCP Workbench: 1 passed, 1 failed, 1 error")
    assert (tags.count("td"), tags.count("pre"), {"h1", "b", "i"} & set(tags)) == (5, 1, set())
    assert ("\na|b, `c`: <i>\n" in page.text, "# forged @someone <b>" in page.text) == (True, True)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.team = self.headers["x-team"]
        self.send_response(200 if self.path == "/v1/traces" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()


def spans_of(receiver):
    resources = (item for body in receiver.bodies for item in ExportTraceServiceRequest.FromString(body).resource_spans)
    return {span.name: span for resource in resources for scope in resource.scope_spans for span in scope.spans}


def test_each_step_is_a_span_that_the_server_is_told_of_and_none_holds_a_secret(receiver, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f"00-{'a' * 32}-{'b' * 16}-01")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=qa")
    collection(
        """
        secrets: [session]
        steps:
          - {id: early, tool: reply, args: {error: {code: 1, message: bad hunter-two}}}
          - parallel:
              - {id: a, steps: [{id: left, tool: barrier, args: {parties: 2}}]}
              - {id: b, steps: [{id: right, tool: barrier, args: {parties: 2}}]}
          - {id: login, tool: echo, args: {s: hunter-two}, capture: {session: $.s}}
          - {id: never, tool: echo, when: "false"}
        """,
        scripted("--log", "log.jsonl"),
    )
    result = workbench("run", "test.yaml")
    assert (result.returncode, result.stderr, receiver.team) == (1, "", "qa")
    spans = spans_of(receiver)
    root, whole = spans.pop("workbench run"), spans.pop("test")
    assert (root.parent_span_id.hex(), whole.parent_span_id) == ("b" * 16, root.span_id)
    assert {name: span.parent_span_id for name, span in spans.items()} == dict.fromkeys(
        ("early", "left", "right", "login", "never"), whole.span_id
    )
    told = sorted(call["_meta"]["traceparent"][:-3] for call in calls())
    assert told == sorted(f"00-{'a' * 32}-{span.span_id.hex()}" for name, span in spans.items() if name != "never")
    assert spans["early"].status.message == "the server answered with error 1: bad ***"
    assert spans["early"].end_time_unix_nano <= spans["login"].start_time_unix_nano
    assert b"hunter" not in b"".join(receiver.bodies)


def attributes_of(holder):
    return {item.key: item.value.string_value for item in holder.attributes}


def test_spans_follow_the_conventions_for_mcp_and_the_users_resource_attributes_win(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=my%20tests,service.version=7")
    collection(
        """
        steps:
          - {id: good, tool: echo}
          - {id: refused, tool: reply, args: {error: {code: -32602, message: bad}}}
          - {id: failed, tool: count, args: {fail_below: 9}}
          - {id: wrong, tool: echo, expect: {contains: absent}}
          - {id: listed, list: prompts}
        """
    )
    workbench("run", "test.yaml")
    spans = {name: attributes_of(span) for name, span in spans_of(receiver).items()}
    assert {name: (span.get("mcp.method.name"), span.get("error.type")) for name, span in spans.items()} == {
        "workbench run": (None, None),
        "test": (None, None),
        "good": ("tools/call", None),
        "refused": ("tools/call", "-32602"),
        "failed": ("tools/call", "tool_error"),
        "wrong": ("tools/call", "check"),
        "listed": ("prompts/list", None),
    }
    assert spans["refused"]["rpc.response.status_code"] == "-32602"
    assert spans["good"]["network.transport"] == "pipe"
    resource = attributes_of(ExportTraceServiceRequest.FromString(receiver.bodies[0]).resource_spans[0].resource)
    assert resource["service.name"] == "my tests"
    assert resource["service.version"] == "7"


def test_a_receiver_that_refuses_is_a_warning(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:{receiver.server_port}/elsewhere")
    result = workbench("run", collection("steps: [{sleep: 0s}]"), "-o", "json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert (result.returncode, result.stderr.splitlines()[0]) == (0, f"warning: {warning['message']} [not-exported]")
    assert "could not be sent" in warning["message"]


def test_without_the_extra_the_run_passes_and_says_how_to_get_it(receiver, monkeypatch):
    write("site/sitecustomize.py", "import sys; sys.modules['opentelemetry.sdk'] = None")
    monkeypatch.setenv("PYTHONPATH", "site")
    result = workbench("run", collection("steps: [{sleep: 0s}]"))
    assert (result.returncode, receiver.bodies) == (0, [])
    assert re.search(r"Install the \[otel\] extra: .* install 'opentelemetry-exporter", result.stderr)


def test_tracing_can_be_turned_off(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    result = workbench("run", collection("steps: [{sleep: 0s}]"))
    assert (result.returncode, result.stderr, receiver.bodies) == (0, "", [])
