"""Choosing from a list, entering a line, confirming, and reading."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from mcp_workbench.core.text import one_line, safe
from mcp_workbench.tui.widgets.rows import Reader, Rows
from mcp_workbench.tui.widgets.text import padded, text

Answer = TypeVar("Answer")


def fuzzy_rank(query: str) -> Callable[[str, str], tuple[int, int] | None]:
    """Ranks a name and its description against the query: lower is better, and None is no match."""
    query = query.lower().strip()
    scattered = re.compile("".join(f"[^{re.escape(letter)}]*{re.escape(letter)}" for letter in query.replace(" ", "")))

    def rank(name: str, description: str) -> tuple[int, int] | None:
        lowered = name.lower()
        if query in lowered:
            return (0 if lowered.startswith(query) else 1), len(name) if query else 0
        if found := scattered.match(lowered):
            return 2, found.end()
        return (3, 0) if query in description.lower() else None

    return rank


class Dialog(ModalScreen[Answer], Generic[Answer]):
    """A titled box. Esc leaves it without an answer, and Ctrl+S confirms it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "leave", show=False),
        Binding("ctrl+s", "confirm", show=False),
    ]
    HOLDS_INPUT = True
    """Then a stray click outside must not throw that away."""

    def __init__(self, title: str, keys: str = "Esc closes") -> None:
        super().__init__()
        self._title, self._keys = title, keys

    def body(self) -> Iterable[Widget]:
        return ()

    def compose(self) -> ComposeResult:
        box = Vertical(*self.body(), classes="dialog")
        box.border_title, box.border_subtitle = text(one_line(self._title, 70)), text(self._keys)
        yield box

    def answer(self, value: Answer | None) -> None:
        if self.is_active:  # A second key may arrive before the first has closed it.
            self.dismiss(value)

    def action_leave(self) -> None:
        self.answer(None)

    async def action_confirm(self) -> None:
        if isinstance(self.focused, Button):
            self.focused.press()
        elif isinstance(self.focused, Input):
            await self.focused.action_submit()

    def on_click(self, event: events.Click) -> None:
        if not self.HOLDS_INPUT and not self.query_one(".dialog").region.contains_point(event.screen_offset):
            self.action_leave()


def buttons(*labels: str) -> Horizontal:
    """The first is the main one. Each has its label as its name."""
    return Horizontal(
        *(
            Button(text(label), "default" if index else "primary", name=label, compact=True)
            for index, label in enumerate(labels)
        ),
        classes="buttons",
    )


class ChoiceDialog(Dialog[int]):
    """A dialog that gives the index of an option. Each is a label and a remark; typing filters them."""

    HOLDS_INPUT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
        Binding("pageup", "step(-10)", show=False),
        Binding("pagedown", "step(10)", show=False),
    ]

    def __init__(
        self,
        title: str,
        options: Sequence[tuple[str, str]],
        current: int = 0,
        preview: Callable[[int], None] | None = None,
    ) -> None:
        super().__init__(title, "Enter chooses · Esc closes")
        self._options = [(one_line(label, 100), one_line(remark)) for label, remark in options]
        self._shown = list(range(len(options)))
        self._current, self._preview = current, preview
        self._column = min(max((cell_len(label) for label, _ in self._options), default=0), 54)
        self._rows = Rows(self._draw)
        self._rows.can_focus = False

    def body(self) -> Iterable[Widget]:
        self._rows.styles.height = min(max(len(self._options), 1), 14)
        return Input(placeholder="Type to filter", compact=True), self._rows

    def on_mount(self) -> None:
        self._rows.show(len(self._shown), self._current, "Nothing matches. Backspace widens the filter.")

    def _draw(self, index: int, width: int) -> Text:
        label, remark = self._options[self._shown[index]]
        return text(" ", padded(label, self._column), "  ", (remark, "dim"))

    def ranks(self, query: str) -> list[tuple[int, int] | None]:
        rank = fuzzy_rank(query)
        return [rank(*option) for option in self._options]

    def on_input_changed(self, event: Input.Changed) -> None:
        ranked = ((rank, index) for index, rank in enumerate(self.ranks(event.value)))
        self._shown = [index for _, index in sorted(pair for pair in ranked if pair[0] is not None)]
        self._rows.show(len(self._shown), 0 if event.value else self._current)
        self.on_rows_moved()

    def action_step(self, by: int) -> None:
        self._rows.action_step(by)

    def on_rows_moved(self) -> None:
        if self._preview and self._shown:
            self._preview(self._shown[self._rows.cursor])

    def on_input_submitted(self) -> None:
        if self._shown:
            self.answer(self._shown[self._rows.cursor])

    def on_rows_clicked(self) -> None:
        self.on_input_submitted()


class InputDialog(Dialog[str]):
    """A dialog that gives one line of text."""

    def __init__(self, title: str, value: str = "", suggestions: Sequence[str] = ()) -> None:
        super().__init__(title, "Enter accepts · Esc closes")
        self._input = Input(safe(value), suggester=SuggestFromList(suggestions), compact=True)

    def body(self) -> Iterable[Widget]:
        return [self._input, buttons("OK", "Cancel")]

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.answer(self._input.value.strip() or None if event.button.name == "OK" else None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.answer(event.value.strip() or None)


class ConfirmDialog(Dialog[str]):
    """A dialog that gives the label of the button that was pressed."""

    HOLDS_INPUT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
    ]

    def __init__(self, title: str, message: str, *choices: str) -> None:
        super().__init__(title, "←→ choose · Enter · Esc goes back")
        self.message, self._choices = message, choices

    def body(self) -> Iterable[Widget]:
        return Static(text(self.message)), buttons(*self._choices)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.answer(event.button.name)


class TextDialog(Dialog[None]):
    """A dialog that shows a text to scroll through."""

    HOLDS_INPUT = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1,q,enter", "leave", show=False)]

    def __init__(self, title: str, lay_out: Callable[[int], Sequence[Text | str]], language: str | None = None) -> None:
        super().__init__(title, "↑↓ scroll · Esc closes")
        self._reader = Reader()
        self._lay_out, self._language = lay_out, language

    def body(self) -> Iterable[Widget]:
        return [self._reader]

    def on_mount(self) -> None:
        self._reader.show(self._lay_out, self._language)
