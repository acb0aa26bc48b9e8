"""`workbench probe`"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcp_workbench.authoring.probe.model import ProbeOptions, ProbeReport
from mcp_workbench.authoring.probe.prober import Probe
from mcp_workbench.authoring.probe.writing import findings_collection, probe_json, progress_text, report_lines
from mcp_workbench.authoring.promoting import written_server
from mcp_workbench.cli import options
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_json, print_problem, warn
from mcp_workbench.cli.probing import frame_printer
from mcp_workbench.collection.model import Collection
from mcp_workbench.collection.templates import escape, has_template
from mcp_workbench.connections.tap import Tap
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.text import listing
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.runner import TemporaryFolder, opening_scope
from mcp_workbench.engine.servers import effective_servers, settle_server

_DEFAULTS = ProbeOptions()


@click.command("probe", cls=options.TrailingCommand)
@click.argument("target", required=False, shell_complete=options.complete_target)
@click.option("--allow", multiple=True, metavar="TOOL", help="Also call this tool, which is not marked read-only.")
@click.option("--tool", "only", multiple=True, metavar="TOOL", help="Probe only this tool. May be repeated.")
@options.allow_remote_option
@click.option("--seed", type=int, default=_DEFAULTS.seed, show_default=True, help="Decides the random arguments.")
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=_DEFAULTS.max_calls,
    show_default=True,
    metavar="N",
    help="Stop after this many calls.",
)
@click.option(
    "--max-time",
    type=options.DurationType(),
    default=f"{_DEFAULTS.max_time:g}s",
    show_default=True,
    help="Stop after this long.",
)
@click.option(
    "--out", "file", type=click.Path(path_type=Path, dir_okay=False), help="Write the findings as a collection."
)
@click.option("--force", is_flag=True, help="Replace the --out file if it exists.")
@options.output_option("json")
@options.target_options
def command(target: str | None, file: Path | None, force: bool, output: str, **flags: Any) -> ExitCode:
    """Call a server's tools with valid, boundary and invalid arguments, and report the bugs that show.

    Only tools marked read-only are called, unless --allow names others. A call that is silent for --timeout (5s here)
    counts as a hang. Exits with 1 on a finding.
    """
    shared = options.SharedFlags.take(flags)
    if file and os.path.lexists(file) and not force:
        raise WorkbenchError(f"{display_path(file)} already exists", "Choose another name, or replace it with --force.")
    collection, run_options = shared.required_target(target), RunOptions(**shared.run_options())
    flags |= {key: _names(flags[key]) for key in ("allow", "only")}
    report = _probe(collection, run_options, ProbeOptions(**flags, timeout=shared.timeout or _DEFAULTS.timeout))
    for warning in report.warnings:
        print_problem(warning)
    if output == "json":
        print_json(probe_json(report, masker))
    else:
        out.print_lines(report_lines(report, masker))
    if file and report.findings:
        _write(file, report, collection, run_options)
    elif file:
        err.print(f"There are no findings, so {display_path(file)} was not written.")
    return report.exit_code


def _names(texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _probe(collection: Collection, run_options: RunOptions, probe_options: ProbeOptions) -> ProbeReport:
    spec = next(iter(effective_servers(collection, run_options).values()))
    tap = Tap(masker)
    tap.listeners += filter(None, [frame_printer(run_options.trace)])
    with TemporaryFolder() as temporary:
        settings = settle_server(spec, opening_scope(collection, run_options, masker, temporary), masker)
        probe = Probe(settings, tap, probe_options, lambda report: err.status(progress_text(report)))
        try:
            return run_interruptibly(probe.execute(), probe.stop)
        finally:
            err.status("")


def _write(file: Path, report: ProbeReport, collection: Collection, run_options: RunOptions) -> None:
    spec = next(iter(effective_servers(collection, run_options).values()))
    lasting = {key: value for key, value in spec.overrides.items() if key != "connect_timeout"}
    server = written_server(replace(spec, overrides=lasting), file.absolute().parent)
    chosen = collection.environments.get(run_options.environment or "", {})
    variables = {**collection.vars, **chosen, **escape(run_options.variables)} if has_template(server) else {}
    text, needed = findings_collection(report, server, run_options.environ, masker, variables)
    write_atomically(file, text)
    err.print(f"Wrote {display_path(file)}, which fails until the server is mended: workbench run {display_path(file)}")
    if unset := [variable for variable in needed if variable not in run_options.environ]:
        message = f"no secret was written: the file reads {listing(unset)} from the environment"
        warn(message, "Export it before you run the file.")
