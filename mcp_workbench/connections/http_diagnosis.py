"""Words for HTTP and network failures."""

import socket
import ssl
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcp_workbench.connections.errors import ConnectionLostError, HttpStatusError

if TYPE_CHECKING:
    import httpx2

_CHECK_THE_PATH = "Check the URL's path: most servers listen at /mcp, older ones at /sse."
_STATUS_HINTS = {
    401: "Give credentials with 'auth' or 'headers' (on the command line, --header), or check the ones given.",
    403: "Check that the credentials have access, and that the server accepts this Host and Origin.",
    404: _CHECK_THE_PATH,
    405: _CHECK_THE_PATH,
    407: "The proxy wants credentials. Put them in HTTPS_PROXY, or exempt the host with NO_PROXY.",
    413: "Send less, or raise the server's limit.",
    429: "Slow down with 'delay', or add 'retry' to the step.",
}


def status_failure(response: "httpx2.Response", body: str) -> HttpStatusError:
    status, url = response.status_code, response.request.url
    message = f"{url} answered HTTP {status} {response.reason_phrase}".rstrip()
    content_type = response.headers.get("content-type", "no content type").partition(";")[0]
    if response.has_redirect_location:
        target = url.join(response.headers["location"]).copy_with(userinfo=b"", query=None)
        hint = "Nothing was sent there. If that is the server you mean, use its URL."
        return HttpStatusError(f"{message}, a redirect to {target}", hint, status)
    if response.is_success:
        return HttpStatusError(f"{message} with {content_type} instead of an MCP reply", _CHECK_THE_PATH, status)
    for header in ("WWW-Authenticate", "Retry-After"):
        if header in response.headers:
            message += f" ({header}: {response.headers[header]})"
    if body:
        message += ", with an HTML page" if content_type == "text/html" else f": {body}"
    return HttpStatusError(message, _STATUS_HINTS.get(status, "The server's log should say why."), status)


def network_failure(error: BaseException, url: str) -> ConnectionLostError:
    causes = list(_causes(error))
    detail = next((str(cause) for cause in reversed(causes) if str(cause)), type(causes[-1]).__name__)
    names = {type(cause).__name__ for cause in causes}
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        hint = "For a private certificate authority, name its PEM file in 'ca_file'."
        return ConnectionLostError(f"the certificate of {url} is not trusted: {detail}", hint)
    if any(isinstance(cause, ssl.SSLError) for cause in causes):
        return ConnectionLostError(f"TLS with {url} failed: {detail}", "If the server speaks plain HTTP, use http://.")
    if any(isinstance(cause, socket.gaierror) for cause in causes):
        return ConnectionLostError(f"the host of {url} was not found", "Check its spelling, and the network.")
    if any(isinstance(cause, ConnectionRefusedError) for cause in causes):
        return ConnectionLostError(f"connection refused at {url}", "Start the server, or check the host and the port.")
    if names & {"InvalidURL", "UnsupportedProtocol"}:
        return ConnectionLostError(f"{url} is not a valid URL: {detail}", "Write it like http://127.0.0.1:8000/mcp.")
    if "ConnectError" in names:
        return ConnectionLostError(
            f"cannot connect to {url}: {detail}", "Check that the server runs and can be reached."
        )
    return ConnectionLostError(f"the connection to {url} broke: {detail}", "The server's log should say why.")


def _causes(error: BaseException | None, depth: int = 0) -> Iterator[BaseException]:
    if error is None or depth > 12:
        return
    if isinstance(error, BaseExceptionGroup):
        yield from _causes(error.exceptions[0], depth + 1)
    else:
        yield error
        yield from _causes(error.__cause__ or error.__context__, depth + 1)
