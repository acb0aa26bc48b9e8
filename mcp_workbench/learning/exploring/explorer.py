"""Finding, for each tool, a sequence of calls that ends in its success."""

import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from mcp_workbench.core.jsonvalue import Json, as_list, as_text, leaves, to_json
from mcp_workbench.learning.exploring.arguments import OMITTED
from mcp_workbench.learning.exploring.candidates import Knowledge
from mcp_workbench.learning.exploring.episodes import Episode, PlannedCall, needed_by, new_names
from mcp_workbench.learning.exploring.pool import GOOD_FIT, LiveValue, fit, live_values
from mcp_workbench.learning.exploring.sample_files import EXTENSIONS, WRITE, sample_file
from mcp_workbench.learning.exploring.search import ArgumentSearch, SearchResult
from mcp_workbench.learning.exploring.slots import Slot
from mcp_workbench.learning.exploring.tools import (
    ENDING_VERBS,
    STARTING_VERBS,
    Role,
    Tool,
    nouns_of,
    singular,
)

_TRIES = (10, 14, 20, 12, 12)
"""For each set-up, by round."""
_FEW_TRIES = 4
_SINGLE_FILLERS = 5
_ORDER = (Role.CREATE, Role.READ, Role.CHANGE, Role.DELETE)
_MAX_SET_UP = 9
_MAX_VARIATIONS = 3


@dataclass(eq=False)
class Recipe:
    """How to make a tool succeed."""

    calls: list[PlannedCall]
    """As few as will do. The last is the tool's."""
    episode: Episode
    """Where they succeeded."""
    rich_calls: list[PlannedCall]
    """With all the set-up that there was when it first succeeded."""
    rich_episode: Episode
    gives: list[LiveValue] = field(default_factory=list)

    @property
    def call(self) -> PlannedCall:
        return self.calls[-1]


class Explorer:
    """Tries each tool by itself, then after the tools that seem to make what it needs, in ever wider rounds."""

    def __init__(
        self,
        tools: Sequence[Tool],
        knowledge: Knowledge,
        new_episode: Callable[[], Episode],
        seed: int,
        on_reached: Callable[[Recipe], None],
    ) -> None:
        self.tools, self.knowledge, self.new_episode = tools, knowledge, new_episode
        self.recipes: dict[Tool, Recipe] = {}
        self.untouched: dict[Tool, Recipe] = {}
        """The reads that succeeded before anything was written."""
        self.once: list[Recipe] = []
        """The openings that succeed only once on a server. Every other recipe may count on them."""
        self.failures: dict[Tool, SearchResult] = {}
        self.had_a_turn: set[Tool] = set()
        """Those that were tried after others."""
        self._random, self._on_reached = random.Random(seed), on_reached
        self._stands_alone: set[Tool] = set()
        self._needs_no_opening: set[Tool] = set()
        self._settled: set[Tool] = set()
        self._tried: set[tuple[Tool, tuple[PlannedCall, ...], bool, int]] = set()

    async def explore(self, wanted: Sequence[Tool]) -> None:
        """The other tools are explored only as far as the wanted ones may need them."""
        await self._try_alone()
        tools = [tool for tool in self.tools if tool in wanted or tool.role is not Role.DELETE]
        tools.sort(key=lambda tool: _ORDER.index(tool.role))
        # The easy ones come first, so that a limit cuts off only the hard ones.
        rounds: list[Callable[[Tool], Awaitable[None]]] = [self._try_briefly]
        rounds += [partial(self._try_after_others, number=number) for number in range(len(_TRIES))]
        for attempt in rounds:
            for _ in range(4):  # What one pass reaches, the next can build on.
                before = len(self.recipes)
                for tool in tools:
                    if tool not in self._settled:
                        await attempt(tool)
                        self.had_a_turn.add(tool)
                if len(self.recipes) == before:
                    break
            if self._settled.issuperset(wanted):
                return

    async def _try_alone(self) -> None:
        reads = sorted((tool for tool in self.tools if tool.role is Role.READ), key=lambda tool: len(tool.parameters))
        for tool in reads:
            if recipe := await self._search(tool, self.new_episode(), _FEW_TRIES):
                self.untouched[tool] = recipe
                self._note_what_exists(recipe)
        lists = [each for tool, each in self.untouched.items() if tool.verb in ("list", "read") and not each.call.names]
        if all(_shows_nothing(each.episode.sample(each.episode.outcomes[each.call]).body.value) for each in lists):
            self.knowledge.empty = {noun for each in lists for noun in each.call.tool.nouns}
        # A tool that works on "the current one" must fail here, so those that may start something come last.
        writes = [tool for tool in self.tools if tool.role in (Role.CREATE, Role.CHANGE)]
        for tool in sorted(writes, key=_starting_order):
            if not tool.is_opening:
                await self._search(tool, self.new_episode(), 10 if tool.verb in STARTING_VERBS else 3)
        self._needs_no_opening = set(self.recipes)
        for tool in (tool for tool in writes if tool.is_opening):
            await self._search(tool, self.new_episode(), 10)
        for tool, recipe in list(self.recipes.items()):
            if tool.is_opening and not recipe.call.names and not await self._succeeds(recipe.calls):
                self.once.append(self.recipes.pop(tool))
                self._settled.add(tool)
        # One that failed for an argument's sake gave no sign of needing anything else.
        self._stands_alone = set(self.recipes) | {
            tool for tool, failure in self.failures.items() if any(slot.is_required for slot in failure.blamed)
        }

    def _note_what_exists(self, recipe: Recipe) -> None:
        outcome = recipe.episode.outcomes[recipe.call]
        sample = recipe.episode.sample(outcome)
        if not outcome.args:
            self.knowledge.folders.learn_from(
                f"{recipe.call.tool.name.replace('_', ' ')} {sample.answer.values['text']}", ""
            )
        for path, value in leaves(sample.body.value):
            words = re.findall(r"[A-Z]?[a-z]+", next((key for key in reversed(path) if isinstance(key, str)), "id"))
            self.knowledge.existing.add((singular("".join(words[-1:]).lower()), str(value)))
        self.knowledge.existing |= {(live.words[-1], str(live.value)) for live in recipe.gives}

    async def _search(self, tool: Tool, episode: Episode, tries: int, *, as_last_resort: bool = False) -> Recipe | None:
        set_up = episode.calls
        search = ArgumentSearch(tool, episode, self.knowledge, as_last_resort=as_last_resort)
        repeated = [each.live.value for each in search.first_guess().repeated if each.live]
        pool = live_values(episode, self.knowledge.existing) if repeated else []
        twins = [live.call for live in pool if live.value in repeated and live.call.tool.role is not Role.READ]
        twins.sort(key=lambda call: call.tool.is_opening)
        if twins and (await episode.make(twins[0].twin(new_names(twins[0], set_up)))).failure is None:
            search = ArgumentSearch(tool, episode, self.knowledge, as_last_resort=as_last_resort)
        has_use = any(each.score > GOOD_FIT for each in search.first_guess().borrowed)
        if tool in self.recipes and tool.role is not Role.READ and not has_use:
            return None  # It works by itself, and has no use for what others make.
        has_written = any(call.tool.role is not Role.READ for call in set_up)
        result = await search.run(tries, wants_content=tool.role is Role.READ and has_written)
        if result.call is None or result.arguments is None or result.outcome is None:
            if result.outcome or tool not in self.failures or self.failures[tool].held_back:
                self.failures[tool] = result
            return None
        is_better = bool(result.arguments.borrowed or episode.shown_names(result.outcome))
        if tool in self.recipes and not is_better:
            return None
        rich = episode.calls
        # One that failed before, and names nothing new, may just have used up what another episode left.
        may_lean = tool.role is not Role.READ and tool in self.failures and not is_better
        if may_lean and not tool.is_opening and not await self._succeeds(rich):
            return None
        recipe = Recipe(rich, episode, rich, episode)
        recipe.gives = [live for live in live_values(episode, self.knowledge.existing) if live.call is result.call]
        is_first = tool not in self.recipes
        self.recipes[tool] = recipe  # Before shrinking, which a limit may cut short.
        if set_up:
            recipe.calls, recipe.episode = await self.shrunk(
                rich, episode, [result.call], partial(self._succeeds, times=1 + may_lean)
            )
        # A deletion that names nothing that exists may succeed, and shows nothing.
        if (set_up or self.once) and (is_better or tool.role is not Role.DELETE or not result.call.names):
            self._settled.add(tool)
        if is_first:
            self._on_reached(recipe)
        return recipe

    async def _succeeds(self, calls: list[PlannedCall], times: int = 1) -> Episode | None:
        for _ in range(times):
            if not await (episode := self.new_episode()).make_all(calls):
                return None
        return episode

    def _with_needs(self, wanted: Sequence[PlannedCall], calls: list[PlannedCall]) -> list[PlannedCall]:
        """With what they name, and what their own recipes were found to need, but for the one being shrunk."""
        needed = needed_by(wanted, calls)
        recipes = (self.recipes.get(call.tool) for call in needed if call is not calls[-1])
        more = [call for each in recipes if each and each.call in needed for call in each.calls if call in calls]
        return needed_by([*needed, *more], calls)

    async def shrunk(
        self,
        calls: list[PlannedCall],
        episode: Episode,
        kept: Sequence[PlannedCall],
        works: Callable[[list[PlannedCall]], Awaitable[Episode | None]],
    ) -> tuple[list[PlannedCall], Episode]:
        """The fewest of the calls that still work, and an episode in which they did."""
        first = _first_to_server(calls)

        async def attempt(fewer: list[PlannedCall]) -> Episode | None:
            # Alone it may seem to work, on what another episode left behind.
            lacks_opening = first.tool.is_opening and first not in fewer
            if lacks_opening and not self._needs_no_opening.issuperset({call.tool for call in fewer} - {WRITE}):
                return None
            leading = _first_to_server(fewer)
            return await works(fewer) if leading.tool in self._stands_alone or leading is first else None

        least = self._with_needs(kept, calls)
        if least == calls:
            return calls, episode
        if found := await attempt(least):
            return least, found
        for call in reversed(calls):
            fewer = [other for other in calls if other is not call]
            if (
                call not in least
                and fewer != least
                and self._with_needs(fewer, calls) == fewer
                and (found := await attempt(fewer))
            ):
                calls, episode = fewer, found
        return calls, episode

    async def _try_briefly(self, tool: Tool) -> None:
        """With no more set-up than it plainly needs, which leaves nothing to shrink. A read needs something to show."""
        is_read = tool.role is Role.READ
        set_up = self._set_up_for(tool, 0, 2) if is_read else self._set_up_for(tool, 0, 1, only_named=True)
        await self._try_after(tool, set_up, 0, _FEW_TRIES)
        await self._try_on_samples(tool, set_up, 0, 1)

    async def _try_after_others(self, tool: Tool, number: int) -> None:
        set_up = self._set_up_for(tool, number, 3 if number else 2)
        await self._try_after(tool, set_up, number, _TRIES[number])
        if number in (0, 2) and tool not in self.recipes:  # What was meant to help may be in the way.
            await self._try_after(tool, self._set_up_for(tool, number, 0), number, _FEW_TRIES + 1)
        if number < 2:
            await self._try_on_samples(tool, self._set_up_for(tool, number, number), number, 4)
        for skipped in range(_SINGLE_FILLERS) if number == 1 else ():
            if tool not in self.recipes:
                await self._try_after(tool, self._set_up_for(tool, number, 1, skipped=skipped), number, _FEW_TRIES)

    async def _try_on_samples(self, tool: Tool, set_up: list[PlannedCall], number: int, most: int) -> None:
        for sample in self._samples_for(tool)[:most]:
            if tool not in self.recipes and sample not in set_up:
                await self._try_after(tool, [sample, *set_up], number, _FEW_TRIES * (1 + number))

    def _samples_for(self, tool: Tool) -> list[PlannedCall]:
        """Files for the paths that its last failure was about, or for which we had nothing of our own."""
        failure, folders = self.failures.get(tool), self.knowledge.folders
        if tool in self.recipes or failure is None or failure.arguments is None:
            return []
        chosen, samples = failure.arguments.chosen, []
        slots = [slot for slot in chosen if (slot.is_path or slot.name in tool.takes_files) and not slot.wants_new]
        slots = [slot for slot in slots if slot in failure.blamed or (slot.is_required and not chosen[slot].live)]
        slots.sort(key=lambda slot: (slot.is_folder, bool(chosen[slot].live)))
        places = [folder for folder in reversed(folders.usable) if folder in folders.writable]
        for slot in slots[:2]:
            asked = self.knowledge.asked_extensions(slot)
            kinds = [kind for kind in asked or self.knowledge.likely_extensions(slot) if kind in EXTENSIONS]
            for place, kind in product(places, kinds[:2] or [".png"] * bool({".jpg", ".jpeg"} & set(asked))):
                samples.append(sample_file(place, kind, in_own_folder=slot.is_folder))
            if not (slot.is_file or asked):
                samples += [sample_file(place, kinds[0], in_own_folder=True) for place in places]
        return list(dict.fromkeys(samples))

    async def _try_after(self, tool: Tool, set_up: list[PlannedCall], number: int, tries: int) -> None:
        is_last_resort = number >= 2
        key = (tool, tuple(set_up), is_last_resort, tries)
        is_done = tool in self.recipes and tool.role is not Role.DELETE and number > 0
        if key in self._tried or is_done or (not set_up and tool in self.recipes):
            return
        self._tried.add(key)
        episode = self.new_episode()
        for call in set_up:
            await episode.make(call)
        await self._search(tool, episode, tries, as_last_resort=is_last_resort)

    async def variants(self, tool: Tool) -> AsyncIterator[list[PlannedCall]]:
        """Other sequences that end in the tool, now that all that can go before it is known."""
        # Of several fillers, one may undo what another made.
        singles = (self._set_up_for(tool, 1, 1, skipped=skipped) for skipped in range(_SINGLE_FILLERS // 2))
        for number, calls in enumerate(dict.fromkeys(map(tuple, (self._set_up_for(tool, 0, 3), *singles)))):
            episode = self.new_episode()
            for call in calls:
                await episode.make(call)
            set_up, search = episode.calls, ArgumentSearch(tool, episode, self.knowledge)
            result = await search.run(_FEW_TRIES if number else _TRIES[0], wants_content=tool.role is Role.READ)
            if result.call and result.arguments:
                yield [*set_up, result.call]
                if tool.role is not Role.READ and not number:
                    for call in search.variations(result.arguments)[:_MAX_VARIATIONS]:
                        yield [*set_up, call]

    def openings(self) -> list[Recipe]:
        """What a tool may lack if it works on a server that has been used, and not on a fresh one."""
        starts = [each for each in self.recipes.values() if is_a_start(each.call) and _takes_one_call(each)]
        return sorted(starts, key=lambda each: not each.call.tool.is_opening)[:3]

    def _set_up_for(
        self, tool: Tool, number: int, fillers: int, *, only_named: bool = False, skipped: int = 0
    ) -> list[PlannedCall]:
        """The recipes that give what it names, and so many `fillers`, which write what it may need unnamed.

        With `only_named`, a filler must make something that the tool's name or parameters speak of.
        """
        others = [
            recipe for other, recipe in self.recipes.items() if other is not tool and other.role is not Role.DELETE
        ]
        others = [recipe for recipe in others if all(call.tool is not tool for call in recipe.calls)]
        failure = self.failures.get(tool)
        error = (failure.outcome.failure or "") if failure and failure.outcome else ""
        chosen = list(self._providers(tool, others, number))
        if tool not in self._stands_alone and not chosen:  # It failed alone, and names nothing that it lacks.
            chosen = [each for each in others if each.call.tool.is_opening and _takes_one_call(each)][:2]
        said = f"{error} {self.knowledge.first_errors.get(tool, '')}".replace(tool.name, "")
        named = [recipe for recipe in others if re.search(rf"\b{re.escape(recipe.call.tool.name)}\b", said)]
        chosen = sorted([*chosen, *named], key=lambda each: not each.call.tool.is_opening)
        roles = (Role.CREATE,) if number == 0 else (Role.CREATE, Role.CHANGE)
        writers = [recipe for recipe in others if recipe.call.tool.role in roles]
        writers = writers or [recipe for recipe in others if recipe.call.tool.role is Role.CHANGE]
        writers.sort(key=lambda recipe: -relevance(tool, recipe, error))
        if number >= 3:
            writers = self._random.sample(writers[:8], len(writers[:8]))
        included = {call for recipe in chosen for call in recipe.calls}
        kinds = {(each.call.tool.role, each.call.tool.subject): each for each in reversed(writers)}
        writers = [each for each in writers if each in kinds.values() or number >= 2]
        if only_named:
            spoken = frozenset(tool.nouns).union(*map(nouns_of, as_list(tool.schema.get("required"))))
            spoken -= {each.tool.subject for each in included} | {tool.subject if tool.role is Role.CREATE else ""}
            writers = [each for each in writers if each.call.tool.subject in spoken]
        chosen += [each for each in writers if each.call not in included][skipped : skipped + fillers]
        calls: dict[PlannedCall, None] = {}
        for recipe in chosen:
            if len({*calls, *recipe.calls}) <= _MAX_SET_UP:
                calls |= dict.fromkeys(recipe.calls)
        # Reads come last, so that they see what the writes made, unless a write needs them.
        needed = set(needed_by([call for call in calls if call.tool.role is not Role.READ], list(calls)))
        return sorted(calls, key=lambda call: call not in needed)

    def _providers(self, tool: Tool, others: Sequence[Recipe], number: int) -> Iterator[Recipe]:
        """For each slot, the recipes whose last call gives a value that fits it best."""
        for slot in self.slots_of(tool):
            if slot.is_choice or (slot.names_what_is_made and not slot.is_path) or slot.wants_new:
                continue
            scored = []
            for recipe in others:
                is_read = recipe.call.tool.role is Role.READ
                usable = (
                    live
                    for live in recipe.gives
                    if live.is_ours or self.knowledge.may_borrow(slot, as_last_resort=number >= 2)
                )
                score = (
                    max((fit(slot, live) for live in usable), default=0)
                    - 0.15 * len(recipe.calls)
                    - is_read
                    - 2 * (recipe.call.tool.verb in ENDING_VERBS)
                )
                if score > (GOOD_FIT - 2 if slot.is_required else GOOD_FIT + 1 - min(number, 1)):
                    scored.append((score, recipe))
            scored.sort(key=lambda pair: -pair[0])
            if slot.is_required or slot.is_id or number:
                yield from (recipe for _, recipe in scored[: 1 if number < 2 or not slot.is_required else 2])

    def slots_of(self, tool: Tool) -> list[Slot]:
        guess = ArgumentSearch(tool, self.new_episode(), self.knowledge).first_guess()
        blamed = {slot.path for slot in self.failures[tool].blamed} if tool in self.failures else set()
        return [
            slot
            for slot, each in guess.chosen.items()
            if each is not OMITTED or slot.is_required or slot.is_id or slot.path in blamed
        ]


def is_a_start(call: PlannedCall) -> bool:
    """Whether it may leave the server with a "current" thing."""
    return call.tool.is_opening or (call.tool.role is Role.CREATE and call.tool.verb in STARTING_VERBS)


def _first_to_server(calls: list[PlannedCall]) -> PlannedCall:
    return next(call for call in calls if call.tool is not WRITE)


def _takes_one_call(recipe: Recipe) -> bool:
    return sum(call.tool is not WRITE for call in recipe.calls) == 1


def _starting_order(tool: Tool) -> tuple[bool, bool]:
    return tool.verb in STARTING_VERBS, tool.role is Role.CREATE


def relevance(tool: Tool, recipe: Recipe, error: str = "") -> float:
    """How likely it is that what the recipe writes matters to the tool."""
    other = recipe.call.tool
    nouns = frozenset(other.nouns)
    parameters = frozenset().union(*map(nouns_of, tool.parameters))
    shared = len(tool.parameters.keys() & other.parameters.keys())
    content = sum(isinstance(value, str) for _, value in leaves(recipe.call.args)) * bool(
        new_names(recipe.call, recipe.calls)
    )
    # One that makes footnotes has no need of other footnotes.
    own = set(tool.nouns) - ({tool.subject} if tool.role is Role.CREATE else set())
    is_undone = other.verb in ENDING_VERBS and f"un{other.verb}" not in tool.nouns and tool.verb != "restore"
    return (
        3 * (other.subject in own)
        + 0.5 * len(nouns & own)
        + 2.5 * (other.subject in parameters and other.subject != tool.subject)
        + 2 * (other.subject in nouns_of(error[:300]))
        + (other.subject in tool.topics)
        + 0.3 * min(shared, 2)
        + 0.4 * min(content, 7)
        + (other.role is Role.CREATE)
        - 0.3 * len(recipe.calls)
        - 0.2 * len(other.nouns)
        - 4 * is_undone
    )


def _shows_nothing(value: Json) -> bool:
    if isinstance(value, str):
        return len(value) < 80 and bool(re.search(r"(?i)^\W*$|\b(?:no|empty|0)\b", value))
    return (
        "[]" in to_json(value)
        and not any(int in map(type, path) for path, _ in leaves(value))
        and "{" not in as_text(value)[1:]
    )
