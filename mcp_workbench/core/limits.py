"""Bounding work that no timeout can reach, because it never yields to the event loop."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

from mcp_workbench.core.jsonvalue import Json, leaves

BASE_SECONDS = 2.0
SECONDS_PER_VALUE = 0.0005

_CHARACTERS_PER_VALUE = 1000
_AGAIN_SECONDS = 0.1
_Result = TypeVar("_Result")


class OutOfTime(Exception):
    """The error for work that has used up its processor time."""


@contextlib.contextmanager
def processor_limit(seconds: float, error: Exception) -> Iterator[None]:
    """Raise `error` in the body once it has used this much processor time. Inside another limit, that one holds.

    Only a signal can stop a regular expression, so this needs POSIX and the main thread; any greenlet of it will do.
    """

    def give_up(number: int, frame: object) -> None:
        raise error

    if sys.platform == "win32":
        yield
    else:
        previous = None
        if not signal.getitimer(signal.ITIMER_VIRTUAL)[1]:
            with contextlib.suppress(ValueError):
                previous = signal.signal(signal.SIGVTALRM, give_up)
        if previous is None:
            yield
            return
        # It fires again, in case a library swallows the error.
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds, _AGAIN_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)


def with_time_limit_for(value: Json, work: Callable[[], _Result]) -> _Result:
    """Do work on a value in processor time that suits its size, or raise `OutOfTime`.

    Measuring a value is slow, so that is done only when the work has outrun what any value gets.
    """
    try:
        with processor_limit(BASE_SECONDS, OutOfTime()):
            return work()
    except OutOfTime:
        allowance = SECONDS_PER_VALUE * sum(1 + len(str(leaf)) / _CHARACTERS_PER_VALUE for _, leaf in leaves(value))
        if allowance <= BASE_SECONDS:
            raise
    with processor_limit(allowance, OutOfTime()):
        return work()
