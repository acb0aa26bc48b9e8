"""`equals` with its modifiers: `unordered` and `within`."""

from bisect import bisect_left, bisect_right
from collections import deque
from dataclasses import dataclass
from fractions import Fraction

from mcp_workbench.core.jsonvalue import Json, canonical, is_number, json_equal, to_json


@dataclass(frozen=True, slots=True)
class Equality:
    """What counts as equal. Both modifiers hold at every depth."""

    unordered: bool = False
    within: int | float | None = None

    @property
    def wording(self) -> str:
        return (" in any order" if self.unordered else "") + ("" if self.within is None else f" within {self.within}")

    def holds(self, left: Json, right: Json) -> bool:
        if isinstance(left, dict) and isinstance(right, dict):
            return left.keys() == right.keys() and all(self.holds(value, right[key]) for key, value in left.items())
        if isinstance(left, list) and isinstance(right, list):
            if len(left) != len(right):
                return False
            return not self.leftovers(left, right)[0] if self.unordered else all(map(self.holds, left, right))
        if self.within is not None and is_number(left) and is_number(right):
            middle, reach = _as_written(left), _as_written(self.within)
            return middle - reach <= _as_written(right) <= middle + reach
        return json_equal(left, right)

    def leftovers(self, left: list[Json], right: list[Json]) -> tuple[list[Json], list[Json]]:
        """The items of each list that find no partner in the other."""
        groups: dict[str, tuple[list[Json], list[Json]]] = {}
        for side, items in enumerate((left, right)):
            for item in items:
                groups.setdefault(self._key(item), ([], []))[side].append(item)
        only_left, only_right = [], []
        for ours, theirs in groups.values():
            if self.within is None:
                ours, theirs = ours[len(theirs) :], theirs[len(ours) :]
            else:
                ours, theirs = self._unpaired(sorted(ours, key=_numbers), sorted(theirs, key=_numbers))
            only_left += ours
            only_right += theirs
        return only_left, only_right

    def _key(self, value: Json) -> str:
        """The same for values that may be equal."""
        if isinstance(value, dict):
            return "{" + ",".join(f"{to_json(key)}:{self._key(value[key])}" for key in sorted(value)) + "}"
        if isinstance(value, list):
            return f"[{','.join(sorted(map(self._key, value)))}]"
        return "0" if self.within is not None and is_number(value) else canonical(value)

    def _unpaired(self, ours: list[Json], theirs: list[Json]) -> tuple[list[Json], list[Json]]:
        """Nearness is not transitive, so an item may have to give up its partner: this is a maximum matching."""
        partner = {at: at for at, pair in enumerate(zip(ours, theirs, strict=False)) if self.holds(*pair)}
        if len(partner) == len(ours) == len(theirs):
            return [], []
        firsts = [_numbers(item)[:1] for item in theirs]
        near = [self._near(item, firsts) for item in ours]
        for start in sorted(set(range(len(ours))) - partner.keys()):
            self._find_partner(start, ours, theirs, near, partner)
        paired = set(partner.values())
        return (
            [item for at, item in enumerate(ours) if at not in paired],
            [item for at, item in enumerate(theirs) if at not in partner],
        )

    def _near(self, item: Json, firsts: list[list[int | float]]) -> range:
        """The places whose first number is close enough to the item's for them to be worth comparing."""
        if not (first := _numbers(item)[:1]):
            return range(len(firsts))
        middle, reach = _as_written(first[0]), _as_written(self.within or 0)
        return range(
            bisect_left(firsts, middle - reach, key=lambda numbers: _as_written(numbers[0])),
            bisect_right(firsts, middle + reach, key=lambda numbers: _as_written(numbers[0])),
        )

    def _find_partner(
        self, start: int, ours: list[Json], theirs: list[Json], near: list[range], partner: dict[int, int]
    ) -> None:
        """`partner` maps a place in `theirs` to one in `ours`."""
        reached_from: dict[int, int] = {}
        held: dict[int, int | None] = {start: None}
        waiting = deque([start])
        while waiting:
            own = waiting.popleft()
            for other in near[own]:
                if other in reached_from or not self.holds(ours[own], theirs[other]):
                    continue
                reached_from[other] = own
                if other not in partner:
                    free: int | None = other
                    while free is not None:
                        partner[free] = reached_from[free]
                        free = held[partner[free]]
                    return
                held[partner[other]] = other
                waiting.append(partner[other])


def _as_written(number: int | float) -> int | Fraction:
    """In binary, 1.01 is more than 0.01 away from 1."""
    return number if isinstance(number, int) else Fraction(str(number))


def _numbers(value: Json) -> list[int | float]:
    if isinstance(value, dict):
        return [number for key in sorted(value) for number in _numbers(value[key])]
    if isinstance(value, list):
        return sorted(number for item in value for number in _numbers(item))
    return [value] if is_number(value) else []
