"""Running the rules over a contract or a server."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TypeAlias

from mcp_workbench.client.catalog import NOUNS, Catalog
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.tap import Frame
from mcp_workbench.contract.audit.findings import Audit, Finding
from mcp_workbench.contract.audit.hosts import HOST_RULES, host_verdict, merged_findings, rules_of
from mcp_workbench.contract.audit.observing import Observations, observe, observe_again, read_pages
from mcp_workbench.contract.audit.rule import SEVERITIES, AuditedServer, Defect, ParameterMessage, Rule, Severity
from mcp_workbench.contract.audit.rules import behaviour, descriptions, display, hidden, names, safety, schemas
from mcp_workbench.contract.cost import cost_of
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.jsonvalue import as_text, format_path
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, one_line, safe, suggest
from mcp_workbench.core.wording import worded
from mcp_workbench.hosts.model import Host
from mcp_workbench.servers.errors import NoAnswerError

Connect: TypeAlias = Callable[[Callable[[Frame], None]], AbstractAsyncContextManager[Connection]]

RULES = {
    rule.id: rule
    for module in (hidden, names, schemas, safety, descriptions, display, behaviour)
    for rule in vars(module).values()
    if isinstance(rule, Rule)
}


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

    def __post_init__(self) -> None:
        for name in (*(entry.partition(":")[0] for entry in self.ignore), *self.only):
            if name not in RULES | HOST_RULES:
                hint = suggest(name, HOST_RULES if name.startswith("host") else RULES) or ""
                raise WorkbenchError(
                    f"there is no rule '{name}'", worded(f"{hint} 'workbench audit --rules' lists them.", agent=hint)
                )
        for name in self.only:
            if name in HOST_RULES and HOST_RULES[name] not in rules_of(self.hosts):
                hint = "Add --host; 'workbench audit --rules' shows which hosts have it."
                raise WorkbenchError(f"no chosen host has the rule '{name}'", hint)

    def checks(self, rule: Rule) -> bool:
        if rule is descriptions.token_budget:  # It has a flag of its own.
            return self.max_tokens is not None
        return not self.only or rule.id in self.only

    def ignores(self, finding: Finding) -> bool:
        entries = (entry.partition(":") for entry in self.ignore)
        patterns = (pattern.replace("[", "[[]") or "*" for rule, _, pattern in entries if rule == finding.rule)
        return any(fnmatchcase(finding.name or "", pattern) for pattern in patterns)

    def kept(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in findings if not self.ignores(finding)]


_DEFAULTS = AuditOptions()


def audit_catalog(
    catalog: Catalog, masker: Masker, options: AuditOptions = _DEFAULTS, observed: Observations | None = None
) -> Audit:
    """Give it the catalog unmasked. It takes some milliseconds a tool."""
    subject = AuditedServer(catalog, observed or Observations(), masker, options.max_tokens)
    wanted = [rule for rule in (*RULES.values(), *rules_of(options.hosts)) if options.checks(rule)]
    rules = [rule for rule in wanted if observed or not rule.live]
    if not rules:
        needs = "a running server" if wanted else "--max-tokens"
        raise WorkbenchError(f"nothing can be checked without {needs}", "Give that, or choose another rule.")
    found = dict.fromkeys(_finding(rule, fault, masker) for rule in rules for fault in rule.check(subject))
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
    )


async def audit_server(connect: Connect, timeout: float, options: AuditOptions = _DEFAULTS) -> Audit:
    """The fullest audit: it sees the server start, and connects a second time to compare the orders."""
    observed, notes = Observations(), []
    async with connect(observed.on_frame) as connection:
        catalog = await observe(connection, timeout, observed)
        if options.checks(display.unserved_app) and display.unserved_app.id not in options.ignore:
            await read_pages(connection, catalog, timeout, observed)
    masker, order = connection.tap.masker, behaviour.unstable_order
    if observed.orderable() and options.checks(order) and order.id not in options.ignore:
        try:
            async with connect(lambda frame: None) as again:
                await observe_again(again, timeout, observed)
        except NoAnswerError as error:
            notes.append(f"The order on a second connection was not checked: {_shown(error.message, masker, 200)}")
    audit = audit_catalog(catalog, masker, options, observed)
    audit.notes += notes
    return audit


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
    )


def _shown(text: str, masker: Masker, limit: int) -> str:
    return clip(one_line(safe(escape_invisible(masker.text(text))), limit + 1), limit)
