"""Observed calls become steps that pass again, and fail when they should."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from support import SERVERS, stdio

from mcp_workbench.authoring.drafting.bodies import failure_in
from mcp_workbench.authoring.drafting.draft import Draft, ObservedCall
from mcp_workbench.authoring.drafting.replay import DraftTest, Replayer
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.answers import answer_from_result
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.rejudging import judge_again, step_with

TAG, OTHER, THIRD = "wbbcdfgh", "wbzzxxvv", "wbkkllmm"


def answer(value, **keys):
    text = value if isinstance(value, str) else json.dumps(value)
    return answer_from_result("tools/call", {"content": [{"type": "text", "text": text}], **keys})


def call(name, args, value, **keys):
    return ObservedCall(name, args, answer(value), **keys)


def judged(step, value, **variables):
    return judge_again(step_with(step.get("expect"), step.get("capture")), answer(value), variables)


def passes(step, value, **variables):
    return judged(step, value, **variables).passed


def test_a_generated_key_is_checked_by_shape_and_the_rest_is_pinned():
    issue = {"key": "WEB-1", "project": "WEB", "status": "open"}
    calls = [call("create_project", {"key": "WEB"}, {"key": "WEB"}), call("create_issue", {"project": "WEB"}, issue)]
    first, second = Draft(calls).steps()
    assert second["args"] == {"project": "WEB"}
    assert not passes(first, {"key": "APP"})
    assert passes(second, issue | {"key": "WEB-27"})
    assert not passes(second, issue | {"key": "APP-1"})
    assert not passes(second, issue | {"status": "closed"})


def test_an_id_is_captured_from_the_call_that_made_it():
    notes = {"notes": [{"id": number} for number in (1, 2, 3)]}
    calls = [call("add_note", {}, {"id": 3}), call("list_notes", {}, notes), call("get_note", {"id": 3}, {"id": 3})]
    add, listed, get = Draft(calls).steps()
    assert add["capture"] == {"note_id": "$.id"}
    assert "capture" not in listed
    assert get["args"] == {"id": "{{note_id}}"}
    assert passes(get, {"id": 8}, note_id=8)
    assert not passes(get, {"id": 3}, note_id=8)


def test_a_typed_word_that_an_earlier_answer_held_stays_a_literal():
    calls = [call("get_note", {}, {"priority": "high"}), call("add_note", {"priority": "high"}, "Added.")]
    assert Draft(calls).steps()[1]["args"] == {"priority": "high"}


@pytest.mark.parametrize(
    ("first", "replayed"), [(["ui", "auth", "bug"], None), (["bug", "ui", "auth"], ["ui", "bug", "auth"])]
)
def test_a_list_that_comes_back_in_another_order_is_checked_unordered(first, replayed):
    draft = Draft([call("label", {"labels": ["bug", "ui", "auth"]}, {"labels": first})])
    if replayed:
        draft.observe([answer({"labels": replayed})], {})
    assert passes(draft.steps()[0], {"labels": ["auth", "bug", "ui"]})
    assert not passes(draft.steps()[0], {"labels": ["auth", "bug"]})


def test_an_order_that_holds_is_pinned():
    draft = Draft([call("label", {"labels": ["bug", "ui"]}, {"labels": ["bug", "ui"]})])
    draft.observe([answer({"labels": ["bug", "ui"]})], {})
    assert not passes(draft.steps()[0], {"labels": ["ui", "bug"]})


def test_an_id_that_was_sent_must_come_back():
    (step,) = Draft([call("comment", {"issue_id": 7}, {"id": 7, "issue_id": 7})]).steps()
    assert not passes(step, {"id": 7, "issue_id": 8})


def test_the_end_of_the_pages_is_checked():
    (step,) = Draft([call("list_issues", {}, {"issues": [], "cursor": None})]).steps()
    assert not passes(step, {"issues": [], "cursor": "more"})


def test_a_question_is_answered_again_and_must_be_asked():
    asked = call("delete_all", {}, "Deleted.")
    reply = {"action": "accept", "content": {"confirm": True}}
    asked.answer.values["questions"] = [{"kind": "elicitation", "message": "Sure?", "params": {}, "answer": reply}]
    (step,) = Draft([asked]).steps()
    assert step["answers"] == {"elicitation": reply}
    assert not passes(step, "Deleted.")


def test_prose_is_checked_where_it_is_stable_and_a_hash_in_it_is_captured():
    log = "Commit history:\nCommit: {}\nDate: {} 10:11:12+00:00\nMessage: {}\n".format
    old, new = "9fceb02d0ae598e95dc970b74767f19372d61af8", "0b74767f19372d61af89fceb02d0ae598e95dc97"
    calls = [call("log", {}, log(old, "2026-01-02", "First")), call("show", {"revision": old}, "A diff")]
    first, second = Draft(calls).steps()
    assert second["args"] == {"revision": "{{revision}}"}
    assert judged(first, log(new, "2027-03-04", "First")).captures == {"revision": new}
    assert passes(first, log(new, "2027-03-04", "First"))
    assert not passes(first, log(new, "2027-03-04", "Second"))


@pytest.mark.parametrize(("folder", "path"), [("/p/shop", "/p/shop/a/b.txt"), ("C:\\shop", "C:\\shop\\a\\b.txt")])
def test_a_path_inside_the_project_starts_at_its_folder(folder, path):
    (step,) = Draft([call("read", {"path": path, "other": f"{folder}ping"}, "Text")], {"$dir": folder}).steps()
    assert step["args"] == {"path": "{{$dir}}/a/b.txt", "other": f"{folder}ping"}


@pytest.mark.parametrize(
    "text", ["{{x}} and \\{{y}}", 'a{1} (b) [c] \\ $ "d" 12:30:00', "é\t😀\n\nid 5\r\n", "", "3", "null"]
)
def test_text_stays_text(text):
    for value in (text, {"body": text, "k{{": [text]}):
        (step,) = Draft([call("echo", {}, value)]).steps()
        assert passes(step, value)


def test_a_secret_in_an_answer_is_not_written():
    token = "sk-live-Zq81hhPwk2"
    calls = [call("login", {}, {"access_token": token}), call("me", {"token": token}, f"Hello {token}")]
    draft = Draft(calls)
    assert token not in json.dumps(draft.steps())
    assert draft.secrets == ["access_token"]


def test_a_replay_loosens_only_what_differs():
    draft = Draft([call("roll", {}, {"sides": 6, "value": 2, "said": "You rolled two today"})])
    draft.observe([answer({"sides": 6, "value": 5, "said": "You rolled five today"})], {})
    (step,) = draft.steps()
    assert passes(step, {"sides": 6, "value": 1, "said": "You rolled one today"})
    assert not passes(step, {"sides": 8, "value": 1, "said": "You rolled one today"})
    assert not passes(step, {"sides": 6, "value": 1, "said": "You lost one today"})


@pytest.mark.parametrize(
    "listing",
    [
        lambda names: {"notes": [{"title": name} for name in names], "total": len(names)},
        lambda names: "\n".join([f"{len(names)} notes:", *(f"{n}. {name}" for n, name in enumerate(names, 1))]),
        ", ".join,
    ],
)
def test_a_listing_is_checked_only_for_what_the_test_made(listing):
    (step,) = Draft([call("list", {}, listing([f"a_{OTHER}", f"b_{OTHER}", f"note_{TAG}"]))], {"tag": TAG}).steps()
    assert passes(step, listing([f"note_{THIRD}"]), tag=THIRD)
    assert not passes(step, listing([f"a_{OTHER}"]), tag=THIRD)


def test_after_a_write_only_its_effect_is_checked():
    before = answer({"title": "Milk", "done": False, "due": "soon"})
    (step,) = Draft([call("get", {}, {"title": "Milk", "done": True}, before=before)]).steps()
    assert step["expect"] == [{"contains": {"done": True}}, {"path": "$.due", "exists": False}]


@pytest.mark.parametrize(
    "value",
    [
        "Error: no such table",
        "Failed to add the paragraph: bad style",
        "Document a.docx does not exist",
        "Database error: locked",
        "❌ That went wrong",
        {"success": False},
        {"error": "No presentation is loaded"},
        {"status": "error", "message": "Try again"},
        {"result": "Invalid index"},
    ],
)
def test_failures_that_are_only_told(value):
    assert failure_in(answer(value))


@pytest.mark.parametrize(
    "value",
    [
        "No matches found",
        "Error handling, a guide",
        "Created the note 'Page not found'",
        "Log:\nError: disk full",
        {"success": True, "error": None},
        {"id": 4, "name": "build", "status": "failed", "error": "exit 2"},
        {"errors": [], "valid": True},
    ],
)
def test_successes_that_speak_of_failure(value):
    assert failure_in(answer(value)) is None


def test_a_replay_verifies_what_holds_loosens_what_varies_and_refuses_the_rest():
    made = {"project": "OLD", "title": "Milk", "kind": "bug"}
    tests = [
        DraftTest("varies", Draft([call("create_issue", made, "Created issue #9 at noon")])),
        DraftTest("fails in prose", Draft([call("get_issue", {"id": 77}, "Issue 77", is_checked=False)])),
    ]
    head = {"server": stdio([sys.executable, "-S", str(SERVERS / "tracker.py"), "--prose"])}
    asyncio.run(Replayer(head, Path("t.yaml").absolute(), RunOptions(), Masker()).verify(tests))
    assert tests[0].is_verified
    assert not passes(tests[0].draft.steps()[0], "Deleted issue #9 at noon")
    assert not tests[1].is_verified
    assert tests[1].failure == "get_issue failed: Error: issue 77 not found"


def test_ids_that_others_left_in_a_list_are_not_expected():
    ids = [f"29cc8be3-fe6b-49aa-b0a4-4209d08cd9f{digit}" for digit in range(3)]
    draft = Draft([call("status", {}, {"user": "ann", "projects": ids[:1]})])
    draft.observe([answer({"user": "ann", "projects": ids[1:]})], {})
    assert passes(draft.steps()[0], {"user": "ann", "projects": []})


@pytest.mark.parametrize(
    ("value", "has_failed"),
    [
        ("## 錯誤\n\n找不到任務。", True),
        ("Fehler: Datei fehlt", True),
        ("1 validation error for Arguments\nname", True),
        ({"found": False, "key": "a"}, True),
        ("检查完成，没有错误", False),
        ("Errors are logged to the console", False),
    ],
)
def test_failures_in_other_words(value, has_failed):
    assert (failure_in(answer(value)) is not None) is has_failed


def test_a_record_that_another_test_left_is_not_pinned():
    shown = {"mode": "plan", "next": {"title": f"title_{OTHER}", "status": "started"}}
    (step,) = Draft([call("get_context", {}, shown)], {"tag": TAG}).steps()
    assert passes(step, shown | {"next": {"title": f"title_{TAG}", "status": "todo"}}, tag=TAG)
    assert not passes(step, shown | {"mode": "work"}, tag=TAG)
    assert not passes(step, {"mode": "plan"}, tag=TAG)
