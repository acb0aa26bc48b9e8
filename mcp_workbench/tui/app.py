"""The app: four views, a drawer, and the messages between them."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.dom import DOMNode
from textual.message import Message
from textual.screen import Screen

from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import Collection
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.text import clip, listing
from mcp_workbench.tui.actions import SCOPES, bindings
from mcp_workbench.tui.base import BaseApp, Pane, in_background
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog, TextDialog
from mcp_workbench.tui.discovery import available_actions, help_lines
from mcp_workbench.tui.jumping import JumpScreen
from mcp_workbench.tui.panes.explore import ExploreView
from mcp_workbench.tui.panes.messages import DocumentChanged, EditRequested, FormRequested, RunRequested
from mcp_workbench.tui.panes.traffic import TrafficPane
from mcp_workbench.tui.saving import save_document
from mcp_workbench.tui.themes import DEFAULT_THEME, all_themes, terminal_palette
from mcp_workbench.tui.widgets.strips import Bar, KeyBar, Part, tab
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.live_server import LiveServer, State
from mcp_workbench.workspace.outline import address_at_line
from mcp_workbench.workspace.workspace import Workspace

if TYPE_CHECKING:
    from mcp_workbench.tui.edit.view import EditView
    from mcp_workbench.tui.panes.contract import ContractView
    from mcp_workbench.tui.run.view import RunView

_VIEW_KEYS = {"explore": "F2", "edit": "F3", "run": "F4", "contract": "F6"}
_DISK_SECONDS = 1.0
_LOOKS_BETWEEN_SEARCHES = 5


@dataclass(frozen=True)
class StartOptions:
    """What to do at the start."""

    file: Path | None = None
    target: Collection | None = None
    run: Sequence[Path] = ()
    watch: Sequence[Path] | None = None
    """Not None to watch; then the folders that replace the guess at the servers' source."""
    keeps_history: bool = True


class _MainScreen(Screen[object]):
    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if not self.stack_updates:
            event.refresh_styles = False  # Each widget was styled a moment ago, as it was mounted.


class WorkbenchApp(BaseApp):
    """The terminal interface. It holds the views, and carries the messages between them."""

    SCOPE = "app"
    TITLE = "MCP Workbench"
    CSS_PATH = "workbench.tcss"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)
    ENABLE_COMMAND_PALETTE = False  # Ours lists the action table.
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "roomy"), (170, "wide")]  # noqa: RUF012
    AUTO_FOCUS = "Input, TextArea, Button, Reader"

    def __init__(self, workspace: Workspace, opening: StartOptions | None = None) -> None:
        super().__init__(workspace)
        self.opening = opening or StartOptions()
        self.crash: Exception | None = None
        self.explore, self.traffic = ExploreView(), TrafficPane()
        self.views: dict[str, ExploreView | EditView | RunView | ContractView] = {"explore": self.explore}
        """Those that are mounted. The others are imported and made when they are first needed."""
        self._mounting = asyncio.Lock()
        self._edit_opens_at: tuple[Document | None, KeyPath | None] = None, ()
        self.view = "explore"
        self.is_zoomed = False
        self._bars = Bar(self._top_parts, id="top"), KeyBar()
        self._watcher: asyncio.Task[None] | None = None
        self._looks = 0
        self._all_panes: list[Pane] = []
        self._themes, self._theme_errors = all_themes()
        for theme in self._themes.values():
            self.register_theme(theme)
        remembered = workspace.preferences.get("theme")
        self._use_theme(remembered if isinstance(remembered, str) and remembered in self._themes else DEFAULT_THEME)
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_for = self.theme

    @cached_property
    def edit(self) -> "EditView":
        from mcp_workbench.tui.edit.view import EditView

        return EditView(self.workspace)

    @cached_property
    def runs(self) -> "RunView":
        from mcp_workbench.tui.run.view import RunView

        return RunView(self.opening.run, keeps_history=self.opening.keeps_history)

    @cached_property
    def contract(self) -> "ContractView":
        from mcp_workbench.tui.panes.contract import ContractView

        return ContractView(self.explore.catch_up)

    async def _mount_views(self, *names: str) -> None:
        async with self._mounting:
            for name in (name for name in names if name not in self.views):
                view = self.edit if name == "edit" else self.runs if name == "run" else self.contract
                await self.screen_stack[0].query_one("#body").mount(view.add_class("hidden"), before=self.traffic)
                self.views[name] = view
                self._all_panes += view.query(Pane)
                if name == "edit":
                    self.edit.go_to(*self._edit_opens_at)

    def get_default_screen(self) -> Screen[object]:
        """With its width's class from the start. Given later, that would style every widget again."""
        fitting = [name for width, name in self.HORIZONTAL_BREAKPOINTS if self.size.width >= width]
        return _MainScreen(id="_default", classes=fitting[-1])

    def refresh_css(self, animate: bool = True) -> None:
        """Textual asks for this twice for each theme, also for the first, and each time parses all styles again."""
        if self._styled_for != self.theme:
            self._styled_for = self.theme
            super().refresh_css(animate=False)

    def compose(self) -> ComposeResult:
        yield self._bars[0]
        yield Container(self.explore, self.traffic.add_class("hidden"), id="body")
        yield self._bars[1]

    async def on_mount(self) -> None:  # type: ignore[override]
        # The engine counts on a new task not starting until its creator yields.
        asyncio.get_running_loop().set_task_factory(None)
        workspace, opening, self._all_panes = self.workspace, self.opening, list(self.query(Pane))
        workspace.on_server_change, workspace.on_resource_updated = self._server_changed, self.explore.resource_updated
        document = workspace.document(opening.file) if opening.file else None
        self.explore.last_file = document.path if document else None
        workspace.refresh_servers()
        self.explore.servers.reload(workspace.add_target(opening.target) if opening.target else None)
        self.explore.show_welcome()
        self._edit_opens_at = document, ()
        await self._open("run" if opening.run else "edit" if document else "explore")
        if opening.target:
            self.explore.servers.action_connect()
        if opening.run:
            self.post_message(RunRequested(opening.run))
        for error in (*self._theme_errors, *workspace.problems):
            self.show_error(error)
        self.attempt(self._follow_disk())

    async def on_unmount(self) -> None:
        self.workspace.on_server_change = lambda server: None
        self.workspace.on_resource_updated = lambda server, uri: None
        if self._watcher:
            self._watcher.cancel()
        await self.workspace.close()

    def _fatal_error(self) -> None:
        """Textual's own display of a crash prints local variables, secrets among them."""
        self.crash = self._exception
        self._close_messages_no_wait()

    async def run_action(
        self, action: Any, default_namespace: DOMNode | None = None, namespaces: Mapping[str, DOMNode] | None = None
    ) -> bool:
        try:
            return await super().run_action(action, default_namespace, namespaces)
        except WorkbenchError as error:
            self.show_error(error)
            return True

    def _top_parts(self, width: int) -> tuple[Sequence[Part], Sequence[Part]]:
        unsaved = any(document.is_dirty for document in self.workspace.documents.values())
        labels = {name: name.capitalize() + " ●" * (unsaved and name == "edit") for name in _VIEW_KEYS}
        tabs = [
            tab(labels[name], name == self.view, partial(self.action_show, name), key)
            for name, key in _VIEW_KEYS.items()
        ]
        document = self._document_in_view()
        environment = (
            self.workspace.environment_for(document) if document else self.workspace.options.inputs.environment
        )
        shows_verdict = "run" in self.views and self.view != "run"
        marks: list[Part] = [
            (
                text((f"env {clip(environment or 'none', 14)} ▾  ", "cyan" if environment else "dim")),
                self.action_choose_environment,
            ),
            (text(("zoomed  " * self.is_zoomed, "cyan")), self.action_zoom),
            (text(("watching  " * bool(self._watcher), "cyan")), self.action_toggle_watch),
            (self.runs.summary(width >= 100) if shows_verdict else text(), lambda: self.action_show("run")),
        ]
        return [(text(("MCP Workbench  " if width >= 100 else "Workbench ", "bold magenta")), None), *tabs], marks

    def on_status_changed(self) -> None:
        for bar in self._bars:
            bar.refresh()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        around = (self.focused or event.widget).ancestors  # The news of two quick moves may come in either order.
        if self.screen_stack[0] in around:
            # With :focus-within instead, every move between two fields would restyle the whole pane.
            for pane in self._all_panes:
                pane.set_class(pane in around, "current")
            if self.is_zoomed:
                self._apply_zoom()
        self.on_status_changed()

    def _server_changed(self, server: LiveServer) -> None:
        self.explore.server_changed(server)
        if self.view == "edit":
            self.edit.lists_changed()
        if self.view == "contract":
            self.contract.reload()
        self.on_status_changed()

    async def _follow_disk(self) -> None:
        workspace = self.workspace
        while True:
            found = await asyncio.to_thread(workspace.read_new) if self._looks % _LOOKS_BETWEEN_SEARCHES == 0 else None
            spared = self.edit.being_typed_in if "edit" in self.views else None
            if changed := workspace.sync_documents(found, spared=spared):
                await self.on_document_changed(DocumentChanged(changed[0].path))
            elif "edit" in self.views and any(document.is_dirty for document in workspace.documents.values()):
                self.edit.show_state()
            try:
                workspace.drafts.flush()
            except WorkbenchError as error:
                if not self._looks % 60:
                    self.show_error(error)
            self._looks += 1
            await asyncio.sleep(_DISK_SECONDS)

    async def on_document_changed(self, event: DocumentChanged) -> None:
        document = self.workspace.document(event.path) if event.address is not None else None
        self.workspace.refresh_servers()
        self.explore.servers.reload(keep_quiet=self.explore.request.item is not None)
        self.explore.catch_up()
        self.explore.show_welcome()
        if "edit" in self.views:
            self.edit.go_to(document, event.address)
        elif document:
            self._edit_opens_at = document, event.address
        self.on_status_changed()

    async def on_form_requested(self, event: FormRequested) -> None:
        if await self.explore.open_form(event.kind, event.name, event.arguments):
            self.action_show("explore")
            self.explore.request.enter()
        else:
            self.show_notice(f"The server no longer lists {event.name}", is_error=True)

    async def on_edit_requested(self, event: EditRequested) -> None:
        document = self.workspace.document(event.path)
        address = address_at_line(document, event.line) if event.line else event.address
        await self._open("edit")
        self.edit.go_to(document, address, edit=bool(address))

    async def on_run_requested(self, event: RunRequested) -> None:
        await self._open("run")
        if self._watcher or (self.opening.watch is not None and self.runs.report is None):
            self._watch(event)
        self.attempt(self.runs.run(event))

    async def _open(self, name: str) -> None:
        await self._mount_views(name)
        self.action_show(name)

    def _apply_pending(self) -> bool:
        return "edit" not in self.views or self.edit.apply_pending()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """F6 and F7 have priority over a text area's own, and would so reach past a dialog too."""
        return (parameters != ("contract",) and action != "jump") or len(self.screen_stack) == 1

    def action_show(self, name: str) -> None:
        if name not in self.views:
            self.attempt(self._open(name), holds_keys=True)
            return
        self._apply_pending()
        self.explore.last_report = self.runs.report if "run" in self.views else None
        if name == "explore" != self.view:
            self.explore.catch_up()
        is_new, self.view = name != self.view, name
        for key, view in self.views.items():
            view.set_class(key != name, "hidden")
        if name == "edit" and is_new:
            self.edit.go_to()
        if not self.views[name].has_focus_within:
            self.views[name].enter()
        self.on_status_changed()

    async def _path_in_view(self) -> Path | None:
        if self.view != "edit" and self.explore.last_file:
            return self.explore.last_file
        await self._mount_views("edit")
        return self.edit.path

    @in_background
    async def action_run_collection(self) -> None:
        last, path = self.runs.request, await self._path_in_view()
        if last and (self.view == "run" or path is None):
            self.post_message(RunRequested(last.paths))
        elif path is None:
            raise WorkbenchError("there is no collection yet", "Call a tool and press ^S, or press n in Edit (F3).")
        else:
            self.post_message(RunRequested([path]))

    def _panes(self) -> list[Pane]:
        panes = [pane for pane in self.views[self.view].query(Pane) if pane not in self.explore.absent_panes]
        return panes if self.traffic.has_class("hidden") else [*panes, self.traffic]

    @in_background
    async def action_jump(self) -> None:
        if pane := await self.ask(JumpScreen([pane for pane in self._panes() if pane.region])):
            pane.enter()

    def action_next_pane(self) -> None:
        panes = self._panes()
        current = next((index for index, pane in enumerate(panes) if pane.has_focus_within), -1)
        following = panes[(current + 1) % len(panes)]
        self._apply_zoom(following)
        following.enter()

    def action_zoom(self) -> None:
        self.is_zoomed = not self.is_zoomed
        self._apply_zoom()
        self.on_status_changed()

    def _apply_zoom(self, pane: Pane | None = None) -> None:
        """While zoomed, the pane that has the focus is the only one."""
        pane = pane or next((pane for pane in self._panes() if self.focused and pane in self.focused.ancestors), None)
        kept = pane.ancestors_with_self if pane and self.is_zoomed else []
        body = self.screen_stack[0].query_one("#body")
        for node in body.query("Pane, .side, .main, #explore, #edit, #run, #contract"):
            node.set_class(bool(kept) and node not in kept, "zoomed-out")
            node.set_class(node in kept, "zoomed-in")

    def action_toggle_traffic(self) -> None:
        had_focus = self.traffic.has_focus_within
        self.traffic.toggle_class("hidden")
        self.traffic.catch_up()
        if not self.traffic.has_class("hidden"):
            self.traffic.enter()
        elif had_focus:
            self.views[self.view].enter()

    @in_background
    async def action_toggle_watch(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None
            self.runs.set_watched(None)
        else:
            await self._mount_views("run")
            path = await self._path_in_view()
            self._watch(self.runs.request or (RunRequested([path]) if path else None))
        self.show_notice("Watching for changes" if self._watcher else "No longer watching")
        self.on_status_changed()

    def _watch(self, request: RunRequested | None = None) -> None:
        from mcp_workbench.engine.watch import what_to_watch

        async def watch() -> None:
            workspace, named = self.workspace, self.opening.watch or ()
            watched = what_to_watch(request.paths if request else (), workspace.options, named)
            for server in workspace.servers if not named else ():
                if server.settings:
                    watched.add_server(server.settings)
            self.runs.set_watched(watched)
            async for changed in watched.changes():
                self.show_notice(f"Changed: {listing(map(display_path, changed), 3)}")
                if any(path not in workspace.documents for path in changed):
                    for server in [
                        server for server in workspace.servers if server.is_local and server.state is not State.IDLE
                    ]:
                        await server.connect(workspace.options)
                if request:
                    self.attempt(self.runs.run(RunRequested(request.paths, request.addresses)))

        async def watch_or_complain() -> None:
            try:
                await watch()
            except WorkbenchError as error:
                self._watcher = None
                self.runs.set_watched(None)
                self.show_error(error)
                self.on_status_changed()

        if self._watcher:
            self._watcher.cancel()
        self._watcher = asyncio.create_task(watch_or_complain())

    def action_help(self) -> None:
        screen = self.screen
        self.push_screen(TextDialog("Keys", lambda width: help_lines(screen, width)))

    @in_background
    async def action_command_palette(self) -> None:
        await self._mount_views(*_VIEW_KEYS)
        offers = list(available_actions(self.screen))
        options = [
            (action.title, " · ".join(filter(None, (SCOPES[action.scope], action.key_label)))) for action, _ in offers
        ]
        places = list(self._places())
        index = await self.ask(
            ChoiceDialog("Actions", options + [(self.workspace.masker.text(name), kind) for name, kind, _ in places])
        )
        if index is not None and index >= len(offers):
            self.post_message(places[index - len(offers)][2]())
        elif index is not None:
            action, node = offers[index]
            if name := next((name for name, view in self.views.items() if view in node.ancestors_with_self), None):
                self.action_show(name)
            self.call_later(self.run_action, action.name, node)

    def _places(self) -> Iterator[tuple[str, str, Callable[[], Message]]]:
        """What the palette finds besides actions: a name, a remark, and the request that opens it."""
        for item in self.explore.browser.items:
            yield (
                item.name,
                item.kind.removesuffix("s"),
                partial(FormRequested, item.kind, self.workspace.masker.text(item.name)),
            )
        for path, document in self.workspace.documents.items():
            collection, name = document.loaded.collection, document.name
            yield name, f"file · {collection.name}" if collection else "file", partial(EditRequested, path)
            for index, test in enumerate(collection.tests if collection else ()):
                yield test.name, f"test · {name}", partial(EditRequested, path, ("tests", index))

    def _document_in_view(self) -> Document | None:
        return self.edit.steps.current[0] if self.view == "edit" and self.edit.steps.current else None

    def _use_theme(self, name: str) -> None:
        self.ansi_theme_dark = self.ansi_theme_light = terminal_palette(self._themes[name])
        self.theme = name

    @in_background
    async def action_choose_theme(self) -> None:
        names, before = list(self._themes), self.theme
        options = [(name, "" if self._themes[name].dark else "light background") for name in names]
        index = await self.ask(
            ChoiceDialog("Theme", options, names.index(before), lambda at: self._use_theme(names[at]))
        )
        self._use_theme(before if index is None else names[index])
        self.workspace.preferences.put("theme", self.theme)
        self.workspace.preferences.flush()

    @in_background
    async def action_choose_environment(self) -> None:
        """The selected file's own; where no file is selected, those of all."""
        selected = self._document_in_view()
        documents = [selected] if selected else self.workspace.documents.values()
        collections = (document.loaded.collection for document in documents)
        names = [
            None,
            *dict.fromkeys(name for collection in collections if collection for name in collection.environments),
        ]
        options = [(name or "none", "") for name in names] + [("Add one…", "")] * bool(selected)
        if (index := await self.ask(ChoiceDialog("Environment", options))) == len(names):
            self.edit.steps.action_go_to_variables("environment")
        elif index is not None:
            self.workspace.use_environment(names[index])
            if self.view == "edit":
                self.edit.go_to()
            self.on_status_changed()

    @in_background
    async def action_quit(self) -> None:  # type: ignore[override]
        if not self._apply_pending():
            question = ConfirmDialog("Quit", "The step's form holds a value that is not finished.", "Stay", "Drop it")
            if await self.ask(question) != "Drop it":
                return
        if unsaved := [document for document in self.workspace.documents.values() if document.is_dirty]:
            message = f"There are unsaved edits in {listing(document.name for document in unsaved)}."
            choice = await self.ask(ConfirmDialog("Quit", message, "Save and quit", "Quit without saving", "Stay"))
            if choice in (None, "Stay"):
                return
            for document in unsaved if choice == "Save and quit" else ():
                if not await save_document(self, document):
                    return
        await self.leave()

    async def leave(self) -> None:
        await self.finish_work()
        self.exit()

    async def finish_work(self) -> None:
        for view in list(self.views.values()):
            if not isinstance(view, ExploreView):
                await view.finish()
