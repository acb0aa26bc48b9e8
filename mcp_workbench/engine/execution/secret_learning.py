"""Finding a run's secrets where no capture does: in steps that are left out, and in answers that are thrown away."""

import contextlib

from mcp_workbench.collection.model import Assign, Collection, FromStep, Step, own_steps
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, leaves
from mcp_workbench.core.secrets import MASK, Masker, possible_secrets
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.assertions.captures import captured
from mcp_workbench.engine.assertions.narrowing import narrowed
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.scope import Absent, Scope


def calls_nothing(step: Step) -> bool:
    """Whether it sets variables from what the run already has."""
    return isinstance(step.action, Assign | FromStep) and bool(step.assigned_names)


class LeftOutSteps:
    """What the `set` and `from` steps that did not run would have set. They call nothing, so it can be worked out."""

    def __init__(self) -> None:
        self._variables: JsonObject = {}

    def secrets_of(self, step: Step, scope: Scope, secret_names: set[str]) -> list[Json]:
        if not calls_nothing(step):
            return []
        scope = scope.fork()
        scope.reveal_failures()
        scope.variables |= {
            name: value for name, value in self._variables.items() if isinstance(scope.variables.get(name), Absent)
        }
        secrets: list[Json] = []
        for name in step.assigned_names:
            looked_at: list[Json] = []
            try:
                scope.variables[name] = self._variables[name] = value = _value(step, name, scope, looked_at)
            except WorkbenchError:
                value = []
            if name in secret_names:
                secrets += list(possible_secrets(looked_at)) if value == [] else [value]
        return secrets


class SecretsFromSetUp:
    """The secrets that tests take from the answers of the set-up, which every other test shows too."""

    def __init__(self, collection: Collection, secret_names: set[str]) -> None:
        self._secret_names = secret_names
        tests = collection.tests if secret_names else ()
        chains = ([step for top in test.steps for step in own_steps(top) if calls_nothing(step)] for test in tests)
        self._chains = {
            repr([(step.action, step.capture) for step in chain]): chain
            for chain in chains
            if any(secret_names.intersection(step.assigned_names) for step in chain)
        }

    def secrets(self, after_set_up: Scope) -> list[Json]:
        found: list[Json] = []
        for chain in self._chains.values():
            scope = after_set_up.fork()
            scope.reveal_failures()
            scope.previous = None
            for step in chain:
                for name in step.assigned_names:
                    with contextlib.suppress(WorkbenchError):  # It needs the test's own steps.
                        scope.variables[name] = value = _value(step, name, scope, [])
                        found += [value] if name in self._secret_names else []
        return found


def _value(step: Step, name: str, scope: Scope, looked_at: list[Json]) -> Json:
    """If it cannot be had, any word in what was `looked_at` may be the secret."""
    if isinstance(step.action, Assign) and name in step.action.expressions:
        variables = scope.cel_variables(step.action.expressions[name], None)
        looked_at.append(variables | {"env": None})
        return cel.evaluate(step.action.expressions[name], variables)
    if not isinstance(step.action, FromStep):
        return []
    values = scope.step_values(step.action.target)
    looked_at.append(values["output"])
    return captured(step, name, scope, narrowed(step, Answer(values), scope)[0].values)


def secrets_of_earlier(earlier: list[Json], last: Json, masker: Masker) -> list[str]:
    """A login that is tried again gets a new token. Only the last is captured, but `--trace` shows them all.

    So whatever stands in an earlier output, where the last has a secret, is one too. `last` is None if none came.
    """
    if last is None:
        return list(possible_secrets(earlier))
    places = {path: leaf for path, leaf in leaves(last) if masker.would_change([leaf])}
    found: list[str] = []
    for output in earlier if places else ():
        own = dict(leaves(output))
        for path, leaf in places.items():
            shown = masker.text(str(leaf))
            if shown == MASK and type(own.get(path)) is type(leaf):
                found.append(str(own[path]))
            else:  # An answer of another shape may hold its secret anywhere.
                found += (word for word in possible_secrets(own.get(path, output)) if word not in shown)
    return found
