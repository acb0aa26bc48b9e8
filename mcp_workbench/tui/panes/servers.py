"""The connections pane: every known server, and its state."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.message import Message

from mcp_workbench.authoring.written_servers import written_server
from mcp_workbench.collection.format.server_keys import LOG_LEVELS
from mcp_workbench.core.drawing.problems import problem_lines, quoted_lines
from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import as_text
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.core.text import clip, one_line, plural
from mcp_workbench.inspection.overview import server_title
from mcp_workbench.servers.directory import masked_address
from mcp_workbench.servers.saved import DEMO, remove_server
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import in_background, shell
from mcp_workbench.tui.borders import ToolPane, button
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog
from mcp_workbench.tui.dialogs.server import ServerDialog
from mcp_workbench.tui.dialogs.sign_in import sign_in
from mcp_workbench.tui.panes.messages import EditRequested
from mcp_workbench.tui.widgets.rows import Rows
from mcp_workbench.tui.widgets.strips import Part
from mcp_workbench.tui.widgets.text import left_and_right, text
from mcp_workbench.workspace.live_server import LiveServer, State

STATE_MARKS = {
    State.IDLE: ("○", "dim"),
    State.CONNECTING: ("◌", "yellow"),
    State.CONNECTED: ("●", "green"),
    State.FAILED: ("✗", "bold red"),
}
_MAX_HEIGHT = 7


def server_lines(server: LiveServer) -> list[Line]:
    """All that is known of a server, or why it failed."""
    masker, spec = server.tap.masker, server.spec

    def fact(label: str, value: str) -> Line:
        return [Styled(label.ljust(14), "dim"), Styled(clip(masker.text(value), 500))]

    address = "" if spec is None else spec.settings if isinstance(spec.settings, str) else masked_address(spec.settings)
    mark, style = STATE_MARKS[server.state]
    lines = [[Styled(f"{mark} {server.state.capitalize()}", style)], []]
    if server.error:
        lines += [line for problem in server.error.problems for line in problem_lines(masked_problem(problem, masker))]
        lines += [*quoted_lines("stderr", masker.value(getattr(server.error, "stderr", []))), []]
    lines += [
        fact("address", "workbench demo" if server.source == "built in" else address),
        fact("from", str(server.config or server.source)),
    ]
    if server.state is State.CONNECTED and server.catalog and server.connection:
        catalog, identity = server.catalog, server.catalog.identity
        lines += [
            fact("server", server_title(catalog)),
            fact("protocol", f"{identity.protocol} over {server.connection.transport}"),
            *([fact("signed in", "yes; o signs out")] if server.is_signed_in else []),
            fact("capabilities", ", ".join(identity.capabilities) or "none"),
            fact(
                "offers",
                ", ".join(plural(len(items), kind[:-1]) for kind, items in catalog.items.items() if items) or "nothing",
            ),
            *(
                [Styled("problem: ", "bold red"), Styled(masker.text(problem.message))]
                for problem in catalog.list_problems
            ),
            *([[], [Styled(masker.text(as_text(identity.instructions)), "dim")]] if identity.instructions else []),
        ]
    next_key = {
        State.IDLE: "Enter connects. Nothing is started until then.",
        State.CONNECTING: "^G shows the traffic; d gives up.",
        State.CONNECTED: "/ finds a tool. L learns the server, and writes its tests.",
        State.FAILED: "r tries again; e edits the settings; ^G shows the traffic.",
    }[server.state]
    if server.needs_sign_in:
        return [[Styled("This server wants you to sign in. Press i.", "bold cyan")], [], *lines]
    return [*lines, [], [Styled(next_key, "cyan")]]


class ServersPane(ToolPane):
    """The list of known servers, with their states."""

    SCOPE = "servers"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    class Picked(Message):
        def __init__(self, server: LiveServer, *, wants_to_use: bool = False) -> None:
            super().__init__()
            self.server, self.wants_to_use = server, wants_to_use

    def __init__(self) -> None:
        super().__init__()
        self.rows = Rows(self._draw)
        self._servers: list[LiveServer] = []

    def compose(self) -> ComposeResult:
        yield self.rows

    @property
    def server(self) -> LiveServer:
        return self._servers[self.rows.cursor]

    def reload(self, select: LiveServer | None = None, *, keep_quiet: bool = False) -> None:
        select = select or (self.server if self._servers else None)
        self._servers = list(self.workspace.servers)
        self.styles.height = min(len(self._servers), _MAX_HEIGHT) + 2
        self.rows.show(len(self._servers), self._servers.index(select) if select in self._servers else 0)
        self.set_title("Servers")
        learn = partial(self.app.run_action, "learn", self.query_ancestor("#explore"))
        self.set_buttons(button("Learn", learn), button("Add", self.action_add))
        if self.server is not select and not keep_quiet:
            self.on_rows_moved()

    def _draw(self, index: int, width: int) -> Text:
        server = self._servers[index]
        is_up = server.state is State.CONNECTED and server.catalog is not None
        remark = (
            server.catalog.identity.protocol
            if is_up and server.catalog
            else server.source
            if server.state is State.IDLE
            else "sign in"
            if server.needs_sign_in
            else server.state
        )
        name = text(STATE_MARKS[server.state], " ", (one_line(server.name), "bold" if is_up else ""))
        return left_and_right(name, text((clip(remark, max(width - name.cell_len - 1, 10)), "dim")), width)

    def on_rows_moved(self) -> None:
        self.post_message(self.Picked(self.server))

    def on_descendant_focus(self) -> None:
        if self._servers:
            self.on_rows_moved()

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.times > 1:
            self.action_connect()

    def main_button(self) -> Part:
        """What there is to do with the selected server."""
        if self.server.needs_sign_in:
            return button("Sign in", self.action_sign_in)
        if self.server.state in (State.IDLE, State.FAILED):
            return button("Connect", self.action_connect)
        return button("Disconnect" if self.server.state is State.CONNECTED else "Cancel", self.action_disconnect)

    def connect_demo(self) -> None:
        self.reload(next(server for server in self.workspace.servers if server.name == DEMO))
        self.enter()
        self.action_connect()

    def action_connect(self) -> None:
        if self.server.state is State.FAILED and self.server.needs_sign_in:
            self.action_sign_in()
        elif self.server.state in (State.IDLE, State.FAILED):
            self.action_restart()
        self.post_message(self.Picked(self.server, wants_to_use=True))

    @in_background
    async def action_restart(self) -> None:
        server = self.server
        self.workspace.refresh_servers()
        await server.connect(self.workspace.options)

    @in_background
    async def action_disconnect(self) -> None:
        await self.server.disconnect()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if not self._servers:
            return False
        match action:
            case "sign_in":
                return self.server.needs_sign_in
            case "sign_out":
                return self.server.is_signed_in
            case "log_level":
                return self.server.state is State.CONNECTED
        return True

    @in_background
    async def action_sign_in(self) -> None:
        self.post_message(self.Picked(self.server, wants_to_use=True))
        await sign_in(shell(self), self.server)

    @in_background
    async def action_sign_out(self) -> None:
        shell(self).let_keys_through()
        shell(self).show_notice(await self.server.sign_out(self.workspace.options))

    @in_background
    async def action_log_level(self) -> None:
        server = self.server
        level = server.connection.log_level if server.connection else None
        current = LOG_LEVELS.index(level) if level in LOG_LEVELS else 0
        question = ChoiceDialog("The least severe logs to send", [(name, "") for name in LOG_LEVELS], current)
        if (index := await shell(self).ask(question)) is not None:
            shell(self).let_keys_through()
            await server.set_log_level(LOG_LEVELS[index])
            shell(self).show_notice(f"Logs of level {LOG_LEVELS[index]} and above show in the traffic (^G)")

    def action_add(self) -> None:
        self._enter_server(ServerDialog())

    @in_background
    async def _enter_server(self, dialog: ServerDialog, replaced: LiveServer | None = None) -> None:
        if name := await shell(self).ask(dialog):
            self.enter()
            if replaced:
                await replaced.disconnect()
            self.workspace.refresh_servers()
            self.reload(
                next(server for server in self.workspace.servers if (server.name, server.source) == (name, "saved"))
            )
            self.action_connect()

    def action_edit(self) -> None:
        server = self.server
        if server.collection and server.collection.path:
            self.post_message(EditRequested(server.collection.path))
        elif server.config:  # Copying it into a form would copy its secrets.
            shell(self).edit_externally(server.config)
            self.workspace.refresh_servers()
            self.reload()
        elif server.name == DEMO or server.spec is None:
            raise WorkbenchError(f"'{server.name}' cannot be edited", "Press a to add a server of your own.")
        else:
            is_saved, settings = server.source == "saved", written_server(server.spec, server.spec.folder)
            keys = {"url": settings} if isinstance(settings, str) else settings
            self._enter_server(
                ServerDialog(server.name if is_saved else "", keys, server.spec.folder, replaces=is_saved), server
            )

    @in_background
    async def action_remove(self) -> None:
        server = self.server
        if server.source not in ("saved", "imported"):
            raise WorkbenchError(f"'{server.name}' is not a saved server, so there is nothing to forget")
        if (
            await shell(self).ask(ConfirmDialog("Forget a server", f"Forget '{server.name}'?", "Keep it", "Forget it"))
            == "Forget it"
        ):
            remove_server(server.name)
            await server.disconnect()
            self.workspace.refresh_servers()
            self.reload()
