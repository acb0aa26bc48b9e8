"""The overlay that labels each pane with the key that goes to it."""

from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen
from textual.widgets import Static

from mcp_workbench.tui.base import Pane
from mcp_workbench.tui.widgets.text import text


class JumpScreen(ModalScreen[Pane | None]):
    """Gives the pane whose number is pressed, or that is clicked. Any other key leaves."""

    def __init__(self, panes: Sequence[Pane]) -> None:
        super().__init__()
        self._panes = {str(number): pane for number, pane in enumerate(panes[:9], 1)}
        self._labels = {pane: Static(text(f" {key} "), classes="jump") for key, pane in self._panes.items()}
        self._place_labels()

    def _place_labels(self) -> None:
        for pane, label in self._labels.items():
            label.styles.offset = pane.region.offset

    def on_resize(self) -> None:
        self.call_after_refresh(self._place_labels)

    def compose(self) -> ComposeResult:
        yield from self._labels.values()
        hint = Static(text("Press a pane's number to go to it. Esc stays."), id="jump-hint")
        hint.can_focus = True  # Keys are held back until a new screen has the focus.
        yield hint

    def on_mount(self) -> None:
        self.query_one("#jump-hint").focus()

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if self.is_active:
            self.dismiss(self._panes.get(event.key))

    def on_click(self, event: events.Click) -> None:
        if self.is_active:
            clicked = (pane for pane in self._panes.values() if pane.region.contains_point(event.screen_offset))
            self.dismiss(next(clicked, None))
