"""What a session needs from a transport."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from mcp_workbench.core.jsonvalue import JsonObject


class Transport(Protocol):
    """A way to a server. It hands all that it reads to a `MessageReader`, and tells the router what went wrong."""

    name: str

    async def start(self) -> None:
        """Our own preparations, which do not count as the server's time."""

    async def run(self, while_open: Callable[[], Awaitable[None]]) -> None:
        """Connect, and stay connected until `while_open` returns."""

    def send(self, message: JsonObject, headers: dict[str, str] | None) -> None:
        """Never waits, and keeps the order."""

    def is_listening(self) -> bool | None:
        """Whether the server has taken what was sent so far, or None if that cannot be known."""

    async def stop(self, *, politely: bool) -> None: ...
