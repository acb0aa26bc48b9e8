"""The flags that several commands share, so that each means the same everywhere."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import click

from mcp_workbench.cli.output import masker
from mcp_workbench.collection.assignments import parse_variables
from mcp_workbench.collection.format.server_keys import PROTOCOLS, TRANSPORTS
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, ServerSpec
from mcp_workbench.core.durations import parse_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import environ_with
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import secrets_in_pairs
from mcp_workbench.engine.selection import Selection

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from mcp_workbench.engine.options import RunOptions
    from mcp_workbench.hosts.model import Host

Function = TypeVar("Function", bound=Callable[..., Any])


class TrailingCommand(click.Command):
    """A command that takes `-- COMMAND ARG...` off the end, and passes it on as `command_line`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        command_line = args[cut + 1 :]
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["command_line"] = command_line
        return rest

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        formatter.write_text("'-- COMMAND ARG...' at the end may stand in place of a TARGET.")


class DurationType(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value) or self.fail("it must be longer than zero", param, ctx)
        except WorkbenchError as error:
            self.fail(f"{error.message}. {error.hint}", param, ctx)


def percent(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?%?", text) or float(text.removesuffix("%")) > 100:
        raise ValueError("write a number from 0 to 100, such as 80")
    return float(text.removesuffix("%"))


def complete_target(ctx: click.Context, param: click.Parameter | None, incomplete: str) -> list["CompletionItem"]:
    """The names of servers. When none fits, the shell completes a file's."""
    from click.shell_completion import CompletionItem

    from mcp_workbench.servers.targets import server_names

    names = [CompletionItem(name) for name in server_names() if name.startswith(incomplete)]
    return names or [CompletionItem(incomplete, type="file")]


class ShardType(click.ParamType):  # type: ignore[type-arg]
    name = "shard"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", value.strip())
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            self.fail("write I/N with I from 1 to N, such as 2/4", param, ctx)
        return int(match[1]), int(match[2])


def _all(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def repeatable(*names: str, help: str, **keywords: Any) -> Callable[[Function], Function]:
    return click.option(*names, multiple=True, help=f"{help} May be repeated.", **keywords)


def output_option(*formats: str) -> Callable[[Function], Function]:
    choice = click.Choice(["text", *formats])
    return click.option("-o", "--output", type=choice, default="text", help="What to print. Default: text.")


def out_option(help: str, **keywords: Any) -> Callable[[Function], Function]:
    path = click.Path(path_type=Path, readable=False, dir_okay=False, allow_dash=True)
    return click.option("--out", "out_file", type=path, metavar="FILE", help=help, **keywords)


def force_option(help: str) -> Callable[[Function], Function]:
    return click.option("--force", is_flag=True, help=help)


def quiet_option(help: str) -> Callable[[Function], Function]:
    return click.option("-q", "--quiet", is_flag=True, help=help)


def verbose_option(help: str) -> Callable[[Function], Function]:
    return click.option("-v", "--verbose", is_flag=True, help=help)


def report_dir_option(files: str) -> Callable[[Function], Function]:
    folder = click.Path(path_type=Path, file_okay=False)
    return click.option("-R", "--report-dir", type=folder, metavar="DIR", help=f"Also write {files} here.")


def host_option(help: str) -> Callable[[Function], Function]:
    return repeatable("--host", "hosts", metavar="NAME|FILE", help=help, shell_complete=complete_host)


def complete_host(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from mcp_workbench.hosts.loading import EVERY_HOST, built_in_hosts

    return [name for name in (*built_in_hosts(), EVERY_HOST) if name.startswith(incomplete)]


def seed_option(what: str, default: int = 0) -> Callable[[Function], Function]:
    help = f"The same seed gives the same {what}. Default: {default}."
    return click.option("--seed", type=int, default=default, metavar="N", help=help)


target_argument = click.argument("target", required=False, shell_complete=complete_target)
paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="PATH..."
)
debug_option = click.option("--debug", is_flag=True, expose_value=False, hidden=True)
headless_option = click.option(
    "--headless", is_flag=True, help="Print lines of text. Implied in CI and without a terminal."
)
env_file_option = repeatable(
    "--env-file",
    "env_files",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read environment variables from a file.",
)
adjustment_options = _all(
    repeatable("-H", "--header", "headers", metavar="'NAME: VALUE'", help="A header for the server."),
    repeatable("--server-env", metavar="NAME=VALUE", help="An environment variable for the server."),
    click.option("--transport", type=click.Choice(TRANSPORTS), help="Pin the transport."),
)
protocol_option = click.option(
    "--protocol", type=click.Choice(PROTOCOLS), metavar="REVISION", help=f"Pin the revision: {', '.join(PROTOCOLS)}."
)
protocols_option = repeatable(
    "--protocol",
    "protocols",
    type=click.Choice(PROTOCOLS),
    metavar="REVISION",
    help=f"Pin the revision, and run once with each: {', '.join(PROTOCOLS)}.",
)
data_option = click.option(
    "--data",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Rows of variables, one for each run: CSV, TSV, JSON, JSON Lines or YAML.",
)
timeout_option = click.option(
    "--timeout", type=DurationType(), help="The longest silence, in connecting and in each call."
)
trace_option = click.option("--trace", is_flag=True, help="Print every frame to standard error.")
server_option = click.option(
    "--server", metavar="TARGET", shell_complete=complete_target, help="Replace the default server."
)
server_or_contract_option = click.option(
    "--server",
    metavar="TARGET",
    shell_complete=complete_target,
    help="Replace the default server, with another or with a lock or contract file.",
)
selection_options = _all(
    repeatable("--tags", metavar="A,B", help="Run only tests, or steps, with one of these tags."),
    repeatable("--skip-tags", metavar="A,B", help="Leave out tests, or steps, with one of these tags."),
    repeatable(
        "-k",
        "patterns",
        metavar="PATTERN",
        help="Run only tests whose name, or steps whose id, name or tool, contains this.",
    ),
)
safe_option = click.option("--safe", is_flag=True, help="Refuse programs, and tools that are not marked read-only.")
server_name_option = click.option(
    "--server-name", metavar="NAME", help="The name under which a host's users add the server. Default: its own."
)
allow_remote_option = click.option("--allow-remote", is_flag=True, help="Allow a host that is not loopback.")
variable_options = _all(
    repeatable("-e", "--var", "variables", metavar="NAME=VALUE", help="Set a variable; NAME:=JSON for other types."),
    click.option("-E", "--environment", metavar="NAME", help="Pick one of the collection's environments."),
    env_file_option,
)
target_options = _all(adjustment_options, protocol_option, timeout_option, trace_option, variable_options)


def names_in(values: Iterable[str]) -> list[str]:
    """A flag that takes names may be repeated, and each of its values may be a list with commas."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def chosen_hosts(values: Sequence[str], server_name: str | None = None) -> "list[Host]":
    """What `host_option` chooses."""
    if not values:
        if server_name is not None:
            raise WorkbenchError("--server-name matters only to a host", "Add --host, as in --host all.")
        return []
    from mcp_workbench.hosts.loading import hosts_given

    return hosts_given(values)


def selection(flags: dict[str, Any]) -> Selection:
    """What `selection_options` choose. An empty tag is kept, so that `--tags "$UNSET"` does not select every step."""
    tags, skipped = (frozenset(names_in(flags[key]) or flags[key]) for key in ("tags", "skip_tags"))
    return Selection(tags, skipped, flags["patterns"])


def _pairs(texts: Sequence[str], separators: str, form: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        match = re.fullmatch(rf"([^{separators}\s]+)\s*[{separators}] ?(.*)", text, re.DOTALL)
        if match is None:
            raise WorkbenchError(f"a value is not of the form {form}", "Put it in quotes if it has spaces.")
        pairs[match[1]] = match[2]
    masker.add(list(secrets_in_pairs(pairs)))
    return pairs


@dataclass(frozen=True)
class SharedFlags:
    """The values of the flags that several commands share: how to reach a server, and variables."""

    headers: Sequence[str] = ()
    server_env: Sequence[str] = ()
    transport: str | None = None
    protocol: str | None = None
    timeout: float | None = None
    trace: bool = False
    variables: Sequence[str] = ()
    environment: str | None = None
    env_files: Sequence[Path] = ()
    command_line: Sequence[str] = field(default_factory=list)

    @classmethod
    def take(cls, flags: dict[str, Any]) -> Self:
        """Remove the shared flags from a command's."""
        return cls(**{item.name: flags.pop(item.name) for item in fields(cls) if item.name in flags})

    def overrides(self) -> JsonObject:
        keys = {
            "headers": _pairs(self.headers, ":=", "--header 'NAME: VALUE'"),
            "env": _pairs(self.server_env, "=", "--server-env NAME=VALUE"),
            "transport": self.transport,
            "connect_timeout": self.timeout and f"{self.timeout:f}s",
        }
        return {key: value for key, value in keys.items() if value}

    def run_options(self) -> "RunOptions":
        """What these flags ask of a run."""
        from mcp_workbench.engine.options import Inputs, Policy, RunOptions, ServerOptions

        return RunOptions(
            Inputs(parse_variables(self.variables), self.environment, environ_with(self.env_files)),
            ServerOptions(overrides=self.overrides(), protocol=self.protocol, trace=self.trace),
            policy=Policy(timeout=self.timeout),
        )

    def target(self, text: str | None) -> Collection | None:
        """A collection without steps whose one server is the TARGET, and whose variables are those it may use."""
        from mcp_workbench.servers.targets import command_settings, target_collection

        if text is not None and self.command_line:
            raise WorkbenchError("there is both a TARGET and a command after --", "Give only one of them.")
        if self.command_line:
            return Collection("", servers={DEFAULT_SERVER: ServerSpec(command_settings(list(self.command_line)))})
        return None if text is None else target_collection(text)

    def stored_contract(self, text: str | None) -> tuple[Path, str | None] | None:
        """The file, and the server in it, if the TARGET is a lock or a contract file."""
        from mcp_workbench.servers.targets import contract_target

        return contract_target(text) if text and not self.command_line else None

    def required_target(self, text: str | None) -> Collection:
        if collection := self.target(text):
            return collection
        raise click.UsageError("Missing TARGET: 'demo', a saved name, a URL, a collection, or a command line.")

    def replacement_server(self, text: str | None) -> ServerSpec | None:
        """For `--server`."""
        collection = self.target(text)
        return next(iter(collection.servers.values())) if collection else None
