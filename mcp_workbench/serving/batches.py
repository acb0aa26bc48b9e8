"""Batches, which a server must accept in 2025-03-26 and the SDK does not. Each member is served as if it came alone."""

import json

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_workbench.core.jsonvalue import JsonObject

BATCHING_REVISION = "2025-03-26"

_EVENTS = b"text/event-stream"


def members_of(value: object) -> list[JsonObject]:
    """Empty unless the value is a batch."""
    return value if isinstance(value, list) and all(isinstance(member, dict) for member in value) else []


class BatchSplitter:
    """ASGI middleware that answers a batch with one event stream, which holds the replies in turn."""

    def __init__(self, app: ASGIApp, max_body_bytes: int) -> None:
        self._app = app
        self._max_body_bytes = max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] == "http" and scope["method"] == "POST" else Headers()
        # That revision has no header to name it.
        if (
            "mcp-session-id" not in headers
            or headers.get("mcp-protocol-version", BATCHING_REVISION) != BATCHING_REVISION
        ):
            await self._app(scope, receive, send)
            return
        body, has_more = bytearray(), True
        while has_more and len(body) <= self._max_body_bytes:
            if (message := await receive())["type"] != "http.request":
                return
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
        try:
            members = members_of(json.loads(body)) if len(body) <= self._max_body_bytes else []
        except (ValueError, RecursionError):
            members = []
        if not members:
            await self._app(scope, _replaying(bytes(body), receive, has_more), send)
            return
        joined = _JoinedResponse(send)
        for member in members:
            await self._app(scope, _replaying(json.dumps(member).encode(), receive), joined.take)
            if joined.is_refused:
                return
        await joined.end()


def _replaying(body: bytes, receive: Receive, has_more: bool = False) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": has_more}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class _JoinedResponse:
    """The members' responses as one. A refusal that comes before any reply stands for the whole batch."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._has_begun = self._is_stream = self.is_refused = False

    async def take(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._is_stream = dict(message["headers"]).get(b"content-type", b"").startswith(_EVENTS)
            self.is_refused = message["status"] >= 400 and not self._has_begun
            if self.is_refused or (self._is_stream and not self._has_begun):
                self._has_begun = True
                await self._send(message)
        elif self.is_refused:
            await self._send(message)
        elif self._has_begun and (body := message.get("body")):
            await self._send(
                {**message, "body": body if self._is_stream else b"data: %s\n\n" % body, "more_body": True}
            )

    async def end(self) -> None:
        if not self._has_begun:
            await self._send({"type": "http.response.start", "status": 202, "headers": []})
        await self._send({"type": "http.response.body", "body": b""})
