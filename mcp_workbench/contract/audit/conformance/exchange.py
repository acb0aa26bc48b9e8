"""One thing that was sent to a server, and all that came back for it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from mcp_workbench.client.tap import Frame, FrameKind
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, to_json

Headers: TypeAlias = Mapping[str, str | None]
"""They win over all others. None takes a header away."""

_MAX_KEPT = 200


@dataclass(eq=False)
class Exchange:
    """A message, well-formed or not, with its replies and its HTTP response. Nothing in it is masked."""

    id: Json = None
    is_routed: bool = False
    """Whether the client's router knows of it, and so holds its replies against the protocol."""
    altered: Headers = field(default_factory=dict)
    frames: list[Frame] = field(default_factory=list)
    replies: list[JsonObject] = field(default_factory=list)
    notifications: list[JsonObject] = field(default_factory=list)
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    has_body: bool = False
    failure: str | None = None
    """Why no reply came."""
    seconds: float = 0.0
    """How long it was waited for."""
    heard: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by the first message that belongs to it, or by its end."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    tasks: list[asyncio.Task[None]] = field(default_factory=list)

    @classmethod
    def of_received(cls, message: JsonObject) -> "Exchange":
        """To show a message that answers nothing."""
        exchange = cls()
        exchange.show("received", to_json(message, compact=True), message)
        return exchange

    def show(self, kind: FrameKind, text: str, message: JsonObject | None = None) -> None:
        if len(self.frames) < _MAX_KEPT:
            self.frames.append(Frame(kind, text, time.time(), message))

    def take(self, message: JsonObject) -> None:
        kept = self.notifications if "method" in message else self.replies
        if len(kept) < _MAX_KEPT:
            kept.append(message)
        self.heard.set()
        if "method" not in message:
            self.ended.set()

    def end(self, failure: str | None = None) -> None:
        if not self.ended.is_set():
            self.failure = failure
        self.heard.set()
        self.ended.set()

    @property
    def reply(self) -> JsonObject:
        return self.replies[0] if self.replies else {}

    @property
    def result(self) -> JsonObject:
        return as_object(self.reply.get("result"))

    @property
    def error(self) -> JsonObject:
        return as_object(self.reply.get("error"))

    @property
    def code(self) -> Json:
        return self.error.get("code")

    @property
    def succeeded(self) -> bool:
        return "result" in self.reply and not self.error

    @property
    def is_refused(self) -> bool:
        """By an HTTP status."""
        return self.status is not None and self.status >= 400

    @property
    def is_unanswered(self) -> bool:
        return not (self.replies or self.is_refused)

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def outcome(self) -> str:
        """What it got, as in "a ping got …"."""
        status = f"HTTP {self.status}" if self.status else ""
        if self.replies:
            reply = f"error {self.code}" if self.error else "a result"
            return f"{status} and {reply}" if status else reply
        if self.is_refused or (status and not self.failure):
            return status
        return f"no reply ({self.failure})" if self.failure else "no reply"
