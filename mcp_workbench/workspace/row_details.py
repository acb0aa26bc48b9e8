"""What the run view says about its selected row."""

from itertools import islice

from mcp_workbench.core.drawing.problems import hint_lines, problem_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.engine.results import Cause
from mcp_workbench.reports import details
from mcp_workbench.workspace.run_tree import Row

JSON = "json"
"""Not a style, but a request to highlight."""
_MAX_VALUE_LINES = 200


def row_lines(row: Row, masker: Masker) -> list[Line]:
    """The details of a row: for a step, why it failed, its checks, its arguments and its result."""
    if row.kind == "run":
        lines = [line for problem in row.run.problems for line in (*problem_lines(problem), [])]
        lines += [[Styled("file     ", "dim"), Styled(row.run.file)]]
        lines += [[Styled("server   ", "dim"), Styled(details.server_text(server))] for server in row.run.servers]
        return [*lines, [], [Styled("↓ selects a step.", "cyan")]]
    step = row.step
    if step is None or row.is_running:
        state = (
            "Running…" if row.is_running else "↓ selects a step inside it." if row.children else "It has not run yet."
        )
        return [
            [Styled(state, "dim")],
            [Styled(masker.text(details.progress_text(row.progress, 20)) if row.progress else "")],
        ]
    failed = [check for check in step.checks if not check.passed]
    facts = [
        step.status.value,
        details.step_duration(step),
        plural(step.timing.attempts, "attempt") * (step.timing.attempts > 1),
    ]
    lines = [
        [details.MARKS[step.status], Styled(" " + " · ".join(filter(None, facts)), details.MARKS[step.status].style)]
    ]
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
        "Sent" if step.request.sent else "Not sent": _value(step.request.args, step.request.target)
        if step.request.args is not None or step.request.sent
        else [],
        "Result": _value(step.reply.error or step.reply.output)
        + [[Styled(words, "cyan")] for words in details.attachments(step.reply.result)]
        if step.reply.received
        else [],
        "Captured": _value(step.captures) if step.captures else [],
        "Questions": _value(list(step.activity.questions)) if step.activity.questions else [],
        "Logs": _value(list(step.activity.logs)) if step.activity.logs else [],
        "Stderr": [[Styled(line)] for line in step.activity.stderr],
    }
    for title, body in sections.items():
        lines += [[], [Styled(title, "bold magenta")], *body] if body else []
    return lines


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
