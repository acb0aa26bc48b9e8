"""Words for HTTP and network failures."""

import math
import os
import re
import socket
import ssl
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from mcp_workbench.core.shell import joined
from mcp_workbench.servers.errors import ConnectionLostError, HttpStatusError, SignInNeededError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    import httpx2

_CHECK_THE_PATH = "Check the URL's path: most servers listen at /mcp, older ones at /sse."
_PROXY_CREDENTIALS = (
    "The proxy wants credentials. Write HTTP_PROXY and HTTPS_PROXY as http://USER:PASSWORD@HOST:PORT, "
    "or exempt the host with NO_PROXY."
)
_NEEDS_NEW_CERTIFICATE = (10, 62, 64)
"""OpenSSL's codes for one that has expired, is for another host, or is for another IP address."""
_GATEWAY = "A proxy or gateway got no answer from the server behind it. Check that it runs, or add 'retry' to the step."
_STATUS_HINTS = {
    401: (
        "Give credentials with 'auth' or 'headers' (on the command line, --header), or check the ones given. "
        "For OAuth, run 'workbench login'."
    ),
    403: "Check that the credentials have access, and that the server accepts this Host and Origin.",
    404: _CHECK_THE_PATH,
    405: _CHECK_THE_PATH,
    407: _PROXY_CREDENTIALS,
    413: "Send less, or raise the server's limit.",
    429: "Slow down with 'delay', or add 'retry' to the step.",
    502: _GATEWAY,
    503: "It may be starting or overloaded. Add 'retry' to the step.",
    504: _GATEWAY,
}


def sign_in_hint(settings: ServerSettings, scopes: Sequence[str] = ()) -> str:
    words = list(settings.target or [settings.url])
    words += (word for scope in scopes[:20] for word in ("--scope", scope[:200]))
    hint = f"Sign in with: workbench login {joined(words)}"
    if os.environ.get("CI") and not (settings.oauth and settings.oauth.client_secret):
        return f"In CI, give 'client_id', 'client_secret' and 'issuer' in the server's 'auth'. {hint}"
    return hint


def with_challenge(error: SignInNeededError, settings: ServerSettings) -> str | None:
    """The hint for a server that lets anyone connect: `login` will not see the challenge, so it must be told."""
    scopes = error.challenge.get("scope", "").split()[:20] if error.status == 401 else []
    words = [word for scope in scopes for word in ("--scope", scope[:200])]
    metadata, server = error.challenge.get("resource_metadata", "")[:2000], urlsplit(settings.url)
    tried_first = f"{server.scheme}://{server.netloc}/.well-known/oauth-protected-resource{server.path}"
    if metadata and metadata.rstrip("/") != tried_first.rstrip("/"):
        words += ["--resource-metadata", metadata]
    return f"{error.hint} {joined(words)}" if words else error.hint


def status_failure(response: "httpx2.Response", body: str, settings: ServerSettings) -> HttpStatusError:
    status, url = response.status_code, response.request.url
    message = f"{url} answered HTTP {status} {response.reason_phrase}".rstrip()
    content_type = response.headers.get("content-type", "no content type").partition(";")[0]
    if response.has_redirect_location:
        target = url.join(response.headers["location"]).copy_with(userinfo=b"", query=None)
        hint = "Nothing was sent there. If that is the server you mean, use its URL."
        if (url.scheme, target.scheme, url.host) == ("https", "http", target.host):
            hint = "Nothing was sent there. A proxy in front of the server may hide TLS from it; try a closing /."
        return HttpStatusError(f"{message}, a redirect to {target}", hint, status)
    if status in (202, 204):
        hint = "That acknowledges a notification. A request must be answered in its own response."
        return HttpStatusError(f"{message} instead of an MCP reply", hint, status)
    if response.is_success:
        if content_type == "text/html":
            hint = f"{_CHECK_THE_PATH} A proxy or a sign-in page may also stand in between."
            return HttpStatusError(f"{message} with an HTML page instead of an MCP reply", hint, status)
        return HttpStatusError(f"{message} with {content_type} instead of an MCP reply", _CHECK_THE_PATH, status)
    if (challenge := _oauth_challenge(response, settings)) is not None:
        return SignInNeededError(f"{settings.url} needs a sign-in (HTTP 401)", sign_in_hint(settings), 401, challenge)
    for header in ("WWW-Authenticate", "Retry-After"):
        if header in response.headers:
            message += f" ({header}: {response.headers[header][:500]})"
    if body:
        message += ", with an HTML page" if content_type == "text/html" else f": {body}"
    hint = _STATUS_HINTS.get(status, "The server's log should say why.")
    return HttpStatusError(message, hint, status, _retry_after(response.headers.get("retry-after", "")))


def _oauth_challenge(response: "httpx2.Response", settings: ServerSettings) -> dict[str, str] | None:
    if response.status_code != 401 or settings.has_own_authorization:
        return None
    from mcp.client.oauth import Challenge

    challenge = Challenge.from_response(response, settings.url)
    return challenge.params if challenge and challenge.resource_metadata_url else None


def _retry_after(value: str) -> float | None:
    """Seconds, from a number of them or a date."""
    from email.utils import parsedate_to_datetime

    try:
        seconds = (
            float(value) if re.fullmatch("[0-9.]+", value) else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _proxy_for(url: str) -> str | None:
    """The host and port of the proxy that the environment names for the URL."""
    from urllib.request import getproxies, proxy_bypass

    try:
        parts, proxies = urlsplit(url), getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
            return None
    except ValueError:
        return None
    return proxy.rpartition("@")[2].rpartition("://")[2].rstrip("/")


def network_failure(error: BaseException, url: str) -> ConnectionLostError:
    import httpx2

    causes = list(_causes(error))
    detail = next((str(cause) for cause in reversed(causes) if str(cause)), type(causes[-1]).__name__)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if refusal := next((cause for cause in causes if isinstance(cause, ssl.SSLCertVerificationError)), None):
        reason = getattr(refusal, "verify_message", None) or detail
        hint = "For a private certificate authority, name its PEM file in 'ca_file'."
        if getattr(refusal, "verify_code", None) in _NEEDS_NEW_CERTIFICATE:
            hint = "The server needs a certificate that is valid now, and for the host in the URL."
        return ConnectionLostError(f"the certificate of {url} is not trusted: {reason}", hint)
    if caused_by(ssl.SSLError):
        return ConnectionLostError(f"TLS with {url} failed: {detail}", "If the server speaks plain HTTP, use http://.")
    if caused_by(httpx2.ProxyError, httpx2.ConnectError, httpx2.ConnectTimeout) and (proxy := _proxy_for(url)):
        hint = "Check HTTP_PROXY and HTTPS_PROXY, or exempt the host with NO_PROXY."
        if caused_by(httpx2.ProxyError):  # It has the status only in its text.
            hint = _PROXY_CREDENTIALS if detail.startswith("407") else hint
            return ConnectionLostError(f"the proxy {proxy} refused to connect to {url}: {detail}", hint)
        return ConnectionLostError(f"cannot connect to the proxy {proxy} on the way to {url}", hint)
    if caused_by(socket.gaierror):
        return ConnectionLostError(f"the host of {url} was not found", "Check its spelling, and the network.")
    # A port that is just being closed refuses with a reset. With TLS, that may be about the handshake instead.
    was_closing = url.startswith("http:") and caused_by(httpx2.ConnectError) and caused_by(ConnectionResetError)
    if caused_by(ConnectionRefusedError) or was_closing:
        return ConnectionLostError(f"connection refused at {url}", "Start the server, or check the host and the port.")
    if caused_by(httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        return ConnectionLostError(f"{url} is not a valid URL: {detail}", "Write it like http://127.0.0.1:8000/mcp.")
    if caused_by(httpx2.ConnectError):
        return ConnectionLostError(
            f"cannot connect to {url}: {detail}", "Check that the server runs and can be reached."
        )
    hint = "The server's log should say why."
    # A hang-up before any response has no type of its own.
    if url.startswith("http:") and (caused_by(httpx2.ReadError, ConnectionResetError) or "without sending" in detail):
        hint += " If it speaks TLS, use https://."
    return ConnectionLostError(f"the connection to {url} broke: {detail}", hint)


def _causes(error: BaseException | None, depth: int = 0) -> Iterator[BaseException]:
    if error is None or depth > 12:
        return
    if isinstance(error, BaseExceptionGroup):
        yield from _causes(error.exceptions[0], depth + 1)
    else:
        yield error
        yield from _causes(error.__cause__ or error.__context__, depth + 1)
