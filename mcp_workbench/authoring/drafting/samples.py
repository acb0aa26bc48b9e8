"""One answer to a call, read with the variables that were in force, so that answers of several runs can be compared."""

import re
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mcp_workbench.authoring.drafting.bodies import body_of
from mcp_workbench.authoring.volatility import (
    ID_WORDS,
    MEASURES,
    ONE_OFFS,
    SHAPES,
    is_about_today,
    is_generated,
    key_words,
)
from mcp_workbench.collection.templates import UNIQUE_WORD
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_object, as_text, canonical, is_number
from mcp_workbench.core.secrets import MASK, is_credential_name
from mcp_workbench.engine.answers import Answer

MARK = re.compile("\ue000([^\ue001]*)\ue001")
"""Stands in a text for a variable's value, and holds its name. Without a name, the value is there in another case."""
MAX_TEXT = 20_000
MAX_ITEMS = 500

_UNIQUE = re.compile(UNIQUE_WORD, re.IGNORECASE)
_FOREIGN = rf"(?i:[\w.-]{{0,80}}{UNIQUE_WORD}(?:[\w.-]*\w)?)"
_STEM = re.compile(r"(?<!\\)[A-Za-z0-9_-]+$")  # After a backslash, a letter is part of a JSON escape.
_DAY = r"\d{4}-\d\d-\d\d"


def _shortened(pattern: str) -> str:
    """Within a longer pattern, the text around it already says where it ends."""
    pattern = pattern.replace(r"\b", "")
    return f"({pattern})" if "|" in pattern else pattern


# What finds a piece that will differ next time, and the shorter pattern that a check is given for it.
_VARYING = [
    (_FOREIGN, r"[\w.-]+"),
    (re.escape(MASK), ".+"),
    (rf"{SHAPES[0].pattern} [+-]\d{{4}}", r"\d{4}-\d\d-\d\d [\d:]+ [\d+-]+"),
    (rf"{SHAPES[2].pattern} \d\d:\d\d:\d\d GMT[+-]\d{{4}} \([\w ]+\)", r"[\w ]+ \d\d:\d\d:\d\d GMT.+\)"),
    (SHAPES[0].pattern, r"\d{4}-\d\d-\d\d[T ][\d:.+Z-]+"),
    (SHAPES[1].pattern, r"[\da-fA-F-]{36}"),
    *((shape.pattern, _shortened(shape.pattern)) for shape in SHAPES[2:]),
    (r"\b\d\d?:\d\d\b(?: ?[AP]M)?", r"\d\d?:\d\d( ?[AP]M)?"),
    (r"\b(?:\d+|an?) \w+ ago\b|\bjust now\b", r"[\w ]+"),
    (r"\b(?:\d{4,}|\d+[.,]\d+) ?(?:bytes|[kKM]i?B)\b", r"[\d.,]+ ?\w+"),
    (r"\b20\d{6}(?:[T_-]?\d{4,6})?\b", r"\d{8}[\dT_-]*"),
    (r"(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[a-z])(?=[\w-]{0,40}[A-Z])[A-Za-z0-9_-]{20,}", r"[\w-]+"),
]
_TOKEN = re.compile(
    "|".join(
        [
            MARK.pattern,
            *(f"(?P<v{index}>{found})" for index, (found, _) in enumerate(_VARYING)),
            r"\d+\.\d+(?![^\W_])|[^\W_]+| +|(?s:.)",
        ]
    )
)
_TIME_WORDS = frozenset({"at", "time", "timestamp", "created", "updated", "modified", "expires", "age", "seconds"})
_REFERENCE_WORDS = ID_WORDS | {"key", "number", "ref", "sha", "hash", "rowid"}
_YEAR = 365 * 24 * 3600


class Token(NamedTuple):
    """A word, a number, a run of spaces or a sign."""

    text: str
    pattern: str | None = None
    """What finds its like, if it looks as if it will differ next time."""


def names_an_id(path: KeyPath) -> bool:
    return not _REFERENCE_WORDS.isdisjoint(key_words(path)[-1:])


def is_one_off(path: KeyPath) -> bool:
    """Whether the key says that its text means nothing next time, or must not be written down."""
    key = next((key for key in reversed(path) if isinstance(key, str)), "")
    is_secret = is_credential_name(key) and key.lower() not in ("key", "keys", "pass", "auth")
    return is_secret or not (ONE_OFFS | MEASURES).isdisjoint(key_words(path)[-1:])


def is_passing_number(path: KeyPath, value: float) -> bool:
    """An id, a time, a measurement, or the size of a file, which compression makes vary."""
    words = key_words(path)
    is_epoch = any(abs(int(value) // unit - int(time.time())) < _YEAR for unit in (1, 10**3, 10**6, 10**9))
    is_size = value > 1000 or (isinstance(value, float) and "size" in words)
    is_size &= not {"size", "bytes"}.isdisjoint(words) or "." in str(path[-1:])
    return is_epoch or is_size or names_an_id(path) or not (MEASURES | _TIME_WORDS).isdisjoint(words[-1:])


class Sample:
    """One answer, with the values that the test's variables had.

    A test may share its server with others. What holds the test's own values is *mine*; what holds a word that
    `{{$unique}}` gave to some other test is *foreign*, and no check may depend on it.
    """

    def __init__(self, answer: Answer, variables: Mapping[str, Json], sent: frozenset[str] = frozenset()) -> None:
        """`sent` holds, as text, the values that this call and those before it sent."""
        self.answer, self.variables, self.sent = answer, variables, sent
        self.body = body_of(answer)
        texts = {
            value: name
            for name, value in reversed(list(variables.items()))
            if isinstance(value, str) and len(value) >= 3 and not value.isdigit()
        }
        self._names = texts
        self._own_words = {value.lower() for value in texts if _UNIQUE.fullmatch(value)}
        # A name that must be short has only the end of the word.
        self._own_words |= {value.lower() for value in texts if any(w.endswith(value.lower()) for w in self._own_words)}
        spelled = [
            re.escape(value) if value.lower() in self._own_words else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
            for value in sorted(texts, key=len, reverse=True)
        ]
        self._values = re.compile("|".join([*spelled, *(f"(?i:{word})" for word in self._own_words)]) or "(?!)")
        self._distinctive = [text for text in sent if len(text) >= 4 and not self._own_words and not text.isdigit()]

    def marked(self, text: str) -> str:
        text = text.replace("\ue000", MASK)
        return self._values.sub(lambda match: f"\ue000{self._names.get(match[0], '')}\ue001", text)

    def is_folder(self, name: str) -> bool:
        return bool(re.match(r"/|[A-Za-z]:[\\/]", str(self.variables.get(name)))) and not any(
            word in self.variables[name] for word in self._own_words
        )

    def tokens(self, text: str) -> list[Token]:
        return list(self._tokens(self.marked(text[:MAX_TEXT])))

    def _tokens(self, marked: str) -> Iterator[Token]:
        today = {time.strftime(code) for code in ("%A", "%B", "%Y")}
        for match in _TOKEN.finditer(marked):
            text, pattern = match[0], None
            if match.lastgroup:
                pattern = _VARYING[int(match.lastgroup[1:])][1]
                pattern = None if re.fullmatch(_DAY, text) and not is_about_today(text) else pattern
            elif text in today or (text[0] != "\ue000" and is_generated(text) and not text.isalpha()):
                pattern = r"\w+"
            yield Token(text, None if pattern and text != MASK and any(text in sent for sent in self.sent) else pattern)

    def is_own_word(self, value: Json) -> bool:
        """Whether it is the word that `{{$unique}}` gave to this test."""
        return isinstance(value, str) and value in self._own_words

    def is_foreign(self, value: Json) -> bool:
        return any(word.lower() not in self._own_words for word in _UNIQUE.findall(as_text(value)))

    def is_foreign_record(self, value: Json) -> bool:
        """Whether it is a thing that another test named, such as "the next task", and not merely a holder of some."""
        names = [item for item in as_object(value).values() if isinstance(item, str) and "\n" not in item]
        return any(map(self.is_foreign, names)) and not self.is_mine(value)

    def is_mine(self, value: Json) -> bool:
        text = as_text(value)[:MAX_TEXT]
        if self._own_words:  # A captured value, such as a branch's name, may be common to all.
            return any(word in text.lower() for word in self._own_words) or self._holds_an_id(value)
        names = MARK.findall(self.marked(text))
        is_marked = any(not self.is_folder(name) for name in names)
        return is_marked or any(sent in text for sent in self._distinctive) or self._holds_an_id(value)

    def _holds_an_id(self, value: Json) -> bool:
        ids = [item for name, item in self.variables.items() if names_an_id((name,))]
        if isinstance(value, dict):
            return not self.is_foreign(value) and value.get("id") in ids
        return isinstance(value, str) and any(isinstance(each, str) and len(each) > 5 and each in value for each in ids)

    @cached_property
    def is_shared(self) -> bool:
        """Whether the answer shows what other tests made, so that its counts mean nothing."""
        return self.is_foreign(self.body.value)

    @cached_property
    def own_words(self) -> list[str]:
        """The names that this test made up, as the answer shows them."""
        own, text = "|".join(sorted(self._own_words, key=len, reverse=True)) or "(?!)", as_text(self.body.value)
        words = []
        for found in islice(re.finditer(own, text, re.IGNORECASE), MAX_ITEMS):
            stem = _STEM.search(text, max(0, found.start() - 60), found.start())
            words.append(f"{stem[0] if stem else ''}{found[0]}")
        return list(dict.fromkeys(words))

    @cached_property
    def steady(self) -> str:
        """The same for two answers that differ only in times, and in what other tests did."""
        return canonical(self.steady_part(self.body.value))

    def steady_part(self, value: Json, path: KeyPath = (), *, counts: bool | None = None) -> Json:
        counts = not self.is_shared if counts is None else counts
        if isinstance(value, dict):
            return {
                self.marked(key): self.steady_part(item, (*path, key), counts=counts)
                for key, item in value.items()
                if not self.is_foreign(key)
            }
        if isinstance(value, list):
            kept = [item for item in value if self.is_mine(item) or not self.is_foreign(item)][:MAX_ITEMS]
            return [self.steady_part(item, path, counts=counts or self.is_mine(item)) for item in kept]
        if is_number(value):
            return value if counts and not is_passing_number(path, value) else 0
        if not isinstance(value, str):
            return value
        lines = value.split("\n")
        if self.is_foreign(value) and len(lines) > 1:
            lines = [line for line in lines if self.is_mine(line)]
        return "" if is_one_off(path) else "\n".join(skeleton(self.tokens(line), counts=counts) for line in lines)


def skeleton(tokens: list[Token], *, counts: bool) -> str:
    """The text without what looks as if it varies, and unless `counts`, without its numbers."""
    return "".join(
        "\0" if token.pattern or (not counts and token.text[0].isdigit()) else token.text.strip(" ") or " "
        for token in tokens
    )
