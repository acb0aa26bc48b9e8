"""Reading what a server sends, as it was sent, and saying what is wrong with what is no message."""

import re

from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.client.router import Router, own_id
from mcp_workbench.core.jsonvalue import Json, JsonObject, describe_type, parse_json, to_json
from mcp_workbench.core.text import format_size
from mcp_workbench.servers.errors import NoAnswerError

_ID = re.compile(r'"id"\s*:\s*"?([0-9]{1,18})')
_QUOTES_A_REQUEST = re.compile(r'^(?!\s*[{\[]\s*["{])(?!.*"(?:result|error)").*"method"')
_OF_A_REPLY = ("jsonrpc", "result", "error")
_HEAD = 2000
_FIX_IT = "Fix the server's reply; --trace shows it."


class MessageReader:
    """The parser between a transport and its router: bytes go in, and JSON-RPC messages or complaints come out."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._tap = router.tap
        self.has_read_message = False

    def receive(self, data: bytes, reply_to: int | None = None, in_event: bool = False) -> list[int]:
        """Gives the ids of the requests that the data answers. `reply_to` is the one whose HTTP response held it."""
        try:
            text = data.decode()
            message = parse_json(text)
        except ValueError as error:
            reason = "it is not valid UTF-8" if isinstance(error, UnicodeError) else f"it is not valid JSON ({error})"
            self._unreadable(data.decode(errors="replace"), reason, reply_to)
            return []
        if fault := envelope_fault(message):
            if self._is_allowed_batch(message, in_event):
                return [ended for item in message for ended in self._route(to_json(item, compact=True), item, reply_to)]
            self._unreadable(text, fault, reply_to, message)
            return []
        return self._route(text, message, reply_to)

    def _route(self, text: str, message: JsonObject, reply_to: int | None) -> list[int]:
        if "method" in message:
            self.has_read_message = True
            self._router.take_call(text, message, reply_to)
        elif request_id := self._router.take_reply(text, message, reply_to):
            self.has_read_message = True
            return [request_id]
        return []

    def _is_allowed_batch(self, message: Json, in_event: bool) -> bool:
        """One revision has batches. Our requests never come in one, so only an event stream may batch the replies."""
        revision = self._router.checks.revision
        if not (revision and revision.allows_batches and isinstance(message, list) and message):
            return False
        if any(map(envelope_fault, message)):
            return False
        are_calls = ["method" in member for member in message]
        return all(are_calls) or (in_event and not any(are_calls))

    def _unreadable(self, text: str, reason: str, reply_to: int | None, message: Json = None) -> None:
        is_prefixed = message is None and not text.lstrip().startswith(("[", "{"))
        if isinstance(message, dict):
            is_reply = "method" not in message and "id" in message and not message.keys().isdisjoint(_OF_A_REPLY)
            is_message = is_reply or "jsonrpc" in message
            named = [own_id(message.get("id"))] if is_reply else []
        else:
            # A log line that quotes our request has its id too, but is no reply to it.
            is_message = '"jsonrpc"' in text and ("{" in text) and not _QUOTES_A_REQUEST.search(text[:_HEAD])
            ends = text if len(text) <= 2 * _HEAD else f"{text[:_HEAD]} {text[-_HEAD:]}"
            named = [int(number) for number in _ID.findall(ends)] if is_message else []
        if reply_to is None and not is_message:
            self.stray_stdout(text)
            return
        if is_prefixed and is_message:
            front = self._tap.excerpt(text[: text.find("{")])
            kind, hint = ViolationKind.GLUED_OUTPUT, ViolationKind.STRAY_OUTPUT.value
            complaint = f"stray text on stdout is glued to the front of a message: {front}"
        else:
            kind, hint = ViolationKind.UNREADABLE, _FIX_IT
            complaint = f"the server sent an unreadable message: {reason}: {self._tap.excerpt(text)}"
        self._tap.flag("received", text, ProtocolViolation(kind, complaint))
        request_id = reply_to or next((key for key in named if key in self._router.pending), None)
        self._router.fail(request_id, NoAnswerError(complaint, hint))

    def stray_stdout(self, line: str) -> None:
        kind = ViolationKind.FRAMING
        if line == "{":
            complaint = "JSON on stdout is spread over several lines, but a message must be one line (do not indent it)"
        elif line[:15].lower() == "content-length:":
            complaint = "the server writes Content-Length headers on stdout, but a message must be one bare line"
        else:
            kind = ViolationKind.STRAY_OUTPUT
            complaint = (
                f"stray text on stdout, which is for protocol messages only (log to stderr): {self._tap.excerpt(line)}"
            )
        self._tap.flag("stdout", line, ProtocolViolation(kind, complaint))

    def unfinished_line(self, line: str) -> None:
        """The server has fallen silent, or ended, in the middle of a line."""
        if line.startswith("{"):
            complaint = f"a message on stdout lacks its line end: {self._tap.excerpt(line)}"
            self._tap.flag("stdout", line, ProtocolViolation(ViolationKind.FRAMING, complaint))
        else:
            self.stray_stdout(line)


def too_large(limit: int) -> NoAnswerError:
    size = format_size(limit) if limit % (1 << 20) else f"{limit >> 20} MiB"
    hint = "Have it page or link to large results, or raise 'max_message_size' in the server's settings."
    return NoAnswerError(f"the server sent a message of more than {size}", hint)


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
