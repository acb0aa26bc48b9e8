"""What the recorder makes of calls: links, what snapshots ignore, secrets, and text that stays text."""

import json
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_passed, run_file, scripted, statuses, warned
from support.recordings import OUT, everything_written, exchange, record, recorder, result_of, run_against_mock, written

from mcp_workbench.collection.loader import load
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.collection.templates import fill
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.options import RunOptions

UUID, OTHER_UUID = "3f2b8c1e-9d4a-4e7b-8a6c-1b2d3e4f5a6b", "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee"
NOW = int(time.time())


def matches_snapshot(output, index=0):
    collection = load(OUT).valid()
    step = collection.steps[index]
    snapshots = Snapshots(collection, RunOptions(), lambda: False)
    return snapshots.compare(step, step.id, Baseline(output, {}), Masker(), []).passed


@pytest.mark.parametrize(
    ("recorded", "next_time", "changed"),
    [
        ({"id": 1, "n": 1}, {"id": 2, "n": 1}, {"id": 1, "n": 2}),
        (
            {"rows": [{"at": NOW, "updated": 1}]},
            {"rows": [{"at": NOW + 9, "updated": 1}]},
            {"rows": [{"at": NOW, "updated": 2}]},
        ),
        (
            {"a": "2026-01-02T03:04:05Z", "born": "1815-12-10"},
            {"a": "x", "born": "1815-12-10"},
            {"a": "x", "born": "1815-12-11"},
        ),
        ({"ids": [UUID], "id": "small"}, {"ids": [OTHER_UUID], "id": "small"}, {"ids": [UUID], "id": "large"}),
        ({UUID: {"id": 1, "n": 1}}, {OTHER_UUID: {"id": 5, "n": 1}}, {OTHER_UUID: {"id": 5, "n": 2}}),
        ({"a b": [{"$id": 1, "n": 1}]}, {"a b": [{"$id": 2, "n": 1}]}, {"a b": [{"$id": 1, "n": 1}, {}]}),
        (
            f"Saved {UUID} at 2026-01-02 03:04:05 in 12 ms.",
            f"Saved {OTHER_UUID} at 2027-11-12 13:14:15 in 3.5 ms.",
            f"Lost {UUID} at 2026-01-02 03:04:05 in 12 ms.",
        ),
        ("Created 2 rows (ID: 7)", "Created 2 rows (ID: 19)", "Created 3 rows (ID: 7)"),
        (
            "created: Fri Dec 25 2026 09:35:53 GMT\nsize: 5",
            "created: Mon Jan 4 2027 10:00:00 GMT\nsize: 5",
            "created: Fri Dec 25 2026 09:35:53 GMT\nsize: 6",
        ),
        (UUID, OTHER_UUID, "none"),
    ],
)
def test_a_snapshot_ignores_what_varies_and_nothing_else(recorded, next_time, changed):
    record(("make", {}, recorded))
    assert (matches_snapshot(next_time), matches_snapshot(changed)) == (True, False)


def test_what_the_client_sent_is_expected_back():
    sent = {"id": 2, "due": "2030-01-02T09:30:00Z"}
    assert record(("echo", sent, sent))[0]["snapshot"] is True


@pytest.mark.parametrize(
    ("first", "second", "arguments"),
    [
        (("add_note", {"limit": 3}, {"id": 3}), ("get_note", {"id": 3, "limit": 3}), {"id": "{{note_id}}", "limit": 3}),
        (("list_notes", {}, {"total": 2}), ("get_note", {"id": 2}), {"id": 2}),
        (
            ("add", {"name": "Alice-2024"}, {"name": "Alice-2024"}),
            ("get", {"name": "Alice-2024"}),
            {"name": "Alice-2024"},
        ),
        (("add", {}, {"priority": "normal"}), ("find", {"priority": "normal"}), {"priority": "normal"}),
        (
            ("add", {}, {"user_id": 1, "team_id": 1}),
            ("join", {"team_id": 1, "post_id": 1}),
            {"team_id": "{{team_id}}", "post_id": 1},
        ),
        (
            ("add_job", {}, {"id": UUID}),
            ("say", {"text": f"see {UUID}.", "all": [UUID]}),
            {"text": "see {{job_id}}.", "all": ["{{job_id}}"]},
        ),
        (
            ("search", {}, {"nextPageToken": "abc"}),
            ("search", {"pageToken": "abc"}),
            {"pageToken": "{{next_page_token}}"},
        ),
        (("create_issue", {}, {"key": "PROJ-7"}), ("get_issue", {"issue_key": "PROJ-7"}), {"issue_key": "{{key}}"}),
        (("add", {}, "Found 3 notes"), ("get_note", {"id": 3}), {"id": 3}),
        (("add", {}, "Added 3 notes"), ("get_note", {"id": 3}), {"id": 3}),
        (("add", {}, "Created item 3."), ("get", {"id": "3"}), {"id": "{{item_id}}"}),
        (("add", {}, "Created team 3."), ("get", {"user_id": 3}), {"user_id": 3}),
        (("add", {}, {"ticket": 3467}), ("get", {"id": 3467, "price": 3467}), {"id": "{{ticket}}", "price": 3467}),
        (("add", {}, {"year": 2024}), ("get", {"id": 2024}), {"id": 2024}),
    ],
)
def test_only_ids_that_came_from_the_server_become_templates(first, second, arguments):
    assert record(first, (*second, {}))[-1]["args"] == arguments


def test_ids_in_prose_and_numbers_sent_as_text_are_worked_out_on_replay():
    record(
        ("reply", {"text": "x"}, f"Created note 3 (job {UUID})."),
        ("count", {}, {"id": 5}),
        ("typed", {"count": 1, "note_id": "3", "job": UUID, "id": "5"}, {}),
        ("echo", {"note_id": 3}, {}),
        with_results=False,
    )
    text = OUT.read_text().replace("{text: x}", f"{{text: 'Created note 41 (job {OTHER_UUID}).'}}")
    OUT.write_text(text.replace("$.id", "$.n"))
    replay = run_file(OUT)
    assert_passed(replay)
    assert replay.steps[-2].request.args == {"count": 1, "note_id": "41", "job": OTHER_UUID, "id": "1"}
    assert replay.steps[-1].request.args == {"note_id": 41}


def test_secrets_stay_out_wherever_they_turn_up_and_the_mock_needs_none():
    github = "ghp_" + "a1" * 18
    steps = record(
        ("whoami", {}, {"greeting": "hello hunter2-x"}),
        ("login", {"password": "hunter2-x", "user": "CORP\\hunter2-x"}, {"access_token": "issued-1234", "ok": True}),
        ("fetch", {"header": "Bearer issued-1234", "url": "db://u:pw-in-url@h/x"}, "refresh_token: second-5678 (new)"),
        ("push", {"note": f"use {github} or from-the-env"}, {"said": "from-server-args"}),
        server=scripted("--api-key", "from-server-args"),
        environ={"MY_TOKEN": "from-the-env"},
    )
    for secret in ("hunter2", "issued-1234", "pw-in-url", "second-5678", github, "from-the-env", "from-server-args"):
        assert secret not in everything_written()
    assert steps[1]["args"] == {"password": "{{env.PASSWORD}}", "user": "CORP{{backslash}}{{env.PASSWORD}}"}
    assert steps[2]["args"] == {"header": "Bearer {{access_token}}", "url": "db://u:{{env.MCP_SECRET}}@h/x"}
    assert steps[3]["args"] == {"note": "use {{env.MCP_SECRET_2}} or {{env.MY_TOKEN}}"}
    assert "access_token" in written()["secrets"]
    assert matches_snapshot({"access_token": "another", "ok": True}, 1)
    assert matches_snapshot("refresh_token: another.one (new)", 2)
    assert not matches_snapshot("refresh_token: another.one (old)", 2)
    assert_passed(run_against_mock())


def test_a_password_that_is_a_plain_word_leaves_the_contract_whole():
    made, schema = recorder(), {"type": "object", "properties": {"password": {}}, "required": ["password"]}
    exchange(made, "tools/list", {}, {"tools": [{"name": "login", "inputSchema": schema}]})
    exchange(made, "tools/call", {"name": "login", "arguments": {"password": "password"}}, result_of("ok"))
    stored = json.loads(Path("out.recording.json").read_text())
    assert stored["contract"]["tools"][0]["inputSchema"] == schema
    assert stored["calls"][0]["arguments"] == {"password": "***"}
    assert written()["steps"][0]["args"] == {"password": "{{env.PASSWORD}}"}


TEXTS = st.lists(
    st.sampled_from([*"{}\\'\"#: \n\té\x1b*", "{{", "}}", "{{env.HOME}}", "no", "01230", "1e3"]), max_size=6
).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3))
def test_any_arguments_read_back_as_they_were_sent(arguments):
    steps = record(("echo", arguments, arguments), environ={})
    assert json.dumps(fill(steps[0]["args"], pytest.fail)) == json.dumps(arguments)
    assert matches_snapshot(arguments)


def test_errors_odd_calls_and_images_replay_without_warnings():
    made, error = recorder(), {"code": -32000, "message": "no {{way}}"}
    image = {"content": [{"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}]}
    typed = {"name": "typed", "inputSchema": {"type": "object", "required": ["count"]}}
    exchange(made, "tools/call", {"name": "typed", "arguments": {"n": 2**53 + 3}}, result_of({"n": 2**53 + 3}))
    exchange(made, "tools/list", {}, {"tools": [typed, {"name": "reply", "inputSchema": {}}]})
    exchange(made, "tools/call", {"name": "reply", "arguments": {"error": error}}, error=error)
    exchange(made, "tools/call", {"name": "nope"}, error={"code": -32602, "message": "Unknown tool nope"})
    exchange(made, "tools/call", {"name": "reply", "arguments": {"result": image}}, image)
    replay = run_file(OUT)
    assert_passed(replay)
    assert [warned(step) for step in replay.steps if warned(step)] == []
    OUT.write_text(OUT.read_text().replace("{code: -32000", "{code: -32001").replace("type: image", "type: audio"))
    assert statuses(run_file(OUT)) == ["passed", "failed", "passed", "failed"]


def test_without_results_none_is_written_and_ids_still_link():
    record(("add_note", {}, {"id": 3}))
    steps = record(
        ("add_note", {}, {"id": 3, "body": "private"}), ("get_note", {"id": 3}, "private"), with_results=False
    )
    assert steps == [
        {"id": "add_note", "tool": "add_note", "capture": {"note_id": "$.id"}},
        {"id": "get_note", "tool": "get_note", "args": {"id": "{{note_id}}"}},
    ]
    assert ("private" in everything_written(), Path("out.snap.json").exists()) == (False, False)


def test_a_task_is_one_call_with_its_final_result_in_either_era():
    made, form = recorder(), {"method": "elicitation/create", "params": {"message": "Sure?"}}
    exchange(made, "tools/call", {"name": "new"}, {"resultType": "task", "taskId": "a", "status": "working"})
    exchange(made, "tools/call", {"name": "old", "task": {}}, {"task": {"taskId": "b", "status": "working"}})
    exchange(
        made, "tasks/get", {"taskId": "a"}, {"taskId": "a", "status": "input_required", "inputRequests": {"q": form}}
    )
    exchange(made, "tasks/update", {"taskId": "a", "inputResponses": {"q": {"action": "decline"}}}, {})
    exchange(made, "tasks/get", {"taskId": "b"}, {"taskId": "b", "status": "completed"})
    assert not OUT.exists()
    for _ in range(2):
        exchange(made, "tasks/get", {"taskId": "a"}, {"taskId": "a", "status": "completed", "result": result_of("A")})
    exchange(made, "tasks/result", {"taskId": "b"}, result_of("B"))
    assert json.loads(Path("out.snap.json").read_text())["snapshots"] == {"new": "A", "old": "B"}
    assert written()["steps"][0]["answers"] == {"elicitation": {"action": "decline"}}


def test_the_clients_roots_are_offered_again_and_a_cancelled_call_is_left_out():
    made = recorder()
    made.traffic.from_server({"id": 1, "method": "roots/list"})
    made.traffic.from_client({"id": 1, "result": {"roots": [{"uri": Path("my dir").absolute().as_uri()}]}})
    made.traffic.from_client({"id": 5, "method": "tools/call", "params": {"name": "wait"}})
    made.traffic.from_client({"method": "notifications/cancelled", "params": {"requestId": 5}})
    made.traffic.from_server({"id": 5, "error": {"code": 0, "message": "cancelled"}})
    exchange(made, "tools/call", {"name": "echo"}, result_of({}))
    assert written()["server"]["roots"] == [str(Path("my dir").absolute())]
    assert [step["tool"] for step in written()["steps"]] == ["echo"]


def test_a_linked_resource_is_captured_and_a_name_that_the_client_chose_is_not():
    made, uri = recorder(), f"file:///out/{UUID}"
    link = {"content": [{"type": "text", "text": "Wrote a1b2c3d4.txt"}, {"type": "resource_link", "uri": uri}]}
    exchange(made, "tools/call", {"name": "write", "arguments": {"path": "/d/a1b2c3d4.txt"}}, link)
    exchange(made, "resources/read", {"uri": uri}, {"contents": []})
    exchange(made, "tools/call", {"name": "read", "arguments": {"path": "/d/a1b2c3d4.txt"}}, result_of({"pwd": "/d/a"}))
    write, fetch, read = written()["steps"]
    assert (write["capture"], fetch["resource"]) == ({"uri": "result.content[1].uri"}, "{{uri}}")
    assert (read["args"], read["snapshot"]) == ({"path": "/d/a1b2c3d4.txt"}, True)


def test_the_name_of_the_clients_model_may_differ_on_replay():
    made, call = recorder(), {"name": "sum_up"}
    asked = {"resultType": "input_required", "inputRequests": {"q": {"method": "sampling/createMessage"}}}
    answer = {"role": "assistant", "model": "big-4.5", "content": {"type": "text", "text": "Hi"}}
    exchange(made, "tools/call", call, asked)
    exchange(made, "tools/call", {**call, "inputResponses": {"q": answer}}, result_of("big-4.5 says Hi"))
    assert (matches_snapshot("mcp-workbench says Hi"), matches_snapshot("mcp-workbench says Ho")) == (True, False)


def test_a_secret_in_another_spelling_gets_a_variable_too_and_pages_add_up():
    made = recorder(environ={"DB_PASSWORD": "p@ss word/1"})
    exchange(made, "tools/list", {}, {"tools": [{"name": "a"}], "nextCursor": "2"})
    exchange(made, "tools/list", {"cursor": "2"}, {"tools": [{"name": "b"}]})
    exchange(made, "tools/call", {"name": "a", "arguments": {"q": "try p%40ss%20word%2F1 now"}}, result_of("ok"))
    assert written()["steps"][0]["args"] == {"q": "try {{env.MCP_SECRET}} now"}
    assert "p%40ss" not in everything_written()
    assert json.loads(Path("out.recording.json").read_text())["contract"]["tools"] == [{"name": "a"}, {"name": "b"}]
