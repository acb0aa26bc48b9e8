"""Holding `readOnlyHint` and `idempotentHint` against what the tools do."""

from collections.abc import AsyncIterator, Sequence

from mcp_workbench.learning.composing import Evidence, Scenario, evidence_of
from mcp_workbench.learning.exploring.episodes import Episode, PlannedCall
from mcp_workbench.learning.exploring.explorer import Explorer, Recipe
from mcp_workbench.learning.exploring.tools import Role
from mcp_workbench.learning.model import Contradiction

_MAX_WATCHERS = 4


async def _changes(episode: Episode, call: PlannedCall, reads: Sequence[PlannedCall]) -> PlannedCall | None:
    """A read that answers the same twice before the call and twice after it, but not the same across it."""
    before = [await episode.attempt(read) for read in reads]
    if (await episode.attempt(call)).failure is not None:
        return None
    for read, old in zip(reads, before, strict=True):
        new = await episode.attempt(read)
        if evidence_of(episode, old, new) and not evidence_of(episode, new, await episode.attempt(read)):
            return read
    return None


async def _changes_every_time(
    explorer: Explorer, set_up: Sequence[PlannedCall], call: PlannedCall, reads: Sequence[PlannedCall]
) -> PlannedCall | None:
    """In two episodes, since a clock may tick between any two reads."""
    for _ in range(2):
        episode = explorer.new_episode()
        if not await episode.make_all(set_up) or (read := await _changes(episode, call, reads)) is None:
            return None
        reads = [read]
    return reads[0]


async def contradictions(explorer: Explorer, scenarios: Sequence[Scenario]) -> AsyncIterator[Contradiction]:
    reads = [recipe for tool, recipe in explorer.recipes.items() if tool.role is Role.READ]
    for recipe in reads:
        tool = recipe.call.tool
        if tool.is_marked("readOnlyHint") and (watchers := _watchers(recipe, reads)):
            set_up = list(dict.fromkeys(call for each in (recipe, *watchers) for call in each.calls[:-1]))
            if read := await _changes_every_time(explorer, set_up, recipe.call, [each.call for each in watchers]):
                message = f"it is marked read-only, but {read.tool.name} answers differently after it"
                yield Contradiction(tool.name, "readOnlyHint", read.tool.name, message)
    for scenario in scenarios:
        shown = [each.call for each in scenario.witnesses if each.evidence > Evidence.NONE and not each.after.failure]
        if not (scenario.tool.is_marked("idempotentHint") and shown):
            continue
        if read := await _changes_every_time(explorer, scenario.calls, scenario.calls[-1], shown):
            message = f"it is marked idempotent, but the same call again changes what {read.tool.name} answers"
            yield Contradiction(scenario.tool.name, "idempotentHint", read.tool.name, message)


def _watchers(recipe: Recipe, reads: Sequence[Recipe]) -> list[Recipe]:
    """The other reads that are likeliest to see what it touches."""

    def distance(other: Recipe) -> tuple[int, int]:
        return len(set(other.calls[:-1]) - set(recipe.calls)), -len(
            set(other.call.tool.nouns) & set(recipe.call.tool.nouns)
        )

    return sorted((other for other in reads if other is not recipe), key=distance)[:_MAX_WATCHERS]
