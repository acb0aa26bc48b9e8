"""Baselines for `snapshot`, kept in `NAME.snap.json` beside the collection."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from mcp_workbench.collection.model import Collection, Step
from mcp_workbench.core.diff import differences
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import STORED_FORMAT, read_stored
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, format_path, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import listing
from mcp_workbench.engine.paths import parse_path
from mcp_workbench.engine.results import CheckResult, Status

IGNORED = "<ignored>"


def baseline_path(collection_path: Path) -> Path:
    return collection_path.with_name(f"{collection_path.stem}.snap.json")


def write_baselines(path: Path, changed: JsonObject) -> None:
    """Read again just before writing, so that the other rows and runs of the file keep theirs."""
    baselines = {**as_object(read_stored(path).get("snapshots")), **changed}
    write_atomically(
        path, to_json({"format": STORED_FORMAT, "snapshots": dict(sorted(baselines.items()))}, indent=2) + "\n"
    )


def step_key(step: Step) -> str:
    """A name that does not depend on where the step stands."""
    if step.id or step.name:
        return step.label
    details = [getattr(step.action, name, None) for name in ("args", "params", "variables")]
    if not any(details):
        return f"{step.action.kind} {step.target}"
    return f"{step.action.kind} {step.target} {hashlib.sha256(to_json(details).encode()).hexdigest()[:8]}"


class Snapshots:
    def __init__(self, collection: Collection, *, update: bool, row_label: str | None) -> None:
        self._collection = collection
        self._path = baseline_path(collection.path) if collection.path else None
        self._update = update
        self._row_label = row_label
        self._changed: JsonObject = {}
        self._uses: Counter[str] = Counter()

    @cached_property
    def _baselines(self) -> JsonObject:
        return as_object(read_stored(self._path).get("snapshots")) if self._path else {}

    @cached_property
    def _step_keys(self) -> dict[Step, str]:
        seen: Counter[str] = Counter()
        keys = {}
        for _, step in self._collection.walk():
            key = step_key(step)
            seen[key] += 1
            keys[step] = key if seen[key] == 1 else f"{key} #{seen[key]}"
        return keys

    def key(self, step: Step, turns: Sequence[str]) -> str:
        """Asked for once each time the step runs."""
        key = self._step_keys[step] + "".join(f" [{label}]" for label in (*turns, self._row_label) if label)
        self._uses[key] += 1
        return key if self._uses[key] == 1 else f"{key} (again {self._uses[key] - 1})"

    def compare(self, step: Step, key: str, output: Json) -> CheckResult:
        """`output` is already masked, so that no secret enters a baseline."""
        ignored = [parse_path(path) for path in as_object(step.snapshot).get("ignore", ())]
        result = CheckResult("snapshot", Status.PASSED, "the output matches its snapshot", key)
        result.line = step.origin.child("snapshot").line
        try:
            known, baseline = key in self._baselines, self._baselines.get(key)
        except WorkbenchError as error:
            result.status, result.message, result.hint = Status.ERROR, error.message, error.hint
            return result
        for path in ignored:
            output, baseline = path.replaced(output, IGNORED), path.replaced(baseline, IGNORED)
        result.expected, result.actual = baseline, output
        changed = [format_path(difference.path) for difference in differences(baseline, output)]
        if known and not changed:
            return result
        if self._update:
            result.message = f"the snapshot was {'updated' if known else 'written'}"
            return result
        result.status = Status.FAILED
        if known:
            result.message = f"the output differs from its snapshot at {listing(changed, 4)}"
            result.hint = (
                "If the change is right, accept it with --update-snapshots. "
                "If it always varies, list it under 'ignore'."
            )
        else:
            result.message, result.hint = "there is no snapshot for this step yet", "Write it with --update-snapshots."
        return result

    def keep(self, comparison: CheckResult) -> None:
        """Called only for a step that passed, so that an update never records a failure."""
        if self._update and (
            comparison.subject not in self._baselines
            or any(differences(self._baselines[comparison.subject], comparison.actual))
        ):
            self._changed[comparison.subject] = comparison.actual

    def save(self, masker: Masker) -> None:
        if self._changed and self._path:
            write_baselines(self._path, masker.value(self._changed))
