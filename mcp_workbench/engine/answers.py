"""The values of an answer: `output`, `text`, `result` and the rest."""

import ast
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, parse_json, to_json
from mcp_workbench.servers.errors import HttpResponse

_MAX_PYTHON_LITERAL = 1_000_000
_LIST_FIELDS = {"tools/call": "content", "resources/read": "contents", "prompts/get": "messages"}
_MAY_BE_DATA = re.compile(r"""\s*+(?:[-0-9{\[("']|true|false|null|True|False|None)""")


@dataclass(slots=True)
class Answer:
    values: JsonObject
    is_error: bool = False


def make_values(result: Json, text: str, output: Json, error: Json = None) -> JsonObject:
    return {
        "output": output,
        "text": text,
        "result": result,
        "error": error,
        "duration_ms": 0.0,
        "progress": [],
        "logs": [],
        "questions": [],
        "http": None,
    }


def answer_from_result(method: str, result: JsonObject) -> Answer:
    if method == "tools/call":
        text = _joined(as_list(result.get("content")), only_type="text")
        structured = result.get("structuredContent")
        output = parse_text(text) if structured is None else structured
        return Answer(make_values(result, text, output), bool(result.get("isError")))
    if method == "resources/read":
        text = _joined(as_list(result.get("contents")))
    elif method == "prompts/get":
        text = _joined(as_object(message).get("content") for message in as_list(result.get("messages")))
    else:
        return Answer(make_values(result, to_json(result), result))
    return Answer(make_values(result, text, parse_text(text)))


def answer_from_error(error: JsonObject) -> Answer:
    """The error's message is the text, so one check fits a server that reports errors either way."""
    text = str(error.get("message", ""))
    return Answer(make_values(None, text, parse_text(text), error), is_error=True)


class _Headers(dict[str, str]):
    """Headers by their names in lower case. A path finds them in any case."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())


def http_values(response: HttpResponse) -> JsonObject:
    return {"status": response.status, "headers": _Headers(response.headers), "url": response.url}


def answer_from_refusal(response: HttpResponse) -> Answer:
    """For a step that checks the status. The body is the text."""
    return Answer(make_values(None, response.body, parse_text(response.body)) | {"http": http_values(response)})


def completion_answer(result: JsonObject) -> Answer:
    values = as_object(result.get("completion")).get("values")
    return Answer(make_values(result, "\n".join(map(str, as_list(values))), values))


def result_fault(method: str, result: JsonObject) -> str | None:
    """What keeps a result from being an answer to its method at all."""
    field = _LIST_FIELDS.get(method)
    if field and not isinstance(result.get(field), list) and (field in result or "structuredContent" not in result):
        return f"the answer to '{method}' has no list named '{field}'"
    for block in map(as_object, as_list(result.get("content")) if method == "tools/call" else ()):
        if "type" not in block or (block["type"] == "text" and not isinstance(block.get("text"), str)):
            return "a block of the answer's content has no type, or its text is not text"
    if result.get("isError") is not None and not isinstance(result["isError"], bool):
        return f"the answer's isError is {to_json(result['isError'])}, not true or false"
    return None


def _joined(blocks: Iterable[Json], only_type: str | None = None) -> str:
    texts = []
    for block in blocks:
        if isinstance(block, dict) and isinstance(block.get("text"), str) and only_type in (None, block.get("type")):
            texts.append(block["text"])
    return "\n".join(texts)


def parse_text(text: str) -> Json:
    """JSON, or else what Python's `str()` makes of a dict or a list, or else the text."""
    if not _MAY_BE_DATA.match(text):
        return text
    try:
        return parse_json(text)
    except ValueError:
        stripped = text.strip()
    if len(text) > _MAX_PYTHON_LITERAL or not (stripped[:1] in tuple("{[('") or stripped in ("True", "False", "None")):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_json(to_json(ast.literal_eval(stripped)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text
