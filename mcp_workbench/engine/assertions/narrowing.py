"""`select` and `gjson`: making a part of an answer stand for the whole."""

from mcp_workbench.collection.model import FromStep, Include, Listing, Step
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text, parse_json, to_json
from mcp_workbench.engine.answers import Answer, parse_text
from mcp_workbench.engine.expressions.paths import NoMatchError
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.results import CheckResult, Status


def narrowed(step: Step, answer: Answer, scope: Scope) -> tuple[Answer, CheckResult | None]:
    """The answer with its `output` and `text` narrowed; or as it was, with the reason why."""
    if not step.select and not step.gjson:
        return answer, None
    values = dict(answer.values)
    key, path = "select", step.select
    try:
        if path:
            values["output"] = scope.find(path, values)
            values["text"] = _compact(values["output"])
        if step.gjson:
            key, path = "gjson", str(as_text(scope.fill(step.gjson)))
            values["text"] = _grabbed(path, _whole(step, values))
            values["output"] = _parsed_container(values["text"])
    except NoMatchError as error:
        if answer.is_error and step.allow_error:  # An error seldom has the shape of a result.
            return Answer({**answer.values, "output": None}, is_error=True), None
        message = f"{path} matches nothing: {error.message}"
        missed = CheckResult(key, Status.FAILED, message, path or "", actual=values["output"], hint=error.hint)
        missed.line = step.origin.child(key).line
        return answer, missed
    return Answer(values, answer.is_error), None


def _compact(value: Json) -> str:
    return value if isinstance(value, str) else to_json(value, compact=True)


def _whole(step: Step, values: JsonObject) -> Json:
    """The data that the answer stands for, or its text."""
    if step.select or isinstance(step.action, Listing | Include | FromStep):
        return values["output"]
    structured = as_object(values["result"]).get("structuredContent")
    return values["text"] if structured is None else structured


def _grabbed(path: str, whole: Json) -> str:
    from mcp_workbench.engine.expressions.gjson import grab, parse_gjson

    # Servers wrap a tool's text like this, because structured content must be an object.
    is_wrapped = isinstance(whole, dict) and list(whole) == ["result"] and isinstance(whole["result"], str)
    text = _compact(whole["result"] if is_wrapped else whole)
    if not (parts := parse_gjson(path)):
        return text
    try:
        parse_json(text)
    except ValueError:
        literal = parse_text(text)
        if isinstance(literal, str) and not is_wrapped:
            raise NoMatchError("the text is not JSON", "Check it with 'contains' or 'matches' instead.") from None
        text = _compact(whole if isinstance(literal, str) else literal)
    return grab(text, parts)


def _parsed_container(text: str) -> Json:
    try:
        return parse_json(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text
