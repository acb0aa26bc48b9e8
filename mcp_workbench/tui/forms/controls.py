"""The widgets that take a field's input."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.reactive import Reactive
from textual.suggester import Suggester
from textual.widget import Widget
from textual.widgets import Input

from mcp_workbench.core.text import safe

_OPEN_TEMPLATE = re.compile(r"\{\{\s*([\w.$-]*)$")


class Pressable(Widget, can_focus=True):
    """A line that Enter, Space or a click presses, and that the arrows turn."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,space", "press(0)", show=False),
        Binding("left", "press(-1)", show=False),
        Binding("right", "press(1)", show=False),
        Binding("delete,backspace", "erase", show=False),
    ]

    class Pressed(Message):
        def __init__(self, control: "Pressable", turn: int) -> None:
            super().__init__()
            self.pressed, self.turn = control, turn

    class Erased(Message):
        pass

    class Typed(Message):
        def __init__(self, control: "Pressable", character: str) -> None:
            super().__init__()
            self.typed_on, self.character = control, character

    def __init__(
        self, draw: Callable[[], Text], classes: str, *, can_focus: bool = True, takes_typing: bool = False
    ) -> None:
        super().__init__(classes=classes)
        self._draw, self.can_focus, self._takes_typing = draw, can_focus, takes_typing
        self._drawn = Text()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return self._takes_typing and character is not None and character.isprintable() and character != " "

    def on_key(self, event: events.Key) -> None:
        if event.character and self.check_consume_key(event.key, event.character):
            event.stop()
            self.post_message(self.Typed(self, event.character))

    def render(self) -> Text:
        self._drawn = self._draw()
        return self._drawn.copy()

    def catch_up(self) -> None:
        if self._draw() != self._drawn:
            self.refresh()

    def action_press(self, turn: int) -> None:
        self.post_message(self.Pressed(self, turn))

    def action_erase(self) -> None:
        self.post_message(self.Erased())

    def on_click(self, event: events.Click) -> None:
        event.stop()
        self.action_press(0)


class LineInput(Input):
    """An `Input` that hands a paste of several lines on, where Textual's would keep only the first."""

    # Textual's lays out and draws the whole screen again whenever the text's length changes.
    virtual_size = Reactive(Size(0, 0))

    class PastedLines(Message):
        def __init__(self, pasted: str) -> None:
            super().__init__()
            self.pasted = pasted

    def on_key(self, event: events.Key) -> None:
        """Tab and Enter accept a variable. What a server proposes is taken only with the arrow."""
        if not isinstance(self.suggester, FieldSuggester) or not self.cursor_at_end:
            return
        completed = self.suggester.with_variable(self.value) if event.key in ("tab", "enter") else None
        if event.key == "right" and not self.value:
            completed = self.suggester.opening_proposal
        if completed:
            event.stop()
            event.prevent_default()
            self.value, self.cursor_position = completed, len(completed)

    def on_paste(self, event: events.Paste) -> None:
        pasted = safe(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        if "\n" in pasted.strip():
            event.prevent_default()
            event.stop()
            self.post_message(self.PastedLines(pasted))


class FieldSuggester(Suggester):
    """An input's completions: of a variable after `{{`, and of anything else from the server."""

    def __init__(
        self,
        variables: Callable[[], Sequence[str]],
        from_server: Callable[[str], Awaitable[list[str]]],
        show: Callable[[list[str]], None],
    ) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._variables, self._from_server, self._show = variables, from_server, show
        self.opening_proposal = ""
        """For the empty input, in which Textual proposes nothing."""

    def _names_for(self, value: str) -> list[str]:
        opened = _OPEN_TEMPLATE.search(value)
        return [name for name in self._variables() if opened and name.startswith(opened[1])]

    def with_variable(self, value: str) -> str | None:
        """The value with its open template completed."""
        opened, names = _OPEN_TEMPLATE.search(value), self._names_for(value)
        return f"{value[: opened.start(1)]}{names[0]}}}}}" if opened and names else None

    async def get_suggestion(self, value: str) -> str | None:
        if _OPEN_TEMPLATE.search(value):
            self._show(self._names_for(value))
            return self.with_variable(value)
        options = [option for option in await self._from_server(value) if option.isprintable()]
        self._show(options)
        if not value:
            self.opening_proposal = next(iter(options), "")
        return next((option for option in options if option.startswith(value)), None)
