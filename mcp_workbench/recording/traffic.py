"""Reading a conversation between a client and a server: what is listed, and each call from its start to its result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_workbench.client.call import QUESTION_KINDS
from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.client.handshake import META, Identity
from mcp_workbench.client.protocol.error_codes import HEADER_MISMATCH, UNSUPPORTED_VERSION
from mcp_workbench.collection.format.server_keys import MODERN_REVISION
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, to_json
from mcp_workbench.recording.recording_file import RecordedCall

LISTEN = "subscriptions/listen"
NO_ANSWER = {"from": "workbench record"}
"""The data of an error that stands for an answer which never came. It is not the server's, so it is not recorded."""

_TRY_AGAIN = (HEADER_MISMATCH, UNSUPPORTED_VERSION)
LIST_METHODS = {listed.method: kind for kind, listed in LISTS.items()}


@dataclass(eq=False)
class _OpenCall:
    call: RecordedCall
    started: float = field(default_factory=time.monotonic)
    asked: JsonObject = field(default_factory=dict)
    """The `inputRequests` that wait for answers."""


class Traffic:
    """A conversation between a client and a server, put together from the messages of both, in whatever shape.

    `on_call` gets each call when its result has come.
    """

    def __init__(
        self, on_call: Callable[[RecordedCall], None], on_listed: Callable[[], None], on_end: Callable[[], None]
    ) -> None:
        self.catalog = Catalog(Identity(""))
        self.listed: set[str] = set()
        """The lists that the client has read to their end."""
        self.roots: list[str] | None = None
        self._on_call, self._on_listed, self._on_end = on_call, on_listed, on_end
        # Ids are kept as text, since some peers send a number back in quotes.
        self._requests: dict[str, tuple[str, JsonObject, _OpenCall | None]] = {}
        self._questions: dict[str, tuple[JsonObject, _OpenCall | None]] = {}
        self._awaiting_input: dict[str, list[_OpenCall]] = {}
        self._tasks: dict[str, _OpenCall] = {}

    def end(self) -> None:
        """No more messages will pass."""
        self._on_end()

    def is_idle(self) -> bool:
        """Whether the client has had an answer to all that it asked."""
        return all(method == LISTEN for method, _, _ in self._requests.values())

    def from_client(self, message: JsonObject) -> None:
        key, method, params = str(message.get("id")), message.get("method"), as_object(message.get("params"))
        if method is None:
            if key in self._questions:
                self._answered(*self._questions.pop(key), message.get("result"))
        elif method == "notifications/cancelled":
            self._requests.pop(str(params.get("requestId")), None)
        elif isinstance(method, str) and message.get("id") is not None:
            opened = self._opened(method, params)
            self._requests[key] = method, params, opened
            for name, answer in as_object(params.get("inputResponses")).items():
                if opened and name in opened.asked:
                    self._answered(as_object(opened.asked.pop(name)), opened, answer)

    def from_server(self, message: JsonObject) -> None:
        key = str(message.get("id"))
        if "method" in message:
            if message.get("id") is not None:
                self._questions[key] = message, self._asker(message)
        elif key in self._requests:
            method, params, opened = self._requests.pop(key)
            result, error = message.get("result"), as_object(message.get("error"))
            if isinstance(result, dict):
                self._learn(method, params, result)
                if opened:
                    self._advance(opened, method, result)
            elif opened and method in (opened.call.method, "tasks/result") and _is_the_servers(error):
                self._finish(opened, None, error)

    def _opened(self, method: str, params: JsonObject) -> _OpenCall | None:
        """The call that a request starts or carries on."""
        if method.startswith("tasks/"):
            return self._tasks.get(str(params.get("taskId")))
        if (call := RecordedCall.requested(method, params)) is None:
            return None
        carries_on = "inputResponses" in params or "requestState" in params
        waiting = self._awaiting_input.get(_round_key(call, params.get("requestState"))) if carries_on else None
        return waiting.pop() if waiting else _OpenCall(call)

    def _asker(self, question: JsonObject) -> _OpenCall | None:
        """Outside a task, a question does not say which call it belongs to. The latest is the likeliest."""
        task = as_object(as_object(as_object(question.get("params")).get("_meta")).get(f"{META}related-task"))
        in_flight = [opened for _, _, opened in reversed(self._requests.values()) if opened]
        busy = [opened for _, opened in self._questions.values()]
        free = (opened for opened in in_flight if opened not in busy)
        return self._tasks.get(str(task.get("taskId"))) or next(free, None) or next(iter(in_flight), None)

    def _answered(self, question: JsonObject, opened: _OpenCall | None, answer: Json) -> None:
        method = str(question.get("method"))
        if method == "roots/list" and isinstance(answer, dict):
            self.roots = [str(as_object(root).get("uri")) for root in as_list(answer.get("roots"))]
        elif method in QUESTION_KINDS and opened:
            params = {key: value for key, value in as_object(question.get("params")).items() if key != "_meta"}
            opened.call.questions.append({"method": method, "params": params, "answer": as_object(answer) or None})

    def _advance(self, opened: _OpenCall, method: str, result: JsonObject) -> None:
        opened.asked |= as_object(result.get("inputRequests"))
        task = result if result.get("resultType") == "task" else as_object(result.get("task"))
        if method == "tasks/result":
            self._finish(opened, result, None)
        elif method == "tasks/get" or (method == opened.call.method and "taskId" in task):
            self._follow_task(opened, task or result)
        elif result.get("resultType") == "input_required":
            self._awaiting_input.setdefault(_round_key(opened.call, result.get("requestState")), []).append(opened)
        elif method == opened.call.method:
            self._finish(opened, result, None)

    def _follow_task(self, opened: _OpenCall, task: JsonObject) -> None:
        if task.get("status") == "completed" and isinstance(task.get("result"), dict):
            self._finish(opened, task["result"], None)
        elif task.get("status") == "failed" and type(as_object(task.get("error")).get("code")) is int:
            self._finish(opened, None, task["error"])
        else:
            self._tasks[str(task.get("taskId"))] = opened

    def _finish(self, opened: _OpenCall, result: JsonObject | None, error: JsonObject | None) -> None:
        call = opened.call
        if call.result is None and call.error is None:  # Two polls may both bring a task's result.
            call.result, call.error, call.seconds = result, error, time.monotonic() - opened.started
            self._tasks = {key: task for key, task in self._tasks.items() if task is not opened}
            self._on_call(call)

    def _learn(self, method: str, params: JsonObject, result: JsonObject) -> None:
        identity = self.catalog.identity
        identity.info = as_object(as_object(result.get("_meta")).get(f"{META}serverInfo")) or identity.info
        if f"{META}protocolVersion" in as_object(params.get("_meta")):
            identity.protocol = MODERN_REVISION
        if method in ("initialize", "server/discover"):
            identity.protocol = str(result.get("protocolVersion", identity.protocol))
            identity.info = as_object(result.get("serverInfo")) or identity.info
            identity.capabilities = as_object(result.get("capabilities"))
            identity.instructions = result.get("instructions")
        elif kind := LIST_METHODS.get(method):
            # An item that a later list lacks stays, as an earlier call may have used it.
            listed = LISTS[kind]
            items = (*self.catalog.items[kind], *as_list(result.get(listed.field)))
            by_name = {to_json(as_object(item).get(listed.identifier, item)): item for item in items}
            read_to_the_end = self.listed if result.get("nextCursor") else self.listed | {kind}
            if (self.catalog.items[kind], self.listed) != (list(by_name.values()), read_to_the_end):
                self.catalog.items[kind], self.listed = list(by_name.values()), read_to_the_end
                self._on_listed()


def _is_the_servers(error: JsonObject) -> bool:
    """Also not one that only makes the client send the request again, with other headers or in another revision."""
    return type(error.get("code")) is int and error["code"] not in _TRY_AGAIN and error.get("data") != NO_ANSWER


def _round_key(call: RecordedCall, state: Json) -> str:
    return to_json([call.method, call.name, call.arguments, state])
