"""The search for arguments that a tool accepts, led by what its errors say."""

import heapq
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mcp_workbench.authoring.drafting.samples import MARK
from mcp_workbench.core.jsonvalue import KeyPath, leaves, to_json
from mcp_workbench.learning.exploring.arguments import OMITTED, ArgumentBuilder, Arguments
from mcp_workbench.learning.exploring.candidates import Candidate, Candidates, Knowledge, Nested
from mcp_workbench.learning.exploring.clues import mentions
from mcp_workbench.learning.exploring.episodes import Episode, MissingValueError, Outcome, PlannedCall, made_up_names
from mcp_workbench.learning.exploring.pool import live_values
from mcp_workbench.learning.exploring.slots import Slot
from mcp_workbench.learning.exploring.tools import Role, Tool, nouns_of

_TRIES_FOR_A_BETTER_READ = 4
_GIVE_UP_COST = 6.0
_LACKS_A_FILE = re.compile(r"(?i)\b(?:file|path) (?:\S+ )?(?:not found|does not exist)|no such file")
_MAKING_VERBS = ("create", "new", "make", "save", "export")


@dataclass(order=True)
class _Guess:
    cost: float
    order: int
    choices: dict[Slot, Candidate] = field(compare=False)
    changed: Slot | None = field(default=None, compare=False)
    was_blamed: bool = field(default=False, compare=False)
    was_quoted: bool = field(default=False, compare=False)
    was_lacking: bool = field(default=False, compare=False)
    start: dict[KeyPath, Candidate] = field(default_factory=dict, compare=False)


@dataclass
class SearchResult:
    call: PlannedCall | None = None
    """The one that succeeded. The episode has kept it."""
    arguments: Arguments | None = None
    """Of that call, or else of the one that got furthest."""
    outcome: Outcome | None = None
    blamed: list[Slot] = field(default_factory=list)
    held_back: bool = False
    """No call was made, since any might have changed what was there before."""


def _is_missing(message: str) -> bool:
    return bool(
        re.search(
            r"(?i)not (?:found|exist|registered|in )|n't exist|no such|unknown|no \w+ (?:with|named)", message[:500]
        )
    )


def _is_about_form(message: str) -> bool:
    words = r"invalid|must|match|pattern|character|letter|length|long|case|format|only|valid"
    return not _is_missing(message) and bool(re.search(f"(?i){words}", message[:500]))


def _signature(outcome: Outcome) -> str:
    """The same for two errors that differ only in what they repeat of the call."""
    signature = (outcome.failure or "")[:400]
    for _, value in leaves(outcome.args):
        signature = signature.replace(value, "") if isinstance(value, str) and len(value) > 1 else signature
    return re.sub(r"\d+|wb\w+", "", signature)


class ArgumentSearch:
    """Best first: an error that is new is taken for progress, and the slots that it names are changed next."""

    def __init__(self, tool: Tool, episode: Episode, knowledge: Knowledge, *, as_last_resort: bool = False) -> None:
        self._tool, self._episode, self._knowledge = tool, episode, knowledge
        pool = live_values(episode, knowledge.existing)
        self._source = Candidates(knowledge, episode, pool, as_last_resort=as_last_resort)
        self._builder = ArgumentBuilder(tool, self._source)
        self._order = itertools.count()
        self._queue = [_Guess(0, next(self._order), {})]
        if start := knowledge.furthest.get(tool):  # What looked like progress may have been none.
            self._queue = [_Guess(0, next(self._order), {}, start=start), _Guess(0.5, next(self._order), {})]
        self._tried: set[str] = set()
        self._errors: set[str] = set()

    def first_guess(self) -> Arguments:
        return self._builder.build({})

    def variations(self, arguments: Arguments) -> list[PlannedCall]:
        """Of a call that succeeded but seemed to change nothing: with another thing to look for, place or setting."""
        ranked: list[tuple[float, Slot, Candidate]] = []
        for slot, chosen in arguments.chosen.items():
            others = [each for each in self._builder.candidates(slot) if each.planned != chosen.planned]
            if chosen is OMITTED:
                is_plain = not (slot.is_id or slot.is_path) and not arguments.extras
                ranked += [(3 + len(ranked) * 0.01, slot, each) for each in others[:1] if is_plain]
            elif not (
                slot.is_path
                or slot.is_id
                or (chosen.live and not slot.is_lookup)
                or (made_up_names(chosen.planned) and not chosen.live)
            ):
                close = [each for each in others if each.score > chosen.score - 1.5][:2]
                ranked += [(rank + (not slot.is_lookup), slot, each) for rank, each in enumerate(close)]
        fixed = {
            slot: each for slot, each in arguments.chosen.items() if slot not in arguments.extras or each is OMITTED
        }
        built = (self._builder.build({**fixed, slot: each}) for _, slot, each in sorted(ranked, key=lambda one: one[0]))
        return [PlannedCall(self._tool, each.planned) for each in built if self._is_worth_trying(each)]

    async def run(self, tries: int, *, wants_content: bool = False) -> SearchResult:
        """With `wants_content`, a read that shows nothing of ours is kept only if no other is found."""
        result, best_cost = SearchResult(held_back=True), _GIVE_UP_COST * 2
        while self._queue and tries > 0:
            guess = heapq.heappop(self._queue)
            arguments = self._builder.build(guess.choices, guess.start)
            result.arguments = result.arguments or arguments
            if guess.cost > _GIVE_UP_COST or not self._is_worth_trying(arguments):
                continue
            tries, result.held_back = tries - 1, False
            call = PlannedCall(self._tool, arguments.planned)
            outcome = await self._episode.attempt(call)
            if outcome.failure is None:
                has_content = not wants_content or bool(self._episode.shown_names(outcome))
                if has_content or result.call is None:
                    result = SearchResult(call, arguments, outcome)
                if has_content:
                    break
                tries, self._queue = min(tries, _TRIES_FOR_A_BETTER_READ), []
                self._push_other_subjects(guess, arguments)
            elif result.call is None:
                blamed = self._blamed(arguments, outcome.failure)
                cost = self._expand(guess, arguments, outcome, blamed)
                if cost < best_cost:
                    result, best_cost = SearchResult(None, arguments, outcome, blamed), cost
                    if cost < 0:
                        self._remember_progress(guess)
        if result.call and result.outcome and result.arguments:
            self._episode.outcomes[result.call] = result.outcome
            self._remember(result.arguments)
            self._knowledge.shown |= {
                MARK.sub(r"{{\1}}", name)
                for name in self._episode.shown_names(result.outcome)
                if self._tool.role is Role.READ
            }
        return result

    def _is_worth_trying(self, arguments: Arguments) -> bool:
        tool, knowledge = self._tool, self._knowledge
        try:
            key = to_json(self._episode.filled(arguments.planned))
        except MissingValueError:
            return False
        files = [each.planned for slot, each in arguments.chosen.items() if slot.is_path and len(slot.path) == 1]
        files = [file for file in files if made_up_names(file)]
        if arguments.unfilled or key in self._tried or len(set(files)) < len(files):
            return False
        self._tried.add(key)
        is_drastic = tool.verb == "reset" or (tool.role is Role.CHANGE and tool.is_marked("destructiveHint"))
        names_a_place = any(slot.is_path and each is not OMITTED for slot, each in arguments.chosen.items())
        is_sweeping = (tool.role is Role.DELETE or (is_drastic and not names_a_place)) and not arguments.names_ours
        is_harmless = bool(knowledge.empty) and knowledge.empty.issuperset(set(tool.nouns) - {"everything", "data"})
        return not is_sweeping or is_harmless or tool.name in knowledge.unguarded

    def _blamed(self, arguments: Arguments, message: str) -> list[Slot]:
        """Those whose value the message repeats, and those that it names."""
        message = message[:2000].replace(self._tool.name, "")
        quoted = self._quoted(arguments, message)
        paths = [slot for slot, chosen in arguments.chosen.items() if slot.is_path and chosen is not OMITTED]
        named = [slot for slot in arguments.chosen if mentions(message, slot.name)]
        if _is_missing(message):  # "Request not found" is about `request_id`.
            lacking = nouns_of(message[:80])
            named += [slot for slot in arguments.chosen if slot.is_id and slot.nouns and slot.nouns <= lacking]
        if any(slot.is_path for slot in quoted):  # It says which path it means.
            named = [slot for slot in named if slot not in paths]
        elif re.search(r"(?i)\b(path|file|director)", message):
            named += paths
        return [slot for slot in arguments.chosen if slot in quoted or slot in named]

    def _quoted(self, arguments: Arguments, message: str) -> list[Slot]:
        quoted = []
        for slot, chosen in arguments.chosen.items():
            if chosen is not OMITTED and not isinstance(chosen.planned, Nested):
                text = str(self._episode.filled(chosen.planned))[:200]
                text = os.path.basename(text) or text if slot.is_path else text
                quoted += [slot] * bool(text and re.search(rf"(?<!\w){re.escape(text)}(?![\w/])", message))
        return quoted

    def _expand(self, guess: _Guess, arguments: Arguments, outcome: Outcome, blamed: list[Slot]) -> float:
        """Queue the neighbours of a guess that failed. Returns how far off it seems to be."""
        message = outcome.failure or ""
        self._knowledge.folders.learn_from(message, to_json(outcome.args))
        signature, is_first = _signature(outcome), not self._errors
        is_new = signature not in self._errors and signature != self._knowledge.first_errors.get(self._tool)
        self._errors.add(signature)
        self._knowledge.first_errors.setdefault(self._tool, signature)
        changed, quoted = guess.changed, self._quoted(arguments, message[:2000])
        if len(quoted) == 1 and arguments.chosen[quoted[0]].is_made_up and _LACKS_A_FILE.search(message[:500]):
            self._tool.takes_files.add(quoted[0].name)
        if changed and not guess.was_blamed and (changed in blamed or not is_new):
            return _GIVE_UP_COST  # It broke a slot that was right, or changed nothing.
        if changed in quoted and guess.was_lacking and arguments.chosen[changed].is_made_up:
            return _GIVE_UP_COST
        if changed in quoted and not guess.was_quoted and (_is_missing(message) or changed.is_id):
            return _GIVE_UP_COST
        is_progress = is_new and changed not in quoted and (changed not in blamed or changed.is_path)
        cost = 0 if is_first else min(guess.cost, 0) - 1 if is_progress else guess.cost + (0.3 if is_new else 1.2)
        # While it names what nobody made, no other argument matters.
        lacking = [slot for slot in blamed if arguments.chosen[slot].is_made_up and (slot in quoted or slot.is_id)]
        lacking = lacking if _is_missing(message) else []
        is_about_a_path = len(quoted) == 1 and quoted[0].is_path and not arguments.chosen[quoted[0]].live
        for step, slot, candidate in self._neighbours(arguments, message, blamed):
            if is_about_a_path and slot not in blamed:
                continue
            is_vain = bool(lacking) and (slot not in lacking or (candidate.is_made_up and not slot.wants_new))
            is_vain &= not (slot.is_path and slot.is_folder and not candidate.is_made_up)
            is_vain &= not (slot in lacking and slot.is_path and self._tool.verb in _MAKING_VERBS)
            if not is_vain and (not candidate.is_respelling or _is_about_form(message)):
                choices, marks = {**guess.choices, slot: candidate}, (slot in blamed, slot in quoted, slot in lacking)
                heapq.heappush(self._queue, _Guess(cost + step, next(self._order), choices, slot, *marks, guess.start))
        extras = [slot for slot in arguments.extras if slot not in guess.choices and not arguments.chosen[slot].live]
        if extras and not lacking and not is_about_a_path:
            bare = {**guess.choices, **dict.fromkeys(extras, OMITTED)}
            step = 0.9 if set(blamed).isdisjoint(extras) else 0.1
            heapq.heappush(self._queue, _Guess(cost + step, next(self._order), bare, start=guess.start))
        return cost

    def _neighbours(
        self, arguments: Arguments, message: str, blamed: list[Slot]
    ) -> Iterator[tuple[float, Slot, Candidate]]:
        for place, (slot, chosen) in enumerate(arguments.chosen.items()):
            others = [each for each in self._builder.candidates(slot) if each.planned != chosen.planned]
            is_absent = chosen is OMITTED
            if slot in blamed:
                if slot in arguments.extras and not is_absent:
                    yield 0.35, slot, OMITTED
                suggested = self._source.from_message(slot, message)
                # A live value that fits well is more often named in an error than the cause of it.
                doubt = 1.5 if chosen.live and chosen.score > 7 and not _is_missing(message) else 0.0
                yield from (
                    (doubt + 0.15 + 0.3 * is_absent + rank * 0.25, slot, each) for rank, each in enumerate(suggested)
                )
                yield from (
                    (doubt + 0.2 + 0.1 * (not is_absent) + rank * 0.3, slot, each) for rank, each in enumerate(others)
                )
            elif is_absent:
                yield from ((2.1 + place * 0.03, slot, each) for each in others[:1])
            else:
                if not blamed and not chosen.live and not slot.is_path:
                    suggested = self._source.from_message(slot, message)[:2]
                    yield from ((1.4 + rank * 0.3, slot, each) for rank, each in enumerate(suggested))
                base = 3 if blamed and chosen.live and chosen.score > 7 else 1.6 if blamed else 1
                pace = 0.6 if blamed else 0.2
                steps = (base + max(chosen.score - each.score, 0) * 0.35 + at * pace for at, each in enumerate(others))
                yield from ((step, slot, each) for step, each in zip(steps, others[:5], strict=False))

    def _push_other_subjects(self, guess: _Guess, arguments: Arguments) -> None:
        for slot, chosen in arguments.chosen.items():
            if chosen is not OMITTED and (slot.is_lookup or slot.is_path or chosen.live):
                for each in self._builder.candidates(slot)[:5]:
                    if each.score > 4:
                        choices = {**guess.choices, slot: each}
                        heapq.heappush(self._queue, _Guess(-each.score, next(self._order), choices, start=guess.start))

    def _remember_progress(self, guess: _Guess) -> None:
        plain = {
            slot.path: each
            for slot, each in guess.choices.items()
            if not (each.live or each.is_made_up or slot.is_path or slot.is_id) and not 0 < each.score < 1
        }
        self._knowledge.furthest[self._tool] = guess.start | plain

    def _remember(self, arguments: Arguments) -> None:
        folders = self._knowledge.folders
        for slot, chosen in arguments.chosen.items():
            planned = chosen.planned
            if slot.is_path and isinstance(planned, str) and "{{tag}}" in planned and self._tool.role is Role.CREATE:
                inside = [folder for folder in folders.usable if planned.startswith(f"{folder}/")]
                folders.proven = max(inside, key=len, default=folders.proven)
                if (extension := os.path.splitext(planned)[1]) and extension not in folders.extensions:
                    folders.extensions.append(extension)
            if slot.is_path and made_up_names(planned) and (extension := os.path.splitext(planned)[1]):
                worked = self._knowledge.extensions["", slot.name]
                worked += [extension] * (not worked and self._tool.role is not Role.READ)
            is_folder = slot.is_path and planned in folders.offered and slot.nouns
            if isinstance(planned, str) and (is_folder or "{{" not in planned) and not chosen.live:
                for tool in (self._tool.name, ""):
                    known = self._knowledge.accepted[tool, slot.name]
                    known += [planned] * (planned not in known)
