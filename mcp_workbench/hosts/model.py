"""A host, and the rules that say what it refuses or alters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeAlias

Level: TypeAlias = Literal["error", "warning", "note"]
Verdict: TypeAlias = Literal["works", "altered", "refused"]


class Effect(StrEnum):
    REFUSED = "refused"
    """The whole request, or the whole list, fails."""
    DROPPED = "dropped"
    """The one tool is left out."""
    RISKY = "risky"
    """It fails for some users, or with some models."""
    ALTERED = "altered"
    HARMLESS = "harmless"


class Evidence(StrEnum):
    SOURCE = "source"
    QUOTED = "quoted"
    REPORTS = "reports"
    REPORT = "report"


EVIDENCE_WORDS = {
    Evidence.SOURCE: "the vendor's source",
    Evidence.QUOTED: "the vendor, at second hand",
    Evidence.REPORTS: "several reports",
    Evidence.REPORT: "a single report",
}


@dataclass(frozen=True)
class HostRule:
    """One thing that one host does, with the evidence for it."""

    host: str
    check: str
    """A key of `CHECKS`."""
    effect: Effect
    sees: str
    """What the host's user or model meets."""
    evidence: Evidence
    source: str
    date: str
    conflict: str = ""
    """Where the obvious fix would break another host: that, and the spelling that most accept."""
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def level(self) -> Level:
        if self.effect is Effect.HARMLESS:
            return "note"
        is_fatal = self.effect in (Effect.REFUSED, Effect.DROPPED)
        return "error" if is_fatal and self.evidence is not Evidence.REPORT else "warning"

    @property
    def consequence(self) -> str:
        return self.sees + " (this rests on a single report)" * (self.evidence is Evidence.REPORT)

    @property
    def citation(self) -> str:
        return ", ".join(filter(None, (EVIDENCE_WORDS[self.evidence], self.date))) + f": {self.source}"


@dataclass(frozen=True)
class Host:
    """A program or a model API that is given a server's tools. Its rules apply in order, each to what the last left."""

    name: str
    title: str
    rules: tuple[HostRule, ...]
    strict: bool = False
    """A mode that users opt into, which `all` leaves out."""
    file: str = ""
    """The file that `--host` named, if the host came from one."""

    def has(self, check: str) -> bool:
        return any(rule.check == check and rule.level != "note" for rule in self.rules)


def verdict_of(levels: Iterable[str]) -> Verdict:
    found = set(levels)
    return "refused" if "error" in found else "altered" if "warning" in found else "works"
