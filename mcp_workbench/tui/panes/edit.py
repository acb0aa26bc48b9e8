"""The edit view: the tree of steps, a form for the selected one, and the YAML as it will be saved."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, VerticalScroll
from textual.timer import Timer

from mcp_workbench.authoring.starters import input_schema
from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Document
from mcp_workbench.core.drawing.problems import code_mark, hint_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath, as_object
from mcp_workbench.core.secrets import mask_source_line, masked_problem
from mcp_workbench.core.text import safe
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Area, Pane, in_background, shell
from mcp_workbench.tui.forms.context import FormContext
from mcp_workbench.tui.forms.form_view import FormView
from mcp_workbench.tui.panes.messages import DocumentChanged, RunRequested, StatusChanged
from mcp_workbench.tui.panes.steps import StepsPane
from mcp_workbench.tui.saving import save_document
from mcp_workbench.tui.widgets.rows import Reader
from mcp_workbench.tui.widgets.text import highlighted, text
from mcp_workbench.workspace import outline
from mcp_workbench.workspace.outline import Part, addresses_for
from mcp_workbench.yamlio import editor as editing

_FORM_DELAY = 0.08
_APPLY_DELAY = 0.15
_MAX_PROBLEMS = 20
_HANG = 8


class PreviewPane(Pane):
    """The pane with the YAML as it will be saved."""

    def __init__(self) -> None:
        super().__init__()
        self.yaml = Reader("yaml")
        self.problems = Reader("problems", fits_content=True)
        self._document: Document | None = None

    def compose(self) -> ComposeResult:
        yield from (self.yaml, self.problems)

    def show(self, document: Document | None, address: KeyPath, problems: Sequence[Line]) -> None:
        self.problems.display = bool(problems)
        self.problems.say(problems)
        self._document = document
        self.show_state()
        if document is None:
            self.yaml.say([])
            return
        lines = safe(document.text).removesuffix("\n").split("\n")
        selected = document.layout.lines_of(address) if address and document.data else range(0)
        self.yaml.show(lambda width: self._lay_out(lines, selected, width), keep_place=bool(address))

    def show_state(self) -> None:
        document, state = self._document, ""
        if document and document.is_dirty:
            state = "unsaved, and changed on disk" if document.changed_on_disk() else "unsaved · ^S saves"
        self.set_title(document.name if document else "YAML", text((state, "yellow")))

    def _lay_out(self, lines: list[str], selected: range, width: int) -> Sequence[Text]:
        digits = len(str(len(lines)))
        size = max(width - digits - 1, 2 * _HANG)
        places = [(number, *piece) for number, line in enumerate(lines) for piece in _pieces(line, size)]
        marked = [index for index, (number, *_) in enumerate(places) if number in selected]
        self.yaml.mark(range(marked[0], marked[-1] + 1) if marked else range(0))

        def draw(index: int) -> Text:
            number, at, end = places[index]
            line = highlighted(mask_source_line(lines[number][:5000]), "yaml")
            return text(
                (("" if at else str(number + 1)).rjust(digits) + " ", "dim"), " " * _HANG * bool(at), line[at:end]
            )

        return _Drawn(len(places), draw)


def _pieces(line: str, size: int) -> Iterator[tuple[int, int]]:
    """Where a long line is broken: after a space, if there is one."""
    at, room = 0, size
    while len(line) - at > room:
        end = line.rfind(" ", at + room // 2, at + room) + 1 or at + room
        yield at, end
        at, room = end, size - _HANG
    yield at, len(line)


class _Drawn(Sequence[Text]):
    """Lines that are made when they are looked at."""

    def __init__(self, count: int, draw: Callable[[int], Text]) -> None:
        self._count, self._draw = count, draw

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Text:  # type: ignore[override]
        return self._draw(index)


class FormPane(Pane):
    """The pane with the form of the selected part."""

    def __init__(self) -> None:
        super().__init__()
        self.form = FormView()
        self.notice = Reader("notice")

    def compose(self) -> ComposeResult:
        yield VerticalScroll(self.form, can_focus=False)
        yield self.notice

    def say(self, title: str, notice: str | None = None) -> None:
        """A notice stands in for the form."""
        self.set_title(title, text("" if notice else "^N adds a key"))
        self.set_class(notice is not None, "with-notice")
        self.notice.say([text((notice or "", "dim"))])


class EditView(Area):
    """The view in which collections are edited."""

    SCOPE = "edit"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self) -> None:
        super().__init__(id="edit")
        self.steps, self.editor, self.preview = StepsPane(), FormPane(), PreviewPane()
        self._editing: tuple[Document, Part] | None = None
        self._base = self._applied = ""
        """The text when the form was opened, and as the form last left it."""
        self._form_timer: Timer | None = None
        self._apply_timer: Timer | None = None
        self._changing = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield Container(self.steps, classes="side")
        yield Container(self.editor, self.preview, classes="main")

    def enter(self) -> None:
        self.steps.enter()

    @property
    def path(self) -> Path | None:
        return self.steps.current[0].path if self.steps.current else None

    async def go_to(self, document: Document | None = None, address: KeyPath | None = None) -> None:
        self.apply_pending()
        self.steps.reload(document, address)
        self._show_preview()
        await self._show_form()

    async def on_steps_pane_picked(self, event: StepsPane.Picked) -> None:
        self.apply_pending()
        self._show_preview()
        if self._form_timer:
            self._form_timer.stop()
        if event.wants_to_edit:
            await self._show_form()
            self.editor.enter()
        else:
            self._form_timer = self.set_timer(_FORM_DELAY, self._show_form)
        self.post_message(StatusChanged())

    def _show_preview(self) -> None:
        document, part = self.steps.current or (None, Part("file", (), 0))
        lines: list[Line] = []
        for problem in self.steps.problems(document)[:_MAX_PROBLEMS] if document else ():
            problem = masked_problem(problem, self.workspace.masker)
            at, is_error = problem.position, problem.severity == "error"
            place = "" if at is None else f"line {at.line}: " if document and at.file == document.name else f"{at}: "
            lines += [
                [
                    Styled("✗ " if is_error else "! ", "red" if is_error else "yellow"),
                    Styled(place, "bold"),
                    Styled(problem.message),
                    *code_mark(problem),
                ]
            ]
            lines += hint_lines(problem.hint, "  ")
        self.preview.show(document, part.address, lines)

    async def _show_form(self) -> None:
        async with self._changing:
            current = self.steps.current
            if (
                current
                and self._editing
                and (current[0], current[1].address, current[0].text)
                == (self._editing[0], self._editing[1].address, self._applied)
            ):
                return
            self._editing, had_focus = None, self.editor.has_focus_within
            if current is None:
                self.editor.say("Step", "n starts a collection.")
            elif notice := _why_no_form(*current):
                self.editor.say(current[1].label, notice)
            else:
                await self._open_form(*current)
            if had_focus:
                self.editor.enter()

    async def _open_form(self, document: Document, part: Part) -> None:
        value = editing.value_at(document.data, part.address)
        schema = outline.form_schema(part, value, self._argument_schema(document, as_object(value)))
        context = FormContext(
            lambda: outline.names_in_scope(document.loaded.collection, part.address), is_sparse=True, omitted="not set"
        )
        self.editor.say("Variables, servers and settings" if part.kind == "file" else part.label)
        await self.editor.form.show(schema, outline.without_steps(value), context, validates=False)
        self._editing, self._base, self._applied = (document, part), document.text, document.text

    def _argument_schema(self, document: Document, step: JsonObject) -> JsonObject | None:
        catalog = self.steps.catalog_for(document, str(step.get("server", "")))
        for kind in ("tools", "prompts") if catalog else ():
            name = step.get(kind[:-1])
            if catalog and isinstance(name, str) and (item := dict(catalog.named(kind)).get(name)):
                return input_schema(kind, name, item)
        return None

    def on_form_view_edited(self) -> None:
        if self._apply_timer is None:
            self._apply_timer = self.set_timer(_APPLY_DELAY, self.apply_pending)

    def apply_pending(self) -> None:
        """The form is always applied to the text that it opened on, so what is typed and erased leaves no trace."""
        timer, self._apply_timer = self._apply_timer, None
        if timer is None or self._editing is None:
            return
        timer.stop()
        document, part = self._editing
        if document.text != self._applied:  # Something else has changed the file meanwhile.
            self._base = self._applied = document.text
        try:
            changed = outline.apply_form(self._base, part.address, self.editor.form.value())
        except editing.EditError as error:
            shell(self).show_error(error)
            return
        except WorkbenchError:  # The form shows why it has no value yet.
            return
        document.edit(changed, continues=self._applied != self._base)
        self._applied = changed
        self.steps.reload()
        if self.steps.current and part.kind != "file":
            self.editor.say(self.steps.current[1].label)
        self._show_preview()
        self.post_message(StatusChanged())

    @property
    def has_unfinished_form(self) -> bool:
        """Whether something is entered that could not be put into the file."""
        try:
            self.editor.form.value()
        except WorkbenchError:
            return self._editing is not None
        return False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        current = self.steps.current
        return current is not None and (action in ("save", "back") or current[1].kind == "step")

    def action_back(self) -> None:
        if self.editor.has_focus_within and self._editing:
            self.editor.form.value()  # Raises if leaving would lose what is there.
        self.apply_pending()
        self.steps.enter()

    @in_background
    async def action_save(self) -> None:
        if self._editing:
            self.editor.form.value()
        self.apply_pending()
        assert self.steps.current is not None
        document = self.steps.current[0]
        if not document.is_dirty:
            shell(self).show_notice(f"{document.name} has no unsaved edits")
        elif await save_document(shell(self), document):
            shell(self).show_notice(f"Saved {document.name}")
        self.post_message(DocumentChanged(document.path))

    def _run(self, *, up_to: bool) -> None:
        self.apply_pending()
        assert self.steps.current is not None
        document, part = self.steps.current
        self.post_message(RunRequested([document.path], addresses_for(document, {part.address}, up_to=up_to)))

    def action_run_step(self) -> None:
        self._run(up_to=False)

    def action_run_up_to(self) -> None:
        self._run(up_to=True)


def _why_no_form(document: Document, part: Part) -> str | None:
    if document.data is None:
        return "This file cannot be read; its error is under the YAML.\n\ne opens it in your editor at that line."
    if dialect := dialect_of(document.data):
        return (
            f"This is an {dialect} file. F5 runs it as it is, "
            "but it is not edited here.\n\nEnter converts it to a new file."
        )
    return f"a adds a step to '{part.label}'." if part.kind == "section" else None
