"""Carrying a stdio client's messages to a server over HTTP. Their content is kept; the ids are our own."""

import asyncio
import contextlib
from collections.abc import Callable
from itertools import count
from urllib.parse import urlsplit

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.connection import NOT_THIS_TRANSPORT
from mcp_workbench.client.handshake import META, routing_headers
from mcp_workbench.client.protocol.error_codes import INTERNAL_ERROR
from mcp_workbench.client.requests import parameter_headers
from mcp_workbench.client.router import PROBE
from mcp_workbench.client.session import Session
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.format.server_keys import MODERN_REVISION
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, to_json
from mcp_workbench.recording.traffic import LISTEN, NO_ANSWER
from mcp_workbench.recording.upstream import LAST_ANSWERS_SECONDS, messages_in
from mcp_workbench.servers.errors import ConnectionLostError, HttpStatusError, NoAnswerError, RpcError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

_SUBSCRIPTION = f"{META}subscriptionId"


class HttpUpstream:
    """The `Upstream` for a server that is reached over HTTP."""

    def __init__(
        self, settings: ServerSettings, tap: Tap, to_client: Callable[[bytes], None], catalog: Catalog
    ) -> None:
        self._settings, self._tap, self._to_client, self._catalog = settings, tap, to_client, catalog
        self._transport = settings.transport or ("sse" if urlsplit(settings.url).path.endswith("/sse") else "http")
        self._session: Session | None = None
        self._opening = asyncio.Lock()
        self._protocol = ""
        self._inbox: asyncio.Queue[JsonObject | None] = asyncio.Queue()
        self._requests: dict[str, tuple[str, asyncio.Task[None]]] = {}
        self._client_ids: dict[str, Json] = {}
        self._questions: dict[str, asyncio.Future[JsonObject]] = {}
        self._question_ids = count(1)
        self._has_answered = False
        self._failure: WorkbenchError | None = None

    def send(self, line: bytes) -> None:
        for message in messages_in(line):
            self._inbox.put_nowait(message)

    def end_input(self) -> None:
        self._inbox.put_nowait(None)

    async def run(self) -> None:
        try:
            while (message := await self._inbox.get()) is not None:
                await self._take(message)
            if unanswered := [task for method, task in self._requests.values() if method != LISTEN]:
                await asyncio.wait(unanswered, timeout=LAST_ANSWERS_SECONDS)
            if self._failure and (not self._has_answered or (self._session and self._session.router.lost)):
                raise UnreachableError(self._failure.message, self._failure.hint)
        finally:
            for _, task in list(self._requests.values()):
                task.cancel()
            if self._session:
                await self._session.close()

    async def _take(self, message: JsonObject) -> None:
        key, method, params = str(message.get("id")), message.get("method"), as_object(message.get("params"))
        if not isinstance(method, str):
            if (question := self._questions.get(key)) and not question.done():
                question.set_result(message)
        elif message.get("id") is not None:
            self._requests[key] = method, asyncio.create_task(self._relay(message["id"], method, params))
        elif method == "notifications/cancelled":
            # The session tells the server, in the way of its era.
            if request := self._requests.pop(str(params.get("requestId")), None):
                request[1].cancel()
        else:
            # A client that pipes its messages in does not wait for the handshake, which names the session.
            if opening := [task for name, task in self._requests.values() if name == "initialize"]:
                await asyncio.wait(opening)
            if self._session and not self._session.router.lost:
                self._session.router.notify(method, params or None, self._headers(method, params))

    async def _relay(self, client_id: Json, method: str, params: JsonObject) -> None:
        try:
            reply = {"result": await self._request(client_id, method, params)}
            self._has_answered = True
        except RpcError as refusal:
            reply = {"error": refusal.error}
        except WorkbenchError as error:
            self._failure = error
            text = self._tap.masker.text(" ".join(filter(None, (f"{error.message}.", error.hint))))
            reply = {"error": {"code": INTERNAL_ERROR, "message": text, "data": NO_ANSWER}}
            if method != PROBE:  # An older server is expected to refuse that.
                self._tap.warn(error.message)
        self._requests.pop(str(client_id), None)
        self._write({"id": client_id, **reply})

    async def _request(self, client_id: Json, method: str, params: JsonObject) -> JsonObject:
        try:
            session = await self._open()
            request_id = session.router.next_id()
            if method == LISTEN:
                self._client_ids[str(request_id)] = client_id
            result = await session.router.request(method, params, self._headers(method, params), request_id)
        except HttpStatusError as refusal:
            may_be_older = not self._settings.transport and self._transport == "http" and not self._has_answered
            if not (may_be_older and method == "initialize" and refusal.status in NOT_THIS_TRANSPORT):
                raise
            return await self._over_sse(client_id, params, refusal)
        if method == "initialize":
            self._protocol = str(result.get("protocolVersion", ""))
        session.router.on_lost = lambda: self._lose(session.router.lost)
        return self._with_client_ids(result)

    async def _over_sse(self, client_id: Json, params: JsonObject, refusal: HttpStatusError) -> JsonObject:
        if self._session:
            await self._session.close(politely=False)
        self._transport = "sse"
        try:
            return await self._request(client_id, "initialize", params)
        except NoAnswerError as other:
            raise (other if isinstance(other, HttpStatusError) and other.status in (401, 403) else refusal) from None

    async def _open(self) -> Session:
        async with self._opening:
            if self._session is None or (self._session.router.lost and not self._has_answered):
                if self._session:
                    await self._session.close(politely=False)
                self._session = Session(self._settings, self._transport, self._tap, self._ask, self._notify)
                await self._session.open(lambda: None)
            return self._session

    def _lose(self, failure: NoAnswerError | None) -> None:
        """We leave, as a stdio server would, so that the client starts afresh."""
        self._failure = failure or ConnectionLostError("the server closed the connection")
        self.end_input()

    def _headers(self, method: str, params: JsonObject) -> dict[str, str]:
        protocol = as_object(params.get("_meta")).get(f"{META}protocolVersion", self._protocol)
        if method == "initialize" or not protocol:
            return {}
        headers = routing_headers(str(protocol), method, params)
        if protocol == MODERN_REVISION and method == "tools/call":
            tool = dict(self._catalog.named("tools")).get(str(params.get("name")))
            headers |= parameter_headers(tool, params) if tool else {}
        return headers

    async def _ask(self, method: str, params: JsonObject) -> JsonObject:
        number = next(self._question_ids)
        self._questions[str(number)] = answer = asyncio.get_running_loop().create_future()
        self._write({"id": number, "method": method, "params": params})
        try:
            reply = await answer
        except asyncio.CancelledError:
            self._write({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        finally:
            del self._questions[str(number)]
        if "error" in reply:
            raise RpcError({"code": INTERNAL_ERROR, "message": "", **as_object(reply["error"])})
        return as_object(reply.get("result"))

    def _notify(self, method: str, params: JsonObject) -> None:
        if method != "notifications/cancelled":  # It names the server's id; `_ask` tells the client ours.
            self._write({"method": method, **({"params": self._with_client_ids(params)} if params else {})})

    def _with_client_ids(self, content: JsonObject) -> JsonObject:
        meta = as_object(content.get("_meta"))
        with contextlib.suppress(KeyError):
            return {**content, "_meta": {**meta, _SUBSCRIPTION: self._client_ids[str(meta[_SUBSCRIPTION])]}}
        return content

    def _write(self, message: JsonObject) -> None:
        self._to_client(to_json({"jsonrpc": "2.0", **message}, compact=True).encode() + b"\n")
