"""The explore view: servers, their lists, a form and its result, and the way from there to a test."""

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Vertical
from textual.timer import Timer

from mcp_workbench.authoring.scaffold import DEFAULT_FILE
from mcp_workbench.client.call import Question
from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.core.text import listing
from mcp_workbench.engine import events
from mcp_workbench.engine.results import Report
from mcp_workbench.engine.run import Run
from mcp_workbench.reports.details import MARKS
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Area, Pane, in_background, shell
from mcp_workbench.tui.borders import button
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog
from mcp_workbench.tui.dialogs.questions import QuestionDialog
from mcp_workbench.tui.dialogs.sign_in import sign_in
from mcp_workbench.tui.panes.browser import BrowserPane, Item
from mcp_workbench.tui.panes.messages import DocumentChanged, EditRequested, StatusChanged
from mcp_workbench.tui.panes.request import RequestPane
from mcp_workbench.tui.panes.result import ResultPane
from mcp_workbench.tui.panes.servers import ServersPane
from mcp_workbench.tui.panes.welcome import WelcomePane
from mcp_workbench.tui.saving import export_secrets, save_document
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.live_server import LiveServer, State

if TYPE_CHECKING:
    from mcp_workbench.workspace.contract_review import ContractReview

_PREVIEW_DELAY = 0.08
_UPDATE_DELAY = 0.25  # Updates may come in floods.
_MAX_UPDATES = 100


class ExploreView(Area):
    """The view in which servers are browsed and called, and calls are saved as tests."""

    SCOPE = "explore"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self) -> None:
        super().__init__(id="explore")
        self.servers, self.browser = ServersPane(), BrowserPane()
        self.request, self.result = RequestPane(), ResultPane()
        self.welcome = WelcomePane(self.servers)
        self._is_new = True
        self.running: Run | None = None
        self.last_file: Path | None = None
        self._awaited: LiveServer | None = None
        """The server whose list gets the focus once it is connected."""
        self._preview: Timer | None = None
        self._updated: set[tuple[LiveServer, str]] = set()
        self._reviews: dict[LiveServer, ContractReview] = {}
        self.last_report: Report | None = None

    def compose(self) -> ComposeResult:
        yield Vertical(self.servers, self.browser, classes="side")
        yield Container(self.welcome, self.request, self.result, classes="main")

    def show_welcome(self) -> None:
        """Until a server has been connected."""
        if any(server.state is State.CONNECTED for server in self.workspace.servers):
            if self.welcome.has_focus_within:
                self.servers.enter()
            self._is_new = False
        self.welcome.set_class(not self._is_new, "hidden")
        self.result.set_class(self._is_new, "hidden")
        if self._is_new:
            self.welcome.reload()

    @property
    def absent_panes(self) -> list[Pane]:
        return [self.result] if self._is_new else [self.welcome]

    def _show_buttons(self) -> None:
        if self.running:
            self.request.set_buttons(button("Cancel", self.running.stop, "red"))
        else:
            self.request.set_buttons(
                button("Send", self.action_send) if self.request.item else self.servers.main_button()
            )

    def on_request_pane_shown(self) -> None:
        self._show_buttons()

    def enter(self) -> None:
        (self.request if self.request.item else self.browser if self.browser.items else self.servers).enter()

    def catch_up(self) -> "ContractReview | None":
        """Bring the selected server's review, and the marks that come from it, up to date."""
        server, review = self.servers.server, None
        if server.state is State.CONNECTED and server.catalog:
            from mcp_workbench.workspace.contract_review import ContractReview

            review = before = self._reviews.get(server)
            if review is None or review.catalog is not server.catalog:
                review = self._reviews[server] = ContractReview(server, server.catalog, self.workspace)
                if before and before.baseline and before.baseline.is_chosen:
                    review.compare(before.baseline)
            review.catch_up(self.last_report)
        self.browser.review = self.request.review = review
        self.browser.rows.refresh()
        self.request.describe()
        return review

    def _browse(self, server: LiveServer) -> None:
        self.browser.show(server)
        review = self.browser.review
        if review is None or review.catalog is not server.catalog or server.state is not State.CONNECTED:
            self.catch_up()

    async def open_form(self, kind: str, name: str, arguments: JsonObject | None) -> bool:
        """The name may be masked."""
        item = next((item for item in self.browser.items if (item.kind, self.masked(item.name)) == (kind, name)), None)
        if item:
            self._cancel_preview()
            self.browser.select(item)
            await self.request.show_item(item, OMITTED if arguments is None else arguments)
        return item is not None

    def server_changed(self, server: LiveServer) -> None:
        self.servers.reload()
        self.show_welcome()
        if server is not self.servers.server:
            return
        self._browse(server)
        shown = self.request.item
        if shown is None:
            self.request.show_server(server)
        elif newer := next((item for item in self.browser.items if item.key == shown.key), None):
            shell(self).attempt(self.request.show_item(newer))
        if server is self._awaited and server.state in (State.CONNECTED, State.FAILED):
            self._awaited = None
            if server.state is State.CONNECTED and self.servers.has_focus_within:
                self.browser.enter()

    def on_servers_pane_picked(self, event: ServersPane.Picked) -> None:
        self._cancel_preview()
        self._browse(event.server)
        self.request.show_server(event.server)
        if event.wants_to_use and event.server.state is State.CONNECTED:
            self.browser.enter()
        elif event.wants_to_use:
            self._awaited = event.server

    async def on_browser_pane_picked(self, event: BrowserPane.Picked) -> None:
        self._cancel_preview()
        if event.wants_to_use:
            await self.request.show_item(event.item)
            self.request.enter()
        else:  # Building a form takes longer than a key repeat.
            self._preview = self.set_timer(_PREVIEW_DELAY, lambda: self.request.show_item(event.item))

    def _cancel_preview(self) -> None:
        if self._preview:
            self._preview.stop()

    def action_filter(self) -> None:
        self.screen.set_focus(self.browser.filter)
        self.browser.filter.select_all()

    def action_back(self) -> None:
        if self.running:
            self.running.stop()
        elif self.browser.items and not self.browser.has_focus_within:
            self.browser.enter()
        elif self.browser.items and self.browser.filter.value:
            self.browser.filter.value = ""
        else:
            self.servers.enter()

    async def action_reset_form(self) -> None:
        await self.request.reset()

    @in_background
    async def action_send(self) -> None:
        self._cancel_preview()
        if self.browser.has_focus_within and self.browser.item:
            await self.request.show_item(self.browser.item)
        item = self.request.item
        if item is None:
            raise WorkbenchError("there is nothing to send yet", "Connect with Enter, then find a tool with /.")
        if self.running:
            raise WorkbenchError("a call is still running", "Esc cancels it.")
        if faults := self.request.form.template_faults():
            question = ConfirmDialog("Not a template", "\n".join(faults.values()), "Send it as text", "Go back")
            if await shell(self).ask(question) != "Send it as text":
                return
            await self.request.form.take_as_text()
        call = ExploredCall(item.server, item.kind, item.name, self.request.form.value())
        if errors := self.request.form.reveal_errors():
            question = ConfirmDialog("The schema rejects this", "\n".join(errors[:6]), "Go back", "Send anyway")
            if await shell(self).ask(question) != "Send anyway":
                return
            call.precheck = False
        await self._perform(call)

    def _resource(self) -> tuple[LiveServer, str] | None:
        """The resource that is open. A template stands for the one that it last read."""
        item, call = self.browser.item if self.browser.has_focus_within else self.request.item, self.result.call
        if item and item.kind == "resources":
            return item.server, item.name
        if item and call and call.result and item.kind == "templates" and self._item_of(call) is item:
            return item.server, call.result.request.target
        return None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        resource = self._resource()
        return action != "subscribe" or (resource is not None and resource[0].can_subscribe)

    @in_background
    async def action_subscribe(self) -> None:
        resource = self._resource()
        assert resource is not None
        server, uri = resource
        shell(self).let_keys_through()
        if uri in server.subscribed:
            await server.unsubscribe(uri)
            shell(self).show_notice(f"No longer following {uri}")
        else:
            await server.subscribe(uri)
            if not self._shows(server, uri) and not self.running:
                await self._perform(ExploredCall(server, "resources", uri, {}))
            shell(self).show_notice(f"Following {uri}; s stops")
        self.browser.rows.refresh()

    def _shows(self, server: LiveServer, uri: str) -> bool:
        call = self.result.call
        step = call.result if call and call.server is server else None
        return step is not None and step.type == "resource" and step.request.target == uri

    def resource_updated(self, server: LiveServer, uri: str) -> None:
        if not self._updated:
            self.set_timer(_UPDATE_DELAY, lambda: shell(self).attempt(self._show_updates()))
        if len(self._updated) < _MAX_UPDATES or self._shows(server, uri):
            self._updated.add((server, uri))

    async def _show_updates(self) -> None:
        updated, self._updated, call = self._updated, set(), self.result.call
        is_shown = any(self._shows(*resource) for resource in updated)
        if call and is_shown and self.running:
            for resource in updated:  # The answer on its way may be older than the change.
                self.resource_updated(*resource)
        elif call and is_shown and not (call.checks or call.captures):  # Those were pinned on what is shown.
            await self._perform(call)
        else:
            shell(self).show_notice(f"Changed: {listing(sorted(uri for _, uri in updated), 3)}")

    async def _perform(self, call: ExploredCall) -> None:
        workspace, turn = self.workspace, asyncio.Lock()

        async def ask(question: Question) -> JsonObject | None:
            async with turn:
                dialogs.append(task := asyncio.create_task(shell(self).ask(QuestionDialog(call.server.name, question))))
                try:
                    return await task
                finally:
                    shell(self).let_keys_through()

        def listen(event: events.RunEvent) -> None:
            if isinstance(event, events.StepProgressed):
                self.result.progress(event.report)

        if call.server.state is State.FAILED:
            raise WorkbenchError(f"{call.server.name} is down", "Go to it with Esc, and press r to restart it.")
        dialogs: list[asyncio.Task[JsonObject | None]] = []
        options = workspace.options.with_inputs(variables=workspace.options.inputs.variables | workspace.captured())
        self.running = run = call.prepare(options, ask, listen)
        self.result.wait()
        self._show_buttons()
        shell(self).clear_notifications()
        shell(self).let_keys_through()
        try:
            await run.execute()
        finally:
            self.running = None
            self.result.stop_waiting()
            self._show_buttons()
            for dialog in dialogs:  # The server may have answered, or died, with a question still open.
                dialog.cancel()
        call.record(run)
        if call not in workspace.calls:
            workspace.remember(call)
        self.result.show(call)
        if call.server.needs_sign_in and call.result and not call.result.reply.received:
            question = ConfirmDialog(
                "Sign in", f"{call.server.name} wants you to sign in for this.", "Sign in", "Not now"
            )
            if await shell(self).ask(question) == "Sign in":
                await sign_in(shell(self), call.server)

    @in_background
    async def action_reopen(self) -> None:
        calls = [call for call in reversed(self.workspace.calls) if call.result]
        if not calls:
            raise WorkbenchError("no call has been made yet", "^R sends the form.")
        options = [
            (
                f"{MARKS[call.result.status].text} {call.name}",
                time.strftime("%H:%M:%S  ", time.localtime(call.time)) + to_json(call.result.request.args or {})[:200],
            )
            for call in calls
            if call.result
        ]
        if (index := await shell(self).ask(ChoiceDialog("Earlier calls", options))) is None:
            return
        call = calls[index]
        self.servers.reload(call.server)
        self._browse(call.server)
        if item := self._item_of(call):
            self.browser.select(item)
            await self.request.show_item(item, call.arguments)
        self.result.show(call)
        self.result.enter()

    def _item_of(self, call: ExploredCall) -> Item | None:
        return next(
            (
                item
                for item in self.browser.items
                if (item.server, item.kind, item.name) == (call.server, call.kind, call.name)
            ),
            None,
        )

    @in_background
    async def action_learn(self) -> None:
        from mcp_workbench.tui.dialogs.learn import learn

        app, server = shell(self), self.servers.server
        if server.state in (State.IDLE, State.FAILED):
            await server.connect(self.workspace.options)
        while server.state is State.CONNECTING:
            app.let_keys_through()
            await asyncio.sleep(_PREVIEW_DELAY)
        if server.state is State.CONNECTED and (document := await learn(app, server)):
            self.last_file = document.path
            self.post_message(DocumentChanged(document.path, ()))
            self.post_message(EditRequested(document.path))

    def _default_file(self, call: ExploredCall) -> Path:
        own = call.server.collection.path if call.server.collection else None
        last = next((place.path for place in reversed(call.saved_as)), None)
        return last or own or self.last_file or self.workspace.folder / DEFAULT_FILE

    @in_background
    async def action_save_step(self) -> None:
        app, workspace, call = shell(self), self.workspace, self.result.call
        if call is None or call.result is None or not call.result.reply.received:
            raise WorkbenchError("there is no answered call to save", "^R sends the form.")
        shown = self.request.item
        if shown and (shown.server, shown.name) != (call.server, call.name) and not self.result.has_focus_within:
            raise WorkbenchError(
                f"{shown.name} has not been sent", f"^R sends it. To save {call.name}, go to its result first."
            )
        from mcp_workbench.tui.dialogs.save_test import SaveTestDialog
        from mcp_workbench.workspace.proposed_test import proposed_test
        from mcp_workbench.workspace.saving_calls import Saving

        proposal = await proposed_test(call, workspace)
        files = [document.name for document in workspace.documents.values()]
        path = await app.ask(SaveTestDialog(proposal, display_path(self._default_file(call)), files))
        if path is None:
            return
        workspace.sync_documents()
        document = workspace.document(path)
        if dialect := dialect_of(document.data):
            raise WorkbenchError(
                f"{document.name} is an {dialect} file, which is not edited", "Convert it in the Edit view (F3)."
            )
        saving = Saving(proposal, document)
        saving.apply()
        reminder = export_secrets(app, saving.secrets)
        self.last_file = document.path
        if saving.secrets and (item := self._item_of(call)):  # Or the draft would keep them.
            call.arguments = proposal.without_secrets(call.arguments)
            await self.request.show_item(item, call.arguments)
        try:
            if await save_document(app, document, offer_secrets=False):
                test = f", {'in' if saving.joins_a_test else 'as'} the test '{saving.test}'" if saving.test else ""
                app.show_notice(f"Saved to {document.name}{test}. F5 runs it; F3 edits it.{reminder}")
        finally:
            self.post_message(DocumentChanged(document.path, saving.address))
            self.post_message(StatusChanged())
