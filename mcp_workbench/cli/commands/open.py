"""`workbench [PATH | TARGET]`"""

import os
import re
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.output import wants_screen
from mcp_workbench.collection.discovery import SUFFIXES
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_bytes
from mcp_workbench.core.text import nearest
from mcp_workbench.servers.errors import UnreachableError
from mcp_workbench.servers.targets import resolve_target


@click.command("open", cls=options.TrailingCommand)
@click.argument("what", required=False, metavar="[PATH | TARGET]", shell_complete=options.complete_target)
@options.target_options
def command(what: str | None, **flags: Any) -> None:
    """Open the terminal interface. The word 'open' may be left out.

    On a folder or a collection, nothing starts until you connect or run. A TARGET is connected to at once.
    """
    shared = options.SharedFlags.take(flags)
    is_file = (
        what is not None
        and what.lower().endswith(SUFFIXES)
        and (os.path.exists(what) or not re.search(r"\s|://", what))
    )
    path = Path(what) if what and (is_file or (what != "demo" and os.path.isdir(what))) else None
    if is_file and path:
        read_bytes(path)
    elif what and path is None and re.fullmatch(r"[\w-]+", what):
        _require_a_server(what)
    target = shared.target(None if path else what)
    if not wants_screen():
        hint = "In scripts and CI, use 'workbench run', 'inspect' or 'call'; 'workbench --help' lists them."
        raise WorkbenchError("the interface needs a terminal", hint)
    import_to_last("mcp_workbench.cli.screen")
    from mcp_workbench.cli.screen import show
    from mcp_workbench.tui.app import StartOptions

    root = Path.cwd() if path is None else path.parent if is_file else path
    show(root, shared.run_options(), StartOptions(path if is_file else None, target))


def _require_a_server(word: str) -> None:
    """A lone word may as well be a mistyped command."""
    group = click.get_current_context().find_root()
    try:
        resolve_target(word, Path.cwd())
    except UnreachableError as error:
        similar = nearest(word, group.command.list_commands(group)) if isinstance(group.command, click.Group) else None
        raise WorkbenchError(
            f"'{word}' is neither a command nor a server", f"Did you mean '{similar}'?" if similar else error.hint
        ) from None
