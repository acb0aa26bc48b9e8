"""What the run view says about its selected row."""

import time
from collections.abc import Iterator, Mapping
from itertools import islice

from mcp_workbench.client.tap import Frame
from mcp_workbench.core.drawing.problems import hint_lines, problem_lines
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import Json, as_object, as_text
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, one_line, plural
from mcp_workbench.engine.results import Cause, StepResult
from mcp_workbench.reports import details
from mcp_workbench.reports.cases import case_note
from mcp_workbench.reports.trace import FRAME_MARKS
from mcp_workbench.workspace.running.live import Live
from mcp_workbench.workspace.running.rows import Ending, Kind, Row

JSON = "json"
"""Not a style, but a request to highlight."""
MARKS = {
    **{Ending(status): mark for status, mark in details.MARKS.items()},
    Ending.HANDLED: Styled("✗", "yellow"),
    Ending.NEVER_RAN: Styled("·", "dim"),
}
_PENDING, RUNNING = Styled("·", "dim"), Styled("◌", "bold yellow")
_MAX_VALUE_LINES = 200
_MAX_LISTED = 20


def mark_of(row: Row) -> Styled:
    return MARKS[verdict] if (verdict := row.verdict) else RUNNING if row.is_running else _PENDING


def totals_text(row: Row) -> str:
    counts = {ending.value: row.counts[ending] for ending in Ending}
    return details.totals_text(counts) if any(counts.values()) else ""


def seconds_text(seconds: float) -> str:
    """For a clock that is going, whose width should not jump about."""
    return f"{seconds:.1f}s" if seconds < 60 else format_duration(round(seconds))


def clock_text(live: Live) -> str:
    if live.server:
        return "waits for the server"
    if live.wait:
        return f"attempt {live.step.timing.attempts + 1} in {seconds_text(live.wait)}"
    taken, limit = live.clock()
    attempt = f"attempt {live.step.timing.attempts} · " if live.attempts else ""
    return attempt + seconds_text(taken) + (f" of {format_duration(limit)}" if limit else "")


def row_lines(row: Row, masker: Masker) -> list[Line]:
    """The details of a row: for a step, why it failed, its checks, its arguments and its result."""
    if row.kind is Kind.NOTE:
        return row.lines
    if row.kind is Kind.SERVER and row.live:
        return _server_lines(row, row.live, masker)
    if row.step and row.live and row.is_running:
        return _running_lines(row.step, row.live, masker)
    return _step_lines(row.step, row.live, masker) if row.step else _holder_lines(row)


def _sections(sections: Mapping[str, list[Line]]) -> Iterator[Line]:
    for title, body in sections.items():
        yield from [[], [Styled(title, "bold magenta")], *body] if body else []


def _holder_lines(row: Row) -> list[Line]:
    mark, test, run = mark_of(row), row.test, row.run
    state = "It never ran." if row.is_over else "It has not run yet."
    if row.has_started:
        state = "running" if row.is_running else totals_text(row)
    if test and row.is_over:
        state = " · ".join(filter(None, (row.ending, format_duration(test.duration_ms / 1000) * bool(test.attempts))))
    lines: list[Line] = [[mark, Styled(f" {state}", mark.style)]]
    if note := case_note(test) if test and row.is_over else row.remark:
        lines += details.message_lines(note, "yellow")
    if row.kind is Kind.FILE:
        lines = [] if run.errors else [*lines, []]
        lines += [line for problem in run.problems for line in (*problem_lines(problem), [])]
        lines += [[Styled("file     ", "dim"), Styled(run.file)]]
        lines += [[Styled("server   ", "dim"), Styled(details.server_text(server))] for server in run.servers]
    below = [inner.step for inner in _troubled(row) if inner.step and inner.is_over]
    failed, warnings = [step for step in below if step.fails_run], [item for step in below for item in step.warnings]
    sections = {
        "Failures": [line for step in failed[:_MAX_LISTED] for line in _failure(step)] + _more(len(failed)),
        "Warnings": [line for item in warnings[:_MAX_LISTED] for line in details.warning_lines(item)]
        + _more(len(warnings)),
    }
    return [*lines, *_sections(sections)]


def _troubled(row: Row) -> Iterator[Row]:
    """It and the rows below it that hold a failure or a warning. The others may be thousands."""
    yield row
    for child in row.children:
        if child.failures or child.warnings:
            yield from _troubled(child)


def _failure(step: StepResult) -> list[Line]:
    heading = [details.MARKS[step.status], Styled(f" {one_line(step.name)}")]
    return [heading, [Styled(f"  {one_line(step.message or '', 400)}", "dim")]]


def _more(count: int) -> list[Line]:
    return [[Styled(f"… and {count - _MAX_LISTED:,} more", "dim")]] if count > _MAX_LISTED else []


def _server_lines(row: Row, live: Live, masker: Masker) -> list[Line]:
    mark, took = mark_of(row), format_duration(live.seconds)
    states = {None: f"starting · {seconds_text(live.seconds)}", Ending.PASSED: f"ready after {took}"}
    lines = [[mark, Styled(" " + states.get(row.ending, f"it did not come up in {took}"), mark.style)]]
    if row.ending is Ending.ERROR and live.step.message:
        lines += [*details.message_lines(live.step.message), *hint_lines(live.step.hint)]
    return [*lines, *_sections({"Logs": [_log_line(frame, masker) for frame in live.logs]})]


def _running_lines(step: StepResult, live: Live, masker: Masker) -> list[Line]:
    """The step is not masked until it is over."""
    lines: list[Line] = [[RUNNING, Styled(f" {clock_text(live)}", "yellow")]]
    if live.progress:
        silence = f"silent for {seconds_text(time.monotonic() - live.heard)} of {format_duration(live.timeout)}"
        lines[0] = [*lines[0], Styled(f" · {silence}", "dim")]
        lines.append([Styled(one_line(masker.text(details.progress_text(live.progress, 20)), 400), "blue")])
    request, logs = step.request, (live.server or live).logs
    sections = {
        "Attempts": _attempt_lines(live, masker)[-3:],
        "Sent" if request.sent else "To send": _value(masker.value(request.args), masker.text(request.target))
        if request.args is not None or request.server
        else [],
        "Logs": [_log_line(frame, masker) for frame in reversed(logs)],
    }
    return [*lines, *(line for line in _sections(sections) if line)]


def _attempt_lines(live: Live, masker: Masker) -> list[Line]:
    return [
        [
            Styled(f"{attempt.number}. ", "dim"),
            Styled(one_line(masker.text(attempt.reason), 400)),
            Styled(f" · wait {format_duration(attempt.wait)}", "dim"),
        ]
        for attempt in live.attempts
    ]


def _log_line(frame: Frame, masker: Masker) -> Line:
    if frame.message is None:
        return [Styled("stderr ", "dim"), Styled(one_line(masker.text(frame.text), 400))]
    return _level_and_data(masker.value(frame.message.get("params")))


def _level_and_data(params: Json) -> Line:
    log = as_object(params)
    return [
        Styled(f"{one_line(as_text(log.get('level')))} ", "yellow"),
        Styled(one_line(as_text(log.get("data")), 2000)),
    ]


def frame_lines(row: Row, masker: Masker) -> list[Line]:
    """What a step, or a server's start, sent and received."""
    if row.live is None or not (row.live.frames or row.live.frames_left_out):
        why = "No frames were seen." if row.step else "Select a step that has run to see its frames."
        return [[Styled(why, "dim")]]
    frames, left_out = row.live.frames, row.live.frames_left_out
    lines: list[Line] = [[Styled(f"{plural(left_out, 'frame')} were not kept.", "dim")], []] if left_out else []
    for frame in frames:
        when = f"  +{format_duration(max(frame.time - frames[0].time, 0))}" * (frame is not frames[0])
        method = one_line(masker.text(frame.method or frame.kind))
        lines.append([Styled(*FRAME_MARKS[frame.kind]), Styled(f" {method}", "bold"), Styled(when, "dim")])
        lines += [[Styled(f"  ✗ {masker.text(violation.message)}", "yellow")] for violation in frame.violations]
        body = _value(masker.value(frame.message)) if frame.message else [[Styled(clip(masker.text(frame.text), 2000))]]
        lines += indented(body, 2)
    return lines


def _step_lines(step: StepResult, live: Live | None, masker: Masker) -> list[Line]:
    failed = [check for check in step.checks if not check.passed]
    facts = [
        step.status.value,
        details.step_duration(step),
        plural(step.timing.attempts, "attempt") * (step.timing.attempts > 1),
    ]
    lines = [
        [details.MARKS[step.status], Styled(" " + " · ".join(filter(None, facts)), details.MARKS[step.status].style)]
    ]
    if step.handled and step.went_wrong:
        lines[0] = [*lines[0], Styled(" · handled, so it fails nothing", "yellow")]
    if step.message and step.cause is not Cause.CHECK:
        lines += [*details.message_lines(step.message), *hint_lines(step.hint)]
    lines += [line for warning in step.warnings for line in details.warning_lines(warning)]
    checks: list[Line] = []
    for check in [*failed, *(check for check in step.checks if check.passed)]:
        first, *rest = (
            details.check_lines(check, "")
            if not check.passed
            else [[Styled(""), Styled(one_line(check.message, 400), "dim")]]
        )
        checks += [[details.MARKS[check.status], Styled(" "), *first[1:]], *rest]
    sections = {
        "Checks": checks,
        "Attempts": _attempt_lines(live, masker) if live else [],
        "Sent" if step.request.sent else "Not sent": _value(step.request.args, step.request.target)
        if step.request.args is not None or step.request.sent
        else [],
        "Result": _value(step.reply.error or step.reply.output)
        + [[Styled(words, "cyan")] for words in details.attachments(step.reply.result)]
        if step.reply.received
        else [],
        "Captured": _value(step.captures) if step.captures else [],
        "Questions": _value(list(step.activity.questions)) if step.activity.questions else [],
        "Logs": [_level_and_data(log) for log in step.activity.logs],
        "Stderr": [[Styled(line)] for line in step.activity.stderr],
    }
    return [*lines, *_sections(sections)]


def _value(value: Json, name: str = "") -> list[Line]:
    lines = details.value_lines(_abridged(value), _MAX_VALUE_LINES) if value is not None or not name else [""]
    return [
        [Styled(f"{name} " if name and not index else "", "blue"), Styled(line, "" if isinstance(value, str) else JSON)]
        for index, line in enumerate(lines)
    ]


def _abridged(value: Json) -> Json:
    """Without the members that would be beyond the last line anyway: writing out megabytes takes seconds."""
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in islice(value.items(), _MAX_VALUE_LINES)}
    return [_abridged(item) for item in value[:_MAX_VALUE_LINES]] if isinstance(value, list) else value
