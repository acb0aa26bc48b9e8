"""Several files run as one command. A bad file does not stop the others."""

import os
from collections.abc import Sequence
from pathlib import Path

from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.loader import load
from mcp_workbench.core.errors import ExitCode, Problem, has_errors, in_file_order
from mcp_workbench.core.files import display_path
from mcp_workbench.core.secrets import Masker, secrets_in_pairs
from mcp_workbench.core.text import listing
from mcp_workbench.engine.events import Listener, RunFinished, RunStarted
from mcp_workbench.engine.lint import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Report, RunResult
from mcp_workbench.engine.runner import Run


class Suite:
    def __init__(self, paths: Sequence[Path], options: RunOptions, listener: Listener, masker: Masker) -> None:
        self.report = Report()
        self._paths, self._options, self._listener, self._masker = paths, options, listener, masker
        self._running: set[Run] = set()
        self._stopped = False
        masker.add(list(secrets_in_pairs(options.environ)))

    def stop(self) -> None:
        self._stopped = True
        for run in self._running:
            run.stop()

    def plan(self) -> list[Run | RunResult]:
        """A run for each file that can be read, and a finished result for each that cannot."""
        files = find_collections(self._paths)
        if not files:
            where = listing(map(display_path, self._paths))
            hint = (
                "A collection is a .yaml or .yml file with 'steps'. 'workbench inspect TARGET' prints steps to paste."
            )
            return [self._refusal(where, [Problem(f"no collections in {where}", hint)])]
        planned = [self._plan_file(file) for file in files]
        runs = [run for run in planned if isinstance(run, Run)]
        if runs and all(run.chosen == set() and run.collection.steps for run in runs):
            tags = sorted({tag for run in runs for tag in _tags(run)})
            hint = (
                "Check -k, --tags and --skip-tags. "
                f"{f'The tags are: {listing(tags)}.' if tags else 'No step has tags.'}"
            )
            refusal = self._refusal(listing(map(display_path, self._paths)), [Problem("no step is selected", hint)])
            return [*(result for result in planned if isinstance(result, RunResult)), refusal]
        # A file with nothing selected need not even have its variables.
        return [run for run in planned if not (isinstance(run, Run) and run.chosen == set() and run.collection.steps)]

    def _plan_file(self, path: Path) -> Run | RunResult:
        loaded = load(path, self._options.unsaved.get(Path(os.path.abspath(path))))
        if loaded.collection is None:
            return self._refusal(display_path(path), loaded.problems)
        if has_errors(loaded.problems):
            problems = in_file_order([*loaded.problems, *lint(loaded.collection, self._options, for_run=True)])
            return self._refusal(loaded.collection.file, problems, loaded.collection.name)
        return Run(loaded.collection, self._options, self._listener, self._masker)

    def _refusal(self, file: str, problems: Sequence[Problem], name: str | None = None) -> RunResult:
        result = RunResult(name or file, file, problems=list(problems))
        result.mask(self._masker)
        return result

    async def execute(self) -> Report:
        known_secrets = []
        for run in self.plan():
            if (self._stopped and self.report.runs) or (
                self._options.fail_fast and self.report.exit_code is not ExitCode.PASSED
            ):
                break
            self.report.runs.append(await self._execute(run))
            known_secrets.append(len(self._masker))
        for result, known in zip(self.report.runs, known_secrets, strict=True):
            if known != len(self._masker):
                result.mask(self._masker)
        if self._stopped and self.report.runs:
            self.report.runs[-1].interrupted = True
        return self.report

    async def _execute(self, run: Run | RunResult) -> RunResult:
        if isinstance(run, RunResult):
            self._listener(RunStarted(run))
            self._listener(RunFinished(run))
            return run
        self._running.add(run)
        if self._stopped:
            run.stop()
        try:
            return await run.execute()
        finally:
            self._running.discard(run)


def _tags(run: Run) -> set[str]:
    return {*run.collection.tags, *(tag for _, step in run.collection.walk() for tag in step.tags)}
