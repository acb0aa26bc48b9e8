"""What the last scoring by mutation found. Its survivors follow their steps through edits, as verdicts do."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_workbench.collection.document import Document
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, canonical
from mcp_workbench.mutation.model import MutationReport, Survivor
from mcp_workbench.workspace.editing.last_results import address_in_file, call_of, data_in, followed
from mcp_workbench.yamlio.editor import value_at


@dataclass(slots=True)
class Gap:
    """The survivors at one step that the same check would catch, or those for which none was found."""

    check: JsonObject | None
    survivors: list[Survivor] = field(default_factory=list)

    @property
    def changes(self) -> list[str]:
        return list(dict.fromkeys(survivor.change for survivor in self.survivors))


@dataclass(slots=True)
class FileGaps:
    """Those of one file, by their addresses in `data`."""

    data: JsonObject | None
    open: dict[KeyPath, list[Gap]] = field(default_factory=dict)
    caught: list[Survivor] = field(default_factory=list)
    """Those whose check has been added since."""

    def count(self, address: KeyPath) -> int:
        """The survivors at or below the address."""
        below = (gaps for place, gaps in self.open.items() if place[: len(address)] == address)
        return sum(len(gap.survivors) for gaps in below for gap in gaps)

    def following(self, data: JsonObject) -> "FileGaps":
        """A step that calls something else now has lost its survivors."""
        now, moves = FileGaps(data), None if data == self.data else followed(self.data or {}, data)
        for place, gaps in self.open.items():
            if (address := place if moves is None else moves.get(place)) is None:
                continue
            step = as_object(value_at(data, address))
            if call_of(step) == call_of(as_object(value_at(self.data, place))):
                checks = set(map(canonical, listed(step.get("expect"))))
                for gap in gaps:
                    if gap.check and canonical(gap.check) in checks:
                        now.caught += gap.survivors
                    else:
                        now.open.setdefault(address, []).append(gap)
        return now


def listed(checks: Json) -> list[Json]:
    """One check may stand without a list."""
    return checks if isinstance(checks, list) else [] if checks is None else [checks]


class Scores:
    """The survivors of the last scoring, at the steps whose checks would catch them."""

    def __init__(self) -> None:
        self._report: MutationReport | None = None
        self._recorded: dict[Path, FileGaps] = {}
        self._current: dict[Path, FileGaps] = {}

    @property
    def paths(self) -> list[Path]:
        """Of the files that had survivors."""
        return list(self._recorded)

    def record(self, report: MutationReport, texts: Mapping[Path, str]) -> None:
        """`texts` is what the open files held when the scoring began."""
        found: defaultdict[Path, defaultdict[KeyPath, dict[str, Gap]]] = defaultdict(lambda: defaultdict(dict))
        for survivor in report.survivors:
            site = survivor.check_site or survivor.site
            gaps = found[Path(os.path.abspath(site.file))][address_in_file(site.address)]
            gaps.setdefault(canonical(survivor.check), Gap(survivor.check)).survivors.append(survivor)
        self._report, self._current = report, {}
        self._recorded = {
            path: FileGaps(data_in(path, texts.get(path)), {at: list(gaps.values()) for at, gaps in steps.items()})
            for path, steps in found.items()
        }

    def of(self, document: Document) -> FileGaps:
        recorded = self._recorded.get(document.path)
        if recorded is None or document.data is None:
            return FileGaps(None)
        current = self._current.get(document.path)
        if current is None or current.data is not document.data:
            current = self._current[document.path] = recorded.following(document.data)
        return current

    def score(self, documents: Mapping[Path, Document]) -> float | None:
        """With the checks that were accepted since, as `--fix` counts it."""
        if self._report is None:
            return None
        caught = {id(one) for path in self._recorded if path in documents for one in self.of(documents[path]).caught}
        return replace(self._report, survivors=[one for one in self._report.survivors if id(one) not in caught]).score
