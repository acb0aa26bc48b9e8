"""One change between two contracts, and what it means for clients."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mcp_workbench.client.catalog import NOUNS
from mcp_workbench.contract.diff.limits import Place, Topic, Wildcard
from mcp_workbench.core.errors import Position
from mcp_workbench.core.jsonvalue import JsonObject, format_path

Severity: TypeAlias = Literal["breaking", "compatible", "wording"]

SEVERITIES: tuple[Severity, ...] = ("breaking", "compatible", "wording")


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two contracts, with how much it matters to clients."""

    severity: Severity
    message: str
    kind: str = "server"
    """A key of `LISTS`, or "server"."""
    name: str | None = None
    """The item's name or URI. One that was renamed has its old name."""
    part: str = ""
    """The field of the item, with "args" and "output" for its schemas."""
    place: Place = ()
    topic: Topic = "rule"
    server: str | None = None
    """Set when several servers are compared."""
    step: Position | None = None
    """Set when this says that a step is broken."""
    hint: str | None = None

    @property
    def subject(self) -> str:
        if self.kind == "server":
            return f"server {self.server}" if self.server else "server"
        item = self.kind if self.name is None else f"{NOUNS[self.kind]} {self.name}"
        return f"{item} of {self.server}" if self.server else item

    @property
    def path(self) -> str:
        keys = (key.text if isinstance(key, Wildcard) else format_path([key])[1:] for key in self.place)
        return self.part + "".join(keys)

    @property
    def where(self) -> str:
        if self.step:
            return f"{self.step.file}:{self.step.line}"
        return f"{self.subject}: {self.path}" if self.path else self.subject

    def as_json(self) -> JsonObject:
        step = {"file": self.step.file, "line": self.step.line, "hint": self.hint} if self.step else {}
        about = {"server": self.server, "kind": NOUNS[self.kind], "name": self.name, "path": self.path or None}
        return {"severity": self.severity, "where": self.where, "message": self.message, **about, **step}


def worst(changes: Iterable[Change]) -> Severity | None:
    return min((change.severity for change in changes), key=SEVERITIES.index, default=None)


def changes_json(changes: Sequence[Change]) -> JsonObject:
    totals = {severity: sum(change.severity == severity for change in changes) for severity in SEVERITIES}
    return {"changes": [change.as_json() for change in changes], "totals": totals}
