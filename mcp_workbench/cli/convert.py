"""`workbench convert`"""

import os
from pathlib import Path

import click

from mcp_workbench.cli.output import err, print_document, warn
from mcp_workbench.collection.dialects.convert import convert
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically


@click.command("convert")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), help="Write here, not to standard output.")
@click.option("--force", is_flag=True, help="Replace the --out file if it exists.")
def command(file: Path, out: Path | None, force: bool) -> None:
    """Write an Orchestra collection or an Ocarina rondo in the native format.

    Comments are kept. What cannot be carried over is named on standard error.
    """
    conversion = convert(file, out)
    if out is None:
        print_document(conversion.text)
    elif os.path.lexists(out) and not force:
        raise WorkbenchError(f"{display_path(out)} already exists", "Choose another name, or replace it with --force.")
    else:
        write_atomically(out, conversion.text)
        err.print(f"Wrote {display_path(out)}")
    for note in conversion.notes:
        warn(note)
