"""Holding a collection's steps against what its servers list. No tool is called."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.precheck import missing_arguments, misspelt, unknown_tool
from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.model import ONLY_REQUIRED, Collection, PromptGet, Step, ToolCall
from mcp_workbench.collection.templates import has_template, texts_in
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object
from mcp_workbench.core.text import suggest
from mcp_workbench.core.wording import worded
from mcp_workbench.engine.expressions.optional_arguments import without_omitted
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.schema.coercion import coerce
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError


def steps_by_server(
    steps: Sequence[Step], default: str, actions: tuple[type, ...] = (ToolCall, PromptGet)
) -> Iterator[tuple[str, Step]]:
    for step in steps:
        if isinstance(step.action, actions):
            yield step.server or default, step
        yield from steps_by_server([child for _, child in step.children()], step.server or default, actions)


def lint_against(collection: Collection, default: str, catalogs: Mapping[str, Catalog], scope: Scope) -> list[Problem]:
    problems: list[Problem] = []
    # Values are known beforehand only in the file itself, and only for variables that no step sets again.
    own = {step for address, step in collection.walk() if "include" not in address}
    for key, step in steps_by_server(collection.steps_meant_to_work, default):
        if key in catalogs and not may_be_wrong_on_purpose(step):
            is_own = step in own
            as_sent = _as_sent(step, collection, scope) if is_own else step
            problems += step_problems(as_sent, catalogs[key], scope if is_own else None)
    return without_allowed(problems, collection)


def _as_sent(step: Step, collection: Collection, scope: Scope) -> Step:
    assert isinstance(step.action, ToolCall | PromptGet)
    return replace(step, action=replace(step.action, args=without_omitted(step.action.args, collection, scope)))


def step_problems(step: Step, catalog: Catalog, scope: Scope | None) -> Iterator[Problem]:
    if has_template(step.target):
        return
    if isinstance(step.action, ToolCall):
        yield from _tool_problems(step, step.action, dict(catalog.named("tools")), scope)
    elif isinstance(step.action, PromptGet):
        yield from _prompt_problems(step, step.action, dict(catalog.named("prompts")))


def may_be_wrong_on_purpose(step: Step) -> bool:
    """A precheck that is off for the whole file says nothing about one step."""
    if step.precheck:
        return False
    return (
        step.expects_error
        or step.expects_refusal
        or step.allow_error == "any"
        or "precheck" in as_object(step.origin.value)
    )


def _tool_problems(step: Step, call: ToolCall, tools: dict[str, JsonObject], scope: Scope | None) -> Iterator[Problem]:
    if call.target not in tools:
        error = unknown_tool(call.target, tools)
        yield step.origin.child("tool").problem(error.message, error.hint)
        return
    tool, at = tools[call.target], step.origin.child("args")
    unknown = [path for path, text in texts_in(call.args) if not _can_fill(text, scope)]
    if () in unknown:
        return
    schema = tool.get("inputSchema", True)
    arguments = coerce(fill_known(call.args, scope), schema)
    try:
        violations = SchemaValidator(schema).violations(arguments)
    except UnusableSchemaError as error:
        yield at.warning(
            WarningCode.NOT_CHECKED, f"the arguments cannot be checked: {error.message}", "Mend the tool's inputSchema."
        )
        return
    is_sent = step.precheck == ONLY_REQUIRED and not missing_arguments(tool, arguments)
    for violation in () if is_sent and step.expects_error else violations:
        if not _is_under(violation.path, unknown) or violation.is_about_key:
            inspect = worded(f"'workbench inspect {step.origin.source.name}'", agent="inspect_target")
            hint = violation.hint or f"{inspect} shows what it takes."
            message = f"for '{call.target}', {violation.describe('args')}"
            place = at.child(*violation.path)
            yield (
                place.warning(WarningCode.INVALID_ARGUMENT, message, hint) if is_sent else place.problem(message, hint)
            )
    if not violations:
        for name, meant in misspelt(tool, arguments):
            message = f"'{call.target}' has no parameter '{name}'"
            yield at.child(name).warning(WarningCode.UNKNOWN_ARGUMENT, message, f"Did you mean '{meant}'?", key=True)


def _is_under(path: KeyPath, places: list[KeyPath]) -> bool:
    return any(path[: len(place)] == place for place in places)


def _can_fill(text: str, scope: Scope | None) -> bool:
    try:
        return not has_template(text) or (scope is not None and scope.fill([text]) is not None)
    except WorkbenchError:
        return False


def fill_known(value: Json, scope: Scope | None) -> Json:
    """With the templates filled that can be before a run, and the rest as written."""
    if isinstance(value, dict):
        return {key: fill_known(item, scope) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_known(item, scope) for item in value]
    return scope.fill(value) if scope and isinstance(value, str) and _can_fill(value, scope) else value


def _prompt_problems(step: Step, get: PromptGet, prompts: dict[str, JsonObject]) -> Iterator[Problem]:
    if get.target not in prompts:
        yield step.origin.child("prompt").problem(
            f"the server has no prompt '{get.target}'", suggest(get.target, prompts, "Its prompts")
        )
    elif isinstance(get.args, dict):
        declared = {
            str(as_object(item).get("name")): as_object(item) for item in as_list(prompts[get.target].get("arguments"))
        }
        at = step.origin.child("args")
        for name in (name for name, item in declared.items() if item.get("required") and name not in get.args):
            yield at.problem(f"the prompt '{get.target}' requires the argument '{name}'", "Add it to 'args'.")
        for name in get.args.keys() - declared.keys():
            message = f"the prompt '{get.target}' has no argument '{name}'"
            yield at.child(name).warning(WarningCode.UNKNOWN_ARGUMENT, message, suggest(name, declared), key=True)
