"""Delivers keys one at a time, each after the one before has had its effect.

Textual hands a key to whatever has the focus when it arrives. Typed fast, `/name⏎` and Ctrl+R would reach the list that
`/` is about to leave, and call the wrong tool. A click waits its turn behind them.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from textual.app import App
from textual.dom import DOMNode
from textual.events import Event, MouseMove

_LONGEST_WAIT = 1.5
_POLL = 0.002


class Typeahead:
    """A queue of keys that holds each back until the one before has had its effect."""

    def __init__(self, app: App[None], deliver: Callable[[Event], Awaitable[None]]) -> None:
        self.waiting: asyncio.Queue[Event] = asyncio.Queue()
        self.busy: set[object] = set()
        """Work that a key has started, and that is about to change the screen."""
        self._app, self._deliver = app, deliver
        self._give_up_at = 0.0
        self._is_delivering = False

    @property
    def is_behind(self) -> bool:
        return self._is_delivering or not self.waiting.empty()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - (self._give_up_at - _LONGEST_WAIT)

    async def run(self) -> None:
        while True:
            event = await self.waiting.get()
            path, self._is_delivering = self._path(), True
            await self._deliver(event)
            if not isinstance(event, MouseMove):
                self._give_up_at = time.monotonic() + _LONGEST_WAIT
                await self._settle(path)
            self._is_delivering = False
            self.waiting.task_done()

    def _path(self) -> list[DOMNode]:
        """The way that a key, and the messages that it causes, bubble up."""
        return (self._app.focused or self._app.screen).ancestors_with_self if self._app.screen_stack else []

    async def _settle(self, path: list[DOMNode]) -> None:
        quiet_rounds = 0
        while quiet_rounds < 2 and time.monotonic() < self._give_up_at:
            for node in path:
                await self._catch_up(node)
            before, path = path, self._path()
            is_opening = len(self._app.screen_stack) > 1 and self._app.focused is None
            quiet_rounds = 0 if self.busy or is_opening or path != before else quiet_rounds + 1
            await asyncio.sleep(0 if quiet_rounds else _POLL)
        self.busy.clear()

    async def _catch_up(self, node: DOMNode) -> None:
        """Wait until the node has handled what it has been sent so far."""
        reached = asyncio.Event()
        if node.call_later(reached.set):
            turns = 0
            while not reached.is_set() and node.is_running and time.monotonic() < self._give_up_at:
                turns += 1
                await asyncio.sleep(0 if turns < 10 else _POLL)
