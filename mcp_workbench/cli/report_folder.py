"""The folder of `--report-dir`. However a command ends, its reports there never show an earlier run's verdict."""

import contextlib
import os
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli.options import TrailingCommand
from mcp_workbench.cli.output import explained, masker
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.engine.results import Report, RunResult

JUNIT, PAGE = "junit.xml", "report.html"

_UNFINISHED = Problem("the run did not finish", "It is still going, or it was ended before it could write its report.")


class ReportingCommand(TrailingCommand):
    """A command with `--report-dir`. It withdraws the old reports before anything can go wrong, even its usage."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        folder = None if ctx.resilient_parsing else self._report_dir(args)
        withdraw_reports(folder, self.name)
        try:
            rest = super().parse_args(ctx, args)
        except click.ClickException as error:
            self._write_failure(folder, [Problem(error.format_message())])
            raise
        ctx.params["report_dir"] = folder
        return rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            self._write_failure(ctx.params["report_dir"], list(explained(error).problems))
            raise

    def _report_dir(self, args: list[str]) -> Path | None:
        """Read from a command line that may be wrong in other ways."""
        lenient = click.Context(
            self, resilient_parsing=True, ignore_unknown_options=True, help_option_names=["-h", "--help"]
        )
        given, _, order = self.make_parser(lenient).parse_args(list(args))
        if not isinstance(given.get("report_dir"), str) or self.get_help_option(lenient) in order:
            return None
        folder = Path(given["report_dir"])
        with contextlib.suppress(OSError):  # The current folder may go, or be gone.
            return folder.absolute()
        return folder

    def _write_failure(self, folder: Path | None, problems: list[Problem]) -> None:
        if folder:
            for name in _reports_of(self.name):
                _replace(folder / name, refusal(problems, self.name))


def refusal(problems: list[Problem], command: str | None = "run") -> Report:
    """The report of a command that ran nothing."""
    result = RunResult(f"workbench {command}", "command line", problems=problems)
    result.mask(masker)
    return Report([result])


def withdraw_reports(folder: Path | None, command: str | None = "run") -> None:
    """Until the new reports are written, the old ones say that the run did not finish."""
    if folder:
        for name in _reports_of(command):
            if os.path.isfile(folder / name):
                _replace(folder / name, refusal([_UNFINISHED], command))


def _reports_of(command: str | None) -> tuple[str, ...]:
    return (JUNIT, PAGE) if command == "run" else (PAGE,)


def _replace(path: Path, report: Report) -> None:
    from mcp_workbench.reports.html import html_report
    from mcp_workbench.reports.junit import junit_xml

    try:
        write_atomically(path, junit_xml(report) if path.name == JUNIT else html_report(report))
    except WorkbenchError:  # On a full disk, or in a read-only folder, the file can still be emptied.
        with contextlib.suppress(OSError):
            os.truncate(path, 0)
