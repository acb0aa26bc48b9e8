"""What an agent is told when a tool cannot do as it asks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import Masker, masked_problem

STATUSES = {
    "INVALID_INPUT": 400,
    "NO_STREAMS": 400,
    "TOO_MANY_STEPS": 400,
    "APPROVAL_REQUIRED": 403,
    "EXEC_NOT_ALLOWED": 403,
    "PATH_NOT_ALLOWED": 403,
    "REMOTE_NOT_ALLOWED": 403,
    "SECRET_NOT_ALLOWED": 403,
    "PLAN_NOT_FOUND": 404,
    "RUN_NOT_FOUND": 404,
    "TARGET_NOT_FOUND": 404,
    "FILE_EXISTS": 409,
    "PLAN_LOCKED": 409,
    "PLAN_NOT_EXECUTED": 409,
    "LIMIT_REACHED": 429,
    "EXECUTION_FAILED": 500,
    "TARGET_UNREACHABLE": 502,
}

_MAX_PROBLEMS = 20


class AgentError(WorkbenchError):
    """An error with a stable code, by which an agent can decide what to do."""

    def __init__(self, code: str, message: str, hint: str | None = None, causes: Sequence[Problem] = ()) -> None:
        super().__init__(message, hint)
        self.code = code
        self.causes = causes


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise AgentError("FILE_EXISTS", f"{display_path(path)} exists, and is never replaced", "Choose another name.")


def problem_text(problem: Problem) -> str:
    code = f" [{problem.code}]" if problem.code and problem.severity == "warning" else ""
    return f"{problem}{code}" + (f" ({problem.hint})" if problem.hint else "")


def error_json(error: WorkbenchError, masker: Masker) -> JsonObject:
    found = [masked_problem(problem, masker) for problem in error.problems if problem.severity == "error"]
    first, *more = (
        replace(item, position=None) if item.position and not item.position.file else item for item in found
    )
    if isinstance(error, AgentError):
        code, more = error.code, [masked_problem(problem, masker) for problem in error.causes]
    else:
        code = "TARGET_UNREACHABLE" if error.exit_code is ExitCode.UNREACHABLE else "INVALID_INPUT"
    details = {
        "hint": first.hint,
        "problems": [problem_text(problem) for problem in more[:_MAX_PROBLEMS]],
        "stderr": masker.value(list(getattr(error, "stderr", ()))),
    }
    return {"code": code, "status": STATUSES[code], "message": str(first)} | {
        key: value for key, value in details.items() if value
    }
