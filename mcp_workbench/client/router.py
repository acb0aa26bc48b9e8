"""JSON-RPC on asyncio: which reply ends which request, and who answers the server's own requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from mcp_workbench.client.frame_checks import FrameChecks
from mcp_workbench.client.protocol.error_codes import CONNECTION_CLOSED, INTERNAL_ERROR
from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.trace_context import with_trace_context
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.servers.errors import NoAnswerError, RpcError

PROBE = "server/discover"
LISTEN = "subscriptions/listen"
CANCELLED = "notifications/cancelled"

_NEVER_CANCELLED = ("initialize", PROBE, "logging/setLevel")

Send: TypeAlias = Callable[[JsonObject, dict[str, str] | None], None]
"""Takes a message and its HTTP headers. It never waits, and keeps the order."""
OnRequest: TypeAlias = Callable[[str, JsonObject], Awaitable[JsonObject]]
"""Gives the result for a server's request, or raises `RpcError`."""
OnNotification: TypeAlias = Callable[[str, JsonObject], None]


@dataclass(slots=True)
class PendingRequest:
    """A request of ours whose caller is waiting."""

    method: str
    params: JsonObject
    on_log: Callable[[JsonObject], None] | None
    """For the logs that come on the request's own stream."""
    settled: asyncio.Future[None]
    """Done once there is a reply or a failure, or the caller is cancelled."""
    started: float
    reply: JsonObject | None = None
    failure: NoAnswerError | None = None
    may_be_running: bool = True
    """Whether the server has anything to cancel."""
    violations: list[ProtocolViolation] = field(default_factory=list)
    """Held until the caller wakes, so that they go to its step and not to another that runs beside it."""
    written_until: int = 0
    """On stdio, where the request ends in all that was written to the server."""

    def wake(self) -> None:
        if not self.settled.done():
            self.settled.set_result(None)


class Router:
    """The requests in flight on one session, in both directions, and the one place where a reply meets its request.

    Messages are handled as they are read, so a notification has had its effect before the reply that follows it.
    """

    def __init__(self, tap: Tap, send: Send, on_request: OnRequest, on_notification: OnNotification) -> None:
        self.tap = tap
        self.checks = FrameChecks(tap)
        self.pending: dict[int, PendingRequest] = {}
        self.abandoned: set[int] = set()
        """The requests that ended without a reply, which may yet come."""
        self.last_id = 0
        self.lost: NoAnswerError | None = None
        self.ended = asyncio.Event()
        """Set together with `lost`."""
        self.on_lost: Callable[[], None] = lambda: None
        self._send = send
        self._on_request = on_request
        self._on_notification = on_notification
        self._answering: set[asyncio.Task[None]] = set()
        self._answering_by_id: dict[str, asyncio.Task[None]] = {}
        """By the id as text, since a server may ask as 7 and cancel as "7"."""
        self._withdrawn: set[asyncio.Task[None]] = set()
        """Those that the server has cancelled, and that must not be answered."""

    def next_id(self) -> int:
        self.last_id += 1
        return self.last_id

    async def request(
        self,
        method: str,
        params: JsonObject,
        headers: dict[str, str] | None = None,
        request_id: int | None = None,
        on_log: Callable[[JsonObject], None] | None = None,
    ) -> JsonObject:
        """The result exactly as it was sent. Cancelling the caller cancels the request at the server."""
        if self.lost:
            raise self.lost
        request_id = request_id or self.next_id()
        message: JsonObject = {"jsonrpc": "2.0", "id": request_id, "method": method}
        if not params.get("_meta", True):
            params = {name: value for name, value in params.items() if name != "_meta"}
        if params := with_trace_context(params):
            message["params"] = params
        settled = asyncio.get_running_loop().create_future()
        self.pending[request_id] = pending = PendingRequest(method, params, on_log, settled, time.perf_counter())
        self.checks.conduct.note_request(request_id, method, params)
        try:
            self._send(message, headers)
            await settled
        finally:
            try:
                if pending.reply is None:
                    self._abandon(request_id, pending)
            finally:
                del self.pending[request_id]
            if pending.violations:
                self.tap.remember_violations(pending.violations)
        if pending.reply is None:
            assert pending.failure is not None
            raise pending.failure
        if pending.reply.get("error"):
            raise RpcError(pending.reply["error"])
        return pending.reply["result"]  # type: ignore[no-any-return]

    def _abandon(self, request_id: int, pending: PendingRequest) -> None:
        self.abandoned.add(request_id)
        self.checks.conduct.note_given_up(request_id, may_be_running=pending.may_be_running)
        is_task = "task" in pending.params  # That has 'tasks/cancel'.
        if pending.may_be_running and pending.method not in _NEVER_CANCELLED and not is_task:
            self.notify(CANCELLED, {"requestId": request_id, "reason": "caller cancelled"})

    def notify(self, method: str, params: JsonObject | None = None, headers: dict[str, str] | None = None) -> None:
        self._send({"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params})}, headers)

    def fail(self, request_id: int | None, failure: NoAnswerError, *, may_be_running: bool = True) -> None:
        """End one request's wait, unless it has ended. A server that `may_be_running` it is told to stop."""
        pending = self.pending.get(request_id or 0)
        if pending and pending.reply is None and pending.failure is None:
            pending.failure, pending.may_be_running = failure, may_be_running
            pending.wake()

    def lose(self, failure: NoAnswerError) -> None:
        """End every wait: the connection is gone."""
        if self.lost is None:
            self.lost = failure
            for request_id in self.pending:
                self.fail(request_id, failure)
            self.ended.set()
            self.on_lost()

    def take_reply(self, text: str, message: JsonObject, reply_to: int | None) -> int | None:
        """Gives the id of the request that this ends. `reply_to` is the request whose HTTP response held it."""
        request_id = own_id(message.get("id"))
        if message.get("id") is None:
            # Old servers refuse the probe without an id. Any other such error may be about a notification.
            request_id = reply_to or next((key for key, item in self.pending.items() if item.method == PROBE), None)
        pending = self.pending.get(request_id or 0)
        if request_id and pending and pending.reply is None:
            latency = time.perf_counter() - pending.started
            violations = self.checks.of_reply(message, request_id, pending.method, pending.params)
            pending.reply = message
            pending.violations += violations
            pending.wake()
            self.tap.publish("received", text, message, pending.method, latency, violations)
            return request_id
        if request_id and request_id in self.abandoned:
            self.abandoned.discard(request_id)
            self.checks.conduct.of_reply(request_id, message.get("result"), None)
            self.tap.publish("received", text, message)
            return request_id if reply_to in (None, request_id) else None
        if message.get("id") is None:
            self.tap.publish("received", text, message)
            self.tap.warn(f"the server sent an error that names no request: {self.tap.excerpt(text)}")
        elif request_id and 0 < request_id <= self.last_id:
            twice = ProtocolViolation(ViolationKind.ANSWERED_TWICE, f"the server answered request {request_id} twice")
            self.tap.flag("received", text, twice, message)
        else:
            complaint = f"the server sent a reply whose id matches no request: {self.tap.excerpt(text)}"
            violation = ProtocolViolation(ViolationKind.UNKNOWN_ID, complaint)
            self.tap.flag("received", text, violation, message)
            self.fail(reply_to, NoAnswerError(complaint, violation.hint))
        return None

    def take_call(self, text: str, message: JsonObject, reply_to: int | None) -> None:
        """A notification, or a request of the server's own."""
        method, params = message["method"], as_object(message.get("params"))
        violations, about = self.checks.of_call(message, reply_to), None
        if method == "notifications/progress":
            about = self.pending.get(own_id(params.get("progressToken")) or 0)
        self.tap.publish("received", text, message, method, violations=violations)
        if about:
            about.violations += [] if any(seen.method == method for seen in about.violations) else violations
        else:
            self.tap.remember_violations(violations)
        if method == "notifications/message" and (owner := self.pending.get(reply_to or 0)) and owner.on_log:
            owner.on_log(params)
        elif self.lost:
            return
        elif message.get("id") is None:
            self._notice(method, params)
        else:
            task = asyncio.create_task(self._answer(message["id"], method, dict(params)))
            self._answering.add(task)
            self._answering_by_id[str(message["id"])] = task

    def _notice(self, method: str, params: JsonObject) -> None:
        if method == CANCELLED:
            self._take_cancellation(params.get("requestId"))
        try:
            self._on_notification(method, dict(params))
        except Exception as error:  # It must not cost the messages that were read with this one.
            self.tap.publish("note", f"the workbench failed to handle '{method}': {error!r}")

    def _take_cancellation(self, request_id: Json) -> None:
        # A subscription is the one request of ours that a server may cancel.
        if (pending := self.pending.get(own_id(request_id) or 0)) and pending.method == LISTEN:
            self.fail(own_id(request_id), NoAnswerError("the server ended the subscription"))
        if type(request_id) in (int, str) and (task := self._answering_by_id.pop(str(request_id), None)):
            self._withdrawn.add(task)
            task.get_loop().call_soon(task.cancel)  # Once it has begun, so that its call knows what was asked.

    async def _answer(self, request_id: Json, method: str, params: JsonObject) -> None:
        task = asyncio.current_task()

        def answer(**outcome: JsonObject) -> None:
            if task not in self._withdrawn:
                self._send({"jsonrpc": "2.0", "id": request_id, **outcome}, None)

        try:
            answer(result=await self._on_request(method, params))
        except RpcError as refusal:
            answer(error={"code": refusal.error["code"], "message": refusal.error["message"]})
        except asyncio.CancelledError:
            answer(error={"code": CONNECTION_CLOSED, "message": "Connection closed"})
            raise
        except Exception as error:
            self.tap.publish("note", f"the workbench failed to answer '{method}': {error!r}")
            answer(error={"code": INTERNAL_ERROR, "message": "Internal server error"})
        finally:
            self._answering.discard(task)
            self._withdrawn.discard(task)
            if self._answering_by_id.get(str(request_id)) is task:  # The server may have used the id again.
                del self._answering_by_id[str(request_id)]

    async def stop_answering(self) -> None:
        """Refuse what the server still waits for, since the session is ending."""
        for task in self._answering:
            task.get_loop().call_soon(task.cancel)  # One that has not begun would send nothing.
        await asyncio.gather(*self._answering, return_exceptions=True)


def own_id(value: Json) -> int | None:
    """Our ids are integers. Some servers send them back as text, which the SDKs accept."""
    if type(value) is int:
        return value
    return int(value) if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19 else None
