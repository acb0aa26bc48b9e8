"""What came of steps, in the little that an agent needs to act on it."""

from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.results import CheckResult, RunResult, StepResult, TestResult
from mcp_workbench.reports.cases import fixture_of
from mcp_workbench.serving.agent.errors import problem_text
from mcp_workbench.serving.agent.sizes import shortened

_MAX_PART = 1000


def step_brief(step: StepResult, *, with_output: bool = False) -> JsonObject:
    details = {
        "message": step.message,
        "handled": step.handled,
        "warnings": [warning.message for warning in step.warnings],
        "problems": [problem_text(warning) for warning in step.all_warnings()],
        "output": step.reply.output if with_output else None,
    }
    return {"step": step.name, "status": step.status.value, **_present(details)}


def case_brief(test: TestResult) -> JsonObject:
    return {"test": test.name, "status": test.status.value, **_present({"message": test.message})}


def whose(step: StepResult, run: RunResult) -> JsonObject:
    """The test and the fixture that it ran for."""
    return _present({"test": None if step.test is None else run.tests[step.test].name, "fixture": fixture_of(step)})


def failure_json(step: StepResult) -> JsonObject:
    details = {
        "at": step.location,
        "hint": step.hint,
        "checks": [_check(check) for check in step.checks if not check.passed],
        "args": step.request.args,
        "stderr": list(step.activity.stderr[-10:]),
    }
    return step_brief(step, with_output=True) | _present(details)


def _check(check: CheckResult) -> JsonObject:
    actual = {"actual": check.actual} if check.has_actual else {}
    return {"message": check.message, "expected": check.expected, **actual, **_present({"hint": check.hint})}


def _present(details: JsonObject) -> JsonObject:
    """An output of 0 or false is still one."""
    return {
        key: shortened(value, _MAX_PART * (2 if key == "checks" else 1))[0]
        for key, value in details.items()
        if value or (key == "output" and value not in (None, ""))
    }
