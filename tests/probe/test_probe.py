import asyncio
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from support import SERVERS, calls, contracts, run_file, scripted_argv, survivors, workbench, write

from mcp_workbench.client.precheck import Validators
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import leaves
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.answers import answer_from_result
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.probe import random_values as drawing
from mcp_workbench.probe.cases import CaseGenerator
from mcp_workbench.probe.faults import fault_in
from mcp_workbench.probe.model import ProbeOptions
from mcp_workbench.probe.prober import Probe
from mcp_workbench.probe.report import findings_collection
from mcp_workbench.probe.safe_values import names_real_host
from mcp_workbench.probe.shrinking import Shrinker
from mcp_workbench.servers.settings import ServerSettings

BUGGY = [sys.executable, "-S", str(SERVERS / "buggy.py"), "--log", "log.jsonl"]
KEY = "sk-0123456789abcdef0123"


def prober(argv=BUGGY, mended="", listener=lambda report: None, **options):
    settings = ServerSettings(argv, Path.cwd(), {**os.environ, "MENDED": mended})
    return Probe(settings, Tap(Masker()), ProbeOptions(**{"timeout": 30, **options}), listener)


def probe(*arguments, **options):
    return asyncio.run(prober(*arguments, **options).execute())


@pytest.mark.slow
def test_planted_bugs_are_found_and_their_collection_fails_until_each_is_mended(monkeypatch):
    line = shlex.join([*BUGGY, "--api-key", KEY])
    # With --debug, the helper lets the server's own traceback pass.
    result = workbench("probe", line, "--timeout", "2s", "--out", "bugs/found.yaml", "-o", "json", "--debug")
    assert result.returncode == 1, result.all
    found = {finding["tool"]: finding for finding in json.loads(result.stdout)["findings"]}
    assert found.pop("cache")["after"], "it needs earlier calls"
    assert {tool: (finding["kind"], finding["args"]) for tool, finding in found.items()} == {
        "render": ("crash", {"title": "x" * 301}),
        "countdown": ("hang", {"steps": -1}),
        "slug": ("stack-trace", {"name": "é"}),
        "lookup": ("stack-trace", {"key": ""}),
        "average": ("internal-error", {"values": []}),
        "paginate": ("output-schema", {"size": 0}),
        "top": ("invalid-accepted", {"limit": 101}),
    }
    assert "buffer overrun" in found["render"]["stderr"][0]
    assert "erase" not in {call["name"] for call in calls()}
    assert survivors() == []
    assert KEY not in result.all + Path("bugs/found.yaml").read_text()

    def failing(mended):
        variable = re.search(r"\{\{env\.(\w+)", Path("bugs/found.yaml").read_text())[1]
        run = run_file("bugs/found.yaml", environ={**os.environ, "MENDED": mended, variable: KEY})
        assert not run.errors, run.errors
        return {step.request.target for step in run.failures}

    assert failing("") == {"cache", *found}
    assert failing("countdown,render,top") == {"cache", "slug", "lookup", "average", "paginate"}
    assert failing("all") == set()


def test_bad_results_are_found_whether_sent_or_held_back_by_the_sdk():
    report = probe([*BUGGY, "--bad-results"], max_calls=60)
    assert {finding.tool: (finding.fault.kind, finding.case.args) for finding in report.findings} == {
        "garble": ("malformed-answer", {"n": 0}),
        "garble_unsent": ("malformed-answer", {"n": 0}),
        "stray_unsent": ("output-schema", {"n": 0}),
    }
    server = {"command": BUGGY[0], "args": [*BUGGY[1:], "--bad-results"], "env": {"MENDED": "{{env.MENDED}}"}}
    text, _ = findings_collection(
        report, Path("found.yaml"), ServerSpec(server), Collection(""), RunOptions(), Masker()
    )
    write("found.yaml", text)
    runs = [run_file("found.yaml", environ={**os.environ, "MENDED": mended}) for mended in ("", "all")]
    assert [(len(run.failures), run.errors) for run in runs] == [(3, []), (0, [])]


def test_nothing_is_found_in_the_demo():
    writers = "add_note,delete_note,clear_notes,start_export"
    result = workbench("probe", "demo", "--allow", writers, "--timeout", "30s", "--out", "none.yaml")
    assert result.returncode == 0, result.all
    assert re.search(r"PASSED  0 findings in \d{3} calls to 9 tools", result.stdout)
    assert not Path("none.yaml").exists()


def test_a_seed_decides_the_calls():
    def calls_with(seed):
        Path("log.jsonl").unlink(missing_ok=True)
        assert probe(mended="all", seed=seed, only=["slug", "erase"], allow=["erase"]).findings == []
        return [(call["name"], call["arguments"]) for call in calls()]

    first = calls_with(7)
    assert first == calls_with(7) != calls_with(8)
    assert {name for name, _ in first} == {"slug", "erase"}
    assert not Path(".hypothesis").exists()


def test_the_call_limit_holds_while_shrinking_and_keeps_the_finding():
    report = probe(only=["average"], max_calls=5)
    assert (len(calls()), report.ended_by, report.exit_code) == (5, "max-calls", 1)


def test_the_time_limit_ends_a_call_that_hangs():
    report = probe(only=["countdown"], max_time=0.5, timeout=600)
    assert (report.ended_by, report.findings, survivors()) == ("max-time", [], [])


def test_stopping_keeps_the_findings_and_ends_the_server():
    running = prober(only=["average"], listener=lambda report: report.findings and running.stop())
    report = asyncio.run(running.execute())
    assert (report.exit_code, len(report.findings), survivors()) == (130, 1, [])


@pytest.mark.parametrize(
    ("options", "message", "hint"),
    [
        ({"only": ["erase"]}, "nothing to probe", "--allow erase"),
        ({"allow": ["eraze"]}, "no tool 'eraze'", "Did you mean 'erase'?"),
    ],
)
def test_a_wrong_choice_of_tools_calls_nothing(options, message, hint):
    with pytest.raises(WorkbenchError, match=message) as refusal:
        probe(**options)
    assert hint in refusal.value.hint
    assert (calls(), survivors()) == ([], [])


def test_an_unusable_schema_is_skipped_and_the_rest_probed():
    schemas = {"count": {"type": "object"}, "env": {"$ref": "#/nowhere"}, "big": {"required": "x"}, "wait": None}
    tools = [{"name": name, "inputSchema": it, "annotations": {"readOnlyHint": True}} for name, it in schemas.items()]
    report = probe(scripted_argv("--lists", write("lists.json", json.dumps({"tools": tools}))), max_calls=1)
    assert [bool(tool.skipped) for tool in report.tools] == [False, True, True, True]


@pytest.mark.parametrize(("status", "kinds", "exit_code"), [(500, ["internal-error"], 1), (413, [], 0), (429, [], 3)])
def test_an_http_status_is_a_bug_a_refusal_or_the_end(http_server, status, kinds, exit_code):
    schema = {"type": "object", "properties": {"code": {"const": status}}, "required": ["code"]}
    lists = write("lists.json", json.dumps({"tools": [{"name": "status", "inputSchema": schema}]}))
    settings = ServerSettings(url=http_server("--lists", lists))
    report = asyncio.run(Probe(settings, Tap(Masker()), ProbeOptions(allow=["status"], max_calls=1)).execute())
    assert ([finding.fault.kind for finding in report.findings], report.exit_code) == (kinds, exit_code)


def test_a_remote_host_is_refused_before_there_is_anything_to_run():
    with pytest.raises(WorkbenchError, match="not this machine"):
        Probe(ServerSettings(url="https://mcp.example.com/"), Tap(Masker()), ProbeOptions())


def test_a_missing_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis_jsonschema", None)
    with pytest.raises(WorkbenchError, match="'probe' extra") as refusal:
        prober()
    assert re.search(r"Install the \[probe\] extra: .* install 'hypothesis-jsonschema", refusal.value.hint)


def test_findings_read_a_variable_that_is_listed_as_secret_from_the_environment():
    server = {"command": BUGGY[0], "args": BUGGY[1:], "env": {"MENDED": "{{pin}}"}}
    write(
        "source.yaml", json.dumps({"vars": {"pin": "open-sesame"}, "secrets": ["pin"], "server": server, "steps": []})
    )
    result = workbench("probe", "source.yaml", "--tool", "average", "--max-calls", "20", "--out", "found.yaml")
    assert "PIN from the environment" in result.stderr
    assert "open-sesame" not in Path("found.yaml").read_text()
    runs = [run_file("found.yaml", environ={**os.environ, "PIN": pin}) for pin in ("open-sesame", "all")]
    assert [len(run.failures) for run in runs] == [1, 0]


def test_an_existing_file_is_kept():
    result = workbench("probe", "demo", "--out", write("mine.yaml", "mine"))
    assert (result.returncode, "--force" in result.stderr, Path("mine.yaml").read_text()) == (2, True, "mine")


@pytest.mark.parametrize(
    ("text", "is_real"),
    [
        *(
            (text, True)
            for text in ("see corp.test now", "http://intranet/", "//a", "198.51.100.7", "::1", "LocalHost")
        ),
        *((text, True) for text in ("https://example.com@corp/", "example.com.corp", "me@notexample.com", "http:a")),
        *((text, False) for text in ("https://a.example.com:8/x", "me@example.org", "192.0.2.1", "1.5", "a b. C")),
    ],
)
def test_hosts_are_recognised_in_any_text(text, is_real):
    assert names_real_host(text) == is_real


def test_only_example_hosts_are_generated_whatever_the_schema_suggests():
    text = {"type": "string"}
    addresses = {
        "url": {**text, "examples": ["https://corp.test/"]},
        "dbHost": {**text, "default": "db"},
        "host_name": text,
        "to": {**text, "format": "email"},
        "peer": {**text, "format": "ipv4"},
        "source": {**text, "description": "The URL to fetch."},
        "mirrorURLs": {"type": "array", "items": {"$ref": "#/$defs/text"}},
    }
    others = {"note": {**text, "pattern": r"^[a-z]{3}\.test$|^x$"}, "more": {"$ref": "#"}}
    cases = CaseGenerator({"type": "object", "properties": addresses | others, "$defs": {"text": text}})
    drawn = cases.valid(asyncio.run(drawing.draw([cases.schema], 40, 1))[0])
    assert len(drawn) > 10, "a recursive schema is served"
    reserved = r"|(https?://|[\w+]+@)?([a-z]\.)*(example\.(com|org|net)|host\.invalid)([:/].*)?|192\.0\.2\.1"
    made = [*cases.plausible(), *cases.around(cases.plausible()[0]), *drawn]
    texts = [(path, value) for case in made for path, value in leaves(case.args) if isinstance(value, str)]
    taken = [value for path, value in texts if [key for key in path if isinstance(key, str)][-1] in addresses]
    assert len(taken) > 50
    assert [value for value in taken if not re.fullmatch(reserved, value)] == []
    assert [value for _, value in texts if ".test" in value] == []


@pytest.mark.parametrize(
    ("args", "text", "is_error", "kind"),
    [
        ({"n": 1}, "Error executing tool t", True, "internal-error"),
        ({"n": 1}, "Cannot read properties of undefined (reading 'id')", True, "internal-error"),
        ({"n": 1}, "Error executing tool t: There is no note 1.", True, None),
        ({"n": 1}, "Error executing tool t: 'id'", True, "internal-error"),
        ({"n": 1}, "Error executing tool t: invalid literal for int() with base 10: ''", True, "internal-error"),
        ({"n": 1}, "Error executing tool t: 'x' is not a colour", True, None),
        ({"n": 1}, "Reduce of empty array with no initial value", True, "internal-error"),
        ({"n": 1}, "Invalid string length: give at most 5 letters", True, None),
        ({"n": 1}, "Error executing tool t: 1 validation error for tOutput", True, "output-schema"),
        ({"n": 1}, "Error executing tool t: 1 validation error for tArguments", True, None),
        ({"n": 1}, "Boom\n\tat app.Main.run(Main.java:7)", False, "stack-trace"),
        ({"n": 1}, "An issue. " * 30 + "Traceback (most recent call last)", False, None),
        ({"n": 1}, "The docs of TypeError", False, None),
        ({"n": 1, "optional": None}, "fine", False, None),
        ({"n": None}, "fine", False, "invalid-accepted"),
    ],
)
def test_refusals_and_content_are_told_from_bugs(args, text, is_error, kind):
    schema = {"properties": {"n": {"type": "integer"}, "optional": {"type": "string"}}, "required": ["n"]}
    answer = answer_from_result("tools/call", {"content": [{"type": "text", "text": text}], "isError": is_error})
    fault = fault_in(answer, CaseGenerator(schema).make(args), {"name": "t"}, Validators())
    assert (fault and fault.kind) == kind


def test_shrinking_keeps_only_what_matters():
    async def fails(args):
        return any("!" in row.get("text", "") and row.get("n", 0) < -41 for row in args.get("rows", ()))

    rows = [{"text": "a"}, {"text": "well! then", "n": -(2**40), "x": 1.5}, {"n": 3}]
    shrinker = Shrinker({"other": True, "rows": rows}, fails, 100)
    asyncio.run(shrinker.shrink())
    assert shrinker.args == {"rows": [{"text": "!", "n": -42}]}


def test_real_schemas_get_a_valid_case_and_an_invalid_one():
    for contract in contracts().values():
        for tool in contract["tools"]:
            cases = CaseGenerator(tool["inputSchema"])
            base, *_ = cases.plausible()
            assert not tool["inputSchema"].get("properties") or any(case.violations for case in cases.around(base))
