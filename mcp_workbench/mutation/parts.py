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
_CUT = "\0"


class Part(NamedTuple):
    """A value in an answer that does not follow from another."""

    root: str
    """What a check's path calls it."""
    value: Json
    replaced: Callable[[Json], Answer]
    is_whole: bool = True
    """Otherwise it is one of the blocks that make up `root`."""


class _Copy(NamedTuple):
    """The text that repeats the structured content, or one of its fields."""

    source: KeyPath
    text: str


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
        return _structured_parts(answer, structured, slots)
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


def _structured_parts(answer: Answer, structured: Json, slots: list[KeyPath]) -> dict[KeyPath, Part]:
    """A copy in the text changes with its source, so only the rest of the text is a part of its own."""
    texts = _texts(answer, slots)
    sources: list[KeyPath] = [(), *((key,) for key in as_object(structured))]
    for source in sources:
        items = as_list(value_at(structured, source))
        if len(items) == len(texts) > 0 and all(map(_is_copy, (part.value for part in texts.values()), items)):
            return {(): Part("$", structured, partial(_with_block_for_each, answer, slots, source))}
    copies = {slot: copy for slot, part in texts.items() if (copy := _copy_in(part.value, structured, sources))}
    for slot, copy in copies.items():
        rest = texts[slot].value.replace(copy.text, _CUT)
        if any(map(str.isalnum, rest.replace("```json", ""))):
            texts[slot] = Part("text", rest, partial(_with_rest, answer, slot, copy), is_whole=False)
        else:
            del texts[slot]
    return {**texts, (): Part("$", structured, partial(_with_copies, answer, copies))}


def _is_copy(text: str, value: Json) -> bool:
    return text == value or json_equal(parse_text(text), value)


def _copy_in(text: str, structured: Json, sources: list[KeyPath]) -> _Copy | None:
    """Amid prose, only an object or a list is taken for a copy: a word or a number may be there by chance."""
    values = {source: value_at(structured, source) for source in sources}
    whole = (_Copy(source, text) for source, value in values.items() if text and _is_copy(text, value))
    amid_prose = (
        _Copy(source, spelt)
        for source, value in values.items()
        if value and isinstance(value, dict | list) and ("{" in text or "[" in text)
        for spell in _SPELLINGS
        if (spelt := spell(value)) in text
    )
    return next(whole, None) or next(amid_prose, None)


def _with_rest(answer: Answer, slot: KeyPath, copy: _Copy, rest: Json) -> Answer:
    return _with_at(answer, slot, rest.replace(_CUT, copy.text))


def _with_copies(answer: Answer, copies: dict[KeyPath, _Copy], structured: Json) -> Answer:
    result = answer.values["result"]
    old = result["structuredContent"]
    for slot, copy in copies.items():
        spelt = _spelling(copy.text, value_at(old, copy.source))(value_at(structured, copy.source))
        result = with_value(result, slot, value_at(result, slot).replace(copy.text, spelt))
    return with_result(answer, result | {"structuredContent": structured})


def _with_block_for_each(answer: Answer, slots: list[KeyPath], source: KeyPath, structured: Json) -> Answer:
    result = answer.values["result"]
    spell = _spelling(value_at(result, slots[0]), value_at(result["structuredContent"], (*source, 0)))
    blocks = [{"type": "text", "text": spell(item)} for item in as_list(value_at(structured, source))]
    others = [block for block in as_list(result.get("content")) if "text" not in as_object(block)]
    return with_result(answer, result | {"structuredContent": structured, "content": blocks + others})


def _spelling(text: str, value: Json) -> Callable[[Json], str]:
    """The server's own, or a check on the text would fail for a change that was not made."""
    body = text.strip()
    spell = next((spell for spell in _SPELLINGS if spell(value) == body), _SPELLINGS[0])
    return as_text if text == value else lambda new: text.replace(body, spell(new))
