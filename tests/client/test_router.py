"""The router by itself: lines go in as a server would write them, and what it sends is kept in a list."""

import asyncio
import functools
import json

import pytest
from opentelemetry.trace import NonRecordingSpan, SpanContext, use_span

from mcp_workbench.client.message_reader import MessageReader
from mcp_workbench.client.router import Router
from mcp_workbench.client.tap import Tap
from mcp_workbench.core.secrets import Masker
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError, RpcError


class Peer:
    def __init__(self):
        self.sent, self.asked, self.noticed = [], [], []
        self.router = Router(Tap(Masker()), lambda message, _: self.sent.append(message), self._answer, self._notice)
        self._reader = MessageReader(self.router)

    async def _answer(self, method, params):
        self.asked.append(method)
        if method == "slow":
            await asyncio.Event().wait()
        if method == "refused":
            raise RpcError({"code": 7, "message": "no"})
        return {"ping": {}}[method]

    def _notice(self, method, params):
        if method == "breaks":
            raise KeyError(method)
        self.noticed.append(method)

    def says(self, **message):
        self._reader.receive(json.dumps({"jsonrpc": "2.0", **message}).encode())

    async def is_asked(self, method, **params):
        request = asyncio.create_task(self.router.request(method, params))
        await settle()
        return request


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


def in_a_loop(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


@in_a_loop
async def test_replies_reach_their_requests_in_any_order():
    peer = Peer()
    first, second = await peer.is_asked("a"), await peer.is_asked("b")
    peer.says(id=2, result={"to": "b"})
    peer.says(id=1, result={"to": "a"})
    assert await asyncio.gather(first, second) == [{"to": "a"}, {"to": "b"}]
    assert peer.router.pending == {}


@in_a_loop
async def test_empty_params_and_an_empty_meta_are_left_out():
    peer = Peer()
    await peer.is_asked("a", _meta={})
    assert peer.sent == [{"jsonrpc": "2.0", "id": 1, "method": "a"}]


@in_a_loop
async def test_a_request_names_the_span_of_the_program_that_makes_it():
    peer = Peer()
    with use_span(NonRecordingSpan(SpanContext(1, 2, is_remote=True))):
        await peer.is_asked("a", _meta={"mine": 1})
    assert peer.sent[0]["params"]["_meta"] == {"mine": 1, "traceparent": f"00-{1:032}-{2:016}-00"}


@in_a_loop
async def test_a_cancelled_caller_tells_the_server_and_a_late_reply_is_no_violation():
    peer = Peer()
    (await peer.is_asked("tools/call")).cancel()
    await settle()
    assert peer.sent[1]["params"] == {"requestId": 1, "reason": "caller cancelled"}
    peer.says(id=1, result={})
    assert peer.router.tap.take_warnings() == []


@pytest.mark.parametrize(("method", "params"), [("initialize", {}), ("tools/call", {"task": {}})])
@in_a_loop
async def test_the_handshake_and_tasks_are_not_cancelled_by_a_notification(method, params):
    peer = Peer()
    (await peer.is_asked(method, **params)).cancel()
    await settle()
    assert [message["method"] for message in peer.sent] == [method]


@pytest.mark.parametrize(("may_be_running", "messages"), [(True, 2), (False, 1)])
@in_a_loop
async def test_a_failed_request_is_cancelled_only_if_the_server_took_it(may_be_running, messages):
    peer = Peer()
    request = await peer.is_asked("a")
    peer.router.fail(1, NoAnswerError("garbled"), may_be_running=may_be_running)
    with pytest.raises(NoAnswerError, match="garbled"):
        await request
    assert len(peer.sent) == messages


@in_a_loop
async def test_a_lost_connection_ends_every_request_but_one_that_was_just_answered():
    peer, loss = Peer(), ConnectionLostError("gone")
    answered, unanswered = await peer.is_asked("a"), await peer.is_asked("b")
    peer.says(id=1, result={})
    peer.router.lose(loss)
    later = await peer.is_asked("c")
    assert await asyncio.gather(answered, unanswered, later, return_exceptions=True) == [{}, loss, loss]


@pytest.mark.parametrize(
    ("method", "outcome"),
    [
        ("ping", {"result": {}}),
        ("refused", {"error": {"code": 7, "message": "no"}}),
        ("breaks", {"error": {"code": -32603, "message": "Internal server error"}}),
    ],
)
@in_a_loop
async def test_a_request_of_the_servers_is_answered_each_time_even_under_the_same_id(method, outcome):
    peer = Peer()
    peer.says(id="x", method=method)
    peer.says(id="x", method=method)
    await settle()
    assert peer.sent == 2 * [{"jsonrpc": "2.0", "id": "x", **outcome}]


@pytest.mark.parametrize("method", ["ping", "slow"])
@in_a_loop
async def test_a_request_that_the_server_cancels_is_heard_but_not_answered(method):
    peer = Peer()
    peer.says(id=7, method=method)
    peer.says(method="notifications/cancelled", params={"requestId": "7"})
    await settle()
    assert peer.asked == [method]
    assert peer.sent == []
    assert asyncio.all_tasks() == {asyncio.current_task()}


@in_a_loop
async def test_what_the_server_still_waits_for_is_refused_at_the_end():
    peer = Peer()
    peer.says(id=7, method="slow")
    await peer.router.stop_answering()
    assert peer.sent == [{"jsonrpc": "2.0", "id": 7, "error": {"code": -32000, "message": "Connection closed"}}]


def test_a_listener_that_breaks_costs_no_other_notification():
    peer = Peer()
    peer.says(method="breaks")
    peer.says(method="next")
    assert peer.noticed == ["next"]
