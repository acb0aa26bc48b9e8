"""Hints that differ with their reader. An agent has no flags, and another tool's file has other keys than ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias, TypedDict, Unpack

Reader: TypeAlias = Literal["agent", "call", "orchestra", "ocarina"]


class Wordings(TypedDict, total=False):
    agent: str
    """For a client of `workbench mcp`."""
    call: str
    """For `workbench call`, which has no file."""
    orchestra: str
    ocarina: str


_readers: ContextVar[tuple[Reader, ...]] = ContextVar("readers", default=())


@contextmanager
def addressing(reader: Reader | None) -> Iterator[None]:
    """Hints that are made inside it, and in the tasks that it starts, are worded for this reader."""
    token = _readers.set((reader, *_readers.get()) if reader else _readers.get())
    try:
        yield
    finally:
        _readers.reset(token)


def worded(usual: str, **others: Unpack[Wordings]) -> str:
    """The wording for the innermost reader who has one."""
    return next((others[reader] for reader in _readers.get() if reader in others), usual)


def update_flag() -> str:
    return worded("--update-snapshots", agent="update_snapshots: true")


def variable_flag(name: str) -> str:
    """Where a value can be given, to follow "give it"."""
    return worded(f"with -e {name}=VALUE", agent="in run_collection's 'variables'")
