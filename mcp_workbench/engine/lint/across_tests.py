"""What can be wrong between a file's tests, and what to say of a name that another test holds."""

from collections.abc import Iterator, Sequence

from mcp_workbench.collection.model import Collection, Isolation, Step, Test, ToolCall, own_steps
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.engine.execution.case_scopes import made_from
from mcp_workbench.engine.expressions.uses import template_uses
from mcp_workbench.engine.lint.against_lists import steps_by_server
from mcp_workbench.servers.saved import DEMO


def suite_problems(collection: Collection) -> Iterator[Problem]:
    first: dict[str, Test] = {}
    for test in collection.tests:
        other = first.setdefault(test.name, test)
        if other is not test and not (has_template(test.name) and (test.loop is not None or test.vars)):
            hint = f"The test on line {other.origin.line} has it too. Reports go by the name, so change one."
            yield test.origin.child("name").problem(f"duplicate test name '{test.name}'", hint)
        yield from _known_too_late(test, collection)
    if collection.tests and collection.isolation is Isolation.TEST:
        yield from _unseen_set_up(collection)
    if collection.tests and collection.returns:
        message = "a file of tests returns nothing: no capture outlasts its test"
        yield collection.origin.child("return").problem(message, "Remove 'return', or write the file with 'steps'.")


def _unseen_set_up(collection: Collection) -> Iterator[Problem]:
    default = next(iter(collection.servers), "")
    for key, step in steps_by_server(collection.fixtures.get("before_all", []), default, (ToolCall,)):
        settings = collection.servers[key].settings if key in collection.servers else None
        is_command_line = isinstance(settings, str) and " " in settings.strip() and not has_template(settings)
        if settings == DEMO or is_command_line or "command" in as_object(settings):
            message = "each test starts its own server, which will not have what before_all does on another"
            hint = "Move the step to 'before_each', or use 'isolation: file'."
            yield step.origin.warning(WarningCode.UNSEEN_SET_UP, message, hint)
            return


def _known_too_late(test: Test, collection: Collection) -> Iterator[Problem]:
    """Tests are listed, selected and dealt to shards before anything runs."""
    set_up = [inner for step in collection.fixtures.get("before_all", ()) for inner in own_steps(step)]
    captured = {name for step in set_up for name in step.assigned_names}
    captured |= made_from(captured, test.vars)
    for key in ("name", "loop") if test.loop is not None else ("name",):
        for use in template_uses(test.origin.child(key), []):
            if use.kind == "step" or (use.kind == "variable" and use.name in captured):
                message = f"a test's '{key}' is filled before any step runs, so it cannot use '{use.name}'"
                hint = "Put the value in 'vars', or put the 'loop' on a step inside the test."
                yield use.at.problem(message, hint)


def _sets(steps: Sequence[Step], name: str, *, is_id: bool = False) -> bool:
    inner = (step for top in steps for step in own_steps(top))
    return any(step.id == name if is_id else name in step.assigned_names for step in inner)


def advice_across_tests(collection: Collection, here: Test | None, name: str, *, is_id: bool) -> str | None:
    """For a variable or a step id that is not known here, because it belongs to a test or to `before_each`."""
    if not collection.tests or (here and _sets(here.steps, name, is_id=is_id)):
        return None
    if here and name in here.vars and not is_id:
        return "A test's variable can use only those before it, and one that needs before_each is set after that."
    outside = "Servers that tests share, and after_all, see only what before_all sets."
    if _sets(collection.fixtures.get("before_each", ()), name, is_id=is_id):
        if here is None:
            return f"before_each sets it for one test at a time. {outside} A server can also have 'isolation: test'."
        return "before_each sets it, but has not run by then: a test's 'name', 'loop' and 'when' come first."
    for test in collection.tests:
        if _sets(test.steps, name, is_id=is_id) or (name in test.vars and not is_id):
            fix = "Set it in this test too, or in before_each." if here else outside
            return f"The test on line {test.origin.line} has it, but nothing passes from one test to another. {fix}"
    return None
