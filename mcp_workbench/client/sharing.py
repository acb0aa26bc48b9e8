"""Connections that outlive a run, for a process that runs collections again and again."""

import asyncio
import contextlib
from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_workbench.client.call import Call
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.frame_queue import FrameQueue
from mcp_workbench.client.server_process import ServerProcesses
from mcp_workbench.client.tap import Tap
from mcp_workbench.core.secrets import Masker, secrets_in_arguments, secrets_in_pairs, secrets_in_text
from mcp_workbench.servers.errors import NoAnswerError, RpcError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.client.transport.early_program import EarlyProgram
MAX_IDLE = 16

_PING_SECONDS = 2


@dataclass(eq=False)
class _Entry:
    settings: ServerSettings
    answers: Set[str]
    connection: Connection
    opening: asyncio.Task[None]
    users: int = 0
    was_pinged: bool = False

    @property
    def is_usable(self) -> bool:
        if not self.opening.done():
            return True
        return not self.opening.cancelled() and self.opening.exception() is None and self.connection.lost is None


class SharedConnections:
    """Open connections that runs borrow. They share one only if its settings, credentials included, are the same."""

    def __init__(self, masker: Masker, frames: FrameQueue | None = None) -> None:
        self._masker, self._frames = masker, frames
        self._entries: list[_Entry] = []
        """The one borrowed longest ago comes first."""
        self._processes = ServerProcesses(keep=True, across_files=True)
        self._closing: set[asyncio.Task[None]] = set()

    async def borrow(
        self, settings: ServerSettings, answers: Set[str], masker: Masker, early: "EarlyProgram | None" = None
    ) -> Connection:
        """An open connection, to be given back. A lost one is made anew, from `early` if that is given."""
        for broken in [entry for entry in self._entries if not entry.is_usable]:
            self._retire(broken)
        entry = next((item for item in self._entries if (item.settings, item.answers) == (settings, answers)), None)
        if entry and early:
            await early.stop()
            return await self.borrow(settings, answers, masker)
        if entry:
            self._entries.remove(entry)
            if not entry.users and entry.opening.done() and _may_have_session(entry.connection):
                entry.opening, entry.was_pinged = asyncio.create_task(_ping(entry.connection)), True
        else:
            tap = Tap(self._masker_for(settings))
            connection = Connection(settings, tap, answers, self._processes, early)
            if self._frames:
                connection.tap.listeners.append(self._frames.add)
            entry = _Entry(settings, answers, connection, asyncio.create_task(connection.open()))
        self._entries.append(entry)
        entry.users += 1
        try:
            await asyncio.shield(entry.opening)  # A caller that gives up must not take the others with it.
        except BaseException:
            entry.users -= 1
            raise
        finally:
            masker.learn_from(entry.connection.tap.masker)
        if entry.was_pinged and entry.connection.lost:
            entry.users -= 1
            return await self.borrow(settings, answers, masker)
        return entry.connection

    def _masker_for(self, settings: ServerSettings) -> Masker:
        masker = self._masker.fork()
        masker.add([*secrets_in_pairs({**settings.env, **settings.headers}), *secrets_in_arguments(settings.argv)])
        masker.add(list(secrets_in_text(settings.url)))
        return masker

    def give_back(self, connection: Connection, masker: Masker) -> None:
        masker.learn_from(connection.tap.masker)  # It may have got a new token meanwhile.
        for entry in self._entries:
            entry.users -= entry.connection is connection
        for entry in [entry for entry in self._entries if not entry.users][:-MAX_IDLE]:
            self._retire(entry, with_program=True)

    async def close(self) -> None:
        for entry in list(self._entries):
            self._retire(entry)
        if self._closing:
            await asyncio.wait(self._closing)
        await self._processes.close()

    def _retire(self, entry: _Entry, *, with_program: bool = False) -> None:
        async def close() -> None:
            entry.opening.cancel()
            await asyncio.gather(entry.opening, return_exceptions=True)
            await entry.connection.close()
            if with_program and all(other.settings.program != entry.settings.program for other in self._entries):
                await self._processes.stop(entry.settings)

        self._entries.remove(entry)
        task = asyncio.create_task(close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


def _may_have_session(connection: Connection) -> bool:
    return connection.transport == "http" and not connection.identity.is_modern


async def _ping(connection: Connection) -> None:
    """A session that has ended meanwhile shows only when something is sent, which had better not be a step."""
    with contextlib.suppress(NoAnswerError, RpcError, TimeoutError):
        async with asyncio.timeout(_PING_SECONDS):
            await connection.send("ping", {}, Call())
