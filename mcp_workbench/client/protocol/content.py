"""Content that the protocol allows, and that fails the model which reads it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from mcp_workbench.client.protocol.broken_text import damage_in, unserialised_in
from mcp_workbench.client.protocol.media_types import mislabelled
from mcp_workbench.client.protocol.unhandled import SEARCHED, reads_as_failure
from mcp_workbench.client.protocol.violations import ViolationKind
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, leaves

_TOOL_METHODS = ("tools/call", "tasks/result")
_MAX_BLOCKS = 50


class Flaw(NamedTuple):
    kind: ViolationKind
    path: KeyPath
    complaint: str
    text: str = ""
    """The server's text that shows it, neither masked nor shortened."""


def content_flaws(method: str, params: JsonObject, result: JsonObject, sent_damage: Collection[str]) -> list[Flaw]:
    """What the client itself has sent is no flaw: the text in `params`, and the kinds of damage in `sent_damage`."""
    flaws: list[Flaw] = []
    if method in _TOOL_METHODS:
        content = result.get("content")
        if not content:
            # An SDK wraps a tool's None so, and then there is nothing to tell.
            if content == [] and any(leaf not in (None, [], {}) for _, leaf in leaves(result.get("structuredContent"))):
                complaint = "is empty beside structuredContent, which many hosts do not show to the model"
                flaws.append(Flaw(ViolationKind.EMPTY_CONTENT, ("content",), complaint))
            return flaws
        for index, block in enumerate(as_list(content)[:_MAX_BLOCKS]):
            flaws += _block_flaws(as_object(block), ("content", index), params, sent_damage)
        first = as_object(content[0]) if type(content) is list else {}
        text = None if first.get("annotations") else first.get("text")  # Code that catches does not annotate.
        if type(text) is str and not result.get("isError") and reads_as_failure(text) and not _echoes(text, params):
            complaint = "reads as a failure, but isError is not set"
            flaws.append(Flaw(ViolationKind.HIDDEN_ERROR, ("content", 0, "text"), complaint, text))
    elif method == "resources/read":
        for index, block in enumerate(as_list(result.get("contents"))[:_MAX_BLOCKS]):
            flaws += _block_flaws(as_object(block), ("contents", index), params, sent_damage)
    elif method == "prompts/get":
        for index, message in enumerate(as_list(result.get("messages"))[:_MAX_BLOCKS]):
            block = as_object(as_object(message).get("content"))
            flaws += _block_flaws(block, ("messages", index, "content"), params, sent_damage)
    return flaws


def _block_flaws(block: JsonObject, at: KeyPath, params: JsonObject, sent_damage: Collection[str]) -> Iterator[Flaw]:
    if type(text := block.get("text")) is str:
        for damage, start in damage_in(text):
            if damage not in sent_damage:
                yield Flaw(ViolationKind.BROKEN_TEXT, (*at, "text"), f"holds {damage} (character {start + 1:,})")
        if (printed := unserialised_in(text)) and not any(printed in sent for sent in _texts(params)):
            yield Flaw(ViolationKind.BROKEN_TEXT, (*at, "text"), "holds an object that was not serialised", printed)
    elif block.get("type") == "resource":
        yield from _block_flaws(as_object(block.get("resource")), (*at, "resource"), params, sent_damage)
    elif type(data := block.get("data", block.get("blob"))) is str and type(label := block.get("mimeType")) is str:
        kind = block.get("type")
        if instead := mislabelled(data, label):
            complaint = f"is {label.partition(';')[0].strip()}, but {instead}"
            yield Flaw(ViolationKind.WRONG_MEDIA_TYPE, (*at, "mimeType"), complaint)
        elif kind in ("image", "audio") and not label.lower().startswith(f"{kind}/"):
            yield Flaw(ViolationKind.WRONG_MEDIA_TYPE, (*at, "mimeType"), f"is no type of {kind}", label)


def _echoes(text: str, params: JsonObject) -> bool:
    return any(reads_as_failure(sent) and sent[:40] in text[:SEARCHED] for sent in _texts(params))


def _texts(params: Json) -> Iterator[str]:
    return (leaf for _, leaf in leaves(as_object(params).get("arguments")) if isinstance(leaf, str))
