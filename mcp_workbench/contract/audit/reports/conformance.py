"""What `--conformance` adds to an audit's reports."""

from collections import Counter
from collections.abc import Sequence

from mcp_workbench.contract.audit.findings import Conformance, Finding, ShownFrame
from mcp_workbench.core.drawing.markdown import code, escape, fenced, table
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import clip, listing, plural
from mcp_workbench.reports.trace import FRAME_MARKS

_SHOWN_FRAMES = 8
_TRANSPORTS = {"stdio": "stdio", "http": "Streamable HTTP", "sse": "HTTP+SSE"}
_STATUSES = {"passed": "passed", "failed": "failed", "noted": "with a warning or a note", "skipped": "not checked"}


def summary_text(conformance: Conformance) -> str:
    counts = Counter[str](outcome.status for outcome in conformance.outcomes)
    parts = ", ".join(f"{counts[status]} {words}" for status, words in _STATUSES.items() if counts[status])
    checks = plural(len(conformance.outcomes), "check")
    return f"{conformance.revision} over {_TRANSPORTS[conformance.transport]}, {checks}{parts and f': {parts}'}"


def called_text(conformance: Conformance) -> str:
    return f"only the read-only {listing(conformance.called)}" if conformance.called else "no tool"


def skipped_texts(conformance: Conformance) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for outcome in conformance.outcomes:
        if outcome.reason:
            by_reason.setdefault(outcome.reason, []).append(outcome.check)
    return [f"not checked: {listing(checks)} ({reason})" for reason, checks in by_reason.items()]


def summary_json(conformance: Conformance) -> JsonObject:
    return {
        "revision": conformance.revision,
        "transport": conformance.transport,
        "called_tools": conformance.called,
        "checks": [outcome._asdict() for outcome in conformance.outcomes],
    }


def summary_markdown(conformance: Conformance) -> list[str]:
    rows = ([code(check), status, escape(reason or "")] for check, status, reason in conformance.outcomes)
    return ["## Conformance", f"{escape(summary_text(conformance))}.", table(["Check", "Outcome", "Why"], rows)]


def evidence_json(finding: Finding) -> JsonObject:
    clause = {"clause": finding.clause._asdict()} if finding.clause else {}
    return clause | ({"frames": [frame._asdict() for frame in finding.frames]} if clause or finding.frames else {})


def frame_texts(frames: Sequence[ShownFrame]) -> list[str]:
    return [f"{FRAME_MARKS[frame.kind].text} {frame.text}" for frame in frames]


def frames_markdown(finding: Finding) -> list[str]:
    return [fenced("\n".join(frame_texts(finding.frames)))] if finding.frames else []


def frame_lines(frames: Sequence[ShownFrame], width: int, *, everything: bool) -> list[Line]:
    shown = frames if everything or len(frames) <= _SHOWN_FRAMES + 1 else frames[:_SHOWN_FRAMES]
    lines = []
    for kind, text in shown:
        mark = FRAME_MARKS[kind]
        lines.append(
            [mark, Styled(f" {text if everything else clip(text, max(width - len(mark.text) - 1, 30))}", "dim")]
        )
    if left_out := len(frames) - len(shown):
        lines.append([Styled(f"… and {plural(left_out, 'more frame')}, which -v shows", "dim")])
    return lines
