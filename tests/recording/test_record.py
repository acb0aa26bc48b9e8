"""`workbench record` between real clients and real servers, and what its recordings do afterwards."""

import json
import signal
from pathlib import Path

import pytest
from support import (
    SERVERS,
    WORKBENCH,
    assert_passed,
    calls,
    logged,
    node_server,
    run_file,
    scripted_argv,
    statuses,
    survivors,
    wait_until,
    workbench,
    write,
)
from support.clients import listening, ts_client, with_sdk_client
from support.recordings import OUT, everything_written, recording, run_against_mock, written

pytestmark = pytest.mark.slow

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


async def confirm(context, params):
    from mcp_types import ElicitResult

    return ElicitResult(action="accept", content={"confirm": True})


async def summarise(context, params):
    from mcp_types import CreateMessageResult, TextContent

    return CreateMessageResult(role="assistant", content=TextContent(type="text", text="Buy {{milk}}."), model="m")


async def use_the_notebook(client):
    await client.list_tools()
    note = (await client.call_tool("add_note", {"title": "{{title}} and \\{{more}}"})).structured_content
    assert (await client.call_tool("get_note", {"id": note["id"]})).structured_content == note
    await client.read_resource(f"notes://note/{note['id']}")
    await client.get_prompt("review_note", {"id": str(note["id"])})
    await client.call_tool("summarize_note", {"id": note["id"]})
    job = (await client.call_tool("start_export", {})).structured_content["job_id"]
    for _ in range(2):
        await client.call_tool("get_export", {"job_id": job})
    await client.call_tool("delete_note", {"id": note["id"]})
    assert (await client.call_tool("get_note", {"id": note["id"]})).is_error
    assert (await client.call_tool("clear_notes", {})).structured_content == {"deleted": 2}


CALLBACKS = {"elicitation_callback": confirm, "sampling_callback": summarise}


def assert_the_notebook_was_recorded():
    steps = {step["id"]: step for step in written()["steps"]}
    assert len(steps) == 11
    assert steps["add_note"]["capture"] == {"note_id": "$.id"}
    assert steps["get_note"]["args"] == steps["review_note"]["args"] == {"id": "{{note_id}}"}
    assert steps["read"]["resource"] == "notes://note/{{note_id}}"
    assert steps["get_export_2"]["args"] == {"job_id": "{{job_id}}"}
    refusal = "Error executing tool get_note: There is no note {{note_id}}."
    assert steps["get_note_2"]["expect"] == [{"is_error": True}, {"equals": refusal}]
    assert steps["summarize_note"]["answers"] == {"sampling": "Buy \\{{milk}}."}
    assert steps["clear_notes"]["answers"] == {"elicitation": {"action": "accept", "content": {"confirm": True}}}


def test_a_modern_client_and_the_demo_then_a_fresh_demo_then_the_mock_in_both_eras():
    with_sdk_client(["record", OUT, "demo"], use_the_notebook, **CALLBACKS)
    assert_the_notebook_was_recorded()
    assert_passed(run_file(OUT))
    mocked = workbench("run", OUT, "--mock", "--strict", "--protocol", "2025-11-25", "--protocol", "2026-07-28")
    assert (mocked.returncode, "warning" in mocked.all) == (0, False), mocked.all


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_over_http_and_replayed_where_the_ids_have_moved_on(mode):
    async def put_the_first_notes_back(client):
        for title in ("Welcome", "First steps"):
            await client.call_tool("add_note", {"title": title})

    with listening("demo", "--http", 0) as demo:
        with_sdk_client(["record", OUT, demo.url], use_the_notebook, mode=mode, **CALLBACKS)
        assert_the_notebook_was_recorded()
        with_sdk_client(demo.url, put_the_first_notes_back)
        replay = run_file(OUT)
    assert_passed(replay)
    assert [step.captures for step in replay.steps if step.captures] == [{"note_id": 6}, {"job_id": "export-2"}]


def test_server_memory_fresh_changed_and_absent():
    async def remember(client):
        await client.list_tools()
        entities = [{"name": "Ada", "entityType": "person", "observations": ["born 1815-12-10"]}]
        await client.call_tool("read_graph", {})
        await client.call_tool("create_entities", {"entities": entities})
        await client.call_tool("open_nodes", {"names": ["Ada"]})
        missing = {"observations": [{"entityName": "Bob", "contents": ["x"]}]}
        assert (await client.call_tool("add_observations", missing)).is_error
        assert "Ada" in (await client.call_tool("read_graph", {})).content[0].text

    store = Path("graph.jsonl").absolute()
    server = ["--server-env", f"MEMORY_FILE_PATH={store}", "--", *node_server("memory")]
    with_sdk_client(["record", OUT, *server], remember)
    store.unlink()
    assert_passed(run_file(OUT))
    store.unlink()
    Path("node_modules").symlink_to(SERVERS / "node" / "node_modules")
    script = Path(node_server("memory")[1])
    Path("changed.mjs").write_text(script.read_text().replace("names.includes(e.name)", "!names.includes(e.name)"))
    OUT.write_text(OUT.read_text().replace(str(script), "changed.mjs"))
    assert statuses(run_file(OUT)) == ["passed", "passed", "failed", "passed", "passed"]
    Path("changed.mjs").unlink()
    assert_passed(run_against_mock())
    seen = ts_client([WORKBENCH, "mock", str(OUT)], [("read_graph", {})] * 3)
    assert len(seen["tools"]) == 9
    assert [len(result["structuredContent"]["entities"]) for result in seen["results"]] == [0, 1, 1]


def test_bytes_pass_unchanged_and_a_killed_recorder_leaves_a_collection_that_passes():
    odd = '{ "id":$ID,  "result":{"content":[{"type":"text","text":"\\u00e9"}],"x":1.50},"jsonrpc":"2.0"}'
    with recording("--", *scripted_argv("--log", "log.jsonl", "--banner", "ready\\n")) as process:
        assert process.stdout.readline() == b"ready\n"
        process.ask("a", "initialize", **HELLO)
        assert not OUT.exists()
        process.send(id=7, method="tools/call", params={"name": "raw", "arguments": {"line": odd}, "extra": [1]})
        assert process.stdout.readline() == odd.replace("$ID", "7").encode() + b"\n"
        for number in range(3):
            process.ask(8 + number, "tools/call", name="count", arguments={})
            assert len(written()["steps"]) == number + 2
        process.send(id=20, method="tools/call", params={"name": "wait", "arguments": {"seconds": 60}})
        process.kill()
    assert [entry.get("id") for entry in logged()[1:6]] == ["a", 7, 8, 9, 10]
    assert logged()[2]["params"]["extra"] == [1]
    wait_until(lambda: not survivors())
    assert statuses(run_file(OUT)) == ["passed"] * 4


@pytest.mark.parametrize("style", ["stream", "sse"])
def test_a_remote_server_gets_its_header_and_the_files_do_not(style, http_server):
    url = http_server("--require-header", "Authorization", "Bearer s3cr3t-value", style=style)
    question = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": {"type": "object"}}}
    with recording(url, "-H", "Authorization: Bearer s3cr3t-value") as process:
        assert process.ask("a", "initialize", **HELLO)["id"] == "a"
        process.send(method="notifications/initialized")
        asked = process.ask("b", "tools/call", name="ask", arguments={"questions": [question]})
        process.send(id=asked["id"], result={"action": "decline"})
        assert json.loads(process.stdout.readline())["result"]["structuredContent"] == {
            "answers": [{"action": "decline"}]
        }
        echoed = process.ask("c", "tools/call", name="echo", arguments={"note": "it is s3cr3t-value"})
        assert echoed["result"]["structuredContent"] == {"note": "it is s3cr3t-value"}
        if style == "stream":  # An HTTP failure is told to the client, and is no result to record.
            assert (
                "HTTP 500" in process.ask("d", "tools/call", name="status", arguments={"code": 500})["error"]["message"]
            )
        said = process.communicate()[1].decode()
    assert (process.returncode, "Recorded 2 calls" in said, "MCP_TOKEN" in said) == (0, True, True), said
    assert "s3cr3t" not in everything_written() + said
    assert_passed(run_file(OUT, environ={"MCP_TOKEN": "s3cr3t-value"}))


def test_a_server_that_dies_or_cannot_be_reached_is_exit_3_and_the_calls_so_far_are_kept(http_server):
    with recording("--", *scripted_argv("--api-key", "s3cr3t-value")) as process:
        process.ask(1, "tools/call", name="echo", arguments={})
        process.send(
            id=2, method="tools/call", params={"name": "crash", "arguments": {"code": 4, "stderr": "s3cr3t-value!"}}
        )
        said = process.stderr.read().decode()
    assert (process.returncode, "exited with code 4" in said, "***!" in said) == (3, True, True), said
    before = everything_written()
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}) + "\n"
    refused = workbench("record", OUT, http_server("--require-header", "A", "b"), "--force", input=hello)
    assert (refused.returncode, "HTTP 401" in json.loads(refused.stdout)["error"]["message"]) == (3, True)
    assert everything_written() == before


def test_a_file_that_cannot_be_written_does_not_stop_the_conversation():
    with recording("--", *scripted_argv()) as process:
        process.ask(1, "ping")
        Path("out.snap.json").mkdir()
        assert process.ask(2, "tools/call", name="echo", arguments={"a": 1})["result"]["structuredContent"] == {"a": 1}
        process.send_signal(signal.SIGTERM)
        said = process.stderr.read().decode()
    assert (process.returncode, "cannot write out.snap.json" in said) == (2, True), said


def test_an_existing_file_and_a_missing_name_are_refused():
    write("out.snap.json", "mine")
    existing = workbench("record", OUT, "demo")
    assert (existing.returncode, "--force" in existing.stderr, everything_written()) == (2, True, "mine")
    assert "The file comes first" in workbench("record", "demo").stderr


def test_a_session_that_the_server_forgot_ends_the_recorder_and_repeats_no_call(http_server):
    with recording(http_server("--log", "log.jsonl")) as process:
        process.ask(1, "initialize", **HELLO)
        process.ask(2, "tools/call", name="status", arguments={"code": 500, "forget_session": True})
        assert "ended the session" in process.ask(3, "tools/call", name="echo")["error"]["message"]
        assert process.wait() == 3
    assert (calls(), OUT.exists()) == ([], False)
