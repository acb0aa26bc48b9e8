"""A test's verdict, from what came of its set-up, its steps and its tear-down."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mcp_workbench.core.errors import ExitCode
from mcp_workbench.engine.results import Cause, Status, StepResult, TestResult

# They say that the file or the command is wrong. No retry mends them, and no known bug explains them.
_OUR_OWN = (Cause.INVALID, Cause.REFUSED, Cause.INTERRUPTED)


def failures(results: Sequence[StepResult]) -> list[StepResult]:
    return [result for result in results if result.fails_run]


@dataclass
class Attempt:
    """The results of one attempt at a test."""

    set_up: list[StepResult] = field(default_factory=list)
    own: list[StepResult] = field(default_factory=list)
    tear_down: list[StepResult] = field(default_factory=list)

    @property
    def results(self) -> list[StepResult]:
        return [*self.set_up, *self.own, *self.tear_down]

    @property
    def set_up_failed(self) -> bool:
        return bool(failures(self.set_up))

    @property
    def is_worth_repeating(self) -> bool:
        found = failures(self.results)
        return bool(found) and not any(failure.cause in _OUR_OWN for failure in found)

    @property
    def expectable_failures(self) -> list[StepResult]:
        """Those that `expected_failure` covers: all of the test's own, or none."""
        found = failures(self.own)
        return found if all(item.exit_code is ExitCode.FAILED and item.cause not in _OUR_OWN for item in found) else []

    @property
    def has_passed(self) -> bool:
        return not failures(self.results) and any(result.status is not Status.SKIPPED for result in self.own)

    def conclude(self, test: TestResult) -> None:
        if failed := failures(self.set_up):
            test.conclude(Status.ERROR, f"before_each failed: {failed[0].message}")
        elif failed := failures(self.own):
            test.conclude(failed[0].status, failed[0].message)
        elif failed := failures(self.tear_down):
            test.conclude(Status.ERROR, f"after_each failed: {failed[0].message}")
        elif test.failed_as_expected:
            test.conclude(Status.SKIPPED, f"expected failure: {test.expected_failure}")
        elif cut := next((result for result in self.own if result.cause is Cause.INTERRUPTED), None):
            test.conclude(Status.SKIPPED, cut.message)
        elif self.own and not self.has_passed:
            test.conclude(Status.SKIPPED, self.own[0].message)
        test.flaky = test.attempts > 1 and test.status is Status.PASSED


class Repeats:
    """Remembers why tests could not get going, so that each reason is told in full only once."""

    def __init__(self) -> None:
        self._told: set[tuple[object, ...]] = set()

    def mark(self, attempt: Attempt, test: TestResult) -> None:
        unreachable = [item for item in failures(attempt.own) if item.exit_code is ExitCode.UNREACHABLE]
        for failure in failures(attempt.set_up) or [item for item in unreachable if not item.request.sent]:
            where = failure.address if failure.request.sent else failure.request.server
            reason = (where, failure.message, repr([check.actual for check in failure.checks if not check.passed]))
            failure.is_aftermath = failure.is_aftermath or reason in self._told
            self._told.add(reason)
        found = failures(attempt.results)
        test.is_aftermath = bool(found) and all(failure.is_aftermath for failure in found)
