"""Reaching a TARGET outside a run: its settings, and its lists."""

import contextlib
from collections.abc import Callable, Iterator

from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.options import SharedFlags
from mcp_workbench.cli.output import err, masker, print_problem
from mcp_workbench.client.catalog import Catalog, CatalogProblem, read_catalog
from mcp_workbench.client.frame_queue import FrameQueue
from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.client.tap import Finding, Frame, Tap
from mcp_workbench.collection.model import DEFAULT_TIMEOUT, Collection
from mcp_workbench.contract.files import read_contract
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server, opened, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.reports.trace import frame_line
from mcp_workbench.servers.settings import ServerSettings


def frame_printer(trace: bool) -> Callable[[Frame], None] | None:
    return (lambda frame: err.print_lines([frame_line(frame, masker)])) if trace else None


def with_frames_printed(options: RunOptions) -> RunOptions:
    """For `--trace` where no reporter hears the runs."""
    if not options.servers.trace:
        return options
    frames = FrameQueue(lambda frame, learned: err.print_lines([frame_line(frame, learned)]), masker)
    return options.with_servers(trace=False, frames=frames)


def tracing_tap(trace: bool) -> Tap:
    tap = Tap(masker)
    tap.listeners += filter(None, [frame_printer(trace)])
    return tap


@contextlib.contextmanager
def default_server_settings(collection: Collection, options: RunOptions) -> Iterator[ServerSettings]:
    """The default server with its templates filled. `{{$tmp}}` lasts as long as the block."""
    with TemporaryFolder() as temporary:
        scope = opening_scope(collection, options.inputs, masker, temporary)
        settings = settle_server(default_server(collection, options.servers), scope, masker)
        for warning in settings.warnings:
            print_problem(warning)
        yield settings


@contextlib.contextmanager
def connecting_status(trace: bool) -> Iterator[None]:
    err.status("" if trace else "connecting…")
    try:
        yield
    finally:
        err.status("")


def catalog_of(target: str | None, shared: SharedFlags) -> Catalog:
    """From the live server, or from a lock or a file that `inspect -o json` wrote."""
    if stored := shared.stored_contract(target):
        return read_contract(*stored)
    return run_interruptibly(read_live(shared.required_target(target), shared.run_options()))


async def read_live(collection: Collection, options: RunOptions) -> Catalog:
    with default_server_settings(collection, options) as settings, connecting_status(options.servers.trace):
        async with opened(settings, masker, frame_printer(options.servers.trace)) as connection:
            catalog = await read_catalog(connection, options.policy.timeout or DEFAULT_TIMEOUT)
            if connection.lost:
                raise connection.lost
    findings = [finding for finding in connection.tap.take_findings() if not _is_told_for_the_tool(finding)]
    catalog.list_problems += [CatalogProblem("server", None, str(finding)) for finding in findings]
    return catalog


def _is_told_for_the_tool(finding: Finding) -> bool:
    """The catalog finds these violations too, and names the tool."""
    match finding:
        case ProtocolViolation(ViolationKind.WRONG_FIELD, method="tools/list", path=("result", "tools", _, *inside)):
            return not inside or inside[0] in ("name", "inputSchema", "outputSchema")
    return False
