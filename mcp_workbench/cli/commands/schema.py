"""`workbench schema`"""

import click

from mcp_workbench.cli.output import print_json
from mcp_workbench.collection.format.file_keys import json_schema


@click.command("schema")
def command() -> None:
    """Print the collection format as a JSON Schema, for completion and checking in an editor."""
    print_json(json_schema())
