"""The parts of an answer that can be changed, and the answer that a server would send with one changed."""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, as_text, json_equal
from mcp_workbench.engine.answers import Answer, answer_from_error, answer_from_result, parse_text
from mcp_workbench.yamlio.editor import value_at, with_value

_METHODS = {
    "content": "tools/call",
    "structuredContent": "tools/call",
    "contents": "resources/read",
    "messages": "prompts/get",
}
_LAYOUTS: list[JsonObject] = [{"indent": 2}, {}, {"separators": (",", ":")}, {"indent": 4}, {"indent": "\t"}]
_SPELLINGS: list[Callable[[Json], str]] = [
    *(partial(json.dumps, ensure_ascii=escaped, **layout) for layout in _LAYOUTS for escaped in (False, True)),
    str,
]


class Part(NamedTuple):
    """A value in an answer that does not follow from another."""

    root: str
    """What a check's path calls it."""
    value: Json
    replaced: Callable[[Json], Answer]
    is_whole: bool = True
    """Otherwise it is one of the blocks that make up `root`."""


def parts_of(answer: Answer) -> dict[KeyPath, Part]:
    """Each under a name that is the same in another answer of the same shape."""
    values = answer.values
    if error := as_object(values["error"]):
        return {
            ("code",): Part("error.code", error.get("code"), lambda code: with_error(answer, error | {"code": code})),
            ("message",): Part("text", values["text"], lambda text: with_error(answer, error | {"message": text})),
        }
    result = as_object(values["result"])
    if not json_equal(with_result(answer, result).values["output"], values["output"]):  # Such as gathered pages.
        return {(): Part("$", values["output"], partial(_with_output, answer))}
    if _METHODS.keys().isdisjoint(result):
        return {(): Part("$", result, partial(with_result, answer))}
    slots = _text_slots(result)
    if (structured := result.get("structuredContent")) is not None:
        if _mirrored(structured, [value_at(result, slot) for slot in slots]) is not None:
            return {(): Part("$", structured, partial(_with_mirror, answer, slots))}
        data: dict[KeyPath, Part] = {(): Part("$", structured, partial(_with_at, answer, ("structuredContent",)))}
        return {**_texts(answer, slots), **data}
    if len(slots) == 1 and not isinstance(values["output"], str):
        spell = _spelling(values["text"], values["output"])
        return {(): Part("$", values["output"], lambda value: _with_at(answer, slots[0], spell(value)))}
    return _texts(answer, slots)


def with_result(answer: Answer, result: JsonObject) -> Answer:
    method = next((method for key, method in _METHODS.items() if key in result), "")
    return _like(answer, answer_from_result(method, result))


def with_error(answer: Answer, error: JsonObject) -> Answer:
    return _like(answer, answer_from_error(error))


def _like(old: Answer, new: Answer) -> Answer:
    """It keeps the time, the logs and whatever else came beside the answer."""
    return Answer(old.values | {key: new.values[key] for key in ("output", "text", "result", "error")}, new.is_error)


def _with_output(answer: Answer, output: Json) -> Answer:
    return Answer(answer.values | {"output": output, "text": as_text(output)}, answer.is_error)


def _with_at(answer: Answer, path: KeyPath, value: Json) -> Answer:
    return with_result(answer, with_value(answer.values["result"], path, value))


def _text_slots(result: JsonObject) -> list[KeyPath]:
    blocks: list[KeyPath] = [
        (key, index, *inner)
        for key, inner in (("content", ()), ("contents", ()), ("messages", ("content",)))
        for index in range(len(as_list(result.get(key))))
    ]
    return [(*block, "text") for block in blocks if isinstance(value_at(result, (*block, "text")), str)]


def _texts(answer: Answer, slots: list[KeyPath]) -> dict[KeyPath, Part]:
    result = answer.values["result"]
    return {
        slot: Part("text", value_at(result, slot), partial(_with_at, answer, slot), len(slots) == 1) for slot in slots
    }


def _readings(structured: Json) -> list[list[Json]]:
    """How SDKs repeat structured content as text: whole, without its wrapper, or as a block for each item."""
    inner = structured.get("result") if isinstance(structured, dict) else structured
    return [[structured], [inner], as_list(inner)]


def _mirrored(structured: Json, texts: list[str]) -> int | None:
    for number, items in enumerate(_readings(structured)):
        pairs = zip(texts, items, strict=False)
        if len(texts) == len(items) and all(text == item or json_equal(parse_text(text), item) for text, item in pairs):
            return number
    return None


def _with_mirror(answer: Answer, slots: list[KeyPath], structured: Json) -> Answer:
    result = answer.values["result"]
    texts, old = [value_at(result, slot) for slot in slots], result["structuredContent"]
    reading = _mirrored(old, texts) or 0
    spell = _spelling(texts[0], _readings(old)[reading][0]) if texts else as_text
    blocks = [{"type": "text", "text": spell(item)} for item in _readings(structured)[reading]] if texts else []
    others = [block for block in as_list(result.get("content")) if "text" not in as_object(block)]
    return with_result(answer, result | {"structuredContent": structured, "content": blocks + others})


def _spelling(text: str, value: Json) -> Callable[[Json], str]:
    """The server's own, or a check on the text would fail for a change that was not made."""
    body = text.strip()
    spell = next((spell for spell in _SPELLINGS if spell(value) == body), _SPELLINGS[0])
    return as_text if text == value else lambda new: text.replace(body, spell(new))
