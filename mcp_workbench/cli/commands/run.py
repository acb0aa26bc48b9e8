"""`workbench run`"""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_problem, report_error, wants_screen
from mcp_workbench.cli.publish import publish
from mcp_workbench.cli.report_folder import ReportingCommand, refusal, withdraw_reports
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode, WorkbenchError, has_errors
from mcp_workbench.engine.options import CoverageOptions, RunOptions, SnapshotOptions, SuiteOptions, TestOptions
from mcp_workbench.engine.results import Report
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.suite import Suite
from mcp_workbench.reports.console import ConsoleReporter, Verbosity

if TYPE_CHECKING:
    from mcp_workbench.engine.watch import WaitingServers


def _coverage_options(flags: dict[str, Any]) -> CoverageOptions:
    minimums = [flags[name] for name in ("min_coverage", "min_succeeded", "min_checked")]
    return CoverageOptions(flags["coverage"] or any(minimum is not None for minimum in minimums), *minimums)


class _RunCommand(ReportingCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """In `--shuffle tests/`, what follows is no seed."""
        args = list(args)
        for index, word in enumerate(args[: args.index("--") if "--" in args else None]):
            if word == "--shuffle" and not re.fullmatch("[0-9]+", "".join(args[index + 1 : index + 2])):
                args[index] = f"--shuffle={int.from_bytes(os.urandom(4)) % 1_000_000}"
        return super().parse_args(ctx, args)


@click.command("run", cls=_RunCommand)
@options.paths_argument
@options.headless_option
@options.quiet_option("Print only failures and the summary.")
@options.verbose_option("Also print arguments, passed checks, captures and logs.")
@click.option("-r", "--show-responses", is_flag=True, help="Also print each step's output.")
@options.output_option("json", "junit")
@options.variable_options
@options.data_option
@options.server_option
@options.selection_options
@click.option("--mock", is_flag=True, help="Replace the default server with the mock of each file's recording.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Run up to N files, rows or isolated tests at once. Default: 1.",
)
@click.option("--shard", type=options.ShardType(), metavar="I/N", help="Run the I-th of N shares of the tests.")
@click.option("--last-failed", is_flag=True, help="Run only what failed last time; everything, if nothing did.")
@click.option("--repeat", type=click.IntRange(1, 10_000), default=1, metavar="N", help="Run everything N times.")
@click.option("--shuffle", type=click.IntRange(0), metavar="[SEED]", help="Run files and tests in random order.")
@click.option(
    "--retries",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="Run a failing test again up to N times. One that then passes is named as flaky.",
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first failure.")
@options.safe_option
@click.option("--strict", is_flag=True, help="Fail on warnings, such as a check that cannot fail.")
@options.host_option("Warn of results that this host, or 'all', cuts, hides or refuses.")
@click.option("--coverage", is_flag=True, help="Report which tools, parameters, prompts and resources were used.")
@click.option(
    "--min-coverage", type=options.percent, metavar="PERCENT", help="Fail below this coverage. Implies --coverage."
)
@click.option(
    "--min-succeeded", type=options.percent, metavar="PERCENT", help="Fail if fewer of the tools ever succeeded."
)
@click.option(
    "--min-checked", type=options.percent, metavar="PERCENT", help="Fail if fewer of the tools had a success checked."
)
@click.option("--dry-run", is_flag=True, help="Print the plan and start nothing.")
@click.option("--snapshot", "snapshot_all", is_flag=True, help="Compare every call's output with its baseline.")
@click.option("-u", "--update-snapshots", is_flag=True, help="Write the baselines instead of comparing with them.")
@click.option("--prune-snapshots", is_flag=True, help="Drop the baselines that belong to no step.")
@options.report_dir_option("RUN_ID.json, junit.xml and report.html")
@click.option("--no-report", is_flag=True, help="Keep nothing in the history.")
@click.option("--watch", is_flag=True, help="Run again whenever a collection or a server's source changes.")
@options.repeatable(
    "--watch-path",
    "watch_paths",
    type=click.Path(exists=True, path_type=Path),
    metavar="DIR",
    help="Watch this instead of the server's folder. Implies --watch.",
)
@options.adjustment_options
@options.protocols_option
@options.timeout_option
@options.trace_option
def command(paths: Sequence[Path], output: str, report_dir: Path | None, no_report: bool, **flags: Any) -> ExitCode:
    """Run collections: files, or folders searched recursively.

    On a terminal this opens the run view, unless --headless is given.
    """
    verbosity = Verbosity(output == "text", flags["quiet"], flags["verbose"], flags["show_responses"])

    try:
        run_options = _run_options(flags)
    except WorkbenchError as error:
        report_error(error)
        return publish(refusal(list(error.problems)), output, report_dir, keep=not no_report)

    def prepare(waiting: "WaitingServers | None" = None) -> tuple[Suite, Callable[[Report], ExitCode]]:
        """One run, and what is to be done with its report."""
        if watch_paths is not None:
            withdraw_reports(report_dir)
        if flags["shuffle"] is not None:  # At once, since a run that hangs prints no summary.
            err.print(Styled(f"Shuffled with seed {flags['shuffle']}.", "dim"))
        started = time.perf_counter()
        console = ConsoleReporter(out, err, masker, verbosity)

        def conclude(report: Report) -> ExitCode:
            console.summarise(report, time.perf_counter() - started)
            return publish(report, output, report_dir, keep=not no_report)

        return Suite(paths, run_options, console, masker, waiting), conclude

    watch_paths = flags["watch_paths"] if flags["watch"] or flags["watch_paths"] else None
    if flags["dry_run"]:
        return _dry_run(Suite(paths, run_options, lambda event: None, masker), output, report_dir)
    if output == "text" and not flags["headless"] and wants_screen():
        from mcp_workbench.cli.screen import run_on_screen

        report = run_on_screen(paths, run_options, watch_paths, verbosity, keep=not no_report)
        return publish(report, output, report_dir, keep=False)
    if watch_paths is not None:
        from mcp_workbench.cli.watch import Watch

        watch = Watch(paths, run_options, watch_paths, report_dir)
        return run_interruptibly(watch.keep_running(prepare), watch.stop)
    suite, conclude = prepare()
    return conclude(run_interruptibly(suite.execute(), suite.stop))


def _run_options(flags: dict[str, Any]) -> RunOptions:
    # A lone revision is an ordinary pin, which holds for a single run too.
    flags["protocol"] = flags["protocols"][0] if len(flags["protocols"]) == 1 else None
    shared = options.SharedFlags.take(flags)
    if flags["mock"] and (flags["server"] or shared.command_line):
        raise WorkbenchError("--mock and another server both replace the file's", "Give only one of them.")
    return (
        replace(
            shared.run_options(),
            selection=options.selection(flags),
            snapshots=SnapshotOptions(flags["snapshot_all"], flags["update_snapshots"], prune=flags["prune_snapshots"]),
            coverage=_coverage_options(flags),
            tests=TestOptions(
                **{name: flags[name] for name in ("retries", "shuffle", "repeat", "last_failed")},
                remember_failures=True,
            ),
            suite=SuiteOptions(**{name: flags[name] for name in ("data", "protocols", "jobs", "shard", "mock")}),
        )
        .with_servers(replacement=shared.replacement_server(flags["server"]))
        .with_policy(**{name: flags[name] for name in ("fail_fast", "safe", "strict")})
        .with_policy(hosts=options.chosen_hosts(flags["hosts"]))
    )


def _dry_run(suite: Suite, output: str, report_dir: Path | None) -> ExitCode:
    from mcp_workbench.reports.plan import Plan

    report = Report()
    for run in suite.plan():
        result = run.rehearse() if isinstance(run, Run) else run
        report.runs.append(result)
        for problem in result.problems:
            print_problem(problem)
        if isinstance(run, Run) and output == "text" and not has_errors(result.problems):
            out.print_lines([*Plan(run, masker).lines(), []])
    if output == "text":
        out.print("Dry run: nothing was started.")
    return publish(report, output, report_dir, keep=False)
