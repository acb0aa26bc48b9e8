"""What `mutate` is asked, and what it finds."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath
from mcp_workbench.core.secrets.records import UNMASKED


class Kind(StrEnum):
    """A way in which a server could go wrong."""

    ALTERED = "value-altered"
    DROPPED = "field-dropped"
    EMPTIED = "list-emptied"
    SHORTENED = "list-shortened"
    FAILS = "success-to-error"
    SUCCEEDS = "error-to-success"
    SWALLOWED = "write-swallowed"


class Obstacle(StrEnum):
    """Why a survivor has no check, as advice."""

    VARIES = "No fixed value holds each time that this step runs. Capture the value and use it, or check its shape."
    ORDER = (
        "This differs when the test runs alone or in another order. Have the test make its own data, and check that."
    )
    VERSION = "This looks like a version, which an upgrade would change. If it is data, pin it yourself."
    WORDING = "No words of this error are sure to last. Check for a few that the server itself chose."
    UNREAD = "Add a later step that reads what this one wrote."


@dataclass(frozen=True)
class MutateOptions:
    deep: bool = False
    fix: bool = False
    min_score: float | None = None
    replays: bool = False
    """Hold the checks against more clean runs, as `fix` does, even if no tests share a server."""


@dataclass(slots=True)
class Site:
    """A step, as reports name it."""

    name: str
    file: str = field(metadata=UNMASKED)
    line: int | None
    address: KeyPath = field(metadata=UNMASKED)
    test: str | None = None

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(slots=True)
class Survivor:
    """A change that left the suite green."""

    site: Site
    kind: Kind
    path: str
    change: str
    check: JsonObject | None = None
    """One that fails on the change and passed on every clean run, as a file holds it."""
    check_site: Site | None = None
    """Where the check belongs. For a swallowed write, that is a later step."""
    obstacle: Obstacle = field(default=Obstacle.VARIES, metadata=UNMASKED)

    @property
    def advice(self) -> str:
        """For when there is no check."""
        return (Obstacle.UNREAD if self.kind is Kind.SWALLOWED else self.obstacle).value


@dataclass(slots=True)
class MutationReport:
    """How a suite fared. It counts up while the work goes on."""

    total: int = 0
    judged: int = 0
    survivors: list[Survivor] = field(default_factory=list)
    fixed: list[Survivor] = field(default_factory=list)
    """Those whose check `--fix` has added. They count as caught."""
    checks_added: int = 0
    varying: int = 0
    """Values that differ between clean runs, look as if they will, or are secret."""
    set_up_calls: int = 0
    reruns: int = 0
    """Runs against the real server, besides the clean ones."""
    activity: str = ""
    warnings: list[Problem] = field(default_factory=list)
    min_score: float | None = None
    interrupted: bool = False

    @property
    def caught(self) -> int:
        return self.judged - len(self.survivors)

    @property
    def score(self) -> float:
        return self._percent(self.caught)

    @property
    def score_before_fix(self) -> float:
        return self._percent(self.caught - len(self.fixed))

    def _percent(self, count: int) -> float:
        """Rounded down, so that 100 means no survivor."""
        return math.floor(1000 * count / self.judged) / 10 if self.judged else 0.0

    @property
    def exit_code(self) -> ExitCode:
        if self.interrupted:
            return ExitCode.INTERRUPTED
        return ExitCode.FAILED if self.score < (self.min_score or 0) else ExitCode.PASSED
