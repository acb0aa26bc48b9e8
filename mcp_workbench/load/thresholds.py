"""Limits such as `p95<500ms`, `error_rate<1%` and `add.p99<1s`."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

from mcp_workbench.collection.model import ServerAction, Step
from mcp_workbench.core.durations import parse_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.text import suggest
from mcp_workbench.load.stats import StepTally, Totals, merged

_FORM = re.compile(r"\s*(?:(.+?)\.)??(p[0-9]+(?:\.[0-9]+)?|[A-Za-z_][\w]*)\s*(<=|>=|<|>|==?)\s*([^<>=]*?)\s*")
_PERCENTILE = re.compile(r"p([0-9]+(?:\.[0-9]+)?)")
_NUMBER = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,15})?|\.[0-9]{1,15}")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TIMES = ("p50", "p90", "p95", "p99", "min", "mean", "max")
_COUNTS = ("calls", "calls_per_s", "failures")
_OF_THE_TEST = ("iterations", "iterations_per_s")
_OTHER_SUBJECTS = ("connect", "iteration")


@dataclass(frozen=True)
class Threshold:
    """A limit on one metric, of one step or of the whole test."""

    text: str
    subject: str | tuple[KeyPath, ...] | None
    """Steps, `connect`, `iteration`, or None for all calls."""
    metric: str
    comparison: str
    limit: float
    """Times are in milliseconds, and the error rate is a fraction."""

    @property
    def is_time(self) -> bool:
        return _is_time(self.metric)

    def measure(self, totals: Totals) -> float | None:
        """None if there was nothing to measure."""
        tally = self._tally(totals)
        if self.is_time:
            latency = tally.latency
            if not latency.count:
                return None
            if percent := _PERCENTILE.fullmatch(self.metric):
                return latency.percentiles([float(percent[1])])[0]
            return {"min": latency.minimum, "mean": latency.total / latency.count, "max": latency.maximum}[self.metric]
        if self.metric == "error_rate":
            return tally.error_rate
        if self.metric == "failures":
            return tally.failures if tally.calls or tally.passed or tally.handled or tally.failures else None
        count = totals.iterations.calls if self.metric in _OF_THE_TEST else tally.calls
        return totals.per_second(count) if self.metric.endswith("_per_s") else count

    def holds(self, actual: float | None) -> bool:
        return actual is not None and bool(_COMPARISONS.get(self.comparison, operator.eq)(actual, self.limit))

    def _tally(self, totals: Totals) -> StepTally:
        if isinstance(self.subject, tuple):
            return merged(totals.steps[address] for address in self.subject if address in totals.steps)
        return {None: totals.overall, "connect": totals.connect, "iteration": totals.iterations}[self.subject]


def parse_threshold(text: str, steps: Mapping[KeyPath, Step]) -> Threshold:
    form = _FORM.fullmatch(text)
    try:
        if form is None or not form[4]:
            raise WorkbenchError("it is not a comparison", "Write it like 'p95<500ms' or 'add.p99<1s', in quotes.")
        name, metric, comparison, limit = form.groups()
        known = (*_TIMES, "error_rate", *_COUNTS, *(() if name else _OF_THE_TEST))
        if metric not in known and not _is_time(metric):
            raise WorkbenchError(f"there is no measure '{metric}'", suggest(metric, known))
        subject = _subject(name, metric, steps) if name else None
        return Threshold(text.strip(), subject, metric, comparison, _limit(metric, limit))
    except WorkbenchError as error:
        raise WorkbenchError(f"cannot use the threshold '{text}': {error.message}", error.hint) from None


def _is_time(metric: str) -> bool:
    percent = _PERCENTILE.fullmatch(metric)
    return metric in _TIMES or bool(percent and 0 < float(percent[1]) <= 100)


def _subject(name: str, metric: str, steps: Mapping[KeyPath, Step]) -> str | tuple[KeyPath, ...]:
    """An id wins over a name, and a name over a tool. A group stands for the steps in it."""
    for key in ("id", "name", "target"):
        if named := [address for address, step in steps.items() if getattr(step, key) == name]:
            inside = tuple(address for address in steps if any(address[: len(outer)] == outer for outer in named))
            if metric not in ("error_rate", "failures") and not any(
                isinstance(steps[address].action, ServerAction) for address in inside
            ):
                raise WorkbenchError(f"the step '{name}' calls no server", "It has only 'failures' and 'error_rate'.")
            return inside
    if name in _OTHER_SUBJECTS:
        return name
    names = dict.fromkeys(filter(None, (step.id or step.name or step.target for step in steps.values())))
    raise WorkbenchError(f"no step has the id, name or tool '{name}'", suggest(name, [*names, *_OTHER_SUBJECTS]))


def _limit(metric: str, text: str) -> float:
    if _is_time(metric):
        return round(parse_duration(text) * 1000, 6)
    is_percent = metric == "error_rate" and text.endswith("%")
    number = text.removesuffix("%").strip() if is_percent else text
    if not _NUMBER.fullmatch(number):
        example = "1%" if metric == "error_rate" else "100"
        raise WorkbenchError(f"'{text}' is not a number", f"Write it like {example}.")
    if metric == "error_rate" and not is_percent and float(number) >= 1:
        raise WorkbenchError(f"an error rate of {number} would be every call", f"Write {number}%.")
    return float(f"{number}e-2" if is_percent else number)
