"""The reports of recent runs, one file each."""

import contextlib
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import data_folder, read_stored
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.json_report import report_from_json

MAX_ENTRIES = 100
MAX_BYTES = 100_000_000


def history_folder() -> Path:
    return data_folder() / "history"


def history_files() -> list[Path]:
    """Newest first."""
    try:
        return sorted(history_folder().glob("*.json"), reverse=True)
    except OSError:
        return []


def remember(report: JsonObject) -> None:
    try:
        folder = Path.cwd()
    except FileNotFoundError:
        raise WorkbenchError("the current folder no longer exists") from None
    entry = to_json({**report, "folder": str(folder)}, compact=True)
    write_atomically(history_folder() / f"{report['runs'][0]['run_id']}.json", entry, private=True)
    size = 0
    for index, path in enumerate(history_files()):
        with contextlib.suppress(OSError):  # Another run may be pruning too.
            size += path.stat().st_size
            if index >= MAX_ENTRIES or (index and size > MAX_BYTES):
                path.unlink()


def recall(path: Path) -> tuple[Report, Path]:
    """A stored report, and the folder that its paths start at."""
    stored = read_stored(path)
    try:
        return report_from_json(stored), Path(stored.get("folder", "."))
    except (KeyError, TypeError, ValueError):
        raise WorkbenchError(f"{path} is not a report", "Delete it.") from None
