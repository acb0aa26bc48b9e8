"""Loads the MCP SDK, which takes most of a second: no more of it than is needed, and when that costs least."""

import asyncio
import contextlib
import importlib.machinery
import importlib.util
import logging
import sys
import threading

from mcp_workbench.core.collector import building_to_last, is_our_process

_one_at_a_time = threading.RLock()
_has_dispatcher = threading.Event()
_has_everything = threading.Event()

# What the SDK would log is reported, masked, through the tap.
logging.getLogger("mcp").addHandler(logging.NullHandler())


def import_sdk() -> None:
    if _has_everything.is_set():
        return
    # The import builds thousands of classes; collecting garbage meanwhile adds over half to its time.
    with _one_at_a_time, building_to_last():
        importlib.import_module("mcp")
    _has_dispatcher.set()
    _has_everything.set()


def import_dispatcher() -> None:
    """All that stdio needs, which is a third of the whole. In another's process, packages are imported as usual."""
    with _one_at_a_time:
        if is_our_process() and "mcp" not in sys.modules and not _has_dispatcher.is_set():
            with contextlib.suppress(ImportError), building_to_last():
                _import_without_parent("mcp", "mcp.shared")
                importlib.import_module("mcp.shared.jsonrpc_dispatcher")
                _has_dispatcher.set()
        if not _has_dispatcher.is_set():
            import_sdk()


def _import_without_parent(parent: str, name: str) -> None:
    """`mcp/__init__.py` imports the client, the server and every revision's models. It runs when `mcp` is imported."""
    outer = importlib.util.find_spec(parent)
    spec = outer and importlib.machinery.PathFinder.find_spec(name, outer.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(name)
    spec.loader.exec_module(sys.modules.setdefault(name, importlib.util.module_from_spec(spec)))


async def load_sdk(*, only_dispatcher: bool = False) -> None:
    """In a thread, so that a server can start and a screen can draw meanwhile."""
    if not (_has_dispatcher if only_dispatcher else _has_everything).is_set():
        await asyncio.to_thread(import_dispatcher if only_dispatcher else import_sdk)
