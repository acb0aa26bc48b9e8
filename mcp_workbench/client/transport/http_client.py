"""The HTTP client for a server and for its authorization server: whom it trusts, and which proxy it takes."""

import functools
import os
import ssl
from pathlib import Path
from typing import Any

import httpx2

from mcp_workbench import __version__
from mcp_workbench.servers.errors import UnreachableError


def new_client(ca_file: Path | None, **options: Any) -> httpx2.AsyncClient:
    headers = {"User-Agent": f"mcp-workbench/{__version__}", "Accept-Encoding": "identity"}
    try:
        trusted = _trust(ca_file and (ca_file, ca_file.stat().st_mtime_ns), *map(os.environ.get, _TRUST_VARIABLES))
    except OSError as error:
        reason = "it holds none" if isinstance(error, ssl.SSLError) else error.strerror
        message = f"cannot read the certificates in {ca_file or ' or '.join(_TRUST_VARIABLES)}: {reason}"
        raise UnreachableError(message, "It must be a PEM file.") from None
    try:
        return httpx2.AsyncClient(headers=headers, verify=trusted, **options)
    except ImportError:
        hint = "Run 'pip install socksio', or unset ALL_PROXY and HTTPS_PROXY."
        raise UnreachableError("a SOCKS proxy is set, which needs another package", hint) from None
    except (ValueError, httpx2.InvalidURL):  # What they say may hold the proxy's password.
        hint = "Write HTTP_PROXY, HTTPS_PROXY and ALL_PROXY like http://proxy.example:3128."
        raise UnreachableError("the proxy's address is not valid", hint) from None


_TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


@functools.lru_cache(maxsize=8)
def _trust(ca_file: tuple[Path, int] | None, *environment: str | None) -> ssl.SSLContext:
    """Loading the system's certificates takes 30 ms, so it is done once for as long as nothing changes."""
    if ca_file is None:
        return httpx2.create_ssl_context()
    # The system's stay trusted, since a private server may well have a public authorization server.
    context = ssl.create_default_context()
    context.load_verify_locations(ca_file[0])
    return context
