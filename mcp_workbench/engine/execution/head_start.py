"""What was started for a file or an isolated test before its turn came."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import TypeAlias

from mcp_workbench.client.server_process import ServerProcess
from mcp_workbench.client.transport.early_program import EarlyProgram
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.variables import TemporaryFolder
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.servers.targets import is_demo

Early: TypeAlias = EarlyProgram | ServerProcess
"""A program that was started ahead of its connection: on stdio, or behind a URL."""


async def _nothing() -> None:
    pass


class HeadStart:
    """The `{{$tmp}}` of one turn, and those of its servers that were started before it began."""

    def __init__(self) -> None:
        self.temporary = TemporaryFolder()
        self.is_unasked = False
        """It holds a user's server that has not promised, with `start_early`, to bear other copies of itself."""
        self.on_connected: Callable[[], None] = lambda: None
        self.before_fresh_start: Callable[[], Awaitable[None]] = _nothing
        self.on_failure: Callable[[], Awaitable[None]] = _nothing
        """For when a program that was taken from here does not answer."""
        self._programs: dict[Hashable, Early] = {}

    @property
    def is_empty(self) -> bool:
        return not self._programs

    def start(self, settings: ServerSettings, masker: Masker) -> None:
        if _key(settings) not in self._programs:
            early = ServerProcess.started_early(settings, masker) if settings.url else EarlyProgram(settings)
            self._programs[_key(settings)] = early
            self.is_unasked |= not (settings.start_early or is_demo(settings))

    def holds_only(self, servers: Iterable[ServerSettings]) -> bool:
        return self._programs.keys() <= set(map(_key, servers))

    def take(self, settings: ServerSettings) -> Early | None:
        """Only a program with the very same command line, folder and environment will do. The caller must stop it."""
        return self._programs.pop(_key(settings), None) if self._programs else None

    async def close(self) -> None:
        programs, self._programs = self._programs, {}
        with self.temporary:
            await asyncio.gather(*(program.stop() for program in programs.values()))


def _key(settings: ServerSettings) -> Hashable:
    return settings.program, bool(settings.url)
