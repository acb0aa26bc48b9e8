"""Calls that can be made again under fresh names, and one making of them."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mcp_workbench.authoring.drafting.draft import Link, ObservedCall
from mcp_workbench.authoring.drafting.locators import Found, Locator, values_in
from mcp_workbench.authoring.drafting.samples import Sample
from mcp_workbench.collection.templates import fill, unique_word
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_text, leaves, to_json
from mcp_workbench.engine.answers import Answer
from mcp_workbench.learning.exploring.tools import Tool

TAG = "{{tag}}"
"""Part of every name that a test makes up. It keeps tests apart, and shows what is ours."""
DERIVED_TAGS = {
    "TAG": "tag.upperAscii()",
    "CODE": "tag.substring(3).upperAscii()",
    "KEY": "tag.substring(4).upperAscii()",
}
"""For names that must be in capitals, or short too."""
_MADE_UP = re.compile(r"[\w-]*\{\{(?:tag|TAG|CODE|KEY)\}\}")


def new_tags() -> JsonObject:
    tag = unique_word()
    return {"tag": tag, "TAG": tag.upper(), "CODE": tag[3:].upper(), "KEY": tag[4:].upper()}


@dataclass(frozen=True)
class Returned:
    """Stands in arguments for a value that an earlier call returned."""

    call: "PlannedCall"
    locator: Locator
    words: tuple[str, ...]
    convert: type[str] | type[int] | None = None


@dataclass(eq=False)
class PlannedCall:
    """A call whose arguments hold templates, and `Returned` values."""

    tool: Tool
    args: JsonObject

    @cached_property
    def names(self) -> frozenset[str]:
        """The made-up names in it."""
        return frozenset(name for _, value in leaves(self.args) for name in made_up_names(value))

    @cached_property
    def sources(self) -> list["PlannedCall"]:
        return [value.call for _, value in leaves(self.args) if isinstance(value, Returned)]

    def twin(self, own_names: Iterable[str]) -> "PlannedCall":
        """The same call, making a second thing."""
        names = set(own_names)

        def renamed(value: Json) -> Json:
            if isinstance(value, dict):
                return {key: renamed(item) for key, item in value.items()}
            if isinstance(value, list):
                return [renamed(item) for item in value]
            if not isinstance(value, str):
                return value
            return _MADE_UP.sub(lambda name: f"other_{name[0]}" if name[0] in names else name[0], value)

        return PlannedCall(self.tool, renamed(self.args))


def made_up_names(value: Json) -> list[str]:
    return _MADE_UP.findall(value) if isinstance(value, str) else []


def needed_by(wanted: Iterable[PlannedCall], calls: Sequence[PlannedCall]) -> list[PlannedCall]:
    """The wanted calls, and those that return or first name what they use."""
    needed = set(wanted)
    for index in reversed(range(len(calls))):
        if (call := calls[index]) in needed:
            needed.update(call.sources)
            needed.update(next(other for other in calls if name in other.names) for name in call.names)
    return [call for call in calls if call in needed]


def new_names(call: PlannedCall, calls: Sequence[PlannedCall]) -> frozenset[str]:
    """Those that no call before it has."""
    before = calls[: calls.index(call)] if call in calls else calls
    return call.names.difference(*(other.names for other in before))


@dataclass
class Outcome:
    """What came of one call."""

    args: JsonObject
    answer: Answer | None
    """None if there was none, or one that shows a bug."""
    failure: str | None


Caller = Callable[[Tool, JsonObject], Awaitable[Outcome]]


class MissingValueError(Exception):
    """A call needs a value that an earlier one did not return this time."""


@dataclass(eq=False)
class Episode:
    """Calls that share one `tag`, on a server that other episodes have used too."""

    caller: Caller
    known: dict[str, Json]
    outcomes: dict[PlannedCall, Outcome] = field(default_factory=dict)
    """Of the calls that succeeded, in order."""
    _found: dict[PlannedCall, list[Found]] = field(default_factory=dict)
    _tags: JsonObject = field(default_factory=new_tags)

    @property
    def variables(self) -> dict[str, Json]:
        return {**self._tags, **self.known}

    @property
    def calls(self) -> list[PlannedCall]:
        return list(self.outcomes)

    def filled(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self.filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item) for item in value]
        if isinstance(value, Returned):
            answer = self.outcomes[value.call].answer if value.call in self.outcomes else None
            found = value.locator.read(answer, self.variables) if answer else None
            if found is None or (value.convert is int and not str(found).isdecimal()):
                raise MissingValueError
            return value.convert(found) if value.convert else found
        filled = fill(value, lambda reference: self.variables[reference.text])
        return str(filled) if isinstance(filled, str) else filled

    async def attempt(self, call: PlannedCall) -> Outcome:
        """The episode does not keep it."""
        try:
            return await self.caller(call.tool, self.filled(call.args))
        except MissingValueError:
            return Outcome({}, None, "an earlier call did not return the value that it needs")

    async def make(self, call: PlannedCall) -> Outcome:
        outcome = await self.attempt(call)
        if outcome.failure is None:
            self.outcomes[call] = outcome
        return outcome

    async def make_all(self, calls: Iterable[PlannedCall]) -> bool:
        """Stops at the first failure."""
        for call in calls:
            if (await self.make(call)).failure is not None:
                return False
        return True

    def sample(self, outcome: Outcome) -> Sample:
        assert outcome.answer is not None
        return Sample(outcome.answer, self.variables)

    def found_in(self, call: PlannedCall) -> list[Found]:
        if call not in self._found:
            self._found[call] = values_in(self.sample(self.outcomes[call]))
        return self._found[call]

    def shown_names(self, outcome: Outcome) -> set[str]:
        """The made-up names that an answer shows, without those that it only repeats from its own arguments."""
        if outcome.answer is None or outcome.failure is not None:
            return set()
        sample, sent = self.sample(outcome), to_json(outcome.args)
        words = (word for word in sample.own_words if word not in sent or as_text(sample.body.value).count(word) > 1)
        return {sample.marked(word) for word in words}

    def observed(self, call: PlannedCall, calls: Sequence[PlannedCall], outcome: Outcome) -> ObservedCall:
        """As one of `calls`, which are to become a test."""
        assert outcome.answer is not None
        return ObservedCall(call.tool.name, outcome.args, outcome.answer, links=list(_links(call, calls)))


def _links(call: PlannedCall, calls: Sequence[PlannedCall]) -> Iterator[Link]:
    for path, value in leaves(call.args):
        if isinstance(value, Returned):
            yield Link(path, calls.index(value.call), value.locator, value.words)
