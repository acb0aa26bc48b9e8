"""How two alternatives of one type differ in themselves: values, bounds, patterns and notes."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from fractions import Fraction
from typing import Literal, TypeAlias

from mcp_workbench.contract.diff.alternatives import SIZES, UNBOUNDED, Alternative, Bound, Note
from mcp_workbench.contract.diff.keywords import PROSE
from mcp_workbench.contract.diff.phrases import UNPROVED, listed, text_change, value_change, value_text
from mcp_workbench.core.jsonvalue import Json, canonical, parse_json

_MAX_LISTED_RANGE = 256
# These limit nothing in JSON Schema, but clients act on them.
_ACTED_ON = ("nullable", "x-mcp-header")


class Effect(Flag):
    """What a difference does to the set of valid values."""

    NONE = 0
    NARROWS = auto()
    """Some value that was valid may no longer be."""
    WIDENS = auto()
    """Some value that is valid may not have been."""
    CLAIMS = auto()
    """It narrows, but only for a member that the old schema did not name."""
    BOTH = NARROWS | WIDENS


@dataclass(frozen=True, slots=True)
class Wildcard:
    """In a path: any item, or any member that is not named."""

    text: str


Place: TypeAlias = tuple[str | int | Wildcard, ...]
Topic: TypeAlias = Literal["rule", "type", "removal", "addition", "default", "note", "wording", "overlap", "recursion"]


@dataclass(frozen=True, slots=True)
class Difference:
    """One way in which two schemas differ, with its effect."""

    effect: Effect
    message: str
    topic: Topic = "rule"
    place: Place = ()
    reason: str = ""
    """Follows the message if clients break because of an effect in `reason_for`."""
    reason_for: Effect = Effect.BOTH
    of_values: bool = False
    """Listed values were lost or gained."""

    def under(self, key: str | int | Wildcard) -> "Difference":
        return replace(self, place=(key, *self.place))


def effect_of(narrows: object, widens: object) -> Effect:
    return (Effect.NARROWS if narrows else Effect.NONE) | (Effect.WIDENS if widens else Effect.NONE)


def all_values(alternative: Alternative) -> dict[str, Json] | None:
    """Every value that a plain alternative accepts, if they are few."""
    if not alternative.is_plain or alternative.values is not None or not alternative.is_integer:
        return alternative.values if alternative.is_plain else None
    low, high = alternative.bound("minimum", rounded=True), alternative.bound("maximum", rounded=True)
    if UNBOUNDED in (low, high) or -high.limit - low.limit > _MAX_LISTED_RANGE:
        return None
    return {str(n): n for n in range(int(low.limit), int(-high.limit) + 1) if alternative.fits(n)}


def enumeration_differences(old: Alternative, new: Alternative) -> Iterator[Difference]:
    """For plain alternatives, of which one at least lists its values."""
    before, after = all_values(old), all_values(new)
    lost = [text for text, value in (before or {}).items() if not new.surely_accepts(text, value)]
    gained = [text for text, value in (after or {}).items() if not old.surely_accepts(text, value)]
    yield from _value_differences(lost, gained)
    yield from _listedness(before, after)


def _value_differences(lost: list[str], gained: list[str]) -> Iterator[Difference]:
    if lost:
        yield Difference(Effect.NARROWS, f"can no longer be {listed(lost)}", of_values=True)
    if gained:
        yield Difference(Effect.WIDENS, f"can now be {listed(gained)}", of_values=True)


def _listedness(before: dict[str, Json] | None, after: dict[str, Json] | None) -> Iterator[Difference]:
    if before is None and after is not None:
        yield Difference(Effect.NARROWS, f"is now limited to {listed(list(after))}")
    elif after is None and before is not None:
        yield Difference(Effect.WIDENS, f"is no longer limited to {listed(list(before))}")


def limit_differences(old: Alternative, new: Alternative) -> Iterator[Difference]:
    yield from _listedness(old.values, new.values)
    if old.values is not None and new.values is not None:
        lost = [text for text in old.values if text not in new.values]
        yield from _value_differences(lost, [text for text in new.values if text not in old.values])
    if old.type == "number":
        yield from _number_differences(old, new)
    if old.type in SIZES:
        yield from _size_differences(old, new)
    if old.type == "string":
        yield from _set_difference("pattern", set(old.all("pattern")), set(new.all("pattern")))
    if old.type == "array" and (unique := any(new.all("uniqueItems"))) != any(old.all("uniqueItems")):
        yield Difference(effect_of(unique, not unique), f"the items {'must now' if unique else 'need not'} be unique")
    for keyword in sorted({keyword for keyword, _ in old.formats ^ new.formats}):
        before, after = ({name for key, name in side.formats if key == keyword} for side in (old, new))
        yield from _set_difference(keyword, before, after)


def _set_difference(keyword: str, before: set[str], after: set[str]) -> Iterator[Difference]:
    if before != after:
        effect = effect_of(after - before, before - after)
        old, new = (" and ".join(map(value_text, sorted(side))) or None for side in (before, after))
        yield Difference(effect, value_change(f"the {keyword}", old, new), reason=UNPROVED * (effect == Effect.BOTH))


def _number_differences(old: Alternative, new: Alternative) -> Iterator[Difference]:
    if old.is_integer != new.is_integer:
        names = ("integer" if side.is_integer else "number" for side in (old, new))
        yield Difference(effect_of(new.is_integer, old.is_integer), value_change("the type", *names), "type")
    for keyword, sign in (("minimum", 1), ("maximum", -1)):
        before, after = old.bound(keyword, rounded=True), new.bound(keyword, rounded=True)
        if before != after and old.bound(keyword) != new.bound(keyword):
            texts = (_bound_text(side.bound(keyword), sign) for side in (old, new))
            yield Difference(effect_of(after > before, after < before), value_change(f"the {keyword}", *texts))
    if effect := effect_of(_has_finer_steps(old, new), _has_finer_steps(new, old)):
        steps = (" and ".join(map(canonical, side.all("multipleOf"))) or None for side in (old, new))
        yield Difference(effect, value_change("multipleOf", *steps))


def _has_finer_steps(one: Alternative, other: Alternative) -> bool:
    """Being an integer is told of as a type."""
    wanted = other.steps - {Fraction(1)}
    return not all(any(step % multiple == 0 for step in one.steps) for multiple in wanted)


def _bound_text(bound: Bound, sign: int) -> str | None:
    return None if bound == UNBOUNDED else canonical(sign * bound.limit) + " (exclusive)" * bound.exclusive


def _size_differences(old: Alternative, new: Alternative) -> Iterator[Difference]:
    for prefix, before, after, unset in (
        ("min", old.min_size, new.min_size, 0),
        ("max", old.max_size, new.max_size, math.inf),
    ):
        if before != after:
            is_stricter = (after > before) == (prefix == "min")
            texts = (None if size == unset else canonical(size) for size in (before, after))
            yield Difference(effect_of(is_stricter, not is_stricter), value_change(prefix + SIZES[old.type], *texts))


def note_differences(old: Sequence[Note], new: Sequence[Note]) -> Iterator[Difference]:
    for keyword in sorted({keyword for keyword, _ in set(old) ^ set(new)}):
        before = [text for key, text in old if key == keyword and (key, text) not in new]
        after = [text for key, text in new if key == keyword and (key, text) not in old]
        texts = [listed(side) or None for side in (before, after)]
        if keyword in PROSE:
            yield Difference(Effect.NONE, text_change(f"the {keyword}", _prose(before), _prose(after)), "wording")
        elif keyword == "default":
            # Stating a default, or no longer stating null, does not change what leaving the value out does.
            is_harmless = not any(key == keyword for key, _ in old) or texts == ["null", None]
            yield Difference(Effect.NONE, value_change("the default", *texts), "note" if is_harmless else "default")
        elif keyword in _ACTED_ON:
            yield Difference(Effect.BOTH, value_change(f"'{keyword}'", *texts), reason=UNPROVED)
        else:
            yield Difference(Effect.NONE, value_change(f"'{keyword}'", *texts), "note")


def _prose(texts: list[str]) -> Json:
    with contextlib.suppress(ValueError):
        return parse_json(" ".join(texts))
    return " ".join(texts) or None
