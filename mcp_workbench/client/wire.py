"""Reads what a server sends, as it was sent, and matches replies to the requests that wait for them.

The SDK turns HTTP failures and unreadable replies into JSON-RPC errors of its own making, or leaves the request
waiting. A request therefore counts as answered only if its reply passed through here.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_workbench.client.frame_checks import FrameChecks
from mcp_workbench.client.protocol.frame_rules import Mismatch
from mcp_workbench.client.tap import FrameKind, Tap
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, describe_type, is_number, parse_json, to_json
from mcp_workbench.core.text import format_size
from mcp_workbench.servers.errors import NoAnswerError
from mcp_workbench.servers.settings import MAX_MESSAGE_BYTES

PROBE = "server/discover"
LISTEN = "subscriptions/listen"

_ID = re.compile(r'"id"\s*:\s*"?([0-9]{1,18})')
_QUOTES_A_REQUEST = re.compile(r'^(?!\s*[{\[]\s*["{])(?!.*"(?:result|error)").*"method"')
_OF_A_REPLY = ("jsonrpc", "result", "error")
_HEAD = 2000
_FIX_IT = "Fix the server's reply; --trace shows it."
_LOG_TO_STDERR = "Stdout is for protocol messages only. Make the server log to stderr."


@dataclass(slots=True)
class Waiting:
    method: str
    abort: asyncio.Timeout
    progress_token: Json = None
    on_log: Callable[[JsonObject], None] | None = None
    """For the logs that come on the request's own stream."""
    started: float = field(default_factory=time.perf_counter)
    reply: JsonObject | None = None
    failure: NoAnswerError | None = None
    violations: list[str] = field(default_factory=list)
    """Held until the caller wakes, so that they go to its step and not to another that runs beside it."""
    written_until: int = 0
    """On stdio, where the request ends in all that was written to the server."""
    _progress: Json = None

    def progress_faults(self, params: JsonObject) -> list[Mismatch]:
        token, progress, before = params.get("progressToken"), params.get("progress"), self._progress
        if type(self.progress_token) is int and token == str(self.progress_token):
            return [Mismatch(("params", "progressToken"), "must be the integer that was sent", to_json(token))]
        if token == self.progress_token and is_number(progress):
            self._progress = progress
            if before is not None and progress <= before:
                return [
                    Mismatch(("params", "progress"), "must grow with each notification", f"{progress} after {before}")
                ]
        return []


class Wire:
    def __init__(self, tap: Tap, max_message_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self.tap = tap
        self.max_message_bytes = max_message_bytes
        self._checks = FrameChecks(tap)
        self.waiting: dict[int, Waiting] = {}
        self.abandoned: set[int] = set()
        self.last_id = 0
        self.lost: NoAnswerError | None = None
        self.on_lost: Callable[[], None] = lambda: None

    def fail(self, request_id: int | None, failure: NoAnswerError) -> None:
        """End one request's wait."""
        waiting = self.waiting.get(request_id or 0)
        if waiting and waiting.reply is None and waiting.failure is None:
            waiting.failure = failure
            self.wake(request_id)

    def wake(self, request_id: int | None) -> None:
        """End a wait that the SDK will not end."""
        if waiting := self.waiting.get(request_id or 0):
            with contextlib.suppress(RuntimeError):  # It is already on its way out.
                waiting.abort.reschedule(0)

    def lose(self, failure: NoAnswerError) -> None:
        """End every wait: the connection is gone."""
        if self.lost is None:
            self.lost = failure
            for request_id in list(self.waiting):
                self.fail(request_id, failure)
            self.on_lost()

    def receive(self, data: bytes, reply_to: int | None = None, in_event: bool = False) -> list[JsonObject]:
        """The messages to act on. `reply_to` is the request that the transport says the data belongs to."""
        try:
            text = data.decode()
            message = parse_json(text)
        except ValueError as error:
            reason = "it is not valid UTF-8" if isinstance(error, UnicodeError) else f"it is not valid JSON ({error})"
            self._unreadable(data.decode(errors="replace"), reason, reply_to)
            return []
        if fault := envelope_fault(message):
            if self._is_allowed_batch(message, in_event):
                take = self._call if "method" in message[0] else self._match_reply
                return [taken for item in message for taken in take(to_json(item, compact=True), item, reply_to)]
            self._unreadable(text, fault, reply_to, message)
            return []
        return (self._call if "method" in message else self._match_reply)(text, message, reply_to)

    def _is_allowed_batch(self, message: Json, in_event: bool) -> bool:
        """One revision has batches. Our requests never come in one, so only an event stream may batch the replies."""
        revision = self._checks.revision
        if not (revision and revision.allows_batches and isinstance(message, list) and message):
            return False
        if any(map(envelope_fault, message)):
            return False
        are_calls = ["method" in member for member in message]
        return all(are_calls) or (in_event and not any(are_calls))

    def _call(self, text: str, message: JsonObject, reply_to: int | None) -> list[JsonObject]:
        """A notification, or a request of the server's own."""
        method, params = message["method"], as_object(message.get("params"))
        violations, about = self._checks.of_call(message), None
        if method == "notifications/progress":
            about = self.waiting.get(_own_id(params.get("progressToken")) or 0)
            if about and not violations:
                violations = self._checks.worded(about.progress_faults(params), "'notifications/progress'")
        self.tap.publish("received", text, message, method, violations=violations)
        if about:
            about.violations = about.violations or violations
        else:
            self.tap.remember_violations(violations)
        if method == "notifications/cancelled":
            self._end_subscription(_own_id(params.get("requestId")))
        elif method == "notifications/message" and (owner := self.waiting.get(reply_to or 0)) and owner.on_log:
            owner.on_log(params)
            return []
        return [message]

    def _end_subscription(self, request_id: int | None) -> None:
        """It is the one request of ours that a server may cancel."""
        if (waiting := self.waiting.get(request_id or 0)) and waiting.method == LISTEN:
            self.fail(request_id, NoAnswerError("the server ended the subscription"))

    def _match_reply(self, text: str, message: JsonObject, reply_to: int | None) -> list[JsonObject]:
        request_id = _own_id(message.get("id"))
        if message.get("id") is None:
            # Old servers refuse the probe without an id. Any other such error may be about a notification.
            request_id = reply_to or next((key for key, item in self.waiting.items() if item.method == PROBE), None)
        waiting = self.waiting.get(request_id or 0)
        if waiting and waiting.reply is None:
            latency = time.perf_counter() - waiting.started
            violations = self._checks.of_reply(message, waiting.method)
            waiting.reply, waiting.violations = message, waiting.violations + violations
            self.tap.publish("received", text, message, waiting.method, latency, violations)
            return [message if message.get("id") is request_id else {**message, "id": request_id}]
        if request_id in self.abandoned:
            self.abandoned.discard(request_id)
            self.tap.publish("received", text, message)
            if reply_to in (None, request_id):  # The SDK resumes a stream until it has seen the reply.
                return [{**message, "id": request_id}]
        elif message.get("id") is None:
            self.tap.publish("received", text, message)
            self.tap.warn(f"the server sent an error that names no request: {self.tap.excerpt(text)}")
        elif request_id and 0 < request_id <= self.last_id:
            self._flag("received", text, f"the server answered request {request_id} twice", message)
        else:
            complaint = f"the server sent a reply whose id matches no request: {self.tap.excerpt(text)}"
            self._flag("received", text, complaint, message)
            self.fail(reply_to, NoAnswerError(complaint, "A reply must carry the id of its request."))
        return []

    def _unreadable(self, text: str, reason: str, reply_to: int | None, message: Json = None) -> None:
        is_prefixed = message is None and not text.lstrip().startswith(("[", "{"))
        if isinstance(message, dict):
            is_reply = "method" not in message and "id" in message and not message.keys().isdisjoint(_OF_A_REPLY)
            is_message = is_reply or "jsonrpc" in message
            named = [_own_id(message.get("id"))] if is_reply else []
        else:
            # A log line that quotes our request has its id too, but is no reply to it.
            is_message = '"jsonrpc"' in text and ("{" in text) and not _QUOTES_A_REQUEST.search(text[:_HEAD])
            ends = text if len(text) <= 2 * _HEAD else f"{text[:_HEAD]} {text[-_HEAD:]}"
            named = [int(number) for number in _ID.findall(ends)] if is_message else []
        if reply_to is None and not is_message:
            self.stray_stdout(text)
            return
        if is_prefixed and is_message:
            front = self.tap.excerpt(text[: text.find("{")])
            complaint, hint = f"stray text on stdout is glued to the front of a message: {front}", _LOG_TO_STDERR
        else:
            complaint, hint = f"the server sent an unreadable message: {reason}: {self.tap.excerpt(text)}", _FIX_IT
        self._flag("received", text, complaint)
        self.fail(reply_to or next((key for key in named if key in self.waiting), None), NoAnswerError(complaint, hint))

    def stray_stdout(self, line: str) -> None:
        if line == "{":
            complaint = "JSON on stdout is spread over several lines, but a message must be one line (do not indent it)"
        elif line[:15].lower() == "content-length:":
            complaint = "the server writes Content-Length headers on stdout, but a message must be one bare line"
        else:
            complaint = (
                f"stray text on stdout, which is for protocol messages only (log to stderr): {self.tap.excerpt(line)}"
            )
        self._flag("stdout", line, complaint)

    def unfinished_line(self, line: str) -> None:
        """The server has fallen silent, or ended, in the middle of a line."""
        if line.startswith("{"):
            self._flag("stdout", line, f"a message on stdout lacks its line end: {self.tap.excerpt(line)}")
        else:
            self.stray_stdout(line)

    def _flag(self, kind: FrameKind, text: str, violation: str, message: JsonObject | None = None) -> None:
        self.tap.publish(kind, text, message, violations=[violation])
        self.tap.remember_violations([violation])


def too_large(limit: int) -> NoAnswerError:
    size = format_size(limit) if limit % (1 << 20) else f"{limit >> 20} MiB"
    hint = "Have it page or link to large results, or raise 'max_message_size' in the server's settings."
    return NoAnswerError(f"the server sent a message of more than {size}", hint)


def _own_id(value: Json) -> int | None:
    """Our ids are integers. Some servers send them back as text, which the SDKs accept."""
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return value if type(value) is int else None


def envelope_fault(message: Json) -> str | None:
    """What keeps this from being a JSON-RPC message."""
    if not isinstance(message, dict):
        return "it is a batch, which was not asked for" if isinstance(message, list) else "it is not an object"
    if message.get("jsonrpc") != "2.0":
        return 'it lacks "jsonrpc": "2.0"'
    if "method" in message:
        if not isinstance(message["method"], str) or not isinstance(message.get("params") or {}, dict):
            return "its method is not text, or its params are not an object"
        return None if type(message.get("id")) in (int, str, type(None)) else "its id is neither text nor an integer"
    if (error := message.get("error")) is not None:
        if message.get("result") is not None:
            return "it has both a result and an error"
        if isinstance(error, dict) and type(error.get("code")) is int and isinstance(error.get("message"), str):
            return None
        return "its error lacks an integer code or a message"
    if not isinstance(message.get("result"), dict):
        return f"its result is {describe_type(message.get('result'))}, not an object"
    return None if message.get("id") is not None else "it has no id"
