"""What a session needs from a transport."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol


class Link(Protocol):
    transport: str

    async def start(self) -> None:
        """Whatever can be done before the SDK is loaded."""

    def streams(self) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        """The SDK's read and write streams."""

    def is_listening(self) -> bool | None:
        """Whether the server has taken what was sent so far, or None if that cannot be known."""

    async def stop(self, *, politely: bool) -> None: ...
