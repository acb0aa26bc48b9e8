"""Judging a step's checks again, against an answer that is already there. Nothing is called."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.collection.format.step_keys import STEP
from mcp_workbench.collection.model import Step
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError, has_errors
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.engine.answers import Answer, make_values
from mcp_workbench.engine.assertions.captures import take_captures
from mcp_workbench.engine.assertions.checks import evaluate_check
from mcp_workbench.engine.assertions.narrowing import narrowed
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.lint.checks import check_problems
from mcp_workbench.engine.results import CheckResult, Status, StepResult
from mcp_workbench.yamlio.source import Origin


@dataclass(slots=True)
class Judgement:
    """What a step's checks and captures make of one answer. It is as masked as the answer was."""

    by_check: list[list[CheckResult]] = field(default_factory=list)
    """For each check of the step, a result for each of its operators."""
    missed: list[CheckResult] = field(default_factory=list)
    """A `select`, `gjson` or capture that found nothing."""
    captures: JsonObject = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    unexpected_error: bool = False

    @property
    def checks(self) -> list[CheckResult]:
        return [*(result for results in self.by_check for result in results), *self.missed]

    @property
    def passed(self) -> bool:
        return not self.unexpected_error and all(check.passed for check in self.checks)


def stored_answer(result: StepResult) -> Answer:
    """The answer that a step's result holds. `select` and `gjson` have already narrowed it."""
    reply, activity = result.reply, result.activity
    values = make_values(reply.result, reply.text, reply.output, reply.error)
    values |= {"duration_ms": result.timing.duration_ms, "progress": list(activity.progress)}
    values |= {"logs": list(activity.logs), "questions": list(activity.questions)}
    body = reply.result if isinstance(reply.result, dict) else {}
    failed = body.get("exit_code") if result.type == "exec" else body.get("isError")
    return Answer(values, reply.error is not None or bool(failed))


def step_with(expect: Json = (), capture: Json = None) -> Step:
    """A step that only judges, from `expect` and `capture` as a file would hold them. Raises if they are malformed."""
    problems: list[Problem] = []
    written = {"from": "answer", "expect": expect or [], "capture": capture or {}}
    step: Step = STEP.read(Origin.unwritten(written), "a step", problems)
    problems += check_problems(step)
    if has_errors(problems):
        raise InvalidFileError(problems)
    return step


def judge_again(
    step: Step,
    answer: Answer | StepResult,
    variables: Mapping[str, Json] | None = None,
    steps: Mapping[str, StepResult] | None = None,
    folder: Path | None = None,
) -> Judgement:
    """`variables`, and earlier `steps` by id, are what templates and rules may use. Snapshots are not compared."""
    scope = Scope(folder or Path.cwd(), os.environ, lambda: "{{$tmp}}")
    scope.variables = dict(variables or {})
    for step_id, result in (steps or {}).items():
        earlier = stored_answer(result)
        scope.steps[step_id] = {**earlier.values, "is_error": earlier.is_error}
    answer, not_narrowed = (
        (stored_answer(answer), None) if isinstance(answer, StepResult) else narrowed(step, answer, scope)
    )
    judgement = Judgement(unexpected_error=answer.is_error and not step.accepts_error(answer.values["error"]))
    if not_narrowed:
        judgement.missed = [not_narrowed]
        return judgement
    judgement.captures, judgement.missed = take_captures(step, scope, answer.values)
    for check in step.expect:
        try:
            judgement.by_check.append(evaluate_check(check, answer, scope, judgement.warnings))
        except WorkbenchError as error:
            name = next(iter(check.operators))
            judgement.by_check.append([CheckResult(name, Status.ERROR, error.message, hint=error.hint)])
    judgement.warnings += (problem for problem in check_problems(step) if problem.severity == "warning")
    judgement.warnings = [warning for warning in judgement.warnings if warning.code not in step.allow_warnings]
    return judgement
