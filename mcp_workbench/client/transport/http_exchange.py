"""The HTTP around a request, for callers that add to it or look at it. It needs no HTTP library."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcp_workbench.servers.errors import HttpResponse


@dataclass(slots=True)
class HttpExchange:
    """What a call adds to its HTTP requests, and the response to the last of them."""

    headers: Mapping[str, str | None] = field(default_factory=dict)
    """They win over all others. None takes a header away."""
    response: HttpResponse | None = None


class HttpExchanges:
    """What a connection and its HTTP transport tell each other besides messages."""

    def __init__(self) -> None:
        self.by_request: dict[int, HttpExchange] = {}
        self.refusals: dict[int, HttpResponse] = {}
        """The last of each status."""
        self.last: HttpResponse | None = None
        self.acknowledgement: HttpResponse | None = None
        """The first that accepted a notification or an answer, over Streamable HTTP."""
        self.stream_answered = asyncio.Event()
        """The server has opened the stream for what it sends unasked, or has refused to."""

    def note(self, request_id: int | None, response: HttpResponse) -> None:
        if response.is_refusal:
            self.refusals[response.status] = response
        if request_id is not None:
            self.last = response
            if exchange := self.by_request.get(request_id):
                exchange.response = response
