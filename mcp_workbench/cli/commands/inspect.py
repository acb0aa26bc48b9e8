"""`workbench inspect`"""

import contextlib
import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import catalog_of
from mcp_workbench.cli.output import masker, out, warn
from mcp_workbench.cli.writing import STANDARD_OUTPUT, require_new, write_document
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.jsonvalue import inert_json
from mcp_workbench.inspection.documentation import MARK, documentation
from mcp_workbench.inspection.overview import overview_lines

_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".json": "json"}


@click.command("inspect", cls=options.TrailingCommand)
@options.target_argument
@options.verbose_option("Also print the raw schemas.")
@options.output_option("json", "markdown")
@options.out_option("Write here. Default: -, standard output.", default=STANDARD_OUTPUT)
@options.force_option("Replace the --out file even if this command did not write it.")
@options.target_options
def command(target: str | None, verbose: bool, output: str, out_file: Path, force: bool, **flags: Any) -> None:
    """Show TARGET's tools, prompts, resources and templates, each with a step ready to paste.

    With -o markdown it writes documentation to publish.
    """
    if click.get_current_context().get_parameter_source("output") is ParameterSource.DEFAULT:
        output = _BY_SUFFIX.get(out_file.suffix.lower(), output)
    require_new(out_file, force=force or (output == "markdown" and _is_our_page(out_file)))
    catalog = catalog_of(target, options.SharedFlags.take(flags)).masked(masker)
    if output == "json":
        write_document(out_file, inert_json(catalog.as_json()) + "\n")
        return
    if output == "markdown":
        write_document(out_file, documentation(catalog, schemas=verbose))
    else:
        lines = overview_lines(catalog, min(out.width, 120), schemas=verbose)
        if out_file == STANDARD_OUTPUT:
            out.print_lines(lines)
        else:
            write_document(out_file, plain_text(lines) + "\n")
    for problem in catalog.list_problems:
        if problem.list == "server" or output == "markdown":
            warn(problem.message)


def _is_our_page(file: Path) -> bool:
    with contextlib.suppress(WorkbenchError):
        return os.path.isfile(file) and read_text(file).startswith(MARK)
    return False
