"""`workbench mcp`"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.listening import listen_options, run_server, take_address
from mcp_workbench.cli.output import masker, report_error
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import environ_with


@click.command("mcp")
@options.repeatable(
    "--allow-root",
    "roots",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="A folder that files and working folders may be in. Default: the current one.",
)
@options.allow_remote_option
@click.option("--allow-exec", is_flag=True, help="Allow 'exec' steps, and the verifying commands of plans.")
@options.env_file_option
@click.option(
    "--plan-ttl", type=options.DurationType(), default="1h", help="How long an idle plan is kept. Default: 1h."
)
@listen_options
def command(
    roots: Sequence[Path],
    allow_remote: bool,
    allow_exec: bool,
    env_files: Sequence[Path],
    plan_ttl: float,
    **flags: Any,
) -> None:
    """Serve the workbench to a coding agent, as tools that inspect, audit and test MCP servers.

    A stdio target that the agent registers is a program run as you. These limits guard against accidents, and are
    not a sandbox.
    """
    address = take_address(flags)
    masker.add(address and address.token)
    environ = environ_with(env_files)
    roots = roots or [_current_folder()]
    os.chdir(roots[0])  # So that the paths in results start where the agent's do.
    import_to_last("mcp")
    from mcp_workbench.serving.agent.policy import Policy
    from mcp_workbench.serving.agent.server import agent_server

    policy = Policy(roots, environ, allow_remote, allow_exec)
    server = agent_server(policy, masker, plan_ttl, report_error)
    run_server(server, address, "the workbench")


def _current_folder() -> Path:
    folder = Path.cwd().resolve()
    if folder == folder.parent:  # Some desktop hosts start their servers there.
        raise WorkbenchError(
            f"the current folder is {folder}, which would allow every file",
            "Name the project with --allow-root DIR.",
        )
    return folder
