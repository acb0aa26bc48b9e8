"""Why a step failed, in a word or two that many failures share."""

import re

from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.engine.results import Status, StepResult

UNFINISHED = "unfinished"
NOT_STARTED = "not started"

_HTTP_STATUS = re.compile(r"\bHTTP [0-9]{3}\b")
_TIMED_OUT = re.compile(r"timed out|did not finish within")


def cause_of(step: StepResult) -> str:
    message = step.message or ""
    if step.exit_code is ExitCode.INTERRUPTED:
        return UNFINISHED
    if not step.answered:
        if status := _HTTP_STATUS.search(message):
            return status[0]
        if step.exit_code is ExitCode.UNREACHABLE:
            return "connection"
        if _TIMED_OUT.search(message):
            return "timeout"
        if step.status is Status.FAILED:
            return "question" if step.sent else "precheck"
        return "no answer" if step.sent else "not sent"
    if any(not check.passed and message.startswith(check.message) for check in step.checks) or step.type == "from":
        return "check"
    if step.error:
        return f"error {as_object(step.error).get('code')}"
    if as_object(step.result).get("isError") is True:
        return "tool error"
    if step.type == "exec":
        return "program"
    return "check" if message.startswith("after ") else "bad result"
