"""The rest of an answer: what it says that its `output` does not, in the shape of `result` and `error`.

A plain answer has no rest, so its baseline is just its output.
"""

import base64
import hashlib
import re

from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS, MISSING_RESOURCE
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, json_equal
from mcp_workbench.engine.answers import parse_text

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
UNSTRUCTURED = ("result", "structuredContent")
"""Null stands here when the output is data that came only as text."""

_OF_THE_ENVELOPE = ("_meta", "resultType", "ttlMs", "cacheScope")  # Revisions differ in these, and share a baseline.
_PLAIN_TEXT = {"type": "text"}


def rest_of(values: JsonObject, asked_uri: str | None = None) -> JsonObject:
    """`asked_uri` is that of a resource. Its echo says nothing, and may hold an id that is new in each run."""
    result, output = as_object(values["result"]), values["output"]
    if values["error"] is not None:
        return {"error": _of_error(values["error"], asked_uri)}
    if result is output:
        return {}
    if "exit_code" in result and "stdout" in result:
        return {"result": {"exit_code": result["exit_code"]}} if result["exit_code"] else {}
    rest = {key: value for key, value in result.items() if key not in _OF_THE_ENVELOPE and value is not None}
    if "content" in rest or "structuredContent" in rest:
        rest = _of_tool(rest, output)
    elif "contents" in rest:
        rest = _of_resource(rest, asked_uri)
    elif "messages" in rest:
        messages = map(as_object, as_list(rest["messages"]))
        rest["messages"] = [{**message, "content": _block(message.get("content"))} for message in messages]
    else:
        return {}
    return {"result": rest} if rest else {}


def _of_error(error: JsonObject, asked_uri: str | None) -> JsonObject:
    rest = {key: value for key, value in error.items() if key != "message" and value not in (None, {"uri": asked_uri})}
    if asked_uri and rest.get("code") == MISSING_RESOURCE:  # Which of the two depends on the revision.
        rest["code"] = INVALID_PARAMS
    return rest


def _of_tool(rest: JsonObject, output: Json) -> JsonObject:
    content, structured = as_list(rest.pop("content", None)), rest.pop("structuredContent", None)
    if not rest.get("isError"):
        rest.pop("isError", None)
    if structured is None:
        blocks = [_block(block) for block in content]
        rest |= {"structuredContent": None} if isinstance(output, dict) else {}
        return rest if blocks == [_PLAIN_TEXT] else {**rest, "content": blocks}
    blocks = [_block(block, keep_text=True) for block in content]
    if all(as_object(block).keys() == {"type", "text"} for block in blocks) and _mirror(content, structured):
        return rest
    for block, original in zip(blocks, content, strict=True):
        if "text" in as_object(block) and _mirror([original], structured):
            del block["text"]
        elif isinstance(text := as_object(block).get("text"), str) and isinstance(data := parse_text(text), dict):
            block["text"] = data  # So that the paths that are ignored in the output can be here too.
    return {**rest, "content": blocks}


def _mirror(blocks: list[Json], structured: Json) -> bool:
    """Whether the texts only repeat the structured content, as SDKs have them do."""
    texts = [as_object(block).get("text") for block in blocks]
    is_wrapped = isinstance(structured, dict) and list(structured) == ["result"]
    readings = [[structured]]
    if is_wrapped:
        inner = structured["result"]
        readings += [[inner], inner if isinstance(inner, list) else [] if inner is None else [inner]]
    return any(
        len(items) == len(texts)
        and all(
            isinstance(text, str) and (text == item or json_equal(parse_text(text), item))
            for text, item in zip(texts, items, strict=True)
        )
        for items in readings
    )


def _of_resource(rest: JsonObject, asked_uri: str | None) -> JsonObject:
    contents = [_block(item) for item in as_list(rest.pop("contents"))]
    for item in map(as_object, contents):
        if asked_uri in (None, item.get("uri")):
            item.pop("uri", None)
    return rest if contents == [{}] else {**rest, "contents": contents}


def _block(block: Json, *, keep_text: bool = False) -> Json:
    """With a digest for its bytes. Its text is in the output, unless that is structured content."""
    if not isinstance(block, dict):
        return block
    is_in_output = not keep_text and block.get("type", "text") == "text"
    kept: JsonObject = {}
    for key, value in block.items():
        if key in ("data", "blob") and isinstance(value, str):
            kept[key] = _digest(value)
        elif key == "resource":
            kept[key] = _block(value, keep_text=True)
        elif value is not None and key != "_meta" and not (key == "text" and is_in_output):
            kept[key] = value
    return kept


def _digest(encoded: str) -> str:
    """Of the bytes, so that it is what `sha256sum` says of the file."""
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        data = encoded.encode(errors="backslashreplace")
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
