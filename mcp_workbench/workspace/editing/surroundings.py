"""What a step can see from its place: the variables with their values, and its own last answer."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import FIXTURES, VALUE_NAMES, Collection, Step
from mcp_workbench.collection.templates import Reference, has_template, parse_template
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, format_path, to_json
from mcp_workbench.core.text import nearest, one_line, plural
from mcp_workbench.engine.rejudging import Judgement, judge_again, step_with, stored_answer
from mcp_workbench.engine.results import Status, StepResult
from mcp_workbench.engine.variables import BUILT_INS, Scope
from mcp_workbench.schema import references as refs
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.schema.parameters import type_label
from mcp_workbench.workspace.editing.cells import Proposal
from mcp_workbench.workspace.workspace import Workspace
from mcp_workbench.yamlio.editor import value_at

_MAX_PATHS = 400
_ITEMS_SHOWN = 3
_MAX_DEPTH = 5


class Variable(NamedTuple):
    """A name that a template can use."""

    name: str
    value: Json
    """`OMITTED` until a run has set it."""
    source: str


class Preview(NamedTuple):
    """What a text with templates comes to, or what is wrong with it."""

    words: str = ""
    is_wrong: bool = False


def summary(value: Json, limit: int = 60) -> str:
    if isinstance(value, dict | list) and len(value) > _ITEMS_SHOWN:
        return plural(len(value), "key" if isinstance(value, dict) else "item")
    return "" if value is OMITTED else one_line(to_json(value[: 8 * limit] if isinstance(value, str) else value), limit)


def _stage(address: KeyPath) -> int:
    """Fixtures and tests in the order in which they run."""
    return FIXTURES.index(address[0]) * 2 if address and address[0] in FIXTURES else 3


def _comes_before(other: KeyPath, address: KeyPath) -> bool:
    """Steps of the same stage are taken to be asked about in file order."""
    if other[0] == "tests":
        return other[:2] == address[:2] or address[0] == "after_each"
    return _stage(other) <= _stage(address) and not (address[0] == "after_all" and other[0] in FIXTURES[1:3])


class Surroundings:
    """The variables and the last result at one place of a document. It is worked out when it is first asked for."""

    def __init__(self, workspace: Workspace, document: Document, address: KeyPath) -> None:
        self._workspace, self._document, self._address = workspace, document, address
        self._results = workspace.results.of(document)
        outcome = self._results.outcomes.get(address)
        self.outcome = outcome if outcome and outcome.result.type != "test" else None
        self._previews: dict[str, Preview] = {}

    @property
    def answered(self) -> StepResult | None:
        outcome = self.outcome
        return outcome.result if outcome and outcome.is_own and outcome.result.reply.received else None

    @cached_property
    def _collection(self) -> Collection:
        return self._document.loaded.collection or Collection("")

    @cached_property
    def _earlier(self) -> list[tuple[KeyPath, Step, StepResult | None]]:
        """Each with its result from the same run and test as this step's, where there is one."""
        own = self.outcome.result if self.outcome else None
        same_run = {
            result.address: result
            for result in (self.outcome.run.steps if self.outcome and own else ())
            if own and result.order <= own.order and result.test in (None, own.test) and result.status != Status.SKIPPED
        }
        found = []
        steps = sorted(self._collection.walk(), key=lambda pair: _stage(pair[0])) if self._address else []
        for address, step in steps:
            if address[: len(self._address)] == self._address:
                break
            if "include" not in address and _comes_before(address, self._address):
                outcome = self._results.outcomes.get(address)
                result = same_run.get(outcome.result.address if outcome else address)
                found.append((address, step, result or (outcome.result if outcome else None)))
        return found

    @cached_property
    def _scope(self) -> Scope:
        collection, inputs = self._collection, self._workspace.options.inputs
        self._workspace.problems_of(self._document)  # This teaches the masker the file's secrets.
        scope = Scope(collection.folder, inputs.environ, lambda: "{{$tmp}}")
        with contextlib.suppress(WorkbenchError):
            scope.start(collection, self._workspace.environment_for(self._document), inputs.variables)
        return scope

    @cached_property
    def variables(self) -> list[Variable]:
        """The nearest first."""
        collection, scope = self._collection, self._scope
        sources = {name: f"env {key}" for key, names in collection.environments.items() for name in names}
        sources |= {param.name: "params" for param in collection.params} | dict.fromkeys(collection.vars, "vars")
        sources |= dict.fromkeys(collection.environments.get(scope.environment or "", ()), f"env {scope.environment}")
        sources |= dict.fromkeys(self._workspace.options.inputs.variables, "-e")
        found = [Variable(name, scope.variables.get(name, OMITTED), sources[name]) for name in reversed(sources)]
        for _, step, result in self._earlier:
            captures = self._captured(step, result)
            if step.id:
                values = stored_answer(result).values if result and result.reply.received else None
                scope.steps |= {step.id: values} if values else {}
                found.append(Variable(f"steps.{step.id}.output", values["output"] if values else OMITTED, step.label))
            found += [Variable(name, captures.get(name, OMITTED), step.label) for name in step.assigned_names]
        self._set(found)
        found += self._of_holders()
        nearest_first = {variable.name: variable for variable in found}
        return [nearest_first[name] for name in dict.fromkeys(variable.name for variable in reversed(found))]

    def _captured(self, step: Step, result: StepResult | None) -> JsonObject:
        """A capture that was added or changed since the step ran is taken from its answer too."""
        captures = (result.captures if result else None) or {}
        if result and result.reply.received and step.capture:
            with contextlib.suppress(WorkbenchError):
                return captures | judge_again(step_with(capture=step.origin.value["capture"]), result).captures
        return captures

    def _set(self, variables: list[Variable]) -> None:
        for name, value, _ in variables:
            self._scope.variables.pop(name, None)
            self._scope.variables |= {} if value is OMITTED or "." in name else {name: value}

    def _filled(self, value: Json) -> Json:
        try:
            return self._scope.fill_plain(value)
        except WorkbenchError:
            return OMITTED

    def _of_holders(self) -> Iterator[Variable]:
        """The `vars` of the test, and the item of each loop around the step."""
        for size in range(2, len(self._address) + 1):
            holder = as_object(value_at(self._document.data, self._address[:size]))
            if "loop" in holder:
                variable = Variable("item", self._item(self._filled(holder["loop"])), "loop")
                self._set([variable])
                yield variable
            for name, value in as_object(holder.get("vars")).items():
                variable = Variable(name, self._filled(value), "the test")
                self._set([variable])
                yield variable

    def _item(self, items: Json) -> Json:
        """That of the turn whose result is shown; before any run, the first."""
        items = as_list(items)
        if self.outcome is None or not items:
            return next(iter(items), OMITTED)
        own = self.outcome.result
        turns = [result is own for result in self.outcome.run.steps if result.address == own.address]
        return items[turns.index(True)] if len(turns) == len(items) else OMITTED

    def proposals(self) -> list[Proposal]:
        masker = self._workspace.masker
        found = []
        for name, value, source in self.variables:
            found.append(Proposal(name, summary(masker.value(value)), source))
            if isinstance(value, dict) and "." not in name:
                inner = list(masker.value(value).items())[:20]
                found += [Proposal(format_path((key,), name), summary(item), source) for key, item in inner]
        found += [Proposal(name, "", "built in") for name in BUILT_INS]
        return found + [Proposal(f"env.{name}", "", "process") for name in sorted(self._scope.environ)]

    def expression_words(self, output_schema: JsonObject | None) -> list[Proposal]:
        """What CEL can name. With a schema, it is about the step's own answer too."""
        found = [item for item in self.proposals() if item.source not in ("built in", "process")]
        own = [] if output_schema is None else self.paths(output_schema)
        return [item._replace(text=re.sub(r"^\$", "output", item.text)) for item in own] + found

    def preview(self, text: str) -> Preview:
        if "{{" in text and text not in self._previews:
            self._previews[text] = self._preview(text)
        return self._previews.get(text, Preview())

    def _preview(self, text: str) -> Preview:
        try:
            references = [part for part in parse_template(text) if isinstance(part, Reference)]
        except WorkbenchError:
            return Preview("not a template; \\{{ is literal", is_wrong=True)
        known = {variable.name for variable in self.variables} | {*BUILT_INS, *VALUE_NAMES}
        for name, keys, written in references:
            if name == "env" and not written.endswith("?") and not (keys and keys[0] in self._scope.environ):
                return Preview(f"{written} is not set", is_wrong=True)
            wanted = f"steps.{keys[0]}.output" if name == "steps" and keys else name
            if name != "env" and wanted not in known and self._document.loaded.collection:
                meant = nearest(wanted, known)
                return Preview(f"unknown; {meant}?" if meant else "unknown", is_wrong=True)
        is_fresh_each_time = any(name in BUILT_INS and name not in ("$dir", "$cwd") for name, _, _ in references)
        value = OMITTED if is_fresh_each_time or not has_template(text) else self._filled(text)
        return Preview("" if value is OMITTED else f"→ {summary(self._workspace.masker.value(value))}")

    def judge(self, expect: Json = (), capture: Json = None) -> Judgement | None:
        """Against the last answer, if there is one. Raises if they are malformed."""
        step = step_with(expect, capture)
        if (answered := self.answered) is None:
            return None
        known = {name: value for name, value, _ in self.variables if value is not OMITTED}
        earlier = {step.id: result for _, step, result in self._earlier if step.id and result}
        return judge_again(step, answered, self._workspace.masker.value(known), earlier, self._collection.folder)

    def value_at(self, path: str | None) -> Json:
        """In the last answer; `OMITTED` if there is none, or the path leads nowhere."""
        with contextlib.suppress(WorkbenchError):
            if judgement := self.judge(capture={"value": path or "$"}):
                return judgement.captures.get("value", OMITTED)
        return OMITTED

    def paths(self, output_schema: JsonObject) -> list[Proposal]:
        """From the last answer, or else from the tool's `outputSchema`."""
        if (answered := self.answered) is None:
            found = list(_paths_of_schema(output_schema))
            return found + [Proposal(name) for name in VALUE_NAMES if name != "output"]
        values = stored_answer(answered).values
        found = [*paths_in(values["output"]), Proposal("text", summary(values["text"]))]
        for name, value in values.items():
            found += paths_in(value, name)[:20] if value and name not in ("output", "text") else []
        return found


def paths_in(value: Json, root: str = "$") -> list[Proposal]:
    """The shallow ones first, and the whole last."""
    found: list[Proposal] = []
    pending: deque[tuple[KeyPath, Json]] = deque([((), value)])
    while pending and len(found) < _MAX_PATHS:
        path, item = pending.popleft()
        found.append(Proposal(format_path(path, root), summary(item)))
        inner = item.items() if isinstance(item, dict) else enumerate(as_list(item)[:_ITEMS_SHOWN])
        pending += [((*path, key), member) for key, member in inner]
    return [*found[1:], found[0]]


def _paths_of_schema(root: JsonObject) -> Iterator[Proposal]:
    pending: deque[tuple[KeyPath, Json]] = deque([((), root)])
    for _ in range(_MAX_PATHS):
        if not pending:
            return
        path, schema = pending.popleft()
        if path:
            yield Proposal(format_path(path), type_label(schema, root), "schema")
        for branch in refs.branches(schema, root) if len(path) < _MAX_DEPTH else ():
            pending += [((*path, key), member) for key, member in as_object(branch.get("properties")).items()]
            pending += [((*path, 0), branch["items"])] if isinstance(branch.get("items"), dict) else []
