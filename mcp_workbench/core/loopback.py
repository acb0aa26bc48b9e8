"""Whether a host is this machine, judged from its spelling alone: a name that DNS decides may change its mind."""

import ipaddress
from urllib.parse import urlsplit

from mcp_workbench.core.errors import WorkbenchError


def is_loopback(host: str) -> bool:
    """`localhost`, 127.0.0.0/8 or ::1."""
    host = host.removeprefix("[").removesuffix("]").lower()
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", "localhost.")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def require_loopback(url: str, activity: str) -> None:
    """Refuse a URL elsewhere, before anything is sent. A program's URL is empty, and passes.

    `activity` begins the reason, as in "probing sends many malformed calls".
    """
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        host = ""
    # Parsers disagree on where the host ends once a backslash is involved.
    if url and ("\\" in url or not is_loopback(host)):
        raise WorkbenchError(
            f"{activity}, and {host or 'the server'} is not this machine",
            "If the server is yours to test, add --allow-remote.",
        )
