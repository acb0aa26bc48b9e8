"""`workbench load`"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import with_frames_printed
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_json, print_problem, report_error, wants_screen
from mcp_workbench.cli.report_folder import PAGE, ReportingCommand
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.jsonvalue import inert_json
from mcp_workbench.load import text
from mcp_workbench.load.outcome import Outcome
from mcp_workbench.load.plan import Schedule, Script, read_script
from mcp_workbench.load.runner import LoadTest
from mcp_workbench.load.thresholds import Threshold, parse_threshold

_DEFAULT_DURATION = 10.0
_USERS_FOR_A_RATE = 10
_MAX_ROWS = 40


@click.command("load", cls=ReportingCommand)
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--vus",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help=f"Virtual users, each with its own connection. Default: 1, or {_USERS_FOR_A_RATE} with --rate.",
)
@click.option("--duration", type=options.DurationType(), help="How long to start iterations. Default: 10s.")
@click.option("--iterations", type=click.IntRange(1), metavar="N", help="How often to play the file, over all users.")
@click.option("--ramp-up", type=options.DurationType(), help="Add the users, or raise the rate, evenly over this time.")
@click.option("--rate", type=float, metavar="N", help="Start N iterations a second, however slow the server is.")
@click.option(
    "--grace",
    type=options.DurationType(),
    default="30s",
    help="How long iterations may go on after --duration. Default: 30s.",
)
@options.repeatable(
    "--threshold",
    "thresholds",
    metavar="LIMIT",
    help="Fail unless this holds: 'p95<500ms', 'error_rate<1%', 'STEP.p99<1s'.",
)
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Spread the users over N cores. Default: 1.",
)
@options.allow_remote_option
@options.headless_option
@options.quiet_option("Print only the summary.")
@options.output_option("json")
@options.report_dir_option("RUN_ID.json and report.html")
@options.variable_options
@options.data_option
@options.server_option
@options.selection_options
@options.safe_option
@options.adjustment_options
@options.protocol_option
@options.timeout_option
@options.trace_option
def command(file: Path, output: str, report_dir: Path | None, thresholds: Sequence[str], **flags: Any) -> ExitCode:
    """Run a collection as a load test, checks included.

    Each virtual user plays the whole file again and again; one play is an iteration. The test fails if a threshold
    is missed, or if no call passes.
    """
    schedule = _schedule(flags)
    shared = options.SharedFlags.take(flags)
    if shared.trace and schedule.processes > 1:
        raise WorkbenchError("--trace shows the frames of one process", "Leave out --processes.")
    run_options = (
        replace(with_frames_printed(shared.run_options()), selection=options.selection(flags))
        .with_servers(replacement=shared.replacement_server(flags["server"]))
        .with_policy(safe=flags["safe"])
        .with_suite(data=flags["data"])
    )
    script = read_script(file, run_options, masker, allow_remote=flags["allow_remote"])
    steps = script.steps()
    limits = [parse_threshold(threshold, steps) for threshold in thresholds]
    for warning in script.warnings:
        print_problem(warning)
    if output == "text":
        out.print(Styled(Outcome(script, schedule).title, "bold"), Styled(f" · {text.schedule_text(schedule)}", "dim"))
    if flags["quiet"]:
        outcome = _execute(LoadTest(script, schedule, limits))
    elif output == "text" and not (flags["headless"] or shared.trace) and wants_screen():
        outcome = _execute_live(script, schedule, limits)
    else:
        outcome = _execute(LoadTest(script, schedule, limits, _ProgressLines(schedule).show))
    return _publish(outcome, output, report_dir)


def _schedule(flags: dict[str, Any]) -> Schedule:
    rate, processes, ramp_up = flags["rate"], flags["processes"], flags["ramp_up"] or 0.0
    if rate is not None and not (math.isfinite(rate) and 0.001 <= rate <= 1e6):
        raise WorkbenchError(f"--rate {rate:g} is out of range", "Give iterations a second, from 0.001 to 1000000.")
    vus = flags["vus"] or max(_USERS_FOR_A_RATE if rate else 1, processes)
    if processes > vus:
        hint = f"Each process needs a user: give --vus {processes} or more, or fewer --processes."
        raise WorkbenchError(f"--processes {processes} is more than --vus {vus}", hint)
    duration = flags["duration"] or (None if flags["iterations"] else _DEFAULT_DURATION + ramp_up)
    if duration and ramp_up > duration:
        raise WorkbenchError("--ramp-up is longer than --duration", "The duration includes the ramp-up: lengthen it.")
    return Schedule(vus, duration, flags["iterations"], ramp_up, rate, flags["grace"], processes)


def _execute(test: LoadTest) -> Outcome:
    return run_interruptibly(test.execute(), test.stop)


def _execute_live(script: Script, schedule: Schedule, thresholds: Sequence[Threshold]) -> Outcome:
    from mcp_workbench.load.live import LiveView

    view = LiveView()
    test = LoadTest(script, schedule, thresholds, view.show, apart=True)
    try:
        view.show(test.outcome)
        return _execute(test)
    finally:
        view.close()


class _ProgressLines:
    """About twenty for a test of known length, and otherwise ever fewer."""

    def __init__(self, schedule: Schedule) -> None:
        self._duration = schedule.duration
        self._last = 0

    def show(self, outcome: Outcome) -> None:
        interval = min(max(round((self._duration or self._last * 2) / 20), 1), 30)
        # Not before every process that is still at work has told of that time.
        totals = outcome.totals
        told = [effort.elapsed for effort in totals.efforts.values() if effort.elapsed > totals.elapsed - 1]
        if min(told, default=0) >= self._last + interval:
            err.print_lines([text.progress_line(outcome, self._last)])
            self._last = int(totals.elapsed)


def _publish(outcome: Outcome, output: str, report_dir: Path | None) -> ExitCode:
    if output == "json":
        print_json(outcome.as_json())
    elif outcome.totals.elapsed:
        out.print_lines(text.summary_lines(outcome, out.width, _MAX_ROWS))
    for warning in outcome.warnings():
        print_problem(warning)
    if outcome.error:
        report_error(outcome.error)
    if report_dir:
        from mcp_workbench.load.html import load_report

        try:
            write_atomically(report_dir / f"{outcome.run_id}.json", inert_json(outcome.as_json()) + "\n")
            write_atomically(report_dir / PAGE, load_report(outcome))
        except WorkbenchError as error:
            return max(outcome.exit_code, report_error(error))
        err.print(Styled(f"Report: {display_path(report_dir / PAGE)}", "dim"))
    return outcome.exit_code
