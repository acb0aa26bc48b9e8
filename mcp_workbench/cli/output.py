"""The process's two output streams and its one masker."""

import os
import sys
from itertools import takewhile

from mcp_workbench.core.drawing.problems import problem_lines, quoted_lines
from mcp_workbench.core.drawing.terminal import Terminal
from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import Json, JsonObject, inert_json
from mcp_workbench.core.secrets import Masker, masked_problem

out = Terminal(sys.stdout)
err = Terminal(sys.stderr)
masker = Masker()


def wants_screen() -> bool:
    """Whether a person is there to use a full-screen interface."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    # Textual draws on standard error.
    return out.is_interactive and err.is_interactive and sys.stdin.isatty() and not in_ci


def print_document(text: str) -> None:
    """For machines: always UTF-8, whatever the locale."""
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            raise WorkbenchError(f"cannot write the output: {error.strerror}") from None


def print_json(value: Json) -> None:
    print_document(inert_json(value) + "\n")


def print_verdict(code: ExitCode, details: JsonObject) -> None:
    """Every command that passes or fails starts its JSON with the same three keys."""
    print_json({"format": STORED_FORMAT, "status": code.status, "exit_code": int(code), **details})


def print_problem(problem: Problem, terminal: Terminal = err) -> None:
    terminal.print_lines(problem_lines(masked_problem(problem, masker)))


def warn(message: str, hint: str | None = None) -> None:
    print_problem(Problem(message, hint, severity="warning"))


def explained(error: Exception) -> WorkbenchError:
    """Any error, as one that tells the user what to do."""
    if isinstance(error, WorkbenchError):
        return error
    if isinstance(error, FileNotFoundError):
        try:
            os.getcwd()
        except FileNotFoundError:
            return WorkbenchError("the current folder no longer exists", "Change to one that does, and try again.")
    if isinstance(error, OSError):
        try:
            sys.stdout.flush()
            os.write(sys.stdout.fileno(), b"")
        except OSError as refusal:  # Such as Click's help, on a full disk.
            return WorkbenchError(f"cannot write the output: {refusal.strerror}")
    hint = "This is a fault in MCP Workbench. Run the command with --debug, and report what it prints."
    return WorkbenchError(f"unexpected {type(error).__name__}: {error}", hint)


def report_error(error: Exception) -> ExitCode:
    if "--debug" in takewhile(lambda word: word != "--", sys.argv):  # After --, it is the server's flag.
        import traceback

        err.print(masker.text("".join(traceback.format_exception(error))))
    error = explained(error)
    for problem in error.problems:
        print_problem(problem)
    err.print_lines(quoted_lines("stderr", masker.value(getattr(error, "stderr", []))))
    return error.exit_code
