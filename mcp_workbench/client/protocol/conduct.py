"""The rules that span messages: what a server may send, given what was asked and what it has sent before."""

from collections import deque
from dataclasses import dataclass

from mcp_workbench.client.protocol.frame_rules import Mismatch, below
from mcp_workbench.client.protocol.questions import question_faults
from mcp_workbench.client.protocol.revisions import LOG_LEVELS, Revision
from mcp_workbench.client.protocol.violations import ViolationKind
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, is_number, to_json

_META = "io.modelcontextprotocol/"
_LOG_LEVEL = f"{_META}logLevel"
_CAPABILITIES = f"{_META}clientCapabilities"
_SUBSCRIPTION = f"{_META}subscriptionId"
_LISTEN = "subscriptions/listen"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_FILTERS = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
    "notifications/resources/updated": "resourceSubscriptions",
}
_MAY_ASK = ("tools/call", "resources/read", "prompts/get")
_REMEMBERED = 1000


@dataclass(slots=True)
class Asked:
    """A request of ours that has no reply. One that was given up stays so, since the server may not have heard yet."""

    method: str
    params: JsonObject
    meta: JsonObject
    progress: Json = None
    is_acknowledged: bool = False


class Conduct:
    """The memory of one session that those rules need."""

    def __init__(self) -> None:
        self.is_ordered = True
        """Whether all messages come on one stream, and so in the order in which they were sent."""
        self.asked: dict[int, Asked] = {}
        self._tasks: dict[str, Asked] = {}
        """By progress token, the latest requests that went on as tasks."""
        self._spent_tokens: deque[Json] = deque(maxlen=_REMEMBERED)
        self._server_ids: deque[Json] = deque(maxlen=_REMEMBERED)
        self._scopes: dict[str, tuple[Json, Json]] = {}
        """By method, the last page's cursor and cacheScope."""
        self._declared: JsonObject = {}
        self._logged_early = False

    def note_request(self, request_id: int, method: str, params: JsonObject) -> None:
        self.asked[request_id] = Asked(method, params, as_object(params.get("_meta")))
        if method == "initialize":
            self._declared = as_object(params.get("capabilities"))

    def note_given_up(self, request_id: int, *, may_be_running: bool) -> None:
        """The reply may never come, so little is kept."""
        if not may_be_running:
            self.asked.pop(request_id, None)
        elif (asked := self.asked.get(request_id)) and asked.method != _LISTEN:
            asked.params = {}

    def of_reply(self, request_id: int, result: JsonObject | None, revision: Revision | None) -> list[Mismatch]:
        if (asked := self.asked.pop(request_id, None)) is None:
            return []
        if (token := asked.meta.get("progressToken")) is not None:
            if result and (result.get("resultType") == "task" or ("task" in result and "task" in asked.params)):
                self._tasks[str(token)] = Asked(asked.method, {}, asked.meta, asked.progress)
                if len(self._tasks) > _REMEMBERED:
                    del self._tasks[next(iter(self._tasks))]
            else:
                self._spent_tokens.append(token)
        if not (result and revision and revision.is_modern):
            return []
        if result.get("resultType") == "input_required" or "inputRequests" in result:
            return _input_faults(asked, result)
        if asked.method == "server/discover":
            early = "came after a log message, although the request had no logLevel"
            return _fault(("result",), early, ViolationKind.UNASKED_LOG) if self._logged_early else []
        return self._page_faults(asked, result) if "cacheScope" in result else []

    def _page_faults(self, asked: Asked, result: JsonObject) -> list[Mismatch]:
        cursor, before = self._scopes.get(asked.method, (None, None))
        self._scopes[asked.method] = result.get("nextCursor"), (scope := result["cacheScope"])
        if cursor is None or asked.params.get("cursor") != cursor or scope == before:
            return []
        found = f"{to_json(scope)} after {to_json(before)}"
        return _fault(("result", "cacheScope"), "must be the same on every page", ViolationKind.CHANGED_SCOPE, found)

    def of_request(self, message: JsonObject) -> list[Mismatch]:
        """For a request of the server's own, before 2026-07-28."""
        faults = question_faults(message, self._declared)
        # Over Streamable HTTP, a server without sessions counts anew for each request.
        if self.is_ordered and message["id"] in self._server_ids:
            faults += _fault(("id",), "must be new in the session", ViolationKind.REUSED_ID, to_json(message["id"]))
        self._server_ids.append(message["id"])
        return faults

    def of_notification(
        self, method: str, params: JsonObject, reply_to: int | None, revision: Revision | None
    ) -> list[Mismatch]:
        """`reply_to` is the request whose HTTP response held it."""
        if method == "notifications/progress":
            return self._progress_faults(params, reply_to)
        if revision is None:
            is_discovering = [asked.method for asked in self.asked.values()] == ["server/discover"]
            self._logged_early |= is_discovering and method == "notifications/message"
        elif not revision.is_modern:
            return []
        elif method == "notifications/message":
            return self._log_faults(params, reply_to)
        elif method in _FILTERS or method == _ACKNOWLEDGED:
            return self._subscription_faults(method, params)
        elif method == "notifications/cancelled" and not self._subscription(params.get("requestId")):
            complaint = "must name a subscription, since a server may cancel nothing else"
            return _fault(("params", "requestId"), complaint, ViolationKind.MISPLACED)
        return []

    def _progress_faults(self, params: JsonObject, reply_to: int | None) -> list[Mismatch]:
        token, progress, place = params["progressToken"], params["progress"], ("params", "progressToken")
        if (asked := self._reported_on(token)) is None:
            if token not in self._spent_tokens:
                return _fault(place, "must be one that a request gave", ViolationKind.STRAY_PROGRESS, to_json(token))
            is_late = self.is_ordered or reply_to is not None  # Otherwise the reply may have overtaken it.
            complaint = "names a request that has been answered, but progress must stop with the result"
            return _fault(place, complaint, ViolationKind.STRAY_PROGRESS) if is_late else []
        if token != asked.meta["progressToken"]:
            wanted = "integer" if isinstance(token, str) else "text"
            return [Mismatch(place, f"must be the {wanted} that was sent", to_json(token))]
        before, asked.progress = asked.progress, progress
        if is_number(before) and progress <= before:
            return [Mismatch(("params", "progress"), "must grow with each notification", f"{progress} after {before}")]
        return []

    def _reported_on(self, token: Json) -> Asked | None:
        if (usual := self.asked.get(token)) and usual.meta.get("progressToken") == token:
            return usual
        for asked in reversed(self.asked.values()):
            if "progressToken" in asked.meta and str(asked.meta["progressToken"]) == str(token):
                return asked
        return self._tasks.get(str(token))

    def _log_faults(self, params: JsonObject, reply_to: int | None) -> list[Mismatch]:
        # On stdio a log does not say whose it is, so any request may be the one that asked for it.
        owners = [self.asked[reply_to]] if reply_to in self.asked else [*self.asked.values(), *self._tasks.values()]
        levels = [owner.meta.get(_LOG_LEVEL) for owner in owners if owner.method != _LISTEN]
        wanted = [LOG_LEVELS.index(level) for level in levels if level in LOG_LEVELS]
        if not wanted:
            complaint = "holds a log, but no request that is under way has a logLevel"
            return _fault(("params",), complaint, ViolationKind.UNASKED_LOG)
        if LOG_LEVELS.index(params["level"]) < min(wanted):
            complaint = f'must be at least the logLevel "{LOG_LEVELS[min(wanted)]}"'
            return _fault(("params", "level"), complaint, ViolationKind.UNASKED_LOG, to_json(params["level"]))
        return []

    def _subscription(self, request_id: Json) -> Asked | None:
        listening = (
            asked for key, asked in self.asked.items() if asked.method == _LISTEN and str(key) == str(request_id)
        )
        return next(listening, None)

    def _subscription_faults(self, method: str, params: JsonObject) -> list[Mismatch]:
        kind = ViolationKind.UNSUBSCRIBED
        if (asked := self._subscription(as_object(params.get("_meta")).get(_SUBSCRIPTION))) is None:
            return _fault(("params", "_meta"), f"must have the subscriptionId of an open '{_LISTEN}'", kind)
        wanted = as_object(asked.params.get("notifications"))
        if method == _ACKNOWLEDGED:
            asked.is_acknowledged = True
        elif not asked.is_acknowledged:
            return _fault(("method",), "must wait until the subscription has been acknowledged", kind)
        elif not wanted.get(_FILTERS[method]):
            return _fault(("method",), f"needs {_FILTERS[method]}, which the subscription did not ask for", kind)
        return []


def _input_faults(asked: Asked, result: JsonObject) -> list[Mismatch]:
    if asked.method == "completion/complete" and result.get("resultType") == "input_required":
        complaint = f'may be "input_required" only for {", ".join(_MAY_ASK)}'
        return _fault(("result", "resultType"), complaint, ViolationKind.MISPLACED)
    declared, faults = as_object(asked.meta.get(_CAPABILITIES)), []
    for key, question in as_object(result.get("inputRequests")).items():
        faults += below(key, question_faults(as_object(question), declared))
    return below("result", below("inputRequests", faults))


def _fault(path: KeyPath, complaint: str, kind: ViolationKind, found: str = "") -> list[Mismatch]:
    return [Mismatch(path, complaint, found, kind)]
