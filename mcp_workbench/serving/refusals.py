"""The errors that the specification asks for, and that the SDK leaves to each server."""

import json
from collections.abc import Callable
from typing import Any

import anyio
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter
from pydantic import ValidationError

from mcp_workbench.client.catalog import LISTS
from mcp_workbench.serving.batches import members_of

_LIST_METHODS = {listed.method for listed in LISTS.values()}


async def refuse_cursors(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """Middleware. Each of our lists is one page, so no cursor is one that we gave."""
    result = await call_next(ctx)  # A list that is not served has another error.
    if ctx.method in _LIST_METHODS and (ctx.params or {}).get("cursor"):
        raise MCPError(INVALID_PARAMS, "This server gave no such cursor: its lists have one page.")
    return result


async def answer_malformed(read: Any, write: Any, onward: Any, takes_batches: Callable[[], bool]) -> None:
    """Pass what stdio reads on. The SDK answers a faulty request, but nothing that it cannot take for one."""
    async with read, onward:
        async for item in read:
            try:
                if not isinstance(item, ValidationError):
                    await onward.send(item)
                elif takes_batches() and (members := _batch_in(item)):
                    for member in members:
                        await onward.send(member)
                elif error := _error_for(item):
                    await write.send(SessionMessage(JSONRPCError(jsonrpc="2.0", id=None, error=error)))
            except (anyio.ClosedResourceError, anyio.BrokenResourceError):
                return


def _batch_in(failure: ValidationError) -> list[SessionMessage]:
    first = failure.errors()[0]
    members = members_of(first["input"]) if len(first["loc"]) == 1 else []
    try:
        return [SessionMessage(jsonrpc_message_adapter.validate_python(member, by_name=False)) for member in members]
    except ValidationError:
        return []


def _error_for(failure: ValidationError) -> ErrorData | None:
    first = failure.errors()[0]
    if first["type"] == "model_type" and len(first["loc"]) == 1:
        return ErrorData(code=INVALID_REQUEST, message="Invalid request: a message must be one JSON object.")
    if first["type"] != "json_invalid" or not first["input"].strip():
        return None
    try:
        json.loads(first["input"])
    except json.JSONDecodeError:
        return ErrorData(code=PARSE_ERROR, message="Parse error: the line is not JSON.")
    except (ValueError, RecursionError):  # The SDK has answered.
        pass
    return None
