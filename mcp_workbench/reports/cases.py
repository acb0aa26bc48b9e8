"""What there is to say about one test. Every report says it in these words."""

from itertools import takewhile

from mcp_workbench.collection.model import FIXTURES
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.engine.results import RunResult, Status, StepResult, TestResult
from mcp_workbench.reports import details

_MARGIN = Styled("  ")
_PASSED_BEFORE_A_FAILURE = 10


def fixture_of(step: StepResult) -> str | None:
    return str(step.address[0]) if step.address and step.address[0] in FIXTURES else None


def outside_name(step: StepResult) -> str:
    """For a step that is reported beside tests or steps, and not inside one."""
    return f"{fixture}: {step.name}" if (fixture := fixture_of(step)) else step.name


def full_name(step: StepResult, run: RunResult) -> str:
    """For a list in which steps do not stand under their tests."""
    if step.test is None or step.type == "test":
        return outside_name(step) if step.test is None else run.tests[step.test].name
    return f"{run.tests[step.test].name} › {outside_name(step)}"


def fails_run(item: StepResult | TestResult) -> bool:
    return item.fails_run if isinstance(item, StepResult) else item.went_wrong


def failures_to_list(run: RunResult) -> list[StepResult | TestResult]:
    """Each failure once: the tests that failed in their own right, and the steps that no test holds."""
    tests = [test for test in run.tests if test.went_wrong and not test.is_aftermath]
    return [*(step for step in run.failures if step.test is None), *tests]


def case_note(test: TestResult) -> str:
    """What its mark does not say."""
    if test.flaky:
        return f"flaky: passed on attempt {test.attempts}"
    if test.status is Status.SKIPPED:
        return one_line(("" if test.failed_as_expected else "skipped: ") + (test.message or ""))
    if test.went_wrong and test.is_aftermath:
        return one_line(test.message or "")
    return plural(test.attempts, "attempt") if test.attempts > 1 else ""


def case_line(test: TestResult) -> Line:
    has_run = test.duration_ms and (test.status is not Status.SKIPPED or test.failed_as_expected)
    notes = ", ".join(filter(None, (format_duration(test.duration_ms / 1000) if has_run else "", case_note(test))))
    line = [_MARGIN, details.MARKS[test.status], Styled(f" {one_line(test.name)}")]
    return [*line, Styled(f"  {notes}", "yellow" if test.flaky else "dim")] if notes else line


def flaky_line(test: TestResult, run: RunResult) -> Line:
    first = next((step.message for step in test.steps if step.went_wrong), None) or ""
    variant = f"  [{run.variant}]" if run.variant else ""
    heading = [Styled("flaky ", "yellow"), Styled(f"{test.location}  ", "bold"), Styled(one_line(test.name))]
    return [*heading, Styled(f"{variant}  {one_line(first)}", "dim")]


def steps_to_show(test: TestResult, *, everything: bool = False) -> list[StepResult]:
    """Under a test that failed: what failed, and the last of its own steps that led there."""
    if everything:
        return test.steps if test.attempts else []
    steps = test.last_steps if test.went_wrong else []
    own = [step for step in steps if not fixture_of(step) and step.status is not Status.SKIPPED]
    recent = {id(step) for step in own[-_PASSED_BEFORE_A_FAILURE - 1 :]}
    return [step for step in steps if step.fails_run or id(step) in recent]


def stored_notes(step: StepResult) -> list[str]:
    return [check.message for check in step.checks if check.passed and check.was_stored]


def case_failure_lines(test: TestResult, run: RunResult) -> list[Line]:
    """Why the test did not pass. For one that `before_all` kept from running, that is what happened there."""
    set_up = takewhile(lambda step: fixture_of(step) == "before_all", run.steps)
    steps = steps_to_show(test) if test.attempts else [step for step in set_up if step.fails_run]
    lines: list[Line] = []
    for step in steps:
        mark, *rest = step_line(step)[1:]
        lines += [[mark, *rest], *indented(details.failure_lines(step) if step.went_wrong else [], 4)]
    return lines


def step_line(step: StepResult) -> Line:
    notes = [details.step_duration(step)]
    if step.timing.attempts > 1:
        notes.append(plural(step.timing.attempts, "attempt"))
    if step.test_attempt > 1:
        notes.append(f"on retry {step.test_attempt - 1}")
    if step.handled:
        notes.append("ignored" if step.test is None else "handled")
    if step.status is Status.SKIPPED:
        notes.append(f"skipped: {one_line(step.message or '')}")
    line = [_MARGIN, details.MARKS[step.status]]
    if fixture := fixture_of(step):
        line.append(Styled(f" {fixture}:", "dim"))
    if step.stream:
        line.append(Styled(f" [{step.stream}]", "magenta"))
    line.append(Styled(f" {one_line(step.name)}"))
    if remarks := ", ".join(filter(None, notes)):
        line.append(Styled(f"  {remarks}", "dim"))
    return line
