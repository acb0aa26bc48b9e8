"""Evaluating a step's checks against its answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mcp_workbench.collection.model import Check
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.durations import format_duration, parse_duration
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, as_object, describe_type, estimate_tokens, is_number, to_json
from mcp_workbench.core.text import plural
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.assertions.doubts import Doubt, doubts_under_not, rule_doubts, schema_doubts
from mcp_workbench.engine.assertions.equality import Equality
from mcp_workbench.engine.assertions.operators import VALUE_OPERATORS, Verdict, brief, equals, number_operand
from mcp_workbench.engine.assertions.other_text import other_parts
from mcp_workbench.engine.assertions.tautologies import always_true
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.dead_paths import why_never
from mcp_workbench.engine.expressions.paths import NoMatchError, parse_path
from mcp_workbench.engine.expressions.scope import Scope, UnavailableError
from mcp_workbench.engine.results import CheckResult, Status
from mcp_workbench.schema.idle_keywords import unenforced_keywords

_SEARCHES = ("contains", "matches")
_ON_TEXT = ("equals", "one_of", *_SEARCHES)


class _Item(NamedTuple):
    """One item of a list, which `$` stands for inside `each` and `any`."""

    value: Json
    name: str


class _Outcome(NamedTuple):
    result: CheckResult
    is_decided: bool
    """Otherwise it failed because it could not be evaluated, which `not` must not turn into a pass."""


def evaluate_check(check: Check, answer: Answer, scope: Scope, warnings: list[Problem]) -> list[CheckResult]:
    """One result for each operator. Under `not` the operators stand or fall together, so there is one.

    A check that passes, but could not have failed, adds to `warnings`.
    """
    return [outcome.result for outcome in _outcomes(check, answer, scope, warnings, None)]


def _outcomes(
    check: Check, answer: Answer, scope: Scope, warnings: list[Problem], item: _Item | None
) -> list[_Outcome]:
    evaluations = [_Evaluation(check, name, answer, scope, item) for name in check.operators]
    judged = list(map(_Evaluation.run, evaluations))
    outcomes, has_passed = [], True
    for result, verdict in _negated(judged) if check.negated else judged:
        outcomes.append(_Outcome(_worded(check, result, verdict, answer, scope), bool(verdict)))
        has_passed = has_passed and result.passed
    if has_passed:
        idle = {name for name, _, _ in always_true(check)}
        for evaluation in evaluations:
            if doubts := evaluation.doubts():
                warnings += doubts
                idle.add(evaluation.name)
        for outcome in outcomes if idle else ():
            outcome.result.could_fail = not check.negated and outcome.result.operator not in idle
    return outcomes


def _negated(judged: list[tuple[CheckResult, Verdict | None]]) -> list[tuple[CheckResult, Verdict | None]]:
    """One verdict for all the operators; or, if some could not be evaluated, those."""
    verdicts = [verdict for _, verdict in judged if verdict]
    if len(verdicts) < len(judged):
        return [(result, None) for result, verdict in judged if verdict is None]
    holds = all(verdict.holds for verdict in verdicts)
    expectation = " and ".join(verdict.expectation for verdict in verdicts)
    return [(judged[0][0], Verdict(not holds, expectation, verdicts[0].finding))]


def _worded(check: Check, result: CheckResult, verdict: Verdict | None, answer: Answer, scope: Scope) -> CheckResult:
    if verdict:
        result.status = Status.PASSED if verdict.holds else Status.FAILED
        result.message = f"expected {result.subject} {'not ' if check.negated else ''}to {verdict.expectation}"
        if verdict.holds and result.operator == "rule":
            result.message = verdict.finding or result.message
        if not verdict.holds:
            result.message += f", but {verdict.finding or f'it is {brief(result.actual)}'}"
            result.message, result.hint = verdict.message or result.message, verdict.hint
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

    def __init__(self, check: Check, name: str, answer: Answer, scope: Scope, item: _Item | None) -> None:
        self.check, self.name, self.answer, self.scope = check, name, answer, scope
        self._item = item if (check.path or "$").lstrip().startswith("$") else None
        self._subject = self._item.name + (check.path or "$").strip()[1:] if self._item else check.path or "output"
        self._doubts: list[Problem] = []
        self._operand: Json = None
        self._matched_nothing = False
        self.result = CheckResult(name, Status.FAILED, "", self._subject, check.operators[name])
        self.result.negated, self.result.has_actual, self.result.line = check.negated, False, check.origin.line

    def run(self) -> tuple[CheckResult, Verdict | None]:
        """Without a verdict, it could not be evaluated, and the result says why."""
        result = self.result
        try:
            if self.name not in ("rule", "each", "any"):
                result.expected = self.scope.fill_plain(result.expected, self.answer.values)
        except UnavailableError:
            raise
        except WorkbenchError as error:
            result.status, result.message, result.hint = Status.ERROR, error.message, error.hint
            return result, None
        try:
            verdict = self._judge(result.expected)
            return self.result, verdict
        except UnavailableError:
            raise
        except NoMatchError as error:
            result.message, result.hint = f"{result.subject} matches nothing: {error.message}", error.hint
        except WorkbenchError as error:
            result.message = error.message if self.name == "rule" else f"cannot check {result.subject}: {error.message}"
            result.hint = error.hint
        return result, None

    def doubts(self) -> list[Problem]:
        """Why the check, which has passed, could not have failed."""
        if self._matched_nothing and (reason := self._why_path_is_dead()):
            message = f"this check cannot fail: {self._subject} can match nothing, since {reason.message}"
            return [self.check.origin.child("path").warning(WarningCode.CANNOT_FAIL, message, reason.hint)]
        if doubt := next(self._value_doubts(), None):
            message = f"this check cannot fail: {doubt.reason}"
            return [self.check.origin.child(self.name).warning(WarningCode.CANNOT_FAIL, message, doubt.hint)]
        return self._doubts

    def _why_path_is_dead(self) -> WorkbenchError | None:
        path = parse_path(self.check.path or "$")
        if path.root == "steps":
            start: Json = {str(key): self.scope.step_values(str(key)) for key in path.keys[:1]}
        else:
            start = self._item.value if self._item else self.answer.values[path.root]
        if self.answer.is_error and isinstance(start, str):  # A success might have had that shape.
            return None
        is_about_absence = self.name in ("exists", "length", "rule") or self.result.expected == []
        return why_never(path, start, self._item.name if self._item else "$", expects_keys=not is_about_absence)

    def _value_doubts(self) -> Iterator[Doubt]:
        subject, value, operand = self.result.subject, self.result.actual, self._operand
        if self.name == "rule":
            if not self.check.negated:
                yield from rule_doubts(self.check.operators["rule"], value)
            if not self.answer.values["text"] and "text" in value and "text" not in self.scope.variables:
                yield from self._text_doubts()
        elif self.check.negated:
            if not self._lint_has_warned():
                yield from doubts_under_not(self.name, subject, value, operand)
            if subject == "text" and self.name in _ON_TEXT:
                yield from self._text_doubts()
        elif self.name == "schema":
            yield from schema_doubts(subject, value, operand)
            if isinstance(self.check.operators["schema"], str):  # Lint has seen any other.
                yield from (Doubt(*idle) for idle in unenforced_keywords(operand))

    def _lint_has_warned(self) -> bool:
        """It knows that a list of matches equals nothing but a list, unless a template hides the operand."""
        written = self.check.operators[self.name]
        is_hidden = isinstance(written, str) and has_template(written)
        is_list = self.name == "equals" and isinstance(written, list)
        gives_many = parse_path(self.check.path or "$").gives_many
        return gives_many and self.name in ("equals", "one_of") and not (is_hidden or is_list)

    def _text_doubts(self) -> Iterator[Doubt]:
        """The check passed by what the text lacks, while the answer says more elsewhere."""
        parts = other_parts(self.answer.values)
        if parts and not self.answer.values["text"]:
            yield Doubt("the answer has no text", f"Point 'path' at {parts[0].path}.")
        elif self.name in _SEARCHES and not self.check.path and len(self.check.operators) == 1:
            for part in parts:
                if any(VALUE_OPERATORS[self.name](text, self._operand).holds for text in part.texts):
                    reason = f"it searches only the text, and what it forbids is in {part.path}"
                    yield Doubt(reason, "Point 'path' there; or, if only the text is meant, write path: text.")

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
            case "each" | "any":
                return self._on_items()
            case "is_error":
                is_error = self._observe(self.answer.is_error, "the call")
                finding = f"it failed with {brief(values['text'])}" if is_error else "it succeeded"
                return Verdict(is_error == operand, "answer with an error" if operand else "succeed", finding)
            case "http_status":
                if not values.get("http"):
                    raise WorkbenchError("this step got no HTTP response", "The server must be reached at a 'url'.")
                wanted = int(operand) if str(operand).isdecimal() else number_operand(operand, self.name)
                status = self._observe(values["http"]["status"], "the call")
                said = f": {brief(values['text'])}" if status >= 300 and values["text"] else ""
                return Verdict(status == wanted, f"get HTTP {wanted}", f"it got {status}{said}")
            case "max_duration":
                written = self.check.operators[self.name]  # Seconds, unless it is a template.
                limit, took = written if is_number(written) else parse_duration(operand), values["duration_ms"] / 1000
                self._observe(format_duration(took), "the call")
                return Verdict(
                    took <= limit, f"take at most {format_duration(limit)}", f"it took {format_duration(took)}"
                )
            case "max_tokens":
                is_of_part = self.check.path or self._item
                measured = self._at_path() if is_of_part else values["error"] or values["result"]
                budget, tokens = number_operand(operand, self.name), estimate_tokens(measured)
                self._observe(tokens, None if is_of_part else "the result")
                return Verdict(tokens <= budget, f"fit in {budget:,} tokens", f"it is an estimated {tokens:,}")
        return self._on_value(operand)

    def _at_path(self) -> Json:
        path, values = self.check.path, self.answer.values
        if not path:
            return self._item.value if self._item else values["output"]
        self._matched_nothing = True
        if item := self._item:
            found = parse_path(path).find(lambda root, keys: item.value, item.name)
        else:
            found = self.scope.find(path, values)
        self._matched_nothing = found == [] and parse_path(path).gives_many
        return found

    def _on_value(self, operand: Json) -> Verdict:
        values = self.answer.values
        value = self._at_path()
        from_template = isinstance(self.check.operators[self.name], str)
        searches_text = isinstance(value, str) if self.check.path or self._item else not isinstance(value, list)
        if (
            is_number(operand)
            and from_template
            and (self.name == "matches" or (self.name == "contains" and searches_text))
        ):
            operand = to_json(operand)  # There is no way to quote "{{id}}" any further.
        elif from_template and self.check.path == "text" and self.name in _ON_TEXT and not self._is_text(operand):
            operand = operand if self.name == "one_of" else to_json(operand, compact=True)
        if self.check.path is None and not self._item and self.name in _ON_TEXT and self._is_text(operand):
            value, self.result.subject = values["text"], "text"
        self._operand = operand
        lacks_text = self.result.subject == "text" and not (value or self.check.path) and self.name in _SEARCHES
        if lacks_text and (texts := [text for part in other_parts(values) for text in part.as_text]):
            found = (text for text in texts if VALUE_OPERATORS[self.name](text, operand).holds)
            value, self.result.subject = next(found, texts[0]), "the answer"
        if self.check.trim and self.name == "equals":
            value, operand = (item.strip() if isinstance(item, str) else item for item in (value, operand))
        if self.name == "equals":
            return self._equals(self._observe(value), operand)
        return VALUE_OPERATORS[self.name](self._observe(value), operand)

    def _is_text(self, operand: Json) -> bool:
        if self.name == "one_of" and isinstance(operand, list):
            return all(isinstance(choice, str) for choice in operand)
        return isinstance(operand, str)

    def _equals(self, value: Json, operand: Json) -> Verdict:
        within = self.check.within
        if within is not None:
            within = number_operand(self.scope.fill_plain(within, self.answer.values), "within")
            if within < 0:
                raise WorkbenchError(f"'within' must be at least 0, but was given {within}")
            if isinstance(operand, str):
                operand = number_operand(operand, "within")
        return equals(value, operand, Equality(self.check.unordered, within))

    def _on_items(self) -> Verdict:
        items, wants_all = self._observe(self._at_path()), self.name == "each"
        if not isinstance(items, list):
            hint = "For an object's values, end the path with .*." if isinstance(items, dict) else None
            raise WorkbenchError(f"'{self.name}' needs a list, but it is {describe_type(items)}", hint)
        expectation = "have only items that pass" if wants_all else "have an item that passes"
        if not items:
            if wants_all and not self.check.negated:
                hint = "Add length: {gte: 1} to the check, or make sure that the list has items by then."
                message = f"{self._subject} is empty, so 'each' checked nothing"
                self._doubts.append(self.check.origin.child("each").warning(WarningCode.CANNOT_FAIL, message, hint))
            return Verdict(wants_all, expectation, "it is empty")
        failures: list[_Outcome] = []
        shared_doubts: dict[object, Problem] | None = None
        for index, value in enumerate(items):
            item, doubts = _Item(value, self._item_name(index)), list[Problem]()
            checks = self.check.for_items[self.name]
            outcomes = (found for inner in checks for found in _outcomes(inner, self.answer, self.scope, doubts, item))
            failure = next((outcome for outcome in outcomes if not outcome.result.passed), None)
            if failure is None and not wants_all:
                self._doubts += doubts
                return Verdict(True, expectation, f"{item.name} does")
            if failure:
                if failure.result.status is Status.ERROR:
                    raise WorkbenchError(failure.result.message, failure.result.hint)
                failures.append(failure)
            # A check that could have failed for one item is sound.
            placed = {doubt.position: doubt for doubt in doubts}
            earlier = placed if shared_doubts is None else shared_doubts
            shared_doubts = {place: doubt for place, doubt in earlier.items() if place in placed}
        if not failures:
            self._doubts += (shared_doubts or {}).values()
            return Verdict(True, expectation, f"all {len(items):,} do")
        first = failures[0].result
        if self.check.negated and not any(failure.is_decided for failure in failures):
            raise WorkbenchError(first.message, first.hint)
        if not wants_all:
            self._doubts += self._why_no_item_could_pass(items) if self.check.negated else ()
            finding = f"none of its {plural(len(items), 'item')} does; of the first, {first.message}"
            return Verdict(False, expectation, finding, first.hint)
        if not self.check.negated:
            self.result = replace(first, operator="each")
        tally = f" ({len(failures):,} of {plural(len(items), 'item')} {'fails' if len(failures) == 1 else 'fail'})"
        return Verdict(False, expectation, hint=first.hint, message=first.message + tally)

    def _why_no_item_could_pass(self, items: list[Json]) -> list[Problem]:
        """`not any` cannot fail if the opposite of one of its checks cannot, whatever the item."""
        for inner in self.check.for_items["any"]:
            opposite, found = replace(inner, negated=not inner.negated), list[Problem]()
            for index, value in enumerate(items):
                before = len(found)
                _outcomes(opposite, self.answer, self.scope, found, _Item(value, self._item_name(index)))
                if len(found) == before:
                    break
            else:
                return found[:1]
        return []

    def _item_name(self, index: int) -> str:
        whole = "$" if self._subject == "output" else self._subject
        if self.check.path and parse_path(self.check.path).gives_many:
            is_plain = not parse_path(self.check.path.removesuffix("[*]")).gives_many
            whole = whole.removesuffix("[*]") if is_plain else f"({whole})"
        return f"{whole}[{index}]"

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
        if self.check.path or self._item:
            variables["value"] = self._at_path()
        subject = f"the rule for {self._subject}" if self._item else "the rule"
        self._observe({name: value for name, value in variables.items() if name != "env"}, subject)
        holds = cel.holds(expression, variables)
        return Verdict(holds, "hold", f"{expression} is {to_json(holds)}")
