"""`learn`, against the tracker of tests/servers."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import SERVERS, WORKBENCH, calls, run_file, stdio, wait_until, workbench, write

from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.selection import Selection
from mcp_workbench.learning.drafts import _name
from mcp_workbench.learning.exploring.tools import profiled
from mcp_workbench.learning.hints import Hints, read_hints
from mcp_workbench.learning.learner import Learner
from mcp_workbench.learning.model import LearnOptions, Phase, Progressed, ToolReached
from mcp_workbench.yamlio.editor import data_of

USUAL = ["create_project", "create_issue", "get_issue", "list_issues", "update_issue", "add_comment", "delete_issue"]


def tracker(*flags):
    return [sys.executable, "-S", str(SERVERS / "tracker.py"), *map(str, flags)]


def learner_of(server, listener=lambda event: None, path="suite.yaml", **options):
    target = Collection("", servers={"default": ServerSpec(server if isinstance(server, dict) else stdio(server))})
    options = LearnOptions(**{"allow_writes": True, **options})
    return Learner(target, Path(path), RunOptions(), options, Tap(Masker()), listener)


def learn(server, path="suite.yaml", **options):
    learner = learner_of(server, path=path, **options)
    report = asyncio.run(learner.execute())
    Path(path).write_text(learner.text())
    return report


def reach(report):
    return {tool.name: tool.reach for tool in report.tools}


def failing(path="suite.yaml", **options):
    result = run_file(path, **options)
    assert result.tests
    assert result.problems == []
    return [test.name for test in result.tests if test.status != "passed"]


@pytest.fixture(scope="module", params=[(), ("--prose",)], ids=["json", "prose"])
def learned(request, tmp_path_factory):
    """On a server whose data outlasts it."""
    folder = tmp_path_factory.mktemp("learned")
    flags = (*request.param, "--state", folder / "state.json", "--log", folder / "log.jsonl")
    return learn(tracker(*flags), folder / "suite.yaml"), folder, request.param


def test_every_tool_that_is_safe_to_call_gets_a_test(learned):
    assert reach(learned[0]) == dict.fromkeys(USUAL, "tested") | {"delete_everything": "skipped"}


def test_server_starts_do_not_grow_with_the_tests(learned):
    assert learned[0].starts in (5, 6, 7)  # Two more if a test had to be loosened.


def test_what_was_there_before_is_untouched(learned):
    issue = json.loads((learned[1] / "state.json").read_text())["issues"][0]
    assert issue == {"id": 1, "project": "OLD", "title": "Precious", "labels": [], "status": "open", "comments": []}


def test_the_suite_passes_on_what_learning_left_and_on_clean_data(learned):
    _, folder, flags = learned
    assert failing(folder / "suite.yaml") == []
    assert failing(folder / "suite.yaml", server=ServerSpec(stdio(tracker(*flags)))) == []


def test_the_file_holds_nothing_of_the_exploration(learned):
    text = (learned[1] / "suite.yaml").read_text()
    assert str(learned[1]) not in text
    assert not re.search("wb[a-z]{6}", text)


def test_a_test_has_only_the_set_up_that_it_needs(learned):
    test = next(test for test in learned[0].tests if test.tool == "update_issue")
    tools = [step["tool"] for step in test.data["steps"] if "tool" in step]
    assert tools[:-1] == ["create_project", "create_issue", "update_issue"]


@pytest.mark.parametrize(
    ("bug", "named"),
    [
        ("create forgets", "what create_issue makes"),
        ("update forgets", "what update_issue changes"),
        ("delete forgets", "what delete_issue removes"),
        ("get accepts any id", "get_issue refuses an unknown issue id"),
    ],
)
def test_a_planted_bug_fails_the_test_that_is_named_for_it(learned, bug, named):
    _, folder, flags = learned
    failed = failing(folder / "suite.yaml", server=ServerSpec(stdio(tracker(*flags, "--bug", bug))))
    assert any(name.startswith(named) for name in failed), failed


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    report = learn(tracker("--odd", "--log", folder / "log.jsonl"), folder / "suite.yaml", deny=["delete_*"])
    return report, calls(folder / "log.jsonl")


def test_a_crash_is_reported(odd):
    assert [(finding.tool, finding.fault.kind) for finding in odd[0].findings] == [("get_weather", "crash")]


def test_annotations_that_behaviour_belies_are_reported(odd):
    found = {(each.tool, each.annotation) for each in odd[0].contradictions}
    assert found == {("check_in", "readOnlyHint"), ("add_comment", "idempotentHint")}


def test_a_failure_without_is_error_is_no_success(odd):
    tool = next(tool for tool in odd[0].tools if tool.name == "get_quota")
    assert (tool.reach, tool.reason) == ("unreached", "the meter is offline")
    assert "get_quota" not in json.dumps([test.data for test in odd[0].tests])


def test_a_tool_that_was_not_reached_names_the_hint_that_would_help(odd):
    tool = next(tool for tool in odd[0].tools if tool.name == "get_vault")
    assert tool.hint.endswith("tools: {get_vault: {password: …}}")


def test_hosts_and_paths_that_the_server_suggests_are_not_sent(odd):
    sent = json.dumps([call["arguments"] for call in odd[1] if call["name"] == "fetch_page"])
    assert "example.com" in sent
    assert not re.search(r"corp|etc/|\.\./", sent)


def test_a_denied_tool_is_never_called(odd):
    assert not [call for call in odd[1] if call["name"].startswith("delete_")]


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hard")
    report = learn(tracker("--hard", "--log", folder / "log.jsonl"), folder / "suite.yaml", deny=["*_comment"])
    return {test.tool: test for test in report.tests if test.shows != "refusal"}, folder


def test_a_tool_that_reads_a_file_is_given_one(hard):
    file, call = hard[0]["sum_csv"].data["steps"]
    assert file["write"] == call["args"]["source"] == "{{$tmp}}/sample_csv_{{tag}}.csv"
    assert call["expect"] == [{"equals": {"amount": 6}}]


def test_values_come_from_the_words_of_descriptions_and_errors(hard):
    args = hard[0]["add_card"].data["steps"][-1]["args"]
    assert args["card_type"] == "story"
    assert list(args["layout"]) == ["width", "height"]
    assert len(hard[0]["add_report"].data["steps"][-1]["args"]["cause"]) >= 60


def test_a_test_does_not_lean_on_what_another_left_open(hard):
    assert failing(hard[1] / "suite.yaml", selection=Selection(tests={hard[0]["add_card"].name})) == []


def test_the_number_of_one_kind_of_thing_never_deletes_another(hard):
    assert "delete_stamp" not in {call["name"] for call in calls(hard[1] / "log.jsonl")}


def test_a_write_that_no_tool_reads_shows_in_being_refused_again(hard):
    forgetful = ServerSpec(stdio(tracker("--hard", "--bug", "create forgets")))
    assert hard[0]["create_badge"].name in failing(hard[1] / "suite.yaml", server=forgetful)


def test_without_allow_writes_no_file_is_made_in_a_folder_of_the_users():
    folder = write("files/own.txt", "Mine").parent.resolve()
    learn(tracker("--files", folder, "--hard"), allow_writes=False)
    assert [path.name for path in folder.iterdir()] == ["own.txt"]


def test_without_allow_writes_only_read_only_tools_are_called():
    report = learn(tracker("--log", "log.jsonl"), allow_writes=False)
    assert {call["name"] for call in calls()} == {"get_issue", "list_issues"}
    assert reach(report)["get_issue"] == "tested"
    assert failing() == []


def test_a_server_without_annotations_needs_leave():
    with pytest.raises(WorkbenchError, match="no tool that may be called is marked read-only"):
        learn(tracker("--prose", "--log", "log.jsonl"), allow_writes=False)
    assert calls() == []


def test_a_slip_in_a_denied_name_stops_everything():
    with pytest.raises(WorkbenchError, match="no tool 'delete_isue' to deny"):
        learn(tracker("--log", "log.jsonl"), deny=["delete_isue"])
    assert calls() == []


def test_a_remote_host_needs_leave(monkeypatch, http_server):
    monkeypatch.setattr("mcp_workbench.core.loopback.is_loopback", lambda host: False)
    with pytest.raises(WorkbenchError, match="is not this machine"):
        learn({"url": http_server()})


def test_hints_reach_a_tool_and_no_secret_is_written(monkeypatch):
    server = stdio(tracker("--odd"), env={"TRACKER_API_KEY": "key-5512-secret"})
    hints = Hints(tools={"get_vault": {"password": "correct-horse-9"}})
    report = learn(server, allow_writes=False, hints=hints, deny=["get_weather"])
    assert reach(report)["get_vault"] == "tested"
    assert not re.search("horse|5512", Path("suite.yaml").read_text())
    assert report.secret_variables == ["TRACKER_API_KEY", "PASSWORD"]
    monkeypatch.setenv("TRACKER_API_KEY", "another-key-77")
    monkeypatch.setenv("PASSWORD", "correct-horse-9")
    assert failing() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("value: {a: 1}", "no key 'value'"),
        ("tools: {a: 1}", "must be a mapping"),
        ("values: {a: '{{'}", "not a template"),
    ],
)
def test_a_bad_hints_file_says_where(text, message):
    with pytest.raises(WorkbenchError) as caught:
        read_hints(write("hints.yaml", f"# Hints\n{text}"))
    assert message in caught.value.problems[0].message
    assert caught.value.problems[0].position.line == 2


@pytest.mark.parametrize(
    ("where", "written"), [("files", "{{$dir}}/files/"), ("../files", "{{folder}}/"), ("{{$tmp}}", "{{$tmp}}/")]
)
def test_files_go_where_the_server_allows(where, written):
    folder = where if "{{" in where else write(f"{where}/own.memo", "Mine").parent.resolve()
    report = learn(tracker("--files", folder))
    assert set(reach(report).values()) == {"tested"}
    assert report.tests[0].data["steps"][0]["args"]["path"] == f"{written}memo_{{{{tag}}}}.memo"
    assert failing() == []
    assert "{{" in where or Path(where, "own.memo").read_text() == "Mine"


@pytest.mark.parametrize("gate", ["once", "always", "file"])
def test_each_test_passes_alone_on_a_server_that_must_be_opened_first(gate):
    report = learn(tracker("--gate", gate))
    assert {name: reach(report)[name] for name in USUAL} == dict.fromkeys(USUAL, "tested")
    for test in report.tests:
        assert failing(selection=Selection(tests={test.name})) == []


def test_the_same_seed_gives_the_same_file():
    learn(tracker("--prose"), "a.yaml")
    learn(tracker("--prose"), "b.yaml")
    assert data_of(Path("a.yaml").read_text()) == data_of(Path("b.yaml").read_text())


def test_a_front_end_can_follow_stop_and_review():
    events = []

    def listen(event):
        events.append(event)
        if isinstance(event, ToolReached) and event.tool == "create_issue":
            learner.stop()

    learner = learner_of(tracker(), listen)
    report = asyncio.run(learner.execute())
    assert report.ended_by == "interrupt"
    assert reach(report)["create_issue"] == "tested"
    assert reach(report)["delete_issue"] == "unreached"
    assert {event.phase for event in events if isinstance(event, Progressed)} >= {Phase.EXPLORING, Phase.VERIFYING}
    assert [test["name"] for test in data_of(learner.text(report.tests[:1]))["tests"]] == [report.tests[0].name]


def test_a_limit_on_calls_still_gives_a_passing_suite():
    assert learn(tracker(), max_calls=20).ended_by == "max-calls"
    assert failing() == []


@pytest.mark.slow
def test_the_command_writes_refuses_to_overwrite_and_updates():
    first = workbench("learn", "--out", "suite.yaml", "-o", "json", "--", *tracker())
    assert first.returncode == 0
    assert json.loads(first.stdout)["file"] == "suite.yaml"
    before = write("suite.yaml", Path("suite.yaml").read_text().replace("tests:", "# Mine\ntests:")).read_text()
    assert "already exists" in workbench("learn", "--out", "suite.yaml", "--", *tracker()).stderr
    second = workbench("learn", "--out", "suite.yaml", "--update", "--allow-writes")
    assert "data that you can lose" in second.stderr
    assert "for 5 of 6 tools that the file lacked" in second.stdout
    assert Path("suite.yaml").read_text().startswith(before)
    assert workbench("run", "--strict", "suite.yaml").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["interrupt", "max-time"])
def test_a_call_that_hangs_does_not_keep_what_was_verified_from_being_written(ending):
    limit = ["--max-time", "5s"] * (ending == "max-time")
    command = [WORKBENCH, "learn", "--allow", "wait_long", "--deny", "get_weather", "--timeout", "50s", "-o", "json"]
    server = tracker("--odd", "--slow", "--log", "log.jsonl")
    with subprocess.Popen(
        [*command, *limit, "--", *server], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        if ending == "interrupt":
            wait_until(lambda: any(call["name"] == "wait_long" for call in calls()))
            process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.read())["ended_by"] == ending
    assert failing("tests.mcp.yaml") == []


def test_hints_that_cannot_work_are_named():
    hints = Hints({"titel": "x", "project": "{{$unique}}"}, {"get_issue": {"id": "one", "isue": 1}})
    report = learn(tracker(), allow_writes=False, hints=hints)
    assert [(warning.code, warning.message) for warning in report.warnings] == [
        ("unknown-argument", "the hint for 'titel' is not used, since no tool has that parameter"),
        ("unknown-argument", "the hint for 'isue' is not used, since 'get_issue' has no such parameter"),
        ("invalid-argument", "the schema of 'get_issue' rejects a hint: id must be of type integer, but is text"),
    ]
    assert "Check what is given for id" in next(tool.hint for tool in report.tools if tool.name == "get_issue")


def test_a_tool_with_nothing_to_change_is_named_in_its_hint():
    report = learn(tracker(), deny=["create_*", "add_*", "update_*"])
    assert "--allow delete_issue" in next(tool.hint for tool in report.tools if tool.name == "delete_issue")


def test_a_test_is_not_named_after_a_question_word():
    (tool,) = profiled({"why_task": {"name": "why_task"}})
    assert _name(SimpleNamespace(tool=tool, calls=[], refusal=True, missing="id")).endswith("an unknown task id")


def test_updating_a_file_that_is_given_as_the_target_says_what_to_write():
    write("mine.yaml", "server: demo")
    result = workbench("learn", "--update", "mine.yaml")
    assert result.returncode == 2
    assert "workbench learn --update --out mine.yaml" in result.stderr
