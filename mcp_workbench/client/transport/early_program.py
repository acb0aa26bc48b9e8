"""A stdio server that is started before the connection that will use it."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from mcp_workbench.client.transport.process import EXIT_GRACE, ChildProcess
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.settings import ServerSettings

_MAX_HELD_BYTES = 1 << 20


class EarlyProgram:
    """It is sent nothing, and what it writes is held back, so its connection sees what a fresh start would show."""

    def __init__(self, settings: ServerSettings) -> None:
        self.process = ChildProcess(lambda descriptor, data: self._on_output(descriptor, data))
        self._on_output: Callable[[int, bytes], None] = self._hold
        self._held: list[tuple[int, bytes]] = []
        self._written = 0
        self._starting = asyncio.create_task(self._start(settings))

    async def _start(self, settings: ServerSettings) -> bool:
        with contextlib.suppress(WorkbenchError):  # The start that replaces this one will say why.
            await self.process.start(settings.argv, settings.cwd or Path.cwd(), settings.env)
            return True
        return False

    def _hold(self, descriptor: int, data: bytes) -> None:
        self._written += len(data)
        if self._written <= _MAX_HELD_BYTES:
            self._held.append((descriptor, data))

    async def hand_over(self, on_output: Callable[[int, bytes], None]) -> None:
        """Raises unless it runs, and none of its output is lost."""
        has_started = await asyncio.shield(self._starting)
        if not has_started or self.process.exited.is_set() or self._written > _MAX_HELD_BYTES:
            raise WorkbenchError("the server that was started early cannot be used")
        self._on_output = on_output
        held, self._held = self._held, []
        for descriptor, data in held:
            on_output(descriptor, data)

    async def stop(self) -> None:
        await asyncio.shield(self._starting)
        await self.process.stop(EXIT_GRACE)
