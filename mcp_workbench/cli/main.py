"""The `workbench` command. It imports a subcommand only to run it, and shows errors without tracebacks."""

import contextlib
import io
import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from mcp_workbench import __version__
from mcp_workbench.core import collector

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# The summaries stand here so that --help need not import the commands.
_SECTIONS = {
    "Start here": {
        "open": "Explore a server in the interface. The default: workbench [PATH | TARGET].",
        "learn": "Explore a server, and write a suite that it passes.",
        "run": "Run collections, and report what passed.",
        "mutate": "Score a suite by the bugs that it would catch, and add missing checks.",
        "audit": "Find what hosts refuse in a server, and other faults.",
    },
    "Look at a server": {
        "inspect": "Show a server's tools, prompts and resources.",
        "call": "Call one tool, read one resource or get one prompt.",
    },
    "Test more": {
        "new": "Start a collection from a server's tools.",
        "validate": "Find the problems in collections without running them.",
        "probe": "Call tools with generated arguments, and find bugs.",
        "load": "Run a collection as a load test.",
        "lock": "Write a server's contract to a file, or check it for drift.",
        "diff": "Compare two contracts, and say what breaks clients.",
        "convert": "Write an Orchestra or Ocarina file in the native format.",
    },
    "Be a server": {
        "record": "Write what a client asks of a server as a collection.",
        "mock": "Stand in for a server, from a recording or a contract.",
        "serve": "Serve collections as tools.",
        "mcp": "Serve the workbench itself to a coding agent.",
        "demo": "Serve the built-in demo server.",
    },
    "Set up": {
        "servers": "List, add, remove and import saved servers.",
        "login": "Sign in to a server with OAuth.",
        "logout": "Forget a server's OAuth tokens.",
        "completion": "Print a script for completion in bash, zsh or fish.",
        "schema": "Print the collection format as a JSON Schema.",
        "info": "Print versions and folders.",
    },
}
COMMANDS = {name: summary for section in _SECTIONS.values() for name, summary in section.items()}


class RootCommand(click.Group):
    """The root command, which imports a subcommand only to run it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"mcp_workbench.cli.commands.{cmd_name}").command
        if not any(parameter.name == "debug" for parameter in command.params):
            command.params.append(click.Option(["--debug"], is_flag=True, expose_value=False, hidden=True))
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = next((word for word in args if word != "--debug"), "")
        if first not in (*COMMANDS, "-h", "--help", "-V", "--version") and not ctx.resilient_parsing:
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would print a line, to a pipe that the same Ctrl-C may have closed.
            raise click.Abort from None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Click's own would import every command, and does not know that a TARGET may stand first."""
        from click.shell_completion import CompletionItem

        from mcp_workbench.cli.options import complete_target

        if incomplete.startswith("-"):
            return click.Command.shell_complete(self, ctx, incomplete)
        commands = [CompletionItem(name, help=words) for name, words in COMMANDS.items() if name.startswith(incomplete)]
        targets = complete_target(ctx, None, incomplete)
        names = [item for item in targets if item.type != "file" and item.value not in COMMANDS]
        return commands + names or targets

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])


_EPILOG = """A TARGET is 'demo', a server's name, a URL, a collection, a host's config, or a command line in quotes.
'-- COMMAND ARG...' at the end may stand in its place.

Exit codes: 0 passed, 1 a step, threshold or gate failed, 2 bad usage or an invalid file, 3 a server could not be
started or reached, 130 interrupted."""


@click.group(
    cls=RootCommand, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, "-V", "--version", message="workbench %(version)s")
@click.option("--debug", is_flag=True, expose_value=False, help="Add a traceback to an error. Every command takes it.")
def workbench() -> None:
    """Explore MCP servers, and run what you saw as tests.

    \b
    Try it on the built-in server:
      workbench demo
      workbench learn demo --allow-writes --out notes.yaml
      workbench run --headless notes.yaml
    """


def _open_closed_streams() -> None:
    """After `2>&-` and the like, Python has no stream, and the next file to be opened would take its number.

    Standard output stays unwritable, so that a document which is lost there is an error.
    """
    for name, mode, access in (("stdin", "r", os.O_RDONLY), ("stdout", "w", os.O_RDONLY), ("stderr", "w", os.O_WRONLY)):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            stream = open(descriptor, mode, encoding="utf-8", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)


def _prepare_output() -> None:
    """On Windows, a pipe would get a code page that lacks most characters, and an old console would show escapes."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="replace")
    if sys.platform == "win32" and (sys.stdout.isatty() or sys.stderr.isatty()):
        import colorama

        colorama.just_fix_windows_console()


def main() -> None:
    collector.take_charge()
    _open_closed_streams()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A script's background job inherits it as ignored.
    _prepare_output()
    try:
        code = workbench.main(prog_name="workbench", standalone_mode=False) or 0
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except Exception as error:
        from mcp_workbench.cli.output import report_error

        code = report_error(error)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # The reader has left. Python would complain when it flushes again on exit.
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    threading = sys.modules.get("threading")
    if threading and any(thread.name.startswith("textual-") for thread in threading.enumerate()):
        # A terminal that closes sends SIGCONT too. Textual then starts its threads again, and they would spin for good.
        os._exit(int(code))
    collector.exempt_survivors()  # Or Python would search all of it for garbage on its way out.
    sys.exit(int(code))
