"""Running the rules over a contract or a server."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TypeAlias

from mcp_workbench.client.catalog import NOUNS, Catalog
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.contract.audit.conformance.clauses import with_clause
from mcp_workbench.contract.audit.conformance.running import CHECK_RULES, DEFAULT_PATIENCE, Trial, run_checks
from mcp_workbench.contract.audit.conformance.subject import Subject
from mcp_workbench.contract.audit.findings import Audit, CheckOutcome, Conformance, Finding, ShownFrame
from mcp_workbench.contract.audit.hosts import HOST_RULES, host_verdict, merged_findings, rules_of
from mcp_workbench.contract.audit.observing import (
    EXIT_PATIENCE,
    Observations,
    note_second_client,
    observe,
    observe_again,
    observe_second_client,
    read_pages,
)
from mcp_workbench.contract.audit.rule import SEVERITIES, AuditedServer, Defect, ParameterMessage, Rule, Severity
from mcp_workbench.contract.audit.rules import (
    behaviour,
    descriptions,
    display,
    hidden,
    names,
    safety,
    schemas,
    sessions,
)
from mcp_workbench.contract.cost import cost_of
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.jsonvalue import as_text, format_path
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, one_line, safe, suggest
from mcp_workbench.core.wording import worded
from mcp_workbench.hosts.model import Host
from mcp_workbench.reports.trace import masked_frame_text
from mcp_workbench.servers.errors import NoAnswerError

Connect: TypeAlias = Callable[[Callable[[Frame], None]], AbstractAsyncContextManager[Connection]]

RULES = {
    rule.id: rule
    for module in (hidden, names, schemas, safety, descriptions, display, behaviour, sessions)
    for rule in vars(module).values()
    if isinstance(rule, Rule)
}


_OF_ALL_TRAFFIC = (behaviour.protocol_fault.id, behaviour.stray_stdout.id)
_FRAME_LENGTH = 1000
_MAX_FRAMES = 30


@dataclass(frozen=True)
class ConformanceOptions:
    """How the server is tested against the specification."""

    patience: float = DEFAULT_PATIENCE
    """How long a reply may take."""
    on_frame: Callable[[Frame], None] | None = None
    on_check: Callable[[str], None] = lambda name: None


@dataclass(frozen=True)
class AuditOptions:
    """Which rules an audit runs, what it ignores, and when it fails."""

    ignore: Sequence[str] = ()
    """Each is RULE, or RULE:NAME for some items only, where NAME may hold a `*`."""
    only: Sequence[str] = ()
    max_tokens: int | None = None
    fail_on: Severity = "error"
    hosts: Sequence[Host] = ()
    server_name: str | None = None
    """The name under which the hosts' users add the server. By default, its own."""
    conformance: ConformanceOptions | None = None
    """It sends malformed messages, so the caller must know that the server is the user's to test."""

    def __post_init__(self) -> None:
        for name in (*(entry.partition(":")[0] for entry in self.ignore), *self.only):
            if name not in RULES | HOST_RULES | CHECK_RULES:
                hint = (
                    suggest(
                        name,
                        HOST_RULES if name.startswith("host") else RULES | (CHECK_RULES if self.conformance else {}),
                    )
                    or ""
                )
                raise WorkbenchError(
                    f"there is no rule '{name}'", worded(f"{hint} 'workbench audit --rules' lists them.", agent=hint)
                )
        for name in self.only:
            if name in HOST_RULES and HOST_RULES[name] not in rules_of(self.hosts):
                hint = "Add --host; 'workbench audit --rules' shows which hosts have it."
                raise WorkbenchError(f"no chosen host has the rule '{name}'", hint)
            if name in CHECK_RULES and name not in RULES and not self.conformance:
                raise WorkbenchError(f"'{name}' is a check of conformance", worded("Add --conformance.", agent=""))

    def checks(self, rule: Rule) -> bool:
        if rule is descriptions.token_budget:  # It has a flag of its own.
            return self.max_tokens is not None
        return not self.only or rule.id in self.only

    def is_worth_observing(self, rule: Rule) -> bool:
        """For what costs a connection, or a wait."""
        return self.checks(rule) and rule.id not in self.ignore

    def runs_check(self, name: str) -> bool:
        """Some rules judge whatever the checks make the server send."""
        is_needed = self.checks(CHECK_RULES[name]) or any(rule in self.only for rule in _OF_ALL_TRAFFIC)
        return is_needed and name not in self.ignore

    def ignores(self, finding: Finding) -> bool:
        entries = (entry.partition(":") for entry in self.ignore)
        patterns = (pattern.replace("[", "[[]") or "*" for rule, _, pattern in entries if rule == finding.rule)
        return any(fnmatchcase(finding.name or "", pattern) for pattern in patterns)

    def kept(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in findings if not self.ignores(finding)]


_DEFAULTS = AuditOptions()


def audit_catalog(
    catalog: Catalog,
    masker: Masker,
    options: AuditOptions = _DEFAULTS,
    observed: Observations | None = None,
    trial: Trial | None = None,
) -> Audit:
    """Give it the catalog unmasked. It takes some milliseconds a tool."""
    subject = AuditedServer(catalog, observed or Observations(), masker, options.max_tokens)
    wanted = [rule for rule in (*RULES.values(), *rules_of(options.hosts)) if options.checks(rule)]
    if trial:
        wanted = [rule for rule in wanted if rule.id not in CHECK_RULES]
        wanted += [CHECK_RULES[name] for name in trial.found if options.checks(CHECK_RULES[name])]
    rules = [rule for rule in wanted if observed or not rule.live]
    if trial and not rules:
        reason = next(iter(trial.skipped.values()), f"it is not for {catalog.identity.protocol} over {trial.transport}")
        raise WorkbenchError(f"nothing was checked: {_shown(reason, masker, 200)}", "Choose another rule.")
    if not rules:
        needs = "a running server" if wanted else "--max-tokens"
        raise WorkbenchError(f"nothing can be checked without {needs}", "Give that, or choose another rule.")
    found = dict.fromkeys(_finding(rule, fault, masker) for rule in rules for fault in _defects(rule, subject, trial))
    verdicts = [
        host_verdict(host, subject, options.server_name, partial(_finding, masker=masker)) for host in options.hosts
    ]
    # Notes stay with their host, and a verdict is the same under `only`.
    for finding in merged_findings(verdicts, "error", "warning"):
        if options.checks(HOST_RULES[finding.rule]):
            found[finding] = None
    findings = sorted(options.kept(found), key=lambda item: SEVERITIES.index(item.severity))
    notes = [
        f"Only some of the {kind} were checked: {_shown(why, masker, 200)}" for kind, why in catalog.incomplete.items()
    ]
    if rules != wanted:
        notes.append("The rules that need a running server were not checked.")
    cost, info = cost_of(catalog), catalog.identity.info
    title = " ".join(as_text(info[key]) for key in ("name", "version") if info.get(key))
    return Audit(
        server=_shown(title, masker, 100) or "Unnamed server",
        protocol=_shown(catalog.identity.protocol, masker, 40),
        counts={kind: len(items) for kind, items in catalog.items.items()},
        cost=replace(cost, tools=[size._replace(name=masker.text(size.name)) for size in cost.tools]),
        rules=rules,
        findings=findings,
        ignored=len(found) - len(findings),
        max_tokens=options.max_tokens,
        fail_on=options.fail_on,
        notes=notes,
        hosts=[replace(verdict, findings=options.kept(verdict.findings)) for verdict in verdicts],
        server_name=options.server_name and masker.text(options.server_name),
        conformance=_conformance(trial, catalog.identity.protocol, findings, options, masker) if trial else None,
    )


def _defects(rule: Rule, subject: AuditedServer, trial: Trial | None) -> Iterable[Defect]:
    if trial is None:
        return rule.check(subject)
    if rule.id in trial.found:
        return trial.found[rule.id]
    revision = subject.catalog.identity.protocol
    return (with_clause(rule, defect, revision, subject.observed) for defect in rule.check(subject))


def _conformance(
    trial: Trial, revision: str, findings: list[Finding], options: AuditOptions, masker: Masker
) -> Conformance:
    outcomes = []
    for name in (name for name, rule in CHECK_RULES.items() if options.checks(rule)):
        severities = {finding.severity for finding in findings if finding.rule == name}
        if name in trial.skipped:
            outcomes.append(CheckOutcome(name, "skipped", _shown(trial.skipped[name], masker, 200)))
        elif name in trial.found:
            outcomes.append(
                CheckOutcome(name, "failed" if "error" in severities else "noted" if severities else "passed")
            )
    return Conformance(revision, trial.transport, outcomes, [_shown(name, masker, 200) for name in trial.called])


async def audit_server(connect: Connect, timeout: float, options: AuditOptions = _DEFAULTS) -> Audit:
    """The fullest audit: it sees the server start, and connects a second time to compare the orders."""
    observed, notes = Observations(), []
    async with connect(observed.on_frame) as connection:
        catalog = await observe(connection, timeout, observed)
        if options.is_worth_observing(display.unserved_app):
            await read_pages(connection, catalog, timeout, observed)
        if not options.conformance and options.is_worth_observing(sessions.second_session):
            await observe_second_client(connection, timeout, observed)
        if not options.conformance and options.is_worth_observing(sessions.outlives_input):
            observed.outlives_input = await connection.outlives_input(EXIT_PATIENCE)
    masker = connection.tap.masker
    if observed.orderable() and options.is_worth_observing(behaviour.unstable_order):
        try:
            async with connect(lambda frame: None) as again:
                await observe_again(again, timeout, observed)
        except NoAnswerError as error:
            notes.append(f"The order on a second connection was not checked: {_shown(error.message, masker, 200)}")
            if error.refusal and not connection.settings.starts_http_server:
                note_second_client(error, observed)
    trial = await _try(connection, catalog, observed, options) if options.conformance else None
    audit = audit_catalog(catalog, masker, options, observed, trial)
    audit.notes += [*notes, *(trial.notes if trial else ())]
    return audit


async def _try(known: Connection, catalog: Catalog, observed: Observations, options: AuditOptions) -> Trial:
    """`known` is closed by now. It has found out how the server is reached."""
    assert options.conformance
    tap = Tap(known.tap.masker)
    tap.listeners += filter(None, [observed.on_frame, options.conformance.on_frame])
    served = [kind for kind, (first, *_) in observed.listings.items() if first.pages]
    # A program gets its port anew, but a URL may have been corrected.
    settings = known.given_settings if known.given_settings.argv else known.settings
    subject = Subject(settings, known.transport, catalog, served, tap, options.conformance.patience)
    return await run_checks(subject, options.runs_check, options.conformance.on_check)


def _finding(rule: Rule, fault: Defect, masker: Masker) -> Finding:
    item = fault.item
    inside = masker.value(list(fault.inside)) if fault.inside else []
    where = item.kind if item.name is None else f"{NOUNS[item.kind]} {_shown(item.name, masker, 200)}"
    return Finding(
        rule=rule.id,
        severity=fault.severity or rule.severity,
        where=f"{where}: {_shown(format_path(inside, ''), masker, 300)}" if inside else where,
        message=_shown(fault.message, masker, 600),
        fix=rule.fix,
        kind=item.kind,
        name=masker.value(item.name),
        path=safe(escape_invisible(format_path([*item.path, *inside]))),
        common=fault.common and ParameterMessage(*(_shown(text, masker, 600) for text in fault.common)),
        clause=fault.clause,
        frames=tuple(_shown_frame(frame, masker) for frame in fault.frames[:_MAX_FRAMES]),
    )


def _shown_frame(frame: Frame, masker: Masker) -> ShownFrame:
    return ShownFrame(frame.kind, _shown(masked_frame_text(frame, masker), masker, _FRAME_LENGTH))


def _shown(text: str, masker: Masker, limit: int) -> str:
    return clip(one_line(safe(escape_invisible(masker.text(text))), limit + 1), limit)
