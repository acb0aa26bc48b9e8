"""The changes that are made to one answer, each with the checks that might catch it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TypeVar

from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, format_path, leaves, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip
from mcp_workbench.engine.answers import Answer
from mcp_workbench.mutation.model import Kind
from mcp_workbench.mutation.parts import Part, parts_of, with_error, with_result
from mcp_workbench.mutation.steadiness import ABSENT, Steadiness, column
from mcp_workbench.mutation.wording import VERSIONED, own_words
from mcp_workbench.yamlio.editor import value_at, with_value

Item = TypeVar("Item")

MAX_CHANGES = 200
_MAX_LINES = 6
_LONGEST_OPERAND = 100
_FAR = 7_000_003
_FAILURE = "Internal error"
_NUMBER = re.compile(r"(?<!\w)\d{1,15}(?!\w)")
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Change:
    """One way to spoil an answer. It can be made again to the answer of another run."""

    kind: Kind
    path: str
    description: str
    make: Callable[[Answer, bool], Answer]
    """Its second argument says that the value may reach the server, so that an id must not become its neighbour's."""
    checks: Sequence[JsonObject] = ()
    """The best first. None has been tried."""
    value: Json = None
    message: str | None = None
    """The wording of an error, if that is what changes."""


@dataclass
class Changes:
    found: list[Change] = field(default_factory=list)
    varying: int = 0


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """The first, the last, and others at even distances."""
    if len(items) <= count:
        return list(items)
    return [items[index * (len(items) - 1) // (count - 1)] for index in range(count)]


def changes_to(answer: Answer, other: Answer, tool: JsonObject | None, masker: Masker) -> Changes:
    """`other` is the answer to the same call in another clean run."""
    changes, others = Changes(), parts_of(other)
    if answer.is_error == other.is_error:
        changes.found.append(_turned_round(answer, is_tool=tool is not None))
    for name, part in spread(list(parts_of(answer).items()), _MAX_LINES):
        if name not in others:
            changes.varying += 1
            continue
        steadiness = Steadiness(part.value, others[name].value, masker)
        finder = _Finder(name, part, steadiness, _choices(tool), is_error=answer.is_error)
        changes.found += islice(finder.within((), part.value), MAX_CHANGES)
        changes.varying += finder.varying
    changes.found = [*changes.found, *_blocks_dropped(answer, other)][:MAX_CHANGES]
    return changes


def _turned_round(answer: Answer, *, is_tool: bool) -> Change:
    def fail(answer: Answer, is_live: bool) -> Answer:
        if is_tool:
            return with_result(answer, {"content": [{"type": "text", "text": _FAILURE}], "isError": True})
        return with_error(answer, {"code": -32603, "message": _FAILURE})

    def succeed(answer: Answer, is_live: bool) -> Answer:
        result = answer.values["result"] or {"content": [{"type": "text", "text": answer.values["text"]}]}
        return with_result(answer, result | {"isError": False})

    if answer.is_error:
        return Change(Kind.SUCCEEDS, "is_error", "the error becomes a success", succeed, [{"is_error": True}])
    return Change(Kind.FAILS, "is_error", "the success becomes an error", fail, [{"is_error": False}])


def _blocks_dropped(answer: Answer, other: Answer) -> Iterator[Change]:
    """Images and the like, which are in neither the output nor the text."""

    def drop(kind: str, answer: Answer, is_live: bool) -> Answer:
        result = as_object(answer.values["result"])
        kept = [block for block in as_list(result.get("content")) if as_object(block).get("type") != kind]
        return with_result(answer, result | {"content": kept})

    ours, theirs = (column(side.values["result"], ("content", 0, "type")) for side in (answer, other))
    for kind in dict.fromkeys(kind for kind in ours if isinstance(kind, str) and kind != "text" and kind in theirs):
        check = {"path": "result.content[*].type", "contains": kind}
        yield Change(Kind.DROPPED, "result.content", f"the {kind} block is dropped", partial(drop, kind), [check])


def _choices(tool: JsonObject | None) -> list[list[Json]]:
    """The enums of its outputSchema. Any value outside them would be caught, and so prove nothing."""
    schema = (tool or {}).get("outputSchema")
    places = dict.fromkeys(path[:-1] for path, _ in leaves(schema) if path[-2:-1] == ("enum",))
    return [as_list(value_at(schema, place)) for place in places]


def _shown(value: Json) -> str:
    return clip(to_json(value), 60)


def _other_word(word: str, is_live: bool) -> str:
    if word.isdecimal() and len(word) < 16:
        return str(int(word) + (_FAR if is_live else 1)).zfill(len(word))
    return "other" if word == "changed" else "changed"


def _reworded(text: str, word: re.Match[str], is_live: bool) -> str:
    return text[: word.start()] + _other_word(word[0], is_live) + text[word.end() :]


def _around(piece: str, word: re.Match[str]) -> str:
    """The text to look for. It stops short of a version, unless the word is in one."""
    start, end = 0, len(piece)
    for version in VERSIONED.finditer(piece):
        if version.end() <= word.start():
            start = version.end()
        elif version.start() >= word.end():
            end = min(end, version.start())
        else:
            return version[0]
    if end - start > _LONGEST_OPERAND:
        start = max(start, word.end() - _LONGEST_OPERAND * 3 // 4)
    return piece[start : min(end, start + _LONGEST_OPERAND)].strip()


class _Finder:
    """Walks one part of an answer."""

    def __init__(
        self, name: KeyPath, part: Part, steadiness: Steadiness, choices: list[list[Json]], *, is_error: bool
    ) -> None:
        self._name, self._part, self._steadiness, self._choices = name, part, steadiness, choices
        self._is_error = is_error
        self.varying = 0

    def within(self, path: KeyPath, value: Json) -> Iterator[Change]:
        if isinstance(value, dict) and value:
            for key, item in value.items():
                yield from self.within((*path, key), item)
        elif isinstance(value, list) and value:
            for index in spread(range(len(value)), 2):
                yield from self.within((*path, index), value[index])
            yield from self._of_list(path, value)
        elif isinstance(value, str) and self._is_error and (len(value.split()) > 1 or not path):
            yield from self._of_message(path, value)
        elif isinstance(value, str) and not self._is_short_and_steady(path, value):
            yield from self._of_text(path, value)
        elif self._steadiness.is_steady(path, value):
            yield from self._of_value(path, value)
        else:
            self.varying += 1

    def _is_short_and_steady(self, path: KeyPath, text: str) -> bool:
        is_short = len(text) <= _LONGEST_OPERAND and "\n" not in text and self._part.is_whole
        return is_short and self._steadiness.is_steady(path, text)

    def _path(self, path: KeyPath) -> str:
        return format_path(path, self._part.root)

    def _change(
        self,
        kind: Kind,
        path: KeyPath,
        what: str,
        edit: Callable[[Json, bool], Json],
        checks: Sequence[JsonObject],
        value: Json = None,
    ) -> Change:
        """`edit` is given what stands at the path, and gives what is to stand there, or ABSENT."""

        def make(answer: Answer, is_live: bool) -> Answer:
            part = parts_of(answer).get(self._name)
            if part is None or (old := value_at(part.value, path, ABSENT)) is ABSENT:
                return answer
            if (new := edit(old, is_live)) is not ABSENT:
                return part.replaced(with_value(part.value, path, new))
            rest = {key: item for key, item in value_at(part.value, path[:-1]).items() if key != path[-1]}
            return part.replaced(with_value(part.value, path[:-1], rest))

        checks = [{key: item if key == "path" else escape(item) for key, item in check.items()} for check in checks]
        return Change(kind, self._path(path), f"{self._path(path)} {what}", make, checks, value)

    def _of_value(self, path: KeyPath, value: Json) -> Iterator[Change]:
        checks = self._pins(path, value)
        if isinstance(value, str) and VERSIONED.search(value):
            words = _around(value, [*_WORD.finditer(value)][-1])
            checks += [{"path": self._path(path), "contains": words}, {"path": self._path(path), "exists": True}]
        if value not in (None, [], {}):
            what = f"changes from {_shown(value)} to {_shown(self._altered(value, False))}"
            yield self._change(Kind.ALTERED, path, what, self._altered, checks, value)
        if path and isinstance(path[-1], str):
            yield self._change(Kind.DROPPED, path, "is dropped", lambda old, is_live: ABSENT, checks, value)

    def _altered(self, value: Json, is_live: bool) -> Json:
        if isinstance(value, bool):
            return not value
        if others := [other for choice in self._choices if value in choice for other in choice if other != value]:
            return others[0]
        if isinstance(value, int | float):
            return value + (_FAR if is_live else 1) if abs(value) < 2**52 else value // 2
        words = list(_WORD.finditer(value)) if isinstance(value, str) else []
        return _reworded(value, words[-1], is_live) if words else "changed"

    def _pins(self, path: KeyPath, value: Json) -> list[JsonObject]:
        """In a list, one check on all items is better than one for each."""
        own = {"path": self._path(path), "equals": value}
        if not any(isinstance(key, int) for key in path):
            return [own]
        is_plain_list = [isinstance(key, int) for key in path].count(True) == 1 and isinstance(path[-1], int)
        steps = ("[*]" if isinstance(key, int) else format_path((key,))[1:] for key in path)
        general = self._path(path[:-1]) if is_plain_list else self._part.root + "".join(steps)
        items = column(self._part.value, path)
        is_small = len(items) < _LONGEST_OPERAND and len(to_json(items)) <= _LONGEST_OPERAND
        is_fit = is_small and all(self._steadiness.may_be_pinned(path, leaf) for _, leaf in leaves(items))
        whole: JsonObject = {"path": general, "equals": items}
        return [*([whole, whole | {"unordered": True}] if is_fit else []), own, {"path": general, "contains": value}]

    def _of_list(self, path: KeyPath, items: list[Json]) -> Iterator[Change]:
        if len(as_list(self._steadiness.other_at(path))) != len(items):
            self.varying += 1
            return
        checks = [{"path": self._path(path), "length": len(items)}]
        yield self._change(Kind.EMPTIED, path, "is emptied", lambda old, is_live: [], checks)
        if len(items) > 1:
            yield self._change(Kind.SHORTENED, path, "loses its last item", lambda old, _: as_list(old)[:-1], checks)

    def _of_message(self, path: KeyPath, text: str) -> Iterator[Change]:
        """One change, however long the error: what matters is that the suite can tell it from another."""
        other = self._steadiness.other_at(path)
        sides = (side.strip().splitlines() if isinstance(side, str) else [] for side in (text, other))
        lines = [self._steadiness.steady_pieces(*pair) for pair in islice(zip(*sides, strict=False), _MAX_LINES)]
        if not any(lines) or self._steadiness.is_secret(path, ""):
            self.varying += 1
            return
        checks: list[JsonObject] = []
        if words := own_words(text, lines[0]):
            is_all = words == text and self._is_short_and_steady(path, text)
            checks = [{"path": self._path(path), "equals" if is_all else "contains": words[:_LONGEST_OPERAND]}]
        new = "Another failure" if _FAILURE in text else _FAILURE
        what = f"becomes another error, {_shown(new)}"
        yield replace(self._change(Kind.ALTERED, path, what, lambda old, is_live: new, checks), message=text)

    def _of_text(self, path: KeyPath, text: str) -> Iterator[Change]:
        other = self._steadiness.other_at(path)
        other = text if self._steadiness.is_steady(path, text) else other
        # One word that varies, such as an id, has no steady part that means anything.
        is_word = text != other and len(text.split()) < 2
        if not isinstance(other, str) or is_word or self._steadiness.is_secret(path, ""):
            self.varying += 1
            return
        lines, other_lines = ([line for line in side.splitlines() if line.strip()] for side in (text, other))
        known = set(other_lines)
        for index, line in spread(list(enumerate(lines)), _MAX_LINES):
            like = line if line in known else other_lines[index] if index < len(other_lines) else ""
            pieces = self._steadiness.steady_pieces(line, like)
            self.varying += pieces != [line.strip()]
            for piece in sorted(pieces, key=len)[-1:]:
                words = {word.span(): word for word in (*_NUMBER.finditer(piece), [*_WORD.finditer(piece)][-1])}
                yield from (self._of_word(path, piece, word) for word in spread(list(words.values()), 3))

    def _of_word(self, path: KeyPath, piece: str, word: re.Match[str]) -> Change:
        def edit(text: Json, is_live: bool) -> Json:
            return text.replace(piece, _reworded(piece, word, is_live)) if isinstance(text, str) else text

        checks = [{"path": self._path(path), "contains": _around(piece, word)}]
        context = piece[max(0, word.start() - 30) : word.end() + 20]
        what = f"has {_shown(_other_word(word[0], False))} for {_shown(word[0])} in {_shown(context)}"
        return self._change(Kind.ALTERED, path, what, edit, checks)
