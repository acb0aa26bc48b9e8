"""Holding each message of one session against the revision that the server agreed to."""

from mcp_workbench.client.protocol.conduct import Conduct
from mcp_workbench.client.protocol.content import content_flaws
from mcp_workbench.client.protocol.error_rules import error_faults
from mcp_workbench.client.protocol.frame_rules import MAX_FAULTS, Mismatch, Rule, below
from mcp_workbench.client.protocol.revisions import Revision, revision_named
from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.format.server_keys import HANDSHAKE_REVISIONS, MODERN_REVISION
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, format_path, to_json

_OPENINGS = ("server/discover", "initialize")


class FrameChecks:
    """The protocol checks of one session. Each method gives a message's violations.

    The messages have passed `envelope_fault`.
    """

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self.revision: Revision | None = None
        """Learnt from the reply that opens the session. Until then only envelopes are judged."""
        self.conduct = Conduct()

    def of_reply(
        self, message: JsonObject, request_id: int, method: str, params: JsonObject
    ) -> list[ProtocolViolation]:
        result, faults = message.get("result"), []
        if isinstance(message.get("id"), str):
            faults.append(Mismatch(("id",), "must be the integer that was sent", to_json(message["id"])))
        if "error" in message and "result" in message:
            faults.append(Mismatch(("error" if message["error"] is None else "result",), "must be left out", "null"))
        if result is not None and (revision := self._revision_of(result, method)):
            faults += _faults(revision.results.get(method, revision.any_result), "result", result)
        elif result is None and self.revision and method not in _OPENINGS:
            faults += error_faults(message["error"], self.revision)
            if message.get("id") is None:  # Only its HTTP response has told which request it answers.
                faults.append(Mismatch(("id",), "must be that of the request", kind=ViolationKind.MISPLACED))
        faults += self.conduct.of_reply(request_id, result, self.revision)
        violations = self._worded(faults, method, f"the reply to '{method}'") if faults else []
        if result and not (violations and any(violation.is_grave for violation in violations)):
            violations += self._of_content(result, method, params)
        return violations

    def _revision_of(self, result: JsonObject, method: str) -> Revision | None:
        if method == "server/discover" and MODERN_REVISION in as_list(result.get("supportedVersions")):
            self.revision = revision_named(MODERN_REVISION)
        elif method == "initialize" and result.get("protocolVersion") in HANDSHAKE_REVISIONS:
            self.revision = revision_named(result["protocolVersion"])
        return self.revision

    def of_call(self, message: JsonObject, reply_to: int | None = None) -> list[ProtocolViolation]:
        """For a notification, or a request of the server's own. `reply_to` is the request whose response held it."""
        method, params, revision, faults = message["method"], message.get("params", {}), self.revision, []
        is_request = message.get("id") is not None
        if "id" in message and not is_request:
            faults.append(Mismatch(("id",), "must be left out of a notification", "null"))
        if not isinstance(params, dict):
            faults.append(Mismatch(("params",), "must be an object or left out", to_json(params)))
        elif revision and is_request and revision.is_modern:
            faults.append(Mismatch(("id",), "makes it a request, but a server may ask only through 'input_required'"))
        elif revision and (rule := (revision.requests if is_request else revision.notifications).get(method)):
            faults += _faults(rule, "params", params)
        elif is_request and method.startswith("notifications/"):
            faults.append(Mismatch(("id",), "must be left out of a notification", to_json(message["id"])))
        elif revision and not is_request and method in revision.requests:
            faults.append(
                Mismatch(("id",), "is missing, so the request cannot be answered", kind=ViolationKind.MISPLACED)
            )
        # The rules of conduct rely on the message's shape, which nothing has vouched for before the handshake.
        if not faults and is_request and revision:
            faults += self.conduct.of_request(message)
        elif not faults and not is_request and (revision or method == "notifications/message"):
            faults += self.conduct.of_notification(method, params, reply_to, revision)
        for name in ("result", "error"):
            if name in message:
                faults.append(Mismatch((name,), "must be left out beside a method", kind=ViolationKind.MISPLACED))
        return self._worded(faults, method, f"'{self._tap.excerpt(method, 60)}'") if faults else []

    def _of_content(self, result: JsonObject, method: str, params: JsonObject) -> list[ProtocolViolation]:
        """One violation for each kind of flaw."""
        violations: dict[ViolationKind, ProtocolViolation] = {}
        for kind, path, complaint, text in content_flaws(method, params, result, self._tap.sent_damage):
            if kind not in violations:
                subject = self._tap.excerpt(str(params.get("name", params.get("uri", method))), 60)
                shown = f": {self._tap.excerpt(text, 100)}" if text else ""
                message = f"in the answer of '{subject}', {format_path(path, '')} {complaint}{shown}"
                violations[kind] = ProtocolViolation(kind, message, method, ("result", *path))
        return list(violations.values())

    def _worded(self, faults: list[Mismatch], method: str, where: str) -> list[ProtocolViolation]:
        """One violation for each kind of fault: the same slip in every item of a list is told once."""
        kinds: dict[object, list[Mismatch]] = {}
        for fault in faults:
            kinds.setdefault((*(key for key in fault.path if isinstance(key, str)), fault.complaint), []).append(fault)
        protocol = f" ({self.revision.name})" if self.revision else ""
        violations = []
        for first, *others in kinds.values():
            found = f", but is {self._tap.excerpt(first.found, 60)}" if first.found else ""
            at_least = "at least " if len(faults) >= MAX_FAULTS else ""
            more = f" (and {at_least}{len(others)} more like it)" if others else ""
            field = self._tap.excerpt(format_path(first.path, ""))
            message = f"protocol violation{protocol} in {where}: {field} {first.complaint}{found}{more}"
            is_null = first.found == to_json(None)
            violations.append(ProtocolViolation(first.kind, message, method, first.path, is_null))
        return violations


def _faults(rule: Rule, name: str, value: Json) -> list[Mismatch]:
    faults = rule(value)
    return below(name, faults) if faults else []
