"""The wires over HTTP. They make their own requests, since the SDK's transports send nothing that is wrong."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator

import httpx2

from mcp_workbench.client.handshake import routing_headers
from mcp_workbench.client.message_reader import too_large
from mcp_workbench.client.transport.http import MAX_REDIRECTS, is_followed, request_auth
from mcp_workbench.client.transport.http_bodies import EventReader
from mcp_workbench.client.transport.http_client import new_client
from mcp_workbench.client.transport.http_diagnosis import network_failure
from mcp_workbench.client.transport.process import happens_within
from mcp_workbench.contract.audit.conformance.exchange import Exchange, Headers
from mcp_workbench.contract.audit.conformance.wire import Wire
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.servers.errors import NoAnswerError

EVENTS = "text/event-stream"
SESSION = "mcp-session-id"

_POSTING = {"accept": f"application/json, {EVENTS}", "content-type": "application/json"}
_EVENT_ID = re.compile(rb"^id: (.+)$", re.MULTILINE)
_RETRY = re.compile(rb"^retry: (\d{1,9})$", re.MULTILINE)
_ENDPOINT = re.compile(rb"^event: endpoint\n(?:(?:id|retry): .*\n)*data: (.+)$", re.MULTILINE)
_RESUME_SECONDS = 0.2
_GOODBYE_SECONDS = 2.0


class HttpWire(Wire):
    """Streamable HTTP."""

    is_ordered = False

    async def connect(self) -> None:
        import_to_last("mcp")
        self.session: str | None = None
        self.event_ids: list[tuple[bytes, Exchange]] = []
        self._url = self.settings.url
        self._retry = _RESUME_SECONDS
        self._auth = request_auth(self.settings, self.tap, self._on_oauth_failure, lambda request: True)
        self._client = new_client(self.settings.ca_file, timeout=None)
        self._client.headers.update(self.settings.headers)

    @property
    def has_credentials(self) -> bool:
        return self._auth is not None or self._client.headers.get("authorization", "").lower().startswith("bearer ")

    async def close(self) -> None:
        try:
            if self.session and not self.lost:
                await happens_within(self._begin("DELETE").ended, _GOODBYE_SECONDS)
        finally:
            await super().close()
            await self._client.aclose()

    async def send_raw(self, message: Json) -> Exchange:
        exchange = await self.finish(await super().send_raw(message))
        if isinstance(message, list) and exchange.tasks:  # Its replies may come one by one.
            await asyncio.wait(exchange.tasks, timeout=self.patience)
        return exchange

    async def without_body(self, verb: str, headers: Headers | None = None) -> Exchange:
        """A GET or a DELETE. It returns with the head of a stream, which stays open until it is cancelled."""
        return await self.finish(self._begin(verb, headers))

    def _begin(self, verb: str, headers: Headers | None = None) -> Exchange:
        exchange = Exchange(altered=headers or {})
        self._show_head(exchange, verb)
        self._spawn(exchange, self._exchange(exchange, verb, None, {"accept": EVENTS, **self._addressing({})}))
        return exchange

    def _transmit(self, exchange: Exchange, text: str, message: JsonObject) -> None:
        if exchange.altered:
            self._show_head(exchange, "POST")
        self._spawn(exchange, self._exchange(exchange, "POST", text, _POSTING | self._addressing(message)))

    def _send_cancellation(self, cancelled: Exchange, message: JsonObject) -> None:
        if not self.is_modern:  # There, closing the response says it.
            super()._send_cancellation(cancelled, message)

    def _show_head(self, exchange: Exchange, verb: str) -> None:
        changes = (f"no {name}" if value is None else f"{name}: {value}" for name, value in exchange.altered.items())
        exchange.show("sent", head := f"{verb} with {', '.join(changes)}" if exchange.altered else verb)
        self.tap.publish("note", head)

    def _addressing(self, message: JsonObject) -> dict[str, str]:
        method = message.get("method")
        if method == "initialize":
            return {}
        named = method if isinstance(method, str) else "tools/list"
        headers = routing_headers(self.revision, named, as_object(message.get("params")))
        return headers | ({SESSION: self.session} if self.session else {})

    def _on_oauth_failure(self, request: httpx2.Request, failure: NoAnswerError) -> None:
        self._lose(failure.message)

    async def _exchange(self, exchange: Exchange, verb: str, body: str | None, headers: dict[str, str]) -> None:
        from mcp.client.oauth import OAuthError

        failure = None
        try:
            async with self._response(exchange, verb, body, headers) as response:
                self._take_head(exchange, response, verb)
                await self._read(exchange, response)
            # Before 2026-07-28 a server may close a stream early, and have the client come back for the rest.
            while not (self.is_modern or exchange.ended.is_set()) and (last := self._last_event(exchange)):
                await asyncio.sleep(self._retry)
                resuming = {"accept": EVENTS, "last-event-id": last, **self._addressing({})}
                async with self._response(exchange, "GET", None, resuming) as response:
                    if not response.is_success:
                        break
                    await self._read(exchange, response)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, OAuthError) as error:
            failure = network_failure(error, self.settings.url).message
        except NoAnswerError as error:
            failure = error.message
        self._on_end(exchange, failure)

    def _on_end(self, exchange: Exchange, failure: str | None) -> None:
        exchange.end(failure)
        if exchange.is_routed:
            self._router.fail(exchange.id, NoAnswerError("the response ended"), may_be_running=False)

    def _last_event(self, exchange: Exchange) -> str | None:
        ids = (event_id for event_id, owner in reversed(self.event_ids) if owner is exchange)
        return next(ids, b"").decode("latin-1")

    @contextlib.asynccontextmanager
    async def _response(
        self, exchange: Exchange, verb: str, body: str | None, headers: dict[str, str]
    ) -> AsyncIterator[httpx2.Response]:
        # As bytes, so that a session id is sent back whatever it is made of.
        sendable = {name.encode(): value.encode("latin-1", "replace") for name, value in headers.items()}
        request = self._client.build_request(verb, self._url, content=body, headers=sendable)
        for name, value in exchange.altered.items():
            if value is None:
                request.headers.pop(name, None)
            else:
                request.headers[name] = value
        auth = None if "authorization" in exchange.altered else self._auth
        response = await self._client.send(request, auth=auth, stream=True)
        try:
            for _ in range(MAX_REDIRECTS):
                if not (response.next_request and is_followed(response)):
                    break
                await response.aclose()
                response = await self._client.send(response.next_request, auth=auth, stream=True)
            yield response
        finally:
            await response.aclose()

    def _take_head(self, exchange: Exchange, response: httpx2.Response, verb: str) -> None:
        exchange.status = response.status_code
        exchange.headers = {key.decode().lower(): value.decode("latin-1") for key, value in response.headers.raw}
        exchange.show("received", head := f"HTTP {exchange.status} {exchange.content_type}".strip())
        if not response.is_success:
            self.tap.publish("note", head)
        elif self.session is None and SESSION in exchange.headers and not self.is_modern:
            self.session = exchange.headers[SESSION]
        if verb == "GET" and exchange.content_type == EVENTS:
            exchange.end()

    async def _read(self, exchange: Exchange, response: httpx2.Response) -> None:
        limit = self.settings.max_message_bytes
        if response.headers.get("content-type", "").lower().startswith(EVENTS):
            reader = EventReader(lambda data: self._on_event(exchange, data))
            async for chunk in response.aiter_bytes():
                if not reader.feed(chunk, limit):
                    raise too_large(limit)
                fields, reader.onward = b"".join(reader.onward), []
                self._on_fields(exchange, fields)
            return
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limit:
                raise too_large(limit)
        if body:
            exchange.has_body = True
            self._on_body(exchange, bytes(body))

    def _on_body(self, exchange: Exchange, body: bytes) -> None:
        self._receive(body, exchange)

    def _on_event(self, exchange: Exchange, data: bytes) -> list[int]:
        exchange.has_body = True
        self._receive(data, exchange, in_event=True)
        return []

    def _on_fields(self, exchange: Exchange, fields: bytes) -> None:
        self.event_ids += [(event_id, exchange) for event_id in _EVENT_ID.findall(fields)]
        if retry := _RETRY.search(fields):
            self._retry = max(int(retry[1]) / 1000, _RESUME_SECONDS)


class SseWire(HttpWire):
    """HTTP+SSE, where every reply comes on one stream, as on stdio."""

    is_ordered = True

    async def connect(self) -> None:
        await super().connect()
        self._has_endpoint = asyncio.Event()
        self._stream = self._begin("GET")
        if not await happens_within(self._has_endpoint, self.settings.connect_timeout):
            self._lose("its stream named no endpoint")

    async def send_raw(self, message: Json) -> Exchange:
        exchange = self._send_unrouted(message)
        if exchange.tasks:
            await asyncio.wait(exchange.tasks, timeout=self.patience)
        return exchange

    def _last_event(self, exchange: Exchange) -> str | None:
        return None

    def _on_end(self, exchange: Exchange, failure: str | None) -> None:
        if exchange is self._stream:
            self._lose(failure or f"its stream ended with {exchange.outcome}")
            self._has_endpoint.set()
        elif failure or exchange.is_refused:
            super()._on_end(exchange, failure)

    def _on_body(self, exchange: Exchange, body: bytes) -> None:
        if exchange.is_refused:
            super()._on_body(exchange, body)

    def _on_event(self, exchange: Exchange, data: bytes) -> list[int]:
        self._receive(data, in_event=True)
        return []

    def _on_fields(self, exchange: Exchange, fields: bytes) -> None:
        if not self._has_endpoint.is_set() and (named := _ENDPOINT.search(fields)):
            here = httpx2.URL(self.settings.url)
            there = here.join(named[1].decode(errors="replace").strip())
            if (there.scheme, there.host, there.port) == (here.scheme, here.host, here.port):
                self._url = str(there)
            else:  # The credentials must not go there.
                self._lose("its stream named an endpoint on another host")
            self._has_endpoint.set()
