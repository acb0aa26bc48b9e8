"""`workbench call`"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_json, print_problem
from mcp_workbench.cli.questions import ask_on_terminal
from mcp_workbench.collection.assignments import parse_assignment
from mcp_workbench.collection.loader import from_data
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.encoding import decode
from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.jsonvalue import JsonObject, describe_type, parse_json, to_json
from mcp_workbench.core.wording import addressing
from mcp_workbench.engine import events
from mcp_workbench.engine.options import Asking
from mcp_workbench.engine.results import Cause, StepResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.servers import EVERY_QUESTION
from mcp_workbench.reports.details import attachments, progress_text, stderr_lines
from mcp_workbench.reports.trace import frame_line
from mcp_workbench.schema.coercion import LooseText

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def _complete_first(ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
    return [] if ctx.params.get("words") else options.complete_target(ctx, param, incomplete)


@click.command("call", cls=options.TrailingCommand)
@click.argument("words", nargs=-1, metavar="TARGET TOOL [NAME=VALUE | NAME:=JSON]...", shell_complete=_complete_first)
@click.option("--args", "document", metavar="JSON|@FILE|-", help="The arguments as one JSON object.")
@click.option("--resource", metavar="URI", help="Read this resource instead of calling a tool.")
@click.option("--prompt", metavar="NAME", help="Get this prompt instead of calling a tool.")
@click.option("--no-precheck", is_flag=True, help="Send the call even if the tool's schema rejects it.")
@options.output_option("json")
@options.target_options
def command(
    words: Sequence[str],
    document: str | None,
    resource: str | None,
    prompt: str | None,
    no_precheck: bool,
    output: str,
    **flags: Any,
) -> ExitCode:
    """Call one of TARGET's tools and print its output; -o json prints the raw result.

    The tool's schema decides the type of each NAME=VALUE, so zip=01230 stays text and count=5 becomes a number.
    """
    shared = options.SharedFlags.take(flags)
    rest = list(words)
    collection = shared.required_target(rest.pop(0) if rest and not shared.command_line else None)
    step = _step(rest, document, resource, prompt)
    if no_precheck and "tool" in step:
        step["precheck"] = False
    collection.steps, collection.defaults.retry = from_data({"steps": [escape(step)]}).steps, None
    asker = ask_on_terminal if sys.stdin.isatty() and document != "-" else None
    run_options = replace(shared.run_options(), asking=Asking(asker, frozenset(EVERY_QUESTION)))
    run = Run(collection, run_options, _show_activity, masker)
    with addressing("call"):
        result = run_interruptibly(run.execute(), run.stop)
    err.status("")
    for problem in result.errors:
        print_problem(problem)
    for finished in result.steps:
        _print_outcome(finished, output)
    return result.exit_code


def _step(words: list[str], document: str | None, resource: str | None, prompt: str | None) -> JsonObject:
    if resource is not None:
        if words or document or prompt:
            raise click.UsageError("--resource takes no tool, prompt or arguments.")
        return {"resource": resource}
    if prompt is None and (not words or "=" in words[0]):
        raise click.UsageError("Missing TOOL, --resource or --prompt. 'workbench inspect TARGET' lists them.")
    action = {"tool": words.pop(0)} if prompt is None else {"prompt": prompt}
    arguments = _read_arguments(document) if document is not None else {}
    return {**action, "args": arguments | dict(parse_assignment(word, LooseText) for word in words)}


def _read_arguments(document: str) -> JsonObject:
    if document == "-":
        text = decode(sys.stdin.buffer.read(), "standard input")
    else:
        text = read_text(Path(document[1:])) if document.startswith("@") else document
    try:
        arguments = parse_json(text)
    except ValueError as error:
        raise WorkbenchError(
            f"--args is not JSON: {error}", "Give an object in single quotes, @FILE, or - for standard input."
        ) from None
    if not isinstance(arguments, dict):
        raise WorkbenchError(f"--args must be an object, but is {describe_type(arguments)}", 'Write {"name": value}.')
    return arguments


def _show_activity(event: events.RunEvent) -> None:
    match event:
        case events.FrameSeen(frame=frame):
            err.print_lines([frame_line(frame, masker)])
        case events.ServerStarting():
            err.status("connecting…")
        case events.ServerConnected():
            err.status("waiting for the answer…")
        case events.StepProgressed(report=report) if err.is_interactive:
            err.status(progress_text(report, 30))
        case events.StepProgressed(report=report):
            err.print(f"progress: {progress_text(report)}")


def _print_outcome(step: StepResult, output: str) -> None:
    if step.reply.received and output == "json":
        print_json(step.reply.result if step.reply.error is None else {"error": step.reply.error})
    elif step.reply.received and step.reply.error is None:
        if step.reply.text or step.reply.output != "":
            structured = "structuredContent" in step.reply.result or (
                out.is_interactive and isinstance(step.reply.output, dict | list)
            )
            out.print(to_json(step.reply.output, indent=2) if structured else step.reply.text)
        out.print_lines([[Styled(text, "dim")] for text in attachments(step.reply.result)])
    for warning in step.warnings:
        print_problem(warning)
    if step.went_wrong:
        already_shown = step.reply.result is not None and step.reply.result.get("isError") and output == "text"
        message = (step.message or "").removesuffix(f": {step.reply.text}" if already_shown else "")
        print_problem(Problem(message, _hint_for_the_command_line(step)))
        err.print_lines(stderr_lines(step))


def _hint_for_the_command_line(step: StepResult) -> str | None:
    """The engine's hints speak of a step's keys."""
    if step.cause is Cause.QUESTION:
        return "Run this on a terminal to be asked, or script the reply in a collection with 'answers'."
    if step.cause is Cause.ARGUMENTS:
        return "'workbench inspect TARGET' shows what it takes; --no-precheck sends it anyway."
    return None if step.reply.received else step.hint
