"""Errors that say where, what and how to fix it, and the exit codes that they lead to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from mcp_workbench.core.codes import ErrorCode, WarningCode


class ExitCode(IntEnum):
    """How a command ended, as the number that the process exits with."""

    PASSED = 0
    FAILED = 1
    INVALID = 2
    UNREACHABLE = 3
    INTERRUPTED = 130

    @property
    def status(self) -> str:
        """The code as the `status` of a JSON document."""
        return {0: "passed", 1: "failed"}.get(self, "error")


@dataclass(frozen=True, slots=True)
class Position:
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1
    source_line: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class Problem:
    """An error or a warning: where, what, and how to fix it. Code tells kinds apart by `code`, never by words."""

    message: str
    hint: str | None = None
    position: Position | None = None
    severity: Literal["error", "warning"] = "error"
    code: ErrorCode | WarningCode | None = None

    @classmethod
    def warning(cls, code: WarningCode, message: str, hint: str | None, position: Position | None = None) -> "Problem":
        return cls(message, hint, position, "warning", code)

    def __str__(self) -> str:
        return f"{self.position}: {self.message}" if self.position else self.message


class WorkbenchError(Exception):
    """A failure that the user can act on. It is shown without a traceback."""

    exit_code = ExitCode.INVALID

    def __init__(self, message: str, hint: str | None = None, position: Position | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.position = position

    @property
    def problems(self) -> Sequence[Problem]:
        return [Problem(self.message, self.hint, self.position)]


class InvalidFileError(WorkbenchError):
    """Everything that is wrong with one file."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        first = next(problem for problem in problems if problem.severity == "error")
        super().__init__(first.message, first.hint, first.position)
        self._problems = problems

    @property
    def problems(self) -> Sequence[Problem]:
        return self._problems


def has_errors(problems: Sequence[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def in_file_order(problems: Sequence[Problem]) -> list[Problem]:
    """Sorted by position, without the repeats that an alias or a fragment used twice produces."""

    def place(problem: Problem) -> tuple[str, int, int]:
        at = problem.position
        return (at.file, at.line, at.column) if at else ("", 0, 0)

    return sorted(dict.fromkeys(problems), key=place)
