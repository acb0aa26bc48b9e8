"""The live values of an episode, and how well each suits a slot."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from mcp_workbench.core.jsonvalue import Json, leaves
from mcp_workbench.learning.exploring.episodes import Episode, PlannedCall, Returned, made_up_names, new_names
from mcp_workbench.learning.exploring.sample_files import COLUMNS, WRITE
from mcp_workbench.learning.exploring.slots import GENERIC_WORDS, ID_WORDS, NAME_WORDS, PATH_WORDS, Slot
from mcp_workbench.learning.exploring.tools import Role, nouns_of, singular, words_of

GOOD_FIT = 6.0
"""A value that fits so well is likely to be what the slot is for."""
_COLUMN_WORDS = frozenset({"column", "field", "header"})


@dataclass(frozen=True, eq=False)
class LiveValue:
    """Something that a successful call sent or returned."""

    value: Json
    planned: Json
    """What stands for it in a planned call."""
    words: tuple[str, ...]
    about: frozenset[str]
    call: PlannedCall
    is_ours: bool
    """It names something that this episode made."""
    is_new: bool = True
    """No earlier call had it."""

    @property
    def is_path(self) -> bool:
        is_relative = self.words[-1:] and self.words[-1] in PATH_WORDS and isinstance(self.value, str)
        return bool(is_relative) or (isinstance(self.planned, str) and bool(re.match(r"\{\{[^}]+\}\}/", self.planned)))


def live_values(episode: Episode, existing: Set[tuple[str, str]]) -> list[LiveValue]:
    """`existing` are the values, with the last word of their keys, that were there before anything was written."""
    values: list[LiveValue] = []
    for call in episode.calls:
        own = list(_sent(episode, call))
        values += own
        ours = [
            live.planned for live in values if live.is_ours and (live.is_path or isinstance(live.planned, Returned))
        ]
        is_about_ours = any(planned in ours for _, planned in leaves(call.args))
        for value in _returned(episode, call, existing, is_about_ours):
            same = next((other for other in values if other.value == value.value), None)
            is_repeat = same is not None and (isinstance(value.value, str) or same.words[-1:] == value.words[-1:])
            if same and is_repeat and (isinstance(value.value, str) or same.about & value.about):
                is_ours = same.is_ours or (same in own and value.is_ours)
                value = replace(value, planned=same.planned, is_ours=is_ours, is_new=same in own and same.is_new)
            values.append(value)
    return values


def _sent(episode: Episode, call: PlannedCall) -> Iterator[LiveValue]:
    if call.tool.role is Role.READ:
        return
    if call.tool is WRITE:
        yield from _of_sample(episode, call)
        return
    introduced = new_names(call, episode.calls)
    for path, planned in leaves(call.args):
        if not isinstance(planned, str):
            continue
        keys, names = [key for key in path if isinstance(key, str)], made_up_names(planned)
        words = tuple(word for word in words_of(keys[-1]) if word != "new") or ("value",)
        about = frozenset(call.tool.nouns).union(*map(nouns_of, keys[:-1]))
        is_new = not introduced.isdisjoint(names)
        if len(path) > 2 and isinstance(path[-2], int) and isinstance(path[-1], int):  # A cell of a table.
            if path[-2] == 0:
                yield LiveValue(episode.filled(planned), planned, ("column", "name"), _COLUMN_WORDS, call, True)
        elif " " not in planned or not names:
            yield LiveValue(episode.filled(planned), planned, words, about, call, bool(names), is_new or not names)
        if " " in planned:  # A name inside a sentence or a statement says by its stem what it is of.
            for name in introduced.intersection(names):
                stem = nouns_of(name.partition("{{")[0])
                yield LiveValue(episode.filled(name), name, (*sorted(stem), "name"), about | stem, call, True)


def _of_sample(episode: Episode, call: PlannedCall) -> Iterator[LiveValue]:
    def live(planned: str, *words: str) -> LiveValue:
        return LiveValue(episode.filled(planned), planned, words, frozenset(words[:1]), call, True)

    path, text = call.args["write"], call.args.get("text", "")
    yield live(path, "file", "path")
    if made_up_names(folder := path.rpartition("/")[0]):
        yield live(folder, "folder", "path")
    yield from (live(name, name.split("_")[1], "name") for name in made_up_names(text))
    for column in (column for column in COLUMNS if column in text):
        yield replace(live(column, "column", "name"), about=_COLUMN_WORDS)


def _returned(
    episode: Episode, call: PlannedCall, existing: Set[tuple[str, str]], is_about_ours: bool
) -> Iterator[LiveValue]:
    tool = call.tool
    for found in episode.found_in(call):
        words = tuple(map(singular, found.words)) or ("id",)
        keys = [key for key in found.locator.path if isinstance(key, str)]
        # A number could be anything's. In the answer of `get_item_history`, `id` is not that of an item.
        owners = [tool.subject] if str(found.value).isdecimal() and words == ("id",) else tool.nouns
        about = frozenset(owners).union(*map(nouns_of, keys[:-1]))
        if found.locator.regex and words[-1] not in GENERIC_WORDS:  # As in "Created note 3".
            words = (*words[-1:], "id" if any(map(str.isdigit, str(found.value))) else "name")
        was_there = (words[-1], str(found.value)) in existing
        nouns = frozenset(words) - GENERIC_WORDS
        if tool.role is Role.READ:  # Of an item that is ours, only its own id is: not that of its author.
            is_its_own = not nouns or bool(nouns & about) or bool(found.locator.regex)
            is_ours = (found.is_mine and is_its_own) or (is_about_ours and not was_there)
        else:
            is_made = tool.role is Role.CREATE and len(keys) <= 2 and (not nouns or bool(nouns & about))
            is_ours = is_made or not was_there
        yield LiveValue(found.value, Returned(call, found.locator, found.words), words, about, call, is_ours)


def fit(slot: Slot, live: LiveValue) -> float:
    """From 0, for no reason to try it, to about 11."""
    if live.is_path != slot.is_path and not (slot.is_lookup or (live.is_path and not slot.is_content)):
        return 0
    head, theirs = slot.words[-1], live.words[-1]
    if "type" in (head, theirs) and slot.words != live.words:
        return 0
    their_nouns = frozenset(live.words) - GENERIC_WORDS
    subjects = their_nouns or live.about
    is_made_up = bool(made_up_names(live.planned))
    identifies = theirs in ID_WORDS or theirs in NAME_WORDS
    same_kind = head == theirs or {head, theirs} <= ID_WORDS or {head, theirs} <= NAME_WORDS
    if "base64" in (head, theirs):
        return 9 if head == theirs or ("base64" in slot.topics and theirs == "base64") else 0
    if slot.words == live.words and (slot.nouns or slot.is_end):
        score = 8.0
    elif live.about == _COLUMN_WORDS and (slot.nouns | slot.topics) & _COLUMN_WORDS:
        score = 7.5 if slot.nouns & _COLUMN_WORDS else 4.5
    elif slot.nouns & subjects:
        is_bare = head not in GENERIC_WORDS
        score = 7.5 if same_kind else 7 if is_bare and (identifies or their_nouns) else 5 if identifies else 2
        score = 6.5 if not identifies and their_nouns and head in NAME_WORDS and is_made_up else score
    elif not slot.nouns and (same_kind or identifies or (is_made_up and slot.owners & their_nouns)):
        # In `item_id`, the vague word is the kind of thing after all.
        owners = frozenset(slot.words[:-1]) & GENERIC_WORDS or slot.owners
        is_related = bool(owners & subjects) or (slot.is_end and bool((slot.topics | slot.tool.topics) & subjects))
        score = (3 if same_kind or slot.is_end else 1.5) + 4 * is_related
    elif identifies and (slot.topics & subjects):
        score = 4.5 if same_kind or head not in GENERIC_WORDS else 2
    else:
        score = 2 if same_kind and identifies else 1 if is_made_up else 0
    if slot.is_lookup and is_made_up and not live.is_path:
        score = max(score, 5 + 1.5 * ("text" in slot.words and theirs not in NAME_WORDS) + bool(slot.owners & subjects))
    if not score:
        return 0
    is_described = bool((slot.topics or slot.tool.topics) & subjects)
    is_made_here = live.is_new and live.call.tool.role is Role.CREATE
    return (
        score
        + 0.6 * is_described
        + 0.8 * live.is_ours
        + 0.4 * is_made_here
        + 0.3 * (head == theirs)
        - 2 * (not live.is_new)
    )
