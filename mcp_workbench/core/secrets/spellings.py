"""The forms in which a secret may come back, and finding any of very many of them in a text."""

import base64
import json
import math
import re
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Self

SHORT = 4
CUT = "…"

_FEW = 48
"""So many are found most quickly by one expression. Its cost, to compile and to run, grows with each."""
_ANCHOR = 6
_HEAD = 6
_LITERAL = re.compile(r"[A-Za-z0-9_.-]+")
_OTHER_FORMS = {
    " ": [r"\+"],
    "/": [r"\\{1,16}+/"],
    "'": [r"\\{1,16}+'", "&apos;"],
    '"': ["&quot;"],
    "&": ["&amp;"],
    "<": ["&lt;"],
    ">": ["&gt;"],
}


def spellings_of(secret: str) -> Iterator[str]:
    yield secret
    if len(secret) >= SHORT:
        yield from _base64_spellings(secret.encode(errors="replace"))
    if "\n" in secret:
        yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= 8)


def _base64_spellings(raw: bytes) -> Iterator[str]:
    """Alone, and after other text as in `user:password`, where it may start at any of three offsets."""
    spellings = [base64.b64encode(raw).decode().rstrip("=")]
    for offset in range(3):
        first, last = math.ceil(offset * 4 / 3), (offset + len(raw)) * 4 // 3
        spellings.append(base64.b64encode(bytes(offset) + raw).decode()[first:last])
    for spelling in spellings:
        if len(spelling) >= 6:  # Shorter ones turn up by chance in any image.
            yield from (spelling, spelling.replace("+", "-").replace("/", "_"))


def _pattern(spelling: str) -> str:
    """Encoders differ in which characters they escape, and how often, so each may take any of its forms."""
    pattern = re.sub(r"\\+|[^A-Za-z0-9_.-]|\.", _any_form, spelling)
    # A very short secret is masked only where it stands alone, or it would shred every word.
    return pattern if len(spelling) >= SHORT else rf"(?<!\w){pattern}(?!\w)"


def _any_form(match: re.Match[str]) -> str:
    character = match[0][0]
    if character in ".\\":
        return r"\." if character == "." else r"(?:\\|(?i:%5c)){1,256}+"
    # A backslash in the secret has already taken those that follow it.
    escape = r"\\{0,16}+" if match.string[: match.start()].endswith("\\") else r"\\{1,16}+"
    units = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    coded = [
        "".join(f"{escape}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
        *(escape + re.escape(form[1:]) for form in (json.dumps(character)[1:-1], ascii(character)[1:-1]) if form[1:]),
        *_OTHER_FORMS.get(character, ()),
    ]
    return f"(?:(?i:{'|'.join(dict.fromkeys(coded))})|{re.escape(character)})"


@lru_cache(maxsize=4096)
def _expression(spelling: str) -> re.Pattern[str]:
    return re.compile(_pattern(spelling))


class Spellings:
    """A growing set of texts to look for. Neither adding one nor searching takes longer as it grows.

    Past the first few, each is filed under an anchor: a few of its characters that no encoder escapes.
    """

    def __init__(self) -> None:
        self.known: set[str] = set()
        self._shortest = math.inf
        """No shorter text holds a whole one."""
        self._unfiled: list[str] = []
        self._any_unfiled: re.Pattern[str] | None = None
        self._filed: dict[str, tuple[str, ...]] = {}
        self._anchor_lengths: set[int] = set()
        self._wholes: list[str] = []
        """In order, so that the start of one can be looked up."""
        self._heads: set[str] = set()
        self._longest = 0

    def copy(self) -> Self:
        copied = type(self)()
        for name, value in vars(self).items():
            setattr(copied, name, value.copy() if isinstance(value, (set, list, dict)) else value)
        return copied

    def update(self, spellings: Iterable[str]) -> None:
        for spelling in spellings:
            if spelling in self.known:
                continue
            self.known.add(spelling)
            self._shortest = min(self._shortest, len(spelling.replace("\\", "")))
            if len(self._unfiled) < _FEW or not self._file(spelling):
                self._unfiled.append(spelling)
                self._any_unfiled = None
            if len(spelling) > _HEAD:
                for whole in {spelling, json.dumps(spelling, ensure_ascii=False)[1:-1], " ".join(spelling.split())}:
                    insort(self._wholes, whole)
                    self._heads.add(whole[:_HEAD])
                    self._longest = max(self._longest, len(whole))

    def _file(self, spelling: str) -> bool:
        runs = _LITERAL.findall(spelling)
        if not runs:
            return False
        length = min(_ANCHOR, max(map(len, runs)))
        anchors = [run[at : at + length] for run in runs for at in range(min(len(run) - length + 1, 200))]
        # The least used, since the tokens of one issuer share their start or their end.
        anchor = min(reversed(anchors), key=lambda anchor: len(self._filed.get(anchor, ())))
        self._filed[anchor] = (*self._filed.get(anchor, ()), spelling)
        self._anchor_lengths.add(length)
        return True

    def _unfiled_expression(self) -> re.Pattern[str]:
        if self._any_unfiled is None:
            self._any_unfiled = re.compile("|".join(map(_pattern, sorted(self._unfiled, key=len, reverse=True))))
        return self._any_unfiled

    def occur_in(self, text: str) -> bool:
        if len(text) >= self._shortest and (self._any_unfiled or self._unfiled_expression()).search(text):
            return True
        return bool((self._filed and any(self._filed_spans(text))) or (CUT in text and any(self._cut_spans(text))))

    def replace(self, text: str, replacement: str) -> str:
        if not self.occur_in(text):
            return text
        pieces, at = [], 0
        for start, end in sorted([*self._unfiled_spans(text), *self._filed_spans(text), *self._cut_spans(text)]):
            if start >= at:
                pieces += [text[at:start], replacement]
            at = max(at, end)  # Those that overlap go as one, so that no piece of either is left.
        return "".join(pieces) + text[at:]

    def _unfiled_spans(self, text: str) -> Iterator[tuple[int, int]]:
        search, start = self._unfiled_expression().search, 0
        while match := search(text, start):
            yield match.span()
            start = match.start() + 1

    def _filed_spans(self, text: str) -> Iterator[tuple[int, int]]:
        filed, searched = self._filed, set()
        for length in self._anchor_lengths:
            for at in [at for at in range(len(text) - length + 1) if text[at : at + length] in filed]:
                anchor = text[at : at + length]
                for spelling in filed[anchor]:
                    if len(spelling) >= SHORT and _LITERAL.fullmatch(spelling):
                        start = at - spelling.find(anchor)
                        if start >= 0 and text.startswith(spelling, start):
                            yield start, start + len(spelling)
                    elif spelling not in searched:
                        searched.add(spelling)
                        if all(run in text for run in _LITERAL.findall(spelling)):
                            yield from (match.span() for match in _expression(spelling).finditer(text))

    def _cut_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The start of one, in a text that was shortened before it was known."""
        after = 0
        while (cut := text.find(CUT, after)) >= 0:
            for start in range(max(after, cut - self._longest), cut - _HEAD + 1):
                if text[start : start + _HEAD] in self._heads and self._starts_one(text[start:cut]):
                    yield start, cut
                    break
            after = cut + 1

    def _starts_one(self, piece: str) -> bool:
        at = bisect_left(self._wholes, piece)
        return at < len(self._wholes) and self._wholes[at].startswith(piece)
