"""An audit's verdict for each host."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.contract.audit.findings import Finding, HostVerdict
from mcp_workbench.contract.audit.rule import SERVER, AuditedServer, Defect, Item, Rule, Severity, whole_list
from mcp_workbench.core.jsonvalue import as_text
from mcp_workbench.core.secrets import Masker
from mcp_workbench.hosts.checks import CHECKS
from mcp_workbench.hosts.model import Host
from mcp_workbench.hosts.reception import Loss, Reception, receive

PREFIX = "host-"

HOST_RULES = {
    PREFIX + check.name: Rule(PREFIX + check.name, "error", check.summary, check.fix, lambda subject: ())
    for check in CHECKS.values()
    if check.subject != "result"
}
"""They give a check's findings their words. The checking is done host by host, since a rule sees what the last left."""


def reception_of(host: Host, catalog: Catalog, masker: Masker, server_name: str | None = None) -> Reception:
    name = server_name or as_text(catalog.identity.info.get("name") or "")
    return receive(host, name, catalog.named("tools"), catalog.identity.instructions, masker)


def rules_of(hosts: Sequence[Host]) -> list[Rule]:
    used = {PREFIX + rule.check for host in hosts for rule in host.rules}
    return [rule for rule in HOST_RULES.values() if rule.id in used]


def host_verdict(
    host: Host, subject: AuditedServer, server_name: str | None, report: Callable[[Rule, Defect], Finding]
) -> HostVerdict:
    reception = reception_of(host, subject.catalog, subject.masker, server_name)
    findings = (
        replace(report(HOST_RULES[PREFIX + loss.rule.check], _defect(loss)), hosts=(loss.rule,))
        for loss in reception.losses
    )
    return HostVerdict(host, list(dict.fromkeys(findings)), len(reception.received), reception.tokens)


def _defect(loss: Loss) -> Defect:
    if tool := loss.tool:
        return Defect(
            Item("tools", tool.own_name, tool.listed, ("tools", tool.index)), loss.message, loss.inside, loss.level
        )
    return Defect(SERVER if loss.inside else whole_list("tools"), loss.message, loss.inside, loss.level)


def merged_findings(verdicts: Sequence[HostVerdict], *severities: Severity) -> list[Finding]:
    """Each finding once, with all the hosts that it concerns."""
    merged: dict[Finding, Finding] = {}
    for finding in (finding for verdict in verdicts for finding in verdict.findings if finding.severity in severities):
        key = replace(finding, hosts=())
        merged[key] = replace(finding, hosts=(*merged.get(key, key).hosts, *finding.hosts))
    return list(merged.values())
