"""`workbench new`"""

import contextlib
import re
import sys
from pathlib import Path
from typing import Any

import click

from mcp_workbench.authoring.file_header import collection_header
from mcp_workbench.authoring.naming import collection_path, title_for
from mcp_workbench.authoring.scaffold import DEFAULT_FILE, WRITES, Verified, scaffold
from mcp_workbench.cli import options
from mcp_workbench.cli.commands.login import sign_in_on_terminal
from mcp_workbench.cli.connecting import default_server_settings, read_live, tracing_tap
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, out, report_error, warn
from mcp_workbench.cli.writing import refuse_standard_output, require_new, warn_if_unset
from mcp_workbench.client.auth.signing_in import is_signed_in
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.collection.format.server_keys import AUTH_TYPES, TRANSPORTS
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, ServerSpec
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.core.shell import quoted
from mcp_workbench.core.text import listing, one_line, plural
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server
from mcp_workbench.yamlio.editor import data_of

_SECONDS_FOR_READS = 60.0


@click.command("new", cls=options.TrailingCommand)
@click.argument(
    "file", required=False, type=click.Path(path_type=Path, dir_okay=False), callback=refuse_standard_output
)
@click.option(
    "--server",
    metavar="TARGET",
    shell_complete=options.complete_target,
    help="Ask nothing, and write a step for each of this server's tools.",
)
@click.option("--allow-writes", is_flag=True, help="Try the tools that write, too. Use data that you can lose.")
@options.allow_remote_option
@click.option("--no-calls", is_flag=True, help="Call no tool: every step is a guess, without checks.")
@options.force_option("Replace FILE if it exists.")
@options.target_options
def command(file: Path | None, server: str | None, force: bool, no_calls: bool, **flags: Any) -> None:
    """Start a collection: through a few questions, or from --server without any.

    FILE gets the suffix .yaml if it lacks one. With --server it defaults to tests.mcp.yaml. Tools marked read-only
    are called, as by 'workbench learn', so that their steps get checks.
    """
    shared = options.SharedFlags.take(flags)
    if no_calls and flags["allow_writes"]:
        raise click.UsageError("--no-calls forbids what --allow-writes allows: give only one of them.")
    run_options, target = shared.run_options(), shared.target(server)
    if target is None and not sys.stdin.isatty():
        raise WorkbenchError("there is no terminal to ask questions on", "Name the server with --server TARGET.")
    name = title_for(file or Path(DEFAULT_FILE))
    if target is None:
        name = click.prompt("Name", default=name, err=True)
        file = file or Path(
            click.prompt(
                "File", default=f"{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-') or 'tests'}.mcp.yaml", err=True
            )
        )
    file = collection_path(file or DEFAULT_FILE)
    require_new(file, force=force)
    if target is None:
        target, catalog = _ask_until_connected(run_options)
        tools = _ask_for_tools(catalog) if catalog and catalog.items["tools"] else []
    else:
        catalog, tools = run_interruptibly(read_live(target, run_options)), None
    head, secrets = collection_header(file, name, default_server(target, run_options.servers), target, run_options)
    verified = Verified()
    if catalog and not no_calls:
        needed, verified = _learn(file, target, run_options, catalog, tools, **flags)
        head |= needed
    text = scaffold(file, head, catalog, tools, verified)
    write_atomically(file, text)
    count = plural(len(data_of(text)["steps"]), "step")
    count += f", {len(verified.steps)} of them verified" * bool(verified.steps)
    out.print(f"Wrote {display_path(file)} with {count}. Next:")
    word = quoted(display_path(file))
    out.print(f"  workbench {word}", Styled("   to edit it", "dim"))
    out.print(f"  workbench run {word} --skip-tags {WRITES}", Styled("   to run the steps that only read", "dim"))
    warn_if_unset((secret.variable for secret in secrets), run_options.inputs.environ)


def _learn(
    file: Path,
    target: Collection,
    run_options: RunOptions,
    catalog: Catalog,
    tools: list[str] | None,
    *,
    allow_writes: bool,
    allow_remote: bool,
) -> tuple[JsonObject, Verified]:
    """Whatever goes wrong here, the guesses are still written."""
    listed = dict(catalog.named("tools"))
    left_out = [name for name in listed if tools is not None and name not in tools]
    if not any(allow_writes or is_read_only(tool) for name, tool in listed.items() if name not in left_out):
        return {}, Verified()
    from mcp_workbench.learning.first_steps import first_steps
    from mcp_workbench.learning.learner import Learner
    from mcp_workbench.learning.model import LearnEvent, LearnOptions, Progressed
    from mcp_workbench.learning.report import progress_text

    def listen(event: LearnEvent) -> None:
        if isinstance(event, Progressed):
            err.status(progress_text(event))

    if allow_writes:
        warn("new will create, change and delete things on this server", "Use only data that you can lose.")
    seconds = LearnOptions.max_time if allow_writes else _SECONDS_FOR_READS
    asked = LearnOptions(allow_writes=allow_writes, deny=left_out, allow_remote=allow_remote, max_time=seconds)
    with contextlib.suppress(OSError):  # The server's folder is reckoned from it. Writing the file reports a failure.
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        learner = Learner(target, file, run_options, asked, tracing_tap(run_options.servers.trace), listen)
        run_interruptibly(learner.execute())
    except WorkbenchError as error:
        warn(f"every step is a guess: {error.message}", error.hint)
        return {}, Verified()
    finally:
        err.status("")
    return first_steps(learner)


def _ask_until_connected(run_options: RunOptions) -> tuple[Collection, Catalog | None]:
    while True:
        target = Collection("", servers={DEFAULT_SERVER: _ask_for_server()})
        try:
            _sign_in_if_needed(target, run_options)
            catalog = run_interruptibly(read_live(target, run_options.with_servers(trace=False)))
        except WorkbenchError as error:
            report_error(error)
            if click.confirm("Change the settings and try again?", default=True, err=True):
                continue
            return target, None
        err.print(Styled("✓ Connected", "green"), f", in revision {catalog.identity.protocol}")
        return target, catalog


def _sign_in_if_needed(target: Collection, run_options: RunOptions) -> None:
    keys = as_object(target.servers[DEFAULT_SERVER].settings)
    if keys.get("auth") == {"type": "oauth"}:
        with default_server_settings(target, run_options) as settings:
            if not is_signed_in(settings):
                sign_in_on_terminal(target, run_options)


def _ask_for_server() -> ServerSpec:
    transport = click.prompt("Transport", type=click.Choice(TRANSPORTS), default="stdio", err=True)
    if transport == "stdio":
        return ServerSpec(click.prompt("Command line, or a saved server's name", default="demo", err=True))
    settings: JsonObject = {
        "url": click.prompt("URL", err=True),
        **({"transport": "sse"} if transport == "sse" else {}),
    }
    kind = click.prompt("Auth", type=click.Choice(["none", *AUTH_TYPES]), default="none", err=True)
    if kind != "none":
        answers = {
            key: click.prompt(key.capitalize(), hide_input=key != "username", err=True) for key in AUTH_TYPES[kind][0]
        }
        header = {"header": click.prompt("Header", default="X-API-Key", err=True)} if kind == "api_key" else {}
        settings["auth"] = {"type": kind, **answers, **header}
    return ServerSpec(settings)


def _ask_for_tools(catalog: Catalog) -> list[str]:
    tools = list(catalog.named("tools"))
    for number, (name, tool) in enumerate(tools, 1):
        about = one_line(as_text(tool.get("description") or ""), 60)
        err.print(
            f"{number:>4}  ",
            Styled(one_line(name), "bold"),
            Styled(f"  {'' if is_read_only(tool) else f'[{WRITES}] '}{about}", "dim"),
        )
    while True:
        answer = click.prompt(
            "Tools to start from (numbers or names, 'all' or 'none')", default="all", err=True
        ).strip()
        if answer in ("all", "none"):
            return [name for name, _ in tools if answer == "all"]
        known = {word: name for number, (name, _) in enumerate(tools, 1) for word in (str(number), name)}
        words = re.findall(r"[^\s,]+", answer)
        if not (unknown := [word for word in words if word not in known]):
            return [known[word] for word in words]
        err.print(Styled(f"There is no tool {listing(unknown)}.", "red"))
