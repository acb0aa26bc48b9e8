"""`workbench logout`"""

from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import default_server_settings, tracing_tap
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import out
from mcp_workbench.client.auth.signing_in import sign_out


@click.command("logout")
@click.argument("target", shell_complete=options.complete_target)
@options.timeout_option
@options.trace_option
@options.variable_options
def command(target: str, **flags: Any) -> None:
    """Delete TARGET's OAuth tokens, and have its authorization server revoke them."""
    shared = options.SharedFlags.take(flags)
    with default_server_settings(shared.required_target(target), shared.run_options()) as settings:
        out.print(run_interruptibly(sign_out(settings, tracing_tap(shared.trace))))
