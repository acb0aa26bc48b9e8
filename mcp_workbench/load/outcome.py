"""What came of a load test: its figures, its warnings and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import NamedTuple

from mcp_workbench.collection.model import ServerAction, Step
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.engine.results import new_run_id, timestamp
from mcp_workbench.load.plan import Schedule, Script
from mcp_workbench.load.stats import StepTally, Totals
from mcp_workbench.load.thresholds import Threshold
from mcp_workbench.reports.json_report import problem_json

_SATURATED_SHARE = 0.25
_SHORTEST_TO_JUDGE = 1.0
_NOTICEABLE_WAIT_MS = 10.0


class StepRow(NamedTuple):
    name: str
    step: Step
    tally: StepTally


class Failure(NamedTuple):
    """The failures of one step that share a cause."""

    name: str
    cause: str
    times: int
    example: str


class Verdict(NamedTuple):
    """Whether one threshold held."""

    threshold: Threshold
    actual: float | None
    passed: bool


@dataclass
class Outcome:
    """The result of a load test, so far or at its end. Every report is made from it."""

    script: Script
    schedule: Schedule
    thresholds: Sequence[Threshold] = ()
    totals: Totals = field(default_factory=Totals)
    interrupted: bool = False
    error: WorkbenchError | None = None
    """What kept the test from starting, or ended it."""
    run_id: str = field(default_factory=new_run_id)
    started_at: str = field(default_factory=timestamp)

    @property
    def title(self) -> str:
        return one_line(self.script.masker.text(self.script.collection.name))

    @cached_property
    def _steps(self) -> dict[KeyPath, Step]:
        return self.script.steps()

    def rows(self) -> list[StepRow]:
        """The steps that call a server, and the others if they failed. Twins are told apart by their lines."""
        tallies = self.totals.steps
        shown = [
            (one_line(self.script.label(address, step), 60), step, tallies.get(address) or StepTally())
            for address, step in self._steps.items()
            # Tear-down comes after the measuring.
            if (isinstance(step.action, ServerAction) and address[0] != "after_all")
            or (address in tallies and tallies[address].failures)
        ]
        first = {name: step for name, step, _ in reversed(shown)}
        twins = {name for name, step, _ in shown if first[name] is not step}
        return [
            StepRow(f"{name} (line {step.origin.line})" if name in twins else name, step, tally)
            for name, step, tally in shown
        ]

    def failures(self) -> list[Failure]:
        """The most frequent first."""
        tallies = [(row.name, row.tally) for row in self.rows()]
        of_tests = (address for address in self.totals.steps if len(address) == 2 and address[0] == "tests")
        tallies += [(one_line(self.script.label(address), 60), self.totals.steps[address]) for address in of_tests]
        tallies.append(("iteration", self.totals.steps.get(()) or StepTally()))
        found = (
            Failure(name, cause, count, self.script.masker.text(tally.examples[cause]))
            for name, tally in tallies
            for cause, count in tally.causes.items()
        )
        return sorted(found, key=lambda failure: -failure.times)

    def verdicts(self) -> list[Verdict]:
        measured = ((threshold, threshold.measure(self.totals)) for threshold in self.thresholds)
        return [Verdict(threshold, actual, threshold.holds(actual)) for threshold, actual in measured]

    @property
    def exit_code(self) -> ExitCode:
        if self.interrupted:
            return ExitCode.INTERRUPTED
        if self.error:
            return self.error.exit_code
        passed = self.totals.passed_calls and all(verdict.passed for verdict in self.verdicts())
        return ExitCode.PASSED if passed else ExitCode.FAILED

    @property
    def status(self) -> str:
        return "interrupted" if self.exit_code is ExitCode.INTERRUPTED else self.exit_code.status

    @property
    def generator_is_bottleneck(self) -> bool:
        return any(
            effort.elapsed >= _SHORTEST_TO_JUDGE and effort.saturated >= _SATURATED_SHARE * effort.elapsed
            for effort in self.totals.efforts.values()
        )

    def warnings(self) -> list[Problem]:
        found = [(WarningCode.DOUBTFUL_FIGURES, text, hint) for text, hint in self._doubts()]
        found += [(WarningCode.SERVER_TROUBLE, warning, None) for warning in self.totals.warnings]
        return [Problem.warning(code, self.script.masker.text(text), hint) for code, text, hint in found]

    def _doubts(self) -> Iterator[tuple[str, str | None]]:
        totals, schedule = self.totals, self.schedule
        if self.generator_is_bottleneck:
            worst = max(totals.efforts.values(), key=lambda effort: effort.saturated)
            working, starved = worst.working / worst.elapsed, worst.starved / worst.elapsed
            yield (
                f"the load generator, not the server, was the bottleneck: it worked {working:.0%} of the time"
                + (f" and waited for a core {starved:.0%} of it" if starved >= 0.05 else "")
                + ", so throughput is too low and latency too high",
                "This machine has no core to spare. Move the server or the load to another; see Locust in the manual."
                if starved > working / 2
                else f"Use more cores with --processes {schedule.processes * 2}, and at least as many --vus.",
            )
        elif (waits := totals.waits.percentiles([95])) and waits[0] > _NOTICEABLE_WAIT_MS:
            yield (
                f"iterations began up to {format_duration(totals.waits.maximum / 1000)} late, which counts as latency",
                f"The server fell behind, or the rate needs more than {plural(schedule.vus, 'user')}: raise --vus.",
            )
        if totals.connect.failures and not self.error:
            attempts = f"{totals.connect.failures:,} of {plural(totals.connect.calls, 'attempt')}"
            yield f"{attempts} to connect failed: {totals.connect.examples['connection']}", None
        judged = any(threshold.metric in ("error_rate", "failures") for threshold in self.thresholds)
        if totals.overall.failures and not judged and self.exit_code is ExitCode.PASSED:
            message = f"{plural(totals.overall.failures, 'failure')} did not fail the test: no threshold limits them"
            yield message, "Add one, such as --threshold 'error_rate<1%'."

    def as_json(self) -> JsonObject:
        totals, schedule, masker = self.totals, self.schedule, self.script.masker
        return {
            "format": STORED_FORMAT,
            "status": self.status,
            "exit_code": int(self.exit_code),
            "error": self.error and masker.text(self.error.message),
            "run_id": self.run_id,
            "collection_name": self.title,
            "file": self.script.collection.file,
            "started_at": self.started_at,
            "servers": masker.value([asdict(server) for server in totals.servers.values()]),
            "vus": schedule.vus,
            "rate": schedule.rate,
            "processes": schedule.processes,
            "duration_ms": round(totals.elapsed * 1000, 3),
            "iterations": totals.iterations.calls,
            "iterations_per_s": round(totals.per_second(totals.iterations.calls), 2),
            "failed_iterations": totals.iterations.failures,
            **self._figures(totals.overall),
            "iteration_ms": totals.iterations.latency.as_json(),
            "connections": totals.connect.passed,
            "failed_connections": totals.connect.failures,
            "connect_ms": totals.connect.latency.as_json(),
            "late_ms": totals.waits.as_json(),
            "steps": [
                {"id": row.step.id, "name": row.name, "type": row.step.action.kind, "line": row.step.origin.line}
                | self._figures(row.tally)
                | {"examples": {cause: masker.text(text) for cause, text in row.tally.examples.items()}}
                for row in self.rows()
            ],
            "thresholds": [
                {"threshold": threshold.text, "limit": threshold.limit, "actual": actual, "passed": passed}
                for threshold, actual, passed in self.verdicts()
            ],
            "generator_is_bottleneck": self.generator_is_bottleneck,
            "warnings": [problem_json(warning) for warning in self.warnings()],
            "timeline": [
                {
                    "start_s": round(point.start, 3),
                    "end_s": round(point.end, 3),
                    "vus": sum(point.users.values()),
                    "calls": point.calls,
                    "failures": point.failures,
                    "latency_ms": point.latency.as_json(),
                }
                for point in totals.timeline()
            ],
        }

    def _figures(self, tally: StepTally) -> JsonObject:
        return {
            "calls": tally.calls,
            "calls_per_s": round(self.totals.per_second(tally.calls), 2),
            "failures": tally.failures,
            "error_rate": tally.error_rate,
            "failures_by_cause": dict(tally.causes.most_common()),
            "retries": tally.retries,
            "handled": tally.handled,
            "latency_ms": tally.latency.as_json(),
        }
