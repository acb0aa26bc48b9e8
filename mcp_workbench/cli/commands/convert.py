"""`workbench convert`"""

from pathlib import Path

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.output import warn
from mcp_workbench.cli.writing import STANDARD_OUTPUT, require_new, write_document
from mcp_workbench.collection.dialects.convert import convert


@click.command("convert")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@options.out_option("Write here. Default: -, standard output.", default=STANDARD_OUTPUT)
@options.force_option("Replace the --out file if it exists.")
def command(file: Path, out_file: Path, force: bool) -> None:
    """Write an Orchestra collection or an Ocarina rondo in the native format.

    Comments are kept. What cannot be carried over is named on standard error.
    """
    conversion = convert(file, None if out_file == STANDARD_OUTPUT else out_file)
    require_new(out_file, force=force)
    write_document(out_file, conversion.text)
    for note in conversion.notes:
        warn(note)
