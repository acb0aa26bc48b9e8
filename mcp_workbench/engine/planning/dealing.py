"""Which of a suite's files and tests one command gets: by selection, by shard, and by what failed last."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from mcp_workbench.collection.model import Collection
from mcp_workbench.core.files import display_path
from mcp_workbench.engine.cases import chosen_cases, chosen_steps
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.planning.last_failed import WHOLE_FILE, recall_failures


@dataclass(frozen=True)
class Share:
    """What is to run of one file: the options of each of its data rows."""

    collection: Collection | None
    """None for a file that cannot run. It is dealt like any other, so that some shard reports it."""
    rows: list[RunOptions]

    @property
    def has_tests(self) -> bool:
        return bool(self.collection and self.collection.tests)

    def names(self) -> list[list[str]]:
        """For each row, those of its chosen tests, in file order."""
        assert self.collection is not None
        return [
            [case.name for case in chosen_cases(self.collection, row.with_tests(shuffle=None))] for row in self.rows
        ]

    def narrowed(self, names: list[list[str]]) -> "Share":
        pairs = zip(self.rows, names, strict=True)
        return replace(self, rows=[row.with_selection(tests=frozenset(kept)) for row, kept in pairs if kept])


Shares: TypeAlias = Mapping[Path, Share]


def selected(shares: Shares) -> Shares:
    """Without the files and rows of which nothing is selected. Those need not even have their variables."""

    def rows_of(share: Share) -> list[RunOptions]:
        file = share.collection
        if file is None or not (file.steps or file.tests):
            return share.rows
        if not file.tests:  # Its rows all select the same.
            return share.rows if chosen_steps(file, share.rows[0]) != set() else []
        return [row for row in share.rows if chosen_steps(file, row) != set()]

    return _with_rows({file: replace(share, rows=rows_of(share)) for file, share in shares.items()})


def of_shard(shares: Shares, number: int, count: int) -> tuple[Shares, int]:
    """The shard's share, and how many tests and files of steps were dealt in all.

    They are dealt in the order of the files' names, so that machines agree however their shells sort arguments.
    """
    own, dealt = {}, 0
    for file in sorted(shares, key=lambda file: Path(display_path(file)).parts):
        share, first = shares[file], (number - 1 - dealt) % count
        if share.has_tests:
            names = share.names()
            own[file] = share.narrowed([row[first::count] for row in names])
            dealt += max(map(len, names))
        else:
            own[file] = replace(share, rows=[] if first else share.rows)
            dealt += 1
    return _with_rows({file: own[file] for file in shares}), dealt


def failed_last(shares: Shares) -> Shares:
    known, own = recall_failures(), {}
    for file, share in shares.items():
        failed = known.get(os.path.realpath(file), set())
        if share.collection is None or WHOLE_FILE in failed or (failed and not share.has_tests):
            own[file] = share
        elif failed:
            own[file] = share.narrowed([[name for name in row if name in failed] for row in share.names()])
    return _with_rows(own)


def _with_rows(shares: Shares) -> Shares:
    return {file: share for file, share in shares.items() if share.rows}
