"""`workbench validate`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.output import masker, out, print_problem, print_verdict
from mcp_workbench.contract.files import stand_ins
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode, WorkbenchError, has_errors
from mcp_workbench.core.files import display_path
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.core.text import listing, plural
from mcp_workbench.engine.suite import allowed_by_none, read_suite, rows_by_file
from mcp_workbench.engine.validation import live_problems, static_problems_of_rows
from mcp_workbench.reports.json_report import problem_json
from mcp_workbench.servers.targets import contract_target


@click.command("validate", cls=options.TrailingCommand)
@options.paths_argument
@click.option("--live", is_flag=True, help="Also check tools and arguments against the server. Nothing is called.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.server_or_contract_option
@options.output_option("json")
@options.data_option
@options.target_options
def command(paths: Sequence[Path], live: bool, strict: bool, server: str | None, output: str, **flags: Any) -> ExitCode:
    """Report every problem in collections, as FILE:LINE:COLUMN. No server starts without --live."""
    shared = options.SharedFlags.take(flags)
    contract = server if server and contract_target(server) else None
    replacement = None if contract else shared.replacement_server(server)
    run_options = shared.run_options().with_servers(replacement=replacement).with_suite(data=flags["data"])
    files, warnings = read_suite(paths, run_options)
    if not files:
        raise WorkbenchError(
            f"no collections in {listing(map(display_path, paths))}",
            "A collection is a .yaml or .yml file with 'steps'.",
        )
    code = ExitCode.PASSED
    try:
        rows, found = rows_by_file(files, run_options, masker)
    except WorkbenchError as error:  # Without their rows, the collections would be blamed for what they lack.
        rows, found = {}, list(error.problems)
    found = allowed_by_none([*warnings, *found], files)
    for file, (first, *more_rows) in rows.items():
        loaded = files[file]
        problems = static_problems_of_rows(loaded, rows[file], masker)
        if (live or contract) and loaded.collection and not has_errors(problems):
            from mcp_workbench.cli.connecting import frame_printer
            from mcp_workbench.cli.interrupts import run_interruptibly

            stored = stand_ins(contract, list(loaded.collection.servers)) if contract else {}
            more, unreachable = run_interruptibly(
                live_problems(loaded.collection, first, masker, frame_printer(shared.trace), more_rows, stored)
            )
            problems += more
            code = max(code, ExitCode.UNREACHABLE if unreachable else code)
        found += problems
    found = [masked_problem(problem, masker) for problem in found]
    if has_errors(found) or (strict and found):
        code = max(code, ExitCode.INVALID)
    errors = sum(problem.severity == "error" for problem in found)
    if output == "json":
        print_verdict(code, {"files": list(map(display_path, files)), "problems": list(map(problem_json, found))})
        return code
    for problem in found:
        print_problem(problem, out)
        out.print()
    counts = [plural(count, noun) for count, noun in ((errors, "error"), (len(found) - errors, "warning")) if count]
    verdict = Styled("VALID", "bold green") if code is ExitCode.PASSED else Styled("INVALID", "bold red")
    out.print(verdict, f"  {', '.join(counts) or 'no problems'} in {plural(len(files), 'file')}")
    return code
