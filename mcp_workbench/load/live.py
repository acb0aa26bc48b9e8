"""The view of a running load test on a terminal."""

from collections.abc import Callable, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.text import plural, safe
from mcp_workbench.load import text
from mcp_workbench.load.outcome import Outcome
from mcp_workbench.load.stats import TICK, Point

_BLOCKS = " ▁▂▃▄▅▆▇█"
_AXIS_WIDTH = 8
_MAX_FAILURES = 3


def bars(values: Sequence[float], height: int) -> list[str]:
    """The rows of a chart from the top down, scaled to the highest value. Only zero is blank."""
    top = max(values, default=0) or 1
    eighths = [max(round(value / top * height * 8), value > 0) for value in values]
    return ["".join(_BLOCKS[min(max(size - row * 8, 0), 8)] for size in eighths) for row in reversed(range(height))]


def _text(line: Line) -> Text:
    return Text.assemble(*((safe(part.text), part.style) for part in line), no_wrap=True, overflow="ellipsis")


def _chart(
    title: str, values: Sequence[float], styles: Sequence[str], label: Callable[[float], str], height: int
) -> Text:
    chart = Text.assemble(
        " " * _AXIS_WIDTH, (f"{title}  ", "dim"), (label(values[-1]) if values else "", "bold"), no_wrap=True
    )
    for number, row in enumerate(bars(values, height)):
        mark = label(max(values)) if number == 0 and values else "0" if number == height - 1 else ""
        chart.append(f"\n{mark:>{_AXIS_WIDTH - 1}}│", "dim")
        for block, style in zip(row, styles, strict=True):
            chart.append(block, style)
    return chart


def _charts(points: Sequence[Point], width: int, height: int) -> Table:
    rates = [point.per_second(point.calls) for point in points]
    latencies = [next(iter(point.latency.percentiles([95])), 0.0) for point in points]
    tones = ["red" if point.failures else "green" for point in points]
    grid = Table.grid()
    for _ in range(2):
        grid.add_column(width=width // 2)
    grid.add_row(
        _chart("calls a second", rates, tones, text.format_rate, height),
        _chart("p95 latency", latencies, ["cyan"] * len(points), text.format_ms, height),
    )
    return grid


def dashboard(outcome: Outcome, width: int, height: int) -> RenderableType:
    totals, schedule = outcome.totals, outcome.schedule
    if not totals.elapsed:
        return Text("stopping…" if outcome.interrupted else "connecting…", "dim")
    done = max(
        totals.elapsed / schedule.duration if schedule.duration else 0,
        totals.iterations.calls / schedule.iterations if schedule.iterations else 0,
    )
    state = "stopping…" if outcome.interrupted else "finishing…" if done >= 1 else "Ctrl-C stops"
    users = plural(sum(totals.users.values()), "user")
    progress = Table.grid(padding=(0, 2))
    progress.add_row(
        ProgressBar(1, min(done, 1), max(10, width - 44), complete_style="green", finished_style="green"),
        Text(f"{format_duration(round(totals.elapsed) or 1)} · {users} · {state}", "dim", no_wrap=True),
    )
    notes = [*text.threshold_lines(outcome), *text.failure_lines(outcome, _MAX_FAILURES)]
    if outcome.generator_is_bottleneck:
        notes.append([Styled("The load generator is the bottleneck.", "yellow")])
    chart_height = 6 if height >= 24 else 3
    room = max(1, height - chart_height - len(notes) - 12)
    charts = _charts(totals.recent(max(1, width // 2 - _AXIS_WIDTH - 1)), width, chart_height)
    lines = [*text.table_lines(outcome, width, room), *([[], *notes] if notes else [])]
    return Group(progress, Text(), charts, Text(), *map(_text, lines))


class LiveView:
    """The charts and table of a running load test, drawn on standard error and wiped when it closes."""

    def __init__(self) -> None:
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
        self._drawn_at = -TICK

    def show(self, outcome: Outcome) -> None:
        if outcome.totals.elapsed - self._drawn_at >= TICK / 2:
            self._drawn_at = outcome.totals.elapsed
            self._live.start()
            self._live.console.show_cursor()  # A second Ctrl-C leaves at once, with no chance to bring it back.
            self._live.update(dashboard(outcome, *self._live.console.size), refresh=True)

    def close(self) -> None:
        self._live.stop()
