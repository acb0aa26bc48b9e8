"""Subscriptions, logs, completions, visits, headers and tasks, in both eras."""

import asyncio
import contextlib
import json
import os
import sys

import pytest
from support import SERVERS, assert_passed, calls, logged, run, scripted, serving, stdio, step, warned, write

from mcp_workbench.client.call import Call
from mcp_workbench.client.requests import request
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.workspace.live_server import LiveServer, State

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CHANGING = [sys.executable, str(SERVERS / "changing.py")]


@pytest.fixture(scope="module")
def url():
    with serving([*CHANGING, "--http"]) as url:
        yield url


@pytest.fixture(params=[MODERN, LEGACY])
def changing(request, url):
    return {"url": url, "protocol": request.param}


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def live(keys):
    server = LiveServer("test", "test", ServerSpec(keys), Masker())
    await server.connect(RunOptions())
    try:
        await until(lambda: server.state is not State.CONNECTING)
        assert server.error is None
        yield server
    finally:
        await server.disconnect()


async def call(server, name, /, **arguments):
    made = Call()
    await request(server.connection, "tools/call", {"name": name, "arguments": arguments}, made)
    return made


async def follow_changes(keys):
    async with live(keys) as server:
        updated, name = [], os.urandom(4).hex()
        server.on_resource_updated = lambda _, uri: updated.append(uri)
        assert server.can_subscribe
        await server.subscribe("test://a")
        await server.subscribe("test://b")
        await call(server, "touch", uri="test://a")
        await until(lambda: updated)
        await server.unsubscribe("test://a")
        assert server.subscribed == {"test://b"}
        await call(server, "grow", name=name)
        await until(lambda: name in dict(server.catalog.named("tools")))
        for uri in ("test://a", "test://b"):
            await call(server, "touch", uri=uri)
        await until(lambda: "test://b" in updated)
        assert (updated, server.tap.take_warnings()) == (["test://a", "test://b"], [])
    assert (server.subscribed, server.can_subscribe) == (set(), False)


def test_changes_to_lists_and_resources_are_followed(changing):
    asyncio.run(follow_changes(changing))


def test_subscriptions_share_one_pipe_over_stdio():
    asyncio.run(follow_changes(stdio(CHANGING)))


def test_a_subscription_that_breaks_is_made_again_and_what_it_missed_is_read(url):
    async def use():
        async with live({"url": url}) as server:
            updated = []
            server.on_resource_updated = lambda _, uri: updated.append(uri)
            await server.subscribe("test://a")
            await call(server, "hang_up", name="unannounced")
            await until(lambda: "unannounced" in dict(server.catalog.named("tools")) and updated)
            await call(server, "touch", uri="test://a")
            await until(lambda: updated == ["test://a"] * 2)

    asyncio.run(use())


def test_a_subscription_that_cannot_be_had_says_why(url):
    offering = ["--capabilities", json.dumps({"resources": {"subscribe": True}})]

    async def refusal(keys):
        async with live(keys) as server:
            with pytest.raises(WorkbenchError) as caught:
                await server.subscribe("test://missing")
            assert server.subscribed == set()
            return caught.value.message

    assert asyncio.run(refusal({"url": url, "protocol": LEGACY})) == "error -32002: No such resource"
    assert "does not offer subscriptions" in asyncio.run(refusal(scripted()))
    assert "-32601" in asyncio.run(refusal(scripted("--revision", MODERN, *offering)))


def test_log_levels(changing):
    def levels(**keys):
        return [entry["level"] for entry in step("{tool: log}", {**changing, **keys}).activity.logs]

    assert levels() == ["debug", "info", "warning", "error"]
    assert levels(log_level="warning") == ["warning", "error"]
    # Before 2026-07-28, a server that is not told decides for itself.
    assert levels(log_level="none") == ([] if changing["protocol"] == MODERN else ["warning", "error"])

    async def use():
        async with live(changing) as server:
            await server.set_log_level("error")
            return (await call(server, "log")).logs

    assert [entry["level"] for entry in asyncio.run(use())] == ["error"]


def test_completions_know_the_other_arguments(changing):
    async def use():
        async with live(changing) as server:
            return [
                await server.completions(kind, "p", "city", "Os", {"land": "no"}) for kind in ("prompts", "templates")
            ]

    assert asyncio.run(use()) == [["ref/prompt", "Os", "no"], ["ref/resource", "Os", "no"]]


def test_a_visit_to_a_url_is_answered_without_content(changing):
    visited = step("{tool: visit, answers: {elicitation: {action: accept}}}", changing)
    assert (visited.reply.output, warned(visited)) == ({"action": "accept"}, [])
    assert visited.activity.questions[0]["params"]["url"] == "https://example.com/consent"


def test_an_error_that_demands_a_visit_names_the_page(url):
    result = step("{tool: demand_visit}", {"url": url, "protocol": LEGACY})
    assert (result.status, "visit https://example.com/consent first" in result.hint) == ("failed", True)


def test_a_form_keeps_the_defaults_that_the_answer_leaves_alone():
    fields = {
        "a": {"type": "integer", "default": 1},
        "b": {"type": "boolean", "default": True},
        "c": {"type": "string"},
    }
    form = {
        "method": "elicitation/create",
        "params": {"message": "m", "requestedSchema": {"type": "object", "properties": fields}},
    }
    answers = "{elicitation: [{content: {b: false}}, {action: decline}]}"
    result = step(f"{{tool: ask, args: {{questions: {json.dumps([form, form])}}}, answers: {answers}}}")
    assert result.reply.output["answers"] == [
        {"action": "accept", "content": {"a": 1, "b": False}},
        {"action": "decline"},
    ]


def test_parameter_headers_are_encoded_and_follow_a_changed_schema(url):
    text = """
        steps:
          - {tool: regional, args: {region: Tromsø}, expect: {equals: "=?base64?VHJvbXPDuA==?="}}
          - {tool: move_header, args: {to: Zone}}
          - {tool: regional, args: {region: north}, expect: {equals: north}}
    """
    assert_passed(run(text, url))


def test_a_tool_with_an_invalid_header_is_not_called_over_http(http_server):
    schema = {"type": "object", "properties": {"r": {"type": "string", "x-mcp-header": "two words"}}}
    write("lists.json", json.dumps({"tools": [{"name": "echo", "inputSchema": schema}]}))
    flags = "--revision", MODERN, "--lists", "lists.json", "--log", "log.jsonl"
    result = step("{tool: echo, expect: {is_error: true}}", http_server(*flags))
    assert (result.status, "'two words'" in result.message, calls()) == ("error", True, [])
    assert step("{tool: echo}", scripted(*flags)).status == "passed"


@pytest.fixture
def legacy_tasks(http_server):
    tool = {"name": "task", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}
    write("lists.json", json.dumps({"tools": [tool]}))
    offer = json.dumps({"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}})
    return http_server("--lists", "lists.json", "--capabilities", offer, "--log", "log.jsonl", style="stream")


def task_step(states, then, rest=""):
    return f"{{tool: task, args: {json.dumps({'states': states, 'then': then})}, {rest}}}"


def test_a_legacy_task_is_followed_to_its_result_or_its_error(legacy_tasks):
    states = [{"status": "working", "statusMessage": "halfway"}, {"status": "completed"}]
    done = step(task_step(states, {"name": "reply", "arguments": {"text": "ready"}}), legacy_tasks)
    assert (done.reply.output, done.activity.progress[0]["message"]) == ("ready", "halfway")
    error = {"name": "reply", "arguments": {"error": {"code": 7, "message": "it broke"}}}
    assert step(task_step([{"status": "failed"}], error), legacy_tasks).reply.error["message"] == "it broke"
    cancelled = step(task_step([{"status": "cancelled"}], error, "expect: {is_error: true}"), legacy_tasks)
    assert (cancelled.status, "ended as cancelled" in cancelled.message) == ("error", True)


def test_a_legacy_task_asks_its_question_and_is_cancelled_when_abandoned(legacy_tasks):
    form = {
        "method": "elicitation/create",
        "params": {"message": "m", "requestedSchema": {"type": "object", "properties": {}}},
    }
    asking = {"name": "ask", "arguments": {"questions": [form]}}
    answered = step(
        task_step([{"status": "input_required"}], asking, "answers: {elicitation: {action: decline}}"), legacy_tasks
    )
    assert answered.reply.output == {"answers": [{"action": "decline"}]}
    slow = {"name": "wait", "arguments": {"seconds": 100}}
    assert "deadline" in step(task_step([{"status": "input_required"}], slow, "deadline: 1s"), legacy_tasks).message
    methods = [entry.get("method") for entry in logged()][::-1]
    assert {"tasks/get", "tasks/cancel"} <= set(methods[: methods.index("tasks/result")])


def test_a_task_keeps_the_progress_token_of_its_call(legacy_tasks):
    then = {"name": "wait", "arguments": {"seconds": 0, "steps": 2, "log": "at work"}}
    done = step(task_step([{"status": "completed"}], then), legacy_tasks)
    assert ([report["progress"] for report in done.activity.progress], [log["data"] for log in done.activity.logs]) == (
        [1, 2],
        ["at work"],
    )


def test_no_task_is_asked_of_a_server_that_does_not_offer_them():
    tool = {"name": "echo", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}
    write("lists.json", json.dumps({"tools": [tool]}))
    step("{tool: echo}", scripted("--lists", "lists.json", "--log", "log.jsonl"))
    assert "task" not in calls()[0]


def test_a_modern_task_over_http_is_addressed_by_its_id(http_server):
    url = http_server("--revision", MODERN, "--log", "log.jsonl")
    failed = step("{tool: task, args: {states: [{status: failed, error: {code: 7, message: it broke}}]}}", url)
    assert failed.reply.error["message"] == "it broke"
    assert [entry["headers"]["mcp-name"] for entry in logged() if entry.get("method") == "tasks/get"] == ["t1"]
