"""The steps of a collection that its servers, as they are now, break."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.model import Check, Collection, PromptGet, ResourceRead, Step, ToolCall, own_steps
from mcp_workbench.contract.diff.changes import Change
from mcp_workbench.contract.diff.limits import Place, Wildcard
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_list, as_object
from mcp_workbench.core.text import suggest
from mcp_workbench.engine.analysis import all_uses, may_be_wrong_on_purpose, parse_path, step_problems, steps_by_server
from mcp_workbench.engine.variables import Scope
from mcp_workbench.schema.references import branches
from mcp_workbench.yamlio.source import Origin

_KINDS = {ToolCall: "tools", PromptGet: "prompts", ResourceRead: "resources"}


def broken_steps(
    collection: Collection,
    catalogs: Mapping[str, Catalog],
    scope: Scope,
    since_lock: Mapping[str, Sequence[Change]],
) -> list[Change]:
    """The default server comes first in `catalogs`. Where there is a lock, it shows what else a step relied on."""
    found = []
    own = {step for address, step in collection.walk() if "include" not in address}
    # Tests may give their steps the same ids, and none sees another's.
    within = {test: {step for top in test.steps for step in own_steps(top)} for test in collection.tests}
    readers = {step: inside for inside in within.values() for step in inside}
    default = next(iter(collection.servers), next(iter(catalogs)))
    for key, step in steps_by_server(collection.steps_meant_to_work, default, tuple(_KINDS)):
        kind = _KINDS[type(step.action)]
        if key not in catalogs or kind in catalogs[key].incomplete or may_be_wrong_on_purpose(step):
            continue
        stated = step_problems(step, catalogs[key], scope if step in own else None)
        problems = [problem for problem in stated if problem.severity == "error"]
        if key in since_lock:
            changes = [change for change in since_lock[key] if (change.kind, change.name) == (kind, step.target)]
            problems = _with_renames(problems, changes, step)
            more = list(_relied_on(step, changes, readers.get(step, own) if step in own else {step}))
        else:
            more = list(_unknown_arguments(step, catalogs[key]))
        taken = {problem.position.line for problem in problems if problem.position}
        problems += [problem for problem in more if not (problem.position and problem.position.line in taken)]
        about = Change("breaking", "", kind, step.target, server=key if len(catalogs) > 1 else None)
        found += [replace(about, message=one.message, hint=one.hint, step=one.position) for one in problems]
    return sorted(dict.fromkeys(found), key=lambda change: (change.step.file, change.step.line) if change.step else ())


def _with_renames(problems: list[Problem], changes: Sequence[Change], step: Step) -> list[Problem]:
    """The lock knows better than the spelling of names what became of an item."""
    for change in changes:
        if change.topic == "removal" and not change.part:
            at = step.origin.child(step.action.kind)
            return [at.problem(f"the {step.action.kind} '{step.target}' was {change.message}")]
    return problems


def _relied_on(step: Step, changes: Sequence[Change], readers: set[Step]) -> Iterator[Problem]:
    """What no schema rejects, but would no longer do what the step means."""
    arguments = step.action.args if isinstance(step.action, ToolCall | PromptGet) else None
    at = step.origin.child("args")
    for change in (change for change in changes if change.severity == "breaking" and change.place):
        told = f"for '{step.target}', {change.path}"
        if change.part == "args" and change.topic == "removal":
            for path, _ in _found_at(arguments, change.place):
                yield at.child(*path).problem(f"{told} was {change.message}", key=True)
        elif change.part == "args" and change.topic == "default":
            for path, parent in _found_at(arguments, change.place[:-1]):
                if isinstance(parent, dict) and isinstance(change.place[-1], str) and change.place[-1] not in parent:
                    hint = "Pass the old default to keep what the step did."
                    yield at.child(*path).problem(f"{told} is left out, and {change.message}", hint)
        elif change.part == "output" and change.topic == "removal":
            for keys, place in _output_read(step, readers):
                if _starts_with(keys, change.place):
                    yield place.problem(f"{told} was {change.message}")


def _found_at(value: Json, place: Place, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Json]]:
    if not place:
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(as_list(value)):
        if isinstance(place[0], Wildcard) or place[0] == key:
            yield from _found_at(item, place[1:], (*path, key))


def _starts_with(keys: KeyPath, place: Place) -> bool:
    pairs = zip(keys, place, strict=False)
    return len(keys) >= len(place) and all(isinstance(wanted, Wildcard) or wanted == key for key, wanted in pairs)


def _output_read(step: Step, readers: set[Step]) -> Iterator[tuple[KeyPath, Origin]]:
    """The plain paths into the step's output: in its own checks and captures, and in later steps."""
    if paging := step.paginate:  # Other paths see the gathered items.
        paths = [(getattr(paging, key), step.origin.child("paginate", key)) for key in ("items", "cursor", "more")]
    elif step.select or step.gjson:  # They replace the output that other paths see.
        paths = [(step.select, step.origin.child("select"))]
    else:
        paths = [(check.path, check.origin.child("path")) for check in step.expect if _needs_its_path(check)]
        paths += [(path, step.origin.child("capture", name)) for name, path in step.capture.items()]
        for use in (use for reader in (readers if step.id else ()) for use in all_uses(reader)):
            if (use.kind, use.name) == ("step", step.id) and use.keys[:1] == ("output",):
                yield use.keys[1:], use.at
    for text, at in paths:
        with contextlib.suppress(WorkbenchError):
            # A wildcard over a list reads its first item too.
            if text and (path := parse_path(text.replace("[*]", "[0]"))).root in ("$", "output"):
                yield path.keys, at


def _needs_its_path(check: Check) -> bool:
    return bool(check.operators.get("exists", not check.negated) != check.negated)


def _unknown_arguments(step: Step, catalog: Catalog) -> Iterator[Problem]:
    """Without a lock, an argument that an open schema ignores is the only trace of a parameter that has gone."""
    if not isinstance(step.action, ToolCall | PromptGet):
        return
    item = dict(catalog.named(_KINDS[type(step.action)])).get(step.target, {})
    forms = branches(item.get("inputSchema"), item.get("inputSchema"))
    declared = [name for form in forms for name in as_object(form.get("properties"))]
    declared += [str(as_object(argument).get("name")) for argument in as_list(item.get("arguments"))]
    if declared and not any(form.get("additionalProperties") or "patternProperties" in form for form in forms):
        for name in (name for name in as_object(step.action.args) if name not in declared):
            message = f"'{step.target}' has no parameter '{name}'"
            hint = f"{suggest(name, declared, 'It has')} If the step sends it on purpose, set 'precheck: false'."
            yield step.origin.child("args", name).problem(message, hint, key=True)
