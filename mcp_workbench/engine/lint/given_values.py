"""Values that are given to a file and miss their mark: under a name that nothing uses, or as text where none fits."""

import re
from collections.abc import Iterable, Iterator, Sequence

from mcp_workbench.collection.model import Assign, Collection, Include, Step, own_steps
from mcp_workbench.collection.templates import NAME_PATTERN
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.core.text import nearest, suggest
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.uses import all_uses, cel_uses, template_uses, uses_of_tests
from mcp_workbench.yamlio.source import Origin

_WHOLE_TEMPLATE = re.compile(rf"\{{\{{\s*({NAME_PATTERN})([^{{}}\s]*)\s*\}}\}}")
_BOOLEAN_OR_NUMBER = re.compile(r"true|false|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_PARAM_KINDS = {"boolean": "a boolean", "integer": "a number", "number": "a number"}


def _own_steps(collection: Collection) -> list[Step]:
    return [step for top in collection.top_steps for step in own_steps(top)]


def _declarations(collection: Collection) -> dict[str, Origin]:
    at = collection.origin
    places = {name: test.origin.child("vars", name) for test in collection.tests for name in test.vars}
    places |= {param.name: at.child("params", index) for index, param in enumerate(collection.params)}
    for key, variables in collection.environments.items():
        places |= {name: collection.origin_of("environments", key, name) for name in variables}
    return places | {name: collection.origin_of("vars", name) for name in collection.vars}


def _known_names(collection: Collection) -> dict[str, Origin]:
    """Each variable that the file itself declares or uses, and where."""
    uses = [use for step in _own_steps(collection) for use in all_uses(step)] + [*uses_of_tests(collection)]
    uses += [use for file in collection.lineage() for use in template_uses(file.origin, [])]
    if (retry := collection.defaults.retry) and retry.until:
        uses += cel_uses(retry.until, collection.origin.child("defaults", "retry", "until"), [])
    returned = {collection.returns: collection.origin.child("return")} if collection.returns else {}
    used = {use.name: use.at for use in reversed(uses) if use.kind == "variable" and not use.name.startswith("$")}
    return returned | used | _declarations(collection)


def unused_in_with(step: Step) -> Iterator[Problem]:
    """The included file would run with its default, and pass."""
    include = step.action
    if isinstance(include, Include) and include.collection and include.variables:
        known = _known_names(include.collection)
        for name in (name for name in include.variables if name not in known):
            hint = suggest(name, sorted(known.keys() - include.variables.keys()), "It takes") or "Remove it."
            message = f"{include.target} has no variable '{name}', so this value is not used"
            yield step.origin.child("with", name).warning(WarningCode.UNUSED_VARIABLE, message, hint, key=True)


def unused_inputs(given: Iterable[str], collections: Sequence[Collection]) -> Iterator[Problem]:
    """For `-e`. One command line may serve many suites, so only a name that seems to be meant for these is told."""
    if not (names := set(given)):
        return
    known = {name: at for collection in reversed(collections) for name, at in _known_names(collection).items()}
    if not (strangers := sorted(names - known.keys())):
        return
    included = (file for collection in collections for file in collection.included())
    inner = {name: at for file in included for name, at in _declarations(file).items()}
    for name in strangers:
        message = f"the variable '{name}' was given, but nothing uses it"
        if name in inner:
            hint = f'An included file sees only what is passed to it. Add with: {{{name}: "{{{{{name}}}}}"}}.'
            yield inner[name].warning(WarningCode.UNUSED_VARIABLE, message, hint, key=True)
        elif meant := nearest(name, sorted(known.keys() - names)):
            yield known[meant].warning(WarningCode.UNUSED_VARIABLE, message, f"Did you mean '{meant}'?", key=True)


def text_comparisons(collection: Collection, given: JsonObject, environment: str | None) -> Iterator[Problem]:
    """Text never equals a boolean or a number, so such a condition or check comes out the same whatever is given."""
    written = collection.vars | collection.environments.get(environment or "", {})
    texts: dict[str, str | None] = {}  # The variables that hold text, and what the file has in their place.
    for name, value in given.items():
        if isinstance(value, str):
            texts[name] = _kind_declared(collection, written, name) if _BOOLEAN_OR_NUMBER.fullmatch(value) else None
    texts |= _texts_among({name: value for name, value in written.items() if name not in given}, texts)
    yield from _comparisons_in(collection, texts, environment)


def _kind_declared(collection: Collection, written: JsonObject, name: str) -> str | None:
    if name in written:
        return _kind_of(written[name])
    param = next((param for param in collection.params if param.name == name), None)
    return (_PARAM_KINDS.get(param.type) or _kind_of(param.default)) if param else None


def _kind_of(value: Json) -> str | None:
    return "a boolean" if isinstance(value, bool) else "a number" if isinstance(value, int | float) else None


def _texts_among(variables: JsonObject, texts: dict[str, str | None]) -> dict[str, str | None]:
    """A variable that is one template has the type of what that names."""
    found: dict[str, str | None] = {}
    for name, value in variables.items():
        if isinstance(value, str):
            whole = _WHOLE_TEMPLATE.fullmatch(value)
            if not whole or whole[1] == "env":
                found[name] = None
            elif not whole[2] and whole[1] in (known := texts | found):
                found[name] = known[whole[1]]
    return found


def _comparisons_in(collection: Collection, texts: dict[str, str | None], environment: str | None) -> Iterator[Problem]:
    steps = _own_steps(collection)
    changing = {name for step in steps for name in step.assigned_names} | {"item"}
    changing = changing.union(*(test.vars for test in collection.tests))
    texts = {name: kind for name, kind in texts.items() if name not in changing}
    conditions = [(test.origin.child("when"), test.when) for test in collection.tests if test.when]
    for at, expression in (*conditions, *(found for step in steps for found in _expressions(step))):
        for name, other in cel.equalities(expression):
            if (name in texts or name.startswith("env.")) and (kind := _kind_against(name, other, texts)):
                yield _compared(at, name, kind)
    for step in steps:
        for check in step.expect if texts else ():
            operand = check.operators.get("equals") if check.negated and check.path not in (None, "text") else None
            whole = _WHOLE_TEMPLATE.fullmatch(operand) if isinstance(operand, str) else None
            if whole and not whole[2] and (kind := texts.get(whole[1])):
                yield _compared(check.origin.child("equals"), whole[1], kind)
        if isinstance(include := step.action, Include) and (file := include.collection):
            written = file.vars | file.environments.get(environment or "", {})
            passed = _texts_among(include.variables, texts)
            passed |= _texts_among({key: item for key, item in written.items() if key not in include.variables}, passed)
            yield from _comparisons_in(file, passed, environment)


def _kind_against(name: str, other: str, texts: dict[str, str | None]) -> str | None:
    """What the other side of a comparison is: by its spelling, or else by what the file meant `name` to be."""
    if _BOOLEAN_OR_NUMBER.fullmatch(other):
        return "a boolean" if other in ("true", "false") else "a number"
    return None if other in texts or other == "text" or other.startswith("env.") else texts.get(name)


def _expressions(step: Step) -> Iterator[tuple[Origin, str]]:
    if step.when:
        yield step.origin.child("when"), step.when
    if step.retry and step.retry.until:
        yield step.origin.child("retry", "until"), step.retry.until
    if isinstance(step.action, Assign):
        yield from ((step.origin.child("set", name), text) for name, text in step.action.expressions.items())
    for check in step.expect:
        if "rule" in check.operators:
            yield check.origin.child("rule"), check.operators["rule"]


def _compared(at: Origin, name: str, kind: str) -> Problem:
    conversion = f'{name} == "true"' if kind == "a boolean" else f"double({name})"
    hint = f"In CEL, write {conversion}."
    if not name.startswith("env."):
        hint = f"Give it a type: -e {name}:=JSON, or no quotes in YAML. Or in CEL, write {conversion}."
    return at.warning(WarningCode.TEXT_COMPARED, f"'{name}' is text, which never equals {kind}", hint)
