"""The server's side of a proxy, whether that is a program or a URL."""

from typing import Protocol

from mcp_workbench.core.jsonvalue import JsonObject, parse_json

LAST_ANSWERS_SECONDS = 30.0


class Upstream(Protocol):
    """The server's side of a proxy."""

    async def run(self) -> None:
        """Returns once the client's input has ended and the server has had its say. Raises if it is lost."""

    def send(self, line: bytes) -> None: ...

    def end_input(self) -> None: ...


def messages_in(line: bytes) -> list[JsonObject]:
    """None for stray text, and several for a batch."""
    try:
        parsed = parse_json(line.decode("utf-8-sig"))
    except ValueError:
        return []
    return [message for message in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(message, dict)]
