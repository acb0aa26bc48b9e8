"""What one view asks of another. The app delivers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textual.message import Message

from mcp_workbench.core.jsonvalue import JsonObject, KeyPath


@dataclass
class EditRequested(Message):
    """Open a step at its failing check, or else at its first argument."""

    path: Path
    address: KeyPath = ()
    line: int | None = None
    """In place of the address: a line of the step."""


@dataclass
class FormRequested(Message):
    """Of an item of the selected server."""

    kind: str
    name: str
    arguments: JsonObject | None = None


@dataclass
class RunRequested(Message):
    paths: Sequence[Path]
    addresses: set[KeyPath] | None = None
    tests: set[str] | None = None
    """By name."""


@dataclass
class DocumentChanged(Message):
    path: Path
    address: KeyPath | None = None
    """The step to show, if one was added."""


class StatusChanged(Message):
    """The bars at the top and the bottom should be drawn again."""
