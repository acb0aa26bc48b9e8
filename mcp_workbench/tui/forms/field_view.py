"""One field of a form, and the fields inside it. What is inside is mounted only while it is open."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.widget import Widget
from textual.widgets import Input, Static, TextArea

from mcp_workbench.core.jsonvalue import as_text, to_json
from mcp_workbench.core.text import clip, listing, one_line, plural, safe
from mcp_workbench.schema.form import OMITTED, Field, Mode
from mcp_workbench.schema.parameters import limits
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import in_background, shell
from mcp_workbench.tui.dialogs.basic import ChoiceDialog
from mcp_workbench.tui.forms.context import FieldEdited, FormContext
from mcp_workbench.tui.forms.controls import FieldSuggester, LineInput, Pressable
from mcp_workbench.tui.widgets.text import shortened, text
from mcp_workbench.workspace.literal_braces import as_literal, has_braces

_HOLDERS = ("object", "list")
_MAX_SHOWN_MEMBERS = 80


class FieldView(VerticalGroup):
    """The widget of one `Field`, and of the fields inside it."""

    SCOPE = "field"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self, model: Field, context: FormContext, label_width: int = 0, depth: int = 0) -> None:
        super().__init__(classes="" if depth > 1 else "flush")
        self.field, self._form, self._label_width, self._depth = model, context, label_width, depth
        self._proposals: list[str] = []
        self._note = Static(classes="note")
        self._noted = Text()
        self.control: Widget | None = None

    @property
    def is_open(self) -> bool:
        model = self.field
        by_itself = model.is_set or (model.required and model.unfolds_by_itself) or model in self._form.revealed
        return model.mode.kind in _HOLDERS and (model.parent is None or self._form.opened.setdefault(model, by_itself))

    def _shown_members(self) -> list[Field]:
        members = self.field.members.values()
        if len(members) <= _MAX_SHOWN_MEMBERS:
            return list(members)
        # One that is emptied stays until the form is left.
        wanted = [member for member in members if member.required or member.is_set]
        self._form.revealed.update(wanted[:_MAX_SHOWN_MEMBERS])
        return [member for member in members if member in self._form.revealed]

    def compose(self) -> ComposeResult:
        model = self.field
        self.control = None
        if model.parent is None:
            self._label_width = max(self._inner_label_width(), 11)
        self._note, self._noted = Static(classes="note"), Text()
        self._note.display = False
        if (
            model.parent is not None
            or model.mode.kind != "object"
            or sum(mode.kind == "object" for mode in model.modes) > 1
        ):
            self.control = self._make_control()
            chip = Pressable(self._chip_text, "chip", can_focus=False)
            yield HorizontalGroup(self._make_label(), self.control, chip)
            self._note.styles.padding = (0, 0, 0, self._label_width or 9)
        yield self._note
        if self.is_open:
            width = self._inner_label_width() if model.parent else self._label_width
            for child in (*self._shown_members(), *model.rows):
                yield FieldView(child, self._form, width, self._depth + 1)
            if model.takes_rows or len(self._shown_members()) < len(model.members):
                yield Pressable(
                    lambda: text(
                        f"+ add {'an item' if model.mode.kind == 'list' else 'a key'}",
                        (f" to {clip(model.name, 30)}" if model.name else "", "dim"),
                    ),
                    "adder" if self._depth else "adder flush",
                    takes_typing=model.mode.kind == "list",
                )

    def _chip_text(self) -> Text:
        return text("" if self.screen.has_class("narrow") else f" {clip(self.field.mode.label, 10)}", " ▾")

    def _inner_label_width(self) -> int:
        """Wide enough for the names, and where they are short, lined up with the fields around."""
        model = self.field
        names = [cell_len(child.name) + 3 for child in (*self._shown_members(), *model.rows)]
        has_keys = bool(model.rows) and model.mode.kind == "object"
        return min(max(*names, self._label_width - 2 if model.parent else 0, 14 if has_keys else 5), 24)

    def on_mount(self) -> None:
        self.update_note()

    def _make_label(self) -> Widget:
        model, parent = self.field, self.field.parent
        label: Widget
        if parent and model.is_row and parent.mode.kind == "object":
            label = Input(model.name, "key", classes="key", compact=True, select_on_focus=False)
        elif parent and model.is_row:
            label = Static(text((f"{parent.rows.index(model) + 1}.", "dim")), classes="label")
        else:
            name = shortened(
                one_line(model.name or as_text(model.schema.get("x-label", "variant"))),
                parent.members if parent else (),
                (self._label_width or 9) - 2,
            )
            label = Static(
                text((name, "bold" if model.required else ""), ("*" if model.required and parent else "", "red")),
                classes="label",
            )
        label.styles.width = (self._label_width or 9) - isinstance(label, Input)
        return label

    def _placeholder(self) -> str:
        model = self.field
        if model.mode.kind == "template":
            return "{{name}}"
        if model.mode.kind in ("text", "lines") and (model.required or model.explicit):
            return '""'
        default = model.schema.get("default", OMITTED)
        state = "required" if model.required else self._form.omitted
        return (
            state if default in (OMITTED, None, "", [], {}) else f"{state} · default {one_line(to_json(default), 40)}"
        )

    def _make_control(self) -> Widget:
        model = self.field
        if model.mode.kind in ("lines", "json"):
            return TextArea(
                model.text,
                compact=True,
                highlight_cursor_line=False,
                placeholder=safe(self._placeholder()),
                classes="control",
            )
        if model.mode.kind not in ("text", "number", "template"):
            return Pressable(
                self._summary,
                "control",
                takes_typing=model.mode.kind == "list"
                or (model.mode.kind == "null" and model.modes[0].kind in ("text", "number")),
            )
        proposals = FieldSuggester(
            self._form.variables, lambda typed: self._form.completions(model.name, typed), self._propose
        )
        is_secret = model.schema.get("writeOnly") is True and "{{" not in model.text
        placeholder = safe(self._placeholder())
        return LineInput(
            model.text,
            placeholder,
            password=is_secret,
            suggester=proposals,
            compact=True,
            classes="control",
        )

    def _summary(self) -> Text:
        model = self.field
        if model.mode.kind == "null":
            return text(("null", "magenta"))
        if model.mode.kind == "choice":
            chosen = (
                (self._placeholder(), "dim")
                if model.choice is None
                else one_line(model.mode.titles[model.choice] or as_text(model.mode.options[model.choice])) or '""'
            )
            return text(("‹ ", "dim"), chosen, (" ›", "dim"))
        if model.parent is None:
            return text(("‹ ", "dim"), one_line(model.mode.label), (" ›", "dim"))
        value = model.value()
        size = (
            self._placeholder()
            if value is OMITTED
            else plural(len(value), "item" if model.mode.kind == "list" else "key")
            if value
            else to_json(value)
        )
        return text("▾ " if self.is_open else "▸ ", (size, "dim"))

    def update_note(self) -> None:
        """An error always shows. The description does in full while the field has the focus."""
        model = self.field
        has_focus = self.control is not None and self.screen.focused is self.control
        lines = [text((f"✗ {one_line(error)}", "red"))] if (error := self._form.errors.get(model)) else []
        lines += [text((f"! {one_line(warning)}", "yellow"))] if (warning := model.warning) else []
        if has_focus and self._proposals:
            lines.append(text((f"→ {one_line(listing(self._proposals, 8))}", "cyan")))
        if model.parent and ((has_focus and not self._proposals) or self._form.describes_all):
            name = model.name * (has_focus and cell_len(model.name) > self._label_width - 2)
            about = filter(None, (name, one_line(model.description, 400), *limits(model.mode.branch)))
            lines += [text((clip(words, 500), "dim"))] if (words := " · ".join(about)) else []
        if (note := Text("\n").join(lines)) != self._noted:
            self._noted, self._note.display = note, bool(lines)
            self._note.update(note)
        if isinstance(self.control, Pressable):
            self.control.catch_up()
        elif isinstance(self.control, Input):
            self.control.placeholder = safe(self._placeholder())

    def _propose(self, options: list[str]) -> None:
        self._proposals = options
        self.update_note()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self.control:
            self.update_note()
            if self.field.mode.kind not in _HOLDERS:
                self.call_after_refresh(self.scroll_visible, animate=False)
            if isinstance(self.control, Input) and self.control.suggester and not self.control.value:
                self.run_worker(self.control.suggester.get_suggestion(""), exclusive=True)

    def on_descendant_blur(self, event: events.DescendantBlur) -> None:
        if event.widget is self.control:
            self.update_note()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if event.input is self.control:
            self._typed(event.value)
        elif event.value != self.field.name:
            self.field.name = event.value
            self.post_message(FieldEdited(self.field))

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._typed(event.text_area.text)

    def _typed(self, typed: str) -> None:
        if typed != self.field.text:
            self.field.type(typed)
            self.post_message(FieldEdited(self.field))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.focus_next()

    async def on_line_input_pasted_lines(self, event: LineInput.PastedLines) -> None:
        event.stop()
        model = self.field
        model.switch(next(mode for mode in model.modes if mode.kind in ("lines", "json")))
        model.type(model.text + event.pasted)
        await self.rebuild()

    async def on_pressable_pressed(self, event: Pressable.Pressed) -> None:
        event.stop()
        model, kind = self.field, self.field.mode.kind
        if event.pressed.has_class("adder"):
            if not event.turn:
                self.action_add_row()
        elif event.pressed is not self.control or kind == "null" or (model.parent is None and not event.turn):
            self.action_menu()
        elif model.parent is None:
            variants = [mode for mode in model.modes if mode.kind == "object"]
            model.switch(variants[(variants.index(model.mode) + event.turn) % len(variants)])
            await self.rebuild()
        elif kind in _HOLDERS:
            self._form.opened[model] = event.turn > 0 if event.turn else not self.is_open
            await self.rebuild(edited=False)
        elif event.turn or len(model.mode.options) <= 2:
            states = [*([] if model.required else [None]), *range(len(model.mode.options))]
            place = states.index(model.choice) if model.choice in states else -1 if event.turn >= 0 else 0
            self._choose(states[(place + (event.turn or 1)) % len(states)])
        else:
            self._pick()

    def _choose(self, choice: int | None) -> None:
        self.field.choice, self.field.explicit = choice, False
        self.update_note()
        self.post_message(FieldEdited(self.field))

    @in_background
    async def _pick(self) -> None:
        values, titles = (as_text(option) or '""' for option in self.field.mode.options), self.field.mode.titles
        options = [(title, value) if title else (value, "") for title, value in zip(titles, values, strict=True)]
        if (index := await shell(self).ask(ChoiceDialog(self.field.name, options, self.field.choice or 0))) is not None:
            self._choose(index)

    async def on_pressable_typed(self, event: Pressable.Typed) -> None:
        """Typing on a list's row starts an item, and on null a value."""
        event.stop()
        self._form.opened[self.field] = True
        if is_null := self.field.mode.kind == "null":
            self.field.clear()
        await self.rebuild(None if is_null else self.field.add_row())
        if isinstance(control := self.screen.focused, Input):
            control.select_on_focus = False
            control.insert_text_at_cursor(event.character)

    async def on_pressable_erased(self, event: Pressable.Erased) -> None:
        event.stop()
        if self.field.mode.kind not in _HOLDERS:
            self.field.clear()
            await self.rebuild()

    async def rebuild(self, focus: Field | None = None, *, edited: bool = True) -> None:
        """Mount it again after a change of shape, and put the focus on `focus`, or on itself."""
        if edited:
            self.post_message(FieldEdited(self.field))
        self.screen.set_focus(None)
        await self.recompose()
        self.update_note()
        target = next((view for view in self.query(FieldView) if view.field is focus), self)
        (
            target
            if target.field.mode.kind != "object" or focus is None
            else next(iter(target.query(FieldView)), target)
        ).enter()

    def enter(self) -> None:
        if first := next((widget for widget in self.query("*") if widget.focusable), None):
            self.screen.set_focus(first)

    def _view_of(self, test: Callable[[Field], bool]) -> "FieldView | None":
        return next(
            (node for node in self.ancestors_with_self if isinstance(node, FieldView) and test(node.field)), None
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "add_row":
            return self.field.takes_rows or (
                self.field.mode.kind == "object" and len(self._shown_members()) < len(self.field.members)
            )
        return self.field.is_row if action == "move_row" else True

    @in_background
    async def action_add_row(self) -> None:
        model = self.field
        shown = set(self._shown_members())
        hidden = [member for member in model.members.values() if member not in shown]
        if hidden:
            options = [(member.name, member.description) for member in hidden] + [
                ("another key", "")
            ] * model.takes_rows
            if (index := await shell(self).ask(ChoiceDialog("Add a key", options))) is None:
                return
        added = hidden[index] if hidden and index is not None and index < len(hidden) else model.add_row()
        self._form.revealed.add(added)
        self._form.opened[model] = True
        if added.mode.kind == "list" and not added.is_row:
            added = added.add_row()
        await self.rebuild(added)

    async def action_move_row(self, by: int) -> None:
        self.field.move(by)
        assert isinstance(self.parent, FieldView)
        self.parent.call_later(self.parent.rebuild, self.field)

    async def action_remove(self) -> None:
        model = self.field
        if model.parent and isinstance(self.parent, FieldView) and model.is_row:
            model.parent.rows = [row for row in model.parent.rows if row is not model]
            self._form.revealed.discard(model)
            model.clear()
            self.parent.call_later(self.parent.rebuild)
        else:
            model.clear()
            self._form.opened.pop(model, None)
            await self.rebuild()

    async def _switch(self, mode: Mode) -> None:
        self.field.switch(mode)
        self._form.opened[self.field] = True
        await self.rebuild()

    async def _take_as_text(self) -> None:
        self.field.type(as_literal(self.field))
        await self.rebuild()

    async def _empty(self) -> None:
        model = self.field
        mode = model.mode
        model.clear()
        model.mode, model.explicit = mode, True
        await self.rebuild()

    @in_background
    async def action_menu(self) -> None:
        model = self.field
        entries: list[tuple[str, str, Callable[[], Awaitable[None]]]] = []
        for mode in model.modes:
            remark = (
                "now"
                if mode is model.mode
                else one_line(as_text(mode.branch.get("description", "")))
                if len(mode.branch) < 3
                else ""
            )
            entries.append((mode.label, remark, lambda mode=mode: self._switch(mode)))  # type: ignore[misc]
        if model.parent and not model.is_row:
            entries.append(
                (
                    "clear" if model.required else "leave out",
                    "" if model.required else self._form.omitted,
                    self.action_remove,
                )
            )
        if empty := {"text": '""', "lines": '""', "list": "[]", "object": "{}"}.get(model.mode.kind):
            entries.append(("empty", f"send {empty}", self._empty))
        if self._form.fills_templates and has_braces(model):
            entries.append(("send as text", "its braces are no template", self._take_as_text))
        if row := self._view_of(lambda candidate: candidate.is_row):
            entries.append(("move the item up", "^↑", lambda: row.action_move_row(-1)))
            entries.append(("move the item down", "^↓", lambda: row.action_move_row(1)))
            entries.append(("remove the item", "", row.action_remove))
        chosen = await shell(self).ask(
            ChoiceDialog(model.name or "This value", [entry[:2] for entry in entries], model.modes.index(model.mode))
        )
        if chosen is not None:
            await entries[chosen][2]()
