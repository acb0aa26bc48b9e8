"""Bounding work that no timeout can reach, because it never yields to the event loop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def processor_limit(seconds: float, error: Exception) -> Iterator[None]:
    """Raise `error` in the body once it has used this much processor time. It needs POSIX and the main thread."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(number: int, frame: object) -> None:
        raise error

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
