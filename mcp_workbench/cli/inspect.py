"""`workbench inspect`"""

import contextlib
import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mcp_workbench.authoring.documentation import MARK, documentation
from mcp_workbench.authoring.overview import overview_lines
from mcp_workbench.cli import options
from mcp_workbench.cli.output import err, masker, out, print_document, print_json, warn
from mcp_workbench.cli.probing import catalog_of
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, read_text, write_atomically
from mcp_workbench.core.jsonvalue import to_json
from mcp_workbench.core.text import safe
from mcp_workbench.reports.terminal import plain_text

_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".json": "json"}


@click.command("inspect", cls=options.TrailingCommand)
@click.argument("target", required=False, shell_complete=options.complete_target)
@click.option("-v", "--verbose", is_flag=True, help="Also print the raw schemas.")
@options.output_option("json", "markdown")
@click.option(
    "--out", "file", type=click.Path(path_type=Path, dir_okay=False), help="Write here, not to standard output."
)
@click.option("--force", is_flag=True, help="Replace the --out file even if this command did not write it.")
@options.target_options
def command(target: str | None, verbose: bool, output: str, file: Path | None, force: bool, **flags: Any) -> None:
    """Show TARGET's tools, prompts, resources and templates, each with a step ready to paste.

    With -o markdown it writes documentation to publish.
    """
    if file and click.get_current_context().get_parameter_source("output") is ParameterSource.DEFAULT:
        output = _BY_SUFFIX.get(file.suffix.lower(), output)
    if file and os.path.isfile(file) and not (force or (output == "markdown" and _is_our_page(file))):
        raise WorkbenchError(f"{display_path(file)} already exists", "Choose another name, or replace it with --force.")
    catalog = catalog_of(target, options.SharedFlags.take(flags)).masked(masker)
    if output == "markdown":
        page = documentation(catalog, schemas=verbose)
        _write(file, page) if file else print_document(page)
    elif output == "json":
        contract = catalog.as_json()
        _write(file, safe(to_json(contract, indent=2), as_json=True) + "\n") if file else print_json(contract)
        return
    else:
        lines = overview_lines(catalog, min(out.width, 120), schemas=verbose)
        _write(file, plain_text(lines) + "\n") if file else out.print_lines(lines)
    for problem in catalog.list_problems:
        if problem.list == "server" or output == "markdown":
            warn(problem.message)


def _is_our_page(file: Path) -> bool:
    with contextlib.suppress(WorkbenchError):
        return read_text(file).startswith(MARK)
    return False


def _write(file: Path, text: str) -> None:
    write_atomically(file, text)
    err.print(f"Wrote {display_path(file)}")
