"""`workbench mutate`"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import with_frames_printed
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_problem, print_verdict
from mcp_workbench.cli.report_folder import PAGE, ReportingCommand
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.files import write_atomically
from mcp_workbench.mutation.model import MutateOptions
from mcp_workbench.mutation.mutator import Mutator
from mcp_workbench.mutation.report import html_report, mutation_json, progress_text, report_lines


@click.command("mutate", cls=ReportingCommand)
@options.paths_argument
@click.option("--min-score", type=options.percent, metavar="N", help="Exit with 1 below this score, from 0 to 100.")
@click.option("--fix", is_flag=True, help="Add the missing checks to the files.")
@click.option("--deep", is_flag=True, help="Also run tests again with one write swallowed.")
@options.quiet_option("Print only the score.")
@options.output_option("json")
@options.report_dir_option("report.html")
@options.variable_options
@options.data_option
@options.server_option
@options.selection_options
@options.safe_option
@options.adjustment_options
@options.protocol_option
@options.timeout_option
@options.trace_option
def command(paths: Sequence[Path], output: str, report_dir: Path | None, **flags: Any) -> ExitCode:
    """Score a passing suite: change the server's answers, and see whether it notices.

    Prints each change that went unnoticed, with the check that would catch it. The suite runs at least twice.
    """
    shared = options.SharedFlags.take(flags)
    run_options = (
        replace(with_frames_printed(shared.run_options()), selection=options.selection(flags))
        .with_servers(replacement=shared.replacement_server(flags["server"]))
        .with_policy(safe=flags["safe"])
        .with_suite(data=flags["data"])
    )
    asked = MutateOptions(flags["deep"], flags["fix"], flags["min_score"])
    mutator = Mutator(paths, run_options, asked, masker, lambda report: err.status(progress_text(report)))
    try:
        report = run_interruptibly(mutator.execute(), mutator.stop)
    finally:
        err.status("")
    if report_dir:
        write_atomically(report_dir / PAGE, html_report(report))
    for warning in report.warnings:
        print_problem(warning)
    if output == "json":
        print_verdict(report.exit_code, mutation_json(report))
    else:
        out.print_lines(report_lines(report, quiet=flags["quiet"], may_fix=not asked.fix))
    return report.exit_code
