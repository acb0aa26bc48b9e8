"""Several files, data rows and revisions run as one command. A bad file does not stop the others."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.sharing import SharedConnections
from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.loader import Loaded, load
from mcp_workbench.collection.model import Collection, Isolation
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError, has_errors
from mcp_workbench.core.files import display_path, read_text, similar_file
from mcp_workbench.core.secrets import Masker, masked_problem, secrets_in_pairs
from mcp_workbench.core.text import listing, nearest, plural
from mcp_workbench.engine.assertions.baseline_file import BaselineFile
from mcp_workbench.engine.cases import all_cases, chosen_steps, shuffled
from mcp_workbench.engine.events import Listener, RunEvent, RunFinished, RunStarted
from mcp_workbench.engine.execution.against_mock import against_mock
from mcp_workbench.engine.lint.given_values import unused_inputs
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.observers.coverage import measure
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.planning import dealing
from mcp_workbench.engine.planning.last_failed import remember_failures
from mcp_workbench.engine.results import Report, RunResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.validation import static_problems

if TYPE_CHECKING:
    from mcp_workbench.engine.planning.early_starts import EarlyStarts
_TRACE_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def read_suite(paths: Sequence[Path], options: RunOptions) -> tuple[dict[Path, Loaded], list[Problem]]:
    """The files to run, and the warnings that belong to no one of them."""
    data = options.suite.data and os.path.abspath(options.suite.data)
    warnings: list[Problem] = []

    def read(path: Path) -> str:
        if not (path.suffix or path.exists()):  # Other commands take a server here.
            hint = "Name a collection, or a folder of them. For a server, 'workbench learn TARGET' writes one."
            raise WorkbenchError(f"{display_path(path)} does not exist", similar_file(path) or hint)
        return options.suite.unsaved[path] if path in options.suite.unsaved else read_text(path)

    files = {
        file: load(file, read=read)
        for file in find_collections(paths, warn=warnings.append)
        if os.path.abspath(file) != data
    }
    collections = [loaded.collection for loaded in files.values() if loaded.collection]
    server_file = options.servers.replacement.home if options.servers.replacement else None
    if server_file and (picked := options.inputs.environment) in server_file.environments:
        for collection in collections:  # It is enough that the server's file has the environment.
            collection.environments = {picked or "": {}} | collection.environments
    if all(map(_readable, files.values())):  # A broken file may use any name.
        warnings += unused_inputs(options.inputs.variables, [*collections, *filter(None, [server_file])])
    return files, warnings


def allowed_by_none(problems: Sequence[Problem], files: Mapping[Path, Loaded]) -> list[Problem]:
    """What belongs to no one file may be allowed by any."""
    for loaded in files.values():
        problems = without_allowed(problems, loaded.collection) if loaded.collection else problems
    return list(problems)


def rows_by_file(
    files: Mapping[Path, Loaded], options: RunOptions, masker: Masker
) -> tuple[dict[Path, list[RunOptions]], list[Problem]]:
    """For each file, the options of each data row, or just `options`; and the warnings about the data."""
    readable = [loaded.collection for loaded in files.values() if loaded.collection]
    if options.suite.data is None or not readable:
        return {file: [options] for file in files}, []
    from mcp_workbench.engine.rows import DataRows

    data = DataRows(readable, options, masker)
    rows = {file: data.options_for(item.collection) if item.collection else [options] for file, item in files.items()}
    return rows, data.warnings


class Suite:
    """What one `workbench run` does: it plans a `Run` for each file, row and revision, and executes them."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: RunOptions,
        listener: Listener,
        masker: Masker,
        early: "EarlyStarts | None" = None,
    ) -> None:
        """A watch gives the `early` with which it has servers waiting between its runs."""
        self.report = Report(seed=options.tests.shuffle)
        self._paths, self._options, self._masker = paths, options, masker
        self._listeners = [listener]
        self._running: set[Run] = set()
        self._catalogs: list[Catalog] = []
        self._baselines: list[BaselineFile] = []
        self._slots = asyncio.Semaphore(options.suite.jobs)
        """A run takes one, and its isolated tests any that are left."""
        self._shared = SharedConnections(masker)
        self._early = early
        self._stopped = False
        self._has_failed = False
        masker.add(list(secrets_in_pairs(options.inputs.environ)))

    def stop(self) -> None:
        self._stopped = True
        if self._early:
            self._early.stop()
        for run in self._running:
            run.stop()

    def _emit(self, event: RunEvent) -> None:
        for listener in self._listeners:
            listener(event)

    def plan(self) -> list[Run | RunResult]:
        """A run for each file, row and revision, and a finished result for each file that cannot run."""
        options, where = self._options, listing(map(display_path, self._paths))
        files, warnings = read_suite(self._paths, options)
        if not files:
            hint = "A collection is a .yaml or .yml file with 'tests' or 'steps'. 'workbench learn TARGET' writes one."
            return [self._refusal(where, [*warnings, Problem(f"no collections in {where}", hint)])]
        try:
            rows, about_data = rows_by_file(files, options, self._masker)
        except WorkbenchError as error:
            return [self._refusal(display_path(options.suite.data or Path()), error.problems)]
        warnings += about_data
        warnings += unknown_tags([loaded.collection for loaded in files.values() if loaded.collection], options)
        if has_errors(warnings):
            return [self._refusal(where, warnings)]
        shares = dealing.selected({file: dealing.Share(_readable(item), rows[file]) for file, item in files.items()})
        readable = {file: collection for file, loaded in files.items() if (collection := _readable(loaded))}
        is_empty = bool(readable) and readable.keys().isdisjoint(shares)
        if shard := options.suite.shard:
            unit = "test" if any(share.has_tests for share in shares.values()) else "file"
            shares, dealt = dealing.of_shard(shares, *shard)
            if not shares and not is_empty:
                message = f"shard {shard[0]} of {shard[1]} gets none of {plural(dealt, unit)}"
                return [self._refusal(where, [Problem.warning(WarningCode.EMPTY_SHARD, message, "Use fewer shards.")])]
        try:
            shares = self._failed_last(shares) if options.tests.last_failed else shares
        except WorkbenchError as error:
            return [self._refusal(where, error.problems)]
        planned = self._plan_repeats(shares, files)
        if is_empty:
            return [*planned, self._refusal(where, [nothing_selected(list(readable.values()))])]
        if hosts := options.policy.hosts:
            self.report.notes.append(f"Results were held against {', '.join(host.name for host in hosts)}.")
        self.report.tests_left_out = sum(
            len(all_cases(collection, options.inputs)) for file, collection in readable.items() if file not in shares
        )
        first = planned[0] if isinstance(planned[0], RunResult) else planned[0].result
        first.problems += [masked_problem(warning, self._masker) for warning in allowed_by_none(warnings, files)]
        return planned

    def _failed_last(self, shares: dealing.Shares) -> dealing.Shares:
        if failed := dealing.failed_last(shares):
            return failed
        self.report.notes.append("Nothing here failed last time, so --last-failed ran everything.")
        return shares

    def _plan_repeats(self, shares: dealing.Shares, files: Mapping[Path, Loaded]) -> list[Run | RunResult]:
        """A file that cannot run says so once."""
        wanted, planned = self._options.tests, []
        for repetition in range(1, wanted.repeat + 1):
            for file in shuffled(list(shares), replace(wanted, repetition=repetition), lambda file: file.name):
                rows, collection = shares[file].rows, shares[file].collection
                if wanted.repeat > 1 and collection and not _cannot_start(collection, rows[0]):
                    rows = [_as_variant(row, f"repeat {repetition}").with_tests(repetition=repetition) for row in rows]
                elif repetition > 1:
                    continue
                planned += self._plan_file(file, files[file], rows)
        return planned

    def _plan_file(self, path: Path, loaded: Loaded, rows: Sequence[RunOptions]) -> list[Run | RunResult]:
        collection = loaded.collection
        if collection is None:
            return [self._refusal(display_path(path), loaded.problems)]
        if has_errors(loaded.problems):
            problems = static_problems(loaded, rows[0], self._masker, for_run=True)
            return [self._refusal(collection.file, problems, collection.name)]
        try:
            rows = [against_mock(collection, row) if row.suite.mock else row for row in rows]
        except WorkbenchError as error:
            return [self._refusal(collection.file, error.problems, collection.name)]
        variants = [variant for row in rows for variant in _per_revision(row)]
        if len(variants) > 1 and all(_cannot_start(collection, row) for row in rows):
            variants = [replace(rows[0], variant=None)]  # A fault of the file is told once, not once for each row.
        baselines = BaselineFile(collection.path, len(variants), are_all_runs=self._runs_all_of(collection))
        self._baselines.append(baselines)
        variants = [self._with_isolation(collection, variant) for variant in variants]
        runs = [Run(collection, variant, self._emit, self._masker, self._slots, baselines) for variant in variants]
        for run in runs:
            run.result.problems += loaded.problems
        return [*runs]

    def _runs_all_of(self, collection: Collection) -> bool:
        """Whether nothing is left out, and no other variables could give its loops other items."""
        options = self._options
        is_part = options.suite.shard or options.tests.last_failed or not options.selection.is_everything
        return not (is_part or options.inputs.variables or collection.environments)

    def _with_isolation(self, collection: Collection, options: RunOptions) -> RunOptions:
        is_shared = collection.isolation is Isolation.SUITE and options.servers.shared is None
        return options.with_servers(shared=self._shared, hears_shared=True) if is_shared else options

    def _refusal(self, file: str, problems: Sequence[Problem], name: str | None = None) -> RunResult:
        result = RunResult(name or file, file, problems=list(problems))
        result.mask(self._masker)
        return result

    async def execute(self, planned: Sequence[Run | RunResult] | None = None) -> Report:
        """`planned` is what `plan` gave, for a caller that has asked already."""
        options = self._options
        tracer = None
        if any(map(options.inputs.environ.get, _TRACE_ENDPOINTS)):
            from mcp_workbench.engine.observers.tracing import start_tracing

            tracer = start_tracing(options.inputs.environ, self._masker, self.report)
            self._listeners += [tracer] if tracer else []
        planned = self.plan() if planned is None else planned
        await self._expect([run for run in planned if isinstance(run, Run)])
        waiting = iter(planned)
        known_secrets: list[tuple[RunResult, int]] = []

        async def work() -> None:
            for run in waiting:
                if (self._stopped and self.report.runs) or (options.policy.fail_fast and self._has_failed):
                    break
                async with self._slots:
                    result = await self._execute(run)
                self._has_failed = self._has_failed or result.exit_code is not ExitCode.PASSED
                known_secrets.append((result, len(self._masker)))

        workers = [asyncio.create_task(work()) for _ in range(min(options.suite.jobs, len(planned)))]
        try:
            await asyncio.gather(*workers)
        finally:  # After a fault in one, the others must still close their servers.
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            await asyncio.gather(self._shared.close(), *([self._early.close()] if self._early else []))
        self._save_baselines()
        for result, known in known_secrets:
            if known != len(self._masker):
                result.mask(self._masker)
        if self._stopped and not any(run.interrupted for run in self.report.runs):
            self.report.runs[-1].interrupted = True
        if options.tests.remember_failures:
            remember_failures(self.report.runs)
        if options.coverage.measure:
            self.report.coverage = measure(self.report.runs, options.coverage, self._masker)
        if tracer:
            await asyncio.to_thread(tracer.export)
        return self.report

    async def _expect(self, runs: Sequence[Run]) -> None:
        """Have servers started early, if some come after others."""
        if self._options.suite.jobs > 1 or self._stopped:  # Jobs overlap their starts anyway.
            early, self._early = self._early, None
            if early:
                early.expect(())
                await early.close()
            return
        has_isolated_tests = any(run.collection.isolation is Isolation.TEST and run.cases[1:] for run in runs)
        if self._early is None and (len(runs) > 1 or has_isolated_tests):
            from mcp_workbench.engine.planning.early_starts import EarlyStarts

            self._early = EarlyStarts(self._masker)
        if self._early:
            self._early.expect(turn for run in runs for turn in run.foresight.turns())

    def _save_baselines(self) -> None:
        """Of the files whose last run never came."""
        for baselines in self._baselines:
            try:
                baselines.save(self._masker)
            except WorkbenchError as error:
                refusal = self._refusal(display_path(baselines.path or Path()), error.problems)
                self.report.runs.append(refusal)
                self._emit(RunStarted(refusal))
                self._emit(RunFinished(refusal))

    async def _execute(self, run: Run | RunResult) -> RunResult:
        """Runs start in the plan's order, and enter the report as they start."""
        if isinstance(run, RunResult):
            self.report.runs.append(run)
            self._emit(RunStarted(run))
            self._emit(RunFinished(run))
            return run
        self.report.runs.append(run.result)
        self._running.add(run)
        if self._stopped:
            run.stop()
        try:
            return await run.execute(early=self._early)
        finally:
            self._running.discard(run)
            self._share_catalogs(run.result)

    def _share_catalogs(self, result: RunResult) -> None:
        """A thousand data rows need not hold a thousand copies."""
        for listed in result.listed.values():
            self._catalogs += [listed.catalog] * (listed.catalog not in self._catalogs)
            listed.catalog = self._catalogs[self._catalogs.index(listed.catalog)]


def _readable(loaded: Loaded) -> Collection | None:
    return None if has_errors(loaded.problems) else loaded.collection


def _cannot_start(collection: Collection, options: RunOptions) -> bool:
    return has_errors(lint(collection, options, for_run=True, chosen=chosen_steps(collection, options)))


def _per_revision(options: RunOptions) -> Iterator[RunOptions]:
    revisions = list(dict.fromkeys(options.suite.protocols))
    if len(revisions) < 2:
        yield options.with_servers(protocol=revisions[0]) if revisions else options
        return
    for revision in revisions:
        yield _as_variant(options.with_servers(protocol=revision), revision)


def _as_variant(options: RunOptions, label: str) -> RunOptions:
    return replace(options, variant=" · ".join(filter(None, (options.variant, label))))


def _tags(collections: Sequence[Collection]) -> list[str]:
    steps = [step for collection in collections for _, step in collection.walk()]
    of_tests = {tag for collection in collections for test in collection.tests for tag in test.tags}
    included = [file for collection in collections for file in collection.included()]
    return sorted(
        of_tests
        | {tag for item in (*collections, *included) for tag in item.tags}
        | {tag for step in steps for tag in step.tags}
    )


def unknown_tags(collections: Sequence[Collection], options: RunOptions) -> Iterator[Problem]:
    """A slip in --skip-tags would run the very steps that were to be left out, so it stops the run."""
    selection = options.selection
    tags = _tags(collections) if selection.tags or selection.skip_tags else []
    for tag in sorted({*selection.tags, *selection.skip_tags} - set(tags)):
        if meant := nearest(tag, set(tags) - selection.tags - selection.skip_tags):
            message, hint = f"no step has the tag '{tag}'", f"Did you mean '{meant}'?"
            is_fatal = tag in selection.skip_tags
            yield Problem(message, hint) if is_fatal else Problem.warning(WarningCode.UNKNOWN_TAG, message, hint)


def nothing_selected(collections: Sequence[Collection]) -> Problem:
    tags = _tags(collections)
    names = [test.name for collection in collections for test in collection.tests]
    unit = "test" if names else "step"
    known = f"The tags are: {listing(tags)}." if tags else f"No {unit} has tags."
    known += f" -k looks at the tests' names: {listing(map(repr, names), 5)}." if names else ""
    return Problem(f"no {unit} is selected", f"Check -k, --tags and --skip-tags. {known}")
