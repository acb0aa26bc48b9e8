"""The tree of collections and their steps, and the edits that rearrange it."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.message import Message

from mcp_workbench.authoring.naming import collection_path, title_for
from mcp_workbench.authoring.scaffold import DEFAULT_FILE
from mcp_workbench.authoring.starters import starter_step
from mcp_workbench.authoring.written_servers import written_server
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.format.step_keys import ACTIONS
from mcp_workbench.collection.model import FORMAT_VERSION
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath, as_object, as_text
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Pane, in_background, shell
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog, InputDialog
from mcp_workbench.tui.saving import save_document
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.text import left_and_right, text
from mcp_workbench.workspace import outline
from mcp_workbench.workspace.live_server import State
from mcp_workbench.workspace.outline import Part
from mcp_workbench.yamlio import editor as editing
from mcp_workbench.yamlio.writer import to_yaml

_ON_A_STEP = ("duplicate", "delete", "move", "nest", "unnest")


class StepsPane(Pane):
    """The tree of collections and their steps."""

    SCOPE = "steps"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    class Picked(Message):
        def __init__(self, *, wants_to_edit: bool = False) -> None:
            super().__init__()
            self.wants_to_edit = wants_to_edit

    def __init__(self) -> None:
        super().__init__()
        self.rows = Rows(self._draw)
        self._entries: list[tuple[Document, Part]] = []
        self._problems: dict[Document, tuple[object, list[Problem]]] = {}

    def compose(self) -> ComposeResult:
        yield self.rows

    @property
    def current(self) -> tuple[Document, Part] | None:
        return self._entries[self.rows.cursor] if self._entries else None

    def problems(self, document: Document) -> list[Problem]:
        if self._problems.get(document, (None,))[0] is not document.loaded:
            found = static_problems(document.loaded, self.workspace.options, self.workspace.masker)
            self._problems[document] = (document.loaded, found)
        return self._problems[document][1]

    def catalog_for(self, document: Document, server_key: str | None = None) -> Catalog | None:
        """What the file's server lists, if it happens to be connected."""
        servers = document.loaded.collection.servers if document.loaded.collection else {}
        spec = servers.get(server_key or next(iter(servers), ""))
        for server in self.workspace.servers if spec else ():
            if server.state is State.CONNECTED and server.spec and spec:
                same = (server.name, server.spec.settings, written_server(server.spec, spec.folder))
                if spec.settings in same:
                    return server.catalog
        return None

    def reload(self, document: Document | None = None, address: KeyPath | None = None) -> None:
        """List again, with the cursor on that part or on what is nearest to it."""
        if document is None and self.current:
            document, address = self.current[0], self.current[1].address
        self._entries = []
        for listed in self.workspace.documents.values():
            self._entries.append((listed, Part("file", (), 0, listed.name)))
            if listed.data and not dialect_of(listed.data):
                self._entries += [(listed, part) for part in outline.outline(listed.data)]

        def closeness(index: int) -> tuple[int, int]:
            place, wanted = self._entries[index][1].address, address or ()
            shared = next(
                (at for at, pair in enumerate(zip(place, wanted, strict=False)) if pair[0] != pair[1]),
                min(len(place), len(wanted)),
            )
            return shared, index if shared < min(len(place), len(wanted)) else -len(place)

        own = [index for index, (listed, _) in enumerate(self._entries) if listed is document]
        empty = "No collections here yet.\n\nn starts one. Or call a tool in Explore (F2) and press ^S."
        self.rows.show(len(self._entries), max(own, key=closeness, default=self.rows.cursor), empty)
        self.set_title("Collections")

    def _draw(self, index: int, width: int) -> Text:
        document, part = self._entries[index]
        errors = [problem for problem in self.problems(document) if problem.severity == "error"]
        if part.kind == "file":
            state = ("✗ broken", "red") if errors else (dialect_of(document.data) or "", "dim")
            room = max(width - 2 * document.is_dirty - len(state[0]) - bool(state[0]), 2)
            name = part.label if len(part.label) <= room else f"…{part.label[1 - room :]}"  # The end tells most.
            return left_and_right(
                text(("● " * document.is_dirty, "yellow"), (name, "bold magenta")), text(state), width
            )
        lines = document.layout.lines_of(part.address) if errors and part.kind == "step" else ()
        is_wrong = any(
            error.position and error.position.file == document.name and error.position.line - 1 in lines
            for error in errors
        )
        detail = f"  {one_line(self.masked(part.detail))}"
        label = (one_line(self.masked(part.label)), "" if part.kind == "step" else "cyan")
        return left_and_right(
            text(
                "  " * part.depth,
                label,
                (detail if 2 * part.depth + len(label[0]) + len(detail) < width else "", "dim"),
            ),
            text(("✗" * is_wrong, "red")),
            width,
        )

    def on_rows_moved(self) -> None:
        self.post_message(self.Picked())

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.times > 1:
            self.action_open()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.current is None or action == "new_file":
            return action == "new_file"
        kind = self.current[1].kind
        return action not in _ON_A_STEP or kind == "step" or (kind == "stream" and "nest" not in action)

    def _editable(self) -> tuple[Document, Part]:
        assert self.current is not None
        document, part = self.current
        if document.data is None:
            raise WorkbenchError(f"{document.name} cannot be read", "Press e to mend it in your editor.")
        if dialect := dialect_of(document.data):
            raise WorkbenchError(
                f"{document.name} is an {dialect} file, which is not edited", "Press Enter on it to convert it."
            )
        return document, part

    def _changed(self, document: Document, address: KeyPath | None, *, wants_to_edit: bool = False) -> None:
        self.reload(document, address)
        self.post_message(self.Picked(wants_to_edit=wants_to_edit))

    def _rearrange(self, edit: Callable[[str, KeyPath], tuple[str, KeyPath]]) -> None:
        document, part = self._editable()
        changed, address = edit(document.text, part.address)
        document.edit(changed)
        self._changed(document, address)

    def action_open(self) -> None:
        assert self.current is not None
        document = self.current[0]
        if dialect_of(document.data):
            self._convert(document)
        elif document.data is None:
            self.action_external_editor()
        else:
            self.post_message(self.Picked(wants_to_edit=True))

    def action_duplicate(self) -> None:
        self._rearrange(outline.duplicate)

    def action_delete(self) -> None:
        self._rearrange(lambda written, address: (outline.remove(written, address), address))

    def action_move(self, by: int) -> None:
        self._rearrange(lambda written, address: outline.reorder(written, address, by))

    def action_nest(self) -> None:
        self._rearrange(outline.nest)

    def action_unnest(self) -> None:
        self._rearrange(outline.unnest)

    def _travel(self, move: Callable[[Document], bool], nothing: str) -> None:
        assert self.current is not None
        document, part = self.current
        if not move(document):
            shell(self).show_notice(nothing)
        self._changed(document, part.address)

    def action_undo(self) -> None:
        self._travel(Document.undo, "There is nothing to undo")

    def action_redo(self) -> None:
        self._travel(Document.redo, "There is nothing to redo")

    def action_reload(self) -> None:
        assert self.current is not None
        self.current[0].reload()
        self._changed(self.current[0], self.current[1].address)

    @in_background
    async def action_add(self) -> None:
        document, part = self._editable()
        offers: list[tuple[str, str, Callable[[], JsonObject]]] = []
        catalog = self.catalog_for(document)
        for name, tool in catalog.named("tools") if catalog else ():
            offers.append(
                (
                    name,
                    as_text(tool.get("description") or ""),
                    partial(starter_step, "tools", name, tool),
                )
            )
        offers += [(kind, ACTIONS[kind].key.description, step.copy) for kind, step in outline.NEW_STEPS.items()]
        if (index := await shell(self).ask(ChoiceDialog("Add a step", [offer[:2] for offer in offers]))) is not None:
            address = outline.place_after(part, as_object(document.data))
            document.edit(editing.insert_item(document.text, address, offers[index][2]()))
            self._changed(document, address, wants_to_edit=True)

    async def _new_document(self, title: str, proposal: str) -> Document | None:
        if (typed := await shell(self).ask(InputDialog(title, proposal))) is None:
            return None
        path = collection_path(typed)
        if path.exists() or path.absolute() in self.workspace.documents:
            raise WorkbenchError(f"{path} exists already", "Choose another name.")
        return self.workspace.document(path)

    @in_background
    async def action_new_file(self) -> None:
        if document := await self._new_document(
            "The new collection's file", display_path(self.workspace.folder / DEFAULT_FILE)
        ):
            spec = next((server.spec for server in self.workspace.servers if server.state is State.CONNECTED), None)
            server = written_server(spec, document.path.parent) if spec else "demo"
            document.edit(to_yaml({"workbench": FORMAT_VERSION, "name": title_for(document.path), "server": server}))
            self._changed(document, ())

    @in_background
    async def _convert(self, foreign: Document) -> None:
        from mcp_workbench.collection.dialects.convert import convert

        foreign.loaded.valid()  # Its errors are told before a name is asked for.
        proposal = display_path(foreign.path.with_name(f"{foreign.path.stem}.mcp.yaml"))
        if document := await self._new_document("Convert to a new file", proposal):
            conversion = convert(foreign.path, document.path)
            document.edit(conversion.text)
            await save_document(shell(self), document, offer_secrets=False)
            self._changed(document, ())
            shell(self).show_notice("\n".join([f"Converted to {document.name}", *conversion.notes]))

    @in_background
    async def action_external_editor(self) -> None:
        assert self.current is not None
        app, (document, part) = shell(self), self.current
        if document.is_dirty:
            question = ConfirmDialog(
                "Unsaved edits", f"Save {document.name} before your editor opens it?", "Save and open", "Go back"
            )
            if await app.ask(question) != "Save and open" or not await save_document(app, document):
                return
        first_error = next((problem.position.line for problem in self.problems(document) if problem.position), 1)
        app.edit_externally(
            document.path, document.layout.lines_of(part.address).start + 1 if part.address else first_error
        )
        document.reload()
        self._changed(document, part.address)
