"""`capture`: taking a value out of an answer, by a path and perhaps a regular expression."""

from mcp_workbench.collection.model import Step
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, describe_type
from mcp_workbench.engine.assertions.operators import brief, search
from mcp_workbench.engine.expressions.paths import NoMatchError
from mcp_workbench.engine.expressions.scope import Scope, UnavailableError
from mcp_workbench.engine.results import CheckResult, Status


def captured(step: Step, name: str, scope: Scope, values: JsonObject) -> Json:
    """Raises `NoMatchError` if the answer does not hold it."""
    path = step.capture[name]
    try:
        value = scope.find(path, values)
    except NoMatchError as error:
        raise NoMatchError(f"{path} matches nothing: {error.message}", error.hint) from None
    if name not in step.capture_patterns:
        return value
    if not isinstance(value, str):
        hint = "Point the path at text, or leave it out to search all the text."
        raise NoMatchError(f"'regex' needs text, but {path} is {describe_type(value)}", hint)
    pattern = scope.fill_plain(step.capture_patterns[name], values)
    if (match := search(pattern, value)) is None:
        raise NoMatchError(f"its regex is not found in {path}, which is {brief(value)}")
    # Of alternatives such as (a)|(b), only one takes part.
    found = next((group for group in match.groups() or (match[0],) if group is not None), None)
    if found is None:
        raise NoMatchError("its regex is found, but without its group", "Do not make the group optional.")
    return found


def take_captures(step: Step, scope: Scope, values: JsonObject) -> tuple[JsonObject, list[CheckResult]]:
    """What was found, and an error for each capture that was not."""
    found, missed = {}, []
    for name, path in step.capture.items():
        try:
            found[name] = captured(step, name, scope, values)
        except UnavailableError:
            raise
        except WorkbenchError as error:
            message, line = f"cannot capture '{name}': {error.message}", step.origin.child("capture", name).line
            missed.append(
                CheckResult("capture", Status.ERROR, message, path, has_actual=False, hint=error.hint, line=line)
            )
    return found, missed
