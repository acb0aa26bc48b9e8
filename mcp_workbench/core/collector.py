"""Keeping the garbage collector from walking, again and again, over objects that are going to stay."""

import contextlib
import functools
import gc
import importlib
from collections.abc import Iterator

_YOUNG_OBJECTS = 20_000

_is_our_process = False


def take_charge() -> None:
    """Only for a process of our own. The Python API and the plugins are guests, and leave the collector as it is."""
    global _is_our_process
    _is_our_process = True
    gc.set_threshold(_YOUNG_OBJECTS)


def exempt_survivors() -> None:
    """Never look again at what exists now."""
    if _is_our_process:
        gc.freeze()


@contextlib.contextmanager
def building_to_last() -> Iterator[None]:
    """For work that makes many lasting objects and little garbage, such as a large import."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
        exempt_survivors()
    finally:
        if collecting:
            gc.enable()


@functools.cache
def import_to_last(name: str) -> None:
    """An ordinary import, for a package that builds thousands of classes: collecting meanwhile adds over half."""
    with building_to_last():
        importlib.import_module(name)
