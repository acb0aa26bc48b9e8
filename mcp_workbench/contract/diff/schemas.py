"""Every way in which two schemas differ, each with whether it lets fewer values through, or more.

The answer errs one way only: an effect that is claimed may be absent, but one that is not claimed is absent.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import combinations
from operator import or_
from typing import TypeAlias

from mcp_workbench.contract.diff.alternatives import (
    TYPES,
    Alternative,
    Conjunction,
    Note,
    OpaqueKeyword,
    SchemaExpander,
)
from mcp_workbench.contract.diff.keywords import SchemaDocument, StructuralEquality, TooComplexError
from mcp_workbench.contract.diff.limits import (
    Difference,
    Effect,
    Wildcard,
    all_values,
    effect_of,
    enumeration_differences,
    limit_differences,
    note_differences,
)
from mcp_workbench.contract.diff.phrases import UNPROVED, opaque_name, summary, type_change
from mcp_workbench.contract.lock import sorted_sets
from mcp_workbench.core.jsonvalue import Json, json_equal, to_json
from mcp_workbench.core.text import nearest

_MAX_WORK = 200_000
_MAX_DIFFERENCES = 200
_MAX_NAME_PATTERNS = 6
_MAX_RENAME_PAIRS = 400
_LOSES = Effect.NARROWS | Effect.CLAIMS

_Pair: TypeAlias = tuple[object, ...]


def schema_differences(old: Json, new: Json, *, arguments: bool = False) -> list[Difference]:
    """`arguments` says that the value is an object whatever the schemas say, and that its members are parameters."""
    if json_equal(old, new) or json_equal(sorted_sets(old), sorted_sets(new)):
        return []
    documents = SchemaDocument(old), SchemaDocument(new)
    if reason := documents[0].obstacle or documents[1].obstacle:
        return [_unproved(reason)]
    try:
        return _Comparison(*documents).run(arguments)
    except TooComplexError as error:
        reason = str(error)
    except (RecursionError, OverflowError):
        reason = "it is too large or too deeply nested"
    with contextlib.suppress(TooComplexError, RecursionError):
        if _Comparison(*documents).likeness(wording=True).of_schemas(old, new):
            return []
        if _Comparison(*documents).likeness().of_schemas(old, new):
            return [Difference(Effect.NONE, "the wording of the schema changed", "wording")]
    return [_unproved(reason)]


def _unproved(reason: str) -> Difference:
    return Difference(Effect.BOTH, "the schema changed", reason=f"{UNPROVED}, because {reason}")


def _total(differences: Iterable[Difference]) -> Effect:
    return reduce(or_, (difference.effect for difference in differences), Effect.NONE)


class _Comparison:
    def __init__(self, old: SchemaDocument, new: SchemaDocument) -> None:
        self._work = 0
        self._old, self._new = SchemaExpander(old, self._spend), SchemaExpander(new, self._spend)
        self._known: dict[_Pair, list[Difference] | None] = {}
        self._overlaps: dict[tuple[int, int], Effect] = {}
        self._assumed: dict[_Pair, Effect] = {}

    def run(self, arguments: bool) -> list[Difference]:
        """A pair that is met inside itself is assumed to be equal, and compared again until the assumption holds."""
        roots = [self._old.document.root], [self._new.document.root]
        while True:
            self._known, self._overlaps = {}, {}
            found = self._values(*roots, only="object" if arguments else None, is_root=True)
            actual = {pair: effect | _total(self._known.get(pair) or ()) for pair, effect in self._assumed.items()}
            if actual == self._assumed:
                break
            self._assumed = actual
        told = _total(difference for difference in found if difference.topic != "recursion")
        return [difference for difference in found if difference.topic != "recursion" or difference.effect not in told]

    def likeness(self, *, wording: bool = False) -> StructuralEquality:
        return StructuralEquality(self._old.document, self._new.document, self._spend, wording=wording)

    def _spend(self) -> None:
        self._work += 1
        if self._work > _MAX_WORK:
            raise TooComplexError("it has too many combinations to compare")

    def _values(
        self, old: Conjunction, new: Conjunction, only: str | None = None, *, is_root: bool = False
    ) -> list[Difference]:
        if all(schema is True for schema in (*old, *new)):
            return []
        before = [one for one in self._old.alternatives(old) if only in (None, one.type)]
        after = [one for one in self._new.alternatives(new) if only in (None, one.type)]
        old_types, new_types = {one.type for one in before}, {one.type for one in after}
        found: list[Difference] = []
        for name in (name for name in TYPES if name in old_types & new_types):
            olds, news = (_of_type(name, side, alone=old_types & new_types == {name}) for side in (before, after))
            found += self._union(olds, news, is_root)
        if effect := effect_of(old_types - new_types, new_types - old_types):
            # The one message also covers an integer that became a number.
            covered = [difference for difference in found if difference.topic == "type" and not difference.place]
            rest = (difference for difference in found if difference not in covered)
            found = [Difference(effect | _total(covered), type_change(before, after), "type"), *rest]
        return _capped(list(dict.fromkeys(found)))

    def _union(self, olds: list[Alternative], news: list[Alternative], is_root: bool) -> Iterator[Difference]:
        """Each alternative is told against its nearest counterpart, unless another one makes up for the change."""

        @cache
        def compare(old: Alternative, new: Alternative) -> list[Difference]:
            return [*self._pair(old, new, is_root), *note_differences(old.notes, new.notes)]

        if len(olds) == len(news) == 1:
            yield from compare(olds[0], news[0])
            return
        # Most of a wide union is unchanged, and need not be held against all the rest.
        summaries = {one: summary(one) for one in (*olds, *news)}
        twins = ((old, new) for old in olds for new in news if summaries[old] == summaries[new])
        unchanged = {one for pair in twins if not compare(*pair) for one in pair}
        table = {(old, new): compare(old, new) for old in olds for new in news if not {old, new} <= unchanged}
        effects = {pair: _total(differences) for pair, differences in table.items()}
        kept = {old for (old, _), effect in effects.items() if not effect & _LOSES} | _spread_over(olds, news)
        known = {new for (_, new), effect in effects.items() if Effect.WIDENS not in effect} | _spread_over(news, olds)
        unchanged |= {one for pair, differences in table.items() if not differences for one in pair}
        unpaired = {*olds, *news} - unchanged
        for old, new in sorted(table, key=lambda pair: _distance(table[pair])):
            if {old, new} <= unpaired:
                unpaired -= {old, new}
                made_up = (_LOSES if old in kept else Effect.NONE) | effect_of(False, new in known)
                for difference in table[old, new]:
                    effect = difference.effect if difference.topic == "removal" else difference.effect & ~made_up
                    if effect or difference.topic != "recursion":
                        yield replace(difference, effect=effect)
        for one in (one for one in (*olds, *news) if one in unpaired):
            if one in olds:
                yield Difference(effect_of(one not in kept, False), f"an alternative was removed: {summary(one)}")
            else:
                yield Difference(effect_of(False, one not in known), f"an alternative was added: {summary(one)}")

    def _pair(self, old: Alternative, new: Alternative, is_root: bool) -> list[Difference]:
        self._spend()
        if old.is_plain and new.is_plain and (old.is_enumeration or new.is_enumeration):
            return list(enumeration_differences(old, new))
        found = [*limit_differences(old, new), *self._opaque(old.opaque, new.opaque)]
        if old.type not in ("object", "array"):
            return found
        is_record = bool(old.names) or is_root
        pair = (old.type, is_record, _identity(old), _identity(new))
        if pair not in self._known:
            self._known[pair] = None
            inside = self._members(old, new, is_record) if old.type == "object" else self._items(old, new)
            self._known[pair] = _capped(list(inside))
        if (inner := self._known[pair]) is not None:
            return found + inner
        effect = self._assumed.setdefault(pair, Effect.NONE)
        return found + [Difference(effect, "it changed with the schema that it refers to", "recursion")] * bool(effect)

    def _opaque(self, olds: Sequence[OpaqueKeyword], news: Sequence[OpaqueKeyword]) -> Iterator[Difference]:
        alike = [(old, new) for old in olds for new in news if self.likeness().of_rules(old.rules, new.rules)]
        lost = [old for old in olds if not any(old is one for one, _ in alike)]
        gained = [new for new in news if not any(new is one for _, one in alike)]
        for keyword in dict.fromkeys(rule.keyword for rule in (*lost, *gained)):
            was, now = ([rule for rule in side if rule.keyword == keyword] for side in (lost, gained))
            what = "changed" if was and now else "was added" if now else "was removed"
            effect = effect_of(now, was)
            if keyword == "oneOf" and len(was) == len(now) == 1:
                effect = self._overlap_change(was[0].rules[keyword], now[0].rules[keyword])
            if effect:
                name = opaque_name((now or was)[0])
                yield Difference(effect, f"{name} {what}", "overlap" if keyword == "oneOf" else "rule", reason=UNPROVED)
        for old, new in alike:
            if old.keyword != "oneOf" and not self.likeness(wording=True).of_rules(old.rules, new.rules):
                yield Difference(Effect.NONE, f"the wording under '{old.keyword}' changed", "wording")

    def _overlap_change(self, olds: list[Json], news: list[Json]) -> Effect:
        """A branch that accepts more may make a valid value match twice, and one that accepts less may undo that."""

        @cache
        def effect(old: int, new: int) -> Effect:
            return _total(self._values([olds[old]], [news[new]]))

        if (key := (id(olds), id(news))) not in self._overlaps:
            none_wider = _can_assign(len(news), len(olds), lambda new, old: Effect.WIDENS not in effect(old, new))
            none_narrower = _can_assign(len(olds), len(news), lambda old, new: not effect(old, new) & _LOSES)
            self._overlaps[key] = effect_of(not none_wider, not none_narrower)
        return self._overlaps[key]

    def _items(self, old: Alternative, new: Alternative) -> Iterator[Difference]:
        leading = max(map(len, ([], *old.all("prefixItems"), *new.all("prefixItems"))))
        for index in range(leading + 1):
            key = index if index < leading else Wildcard("[*]")
            for difference in self._values(old.item(index), new.item(index)):
                if index < min(old.max_size, new.max_size) or difference.topic == "wording":
                    yield difference.under(key)

    def _members(self, old: Alternative, new: Alternative, is_record: bool) -> Iterator[Difference]:
        removed = [name for name in old.names if name not in new.names]
        added = [name for name in new.names if name not in old.names]
        renamed = self._renames(old, new, removed, added)
        for name in {**old.names, **old.required, **new.names, **new.required}:
            if name in removed:
                message = f"renamed to '{renamed[name]}'" if name in renamed else "removed"
                yield Difference(Effect.BOTH, message, "removal", (name,))
            elif name in added:
                addition = self._addition(old, new, name, is_record)
                if name not in renamed.values():
                    yield addition.under(name)
            else:
                yield from (difference.under(name) for difference in self._kept_member(old, new, name))
        yield from self._other_members(old, new)
        for difference in self._values(old.all("propertyNames"), new.all("propertyNames"), only="string"):
            yield replace(difference, message=f"for the names of its members: {difference.message}")

    def _kept_member(self, old: Alternative, new: Alternative, name: str) -> Iterator[Difference]:
        was_required, is_required = name in old.required, name in new.required
        if was_required != is_required:
            yield Difference(
                effect_of(is_required, was_required), "is now required" if is_required else "is now optional"
            )
        for difference in self._values(old.member(name), new.member(name)):
            is_unused = was_required and difference.topic == "default" and not difference.place
            yield replace(difference, topic="note") if is_unused else difference

    def _addition(self, old: Alternative, new: Alternative, name: str, is_record: bool) -> Difference:
        effect = _total(self._values(old.member(name), new.member(name)))
        is_unnamed = is_record and name not in old.required and not self._may_mention(old, name)
        if effect & _LOSES and is_unnamed and self._was_anything(old.member(name)):
            effect = Effect.CLAIMS
        was_open = bool(self._old.alternatives(old.member(name)))
        reason = "where other values were allowed under that name" if was_open else "to an object that was closed"
        was_required, is_required = name in old.required, name in new.required
        return Difference(
            effect | effect_of(is_required and not was_required, was_required and not is_required),
            f"added, {'required' if is_required else 'optional'}",
            "addition",
            reason=f", {reason}",
            reason_for=effect,
        )

    def _may_mention(self, old: Alternative, name: str) -> bool:
        """Whether a rule that is not taken apart could be about this member."""
        text = "".join(to_json(rule.rules) for rule in old.opaque)
        return to_json(name) in (to_json(self._old.document.root) if '"$ref"' in text else text)

    def _was_anything(self, schemas: Conjunction) -> bool:
        return not any(self._old.document.rules(schema) for schema in schemas)

    def _renames(self, old: Alternative, new: Alternative, removed: list[str], added: list[str]) -> dict[str, str]:
        """A guess that only shapes the message: with the same rules, and a like name or no other candidate."""
        renamed: dict[str, str] = {}
        for name in removed if len(removed) * len(added) <= _MAX_RENAME_PAIRS else ():
            free = [other for other in added if other not in renamed.values()]
            alike = [other for other in free if not _total(self._values(old.member(name), new.member(other)))]
            if match := (alike[0] if len(alike) == len(removed) == 1 else nearest(name, alike)):
                renamed[name] = match
        return renamed

    def _other_members(self, old: Alternative, new: Alternative) -> Iterator[Difference]:
        """A name that neither schema lists may match any set of the patterns."""
        patterns = sorted(old.name_patterns | new.name_patterns)
        if len(patterns) > _MAX_NAME_PATTERNS:
            raise TooComplexError(f"an object has more than {_MAX_NAME_PATTERNS} patternProperties")
        told = Effect.NONE
        for matched in (group for size in range(len(patterns) + 1) for group in combinations(patterns, size)):
            before, after = old.other_member(matched), new.other_member(matched)
            was_open, is_open = bool(self._old.alternatives(before)), bool(self._new.alternatives(after))
            if was_open != is_open and not matched:
                message = f"members that it does not name are {'now' if is_open else 'no longer'} allowed"
                found = [Difference(effect_of(was_open, is_open), message)]
            else:
                key = Wildcard("".join(f"[/{pattern}/]" for pattern in matched) or ".*")
                found = [difference.under(key) for difference in self._values(before, after)]
            yield from (difference for difference in found if len(matched) < 2 or difference.effect not in told)
            told |= _total(found)


def _can_assign(count: int, available: int, suits: Callable[[int, int], bool]) -> bool:
    """Whether each of `count` places finds a partner of its own."""
    free = list(range(available))
    for place in range(count):
        partner = next((other for other in free if suits(place, other)), None)
        if partner is None:
            return False
        free.remove(partner)
    return True


def _identity(alternative: Alternative) -> frozenset[int]:
    return frozenset(map(id, (*alternative.parts, *(rule.rules for rule in alternative.opaque))))


def _of_type(name: str, alternatives: list[Alternative], *, alone: bool) -> list[Alternative]:
    """Null goes without the notes that it shares, which an optional value may carry inside its union or outside."""
    chosen = [one for one in alternatives if one.type == name]
    if name != "null" or alone:
        return chosen
    shared: set[Note] = {note for one in alternatives if one.type != name for note in one.notes}
    return [replace(one, notes=tuple(note for note in one.notes if note not in shared)) for one in chosen]


def _spread_over(alternatives: list[Alternative], others: list[Alternative]) -> set[Alternative]:
    """Those whose every value one of the others accepts."""
    return {
        one
        for one in alternatives
        if (values := all_values(one)) is not None
        and all(any(other.surely_accepts(*entry) for other in others) for entry in values.items())
    }


def _distance(differences: list[Difference]) -> tuple[int, int]:
    """A constant that gave way to another is a discriminator, so its pair is the least likely."""
    lost, gained = (
        {one.place for one in differences if one.of_values and one.effect is effect}
        for effect in (Effect.NARROWS, Effect.WIDENS)
    )
    return len(lost & gained), sum(3 if difference.effect else 1 for difference in differences)


def _capped(differences: list[Difference]) -> list[Difference]:
    """A definition that is used in many places multiplies its differences. No effect is lost."""
    if len(differences) <= _MAX_DIFFERENCES:
        return differences
    rest = dict.fromkeys((one.effect, one.topic) for one in differences[_MAX_DIFFERENCES:])
    more = [Difference(effect, "there are more changes than can be listed", topic) for effect, topic in rest]
    return differences[:_MAX_DIFFERENCES] + more
