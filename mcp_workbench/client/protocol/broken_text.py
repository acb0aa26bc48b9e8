"""The marks of text that was damaged on its way into an answer."""

import re
from collections.abc import Iterator

from mcp_workbench.client.protocol.unhandled import SEARCHED

# UTF-8 read as Latin-1 or Windows-1252. A closing quote or a dash may rightly follow a capital Ã, so those stay out.
_MISREAD = "Ã[\xa1-\xaa\xac-\xba\xbc-\xbf]|â€[™œ“”˜¦\x9d]|â\x80[\x80-\xbf]|ð[Ÿ\x9f]|Ð[\xb0-\xbf][ÐÑ]|ä¸"
_MISREAD_LEADS = "ÃâðÐ¸"
_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
_UNSERIALISED = r"\[object (?:Object|Promise)\]|<(?:[\w.]+ object|(?:coroutine|generator) object [\w.<>]+) at 0x\w+>"
_SHORT = 300


def damage_in(text: str) -> Iterator[tuple[str, int]]:
    """Each kind of damaged character, and where it first stands. Only the start of a long text is read."""
    text = text[:SEARCHED]
    if "\0" in text:
        yield "a NUL character, as binary data has", text.index("\0")
    if "\x1b" in text and (colour := re.search(_COLOUR, text)):
        yield "a terminal's escape codes", colour.start()
    if text.isascii():
        return
    if "\ufffd" in text:
        yield "U+FFFD, which stands for bytes that could not be decoded", text.index("\ufffd")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        yield "half of a surrogate pair, as text that is cut inside an emoji has", error.start
    if any(lead in text for lead in _MISREAD_LEADS) and (misread := re.search(_MISREAD, text)):
        yield "UTF-8 that was read as Latin-1 or Windows-1252", misread.start()


def unserialised_in(text: str) -> str | None:
    """What a runtime prints for an object. In a long text it is likely to be quoted."""
    found = re.search(_UNSERIALISED, text) if len(text) <= _SHORT and "object " in text else None
    return found[0] if found else None
