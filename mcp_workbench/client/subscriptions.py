"""Hearing of changes to a server's lists and resources, in either era."""

import asyncio
from collections.abc import Callable

from mcp_workbench.client.call import Call
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.handshake import META
from mcp_workbench.client.router import LISTEN
from mcp_workbench.client.transport.process import happens_within
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object
from mcp_workbench.servers.errors import HttpStatusError, NoAnswerError, RpcError

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30.0
_STREAM_PATIENCE = 2.0


class NotOfferedError(WorkbenchError):
    """The server does not declare a kind of subscription, or has declined one."""


class Subscriptions:
    """The lists and resources of one connection that are being watched for changes."""

    def __init__(
        self, connection: Connection, on_lists: Callable[[], None], on_resource: Callable[[str], None]
    ) -> None:
        """`on_resource` gets a URI, which may lie below the one that was subscribed to."""
        self._connection = connection
        self._on_lists = on_lists
        self._on_resource = on_resource
        self._lists: asyncio.Task[None] | None = None
        self._resources: dict[str, asyncio.Task[None] | None] = {}
        self._on_acknowledged: dict[str, Callable[[JsonObject], None]] = {}
        self._single_lists: dict[str, asyncio.Task[None] | None] = {}
        self.stream_ids: set[str] = set()
        """Of every `subscriptions/listen` that was sent from here."""
        connection.notification_listeners.append(self._notice)

    @property
    def uris(self) -> frozenset[str]:
        return frozenset(self._resources)

    @property
    def offers_resources(self) -> bool:
        return self._declares("resources", "subscribe")

    def watch_lists(self) -> None:
        """Before 2026-07-28, servers tell without being asked."""
        wanted = {f"{name}ListChanged": True for name in ("tools", "prompts", "resources") if self._declares(name)}
        if self._connection.identity.is_modern and wanted and self._lists is None:
            self._lists = asyncio.create_task(self._listen(wanted, self._on_lists, None))

    async def subscribe(self, uri: str, call: Call) -> None:
        """Returns once the server has agreed."""
        if not self.offers_resources:
            hint = "It must declare the capability resources.subscribe. Without that, read the resource again."
            raise NotOfferedError("the server does not offer subscriptions to resources", hint)
        if uri in self._resources:
            return
        self._resources[uri] = None
        self._connection.subscribers[uri] += 1
        try:
            async with call.timed(f"subscribing to {uri}"):
                if not self._connection.identity.is_modern:
                    await self._connection.send("resources/subscribe", {"uri": uri}, call)
                    await self._wait_for_stream()
                    return
                agreed: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
                listening = self._listen({"resourceSubscriptions": [uri]}, lambda: self._on_resource(uri), agreed, call)
                self._resources[uri] = asyncio.create_task(listening)
                if uri not in as_list((await agreed).get("resourceSubscriptions")):
                    raise NotOfferedError(f"the server declined the subscription to {uri}", "Read it again instead.")
        except BaseException:
            self._drop(uri)
            raise

    async def subscribe_to_list(self, name: str, call: Call) -> None:
        """To one of tools, prompts and resources. Returns once the server has agreed, where it has to."""
        if not self._declares(name):
            hint = f"It must declare the capability {name}.listChanged, or clients will not listen."
            raise NotOfferedError(f"the server does not offer to tell when its {name} change", hint)
        if name in self._single_lists:
            return
        self._single_lists[name] = None
        try:
            async with call.timed(f"subscribing to {name}"):
                if not self._connection.identity.is_modern:
                    await self._wait_for_stream()
                    return
                agreed: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
                listening = self._listen({f"{name}ListChanged": True}, self._on_lists, agreed, call)
                self._single_lists[name] = asyncio.create_task(listening)
                if not (await agreed).get(f"{name}ListChanged"):
                    raise NotOfferedError(f"the server declined the subscription to {name}", "List them again instead.")
        except BaseException:
            await self.unsubscribe_from_list(name)
            raise

    async def unsubscribe(self, uri: str, call: Call) -> None:
        if uri in self._resources:
            if task := self._drop(uri):
                await asyncio.wait([task])  # Its cancellation must go out before whatever is sent next.
            elif not self._connection.subscribers[uri]:
                async with call.timed("'resources/unsubscribe'"):
                    await self._connection.send("resources/unsubscribe", {"uri": uri}, call)

    async def unsubscribe_from_list(self, name: str) -> None:
        if task := self._single_lists.pop(name, None):
            task.cancel()
            await asyncio.wait([task])

    def close(self) -> None:
        for task in filter(None, (self._lists, *self._single_lists.values())):
            task.cancel()
        for uri in self.uris:
            self._drop(uri)
        if self._notice in self._connection.notification_listeners:
            self._connection.notification_listeners.remove(self._notice)

    def _drop(self, uri: str) -> asyncio.Task[None] | None:
        self._connection.subscribers[uri] -= uri in self._resources
        if task := self._resources.pop(uri, None):
            task.cancel()
        return task

    async def _wait_for_stream(self) -> None:
        """The SDK opens it in the background after the handshake, and what is sent before that is lost."""
        if self._connection.transport == "http":
            await happens_within(self._connection.http.stream_answered, _STREAM_PATIENCE)

    def _declares(self, capability: str, feature: str = "listChanged") -> bool:
        return bool(as_object(self._connection.identity.capabilities.get(capability)).get(feature))

    async def _listen(
        self,
        wanted: JsonObject,
        on_gap: Callable[[], None],
        agreed: asyncio.Future[JsonObject] | None,
        like: Call | None = None,
    ) -> None:
        """Keep a stream open. Nothing is replayed after a break, so `on_gap` must assume a change.

        The requests get the headers and the `_meta` of `like`.
        """
        connection, loop = self._connection, asyncio.get_running_loop()
        pause, is_first = _FIRST_PAUSE, True

        def acknowledged(honoured: JsonObject) -> None:
            if agreed and not agreed.done():
                agreed.set_result(honoured)
            if not is_first:
                on_gap()

        while connection.lost is None:
            request_id, started = connection.next_id(), loop.time()
            self._on_acknowledged[str(request_id)] = acknowledged
            self.stream_ids.add(str(request_id))
            call = Call(meta=like.meta, http=like.http) if like else Call()
            failure: WorkbenchError = NoAnswerError("the server ended the subscription at once")
            try:
                await connection.send(LISTEN, {"notifications": wanted}, call, None, request_id)
            except (NoAnswerError, RpcError) as error:
                failure = error
            finally:
                self._on_acknowledged.pop(str(request_id), None)
            if agreed and not agreed.done():
                agreed.set_exception(failure)
                return
            if isinstance(failure, RpcError) or (isinstance(failure, HttpStatusError) and not failure.may_pass):
                connection.tap.warn(f"changes are not followed: '{LISTEN}' gave {failure.message}")
                return
            pause = _FIRST_PAUSE if loop.time() - started > _LONGEST_PAUSE else pause
            await asyncio.sleep(pause)
            pause, is_first = min(pause * 2, _LONGEST_PAUSE), False

    def _notice(self, method: str, params: JsonObject) -> None:
        if method == "notifications/subscriptions/acknowledged":
            request_id = str(as_object(params.get("_meta")).get(f"{META}subscriptionId"))
            if acknowledged := self._on_acknowledged.pop(request_id, None):
                acknowledged(as_object(params.get("notifications")))
        elif method.endswith("/list_changed"):
            self._on_lists()
        elif method == "notifications/resources/updated" and self._resources and isinstance(params.get("uri"), str):
            self._on_resource(params["uri"])
