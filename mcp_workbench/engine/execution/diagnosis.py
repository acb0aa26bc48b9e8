"""Putting the cause of a failure first, when a server or a program has printed it."""

from collections.abc import Sequence

from mcp_workbench.engine.programs import STDERR_TAIL
from mcp_workbench.engine.results import Cause, StepResult

_MAX_LINES_READ = 1000


def lead_with_exception(result: StepResult, printed: Sequence[str]) -> None:
    """`printed` is what the server's stderr says that it raised. Some send their traceback in the answer instead."""
    from mcp_workbench.core.tracebacks.condensing import condense

    message = result.message or ""
    if result.cause is Cause.ERROR_ANSWER and result.request.server:
        if (sent := condense(result.reply.text.splitlines()[-_MAX_LINES_READ:])).raised:
            printed, message = sent.raised, message.removesuffix(f": {result.reply.text}")
    if printed and result.cause in (Cause.ERROR_ANSWER, Cause.CONNECTION):
        result.message = "\n".join([f"the server raised {printed[0]}", *printed[1:], message])
        result.hint = "Mend that in the server. --trace shows all that it wrote."


def stderr_tail(lines: list[str]) -> list[str]:
    """Of a program that failed."""
    from mcp_workbench.core.tracebacks.condensing import condense

    return condense(lines[-_MAX_LINES_READ:]).lines[-STDERR_TAIL:]
