"""Starting the servers of the next files and tests while this one runs."""

import asyncio
import contextlib
import itertools
import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from mcp_workbench.client.server_process import Early, ServerProcess
from mcp_workbench.client.transport.early_program import EarlyProgram
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.variables import TemporaryFolder
from mcp_workbench.servers.settings import ServerSettings

_MOST_AHEAD = 4


class TurnName(NamedTuple):
    """A run, or one of its isolated tests: whatever has servers of its own."""

    file: str
    variant: str | None
    test: str | None = None


class Moment(NamedTuple):
    """When a turn is asked for its servers."""

    after: TurnName | None
    """The turn that is going on. None between the runs of a watch."""
    distance: int
    """0 for the very next turn."""


class Turn(NamedTuple):
    name: TurnName
    servers: Callable[[TemporaryFolder, Moment], Iterable[ServerSettings]]
    """Those that may be started at that moment, given the turn's `{{$tmp}}`."""
    is_timed: Callable[[], bool]
    """Its steps check durations, so nothing else is to take the processor from them."""


class HeadStart:
    """The `{{$tmp}}` of one turn, and those of its servers that were started before it began."""

    def __init__(self) -> None:
        self.temporary = TemporaryFolder()
        self.on_connected: Callable[[], None] = lambda: None
        self._programs: dict[Hashable, Early] = {}

    @property
    def is_empty(self) -> bool:
        return not self._programs

    def start(self, settings: ServerSettings, masker: Masker) -> None:
        if settings.program not in self._programs:
            early = ServerProcess.started_early(settings, masker) if settings.url else EarlyProgram(settings)
            self._programs[settings.program] = early

    def take(self, settings: ServerSettings) -> Early | None:
        """Only a program with the very same command line, folder and environment will do. The caller must stop it."""
        early = self._programs.get(settings.program) if self._programs else None
        if early is None or isinstance(early, ServerProcess) != bool(settings.url):
            return None
        return self._programs.pop(settings.program)

    async def stop_unused(self) -> None:
        programs, self._programs = self._programs, {}
        if programs:
            await asyncio.gather(*(program.stop() for program in programs.values()))

    async def close(self) -> None:
        with self.temporary:
            await self.stop_unused()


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

    def expect(self, turns: Iterable[Turn]) -> None:
        """What was started for a turn of the same name stays."""
        self._last_plan = list(turns)
        self._coming = OrderedDict((turn.name, turn) for turn in self._last_plan)
        for name in self._started.keys() - self._coming.keys():
            self._drop(name)

    def expect_again(self) -> None:
        """For a watch: have the servers waiting with which the last run began."""
        self.expect(self._last_plan)
        self._start_next(None)

    async def begin(self, name: TurnName) -> HeadStart:
        """It is this turn's time, and the turns before it will not come. The caller closes what it gets."""
        if name not in self._coming:  # A retry. Its server is to meet none that belongs after it.
            self._drop_all()
            await self._all_dropped()
            return HeadStart()
        while (turn := self._coming.popitem(last=False)[1]).name != name:
            self._drop(turn.name)
        await self._all_dropped()
        head_start = self._started.pop(name, None) or HeadStart()
        head_start.on_connected = lambda: self._start_next(turn)
        return head_start

    def stop(self) -> None:
        """Start no more, and begin to end those that are waiting."""
        self._coming.clear()
        self._drop_all()

    async def close(self) -> None:
        self.stop()
        await self._all_dropped()

    def _start_next(self, after: Turn | None) -> None:
        if not self._coming or (after and after.is_timed()):
            return
        room = _how_many()
        for distance, turn in enumerate(itertools.islice(self._coming.values(), 2 * room)):  # Some need no server.
            head_start = self._started.setdefault(turn.name, HeadStart())
            if head_start.is_empty:
                for settings in turn.servers(head_start.temporary, Moment(after.name if after else None, distance)):
                    head_start.start(settings, self._masker)
            room -= not head_start.is_empty
            if not room or (not head_start.is_empty and turn.is_timed()):
                break

    async def _all_dropped(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)

    def _drop_all(self) -> None:
        for name in list(self._started):
            self._drop(name)

    def _drop(self, name: TurnName) -> None:
        if head_start := self._started.pop(name, None):
            task = asyncio.create_task(head_start.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)


def _how_many() -> int:
    cores = os.cpu_count() or 1
    with contextlib.suppress(AttributeError):
        cores = len(os.sched_getaffinity(0))  # type: ignore[attr-defined, unused-ignore]
    return min(cores, _MOST_AHEAD)
