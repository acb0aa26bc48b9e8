"""A recording passes again where ids and orders differ, and still notices what matters."""

import json
from pathlib import Path

import pytest
from support import assert_passed, run_file
from support.recordings import OUT, exchange, record, recorder, recording, result_of, run_against_mock, written
from support.sittings import tools_called, tracker

from mcp_workbench.collection.loader import load
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.answers import answer_from_result
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.rejudging import judge_again

HASH, OTHER_HASH = "9fceb02d0ae598e95dc970b74767f19372d61af8", "0b74767f19372d61af89fceb02d0ae598e95dc97"


def accepts(index, output, **variables):
    """By its checks and by its snapshot."""
    collection = load(OUT).valid()
    step, snapshots = collection.steps[index], Snapshots(collection, RunOptions(), lambda: False)
    is_same = not step.snapshot or snapshots.compare(step, step.id, Baseline(output, {}), Masker(), []).passed
    return is_same and judge_again(step, answer_from_result("tools/call", result_of(output)), variables).passed


@pytest.mark.parametrize("is_used_later", [False, True])
def test_a_key_made_from_another_leaves_the_rest_checked(is_used_later):
    issue = {"key": "WEB-1", "project": "WEB", "status": "open"}
    calls = [("create_project", {"key": "WEB"}, {"key": "WEB"}), ("create_issue", {"project": "WEB"}, issue)]
    steps = record(*calls, *[("get_issue", {"key": "WEB-1"}, issue)] * is_used_later)
    assert steps[1]["args"] == {"project": "WEB"}
    assert not accepts(0, {"key": "APP"})
    assert accepts(1, issue | {"key": "WEB-27"})
    assert not accepts(1, issue | {"key": "APP-1"})
    assert not accepts(1, issue | {"status": "closed"})
    assert_passed(run_against_mock())


def test_an_id_is_captured_from_the_call_that_made_it():
    notes = {"notes": [{"id": number} for number in (1, 2, 3)]}
    steps = record(("add_note", {}, {"id": 3}), ("list_notes", {}, notes), ("get_note", {"id": 3}, {"id": 3}))
    assert [step.get("capture") for step in steps] == [{"note_id": "$.id"}, None, None]


def test_a_list_that_was_sent_may_come_back_in_any_order():
    record(("label", {"labels": ["bug", "ui", "auth"]}, {"labels": ["ui", "bug", "auth"], "n": 3}))
    assert accepts(0, {"labels": ["auth", "ui", "bug"], "n": 3})
    assert not accepts(0, {"labels": ["auth", "ui"], "n": 3})


def test_an_id_that_comes_back_a_last_page_and_a_question_are_checked():
    made, asked = recorder(), {"method": "elicitation/create", "params": {"message": "Sure?"}}
    for name, arguments, output in (
        ("create_issue", {}, {"id": 7}),
        ("comment", {"issue_id": 7}, {"id": 1, "issue_id": 7}),
        ("list_issues", {}, {"issues": [], "cursor": None}),
    ):
        exchange(made, "tools/call", {"name": name, "arguments": arguments}, result_of(output))
    exchange(made, "tools/call", {"name": "delete"}, {"resultType": "input_required", "inputRequests": {"q": asked}})
    exchange(made, "tools/call", {"name": "delete", "inputResponses": {"q": {"action": "accept"}}}, result_of("Gone."))
    assert accepts(1, {"id": 5, "issue_id": 9}, issue_id=9)
    assert not accepts(1, {"id": 5, "issue_id": 7}, issue_id=9)
    assert accepts(2, {"issues": [], "cursor": None})
    assert not accepts(2, {"issues": [], "cursor": "more"})
    assert not accepts(3, "Gone.")
    assert_passed(run_against_mock())


def test_prose_is_checked_where_it_is_stable_and_a_hash_in_it_is_captured():
    log = "Commit history:\nCommit: {}\nDate: {} 10:11:12+00:00\nMessage: {}\n".format
    steps = record(("git_log", {}, log(HASH, "2026-01-02", "First")), ("git_show", {"revision": HASH}, "A diff"))
    assert steps[1]["args"] == {"revision": "{{revision}}"}
    assert accepts(0, log(OTHER_HASH, "2027-03-04", "First"))
    assert not accepts(0, log(OTHER_HASH, "2027-03-04", "Second"))


def test_a_path_inside_the_project_moves_with_it(monkeypatch):
    path = str(Path("data/a.txt").absolute())
    assert record(("read", {"path": path}, f"Read {path}"))[0]["args"] == {"path": "{{$dir}}/data/a.txt"}
    assert path not in OUT.read_text()
    Path("moved").mkdir()
    for file in list(Path().glob("out.*")):
        file.rename("moved" / file)
    monkeypatch.chdir("moved")
    assert_passed(run_against_mock())


@pytest.mark.slow
@pytest.mark.parametrize("lasts", [False, True])
def test_a_replay_is_made_on_request_and_a_failed_one_changes_nothing(lasts):
    server = tracker("--log", "log", *["--state", "state.json"] * lasts)
    with recording("--replay", "--", server["command"], *server["args"]) as process:
        process.ask(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "t"})
        process.ask(2, "tools/call", name="create_project", arguments={"key": "WEB"})
        before = json.dumps(written())
        said = process.communicate()[1].decode()
    assert len(tools_called()) > 1
    if lasts:
        assert "project WEB already exists" in said
        assert (process.returncode, json.dumps(written())) == (1, before)
    else:
        assert process.returncode == 0
        assert_passed(run_file(OUT))
