"""The files that stand beside a collection: its snapshots and its recording."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import STORED_FORMAT, locked, read_stored
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, to_json
from mcp_workbench.core.secrets import Masker

RECORDING_SUFFIX = ".recording.json"
WHOLE_ANSWERS = "whole answers"
"""What a file of baselines `covers`. An earlier release wrote no such key, and drops it in writing."""

_REST = " <rest>"


class Baseline(NamedTuple):
    """What a snapshot keeps of one answer."""

    output: Json
    rest: JsonObject | None
    """What `result` or `error` says besides. None in a baseline of an earlier release, which covers only the output."""

    def masked(self, masker: Masker) -> "Baseline":
        if not masker.would_change(self):
            return self
        return Baseline(
            masker.value(self.output), self.rest and {root: masker.value(part) for root, part in self.rest.items()}
        )

    def entries(self, key: str) -> JsonObject:
        """As the file holds it."""
        return {key: self.output, key + _REST: self.rest} if self.rest else {key: self.output}


def baseline_path(collection_path: Path) -> Path:
    return collection_path.with_name(f"{collection_path.stem}.snap.json")


def read_baselines(path: Path) -> dict[str, Baseline]:
    content = read_stored(path)
    entries, is_whole = as_object(content.get("snapshots")), content.get("covers") == WHOLE_ANSWERS
    output_only = set(map(str, as_list(content.get("output_only"))))
    return {
        key: Baseline(output, as_object(entries.get(key + _REST)) if is_whole and key not in output_only else None)
        for key, output in entries.items()
        if not key.endswith(_REST)
    }


def write_baselines(path: Path, changed: Mapping[str, Baseline | None]) -> None:
    """None drops one. The file is read again just before, so that other instances keep theirs."""
    with locked(path):
        baselines = {
            key: baseline for key, baseline in sorted((read_baselines(path) | dict(changed)).items()) if baseline
        }
        content: JsonObject = {"format": STORED_FORMAT}
        output_only = [key for key, baseline in baselines.items() if baseline.rest is None]
        if len(output_only) < len(baselines):
            content |= {"covers": WHOLE_ANSWERS, **({"output_only": output_only} if output_only else {})}
        content["snapshots"] = dict(
            entry for key, baseline in baselines.items() for entry in baseline.entries(key).items()
        )
        write_atomically(path, to_json(content, indent=2) + "\n")


def recording_path(collection_path: Path) -> Path:
    return collection_path.with_name(collection_path.stem + RECORDING_SUFFIX)
