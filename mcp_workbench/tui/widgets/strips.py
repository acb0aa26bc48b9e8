"""One-line widgets made of parts that can be clicked."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from rich.text import Text
from textual import events
from textual.dom import DOMNode
from textual.widget import Widget

from mcp_workbench.tui.actions import ACTIONS, Action, is_available, scope_of
from mcp_workbench.tui.widgets.text import left_and_right, text

Part: TypeAlias = tuple[Text, Callable[[], object] | None]


class Bar(Widget):
    """A line with parts that can be clicked. `parts` gives what stands on the left and on the right, for a width."""

    def __init__(self, parts: Callable[[int], tuple[Sequence[Part], Sequence[Part]]], id: str | None = None) -> None:
        super().__init__(id=id)
        self._parts = parts

    def render(self) -> Text:
        left, right = self._parts(self.size.width)
        return left_and_right(text(*(part for part, _ in left)), text(*(part for part, _ in right)), self.size.width)

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        left, right = self._parts(self.size.width)
        for parts, x in ((right, self.size.width - sum(part.cell_len for part, _ in right)), (left, 0)):
            for part, press in parts:
                if offset is not None and press and x <= offset.x < x + part.cell_len:
                    if isinstance(outcome := press(), Awaitable):
                        await outcome
                    return
                x += part.cell_len


def tab(label: str, is_current: bool, press: Callable[[], object], key: str = "") -> Part:
    if is_current:
        return text((f" {key} {label} " if key else f" {label} ", "bold reverse blue")), press
    return text((f" {key}" if key else "", "dim"), f" {label} "), press


class KeyBar(Bar):
    """The keys that apply where the focus is, as many as fit. Help always does."""

    def __init__(self) -> None:
        super().__init__(self._keys)

    def _part(self, action: Action, node: DOMNode, word: str) -> Part:
        return text((action.key_label, "bold blue"), f" {word}  "), lambda: self.app.run_action(action.name, node)

    def _keys(self, width: int) -> tuple[Sequence[Part], Sequence[Part]]:
        focused = self.screen.focused
        nodes = focused.ancestors_with_self if focused else [self.app]
        is_typing = focused is not None and focused.check_consume_key("a", "a")
        right = [self._part(ACTIONS[0], self.app, "Help")]
        room = width - right[0][0].cell_len - 1
        left: list[Part] = []
        taken: set[str] = set()
        # Saving and sending come before what can be done to one step or field.
        for node in sorted(
            nodes, key=lambda node: {"edit": -1, "field": 1, "form": 1, "app": 2}.get(scope_of(node) or "", 0)
        ):
            for action in ACTIONS:
                is_typed = is_typing and len(action.key_label) == 1
                if (
                    action.short
                    and action.scope == scope_of(node)
                    and action.key_label not in taken
                    and not is_typed
                    and is_available(action, node)
                ):
                    taken.add(action.key_label)
                    part = self._part(action, node, action.short)
                    if (room := room - part[0].cell_len) >= 0:
                        left.append(part)
        return left, right
