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

from mcp_workbench.connections.errors import NoAnswerError
from mcp_workbench.connections.tap import Tap
from mcp_workbench.core.jsonvalue import Json, JsonObject, describe_type, parse_json

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
PROBE = "server/discover"

_ID = re.compile(r'"id"\s*:\s*"?([0-9]{1,18})')
_FIX_THE_REPLY = "Fix the server's reply; --trace shows it."


@dataclass(slots=True)
class Waiting:
    method: str
    abort: asyncio.Timeout
    started: float = field(default_factory=time.perf_counter)
    reply: JsonObject | None = None
    failure: NoAnswerError | None = None


class Wire:
    def __init__(self, tap: Tap) -> None:
        self.tap = tap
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
            with contextlib.suppress(RuntimeError):  # It is already on its way out.
                waiting.abort.reschedule(0)

    def lose(self, failure: NoAnswerError) -> None:
        """End every wait: the connection is gone."""
        if self.lost is None:
            self.lost = failure
            for request_id in list(self.waiting):
                self.fail(request_id, failure)
            self.on_lost()

    def receive(self, data: bytes, reply_to: int | None = None) -> JsonObject | None:
        """The message, if it is well-formed. `reply_to` is the request that the transport says it belongs to."""
        try:
            text = data.decode()
            message = parse_json(text)
        except ValueError as error:
            reason = "it is not valid UTF-8" if isinstance(error, UnicodeError) else f"it is not valid JSON ({error})"
            self._unreadable(data.decode(errors="replace"), reason, reply_to)
            return None
        if fault := envelope_fault(message):
            self._unreadable(text, fault, reply_to, message)
            return None
        if "method" in message:
            self.tap.publish("received", text, message, message["method"])
            return message  # type: ignore[no-any-return]
        return self._match_reply(text, message, reply_to)

    def _match_reply(self, text: str, message: JsonObject, reply_to: int | None) -> JsonObject | None:
        request_id = _own_id(message.get("id"))
        if message.get("id") is None:
            # Old servers refuse the probe without an id. Any other such error may be about a notification.
            request_id = reply_to or next((key for key, item in self.waiting.items() if item.method == PROBE), None)
        waiting = self.waiting.get(request_id or 0)
        if waiting and waiting.reply is None:
            waiting.reply = message
            self.tap.publish("received", text, message, waiting.method, time.perf_counter() - waiting.started)
            return {**message, "id": request_id}
        self.tap.publish("received", text, message)
        if request_id in self.abandoned:
            self.abandoned.discard(request_id)
        elif request_id and 0 < request_id <= self.last_id:
            self.tap.warn(f"the server answered request {request_id} twice")
        else:
            complaint = f"the server sent a reply whose id matches no request: {self.tap.excerpt(text)}"
            self.tap.warn(complaint)
            self.fail(reply_to, NoAnswerError(complaint, "A reply must carry the id of its request."))
        return None

    def _unreadable(self, text: str, reason: str, reply_to: int | None, message: Json = None) -> None:
        start = text.find("{")
        meant_as_reply = '"jsonrpc"' in text or (isinstance(message, dict) and "id" in message)
        if reply_to is None and meant_as_reply and not (isinstance(message, dict) and "method" in message):
            named = [_own_id(message.get("id"))] if isinstance(message, dict) else map(int, _ID.findall(text))
            reply_to = next((request_id for request_id in named if request_id in self.waiting), None)
        if reply_to is None and not meant_as_reply:
            self.tap.stray_stdout(text)
            return
        if message is None and start > 0 and '"jsonrpc"' in text and not text.lstrip().startswith(("[", "{")):
            complaint = f"stray text on stdout is glued to the front of a message: {self.tap.excerpt(text[:start])}"
            hint = "Stdout is for protocol messages only. Make the server log to stderr."
        else:
            complaint, hint = (
                f"the server sent an unreadable message: {reason}: {self.tap.excerpt(text)}",
                _FIX_THE_REPLY,
            )
        self.tap.publish("received", text)
        self.tap.warn(complaint)
        self.fail(reply_to, NoAnswerError(complaint, hint))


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
