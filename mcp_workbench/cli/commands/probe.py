"""`workbench probe`"""

from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import default_server_settings, tracing_tap
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_json, print_problem
from mcp_workbench.cli.writing import refuse_standard_output, require_new, warn_if_unset
from mcp_workbench.collection.model import Collection
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.shell import quoted
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server
from mcp_workbench.probe.model import ProbeOptions, ProbeReport
from mcp_workbench.probe.prober import Probe
from mcp_workbench.probe.report import findings_collection, probe_json, progress_text, report_lines

_DEFAULTS = ProbeOptions()


@click.command("probe", cls=options.TrailingCommand)
@options.target_argument
@options.repeatable("--allow", metavar="TOOL", help="Also call this tool, which is not marked read-only.")
@options.repeatable("--tool", "only", metavar="TOOL", help="Probe only this tool.")
@options.allow_remote_option
@options.seed_option("arguments", _DEFAULTS.seed)
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=_DEFAULTS.max_calls,
    metavar="N",
    help=f"Stop after this many calls. Default: {_DEFAULTS.max_calls}.",
)
@click.option(
    "--max-time",
    type=options.DurationType(),
    default=f"{_DEFAULTS.max_time:g}s",
    help=f"Stop after this long. Default: {_DEFAULTS.max_time:g}s.",
)
@options.host_option("Warn of results that this host, or 'all', cuts, hides or refuses.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.out_option("Write the findings as a collection.", callback=refuse_standard_output)
@options.force_option("Replace the --out file if it exists.")
@options.output_option("json")
@options.target_options
def command(target: str | None, out_file: Path | None, force: bool, output: str, **flags: Any) -> ExitCode:
    """Call TARGET's tools with valid, boundary and invalid arguments, and report the bugs that show.

    It also overlaps calls, cancels them, makes the mistakes that models make, and warns of damaged content.

    Only tools marked read-only are called, unless --allow names others. A call that is silent for --timeout (5s here)
    counts as a hang. Exits with 1 on a finding.
    """
    shared = options.SharedFlags.take(flags)
    if out_file:
        require_new(out_file, force=force)
    collection, run_options = shared.required_target(target), shared.run_options()
    flags |= {key: options.names_in(flags[key]) for key in ("allow", "only")}
    flags["hosts"] = options.chosen_hosts(flags["hosts"])
    report = _probe(collection, run_options, ProbeOptions(**flags, timeout=shared.timeout or _DEFAULTS.timeout))
    for warning in report.warnings:
        print_problem(warning)
    if output == "json":
        print_json(probe_json(report, masker))
    else:
        out.print_lines(report_lines(report, masker))
    if out_file and report.findings:
        _write(out_file, report, collection, run_options)
    elif out_file:
        err.print(f"There are no findings, so {display_path(out_file)} was not written.")
    return report.exit_code


def _probe(collection: Collection, run_options: RunOptions, probe_options: ProbeOptions) -> ProbeReport:
    tap = tracing_tap(run_options.servers.trace)
    with default_server_settings(collection, run_options) as settings:
        probe = Probe(settings, tap, probe_options, lambda report: err.status(progress_text(report)))
        try:
            return run_interruptibly(probe.execute(), probe.stop)
        finally:
            err.status("")


def _write(file: Path, report: ProbeReport, collection: Collection, run_options: RunOptions) -> None:
    spec = default_server(collection, run_options.servers)
    text, needed = findings_collection(report, file, spec, collection, run_options, masker)
    write_atomically(file, text)
    name = display_path(file)
    err.print(f"Wrote {name}, which fails until the server is mended: workbench run {quoted(name)}")
    warn_if_unset(needed, run_options.inputs.environ)
