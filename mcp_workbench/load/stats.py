"""What a load test counts. Generators send a tally twice a second, and the tallies add up to the whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.engine.results import ServerInfo
from mcp_workbench.load.histogram import Histogram

TICK = 0.5
MAX_POINTS = 240
MAX_CAUSES = 20
MAX_WARNINGS = 10

_OTHER = "other"


@dataclass(slots=True)
class StepTally:
    """The counts, latencies and failures of one step."""

    latency: Histogram = field(default_factory=Histogram)
    calls: int = 0
    """Attempts that were sent to a server."""
    passed: int = 0
    retries: int = 0
    handled: int = 0
    unsent: int = 0
    """Failures that never became a call."""
    causes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The first message of each cause."""

    @property
    def failures(self) -> int:
        return self.causes.total()

    @property
    def error_rate(self) -> float | None:
        """Checks in steps of their own can fail more often than there were calls."""
        tries = self.calls + self.unsent or self.passed + self.failures
        return min(1.0, self.failures / tries) if tries else None

    def fail(self, cause: str, example: str, count: int = 1) -> None:
        if cause not in self.causes and len(self.causes) >= MAX_CAUSES:  # A server chooses its error codes.
            cause = _OTHER
        self.causes[cause] += count
        self.examples.setdefault(cause, example)

    def merge(self, other: "StepTally") -> None:
        self.latency.merge(other.latency)
        self.calls += other.calls
        self.passed += other.passed
        self.retries += other.retries
        self.handled += other.handled
        self.unsent += other.unsent
        for cause, count in other.causes.items():
            self.fail(cause, other.examples[cause], count)


def merged(tallies: Iterable[StepTally]) -> StepTally:
    whole = StepTally()
    for tally in tallies:
        whole.merge(tally)
    return whole


@dataclass(slots=True)
class Tally:
    """What one generator saw from `start` to `end`. The empty address holds what belongs to no step."""

    process: int = 0
    start: float = 0.0
    end: float = 0.0
    users: int = 0
    processor_seconds: float = 0.0
    starved_seconds: float = 0.0
    """Spent ready to run, and waiting for a core."""
    steps: defaultdict[KeyPath, StepTally] = field(default_factory=lambda: defaultdict(StepTally))
    passed_calls: int = 0
    connect: StepTally = field(default_factory=StepTally)
    iterations: StepTally = field(default_factory=StepTally)
    waits: Histogram = field(default_factory=Histogram)
    """How long after its planned start each iteration began."""
    warnings: dict[str, None] = field(default_factory=dict)
    servers: list[ServerInfo] = field(default_factory=list)


@dataclass(slots=True)
class Point:
    """A stretch of the timeline."""

    start: float
    end: float
    calls: int = 0
    failures: int = 0
    latency: Histogram = field(default_factory=Histogram)
    users: dict[int, int] = field(default_factory=dict)
    """By process."""

    def per_second(self, count: int) -> float:
        return count / (self.end - self.start) if self.end > self.start else 0.0

    def merge(self, other: "Point") -> None:
        self.end = max(self.end, other.end)
        self.calls += other.calls
        self.failures += other.failures
        self.latency.merge(other.latency)
        for process, users in other.users.items():
            self.users[process] = max(users, self.users.get(process, 0))


@dataclass(slots=True)
class ProcessorUse:
    """What one generator's process has spent, in seconds."""

    elapsed: float = 0.0
    working: float = 0.0
    starved: float = 0.0
    saturated: float = 0.0


class Totals:
    """The sum of all tallies so far, and their timeline."""

    SATURATION = 0.8

    def __init__(self) -> None:
        self.overall = StepTally()
        self.steps: defaultdict[KeyPath, StepTally] = defaultdict(StepTally)
        self.passed_calls = 0
        self.connect = StepTally()
        self.iterations = StepTally()
        self.waits = Histogram()
        self.warnings: dict[str, None] = {}
        self.servers: dict[str, ServerInfo] = {}
        self.efforts: defaultdict[int, ProcessorUse] = defaultdict(ProcessorUse)
        self.users: dict[int, int] = {}
        self.elapsed = 0.0
        self._width = TICK
        self._points: dict[int, Point] = {}

    def add(self, tally: Tally) -> None:
        for address, step in tally.steps.items():
            self.steps[address].merge(step)
        overall = merged(tally.steps.values())
        self.overall.merge(overall)
        self.passed_calls += tally.passed_calls
        self.connect.merge(tally.connect)
        self.iterations.merge(tally.iterations)
        self.waits.merge(tally.waits)
        self.warnings = dict.fromkeys([*(self.warnings | tally.warnings)][:MAX_WARNINGS])
        self.servers = {server.key: server for server in tally.servers} | self.servers
        self.users[tally.process] = tally.users
        if (seconds := tally.end - tally.start) > 0:
            self.elapsed = max(self.elapsed, tally.end)
            effort = self.efforts[tally.process]
            effort.elapsed += seconds
            effort.working += tally.processor_seconds
            effort.starved += tally.starved_seconds
            if tally.processor_seconds + tally.starved_seconds >= self.SATURATION * seconds:
                effort.saturated += seconds
            users = {tally.process: tally.users}
            self._plot(Point(tally.start, tally.end, overall.calls, overall.failures, overall.latency.coarse(), users))

    def per_second(self, count: int) -> float:
        return count / self.elapsed if self.elapsed else 0.0

    def timeline(self) -> list[Point]:
        """Each point begins where the one before ends. A sliver at the end joins its neighbour."""
        points: list[Point] = []
        for _, kept in sorted(self._points.items()):
            start = points[-1].end if points else 0.0
            if not points or kept.end - start >= self._width / 2:
                points.append(Point(start, start))
            points[-1].merge(kept)
        return points

    def recent(self, count: int) -> list[Point]:
        """The last points that are whole, without copying any."""
        points = [point for _, point in sorted(self._points.items())]
        return [point for point in points[-count - 1 :] if point.end - point.start >= self._width / 2][-count:]

    def _plot(self, point: Point) -> None:
        self._place(point)
        while len(self._points) > MAX_POINTS:
            points, self._points, self._width = self._points, {}, self._width * 2
            for _, earlier in sorted(points.items()):
                self._place(earlier)

    def _place(self, point: Point) -> None:
        index = int((point.start + point.end) / 2 / self._width)
        if index in self._points:
            self._points[index].start = min(self._points[index].start, point.start)
            self._points[index].merge(point)
        else:
            self._points[index] = point
