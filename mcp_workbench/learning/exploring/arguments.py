"""Putting a tool's arguments together, from a choice for each slot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, is_number
from mcp_workbench.learning.exploring.candidates import HINTED, Candidate, Candidates, Nested
from mcp_workbench.learning.exploring.episodes import TAG, Returned, made_up_names
from mcp_workbench.learning.exploring.pool import GOOD_FIT
from mcp_workbench.learning.exploring.slots import Slot
from mcp_workbench.learning.exploring.tools import Role, Tool, word_set
from mcp_workbench.probe.safe_values import shortest_waits
from mcp_workbench.schema.references import branch_type, branches, item_schema, required_names

LEFT_OUT: Final[Any] = object()
OMITTED = Candidate(LEFT_OUT, 0)

_MAX_DEPTH = 7
_MAX_EXTRAS = 3
_MAX_ITEMS = 20
_NOT_BY_DEFAULT = word_set("parent base after before cursor exclude depend dependency template not")
_PAGE_SIZES = (("limit",), ("page", "size"), ("per", "page"))


@dataclass
class Arguments:
    """One way to call a tool."""

    planned: JsonObject = field(default_factory=dict)
    chosen: dict[Slot, Candidate] = field(default_factory=dict)
    """For every slot that was met, also those that were left out."""
    extras: list[Slot] = field(default_factory=list)
    """The optional ones that were filled to give the test more to check."""
    unfilled: list[Slot] = field(default_factory=list)
    """The required ones for which there is no value that is safe to try."""
    repeated: list[Candidate] = field(default_factory=list)
    """Values that stand in two slots, for want of a second."""
    start: Mapping[KeyPath, Candidate] = field(default_factory=dict)

    @property
    def borrowed(self) -> list[Candidate]:
        return [each for each in self.chosen.values() if each.live]

    @property
    def names_ours(self) -> bool:
        """Whether it names something that we made, or that the user gave as a hint."""
        return any(
            each.score >= HINTED or made_up_names(each.planned) or (each.live and each.live.is_ours)
            for each in self.chosen.values()
        )


class ArgumentBuilder:
    """Gives each slot of a tool its likeliest value, unless another is chosen for it."""

    def __init__(self, tool: Tool, candidates: Candidates) -> None:
        self._tool, self._source = tool, candidates
        self._slots: dict[tuple[KeyPath, int], Slot] = {}
        self._candidates: dict[Slot, list[Candidate]] = {}
        self._root = branches(tool.schema, tool.schema)[0]
        self._waits = shortest_waits(tool.schema)

    def candidates(self, slot: Slot) -> list[Candidate]:
        if slot not in self._candidates:
            self._candidates[slot] = self._source.for_slot(slot)
        return self._candidates[slot]

    def build(self, choices: Mapping[Slot, Candidate], start: Mapping[KeyPath, Candidate] | None = None) -> Arguments:
        """`start` are the choices of an earlier search, which had slots of its own."""
        built = Arguments(start=start or {})
        built.planned = self._object(self._root, (), choices, built)
        return built

    def _slot(self, holder: JsonObject, path: KeyPath, schema: Json, is_required: bool) -> Slot:
        return self._slots.setdefault((path, id(holder)), Slot(self._tool, path, schema, is_required))

    def _object(self, branch: JsonObject, path: KeyPath, choices: Mapping[Slot, Candidate], built: Arguments) -> Json:
        declared, required = as_object(branch.get("properties")), required_names(branch)
        if not declared and not required and path:
            declared, required = {"name": branch.get("additionalProperties") or {}}, ["name"]
        names = dict.fromkeys((*declared, *required))
        slots = [self._slot(branch, (*path, name), declared.get(name, {}), name in required) for name in names]
        extras = self._extras(slots) if len(path) < _MAX_DEPTH - 2 else []
        built.extras += [slot for slot in extras if self.candidates(slot)[0].score < HINTED]
        members = {slot.name: self._value(slot, slot.is_required or slot in extras, choices, built) for slot in slots}
        return {name: value for name, value in members.items() if value is not LEFT_OUT}

    def _extras(self, slots: list[Slot]) -> list[Slot]:
        """The optional slots that say which thing is meant, and a few that give a write something to write."""
        role, optional = self._tool.role, [slot for slot in slots[:60] if not slot.is_required]
        optional = [slot for slot in optional if self.candidates(slot)]
        wanted = []
        for slot in optional:
            best = self.candidates(slot)[0]
            is_meant = bool(best.live and best.live.is_ours) and best.score > GOOD_FIT + 1.5 and not slot.is_end
            is_meant &= (slot.is_id and not slot.names_what_is_made) or (role is not Role.CREATE and slot.is_lookup)
            is_meant &= _NOT_BY_DEFAULT.isdisjoint(slot.words) and (slot.is_id or self._tool.verb in ("search", "find"))
            is_meant |= role is Role.READ and slot.is_path and slot.is_folder  # Its default may be the user's project.
            is_size = role is Role.READ and slot.words in _PAGE_SIZES
            if best.score >= HINTED or is_meant or is_size or (slot.name in self._waits and len(slot.path) == 1):
                wanted.append(slot)
        if role in (Role.READ, Role.DELETE):
            return wanted
        rest = [slot for slot in optional if slot not in wanted and not (slot.is_id or slot.is_path or slot.is_end)]
        content = [slot for slot in rest if slot.is_content or slot.words[-1] in ("status", "priority")]
        content += [slot for slot in rest if slot.words == ("data",) or (slot.wants_new and slot.words[0] == "new")]
        says_what = any(slot.is_required and not (slot.is_id or slot.is_path) for slot in slots)
        if not content and not says_what and (role is Role.CHANGE or len(slots[0].path) > 1 if slots else False):
            content = rest[:1]
        return wanted + content[:_MAX_EXTRAS]

    def _value(self, slot: Slot, is_wanted: bool, choices: Mapping[Slot, Candidate], built: Arguments) -> Json:
        chosen = choices.get(slot) or built.start.get(slot.path)
        chosen = chosen or (self._likeliest(slot, built) if is_wanted else OMITTED)
        built.chosen[slot] = chosen
        if chosen is OMITTED and slot.is_required:
            built.unfilled.append(slot)
        if not isinstance(chosen.planned, Nested):
            return chosen.planned
        branch = chosen.planned.branch
        if len(slot.path) > _MAX_DEPTH:
            return {} if branch_type(branch) == "object" else []
        if branch_type(branch) == "object":
            return self._object(branch, slot.path, choices, built)
        least = int(branch["minItems"]) if is_number(branch.get("minItems")) else 0
        size = min(max(least, len(branch.get("prefixItems") or ()), 1), _MAX_ITEMS)
        slots = [self._slot(branch, (*slot.path, at), item_schema(branch, at), True) for at in range(size)]
        items = [self._value(each, True, choices, built) for each in slots]
        is_fresh = isinstance(items[0], str) and items[0].endswith(TAG) and not built.chosen[slots[0]].live
        if is_fresh and slot.words[-1] in ("tag", "label") and size == 1 and "maxItems" not in branch:
            items += ["alpha", "zulu"]  # In no order, so that a list that comes back in any order is noticed.
        return [item for item in items if item is not LEFT_OUT]

    def _likeliest(self, slot: Slot, built: Arguments) -> Candidate:
        """Two slots seldom want the same thing."""
        used = [each.planned for each in built.chosen.values()]
        ranked = self.candidates(slot)
        if not ranked:
            return OMITTED
        best = ranked[0]
        if best.planned not in used or not (isinstance(best.planned, Returned) or made_up_names(best.planned)):
            return best
        if best.live is None:
            stem, _, last = best.planned.rpartition("/")
            return best._replace(planned=f"{stem}{'/' * bool(stem)}other_{last}") if last.endswith(TAG) else best
        others = (each for each in ranked if each.planned not in used and each.score > best.score - 1)
        if (other := next(others, None)) is None:
            built.repeated.append(best)
        return other or best
