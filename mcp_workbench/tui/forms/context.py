"""What the fields of one form share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from textual.message import Message

from mcp_workbench.schema.form import Field


async def _no_completions(name: str, typed: str) -> list[str]:
    return []


@dataclass
class FormContext:
    """What the fields of one form share."""

    variables: Callable[[], Sequence[str]] = list
    completions: Callable[[str, str], Awaitable[list[str]]] = _no_completions
    omitted: str = "not sent"
    fills_templates: bool = False
    describes_all: bool = False
    """There is room for every field's description, and not only for that of the focused one."""
    errors: dict[Field, str] = field(default_factory=dict)
    opened: dict[Field, bool] = field(default_factory=dict)
    revealed: set[Field] = field(default_factory=set)


class FieldEdited(Message):
    def __init__(self, edited: Field) -> None:
        super().__init__()
        self.field = edited
