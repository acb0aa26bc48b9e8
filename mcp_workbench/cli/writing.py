"""What the commands that write a file share."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from mcp_workbench.cli.output import err, print_document, warn
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.text import listing

STANDARD_OUTPUT = Path("-")


def refuse_standard_output(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """For a collection, whose paths start at its folder."""
    if path == STANDARD_OUTPUT:
        raise click.BadParameter("a collection cannot go to standard output here: name a file")
    return path


def require_new(path: Path, *, force: bool) -> None:
    """A device or a pipe, such as /dev/stdout, is written to and not replaced."""
    is_taken = os.path.isfile(path) or (os.path.islink(path) and not os.path.exists(path))
    if is_taken and not force and path != STANDARD_OUTPUT:
        raise WorkbenchError(f"{display_path(path)} already exists", "Choose another name, or replace it with --force.")


def write_document(path: Path, text: str) -> None:
    if path == STANDARD_OUTPUT:
        print_document(text)
    else:
        write_atomically(path, text)
        err.print(f"Wrote {display_path(path)}")


def warn_if_unset(variables: Iterable[str], environ: Mapping[str, str]) -> None:
    """`variables` stand in a written collection in place of its secrets."""
    if unset := [variable for variable in variables if variable not in environ]:
        message = f"no secret was written: the file reads {listing(unset)} from the environment"
        warn(message, "Export it before you run the file.")
