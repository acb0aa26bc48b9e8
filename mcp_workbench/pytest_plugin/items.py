"""What the pytest plugin makes of a file. It is imported only when there is one."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from mcp_workbench import api
from mcp_workbench.client.sharing import SharedConnections
from mcp_workbench.collection.assignments import parse_variables
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Collection, Isolation
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Line, plain_text
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.cases import Case, all_cases
from mcp_workbench.engine.results import Report, RunResult, Status, StepResult
from mcp_workbench.pytest_plugin.sections import WARNINGS_SECTION
from mcp_workbench.pytest_plugin.stepwise import StepwiseRun
from mcp_workbench.reports import cases, details


def _flags(config: pytest.Config) -> api.Options:
    flags = config.option
    try:
        variables = parse_variables(flags.workbench_var)
    except WorkbenchError as error:
        pytest.exit(f"--workbench-var: {error.message}. {error.hint}", pytest.ExitCode.USAGE_ERROR)
    return api.Options(
        server=flags.workbench_server,
        variables=variables,
        environment=flags.workbench_environment,
        env_file=flags.workbench_env_file,
        hosts=flags.workbench_host,
        strict=flags.workbench_strict,
        update_snapshots=flags.workbench_update_snapshots,
    )


class _Session:
    """The event loop on which servers outlast an item, and those of them that `isolation: suite` shares."""

    def __init__(self) -> None:
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.masker = Masker()
        self.shared = SharedConnections(self.masker)

    @classmethod
    def of(cls, config: pytest.Config) -> "_Session":
        if _SESSION not in config.stash:
            config.stash[_SESSION] = session = cls()
            config.add_cleanup(session.close)
        return config.stash[_SESSION]

    def close(self) -> None:
        with self.runner:
            self.runner.run(self.shared.close())


_SESSION = pytest.StashKey[_Session]()


class CollectionFile(pytest.File):
    collection: Collection | None = None
    last_item: "_Item | None" = None
    """It carries the warnings that belong to no test."""
    _run: StepwiseRun | None = None

    def collect(self) -> Iterator[pytest.Item]:
        """A file of steps is one item, because later steps use what earlier ones did. So is a broken file."""
        loaded = load(self.path)
        self.collection = collection = loaded.collection
        self._problems = loaded.problems
        self.add_marker("workbench")
        try:
            self._options = api.run_options(_flags(self.config))
        except WorkbenchError:  # The one item reports it.
            collection = None
        if collection is None or has_errors(loaded.problems) or not collection.tests:
            yield FileItem.from_parent(self, name=self.path.name.rpartition(".mcp.")[0])
            return
        for case in all_cases(collection, self._options.inputs):
            item = CaseItem.from_parent(self, name=case.name)
            item.case = case
            item.extra_keyword_matches.update(collection.tags_of(case.test))
            yield item

    def stepwise(self) -> StepwiseRun:
        if self._run is None:
            assert self.collection is not None
            session = _Session.of(self.config)
            options = self._options.with_selection(
                tests={item.name for item in self.session.items if item.parent is self}
            )
            if self.collection.isolation is Isolation.SUITE:
                options = options.with_servers(shared=session.shared, hears_shared=True)
            self._run = StepwiseRun(self.collection, options, session.masker)
            self._run.result.problems += self._problems
        return self._run

    def teardown(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            result = _Session.of(self.config).runner.run(run.finish())
            if self.last_item:
                self.last_item.note_warnings("teardown", map(api.warning_report, Report([result]).all_warnings()))
            # If nothing ran, each item has said why.
            if result.tests and (lines := _failures_outside_tests(result)):
                pytest.fail(plain_text(lines), pytrace=False)


def _problem_lines(result: RunResult) -> list[Line]:
    return [line for problem in result.errors for line in problem_lines(problem)]


def _failures_outside_tests(result: RunResult) -> list[Line]:
    steps = (item for item in result.outcomes if isinstance(item, StepResult))
    return _problem_lines(result) + [
        line for step in steps for line in (cases.step_line(step), *details.failure_lines(step))
    ]


def without_extended(items: list[pytest.Item]) -> list[pytest.Item]:
    """A file that others extend is not run by itself."""
    files = {item.parent for item in items if isinstance(item.parent, CollectionFile)}
    bases = [base for file in files if file.collection for base in file.collection.lineage()[1:]]
    extended = {base.path.resolve() for base in bases if base.path}
    return [item for item in items if not (item.parent in files and item.path.resolve() in extended)]


class _Item(pytest.Item):
    def note_warnings(self, when: str, warnings: Iterable[api.WarningReport]) -> None:
        """In sections of the report, which reach the summary from pytest-xdist's workers too."""
        for warning in warnings:
            self.add_report_section(when, WARNINGS_SECTION, str(warning))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        """Never with a traceback, which `--showlocals` would fill with secrets."""
        return str(excinfo.value) if excinfo.type is pytest.fail.Exception else excinfo.exconly()


class FileItem(_Item):
    def runtest(self) -> None:
        report = api.run(self.path, **_flags(self.config))
        self.note_warnings("call", report.warnings)
        if not report.passed:
            pytest.fail(report.text, pytrace=False)
        self.add_report_section("call", "workbench", report.text)
        if all(step.status == "skipped" for step in report.steps):
            pytest.skip("every step was skipped")

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.path.name


class CaseItem(_Item):
    case: Case

    def runtest(self) -> None:
        assert isinstance(self.parent, CollectionFile)
        session, run = _Session.of(self.config), self.parent.stepwise()
        self.parent.last_item = self
        test = session.runner.run(run.run_test(self.name))
        if test is None:
            pytest.fail(plain_text(_problem_lines(run.result)), pytrace=False)
        self.note_warnings("call", (api.warning_report(found) for step in test.steps for found in step.warnings))
        if test.went_wrong:
            lines = plain_text(cases.case_failure_lines(test, run.result))
            pytest.fail(f"{test.message}\n\n{lines}", pytrace=False)
        if test.failed_as_expected:
            pytest.xfail(test.expected_failure or "")
        if test.status is Status.SKIPPED:
            raise pytest.skip.Exception(test.message or "", _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (self.case.test.origin.line or 1) - 1, self.name
