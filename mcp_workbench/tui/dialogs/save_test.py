"""Saving explored calls as a test: where, which of them, with which checks, and what becomes a template."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from mcp_workbench.authoring.naming import collection_path
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.text import listing, one_line
from mcp_workbench.tui.base import shell
from mcp_workbench.tui.dialogs.basic import Dialog, buttons
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.proposed_test import ProposedTest
from mcp_workbench.workspace.saving_calls import replay

_CHROME = 14
"""The lines of the screen that the rows cannot have."""


class SaveTestDialog(Dialog[Path]):
    """The dialog in which a proposed test is reviewed, replayed and named. It gives the file."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s,enter", "save", show=False),
        Binding("ctrl+r", "replay", show=False),
        Binding("space", "tick", show=False),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self, proposal: ProposedTest, file: str, files: Sequence[str]) -> None:
        name = one_line(proposal.call.server.tap.masker.text(proposal.call.name), 50)
        super().__init__(f"Save {name} as a test", "Space ticks · ^R replays · Enter saves · Esc closes")
        self._proposal, self._files = proposal, files
        self._file = Input(file, suggester=SuggestFromList(files), compact=True)
        self._test_name = Input(placeholder="What it shows; or a test to add it to", compact=True)
        self._rows, self._status = Rows(self._draw), Static(classes="status")
        self._is_replaying = False
        self._replaying: asyncio.Task[object] | None = None
        proposal.move_to(self._path().parent)
        self._offers = proposal.offers()

    def body(self) -> Iterable[Widget]:
        yield HorizontalGroup(Static("file", classes="label"), self._file, classes="line")
        if others := [name for name in self._files if name != self._file.value]:
            yield Static(text((f"         or {listing(others, 4)}", "dim")))
        yield HorizontalGroup(Static("name", classes="label"), self._test_name, classes="line")
        yield self._rows
        yield self._status
        yield buttons("Save", "Replay")

    def on_mount(self) -> None:
        own = max(index for index, offer in enumerate(self._offers) if offer.kind == "call")
        self._show(cursor=own)
        self._rows.call_after_refresh(self._rows.scroll_to, y=own - 2, animate=False)
        self._test_name.focus()

    def on_unmount(self) -> None:
        if self._replaying:
            self._replaying.cancel()

    def _path(self) -> Path:
        return collection_path(self._file.value.strip() or "tests")

    def _show(self, status: Text | None = None, cursor: int | None = None) -> None:
        self._offers = self._proposal.offers()
        self._rows.styles.height = max(min(len(self._offers), self.app.size.height - _CHROME, 20), 3)
        self._rows.show(len(self._offers), cursor)
        if status is None and (writes := self._proposal.left_out_writes):
            status = text((f"! Left out, so a run will not do it first: {listing(writes, 3)}", "yellow"))
        also = "" if all(call.only_reads for call in self._proposal.calls) else ", writes too,"
        self._status.update(status or text((f"^R makes the calls again{also} to see what varies.", "dim")))

    def _draw(self, index: int, width: int) -> Text:
        kind, words, is_ticked, key = self._offers[index]
        box = (" ✓  ", "dim") if key is None else ("[x] ", "green") if is_ticked else ("[ ] ", "dim")
        style = "dim" if not is_ticked else "bold" if kind == "call" else ""
        indent = "    " if kind in ("capture", "check") else ""
        return text(indent, box, (f"{kind} ", "cyan"), (words[:300], style))

    def action_tick(self) -> None:
        if self._is_replaying:
            return
        offer = self._offers[self._rows.cursor]
        self._proposal.toggle(offer)
        keys = [other.key for other in self._proposal.offers()]
        self._show(cursor=keys.index(offer.key) if offer.key is not None and offer.key in keys else None)

    def action_replay(self) -> None:
        if not self._is_replaying:
            self._is_replaying = True
            self._show(text(("Replaying on fresh servers…", "cyan")))
            shell(self).attempt(self._replay())

    async def _replay(self) -> None:
        self._replaying = asyncio.current_task()
        try:
            failure = await replay(self._proposal, self._path().parent, shell(self).workspace.options)
        except WorkbenchError as error:
            failure = shell(self).workspace.masker.text(error.message)
        finally:
            self._is_replaying = False
        passed = ("✓ It passes on fresh servers, and what varies is left open.", "green")
        self._show(text(passed if failure is None else (f"✗ {one_line(failure, 200)}", "red")))

    def on_rows_clicked(self) -> None:
        self.action_tick()

    def on_input_submitted(self) -> None:
        self.action_save()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name == "Replay":
            self.action_replay()
        else:
            self.action_save()

    def action_save(self) -> None:
        if not self._file.value.strip():
            self._file.focus()
            return
        self._proposal.name = self._test_name.value.strip()
        self.answer(self._path())
