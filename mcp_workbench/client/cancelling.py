"""Cancelling a call in flight."""

import asyncio
from collections.abc import Coroutine

from mcp_workbench.client.call import Call
from mcp_workbench.core.jsonvalue import JsonObject


async def unless_cancelled(
    asking: Coroutine[object, object, JsonObject], after: float | str, call: Call
) -> JsonObject | None:
    """The result if it came first. `after` is seconds, or else stands for the first report of progress."""
    task = asyncio.create_task(asking)
    if isinstance(after, str):
        report = call.on_progress

        def cancel(progress: JsonObject) -> None:
            call.on_progress = report
            if report:
                report(progress)
            task.cancel()

        call.on_progress = cancel
    try:
        await asyncio.wait([task], timeout=None if isinstance(after, str) else after)
    finally:
        if not task.cancelling():
            task.cancel()
        await asyncio.wait([task])
    return None if task.cancelled() else task.result()
