"""Being stopped and continued by signals.

Textual's own handlers give up and take the terminal in the middle of whatever was running, which can deadlock. And each
SIGCONT starts another thread to read keys, even one that follows a SIGSTOP or a closing terminal's SIGHUP.
"""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable

from textual.app import App


def handle_job_control(app: App[None]) -> None:
    """Replaces Textual's handlers with ones that wait their turn among the app's messages."""
    if sys.platform == "win32" or app.is_headless:
        return
    loop, is_lent = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        os.kill(os.getpid(), signal.SIGSTOP)

    def pause() -> None:
        with app.suspend():
            stop()
            wait_for_the_foreground()

    def take_the_terminal_back() -> None:
        """After a SIGSTOP, a shell may have used it."""
        wait_for_the_foreground()
        with app.suspend():
            pass

    def wait_for_the_foreground() -> None:
        with contextlib.suppress(OSError):  # The terminal has closed, or is not the one that controls us.
            while os.tcgetpgrp(0) not in (0, os.getpgrp()):
                stop()

    def in_turn(work: Callable[[], None]) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(app.call_later, work)

    app.app_suspend_signal.subscribe(app, lambda _: is_lent.set(), immediate=True)
    app.app_resume_signal.subscribe(app, lambda _: is_lent.clear(), immediate=True)
    # While an editor has the terminal, the app waits for it and no turn comes.
    signal.signal(signal.SIGTSTP, lambda *_: stop() if is_lent.is_set() else in_turn(pause))
    signal.signal(signal.SIGCONT, lambda *_: None if is_lent.is_set() else in_turn(take_the_terminal_back))
