"""The first screen's offers: the demo, adding a server, and the collections found here."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from mcp_workbench.collection.document import Document
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Pane
from mcp_workbench.tui.panes.messages import EditRequested, RunRequested
from mcp_workbench.tui.panes.servers import ServersPane
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import text

_LABEL_WIDTH = 18


class _Offer(NamedTuple):
    """Without `take`, a heading."""

    label: str
    remark: str = ""
    take: Callable[[], object] | None = None


class WelcomePane(Pane):
    """What there is to do first. It gives way to the result once a server is connected."""

    SCOPE = "welcome"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self, servers: ServersPane) -> None:
        super().__init__()
        self.rows = Rows(self._draw)
        self.rows.can_rest = lambda index: self._offers[index].take is not None
        self._servers = servers
        self._offers: list[_Offer] = []

    def compose(self) -> ComposeResult:
        yield self.rows

    def reload(self) -> None:
        documents = list(self.workspace.documents.values())
        self._offers = [
            _Offer("Servers"),
            _Offer("Try the demo", "a built-in server of notes", self._servers.connect_demo),
            _Offer("Add a server", "a command, a URL or JSON", self._servers.action_add),
            _Offer(""),
            _Offer("Collections here", f"{len(documents):,}" if documents else "none yet"),
        ]
        if documents:
            run = _Offer("Run them all", "", lambda: self.post_message(RunRequested([self.workspace.root])))
            self._offers += [run, *map(self._offer_of, documents)]
        else:
            self._offers.append(_Offer("Start one", "in Edit", partial(self.app.run_action, "show('edit')")))
        self.rows.show(len(self._offers))
        self.on_resize()
        self.set_title("Start here", text("click one, or ^L and Enter"))

    def on_resize(self) -> None:
        """It leaves its spare room to the pane below. On a wide screen that stands beside it."""
        self.styles.max_height = None if self.screen.has_class("wide") else len(self._offers) + 2

    def _offer_of(self, document: Document) -> _Offer:
        collection, remark = document.loaded.collection, "cannot be read"
        if collection:
            size = plural(len(collection.tests), "test") if collection.tests else plural(len(collection.steps), "step")
            remark = f"{size} · {document.name}"
        name = collection.name if collection else document.name
        return _Offer(name, remark, lambda: self.post_message(EditRequested(document.path)))

    def _draw(self, index: int, width: int) -> Text:
        offer = self._offers[index]
        remark = (one_line(self.masked(offer.remark)), "dim")
        if offer.take is None:
            return text((offer.label, "bold magenta"), " ", remark)
        label = text(one_line(self.masked(offer.label)))
        label.truncate(max(width // 3, _LABEL_WIDTH), overflow="ellipsis", pad=True)
        return text(("› ", "blue"), label, "  ", remark)

    def on_rows_clicked(self) -> None:
        self.action_take()

    def action_take(self) -> None:
        if take := self._offers[self.rows.cursor].take:
            self.call_later(take)
