"""A probe's findings as lines of text, as JSON, and as a collection that fails until the server is mended."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from mcp_workbench.authoring.file_header import collection_header
from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.client.protocol.error_codes import INTERNAL_ERROR
from mcp_workbench.client.protocol.unhandled import BAD_OUTPUT, BAD_RESULT, STACK_TRACE, UNPLANNED
from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.drawing.problems import hint_lines, quoted_lines
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import Json, JsonObject, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, listing, one_line, plural
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.probe.cases import CaseKind
from mcp_workbench.probe.faults import FIXES, FaultKind
from mcp_workbench.probe.model import Finding, ProbedTool, ProbeReport
from mcp_workbench.probe.probed_server import ANSWERS
from mcp_workbench.probe.prober import NOT_READ_ONLY
from mcp_workbench.reports.json_report import problem_json
from mcp_workbench.yamlio.writer import item_lines, to_yaml

_CASE_KINDS = get_args(CaseKind)
_TIMING_FIXES = {
    "overlapping": "Guard what calls share, and write each message whole: hosts make calls in parallel.",
    "cancelled": "Stop a cancelled call, or let it end in silence, and go on serving: users cancel calls.",
}
_ENDINGS = {
    "max-calls": "It stopped at --max-calls, with cases left to try.",
    "max-time": "It stopped at --max-time, with cases left to try.",
    "lost-server": "It stopped early, because the server was no longer available.",
}
_EVIDENCE_LINES = 8
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?<!Tool)(?:Error|Exception): ")  # ToolError is only the SDK's wrapper.


def progress_text(report: ProbeReport) -> str:
    counts = f"{plural(report.calls, 'call')} · {plural(len(report.findings), 'finding')}"
    return f"{counts} · {report.seconds:.0f}s · {one_line(report.activity)}…"


def _abridged(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_abridged, value[:5]), *([f"… {len(value):,} items"] if len(value) > 5 else [])]
    return f"{value[:20]}… {len(value):,} characters" if isinstance(value, str) and len(value) > 80 else value


def _ends_of(lines: Sequence[str]) -> list[str]:
    kept = lines if len(lines) <= _EVIDENCE_LINES else [*lines[:3], "…", *lines[4 - _EVIDENCE_LINES :]]
    return [clip(line, 200) for line in kept]


def _fix(finding: Finding) -> str:
    return _TIMING_FIXES.get(finding.case.kind, FIXES[finding.fault.kind])


def _beside(finding: Finding) -> str:
    names = listing(dict.fromkeys(one_line(tool) for tool, _ in finding.beside))
    return f"{plural(len(finding.beside), 'other call')} at the same time, to {names}"


def finding_lines(finding: Finding, masker: Masker) -> list[Line]:
    fault = finding.fault
    args = clip(to_json(_abridged(masker.value(finding.case.args))), 600)
    stderr = fault.stderr if fault.kind in (FaultKind.CRASH, FaultKind.HANG) else []
    if fault.kind is FaultKind.INTERNAL_ERROR:  # The first exception of a chain is the one that says why.
        stderr = [line.strip() for line in fault.stderr if _EXCEPTION.search(line)][:1]
    remarks = [
        *([f"It shows only after {plural(len(finding.after), 'earlier call')}."] if finding.after else []),
        *([f"It shows only beside {_beside(finding)}."] if finding.beside else []),
        *([] if finding.cancelled_after is None else ["It shows only after this call was cancelled."]),
        *([] if finding.reproduced else ["It was seen only once."]),
    ]
    body = [
        [Styled(one_line(fault.message, 400))],
        [Styled(f"{finding.case.kind} args: ", "dim"), Styled(args)],
        *quoted_lines("answer", _ends_of(fault.evidence.splitlines())),
        *quoted_lines("stderr", _ends_of(stderr)),
        *([Styled(masker.text(remark), "yellow")] for remark in remarks),
        *hint_lines(_fix(finding)),
    ]
    return [[Styled(f"✗ {fault.kind}", "bold red"), Styled(f"  {one_line(finding.tool)}", "bold")], *indented(body, 4)]


def _tool_lines(tool: ProbedTool, findings: int, width: int) -> list[Line]:
    mark = Styled("✗", "bold red") if findings else Styled("✓", "green") if tool.succeeded else Styled("?", "yellow")
    kinds = ", ".join(f"{tool.calls[kind]:,} {kind}" for kind in _CASE_KINDS if tool.calls[kind])
    facts = f"{plural(tool.calls.total(), 'call')} ({kinds}), {tool.succeeded:,} succeeded"
    line = [Styled("  "), mark, Styled(f" {one_line(tool.name):<{width}}  "), Styled(facts, "dim")]
    return [line, *([Styled(f"      {one_line(note, 300)}", "yellow")] for note in tool.notes)]


def report_lines(report: ProbeReport, masker: Masker) -> list[Line]:
    title = one_line(" ".join(str(report.server.get(key) or "") for key in ("name", "version"))) or "the server"
    lines = [[Styled(f"Probe of {title}", "bold"), Styled(f"  seed {report.options.seed}", "dim")]]
    called = [tool for tool in report.tools if tool.calls]
    width = min(max((len(tool.name) for tool in called), default=0), 40)
    for tool in called:
        lines += _tool_lines(tool, sum(finding.tool == tool.name for finding in report.findings), width)
    for reason in dict.fromkeys(tool.skipped for tool in report.tools if tool.skipped):
        names = listing(one_line(tool.name) for tool in report.tools if tool.skipped == reason)
        advice = "; --allow TOOL adds one" if reason == NOT_READ_ONLY else ""
        lines.append([Styled("  - ", "yellow"), Styled(names), Styled(f"  skipped: {reason}{advice}", "dim")])
    for finding in findings_by_severity(report):
        lines += [[], *finding_lines(finding, masker)]
    verdicts = {
        ExitCode.PASSED: Styled("PASSED", "bold green"),
        ExitCode.INTERRUPTED: Styled("INTERRUPTED", "bold yellow"),
    }
    totals = (
        f"{plural(len(report.findings), 'finding')} in {plural(report.calls, 'call')} to {plural(len(called), 'tool')}"
    )
    totals += f", and {plural(len(report.warnings), 'warning')}" * bool(report.warnings)
    restarts = f", with {plural(report.restarts, 'restart')}," if report.restarts else ""
    summary = [Styled(f"  {totals}"), Styled(f"{restarts} in {format_duration(report.seconds)}", "dim")]
    ending = [[Styled(_ENDINGS[report.ended_by], "yellow")]] if report.ended_by in _ENDINGS else []
    return [*lines, [], *ending, [verdicts.get(report.exit_code, Styled("FAILED", "bold red")), *summary]]


def findings_by_severity(report: ProbeReport) -> list[Finding]:
    """The gravest first."""
    return sorted(report.findings, key=lambda finding: list(FaultKind).index(finding.fault.kind))


def probe_json(report: ProbeReport, masker: Masker) -> JsonObject:
    return {
        "format": STORED_FORMAT,
        "status": report.exit_code.status,
        "exit_code": int(report.exit_code),
        "server": report.server,
        "seed": report.options.seed,
        "calls": report.calls,
        "restarts": report.restarts,
        "duration_ms": round(report.seconds * 1000, 3),
        "ended_by": report.ended_by,
        "warnings": [problem_json(warning) for warning in report.warnings],
        "tools": [
            {
                "name": tool.name,
                "calls": {kind: tool.calls[kind] for kind in _CASE_KINDS},
                "succeeded": tool.succeeded,
                "skipped": tool.skipped,
                "notes": tool.notes,
            }
            for tool in report.tools
        ],
        "findings": [finding_json(finding, masker) for finding in findings_by_severity(report)],
    }


def finding_json(finding: Finding, masker: Masker) -> JsonObject:
    return {
        "kind": finding.fault.kind.value,
        "tool": finding.tool,
        "args": masker.value(finding.case.args),
        "input": finding.case.kind,
        "message": finding.fault.message,
        "evidence": finding.fault.evidence,
        "stderr": list(finding.fault.stderr),
        "fix": _fix(finding),
        "reproduced": finding.reproduced,
        "after": masker.value([{"tool": tool, "args": args} for tool, args in finding.after]),
        "beside": masker.value([{"tool": tool, "args": args} for tool, args in finding.beside]),
        "cancelled_after_ms": None if finding.cancelled_after is None else round(finding.cancelled_after * 1000, 3),
    }


def findings_collection(
    report: ProbeReport, path: Path, spec: ServerSpec, source: Collection, options: RunOptions, masker: Masker
) -> tuple[str, list[str]]:
    """The file's text, and the environment variables that stand in for secrets."""
    # A timeout that was shortened to find hangs sooner is no limit for connecting.
    lasting = replace(spec, overrides={key: value for key, value in spec.overrides.items() if key != "connect_timeout"})
    name = escape(one_line(f"Probe of {report.server.get('name') or 'the server'}"))
    head, secrets = collection_header(path, name, lasting, source, options)
    head["defaults"] = {"timeout": f"{report.options.timeout:g}s", "precheck": False}
    head["vars"] = {**head.pop("vars", {}), "stack_trace": STACK_TRACE, "unhandled": UNPLANNED}
    lines = [
        f"# Written by 'workbench probe' with seed {report.options.seed}. Each step fails until its bug is mended.",
        to_yaml(masker.value(head)),
        "steps:",
    ]
    ids: set[str] = set()
    # A hang may leave the server stuck, and fail the steps after it.
    for finding in sorted(findings_by_severity(report), key=lambda finding: finding.fault.kind is FaultKind.HANG):
        ids.add(step_id := unique_name(f"{finding.tool}_{finding.fault.kind}", ids))
        lines += [""] * (len(ids) > 1) + [
            f"  # {''.join(filter(str.isprintable, one_line(finding.fault.message, 110)))}"
        ]
        for step in _steps(finding, step_id):
            lines += item_lines(masker.value(step), 2, "steps")
    return "\n".join(lines) + "\n", [secret.variable for secret in secrets]


def _steps(finding: Finding, step_id: str) -> list[JsonObject]:
    def call(tool: str, args: JsonObject) -> JsonObject:
        return {"tool": escape(tool), "args": escape(args), "allow_error": "any"}

    own = {"id": step_id, **_step(finding)}
    if finding.beside:
        calls = [own, *(call(*other) for other in finding.beside)]
        return [{"parallel": [{"id": f"{step_id}_{n}", "steps": [step]} for n, step in enumerate(calls, 1)]}]
    if finding.cancelled_after is not None:
        after = f"{max(round(finding.cancelled_after * 1000), 1)}ms"
        # A mended server may answer before the call is cancelled.
        return [{**call(finding.tool, finding.case.args), "cancel_after": after, "ignore_errors": True}, own]
    return [*(call(*earlier) for earlier in finding.after), own]


def _step(finding: Finding) -> JsonObject:
    """The run itself fails on a crash, a hang, a malformed answer and a broken outputSchema."""
    refused = finding.case.must_be_refused
    checks: list[JsonObject] = [{"is_error": True}] if refused else []
    if finding.fault.kind in (FaultKind.OUTPUT_SCHEMA, FaultKind.MALFORMED_ANSWER):
        held_back = f"{BAD_OUTPUT}|{BAD_RESULT}"
        checks.append({"not": True, "matches": held_back, "message": "the server holds back a bad result"})
    if finding.fault.kind is not FaultKind.OUTPUT_SCHEMA:  # One bug must not be mended into another.
        checks += [
            {"not": True, "matches": "{{stack_trace}}", "message": "a stack trace leaks"},
            {"not": True, "matches": "{{unhandled}}", "message": "an exception is not handled"},
            {"path": "error", "schema": {"properties": {"code": {"not": {"const": INTERNAL_ERROR}}}}},
        ]
    if finding.fault.error_path:
        schema: JsonObject = {"not": {"type": "string", "pattern": "{{stack_trace}}"}}
        for key in reversed(finding.fault.error_path):
            schema = {"properties": {escape(key): schema}} if isinstance(key, str) else {"items": schema}
        checks.append({"path": "error", "schema": schema, "message": "a stack trace leaks"})
    answers = {kind: ANSWERS[kind] for kind in sorted(finding.questions)}
    optional = {"answers": answers, "allow_error": None if refused else "any", "expect": checks}
    given = {key: value for key, value in optional.items() if value}
    return {"tool": escape(finding.tool), "args": escape(finding.case.args), **given}
