"""The browser: what the selected server lists."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import Input

from mcp_workbench.client.catalog import LISTS, Catalog, item_problems
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.core.text import one_line
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Pane
from mcp_workbench.tui.dialogs.basic import fuzzy_rank
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import left_and_right, shortened, text
from mcp_workbench.workspace.live_server import LiveServer, State

if TYPE_CHECKING:
    from mcp_workbench.workspace.contract_review import ContractReview

_JUDGING_PAUSE = 0.01
_EMPTY = {
    State.IDLE: "Press Enter on a server to connect.",
    State.CONNECTING: "Connecting…",
    State.CONNECTED: "This server lists nothing. ^G shows the traffic.",
    State.FAILED: "The server failed. Select it and press r to try again.",
}


class Item:
    """A tool, resource, template or prompt of one server."""

    def __init__(self, server: LiveServer, catalog: Catalog, kind: str, name: str, definition: JsonObject) -> None:
        self.server, self.kind, self.name, self.definition = server, kind, name, definition
        self.description = as_text(definition.get("description") or definition.get("title") or "")
        self._catalog = catalog

    @property
    def key(self) -> str:
        return f"{self.server.id} / {self.kind} / {self.name}"

    @property
    def is_judged(self) -> bool:
        return "problems" in vars(self)

    @cached_property
    def problems(self) -> list[str]:
        return list(item_problems(self.kind, self.definition, self._catalog.identity))


def _marks(review: "ContractReview", kind: str, name: str) -> Iterator[tuple[str, str]]:
    if changes := review.changes_to(kind, name):
        yield "Δ", "bold red" if changes[0].severity == "breaking" else "cyan"
    if findings := review.findings_about(kind, name):
        yield "!", "bold red" if findings[0].severity == "error" else "yellow"


class BrowserPane(Pane):
    """The list of the selected server's tools, resources, templates and prompts."""

    SCOPE = "browser"
    BINDINGS: ClassVar[list[BindingType]] = [
        *bindings(SCOPE),
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
    ]

    class Picked(Message):
        def __init__(self, item: Item, *, wants_to_use: bool = False) -> None:
            super().__init__()
            self.item, self.wants_to_use = item, wants_to_use

    def __init__(self) -> None:
        super().__init__()
        self.filter = Input(placeholder="/ filters", compact=True)
        self.rows = Rows(self._draw)
        self.rows.can_rest = lambda index: isinstance(self._shown[index], Item)
        self.items: list[Item] = []
        self.review: ContractReview | None = None
        self._shown: list[Item | Text] = []
        self._unjudged: dict[Item, None] = {}
        self._server: LiveServer | None = None
        self._catalog: Catalog | None = None

    def compose(self) -> ComposeResult:
        yield self.filter
        yield self.rows

    @property
    def item(self) -> Item | None:
        entry = self._shown[self.rows.cursor] if self._shown else None
        return entry if isinstance(entry, Item) else None

    def enter(self) -> None:
        self.rows.focus()

    def show(self, server: LiveServer) -> None:
        catalog = server.catalog if server.state is State.CONNECTED else None
        if catalog is not self._catalog:
            self.items = (
                [Item(server, catalog, kind, *named) for kind in LISTS for named in catalog.named(kind)]
                if catalog
                else []
            )
        if server is not self._server:
            with self.filter.prevent(Input.Changed):
                self.filter.value = ""
        self._server, self._catalog = server, catalog
        self._apply_filter(self.item)

    def select(self, item: Item) -> None:
        with self.filter.prevent(Input.Changed):
            self.filter.value = ""
        self._apply_filter(item)

    def _apply_filter(self, keep: Item | None = None) -> None:
        self._shown = []
        if query := self.filter.value.strip():
            rank = fuzzy_rank(query)
            ranks = {item: found for item in self.items if (found := rank(item.name, item.description))}
            self._shown += sorted(ranks, key=ranks.__getitem__)
        for kind in () if query or self._catalog is None else LISTS:
            items = [item for item in self.items if item.kind == kind]
            failed = any(problem.list == kind for problem in self._catalog.list_problems) if self._catalog else False
            if items or failed:
                self._shown += [
                    text(
                        (f"{kind.capitalize()} ", "bold magenta"),
                        (f"{len(items):,}", "dim"),
                        (" ✗ failed" * failed, "red"),
                    ),
                    *items,
                ]
        same = (
            at
            for at, entry in enumerate(self._shown)
            if keep and isinstance(entry, Item) and (entry.name, entry.kind) == (keep.name, keep.kind)
        )
        empty = (
            "Nothing matches. Esc clears the filter."
            if self.items
            else _EMPTY[self._server.state if self._server else State.IDLE]
        )
        self.rows.show(len(self._shown), next(same, 0), empty)
        count = f"{len(self._shown):,} of {len(self.items):,}" if query and self.items else ""
        self.set_title(self._server.name if self._server else "", text(count))

    def _draw(self, index: int, width: int) -> Text:
        item = self._shown[index]
        if isinstance(item, Text):
            return item
        is_invalid = self._is_known_invalid(item)
        is_live = item.kind == "resources" and item.name in item.server.subscribed
        if is_invalid:
            remark = ("✗ invalid", "red")
        elif is_live:
            remark = ("● live", "green")
        elif item.kind != "tools":
            remark = (item.kind[:-1] if self.filter.value else "", "dim")
        elif as_object(item.definition.get("annotations")).get("destructiveHint") is True and not is_read_only(
            item.definition
        ):
            remark = ("destroys", "dim red")
        else:
            remark = ("reads" if is_read_only(item.definition) else "", "dim")
        label, review = self.masked(item.name), self.review
        is_untested = review is not None and review.is_untested(item.kind, item.name)
        marks = text(*(text(" ", mark) for mark in _marks(review, item.kind, label))) if review else text()
        shown, room = one_line(label), width - marks.cell_len - 3
        right = text(remark if is_invalid or is_live or len(shown) + len(remark[0]) <= room else "", marks)
        room = max(width - right.cell_len - bool(right) - 2, 2)
        if item.kind in ("resources", "templates") and len(shown) > room:  # URIs differ at their ends.
            shown = "…" + shown[1 - room :]
        shown = shortened(shown, (other.name for other in self.items), room)
        return left_and_right(text(("○" if is_untested else " ", "dim"), " ", shown), right, width)

    def _is_known_invalid(self, item: Item) -> bool:
        """Checking a schema takes milliseconds, so a row is drawn first and marked later."""
        if item.is_judged:
            return bool(item.problems)
        if not self._unjudged:
            self.set_timer(_JUDGING_PAUSE, self._judge_next)
        self._unjudged[item] = None
        return False

    def _judge_next(self) -> None:
        item, _ = self._unjudged.popitem()  # The latest are those on screen.
        if item.problems:
            self.rows.refresh()
        if self._unjudged:
            self.set_timer(_JUDGING_PAUSE, self._judge_next)

    def on_input_changed(self) -> None:
        self._apply_filter()
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        if self.item:
            self.post_message(self.Picked(self.item))

    def on_descendant_focus(self) -> None:
        self.on_rows_moved()

    def action_step(self, by: int) -> None:
        self.rows.action_step(by)

    def on_input_submitted(self) -> None:
        self.action_open()

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.times > 1:
            self.action_open()

    def action_open(self) -> None:
        if self.item:
            self.post_message(self.Picked(self.item, wants_to_use=True))
