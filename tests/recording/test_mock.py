"""`workbench mock`: playing a recording back, making results up from a contract, and bad days."""

import asyncio
import json
from pathlib import Path

import jsonschema
import pytest
from support import WORKBENCH, contracts, stdio, step, workbench, write
from support.clients import ERAS, listening, ts_client, with_sdk_client
from support.recordings import OUT, exchange, record, recorder, result_of

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.contract.lock import lock_text
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.recording.mock.generated import GeneratedAnswers
from mcp_workbench.recording.recording_file import RecordedCall, read_recording
from mcp_workbench.schema.examples import example

MODES = ["legacy", "auto"]
NOTE = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 1},
        "state": {"enum": ["open", "done"]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "never": {"not": {}},
        "parent": {"$ref": "#"},
    },
    "required": ["id"],
}
CONTRACT = {
    "serverInfo": {"name": "notes", "version": "2"},
    "protocolVersion": "2026-07-28",
    "tools": [
        {"name": "get", "inputSchema": {**NOTE, "properties": {"id": {"type": "integer"}}}, "outputSchema": NOTE},
        {"name": "names", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}},
        {"name": "plain", "inputSchema": {"type": "object"}},
        {"name": "impossible", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "not": {}}},
    ],
    "resourceTemplates": [{"uriTemplate": "notes://note/{id}", "name": "note"}],
    "prompts": [{"name": "review", "arguments": [{"name": "id", "required": True}]}],
}


def mock(contract=None, **bad_day):
    from mcp_workbench.recording.mock.server import FaultInjection, build_mock

    if contract:
        return build_mock(Catalog.from_json(contract), [], FaultInjection(**bad_day))
    recording = read_recording(OUT)
    return build_mock(recording.catalog, recording.calls, FaultInjection(**bad_day))


async def outcome(request):
    from mcp.shared.exceptions import MCPError

    try:
        result = await request
    except MCPError as error:
        return f"{error.code}: {error.message}"
    return result.content[0].text if hasattr(result, "content") else result


@pytest.mark.parametrize("mode", MODES)
def test_results_come_in_order_then_the_last_again_and_a_new_client_starts_over(mode):
    record(("poll", {"a": 1, "b": 2}, "running"), ("other", {}, "x"), ("poll", {"b": 2, "a": 1}, "done"))
    server = mock()

    async def poll(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["poll", "other"]
        return [await outcome(client.call_tool("poll", {"a": 1, "b": 2})) for _ in range(3)]

    assert [with_sdk_client(server, poll, mode=mode) for _ in range(2)] == [["running", "done", "done"]] * 2


def test_an_unmatched_call_is_an_error_that_shows_the_nearest_and_no_secret():
    made = recorder()
    for arguments in ({"q": "cats", "n": 1}, {"q": "dogs", "n": 2, "password": "hunter2-x"}):
        exchange(made, "tools/call", {"name": "search", "arguments": arguments}, result_of("found"))
    exchange(made, "resources/read", {"uri": "a://one"}, {"contents": []})

    async def miss(client):
        assert (await client.call_tool("search", {"q": "cats", "n": True})).is_error
        return [
            await outcome(client.call_tool("search", {"q": "dogs", "n": 2, "password": "any"})),
            await outcome(client.call_tool("search", {"q": "dogs", "n": 3, "password": "mine"})),
            await outcome(client.call_tool("serch", {"q": "cats", "n": 1})),
            await outcome(client.read_resource("a://two")),
        ]

    hit, wrong_argument, wrong_name, wrong_uri = with_sdk_client(mock(), miss)
    assert hit == "found"
    assert wrong_argument.splitlines()[1:] == [
        'The nearest is: search {"q": "dogs", "n": 2, "password": "***"}',
        "Recorded (-) and sent (+):",
        "- args.n: 2",
        "+ args.n: 3",
    ]
    assert wrong_name.endswith('The nearest is: search {"q": "cats", "n": 1}')
    assert (wrong_uri.startswith("-32602"), wrong_uri.endswith("The nearest is: a://one")) == (True, True)


@pytest.mark.parametrize("mode", MODES)
def test_questions_are_asked_again_and_the_answer_picks_the_result(mode):
    from mcp_types import ElicitResult

    made = recorder()
    form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    for action in ("accept", "decline"):
        made.traffic.from_client({"id": 1, "method": "tools/call", "params": {"name": "clear"}})
        made.traffic.from_server({"id": 1, "method": "elicitation/create", "params": form})
        made.traffic.from_client({"id": 1, "result": {"action": action}})
        made.traffic.from_server({"id": 1, "result": result_of(f"you chose {action}")})
    actions = ["decline", "accept", "cancel"]

    async def answer(context, params):
        assert params.message == "Sure?"
        return ElicitResult(action=actions.pop(0))

    async def clear(client):
        return [await outcome(client.call_tool("clear", {})) for _ in range(3)]

    declined, accepted, cancelled = with_sdk_client(mock(), clear, mode=mode, elicitation_callback=answer)
    assert (declined, accepted) == ("you chose decline", "you chose accept")
    assert '+ answers[0].action: "cancel"' in cancelled
    assert with_sdk_client(mock(), clear, mode=mode)[0] == "you chose accept"


@pytest.mark.parametrize("mode", MODES)
def test_a_contract_validates_arguments_and_makes_up_results(mode):
    async def use(client):
        note = (await client.call_tool("get", {"id": 7})).structured_content
        jsonschema.validate(note, NOTE)
        assert (note["id"], note["state"], note["tags"]) == (7, "open", ["example"])
        assert (await client.call_tool("get", {"id": -1})).structured_content["id"] == 1
        wrong = await client.call_tool("get", {"id": "7"})
        assert (wrong.is_error, "id must be of type integer" in wrong.content[0].text) == (True, True)
        listed = (await client.call_tool("names", {})).structured_content
        assert listed == (None if mode == "legacy" else ["example"])
        assert "Did you mean 'plain'?" in await outcome(client.call_tool("plane", {}))
        assert "cannot make up" in await outcome(client.call_tool("impossible", {}))
        assert (await client.read_resource("notes://note/4")).contents[0].uri == "notes://note/4"
        missing = await outcome(client.read_resource("notes://other"))
        assert missing.startswith("-32002" if mode == "legacy" else "-32602")
        assert "requires 'id'" in await outcome(client.get_prompt("review", {}))
        assert (await client.get_prompt("review", {"id": "1"})).messages

    with_sdk_client(mock(CONTRACT), use, mode=mode)


def test_every_tool_of_the_real_contracts_gets_an_answer_that_fits():
    fitted = 0
    for contract in contracts().values():
        made_up = GeneratedAnswers(Catalog.from_json(contract))
        for tool in contract["tools"]:
            result = made_up.answer(RecordedCall("tools/call", tool["name"], example(tool["inputSchema"]))).result
            assert not result["isError"], result
            if tool.get("outputSchema"):
                jsonschema.Draft202012Validator(tool["outputSchema"]).validate(result["structuredContent"])
                fitted += 1
    assert fitted


def test_a_seed_fails_the_same_calls_whatever_the_latency_and_a_failure_uses_up_no_result(monkeypatch):
    record(*(("count", {}, f"n{number}") for number in range(30)))
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))

    async def count(client):
        return [await outcome(client.call_tool("count", {})) for _ in range(30)]

    first, other = (with_sdk_client(mock(fail_rate=0.3, seed=seed), count) for seed in (1, 2))
    assert with_sdk_client(mock(fail_rate=0.3, seed=1, latency=(5, 9)), count) == first != other
    answered = [text for text in first if "--fail-rate" not in text]
    assert 15 < len(answered) < 27
    assert answered == [f"n{number}" for number in range(len(answered))]
    assert len({seconds for seconds in waits if 5 <= seconds <= 9}) == 30


@pytest.mark.slow
def test_the_typescript_client_calls_a_lock_over_http_and_an_odd_list_is_sent_as_it_is():
    write("notes.lock", lock_text({"default": Catalog.from_json(CONTRACT)}))
    with listening("mock", "notes.lock", "--http", 0, "--latency", "1ms..2ms") as process:
        seen = ts_client(process.url, [("get", {"id": 7}), ("get", {})])
    assert (len(seen["tools"]), seen["results"][0]["structuredContent"]["id"]) == (4, 7)
    assert seen["results"][1]["isError"]
    odd = [{"name": "odd", "inputSchema": {"properties": {"x": True}}, "x-own": 1}, "nonsense"]
    write("odd.json", json.dumps({"tools": odd}))
    assert json.loads(workbench("inspect", "-o", "json", "--", WORKBENCH, "mock", "odd.json").stdout)["tools"] == odd


def test_files_and_flags_that_cannot_be_used_say_why():
    write(OUT, "server: demo\nsteps: [{tool: list_notes}]")
    for command in (["mock", OUT], ["run", OUT, "--mock"]):
        refused = workbench(*command)
        assert (refused.returncode, "no recording out.recording.json" in refused.all) == (2, True)
    assert "from 0 to 1" in workbench("mock", OUT, "--fail-rate", "nan").stderr
    for calls, complaint in (([{"method": "ping"}], "call 1 of out.recording.json"), (None, "not a recording")):
        Path("out.recording.json").write_text(json.dumps({"format": 1, "contract": {}, "calls": calls}))
        with pytest.raises(WorkbenchError, match=complaint):
            read_recording(OUT)


def test_a_refusal_of_what_the_server_does_not_offer_is_played_back_too():
    made = recorder()
    exchange(made, "tools/call", {"name": "echo"}, result_of("x"))
    exchange(made, "prompts/get", {"name": "review"}, error={"code": -32601, "message": "No prompts here"})
    assert with_sdk_client(mock(), lambda client: outcome(client.get_prompt("review"))) == "-32601: No prompts here"


@pytest.mark.parametrize(
    "items",
    [
        {"type": "number", "exclusiveMinimum": 5, "multipleOf": 0.5},
        {"type": "string"},
        {"type": "string", "pattern": "^[A-Z]{2}$"},
        {"enum": ["a", "b", "c"]},
        {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    ],
)
def test_made_up_items_differ_where_they_must(items):
    schema = {"type": "array", "items": items, "minItems": 3, "uniqueItems": True}
    jsonschema.validate(example(schema), schema)


def test_half_a_surrogate_pair_in_a_recording_is_replaced():
    tool = {"name": "cut", "description": "\ud800", "inputSchema": {"type": "object"}}
    call = {"method": "tools/call", "name": "cut", "result": {"content": [{"type": "text", "text": "a\ud83d"}]}}
    contract = {"instructions": "\ud800", "tools": [tool]}
    write("r.recording.json", json.dumps({"format": 1, "contract": contract, "calls": [call]}))
    result = workbench("call", "cut", "--", WORKBENCH, "mock", "r.recording.json")
    assert (result.stdout, result.stderr) == ("a?\n", "")


def recorded(revision, **call):
    """A mock of one call of the tool `t`, as a server's settings."""
    contract = {"protocolVersion": revision, "capabilities": {"tools": {}, "completions": {}}}
    calls = [{"method": "tools/call", "name": "t", "result": result_of("done"), **call}]
    write("r.recording.json", json.dumps({"format": 1, "contract": contract, "calls": calls}))
    return stdio([WORKBENCH, "mock", "r.recording.json"])


@pytest.mark.parametrize("era", ERAS)
def test_completions_are_empty(era):
    params = {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}}
    asked = json.dumps({"request": "completion/complete", "params": params})
    done = step(asked, recorded(era) | {"protocol": era}, strict=True)
    assert (done.status, done.reply.result["completion"]) == ("passed", {"values": []})


@pytest.mark.parametrize(
    ("speaks", "kinds"),
    [("2024-11-05", ["text", "text"]), ("2025-03-26", ["audio", "text"]), ("2025-06-18", ["audio", "resource_link"])],
)
def test_a_client_gets_only_the_kinds_of_content_that_its_revision_has(speaks, kinds):
    blocks = [
        {"type": "audio", "data": "T2dnUw==", "mimeType": "audio/ogg"},
        {"type": "resource_link", "uri": "a://b", "name": "b"},
    ]
    server = recorded("2025-11-25", result={"content": blocks}) | {"protocol": speaks}
    done = step("{tool: t}", server, strict=True)
    assert (done.status, [block["type"] for block in done.reply.result["content"]]) == ("passed", kinds)
    assert "a://b" in json.dumps(done.reply.result)
    messages = [{"role": "user", "content": block} for block in blocks]
    recorded("2025-11-25", method="prompts/get", result={"messages": messages})
    done = step("{prompt: t}", server, strict=True)
    assert (done.status, [message["content"]["type"] for message in done.reply.result["messages"]]) == ("passed", kinds)


VISIT = {"mode": "url", "message": "Go", "url": "https://example.invalid"}
CHOICE = {"type": "array", "items": {"type": "string", "enum": ["a"]}}
CHOICES = {"message": "Which?", "requestedSchema": {"type": "object", "properties": {"c": CHOICE}}}


@pytest.mark.parametrize(
    ("params", "speaks", "asked"),
    [(VISIT, "2026-07-28", 1), (VISIT, "2025-11-25", 1), (VISIT, "2025-06-18", 0), (CHOICES, "2025-06-18", 0)],
)
def test_a_question_is_asked_only_as_the_client_can_take_it(params, speaks, asked):
    question = {"method": "elicitation/create", "params": params, "answer": {"action": "accept"}}
    server = recorded("2026-07-28", questions=[question]) | {"protocol": speaks}
    done = step(
        "{tool: t, answers: {elicitation: {action: accept}}, allow_warnings: unused-answers}", server, strict=True
    )
    assert (done.status, done.message, done.reply.text, len(done.activity.questions)) == ("passed", None, "done", asked)


def test_a_client_that_declares_only_forms_is_not_sent_to_a_url():
    question = {"method": "elicitation/create", "params": VISIT, "answer": {"action": "accept"}}
    recorded("2026-07-28", questions=[question])
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {"elicitation": {}}}
    params = {"name": "t", "_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert json.loads(workbench("mock", "r.recording.json", input=line).stdout)["result"]["resultType"] == "complete"


@pytest.mark.slow
def test_the_typescript_client_calls_a_tool_that_was_a_task():
    tool = {"name": "slow", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}
    write("tasks.json", json.dumps({"protocolVersion": "2025-11-25", "tools": [tool]}))
    assert not ts_client([WORKBENCH, "mock", "tasks.json"], [("slow", {})])["results"][0]["isError"]


@pytest.mark.slow
def test_the_mock_waits_for_initialize_and_declares_what_the_server_did():
    capabilities = {
        "tools": {"listChanged": True},
        "resources": {"subscribe": True},
        "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html"]}},
    }
    info = {"name": "notes", "icons": [{"src": "https://example.com/a.png"}], "websiteUrl": "https://example.com"}
    write("c.json", json.dumps({**CONTRACT, "prompts": [], "serverInfo": info, "capabilities": capabilities}))
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    requests = [("initialize", opening), ("resources/subscribe", {"uri": "notes://note/1"})]

    def replies(*requests):
        lines = [{"jsonrpc": "2.0", "id": name, "method": name, "params": params} for name, params in requests]
        output = workbench("mock", "c.json", input="".join(f"{json.dumps(line)}\n" for line in lines)).stdout
        return {reply["id"]: reply for reply in map(json.loads, output.splitlines())}

    assert replies(("tools/list", {}))["tools/list"]["error"]["code"] == -32602
    answered = replies(*requests)
    assert answered["initialize"]["result"]["capabilities"] == capabilities
    assert answered["initialize"]["result"]["serverInfo"] == {**info, "version": "mock"}
    assert answered["resources/subscribe"]["result"] == {}
