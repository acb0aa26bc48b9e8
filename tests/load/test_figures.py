"""The arithmetic of load tests, on given samples."""

import itertools
import math
import pickle
import re
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from support import collection

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.load.histogram import Histogram
from mcp_workbench.load.html import load_report
from mcp_workbench.load.live import bars, dashboard
from mcp_workbench.load.outcome import Outcome
from mcp_workbench.load.plan import Schedule, read_script
from mcp_workbench.load.stats import MAX_CAUSES, MAX_POINTS, TICK, StepTally, Tally, Totals
from mcp_workbench.load.thresholds import parse_threshold

STEPS = """
steps:
  - {id: add, tool: echo}
  - {name: "<b>[red]v1.2", tool: count}
  - id: group
    block:
      - {tool: echo}
      - {id: later, from: add, expect: {contains: x}}
"""


def histogram(samples):
    result = Histogram()
    for sample in samples:
        result.record(sample)
    return result


def tally(tick=0, samples=(), address=("steps", 0), **fields):
    result = Tally(start=tick * TICK, end=(tick + 1) * TICK, passed_calls=len(samples), **fields)
    result.steps[address] = StepTally(histogram(samples), calls=len(samples))
    return result


def outcome_of(*tallies, thresholds=()):
    script = read_script(Path(collection(STEPS)), RunOptions(), Masker())
    outcome = Outcome(script, Schedule(duration=1), [parse_threshold(text, script.steps()) for text in thresholds])
    for item in tallies:
        outcome.totals.add(item)
    return outcome


def sample_outcome(*thresholds):
    """1 to 100 ms in the first step; 100 calls of 1 s in the second, of which two fail."""
    slow = tally(1, [1000] * 100, ("steps", 1))
    slow.steps["steps", 1].fail("check", "<script>\x1b[2J", 2)
    return outcome_of(tally(0, range(1, 101)), slow, thresholds=thresholds)


@given(st.lists(st.floats(0.001, 1e8), min_size=1, max_size=300), st.integers(0, 300))
def test_merged_percentiles_are_within_a_thousandth(samples, cut):
    whole = histogram(samples[:cut])
    whole.merge(pickle.loads(pickle.dumps(histogram(samples[cut:]))))
    wanted = (1, 50, 90, 95, 99, 100)
    exact = [sorted(samples)[-(-percent * len(samples) // 100) - 1] for percent in wanted]
    assert whole.percentiles(wanted) == pytest.approx(exact, rel=0.00101)
    assert whole.coarse().percentiles(wanted) == pytest.approx(exact, rel=0.01)
    assert (whole.count, whole.minimum, whole.maximum) == (len(samples), min(samples), max(samples))


def test_no_samples_give_no_figures():
    assert set(Histogram().as_json().values()) == {None}
    assert histogram([0]).percentiles([50]) == [0]


def test_a_long_test_takes_no_more_room_and_loses_no_call():
    totals, sizes = Totals(), {}
    for tick in range(1, 7681):
        item = tally(tick - 1, [1 + tick % 7, 50])
        item.steps["steps", 0].fail(f"error {tick}", "any")
        item.warnings[f"warning {tick}"] = None
        totals.add(item)
        if tick in (960, 7680):
            sizes[tick] = len(pickle.dumps(totals))
    points = totals.timeline()
    assert sizes[7680] < 1.5 * sizes[960]
    assert len(points) <= MAX_POINTS and len(totals.overall.causes) == MAX_CAUSES + 1
    assert sum(point.calls for point in points) == totals.overall.calls == 15_360
    assert {point.per_second(point.calls) for point in points} == {4}
    assert totals.overall.failures == 7680


def test_processes_add_up_in_one_point():
    totals = Totals()
    for process in range(2):
        totals.add(tally(0, [10] * 5, process=process, users=3))
    (point,) = totals.timeline()
    assert (point.per_second(point.calls), sum(point.users.values())) == (20, 6)


@pytest.mark.parametrize("vus, processes", [(1, 1), (3, 2), (7, 3)])
def test_processes_share_out_every_iteration_once(vus, processes):
    schedule = Schedule(vus, iterations=50, processes=processes)
    shares = [list(schedule.iterations_of(process)) for process in range(processes)]
    assert sorted(itertools.chain(*shares)) == list(range(50))
    assert [schedule.share_of(process) for process in range(processes)] == list(map(len, shares))


def test_a_rate_ramps_up_evenly():
    schedule = Schedule(rate=100, duration=6, ramp_up=4)
    each_second = Counter(math.floor(schedule.planned_start(number)) for number in schedule.iterations_of(0))
    assert list(each_second.values()) == [13, 37, 63, 87, 100, 100]
    assert Schedule(rate=0.1, duration=30).total == 3
    assert Schedule(rate=100, duration=6, iterations=5).total == 5
    assert [Schedule(4, ramp_up=2).joins_at(user) for user in range(4)] == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize(
    "text, actual, passed",
    [
        ("p95<500ms", 1000, False),
        ("add.p95 < 0.1s", 95, True),
        ("add.p99.9<=100ms", 100, True),
        ("add.max<100ms", 100, False),
        ("add.mean<1s", 50.5, True),
        ("echo.p50>1s", 50, False),
        ("<b>[red]v1.2.min>=1s", 1000, True),
        ("error_rate<1%", 0.01, False),
        ("error_rate<=1%", 0.01, True),
        ("count.error_rate<0.03", 0.02, True),
        ("failures==0", 2, False),
        ("calls_per_s>199", 200, True),
        ("group.p95<1h", None, False),
        ("group.failures==0", None, False),
        ("connect.p95<1h", None, False),
    ],
)
def test_thresholds(text, actual, passed):
    outcome = sample_outcome(text)
    (verdict,) = outcome.verdicts()
    assert (verdict.actual, verdict.passed) == (actual and pytest.approx(actual, rel=0.001), passed)
    assert outcome.exit_code == (0 if passed else 1)


@pytest.mark.parametrize(
    "text, advice",
    [
        ("p95", "Write it like 'p95<500ms'"),
        ("p95<", "Write it like 'p95<500ms'"),
        ("p95<500", "Write 500s or 500ms"),
        ("p950<1s", "Did you mean 'p9"),
        ("eror_rate<1%", "Did you mean 'error_rate'?"),
        ("error_rate<5", "Write 5%"),
        ("calls>many", "Write it like 100"),
        ("ad.p99<1s", "Did you mean 'add'?"),
        ("later.p99<1s", "only 'failures' and 'error_rate'"),
    ],
)
def test_a_bad_threshold_says_how_to_mend_it(text, advice):
    with pytest.raises(WorkbenchError) as raised:
        outcome_of(thresholds=[text])
    assert text in raised.value.message and advice in raised.value.hint


@pytest.mark.parametrize(
    "working, starved, advice", [(0.49, 0, "--processes 2"), (0.2, 0.25, "no core to spare"), (0.3, 0.02, None)]
)
def test_a_busy_generator_is_called_the_bottleneck(working, starved, advice):
    outcome = outcome_of(*(tally(tick, [1], processor_seconds=working, starved_seconds=starved) for tick in range(4)))
    assert outcome.as_json()["generator_is_bottleneck"] is bool(advice)
    assert [advice in warning.hint for warning in outcome.warnings()] == [True] * bool(advice)


def test_the_report_draws_the_figures_and_keeps_text_as_text():
    page = load_report(sample_outcome("p95<500ms"))
    assert "<script" not in page and "<b>[red]" not in page and "\x1b" not in page
    assert "&lt;script&gt;" in page and "Failed: 1 threshold missed" in page
    latency = fromstring("<svg" + page.split("<svg")[2].split("</svg>")[0] + "</svg>")
    assert [*map(float, re.findall(r"([0-9.]+)ms", latency.find("rect/title").text))] == pytest.approx(
        [500, 50, 95, 99], rel=0.01
    )
    heights = [[float(at.split(",")[1]) for at in line.get("points").split()] for line in latency.iter("polyline")]
    assert heights[0][0] > heights[1][0] > heights[1][1] == min(float(line.get("y1")) for line in latency.iter("line"))


def test_the_live_view_fits_a_small_terminal():
    assert bars([0, 0.001, 4, 6, 8], 2) == ["   ▄█", " ▁███"]
    console = Console(width=80, height=24, record=True, quiet=True)
    lines = console.render_lines(dashboard(sample_outcome("p95<500ms"), 80, 24), pad=False)
    shown = ["".join(segment.text for segment in line) for line in lines]
    assert len(shown) < 24 and max(map(len, shown)) <= 80
    for expected in ("calls a second  200", "p95 latency  1s", "<b>[red]v1.2", "✗ p95<500ms", "<script>\\x1b[2J"):
        assert expected in "\n".join(shown)
