"""Streamable HTTP and HTTP+SSE: the SDK's transports, on a client that shows the router what they hide."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import httpx2

from mcp_workbench.client.auth.signing_in import is_signed_in
from mcp_workbench.client.message_reader import MessageReader, envelope_fault
from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS
from mcp_workbench.client.router import Router
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_bodies import BodyReader, EventReader, Reader, WatchedStream
from mcp_workbench.client.transport.http_client import new_client
from mcp_workbench.client.transport.http_diagnosis import network_failure, status_failure
from mcp_workbench.client.transport.http_exchange import HttpExchanges
from mcp_workbench.collection.format.server_keys import MODERN_REVISION
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object, parse_json
from mcp_workbench.servers.errors import ConnectionLostError, HttpResponse, NoAnswerError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.client.auth.oauth import RequestAuth
    from mcp_workbench.client.transport.sdk_streams import SdkStreams

_ACKNOWLEDGE_SECONDS = 3.0
_ERROR_BODY_SECONDS = 3.0
MAX_REDIRECTS = 5
_REDIRECTS = "workbench.redirects"
_OVERDUE = "workbench.overdue"
_REQUEST_ID = "workbench.request_id"
_NOT_ABOUT_THE_REQUEST = (401, 403, 407, 429)


class HttpTransport:
    """A server at a URL, over Streamable HTTP ("http") or HTTP+SSE ("sse").

    The SDK makes the HTTP requests. Each response is read here first, because the SDK turns HTTP failures and
    unreadable replies into JSON-RPC errors of its own making, or leaves the request waiting.
    """

    _streams: "SdkStreams"

    def __init__(self, settings: ServerSettings, router: Router, name: str, exchanges: HttpExchanges) -> None:
        self.name = name
        self._exchanges = exchanges
        self._settings = settings
        self._router = router
        self._reader = MessageReader(router)
        self._auth: RequestAuth | None = None

    async def start(self) -> None:
        await asyncio.to_thread(import_to_last, "mcp")  # Most of a second, in which a screen can draw.
        from mcp_workbench.client.transport.sdk_streams import SdkStreams

        self._streams = SdkStreams(self._router, self._settings.url)

    async def run(self, while_open: Callable[[], Awaitable[None]]) -> None:
        try:
            await self._streams.run(self._open_streams(), while_open)
        except* (httpx2.HTTPError, httpx2.InvalidURL, OSError) as group:
            self._router.lose(network_failure(group, self._settings.url))

    def send(self, message: JsonObject, headers: dict[str, str] | None) -> None:
        self._streams.send(message, headers)

    def is_listening(self) -> bool | None:
        return None

    async def stop(self, *, politely: bool) -> None:
        """Leaving `run` has closed everything."""

    @asynccontextmanager
    async def _open_streams(self) -> AsyncIterator[tuple[Any, Any]]:
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        url, size = self._settings.url, None  # The size is limited before the SDK sees an event.
        if self.name == "sse":
            async with sse_client(url, httpx_client_factory=self._client, max_sse_event_size=size) as streams:
                yield streams
        else:
            async with (
                self._client() as client,
                streamable_http_client(
                    url, http_client=client, max_sse_event_size=size, keep_open_on_network_error=True
                ) as streams,
            ):
                yield streams

    def _client(self, headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        self._auth = request_auth(self._settings, self._router.tap, self._on_oauth_failure, self._is_wanted)
        client = new_client(
            self._settings.ca_file,
            auth=self._auth,
            max_redirects=MAX_REDIRECTS,
            timeout=None,  # Each step has its own.
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [self._on_request], "response": [self._on_response]},
        )
        client.headers.update(self._settings.headers)
        return client

    def _is_wanted(self, request: httpx2.Request) -> bool:
        request_id = _request_id_in(request) if request.method == "POST" else None
        return request_id is None or not self._is_given_up(request_id)

    def _on_oauth_failure(self, request: httpx2.Request, failure: NoAnswerError) -> None:
        if request.method == "POST":
            self._refuse(_request_id_in(request), failure)
        elif self.name == "sse":
            self._router.lose(failure)

    def _refuse(self, request_id: int | None, failure: NoAnswerError) -> None:
        if request_id:
            self._router.fail(request_id, failure, may_be_running=False)
        else:
            self._router.tap.warn(f"a notification or an answer was refused: {failure.message}")

    async def _on_request(self, request: httpx2.Request) -> None:
        if request.method == "POST" and _REQUEST_ID not in request.extensions:
            text = (await request.aread()).decode()
            message = as_object(parse_json(text))
            request.extensions[_REQUEST_ID] = _request_id(message)
            self._router.tap.publish("sent", text, message, message.get("method"))
            if request.extensions[_REQUEST_ID] is None:
                # The SDK sends nothing else until this is acknowledged, and no step's timeout covers it.
                if self.name == "http":  # The other transport would not survive the timeout.
                    request.extensions["timeout"] = httpx2.Timeout(None, read=_ACKNOWLEDGE_SECONDS).as_dict()
                warning = f"the server did not acknowledge '{message.get('method', 'an answer')}' with HTTP 202"
                request.extensions[_OVERDUE] = asyncio.get_running_loop().call_later(
                    _ACKNOWLEDGE_SECONDS, self._router.tap.warn, warning
                )
        if exchange := self._exchanges.by_request.get(request.extensions.get(_REQUEST_ID) or 0):
            for name, value in exchange.headers.items():  # Last, so that they also win over a sign-in's token.
                if value is None:
                    request.headers.pop(name, None)
                else:
                    request.headers[name] = value

    async def _on_response(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        request_id: int | None = request.extensions.get(_REQUEST_ID)
        if _OVERDUE in request.extensions:
            request.extensions[_OVERDUE].cancel()
        seen = HttpResponse(self._settings.url, status, dict(response.headers.items()))
        self._exchanges.note(request_id, seen)
        if _OVERDUE in request.extensions and response.is_success and self.name == "http":
            self._exchanges.acknowledgement = self._exchanges.acknowledgement or seen
        if request.method == "GET":
            self._exchanges.stream_answered.set()
        content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if status >= 300:
            self._router.tap.publish("note", f"{request.method} {request.url} answered HTTP {status}")
        if status < 300 and content_type == "text/event-stream":
            may_resume = request.headers.get("mcp-protocol-version") != MODERN_REVISION
            reader = EventReader(
                lambda data: self._reader.receive(data, request_id, in_event=True),
                may_resume=may_resume,
                given_up=lambda: request_id if self._is_given_up(request_id) else None,
            )
            self._watch(response, reader, request_id)
        elif status < 300 and content_type == "application/json" and request_id and self.name == "http":
            self._watch(response, BodyReader(lambda data: self._reader.receive(data, request_id)), request_id)
        else:
            self._watch(response, None, request_id)
            if not self._is_routine(response, request_id):
                await self._on_refusal(response, request_id, seen)
            elif response.has_redirect_location:
                self._count_redirect(request, request_id)

    def _is_given_up(self, request_id: int | None) -> bool:
        pending = self._router.pending.get(request_id or 0)
        return pending is None or pending.failure is not None

    def _count_redirect(self, request: httpx2.Request, request_id: int | None) -> None:
        request.extensions[_REDIRECTS] = count = request.extensions.get(_REDIRECTS, 0) + 1
        if count > MAX_REDIRECTS and request_id:
            hint = "Check the routes of the server and of any proxy, above all for a closing /."
            self._refuse(request_id, NoAnswerError(f"{self._settings.url} redirects in a circle", hint))

    def _is_routine(self, response: httpx2.Response, request_id: int | None) -> bool:
        request = response.request
        if self._auth and self._auth.challenge_in(response):
            return True  # The request is sent again with a new token, or `_on_oauth_failure` hears why not.
        if response.has_redirect_location:
            return is_followed(response)
        if self.name == "sse":
            return request.method == "POST" and response.is_success
        if response.status_code == 404 and "last-event-id" in request.headers and "mcp-session-id" in request.headers:
            return False  # The route is there, since it gave the events; the session is not.
        # The optional GET stream and the closing DELETE may be refused.
        return request.method != "POST" or (request_id is None and response.is_success)

    async def _on_refusal(self, response: httpx2.Response, request_id: int | None, seen: HttpResponse) -> None:
        try:
            async with asyncio.timeout(_ERROR_BODY_SECONDS):
                body = await response.aread()
        except (httpx2.HTTPError, TimeoutError):
            body = b""
        seen.body = body.decode(errors="replace")
        status, error = response.status_code, _rpc_error_in(body)
        in_session = "mcp-session-id" in response.request.headers
        # Many servers say it with 400. A tool's own parameters may have that word too.
        blames_session = b"session" in body.lower() and not (error and error["error"]["code"] == INVALID_PARAMS)
        if in_session and (status == 404 or (status == 400 and blames_session)):
            hint = "It may have restarted. The call was not repeated; the next one reconnects."
            self._router.lose(ConnectionLostError(f"the server ended the session (HTTP {status})", hint))
        elif error and error.get("id") == request_id and request_id and status not in _NOT_ABOUT_THE_REQUEST:
            self._reader.receive(body, request_id)
            if self.name == "sse":  # The SDK looks for no reply here, and would send nothing more after a refusal.
                response.status_code = 202
        else:
            excerpt = self._router.tap.excerpt(seen.body, 200)
            failure = status_failure(response, excerpt, self._settings)
            if self.name == "sse":  # The SDK's transport sends nothing more after a refusal.
                self._router.lose(failure)
            else:
                self._refuse(request_id, failure)

    def _watch(self, response: httpx2.Response, reader: Reader | None, request_id: int | None) -> None:
        router = self._router

        def answered() -> bool:
            pending = router.pending.get(request_id or 0)
            return request_id is not None and (
                pending.reply is not None if pending else request_id not in router.abandoned
            )

        def fail(failure: NoAnswerError) -> None:
            if self.name == "sse":  # All replies share this one stream.
                router.lose(ConnectionLostError(failure.message, failure.hint))
            elif request_id:
                router.fail(request_id, failure)
            else:
                router.tap.warn(failure.message)

        def on_end() -> None:
            # The SDK would tell only after the next request had been given to this connection.
            if self.name == "sse" and reader and router.last_id:
                fail(NoAnswerError("the server closed the connection", "Its log should say why."))

        response.stream = WatchedStream(response, reader, self._settings.max_message_bytes, fail, answered, on_end)


def request_auth(
    settings: ServerSettings,
    tap: Tap,
    on_failure: Callable[[httpx2.Request, NoAnswerError], None],
    is_wanted: Callable[[httpx2.Request], bool],
) -> "RequestAuth | None":
    """A sign-in to the URL also serves settings that say nothing about credentials."""
    try:
        if settings.oauth is None and (settings.has_own_authorization or not is_signed_in(settings)):
            return None
        from mcp_workbench.client.auth.oauth import OAuthClient, RequestAuth

        return RequestAuth(OAuthClient(settings, tap), on_failure, is_wanted)
    except WorkbenchError as error:
        raise UnreachableError(error.message, error.hint) from None


def is_followed(redirect: httpx2.Response) -> bool:
    """As the SDK decides: within the origin or up to its https:// twin, and only if the method is kept."""
    request = redirect.request
    here, there = request.url, request.url.join(redirect.headers["location"])
    is_upgrade = (here.scheme, there.scheme, here.port) == ("http", "https", None)
    return (
        (there.host, there.port) == (here.host, here.port)
        and (there.scheme == here.scheme or is_upgrade)
        and there.userinfo in (b"", here.userinfo)
        and (redirect.status_code in (307, 308) or request.method == "GET")
    )


def _request_id(message: JsonObject) -> int | None:
    return message.get("id") if "method" in message else None


def _request_id_in(post: httpx2.Request) -> int | None:
    return _request_id(as_object(parse_json(post.content.decode())))


def _rpc_error_in(body: bytes) -> JsonObject | None:
    try:
        message = parse_json(body.decode())
    except ValueError:
        return None
    return message if envelope_fault(message) is None and message.get("error") else None
