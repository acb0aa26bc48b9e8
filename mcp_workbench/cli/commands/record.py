"""`workbench record`"""

import os
import sys
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import default_server_settings, frame_printer
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, print_problem, report_error
from mcp_workbench.cli.writing import require_new, warn_if_unset
from mcp_workbench.client.tap import Frame, Tap, as_warning
from mcp_workbench.collection.discovery import SUFFIXES
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.shell import quoted
from mcp_workbench.core.text import plural
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.recording.proxy import Proxy
from mcp_workbench.recording.recorder import Recorder, recorded_files


@click.command("record", cls=options.TrailingCommand)
@click.argument("file", metavar="OUT.yaml", type=click.Path(path_type=Path, dir_okay=False, readable=False))
@options.target_argument
@click.option("--no-result", is_flag=True, help="Keep the calls, and leave their results out.")
@click.option(
    "--replay", is_flag=True, help="When the client has gone, make its calls again, writes too, to see what varies."
)
@options.force_option("Replace the files if they exist, once the first call is complete.")
@options.adjustment_options
@click.option(
    "--timeout", type=options.DurationType(), help="The longest wait for the server's first answer, and in a replay."
)
@options.trace_option
@options.variable_options
def command(file: Path, target: str | None, no_result: bool, replay: bool, force: bool, **flags: Any) -> ExitCode:
    """Pass a client's messages on to TARGET, and write its calls as a collection.

    Have the client start this command in place of the server. Beside OUT.yaml it writes OUT.snap.json, with the
    snapshots, and OUT.recording.json, from which 'workbench mock OUT.yaml' answers.
    """
    shared = options.SharedFlags.take(flags)
    if replay and no_result:
        raise click.UsageError("--replay compares results, and --no-result leaves them out: give only one of them.")
    _check_output(file, force=force)
    run_options, collection = shared.run_options(), shared.required_target(target)
    faults: dict[str, Exception] = {}

    def on_fault(error: Exception) -> None:
        if faults.setdefault(str(error), error) is error:
            report_error(error)

    with default_server_settings(collection, run_options) as settings:
        recorder = Recorder(file, collection, run_options, masker, with_results=not no_result)
        tap = Tap(masker)
        tap.listeners.append(frame_printer(shared.trace) or _print_remarks)
        if sys.stdin.isatty():
            err.print("Waiting for a client's messages on standard input. Put this command in the client's config.")
        try:
            run_interruptibly(Proxy(settings, recorder.traffic, tap, on_fault).run(shared.timeout))
        except KeyboardInterrupt:
            pass  # A signal is how most clients end a server.
        finally:
            if not faults:
                _summarise(recorder, run_options)
    if faults:
        return ExitCode.INVALID
    return _replay(recorder) if replay and recorder.call_count else ExitCode.PASSED


def _replay(recorder: Recorder) -> ExitCode:
    err.print("Replaying the calls on fresh servers…")
    if failure := run_interruptibly(recorder.replay()):
        message = f"the recording was left as it is, since its replay failed: {failure}"
        report_error(WorkbenchError(message, "A replay needs the server in the state that the recording began with."))
        return ExitCode.FAILED
    err.print("They pass, and what varies is now left open.")
    return ExitCode.PASSED


def _check_output(file: Path, *, force: bool) -> None:
    if file.suffix.lower() not in SUFFIXES:
        hint = "The file comes first: workbench record OUT.yaml TARGET"
        raise WorkbenchError(f"'{file}' is not the name of a YAML file", hint)
    for path in recorded_files(file):
        require_new(path, force=force)
    folder = next(parent for parent in file.absolute().parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        hint = "A client may start the recorder in any folder, so give an absolute path."
        raise WorkbenchError(f"cannot write {file.absolute()}: {folder} is not a folder that takes new files", hint)


def _print_remarks(frame: Frame) -> None:
    if frame.kind == "stderr":
        err.print(masker.text(frame.text))
    elif frame.kind == "warning":
        print_problem(as_warning(frame.text))
    for violation in frame.violations:
        print_problem(as_warning(violation))


def _summarise(recorder: Recorder, run_options: RunOptions) -> None:
    name = display_path(recorder.path)
    if not recorder.call_count:
        err.print(f"No call was completed, so {name} was not written.")
        return
    err.print(f"Recorded {plural(recorder.call_count, 'call')}. Replay with: workbench run {quoted(name)}")
    warn_if_unset(recorder.variables, run_options.inputs.environ)
