"""The values to try in one slot, likeliest first. Nothing that is unsafe gets among them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcp_workbench.client.precheck import Validators
from mcp_workbench.collection.templates import UNIQUE_WORD, escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, is_number, leaves, to_json
from mcp_workbench.learning.exploring.clues import (
    listed_words,
    spelled_extensions,
    spelled_json,
    spelled_keys,
    spelled_length,
    spelled_values,
)
from mcp_workbench.learning.exploring.episodes import TAG, Episode, MissingValueError, Returned, made_up_names
from mcp_workbench.learning.exploring.folders import Folders
from mcp_workbench.learning.exploring.pool import GOOD_FIT, LiveValue, fit
from mcp_workbench.learning.exploring.slots import GENERIC_WORDS, NAME_WORDS, PATH_WORDS, Slot
from mcp_workbench.learning.exploring.tools import DELETING_VERBS, OVERWRITING_VERBS, Role, Tool, word_set, words_of
from mcp_workbench.learning.exploring.usual_values import (
    cell_references,
    extensions_for,
    only_values,
    table_of,
    usual_texts,
)
from mcp_workbench.learning.hints import Hints
from mcp_workbench.probe.safe_values import addresses_for, names_real_host, with_safe_values
from mcp_workbench.schema.examples import example
from mcp_workbench.schema.references import branch_type, branches, choices, item_schema
from mcp_workbench.schema.validation import UnusableSchemaError

HINTED = 100.0
_PADDING = " and some more words"
_MAX_CANDIDATES = 12
_LONGEST_STEM = 13
_POSITIONS = word_set("index idx position pos offset row col column")
_KINDS = word_set("type kind mode action operation format style unit method")
_DRASTIC = DELETING_VERBS | word_set("overwrite reset")
_LIMITS = word_set("limit max k")
_CONSENT = word_set("confirm confirmed confirmation yes sure")


@dataclass(frozen=True, eq=False)
class Nested:
    """Stands for a list or an object whose members are slots of their own."""

    branch: JsonObject


class Candidate(NamedTuple):
    planned: Json
    score: float
    live: LiveValue | None = None
    is_respelling: bool = False
    """It is the same made-up name in another form, for a server that is particular about names."""

    @property
    def is_made_up(self) -> bool:
        """Whether it names something that no call has made."""
        return self.live is None and bool(made_up_names(self.planned))


@dataclass
class Knowledge:
    """What has been learnt of the server that outlasts an episode."""

    folders: Folders
    hints: Hints
    unguarded: frozenset[str] = frozenset()
    """The tools that the user lets change what was there before."""
    makeable: frozenset[str] = frozenset()
    """What the server has tools for making."""
    existing: set[tuple[str, str]] = field(default_factory=set)
    shown: set[str] = field(default_factory=set)
    """The made-up names that some read has shown, which are the ones worth looking for."""
    empty: set[str] = field(default_factory=set)
    """The nouns of the lists, if all of them were empty before the first write."""
    accepted: defaultdict[tuple[str, str], list[Json]] = field(default_factory=lambda: defaultdict(list))
    """Plain values that worked, by tool and parameter. Under the tool "", by parameter alone."""
    extensions: defaultdict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    """Those that an error asked for, by tool and parameter. Under the tool "", those that worked."""
    furthest: dict[Tool, dict[KeyPath, Candidate]] = field(default_factory=dict)
    """The plain values with which a failed search got furthest. The next one starts from them."""
    first_errors: dict[Tool, str] = field(default_factory=dict)
    """What each said when it was called with nothing before it. To hear that again is no progress."""
    asked_for: frozenset[str] = frozenset()
    """The words of every tool's parameters."""

    def asked_extensions(self, slot: Slot) -> list[str]:
        """Those that an error, its description or its name give for it."""
        named = extensions_for(slot.tool.nouns)
        said = sorted(spelled_extensions(slot.description), key=lambda extension: extension not in named)
        return [*self.extensions[slot.tool.name, slot.name], *said, *extensions_for(slot.words)]

    def likely_extensions(self, slot: Slot) -> list[str]:
        tool = slot.tool
        own = (*self.asked_extensions(slot), *self.extensions["", slot.name], *extensions_for(tool.nouns))
        said = (*extensions_for(sorted(slot.topics)), *self.folders.extensions, *extensions_for(sorted(tool.topics)))
        return list(dict.fromkeys([*own, *said, *spelled_extensions(tool.description), ".txt"]))

    def may_borrow(self, slot: Slot, *, as_last_resort: bool) -> bool:
        """Whether it may name what was there before.

        Reading is harmless. So is making something new that refers to it, if no tool makes its like.
        """
        tool = slot.tool
        if tool.role is Role.READ or tool.name in self.unguarded:
            return True
        only_adds = tool.role is Role.CREATE and tool.verb not in OVERWRITING_VERBS and not slot.is_path
        return as_last_resort and only_adds and bool(slot.nouns) and self.makeable.isdisjoint(slot.nouns)


def _with_keys(text: str, score: float) -> Iterator[Candidate]:
    """An object with the members that the text names. Their types are for the search to find."""
    scalars = [{"type": "string"}, {"type": "integer"}]
    members = {
        key: {"anyOf": [{"type": "array", "items": {"anyOf": scalars[::-1]}}] * key.endswith("s") + scalars}
        for key in spelled_keys(text)
    }
    if members:
        yield Candidate(Nested({"type": "object", "properties": members, "required": list(members)}), score)


class Candidates:
    """The source of values for the slots of one tool, in one episode."""

    def __init__(
        self, knowledge: Knowledge, episode: Episode, pool: Sequence[LiveValue], *, as_last_resort: bool
    ) -> None:
        self._knowledge, self._episode, self._pool, self._as_last_resort = knowledge, episode, pool, as_last_resort
        self._folders, self._validators = knowledge.folders, Validators()
        self._taken = {name for call in episode.calls for name in call.names}

    def for_slot(self, slot: Slot) -> list[Candidate]:
        hints = self._knowledge.hints.for_tool(slot.tool.name)
        if slot.path[-1:] == (slot.name,) and slot.name in hints:
            return [Candidate(hints[slot.name], HINTED)]
        found: list[Candidate] = []
        for option in slot.options[:4]:
            found += [each for each in self._for_option(slot, option) if self._is_valid(each.planned, option)]
        worked = self._knowledge.accepted[slot.tool.name, slot.name]
        found = [each._replace(score=max(each.score + 0.01, 8.4)) if each.planned in worked else each for each in found]
        best: dict[object, Candidate] = {}
        for each in sorted(found, key=lambda each: -each.score):
            best.setdefault(each.planned if isinstance(each.planned, Nested) else self._shown(each.planned), each)
        return list(best.values())[: _MAX_CANDIDATES * (2 if slot.is_choice else 1)]

    def from_message(self, slot: Slot, message: str) -> list[Candidate]:
        """What an error says that the slot should have been."""
        if slot.name in self._knowledge.hints.for_tool(slot.tool.name) or only_values(slot, self._pool):
            return []
        if slot.is_path:
            known = self._knowledge.extensions[slot.tool.name, slot.name]
            known += [extension for extension in spelled_extensions(message) if extension not in known][:2]
            return self.for_slot(slot)[:4]
        if self._is_guarded(slot):
            return []
        found: list[Candidate] = []
        for option in slot.options[:4]:
            kind = branch_type(option)
            if kind == "object" and not option.get("properties"):
                found += _with_keys(message, 9)
            if kind == "string" and (length := spelled_length(message)):
                found.append(Candidate(self._fresh(slot) + _PADDING * (length // len(_PADDING) + 1), 9.5))
            texts = [text for text in spelled_values(message) if text not in slot.tool.parameters]
            numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{1,4}(?![\w-])", message[:500])]
            values: Sequence[Json] = numbers if kind in ("integer", "number") else texts
            found += [each for each in self._plain(slot, values[:5], 9) if self._is_valid(each.planned, option)]
        return found

    def _is_guarded(self, slot: Slot) -> bool:
        """Whether a guess might name something of the user's that the tool then changes."""
        if self._may_borrow(slot) or slot.is_choice or slot.is_id:
            return slot.is_id and not (slot.is_choice or self._may_borrow(slot))
        last = slot.words[-1]
        is_name = last in NAME_WORDS or last == "index" or slot.is_lookup or bool(slot.nouns & set(slot.tool.nouns))
        return is_name and last not in _KINDS and not slot.names_what_is_made and not self._has_own_place(slot.tool)

    def _may_borrow(self, slot: Slot) -> bool:
        return self._knowledge.may_borrow(slot, as_last_resort=self._as_last_resort)

    def _has_own_place(self, tool: Tool) -> bool:
        """Whether it works inside a file, or another thing, that we made."""
        names = {words_of(name) for name in tool.parameters}
        return any(
            live.is_ours and (live.is_path or live.words[-1] == "id") and live.words in names for live in self._pool
        )

    def _shown(self, planned: Json) -> str:
        try:
            return repr(self._episode.filled(planned))
        except MissingValueError:
            return ""

    def _is_valid(self, planned: Json, option: JsonObject) -> bool:
        if isinstance(planned, Nested):
            return True
        try:
            value = self._episode.filled(planned)
            return isinstance(value, dict | list) or not self._validators.violations(option, value)
        except MissingValueError:
            return False
        except UnusableSchemaError:
            return True

    def _plain(self, slot: Slot, values: Iterable[Json], score: float) -> Iterator[Candidate]:
        """Values that the server spelled out, as far as they are safe to send."""
        for rank, value in enumerate(values):
            texts = [text for _, text in leaves(value) if isinstance(text, str)]
            is_safe = with_safe_values(value, slot.schema, slot.tool.schema, slot.name) == value
            is_foreign = any(re.search(f"(?i){UNIQUE_WORD}", text) for text in texts)
            # A tool with an `action` may delete, whatever its name.
            is_drastic = isinstance(value, str) and not _DRASTIC.isdisjoint(words_of(value)[:1])
            is_safe &= not is_drastic or slot.tool.role in (Role.READ, Role.DELETE) or self._has_own_place(slot.tool)
            if value is not None and is_safe and not is_foreign and all(map(self._folders.allows, texts)):
                yield Candidate(escape(value), score - rank * 0.05)

    def _for_option(self, slot: Slot, option: JsonObject) -> Iterator[Candidate]:
        kind, is_changing = branch_type(option), slot.tool.role is Role.CHANGE
        given = [
            value for value in (option.get("default"), *as_list(option.get("examples"))) if value not in (None, "")
        ]
        if listed := choices(option):
            # The first is often what a new thing has already, and setting it would show nothing.
            is_a_setting = is_changing and slot.words[-1] in ("status", "state", "priority")
            ordered = [*listed[1:], listed[0]] if is_a_setting else [*given[:1], *listed]
            yield from self._plain(slot, ordered, 9)
        elif kind in ("object", "array"):
            yield from self._containers(slot, option, given)
        elif kind == "boolean":
            is_true = is_changing or not _CONSENT.isdisjoint(slot.words)
            yield from (Candidate(is_true, 5), Candidate(not is_true, 4))
        elif kind in ("integer", "number"):
            yield from self._numbers(slot, option, given)
        elif slot.is_path:
            yield from self._paths(slot)
        elif fixed := only_values(slot, self._pool):
            yield from (Candidate(text, 9 - rank * 0.1) for rank, text in enumerate(fixed))
        else:
            yield from self._texts(slot, option, given)

    def _containers(self, slot: Slot, option: JsonObject, given: list[Json]) -> Iterator[Candidate]:
        root = slot.tool.schema
        if branch_type(option) == "array":
            row = branches(item_schema(option, 0), root)[0]
            cells = {branch_type(each) for each in branches(item_schema(row, 0), root)}
            if branch_type(row) == "array" and cells & {"string", None}:
                yield Candidate(table_of(cells != {"string"}), 9)
            if "color" in slot.words and branch_type(row) == "integer":
                yield Candidate([255, 0, 0], 9)
            if not option.get("minItems") and option.get("maxItems") != 1:
                yield Candidate(Nested({**option, "minItems": 2}), 3)
            # A call that is given nothing to work on succeeds, and shows nothing.
            is_all = len(slot.path) == 1 and len(as_list(root.get("required"))) <= 1
            if not is_all and PATH_WORDS.isdisjoint(slot.words):
                yield Candidate([], 1)
        is_open = not option.get("properties") and branch_type(option) == "object"
        if is_open:
            yield from _with_keys(slot.description, 6.5)
        yield Candidate(Nested(option), 6 if is_open else 8)
        if slot.tool.role is not Role.DELETE and not self._is_guarded(slot):
            kind = list if branch_type(option) == "array" else dict
            spelled = [
                value for value in (*given, *spelled_json(slot.description)) if isinstance(value, kind) and value
            ]
            yield from self._plain(slot, spelled, 7)

    def _live(self, slot: Slot, kind: type[str] | type[int]) -> Iterator[Candidate]:
        for place, live in enumerate(self._pool):  # The earlier a value, the shorter the test.
            planned, text = live.planned, str(live.value)
            is_plain = isinstance(planned, str) and not made_up_names(planned)
            if not (live.is_ours or self._may_borrow(slot) or (is_plain and not self._is_guarded(slot))):
                continue
            if not isinstance(live.value, kind):
                if not (isinstance(planned, Returned) and text.isdecimal()) or (kind is str and not slot.is_id):
                    continue
                planned = replace(planned, convert=kind)
            is_local = live.is_path or (live.is_ours and not re.search(r"(?i)^(?:https?|wss?|ftp):|\.", text))
            score = fit(slot, live)
            if text.isdecimal() and score < GOOD_FIT and self._may_be_anothers(slot):
                continue
            if score and self._folders.allows(text) and (is_local or not names_real_host(text)):
                is_findable = slot.is_lookup and isinstance(planned, str) and planned in self._knowledge.shown
                yield Candidate(planned, score + is_findable - place * 0.001, live)

    def _may_be_anothers(self, slot: Slot) -> bool:
        """Our comment 7 must not be taken for the id of an issue: issue 7 is the user's."""
        return slot.is_id and not self._may_borrow(slot) and len(self._knowledge.makeable) > 1

    def _numbers(self, slot: Slot, option: JsonObject, given: list[Json]) -> Iterator[Candidate]:
        is_position = slot.words[-1] in _POSITIONS and not slot.name.endswith("s")
        is_reference = slot.is_id or slot.words[-1] == "index" or bool(slot.nouns & frozenset(slot.tool.nouns))
        if is_reference or any(live.words[-1:] == ("id",) and slot.nouns & live.about for live in self._pool):
            yield from (each for each in self._live(slot, int) if each.score > 3 or slot.is_id)
        is_ordinal = slot.words[-1] == "index" or (slot.nouns == {slot.tool.subject} <= self._knowledge.makeable)
        if (slot.is_id or is_ordinal) and self._is_guarded(slot):
            return
        least = example({key: value for key, value in option.items() if key not in ("default", "examples")})
        if (
            slot.words[-1] in _LIMITS
            or slot.words[0] == "max"
            or slot.words[-2:] in (("page", "size"), ("per", "page"))
        ):
            is_page = slot.tool.role is Role.READ  # Data that lasts must not push a test's own item off it.
            most = option["maximum"] if is_number(option.get("maximum")) else 1000
            usual = [min(most, 1000 if is_page else 100), min(most, 100), least]
        elif not {"end", "last"}.isdisjoint(slot.words):
            usual = [1, 2, 0, least]
        elif is_position or slot.is_id or slot.words[-1] in ("page", "level", "start", "line"):
            usual = [0, 1, 2, least] if is_position else [1, 0, 2, least]
        else:  # Two numbers that differ tell a sum from a product.
            place = list(slot.tool.parameters).index(slot.keys[0]) if slot.keys[0] in slot.tool.parameters else 0
            usual = [*given, 3 + place % 4, 1, least, 0]
        safe = (with_safe_values(number, slot.schema, slot.tool.schema, slot.name) for number in (*usual, *given))
        yield from (Candidate(number, 5 - rank * 0.1) for rank, number in enumerate(safe) if is_number(number))

    def _fresh(self, slot: Slot) -> str:
        """A name that says what it is of."""
        own = [word for word in slot.words if word.isascii() and word not in ("new", "id", "path", "name", "filename")]
        if not own or (own[-1] in GENERIC_WORDS - {"title", "label", "value", "type"} and slot.tool.nouns):
            parent = words_of(slot.keys[-2]) if len(slot.keys) > 1 else slot.tool.nouns
            own = [word for word in parent[-1:] if word.isascii()] or ["name"]
        stem = "_".join(own[-2:]) if len("_".join(own[-2:])) <= _LONGEST_STEM else own[-1][:_LONGEST_STEM]
        is_second = slot.tool.role is not Role.CREATE and slot.wants_new
        stems = [f"new_{stem}" if slot.is_content else f"{slot.tool.verb or 'new'}_{stem}"] * is_second
        stems += [stem, f"new_{stem}", f"third_{stem}"]
        return next((name for each in stems if (name := f"{each}_{TAG}") not in self._taken), f"last_{stem}_{TAG}")

    def _texts(self, slot: Slot, option: JsonObject, given: list[Json]) -> Iterator[Candidate]:
        tool, fresh = slot.tool, self._fresh(slot)
        if addresses := addresses_for(slot.schema, tool.schema, slot.name):
            yield from (each for each in self._live(slot, str) if each.live and each.live.is_ours and each.score > 6)
            own = {"user@example.com": f"{TAG}@example.com", "https://example.com/": f"https://example.com/{TAG}"}
            yield from (Candidate(own.get(addresses[0], addresses[0]), 7), Candidate(addresses[0], 4))
            return
        is_writing = tool.role in (Role.CREATE, Role.CHANGE)
        is_kind = slot.words[-1] in _KINDS
        is_named = slot.names_what_is_made and not slot.is_id and not is_kind
        is_free = is_writing and (slot.wants_new or is_named or slot.is_content)
        yield from (each._replace(score=min(each.score, 7)) if is_free else each for each in self._live(slot, str))
        yield from (Candidate(text, 10.5 - rank * 0.1) for rank, text in enumerate(cell_references(slot)))
        usual = usual_texts(slot)
        spelled = [text for text in spelled_values(slot.description) if text not in tool.parameters]
        if is_kind and not spelled:
            said = (*spelled_values(tool.description), *listed_words(f"{slot.description}. {tool.description}"))
            spelled = [text for text in said if text not in tool.parameters]
        if not self._is_guarded(slot):
            yield from self._plain(slot, given, 7.4)
            examples = spelled_json(slot.description) if "json" in slot.description.lower() else []
            yield from (each._replace(planned=to_json(each.planned)) for each in self._plain(slot, examples[:2], 9.2))
            yield from self._plain(slot, spelled[:6], 8.5 if is_kind else 4)
            yield from self._plain(slot, self._knowledge.accepted["", slot.name][:3], 4.2)
            yield Candidate(
                escape(example({**option, "default": None, "examples": []}, name="")),
                7.5 if "format" in option else 0.5,
            )
        if usual and not (slot.is_id and self._is_guarded(slot)):
            yield from (Candidate(text, 7.8 - rank * 0.1) for rank, text in enumerate(usual))
        if slot.is_lookup and tool.role is Role.READ and len(slot.path) == 1:
            yield Candidate("a", 3)  # Where nothing can be made, it still finds something to check.
        if slot.is_lookup and "pattern" in slot.words:
            is_glob = "glob" in slot.topics | tool.topics
            yield from (Candidate(f"*{TAG}*", 9 if is_glob else 5), Candidate(TAG, 4.9))
        has_sections = not self._knowledge.asked_for.isdisjoint(("heading", "section"))
        is_document = tool.role is Role.CREATE and slot.words in (("content",), ("body",), ("markdown",))
        if has_sections and is_document and f"heading_{TAG}" not in self._taken:
            yield Candidate(f"# heading_{TAG}\n\n{fresh}", 9.1)
        score = 9 if is_free and not usual else 4.5 if is_writing and not slot.is_id else 2.5
        stem = fresh.removesuffix(f"_{TAG}").replace("_", "-")
        forms = (fresh, f"{stem}-{TAG}", TAG, "{{TAG}}", "{{CODE}}", "{{KEY}}")
        valid = [form for form in forms if self._is_valid(form, option)]
        wants_capitals = re.search(r"(?i)upper-?case|capital", slot.description)
        for rank, form in enumerate(sorted(valid, key=lambda form: bool(wants_capitals) and form != "{{CODE}}")):
            yield Candidate(form, score if rank == 0 else 2 - rank * 0.1, is_respelling=rank > 0)

    def _paths(self, slot: Slot) -> Iterator[Candidate]:
        tool, folders = slot.tool, self._folders
        asked, likely = self._knowledge.asked_extensions(slot), self._knowledge.likely_extensions(slot)
        extensions = [""] if slot.is_folder else likely[:2]
        has_folder = any(
            (other := Slot(tool, (name,), schema, True)).is_path and other.is_folder
            for name, schema in tool.parameters.items()
            if name != slot.keys[0]
        )
        is_relative = folders.takes_relative or "relative" in slot.topics or has_folder
        is_of_same_kind = False
        for each in self._live(slot, str):
            if each.live and each.live.is_path:
                extension = os.path.splitext(str(each.live.value))[1]
                suits = not extension if slot.is_folder else extension in asked if asked else bool(extension)
                is_of_same_kind |= suits and tool.subject in each.live.about
                is_usual = extension in self._knowledge.extensions["", slot.name]
                score = (7 if suits else 2) + 2 * (is_usual and suits) + each.score / 5
                yield each._replace(score=score)
                if is_relative and isinstance(each.planned, str) and (inner := folders.relative(each.planned)):
                    yield each._replace(planned=inner, score=score + (0.1 if folders.takes_relative else -0.1))
        is_made = slot.wants_new or (tool.role is Role.CREATE and is_of_same_kind and not slot.is_end)
        is_input = tool.role in (Role.READ, Role.DELETE) or (
            slot.is_folder and tool.nouns[-1:] != slot.words[:1] and bool(slot.nouns)
        )
        name = self._fresh(slot)
        for rank, folder in enumerate(folders.usable):
            for order, extension in enumerate(extensions):
                score = (10 if is_made else 2 if is_input else 5) - rank * 0.3 - order * 0.7
                yield Candidate(f"{folder}/{name}{extension}", score)
                if is_relative and (folders.is_confined or has_folder) and not rank:
                    yield Candidate(f"{name}{extension}", score + 0.1)
            is_read = tool.role is Role.READ and (slot.is_folder or not slot.is_file)
            if is_read or (slot.is_folder and tool.role is not Role.DELETE and bool(slot.nouns)):
                yield Candidate(folder, (6.5 if slot.is_folder else 4) - rank * 0.3)
            if self._may_borrow(slot) and not slot.is_folder:
                files = [file for file in folders.files_in(folder) if not re.search(f"(?i){UNIQUE_WORD}", file)]
                files.sort(key=lambda file: os.path.splitext(file)[1] not in likely[:1])
                yield from (Candidate(f"{folder}/{file}", 5.5 - at * 0.6) for at, file in enumerate(files[:3]))
        if is_relative and (has_folder or folders.is_confined) and self._may_borrow(slot):
            yield Candidate(".", 3)
