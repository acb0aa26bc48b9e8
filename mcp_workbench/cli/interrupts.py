"""Ctrl-C and SIGTERM: the first asks the work to stop, the second leaves at once."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from mcp_workbench.client.transport.process import kill_all_children
from mcp_workbench.core.errors import ExitCode

Result = TypeVar("Result")

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def run_interruptibly(work: Coroutine[Any, Any, Result], stop: Callable[[], None] | None = None) -> Result:
    """Without `stop`, a signal cancels the work and raises KeyboardInterrupt once it has cleaned up."""
    received: list[int] = []

    async def supervised() -> Result:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def on_signal(number: int, frame: object) -> None:
            if received:
                kill_all_children()
                os._exit(ExitCode.INTERRUPTED)
            received.append(number)
            loop.call_soon_threadsafe(stop or task.cancel)

        previous = {number: signal.getsignal(number) for number in _SIGNALS}
        for number in _SIGNALS:
            if previous[number] is not signal.SIG_IGN or number == signal.SIGINT:  # Honour nohup.
                signal.signal(number, on_signal)
        try:
            return await work
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    try:
        return asyncio.run(supervised())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
