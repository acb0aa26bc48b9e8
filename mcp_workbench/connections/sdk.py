"""Loads the MCP SDK, which takes half a second, at the moment when that costs least."""

import asyncio
import logging
import threading

from mcp_workbench.core.collector import building_to_last

_loaded = threading.Event()


def import_sdk() -> None:
    if _loaded.is_set():
        return
    # The import builds thousands of classes; collecting garbage meanwhile adds over half to its time.
    with building_to_last():
        import mcp  # noqa: F401
    # What the SDK would log is reported, masked, through the tap.
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    _loaded.set()


async def load_sdk() -> None:
    """In a thread, so that a server can start and a screen can draw meanwhile."""
    if not _loaded.is_set():
        await asyncio.to_thread(import_sdk)
