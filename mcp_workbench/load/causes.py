"""Why a step failed, in a word or two that many failures share."""

from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.engine.results import Cause, StepResult

UNFINISHED = "unfinished"
NOT_STARTED = "not started"

_WORDS = {
    Cause.INTERRUPTED: UNFINISHED,
    Cause.CHECK: "check",
    Cause.CONNECTION: "connection",
    Cause.TIMEOUT: "timeout",
    Cause.QUESTION: "question",
    Cause.UNKNOWN_TOOL: "precheck",
    Cause.ARGUMENTS: "precheck",
    Cause.MISSPELT_ARGUMENTS: "precheck",
}


def cause_of(step: StepResult) -> str:
    reply = step.reply
    if reply.http_status:
        return f"HTTP {reply.http_status}"
    if step.cause in _WORDS:
        return _WORDS[step.cause]
    if not reply.received:
        return "no answer" if step.request.sent else "not sent"
    if step.type == "from":
        return "check"
    if reply.error:
        return f"error {as_object(reply.error).get('code')}"
    if as_object(reply.result).get("isError") is True:
        return "tool error"
    if step.type == "exec":
        return "program"
    return "check" if step.cause is Cause.UNTIL else "bad result"
