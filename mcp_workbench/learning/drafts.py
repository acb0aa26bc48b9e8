"""A scenario as a test: its name, its variables and its draft."""

from collections.abc import Mapping
from dataclasses import replace

from mcp_workbench.authoring.drafting.draft import Draft, ObservedCall
from mcp_workbench.authoring.drafting.locators import Locator, values_in
from mcp_workbench.authoring.drafting.replay import DraftTest
from mcp_workbench.authoring.scaffold import WRITES
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, leaves, to_json
from mcp_workbench.core.text import one_line, words_in_name
from mcp_workbench.learning.composing import Evidence, Scenario
from mcp_workbench.learning.exploring.episodes import DERIVED_TAGS, TAG, new_tags
from mcp_workbench.learning.exploring.explorer import Recipe
from mcp_workbench.learning.exploring.folders import SCRATCH
from mcp_workbench.learning.exploring.sample_files import WRITE
from mcp_workbench.learning.exploring.tools import Role
from mcp_workbench.learning.model import LearnedTest


def draft_test(scenario: Scenario, untouched: Recipe | None, own_vars: Mapping[str, Json]) -> DraftTest:
    """`untouched` is the tool's success before anything was written. `own_vars` are those that the file lacks."""
    episode, calls = scenario.episode, [call for call in scenario.calls if call.tool is not WRITE]
    files = [call.args for call in scenario.calls if call.tool is WRITE]
    everything = [*calls, *(witness.call for witness in scenario.witnesses)]
    observed: list[ObservedCall] = []
    for call in calls:
        outcome = scenario.refusal if scenario.refusal and call is calls[-1] else episode.outcomes[call]
        observed.append(episode.observed(call, everything, outcome))
        observed[-1].is_checked = call is calls[-1]
    for witness in scenario.witnesses:
        observed.append(episode.observed(witness.call, everything, witness.after))
        if witness.before and not witness.before.failure and not witness.is_checked_whole:
            observed[-1].before = witness.before.answer
    observed[len(calls) - 1].captured = _ids_read_back(scenario)
    draft = Draft(observed, episode.variables)
    if (
        untouched
        and len(everything) == 1
        and not files
        and untouched.call.args == calls[0].args
        and not scenario.refusal
    ):
        first = untouched.episode.outcomes[untouched.call]
        draft.observe([first.answer] if first.answer else [], untouched.episode.variables, [first.args])
    text = to_json([files, draft.steps()])
    derived = {name: rule for name, rule in DERIVED_TAGS.items() if f"{{{{{name}}}}}" in text}
    variables: JsonObject = {"tag": "{{$unique}}"} if derived or TAG in text or any(c.names for c in everything) else {}
    variables |= {name: value for name, value in own_vars.items() if f"{{{{{name}}}}}" in text}
    only_reads = all(is_read_only(call.tool.definition) for call in everything)
    keys: JsonObject = {} if only_reads and all(f["write"].startswith(SCRATCH) for f in files) else {"tags": [WRITES]}
    keys |= {"vars": variables} if variables else {}
    reads = [call for call in everything[len(calls) - 1 :] if call.tool.role is Role.READ]
    may_meet_itself = "tags" in keys and any(not (call.names or call.sources) for call in reads)
    prelude = [{"set": derived}] * bool(derived) + files
    return DraftTest(_title(scenario), draft, keys, prelude, new_tags, may_meet_itself)


def opening_step(recipe: Recipe) -> JsonObject:
    """For `before_all`. On data that lasts, it has been done already."""
    observed = recipe.episode.observed(recipe.call, recipe.calls, recipe.episode.outcomes[recipe.call])
    return Draft([observed], recipe.episode.known).steps(with_checks=False)[0] | {"allow_error": "any"}


def finished(test: DraftTest, scenario: Scenario) -> LearnedTest:
    """If loosening left nothing to check of the reads after a write, they go, and the name no longer promises them."""
    data, count = test.written(), len(scenario.witnesses)
    if count and not any("expect" in step for step in data["steps"][-count:]):
        scenario = replace(scenario, witnesses=[])
        data |= {"name": _title(scenario), "steps": data["steps"][:-count]}
    return LearnedTest(data["name"], scenario.tool.name, data, scenario.shows)


def _title(scenario: Scenario) -> str:
    return str(escape(one_line(_name(scenario), 120)))


def _ids_read_back(scenario: Scenario) -> list[Locator]:
    """The id that the write returned, if the read shows it on what the write made."""
    episode = scenario.episode
    if scenario.tool.role is not Role.CREATE or not scenario.witnesses:
        return []
    answers = (episode.sample(witness.after) for witness in scenario.witnesses if not witness.after.failure)
    shown = {
        found.value for sample in answers for found in values_in(sample) if found.is_mine and "id" in found.words[-1:]
    }
    sent = {value for _, value in leaves(episode.outcomes[scenario.calls[-1]].args) if isinstance(value, str | int)}
    returned = (found for found in episode.found_in(scenario.calls[-1]) if "id" in found.words[-1:])
    return [found.locator for found in returned if found.value in shown - sent and not found.locator.item][:1]


def _name(scenario: Scenario) -> str:
    tool, calls = scenario.tool, scenario.calls
    if scenario.refusal:
        words = words_in_name(scenario.missing)
        is_bare = words in (["id"], ["name"], ["key"])
        nouns = [noun for noun in tool.nouns if noun not in ("why", "how", "what", "who", "when", "where", "which")]
        return f"{tool.name} refuses an unknown {' '.join([*nouns[:1] * is_bare, *words]).removesuffix('s')}"
    makers = [call.tool.name for call in calls[:-1] if call.tool.role is not Role.READ and call.tool is not WRITE]
    if scenario.witnesses:
        witness = scenario.witnesses[0]
        read = witness.call.tool.name
        if witness.call.tool is tool:
            return f"{tool.name} works once, and refuses the same again"
        if tool.role is Role.DELETE or witness.after.failure:
            verb = "removes" if tool.role is Role.DELETE else "takes away"
            return f"what {tool.name} {verb} is gone from {read}"
        is_gone = (
            witness.before and not scenario.episode.shown_names(witness.after) and witness.evidence is Evidence.NAMED
        )
        if is_gone:
            return f"what {tool.name} takes away is gone from {read}"
        if tool.role is Role.CREATE and witness.evidence > Evidence.CHANGED:
            return f"what {tool.name} makes shows in {read}"
        return f"what {tool.name} changes shows in {read}"
    outcome = scenario.episode.outcomes[calls[-1]]
    if tool.role is Role.READ and makers and scenario.episode.shown_names(outcome):
        return f"{tool.name} {'finds' if tool.verb in ('search', 'find') else 'shows'} what {makers[-1]} made"
    if outcome.answer and any(asked["kind"] == "elicitation" for asked in outcome.answer.values["questions"]):
        return f"{tool.name} asks first"
    if sample := next((call for call in calls if call.tool is WRITE and not makers), None):
        does = "shows" if tool.role is Role.READ and scenario.episode.shown_names(outcome) else "takes"
        return f"{tool.name} {does} a new .{sample.args['write'].rpartition('.')[2]} file"
    if tool.role is Role.READ and makers and (calls[-1].names or calls[-1].sources):
        return f"{tool.name} answers for what {makers[-1]} made"
    return f"{tool.name} answers as expected" + (f" after {makers[-1]}" if makers else "")
