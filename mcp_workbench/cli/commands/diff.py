"""`workbench diff`"""

import os
from dataclasses import replace
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.comparing import Contracts, exit_code, fail_on_option, paired, read_target, verdict
from mcp_workbench.cli.output import masker, out, print_verdict
from mcp_workbench.contract.diff.broken_steps import broken_steps
from mcp_workbench.contract.diff.changes import Change, changes_json
from mcp_workbench.contract.diff.compare import diff_catalogs, diff_servers
from mcp_workbench.contract.diff.report import change_counts, change_lines
from mcp_workbench.contract.files import read_contracts
from mcp_workbench.contract.lock import lock_path
from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.files import display_path
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.core.text import plural
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.servers.targets import contract_target


@click.command("diff", cls=options.TrailingCommand)
@click.argument("old", metavar="OLD", shell_complete=options.complete_target)
@click.argument("new", metavar="[NEW]", required=False, shell_complete=options.complete_target)
@options.server_or_contract_option
@fail_on_option("breaking")
@options.output_option("json")
@options.target_options
def command(old: str, new: str | None, server: str | None, fail_on: str | None, output: str, **flags: Any) -> ExitCode:
    """Compare two servers, locks or contract files, and say which changes break the clients of OLD.

    With one collection in place of OLD and NEW, name the steps that its servers now break. No tool is called.
    """
    shared = options.SharedFlags.take(flags)
    if new is None and not shared.command_line:
        changes, summary = _against_collection(old, server, shared)
        if_none = "COMPATIBLE"
    elif server:
        raise click.UsageError("--server goes with one collection, not with OLD and NEW.")
    else:
        before = read_target(old, replace(shared, command_line=[]))
        changes = diff_servers(*paired(before, read_target(new, shared)))
        summary, if_none = change_counts(changes), "UNCHANGED"
    code = exit_code(changes, fail_on or "breaking")
    if output == "json":
        print_verdict(code, changes_json(changes))
    else:
        out.print_lines(change_lines(changes))
        out.print(verdict(changes, code, if_none), f"  {summary}")
    return code


def _against_collection(target: str, server: str | None, shared: options.SharedFlags) -> tuple[list[Change], str]:
    if contract_target(target) or shared.required_target(target).path is None:
        raise click.UsageError("Missing NEW. Give two contracts, such as 'mcp.lock demo', or one collection.")
    current = read_target(target, shared, server)
    assert current.collection is not None
    path = lock_path(current.collection)
    locked = Contracts(read_contracts(path) if os.path.isfile(path) else {}).masked()
    with TemporaryFolder() as temporary:
        scope = opening_scope(current.collection, shared.run_options().inputs, masker, temporary)
        catalogs = current.masked()
        if len(locked) == len(catalogs) == 1 and current.is_whole:
            locked = dict(zip(catalogs, locked.values(), strict=True))
        # Without a lock, all that can be said of a server is whether its lists are complete.
        changes = {
            key: diff_catalogs(locked.get(key, replace(now, incomplete={})), now) for key, now in catalogs.items()
        }
        since_lock = {key: found for key, found in changes.items() if key in locked}
        # Unmasked, as the arguments are: a secret may be among the values of an enum.
        steps = broken_steps(current.collection, current.catalogs, scope.before_steps(current.collection), since_lock)
    listed = [
        replace(change, server=key if len(catalogs) > 1 else None) for key, found in changes.items() for change in found
    ]
    summary = f"{plural(len(steps), 'problem')} in the steps" if steps else "no step is broken"
    if locked:
        summary += f"; since {display_path(path)}, {change_counts(listed)}"
    else:
        summary += f"; there is no {display_path(path)} to show what else changed"
    return [*listed, *map(_masked, steps)], summary


def _masked(change: Change) -> Change:
    problem = masked_problem(Problem(change.message, change.hint, change.step), masker)
    name = masker.value(change.name)
    return replace(change, message=problem.message, hint=problem.hint, step=problem.position, name=name)
