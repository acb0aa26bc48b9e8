"""Where a finished run's report goes: standard output, the history, a folder, GitHub Actions."""

import os
import re
from pathlib import Path

from mcp_workbench.cli.output import err, out, print_document, print_json, report_error, warn
from mcp_workbench.cli.report_folder import JUNIT, PAGE
from mcp_workbench.core.drawing.terminal import in_github_actions
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.jsonvalue import JsonObject, inert_json
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.history import remember
from mcp_workbench.reports.json_report import report_json


def publish(report: Report, output: str, report_dir: Path | None, *, keep: bool) -> ExitCode:
    """The report's exit code, or a higher one if it could not be written."""
    document = report_json(report) if keep or report_dir or output == "json" else {}
    junit = ""
    if report_dir or output == "junit":
        from mcp_workbench.reports.junit import junit_xml

        junit = junit_xml(report)
    code = report.exit_code
    if report_dir:  # First, since a slow reader of the output could hold it up for good.
        code = max(code, _write_folder(report_dir, report, document, junit))
    try:
        _print(output, document, junit)
    except WorkbenchError as error:
        code = max(code, report_error(error))
    if in_github_actions():
        _tell_github(report, output)
    if keep:
        try:
            remember(document)
        except WorkbenchError as error:
            warn(f"this run is not in the history: {error.message}", "--no-report turns the history off.")
    return code


def _write_folder(folder: Path, report: Report, document: JsonObject, junit: str) -> ExitCode:
    from mcp_workbench.reports.html import html_report

    try:
        write_atomically(folder / f"{report.runs[0].run_id}.json", inert_json(document) + "\n")
        write_atomically(folder / JUNIT, junit)
        write_atomically(folder / PAGE, html_report(report))
    except WorkbenchError as error:
        return report_error(error)
    return ExitCode.PASSED


def _print(output: str, document: JsonObject, junit: str) -> None:
    """GitHub obeys `##[…]` and `::…` in a log. The escapes hide them from it, and change nothing for a parser."""
    if output == "junit":
        print_document(re.sub(r"(?m)^(\s*)::", r"\1&#58;:", junit.replace("##[", "#&#35;[")))
    elif output == "json" and in_github_actions():
        print_document(inert_json(document).replace("##[", "#\\u0023[") + "\n")
    elif output == "json":
        print_json(document)


def _tell_github(report: Report, output: str) -> None:
    from mcp_workbench.reports.github import annotations, job_summary

    # The runner reads both streams, so a document on standard output stays pure.
    (out if output == "text" else err).print_commands(annotations(report, Path(os.environ.get("GITHUB_WORKSPACE", ""))))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(job_summary(report))
        except OSError as error:
            warn(f"the job summary was not written: {error.strerror}", "Check GITHUB_STEP_SUMMARY.")
