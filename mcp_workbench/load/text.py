"""A load test in words and tables. The console, the live view and the HTML report all use these."""

from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.text import clip, plural
from mcp_workbench.load.histogram import PERCENTILES, Histogram
from mcp_workbench.load.outcome import Outcome, Verdict
from mcp_workbench.load.plan import Schedule
from mcp_workbench.load.stats import StepTally

HEADINGS = ("step", "calls", "per s", "failed", *(f"p{percent}" for percent in PERCENTILES), "max")
FAILED_COLUMN = HEADINGS.index("failed")

_MAX_FAILURES = 10


def format_ms(milliseconds: float) -> str:
    if milliseconds >= 999.5:
        return format_duration(milliseconds / 1000)
    return f"{milliseconds:.{2 if milliseconds < 0.995 else 1 if milliseconds < 99.95 else 0}f}ms"


def format_rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 99.95 else f"{rate:.1f}"


def format_share(share: float) -> str:
    return "<0.01%" if 0 < share < 0.0001 else f"{round(share * 100, 2):g}%"


def schedule_text(schedule: Schedule) -> str:
    ends = [schedule.duration and format_duration(schedule.duration)]
    ends += [schedule.iterations and plural(schedule.iterations, "iteration")]
    parts = [
        schedule.rate and f"{schedule.rate:g} iterations a second",
        plural(schedule.vus, "user"),
        " or ".join(str(end) for end in ends if end),
        schedule.ramp_up and f"ramping up over {format_duration(schedule.ramp_up)}",
        schedule.processes > 1 and f"{schedule.processes} processes",
    ]
    return " · ".join(str(part) for part in parts if part)


def _latency_cells(latency: Histogram) -> list[str]:
    return [*map(format_ms, [*latency.percentiles(), latency.maximum])] if latency.count else ["-"] * 5


def table(outcome: Outcome, most: int | None = None) -> tuple[list[list[str]], list[list[str]]]:
    """The rows of the steps, and those of the whole test. Under `most`, failed and slow steps are kept."""
    totals = outcome.totals

    def cells(name: str, tally: StepTally, *, has_rate: bool = True) -> list[str]:
        rate = format_rate(totals.per_second(tally.calls)) if has_rate else ""
        return [name, f"{tally.calls:,}", rate, f"{tally.failures:,}", *_latency_cells(tally.latency)]

    rows = outcome.rows()
    worst = sorted(range(len(rows)), key=lambda at: (-rows[at].tally.failures, -rows[at].tally.latency.maximum))
    kept = worst if most is None or len(rows) <= most else worst[: max(most - 1, 0)]
    steps = [cells(rows[at].name, rows[at].tally) for at in sorted(kept)]
    if len(kept) < len(rows):
        steps.append([f"… {len(rows) - len(kept):,} more", *[""] * (len(HEADINGS) - 1)])
    whole = [cells("all calls", totals.overall), cells("iteration", totals.iterations)]
    return steps, [*whole, cells("connect", totals.connect, has_rate=False)]


def table_lines(outcome: Outcome, width: int, most: int | None) -> list[Line]:
    steps, whole = table(outcome, most)
    widths = [max(map(len, column)) for column in zip(HEADINGS, *steps, *whole, strict=True)]
    widths[0] = min(widths[0], max(12, width - sum(size + 2 for size in widths[1:]) - 1))

    def line(cells: list[str], style: str = "") -> Line:
        return [
            Styled(clip(cells[0], widths[0]).ljust(widths[0]), style),
            *(
                Styled(cell.rjust(size + 2), "red" if at == FAILED_COLUMN and cell[:1] in "123456789" else style)
                for at, (cell, size) in enumerate(zip(cells, widths, strict=True))
                if at
            ),
        ]

    return [line(list(HEADINGS), "dim"), *map(line, steps), line(whole[0], "bold"), *(line(row) for row in whole[1:])]


def failure_lines(outcome: Outcome, most: int = _MAX_FAILURES) -> list[Line]:
    failures = outcome.failures()
    lines = [
        [Styled(f"{times:,} × {cause}", "red"), Styled(f" in {name}: ", "bold"), Styled(example)]
        for name, cause, times, example in failures[:most]
    ]
    return lines + ([[Styled(f"… {len(failures) - most:,} more", "dim")]] if len(failures) > most else [])


def actual_text(verdict: Verdict) -> str:
    if verdict.actual is None:
        return "nothing to measure"
    if verdict.threshold.is_time:
        return format_ms(verdict.actual)
    if verdict.threshold.metric == "error_rate":
        return format_share(verdict.actual)
    return format_rate(verdict.actual) if verdict.threshold.metric.endswith("_per_s") else f"{verdict.actual:,.0f}"


def threshold_lines(outcome: Outcome) -> list[Line]:
    width = max((len(threshold.text) for threshold in outcome.thresholds), default=0)
    return [
        [
            Styled("✓ ", "green") if verdict.passed else Styled("✗ ", "bold red"),
            Styled(verdict.threshold.text.ljust(width + 2)),
            Styled(actual_text(verdict), "dim" if verdict.passed else "red"),
        ]
        for verdict in outcome.verdicts()
    ]


def verdict_text(outcome: Outcome) -> str:
    if outcome.exit_code is not ExitCode.FAILED:
        return "Failed" if outcome.status == "error" else outcome.status.capitalize()
    missed = sum(not verdict.passed for verdict in outcome.verdicts())
    return f"Failed: {plural(missed, 'threshold')} missed" if outcome.totals.passed_calls else "Failed: no call passed"


def summary_lines(outcome: Outcome, width: int, most: int | None) -> list[Line]:
    totals, overall = outcome.totals, outcome.totals.overall
    failures = plural(overall.failures, "failure")
    facts = [
        f"{plural(overall.calls, 'call')} in {format_duration(totals.elapsed)}",
        f"{failures} ({format_share(overall.error_rate or 0)})" if overall.failures else failures,
        *([f"{overall.retries:,} retried"] if overall.retries else []),
        *([f"{overall.handled:,} handled"] if overall.handled else []),
    ]
    style = "bold red" if outcome.exit_code else "bold green"
    verdict = [Styled(verdict_text(outcome), style), Styled(f" · {' · '.join(facts)}")]
    parts = [table_lines(outcome, width, most), failure_lines(outcome), threshold_lines(outcome), [verdict]]
    return [line for part in parts if part for line in ([], *part)]


def progress_line(outcome: Outcome, since: float) -> Line:
    """The totals so far, with the rate and the latency of the time after `since`."""
    totals = outcome.totals
    points = [point for point in totals.recent(100) if point.end > since + 0.1]
    latency = Histogram()
    for point in points:
        latency.merge(point.latency)
    seconds = points[-1].end - points[0].start if points else 0
    rate = sum(point.calls for point in points) / seconds if seconds else 0
    p50, p95 = [*map(format_ms, latency.percentiles([50, 95]))] or ["-", "-"]
    return [
        Styled(f"{format_duration(round(totals.elapsed)):>6}  ", "dim"),
        Styled(f"{plural(sum(totals.users.values()), 'user')}  {plural(totals.overall.calls, 'call')}  "),
        Styled(f"{format_rate(rate)}/s  p50 {p50}  p95 {p95}  "),
        Styled(f"{totals.overall.failures:,} failed", "red" if totals.overall.failures else ""),
    ]
