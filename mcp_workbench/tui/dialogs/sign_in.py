"""Waiting while the user signs in with their browser."""

import asyncio
from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Button, Static

from mcp_workbench.tui.base import BaseApp, shell
from mcp_workbench.tui.dialogs.basic import Dialog, buttons
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.live_server import LiveServer


class SignInDialog(Dialog[None]):
    """The dialog that waits while the user signs in with their browser."""

    def __init__(self, server: str) -> None:
        super().__init__(f"Sign in to {server}", "Esc gives up")
        self.url = ""
        self._message = Static(text(("Asking the server where to sign in…", "dim")))

    def body(self) -> Iterable[Widget]:
        return self._message, buttons("Copy the address", "Give up")

    def show_url(self, url: str) -> None:
        self.url = url
        self._message.update(text("Finish in your browser. If none has opened, go to:\n\n", (url, "cyan")))

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name == "Give up":
            self.answer(None)
        elif self.url:
            shell(self).copy(self.url, "the address")


async def sign_in(app: BaseApp, server: LiveServer) -> None:
    """Whichever ends first, the sign-in or the dialog, ends the other."""
    dialog = SignInDialog(server.name)
    signing = asyncio.create_task(server.sign_in(app.workspace.options, dialog.show_url))
    asking = asyncio.create_task(app.ask(dialog))
    try:
        await asyncio.wait([signing, asking], return_when=asyncio.FIRST_COMPLETED)
    finally:
        signing.cancel()
        asking.cancel()
        await asyncio.wait([signing, asking])
        app.let_keys_through()
    if not signing.cancelled():
        signing.result()
        app.show_notice(f"Signed in to {server.name}")
