"""`workbench demo`"""

import sys
from typing import Any

import click

from mcp_workbench.cli.listening import listen_options, run_server, take_address
from mcp_workbench.core.collector import import_to_last


@click.command("demo")
@listen_options
def command(**flags: Any) -> None:
    """Serve the demo: a notebook kept in memory. Other commands start it for you when their TARGET is 'demo'.

    On a terminal and without --http, where no client could be listening, this opens the interface on the demo.
    """
    address = take_address(flags)
    if address is None and sys.stdin.isatty() and sys.stdout.isatty():
        from mcp_workbench.cli.commands.open import command as open_command

        click.get_current_context().invoke(open_command, what="demo")
        return
    import_to_last("mcp")
    from mcp_workbench.serving.demo.server import build_demo

    run_server(build_demo(), address, "the demo")
