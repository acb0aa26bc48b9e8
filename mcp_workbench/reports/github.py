"""GitHub Actions: annotations on the lines that failed, and a job summary."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mcp_workbench.core.drawing.markdown import code, fenced, table
from mcp_workbench.core.drawing.problems import code_mark, problem_lines
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.text import clip, one_line, plural, safe
from mcp_workbench.engine.coverage import Coverage
from mcp_workbench.engine.results import Report, RunResult, Status, StepResult, count_statuses
from mcp_workbench.reports import details
from mcp_workbench.reports.cases import full_name
from mcp_workbench.reports.coverage import coverage_lines, tally_text

_MAX_MESSAGE = 4000
_MAX_COVERAGE = 20_000
_MAX_RUNS = 300
_MAX_WARNINGS = 20
_MAX_FAILURES = 50  # With these, a summary stays below the 1 MiB that GitHub takes.
_ICONS = {Status.PASSED: "✅", Status.FAILED: "❌", Status.ERROR: "❌", Status.SKIPPED: "⏭️"}


def annotations(report: Report, workspace: Path) -> str:
    """Workflow commands, a line each. GitHub wants paths from the root of the checkout."""
    lines = dict.fromkeys(line for run in report.runs for line in _annotations(run, workspace))
    lines |= dict.fromkeys(
        _command("warning", _with_hint(warning), title="MCP Workbench") for warning in report.warnings
    )
    return "".join(lines) + (_command("error", report.shortfall, title="Coverage") if report.shortfall else "")


def _annotations(run: RunResult, workspace: Path) -> Iterator[str]:
    def place(file: str, line: int | None) -> dict[str, object]:
        path = Path(os.path.realpath(file))
        root = workspace.resolve()
        return {"file": (path.relative_to(root) if path.is_relative_to(root) else path).as_posix(), "line": line}

    for problem in run.problems:
        at = problem.position
        where = {**place(at.file, at.line), "col": at.column} if at else {}
        text = _with_hint(problem)
        yield _command(problem.severity, text, **where, title=run.collection_name)
    for step in run.failures:
        line = next((check.line for check in step.checks if not check.passed and check.line), step.line)
        text = plain_text(details.failure_lines(step)).removeprefix(f"{step.file}:{line}: ")
        yield _command("error", text, **place(step.file, line), title=one_line(f"{run.title}: {full_name(step, run)}"))
    for warning, step in list(_first_with_each_warning(run.steps).items())[:_MAX_WARNINGS]:
        yield _command(
            "warning",
            _with_hint(warning),
            **place(step.file, warning.position.line if warning.position else step.line),
            col=warning.position and warning.position.column,
            title=one_line(f"{run.title}: {full_name(step, run)}"),
        )


def _with_hint(problem: Problem) -> str:
    return "\n".join(filter(None, (problem.message + plain_text([code_mark(problem)]), problem.hint)))


def _first_with_each_warning(steps: list[StepResult]) -> dict[Problem, StepResult]:
    first: dict[Problem, StepResult] = {}
    for step in steps:
        for warning in step.warnings:
            first.setdefault(warning, step)
    return first


def _command(kind: str, message: str, **properties: object) -> str:
    def escaped(text: str, special: str = "") -> str:
        return re.sub(f"[%\r\n{special}]", lambda match: f"%{ord(match[0]):02X}", safe(text))

    listed = ",".join(f"{name}={escaped(str(value), ':,')}" for name, value in properties.items() if value)
    return f"::{kind} {listed}::{escaped(clip(message, _MAX_MESSAGE))}\n"


def job_summary(report: Report) -> str:
    """Markdown. Whatever a file or a server wrote stands in code, where no markup, link or mention works."""
    totals = details.totals_text(count_statuses(report.outcomes))
    rows = []
    runs = sorted(report.runs, key=lambda run: not run.exit_code)
    for run in runs[:_MAX_RUNS]:
        steps = "could not run" if run.errors and not run.steps else details.totals_text(count_statuses(run.outcomes))
        cells = (_ICONS[run.status], _code(run.title), _code(run.file), steps, format_duration(run.duration_ms / 1000))
        rows.append(cells)
    lines = [f"## {_ICONS[report.status]} MCP Workbench: {totals}", ""]
    lines.append(table(("", "Run", "File", "Tests" if report.tests else "Steps", "Time"), rows, right=[4]))
    lines += _left_out(len(runs) - _MAX_RUNS, "run")
    lines += _coverage_section(report.coverage) if report.coverage else []
    failures = [(run.title, problem_lines(problem)) for run in runs for problem in run.errors]
    failures += [
        (f"{run.title}: {full_name(step, run)}", details.failure_lines(step)) for run in runs for step in run.failures
    ]
    for title, body in failures[:_MAX_FAILURES]:
        text = clip(plain_text(body), _MAX_MESSAGE)
        lines += ["", f"### {_code(title)}", "", fenced(text)]
    lines += _left_out(len(failures) - _MAX_FAILURES, "failure")
    flaky = [f"- {_code(f'{run.title}: {test.name}')}" for run in runs for test in run.tests if test.flaky]
    lines += ["", "### Flaky", "", *flaky[:_MAX_FAILURES], *_left_out(len(flaky) - _MAX_FAILURES, "test")] * bool(flaky)
    return "\n".join([*lines, *_warning_section(report), "", ""])


def _warning_section(report: Report) -> list[str]:
    warned = report.all_warnings()
    items = [f"- {_code(plain_text(details.warning_lines(warning)), 800)}" for warning in warned[:_MAX_WARNINGS]]
    return ["", "### Warnings", "", *items, *_left_out(len(warned) - _MAX_WARNINGS, "warning")] if warned else []


def _coverage_section(coverage: Coverage) -> list[str]:
    lines = [
        "",
        f"### {_ICONS[Status.FAILED] + ' ' if coverage.shortfall else ''}Coverage: {tally_text(coverage.tally())}",
    ]
    text = clip("\n".join(filter(None, (coverage.shortfall, plain_text(coverage_lines(coverage))))), _MAX_COVERAGE)
    return [*lines, "", fenced(text.rstrip())]


def _left_out(count: int, noun: str) -> list[str]:
    return ["", f"… and {plural(count, f'more {noun}')}."] if count > 0 else []


def _code(text: str, limit: int = 200) -> str:
    return code(one_line(text, limit))
