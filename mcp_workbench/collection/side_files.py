"""The files that stand beside a collection: its snapshots and its recording."""

from pathlib import Path

from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import STORED_FORMAT, locked, read_stored
from mcp_workbench.core.jsonvalue import JsonObject, as_object, to_json

RECORDING_SUFFIX = ".recording.json"


def baseline_path(collection_path: Path) -> Path:
    return collection_path.with_name(f"{collection_path.stem}.snap.json")


def write_baselines(path: Path, changed: JsonObject) -> None:
    """Read again just before writing, so that the other rows and runs of the file keep theirs."""
    with locked(path):
        baselines = {**as_object(read_stored(path).get("snapshots")), **changed}
        content = {"format": STORED_FORMAT, "snapshots": dict(sorted(baselines.items()))}
        write_atomically(path, to_json(content, indent=2) + "\n")


def recording_path(collection_path: Path) -> Path:
    return collection_path.with_name(collection_path.stem + RECORDING_SUFFIX)
