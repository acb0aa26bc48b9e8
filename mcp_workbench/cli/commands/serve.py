"""`workbench serve`"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import with_frames_printed
from mcp_workbench.cli.listening import listen_options, run_server, take_address
from mcp_workbench.cli.output import masker, print_problem
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.text import listing


@click.command("serve", cls=options.TrailingCommand)
@options.paths_argument
@options.safe_option
@click.option(
    "--timeout",
    "call_timeout",
    type=options.DurationType(),
    default="2m",
    help="The longest that a call may take, with its wait for a turn. Default: 2m.",
)
@click.option(
    "--max-concurrent",
    type=click.IntRange(1),
    default=8,
    metavar="N",
    help="How many calls run at once. The others wait. Default: 8.",
)
@options.variable_options
@options.server_option
@options.adjustment_options
@options.protocol_option
@options.trace_option
@listen_options
def command(
    paths: Sequence[Path], safe: bool, call_timeout: float, max_concurrent: int, server: str | None, **flags: Any
) -> None:
    """Serve each collection as one tool. A folder stands for the collections in it.

    A collection's 'params' are the tool's arguments, and its 'return' is the result. A parameter that -e sets is
    not offered to callers.
    """
    address = take_address(flags)
    masker.add(address and address.token)
    shared = options.SharedFlags.take(flags)
    run_options = (
        with_frames_printed(shared.run_options())
        .with_servers(replacement=shared.replacement_server(server))
        .with_policy(safe=safe)
    )
    import_to_last("mcp")
    from mcp_workbench.serving.collection_tools import CollectionTools, Limits, load_tools

    collections, warnings = load_tools(paths, run_options, masker)
    for warning in warnings:
        print_problem(warning)

    def log(name: str, problem: Problem) -> None:
        print_problem(replace(problem, message=f"{name}: {problem.message}"))

    tools = CollectionTools(run_options, Limits(call_timeout, max_concurrent), masker, log)
    run_server(tools.server(collections), address, listing(collections), drain_seconds=call_timeout)
