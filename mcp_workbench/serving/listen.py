"""Serving over HTTP on loopback."""

import socket
from collections.abc import Callable
from typing import Any

from mcp_workbench.core.errors import WorkbenchError

LOOPBACK = "127.0.0.1"


def serve_http(app: Any, port: int, on_listening: Callable[[str], None]) -> None:
    """Port 0 takes a free one. `on_listening` gets the URL once connections are accepted."""
    import uvicorn

    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise WorkbenchError(
            f"cannot listen on port {port}: {error.strerror}", "Choose another, or 0 for a free one."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        on_listening(f"http://{LOOPBACK}:{listener.getsockname()[1]}/mcp")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
