"""An audit for the terminal, and as JSON."""

import textwrap
from collections.abc import Sequence

from mcp_workbench.client.catalog import NOUNS
from mcp_workbench.contract.audit.findings import Audit, Finding, Group, HostVerdict
from mcp_workbench.contract.audit.hosts import merged_findings
from mcp_workbench.contract.audit.reports import conformance, hosts
from mcp_workbench.contract.audit.rule import Rule
from mcp_workbench.contract.cost import Cost
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import format_size, listing, one_line, plural, safe

COLOURS = hosts.LEVEL_STYLES

_SHOWN_REPEATS = 6
_SHOWN_NAMES = 6
_SHOWN_PARAMETERS = 10
_SHOWN_TOOLS = 10
_NO_BREAK = "\xa0"
_BAR = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"


def audit_json(audit: Audit) -> JsonObject:
    tried = {"conformance": conformance.summary_json(audit.conformance)} if audit.conformance else {}
    noted = {"note": audit.totals["note"]} if audit.conformance else {}
    return {
        "server": audit.server,
        "protocol": audit.protocol,
        "totals": {
            "error": audit.totals["error"],
            "warning": audit.totals["warning"],
            **noted,
            "ignored": audit.ignored,
        },
        "findings": list(map(finding_json, audit.findings)),
        "cost": cost_json(audit.cost),
        "notes": audit.notes,
        "hosts": list(map(_verdict_json, audit.hosts)),
        **tried,
    }


def _verdict_json(verdict: HostVerdict) -> JsonObject:
    return {**hosts.summary_json(verdict), "findings": list(map(finding_json, verdict.findings))}


def finding_json(finding: Finding) -> JsonObject:
    keys = ("rule", "severity", "where", "message", "fix", "kind", "name", "path")
    broken = {"hosts": list(map(hosts.rule_json, finding.hosts))} if finding.hosts else {}
    return {key: getattr(finding, key) for key in keys} | broken | conformance.evidence_json(finding)


def cost_json(cost: Cost) -> JsonObject:
    tools = [size._asdict() for size in cost.tools]
    return {"bytes": cost.bytes, "tokens": cost.tokens, "parts": cost.parts, "tools": tools}


def audit_lines(audit: Audit, width: int, *, all_findings: bool = False, all_tools: bool = False) -> list[Line]:
    lines = [[Styled(audit.server, "bold"), Styled(f"  {contents_text(audit)}", "dim")], []]
    checked = {rule.id for rule in audit.rules}
    harmless = [note for note in merged_findings(audit.hosts, "note") if note.rule in checked]
    for group in audit.groups([*audit.findings, *harmless] if all_findings else None):
        lines += [*group_lines(group, width, everything=all_findings), []]
    lines += [*cost_lines(audit.cost, width, limit=None if all_tools else _SHOWN_TOOLS), []]
    if audit.hosts:
        lines += hosts.table_lines(audit.hosts, width)
        if harmless and not all_findings:
            lines += _wrapped("A host's note is a harmless rewrite. -v lists them.", width, "dim")
        lines.append([])
    if tried := audit.conformance:
        lines += _labelled("Conformance  ", conformance.summary_text(tried), width, "bold")
        remarks = [f"called {conformance.called_text(tried)}", *conformance.skipped_texts(tried)]
        lines += [*indented([line for text in remarks for line in _wrapped(text, width - 2, "dim")], 2), []]
    lines += [line for note in audit.notes for line in _wrapped(note, width, "dim")]
    verdict = Styled("PASSED", "bold green") if audit.passed else Styled("FAILED", "bold red")
    return [*lines, [verdict, Styled(f"  {totals_text(audit)}")]]


def group_lines(group: Group, width: int, *, everything: bool = False) -> list[Line]:
    count = f"  {len(group.findings):,} times" if len(group.findings) > 1 else ""
    head = [Styled(group.severity, f"bold {COLOURS[group.severity]}"), Styled(f" {group.rule.id}", "bold")]
    repeats, body = group.repeats(), []
    shown = repeats if everything or len(repeats) <= _SHOWN_REPEATS + 1 else repeats[:_SHOWN_REPEATS]
    for findings in shown:
        body += _repeat_lines(findings, width - 2, everything)
        body += indented(conformance.frame_lines(findings[0].frames, width - 4, everything=everything), 2)
    if left_out := sum(map(len, repeats[len(shown) :])):
        body.append([Styled(f"… and {left_out:,} more, which -v shows", "dim")])
    for names, consequence in hosts.consequences(group.findings).items():
        body += _labelled(f"in {names}: ", consequence, width - 2, "magenta")
    for clause in group.clauses:
        body += [*_labelled("clause: ", clause.text, width - 2, "magenta"), [Styled(f"  {clause.url}", "dim")]]
    body += _labelled("fix: ", group.rule.fix, width - 2, "green")
    for conflict in hosts.conflicts(group.findings):
        body += _labelled("conflict: ", conflict, width - 2, "yellow")
    return [[*head, Styled(count, "dim")], *indented(body, 2)]


def parameter_count(findings: list[Finding]) -> str:
    return plural(len(findings), "prompt argument" if findings[0].kind == "prompts" else "parameter")


def _repeat_lines(findings: list[Finding], width: int, everything: bool) -> list[Line]:
    first, names = findings[0], item_names(findings)
    if first.common and len(parameters := by_parameter(findings)) > 1:
        head = _labelled(f"{parameter_count(findings)}: ", first.common.message, width, "cyan")
        if everything:
            body = [_labelled(f"{name}: ", ", ".join(owners), width - 2, "bold") for name, owners in parameters.items()]
            return [*head, *indented([line for lines in body for line in lines], 2)]
        places = (_place(name, owners, NOUNS[first.kind]) for name, owners in parameters.items())
        return [*head, *indented(_wrapped(listing(places, _SHOWN_PARAMETERS), width - 2, "dim"), 2)]
    if len(names) == 1:
        return _labelled(f"{subject_text(first)}: ", first.message, width, "cyan")
    shown = listing(names, len(names) if everything or len(names) <= _SHOWN_NAMES + 1 else _SHOWN_NAMES)
    head = _labelled(f"{plural(len(names), NOUNS[first.kind])}: ", first.message, width, "cyan")
    return [*head, *indented(_wrapped(shown, width - 2, "dim"), 2)]


def _place(parameter: str, owners: list[str], noun: str) -> str:
    return f"{parameter} ({owners[0] if len(owners) == 1 else plural(len(owners), noun)})".replace(" ", _NO_BREAK)


def cost_lines(cost: Cost, width: int, *, limit: int | None = _SHOWN_TOOLS) -> list[Line]:
    """The total, and a ranked bar for each of the first `limit` tools."""
    lines = [[Styled("Context cost", "bold"), Styled(f"  {cost_text(cost)}")]]
    lines += indented(_wrapped(parts_text(cost), width - 2, "dim"), 2)
    shown = cost.tools if limit is None or len(cost.tools) <= limit + 1 else cost.tools[:limit]
    if not shown:
        return lines
    digits = len(f"{shown[0].tokens:,}")
    names = [shown_name(size.name, max(width - digits - 30, 12)) for size in shown]
    column = max(map(len, names))
    cells = max(min(_BAR, width - column - digits - 20), 4)
    for name, size in zip(names, shown, strict=True):
        drawn = bar(size.tokens / shown[0].tokens, cells).ljust(cells)
        figures = f" {size.tokens / cost.tokens:>4.0%} {format_size(size.bytes):>8}"
        lines.append(
            [
                Styled(f"  {name:<{column}} "),
                Styled(drawn, "blue"),
                Styled(f" {size.tokens:>{digits},}"),
                Styled(figures, "dim"),
            ]
        )
    if rest := cost.tools[len(shown) :]:
        tokens = sum(size.tokens for size in rest)
        lines.append([Styled(f"  … and {plural(len(rest), 'more tool')} with {tokens:,} tokens", "dim")])
    return lines


def rule_lines(rules: Sequence[Rule], width: int) -> list[Line]:
    column = max(len(rule.id) for rule in rules) + 2
    lines: list[Line] = []
    for rule in rules:
        first, *rest = _wrapped(rule.summary + " (live)" * rule.live, width - column - 9)
        severity = Styled(rule.severity.ljust(9), COLOURS[rule.severity])
        lines += [[Styled(rule.id.ljust(column), "bold"), severity, *first], *indented(rest, column + 9)]
    return lines


def bar(share: float, cells: int = _BAR) -> str:
    whole, eighths = divmod(max(round(share * cells * 8), 1), 8)
    return "█" * whole + _EIGHTHS[eighths].strip()


def contents_text(audit: Audit) -> str:
    counts = [plural(count, NOUNS[kind]) for kind, count in audit.counts.items() if count or kind == "tools"]
    return ", ".join([*counts, *([f"protocol {audit.protocol}"] if audit.protocol else [])])


def totals_text(audit: Audit) -> str:
    counts = [plural(count, severity) for severity in COLOURS if (count := audit.totals[severity])]
    ignored = f"; {audit.ignored:,} ignored" if audit.ignored else ""
    return f"{', '.join(counts) or 'no findings'} from {plural(len(audit.rules), 'rule')}{ignored}"


def cost_text(cost: Cost) -> str:
    return f"about {plural(cost.tokens, 'token')} ({format_size(cost.bytes)}, at 4 bytes a token)"


def parts_text(cost: Cost) -> str:
    ranked = sorted(cost.parts.items(), key=lambda part: -part[1])
    return ", ".join(f"{name} {tokens / cost.tokens:.0%}" for name, tokens in ranked if tokens * 200 > cost.tokens)


def shown_name(name: str, limit: int = 80) -> str:
    return one_line(safe(escape_invisible(name)), limit)


def item_names(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(shown_name(finding.name or "") for finding in findings))


def by_parameter(findings: list[Finding]) -> dict[str, list[str]]:
    """The items that have each parameter. The commonest comes first."""
    alike: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.common:
            alike.setdefault(finding.common.parameter, []).append(finding)
    return {name: item_names(found) for name, found in sorted(alike.items(), key=lambda pair: -len(pair[1]))}


def subject_text(finding: Finding) -> str:
    return finding.kind if finding.name is None else f"{NOUNS[finding.kind]} {shown_name(finding.name)}"


def _labelled(label: str, text: str, width: int, style: str) -> list[Line]:
    first, *rest = _wrap(label + text, width, "  ")
    head = [Styled(first[: len(label)], style), Styled(first[len(label) :])]
    return [head, *([Styled(line)] for line in rest)]


def _wrapped(text: str, width: int, style: str = "") -> list[Line]:
    return [[Styled(line, style)] for line in _wrap(text, width)]


def _wrap(text: str, width: int, hanging: str = "") -> list[str]:
    lines = textwrap.wrap(text, max(width, 30), subsequent_indent=hanging, break_on_hyphens=False)
    return [line.replace(_NO_BREAK, " ") for line in lines]
