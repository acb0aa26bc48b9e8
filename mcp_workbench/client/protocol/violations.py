"""The ways in which a server breaks the protocol. Code tells them apart by kind, method and path, never by words."""

from dataclasses import dataclass
from enum import Enum, unique

from mcp_workbench.core.codes import WarningCode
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

    # What clients mostly get over.
    REUSED_ID = "Give each of the server's own requests a new id."
    RESERVED_CODE = (
        "Use -32602 for bad input or a missing item, -32603 for a fault, or a code outside -32768 to -32000."
    )
    ERROR_DATA = "Send the data that this error code promises, or use another code."
    NOT_A_URI = "Give the URI a scheme, as in file:///a.txt, percent-encode its spaces, and close each { of a template."
    STRAY_PROGRESS = "Report progress only with the progressToken in the request's _meta, and only until the result."
    UNASKED_LOG = "Log only during a request whose _meta has a logLevel, at that level or above; or log to stderr."
    UNSUBSCRIBED = "Send changes only to a subscription that asked for them, once acknowledged, and with its id."
    UNDECLARED = "Ask only for what the client's capabilities name, and do without the rest."
    CHANGED_SCOPE = "Give every page of a list the same cacheScope."
    MISPLACED = "Leave that out, or send it where the protocol has it; --trace shows the message."

    # What the protocol allows, and a model suffers from.
    HIDDEN_ERROR = "Set isError to true when a call fails, or the host and the model take this for its result."
    BROKEN_TEXT = (
        "Decode as UTF-8, cut between characters, turn colours off, serialise objects, and send bytes as a blob."
    )
    WRONG_MEDIA_TYPE = "Take mimeType from the bytes themselves: a model's API may refuse the whole request otherwise."
    EMPTY_CONTENT = "Also return the JSON as a text block, as the specification advises."


_CONTENT_CODES = {
    ViolationKind.HIDDEN_ERROR: WarningCode.HIDDEN_ERROR,
    ViolationKind.BROKEN_TEXT: WarningCode.BROKEN_TEXT,
    ViolationKind.WRONG_MEDIA_TYPE: WarningCode.WRONG_MEDIA_TYPE,
    ViolationKind.EMPTY_CONTENT: WarningCode.EMPTY_CONTENT,
}
_GRAVE = frozenset(
    {
        ViolationKind.WRONG_FIELD,
        ViolationKind.UNREADABLE,
        ViolationKind.STRAY_OUTPUT,
        ViolationKind.GLUED_OUTPUT,
        ViolationKind.FRAMING,
        ViolationKind.ANSWERED_TWICE,
        ViolationKind.UNKNOWN_ID,
    }
)


@dataclass(frozen=True, slots=True)
class ProtocolViolation:
    """One breach of the protocol, or one flaw in an answer's content."""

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

    @property
    def code(self) -> WarningCode:
        """It is `PROTOCOL_VIOLATION` for all that the specification forbids."""
        return _CONTENT_CODES.get(self.kind, WarningCode.PROTOCOL_VIOLATION)

    @property
    def is_grave(self) -> bool:
        """Whether a client may be unable to use the message. A plain `audit` fails only for those."""
        return self.kind in _GRAVE

    def __str__(self) -> str:
        return self.message
