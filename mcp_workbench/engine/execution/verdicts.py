"""What an error, or a warning under `--strict`, makes of a step."""

from collections.abc import Sequence

from mcp_workbench.client.call import TimedOutError
from mcp_workbench.client.precheck import PrecheckError, RejectedArgumentsError, UnknownToolError
from mcp_workbench.collection.dialects.wording import CONVERT_FIRST
from mcp_workbench.core.codes import NEVER_FAILING, WarningCode
from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError
from mcp_workbench.core.wording import worded
from mcp_workbench.engine.execution.pool import StillUnreachableError
from mcp_workbench.engine.expressions.scope import UnavailableError, UnknownNameError
from mcp_workbench.engine.options import SafeWording
from mcp_workbench.engine.results import Cause, Status, StepResult
from mcp_workbench.servers.errors import HttpStatusError, NoAnswerError


class UnansweredQuestionError(WorkbenchError):
    """The server asked something that the step has no answer for."""


class UnmetError(WorkbenchError):
    """The server did not do what the step itself is there to see, such as sending a notification."""


class RefusedError(WorkbenchError):
    """`--safe` does not allow the step."""

    def __init__(self, reason: str, wording: SafeWording) -> None:
        usual = worded(
            "Add 'allow_destructive: true' to the step, or leave it out with --skip-tags.",
            orchestra=f"{CONVERT_FIRST} add 'allow_destructive: true' to the step.",
        )
        super().__init__(f"{wording.opening}: {reason}", wording.hint or usual)


class OverdueError(WorkbenchError):
    """The deadline of what holds the step has passed."""


# The first kind that fits decides.
_VERDICTS = (
    (UnavailableError, Status.SKIPPED, Cause.SKIPPED),
    (UnknownToolError, Status.FAILED, Cause.UNKNOWN_TOOL),
    (RejectedArgumentsError, Status.FAILED, Cause.ARGUMENTS),
    (PrecheckError, Status.FAILED, Cause.MISSPELT_ARGUMENTS),
    (UnansweredQuestionError, Status.FAILED, Cause.QUESTION),
    (UnmetError, Status.FAILED, Cause.BAD_ANSWER),
    (RefusedError, Status.ERROR, Cause.REFUSED),
    (TimedOutError, Status.ERROR, Cause.TIMEOUT),
    (OverdueError, Status.ERROR, Cause.TIMEOUT),
    (HttpStatusError, Status.ERROR, Cause.HTTP_STATUS),
    (NoAnswerError, Status.ERROR, Cause.NO_ANSWER),
    (WorkbenchError, Status.ERROR, Cause.INVALID),
)


def record_error(result: StepResult, error: WorkbenchError) -> None:
    status, cause = next((status, cause) for kind, status, cause in _VERDICTS if isinstance(error, kind))
    if cause is Cause.NO_ANSWER and error.exit_code is ExitCode.UNREACHABLE:
        cause = Cause.CONNECTION
    result.conclude(status, cause, error.message, error.hint)
    if isinstance(error, NoAnswerError | UnknownNameError):
        result.exit_code = error.exit_code
    if isinstance(error, NoAnswerError):
        result.activity.stderr = error.stderr or result.activity.stderr
        result.is_aftermath = isinstance(error, StillUnreachableError)
    if isinstance(error, HttpStatusError):
        result.reply.http_status = error.status


def failing(problems: Sequence[Problem]) -> list[Problem]:
    """The warnings that `--strict` turns into failures, breaches of the protocol first."""
    found = [problem for problem in problems if problem.severity == "warning" and problem.code not in NEVER_FAILING]
    return sorted(found, key=lambda warning: warning.code is not WarningCode.PROTOCOL_VIOLATION)


def fail_for_warnings(result: StepResult) -> None:
    """`--strict`. A step that went wrong anyway keeps its own reason, and a later attempt makes up for nothing."""
    if result.went_wrong or not (warnings := failing(result.warnings)):
        return
    first = warnings[0]
    hint = " ".join(filter(None, (f"Without --strict, this is the warning [{first.code}].", first.hint)))
    result.conclude(Status.FAILED, Cause.WARNING, first.message, hint)
    result.failed_on = first
    result.warnings = [warning for warning in result.warnings if warning is not first]
