"""`workbench inspect`"""

from typing import Any

import click

from mcp_workbench.authoring.overview import overview_lines
from mcp_workbench.cli import options
from mcp_workbench.cli.output import masker, out, print_json, warn
from mcp_workbench.cli.probing import catalog_of


@click.command("inspect", cls=options.TrailingCommand)
@click.argument("target", required=False)
@click.option("-v", "--verbose", is_flag=True, help="Also print the raw schemas.")
@options.output_option("json")
@options.target_options
def command(target: str | None, verbose: bool, output: str, **flags: Any) -> None:
    """Show TARGET's tools, prompts, resources and templates, each with a step ready to paste."""
    catalog = catalog_of(target, options.SharedFlags.take(flags)).masked(masker)
    if output == "json":
        print_json(catalog.as_json())
        return
    out.print_lines(overview_lines(catalog, min(out.width, 120), schemas=verbose))
    for problem in catalog.list_problems:
        if problem.list == "server":
            warn(problem.message)
