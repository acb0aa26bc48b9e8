"""Reading a TARGET's lists for the commands that only look at a server."""

import re
from collections.abc import Callable
from itertools import filterfalse

from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.options import SharedFlags
from mcp_workbench.cli.output import err, masker
from mcp_workbench.collection.model import DEFAULT_TIMEOUT, Collection
from mcp_workbench.connections.catalog import Catalog, CatalogProblem, read_catalog
from mcp_workbench.connections.contract_files import contract_target, read_contract
from mcp_workbench.connections.tap import Frame
from mcp_workbench.engine.connect import connected
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.runner import TemporaryFolder, opening_scope
from mcp_workbench.engine.servers import effective_servers
from mcp_workbench.reports.trace import frame_line

# The catalog finds these violations too, and names the tool.
_TOLD_FOR_THE_ITEM = re.compile(r"'tools/list': result\.tools\[\d+\]( |\.(name|inputSchema|outputSchema)\b)")


def frame_printer(trace: bool) -> Callable[[Frame], None] | None:
    return (lambda frame: err.print_lines([frame_line(frame, masker)])) if trace else None


def catalog_of(target: str | None, shared: SharedFlags) -> Catalog:
    """From the live server, or from a lock or a file that `inspect -o json` wrote."""
    if target and not shared.command_line and (stored := contract_target(target)):
        return read_contract(*stored)
    return run_interruptibly(read_live(shared.required_target(target), RunOptions(**shared.run_options())))


async def read_live(collection: Collection, options: RunOptions) -> Catalog:
    spec = next(iter(effective_servers(collection, options).values()))
    with TemporaryFolder() as temporary:
        scope = opening_scope(collection, options, masker, temporary)
        err.status("" if options.trace else "connecting…")
        try:
            async with connected(spec, scope, masker, frame_printer(options.trace)) as connection:
                catalog = await read_catalog(connection, options.timeout or DEFAULT_TIMEOUT)
                if connection.lost:
                    raise connection.lost
        finally:
            err.status("")
    warnings = filterfalse(_TOLD_FOR_THE_ITEM.search, connection.tap.take_warnings())
    catalog.list_problems += [CatalogProblem("server", None, warning) for warning in warnings]
    return catalog
