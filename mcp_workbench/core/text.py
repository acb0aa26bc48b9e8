"""Wording helpers, and the one function that makes a server's text safe to show."""

import re
from collections.abc import Iterable

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# C0 and C1 controls but tab and newline, bidirectional overrides, and what neither UTF-8 nor XML can hold.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


CURLY_QUOTES_HINT = "Replace them with straight ones. If they are meant, put straight ones around them."


def in_curly_quotes(text: str) -> bool:
    """As a word processor leaves a value that was typed in quotes."""
    return len(text) > 1 and text[0] in "“”„‘’" and text[-1] in "“”‘’"


def safe(text: str, *, as_json: bool = False) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    if text.isprintable():
        return text

    def spell_out(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\x{code:02x}" if code < 0x100 and not as_json else f"\\u{code:04x}"

    return _UNSAFE.sub(spell_out, text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    """Shorten to `limit` characters. Mask first: half a secret is no longer recognised."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def words_in_name(name: str) -> list[str]:
    """In lower case, from a name in any style: `getHTTPPort`, `get_http_port`."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def one_line(text: str, limit: int = 200) -> str:
    return clip(" ".join(text[: limit * 8].split()), limit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Iterable[str], limit: int = 12) -> str:
    everything = list(names)
    shown = ", ".join(everything[:limit])
    return shown if len(everything) <= limit else f"{shown} and {len(everything) - limit:,} more"


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word.lower()[:200], by_lowercase, n=1, cutoff=0.65)
    return by_lowercase[matches[0]] if matches else None


def suggest(word: str, candidates: Iterable[str], label: str = "Choose from") -> str | None:
    """A hint that names the nearest candidate, or else lists them."""
    names = list(candidates)
    if match := nearest(word, names):
        return f"Did you mean '{match}'?"
    return f"{label}: {listing(names)}." if names else None


def format_size(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1e3:.1f} kB" if size < 1e6 else f"{size / 1e6:.1f} MB"
