"""Putting the cause of a failure first, when a server or a program has printed it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcp_workbench.collection.dialects.wording import expect_an_error
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.programs import STDERR_TAIL
from mcp_workbench.engine.results import Cause, StepResult

if TYPE_CHECKING:
    from mcp_workbench.core.tracebacks.condensing import Condensed

_MAX_LINES_READ = 1000


def lead_with_exception(result: StepResult, printed: Sequence[str], masker: Masker) -> None:
    """`printed` is what the server's stderr says that it raised. Some send their traceback in the answer instead."""
    message, text = result.message or "", result.reply.text
    is_answer = result.cause is Cause.ERROR_ANSWER and result.request.server
    if is_answer and "\n" in text and (sent := _condensed(masker.text(text).splitlines()).raised):
        printed, message = sent, message.removesuffix(f": {text}")
    if printed and result.cause in (Cause.ERROR_ANSWER, Cause.CONNECTION):
        result.message = "\n".join([f"the server raised {printed[0]}", *printed[1:], message])
        meant = f", or {expect_an_error()} if it is meant" if is_answer else ""
        result.hint = f"Mend that in the server{meant}. --trace shows all that it wrote."


def stderr_tail(lines: list[str]) -> list[str]:
    """Of a program that failed."""
    return _condensed(lines).lines[-STDERR_TAIL:]


def _condensed(lines: list[str]) -> "Condensed":
    from mcp_workbench.core.tracebacks.condensing import condense

    return condense(lines[-_MAX_LINES_READ:])
