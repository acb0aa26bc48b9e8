"""`workbench lock`"""

import os
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.comparing import Contracts, exit_code, fail_on_option, read_target, verdict
from mcp_workbench.cli.output import out, print_document, print_verdict
from mcp_workbench.cli.writing import STANDARD_OUTPUT
from mcp_workbench.client.catalog import LISTS, NOUNS, Catalog
from mcp_workbench.collection.discovery import is_lock
from mcp_workbench.contract.diff.changes import Change, changes_json
from mcp_workbench.contract.diff.compare import diff_servers
from mcp_workbench.contract.diff.report import change_counts, change_lines
from mcp_workbench.contract.files import read_contracts
from mcp_workbench.contract.lock import lock_path, lock_text
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path, read_text, write_atomically
from mcp_workbench.core.text import plural
from mcp_workbench.servers.errors import UnreachableError


@click.command("lock", cls=options.TrailingCommand)
@options.target_argument
@options.out_option("The lock; - is standard output. Default: COLLECTION.lock, or else mcp.lock.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if the contract has drifted from the lock.")
@fail_on_option("any. Implies --check")
@options.force_option("Replace the --out file even if it is not a lock that can be read.")
@options.output_option("json")
@options.target_options
def command(
    target: str | None, out_file: Path | None, check: bool, fail_on: str | None, force: bool, output: str, **flags: Any
) -> ExitCode:
    """Write the contract of TARGET, or of every server of a collection, to a file that is easy to review."""
    shared = options.SharedFlags.take(flags)
    path = out_file or lock_path(None if shared.stored_contract(target) else shared.required_target(target))
    if check or fail_on:
        if not os.path.exists(path):
            hint = "Write it by running this command without --check and --fail-on, or name it with --out."
            raise WorkbenchError(f"there is no lock to check: {display_path(path)} does not exist", hint)
        locked = read_contracts(path)
        changes = diff_servers(*_sides(locked, read_target(target, shared)))
        return _report_check(changes, path, fail_on or "any", output)
    is_printed = path == STANDARD_OUTPUT
    previous = {} if is_printed else _replaceable(path, force)
    current = read_target(target, shared)
    before, after = _sides(previous, current)
    _require_complete(after)
    # Locking one server of a collection leaves the others as they were.
    catalogs = {**previous, **after} if current.collection and not current.is_whole else after
    text = lock_text(catalogs)
    if is_printed:
        print_document(text)
        return ExitCode.PASSED
    is_written = not previous or read_text(path).replace("\r\n", "\n") != text
    if is_written:
        write_atomically(path, text)
    _report_written(diff_servers(before, after) if previous else [], path, catalogs, is_written, output)
    return ExitCode.PASSED


def _sides(locked: dict[str, Catalog], current: Contracts) -> tuple[dict[str, Catalog], dict[str, Catalog]]:
    before, after = Contracts(locked).masked(), current.masked()
    if current.collection and not current.is_whole:
        return {key: catalog for key, catalog in before.items() if key in after}, after
    return before, after


def _replaceable(path: Path, force: bool) -> dict[str, Catalog]:
    """What the lock that is about to be replaced holds."""
    if not os.path.isfile(path) or os.path.getsize(path) == 0:
        return {}
    try:
        if not is_lock(path):
            hint = "Choose another file with --out, or replace it with --force."
            raise WorkbenchError(f"{display_path(path)} already exists, and is not a lock", hint)
        return read_contracts(path)
    except WorkbenchError:
        if force:
            return {}
        raise


def _require_complete(catalogs: dict[str, Catalog]) -> None:
    for key, catalog in catalogs.items():
        for kind, reason in catalog.incomplete.items():
            whose = f"'{key}'" if len(catalogs) > 1 else "the server"
            hint = "Nothing was written, since the lock would lack them. Mend the server, or raise --timeout."
            raise UnreachableError(f"the {kind} of {whose} could not all be read: {reason}", hint)


def _report_check(changes: list[Change], path: Path, fail_on: str, output: str) -> ExitCode:
    code = exit_code(changes, fail_on)
    if output == "json":
        print_verdict(code, {"file": display_path(path), **changes_json(changes)})
        return code
    out.print_lines(change_lines(changes))
    out.print(verdict(changes, code), f"  since {display_path(path)}, {change_counts(changes)}")
    if code is not ExitCode.PASSED:
        out.print(Styled("To accept them, run the command without --check and --fail-on.", "dim"))
    return code


def _report_written(
    changes: list[Change], path: Path, catalogs: dict[str, Catalog], is_written: bool, output: str
) -> None:
    counts = {kind: sum(len(catalog.items[kind]) for catalog in catalogs.values()) for kind in LISTS}
    if output == "json":
        summary = {"file": display_path(path), "written": is_written, "servers": list(catalogs), "counts": counts}
        print_verdict(ExitCode.PASSED, {**summary, **changes_json(changes)})
        return
    held = ", ".join(plural(count, NOUNS[kind]) for kind, count in counts.items() if count or kind == "tools")
    held += f" of {len(catalogs)} servers" if len(catalogs) > 1 else ""
    out.print_lines(change_lines(changes))
    state = f"Wrote {display_path(path)}" if is_written else f"{display_path(path)} is up to date"
    out.print(f"{state}: {held}", f" ({change_counts(changes)})" if changes else "")
