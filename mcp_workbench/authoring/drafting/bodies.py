"""What an answer says, whichever way the server wrapped it, and whether that is a failure."""

import re
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, as_object, as_text, parse_json
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.answers import Answer

_FAILED_STATES = frozenset({"error", "failed", "failure", "fail", "not_found", "invalid", "denied"})
_OPENS_WITH_FAILURE = re.compile(
    r"(?i)\W{0,4}(?:(?:[\w./\\-]+:? ){0,3}\w*(?:error|exception)\b ?(?:[:!(\[-]|$)|error (?:\w+ing(?!,)|in|while)\b"
    r"|error occurred|an? (?:\w+ )?error\b|fail(?:ed|ure)(?: to\b|:)|(?:cannot|can't|could not|couldn't|unable to"
    r"|invalid|unknown|unsupported|missing|refus\w+|sorry|please (?:provide|specify))\b|fatal:|traceback \()"
    r"|\s*[❌✗✘⛔🚫]|\W{0,4}(?:fehler|erreur|erro|errore|ошибка) ?[:!]"
    r"|(?!.{0,30}成功).{0,30}?(?:(?<![无無有])(?:错误|錯誤)|失败|失敗|找不到|不存在|エラー|오류)"
    r"|.{0,60}\b(?:validation errors? for|validation (?:error|failed)[:.]|is not valid JSON)"
)
_TELLS_OF_FAILURE = re.compile(
    r"(?i)\b(?:not found|does(?: not|n't) exist|no such|already exists|(?:is|are) (?:required|invalid)"
    r"|must (?:be|have|not|provide)"
    r"|not (?:allowed|permitted|supported|valid|a valid|installed|initiali[sz]ed|authenticated|logged in)"
    r"|(?:access|permission) denied|unauthori[sz]ed|out of (?:range|bounds)|(?:failed|unable) to|could not"
    r"|cannot be|failed(?:[:.!]|$)"
    r"|no \w+ (?:found )?(?:with (?:the )?id|named|called|is (?:currently )?(?:loaded|open|selected)))"
)
_OPENS_WITH_SUCCESS = re.compile(r"(?i)\W{0,4}(?:success|ok\b|done\b|created|added|updated|deleted|saved)|\s*[✅✓✔]")
_SHORT_MESSAGE = 400


class Body(NamedTuple):
    """The part of an answer that checks and captures look at."""

    value: Json
    """A list or an object, or else the answer's text."""
    mirror: str | None = None
    """The one key of `structuredContent`, if that only repeats the text."""

    @property
    def is_prose(self) -> bool:
        return isinstance(self.value, str)

    @property
    def needs_unwrapping(self) -> bool:
        """It is JSON inside a string, which a step reaches with `gjson: .`."""
        return self.mirror is not None and not self.is_prose


def body_of(answer: Answer) -> Body:
    output, text = answer.values["output"], answer.values["text"]
    if not isinstance(output, dict | list):
        return Body(text or as_text(output))
    if not isinstance(output, dict) or list(output.values()) != [text]:
        return Body(output)
    key = next(iter(output))
    try:
        inner = parse_json(text) if key == "result" else None
    except ValueError:
        inner = None
    return Body(inner if isinstance(inner, dict | list) else text, key)


def failure_in(answer: Answer) -> str | None:
    """The message, if the call failed: by `isError`, by a JSON-RPC error, or only in what the answer says."""
    text: str = answer.values["text"]
    if answer.is_error:
        return text or as_text(answer.values["output"]) or "an error without a message"
    value = body_of(answer).value
    if isinstance(value, dict) and len(value) == 1 and "result" in value:
        value = value["result"]
    if isinstance(value, list) and len(value) == 1 and len(as_object(value[0])) <= 2:
        value = value[0]
    if isinstance(value, dict):
        return _failure_in_object(value)
    return value if isinstance(value, str) and _reads_as_failure(value) else None


def _failure_in_object(value: dict[str, Json]) -> str | None:
    keys = {key.lower().replace("_", ""): item for key, item in value.items()}
    told = (keys.get(key) for key in ("error", "errors", "message", "detail", "reason", "hint"))
    said = [as_text(each) for each in told if each and each is not True]
    flags = [keys[key] for key in ("success", "ok", "succeeded") if isinstance(keys.get(key), bool)]
    # A record may have a status or an error of its own, as a failed job does. It has an id too.
    is_record = "id" in keys and len(keys) > 3
    state = str(keys.get("status", keys.get("result", ""))).lower()
    failed = (
        not all(flags)
        if flags
        else keys.get("iserror") is True
        or (not is_record and (bool(keys.get("error")) or state in _FAILED_STATES))
        or (len(keys) <= 2 and any(map(_reads_as_failure, said)))
        or (len(keys) <= 3 and any(keys.get(key) is False for key in ("found", "removed", "saved")))
    )
    if not failed and not flags and len(value) == 1 and not isinstance(inner := next(iter(value.values())), list):
        return _failure_in_object(inner) if "result" in as_object(inner) else None
    return (" ".join(said) or one_line(as_text(value), 1000)) if failed else None


def _reads_as_failure(text: str) -> bool:
    """Only the opening counts: further down, such words are likely to be content."""
    first = text.lstrip().partition("\n")[0][:1000]
    if _OPENS_WITH_FAILURE.match(first):
        return True
    is_brief = len(first) <= _SHORT_MESSAGE and text.strip().count("\n") <= 3
    return is_brief and not _OPENS_WITH_SUCCESS.match(first) and bool(_TELLS_OF_FAILURE.search(first))
