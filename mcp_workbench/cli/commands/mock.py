"""`workbench mock`"""

from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.listening import listen_options, run_server, take_address
from mcp_workbench.collection.discovery import SUFFIXES
from mcp_workbench.collection.side_files import RECORDING_SUFFIX
from mcp_workbench.contract.files import read_contract
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.durations import parse_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_bytes
from mcp_workbench.recording.recording_file import Recording, read_recording
from mcp_workbench.servers.targets import contract_target


def _latency(ctx: click.Context, param: click.Parameter, text: str) -> tuple[float, float]:
    low, dots, high = text.partition("..")
    try:
        shortest, longest = sorted(map(parse_duration, (low, high if dots else low)))
    except WorkbenchError as error:
        raise click.BadParameter(f"{error.message}. {error.hint}") from None
    return shortest, longest


def _rate(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise click.BadParameter("write a share from 0 to 1, such as 0.2, or 20%")
    return rate


@click.command("mock")
@click.argument("file", type=click.Path(readable=False))
@click.option(
    "--latency", default="0", callback=_latency, metavar="DURATION", help="Wait before each answer: 200ms, or 50ms..2s."
)
@click.option("--fail-rate", default="0", callback=_rate, metavar="SHARE", help="Fail this share of calls: 0.2 or 20%.")
@options.seed_option("failures")
@listen_options
def command(file: str, latency: tuple[float, float], fail_rate: float, seed: int, **flags: Any) -> None:
    """Stand in for a server, offline.

    FILE is a collection that 'workbench record' wrote, whose results are played back; or a lock or the output of
    'workbench inspect -o json', for which results are made up to fit each tool's outputSchema.
    """
    address = take_address(flags)
    recording = _read(file)
    import_to_last("mcp")
    from mcp_workbench.recording.mock.server import FaultInjection, build_mock

    run_server(
        build_mock(recording.catalog, recording.calls, FaultInjection(latency, fail_rate, seed)), address, "the mock"
    )


def _read(file: str) -> Recording:
    path = Path(file)
    if file.endswith(RECORDING_SUFFIX):
        return read_recording(path)
    if stored := contract_target(file):
        return Recording(read_contract(*stored), [])
    if path.suffix.lower() in SUFFIXES:
        read_bytes(path)  # A slip in the name gets the error that suggests a file.
        return read_recording(path)
    if path.is_file():
        return Recording(read_contract(path), [])
    raise WorkbenchError(
        f"'{file}' is not a file",
        "A mock needs no server: give a recorded collection, or a file from 'workbench lock TARGET'.",
    )
