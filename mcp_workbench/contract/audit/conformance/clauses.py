"""The clauses behind the rules that every audit has. No check repeats what those find."""

from mcp_workbench.client.protocol.violations import ViolationKind
from mcp_workbench.contract.audit.conformance.check import JSON_RPC, Requirement
from mcp_workbench.contract.audit.observing import Observations
from mcp_workbench.contract.audit.rule import Defect, Rule
from mcp_workbench.core.codes import WarningCode

_SHAPE = Requirement("Every message MUST follow JSON-RPC 2.0, and the revision's schema", "basic")
_SCHEMAS = Requirement("A tool's schemas MUST be valid JSON Schema, and describe an object", "server/tools#tool")
_STDOUT = Requirement(
    "A server MUST NOT write anything to stdout but messages, each on one line",
    "basic/transports#stdio",
    "basic/transports/stdio",
)
_ONE_REPLY = Requirement("A request MUST get one reply, with its id", f"{JSON_RPC}#response_object")

OF_RULES = {
    "stray-stdout": _STDOUT,
    "unserved-capability": Requirement(
        "A server MUST answer every request, and keep to the capabilities that it declared",
        "basic/lifecycle#capability-negotiation",
        "server/discover",
    ),
    "undeclared-capability": Requirement("A server with tools MUST declare them", "server/tools#capabilities"),
    "broken-pagination": Requirement("A cursor is text, and leads to the next page", "server/utilities/pagination"),
    "malformed-item": _SHAPE,
    "invalid-schema": _SCHEMAS,
    "root-not-object": _SCHEMAS,
}
_OF_VIOLATIONS = {
    ViolationKind.FRAMING: _STDOUT,
    ViolationKind.STRAY_OUTPUT: _STDOUT,
    ViolationKind.ANSWERED_TWICE: _ONE_REPLY,
    ViolationKind.UNKNOWN_ID: _ONE_REPLY,
    ViolationKind.REUSED_ID: Requirement("A request's id MUST be new in its session", "basic"),
    ViolationKind.RESERVED_CODE: Requirement(
        "A reserved error code MUST be used only with its defined meaning",
        f"{JSON_RPC}#error_object",
        "basic#error-codes",
    ),
    ViolationKind.STRAY_PROGRESS: Requirement(
        "Progress MUST name the token of a request that is under way",
        "basic/utilities/progress",
        "basic/patterns/progress",
    ),
    ViolationKind.UNASKED_LOG: Requirement(
        "A server MUST NOT log but for a request that has a logLevel", "server/utilities/logging"
    ),
    ViolationKind.UNSUBSCRIBED: Requirement(
        "A change MUST go only to a subscription that asked for it, after its acknowledgement and with its id",
        "basic/patterns/subscriptions",
    ),
    ViolationKind.UNDECLARED: Requirement(
        "A server MUST use only the capabilities that were declared (before 2025-06-18, SHOULD)",
        "basic/lifecycle#operation",
        "basic#_meta",
    ),
    ViolationKind.CHANGED_SCOPE: Requirement(
        "Every page of a list MUST have the same cacheScope", "server/utilities/caching#interaction-with-pagination"
    ),
}


def with_clause(rule: Rule, defect: Defect, revision: str, observed: Observations) -> Defect:
    """A defect as `--conformance` tells it: with its clause and its frames, and as an error if it breaks a MUST."""
    if violation := defect.violation:
        defect = defect._replace(frames=observed.evidence.get(violation, ()))
        if violation.code is not WarningCode.PROTOCOL_VIOLATION:  # A flaw that the protocol allows.
            return defect
        is_advice = violation.kind is ViolationKind.UNDECLARED and revision < "2025-06-18"
        clause = _OF_VIOLATIONS.get(violation.kind, _SHAPE).clause(revision)
        return defect._replace(clause=clause, severity="warning" if is_advice else "error")
    if requirement := OF_RULES.get(rule.id):
        frames = observed.evidence.get(observed.stray_lines[0], ()) if requirement is _STDOUT else ()
        return defect._replace(clause=requirement.clause(revision), frames=frames)
    return defect
