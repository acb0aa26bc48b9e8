"""Loads the MCP SDK, which takes half a second, at the moment when that costs least."""

import asyncio
import gc
import logging
import threading

_loaded = threading.Event()


def import_sdk() -> None:
    if _loaded.is_set():
        return
    # The import builds thousands of classes; collecting garbage meanwhile adds over half to its time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import mcp  # noqa: F401

        gc.freeze()
    finally:
        if collecting:
            gc.enable()
    # What the SDK would log is reported, masked, through the tap.
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    _loaded.set()


async def load_sdk() -> None:
    """In a thread, so that a server can start and a screen can draw meanwhile."""
    if not _loaded.is_set():
        await asyncio.to_thread(import_sdk)
