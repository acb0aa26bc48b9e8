"""The dialog that asks what to add."""

from collections.abc import Sequence

from rich.text import Text

from mcp_workbench.tui.dialogs.basic import ChoiceDialog
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.editing.additions import Offer, rank


class Picker(ChoiceDialog):
    """A choice among offers in groups, which are also found by words that they do not show."""

    def __init__(self, title: str, offers: Sequence[Offer]) -> None:
        super().__init__(title, [(offer.title, offer.remark) for offer in offers])
        self._offers = offers
        self._column = min(self._column, 26)

    def ranks(self, query: str) -> list[tuple[int, int] | None]:
        return [rank(offer, query) for offer in self._offers]

    def _draw(self, index: int, width: int) -> Text:
        group = self._offers[self._shown[index]].group
        is_first = index in (0, self._rows.scroll_offset.y) or self._offers[self._shown[index - 1]].group != group
        return text(((group * is_first).rjust(10) + " ", "magenta"), super()._draw(index, width))
