"""The ways in which a server breaks the protocol. Code tells them apart by kind, method and path, never by words."""

from dataclasses import dataclass
from enum import Enum, unique

from mcp_workbench.core.jsonvalue import KeyPath


@unique
class ViolationKind(Enum):
    """A kind of breach. Its value tells the server's author how to fix it."""

    WRONG_FIELD = "Correct that field in the server; --trace shows the message."
    UNREADABLE = "Have the server send one JSON-RPC 2.0 message at a time, in UTF-8; --trace shows what it sent."
    STRAY_OUTPUT = "Stdout is for protocol messages only. Make the server log to stderr."
    GLUED_OUTPUT = "Make the server log to stderr: text without a line end spoils the next message on stdout."
    FRAMING = "Have the server write each message as one line of JSON, end the line, and flush."
    ANSWERED_TWICE = "Have the server send one reply to each request."
    UNKNOWN_ID = "A reply must carry the id of its request."


@dataclass(frozen=True, slots=True)
class ProtocolViolation:
    """One breach of the protocol."""

    kind: ViolationKind
    message: str
    """Masked, and ready to show."""
    method: str | None = None
    """The method of the message at fault, or the one that it answers."""
    path: KeyPath = ()
    """The field at fault, from the top of the message."""
    is_null: bool = False
    """Whether that field holds null."""

    @property
    def hint(self) -> str:
        return self.kind.value

    def __str__(self) -> str:
        return self.message
