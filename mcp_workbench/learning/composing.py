"""Making tests of what was reached: each write with the read that shows it, and each lookup with a missing id."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

from mcp_workbench.core.jsonvalue import Json, leaves, to_json
from mcp_workbench.learning.exploring.episodes import (
    TAG,
    Episode,
    Outcome,
    PlannedCall,
    Returned,
    made_up_names,
    needed_by,
    new_names,
)
from mcp_workbench.learning.exploring.explorer import Explorer, Recipe
from mcp_workbench.learning.exploring.search import ArgumentSearch
from mcp_workbench.learning.exploring.slots import GENERIC_WORDS
from mcp_workbench.learning.exploring.tools import Role, Tool, nouns_of, word_set
from mcp_workbench.learning.model import Shows
from mcp_workbench.yamlio.editor import with_value

_FIRST_READS, _OTHER_READS = slice(3), slice(3, 9)
"""Of the reads, likeliest first: those that watch every write, and those that watch one that showed in none."""
_TRIES_EACH = 3
_ORDERING_WORDS = word_set("sort order reorder move swap reverse")
_MISSING_NUMBER = 987654321
_MISSING_UUID = "00000000-0000-4000-8000-000000000000"


class Evidence(IntEnum):
    """How plainly a read shows a write."""

    NONE = 0
    CHANGED = 1
    EXISTENCE = 2
    """The read starts or stops failing."""
    NAMED = 3
    """A name that the test made up appears or disappears."""


@dataclass
class Witness:
    """A read whose answer a write changes."""

    call: PlannedCall
    before: Outcome | None
    """None if it could not be made before the write."""
    after: Outcome
    evidence: Evidence
    is_checked_whole: bool = False
    """Otherwise only what the write changed is checked."""

    @property
    def is_direct(self) -> bool:
        """It asks for the very thing. A list says less of it, and may one day be too long to show it."""
        return bool(self.call.names or self.call.sources) and self.call.tool.verb not in ("search", "find")


@dataclass
class Scenario:
    """The calls of one test, as they went in one episode."""

    calls: list[PlannedCall]
    """The last is the one that the test is about."""
    episode: Episode
    witnesses: list[Witness] = field(default_factory=list)
    refusal: Outcome | None = None
    """What the last call answered, if the test is that it fails."""
    missing: str = ""
    """The parameter that names what does not exist."""
    also: list[Tool] = field(default_factory=list)
    """The reads that need no test of their own beside this one."""

    @property
    def tool(self) -> Tool:
        return self.calls[-1].tool

    @property
    def shows(self) -> Shows:
        return Shows.REFUSAL if self.refusal else Shows.EFFECT if self.witnesses else Shows.ANSWER

    def absorb(self, read: "Scenario") -> bool:
        """If the test of a read would make just the calls that this one makes, check all of its answer here instead."""
        last, (theirs, ours) = (
            read.calls[-1],
            ([(c.tool, c.args) for c in own] for own in (read.calls[:-1], self.calls)),
        )
        for witness in self.witnesses if theirs == ours and not read.refusal else ():
            if (witness.call.tool, witness.call.args) == (last.tool, last.args):
                witness.is_checked_whole = True
                self.also.append(last.tool)
                return True
        return False


def evidence_of(episode: Episode, before: Outcome, after: Outcome, *, by_order: bool = False) -> Evidence:
    """Unless `by_order`, another order is no evidence: some servers draw it anew each time."""
    if before.answer is None or after.answer is None or (before.failure and after.failure):
        return Evidence.NONE
    if bool(before.failure) != bool(after.failure):
        return Evidence.EXISTENCE
    old, new = episode.sample(before), episode.sample(after)
    if set(old.own_words) != set(new.own_words):
        return Evidence.NAMED
    if old.is_shared != new.is_shared:  # It changed what other tests left, which may not be there next time.
        return Evidence.NONE
    counts = not (old.is_shared or new.is_shared)
    then, now = (to_json(each.steady_part(each.body.value, counts=counts)) for each in (old, new))
    is_same = then == now if by_order else sorted(then) == sorted(now)
    return Evidence.NONE if is_same else Evidence.CHANGED


class Composer:
    """Turns each recipe into scenarios, on a server that the exploration has not cluttered."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self._reads = [tool for tool in explorer.recipes if tool.role is Role.READ]
        self._shown: Counter[Tool] = Counter()
        self._refused: set[tuple[Role, str]] = set()

    async def scenario(self, recipe: Recipe) -> Scenario | None:
        """None if the recipe no longer works."""
        is_read = recipe.call.tool.role is Role.READ
        return await (self._read(recipe) if is_read else self._write(recipe))

    async def _read(self, recipe: Recipe) -> Scenario | None:
        """With the set-up that gives it something to show."""

        def shown(episode: Episode) -> set[str]:
            return episode.shown_names(episode.outcomes[recipe.call])

        wanted = min(len(shown(recipe.rich_episode)), len(shown(recipe.episode)) + 1)
        if wanted > len(shown(recipe.episode)) and (episode := await self._showing(wanted, recipe.rich_calls)):
            return await self._shrunk_read(recipe.rich_calls, episode, wanted)
        episode = await self._showing(0, recipe.calls)
        return Scenario(recipe.calls, episode) if episode else None

    async def _showing(self, names: int, calls: list[PlannedCall]) -> Episode | None:
        """An episode of the calls, if the last shows so many made-up names."""
        episode = self._explorer.new_episode()
        return (
            episode
            if await episode.make_all(calls) and len(episode.shown_names(episode.outcomes[calls[-1]])) >= names
            else None
        )

    async def _shrunk_read(self, calls: list[PlannedCall], episode: Episode, names: int) -> Scenario:
        return Scenario(*await self._explorer.shrunk(calls, episode, calls[-1:], partial(self._showing, names)))

    async def _write(self, recipe: Recipe) -> Scenario | None:
        plain = await self._watched(recipe.calls)
        if (plain and plain.witnesses) or recipe.rich_calls == recipe.calls:
            return plain
        rich = await self._watched(recipe.rich_calls)
        return await self._shrunk(rich) if rich and rich.witnesses else plain or rich

    async def deeper(self, scenario: Scenario) -> Scenario | None:
        """In place of a write that no read showed, or a read that showed nothing of ours."""
        tool, episode = scenario.tool, scenario.episode
        is_read = tool.role is Role.READ
        if (
            scenario.witnesses
            or not self._reads
            or (is_read and episode.shown_names(episode.outcomes[scenario.calls[-1]]))
        ):
            return None
        if not is_read and self._reads[_OTHER_READS]:
            found = await self._watched(scenario.calls, among=_OTHER_READS)
            if found and found.witnesses:
                return found
        async for calls in self._explorer.variants(tool):
            if is_read:
                if showing := await self._showing(1, calls):
                    return await self._shrunk_read(calls, showing, 1)
            elif (found := await self._watched(calls)) and found.witnesses:
                return await self._shrunk(found)
        return None

    async def _shrunk(self, rich: Scenario) -> Scenario:
        reads, found = [witness.call for witness in rich.witnesses], {rich.episode: rich}

        async def still_shows(calls: list[PlannedCall]) -> Episode | None:
            scenario = await self._watched(calls, reads)
            if scenario is None or not scenario.witnesses:
                return None
            found[scenario.episode] = scenario
            return scenario.episode

        needed = [call for call in needed_by(reads, [*rich.calls, *reads]) if call not in reads]
        _, episode = await self._explorer.shrunk(rich.calls, rich.episode, [rich.calls[-1], *needed], still_shows)
        return found[episode]

    def _likely_reads(self, calls: Sequence[PlannedCall]) -> list[Tool]:
        write = calls[-1].tool
        around = frozenset(noun for call in calls for noun in call.tool.nouns)

        def likelihood(read: Tool) -> float:
            nouns = frozenset(read.nouns)
            return (
                3 * len(nouns.intersection(write.nouns))
                + 2 * (read.subject == write.subject)
                - len(nouns - around - write.topics)
                + 1.5 * bool(read.topics.intersection(write.nouns))
                + bool(nouns & (around | write.topics | nouns_of(" ".join(write.parameters))))
                + 0.5 * len(read.parameters.keys() & write.parameters.keys())
                + min(self._shown[read], 4) * 0.5
                + 2 * bool((call := self._explorer.recipes[read].call).names or call.sources)
                - 1.5 * (read.verb in ("search", "find", "export"))
            )

        return sorted(self._reads, key=lambda read: -likelihood(read))

    async def _look(self, read: Tool, episode: Episode) -> tuple[PlannedCall, Outcome] | None:
        result = await ArgumentSearch(read, episode, self._explorer.knowledge).run(_TRIES_EACH)
        return (result.call, episode.outcomes.pop(result.call)) if result.call else None

    async def _watched(
        self, calls: list[PlannedCall], reads: Sequence[PlannedCall] = (), *, among: slice = _FIRST_READS
    ) -> Scenario | None:
        """Make the calls, reading before and after the last. Without `reads`, those that show it are searched for."""
        episode, write = self._explorer.new_episode(), calls[-1]
        if not await episode.make_all(calls[:-1]):
            return None
        tools = [] if reads else self._likely_reads(calls)[among]
        looks: dict[PlannedCall, Outcome | None] = {
            read: None if write in read.sources else await episode.attempt(read) for read in reads
        }
        looks |= filter(None, [await self._look(read, episode) for read in tools])
        if (await episode.make(write)).failure is not None:
            return None
        witnesses: list[Witness] = []
        is_deletion = write.tool.role is Role.DELETE
        is_ordering = not _ORDERING_WORDS.isdisjoint((write.tool.verb, *write.tool.nouns))
        for read, before in looks.items():
            after = await episode.attempt(read)
            evidence = Evidence.NAMED if after.failure is None else Evidence.NONE
            evidence = evidence_of(episode, before, after, by_order=is_ordering) if before else evidence
            if evidence is Evidence.CHANGED and evidence_of(episode, after, await episode.attempt(read)):
                continue  # It changes by itself.
            witnesses += [Witness(read, before, after, evidence)] * bool(evidence)
            if evidence == Evidence.NAMED and not (reads or is_deletion):
                break
        if not is_deletion and not any(
            each.evidence is Evidence.NAMED and each.is_direct and not each.after.failure for each in witnesses
        ):
            witnesses += await self._reads_of_what_is_new(tools, episode, calls)
        # One that answers and one that refuses say different things; two that answer say the same.
        kinds = ([each for each in witnesses if bool(each.after.failure) is refuses] for refuses in (False, True))
        kept = [max(kind, key=lambda each: (each.evidence, each.is_direct)) for kind in kinds if kind]
        self._shown.update(each.call.tool for each in kept)
        return Scenario(calls, episode, kept)

    async def repeated(self, scenario: Scenario) -> Scenario | None:
        """For a write that no read shows: if the same again is refused, the first one has had its effect."""
        write, episode = scenario.calls[-1], self._explorer.new_episode()
        if scenario.witnesses or write.tool.role is Role.READ or not (write.names or write.sources):
            return None
        again = PlannedCall(write.tool, write.args)
        outcome = await episode.attempt(again) if await episode.make_all(scenario.calls) else None
        if not (outcome and outcome.answer and outcome.failure is not None):
            return None
        return Scenario(scenario.calls, episode, [Witness(again, None, outcome, Evidence.EXISTENCE)])

    async def opened_first(self, recipe: Recipe) -> Scenario | None:
        """For a recipe that worked only on what another had left open. It gets that call for good."""
        for opening in self._explorer.openings():
            calls, episode = list(dict.fromkeys([*opening.calls, *recipe.calls])), self._explorer.new_episode()
            if calls != recipe.calls and await episode.make_all(calls):
                recipe.calls = recipe.rich_calls = calls
                recipe.episode = recipe.rich_episode = episode
                return await self.scenario(recipe)
        return None

    async def _reads_of_what_is_new(
        self, tools: list[Tool], episode: Episode, calls: list[PlannedCall]
    ) -> list[Witness]:
        write, introduced = calls[-1], new_names(calls[-1], calls)
        found: list[Witness] = []
        for tool in tools:
            guess = PlannedCall(tool, ArgumentSearch(tool, episode, self._explorer.knowledge).first_guess().planned)
            if not (write in guess.sources or guess.names & introduced) or not (
                look := await self._look(tool, episode)
            ):
                continue
            read, after = look
            if episode.shown_names(after) - {episode.sample(after).marked(episode.filled(name)) for name in read.names}:
                return [Witness(read, None, after, Evidence.NAMED)]
            if found:
                continue
            if write in read.sources:  # It names an id that it could not know without the write.
                found += [Witness(read, None, after, Evidence.EXISTENCE)] * (write.tool.role is Role.CREATE)
                continue
            control = self._explorer.new_episode()
            if not await control.make_all(calls[:-1]) or (without := await control.attempt(read)).answer is None:
                continue
            if without.failure or control.sample(without).steady != episode.sample(after).steady:
                found.append(Witness(read, None, after, Evidence.EXISTENCE))
        return found

    async def refusal(self, recipe: Recipe) -> Scenario | None:
        """The call with something that does not exist in place of what it names. One for each kind of thing."""
        call, tool = recipe.call, recipe.call.tool
        introduced = new_names(call, recipe.calls)
        named = [
            (path, value)
            for path, value in leaves(call.args)
            if (isinstance(value, Returned) and not GENERIC_WORDS.isdisjoint(value.words[-1:]))
            or (set(made_up_names(value)) - introduced and " " not in value)
        ]
        if not named or tool.role not in (Role.READ, Role.DELETE) or tool.verb in ("search", "find"):
            return None
        path, value = named[-1]
        name = next(key for key in reversed(path) if isinstance(key, str))
        kind = (tool.role, name.removesuffix("s") if name not in ("id", "name", "key") else " ".join(tool.nouns[:1]))
        missing = _missing_like(value, recipe.episode.filled(value))
        # A number that we did not make may be that of something of the user's.
        if kind in self._refused or (tool.role is Role.DELETE and str(missing).isdecimal()):
            return None
        changed = PlannedCall(tool, with_value(call.args, path, missing))
        openings = [each for each in recipe.calls[:1] if each.tool.is_opening and not each.names]
        calls, episode = needed_by([*openings, changed], [*recipe.calls[:-1], changed]), self._explorer.new_episode()
        if not await episode.make_all(calls[:-1]):
            return None
        outcome = await episode.attempt(changed)
        if outcome.failure is None or outcome.answer is None:
            return None
        self._refused.add(kind)
        return Scenario(calls, episode, refusal=outcome, missing=name)


def _missing_like(planned: Json, value: Json) -> Json:
    if isinstance(value, int) or value.isdecimal():
        return type(value)(_MISSING_NUMBER)
    if re.fullmatch(r"[\da-f]{8}-[\da-f-]{27}", value):
        return _MISSING_UUID
    if isinstance(planned, Returned):
        return f"missing_{TAG}"
    if not planned.endswith((TAG, f"{TAG}{os.path.splitext(planned)[1]}")):
        return planned
    folder, slash, name = planned.rpartition("/")
    return f"{folder}{slash}missing{'-' if '-' in name else '_'}{TAG}{os.path.splitext(name)[1]}"
