"""The public Python interface. Import its names from `mcp_workbench`."""

import asyncio
import io
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias, TypedDict, Unpack

from mcp_workbench.collection.format.server_keys import PROTOCOLS
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Terminal
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.files import environ_with
from mcp_workbench.core.jsonvalue import parse_json, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import safe
from mcp_workbench.engine import results
from mcp_workbench.engine.options import (
    Inputs,
    Policy,
    RunOptions,
    ServerOptions,
    SnapshotOptions,
    SuiteOptions,
    TestOptions,
)
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.suite import Suite
from mcp_workbench.hosts.model import Host
from mcp_workbench.reports.console import ConsoleReporter, Verbosity
from mcp_workbench.reports.json_report import report_json
from mcp_workbench.servers.targets import target_collection

Status: TypeAlias = Literal["passed", "failed", "error", "skipped"]
PathName: TypeAlias = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Each means what the flag of that name means to `workbench run`."""

    server: str | None
    variables: Mapping[str, Any]
    environment: str | None
    env_file: PathName | None
    data: PathName | None
    tags: Sequence[str]
    skip_tags: Sequence[str]
    patterns: Sequence[str]
    """As for `-k`."""
    protocol: str | None
    timeout: float | None
    """In seconds."""
    jobs: int
    repeat: int
    retries: int
    shuffle: int | None
    """The seed."""
    fail_fast: bool
    safe: bool
    strict: bool
    update_snapshots: bool
    hosts: Sequence[PathName] | PathName
    """As for `--host`: names, `all`, or files."""


@dataclass(frozen=True)
class WarningReport:
    """One warning. Its `code` is stable, and docs/warnings.md lists them all."""

    code: str
    message: str
    hint: str | None
    file: str | None
    line: int | None
    column: int | None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}: " if self.file else ""
        return safe(f"{place}{self.message} [{self.code}]" + (f"\n  hint: {self.hint}" if self.hint else ""))


@dataclass(frozen=True)
class StepReport:
    id: str | None
    name: str
    file: str
    line: int | None
    status: Status
    handled: bool
    """It went wrong, but was rescued or ignored."""
    message: str | None
    duration_ms: float
    output: Any = field(repr=False)
    captures: Mapping[str, Any] = field(repr=False)
    warnings: Sequence[WarningReport] = field(default=(), repr=False)


@dataclass(frozen=True)
class TestReport:
    __test__: ClassVar[bool] = False  # Not one of pytest's.

    name: str
    file: str
    line: int | None
    status: Status
    message: str | None
    flaky: bool
    """It failed, and passed on a retry."""
    failed_as_expected: bool
    duration_ms: float
    steps: Sequence[StepReport] = field(repr=False)


@dataclass(frozen=True)
class Report:
    """True when the run passed. Secrets are masked throughout."""

    status: Status
    exit_code: int
    steps: Sequence[StepReport] = field(repr=False)
    text: str = field(repr=False)
    """What `workbench run --headless` prints."""
    json: Mapping[str, Any] = field(repr=False)
    """What `workbench run -o json` prints."""
    tests: Sequence[TestReport] = field(default=(), repr=False)
    warnings: Sequence[WarningReport] = field(default=(), repr=False)
    """Those of the command, the files and the steps, each once."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.passed


def run(path: PathName, *more_paths: PathName, **options: Unpack[Options]) -> Report:
    """Run collections: files, or folders searched recursively. It prints nothing and keeps no history.

    A failed step, an invalid file and a server that does not start are all told in the report, and never raised.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise RuntimeError("an event loop is running here: use 'await mcp_workbench.run_async(...)'")
    return asyncio.run(run_async(path, *more_paths, **options))


async def run_async(path: PathName, *more_paths: PathName, **options: Unpack[Options]) -> Report:
    """`run`, for asyncio. Cancelling it still runs the tear-down and stops the servers."""
    masker, text, started = Masker(), io.StringIO(), time.perf_counter()
    terminal = Terminal(text)
    console = ConsoleReporter(terminal, terminal, masker, Verbosity())
    try:
        suite = Suite([Path(name) for name in (path, *more_paths)], run_options(options), console, masker)
    except WorkbenchError as error:
        refused = results.RunResult("mcp_workbench.run", "options", problems=list(error.problems))
        refused.mask(masker)
        report = results.Report([refused])
        terminal.print_lines([line for problem in refused.problems for line in problem_lines(problem)])
    else:
        running = asyncio.create_task(suite.execute())
        try:
            report = await asyncio.shield(running)
        except asyncio.CancelledError:
            suite.stop()
            await running
            raise
    console.summarise(report, time.perf_counter() - started)
    steps = tuple(map(_step_report, report.steps))
    tests = tuple(map(_test_report, report.tests))
    warnings = tuple(map(warning_report, report.all_warnings()))
    document = report_json(report)
    return Report(report.status.value, int(report.exit_code), steps, text.getvalue(), document, tests, warnings)


def run_options(options: Options) -> RunOptions:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown option '{min(unknown)}'; the options are {', '.join(Options.__annotations__)}")
    protocol, timeout, jobs = options.get("protocol"), options.get("timeout"), options.get("jobs", 1)
    if protocol not in (None, *PROTOCOLS):
        raise ValueError(f"protocol must be one of {', '.join(PROTOCOLS)}")
    if jobs < 1 or (timeout is not None and timeout <= 0):
        raise ValueError("jobs and timeout must be more than zero")
    tests = TestOptions(options.get("retries", 0), options.get("shuffle"), options.get("repeat", 1))
    if tests.repeat < 1 or tests.retries < 0:
        raise ValueError("repeat must be more than zero, and retries cannot be less")
    server, env_file, data = options.get("server"), options.get("env_file"), options.get("data")
    return RunOptions(
        Inputs(
            parse_json(to_json(dict(options.get("variables", {})))),
            options.get("environment"),
            environ_with([Path(env_file)] if env_file else []),
        ),
        ServerOptions(
            next(iter(target_collection(server).servers.values())) if server else None,
            {"connect_timeout": f"{timeout:f}s"} if timeout else {},
            protocol,
        ),
        Selection(
            _names(options.get("tags", ())),
            _names(options.get("skip_tags", ())),
            sorted(_names(options.get("patterns", ()))),
        ),
        Policy(
            timeout,
            fail_fast=options.get("fail_fast", False),
            safe=options.get("safe", False),
            strict=options.get("strict", False),
            hosts=_hosts(options.get("hosts", ())),
        ),
        SnapshotOptions(update=options.get("update_snapshots", False)),
        tests=tests,
        suite=SuiteOptions(data=Path(data) if data else None, jobs=jobs),
    )


def _names(names: Sequence[str]) -> frozenset[str]:
    """A type checker takes a lone text for a sequence of letters."""
    return frozenset([names] if isinstance(names, str) else names)


def _hosts(values: Sequence[PathName] | PathName) -> Sequence[Host]:
    words = [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]
    if not words:
        return ()
    from mcp_workbench.hosts.loading import hosts_given

    return hosts_given(words)


def _test_report(test: results.TestResult) -> TestReport:
    return TestReport(
        name=test.name,
        file=test.file,
        line=test.line,
        status=test.status.value,
        message=test.message,
        flaky=test.flaky,
        failed_as_expected=test.failed_as_expected,
        duration_ms=test.duration_ms,
        steps=tuple(map(_step_report, test.steps)),
    )


def _step_report(step: results.StepResult) -> StepReport:
    return StepReport(
        id=step.id,
        name=step.name,
        file=step.file,
        line=step.line,
        status=step.status.value,
        handled=step.handled,
        message=step.message,
        duration_ms=step.timing.duration_ms,
        output=step.reply.output,
        captures=step.captures or {},
        warnings=tuple(map(warning_report, step.all_warnings())),
    )


def warning_report(warning: Problem) -> WarningReport:
    place = (at.file, at.line, at.column) if (at := warning.position) else (None, None, None)
    return WarningReport(str(warning.code), warning.message, warning.hint, *place)
