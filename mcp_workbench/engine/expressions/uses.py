"""Which variables, steps and environment variables the parts of a step use. Nothing is evaluated."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcp_workbench.collection.model import Assign, Block, Check, Collection, FromStep, Include, Parallel, Step
from mcp_workbench.collection.templates import Reference, parse_template, texts_in
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.paths import parse_path
from mcp_workbench.yamlio.source import Origin

_TEMPLATED_KEYS = (
    "tool",
    "resource",
    "prompt",
    "request",
    "exec",
    "write",
    "text",
    "base64",
    "args",
    "params",
    "with",
    "answers",
    "headers",
    "meta",
    "complete",
    "argument",
    "subscribe",
    "unsubscribe",
    "notification",
    "no_notification",
)


class Use(NamedTuple):
    kind: Literal["variable", "step", "env"]
    name: str
    at: Origin
    keys: KeyPath = ()
    in_cel: bool = False


def template_uses(at: Origin, problems: list[Problem]) -> Iterator[Use]:
    for path, text in texts_in(at.value):
        place = at.child(*path)
        try:
            references = [part for part in parse_template(text) if isinstance(part, Reference)]
        except WorkbenchError as error:
            problems.append(place.problem(error.message, error.hint))
            continue
        for name, keys, _ in (part for part in references if not part.may_be_unset or len(part.keys) != 1):
            if name == "env" and len(keys) != 1:
                problems.append(place.problem("'env' must be followed by one name", "Write {{env.NAME}}."))
            elif name in ("env", "steps"):
                yield from (Use("env" if name == "env" else "step", str(key), place, keys[1:]) for key in keys[:1])
            else:
                yield Use("variable", name, place)


def cel_uses(expression: str, at: Origin, problems: list[Problem]) -> Iterator[Use]:
    try:
        names = cel.free_names(expression)
    except WorkbenchError as error:
        problems.append(at.problem(error.message, error.hint))
        return
    for name, member in cel.mentions(expression):
        if name == "steps" and member:
            yield Use("step", member, at, in_cel=True)
        elif name in names and name not in ("steps", "env"):  # A rule may well test whether `env` has a name.
            yield Use("variable", name, at, in_cel=True)


def path_uses(path: str, at: Origin, problems: list[Problem]) -> Iterator[Use]:
    try:
        parsed = parse_path(path)
    except WorkbenchError as error:
        problems.append(at.problem(error.message, error.hint))
        return
    if parsed.root == "steps" and parsed.keys:
        yield Use("step", str(parsed.keys[0]), at, parsed.keys[1:])


def _has_braces(value: Json) -> bool:
    return "{{" in value if isinstance(value, str) else any(texts_in(value))


def action_uses(step: Step, problems: list[Problem]) -> Iterator[Use]:
    """What the step needs in order to act, apart from `loop`, `when` and `set`."""
    written = step.origin.value if isinstance(step.origin.value, dict) else {}
    for key in filter(written.__contains__, _TEMPLATED_KEYS):
        if _has_braces(written[key]):
            yield from template_uses(step.origin.child(key), problems)
    if isinstance(step.action, FromStep):
        yield Use("step", step.action.target, step.origin.child("from"))


def check_uses(check: Check, problems: list[Problem], *, on_item: bool = False) -> Iterator[Use]:
    if check.path:
        yield from path_uses(check.path, check.origin.child("path"), problems)
    if isinstance(check.within, str):
        yield from template_uses(check.origin.child("within"), problems)
    for name, operand in check.operators.items():
        if name != "rule" and isinstance(operand, str) and "{{" not in operand:
            continue
        at = check.origin.child(name)
        if name in check.for_items:
            for inner in check.for_items[name]:
                yield from check_uses(inner, problems, on_item=True)
        elif name == "rule":
            has_value = on_item or check.path
            yield from (use for use in cel_uses(operand, at, problems) if use.name != "value" or not has_value)
        else:
            yield from template_uses(at._replace(value=operand) if at.span is None else at, problems)


def judging_uses(step: Step, problems: list[Problem]) -> Iterator[Use]:
    """What the step needs once it has its answer."""
    for check in step.expect:
        yield from check_uses(check, problems)
    for name, path in step.capture.items():
        yield from path_uses(path, step.origin.child("capture", name, "path"), problems)
    for name in step.capture_patterns:
        yield from template_uses(step.origin.child("capture", name, "regex"), problems)
    if step.select:
        yield from path_uses(step.select, step.origin.child("select"), problems)
    if step.gjson:
        yield from template_uses(step.origin.child("gjson"), problems)
    if step.retry and step.retry.until:
        yield from cel_uses(step.retry.until, step.origin.child("retry", "until"), problems)


def needs_of_checks(step: Step) -> Iterator[tuple[str, str]]:
    return ((use.kind, use.name) for use in judging_uses(step, []) if use.kind != "env")


def all_uses(step: Step) -> Iterator[Use]:
    yield from action_uses(step, [])
    yield from judging_uses(step, [])
    if step.loop is not None:
        yield from template_uses(step.origin.child("loop"), [])
    expressions = [step.when, *(step.action.expressions.values() if isinstance(step.action, Assign) else ())]
    for expression in filter(None, expressions):
        yield from cel_uses(expression, step.origin, [])


def uses_of_tests(collection: Collection) -> Iterator[Use]:
    """Those in the tests' own keys, not in their steps."""
    for test in collection.tests:
        for key in filter(test.origin.value.__contains__, ("name", "loop", "vars")):
            yield from template_uses(test.origin.child(key), [])
        if test.when:
            yield from cel_uses(test.when, test.origin.child("when"), [])


def with_prerequisites(collection: Collection, wanted: set[KeyPath]) -> set[KeyPath]:
    """The addresses, and those of the earlier steps whose values they need."""
    holders = {address[:2] if address[0] == "tests" else address[:1] for address in wanted}
    # Nothing passes from one test to another, and fixtures run anyway.
    return set(wanted).union(*(_prerequisites_in(collection, wanted, holder) for holder in holders))


def _prerequisites_in(collection: Collection, wanted: set[KeyPath], holder: KeyPath) -> set[KeyPath]:
    chosen = set(wanted)
    needed: set[tuple[str, str]] = set()
    for address, step in reversed(list(collection.walk())):
        if "include" in address or address[: len(holder)] != holder:
            continue
        gives = {("step", step.id or ""), *(("variable", name) for name in step.assigned_names)}
        if gives & needed:
            chosen.add(address)
            needed -= gives
        holds_chosen = isinstance(step.action, Block | Parallel | Include) and any(
            other[: len(address)] == address for other in chosen
        )
        if holds_chosen or any(address[:size] in chosen for size in range(len(address) + 1)):
            needed |= {(use.kind, use.name) for use in all_uses(step)}
    return chosen
