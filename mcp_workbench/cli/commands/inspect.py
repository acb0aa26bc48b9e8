"""`workbench inspect`"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import catalog_of
from mcp_workbench.cli.output import masker, out, warn
from mcp_workbench.cli.writing import STANDARD_OUTPUT, require_new, write_document
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.core.drawing.terminal import Line, plain_text
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.jsonvalue import inert_json
from mcp_workbench.hosts.model import Host
from mcp_workbench.inspection.documentation import MARK, documentation
from mcp_workbench.inspection.overview import overview_lines

_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".json": "json"}


@click.command("inspect", cls=options.TrailingCommand)
@options.target_argument
@click.option(
    "--host",
    "hosts",
    multiple=True,
    metavar="NAME|FILE",
    shell_complete=options.complete_host,
    help="Show what this host's model receives of the tools. Refused if repeated.",
)
@options.server_name_option
@options.verbose_option("Also print the raw schemas.")
@options.output_option("json", "markdown")
@options.out_option("Write here. Default: -, standard output.", default=STANDARD_OUTPUT)
@options.force_option("Replace the --out file even if this command did not write it.")
@options.target_options
def command(
    target: str | None,
    hosts: Sequence[str],
    server_name: str | None,
    verbose: bool,
    output: str,
    out_file: Path,
    force: bool,
    **flags: Any,
) -> None:
    """Show TARGET's tools, prompts, resources and templates, each with a step ready to paste.

    With -o markdown it writes documentation to publish.
    """
    if click.get_current_context().get_parameter_source("output") is ParameterSource.DEFAULT:
        output = _BY_SUFFIX.get(out_file.suffix.lower(), output)
    require_new(out_file, force=force or (output == "markdown" and not hosts and _is_our_page(out_file)))
    chosen = options.chosen_hosts(hosts, server_name)
    if len(chosen) > 1:
        hint = f"Choose from: {', '.join(host.name for host in chosen)}. 'workbench audit --host all' compares hosts."
        raise WorkbenchError("inspect shows one host at a time", hint)
    catalog = catalog_of(target, options.SharedFlags.take(flags))
    if chosen:
        _show_reception(chosen[0], catalog, server_name, output, out_file, schemas=verbose)
        return
    catalog = catalog.masked(masker)
    if output == "json":
        write_document(out_file, inert_json(catalog.as_json()) + "\n")
        return
    if output == "markdown":
        write_document(out_file, documentation(catalog, schemas=verbose))
    else:
        _write_lines(out_file, overview_lines(catalog, min(out.width, 120), schemas=verbose))
    for problem in catalog.list_problems:
        if problem.list == "server" or output == "markdown":
            warn(problem.message)


def _show_reception(
    host: Host, catalog: Catalog, server_name: str | None, output: str, out_file: Path, *, schemas: bool
) -> None:
    from mcp_workbench.contract.audit.hosts import reception_of
    from mcp_workbench.inspection.host_view import reception_json, reception_lines, reception_markdown

    reception = reception_of(host, catalog, masker, server_name)
    if output == "json":
        write_document(out_file, inert_json(reception_json(reception, masker)) + "\n")
    elif output == "markdown":
        write_document(out_file, reception_markdown(reception, masker, schemas=schemas))
    else:
        _write_lines(out_file, reception_lines(reception, masker, min(out.width, 120), schemas=schemas))
    if reason := catalog.incomplete.get("tools"):
        warn(f"only some of the tools could be read: {reason}")


def _write_lines(out_file: Path, lines: list[Line]) -> None:
    if out_file == STANDARD_OUTPUT:
        out.print_lines(lines)
    else:
        write_document(out_file, plain_text(lines) + "\n")


def _is_our_page(file: Path) -> bool:
    with contextlib.suppress(WorkbenchError):
        return os.path.isfile(file) and read_text(file).startswith(MARK)
    return False
