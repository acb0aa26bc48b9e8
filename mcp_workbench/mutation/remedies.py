"""The check that would catch a survivor: one that fails on the changed answer, and passes on every clean one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from mcp_workbench.collection.model import Check
from mcp_workbench.collection.templates import escape, texts_in
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    KeyPath,
    as_object,
    canonical,
    format_path,
    json_equal,
    leaves,
)
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.rejudging import step_with
from mcp_workbench.engine.results import Status
from mcp_workbench.mutation.changes import Change, spread
from mcp_workbench.mutation.model import Obstacle
from mcp_workbench.mutation.tape import Call, Tape
from mcp_workbench.mutation.wording import VERSIONED, naming, quotes
from mcp_workbench.yamlio.editor import value_at

_MAX_SAMPLES = 200


class Symptom(NamedTuple):
    """An answer that a step should have refused, and the change whose checks may do so."""

    call: Call
    answer: Answer
    change: Change


class Remedies:
    """Chooses checks, and no more of them for one step than it needs."""

    def __init__(self, tapes: Iterable[Tape], masker: Masker) -> None:
        self._masker = masker
        self._samples: defaultdict[object, list[Call]] = defaultdict(list)
        for call in (call for tape in tapes for call in tape.calls.values()):
            if call.exchange.result.status is Status.PASSED:
                self._samples[call.written_at].append(call)
        self._chosen: defaultdict[object, list[JsonObject]] = defaultdict(list)
        self._sound: dict[tuple[object, str], Sequence[Check]] = {}
        self._shared_lists = cache(lambda written_at: _shared_lists(self._samples[written_at]))

    def check_for(self, symptom: Symptom) -> JsonObject | None:
        call = symptom.call
        chosen = self._chosen[call.written_at]
        # One that was chosen for a neighbour can only help if it looks at the same place, or at a list around it.
        near = [check for check in chosen if symptom.change.path.startswith(check.get("path", "").split("[")[0])]
        near += [check for check in chosen if check.get("path", "").startswith(f"{symptom.change.path}[")]
        for check in (*near, *_candidates(call, symptom.change, self._shared_lists(call.written_at))):
            if (read := self._if_sound(call, check)) and not call.exchange.judge(symptom.answer, read).passed:
                chosen += [] if check in chosen else [check]
                return check
        return None

    def _if_sound(self, call: Call, check: JsonObject) -> Sequence[Check]:
        key = call.written_at, canonical(check)
        if key not in self._sound:
            try:
                read = () if self._masker.would_change([check]) else step_with([check]).expect
            except WorkbenchError:
                read = ()
            samples = spread(self._samples[call.written_at], _MAX_SAMPLES)
            self._sound[key] = read if all(one.exchange.judge(one.answer, read).passed for one in samples) else ()
        return self._sound[key]


def obstacle_to(symptom: Symptom) -> Obstacle:
    """For one that got no check."""
    if symptom.change.message is not None:
        return Obstacle.WORDING
    checks = symptom.change.checks[:1]
    return Obstacle.VERSION if any(_pins_a_version(symptom.call, check) for check in checks) else Obstacle.VARIES


def _pins_a_version(call: Call, check: JsonObject) -> bool:
    """One that the step sent itself is data."""
    texts = (value for path, value in leaves(check) if isinstance(value, str) and path != ("path",))
    sent = {value for _, value in leaves(call.args) if isinstance(value, str)}
    return any(text not in sent and not sent.issuperset(VERSIONED.findall(text)) for text in texts)


def _blaming(call: Call, change: Change) -> Iterator[JsonObject]:
    """However a library words an error, it names the parameter or the value that was wrong."""
    if change.message is None:
        return
    parameters = as_object(value_at(call.tool, ("inputSchema", "properties"))) | as_object(call.args)
    yield from ({"path": change.path, **escape(check)} for check in naming(change.message, parameters))
    for path, written in leaves(getattr(call.exchange.step.action, "args", None)):
        sent = value_at(call.args, path)
        if isinstance(sent, str) and quotes(change.message, sent):
            yield {"path": change.path, "contains": written}


def _shared_lists(samples: Sequence[Call]) -> set[str]:
    """The paths of the lists that other tests add to. What stands first in one may be the same in many orders."""
    lengths: defaultdict[tuple[object, KeyPath], set[int]] = defaultdict(set)
    for call in spread([call for call in samples if call.tape.has_shared_server], _MAX_SAMPLES):
        for path, length in _list_lengths(call.answer.values["output"]):
            lengths[call.key, path].add(length)
    return {format_path(path) for (_, path), seen in lengths.items() if len(seen) > 1}


def _list_lengths(value: Json, path: KeyPath = ()) -> Iterator[tuple[KeyPath, int]]:
    if isinstance(value, list):
        yield path, len(value)
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _list_lengths(member, (*path, key))


def _candidates(call: Call, change: Change, shared_lists: set[str]) -> Iterator[JsonObject]:
    step = call.exchange.step
    literal = () if any(change.path.startswith(f"{path}[") for path in shared_lists) else change.checks
    echoes = [{"path": change.path, "equals": template} for template in _templates_sent(call, change)]
    from_item = [{"path": change.path, "equals": template} for template in _templates_of_item(call, change)]
    lasting = [check for check in literal if not _pins_a_version(call, check)]
    for check in (*echoes, *_blaming(call, change), *lasting, *from_item):
        path = check.get("path", "")
        if path.startswith("$") and (step.select or step.gjson):  # There, $ is only a part of the answer.
            if step.select and path.startswith(step.select):
                yield check | {"path": "$" + path.removeprefix(step.select)}
            yield check | {"path": "result.structuredContent" + path[1:]}
        elif path == "$" or (path == "text" and isinstance(call.answer.values["output"], str)):
            yield {key: value for key, value in check.items() if key != "path"}
        else:
            yield check


def _templates_sent(call: Call, change: Change) -> Iterator[str]:
    """What was sent comes back. A small number is too often the same by chance, unless it has the same name."""
    written = getattr(call.exchange.step.action, "args", None)
    for path, template in texts_in(written) if change.value is not None else ():
        is_telling = isinstance(change.value, str) or (path and change.path.endswith(f".{path[-1]}"))
        if is_telling and "{{" in template and json_equal(value_at(call.args, path), change.value):
            yield template


def _templates_of_item(call: Call, change: Change) -> Iterator[str]:
    """For a step that runs with other values each time: those of a loop's item, or of a data row."""
    variables = as_object(call.exchange.scope.variables)
    for name in sorted(variables, key=lambda name: name != "item") if change.value is not None else ():
        for path, value in leaves(variables[name]):
            if isinstance(value, str | int | float) and str(value) == str(change.value):
                yield f"{{{{{format_path(path, name)}}}}}"
