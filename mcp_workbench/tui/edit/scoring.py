"""Scoring a suite by mutation, as the Edit view asks for it and tells of it."""

from collections.abc import Callable
from pathlib import Path

from mcp_workbench.core.errors import InvalidFileError, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import plural
from mcp_workbench.mutation.model import MutateOptions, MutationReport
from mcp_workbench.mutation.mutator import Mutator
from mcp_workbench.mutation.report import progress_text
from mcp_workbench.tui.base import BaseApp
from mcp_workbench.tui.dialogs.basic import ConfirmDialog

_EXPLANATION = (
    "This changes the server's answers, one at a time, and shows each change that no check notices.\n\n"
    "The suite runs several times, sometimes with a wrong value and without its clean-up, "
    "so use data that you can lose. A deep score also swallows each write, to see whether a later step misses it."
)
_SCORE, _DEEP = "Score", "Score deeply"


async def ask_how_to_score(app: BaseApp, path: Path, on_progress: Callable[[MutationReport], None]) -> Mutator | None:
    workspace = app.workspace
    name = "every collection" if path == workspace.folder else display_path(path)
    choice = await app.ask(ConfirmDialog(f"Score {name}", _EXPLANATION, _SCORE, _DEEP, "Cancel"))
    if choice not in (_SCORE, _DEEP):
        return None
    options = workspace.options_in_place(path, None).with_servers(trace=False)
    return Mutator([path], options, MutateOptions(deep=choice == _DEEP, replays=True), workspace.masker, on_progress)


def progress_of(report: MutationReport) -> JsonObject:
    return {"message": progress_text(report)}


def refusal(error: InvalidFileError) -> WorkbenchError:
    """The reason comes last, after the failures, and a notice has room for one of those."""
    return WorkbenchError(error.problems[-1].message, str(error.problems[0]) if error.problems[1:] else None)


def outcome_words(report: MutationReport) -> str:
    if report.interrupted:
        return "The scoring was stopped"
    words = f"Score {report.score:g}: the suite caught {report.caught:,} of {plural(report.judged, 'change')}."
    return words + " ◇ marks the others." * bool(report.survivors)
