"""Telling the demo's subscribers that a resource has changed, in both eras of the protocol."""

import contextlib
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import EmptyResult, SubscribeRequestParams, UnsubscribeRequestParams

INDEX = "notes://index"

_MAX_SUBSCRIPTIONS = 1000


class Updates:
    """The subscribers of the demo's resources. The SDK keeps those of 2026-07-28; earlier ones are kept here."""

    def __init__(self, server: MCPServer[Any]) -> None:
        self._sessions: dict[tuple[str, int], Any] = {}
        """By URI and client."""
        handlers = server._lowlevel_server  # MCPServer has no way of its own to take these two.
        handlers.add_request_handler("resources/subscribe", SubscribeRequestParams, self._subscribe)
        handlers.add_request_handler("resources/unsubscribe", UnsubscribeRequestParams, self._unsubscribe)

    async def notes_changed(self, context: Context[Any, Any], *note_ids: int) -> None:
        for uri in (INDEX, *(f"notes://note/{note_id}" for note_id in note_ids)):
            await context.notify_resource_updated(uri)
            for session in [session for (subscribed, _), session in self._sessions.items() if subscribed == uri]:
                with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await session.send_resource_updated(uri)

    async def _subscribe(self, context: Any, params: SubscribeRequestParams) -> EmptyResult:
        self._sessions[_key(context, params.uri)] = context.session
        if len(self._sessions) > _MAX_SUBSCRIPTIONS:  # Clients leave without a word.
            del self._sessions[next(iter(self._sessions))]
        return EmptyResult()

    async def _unsubscribe(self, context: Any, params: UnsubscribeRequestParams) -> EmptyResult:
        self._sessions.pop(_key(context, params.uri), None)
        return EmptyResult()


def _key(context: Any, uri: object) -> tuple[str, int]:
    """Each request has a session object of its own; a client's `initialize` parameters are one object throughout."""
    return str(uri), id(context.session.client_params)
