"""`workbench validate`"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.output import masker, out, print_json, print_problem
from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.loader import load
from mcp_workbench.core.errors import ExitCode, WorkbenchError, has_errors
from mcp_workbench.core.files import display_path
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.core.text import listing, plural
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.validation import live_problems, static_problems
from mcp_workbench.reports.json_report import problem_json
from mcp_workbench.reports.terminal import Styled


@click.command("validate", cls=options.TrailingCommand)
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="PATH...")
@click.option("--live", is_flag=True, help="Also check tools and arguments against the server. Nothing is called.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--server", metavar="TARGET", help="Replace the default server.")
@options.output_option("json")
@options.target_options
def command(paths: Sequence[Path], live: bool, strict: bool, server: str | None, output: str, **flags: Any) -> ExitCode:
    """Report every problem in collections, as FILE:LINE:COLUMN. No server starts without --live."""
    shared = options.SharedFlags.take(flags)
    run_options = replace(RunOptions(**shared.run_options()), server=shared.replacement_server(server))
    files = find_collections(paths)
    if not files:
        raise WorkbenchError(
            f"no collections in {listing(map(display_path, paths))}",
            "A collection is a .yaml or .yml file with 'steps'.",
        )
    code = ExitCode.PASSED
    found = []
    for file in files:
        loaded = load(file)
        problems = static_problems(loaded, run_options, masker)
        if live and loaded.collection and not has_errors(problems):
            from mcp_workbench.cli.interrupts import run_interruptibly
            from mcp_workbench.cli.probing import frame_printer

            more, unreachable = run_interruptibly(
                live_problems(loaded.collection, run_options, masker, frame_printer(shared.trace))
            )
            problems += more
            code = max(code, ExitCode.UNREACHABLE if unreachable else code)
        if has_errors(problems) or (strict and problems):
            code = max(code, ExitCode.INVALID)
        found += [masked_problem(problem, masker) for problem in problems]
    errors = sum(problem.severity == "error" for problem in found)
    if output == "json":
        print_json(
            {
                "valid": code is ExitCode.PASSED,
                "files": [display_path(file) for file in files],
                "problems": [problem_json(item) for item in found],
            }
        )
        return code
    for problem in found:
        print_problem(problem, out)
        out.print()
    counts = [plural(count, noun) for count, noun in ((errors, "error"), (len(found) - errors, "warning")) if count]
    verdict = Styled("VALID", "bold green") if code is ExitCode.PASSED else Styled("INVALID", "bold red")
    out.print(verdict, f"  {', '.join(counts) or 'no problems'} in {plural(len(files), 'file')}")
    return code
