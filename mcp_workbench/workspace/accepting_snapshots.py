"""Accepting one changed snapshot."""

from mcp_workbench.collection.baseline_writer import rewrite_baselines
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.side_files import Baseline, baseline_path, write_baselines
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.engine.results import INLINE_BASELINE, CheckResult


def accept_snapshot(document: Document, address: KeyPath, check: CheckResult) -> None:
    if check.subject != INLINE_BASELINE:
        write_baselines(baseline_path(document.path), {check.subject: Baseline(check.actual, check.actual_rest or {})})
        return
    step = dict(document.loaded.valid().walk()).get(address)
    if step is None or "include" in address or document.is_dirty or document.changed_on_disk(thorough=True):
        raise WorkbenchError(
            "this baseline is written in a file that is included or has changed",
            "Save it, and run it with --update-snapshots.",
        )
    rewrite_baselines(document.path, [(step.origin.child("baseline"), check.actual)])
    document.reload()
