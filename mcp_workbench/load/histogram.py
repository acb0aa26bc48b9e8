"""Latencies in bounded memory, which can be merged without losing anything."""

import math
from collections.abc import Sequence

from mcp_workbench.core.jsonvalue import JsonObject

PERCENTILES = (50, 90, 95, 99)

_BUCKETS_PER_E = 500  # Each bucket is 0.2% wider than the one before.
_SHORTEST_MS = 0.001


class Histogram:
    """A count of latencies in buckets, of which only those in use take room.

    `hdrhistogram` would take 188 kB for each step at this range and precision, and has no wheel for Linux on ARM.
    """

    __slots__ = ("_buckets", "count", "maximum", "minimum", "total")

    def __init__(self) -> None:
        self._buckets: dict[int, int] = {}
        self.count = 0
        self.total = 0.0
        self.minimum = math.inf
        self.maximum = 0.0

    def record(self, milliseconds: float) -> None:
        bucket = round(math.log(max(milliseconds, _SHORTEST_MS)) * _BUCKETS_PER_E)
        self._buckets[bucket] = self._buckets.get(bucket, 0) + 1
        self.count += 1
        self.total += milliseconds
        if milliseconds < self.minimum:
            self.minimum = milliseconds
        if milliseconds > self.maximum:
            self.maximum = milliseconds

    def merge(self, other: "Histogram") -> None:
        buckets = self._buckets
        for bucket, count in other._buckets.items():
            buckets[bucket] = buckets.get(bucket, 0) + count
        self.count += other.count
        self.total += other.total
        self.minimum = min(self.minimum, other.minimum)
        self.maximum = max(self.maximum, other.maximum)

    def coarse(self) -> "Histogram":
        """A copy that is right to within 1%, in a ninth of the room."""
        copy = Histogram()
        copy.count, copy.total, copy.minimum, copy.maximum = self.count, self.total, self.minimum, self.maximum
        for bucket, count in self._buckets.items():
            wide = round(bucket / 9) * 9
            copy._buckets[wide] = copy._buckets.get(wide, 0) + count
        return copy

    def percentiles(self, wanted: Sequence[float] = PERCENTILES) -> list[float]:
        """By nearest rank, to within 0.1%. `wanted` ascends. Without samples the list is empty."""
        ranks = [max(1, math.ceil(round(percent * self.count / 100, 6))) for percent in wanted]
        found: list[float] = []
        seen = 0
        for bucket in sorted(self._buckets):
            seen += self._buckets[bucket]
            while len(found) < len(ranks) and ranks[len(found)] <= seen:
                middle = min(max(math.exp(bucket / _BUCKETS_PER_E), self.minimum), self.maximum)
                found.append(self.maximum if ranks[len(found)] == self.count else middle)
        return found

    def as_json(self) -> JsonObject:
        names = ("min", "mean", *(f"p{percent}" for percent in PERCENTILES), "max")
        if not self.count:
            return dict.fromkeys(names)
        values = (self.minimum, self.total / self.count, *self.percentiles(), self.maximum)
        return {name: round(value, 3) for name, value in zip(names, values, strict=True)}
