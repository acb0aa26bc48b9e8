"""One `NAME.snap.json` as the runs of its collection share it."""

import glob
from collections.abc import Iterable, Set
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from mcp_workbench.collection.discovery import SUFFIXES
from mcp_workbench.collection.side_files import Baseline, baseline_path, read_baselines, write_baselines
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import MASK, Masker

AGAIN = " (again "


def fits_masked(masked: str, text: str) -> bool:
    """Whether the text is the masked one, with anything in place of each mask."""
    return fnmatchcase(text, "?*".join(map(glob.escape, masked.split(MASK))))


class BaselineFile:
    """The baselines of one collection. However many rows and revisions it runs with, they are read and written once."""

    def __init__(self, collection_path: Path | None, runs: int = 1) -> None:
        self.path = collection_path and baseline_path(collection_path)
        self.runs_left = runs
        self.was_surveyed = False
        """Whether a run has looked for the baselines that belong to no step."""
        self._collection_path = collection_path
        self._changed: dict[str, Baseline | None] = {}
        self._by_masked_key: tuple[int, dict[str, str]] = (-1, {})

    @cached_property
    def stored(self) -> dict[str, Baseline]:
        """Raises if the file is damaged."""
        return read_baselines(self.path) if self.path else {}

    @cached_property
    def _keys_with_secrets(self) -> list[str]:
        return [key for key in self.stored if MASK in key and AGAIN not in key]

    def key_for(self, wanted: str, masker: Masker, *, secrets_pending: bool) -> str:
        """The key that the file has for it, though other secrets were known when that was written."""
        masked = masker.text(wanted)
        try:
            if known := next((key for key in (wanted, masked) if key in self.stored), None):
                return known
        except WorkbenchError:  # Comparing says so.
            return masked
        if MASK in masked:
            if self._by_masked_key[0] != len(masker):
                self._by_masked_key = len(masker), {masker.text(key): key for key in self.stored}
            if masked in self._by_masked_key[1]:
                return self._by_masked_key[1][masked]
        fitting = (key for key in self._keys_with_secrets if fits_masked(key, masked)) if secrets_pending else ()
        return max(fitting, key=len, default=masked)

    def unowned(self, step_keys: Set[str]) -> list[str]:
        """The keys of no step. A loop's items and the data's rows may be others next time, so they do not count."""
        path = self._collection_path
        if path is None or any(
            path.with_suffix(suffix).exists() for suffix in SUFFIXES if suffix != path.suffix.lower()
        ):
            return []  # Two collections share the file.
        try:
            keys = list(self.stored)
        except WorkbenchError:  # A step that needs the file says so.
            return []

        def is_owned(key: str) -> bool:
            stems = [key, *(key[:at] for at in range(len(key)) if key.startswith((" [", AGAIN), at))]
            return not step_keys.isdisjoint(stems) or any(
                fits_masked(stem, own) for stem in stems if MASK in stem for own in step_keys
            )

        return [key for key in keys if not is_owned(key)]

    def put(self, key: str, baseline: Baseline) -> None:
        self._changed[key] = baseline

    def drop(self, keys: Iterable[str]) -> None:
        self._changed |= dict.fromkeys(keys)

    def save(self, masker: Masker) -> None:
        changed, self._changed = self._changed, {}
        if changed and self.path:
            masked = {
                key if key in self.stored else masker.text(key): baseline and baseline.masked(masker)
                for key, baseline in changed.items()
            }
            write_baselines(self.path, masked)
