"""What an HTTP request must pass before the protocol sees it: Host, Origin and the token."""

import hashlib
import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_workbench.core.loopback import is_loopback
from mcp_workbench.serving.address import Address


class AccessGuard:
    """ASGI middleware that refuses a request with a wrong Host, Origin or token."""

    def __init__(self, app: ASGIApp, address: Address) -> None:
        self._app = app
        self._token = address.token
        self._is_public = not is_loopback(address.host)
        own = [address.host, socket.gethostname()] if self._is_public else []
        self._origins = {name.lower().strip("[]") for name in address.names}
        self._hosts = {name.lower() for name in own} | self._origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        hosts = headers.getlist("host")
        if len(hosts) != 1 or not self._answers_to(_host_in(f"//{hosts[0]}")):
            return PlainTextResponse("This server does not answer to that Host. --allow-host adds a name.\n", 421)
        for origin in map(_host_in, headers.getlist("origin")):
            if not (is_loopback(origin) or origin in self._origins):
                return PlainTextResponse("Pages from that Origin are refused. --allow-host adds a name.\n", 403)
        if self._token is not None and not _presents(headers.get("authorization", ""), self._token):
            return PlainTextResponse(
                "Send the server's token, as 'Authorization: Bearer TOKEN'.\n",
                401,
                {"WWW-Authenticate": 'Bearer realm="workbench"'},
            )
        return None

    def _answers_to(self, host: str) -> bool:
        # DNS rebinding needs a name, so any number will do for a server that may sit behind a port mapping.
        return is_loopback(host) or host in self._hosts or (self._is_public and _is_numeric(host))


def _host_in(url: str) -> str:
    """Empty unless the URL is only a host and a port."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return ""
    return "" if "@" in parts.netloc or parts.path or parts.query or parts.fragment else parts.hostname or ""


def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _presents(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    # Digests are equally long, so the time taken does not tell the token's length either.
    digests = [hashlib.sha256(text.encode()).digest() for text in (given.strip(), token)]
    return hmac.compare_digest(*digests) and scheme.lower() == "bearer"
