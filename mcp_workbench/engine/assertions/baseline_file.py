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


def _stems(key: str) -> list[str]:
    """The key, and what it may have been before each label of a loop item, a row or a repeat was added."""
    return [key, *(key[:at] for at in range(len(key)) if key.startswith((" [", AGAIN), at))]


class BaselineFile:
    """The baselines of one collection. However many rows and revisions it runs with, they are read and written once."""

    def __init__(self, collection_path: Path | None, runs: int = 1, *, are_all_runs: bool = False) -> None:
        """`are_all_runs` says that these runs have every loop item and row that the collection can have."""
        self.path = collection_path and baseline_path(collection_path)
        self.runs_left = runs
        self.was_surveyed = False
        """Whether a run has looked for the baselines that belong to no step."""
        self._collection_path = collection_path
        self._are_all_runs = are_all_runs
        self._used: set[str] = set()
        self._cut_short: set[str] = set()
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

        def is_owned(key: str) -> bool:
            stems = _stems(key)
            return not step_keys.isdisjoint(stems) or any(
                fits_masked(stem, own) for stem in stems if MASK in stem for own in step_keys
            )

        return [key for key in self._own_keys() if not is_owned(key)]

    def _own_keys(self) -> list[str]:
        path = self._collection_path
        if path is None or any(
            path.with_suffix(suffix).exists() for suffix in SUFFIXES if suffix != path.suffix.lower()
        ):
            return []  # Two collections share the file.
        try:
            return list(self.stored)
        except WorkbenchError:  # A step that needs the file says so.
            return []

    def note_run(self, used: Iterable[str], cut_short: Iterable[str]) -> None:
        """The keys that a run asked for, and those of its steps that may have missed a turn."""
        self._used.update(used)
        self._cut_short.update(cut_short)

    def outlived(self, step_keys: Set[str]) -> list[str]:
        """The keys of loop items and rows that are gone. Only the last run can tell."""
        if not (self._are_all_runs and self.runs_left == 1):
            return []
        begun = {stem for key in self._used for stem in _stems(key)}
        complete = (step_keys & begun) - self._cut_short

        def is_outlived(key: str) -> bool:
            stems = _stems(key)
            owner = max((stem for stem in stems if stem in step_keys), key=len, default=None)
            # Without --data a key is the start of its rows' keys. Neither kind of run speaks for the other.
            return owner in complete and key not in begun and self._used.isdisjoint(stems)

        return list(filter(is_outlived, self._own_keys()))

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
