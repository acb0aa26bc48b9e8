"""`workbench login`"""

from collections.abc import Sequence
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import default_server_settings, read_live, tracing_tap
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out
from mcp_workbench.client.auth.signing_in import SIGN_IN_SECONDS, SignedIn, has_browser, sign_in
from mcp_workbench.collection.model import Collection
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.engine.options import RunOptions


def sign_in_on_terminal(
    collection: Collection,
    run_options: RunOptions,
    scopes: Sequence[str] = (),
    *,
    browser: bool = True,
    metadata_url: str | None = None,
) -> SignedIn:
    browser = browser and has_browser()

    def show(url: str) -> None:
        err.print("Sign in in your browser. If none opens, visit:" if browser else "To sign in, visit:")
        err.print(f"\n  {masker.text(url)}\n")
        err.print(Styled("Waiting for the sign-in; Ctrl-C gives up.", "dim"))

    timeout = run_options.policy.timeout or SIGN_IN_SECONDS
    with default_server_settings(collection, run_options) as settings:
        tap = tracing_tap(run_options.servers.trace)
        challenge = {"resource_metadata": metadata_url} if metadata_url else None
        signing_in = sign_in(settings, tap, show, browser=browser, scopes=scopes, challenge=challenge, timeout=timeout)
        return run_interruptibly(signing_in)


@click.command("login")
@click.argument("target", shell_complete=options.complete_target)
@options.repeatable("--scope", "scopes", metavar="SCOPE", help="A scope to ask for besides the usual ones.")
@click.option(
    "--resource-metadata", metavar="URL", help="The server's OAuth metadata, if only a refused call names it."
)
@click.option("--no-browser", is_flag=True, help="Only print the address to visit.")
@options.target_options
def command(
    target: str, scopes: tuple[str, ...], resource_metadata: str | None, no_browser: bool, **flags: Any
) -> None:
    """Sign in to TARGET with OAuth. Every later command uses the sign-in, and keeps it fresh.

    Here --timeout also bounds the wait for you to sign in.
    """
    shared = options.SharedFlags.take(flags)
    collection, run_options = shared.required_target(target), shared.run_options()
    signed_in = sign_in_on_terminal(
        collection, run_options, scopes, browser=not no_browser, metadata_url=resource_metadata
    )
    what = "Signed in" if signed_in.is_stored else "The client's own credentials need no sign-in, and work"
    granted = f", with {' '.join(signed_in.scopes)}" if signed_in.scopes else ""
    out.print(Styled(f"✓ {what}", "green"), " at ", one_line(masker.text(signed_in.issuer + granted), 1000))
    catalog = run_interruptibly(read_live(collection, run_options))
    out.print(Styled("✓ Connected", "green"), f", with {plural(len(catalog.items['tools']), 'tool')}")
