"""The pane with the form of the selected part: its keys, its clicks, and the larger editor for long values."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.message import Message
from textual.timer import Timer
from textual.widgets import TextArea

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import describe_type, inert_json, parse_json
from mcp_workbench.core.text import safe
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import in_background, shell
from mcp_workbench.tui.borders import ButtonPane
from mcp_workbench.tui.dialogs.basic import ChoiceDialog
from mcp_workbench.tui.edit.sheet_view import SheetView
from mcp_workbench.tui.panes.messages import StatusChanged
from mcp_workbench.workspace.editing.cells import Request
from mcp_workbench.workspace.editing.sheet import Sheet

_PAUSE_SECONDS = 0.35


class FormPane(ButtonPane):
    """The pane with the form of the selected file, test or step."""

    SCOPE = "sheet"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    class Edited(Message):
        """The form has changed its document."""

    class Requested(Message):
        def __init__(self, request: Request) -> None:
            super().__init__()
            self.request = request

    def __init__(self) -> None:
        super().__init__()
        self.view = SheetView()
        self.area: TextArea | None = None
        """The larger editor, while it stands in for the form."""
        self._write_area: Callable[[str], None] = lambda written: None
        self._area_text = ""
        self._pause: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self.view

    @property
    def sheet(self) -> Sheet | None:
        return self.view.sheet

    def show(self, sheet: Sheet | None, notice: str = "") -> None:
        self._close_area()
        self.view.show(sheet, notice)

    @property
    def has_unwritten_text(self) -> bool:
        if self.area:
            return self.area.text != self._area_text
        return self.sheet is not None and self.sheet.has_unwritten_text

    def act(self, action: Callable[[Sheet], object], *, is_quiet: bool = True) -> object:
        """Do something to the sheet, and tell whom it concerns. What cannot be written shows at the form's foot."""
        if (sheet := self.sheet) is None:
            return None
        before, place = sheet.form.document.text, sheet.place
        try:
            return action(sheet)
        except WorkbenchError as error:
            if error is not sheet.error or not is_quiet:
                raise
            return True
        finally:
            self.view.redraw()
            request, sheet.form.request = sheet.form.request, None
            if sheet.form.document.text is not before:
                self.post_message(self.Edited())
            elif sheet.place != place:
                self.post_message(StatusChanged())
            if request:
                self.post_message(self.Requested(request))

    def commit(self) -> None:
        """Write what is typed. Raises if that cannot be done, so that the caller does not go on and lose it."""
        if self.area and self.has_unwritten_text:
            written = self.area.text
            self.act(lambda sheet: self._write_area(written), is_quiet=False)
            self._area_text = written
        elif self.has_unwritten_text:
            self.act(Sheet.commit, is_quiet=False)

    def _attempt(self, action: Callable[[Sheet], object]) -> object:
        try:
            return self.act(action)
        except WorkbenchError as error:
            shell(self).show_error(error)
            return True

    def _await_pause(self) -> None:
        if self._pause:
            self._pause.stop()
        self._pause = self.set_timer(_PAUSE_SECONDS, partial(self._attempt, Sheet.pause))

    def on_key(self, event: events.Key) -> None:
        if self.sheet and not self.area and self._attempt(partial(_press, event)):
            event.stop()
            event.prevent_default()
            if self.has_unwritten_text:
                self._await_pause()

    def on_paste(self, event: events.Paste) -> None:
        if self.sheet and not self.area:
            event.stop()
            pasted = safe(event.text.replace("\r\n", "\n").replace("\r", "\n"))
            self._attempt(lambda sheet: sheet.type(pasted if "\n" in pasted.strip() else pasted.strip("\n")))
            self._await_pause()

    def on_descendant_blur(self) -> None:
        if not self.area and self.sheet and not self.view.has_focus and self.app.app_focus:
            self._attempt(Sheet.commit)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = event.screen_offset - self.view.content_region.offset
        targets = () if self.area else self.view.targets.get(y, ())
        kind, details = next(((kind, details) for across, kind, details in targets if x in across), ("", ()))
        if kind == "cell":
            self._attempt(lambda sheet: sheet.click(details[0], details[1], x - details[2], presses=event.button == 1))
        elif kind == "tab":
            self._attempt(lambda sheet: sheet.show_tab(sheet.tabs[details[0]].name))
        elif kind == "proposal":
            self._attempt(lambda sheet: sheet.choose(details[0]))
        if (kind == "menu" or (kind == "cell" and event.button == 3)) and self.check_action("menu", ()):
            self.action_menu()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.sheet is None or self.area:
            return self.area is not None and action == "expand"
        row = self.sheet.row
        needs = {"accept": row.accept, "add_row": row.add, "move_row": row.move, "remove": row.remove}
        return row.commands is not list if action == "menu" else needs.get(action, True) is not None

    def _run(self, name: str, what: str, *arguments: int) -> None:
        """One of the row's own actions. The row is made anew when its cell is written."""

        def run(sheet: Sheet) -> None:
            sheet.commit()
            if action := getattr(sheet.row, name):
                sheet.run(partial(action, *arguments), what)

        self.act(run)

    def accept(self) -> None:
        self._run("accept", "accepting the actual value")
        self.post_message(StatusChanged())

    def action_add_row(self) -> None:
        self._run("add", "the new row")

    def action_move_row(self, by: int) -> None:
        self._run("move", "moving a row", by)

    def action_remove(self) -> None:
        self.act(Sheet.revert)
        self._run("remove", "removing a row")

    def action_turn_tab(self, by: int) -> None:
        self.act(lambda sheet: sheet.turn_tab(by))

    @in_background
    async def action_menu(self) -> None:
        self.commit()
        assert self.sheet is not None
        sheet, commands = self.sheet, self.sheet.row.commands()
        index = await shell(self).ask(ChoiceDialog("This row", [command[:2] for command in commands]))
        if index is not None and sheet is self.sheet:
            self.act(lambda sheet: sheet.run(commands[index].run, f"'{commands[index].title}'"))

    async def action_expand(self) -> None:
        """A value of several lines opens by itself; anywhere else, the whole part opens as JSON."""
        self.commit()
        if self.area:
            self._close_area()
        elif sheet := self.sheet:
            is_cell = sheet.cell.is_multiline
            self._area_text = safe(sheet.line.text) if is_cell else inert_json(sheet.form.value)
            self._write_area = sheet.replace_text if is_cell else partial(_write_json, sheet)
            self.area = area = TextArea(self._area_text, compact=True, show_line_numbers=True)
            await self.mount(area)
            self.screen.set_focus(area)
            self.view.display = False
        self.post_message(self.Edited())

    def _close_area(self) -> None:
        area, self.area = self.area, None
        if area:
            self.view.display = True
            if area.has_focus:
                self.screen.set_focus(self.view)
            area.remove()


def _write_json(sheet: Sheet, written: str) -> None:
    hint = "Mend it, or take it back with Ctrl+Z."
    try:
        value = parse_json(written.strip() or "{}")
    except ValueError as error:
        raise WorkbenchError(f"this is not JSON: {error}", hint) from None
    if not isinstance(value, dict):
        raise WorkbenchError(f"this must be an object, not {describe_type(value)}", hint)
    sheet.run(partial(sheet.form.replace, dict.fromkeys(sheet.form.value, OMITTED) | value), "the edit of the JSON")


def _press(event: events.Key, sheet: Sheet) -> bool:
    """Whether the key is the sheet's."""
    match event.key:
        case "up" | "down":
            sheet.move_down(1 if event.key == "down" else -1)
        case "tab" | "shift+tab":
            sheet.tab(1 if event.key == "tab" else -1)
        case "enter":
            sheet.press()
        case "space" if sheet.cell.press or (sheet.cell.is_choice and not sheet.has_unwritten_text):
            sheet.press()
        case "escape" if sheet.dropdown:
            sheet.dropdown = []
        case "ctrl+a" if sheet.row.accept:
            return False
        case _ if event.is_printable and event.character:
            sheet.type(event.character)
        case _:
            return sheet.edit(event.key)
    return True
