"""What an audit found. All of it is masked, and its invisible characters are spelt out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mcp_workbench.client.tap import FrameKind
from mcp_workbench.contract.audit.rule import Clause, ParameterMessage, Rule, Severity
from mcp_workbench.contract.cost import Cost
from mcp_workbench.hosts.model import Host, HostRule, Verdict, verdict_of


class ShownFrame(NamedTuple):
    """A message, or the head of an HTTP request or response, as evidence."""

    kind: FrameKind
    text: str


@dataclass(frozen=True)
class Finding:
    """One defect as it is reported: masked, and with its rule and its fix."""

    rule: str
    severity: Severity
    where: str
    message: str
    fix: str
    kind: str
    """A key of `Catalog.items`, or "server"."""
    name: str | None
    """As `Catalog.named` gives it, masked but otherwise unchanged. None for a whole list, and for the server."""
    path: str
    """The JSONPath of the evidence in `inspect -o json`."""
    common: ParameterMessage | None = None
    hosts: tuple[HostRule, ...] = ()
    """The hosts' rules that it breaks."""
    clause: Clause | None = None
    frames: tuple[ShownFrame, ...] = ()


class CheckOutcome(NamedTuple):
    """How one check of `--conformance` ended."""

    check: str
    status: Literal["passed", "failed", "noted", "skipped"]
    reason: str | None = None
    """Why it was skipped."""


@dataclass(frozen=True)
class Conformance:
    """What was tried against the specification. Checks of other revisions and transports are left out."""

    revision: str
    transport: str
    outcomes: list[CheckOutcome]
    called: list[str]
    """The tools that were called."""


@dataclass(frozen=True)
class HostVerdict:
    """What one host makes of the server."""

    host: Host
    findings: list[Finding]
    """With its notes."""
    tool_count: int
    """How many tools reach its model."""
    tokens: int

    @property
    def verdict(self) -> Verdict:
        return verdict_of(finding.severity for finding in self.findings)

    @property
    def tools(self) -> list[str]:
        """Those with an error or a warning, the former first."""
        ranked = (found for level in ("error", "warning") for found in self.findings if found.severity == level)
        return list(dict.fromkeys(finding.name for finding in ranked if finding.name is not None))


class Group(NamedTuple):
    """The findings of one rule and severity."""

    rule: Rule
    severity: Severity
    findings: list[Finding]

    @property
    def clauses(self) -> list[Clause]:
        return list(dict.fromkeys(finding.clause for finding in self.findings if finding.clause))

    def repeats(self) -> list[list[Finding]]:
        """Those that say the same of different items or parameters, together. The commonest come first."""
        alike: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in self.findings:
            alike[finding.kind, (finding.common or finding).message].append(finding)
        return sorted(alike.values(), key=lambda findings: -len(findings))


@dataclass
class Audit:
    """The result of auditing one server."""

    server: str
    protocol: str
    counts: dict[str, int]
    """How many items each list has."""
    cost: Cost
    rules: list[Rule]
    """Those that were checked."""
    findings: list[Finding]
    """Errors first."""
    ignored: int = 0
    max_tokens: int | None = None
    fail_on: Severity = "error"
    notes: list[str] = field(default_factory=list)
    """What could not be checked."""
    hosts: list[HostVerdict] = field(default_factory=list)
    server_name: str | None = None
    """The name that hosts were taken to know the server by, if it is not its own."""
    conformance: Conformance | None = None

    @property
    def totals(self) -> Counter[str]:
        return Counter(finding.severity for finding in self.findings)

    @property
    def passed(self) -> bool:
        return not (self.totals["error"] or self.totals[self.fail_on])

    def groups(self, findings: Iterable[Finding] | None = None) -> list[Group]:
        rules = {rule.id: rule for rule in self.rules}
        groups: dict[tuple[str, str], Group] = {}
        for finding in self.findings if findings is None else findings:
            empty = Group(rules[finding.rule], finding.severity, [])
            groups.setdefault((finding.rule, finding.severity), empty).findings.append(finding)
        return list(groups.values())
