"""The hosts' part of an audit's reports, and the list of their rules."""

import textwrap
from collections.abc import Iterable, Sequence

from mcp_workbench.contract.audit.findings import Audit, Finding, HostVerdict
from mcp_workbench.core.drawing.markdown import code, escape, table
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.jsonvalue import JsonObject, as_text
from mcp_workbench.core.text import clip, listing, one_line, plural, safe
from mcp_workbench.hosts.checks import CHECKS
from mcp_workbench.hosts.model import Host, HostRule

VERDICT_STYLES = {"works": "green", "altered": "yellow", "refused": "red"}
LEVEL_STYLES = {"error": "red", "warning": "yellow", "note": "blue"}


def counts_text(verdict: HostVerdict) -> str:
    levels = [finding.severity for finding in verdict.findings]
    return ", ".join(plural(levels.count(level), level) for level in LEVEL_STYLES if level in levels)


def concerned_text(verdict: HostVerdict, limit: int = 3) -> str:
    """The tools that the verdict is about."""
    wholes = {finding.kind for finding in verdict.findings if finding.name is None and finding.severity != "note"}
    names = [one_line(safe(escape_invisible(name)), 80) for name in verdict.tools]
    return listing(
        [*["the whole list"] * ("tools" in wholes), *["the instructions"] * ("server" in wholes), *names], limit
    )


def table_lines(verdicts: Sequence[HostVerdict], width: int) -> list[Line]:
    column = max(len("Host"), *(len(verdict.host.name) for verdict in verdicts)) + 2
    counts = max(len("Findings"), *(len(counts_text(verdict)) for verdict in verdicts)) + 2
    lines = [[Styled(f"{'Host':<{column}}{'Verdict':<9}{'Tokens':>7}  {'Findings':<{counts}}Tools concerned", "bold")]]
    room = max(width - column - counts - 18, 20)
    for verdict in verdicts:
        fitting = (text for limit in (3, 2, 1) if len(text := concerned_text(verdict, limit)) <= room)
        concerned = next(fitting, None) or clip(concerned_text(verdict, 1), room)
        figures = f"{verdict.tokens:>7,}  {counts_text(verdict)}"
        lines.append(
            [
                Styled(verdict.host.name.ljust(column)),
                Styled(verdict.verdict.ljust(9), f"bold {VERDICT_STYLES[verdict.verdict]}"),
                Styled(figures.ljust(counts + 9) if concerned else figures.rstrip(), "dim"),
                Styled(concerned),
            ]
        )
    return lines


def consequences(findings: Iterable[Finding]) -> dict[str, str]:
    """What users meet, by the hosts in which they do."""
    hosts: dict[str, dict[str, None]] = {}
    for rule in (rule for finding in findings for rule in finding.hosts):
        hosts.setdefault(rule.consequence, {})[rule.host] = None
    by_hosts: dict[str, list[str]] = {}
    for text, names in hosts.items():
        by_hosts.setdefault(", ".join(names), []).append(text)
    return {names: "; ".join(texts) for names, texts in by_hosts.items()}


def conflicts(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(rule.conflict for finding in findings for rule in finding.hosts if rule.conflict))


def rule_json(rule: HostRule) -> JsonObject:
    keys = ("host", "effect", "evidence", "source", "date")
    return {
        **{key: str(getattr(rule, key)) for key in keys},
        "sees": rule.consequence,
        "conflict": rule.conflict or None,
    }


def summary_json(verdict: HostVerdict) -> JsonObject:
    return {
        "host": verdict.host.name,
        "title": verdict.host.title,
        "verdict": verdict.verdict,
        "tools": verdict.tools,
        "tools_received": verdict.tool_count,
        "tokens": verdict.tokens,
    }


def table_markdown(verdicts: Sequence[HostVerdict]) -> str:
    rows = (
        [
            f"{escape(verdict.host.title)} ({code(verdict.host.name)})",
            verdict.verdict if verdict.verdict == "works" else f"**{verdict.verdict}**",
            f"{verdict.tokens:,}",
            counts_text(verdict),
            escape(concerned_text(verdict, 8)),
        ]
        for verdict in verdicts
    )
    return table(["Host", "Verdict", "Tokens", "Findings", "Tools concerned"], rows, right=[2])


def host_flags(audit: Audit, findings: Iterable[Finding]) -> list[str]:
    """The flags that choose the hosts of these findings again."""
    names = {rule.host for finding in findings for rule in finding.hosts}
    words = dict.fromkeys(each.host.file or each.host.name for each in audit.hosts if each.host.name in names)
    flags = [flag for word in words for flag in ("--host", word)]
    return [*flags, "--server-name", audit.server_name] if flags and audit.server_name else flags


def host_rules_json(hosts: Sequence[Host]) -> list[JsonObject]:
    def entry(rule: HostRule) -> JsonObject:
        check = CHECKS[rule.check]
        words = {"summary": check.summary, "fix": check.fix, "settings": dict(rule.settings)}
        return {"check": rule.check, "severity": _level(rule), **rule_json(rule), **words}

    return [
        {"name": host.name, "title": host.title, "strict": host.strict, "rules": list(map(entry, host.rules))}
        for host in hosts
    ]


def _level(rule: HostRule) -> str:
    return "warning" if rule.level == "error" and CHECKS[rule.check].subject == "result" else rule.level


def host_rule_lines(hosts: Sequence[Host], width: int) -> list[Line]:
    lines: list[Line] = []
    for host in hosts:
        lines += [[], [Styled(host.name, "bold cyan"), Styled(f"  {host.title}{' (not in all)' * host.strict}", "dim")]]
        for rule in host.rules:
            check = CHECKS[rule.check]
            name = f"{rule.check} (run, probe)" if check.subject == "result" else f"host-{rule.check}"
            values = (
                " ".join(value) if isinstance(value, list) else as_text(value) for value in rule.settings.values()
            )
            settings = ", ".join(f"{key}: {value}" for key, value in zip(rule.settings, values, strict=True))
            lines.append([Styled(f"  {_level(rule):<9}", LEVEL_STYLES[_level(rule)]), Styled(name, "bold")])
            texts = (
                (f"{check.summary}{settings and f' ({settings})'}: {rule.consequence}.", ""),
                (rule.citation, "dim"),
            )
            for text, style in texts:
                wrapped = textwrap.wrap(text, max(width - 11, 30), break_on_hyphens=False)
                lines += indented([[Styled(line, style)] for line in wrapped], 11)
    return lines
