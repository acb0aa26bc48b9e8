"""What each step last came to. A result follows its step when steps are added, moved or edited."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mcp_workbench.collection.document import Document
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath, as_object, to_json
from mcp_workbench.engine.results import Cause, Report, RunResult, Status, StepResult
from mcp_workbench.workspace.outline import action_of, outline, without_steps
from mcp_workbench.yamlio.editor import data_of, value_at

_JUDGING = ("expect", "capture", "name", "id", "tags", "allow_warnings")
_WEIGHTS = {Status.SKIPPED: 0, Status.PASSED: 1, Status.FAILED: 2, Status.ERROR: 3}


@dataclass(slots=True)
class Outcome:
    """One step's result: of its first turn that went wrong, or else of its last."""

    result: StepResult
    run: RunResult
    written: JsonObject
    """The step's keys when it ran."""
    is_own: bool = True
    """False for the result of a step that it includes or inherits."""

    @property
    def status(self) -> Status:
        """As it counts for what holds the step."""
        return Status.PASSED if self.result.handled else self.result.status

    def is_of_another_call(self, step: JsonObject) -> bool:
        return call_of(step) != call_of(self.written)


def worst(statuses: Iterator[Status | None]) -> Status | None:
    return max(filter(None, statuses), key=_WEIGHTS.__getitem__, default=None)


def call_of(step: JsonObject) -> str:
    """What the step does, apart from how that is judged."""
    return to_json({key: value for key, value in step.items() if key not in _JUDGING})


def _action(step: JsonObject) -> str:
    action = action_of(step) or "name"
    return f"{action} {to_json(step.get(action))}"


def _parts(data: JsonObject) -> dict[KeyPath, JsonObject]:
    return {part.address: without_steps(value_at(data, part.address)) for part in outline(data)}


def followed(before: JsonObject, after: JsonObject) -> dict[KeyPath, KeyPath]:
    """Where each part has gone. Those that are most alike are paired first."""
    old, new = _parts(before), _parts(after)
    moves: dict[KeyPath, KeyPath] = {(): ()}
    likenesses: list[Callable[[KeyPath, JsonObject], Hashable]] = [
        lambda address, step: (address, to_json(step)),
        lambda address, step: to_json(step),
        lambda address, step: (address, _action(step)),
        lambda address, step: (_action(step), call_of(step)),
        lambda address, step: _action(step),
    ]
    for likeness in likenesses:
        waiting: defaultdict[Hashable, deque[KeyPath]] = defaultdict(deque)
        for address, step in new.items():
            waiting[likeness(address, step)].append(address)
        for address, step in list(old.items()):
            if alike := waiting.get(likeness(address, step)):
                moves[address] = alike.popleft()
                del old[address], new[moves[address]]
    return moves


@dataclass(slots=True)
class FileResults:
    """The outcomes in one file, by their addresses in `data`."""

    data: JsonObject
    outcomes: dict[KeyPath, Outcome] = field(default_factory=dict)
    _statuses: dict[KeyPath, Status | None] | None = None
    _edited: set[KeyPath] | None = None

    def is_edited(self, address: KeyPath) -> bool:
        """Whether a step at or below the address has changed since it ran."""
        if self._edited is None:
            outcomes = self.outcomes.items()
            places = (
                place for place, outcome in outcomes if outcome.written != without_steps(value_at(self.data, place))
            )
            self._edited = {place[:size] for place in places for size in range(len(place) + 1)}
        return address in self._edited

    def status(self, address: KeyPath) -> Status | None:
        """The worst at or below the address."""
        if self._statuses is None:
            found: dict[KeyPath, Status | None] = {}
            for place, outcome in self.outcomes.items():
                for size in range(len(place) + 1):
                    found[place[:size]] = worst(iter((found.get(place[:size]), outcome.status)))
            self._statuses = found
        return self._statuses.get(address)

    def following(self, data: JsonObject) -> "FileResults":
        moves = {address: address for address in self.outcomes} if data == self.data else followed(self.data, data)
        return FileResults(data, {moves[place]: item for place, item in self.outcomes.items() if place in moves})


class LastResults:
    """The last result of every step that has run in this sitting."""

    def __init__(self) -> None:
        self._recorded: dict[Path, FileResults] = {}
        self._current: dict[Path, FileResults] = {}

    def of(self, document: Document) -> FileResults:
        recorded = self._recorded.get(document.path)
        if recorded is None or document.data is None:
            return FileResults({})
        current = self._current.get(document.path, recorded)
        if current.data is not document.data:
            current = self._current[document.path] = recorded.following(document.data)
        return current

    def record(self, report: Report, texts: Mapping[Path, str]) -> None:
        """`texts` is what the open files held when the run began. Steps that it left out keep their results."""
        fresh: defaultdict[Path, dict[KeyPath, Outcome]] = defaultdict(dict)
        written = cache(lambda path: data_in(path, texts.get(path)))
        for run in report.runs:
            for result in run.steps:
                for path, address, is_own in _places(run, result) if result.cause is not Cause.NOT_SELECTED else ():
                    if _replaces(result, fresh[path].get(address), is_own=is_own):
                        step = without_steps(value_at(written(path), address))
                        fresh[path][address] = Outcome(result, run, step, is_own)
        for path, outcomes in fresh.items():
            earlier = self._recorded.get(path, FileResults(written(path))).following(written(path)).outcomes
            holders = {address[:size] for address in outcomes for size in range(len(address))}
            kept = {address: outcome for address, outcome in earlier.items() if address not in holders}
            self._recorded[path] = FileResults(written(path), kept | outcomes)
            self._current.pop(path, None)


def data_in(path: Path, text: str | None) -> JsonObject:
    try:
        return as_object(data_of(read_text(path) if text is None else text))
    except WorkbenchError:
        return {}


def _replaces(result: StepResult, earlier: Outcome | None, *, is_own: bool) -> bool:
    if earlier is None or earlier.result.status is Status.SKIPPED:
        return True
    return not earlier.result.fails_run and result.status is not Status.SKIPPED and (is_own or not earlier.is_own)


def written_at(result: StepResult) -> KeyPath:
    """A step's address in the file that holds it."""
    return address_in_file(result.address)


def address_in_file(address: KeyPath) -> KeyPath:
    return ("steps", *address[len(address) - address[::-1].index("include") :]) if "include" in address else address


def _places(run: RunResult, result: StepResult) -> Iterator[tuple[Path, KeyPath, bool]]:
    """Where it is written, and what it counts for in the file that was run."""
    path, address = Path(os.path.abspath(run.file)), result.address
    yield path if result.file == run.file else Path(os.path.abspath(result.file)), written_at(result), True
    if result.test is not None and address[:1] != ("tests",) and result.fails_run:
        yield from ((path, test.address, False) for test in run.tests if test.number == result.test)
    if "include" in address:
        yield path, address[: address.index("include")], False
    elif result.file != run.file and result.fails_run and result.test is None:
        yield path, (), False
