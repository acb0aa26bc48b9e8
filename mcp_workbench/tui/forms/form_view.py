"""A whole form, and the raw JSON that is its other view."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.message import Message
from textual.widgets import Static, TextArea

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, describe_type, inert_json, parse_json
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.schema.form import OMITTED, Field
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.forms.context import FieldEdited, FormContext
from mcp_workbench.tui.forms.field_view import FieldView
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.literal_braces import as_literal, template_fault


class FormView(VerticalGroup):
    """The widget of a whole form, which can also be edited as JSON."""

    SCOPE = "form"
    BINDINGS: ClassVar[list[BindingType]] = [
        *bindings(SCOPE),
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]

    class Edited(Message):
        pass

    class Resized(Message):
        pass

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.root = Field({"type": "object"})
        self.context = FormContext()
        self.raw: TextArea | None = None
        self._raw_note = Static(classes="note")
        self._validates = True
        self._touched: set[Field] = set()
        self._shows_all_errors = False

    async def show(
        self,
        schema: JsonObject,
        value: Json = OMITTED,
        context: FormContext | None = None,
        *,
        raw: str | None = None,
        validates: bool = True,
    ) -> None:
        """`raw` opens the JSON view on that text."""
        self.root = Field({"type": "object", **schema})
        self.root.load(value)
        self.context, self._validates = context or FormContext(), validates
        self.context.describes_all = self.screen.has_class("wide")
        self._touched, self._shows_all_errors = set(), False
        await self._mount_view(raw)

    async def _mount_view(self, raw: str | None) -> None:
        self.raw = None if raw is None else TextArea(safe(raw), compact=True, show_line_numbers=True, classes="raw")
        self._raw_note = Static(classes="note")
        async with self.batch():
            await self.remove_children()
            await self.mount_all(
                [FieldView(self.root, self.context)] if self.raw is None else [self.raw, self._raw_note]
            )
        self._update_errors()

    def on_resize(self) -> None:
        self.post_message(self.Resized())
        if self.context.describes_all != (is_wide := self.screen.has_class("wide")):
            self.context.describes_all = is_wide
            self._update_errors()

    def enter(self) -> bool:
        """Focus the first field, if there is one."""
        first = next((widget for widget in self.query("*") if widget.focusable), None)
        if first:
            self.screen.set_focus(first)
        return first is not None

    def _read_raw(self) -> None:
        if self.raw is None:
            return
        try:
            value = parse_json(self.raw.text.strip() or "{}")
        except ValueError as error:
            raise WorkbenchError(f"this is not JSON: {error}") from None
        if not isinstance(value, dict):
            raise WorkbenchError(f"this must be an object, not {describe_type(value)}")
        self.root.load(value)

    def value(self) -> JsonObject:
        """What is on screen. Raises if that is not a value at all."""
        self._read_raw()
        for field, fault in self.root.faults().items():
            raise WorkbenchError(f"'{field.name}' {fault}" if field.name else f"a value {fault}")
        value = self.root.value()
        if not isinstance(value, dict):
            raise WorkbenchError("this must be an object", "Press Ctrl+T and choose another type.")
        return value

    def reveal_errors(self) -> list[str]:
        """Show what the schema says against every field, touched or not."""
        self._shows_all_errors = True
        self._update_errors()
        return self._error_texts()

    def template_faults(self) -> dict[Field, str]:
        fields = (field for _, field in self.root.walk()) if self.context.fills_templates else ()
        return {field: fault for field in fields if (fault := template_fault(field))}

    async def take_as_text(self) -> None:
        """Escape the braces that open no template."""
        for field in self.template_faults():
            field.type(as_literal(field, keep_templates=True))
        await self._mount_view(None if self.raw is None else inert_json(self.root.value()))
        self.post_message(self.Edited())
        self.enter()

    def _error_texts(self) -> list[str]:
        return [one_line(f"{field.name} {error}") for field, error in self.context.errors.items()]

    def _update_errors(self) -> None:
        complaint = None
        try:
            self._read_raw()
        except WorkbenchError as error:
            complaint = error.message
        violations = self.root.violations(by_schema=self._validates)
        shown = {
            field: error
            for field, error in violations.items()
            if self._shows_all_errors or field.is_set or field in self._touched
        }
        if not self._shows_all_errors and self.raw is None:
            shown.pop(self.root, None)
        braces = {field: f"{fault}; ^T sends it as text" for field, fault in self.template_faults().items()}
        self.context.errors = shown | braces | self.root.faults()
        if self.raw is not None:
            self._raw_note.update(
                text(("\n".join(f"✗ {line}" for line in ([complaint] if complaint else self._error_texts())), "red"))
            )
        for view in self.walk_children(FieldView):
            view.update_note()

    def on_field_edited(self, event: FieldEdited) -> None:
        event.stop()
        self._touched.add(event.field)
        self._update_errors()
        self.post_message(self.Edited())

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._update_errors()
        self.post_message(self.Edited())

    async def action_toggle_json(self) -> None:
        value = self.value()
        self.screen.set_focus(None)
        await self._mount_view(inert_json(value) if self.raw is None else None)
        self.enter()
