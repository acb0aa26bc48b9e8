"""When the servers of the next files and tests are started, and when those that wait are ended."""

import asyncio
import contextlib
import itertools
import os
import sys
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator

from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.execution.head_start import HeadStart
from mcp_workbench.engine.planning.foresight import Turn, TurnName
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.servers.targets import is_demo

_MOST_AHEAD = 4


class EarlyStarts:
    """The turns to come, in their order. Once a turn's server has answered, those of the next turns are started.

    Not sooner: a server that cannot start is then tried once, and `npx` or `uvx` has done its installing.
    """

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._coming: OrderedDict[TurnName, Turn] = OrderedDict()
        self._started: dict[TurnName, HeadStart] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._last_plan: list[Turn] = []
        self._may_wait: Callable[[ServerSettings], bool] = lambda settings: False

    def expect(self, turns: Iterable[Turn]) -> None:
        """A server that is waiting stays only if it would be started for these turns, and as it was."""
        self._last_plan = list(turns)
        self._coming = OrderedDict((turn.name, turn) for turn in self._last_plan)
        wanted = dict(self._next_servers(None)) if self._started else {}
        self._drop(name for name, held in self._started.items() if not held.holds_only(wanted.get(name, ())))

    def expect_again(self, may_wait: Callable[[ServerSettings], bool]) -> None:
        """For a watch: start the servers with which the last run began. `may_wait` is asked now, and before use."""
        self._may_wait = may_wait
        self.expect(self._last_plan)
        self._start_next(None)

    @contextlib.asynccontextmanager
    async def turn(self, name: TurnName) -> AsyncIterator[HeadStart]:
        """It is this turn's time, and the turns before it will not come."""
        turn = self._coming.get(name)
        while turn and (earlier := self._coming.popitem(last=False)[0]) != name:
            self._drop([earlier])
        if turn is None:  # A retry. Its server is to meet none that belongs after it.
            self._drop(self._started)
        await self._all_dropped()
        head_start = self._started.pop(name, None) or HeadStart()
        head_start.before_fresh_start, head_start.on_failure = self._make_way, self.close
        if turn:
            head_start.on_connected = lambda: self._start_next(turn)
        try:
            yield head_start
        finally:
            await asyncio.shield(self._close_later(head_start))

    def stop(self) -> None:
        """Start no more, and begin to end those that are waiting."""
        self._coming.clear()
        self._drop(self._started)

    async def close(self) -> None:
        self.stop()
        await self._all_dropped()

    async def _make_way(self) -> None:
        """One that waits may have taken a lock that the server of this turn is about to need."""
        self._drop(name for name, held in self._started.items() if held.is_unasked)
        await self._all_dropped()

    def _start_next(self, after: Turn | None) -> None:
        for name, servers in self._next_servers(after):
            for settings in servers if self._started[name].is_empty else ():
                self._started[name].start(settings, self._masker)

    def _next_servers(self, after: Turn | None) -> Iterator[tuple[TurnName, list[ServerSettings]]]:
        """`after` is the turn that is going on, or None between the runs of a watch."""
        if not self._coming or (after and after.run.is_timed):
            return
        room, is_prepared_for = _how_many(), bool(after and after.run.may_prepare_for_servers)
        for distance, turn in enumerate(itertools.islice(self._coming.values(), 2 * room)):  # Some need no server.
            is_prepared_for = is_prepared_for or turn.run.may_prepare_for_servers
            temporary = self._started.setdefault(turn.name, HeadStart()).temporary
            servers = [
                settings
                for settings in turn.run.servers(turn, temporary, after, is_next=not distance)
                if is_demo(settings) or (not is_prepared_for and (after or self._may_wait(settings)))
            ]
            yield turn.name, servers
            room -= bool(servers)
            if not room or turn.run.is_timed:
                return

    async def _all_dropped(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)

    def _drop(self, names: Iterable[TurnName]) -> None:
        for name in list(names):
            if head_start := self._started.pop(name, None):
                self._close_later(head_start)

    def _close_later(self, head_start: HeadStart) -> asyncio.Task[None]:
        task = asyncio.create_task(head_start.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task


def _how_many() -> int:
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    return min(cores, _MOST_AHEAD)
