"""An audit as a report to hand to the server's author."""

import shlex
from collections.abc import Sequence

from mcp_workbench import __version__
from mcp_workbench.client.catalog import NOUNS
from mcp_workbench.contract.audit.findings import Audit, Finding, Group
from mcp_workbench.contract.audit.reports import conformance, hosts
from mcp_workbench.contract.audit.reports import text as wording
from mcp_workbench.contract.cost import Cost
from mcp_workbench.core.drawing.markdown import code, escape, fenced, table
from mcp_workbench.core.text import plural

_SHOWN_TOOLS = 15


def audit_markdown(audit: Audit, target: Sequence[str] = ("TARGET",)) -> str:
    """`target` are the words of a command line that reach the server. The caller has redacted them."""
    verdict = "Passed" if audit.passed else "Failed"
    blocks = [
        f"# Audit of {escape(audit.server)}",
        f"**{verdict}:** {wording.totals_text(audit)}. The server has {escape(wording.contents_text(audit))}.",
        *map(escape, audit.notes),
    ]
    if audit.hosts:
        blocks.append(hosts.table_markdown(audit.hosts))
    if groups := audit.groups():
        rows = ([code(rule.id), severity, f"{len(found):,}", escape(rule.summary)] for rule, severity, found in groups)
        blocks.append(table(["Rule", "Severity", "Findings", "Meaning"], rows, right=[2]))
        blocks += ["Each path below is a JSONPath into what this prints:", _command("inspect", ["-o", "json"], target)]
    for group in groups:
        blocks += _group_blocks(group, audit, target)
    if audit.conformance:
        blocks += conformance.summary_markdown(audit.conformance)
    blocks += _cost_blocks(audit.cost)
    called = escape(conformance.called_text(audit.conformance)) if audit.conformance else "no tool"
    blocks.append(f"Made by MCP Workbench {__version__}, which called {called}. Secrets are shown as `***`.")
    return "\n\n".join(blocks) + "\n"


def _group_blocks(group: Group, audit: Audit, target: Sequence[str]) -> list[str]:
    rule = group.rule
    flags = ["--only", rule.id, *(["--trace"] if rule.live else []), *hosts.host_flags(audit, group.findings)]
    if audit.conformance and (group.clauses or group.findings[0].frames):
        flags.append("--conformance")
    if rule.id == "token-budget":
        flags += ["--max-tokens", str(audit.max_tokens)]
    return [
        f"## {code(rule.id)} ({group.severity})",
        *_bullets(group),
        *(f"**Clause:** {escape(clause.text)} ([specification]({clause.url}))" for clause in group.clauses),
        *(f"**In {escape(names)}:** {escape(text)}" for names, text in hosts.consequences(group.findings).items()),
        f"**Fix:** {escape(rule.fix)}",
        *(f"**Conflict:** {escape(text)}" for text in hosts.conflicts(group.findings)),
        "**Reproduce:**",
        _command("audit", flags, target),
    ]


def _bullets(group: Group) -> list[str]:
    if not any(finding.frames for finding in group.findings):
        return ["\n".join(map(_bullet, group.repeats()))]
    return [block for alike in group.repeats() for block in (_bullet(alike), *conformance.frames_markdown(alike[0]))]


def _bullet(findings: list[Finding]) -> str:
    first, names = findings[0], wording.item_names(findings)
    path = code(first.path) if first.name is not None or first.path.startswith(("$.inst", "$.serverInfo")) else ""
    if first.common and len(parameters := wording.by_parameter(findings)) > 1:
        head = f"- {wording.parameter_count(findings)}: {escape(first.common.message)}  \n  First at {path}"
        rows = (f"  - {code(name)} in {', '.join(map(code, owners))}" for name, owners in parameters.items())
        return "\n".join([head, *rows])
    if len(names) == 1:
        subject = first.kind if first.name is None else f"{NOUNS[first.kind]} {code(names[0])}"
        return f"- {subject}: {escape(first.message)}" + (f"  \n  At {path}" if path else "")
    subject = plural(len(names), NOUNS[first.kind])
    return f"- {subject}: {escape(first.message)}  \n  In {', '.join(map(code, names))}  \n  First at {path}"


def _command(name: str, flags: list[str], target: Sequence[str]) -> str:
    words = [*flags, *target] if "--" in target else [*target, *flags]
    return fenced(shlex.join(["workbench", name, *words]), "sh")


def _cost_blocks(cost: Cost) -> list[str]:
    parts = wording.parts_text(cost)
    blocks = ["## Context cost", f"The tools and instructions take {wording.cost_text(cost)}{parts and f': {parts}'}."]
    rows = [
        [
            code(wording.shown_name(size.name)),
            f"{size.tokens:,}",
            f"{size.bytes:,}",
            wording.bar(size.tokens / cost.tools[0].tokens, 16),
        ]
        for size in cost.tools[:_SHOWN_TOOLS]
    ]
    if rest := cost.tools[_SHOWN_TOOLS:]:
        tokens, size = sum(size.tokens for size in rest), sum(size.bytes for size in rest)
        rows.append([plural(len(rest), "more tool"), f"{tokens:,}", f"{size:,}", ""])
    return [*blocks, table(["Tool", "Tokens", "Bytes", ""], rows, right=[1, 2])] if rows else blocks
