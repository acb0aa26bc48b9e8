"""Finding the ids that one recorded call returned and a later one used."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from mcp_workbench.authoring.volatility import ID_WORDS, is_generated, is_serial_number, key_words, shapes_in
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_object, leaves

_TOKEN = re.compile(r"\w(?:[\w-]*\w)?")
_URI = re.compile(r"\w[\w+.-]*://\S*")
_REFERENCE_WORDS = ID_WORDS | {"number", "key", "ref", "cursor", "token", "uri", "url", "resource"}
_FILLER = {"result", "data", "item", "value", "new"}
_MADE = {"created", "added", "saved", "stored", "inserted", "opened", "started"}
_LONG = 6
_SEARCHED_TEXT = 100_000
_SEARCHED_VALUES = 20_000


@dataclass(eq=False)
class Source:
    """Where a value first came back."""

    value: str | int
    call: int
    path: KeyPath
    words: list[str]
    """What it was called there: the words of its key, or those before it in a text."""
    about: frozenset[str]
    """The words around it, which say what it is the id of."""
    text: str | None = None
    """The text that it is a piece of, if it is not a value of its own."""
    start: int = 0
    root: str = "$"


class Use(NamedTuple):
    """A piece of an argument, or all of it."""

    path: KeyPath
    start: int
    end: int
    source: Source


def _nouns(words: list[str]) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in words) - _REFERENCE_WORDS - _FILLER


def _all_words(*names: str | int) -> list[str]:
    return [word for name in names for word in key_words((name,))]


def _scalars(value: Json) -> Iterator[tuple[KeyPath, str | int]]:
    return ((path, leaf) for path, leaf in leaves(value) if type(leaf) in (str, int) and leaf != "")


class LinkFinder:
    """An index of the values that calls returned, for finding them in the arguments of later calls."""

    def __init__(self) -> None:
        self.known_to_client: dict[str, int] = {}
        """The ids, times and longer values that the client sent without having been told them, and in which call."""
        self._sources: defaultdict[str, list[Source]] = defaultdict(list)

    def uses(self, call: int, name: str, sent: Json, issued_secrets: Set[str], *, accepted: bool) -> list[Use]:
        """The places in `sent` that hold something that came back earlier. `name` is the tool's or the prompt's."""
        found: list[Use] = []
        unexplained: set[str] = set()
        for path, value in _scalars(sent):
            text, words = str(value), key_words(path)
            if source := self._best(text, words, _nouns(_all_words(name, *path[1:])), issued_secrets):
                found.append(Use(path, 0, len(text), source))
                continue
            pieces = list(self._pieces(path, text, issued_secrets)) if isinstance(value, str) else []
            found += pieces
            linked = {str(use.source.value) for use in pieces}
            generated = filter(is_generated, _TOKEN.findall(text, 0, _SEARCHED_TEXT))
            unexplained |= {*generated, *(match for _, match in shapes_in(text))} - linked
            # An id that the server refused may yet be handed out.
            if not pieces and (_LONG <= len(text) < _SEARCHED_TEXT or (accepted and ID_WORDS.intersection(words[-1:]))):
                unexplained.add(text)
        self.known_to_client |= dict.fromkeys((text for text in unexplained if text not in self.known_to_client), call)
        return found

    def _pieces(self, path: KeyPath, text: str, issued_secrets: Set[str]) -> Iterator[Use]:
        secrets = [
            Use(path, match.start(), match.end(), self._sources[secret][0])
            for secret in issued_secrets
            if secret in text and self._sources.get(secret)
            for match in re.finditer(re.escape(secret), text)
        ]
        yield from secrets
        is_uri = bool(_URI.fullmatch(text))
        for token in _TOKEN.finditer(text, 0, _SEARCHED_TEXT):
            if token[0] not in self._sources or any(
                use.start < token.end() and token.start() < use.end for use in secrets
            ):
                continue
            if is_uri and text[token.start() - 1] in "/=" and text[token.end() :][:1] in ("", "/", "?", "&", "#"):
                before = _all_words(text[: token.start()])
                source = self._best(token[0], [*before[-1:], "id"], _nouns(before), issued_secrets)
            else:
                source = self._best(token[0], [], frozenset(), issued_secrets) if is_generated(token[0]) else None
            if source:
                yield Use(path, token.start(), token.end(), source)

    def _best(self, text: str, words: list[str], about: frozenset[str], issued_secrets: Set[str]) -> Source | None:
        """The earliest of the likeliest. A short value turns up everywhere, so for it the names must agree too."""
        sources = self._sources.get(text, [])
        if sources and (text in issued_secrets or (is_generated(text) and text not in self.known_to_client)):
            return sources[0]
        if text in self.known_to_client or (words and words[-1] not in _REFERENCE_WORDS and len(words) > 1):
            return None
        is_reference = bool(_REFERENCE_WORDS.intersection(words[-1:]))

        def likelihood(source: Source) -> int:
            named = bool(_REFERENCE_WORDS.intersection(source.words[-1:]))
            ours, theirs = _nouns(words), _nouns(source.words)
            if ours & source.about or (about & source.about and not ours):
                # Also "Created note 3" for `note_id`, and `id` of add_note for `note`.
                is_loose = source.text is not None or not theirs
                return 2 if named or (is_reference and is_loose) else 0
            # "Created item 3" names it too, but "Added 3 items" does not.
            was_made = (
                source.text is not None and not _MADE.isdisjoint(source.words[:-1]) and not (ours and theirs - _MADE)
            )
            named = named or was_made or is_serial_number(text)
            return int(named and is_reference and not (ours and theirs and source.text is None))

        best = max(sources, key=likelihood, default=None)
        return best if best and likelihood(best) else None

    def add(self, call: int, name: str, output: Json, issued_secrets: Set[str]) -> None:
        """Remember what a successful call returned."""
        for path, value in islice(_scalars(output), _SEARCHED_VALUES):
            if any(
                isinstance(key, str) and ("{{" in key or key in issued_secrets or is_generated(key)) for key in path
            ):
                continue  # No path would lead here again.
            words, about = key_words(path), _nouns(_all_words(name, *path))
            if isinstance(value, int) or value in issued_secrets or not re.search(r"\s", value):
                self._add(Source(value, call, path, words, about))
            if isinstance(value, int):
                continue
            pieces = [(value.find(secret), secret) for secret in issued_secrets if secret in value]
            tokens = _TOKEN.finditer(value, 0, _SEARCHED_TEXT) if re.search(r"\d", value) else ()
            pieces += [(token.start(), token[0]) for token in tokens if re.search(r"\d", token[0])]
            for start, piece in pieces:
                if piece != value:
                    before = value[max(0, start - 40) : start].replace("#", " id ")
                    words = _all_words(before)[-2:] if re.search(r"[A-Za-z]\W{1,4}$", before) else []
                    if words or is_generated(piece) or piece in issued_secrets:
                        self._add(Source(piece, call, path, words, _nouns(words), value, start))

    def add_resource_links(self, call: int, name: str, result: Json) -> None:
        """They are in no `output`."""
        for path, value in _scalars({"content": as_object(result).get("content")}):
            if path[2:] in (("uri",), ("resource", "uri")):
                self._add(Source(value, call, path, ["uri"], _nouns(_all_words(name)), root="result"))

    def _add(self, source: Source) -> None:
        known = self._sources[str(source.value)]
        if not any((other.words, other.about) == (source.words, source.about) for other in known):
            known.append(source)
