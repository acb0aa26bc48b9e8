"""The rows of each section of the contract view, and what each row says in full."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from rich.text import Text

from mcp_workbench.contract.audit.findings import Audit, Finding, HostVerdict
from mcp_workbench.contract.audit.reports.hosts import VERDICT_STYLES, counts_text
from mcp_workbench.contract.audit.reports.text import COLOURS, cost_text, group_lines, parts_text
from mcp_workbench.contract.audit.rule import SEVERITIES, Rule
from mcp_workbench.contract.cost import Cost, Size
from mcp_workbench.contract.diff.changes import Change
from mcp_workbench.contract.diff.report import SEVERITY_STYLES, change_lines
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.errors import Position, Problem
from mcp_workbench.core.jsonvalue import JsonObject, estimate_tokens
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.core.text import format_size, one_line, plural
from mcp_workbench.engine.coverage import Coverage, Item, ServerCoverage
from mcp_workbench.hosts.checks.check import Tool
from mcp_workbench.hosts.reception import Loss, Reception, as_received
from mcp_workbench.inspection.host_view import losses_by_tool, summary_lines, tool_lines
from mcp_workbench.probe.model import ProbeReport
from mcp_workbench.probe.report import finding_lines, findings_by_severity, report_lines
from mcp_workbench.reports.coverage import coverage_lines
from mcp_workbench.tui.widgets.text import bar, left_and_right, text
from mcp_workbench.workspace.contract_review import ContractReview

_TO_FORM = [[], [Styled("Enter opens its form.", "cyan")]]
_LOSS_MARKS = {"error": "✗ ", "warning": "! ", "note": "· "}


@dataclass
class Entry:
    """One row of the contract view.

    Both texts are made only when they are on screen. Without details, it is a heading.
    """

    row: Callable[[int], Text]
    details: Callable[[], list[Line]] | None = None
    item: tuple[str, str] | None = None
    """The kind and the name of what Enter opens."""
    arguments: JsonObject | None = None
    step: Position | None = None
    host: str | None = None
    """The name of the host whose model's view Enter opens."""


def _row(*parts: str | tuple[str, str], remark: str = "") -> Callable[[int], Text]:
    return lambda width: left_and_right(text(*parts), text((remark, "dim")), width)


def _item(kind: str, name: str | None) -> tuple[str, str] | None:
    return None if name is None else (kind, name)


def audit_entries(audit: Audit) -> Iterator[Entry]:
    for group in audit.groups():
        style = COLOURS[group.severity]
        yield Entry(_row((f"{group.severity} ", style), (group.rule.id, "bold"), remark=f"{len(group.findings):,}"))
        for finding in group.findings:
            row = _row("  ", one_line(finding.where), ("  " + finding.message, "dim"))
            yield Entry(row, partial(_finding_lines, finding, group.rule), _item(finding.kind, finding.name))


def _finding_lines(finding: Finding, rule: Rule) -> list[Line]:
    return [
        [Styled(finding.where, "bold")],
        [Styled(finding.message)],
        [],
        [Styled("fix: ", "green"), Styled(finding.fix)],
        [Styled(f"{rule.id}: {rule.summary}.", "dim")],
        *(_TO_FORM if finding.name else []),
    ]


def cost_entries(cost: Cost) -> Iterator[Entry]:
    def row(size: Size, width: int) -> Text:
        figures = text(bar(size.tokens / cost.tools[0].tokens, width // 3), f" {size.tokens:>6,}")
        return left_and_right(text(one_line(size.name)), figures, width)

    def details(size: Size) -> list[Line]:
        share = f"  about {size.tokens:,} tokens, {format_size(size.bytes)}, {size.tokens / cost.tokens:.0%} of all"
        whole = [[Styled("In all  ", "bold"), Styled(cost_text(cost))], [Styled(parts_text(cost), "dim")]]
        return [[Styled(one_line(size.name), "bold"), Styled(share)], [], *whole, *_TO_FORM]

    return (Entry(partial(row, size), partial(details, size), ("tools", size.name)) for size in cost.tools)


def host_entries(audit: Audit, width: Callable[[], int]) -> Iterator[Entry]:
    """`width` gives that of the details."""

    def details(verdict: HostVerdict) -> list[Line]:
        style = f"bold {VERDICT_STYLES[verdict.verdict]}"
        cost = f"  {plural(verdict.tool_count, 'tool')}, about {plural(verdict.tokens, 'token')}"
        lines = [[Styled(verdict.host.title, "bold"), Styled(f"  {verdict.verdict}", style), Styled(cost, "dim")]]
        lines += [[Styled("Enter shows what its model receives.", "cyan")]]
        for group in sorted(audit.groups(verdict.findings), key=lambda group: SEVERITIES.index(group.severity)):
            lines += [[], *group_lines(group, width(), everything=True)]
        return lines

    column = max(len(verdict.host.name) for verdict in audit.hosts) + 2
    first_strict = next((verdict for verdict in audit.hosts if verdict.host.strict), None)
    for verdict in audit.hosts:
        if verdict is first_strict:
            yield Entry(_row(("Modes that users opt into", "dim")))
        word = (verdict.verdict.ljust(9), VERDICT_STYLES[verdict.verdict])
        row = _row(verdict.host.name.ljust(column), word, (counts_text(verdict), "dim"), remark=f"{verdict.tokens:,}")
        yield Entry(row, partial(details, verdict), host=verdict.host.name)


def model_entries(reception: Reception, masker: Masker, width: Callable[[], int]) -> Iterator[Entry]:
    def mark(losses: Iterable[Loss]) -> tuple[str, str]:
        worst = min((loss.level for loss in losses), key=SEVERITIES.index, default=None)
        return (_LOSS_MARKS[worst], COLOURS[worst]) if worst else ("  ", "")

    def details(tool: Tool, losses: list[Loss]) -> list[Line]:
        return [*tool_lines(tool, losses, masker, width(), schemas=True), *_TO_FORM]

    whole = mark(loss for loss in reception.losses if loss.tool is None)
    row = _row(whole, ("The server", "bold"), remark=f"{reception.tokens:,}")
    yield Entry(row, lambda: summary_lines(reception, masker, width()))
    for tool, losses in losses_by_tool(reception):
        cost = "left out" if tool.is_left_out else f"{estimate_tokens(as_received(tool)):,}"
        row = _row(mark(losses), one_line(masker.text(tool.name)), remark=cost)
        yield Entry(row, partial(details, tool, losses), ("tools", masker.text(tool.own_name)))


def change_entries(review: ContractReview, masker: Masker) -> Iterator[Entry]:
    def step_lines(problem: Problem) -> list[Line]:
        return [*problem_lines(problem), [], [Styled("Enter edits the step.", "cyan")]]

    def lines(change: Change) -> list[Line]:
        return change_lines(review.changes_to(change.kind, change.name) if change.name else [change])

    for change in review.broken_steps():
        problem = masked_problem(Problem(change.message, change.hint, change.step), masker)
        row = _row(("broken step ", "bold red"), change.where, ("  " + one_line(problem.message), "dim"))
        yield Entry(row, partial(step_lines, problem), step=change.step)
    for change in review.changes:
        severity = (f"{change.severity:<12}", SEVERITY_STYLES[change.severity])
        row = _row(severity, one_line(change.where), ("  " + one_line(change.message), "dim"))
        yield Entry(row, partial(lines, change), _item(change.kind, change.name))


def coverage_entries(coverage: ServerCoverage) -> Iterator[Entry]:
    def details() -> list[Line]:
        summary = coverage_lines(Coverage([coverage]))
        bars = next((summary[:at] for at, line in enumerate(summary) if line and "Never" in line[0].text), summary)
        return [*bars, [], [Styled("Enter opens its form; then ^R sends it, and ^S saves the step.", "cyan")]]

    unused = set(coverage.unused())
    for item in sorted(coverage.unused(), key=lambda item: item.parameter is not None):
        holder = Item(item.type, item.name, item.parameter if item.value else None)
        if item.parameter is None or holder not in unused:  # The insides of something unused go without saying.
            inside = f"  {item.parameter}{f' = {item.value}' if item.value else ''}" if item.parameter else ""
            noun = "value" if item.value else "parameter" if item.parameter else item.type
            row = _row(("○ ", "dim"), one_line(item.name), (inside[:200], "cyan"), remark=noun)
            yield Entry(row, details, (f"{item.type}s", item.name))


def probe_entries(report: ProbeReport, masker: Masker) -> Iterator[Entry]:
    after = [[], [Styled("Enter opens the form with these arguments; w saves the findings as tests.", "cyan")]]
    for finding in findings_by_severity(report):
        message = ("  " + one_line(finding.fault.message), "dim")
        row = _row((f"✗ {finding.fault.kind} ", "bold red"), one_line(finding.tool), message)
        lines = [*finding_lines(finding, masker), *after]
        yield Entry(row, lines.copy, ("tools", finding.tool), finding.case.args)
    if report.activity == "done":
        warnings = [line for warning in report.warnings for line in problem_lines(warning)]
        summary = _row(
            ("✓ No findings" if not report.findings else "Summary", "bold"), remark=f"{report.calls:,} calls"
        )
        yield Entry(summary, lambda: [*warnings, *report_lines(report, masker)])
