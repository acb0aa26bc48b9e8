"""Signing in and out. Only these functions involve a person or a browser; a connection never does."""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from mcp_workbench.client.auth.token_file import TokenFile
from mcp_workbench.client.tap import Tap
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.settings import OAuthSettings, ServerSettings

SIGN_IN_SECONDS = 300.0

_NOT_SIGNED_IN = "Nobody was signed in."
_NOT_REVOKED = "Signed out. The tokens are deleted here, but could not be revoked: a copy would work until it expires."


@dataclass(frozen=True)
class SignedIn:
    """The outcome of a sign-in."""

    issuer: str
    scopes: Sequence[str]
    is_stored: bool
    """Not with client credentials, which need no sign-in: they were only tried."""


def is_signed_in(settings: ServerSettings) -> bool:
    """Whether tokens are stored. The server may no longer accept them."""
    client_id = settings.oauth and settings.oauth.client_id
    return bool(settings.url) and client_id in TokenFile(settings.url).signed_in_clients()


def has_browser() -> bool:
    """Without a display, Python would start a text browser on our terminal."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


async def sign_in(
    settings: ServerSettings,
    tap: Tap,
    on_url: Callable[[str], object],
    *,
    browser: bool = True,
    scopes: Sequence[str] = (),
    challenge: Mapping[str, str] | None = None,
    timeout: float = SIGN_IN_SECONDS,
) -> SignedIn:
    """Hand `on_url` the address to visit, and wait until that is done. Cancelling keeps the earlier sign-in.

    `scopes` are asked for besides the usual ones, and so are those in `challenge`, the parameters of a refusal.
    """
    _require_url(settings)
    if settings.oauth is None and settings.has_own_authorization:
        message = "the server's settings send credentials of their own, so a sign-in would go unused"
        raise WorkbenchError(message, "Remove them, or change 'auth' to {type: oauth}.")
    await asyncio.to_thread(import_to_last, "mcp")
    from mcp.client import oauth as sdk

    from mcp_workbench.client.auth.oauth import OAuthClient, SignInSteps

    async def visit(short_url: str) -> None:
        on_url(steps.url)
        if browser and has_browser():
            open_browser(short_url)

    steps = SignInSteps((settings.oauth or OAuthSettings()).client_id, " ".join(scopes).split())
    client = OAuthClient(settings, tap, as_person=True, steps=steps)
    try:
        if client.is_machine:
            tokens = await client.user.refresh()
        else:
            refusal = None if challenge is None else sdk.Challenge(server_url=settings.url, params=dict(challenge))
            await sdk.authorize_in_browser(client.user, refusal, open_url=visit, timeout=timeout)
            tokens = await client.user.get_tokens() or await client.user.refresh()
    except sdk.OAuthError as error:
        raise await client.failure(error) from None
    return SignedIn(tokens.authorization_server.issuer, tokens.scopes, not client.is_machine)


async def sign_out(settings: ServerSettings, tap: Tap) -> str:
    """Delete every sign-in to the URL, and have it revoked where that can be done. Returns what to tell the user."""
    _require_url(settings)
    file = TokenFile(settings.url)
    if not file.exists():
        return _NOT_SIGNED_IN
    try:
        clients = file.signed_in_clients()
    except WorkbenchError:  # It cannot be read, but may still hold tokens.
        file.delete()
        return _NOT_REVOKED
    try:
        revoked = [await _revoke(settings, tap, client_id) for client_id in clients]
    finally:
        file.delete()
    return _NOT_SIGNED_IN if not revoked else "Signed out; the tokens are revoked." if all(revoked) else _NOT_REVOKED


async def _revoke(settings: ServerSettings, tap: Tap, client_id: str | None) -> bool:
    await asyncio.to_thread(import_to_last, "mcp")
    from mcp.client.oauth import OAuthError

    from mcp_workbench.client.auth.oauth import OAuthClient

    is_own = settings.oauth and settings.oauth.client_id == client_id
    oauth = settings.oauth if is_own else OAuthSettings(client_id=client_id)
    try:
        async with asyncio.timeout(settings.connect_timeout):
            return await OAuthClient(replace(settings, oauth=oauth), tap, as_person=True).user.delete_tokens()
    except (OAuthError, TimeoutError):
        return False


def _require_url(settings: ServerSettings) -> None:
    if not settings.url:
        raise WorkbenchError("OAuth is for servers with a URL, and this is a program", "Give it credentials in 'env'.")


def open_browser(url: str) -> None:
    """In a process of its own: a browser may write to the terminal, or not return until it is closed."""

    def run() -> None:
        command, quiet = [sys.executable, "-I", "-m", "webbrowser", "-t", url], subprocess.DEVNULL
        subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)

    threading.Thread(target=run, daemon=True).start()
