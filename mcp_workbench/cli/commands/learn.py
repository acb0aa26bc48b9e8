"""`workbench learn`"""

from pathlib import Path
from typing import Any

import click

from mcp_workbench.authoring.naming import collection_path
from mcp_workbench.authoring.scaffold import DEFAULT_FILE
from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import tracing_tap
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_json, print_problem, warn
from mcp_workbench.cli.writing import refuse_standard_output, warn_if_unset
from mcp_workbench.collection.discovery import SUFFIXES
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.shell import quoted
from mcp_workbench.core.text import plural
from mcp_workbench.learning.hints import Hints, read_hints
from mcp_workbench.learning.learner import Learner
from mcp_workbench.learning.model import LearnEvent, LearnOptions, Phase, Progressed
from mcp_workbench.learning.report import learn_json, progress_text, report_lines

_DEFAULTS = LearnOptions()


@click.command("learn", cls=options.TrailingCommand)
@options.target_argument
@options.out_option(f"The collection to write. Default: {DEFAULT_FILE}.", callback=refuse_standard_output)
@click.option("--allow-writes", is_flag=True, help="Call every tool. Use data that you can lose.")
@options.repeatable(
    "--allow", metavar="TOOL", help="Call this tool although it is not read-only, or may change what was there before."
)
@options.repeatable("--deny", metavar="TOOL", help="Never call this tool; * stands for any letters.")
@options.allow_remote_option
@click.option("--hints", type=click.Path(path_type=Path), metavar="FILE", help="Values that cannot be guessed.")
@options.seed_option("tests", _DEFAULTS.seed)
@click.option("--max-time", type=options.DurationType(), default="2m", help="Finish within this long. Default: 2m.")
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    default=_DEFAULTS.max_calls,
    metavar="N",
    help=f"Stop searching after this many calls. Default: {_DEFAULTS.max_calls}.",
)
@options.force_option("Replace the --out file if it exists.")
@click.option("--update", is_flag=True, help="Add to the --out file tests for the tools that it lacks.")
@options.output_option("json")
@options.target_options
def command(target: str | None, out_file: Path | None, force: bool, output: str, **flags: Any) -> ExitCode:
    """Explore TARGET, and write a suite of tests that it passes.

    Only tools marked read-only are called, unless --allow-writes is given. Every test is replayed on fresh servers
    before it is written. Ctrl-C ends the search, and still writes what can be verified.
    """
    shared, file = options.SharedFlags.take(flags), collection_path(out_file or DEFAULT_FILE)
    if flags["update"] and not (out_file or file.exists()) and target and target.lower().endswith(SUFFIXES):
        hint = f"To add to {target}, write: workbench learn --update --out {quoted(target)}"
        raise WorkbenchError("--update adds to the file that --out names, and none is named", hint)
    _check_destination(file, force=force, update=flags["update"])
    collection = shared.target(target) if flags["update"] else shared.required_target(target)
    flags |= {key: options.names_in(flags[key]) for key in ("allow", "deny")}
    flags["hints"] = read_hints(flags["hints"]) if flags["hints"] else Hints()
    learn_options, run_options = (
        LearnOptions(**flags, timeout=shared.timeout or _DEFAULTS.timeout),
        shared.run_options(),
    )
    learner = Learner(collection, file, run_options, learn_options, tracing_tap(shared.trace), _Progress())
    if learn_options.allow_writes:
        warn("learn will create, change and delete things on this server", "Use only data that you can lose.")
    try:
        report = run_interruptibly(learner.execute(), learner.stop)
    finally:
        err.status("")
    name = display_path(file)
    if report.tests:
        write_atomically(file, learner.text())
    for warning in report.warnings:
        print_problem(warning)
    if output == "json":
        print_json(learn_json(report, name if report.tests else None, masker))
    else:
        out.print_lines(report_lines(report, masker))
    if report.tests:
        done = f"Added {plural(len(report.tests), 'test')} to" if learn_options.update else "Wrote"
        err.print(f"{done} {name}. Next: workbench run {quoted(name)}")
        warn_if_unset(report.secret_variables, run_options.inputs.environ)
    else:
        err.print(f"There is no test to write, so {name} was {'left as it is' if file.exists() else 'not written'}.")
    return report.exit_code


def _check_destination(file: Path, *, force: bool, update: bool) -> None:
    """Before the work, which takes minutes."""
    name = display_path(file)
    if force and update:
        raise click.UsageError("--force replaces the file and --update adds to it: give only one of them.")
    if update and not file.exists():
        raise WorkbenchError(f"{name} does not exist, so it cannot be updated", "Leave out --update to write it.")
    if not (force or update) and (file.exists() or file.is_symlink()):
        raise WorkbenchError(f"{name} already exists", "Add to it with --update, or replace it with --force.")
    if not file.absolute().parent.is_dir():
        raise WorkbenchError(f"the folder of {name} does not exist", "Create it, or choose another place.")


class _Progress:
    """One line that changes, on a terminal. Elsewhere, a line for each phase."""

    _phase = Phase.CONNECTING

    def __call__(self, event: LearnEvent) -> None:
        if isinstance(event, Progressed):
            err.status(progress_text(event))
            if event.phase is not self._phase and not err.is_interactive:
                err.print(f"{event.phase}… ({event.reached} of {plural(event.tools, 'tool')} reached)")
            self._phase = event.phase
