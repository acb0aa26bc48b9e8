"""What failed when each file last ran, for `--last-failed`."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.folders import changing_stored, data_folder, read_stored
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object
from mcp_workbench.engine.results import Cause, RunResult, Status, StepResult

WHOLE_FILE = ""
"""Stands among the names for a failure that is no one test's. No test can have this name."""


def _store() -> Path:
    return data_folder() / "last-failed.json"


def _failures_in(stored: JsonObject) -> dict[str, set[str]]:
    return {file: set(map(str, as_list(names))) for file, names in as_object(stored.get("files")).items()}


def recall_failures() -> dict[str, set[str]]:
    """The names of the tests that failed, by the real path of their file."""
    return _failures_in(read_stored(_store()))


def remember_failures(runs: Sequence[RunResult]) -> None:
    """A failure is forgotten only once its test has run again. A store that cannot be written stops nothing."""
    by_file: dict[str, list[RunResult]] = defaultdict(list)
    for run in runs:
        by_file[os.path.realpath(run.file)].append(run)

    def updated(known: dict[str, set[str]]) -> dict[str, set[str]]:
        known = known | {file: _still_failing(known.get(file, set()), own) for file, own in by_file.items()}
        return {file: names for file, names in known.items() if names and os.path.isfile(file)}

    with contextlib.suppress(WorkbenchError):
        if updated(known := recall_failures()) != known:
            with changing_stored(_store()) as stored:
                stored["files"] = {file: sorted(names) for file, names in updated(_failures_in(stored)).items()}


def _still_failing(before: set[str], runs: Sequence[RunResult]) -> set[str]:
    tests = [test for run in runs for test in run.tests]
    judged = {test.name for test in tests if not (test.status is Status.SKIPPED and test.is_aftermath)}
    names = before - judged
    if all(map(_was_whole, runs)):  # What has been renamed or removed goes too.
        names = set()
    if any(run.errors or any(isinstance(item, StepResult) and item.fails_run for item in run.outcomes) for run in runs):
        names.add(WHOLE_FILE)
    return names | {test.name for test in tests if test.went_wrong}


def _was_whole(run: RunResult) -> bool:
    is_cut_short = any(test.status is Status.SKIPPED and test.is_aftermath for test in run.tests)
    has_gaps = run.tests_left_out or any(step.cause is Cause.NOT_SELECTED and not run.tests for step in run.steps)
    return not (run.errors or run.interrupted or is_cut_short or has_gaps)
