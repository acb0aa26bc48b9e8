"""What the commands that are servers share: their flags, and running until a signal."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.loopback import is_loopback
from mcp_workbench.serving.address import Address, split_address

if TYPE_CHECKING:
    from mcp_workbench.serving.listen import AnyServer

TOKEN_VARIABLE = "WORKBENCH_TOKEN"

_FILE = click.Path(path_type=Path, readable=False, resolve_path=True)
_OPTIONS = (
    click.option(
        "--http", metavar="[HOST:]PORT", help="Serve over HTTP instead of stdio. HOST is 127.0.0.1; port 0 is any."
    ),
    click.option("--token", metavar="TOKEN", help=f"The bearer token that clients must send; or set {TOKEN_VARIABLE}."),
    click.option("--tls-cert", type=_FILE, metavar="FILE", help="Serve HTTPS with this PEM certificate."),
    click.option("--tls-key", type=_FILE, metavar="FILE", help="The certificate's private key."),
    click.option(
        "--allow-host",
        multiple=True,
        metavar="NAME",
        help="Another name to accept in Host and Origin. May be repeated.",
    ),
)


def listen_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def take_address(flags: dict[str, Any]) -> Address | None:
    """Remove the flags of `listen_options` from a command's. No address means stdio."""
    http = flags.pop("http")
    given = {name: flags.pop(name) for name in ("token", "tls_cert", "tls_key", "allow_host")}
    if http is None:
        if name := next((name for name, value in given.items() if value), None):
            raise WorkbenchError(f"--{name.replace('_', '-')} has no effect over stdio", "Add --http PORT.")
        return None
    # Taken out of the environment, where the programs that this server starts would find it.
    inherited = os.environ.pop(TOKEN_VARIABLE, None) or None
    token = inherited if given["token"] is None else given["token"]
    host, port = split_address(http)
    return Address(host, port, token, given["tls_cert"], given["tls_key"], given["allow_host"])


def run_server(server: "AnyServer", address: Address | None, what: str, drain_seconds: float = 30.0) -> None:
    """Serve until the input ends or a signal has drained the server. `what` fills "Serving … at URL"."""
    from mcp_workbench.cli.interrupts import run_interruptibly
    from mcp_workbench.core.text import plural, safe
    from mcp_workbench.serving.listen import Listener

    def say(text: str) -> None:
        click.echo(safe(text), err=True)

    if address is None and sys.stdin.isatty():
        say(f"Serving {what} on stdio, for a client that starts this command. --http PORT serves over HTTP.")
    if address and not address.tls_cert and not is_loopback(address.host):
        say("warning: without --tls-cert and --tls-key, the token crosses the network in the clear")
    listener = Listener(server, address, drain_seconds)

    def stop() -> None:
        if waiting := listener.stop():
            with contextlib.suppress(OSError):  # Whoever read it may be what has just ended.
                say(f"Waiting for {plural(waiting, 'request')} to be answered. A second signal stops at once.")

    run_interruptibly(listener.serve(lambda url: say(f"Serving {what} at {url}")), stop)
