"""Servers that are right in unusual ways get the right verdict, and the client keeps its side of the rules."""

import asyncio
import json
import queue
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import pytest
from servers.bending import CACHEABLE, MODERN, Bending, bending, log, text
from support import assert_passed, run, statuses, stdio, warned, workbench, write

from mcp_workbench.client.connection import Connection
from mcp_workbench.client.subscriptions import Subscriptions
from mcp_workbench.client.tap import Tap
from mcp_workbench.core.secrets import Masker
from mcp_workbench.servers.settings import ServerSettings

CALL = {"tool": "t"}
FAILING = CALL | {"expect": {"is_error": True}}
ACCEPTING = {"answers": {"elicitation": {"action": "accept"}}}
FORM = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}


def play(handler, *steps, path="/mcp", **options):
    """The run, and the messages that the server got."""
    with bending(handler, path) as server:
        return run(f"steps: {json.dumps(steps or [CALL])}", server.url, **options), server.messages


def methods(messages):
    return [message.get("method") for message in messages]


class Modern(Bending):
    revision = MODERN


class Old(Bending):
    """Speaks HTTP+SSE."""

    revision = "2024-11-05"

    def do_GET(self):
        self.server.events = events = queue.Queue()
        self.stream()
        self.name_endpoint()
        for event in iter(events.get, None):
            self.stream(event)

    def name_endpoint(self):
        self.stream(b"event: endpoint\ndata: /messages\n\n")

    def do_POST(self):
        return super().do_POST() if self.path == "/messages" else self.respond(None, 405)

    def answer(self, result):
        self.respond(None, 202)
        self.server.events.put(self.reply(result))


def test_a_modern_server_may_refuse_initialize_before_it_answers_the_probe():
    refused = threading.Event()

    class Slow(Modern):
        def initialize(self, params):
            super().initialize(params)
            refused.set()

        def server_discover(self, params):
            refused.wait()
            time.sleep(0.2)
            return super().server_discover(params)

    result, _ = play(Slow)
    assert_passed(result)
    assert result.servers[0].protocol == MODERN


def test_a_server_of_both_eras_that_takes_a_second_is_tested_in_the_modern_one():
    class Slow(Modern):
        def server_discover(self, params):
            time.sleep(1)
            return super().server_discover(params)

    assert "initialize" not in methods(play(Slow)[1])


MODERN_ON_STDIO = """
    import json, queue, sys, threading, time

    lines = queue.Queue()
    threading.Thread(target=lambda: [*map(lines.put, sys.stdin), lines.put(None)], daemon=True).start()

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    for request in map(json.loads, iter(lines.get, None)):
        done = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        if request["method"] == "server/discover":
            time.sleep(float(sys.argv[1]))
            capabilities = {"tools": {"listChanged": True}}
            send(id=request["id"], result={**done, "supportedVersions": ["2026-07-28"], "capabilities": capabilities})
        elif request["method"] == "tools/list":
            send(id=request["id"], result={**done, "tools": []})
        elif request["method"] == "subscriptions/listen":
            meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
            send(method="notifications/subscriptions/acknowledged", params={"_meta": meta, "notifications": {}})
            send(method="notifications/cancelled", params={"requestId": request["id"]})
        elif "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
"""


def modern_on_stdio(seconds_to_discover):
    return stdio([sys.executable, "-S", str(write("modern.py", MODERN_ON_STDIO)), str(seconds_to_discover)])


@pytest.mark.slow
def test_a_modern_program_that_reads_at_once_and_answers_late_connects():
    result = run("steps: [{list: tools}]", modern_on_stdio(2))
    assert_passed(result)
    assert result.servers[0].protocol == MODERN


def test_a_subscription_that_the_server_cancels_is_made_again():
    async def listen():
        connection = Connection(ServerSettings.from_mapping(modern_on_stdio(0), Path.cwd(), {}), Tap(Masker()))
        await connection.open()
        missed_something = asyncio.Event()
        subscriptions = Subscriptions(connection, missed_something.set, print)
        subscriptions.watch_lists()
        try:
            return await asyncio.wait_for(missed_something.wait(), 30)
        finally:
            subscriptions.close()
            await connection.close()

    assert asyncio.run(listen())


def test_a_server_that_speaks_only_a_later_revision_is_told_nothing_older():
    class Later(Modern):
        def server_discover(self, params):
            self.refuse(-32022, "Unsupported protocol version", 400, data={"supported": ["2099-01-01"]})

    result, messages = play(Later)
    assert (result.exit_code, methods(messages)) == (3, ["server/discover"])
    assert "It speaks 2099-01-01" in result.steps[0].hint


def test_streamable_http_at_a_path_that_ends_in_sse():
    class Silent(Bending):
        def do_GET(self):
            self.stream()
            self.server.is_over.wait()

    result, _ = play(Silent, path="/sse")
    assert_passed(result)
    assert result.servers[0].transport == "http"


@pytest.mark.slow
@pytest.mark.parametrize(("before_endpoint", "before_acknowledging"), [(2.5, 0), (0, 3.5)])
def test_the_old_transport_may_be_slow(before_endpoint, before_acknowledging):
    class Slow(Old):
        def name_endpoint(self):
            time.sleep(before_endpoint)
            super().name_endpoint()

        def acknowledge(self):
            time.sleep(before_acknowledging)
            super().acknowledge()

    assert_passed(play(Slow, path="/sse")[0])


def test_the_old_transport_may_refuse_a_call_in_the_response_to_its_post():
    class Refusing(Old):
        def tools_call(self, params):
            self.refuse(-32602, "No such thing", 400) if params["arguments"] else self.answer(text("ok"))

    refused = FAILING | {"args": {"a": 1}, "timeout": "5s"}
    result, _ = play(Refusing, refused, CALL | {"timeout": "5s"}, path="/sse")
    assert_passed(result)


def test_a_refusal_at_a_path_that_ends_in_sse_is_not_hidden_by_its_silent_stream():
    class Locked(Bending):
        def do_GET(self):
            self.stream()
            self.server.is_over.wait()

        def do_POST(self):
            self.respond(None, 401)

    with bending(Locked, "/sse") as server:
        result = run(f"steps: [{json.dumps(CALL)}]", {"url": server.url, "connect_timeout": "8s"})
    assert "HTTP 401" in result.steps[0].message


def test_a_refusal_of_initialize_is_told_when_the_time_ends_before_the_probe_is_answered():
    class Refusing(Bending):
        def server_discover(self, params):
            self.server.is_over.wait()

        def initialize(self, params):
            self.refuse(-32603, "The database is down")

    with bending(Refusing) as server:
        result = run(f"steps: [{json.dumps(CALL)}]", {"url": server.url, "connect_timeout": "4s"})
    assert "refused 'initialize' with error -32603: The database is down" in result.steps[0].message


def test_the_level_of_logs_is_set_before_the_first_call_however_slowly():
    class Slow(Bending):
        capabilities = (("tools", {}), ("logging", {}))

        def logging_setLevel(self, params):
            time.sleep(1.2)
            self.server.messages.append({"method": "level set"})
            self.answer({})

    told = methods(play(Slow)[1])
    assert "notifications/cancelled" not in told
    assert told.index("level set") < told.index("tools/call")


@pytest.mark.parametrize(
    ("events", "logs"),
    [([[log("a"), log("b")]], ["a", "b"]), ([log("cut \ud83d")], ["cut \ud83d"]), ([b"\xef\xbb\xbf", log("a")], ["a"])],
)
def test_what_comes_before_the_reply_on_its_stream(events, logs):
    class Chatty(Bending):
        revision = "2025-03-26"

        def tools_call(self, params):
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1, "message": "\ud83d"}
            report = {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
            self.stream(*events, [report], self.reply(text("ok")))

    (step,) = play(Chatty, strict=True)[0].steps
    assert (step.status, [entry["data"] for entry in step.activity.logs], len(step.activity.progress)) == (
        "passed",
        logs,
        1,
    )


def test_a_request_in_a_batch_is_answered():
    answered = threading.Event()

    class Pinging(Bending):
        revision = "2025-03-26"

        def acknowledge(self):
            if self.message.get("id") == "p":
                answered.set()
            super().acknowledge()

        def tools_call(self, params):
            self.stream([{"jsonrpc": "2.0", "id": "p", "method": "ping"}])
            answered.wait()
            self.stream(self.reply(text("ok")))

    assert_passed(play(Pinging)[0])


@pytest.mark.parametrize(
    ("speaks", "streams", "status"),
    [("2025-03-26", True, "passed"), ("2025-03-26", False, "error"), ("2025-06-18", True, "error")],
)
def test_a_reply_may_come_in_a_batch_on_a_stream_of_one_revision(speaks, streams, status):
    class Batching(Bending):
        revision = speaks

        def tools_call(self, params):
            (self.stream if streams else self.respond)([self.reply(text("ok"))])

    assert statuses(play(Batching, strict=True)[0]) == [status]


def test_an_events_id_is_not_held_once_for_each_message_of_its_batch():
    class Wordy(Bending):
        revision = "2025-03-26"

        def tools_call(self, params):
            news = [{"jsonrpc": "2.0", "method": "notifications/of/our/own"}] * 500
            self.stream(b"id: %s\n" % (b"7" * 200_000), news, b"id: 8\n", self.reply(text("ok")))

    play(Bending)  # Imports are slow under tracing.
    tracemalloc.start()
    try:
        assert_passed(play(Wordy)[0])
        assert tracemalloc.get_traced_memory()[1] < 500 * 200_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", ["late", "late, when resumed", "unreadable", "cancelled"])
def test_the_stream_of_a_call_that_is_over_is_not_resumed(ending):
    cancelled, resumed = threading.Event(), []

    class Late(Bending):
        def acknowledge(self):
            super().acknowledge()
            if self.message["method"] == "notifications/cancelled":
                cancelled.set()

        def do_GET(self):
            if "last-event-id" not in self.headers:
                return super().do_GET()
            resumed.append(self.headers["last-event-id"])
            if resumed == ["1"] and ending == "late, when resumed":
                self.message = self.heard("tools/call")[0]
                return self.end()
            return self.respond(None, 404)

        def tools_call(self, params):
            if not params["arguments"]:
                return text("ok")
            self.stream(b"id: 1\nretry: 10\ndata:\n\n")
            return None if ending == "late, when resumed" else self.end()

        def end(self):
            self.stream(b"id: 2\ndata: {\n\n" if ending == "unreadable" else b"")
            cancelled.wait(5)
            if ending.startswith("late"):
                self.stream(b"id: 2\n", self.reply(text("late")))

    result, messages = play(Late, CALL | {"args": {"a": 1}, "timeout": "500ms"}, {"sleep": "500ms"}, CALL)
    assert (statuses(result), warned(result.steps[2])) == (["error", "passed", "passed"], [])
    assert (resumed, methods(messages).count("initialize")) == (["1"] if "resumed" in ending else [], 1)


@pytest.mark.parametrize("value", ["[" * 198 + "1" + "]" * 198, "-" + "9" * 4300, '"\\u2028\\u0085"'], ids=len)
def test_whatever_a_notification_holds_the_reply_after_it_is_read(value):
    class Odd(Bending):
        def tools_call(self, params):
            self.stream({"jsonrpc": "2.0", "method": "notifications/own", "params": {"a": json.loads(value)}})
            time.sleep(0.1)
            self.stream(self.reply(text("ok")))

    assert_passed(play(Odd)[0])


def test_a_log_on_a_calls_own_stream_goes_to_that_call_alone():
    both = threading.Barrier(2)

    class Logging(Modern):
        def tools_call(self, params):
            both.wait()
            self.stream(log(params["arguments"]["word"]))
            time.sleep(0.2)
            self.stream(self.reply(text("ok")))

    streams = [{"id": word, "steps": [CALL | {"args": {"word": word}}]} for word in "ab"]
    result, _ = play(Logging, {"parallel": streams})
    assert [[entry["data"] for entry in step.activity.logs] for step in result.steps] == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("speaks", "message", "resumed"), [("2025-11-25", "ended the session", True), (MODERN, "without a reply", False)]
)
def test_a_stream_is_resumed_only_in_a_session_and_a_404_ends_that(speaks, message, resumed):
    asked_for = []

    class Cutting(Bending):
        revision = speaks

        def do_GET(self):
            asked_for.append(self.headers.get("last-event-id"))
            self.respond(None, 404)

        def tools_call(self, params):
            self.stream(b"id: 1\nretry: 10\ndata:\n\n")

    assert message in play(Cutting)[0].steps[0].message
    assert ("1" in asked_for) == resumed


def test_an_error_about_a_parameter_named_session_does_not_end_the_session():
    class Picky(Bending):
        def tools_call(self, params):
            self.refuse(-32602, "session_name is required", 400)

    assert_passed(play(Picky, FAILING)[0])


def test_an_empty_cursor_after_an_empty_page_is_followed():
    class Paging(Modern):
        def tools_list(self, params):
            return super().tools_list(params) if "cursor" in params else {"tools": [], "nextCursor": "", **CACHEABLE}

    assert_passed(play(Paging)[0])


@pytest.mark.parametrize(("lifetime", "second"), [(0, "error"), (600_000, "passed")])
def test_safe_does_not_trust_a_list_that_has_expired(lifetime, second):
    class Turning(Modern):
        def tools_list(self, params):
            self.tool = {"annotations": {"readOnlyHint": not self.heard("tools/call")}}
            return super().tools_list(params) | {"ttlMs": lifetime}

    assert statuses(play(Turning, CALL, CALL, safe=True)[0]) == ["passed", second]


@pytest.mark.parametrize(("later", "second"), [("b", "passed"), ("c", "failed")])
def test_a_result_is_held_against_the_latest_output_schema_before_it_is_blamed(later, second):
    class Changing(Modern):
        def tools_list(self, params):
            self.tool = {"outputSchema": {"type": "object", "required": [later if self.heard("tools/call") else "a"]}}
            return super().tools_list(params)

        def tools_call(self, params):
            return text("{}") | {"structuredContent": {"a" if len(self.heard("tools/call")) == 1 else "b": 1}}

    assert statuses(play(Changing, CALL, CALL)[0]) == ["passed", second]


def with_header(annotation):
    return {"inputSchema": {"type": "object", "properties": {"r": {"type": "string", "x-mcp-header": annotation}}}}


def test_a_raw_call_gets_its_parameter_headers_too():
    class Routing(Modern):
        tool = with_header("R")

        def tools_call(self, params):
            return text("ok") if self.headers.get("mcp-param-r") == "eu" else self.refuse(-32020, "Mismatch", 400)

    raw = {"request": "tools/call", "params": {"name": "t", "arguments": {"r": "eu"}}}
    result, messages = play(Routing, raw, raw)
    assert_passed(result)
    assert methods(messages)[1:] == ["tools/call", "tools/list", "tools/call", "tools/call"]


def test_inspect_names_an_invalid_header():
    class Invalid(Modern):
        tool = with_header("R R")

    with bending(Invalid) as server:
        (problem,) = json.loads(workbench("inspect", server.url, "-o", "json").stdout)["problems"]
    assert (problem["name"], "x-mcp-header 'R R'" in problem["message"]) == ("t", True)


def test_an_unknown_kind_of_result_is_no_answer():
    class Strange(Modern):
        def reply(self, result):
            return super().reply(result | ({} if "supportedVersions" in result else {"resultType": "later"}))

    listing, call = play(Strange, {"list": "tools"}, CALL)[0].steps
    assert 'resultType must be "complete"' in warned(listing)[0]
    assert (call.status, 'unknown resultType "later"' in call.message) == ("error", True)
    assert 'result.resultType must be "complete", "input_required" or "task"' in warned(call)[-1]


def test_members_that_a_revision_does_not_define_are_not_judged():
    class Early(Bending):
        revision = "2025-03-26"
        tool = (("outputSchema", {"type": "array"}),)

        def tools_call(self, params):
            return text("[1]") | {"structuredContent": [1]}

    assert_passed(play(Early, strict=True)[0])


@pytest.mark.parametrize(
    ("members", "last_without", "first_with"),
    [
        ({"annotations": {"readOnlyHint": "yes"}}, "2024-11-05", "2025-03-26"),
        ({"title": None}, "2025-03-26", "2025-06-18"),
        ({"_meta": []}, "2025-03-26", "2025-06-18"),
        ({"icons": ["a.png"]}, "2025-06-18", "2025-11-25"),
        ({"execution": "remote"}, "2025-06-18", "2025-11-25"),
    ],
)
def test_a_tools_member_is_judged_from_the_revision_that_brought_it(members, last_without, first_with):
    for speaks, status in ((last_without, "passed"), (first_with, "failed")):
        handler = type("Own", (Bending,), {"revision": speaks, "tool": members})
        assert statuses(play(handler, strict=True)[0]) == [status]


@pytest.mark.parametrize(
    ("speaks", "offers", "info"),
    [
        ("2024-11-05", {"completions": True}, {}),
        ("2025-03-26", {}, {"title": None}),
        ("2025-06-18", {"tasks": True, "extensions": ["a"]}, {"description": None, "websiteUrl": None, "icons": "a"}),
        ("2025-11-25", {}, {"_meta": None}),
        (MODERN, {"tasks": True}, {}),
    ],
)
def test_a_server_may_describe_itself_with_members_of_its_own(speaks, offers, info):
    class Own(Bending):
        revision, capabilities = speaks, {"tools": {}} | offers

        def initialize(self, params):
            return super().initialize(params) | {"serverInfo": {"name": "own", "version": "1", **info}}

    assert_passed(play(Own, strict=True)[0])


def task(status, **more):
    times = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-01-01T00:00:00Z")
    return {"taskId": "k", "status": status, "ttl": None, "pollInterval": 10, "pollIntervalMs": 10, **times, **more}


class WithTasks(Bending):
    capabilities = (("tools", {}), ("tasks", {"requests": {"tools": {"call": {}}}}))
    tool = (("execution", {"taskSupport": "required"}),)
    status = "working"

    def tools_call(self, params):
        return task("working", resultType="task") if self.revision == MODERN else {"task": task("working")}

    def tasks_get(self, params):
        return task(self.status, inputRequests={"q": {"method": "elicitation/create", "params": FORM}})

    def tasks_result(self, params):
        self.refuse(-32602, "The task has expired")

    tasks_update = tasks_result


@pytest.mark.parametrize(("speaks", "last_status"), [("2025-11-25", "completed"), (MODERN, "input_required")])
def test_an_expired_task_is_not_the_tools_error(speaks, last_status):
    class Forgetful(WithTasks):
        revision, status = speaks, last_status

    (step,) = play(Forgetful, FAILING | ACCEPTING)[0].steps
    assert (step.status, "lost track of its task" in step.message) == ("error", True)


def test_an_answer_names_the_task_that_asked():
    related, answered = {"io.modelcontextprotocol/related-task": {"taskId": "k"}}, threading.Event()

    class Asking(WithTasks):
        status = "input_required"

        def acknowledge(self):
            if "result" in self.message:
                answered.set()
            super().acknowledge()

        def tasks_result(self, params):
            self.stream(
                {"jsonrpc": "2.0", "id": "e", "method": "elicitation/create", "params": FORM | {"_meta": related}}
            )
            answered.wait()
            self.stream(self.reply(text("ok")))

    result, messages = play(Asking, CALL | ACCEPTING)
    assert_passed(result)
    assert [message["result"]["_meta"] for message in messages if "result" in message] == [related]


def test_a_task_is_not_cancelled_in_ways_that_the_server_does_not_offer():
    class Endless(WithTasks):
        def tools_call(self, params):
            if params["arguments"]:
                self.server.is_over.wait()
            return super().tools_call(params)

        def tasks_get(self, params):
            return task("working")

    hurried = CALL | {"deadline": "300ms"}
    result, messages = play(Endless, hurried, hurried | {"args": {"hang": True}}, {"sleep": "100ms"})
    calls = {message["id"] for message in messages if message.get("method") == "tools/call"}
    cancelled = {item["params"]["requestId"] for item in messages if item.get("method") == "notifications/cancelled"}
    assert statuses(result) == ["error", "error", "passed"]
    assert ("tasks/cancel" in methods(messages), calls & cancelled) == (False, set())


def test_the_command_that_a_refused_call_proposes_leads_to_the_sign_in(monkeypatch):
    monkeypatch.delenv("CI", raising=False)

    class Guarding(Bending):
        @property
        def origin(self):
            return self.server.url.removesuffix("/mcp")

        def do_GET(self):
            endpoints = {f"{name}_endpoint": f"{self.origin}/{name}" for name in ("authorization", "token")}
            offers = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            documents = {
                "/elsewhere": {"resource": self.server.url, "authorization_servers": [f"{self.origin}/as"]},
                "/.well-known/oauth-authorization-server/as": {"issuer": f"{self.origin}/as", **endpoints, **offers},
            }
            self.respond(documents.get(self.path), 200 if self.path in documents else 404)

        def tools_call(self, params):
            challenge = f'Bearer resource_metadata="{self.origin}/elsewhere", scope="files.write"'
            self.respond(None, 401, www_authenticate=challenge)

    with bending(Guarding) as server:
        keys = {"url": server.url, "auth": {"type": "oauth", "client_id": "c"}}
        words = run(f"steps: [{json.dumps(CALL)}]", keys).steps[0].hint.partition("workbench ")[2].split()
        shown = workbench(*words, "--no-browser", "--timeout", "2s").stderr
    assert "/authorization?" in shown
    assert "scope=files.write" in shown
