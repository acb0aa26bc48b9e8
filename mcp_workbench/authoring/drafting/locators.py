"""The values in an answer that a later call might need, and how a step captures each."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from mcp_workbench.authoring.drafting.bodies import body_of
from mcp_workbench.authoring.drafting.samples import MAX_TEXT, Sample
from mcp_workbench.authoring.drafting.text_checks import merged, pattern_for, pattern_of
from mcp_workbench.authoring.volatility import is_generated, key_words
from mcp_workbench.collection.templates import fill
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_list, as_object, as_text, format_path, leaves, to_json
from mcp_workbench.engine.answers import Answer
from mcp_workbench.yamlio.editor import value_at

_MAX_VALUES = 80
_MAX_ITEMS = 3
_MAX_BLOB = 100_000
_IN_PROSE = re.compile(
    r"""(?<![\w])['"`](?P<quoted>[^'"`\n]{1,60})['"`](?!\w)"""
    r"|(?P<numbered>(?<![\w.:/-])(?=[\w-]*\d)\w(?:[\w-]*\w)?(?![\w:/-]|\.\w))"
    r"|(?m:(?:^[-*•] |(?<=[a-z]): )(?P<named>[A-Za-z][\w./-]{1,60})$)"
)


@dataclass(frozen=True)
class Locator:
    """Where in an answer a value stands."""

    path: KeyPath = ()
    regex: str | None = None
    """Finds it in the text at the path, or in the answer's text. It may hold templates."""
    root: str = "$"
    item: tuple[int, str, str] | None = None
    """If the path leads through a list that others add to: at which depth, and which key of the item holds which
    variable."""

    def read(self, answer: Answer, variables: Mapping[str, Json]) -> Json:
        """None if it is not there."""
        value = body_of(answer).value if self.root == "$" else answer.values[self.root]
        path = self.path
        if self.item:
            depth, key, name = self.item
            items = as_list(value_at(value, path[:depth]))
            holds = (item for item in items if str(variables[name]) in as_text(value_at(item, (key,))))
            value, path = next(holds, None), path[depth + 1 :]
        value = value_at(value, path)
        if self.regex is None:
            return value
        pattern = fill(self.regex, lambda reference: variables.get(reference.name, ""))
        return match[1] if isinstance(value, str) and (match := re.search(pattern, value)) else None

    def as_capture(self) -> Json:
        """What `capture` is given. None if it takes a `set` step, with `as_expression`."""
        if self.item:
            return None
        path = format_path(self.path, self.root)
        if self.regex is None:
            return path
        return {"path": path, "regex": self.regex} if self.path else {"regex": self.regex}

    def as_expression(self) -> str:
        assert self.item is not None
        depth, key, name = self.item
        found = f"output{_selectors(self.path[:depth])}.filter(it, it{_selectors((key,))}.contains({name}))[0]"
        return found + _selectors(self.path[depth + 1 :])


def _selectors(path: KeyPath) -> str:
    return "".join(f".{key}" if str(key).isidentifier() and str(key).isascii() else f"[{to_json(key)}]" for key in path)


@dataclass(frozen=True)
class Found:
    """A value in an answer."""

    value: str | int
    locator: Locator
    words: tuple[str, ...]
    """What it is called there: the words of its key, or those before it in a text."""
    is_mine: bool = False
    """It is part of a list's item, or of a line, that holds a name that the test made up."""


def piece_locator(sample: Sample, text: str, start: int, piece: str, path: KeyPath = ()) -> Locator | None:
    """For a part of a text: by the words that lead up to it, and by the test's own name if its line holds that."""
    end = start + len(piece)
    line_start, line_end = text.rfind("\n", 0, start) + 1, (text + "\n").index("\n", end)
    shape = r"\d+" if piece.isdigit() and len(piece) < 6 else r"[\w-]+" if re.fullmatch(r"[\w-]+", piece) else None
    if prefixed := re.fullmatch(r"([A-Za-z]{2,}[-_])[\w-]+", piece):
        shape = rf"{prefixed[1]}[\w-]+"
    shape = shape or (f"[^{pattern_for(text[end])}\\n]+" if end < line_end else ".+")
    before = sample.tokens(text[line_start:start])
    own = next((name for name, value in sample.variables.items() if sample.is_own_word(value)), None)
    is_listed = bool(own) and text.count("\n") > 0 and sample.is_mine(text[line_start:line_end])
    for kept in (2, 4, 6, 10, len(before)):
        lead = pattern_of(merged([before[-kept:]], [sample], counts=False)) if before else ""
        if kept < len(before) and len(re.findall(r"[A-Za-z#]", lead.replace("\\d", ""))) < 2:
            continue
        anchor = "(?m)^" if kept >= len(before) and not re.search(r"[A-Za-z]{2}", lead) else ""
        regex = f"{anchor}{lead}({shape})"
        if is_listed:
            regex = f"(?m)^(?=.*{{{{{own}}}}}){'' if anchor else '.*?'}{lead}({shape})"
        found = re.search(fill(regex, lambda reference: sample.variables.get(reference.name, "")), text)
        if found and found.span(1) == (start, end):
            return Locator(path, regex)
    return None


def values_in(sample: Sample) -> list[Found]:
    """Short values and ids, without those of what other tests made; and the files that it holds or links to."""
    found = list(islice(_values(sample, sample.body.value, (), None, False), _MAX_VALUES))
    found += _under_own_keys(sample)
    blocks = {"content": as_object(sample.answer.values["result"]).get("content")}
    for path, value in leaves(blocks):
        if isinstance(value, str) and path[-1] in ("blob", "data", "uri") and len(value) < _MAX_BLOB:
            found.append(Found(value, Locator(path, root="result"), ("uri",) if path[-1] == "uri" else ("base64",)))
    return found


def _under_own_keys(sample: Sample) -> Iterator[Found]:
    """A path cannot lead through a key that the test made up, so these are found in the text."""
    own = [item for key, item in as_object(sample.body.value).items() if sample.is_mine(key)]
    for path, value in islice(leaves([] if sample.is_shared else own), _MAX_VALUES):
        if isinstance(value, str) and isinstance(key := path[-1], str) and key.isidentifier() and len(value) <= 200:
            locator = Locator(regex=f'"{key}": ?"([^"]+)"', root="text")
            if locator.read(sample.answer, {}) == value:
                yield Found(value, locator, tuple(key_words(path)), True)


def _values(
    sample: Sample, value: Json, path: KeyPath, item: tuple[int, str, str] | None, is_mine: bool
) -> Iterator[Found]:
    if isinstance(value, dict):
        keys = [key for key in value if not (sample.is_foreign(key) or sample.is_mine(key) or is_generated(key))]
        for key in sorted(keys, key=lambda key: isinstance(value[key], dict | list)):
            yield from _values(sample, value[key], (*path, key), item, is_mine) if "{{" not in key else ()
    elif isinstance(value, list):
        own = [index for index, each in enumerate(value) if sample.is_mine(each)]
        others = (index for index, each in enumerate(value) if not sample.is_foreign(each))
        for index in own[:_MAX_ITEMS] or islice(others, _MAX_ITEMS):
            way = item or (_way_to(sample, value[index], len(path)) if own and len(value) > len(own) else None)
            yield from _values(sample, value[index], (*path, index), way, is_mine or bool(own))
    elif type(value) in (str, int) and value != "" and path and not sample.is_foreign(value):
        if isinstance(value, int) or (len(value) <= 200 and "\n" not in value and value.count(" ") <= 3):
            yield Found(value, Locator(path, item=item), tuple(key_words(path)), is_mine)
        elif item is None:
            yield from _in_prose(sample, value, path)
    elif isinstance(value, str) and item is None:
        yield from _in_prose(sample, value, path)


def _way_to(sample: Sample, item: Json, depth: int) -> tuple[int, str, str] | None:
    ways = (
        (depth, key, name)
        for name, word in sample.variables.items()
        if sample.is_own_word(word) and isinstance(item, dict)
        for key, text in item.items()
        if isinstance(text, str) and word in text
    )
    return next(ways, None)


def _in_prose(sample: Sample, text: str, path: KeyPath) -> Iterator[Found]:
    seen: set[str] = set()
    at = 0
    for line in text[: MAX_TEXT * 5].split("\n"):
        start, at = at, at + len(line) + 1
        if sample.is_foreign(line) or (len(seen) >= 12 and not sample.is_mine(line)):
            continue
        for match in islice(_IN_PROSE.finditer(line[:500]), 8):
            group = match.lastgroup or 0
            piece, before = match[group], line[: match.start(group)].replace("#", " id ")
            is_key = line[match.end() :].startswith(":") and group == "quoted"
            if piece in seen or is_key or sample.is_own_word(piece):
                continue
            if locator := piece_locator(sample, text, start + match.start(group), piece, path):
                seen.add(piece)
                spoken = [word for word in re.findall(r"[A-Za-z_]+", before) if not sample.is_mine(word)][-3:]
                words = [word for name in spoken for word in key_words((name,))]
                is_id = group == "numbered" and (not words or is_generated(piece)) and "id" not in words[-1:]
                yield Found(piece, locator, (*words, *["id"] * is_id), sample.is_mine(line))
