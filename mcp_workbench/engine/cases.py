"""A file's tests as they will run: one for each item of a loop, with names filled, selected and in order."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from mcp_workbench.collection.model import FIXTURES, Collection, Step, Test
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_text
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.expressions.scope import Scope, UnknownNameError
from mcp_workbench.engine.options import Inputs, RunOptions, TestOptions
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope

FIXTURES_ALONE = "set-up and tear-down"

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    """One test to run. A `Test` with a loop gives one for each item."""

    test: Test
    address: KeyPath
    name: str
    """Filled, masked, and unique in its file."""
    turn: int | None = None
    """Which item of the loop it is for."""
    item: Json = None
    problem: Problem | None = None
    """Why its loop or its name could not be filled."""
    lacks_a_value: bool = False
    """The problem is only a variable that is not set, which a run may yet be given."""

    def spoilt(self, key: str, error: WorkbenchError) -> "Case":
        if self.test.skip:
            return self
        problem = self.test.origin.child(key).problem(error.message, error.hint)
        return replace(self, problem=problem, lacks_a_value=isinstance(error, UnknownNameError))


def all_cases(collection: Collection, inputs: Inputs) -> list[Case]:
    """In file order. Nothing is started, and nothing is raised."""
    masker = Masker()
    scope = Scope(collection.folder, inputs.environ, lambda: "{{$tmp}}")
    if any(test.loop is not None or has_template(test.name) for test in collection.tests):
        # A variable that cannot be filled is the run's to report, and matters here only if a name needs it.
        with TemporaryFolder() as temporary, contextlib.suppress(WorkbenchError):
            opening_scope(collection, inputs, masker, temporary)
        with contextlib.suppress(WorkbenchError):
            scope.start(collection, inputs.environment, inputs.variables)
    cases: list[Case] = []
    seen: Counter[str] = Counter()
    for index, test in enumerate(collection.tests):
        for case in _cases_of(Case(test, ("tests", index), test.name), scope, inputs, masker):
            name = case.name
            while seen[name]:
                seen[case.name] += 1
                name = f"{case.name} ({seen[case.name]})"
            seen[name] += 1
            cases.append(replace(case, name=name))
    return cases


def _cases_of(case: Case, scope: Scope, inputs: Inputs, masker: Masker) -> Iterator[Case]:
    test = case.test
    try:
        items = [] if test.loop is None else scope.loop_items(test.loop)
    except WorkbenchError as error:
        yield case.spoilt("loop", error)
        return
    for turn in [replace(case, turn=index, item=item) for index, item in enumerate(items)] or [case]:
        try:
            yield replace(turn, name=_name(turn, scope, inputs, masker))
        except WorkbenchError as error:
            is_empty_loop = test.loop is not None and not items
            yield turn if is_empty_loop else turn.spoilt("name", error)


def _name(case: Case, scope: Scope, inputs: Inputs, masker: Masker) -> str:
    test = case.test
    if not has_template(test.name):
        return test.name if case.turn is None else f"{test.name} [{one_line(as_text(masker.value(case.item)), 40)}]"
    own = scope.fork()
    if case.turn is not None:
        own.variables["item"] = case.item
    for name, value in test.vars.items():
        with contextlib.suppress(WorkbenchError):  # It may wait for the set-up.
            own.variables[name] = inputs.variables[name] if name in inputs.variables else own.fill_plain(value)
    return " ".join(masker.text(as_text(own.fill_plain(test.name))).split()) or test.name


def chosen_cases(collection: Collection, options: RunOptions) -> list[Case]:
    """Those that the options select, in the order in which they start."""
    selection = options.selection
    cases = [
        case
        for case in all_cases(collection, options.inputs)
        if selection.takes(collection, case.address, case.test, case.name)
    ]
    if not cases and collection.tests and any(address[0] in FIXTURES for address in selection.addresses or ()):
        return [Case(Test(FIXTURES_ALONE, [], origin=collection.origin), (), FIXTURES_ALONE)]
    return shuffled(cases, options.tests, lambda case: f"{collection.name}/{case.name}")


def shuffled(items: list[Item], options: TestOptions, name: Callable[[Item], str]) -> list[Item]:
    """By names alone, so that a seed gives the same order on any machine, and to any selection of the items."""
    if options.shuffle is None:
        return items[::-1] if options.reverse else items
    import hashlib

    seed = f"{options.shuffle}/{options.repetition}/"
    return sorted(items, key=lambda item: hashlib.sha256((seed + name(item)).encode(errors="replace")).digest())


def chosen_steps(collection: Collection, options: RunOptions) -> set[Step] | None:
    """The steps that the options select, fixtures included. None when that is every step."""
    if options.selection.is_everything:
        return None
    return options.selection.choose(collection, {case.test for case in chosen_cases(collection, options)})
