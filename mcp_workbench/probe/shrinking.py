"""Making arguments that show a bug as small as they can be."""

from collections.abc import Awaitable, Callable

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, is_number, to_json
from mcp_workbench.yamlio.editor import value_at, with_value

_MAX_TRIES = 80


class Shrinker:
    """A search for the smallest arguments that still show a bug.

    `still_fails` tries a candidate. A crash or a hang is costly to repeat, so `max_failures` bounds those.
    """

    def __init__(
        self, args: JsonObject, still_fails: Callable[[JsonObject], Awaitable[bool]], max_failures: int
    ) -> None:
        self.args = args
        self._still_fails = still_fails
        self._failures_left = max_failures
        self._tried = {to_json(args)}

    async def shrink(self, path: KeyPath = ()) -> None:
        value = value_at(self.args, path)
        if isinstance(value, dict):
            for key in value:
                await self._try(path, {name: item for name, item in value_at(self.args, path).items() if name != key})
        elif isinstance(value, list | str):
            await self._least(path, len(value), lambda size: value[:size])
            rest = value_at(self.args, path)
            await self._least(path, len(rest), lambda size: rest[len(rest) - size :])
        elif is_number(value) and (isinstance(value, int) or await self._try(path, int(value))):
            await self._least(path, abs(int(value)), lambda size: size if value > 0 else -size)
        shrunk = value_at(self.args, path)
        for inner in (
            list(shrunk) if isinstance(shrunk, dict) else range(len(shrunk) if isinstance(shrunk, list) else 0)
        ):
            await self.shrink((*path, inner))

    async def _least(self, path: KeyPath, size: int, of_size: Callable[[int], Json]) -> None:
        """Search upwards from nothing, since a try that passes is cheap; then bisect."""
        passing, guess = -1, 0
        while guess < size:
            if await self._try(path, of_size(guess)):
                size = guess
            else:
                passing, guess = guess, max(1, guess * 10, guess**2)
        while size - passing > 1 and self._may_go_on():
            middle = (passing + size) // 2
            passing, size = (passing, middle) if await self._try(path, of_size(middle)) else (middle, size)

    def _may_go_on(self) -> bool:
        return self._failures_left > 0 and len(self._tried) <= _MAX_TRIES

    async def _try(self, path: KeyPath, value: Json) -> bool:
        candidate = with_value(self.args, path, value)
        if not self._may_go_on() or (text := to_json(candidate)) in self._tried:
            return False
        self._tried.add(text)
        if not await self._still_fails(candidate):
            return False
        self.args = candidate
        self._failures_left -= 1
        return True
