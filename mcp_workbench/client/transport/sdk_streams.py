"""Between the router and the message streams of the SDK's HTTP transports."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
import mcp_types
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from mcp_workbench.client.router import Router
from mcp_workbench.client.transport.http_diagnosis import network_failure
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError

_GOODBYE_SECONDS = 2.0
_SURROGATE = re.compile("[\ud800-\udfff]")


class SdkStreams:
    """The two streams of an SDK transport: messages go into one, and the other tells when it has given a request up.

    What the server sends never comes this way, since the router has had it from the HTTP response itself.
    """

    def __init__(self, router: Router, url: str) -> None:
        self._router = router
        self._url = url
        self._write: Any = None
        self._sending: set[asyncio.Task[None]] = set()

    async def run(
        self, opening: AbstractAsyncContextManager[tuple[Any, Any]], while_open: Callable[[], Awaitable[None]]
    ) -> None:
        with anyio.CancelScope() as scope:
            limit = asyncio.create_task(self._limit_ending(scope))
            try:
                async with opening as (read, self._write), anyio.create_task_group() as tasks:
                    tasks.start_soon(self._read, read)
                    await while_open()
                    await asyncio.gather(*self._sending, return_exceptions=True)
                    tasks.cancel_scope.cancel()
            finally:
                for task in (limit, *self._sending):
                    task.cancel()

    async def _limit_ending(self, scope: anyio.CancelScope) -> None:
        """The transport may be stuck in opening, or in saying goodbye."""
        await self._router.ended.wait()
        scope.deadline = anyio.current_time() + (_GOODBYE_SECONDS if self._write else 0)

    def send(self, message: JsonObject, headers: dict[str, str] | None) -> None:
        """The SDK takes a message only when the server has acknowledged the last notification or answer."""
        item = SessionMessage(_as_model(message), ClientMessageMetadata(headers=headers) if headers else None)
        task = asyncio.create_task(self._hand_over(item))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)
        if "method" in message and (pending := self._router.pending.get(message.get("id", 0))):
            pending.settled.add_done_callback(lambda _: task.cancel())  # What was given up must not be sent late.

    async def _hand_over(self, item: SessionMessage) -> None:
        try:
            await self._write.send(item)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            if isinstance(item.message, mcp_types.JSONRPCRequest):
                self._give_up(item.message.id, _without_reply("Connection closed"))

    async def _read(self, read: Any) -> None:
        with contextlib.suppress(anyio.ClosedResourceError):
            async for item in read:
                message = item.message if isinstance(item, SessionMessage) else None
                if isinstance(message, mcp_types.JSONRPCResponse | mcp_types.JSONRPCError):
                    pending = self._router.pending.get(message.id) if isinstance(message.id, int) else None
                    if pending and not pending.settled.done():
                        self._give_up(message.id, self._failure(item))
        self._router.lose(ConnectionLostError("the server closed the connection", "Its log should say why."))

    def _give_up(self, request_id: Any, failure: NoAnswerError) -> None:
        self._router.fail(request_id, failure, may_be_running=False)

    def _failure(self, item: SessionMessage) -> NoAnswerError:
        """The SDK tells of its own failures as JSON-RPC errors, which must not pass for the server's."""
        if (cause := getattr(item.metadata, "cause", None)) is not None:
            return network_failure(cause, self._url)
        if isinstance(item.message, mcp_types.JSONRPCError) and item.message.error.code != mcp_types.PARSE_ERROR:
            return _without_reply(item.message.error.message)
        return _without_reply("it held another message")


def _without_reply(reason: str) -> NoAnswerError:
    return ConnectionLostError(f"the server's response ended without a reply ({reason})", "Its log should say why.")


def _as_model(message: JsonObject) -> mcp_types.JSONRPCMessage:
    if "method" in message:
        return (mcp_types.JSONRPCRequest if "id" in message else mcp_types.JSONRPCNotification)(**message)
    # An answer may repeat the server's text, and half a surrogate pair in that would end the SDK's transport.
    message = json.loads(_SURROGATE.sub("\ufffd", json.dumps(message, ensure_ascii=False)))
    return (mcp_types.JSONRPCResponse if "result" in message else mcp_types.JSONRPCError)(**message)
