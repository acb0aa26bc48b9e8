"""The HTML report of a load test, with its charts as inline SVG."""

import math
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mcp_workbench.core.drawing.page import add, add_lines, finish_page, start_page
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.load import text
from mcp_workbench.load.outcome import Outcome
from mcp_workbench.load.stats import Point
from mcp_workbench.reports.details import server_text

_WIDTH, _HEIGHT = 520, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 506, 12, 176
_MAX_FAILURES = 200
_DOTS_UP_TO = 40


class _Series(NamedTuple):
    name: str
    colour: str
    values: Sequence[float | None]


def load_report(outcome: Outcome) -> str:
    style = files(__package__).joinpath("charts.css").read_text(encoding="utf-8")
    page, main = start_page(f"{text.verdict_text(outcome)} · {outcome.title}", style)
    _add_summary(main, outcome)
    if points := outcome.totals.timeline():
        _add_charts(add(main, "div", "charts"), points)
    if verdicts := outcome.verdicts():
        rows = [[verdict.threshold.text, text.actual_text(verdict)] for verdict in verdicts]
        body = _add_table(main, "Thresholds", ("threshold", "measured"), rows)[1]
        for row, verdict in zip(body, verdicts, strict=True):
            add(row, "td", "green" if verdict.passed else "red bold", "✓ held" if verdict.passed else "✗ missed")
    steps, whole = text.table(outcome)
    table = _add_table(main, "Steps", text.HEADINGS, steps)
    _add_rows(add(table, "tfoot"), "td", whole)
    for row in table.iter("tr"):
        if (row[text.FAILED_COLUMN].text or "").strip("0,failed"):
            row[text.FAILED_COLUMN].set("class", "red bold")
    if failures := outcome.failures()[:_MAX_FAILURES]:
        rows = [[name, cause, example, f"{times:,}"] for name, cause, times, example in failures]
        _add_table(main, "Failures", ("step", "cause", "first message", "count"), rows, words=3)
    return finish_page(page, main)


def _add_summary(main: Element, outcome: Outcome) -> None:
    totals, overall = outcome.totals, outcome.totals.overall
    header = add(main, "header", "failed" if outcome.exit_code else "passed")
    heading = add(header, "div")
    add(heading, "p", "product", "MCP Workbench · load test")
    add(heading, "h1", text=text.verdict_text(outcome))
    add(heading, "p", text=f"{outcome.title} · {text.schedule_text(outcome.schedule)}")
    started = outcome.started_at[:19].replace("T", " ")
    add(heading, "p", "dim", " · ".join([f"{started} UTC", *map(server_text, totals.servers.values())]))
    tiles = add(header, "div", "tiles")
    for tone, figure, name in (
        ("plain", f"{overall.calls:,}", "calls"),
        ("plain", text.format_rate(totals.per_second(overall.calls)), "a second"),
        ("plain", next(map(text.format_ms, overall.latency.percentiles([95])), "-"), "p95"),
        ("failed" if overall.failures else "skipped", text.format_share(overall.error_rate or 0), "failed"),
    ):
        tile = add(tiles, "div", tone)
        add(tile, "b", text=figure)
        add(tile, "span", "dim", name)
    for problem in (*(outcome.error.problems if outcome.error else ()), *outcome.warnings()):
        add_lines(main, problem_lines(masked_problem(problem, outcome.script.masker)))


def _add_table(
    main: Element, title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], words: int = 1
) -> Element:
    """The first `words` columns hold text, and the others figures."""
    add(main, "h2", text=title)
    table = add(add(main, "div", "card scrolls"), "table")
    _add_rows(add(table, "thead"), "th", [headings], words)
    _add_rows(add(table, "tbody"), "td", rows, words)
    return table


def _add_rows(section: Element, tag: str, rows: Sequence[Sequence[str]], words: int = 1) -> None:
    for cells in rows:
        row = add(section, "tr")
        for column, cell in enumerate(cells):
            add(row, tag, "words" if column < words else "", cell)


def _add_charts(charts: Element, points: Sequence[Point]) -> None:
    def number(value: float) -> str:
        return f"{round(value, 2):,g}" if value < 100 else f"{value:,.0f}"

    latencies = [point.latency.percentiles([50, 95, 99]) for point in points]
    percentiles = [
        _Series(name, colour, [values[at] if values else None for values in latencies])
        for at, (name, colour) in enumerate((("p50", "green"), ("p95", "blue"), ("p99", "yellow")))
    ]
    calls = _Series("calls", "green", [point.per_second(point.calls) for point in points])
    failures = _Series("failures", "red", [point.per_second(point.failures) for point in points])
    users = _Series("users", "blue", [sum(point.users.values()) for point in points])
    _add_chart(charts, "Calls a second", points, [calls], number)
    _add_chart(charts, "Latency", points, percentiles, lambda value: text.format_ms(value) if value else "0")
    _add_chart(charts, "Virtual users", points, [users], number)
    _add_chart(charts, "Failures a second", points, [failures], number)


def _ticks(highest: float) -> list[float]:
    """Round values from zero to `highest`, or just beyond."""
    highest = highest or 1
    unit = 10 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= highest)
    return [step * number for number in range(math.ceil(round(highest / step, 6)) + 1)]


def _add_chart(
    charts: Element, title: str, points: Sequence[Point], series: Sequence[_Series], label: Callable[[float], str]
) -> None:
    card = add(charts, "div", "card chart")
    for line in reversed(series) if len(series) > 1 else ():
        add(card, "span", f"legend {line.colour}", line.name)
    add(card, "h3", text=title)
    svg = add(card, "svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img")
    svg.set("aria-label", f"{title}, over time")
    levels, end = _ticks(max(value or 0 for line in series for value in line.values)), points[-1].end

    def x(seconds: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * seconds / end, 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / levels[-1], 1)

    def shape(tag: str, classes: str = "", content: str = "", **places: float | str) -> Element:
        return add(svg, tag, classes, content, **{name.replace("_", "-"): str(at) for name, at in places.items()})

    for level in levels:
        shape("line", x1=_LEFT, x2=_RIGHT, y1=y(level), y2=y(level))
        shape("text", "", label(level), x=_LEFT - 6, y=y(level) + 4, text_anchor="end")
    for moment in (tick for tick in _ticks(end) if tick <= end):
        shape("text", "", format_duration(moment) if moment else "0", x=x(moment), y=_HEIGHT - 6, text_anchor="middle")
    for line in series:
        drawn = [
            (x((point.start + point.end) / 2), y(value))
            for point, value in zip(points, line.values, strict=True)
            if value is not None
        ]
        shape("polyline", line.colour, points=" ".join(f"{across},{down}" for across, down in drawn))
        for across, down in drawn if len(drawn) <= _DOTS_UP_TO else ():
            shape("circle", line.colour, cx=across, cy=down, r=2)
    for at, point in enumerate(points):
        width = round(x(point.end) - x(point.start), 1)
        values = (f"{line.name} {label(value)}" for line in series if (value := line.values[at]) is not None)
        hover = shape("rect", x=x(point.start), y=_TOP, width=width, height=_BOTTOM - _TOP)
        add(hover, "title", text=" · ".join([format_duration(point.end), *values]))
