"""What in a recorded result will differ next time: times, generated ids and secrets."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, format_path, is_number, leaves
from mcp_workbench.core.secrets import MASK, Masker
from mcp_workbench.core.text import words_in_name

ID_WORDS = frozenset({"id", "ids", "uid", "uuid", "guid", "handle"})

MEASURES = frozenset({"duration", "elapsed", "latency", "took", "ms", "uptime", "pid", "random"})
ONE_OFFS = frozenset({"nonce", "etag", "cursor", "token", "session"})
_DATE = r"\d{4}-\d\d-\d\d"
SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[\d.]*\d)?(Z|[+-][\d:]+)?",
        r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
        r"\b[A-Z][a-z]{2},? ([A-Z][a-z]{2} +\d\d?|\d\d? [A-Z][a-z]{2})( \d{4})?",
        r"\b\d\d?:\d\d:\d\d(\.\d+)?(\s?[AP]M)?",
        r"\b\d\d?/\d\d?/\d{4}",
        _DATE,
        r"\b[12]\d{9}(\d{3})?(\.\d+)?\b",
        r"\b[0-9a-f]{12,}\b",
        r"\b[0-9A-HJKMNP-TV-Z]{26}\b",
        r"\b\d+(\.\d+)? ?ms\b|\b\d+\.\d+ ?s(econds)?\b",
    )
]
_LABELLED_ID = re.compile(r"""(?:(?<![A-Za-z])(?i:id)|(?<=[a-z])Id)\b["':= #]{1,4}([\w-]*\d[\w-]*)""")
_MAY_HOLD_A_SHAPE = re.compile(r"\d(?:[\w:./-]| ?ms| [A-Z])|[A-Za-z]\d|[A-Z][a-z]{2} +\d")
_YEAR = 365 * 24 * 3600


def key_words(path: KeyPath) -> list[str]:
    """The words of the last key. The many values of a large result share the list, so it must not be changed."""
    return _words_of(next((key for key in reversed(path) if isinstance(key, str)), ""))


@lru_cache(maxsize=4096)
def _words_of(key: str) -> list[str]:
    return words_in_name(key)


def is_generated(text: str) -> bool:
    """Whether it looks made by a machine, so that meeting it twice is no accident."""
    if len(text) < 8 or re.search(r"\s", text) or re.fullmatch(rf"{_DATE}|\d{{1,4}}0{{4,}}", text):
        return False
    if any(shape.fullmatch(text) for shape in SHAPES):
        return True
    last = re.split(r"[/:]", text.rstrip("/"))[-1]
    return bool(re.search(r"\d[A-Za-z]+\d|\d{5}|(?!19|20)\d{4}|(?:[a-z][A-Z]+){4}", last[:200]))


def is_serial_number(text: str) -> bool:
    """Too long to be a count that turns up by chance, and neither round nor a year."""
    return bool(re.fullmatch(r"(?!(?:19|20)\d\d$)\d{4,}(?<!000)", text))


def shapes_in(text: str) -> Iterator[tuple[str, str]]:
    """Each time, generated id and duration in the text, with the pattern that finds its like."""
    for shape in SHAPES if _MAY_HOLD_A_SHAPE.search(text) else ():
        if matches := [match[0] for match in shape.finditer(text)]:
            yield from ((shape.pattern, match) for match in matches if shape.pattern != _DATE or is_about_today(match))
            text = shape.sub("\0", text)


def is_about_today(day: str) -> bool:
    return day in {(date.today() + timedelta(days)).isoformat() for days in (-1, 0, 1)}


def stable_text_before(text: str, start: int) -> str:
    """The few words that lead up to a place, without anything that may vary itself."""
    before = re.split(r"[\n*]|\w*\d\w*", text[max(0, start - 60) : start])[-1]
    words = re.search(r"(?:\w+\W+){0,2}\w*$", before)
    return words[0] if words and words[0] else before[-8:]


def _pattern_for(text: str, start: int, piece: str) -> str:
    if prefixed := re.fullmatch(r"([A-Za-z]{2,}[-_])[\w-]+", piece):
        return rf"\b{prefixed[1]}[\w-]+"
    before = stable_text_before(text, start)
    shape = r"\d+" if piece.isdigit() else r"[\w-]+" if re.fullmatch(r"[\w-]+", piece) else r"""[^\s"'\\,;&]+"""
    if len(before.strip()) >= 2 or (before and piece.isdigit()):
        return f"(?<={re.escape(before)}){shape}".replace("\\ ", " ")
    if start == 0 or text[start - 1] == "\n":
        return f"^{shape}" if start == 0 else rf"(?<=\n){shape}"
    return r"\*\*\*|[\w.~+/=-]{16,}" if piece == MASK else rf"(?<![\w-]){shape[:-1]}{{{len(piece)}}}(?![\w-])"


@dataclass(frozen=True)
class VolatileValues:
    """The finder of what will differ next time in one recorded result, which its snapshot must ignore."""

    was_sent: Callable[[str], bool]
    """What the client sent of its own accord comes back the same."""
    captured: Set[str]
    """The ids that this call returned or used, and the generated ones of any other."""
    issued_secrets: Masker
    secrets: Masker

    def snapshot(self, output: Json, more_patterns: Iterable[str]) -> JsonObject | bool:
        """A step's `snapshot`. False if nothing of the output would be left to compare."""
        patterns = dict.fromkeys(more_patterns)
        by_shape: defaultdict[KeyPath, list[tuple[KeyPath, bool | None]]] = defaultdict(list)
        written: dict[str | int, str] = {}
        for path, value in leaves(output):
            for key in path:
                if isinstance(key, str) and key not in written:
                    found = list(self._patterns(key))
                    patterns |= dict.fromkeys(found)
                    is_unwritable = found or "{{" in key or self.secrets.text(key) != key
                    written[key] = ".*" if is_unwritable else format_path((key,))[1:]
            varies = self._varies(path, value) and bool(path or not isinstance(value, str))
            if isinstance(value, str) and not varies:
                found = list(self._patterns(value))
                # A pattern with only the start of a text to hold on to would blank every other text, and every key.
                varies = bool(path) and any(pattern.startswith("^") for pattern in found)
                patterns |= dict.fromkeys(() if varies else found)
            if varies and not path:
                return False
            by_shape[tuple(written.get(key, "[*]") for key in path)].append((path, None if value is None else varies))
        paths: list[str] = []
        for general, places in by_shape.items():
            varying = [place for place, varies in places if varies]
            if varying and all(varies is not False for _, varies in places):
                paths.append("$" + "".join(map(str, general)))
            else:
                paths += ["$" + "".join(written.get(key, f"[{key}]") for key in place) for place in varying]
        ranks = {shape.pattern: rank for rank, shape in enumerate(SHAPES)}
        ordered = sorted(patterns, key=lambda pattern: ranks.get(pattern, len(ranks)))
        options = {"ignore": list(dict.fromkeys(paths)), "ignore_text": ordered}
        return {key: value for key, value in options.items() if value} or True

    def _varies(self, path: KeyPath, value: Json) -> bool:
        """Whether all of the value does."""
        if not (isinstance(value, str) or is_number(value)) or value == "":
            return False
        text, word = str(value), "".join(key_words(path)[-1:])
        if self.issued_secrets.text(text) == MASK or re.fullmatch(r"\w+ \*\*\*", self.issued_secrets.text(text)):
            return True
        if self.was_sent(text):
            return False
        is_telling = isinstance(value, str) or word in ("", "number", "key", "ref", "result") or is_serial_number(text)
        if is_telling and text in self.captured:
            return True
        if not isinstance(value, str):
            is_epoch = any(abs(int(value) // unit - int(time.time())) < _YEAR for unit in (1, 10**3, 10**6, 10**9))
            return word in ID_WORDS | MEASURES or is_epoch or (word in ("time", "seconds") and type(value) is float)
        if word in ID_WORDS | MEASURES | ONE_OFFS and " " not in text and not (text.isalpha() and text.islower()):
            return True
        is_weekday = word in ("week", "weekday", "day") and text == time.strftime("%A")
        return is_weekday or (len(text) < 100 and any(match == text for _, match in shapes_in(text)))

    def _patterns(self, text: str) -> Iterator[str]:
        """For the pieces of a text that vary."""
        shown = self.secrets.text(text)
        shapes = list(shapes_in(shown))
        yield from (pattern for pattern, match in shapes if not self.was_sent(match))
        covered = {match for _, match in shapes}
        pieces: list[tuple[int, str]] = []
        labelled: set[int] = set()
        for match in _LABELLED_ID.finditer(shown):
            if match[1] not in covered and not self.was_sent(match[1]):
                labelled.add(match.start(1))
                label = re.escape(shown[match.start() : match.start(1)]).replace("\\ ", " ")
                yield rf"(?<={label})[\w-]*\d[\w-]*"
        for value in self.captured:
            if value in shown:
                pieces += [
                    (match.start(), value) for match in re.finditer(rf"(?<![\w-]){re.escape(value)}(?!\w)", shown)
                ]
        if self.issued_secrets.text(text) != text:
            pieces += [(match.start(), MASK) for match in re.finditer(re.escape(MASK), shown)]
        yield from (
            _pattern_for(shown, start, piece)
            for start, piece in sorted(pieces)
            if start not in labelled and piece not in covered and not self.was_sent(piece)
        )
