"""A way to a server on which anything can be sent, which a `Connection` would refuse or repair.

What comes back still passes the client's reader and router, so every rule of theirs applies to it.
"""

import asyncio
import codecs
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from mcp_workbench.client.handshake import CLIENT_INFO, META
from mcp_workbench.client.message_reader import MessageReader, too_large
from mcp_workbench.client.protocol.error_codes import METHOD_NOT_FOUND
from mcp_workbench.client.protocol.revisions import revision_named
from mcp_workbench.client.router import CANCELLED, PROBE, Router
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.process import ChildProcess, describe_exit, happens_within
from mcp_workbench.client.transport.stdio import LineSplitter
from mcp_workbench.collection.format.server_keys import MODERN_REVISION
from mcp_workbench.contract.audit.conformance.exchange import Exchange, Headers
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, parse_json, to_json
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError, RpcError
from mcp_workbench.servers.settings import ServerSettings

_MAX_CALLS = 1000
_EXIT_GRACE = 1.0


class NotChecked(Exception):
    """A check cannot judge this server. The argument says why."""


class Wire(ABC):
    """One session of a client that declares no capabilities."""

    is_ordered = True
    """Whether all messages come on one stream."""

    def __init__(self, settings: ServerSettings, tap: Tap, revision: str, patience: float) -> None:
        self.settings, self.tap, self.revision, self.patience = settings, tap, revision, patience
        self.is_modern = revision == MODERN_REVISION
        self.calls = Exchange()
        """The server's own requests and notifications, whatever they belong to."""
        self.opening = Exchange()
        self.initialized = Exchange()
        self._router = Router(tap, self._send, self._answer, lambda method, params: None)
        self._reader = MessageReader(self._router)
        self._exchanges: dict[str, Exchange] = {}
        """By the id as JSON."""
        self._unrouted: Exchange | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._router.checks.conduct.is_ordered = self.is_ordered
        if self.is_modern:  # It needs no opening to be in force.
            self._router.checks.revision = revision_named(revision)

    @abstractmethod
    async def connect(self) -> None: ...

    @abstractmethod
    def _transmit(self, exchange: Exchange, text: str, message: JsonObject) -> None: ...

    @property
    def lost(self) -> NoAnswerError | None:
        return self._router.lost

    async def close(self) -> None:
        self._lose("the connection was closed")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, self._router.stop_answering(), return_exceptions=True)

    async def open(self) -> bool:
        """The whole opening. If it fails, `opening` shows how."""
        if self.is_modern:
            self.opening = await self.ask(PROBE, patience=self.settings.connect_timeout)
        elif (await self.initialize(self.revision)).succeeded:
            await self.confirm()
        return self.opening.succeeded

    async def initialize(self, revision: str) -> Exchange:
        params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": CLIENT_INFO, "_meta": {}}
        self.opening = await self.ask("initialize", params, patience=self.settings.connect_timeout)
        return self.opening

    async def confirm(self) -> None:
        self.initialized = await self.notify("notifications/initialized")

    def meta(self, **more: Json) -> JsonObject:
        """What the revision wants in each request's `_meta`. The names in `more` get the protocol's prefix."""
        fields = {"protocolVersion": self.revision, "clientCapabilities": {}, "clientInfo": CLIENT_INFO} | more
        return {f"{META}{name}": value for name, value in fields.items() if self.is_modern and value is not None}

    def request(self, request_id: Json, method: str) -> JsonObject:
        """A sound request, to be sent with `send_raw`."""
        params = {"params": {"_meta": self.meta()}} if self.is_modern else {}
        return {"jsonrpc": "2.0", "id": request_id, "method": method, **params}

    def start(self, method: str, params: JsonObject | None = None, headers: Headers | None = None) -> Exchange:
        """Send a request. A `_meta` among the params replaces the usual one."""
        exchange = Exchange(self._router.next_id(), is_routed=True, altered=headers or {})
        self._exchanges[to_json(exchange.id)] = exchange
        params = dict(params or {})
        params.setdefault("_meta", self.meta() | ({"progressToken": exchange.id} if method == "tools/call" else {}))
        self._spawn(exchange, self._route(exchange, method, params))
        return exchange

    async def ask(
        self,
        method: str,
        params: JsonObject | None = None,
        headers: Headers | None = None,
        patience: float | None = None,
    ) -> Exchange:
        return await self.finish(self.start(method, params, headers), patience)

    async def finish(self, exchange: Exchange, patience: float | None = None) -> Exchange:
        """Wait for the reply, and cancel the request if none comes."""
        patience, started = patience or self.patience, time.perf_counter()
        if not await happens_within(exchange.ended, patience):
            exchange.end(f"waited {format_duration(patience)}")
            await self.cancel(exchange)
        exchange.seconds = time.perf_counter() - started
        if exchange.status == 429:
            raise NotChecked("the server limits the rate of requests")
        return exchange

    async def cancel(self, exchange: Exchange) -> None:
        """In the way of the revision and the transport."""
        for task in exchange.tasks:
            task.cancel()
        await asyncio.gather(*exchange.tasks, return_exceptions=True)

    async def notify(self, method: str, params: JsonObject | None = None) -> Exchange:
        return await self.send_raw({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})})

    async def send_raw(self, message: Json) -> Exchange:
        """Send text as it is, or a value as JSON. Over HTTP it returns with the response, otherwise at once."""
        return self._send_unrouted(message)

    def _send_unrouted(self, message: Json) -> Exchange:
        self._unrouted = exchange = Exchange(as_object(message).get("id"))
        for member in message if isinstance(message, list) else [message]:
            if (request_id := as_object(member).get("id")) is not None:
                self._exchanges[to_json(request_id)] = exchange
        self._write(exchange, message)
        return exchange

    def _write(self, exchange: Exchange, message: Json) -> None:
        text = message if isinstance(message, str) else to_json(message, compact=True)
        self.tap.publish("sent", text, as_object(message) or None, as_object(message).get("method"))
        if self.lost:
            exchange.end(self.lost.message)
        else:
            self._transmit(exchange, text, as_object(message))
        exchange.show("sent", text, as_object(message) or None)

    def _spawn(self, exchange: Exchange, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        exchange.tasks.append(task)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _route(self, exchange: Exchange, method: str, params: JsonObject) -> None:
        try:
            with contextlib.suppress(RpcError):
                await self._router.request(method, params, request_id=exchange.id)
        except NoAnswerError as error:
            exchange.end(error.message)
        exchange.end()

    def _send(self, message: JsonObject, headers: dict[str, str] | None) -> None:
        """What the router sends: a request of ours, its cancellation, or an answer to the server."""
        if "method" not in message:
            self._write(Exchange(), message)
        elif message["method"] == CANCELLED:
            self._send_cancellation(self._exchanges[to_json(message["params"]["requestId"])], message)
        else:
            self._write(self._exchanges[to_json(message["id"])], message)

    def _send_cancellation(self, cancelled: Exchange, message: JsonObject) -> None:
        if not self.lost:
            cancelled.frames += self._send_unrouted(message).frames

    async def _answer(self, method: str, params: JsonObject) -> JsonObject:
        if method != "ping":
            raise RpcError({"code": METHOD_NOT_FOUND, "message": f"The client has no answer to {method}"})
        return {}

    def _receive(self, data: bytes, origin: Exchange | None = None, *, in_event: bool = False) -> None:
        """`origin` is the exchange whose HTTP response held the data."""
        text = data.decode(errors="replace")
        try:
            parsed = parse_json(text)
        except ValueError:
            parsed = None
        members = parsed if isinstance(parsed, list) else [parsed]
        messages = [item for item in members if as_object(item).keys() & {"jsonrpc", "method"} or _is_reply(item)]
        owner = origin or (self._owner(messages[0]) if messages else None)
        if owner:
            owner.show("received", text, as_object(parsed) or None)
        for message in messages:
            if owner:
                owner.take(message)
            if "method" in message and len(self.calls.notifications) < _MAX_CALLS:
                self.calls.notifications.append(message)
        has_call = any("method" in message for message in messages)
        is_own_reply = owner and owner.is_routed and any(message.get("id") == owner.id for message in messages)
        # The router would take the reply to something that it never sent, or the body of a refusal, for a fault.
        if owner and not has_call and (not owner.is_routed or (owner.is_refused and not is_own_reply)):
            self.tap.publish("received", text, as_object(parsed) or None)
        else:
            self._reader.receive(data, origin.id if origin and origin.is_routed else None, in_event)

    def _owner(self, message: JsonObject) -> Exchange | None:
        """On a channel that all exchanges share."""
        if "method" in message:
            params = as_object(message.get("params"))
            about = params.get("progressToken", as_object(params.get("_meta")).get(f"{META}subscriptionId"))
            return self._exchanges.get(to_json(about))
        reply_id = message.get("id")
        if exchange := self._exchanges.get(to_json(reply_id)):
            return exchange
        if isinstance(reply_id, str) and (exchange := self._exchanges.get(reply_id)):  # A number came back as text.
            return exchange
        return self._unrouted

    def _lose(self, why: str) -> None:
        self._router.lose(ConnectionLostError(why))
        for exchange in self._exchanges.values():
            exchange.end(why)


def _is_reply(value: Json) -> bool:
    return isinstance(value, dict) and "id" in value and ("result" in value or "error" in value)


class StdioWire(Wire):
    """A process of its own."""

    async def connect(self) -> None:
        self._lines = {1: LineSplitter(), 2: LineSplitter()}
        self._held: list[bytes] | None = None
        self._process = ChildProcess(self._on_output)
        await self._process.start(self.settings.argv, self.settings.cwd or Path.cwd(), self.settings.env)
        self._spawn(Exchange(), self._report_exit())

    async def close(self) -> None:
        await super().close()
        await self._process.stop(_EXIT_GRACE)

    async def outlives_input(self, seconds: float) -> bool:
        """End the process, and tell whether it was still running that long after its input closed."""
        await self._process.stop(seconds)
        return self._process.outlived_input

    async def send_in_pieces(self, messages: list[JsonObject], pause: float) -> list[Exchange]:
        """All but the last few bytes in one write, and those after a pause."""
        self._held = []
        exchanges = [self._send_unrouted(message) for message in messages]
        data, self._held = b"".join(self._held), None
        self._process.write(data[:-5])
        await asyncio.sleep(pause)
        self._process.write(data[-5:])
        return exchanges

    def _transmit(self, exchange: Exchange, text: str, message: JsonObject) -> None:
        (self._process.write if self._held is None else self._held.append)(text.encode() + b"\n")

    def _on_output(self, descriptor: int, data: bytes) -> None:
        lines = self._lines[descriptor]
        for line in filter(None, map(bytes.strip, lines.feed(data))):
            if descriptor == 2:
                self.tap.stderr(line.decode(errors="replace"))
            elif not self.lost:
                self._receive(line.removeprefix(codecs.BOM_UTF8))
        if lines.pending_size > self.settings.max_message_bytes:
            lines.flush()
            if descriptor == 1:
                self._lose(too_large(self.settings.max_message_bytes).message)

    async def _report_exit(self) -> None:
        await self._process.exited.wait()
        await self._process.last_output()
        self._lose(f"the server {describe_exit(self._process.exit_code)}")
