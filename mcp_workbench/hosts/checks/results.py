"""Checks of what a tool returns. No message quotes the result, which may hold secrets that are not known yet."""

import math
import re
from collections.abc import Iterator

from mcp_workbench.client.protocol.apps import page_of
from mcp_workbench.collection.format.shapes import Choice, Flag, Key, Number, Text
from mcp_workbench.core.jsonvalue import Json, as_list, as_object, as_text, format_path, is_number, leaves, to_json
from mcp_workbench.hosts.checks.check import MAX, Flaw, Result, check
from mcp_workbench.schema.formats import FORMATS, FormatChecker

_WORD = re.compile(r"\d+|[^\W\d_]+")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_LONGEST_CAPTION = 80
"""Text with fewer letters of its own, such as "Found 3 notes.", only introduces the data."""


def _words(text: str) -> list[str]:
    """Alike whether the text is prose or JSON."""
    plain = _JSON_ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return _WORD.findall(plain.lower())


def _letters_missing(words: list[str], elsewhere: list[str]) -> tuple[int, int]:
    """How many letters are in words that do not occur elsewhere, and how many there are in all."""
    known = set(elsewhere)
    return sum(len(word) for word in words if word not in known), sum(map(len, words))


def _data_words(structured: Json) -> list[str]:
    values = (value for _, value in leaves(structured) if isinstance(value, str) or is_number(value))
    return [word for value in values for word in _words(as_text(value))]


@check(
    "result",
    "With structuredContent, a host does not show the model the content",
    "Put everything that the model needs in structuredContent too, or send only content.",
    media=Key(Flag(), "Whether images and audio are lost as well."),
)
def hidden_content(result: Result, media: bool = False) -> Iterator[Flaw]:
    if (structured := result.sent.get("structuredContent")) is None:
        return
    words, result.text = _words(result.text), to_json(structured, compact=True)
    missing, letters = _letters_missing(words, _words(result.text))
    if missing * 2 > letters and (missing > _LONGEST_CAPTION or not _data_words(structured)):
        yield Flaw("has text that is not in its structuredContent")
    elif media and any(
        as_object(block).get("type") in ("image", "audio") for block in as_list(result.sent.get("content"))
    ):
        yield Flaw("has an image or audio beside structuredContent")


@check(
    "result",
    "A host shows the model only the content, and not structuredContent",
    "Send the same data as JSON in a text block too.",
)
def hidden_structure(result: Result) -> Iterator[Flaw]:
    structured = result.sent.get("structuredContent")
    if not structured or page_of(result.tool):  # An app's data is not meant for the model.
        return
    missing, letters = _letters_missing(_data_words(structured), _words(result.text))
    is_only_empty_lists = all(value in ([], {}, None) for _, value in leaves(structured))
    if missing * 2 > letters or not (result.sent.get("content") or is_only_empty_lists):
        yield Flaw("has data in structuredContent that is not in its text")


@check(
    "result",
    "A result is larger than a host passes on",
    "Return less: page it, filter it, or give a link to a resource.",
    max=MAX,
    of=Key(Choice(["characters", "tokens"]), "What is counted. A token is taken as 4 bytes.", required=True),
    only=Key(Choice(["errors", "successes"]), "The results that it concerns. Default: all."),
    raised_by=Key(Text(), "The key in a tool's _meta that sets another limit, in characters."),
    ceiling=Key(Number(whole=True, minimum=1), "The most that this key can set."),
)
def result_size(
    result: Result, max: int, of: str, only: str | None = None, raised_by: str = "", ceiling: float = math.inf
) -> Iterator[Flaw]:
    if only and (only == "errors") != (result.sent.get("isError") is True):
        return
    if raised_by and is_number(own := as_object(result.tool.get("_meta")).get(raised_by)) and own > 0:
        max, of = int(min(own, ceiling)), "characters"
    characters, tokens = len(result.text), math.ceil(len(result.text.encode(errors="replace")) / 4)
    if (characters if of == "characters" else tokens) > max:
        yield Flaw(f"has {characters:,} characters (about {tokens:,} tokens)", limit=f"{max:,} {of}")


@check(
    "result",
    "A call takes longer than a host waits",
    "Answer sooner: start the work, and return a handle to ask about.",
    max=Key(MAX.shape, "In seconds.", required=True),
)
def call_time(result: Result, max: int) -> Iterator[Flaw]:
    if result.seconds > max:
        yield Flaw(f"took {result.seconds:,.1f} s", limit=f"{max:,} s")


@check(
    "result",
    "A value is not in the 'format' that the output schema names",
    "Write the value in that format, or take 'format' out of the schema.",
)
def output_format(result: Result) -> Iterator[Flaw]:
    schema, structured = result.tool.get("outputSchema"), result.sent.get("structuredContent")
    if schema and result.sent.get("isError") is not True and (misfit := FormatChecker(schema).first_misfit(structured)):
        example = FORMATS[misfit.format].example
        yield Flaw(f"has text at {format_path(misfit.path)} that is not a '{misfit.format}' like {example}")
