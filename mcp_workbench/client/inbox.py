"""Keeping the notifications that someone has subscribed to, until they are asked for."""

import asyncio
import contextlib
from collections import deque
from typing import NamedTuple

from mcp_workbench.client.call import MAX_NOTIFICATIONS, Call
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.handshake import META
from mcp_workbench.client.subscriptions import Subscriptions
from mcp_workbench.client.tap import Frame
from mcp_workbench.collection.topics import CHANGING_LISTS, UPDATED, covers, is_method
from mcp_workbench.core.jsonvalue import JsonObject, as_object
from mcp_workbench.servers.errors import NoAnswerError, RpcError

_SUBSCRIPTION = f"{META}subscriptionId"
_GOODBYE_SECONDS = 2.0
_LOSS_CHECK_SECONDS = 0.1


class Notice(NamedTuple):
    """One notification, without the `_meta` entry that only says which stream it came on."""

    method: str
    params: JsonObject

    @property
    def topic(self) -> str:
        if self.method == UPDATED and isinstance(self.params.get("uri"), str):
            return str(self.params["uri"])
        name = self.method.removeprefix("notifications/").removesuffix("/list_changed")
        return name if name in CHANGING_LISTS else self.method

    def is_about(self, topic: str) -> bool:
        return topic == self.method or covers(topic, self.topic)


class Inbox:
    """The subscriptions of one run on one connection, and the notifications that no step has taken yet.

    A topic is a resource's URI, one of `CHANGING_LISTS`, or a notification's method.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.topics: set[str] = set()
        self.has_subscribed = False
        self._notices: deque[Notice] = deque(maxlen=MAX_NOTIFICATIONS)
        self._arrival = asyncio.Event()
        self._subscriptions = Subscriptions(connection, lambda: None, lambda uri: None)
        connection.tap.listeners.append(self._on_frame)

    @property
    def waiting(self) -> list[Notice]:
        return list(self._notices)

    async def subscribe(self, topic: str, call: Call) -> None:
        """What came about the topic before does not count."""
        self._forget(topic)
        was_new = topic not in self.topics
        self.topics.add(topic)
        try:
            if topic in CHANGING_LISTS:
                await self._subscriptions.subscribe_to_list(topic, call)
            elif not is_method(topic):
                await self._subscriptions.subscribe(topic, call)
        except BaseException:
            if was_new:
                self.topics.discard(topic)
            raise
        self.has_subscribed = True

    async def unsubscribe(self, topic: str, call: Call) -> None:
        """Whatever comes about the topic afterwards is still kept, since it should not have come."""
        self.topics.discard(topic)
        if topic in CHANGING_LISTS:
            await self._subscriptions.unsubscribe_from_list(topic)
        else:
            await self._subscriptions.unsubscribe(topic, call)
        self._forget(topic)

    async def first(self, topic: str, seconds: float) -> Notice | None:
        """The oldest notification about the topic, waiting that long for one. It stays until it is taken."""
        loop = asyncio.get_running_loop()
        until = loop.time() + seconds
        while True:
            if notice := next((item for item in self._notices if item.is_about(topic)), None):
                return notice
            if self.connection.lost:
                raise self.connection.lost
            if loop.time() >= until:
                return None
            self._arrival.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(min(until, loop.time() + _LOSS_CHECK_SECONDS)):
                    await self._arrival.wait()

    def take(self, notice: Notice) -> None:
        self._notices.remove(notice)

    async def keep_only(self, topics: frozenset[str]) -> None:
        """End the other subscriptions, and forget all that has come."""
        for topic in self.topics - topics:
            with contextlib.suppress(NoAnswerError, RpcError):
                await self.unsubscribe(topic, Call(_GOODBYE_SECONDS))
        self._notices.clear()
        self.has_subscribed = bool(self.topics)

    def close(self) -> None:
        self._subscriptions.close()
        self.connection.tap.listeners.remove(self._on_frame)

    def _forget(self, topic: str) -> None:
        self._notices = deque((item for item in self._notices if not item.is_about(topic)), MAX_NOTIFICATIONS)

    def _on_frame(self, frame: Frame) -> None:
        message = frame.message
        if frame.kind != "received" or not message or "id" in message or not isinstance(message.get("method"), str):
            return
        method, params = message["method"], dict(as_object(message.get("params")))
        if not (method == UPDATED or method.endswith("/list_changed") or method in self.topics):
            return
        meta = dict(as_object(params.pop("_meta", None)))
        stream = meta.pop(_SUBSCRIPTION, None)
        if stream is None or str(stream) in self._subscriptions.stream_ids:  # Others may listen on this connection.
            self._notices.append(Notice(method, params | ({"_meta": meta} if meta else {})))
            self._arrival.set()
