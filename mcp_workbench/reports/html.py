"""The HTML report of a run."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from mcp_workbench.core.drawing.page import add, add_lines, finish_page, start_page
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.jsonvalue import Json, as_object, as_text, to_json
from mcp_workbench.core.text import clip, one_line, plural
from mcp_workbench.engine.coverage import DEPTHS, Coverage
from mcp_workbench.engine.results import Report, RunResult, Status, StepResult, TestResult, count_statuses
from mcp_workbench.reports import cases, details
from mcp_workbench.reports.coverage import LABELS, server_title, shallow_groups, tally_text, unused_groups

_MAX_VALUE = 20_000
_MAX_NOTICES = 50
_OPEN_FAILURES = 10
_OPEN_RUNS = 5


def html_report(report: Report) -> str:
    page, main = start_page(_verdict(report))
    _add_summary(main, report)
    _add_failures(main, report)
    if report.coverage:
        _add_coverage(main, report.coverage)
    legend = "Solid: a step's last attempt. Pale: connecting and retrying. Open a step for its arguments and result."
    add(add(main, "h2", text="Timeline"), "small", "dim", legend)
    for number, run in sorted(enumerate(report.runs), key=lambda pair: not pair[1].exit_code):
        _add_run(main, run, number, is_open=bool(run.exit_code) or len(report.runs) <= _OPEN_RUNS)
    return finish_page(page, main)


def _verdict(report: Report) -> str:
    return {ExitCode.PASSED: "Passed", ExitCode.INTERRUPTED: "Interrupted"}.get(report.exit_code, "Failed")


def _tone(item: StepResult | TestResult) -> str:
    return "handled" if isinstance(item, StepResult) and item.handled else item.status.value


def _add_mark(parent: Element, status: Status) -> None:
    add(parent, "span", "mark", details.MARKS[status].text, title=status.value)


def _add_summary(main: Element, report: Report) -> None:
    header = add(main, "header", "failed" if report.exit_code else "passed")
    heading = add(header, "div")
    add(heading, "p", "product", "MCP Workbench")
    add(heading, "h1", text=_verdict(report))
    started = min((run.started_at for run in report.runs), default="")[:19].replace("T", " ")
    flaky = sum(test.flaky for test in report.tests)
    facts = [
        plural(len(report.runs), "run"),
        plural(len(report.tests), "test") if report.tests else "",
        f"{flaky:,} flaky" if flaky else "",
        "" if report.seed is None else f"--shuffle {report.seed}",
        f"{started} UTC · exit code {report.exit_code:d}",
    ]
    add(heading, "p", "dim", " · ".join(filter(None, facts)))
    tones = [_tone(item) for item in report.outcomes]
    tiles, meter = add(header, "div", "tiles"), add(header, "div", "meter")
    for tone in ("passed", "failed", "error", "handled", "skipped"):
        if (count := tones.count(tone)) or tone in ("passed", "failed"):
            tile = add(tiles, "div", tone if count else "skipped")
            add(tile, "b", text=f"{count:,}")
            add(tile, "span", "dim", "errors" if tone == "error" and count > 1 else tone)
        if count:
            add(meter, "i", tone, style=f"flex-grow:{count}")
    if report.shortfall:
        add_lines(main, [[Styled(report.shortfall, "red")]])
    for warning in report.warnings:
        add_lines(main, problem_lines(warning))


def _add_failures(main: Element, report: Report) -> None:
    found = [
        (run, f"#step-{number}-{index}" if step else f"#run-{number}", step)
        for number, run in enumerate(report.runs)
        for index, step in [*([(0, None)] if run.errors else []), *enumerate(run.steps)]
        if step is None or (step.fails_run and not step.is_aftermath)
    ]
    if found:
        add(main, "h2", text="Failures")
    for count, (run, link, step) in enumerate(found):
        card = add(main, "details", "card failure failed", **({"open": ""} if count < _OPEN_FAILURES else {}))
        summary = add(card, "summary")
        _add_mark(summary, step.status if step else Status.ERROR)
        add(summary, "b", text=one_line(cases.full_name(step, run)) if step else "Could not run")
        add(summary, "span", "dim grow", run.title)
        add(summary, "a", "place", step.location if step else run.file, href=link)
        problems = [line for problem in run.errors for line in problem_lines(problem)]
        add_lines(add(card, "div", "body"), details.failure_lines(step) if step else problems)


def _add_coverage(main: Element, coverage: Coverage) -> None:
    minimum = f"; the minimum is {coverage.minimum:g}%" if coverage.minimum else ""
    add(add(main, "h2", text="Coverage"), "small", "dim", tally_text(coverage.tally()) + minimum)
    for gap in coverage.gaps:
        add_lines(main, [[Styled("Incomplete: ", "yellow"), Styled(gap)]])
    for server in coverage.servers:
        card = add(main, "details", "card passed", open="")
        summary = add(card, "summary")
        add(summary, "b", "grow", server_title(server))
        add(summary, "span", "dim", tally_text(server.tally()))
        body = add(card, "div", "body coverage")
        for kind, label in LABELS.items():
            if (tally := server.tally(kind)).total:
                add(body, "span", text=f"tools {label}" if kind in DEPTHS else label)
                add(add(body, "span", "track"), "i", style=f"width:{tally.percent}%;min-width:0")
                add(body, "span", "time", f"{tally.used:,} of {tally.total:,}")
        headed = [(title, "tools", names) for title, names in shallow_groups(server)]
        headed += [("" if index else "Never used", *group) for index, group in enumerate(unused_groups(server))]
        for title, label, names in headed:
            if title:
                add(body, "h3", text=title)
            add(body, "span", "dim", label)
            chips = add(body, "span", "chips")
            for name in names:
                add(chips, "span", "chip", name)


def _add_run(main: Element, run: RunResult, number: int, *, is_open: bool) -> None:
    card = add(main, "details", f"card {run.status.value}", id=f"run-{number}", **({"open": ""} if is_open else {}))
    summary = add(card, "summary")
    _add_mark(summary, run.status)
    add(summary, "b", text=run.collection_name)
    if run.variant:
        add(summary, "span", "chip", run.variant)
    add(summary, "span", "place grow", run.file)
    add(summary, "span", "dim", details.totals_text(count_statuses(run.outcomes)))
    add(summary, "span", "time", format_duration(run.duration_ms / 1000))
    for server in run.servers:
        add(card, "p", "server dim", details.server_text(server))
    if run.problems:
        add_lines(add(card, "div", "body"), [line for problem in run.problems for line in problem_lines(problem)])
    holders: dict[int | None, Element] = {None: card}
    for index, step in enumerate(run.steps):
        if step.test not in holders:
            holders[step.test] = _add_test(card, run.tests[step.test or 0], run.duration_ms)
        row = add(holders[step.test], "details", f"step {_tone(step)}", id=f"step-{number}-{index}")
        _add_step(row, step, run.duration_ms)


def _add_test(card: Element, test: TestResult, total_ms: float) -> Element:
    """The element that holds its steps."""
    is_open = test.went_wrong and not test.is_aftermath
    row = add(
        card, "details", f"step test {'handled' if test.flaky else _tone(test)}", **({"open": ""} if is_open else {})
    )
    summary = add(row, "summary")
    _add_mark(summary, test.status)
    name = add(summary, "span", "name")
    add(name, "span", text=one_line(test.name))
    add(name, "span", "dim", cases.case_note(test))
    track = add(summary, "span", "track")
    if test.duration_ms and total_ms:
        left, width = test.started_ms / total_ms, test.duration_ms / total_ms
        add(track, "i", "last", style=f"left:min({left:.2%},100% - 3px);width:{width:.2%}")
    add(summary, "span", "time", format_duration(test.duration_ms / 1000) if test.duration_ms else "")
    return row


def _add_step(row: Element, step: StepResult, total_ms: float) -> None:
    summary = add(row, "summary")
    _add_mark(summary, step.status)
    name = add(summary, "span", "name")
    if step.stream:
        add(name, "span", "chip", step.stream)
    if fixture := cases.fixture_of(step):
        add(name, "span", "chip", fixture)
    add(name, "span", text=one_line(step.name))
    notes = [plural(step.timing.attempts, "attempt") * (step.timing.attempts > 1), "handled" * step.handled]
    notes += [one_line(step.message or "") * (step.status is Status.SKIPPED), "warning" * bool(step.warnings)]
    add(name, "span", "dim", ", ".join(filter(None, notes)))
    track = add(summary, "span", "track")
    if step.timing.elapsed_ms and total_ms:
        end = step.timing.started_ms + step.timing.elapsed_ms
        for classes, length in (
            ("whole", step.timing.elapsed_ms),
            ("last", min(step.timing.duration_ms, step.timing.elapsed_ms)),
        ):
            place = f"left:min({(end - length) / total_ms:.2%},100% - 3px);width:{length / total_ms:.2%}"
            add(track, "i", classes, style=place)
        track.set("title", f"from {format_duration(step.timing.started_ms / 1000)} to {format_duration(end / 1000)}")
    add(summary, "span", "time", details.step_duration(step))
    body = add(row, "div", "body")
    add(body, "p", "place", f"{step.location} · {step.type} {one_line(step.request.target)}")
    if verdicts := _verdict_lines(step):
        add_lines(body, verdicts)
    panels = add(body, "div", "panels")
    for title, value in _values(step):
        panel = add(panels, "div")
        add(panel, "h3", text=title)
        add(panel, "pre", text=_shown(value))
    if step.reply.result is not None and step.reply.result != step.reply.output:
        raw = add(body, "details", "raw")
        add(raw, "summary", text="Raw result")
        add(raw, "pre", text=_shown(step.reply.result))


def _verdict_lines(step: StepResult) -> list[Line]:
    lines = [[Styled("✓ ", "green"), Styled(one_line(check.message))] for check in step.checks if check.passed]
    lines += details.failure_lines(step) if step.went_wrong else []
    lines += details.message_lines(step.message or "", "dim") if step.status is Status.SKIPPED else []
    return lines + [line for warning in step.warnings for line in details.warning_lines(warning)]


def _values(step: StepResult) -> Iterator[tuple[str, Json]]:
    if step.request.args is not None:
        yield "Command" if step.type == "exec" else "Arguments", step.request.args
    if step.reply.received:
        yield ("Error", step.reply.error) if step.reply.error else ("Output", step.reply.output)
    logs = [f"{log.get('level')}: {as_text(log.get('data'))}" for log in map(as_object, step.activity.logs)]
    extras = {
        "Attachments": _notices(details.attachments(step.reply.result)),
        "Captured": step.captures,
        "Questions": [
            {key: as_object(item).get(key) for key in ("message", "answer")} for item in step.activity.questions
        ],
        "Progress": _notices([details.progress_text(as_object(report)) for report in step.activity.progress]),
        "Logs": _notices(logs),
        "Standard error": "" if step.went_wrong else _notices(step.activity.stderr),
    }
    yield from ((title, value) for title, value in extras.items() if value)


def _notices(texts: Sequence[str]) -> str:
    more = [f"… {len(texts) - _MAX_NOTICES:,} more"] if len(texts) > _MAX_NOTICES else []
    return "\n".join([*texts[:_MAX_NOTICES], *more])


def _shown(value: Json) -> str:
    text = value if isinstance(value, str) and value else to_json(value)
    if not isinstance(value, str) and len(text) <= _MAX_VALUE * 10:  # Indenting is slow.
        text = to_json(value, indent=2)
    cut = f"\n[{len(text) - _MAX_VALUE:,} more characters cut]" if len(text) > _MAX_VALUE else ""
    return clip(text, _MAX_VALUE) + cut
