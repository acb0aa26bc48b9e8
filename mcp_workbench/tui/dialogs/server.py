"""Adding and editing a saved server."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalScroll
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import listing, safe
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.servers.saved import NameTakenError, own_entry, remove_server, save_server, saved_servers
from mcp_workbench.tui.base import in_background, shell
from mcp_workbench.tui.dialogs.basic import ConfirmDialog, Dialog, buttons
from mcp_workbench.tui.forms.context import FormContext
from mcp_workbench.tui.forms.controls import LineInput
from mcp_workbench.tui.forms.form_view import FormView
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.server_entry import guess_name, parse_pasted, server_schema

_TYPING_PAUSE = 0.25


class ServerDialog(Dialog[str]):
    """The dialog that adds or edits a saved server. It saves the server, and gives its name."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s", "save", show=False)]

    def __init__(
        self, name: str = "", settings: JsonObject | None = None, folder: Path | None = None, *, replaces: bool = False
    ) -> None:
        super().__init__(f"Edit {name}" if replaces else "Add a server", "^S saves and connects · Esc closes")
        self._settings, self._folder, self._replaced = settings, folder or Path.cwd(), name if replaces else None
        self._paste = LineInput(placeholder="A command line, a URL, or mcpServers JSON", compact=True)
        self._name_input = Input(safe(name), "What to call it", compact=True)
        self._status = Static(classes="note")
        self._form = FormView()
        self._others: dict[str, JsonObject] = {}
        self._guessed_name = ""
        self._is_edited = False
        self._pause: Timer | None = None

    def body(self) -> Iterable[Widget]:
        if self._settings is None:
            yield HorizontalGroup(Static("paste", classes="label"), self._paste, classes="line")
        yield HorizontalGroup(Static("name", classes="label"), self._name_input, classes="line")
        yield self._status
        yield VerticalScroll(self._form, can_focus=False)
        yield buttons("Save and connect", "Cancel")

    async def on_mount(self) -> None:
        await self._form.show(
            server_schema(), self._settings or OMITTED, FormContext(omitted="not set"), validates=False
        )

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._paste and event.value.strip():
            if self._pause:
                self._pause.stop()
            self._pause = self.set_timer(_TYPING_PAUSE, self._take_typed)

    async def _take_typed(self) -> None:
        pause, self._pause = self._pause, None
        if pause:
            await self._take(self._paste.value)

    async def on_line_input_pasted_lines(self, event: LineInput.PastedLines) -> None:
        await self._take(event.pasted)

    async def _take(self, pasted: str) -> None:
        try:
            (name, settings), *others = parse_pasted(pasted).items()
        except WorkbenchError as error:
            self._status.update(text((f"✗ {error.message}. {error.hint or ''}", "red")))
            return
        self._others, self._is_edited = dict(others), True
        self._status.update(text((f"These are saved too: {listing(self._others)}" if others else "", "cyan")))
        if self._name_input.value == self._guessed_name:
            self._name_input.value = self._guessed_name = safe(name)
        await self._form.show(server_schema(), settings, FormContext(omitted="not set"), validates=False)

    def on_form_view_edited(self) -> None:
        self._is_edited = True

    async def on_input_submitted(self) -> None:
        await self.action_save()

    async def action_save(self) -> None:
        await self._take_typed()
        try:
            entry = own_entry(self._form.value(), self._folder)
            name = self._name_input.value.strip() or guess_name(entry["server"])
            save_server(name, entry, replace=name == self._replaced)
            if self._replaced not in (None, name):
                remove_server(self._replaced or "")
        except WorkbenchError as error:
            hint = "Choose another name." if isinstance(error, NameTakenError) else error.hint
            self._status.update(text((f"✗ {error.message}. {hint or ''}", "red")))
            return
        for other, settings in self._others.items():
            try:
                save_server(other, own_entry(settings, self._folder))
            except WorkbenchError as error:
                shell(self).show_notice(f"{other} was not saved: {error.message}", is_error=True)
        self.answer(name if name in saved_servers() else None)

    @in_background
    async def action_leave(self) -> None:
        if (
            not self._is_edited
            or await shell(self).ask(
                ConfirmDialog("Unsaved server", "Drop what you entered?", "Keep editing", "Drop it")
            )
            == "Drop it"
        ):
            self.answer(None)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        await self.run_action("leave" if event.button.name == "Cancel" else "save")
