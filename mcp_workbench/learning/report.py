"""What came of `learn`, as lines of text and as JSON."""

from dataclasses import asdict

from mcp_workbench.core.drawing.problems import hint_lines
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, listing, one_line, plural
from mcp_workbench.learning.model import LearnedTool, LearnReport, Progressed, Reach, Shows
from mcp_workbench.probe.model import Finding
from mcp_workbench.probe.report import finding_json, finding_lines
from mcp_workbench.reports.json_report import problem_json

_ENDINGS = {
    "max-calls": "It stopped at --max-calls, with more to try.",
    "max-time": "It stopped at --max-time, with more to try.",
    "interrupt": "It was interrupted, and kept what it could verify.",
    "lost-server": "It stopped early, because the server was no longer available.",
}


def progress_text(event: Progressed) -> str:
    doing = f"{event.phase} {one_line(event.subject, 60)}".strip()
    if not event.tools:
        return f"{doing}…"
    counts = f"{event.reached} of {plural(event.tools, 'tool')} · {plural(event.calls, 'call')}"
    return f"{counts} · {event.seconds:.0f}s · {doing}…"


def _trouble_lines(tool: LearnedTool) -> list[Line]:
    args = [[Styled("args: ", "dim"), Styled(clip(to_json(tool.last_args), 300))]] if tool.last_args else []
    body = [[Styled(tool.reason or "")], *args, *(hint_lines(tool.hint) if tool.hint else [])]
    return [
        [Styled("  ? ", "yellow"), Styled(one_line(tool.name), "bold"), Styled("  not reached", "dim")],
        *indented(body, 6),
    ]


def report_lines(report: LearnReport, masker: Masker) -> list[Line]:
    title = one_line(" ".join(str(report.server.get(key) or "") for key in ("name", "version"))) or "the server"
    lines: list[Line] = [[Styled(f"Learned {title}", "bold"), Styled(f"  seed {report.options.seed}", "dim")]]
    lines += [[Styled("  ✓ ", "green"), Styled(one_line(test.name))] for test in report.tests]
    ending = [[Styled(_ENDINGS[report.ended_by], "yellow")]] if report.ended_by else []
    return [*lines, *remark_lines(report, masker), [], *ending, summary_line(report)]


def remark_lines(report: LearnReport, masker: Masker) -> list[Line]:
    """What was left out or not reached, and the bugs that were met."""
    lines: list[Line] = []
    for test in report.left_out:
        lines.append([Styled("  ✗ ", "yellow"), Styled(one_line(test.name)), Styled("  left out", "dim")])
        lines.append([Styled(f"      {test.reason}")])
    for tool in report.tools:
        lines += _trouble_lines(tool) if tool.reach is Reach.UNREACHED else []
    if names := listing(one_line(tool.name) for tool in report.tools if tool.reach is Reach.SET_UP):
        lines.append([Styled("  - ", "dim"), Styled(names), Styled("  in before_all: it succeeds only once", "dim")])
    skipped = [tool for tool in report.tools if tool.reach is Reach.SKIPPED]
    for reason, hint in dict.fromkeys((tool.reason, tool.hint) for tool in skipped):
        names = listing(one_line(tool.name) for tool in skipped if (tool.reason, tool.hint) == (reason, hint))
        lines.append([Styled("  - ", "yellow"), Styled(names), Styled(f"  not called: {reason}", "dim")])
        lines += indented(hint_lines(hint), 6) if hint else []
    if names := listing(one_line(tool.name) for tool in report.tools if tool.fails_in_prose):
        remark = "  told of a failure without isError, which a client takes for a success"
        lines.append([Styled("  ! ", "yellow"), Styled(names), Styled(remark, "dim")])
    alike: dict[object, list[Finding]] = {}
    for finding in report.findings:
        alike.setdefault((finding.fault.kind, finding.fault.evidence or id(finding)), []).append(finding)
    for first, *others in alike.values():
        lines += [[], *finding_lines(first, masker)]
        if names := listing(dict.fromkeys(one_line(each.tool) for each in others if each.tool != first.tool)):
            lines.append([Styled(f"    The same in {names}.", "dim")])
    for each in report.contradictions:
        heading = [Styled(f"✗ {each.annotation}", "bold red"), Styled(f"  {one_line(each.tool)}", "bold")]
        body = [
            [Styled(one_line(each.message, 300))],
            *hint_lines("Correct the annotation, or the tool: hosts trust it."),
        ]
        lines += [[], heading, *indented(body, 4)]
    return lines


def summary_line(report: LearnReport) -> Line:
    tested = sum(tool.reach is Reach.TESTED for tool in report.tools)
    covered = sum(tool.reach is Reach.COVERED for tool in report.tools)
    effects = sum(test.shows is Shows.EFFECT for test in report.tests)
    verdict = f"{plural(len(report.tests), 'test')} for {tested} of {plural(len(report.tools) - covered, 'tool')}"
    verdict += " that the file lacked" * bool(covered)
    details = f"  {plural(effects, 'write')} read back ·" * bool(effects)
    details += f"{' ' if effects else '  '}{plural(report.calls, 'call')} in {format_duration(report.seconds)}"
    return [Styled(verdict, "bold green" if report.tests or covered else "bold red"), Styled(details, "dim")]


def learn_json(report: LearnReport, file: str | None, masker: Masker) -> JsonObject:
    """`file` is the one that was written."""
    return {
        "format": STORED_FORMAT,
        "status": report.exit_code.status,
        "exit_code": int(report.exit_code),
        "server": report.server,
        "file": file,
        "seed": report.options.seed,
        "calls": report.calls,
        "starts": report.starts,
        "duration_ms": round(report.seconds * 1000, 3),
        "ended_by": report.ended_by,
        "warnings": [problem_json(warning) for warning in report.warnings],
        "tools": [asdict(tool) for tool in report.tools],
        "tests": [{"name": test.name, "tool": test.tool, "shows": test.shows} for test in report.tests],
        "left_out": [asdict(test) for test in report.left_out],
        "findings": [finding_json(finding, masker) for finding in report.findings],
        "contradictions": [asdict(each) for each in report.contradictions],
    }
