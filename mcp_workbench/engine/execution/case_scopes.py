"""The variables that one test starts with."""

from collections.abc import Iterable, Set

from mcp_workbench.collection.model import Collection, Test, own_steps
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.expressions.uses import template_uses
from mcp_workbench.engine.options import Inputs
from mcp_workbench.engine.variables import TemporaryFolder
from mcp_workbench.yamlio.source import Origin


def made_from(names: Set[str], variables: JsonObject, step_ids: Set[str] = frozenset()) -> set[str]:
    """The variables whose templates use one of the names or steps, directly or through each other."""
    uses = {name: list(template_uses(Origin.unwritten(value), [])) for name, value in variables.items()}
    found: set[str] = set()
    while more := {
        name
        for name in uses.keys() - found
        for use in uses[name]
        if (use.kind == "step" and use.name in step_ids)
        or (use.kind == "variable" and (use.name in names or use.name in found))
    }:
        found |= more
    return found


def waiting_for_set_up(test: Test, collection: Collection) -> set[str]:
    """The test's variables that need something from `before_each`. The others are set first, for it to use."""
    steps = [inner for step in collection.fixtures.get("before_each", ()) for inner in own_steps(step)]
    captured = {name for step in steps for name in step.assigned_names}
    return made_from(captured, test.vars, {step.id for step in steps if step.id}) if steps else set()


def names_set_by(tests: Iterable[Test]) -> set[str]:
    names = set()
    for test in tests:
        names |= {name for step in test.steps for inner in own_steps(step) for name in inner.assigned_names}
        names |= {*test.vars, *(["item"] if test.loop is not None else [])}
    return names


def in_own_folder(
    collection: Collection, inputs: Inputs, opening: Scope, shared: Scope, temporary: TemporaryFolder
) -> Scope:
    """`shared` with another `{{$tmp}}`, and the file's variables that are made from it filled again."""
    written = {**collection.vars, **collection.environments.get(inputs.environment or "", {})}
    stale = made_from({"$tmp"}, written)
    kept = {name: value for name, value in opening.variables.items() if name not in stale}
    scope = Scope(collection.folder, inputs.environ, temporary.path)
    scope.start(collection, inputs.environment, kept | inputs.variables)
    scope.absorb(shared, opening)
    scope.previous = shared.previous
    return scope
