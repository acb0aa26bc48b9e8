"""What `lock` and `diff` share: reading every server of a TARGET, and giving a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import click

from mcp_workbench.cli.connecting import read_live
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.options import SharedFlags
from mcp_workbench.cli.output import masker, warn
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection
from mcp_workbench.contract.diff.changes import Change, worst
from mcp_workbench.contract.files import read_contract, read_contracts, stand_ins
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.engine.servers import effective_servers


@dataclass
class Contracts:
    """One side of a comparison: the contracts of a TARGET's servers."""

    catalogs: dict[str, Catalog]
    is_whole: bool = False
    """Whether these are all the servers of a collection or a lock, so that one that is missing was removed."""
    collection: Collection | None = None

    def masked(self) -> dict[str, Catalog]:
        """To be called once every side is read, since each may teach the masker a secret."""
        return {key: catalog.masked(masker) for key, catalog in self.catalogs.items()}


def fail_on_option(default: str) -> Callable[[Any], Any]:
    help_text = f"The changes that lead to exit code 1. Default: {default}."
    return click.option("--fail-on", type=click.Choice(["any", "breaking"]), help=help_text)


def read_target(target: str | None, shared: SharedFlags, server: str | None = None) -> Contracts:
    """`server` stands in for a collection's default server."""
    if stored := shared.stored_contract(target):
        path, key = stored
        if key:
            return Contracts({key: read_contract(path, key)})
        catalogs = read_contracts(path)
        return Contracts(catalogs, is_whole=list(catalogs) != [DEFAULT_SERVER])
    chosen = shared.required_target(target)
    collection = load(chosen.path).valid() if chosen.path else chosen
    is_whole = chosen.path is not None and str(target).lower().endswith(chosen.path.name.lower())
    source = collection if is_whole else chosen
    stored_servers = stand_ins(server, list(source.servers)) if server else {}
    options = shared.run_options().with_servers(
        replacement=None if stored_servers else shared.replacement_server(server)
    )
    catalogs = {}
    for key, spec in effective_servers(source, options.servers).items():
        if key in stored_servers:
            catalogs[key] = stored_servers[key]
            continue
        alone = replace(chosen, servers={key: spec})
        catalogs[key] = run_interruptibly(read_live(alone, options.with_servers(replacement=None, overrides={})))
        for problem in catalogs[key].list_problems:
            if problem.list not in catalogs[key].incomplete:  # That is told as an error.
                warn(problem.message)
    return Contracts(catalogs, is_whole, collection if chosen.path else None)


def paired(old: Contracts, new: Contracts) -> tuple[dict[str, Catalog], dict[str, Catalog]]:
    """A single server is held against its namesake on the other side, or else against the default one."""
    before, after = old.masked(), new.masked()
    if old.is_whole and new.is_whole:
        return before, after
    shared = next((key for key in before if key in after), None)
    old_key, new_key = (shared or next(iter(side)) for side in (before, after))
    return {old_key: before[old_key]}, {new_key: after[new_key]}


def exit_code(changes: Sequence[Change], fail_on: str) -> ExitCode:
    has_failed = bool(changes) if fail_on == "any" else worst(changes) == "breaking"
    return ExitCode.FAILED if has_failed else ExitCode.PASSED


def verdict(changes: Sequence[Change], code: ExitCode, if_none: str = "UNCHANGED") -> Styled:
    if code is ExitCode.PASSED:
        return Styled("COMPATIBLE" if changes else if_none, "bold green")
    return Styled("BREAKING" if worst(changes) == "breaking" else "CHANGED", "bold red")
