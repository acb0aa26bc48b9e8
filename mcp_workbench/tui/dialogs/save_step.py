"""Saving an explored call as a step: where, with which checks, and what becomes a template."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Input, Static

from mcp_workbench.authoring.naming import collection_path
from mcp_workbench.core.text import listing
from mcp_workbench.tui.dialogs.basic import Dialog, buttons
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.saving_calls import ProposedStep
from mcp_workbench.yamlio.writer import flow


class SaveStepDialog(Dialog[Path]):
    """The dialog that saves a call as a step. It strikes what was unticked out of the proposal, and gives the file."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s,enter", "save", show=False),
        Binding("space", "tick", show=False),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self, proposal: ProposedStep, file: str, files: Sequence[str]) -> None:
        super().__init__(f"Save {proposal.call.name} as a step", "↑↓ move · Space ticks · Enter saves · Esc closes")
        self._proposal, self._files = proposal, files
        self._file = Input(file, suggester=SuggestFromList(files), compact=True)
        self._step_name = Input(placeholder="What it shows (optional)", compact=True)
        self._offers = [
            *(("secret", f"write {secret.template} in its place", secret) for secret in proposal.secrets),
            *(("capture", link.label, link) for link in proposal.links),
            *(("check", flow(proposal.without_secrets(check))[1:-1], check) for check in proposal.checks),
        ]
        self._ticked = [True] * len(self._offers)
        self._rows = Rows(self._draw)

    def body(self) -> Iterable[Widget]:
        yield HorizontalGroup(Static("file", classes="label"), self._file, classes="line")
        if others := [name for name in self._files if name != self._file.value]:
            yield Static(text((f"         or {listing(others, 4)}", "dim")))
        yield HorizontalGroup(Static("name", classes="label"), self._step_name, classes="line")
        self._rows.styles.height = min(max(len(self._offers), 1), 12)
        yield self._rows
        if writes := self._proposal.unsaved_writes:
            yield Static(text((f"! Not saved, so a run will not do it first: {listing(writes, 3)}", "yellow")))
        yield buttons("Save")

    def on_mount(self) -> None:
        self._rows.show(len(self._offers), 0, "There is nothing steady in this result to check.")
        self._step_name.focus()

    def _draw(self, index: int, width: int) -> Text:
        kind, words, _ = self._offers[index]
        is_ticked = self._ticked[index]
        return text(
            ("[x] ", "green") if is_ticked else ("[ ] ", "dim"),
            (kind.ljust(9), "cyan"),
            (words[:300], "" if is_ticked else "dim"),
        )

    def action_tick(self) -> None:
        if self._offers:
            self._ticked[self._rows.cursor] ^= True
            self._rows.refresh()

    def on_rows_clicked(self) -> None:
        self.action_tick()

    def on_input_submitted(self) -> None:
        self.action_save()

    def on_button_pressed(self) -> None:
        self.action_save()

    def action_save(self) -> None:
        if not self._file.value.strip():
            self._file.focus()
            return
        proposal = self._proposal
        kept = [offer for (_, _, offer), is_ticked in zip(self._offers, self._ticked, strict=True) if is_ticked]
        proposal.secrets = [secret for secret in proposal.secrets if secret in kept]
        proposal.links = [link for link in proposal.links if link in kept]
        proposal.checks = [check for check in proposal.checks if check in kept]
        proposal.name = self._step_name.value.strip()
        self.answer(collection_path(self._file.value.strip()))
