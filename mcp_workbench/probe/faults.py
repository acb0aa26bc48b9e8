"""What counts as a bug in the answer to one call."""

import re
from dataclasses import dataclass
from enum import StrEnum

from mcp_workbench.client.precheck import Validators, output_fault
from mcp_workbench.client.protocol.error_codes import INTERNAL_ERROR
from mcp_workbench.client.protocol.unhandled import (
    BAD_OUTPUT,
    BAD_RESULT,
    SEARCHED,
    STACK_TRACE,
    TRACE_START,
    UNPLANNED,
)
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, format_path, leaves
from mcp_workbench.engine.answers import Answer, result_fault
from mcp_workbench.probe.cases import Case
from mcp_workbench.schema.validation import UnusableSchemaError


class FaultKind(StrEnum):
    """The kinds of bug that a probe can find."""

    CRASH = "crash"
    HANG = "hang"
    STACK_TRACE = "stack-trace"
    INTERNAL_ERROR = "internal-error"
    MALFORMED_ANSWER = "malformed-answer"
    OUTPUT_SCHEMA = "output-schema"
    INVALID_ACCEPTED = "invalid-accepted"


FIXES = {
    FaultKind.CRASH: "Catch the failure in the handler, and answer with isError.",
    FaultKind.HANG: "Answer, refuse, or report progress. If the tool is only slow, raise --timeout.",
    FaultKind.STACK_TRACE: "Log the trace, and answer with a message that tells the caller what to change.",
    FaultKind.INTERNAL_ERROR: "Handle this input, or refuse it with isError and a message that says why.",
    FaultKind.MALFORMED_ANSWER: "Answer with a well-formed result; --trace shows what was sent.",
    FaultKind.OUTPUT_SCHEMA: "Return what the outputSchema promises, or correct the schema.",
    FaultKind.INVALID_ACCEPTED: "Validate the arguments and refuse these, or loosen the inputSchema.",
}


@dataclass(frozen=True)
class Fault:
    """A bug that one answer shows."""

    kind: FaultKind
    message: str
    cause: str = ""
    """Alike for faults of a kind that are likely to be one bug."""
    evidence: str = ""
    error_path: KeyPath = ()
    """Where in a JSON-RPC error's data a stack trace stands."""
    stderr: tuple[str, ...] = ()


def fault_in(answer: Answer, case: Case, tool: JsonObject, validators: Validators) -> Fault | None:
    result, error, text = (answer.values[name] for name in ("result", "error", "text"))
    if result is not None and (flaw := result_fault("tools/call", result)):
        return Fault(FaultKind.MALFORMED_ANSWER, flaw, flaw)
    for path, leaked in [((), text), *leaves((error or {}).get("data"), ("data",))]:
        found = re.search(STACK_TRACE, leaked[:SEARCHED]) if isinstance(leaked, str) else None
        if found and (answer.is_error or found.start() < TRACE_START):
            frames = re.findall(r"line \d+|:\d+:\d+|:\d+\)", leaked[:SEARCHED])
            return Fault(FaultKind.STACK_TRACE, "the answer holds a stack trace", " ".join(frames), leaked, path)
    if answer.is_error and re.search(BAD_OUTPUT, text[:SEARCHED]):
        return Fault(FaultKind.OUTPUT_SCHEMA, "the server held back an output that breaks its outputSchema", "", text)
    if answer.is_error and re.search(BAD_RESULT, text[:SEARCHED]):
        return Fault(FaultKind.MALFORMED_ANSWER, "the server held back a result that is malformed", "", text)
    if error and error.get("code") == INTERNAL_ERROR:
        return Fault(
            FaultKind.INTERNAL_ERROR, f"the server answered with error {INTERNAL_ERROR}", message_signature(text), text
        )
    if answer.is_error:
        unplanned = re.search(UNPLANNED, text[:SEARCHED])
        return unplanned and Fault(
            FaultKind.INTERNAL_ERROR, "the tool failed with an unhandled exception", unplanned[0], text
        )
    if case.must_be_refused:
        reasons = "; ".join(each.describe("") if each.path else f"args {each.message}" for each in case.violations[:3])
        place = format_path(key for key in case.violations[0].path if isinstance(key, str))
        return Fault(FaultKind.INVALID_ACCEPTED, f"the call succeeded, although {reasons}", place)
    return _output_fault(tool, result, validators)


def _output_fault(tool: JsonObject, result: Json, validators: Validators) -> Fault | None:
    try:
        flaw = output_fault(tool, result, validators)
    except UnusableSchemaError:  # It says nothing about the answer; `audit` reports it.
        return None
    return Fault(FaultKind.OUTPUT_SCHEMA, flaw, re.sub(r"\[\d+\]|, but is .*|;.*", "", flaw)) if flaw else None


def message_signature(message: str) -> str:
    """The start of a message, without the parts that are likely to echo the arguments."""
    return " ".join(re.findall(r"[A-Za-z]{2,30}\b", re.split(r"""['"]|:(?!.*:)""", message[:200] + " ")[0])[:6])
