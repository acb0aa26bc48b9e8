"""Evaluating a step's checks against its answer."""

from mcp_workbench.collection.model import Check
from mcp_workbench.core.durations import format_duration, parse_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, as_object, estimate_tokens, is_number, to_json
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.assertions.operators import VALUE_OPERATORS, Verdict, brief, number_operand
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.paths import NoMatchError, parse_path
from mcp_workbench.engine.expressions.scope import Scope, UnavailableError
from mcp_workbench.engine.results import CheckResult, Status

_ON_TEXT = ("equals", "contains", "matches")


def evaluate_check(check: Check, answer: Answer, scope: Scope) -> list[CheckResult]:
    """One result for each operator. Under `not` the operators stand or fall together, so there is one."""
    judged = [_Evaluation(check, name, answer, scope).run() for name in check.operators]
    if check.negated and all(verdict for _, verdict in judged):
        holds = all(verdict.holds for _, verdict in judged if verdict)
        expectation = " and ".join(verdict.expectation for _, verdict in judged if verdict)
        result, verdict = judged[0]
        judged = [(result, Verdict(not holds, expectation, verdict.finding if verdict else None))]
    elif check.negated:
        judged = [(result, None) for result, verdict in judged if verdict is None]
    return [_worded(check, result, verdict, answer, scope) for result, verdict in judged]


def _worded(check: Check, result: CheckResult, verdict: Verdict | None, answer: Answer, scope: Scope) -> CheckResult:
    if verdict:
        result.status = Status.PASSED if verdict.holds else Status.FAILED
        result.message = f"expected {result.subject} {'not ' if check.negated else ''}to {verdict.expectation}"
        if verdict.holds and result.operator == "rule":
            result.message = verdict.finding or result.message
        if not verdict.holds:
            result.message += f", but {verdict.finding or f'it is {brief(result.actual)}'}"
            result.hint = verdict.hint
    if result.passed:
        return result
    if not result.hint and result.subject == "output" and list(as_object(result.actual)) == ["result"]:
        result.hint = "The server wraps its value in 'result'. Add path: $.result."
    if check.message:
        try:
            own_words = str(scope.fill(check.message, answer.values))
        except WorkbenchError:
            own_words = check.message
        result.message = f"{own_words} ({result.message})"
    return result


class _Evaluation:
    """One operator of one check."""

    def __init__(self, check: Check, name: str, answer: Answer, scope: Scope) -> None:
        self.check, self.name, self.answer, self.scope = check, name, answer, scope
        self.result = CheckResult(name, Status.FAILED, "", check.path or "output", check.operators[name])
        self.result.negated, self.result.has_actual, self.result.line = check.negated, False, check.origin.line

    def run(self) -> tuple[CheckResult, Verdict | None]:
        """Without a verdict, it could not be evaluated, and the result says why."""
        result = self.result
        try:
            if self.name != "rule":
                result.expected = self.scope.fill_plain(result.expected, self.answer.values)
        except UnavailableError:
            raise
        except WorkbenchError as error:
            result.status, result.message, result.hint = Status.ERROR, error.message, error.hint
            return result, None
        try:
            return result, self._judge(result.expected)
        except UnavailableError:
            raise
        except NoMatchError as error:
            result.message, result.hint = f"{result.subject} matches nothing: {error.message}", error.hint
        except WorkbenchError as error:
            result.message = error.message if self.name == "rule" else f"cannot check {result.subject}: {error.message}"
            result.hint = error.hint
        return result, None

    def _observe(self, actual: Json, subject: str | None = None) -> Json:
        self.result.actual, self.result.has_actual = actual, True
        self.result.subject = subject or self.result.subject
        return actual

    def _judge(self, operand: Json) -> Verdict:
        values = self.answer.values
        match self.name:
            case "exists":
                return self._exists(operand)
            case "rule":
                return self._rule(operand)
            case "is_error":
                is_error = self._observe(self.answer.is_error, "the call")
                finding = f"it failed with {brief(values['text'])}" if is_error else "it succeeded"
                return Verdict(is_error == operand, "answer with an error" if operand else "succeed", finding)
            case "max_duration":
                written = self.check.operators[self.name]  # Seconds, unless it is a template.
                limit, took = written if is_number(written) else parse_duration(operand), values["duration_ms"] / 1000
                self._observe(format_duration(took), "the call")
                return Verdict(
                    took <= limit, f"take at most {format_duration(limit)}", f"it took {format_duration(took)}"
                )
            case "max_tokens":
                measured = self._at_path() if self.check.path else values["error"] or values["result"]
                budget, tokens = number_operand(operand, self.name), estimate_tokens(measured)
                self._observe(tokens, self.check.path or "the result")
                return Verdict(tokens <= budget, f"fit in {budget:,} tokens", f"it is an estimated {tokens:,}")
        return self._on_value(operand)

    def _at_path(self) -> Json:
        path, values = self.check.path, self.answer.values
        return self.scope.find(path, values) if path else values["output"]

    def _on_value(self, operand: Json) -> Verdict:
        values = self.answer.values
        value = self._at_path()
        from_template = isinstance(self.check.operators[self.name], str)
        searches_text = isinstance(value, str) if self.check.path else not isinstance(value, list)
        if (
            is_number(operand)
            and from_template
            and (self.name == "matches" or (self.name == "contains" and searches_text))
        ):
            operand = to_json(operand)  # There is no way to quote "{{id}}" any further.
        elif from_template and self.check.path == "text" and self.name in _ON_TEXT and not isinstance(operand, str):
            operand = to_json(operand, compact=True)
        if self.check.path is None and self.name in _ON_TEXT and isinstance(operand, str):
            value, self.result.subject = values["text"], "text"
        if self.check.trim and self.name == "equals":
            value, operand = (item.strip() if isinstance(item, str) else item for item in (value, operand))
        return VALUE_OPERATORS[self.name](self._observe(value), operand)

    def _exists(self, wanted: bool) -> Verdict:
        expectation = "exist" if wanted else "be absent"
        try:
            value = self._at_path()
        except NoMatchError as error:
            return Verdict(not wanted, expectation, error.message, error.hint)
        if parse_path(self.check.path or "$").gives_many and not value:
            return Verdict(not wanted, expectation, "nothing matches")
        self._observe(value)
        return Verdict(wanted, expectation)

    def _rule(self, expression: str) -> Verdict:
        variables = self.scope.cel_variables(expression, self.answer.values)
        if self.check.path:
            variables["value"] = self._at_path()
        self._observe({name: value for name, value in variables.items() if name != "env"}, "the rule")
        holds = cel.holds(expression, variables)
        return Verdict(holds, "hold", f"{expression} is {to_json(holds)}")
