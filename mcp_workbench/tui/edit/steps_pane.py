"""The edits that are made in the tree: adding, rearranging, cutting and pasting."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from mcp_workbench.authoring.naming import collection_path, title_for
from mcp_workbench.authoring.scaffold import DEFAULT_FILE
from mcp_workbench.authoring.written_servers import written_server
from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import FIXTURES, FORMAT_VERSION
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import KeyPath, as_object
from mcp_workbench.tui.actions import ACTIONS, bindings, is_available
from mcp_workbench.tui.base import in_background, shell
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog, InputDialog
from mcp_workbench.tui.edit.picker import Picker
from mcp_workbench.tui.edit.tree_pane import Spot, TreePane
from mcp_workbench.tui.saving import save_document
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace import outline
from mcp_workbench.workspace.editing import additions, clipboard
from mcp_workbench.workspace.editing.additions import Offer
from mcp_workbench.workspace.editing.known_lists import catalog_for, connect, name_of, server_for
from mcp_workbench.workspace.live_server import State
from mcp_workbench.workspace.outline import Part
from mcp_workbench.workspace.workspace import Workspace
from mcp_workbench.yamlio.writer import to_yaml

_NEEDS = {
    **dict.fromkeys(("duplicate", "delete", "move"), ("step", "stream", "test")),
    **dict.fromkeys(("cut", "copy", "move_to"), ("step", "test")),
    **dict.fromkeys(("nest", "unnest", "go_to_form"), ("step",)),
    "rename": ("step", "test", "file"),
}
_IN_THE_FORM = {
    "check": Spot("Checks", "add"),
    "capture": Spot("Captures", "add"),
    "repeat": Spot("Flow", "loop"),
    "poll": Spot("Flow", "until"),
    "only_if": Spot("Flow", "when"),
    "variable": Spot("Variables", "add", 0),
    "environment": Spot("Variables", "add", 1),
}
_NOT_IN_THE_MENU = ("menu", "open", "add", "new_test", "filter")
_NAME_TABS = {"step": "More", "test": "Test", "file": "More"}

Edit = Callable[[str], tuple[str, KeyPath]]
"""From a text to the changed text, and the address of what was changed."""


class StepsPane(TreePane):
    """The tree of collections, with the edits that rearrange it."""

    SCOPE = "steps"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self, workspace: Workspace, commit_form: Callable[[], None]) -> None:
        super().__init__(workspace)
        self._commit_form = commit_form
        self._clipping: clipboard.Clipping | None = None
        self._was_cut = False
        self.saved_together: dict[Document, set[Document]] = {}
        """Files between which a step has moved. Saving only one would lose it, or double it."""

    def on_mount(self) -> None:
        run = partial(self.app.run_action, default_namespace=self)
        buttons = {"+ step": "add", "+ test": "new_test", "⋯": "menu"}
        self.set_bottom([(text((words, "blue")), partial(run, action)) for words, action in buttons.items()])

    def on_click(self, event: events.Click) -> None:  # type: ignore[override]
        if event.button == 3:
            self.action_menu()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("new_file", "menu", "add", "new_test", "step"):
            return True
        if action == "next_survivor":
            return bool(self.workspace.scores.paths)
        if action in ("open", "fold", "filter"):
            return self.node is not None
        if self.current is None or (action == "paste" and self._clipping is None):
            return False
        return self.current[1].kind in _NEEDS.get(action, (self.current[1].kind,))

    def _editable(self) -> tuple[Document, Part]:
        self._commit_form()
        if self.current is None:
            raise WorkbenchError("no collection is selected", "Select one, or press n to start one.")
        document, part = self.current
        if document.data is None:
            raise WorkbenchError(f"{document.name} cannot be read", "Press e to mend it in your editor.")
        if dialect := dialect_of(document.data):
            raise WorkbenchError(
                f"{document.name} is an {dialect} file, which is not edited", "Press Enter on it to convert it."
            )
        if part.kind == "inherited":
            raise WorkbenchError(f"'{part.label}' is written in {part.detail}", "Enter goes there.")
        return document, part

    def _changed(self, document: Document, address: KeyPath | None, *, wants_to_edit: bool = False) -> None:
        self.reload(document, address)
        self.post_message(self.Picked(wants_to_edit=wants_to_edit))

    def _apply(self, document: Document, what: str, edit: Edit, *, wants_to_edit: bool = False) -> KeyPath:
        changed, address = edit(document.text)
        document.edit(changed, what, address)
        self._changed(document, address, wants_to_edit=wants_to_edit)
        return address

    def _rearrange(self, verb: str, edit: Callable[[str, KeyPath], tuple[str, KeyPath]]) -> None:
        document, part = self._editable()
        self._apply(document, f"{verb} {part.label}", lambda written: edit(written, part.address))

    def open_part(self, document: Document, part: Part) -> None:
        if dialect_of(document.data):
            self._convert(document)
        elif document.data is None:
            self.action_external_editor()
        elif part.kind == "inherited":
            self._changed(self.writer_of(document, str(part.address[0])), part.address)
        else:
            super().open_part(document, part)

    def action_filter(self) -> None:
        self.start_filter()

    def action_duplicate(self) -> None:
        self._rearrange("duplicating", outline.duplicate)

    def action_delete(self) -> None:
        self._rearrange("deleting", outline.remove)

    def action_move(self, by: int) -> None:
        self._rearrange("moving", lambda written, address: outline.reorder(written, address, by))

    def action_nest(self) -> None:
        self._rearrange("nesting", outline.nest)

    def action_unnest(self) -> None:
        self._rearrange("taking out", outline.unnest)

    def action_rename(self) -> None:
        self.post_message(self.Picked(at=Spot(_NAME_TABS[self._editable()[1].kind], "name")))

    def action_go_to_form(self, intent: str) -> None:
        self._editable()
        self.post_message(self.Picked(at=_IN_THE_FORM[intent]))

    def action_go_to_variables(self, intent: str) -> None:
        self._commit_form()
        assert self.current is not None
        self.reload(self.current[0], ())
        self.action_go_to_form(intent)

    def action_next_survivor(self) -> None:
        self._commit_form()
        if (place := self.model.next_with_survivors(self.node)) is None:
            shell(self).show_notice("No survivor is left")
        else:
            self._changed(*place, wants_to_edit=True)

    def action_copy(self) -> None:
        self._clipping, self._was_cut = clipboard.copy(*self._editable()), False
        shell(self).show_notice(f"Copied {self._clipping.part.label}; p pastes it")

    def action_cut(self) -> None:
        clipping = clipboard.copy(*self._editable())
        self._rearrange("cutting", outline.remove)
        self._clipping, self._was_cut = clipping, True
        shell(self).show_notice(f"Cut {clipping.part.label}; p pastes it")

    def action_paste(self) -> None:
        clipping, (document, part) = self._clipping, self._editable()
        assert clipping is not None
        self._apply(document, f"pasting {clipping.part.label}", lambda _: clipboard.paste(clipping, document, part))
        if self._was_cut:
            self._save_together(clipping.source, document)

    def _save_together(self, one: Document, other: Document) -> None:
        group = {one, other, *self.saved_together.get(one, ()), *self.saved_together.get(other, ())}
        self.saved_together |= dict.fromkeys(group, group)

    @in_background
    async def action_move_to(self) -> None:
        source, part = self._editable()
        places = clipboard.destinations(self.model, self.workspace.documents.values(), source, part)
        options = [(words, document.name) for document, _, words in places]
        if (index := await shell(self).ask(ChoiceDialog(f"Move {part.label} to", options))) is not None:
            document, holder, _ = places[index]
            self._changed(document, clipboard.move(source, part, document, holder))
            self._save_together(source, document)

    def action_reload(self) -> None:
        assert self.current is not None
        self.current[0].reload()
        self._changed(self.current[0], self.current[1].address)

    @in_background
    async def action_menu(self) -> None:
        actions = [item for item in ACTIONS if item.scope == self.SCOPE and item.name not in _NOT_IN_THE_MENU]
        actions = [action for action in actions if is_available(action, self)]
        title = self.node.part.label if self.node else "Collections"
        options = [(action.title, action.key_label) for action in actions]
        if (index := await shell(self).ask(ChoiceDialog(self.masked(title), options))) is not None:
            self.call_later(self.app.run_action, actions[index].name, self)

    async def _pick(self, document: Document, title: str, intents: list[Offer]) -> Offer | None:
        """If the server's tools are not known, the first row connects to it and the picker comes back."""
        app = shell(self)
        while True:
            server = server_for(self.workspace, document)
            offers = additions.step_offers(catalog_for(self.workspace, document), intents)
            if server and server.state is not State.CONNECTED:
                offers.insert(
                    0, Offer("server", f"Connect to {name_of(server)}", "To list its tools.", intent="connect")
                )
            if (index := await app.ask(Picker(self.masked(title), offers))) is None:
                return None
            if server is None or offers[index].intent != "connect":
                return offers[index]
            app.show_notice(f"Connecting to {name_of(server)}…")
            await connect(server, self.workspace)
            app.clear_notifications()

    async def _add_step(self, document: Document, title: str, place: Edit, intents: list[Offer] | None = None) -> None:
        if (offer := await self._pick(document, title, intents or [])) is None:
            return
        if offer.intent in ("variable", "environment"):
            self.action_go_to_variables(offer.intent)
        elif offer.intent in _IN_THE_FORM:
            self.action_go_to_form(offer.intent)
        elif offer.intent == "new_test":
            await self._add_test()
        elif (step := offer.step) is None:
            await self._add_fixture(offer.intent)
        else:

            def insert(written: str) -> tuple[str, KeyPath]:
                written, address = place(written)
                return additions.insert_step(written, address, step), address

            address = self._apply(document, f"adding {offer.title}", insert, wants_to_edit="block" not in step)
            if "block" in step:
                await self._add_step(document, "The block's first step", lambda now: (now, (*address, "block", 0)))

    @in_background
    async def action_add(self) -> None:
        if self.workspace.documents or await self._new_file():
            document, part = self._editable()
            address = outline.place_after(part, as_object(document.data))
            await self._add_step(document, "Add a step", lambda now: (now, address), additions.intent_offers(part))

    @in_background
    async def action_new_test(self) -> None:
        if self.workspace.documents or await self._new_file():
            await self._add_test()

    async def _add_test(self) -> None:
        app, (document, part) = shell(self), self._editable()
        data, own_name = as_object(document.data), self.model.parts(document)[0].label
        if data.get("steps") and "tests" not in data:
            message = f"A file holds steps or tests. Make its steps the first test, called '{own_name}'?"
            if await app.ask(ConfirmDialog("New test", message, "Make them a test", "Go back")) != "Make them a test":
                return
        if name := await app.ask(InputDialog("The new test's name")):
            address = self._apply(document, f"adding {name}", lambda now: additions.add_test(now, name, part, own_name))
            await self._add_step(document, f"The first step of {name}", lambda now: (now, (*address, "steps", 0)))

    @in_background
    async def action_add_fixture(self, intent: str) -> None:
        await self._add_fixture(intent)

    async def _add_fixture(self, intent: str) -> None:
        document, part = self._editable()
        name = {"set_up": "before_each", "clean_up": "after_each"}.get(intent, intent)
        if intent == "clean_up" and additions.clean_up_place(document.text, part)[1][0] not in FIXTURES:
            await self._add_step(document, "Add clean-up", lambda now: additions.clean_up_place(now, part))
            return
        if (writer := self.writer_of(document, name)) is not document:
            message = f"'{name}' comes from {writer.name}. One that is written here replaces it for this file."
            choice = await shell(self).ask(ConfirmDialog("Inherited", message, "Add to it there", "Replace it here"))
            if choice is None:
                return
            document = writer if choice == "Add to it there" else document
        address = additions.end_of(document.data, (name,))
        await self._add_step(document, f"Add a step to {name.replace('_', ' ')}", lambda now: (now, address))

    async def _new_document(self, title: str, proposal: str) -> Document | None:
        if (typed := await shell(self).ask(InputDialog(title, proposal))) is None:
            return None
        path = collection_path(typed)
        if path.exists() or path.absolute() in self.workspace.documents:
            raise WorkbenchError(f"{path} exists already", "Choose another name.")
        return self.workspace.document(path)

    @in_background
    async def action_new_file(self) -> None:
        await self._new_file()

    async def _new_file(self) -> bool:
        self._commit_form()
        document = await self._new_document("The new collection's file", display_path(self.folder / DEFAULT_FILE))
        if document:
            spec = next((server.spec for server in self.workspace.servers if server.state is State.CONNECTED), None)
            server = written_server(spec, document.path.parent) if spec else "demo"
            written = to_yaml({"workbench": FORMAT_VERSION, "name": title_for(document.path), "server": server})
            self._apply(document, f"starting {document.name}", lambda _: (written, ()))
        return document is not None

    @in_background
    async def _convert(self, foreign: Document) -> None:
        from mcp_workbench.collection.dialects.convert import convert

        foreign.loaded.valid()  # Its errors are told before a name is asked for.
        proposal = display_path(foreign.path.with_name(f"{foreign.path.stem}.mcp.yaml"))
        if document := await self._new_document("Convert to a new file", proposal):
            conversion = convert(foreign.path, document.path)
            document.edit(conversion.text, "the conversion")
            await save_document(shell(self), document, offer_secrets=False)
            self._changed(document, ())
            shell(self).show_notice("\n".join([f"Converted to {document.name}", *conversion.notes]))

    @in_background
    async def action_external_editor(self) -> None:
        self._commit_form()
        assert self.current is not None
        app, (document, part) = shell(self), self.current
        if document.is_dirty:
            question = ConfirmDialog(
                "Unsaved edits", f"Save {document.name} before your editor opens it?", "Save and open", "Go back"
            )
            if await app.ask(question) != "Save and open" or not await save_document(app, document):
                return
        problems = self.workspace.problems_of(document)
        first_error = next((problem.position.line for problem in problems if problem.position), 1)
        app.edit_externally(
            document.path, document.layout.lines_of(part.address).start + 1 if part.address else first_error
        )
        document.reload()
        self._changed(document, part.address)
