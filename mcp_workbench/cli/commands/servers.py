"""`workbench servers`"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.output import out, print_json, report_error, warn
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.text import plural
from mcp_workbench.servers.configs.model import HostServer
from mcp_workbench.servers.directory import masked_address, named_servers
from mcp_workbench.servers.host_configs import applies_here, found_servers, precedence, read_config
from mcp_workbench.servers.saved import (
    NameTakenError,
    import_entry,
    own_entry,
    remove_server,
    save_server,
    saved_servers,
    servers_file,
)
from mcp_workbench.servers.settings import literal_secrets
from mcp_workbench.servers.targets import command_settings, is_file_target, parse_target

_force_option = options.force_option("Replace a saved server of the same name.")


@click.group("servers")
def command() -> None:
    """Keep servers under names that any command takes as its TARGET."""


@command.command("list")
@options.output_option("json")
@options.debug_option
def list_servers(output: str) -> None:
    """List the saved servers and those that Claude Code has here."""
    servers = named_servers(Path.cwd())
    if output == "json":
        names = ("name", "source", "transport", "address", "problem")
        listed = [{name: getattr(server, name) for name in names} for server in servers]
        print_json({"format": STORED_FORMAT, "servers": listed})
        return
    width = max(len(server.name) for server in servers) + 2
    for server in servers:
        detail = (
            Styled(f"unusable: {server.problem}", "red")
            if server.problem
            else Styled(f"{server.transport:<7}{server.address}")
        )
        out.print(Styled(server.name.ljust(width), "bold"), detail, Styled(f"  ({server.source})", "dim"))
    if len(servers) == 1:
        out.print(Styled("Add your own with 'workbench servers add NAME TARGET' or 'workbench servers import'.", "dim"))


@command.command("add", cls=options.TrailingCommand)
@click.argument("name")
@click.argument("target", required=False, type=click.Path(readable=False))
@options.adjustment_options
@options.protocol_option
@click.option("--timeout", type=options.DurationType(), help="The longest silence in connecting.")
@_force_option
@options.debug_option
def add(name: str, target: str | None, force: bool, **flags: Any) -> None:
    """Save a URL or a command line as NAME. A command will run in the current folder."""
    shared = options.SharedFlags.take(flags)
    if (target is None) == (not shared.command_line):
        raise click.UsageError("Give either a TARGET (a URL, or a command line in quotes) or '-- COMMAND ARG...'.")
    if target and is_file_target(target):
        hint = "Use it as a TARGET as it is. A host's config can be saved with 'workbench servers import FILE'."
        raise WorkbenchError(f"{target} names a file, and only a URL or a command line can be added", hint)
    settings = command_settings(list(shared.command_line)) if target is None else parse_target(target)
    for key, value in shared.overrides().items():
        settings[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
    if shared.protocol:
        settings["protocol"] = shared.protocol
    save_server(name, own_entry(settings, Path.cwd()), replace=force)
    out.print(f"Saved '{name}'. Try: workbench inspect {name}")
    if literal_secrets(settings):
        warn(
            f"a secret is now stored in {servers_file()}",
            "To keep it out of the file, write {{env.NAME}} in its place.",
        )


def _complete_saved(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    try:
        return [name for name in saved_servers() if name.startswith(incomplete)]
    except WorkbenchError:
        return []


@command.command("remove")
@click.argument("name", shell_complete=_complete_saved)
@options.debug_option
def remove(name: str) -> None:
    """Forget a saved server."""
    remove_server(name)
    out.print(f"Removed '{name}'.")


@command.command("import")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
@_force_option
@options.debug_option
def import_servers(files: Sequence[Path], force: bool) -> ExitCode:
    """Save the servers in the configs of Claude, Codex, VS Code, Cursor and other hosts.

    Without a FILE, the usual places are read. A saved server refers back to its config: no value is copied.
    """
    codes: list[ExitCode] = []
    servers = [] if files else found_servers(lambda error: codes.append(report_error(error)))
    for file in files:
        try:
            listed = read_config(file)
        except WorkbenchError as error:
            codes.append(report_error(error))
            continue
        servers += sorted(listed, key=precedence)
        if not listed:
            out.print(Styled(display_path(file), "bold"), "  holds no servers")
    imported: set[str] = set()
    for config, of_config in itertools.groupby(servers, lambda server: server.config):
        out.print(Styled(display_path(config), "bold"))
        for server in of_config:
            _import(server, imported, force)
    if not servers and not codes:
        raise WorkbenchError("no servers were found", "Name a host's config, such as one that has 'mcpServers'.")
    out.print(f"Imported {plural(len(imported), 'server')}, skipped {len(servers) - len(imported)}.")
    return codes[-1] if codes else ExitCode.PASSED


def _import(server: HostServer, imported: set[str], force: bool) -> None:
    entry, saved = import_entry(server), saved_servers().get(server.name)
    try:
        if server.settings is None:
            raise WorkbenchError(server.notes[0])
        if not applies_here(server, Path.cwd()):
            raise WorkbenchError(f"it belongs to the project in {server.project}; import it from there")
        if server.name in imported:
            raise WorkbenchError("one of that name comes before it")
        if saved and saved.entry == entry:
            raise WorkbenchError("it is already imported")
        save_server(server.name, entry, replace=force)
    except WorkbenchError as error:
        remedy = "; --force replaces it" if isinstance(error, NameTakenError) else ""
        out.print(Styled("  - ", "yellow"), f"{server.name}  ", Styled(f"skipped: {error.message}{remedy}", "yellow"))
        return
    imported.add(server.name)
    out.print(Styled("  + ", "green"), f"{server.name}  ", Styled(masked_address(server.settings), "dim"))
    notes = [*server.notes, *(f"{text} is sent as it is written" for text in server.unfilled)]
    out.print_lines([[Styled("      warning: ", "yellow"), Styled(note)] for note in dict.fromkeys(notes)])
