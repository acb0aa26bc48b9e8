"""What a form is made of: rows of cells, each of which knows how to write itself."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from mcp_workbench.engine.results import CheckResult, Status


class Proposal(NamedTuple):
    """One entry of a dropdown."""

    text: str
    detail: str = ""
    source: str = ""


class Command(NamedTuple):
    """One entry of a row's menu."""

    title: str
    remark: str
    run: Callable[[], object]


class Request(Enum):
    """What a row can ask for that is more than an edit."""

    CONNECT = auto()
    RUN_AGAIN = auto()
    SHOW_ENVIRONMENT = auto()


@dataclass(slots=True)
class Cell:
    """A piece of a row: a label if it can be neither written nor pressed."""

    text: str = ""
    style: str = ""
    width: int = 0
    """The most that it takes. Without one it shares what is left."""
    placeholder: str = ""
    name: str = ""
    """What undo calls it."""
    write: Callable[[str], object] | None = None
    press: Callable[[], object] | None = None
    starts_typing: bool = False
    """Typing on it presses it, and goes on wherever that leads."""
    is_click_only: bool = False
    proposals: Callable[[], Sequence[Proposal]] | None = None
    words: Callable[[], Sequence[Proposal]] | None = None
    """For an expression: what the name before the caret can be completed to."""
    is_choice: bool = False
    """It takes nothing but its proposals, or a template."""
    is_live: bool = True
    """It is written whenever typing pauses. A name or a new row waits until it is left."""
    takes_templates: bool = False
    is_secret: bool = False
    is_multiline: bool = False
    is_path: bool = False
    """Where it does not fit, its start gives way, since paths differ at their ends."""

    @property
    def takes_cursor(self) -> bool:
        return self.write is not None or (self.press is not None and not self.is_click_only)


@dataclass(slots=True)
class Row:
    """One line of a form."""

    key: Hashable
    """It stays the same while the row is edited, so that the cursor can find it again."""
    cells: list[Cell]
    main: int = -1
    """The cell that the cursor comes to."""
    about: str = ""
    kind: str = ""
    """Its type, which shows while it has the cursor."""
    error: str = ""
    status: Status | None = None
    verdict: CheckResult | None = None
    is_required: bool = False
    is_grid: bool = False
    is_survivor: bool = False
    add: Callable[[], object] | None = None
    remove: Callable[[], object] | None = None
    move: Callable[[int], object] | None = None
    accept: Callable[[], object] | None = None
    commands: Callable[[], list[Command]] = field(default=list)

    @property
    def stops(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell.takes_cursor]


class Tab(NamedTuple):
    """One page of a form."""

    name: str
    rows: Callable[[], list[Row]]
    size: int = 0
    has_failure: bool = False
    survivors: int = 0


def label(text: str, width: int, style: str = "") -> Cell:
    return Cell(text, style, width)


def choices(*texts: str) -> Callable[[], list[Proposal]]:
    return lambda: [Proposal(text) for text in texts]


def matching(proposals: Sequence[Proposal], typed: str) -> list[Proposal]:
    """Those that hold what was typed: an exact match first, then those in which it starts a word."""
    wanted = typed.strip().lower()

    def rank(text: str) -> int:
        if wanted in (text, text.removeprefix("$.")):
            return 0
        return 1 if text.startswith(wanted) or text.removeprefix("$.").startswith(wanted) else 2

    found = [proposal for proposal in proposals if wanted in proposal.text.lower()]
    return sorted(found, key=lambda proposal: rank(proposal.text.lower())) if wanted else found
