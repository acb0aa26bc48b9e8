"""What there is to say about one step. The console, JUnit and the TUI all say it in these words."""

import sys

from mcp_workbench.core.diff import diff_lines
from mcp_workbench.core.drawing.problems import code_mark, hint_lines, quoted_lines
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, as_text, is_number, to_json
from mcp_workbench.core.text import clip, format_size, listing, one_line, plural
from mcp_workbench.engine.results import Cause, CheckResult, ServerInfo, Status, StepResult

MARKS = {
    Status.PASSED: Styled("✓", "green"),
    Status.FAILED: Styled("✗", "bold red"),
    Status.ERROR: Styled("!", "bold red"),
    Status.SKIPPED: Styled("-", "yellow"),
}

_ONE_LINE = 100
_MAX_LINES = 20
_MAX_LINE_LENGTH = 400
_SHOWS_VALUES = ("equals", "contains", "matches", "gt", "gte", "lt", "lte")


def value_lines(value: Json, limit: int | None = _MAX_LINES) -> list[str]:
    """Text as it reads, anything else as JSON: on one line if it is short."""
    text = value if isinstance(value, str) and "\n" in value else to_json(value)
    if len(text) > _ONE_LINE and not isinstance(value, str):
        text = to_json(value, indent=2)
    lines = text.splitlines()
    if limit is None:
        return lines
    shown = [clip(line, _MAX_LINE_LENGTH) for line in lines[:limit]]
    return shown if len(lines) <= limit else [*shown, f"… {plural(len(lines) - limit, 'more line')}"]


def labelled(label: str, value: Json, style: str = "", limit: int | None = _MAX_LINES) -> list[Line]:
    lines = value_lines(value, limit)
    if len(lines) == 1:
        return [[Styled(f"{label}:".ljust(9) + " ", "dim"), Styled(lines[0], style)]]
    return quoted_lines(label, lines)


def message_lines(message: str, style: str = "") -> list[Line]:
    first, *rest = message.splitlines() or [""]
    more = [[Styled("  │ ", "dim"), Styled(line)] for line in value_lines("\n".join(rest) + "\n")] if rest else []
    return [[Styled(clip(first, _MAX_LINE_LENGTH * 2), style)], *more]


def check_lines(check: CheckResult, file: str) -> list[Line]:
    first, *rest = message_lines(check.message)
    lines = [[Styled(f"{file}:{check.line}: " if check.line else "", "bold"), *first], *rest]
    return lines + indented([*_comparison(check), *hint_lines(check.hint)], 2)


def _comparison(check: CheckResult) -> list[Line]:
    if not check.has_actual or check.operator in ("is_error", "max_duration", "max_tokens", "exists"):
        return []
    is_large = max(len(to_json(check.expected)), len(to_json(check.actual))) > _ONE_LINE
    comparable = type(check.expected) is type(check.actual) and not check.negated
    if check.operator == "snapshot" and check.expected is None and check.expected_rest is None:
        return [*labelled("actual", check.actual), *(labelled("and", check.actual_rest) if check.actual_rest else ())]
    if check.operator == "snapshot" or (check.operator == "equals" and is_large and comparable):
        diff = diff_lines(
            check.expected,
            check.actual,
            "$" if check.operator == "snapshot" or check.subject == "output" else check.subject,
        )
        for root in ("result", "error") if check.expected_rest is not None else ():
            old, new = (as_object(rest).get(root, {}) for rest in (check.expected_rest, check.actual_rest))
            diff += diff_lines(old, new, root)
        if not diff:
            return [[Styled("They differ only in what is masked as a secret.", "dim")]]
        header = [Styled("- expected", "green"), Styled("  "), Styled("+ actual", "red")]
        return [header, *([Styled(line, {"-": "green", "+": "red"}.get(line[0], "dim"))] for line in diff)]
    if check.operator == "rule":
        return [line for name, value in as_object(check.actual).items() for line in labelled(name, value)]
    expected = labelled("not" if check.negated else "expected", check.expected, "green")
    return [*(expected if check.operator in _SHOWS_VALUES else []), *labelled("actual", check.actual, "red")]


def failure_lines(step: StepResult) -> list[Line]:
    """Why the step did not pass, what was sent, and what the server wrote meanwhile."""
    failed = [check for check in step.checks if not check.passed]
    lines: list[Line] = []
    if step.cause is not Cause.CHECK:
        first, *rest = message_lines(step.message or "")
        lines += [[Styled(f"{step.location}: " if step.line else "", "bold"), *first], *rest]
        if (data := as_object(step.reply.error).get("data")) not in (None, ""):
            lines += indented(labelled("data", data), 2)
        elif (
            step.reply.received
            and step.reply.result is not None
            and not failed
            and step.reply.text not in (step.message or "")
        ):
            lines += indented(labelled("output", step.reply.output), 2)
        lines += indented(hint_lines(step.hint), 2)
    for first_check, *alike in _by_cause(failed, step):
        lines += check_lines(first_check, step.file)
        if alike:
            places = listing(dict.fromkeys(f"line {check.line}" for check in alike if check.line), 5)
            lines.append([Styled(f"  the same cause fails {plural(len(alike), 'more check')}: {places}", "dim")])
    return [*lines, *request_lines(step), *stderr_lines(step)]


def _by_cause(failed: list[CheckResult], step: StepResult) -> list[list[CheckResult]]:
    """The wrong kind of answer is one cause, and so is whatever keeps several paths from matching."""
    wrong_kind = next((check for check in failed if check.operator == "is_error" and check.has_actual), None)
    groups: dict[object, list[CheckResult]] = {"kind": [wrong_kind]} if wrong_kind else {}
    for number, check in enumerate(failed):
        cause: object = number
        if check is wrong_kind:
            continue
        if wrong_kind and check.operator != "max_duration":
            cause = "kind"
        elif check.subject.startswith("$") and not check.has_actual and check.operator != "rule":
            is_prose = isinstance(step.reply.output, str) and (
                check.status is Status.FAILED or check.operator == "capture"
            )
            cause = "prose" if is_prose else (check.message.split(check.subject, 1)[-1], check.hint)
        groups.setdefault(cause, []).append(check)
    return list(groups.values())


def stderr_lines(step: StepResult) -> list[Line]:
    """Without a traceback that the step's message already shows."""
    first, *rest = (step.message or "").splitlines() or [""]
    stderr = list(step.activity.stderr)
    quoted = rest[:-1]
    for start in range(1, len(stderr)) if quoted else ():
        if stderr[start : start + len(quoted)] == quoted and first.endswith(stderr[start - 1]):
            del stderr[start - 1 : start + len(quoted)]
            break
    return quoted_lines("stderr", stderr)


def warning_lines(warning: Problem) -> list[Line]:
    at = warning.position
    place = Styled(f"{at.file}:{at.line}: " if at and at.file else "", "bold")
    first = [place, Styled("warning: ", "yellow"), Styled(one_line(warning.message, 600)), *code_mark(warning)]
    return [first, *hint_lines(warning.hint, "  ")]


def request_lines(step: StepResult) -> list[Line]:
    if step.type == "exec" and step.request.args:
        return labelled("ran", step.request.args)
    if step.request.args is None:
        return [[Styled("sent: ", "dim"), Styled(step.request.target)]] if step.request.sent else []
    first, *rest = value_lines(step.request.args)
    label = Styled("sent: " if step.request.sent else "not sent: ", "dim")
    return [[label, Styled(f"{step.request.target} {first}")], *([Styled(f"  {line}")] for line in rest)]


def attachments(result: Json) -> list[str]:
    """A line for each part of a result that is not text."""
    result = as_object(result)
    blocks = [*as_list(result.get("content")), *as_list(result.get("contents"))]
    blocks += [as_object(message).get("content") for message in as_list(result.get("messages"))]
    return [_describe_block(block) for block in map(as_object, blocks) if block and "text" not in block]


def _describe_block(block: JsonObject) -> str:
    inner = as_object(block.get("resource")) or block
    encoded = inner.get("data", inner.get("blob"))
    size = format_size(len(encoded) * 3 // 4) if isinstance(encoded, str) else None
    words = (block.get("type", "blob"), inner.get("uri"), inner.get("mimeType"), size)
    return f"[{' '.join(as_text(word) for word in words if word)}]"


def progress_fraction(report: JsonObject) -> float | None:
    done, total = report.get("progress"), report.get("total")
    if not (is_number(done) and is_number(total) and 0 < total <= sys.float_info.max):
        return None
    return min(max(done, 0), total) / total


def progress_text(report: JsonObject, bar_width: int = 0) -> str:
    fraction = progress_fraction(report)
    if fraction is None:
        amount = "" if report.get("message") else as_text(report.get("progress"))
    else:
        filled = round(fraction * bar_width)
        amount = f"{'━' * filled}{'─' * (bar_width - filled)} {fraction:.0%}"
    return f"{amount} {as_text(report.get('message') or '')}".strip()


def server_text(server: ServerInfo) -> str:
    name = " ".join(as_text(part) for part in (server.name, server.version) if part) or "unnamed server"
    key = "" if server.key == "default" else f"{server.key}: "
    return f"{key}{one_line(name)} · {server.protocol} · {server.transport}"


def step_duration(step: StepResult) -> str:
    return format_duration(step.timing.shown_ms / 1000) if step.timing.shown_ms else ""


def totals_text(counts: dict[str, int]) -> str:
    words = (
        plural(count, "error") if status == "error" else f"{count:,} {status}"
        for status, count in counts.items()
        if count
    )
    return ", ".join(words) or "nothing ran"
