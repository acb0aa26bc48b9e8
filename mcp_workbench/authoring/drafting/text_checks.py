"""The strictest checks that every sample of a text passes."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_workbench.authoring.drafting.samples import MARK, MAX_TEXT, Sample, Token, skeleton
from mcp_workbench.collection.templates import UNIQUE_WORD, escape
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import secrets_in_text

_LONGEST_PINNED = 1500
_LONGEST_LINE = 300
_CHUNK = 90
_MAX_CHUNKS = 8
_MAX_LINES = 6
_ID_LABEL = re.compile(r"""(?i)(?:(?:\b|_)id\b["'`*:= ]{1,5}|#)$""")
_SPECIAL = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "{": "[{]", "\\": r"[\\]"}


class Piece(NamedTuple):
    """A part of what a text is expected to be."""

    pattern: str
    template: str | None = None
    """None if it varies, and only its pattern is known."""


def literal(text: str) -> Piece:
    return Piece(pattern_for(text), text)


def pattern_for(text: str) -> str:
    """Like `re.escape`, but readable, and safe to put before a template."""
    return "".join(_SPECIAL.get(char) or (f"\\{char}" if char in ".^$*+?()[]|" else char) for char in text)


def variable(name: str, samples: Sequence[Sample]) -> Piece:
    if not name:
        return Piece(r"\w+")
    is_plain = all(re.fullmatch(r"[\w -]+", str(sample.variables.get(name))) for sample in samples)
    return Piece(f"{{{{{name}}}}}" if is_plain else ".+", f"\ue000{name}\ue001")


def template_of(pieces: Sequence[Piece]) -> str | None:
    """The whole text, if none of it varies."""
    if any(piece.template is None for piece in pieces):
        return None
    marked = "".join(piece.template or "" for piece in pieces)
    if "\\\ue000" in marked or "{{" in marked:  # There is no way to write a backslash before a template.
        return None if "\ue000" in marked else str(escape(marked))
    return MARK.sub(r"{{\1}}", marked)


def pattern_of(pieces: Sequence[Piece]) -> str:
    return "".join(piece.pattern for piece in pieces)


def merged(rows: Sequence[list[Token]], samples: Sequence[Sample], *, counts: bool = True) -> list[Piece]:
    """What one line of each sample has in common. Without `counts`, its numbers are left open."""
    shortest = min(map(len, rows))
    if all(len(row) == shortest for row in rows):
        columns = list(zip(*rows, strict=True))
        if all(len({token.text[0].isalnum() for token in column if not token.pattern}) <= 1 for column in columns):
            return list(_pieces(columns, samples, counts))

    def alike(index: int) -> bool:
        return len({skeleton([row[index]], counts=False) for row in rows}) == 1

    head = next((index for index in range(shortest) if not alike(index)), shortest)
    tail = next((index for index in range(shortest - head) if not alike(-1 - index)), shortest - head)
    start = list(zip(*(row[:head] for row in rows), strict=True))
    end = list(zip(*(row[len(row) - tail :] for row in rows), strict=True))
    return [*_pieces(start, samples, counts), Piece(".*"), *_pieces(end, samples, counts)]


def _pieces(columns: Sequence[Sequence[Token]], samples: Sequence[Sample], counts: bool) -> Iterator[Piece]:
    before, follows_count = "", False
    for column in columns:
        piece, text = _piece(column, samples, before, counts), column[0].text
        if follows_count and text.isalpha() and len({token.text.removesuffix("s") for token in column}) == 1:
            varies = len({token.text for token in column}) > 1
            piece = Piece(f"{text.removesuffix('s')}s?") if varies or text.endswith("s") else piece
        follows_count = (piece.template is None and text.isdigit()) or (follows_count and text == " ")
        before = (before + text)[-30:]
        yield piece


def _piece(column: Sequence[Token], samples: Sequence[Sample], before: str, counts: bool) -> Piece:
    texts = [token.text for token in column]
    text, varies = texts[0], len(set(texts)) > 1
    if not varies and (mark := MARK.fullmatch(text)):
        return variable(mark[1], samples)
    has_digit = any(map(str.isdigit, text))
    is_id = has_digit and bool(_ID_LABEL.search(before))
    owner = "".join(re.findall(r"[a-z]+", before.lower())[-1:])
    for name in samples[0].variables:
        is_equal = all(str(sample.variables.get(name)) == own for sample, own in zip(samples, texts, strict=True))
        if is_equal and (varies or is_id or column[0].pattern or (owner and owner in name.split("_"))):
            return variable(name, samples)
    patterns = {token.pattern for token in column}
    if len(patterns) == 1 and column[0].pattern:
        return Piece(column[0].pattern)
    was_sent = text in samples[0].sent
    if not varies and not any(patterns) and (was_sent or not (is_id or (has_digit and not counts))):
        return literal(text)
    shapes = (r"\d{1,5}", r"\d+"), (r"[\d.]{1,20}(?<!\d{6})", r"[\d.]+"), (" +", " +"), (r"[\w-]+", r"[\w-]+")
    return Piece(next((shown for shape, shown in shapes if all(re.fullmatch(shape, own) for own in texts)), ".+"))


class TextChecks(NamedTuple):
    exact: str | None
    """The whole text as a template, if it is short and the same in every sample."""
    checks: list[JsonObject]


def describe_text(
    texts: Sequence[str], samples: Sequence[Sample], *, counts: bool = True, before: str | None = None
) -> TextChecks:
    """`before` is the first sample's text before a write, whose effect is then all that is checked of a long text."""
    lines = [_without_secrets(text[:MAX_TEXT]).split("\n") for text in texts]
    is_listing = any(sample.is_foreign(text) for sample, text in zip(samples, texts, strict=True))
    if len({len(own) for own in lines}) > 1 or (is_listing and len(lines[0]) > 1) or _is_shuffled(lines, samples):
        return TextChecks(None, _some_lines(lines, samples, before, counts=False))
    if len(lines[0]) > 2 and before is not None and (changed := _some_lines(lines, samples, before, counts)):
        return TextChecks(None, changed)
    others = {len(re.findall(UNIQUE_WORD, sample.marked(text))) for sample, text in zip(samples, texts, strict=True)}
    if max(others) > 1 and samples[0].is_mine(texts[0]):  # A listing on one line.
        return TextChecks(None, own_words_in(texts, samples))
    kept = range(len(lines[0]))
    is_cut = len(kept) > 200 or any(len(text) > MAX_TEXT for text in texts)
    rows = [
        merged([sample.tokens(own[index]) for sample, own in zip(samples, lines, strict=True)], samples, counts=counts)
        for index in (kept[: max(1, min(len(kept) - 1, 20))] if is_cut else kept)
    ]
    whole = template_of([piece for row in rows for piece in (literal("\n"), *row)][1:])
    if whole is not None and not is_cut and len(whole) <= _LONGEST_PINNED:
        return TextChecks(whole, [])
    checks = _chunks(rows, is_whole=not is_cut)
    is_steady = whole is not None and len({len(text) for text in texts}) == 1 and "{{" not in whole
    return TextChecks(None, checks + [{"length": len(texts[0])}] * is_steady)


def own_words_in(texts: Sequence[str], samples: Sequence[Sample]) -> list[JsonObject]:
    """A check for each name that the test made up and that every sample shows."""
    found = [
        [sample.marked(word) for word in sample.own_words if word in text]
        for sample, text in zip(samples, texts, strict=True)
    ]
    common = [word for word in found[0] if all(word in other for other in found)]
    return [{"contains": MARK.sub(r"{{\1}}", word)} for word in common[:3]]


def _without_secrets(text: str) -> str:
    for secret in set(secrets_in_text(text)):
        text = text.replace(secret, "***") if len(secret) >= 8 and "wb" not in secret else text
    return text


def _is_shuffled(lines: Sequence[list[str]], samples: Sequence[Sample]) -> bool:
    marked = [[sample.marked(line) for line in own] for sample, own in zip(samples, lines, strict=True)]
    return any(own != marked[0] and sorted(own) == sorted(marked[0]) for own in marked)


def _chunks(rows: Sequence[list[Piece]], *, is_whole: bool) -> list[JsonObject]:
    """The text from its start to its end, in patterns that are short enough to read."""
    patterns = [pattern_of(row) if len(pattern_of(row)) <= _LONGEST_LINE else _start_of(row) for row in rows]
    chunks = [patterns[0]]
    for pattern in patterns[1:]:
        if len(chunks[-1]) + len(pattern) <= _CHUNK or not pattern:
            chunks[-1] += rf"\n{pattern}"
        else:
            chunks.append(pattern)
    last = len(chunks) - 1
    anchored = [
        (r"\n" if index else "^") + chunk + (r"\n" if index < last else "$" if is_whole else "")
        for index, chunk in enumerate(chunks)
    ]
    if len(anchored) > _MAX_CHUNKS:
        ends = (anchored[0], anchored[-1])
        best = sorted(anchored, key=lambda chunk: (chunk not in ends, "{{" not in chunk))[:_MAX_CHUNKS]
        anchored = [chunk for chunk in anchored if chunk in best]
    return [{"matches": chunk} for chunk in dict.fromkeys(anchored) if chunk not in ("^.*$", "^.+$")]


def _start_of(row: list[Piece]) -> str:
    """A long line by its start, and the variables in the rest of it."""
    start = ""
    for index, piece in enumerate(row):
        if len(start) + len(piece.pattern) > _CHUNK:
            rest = [piece.pattern for piece in row[index:] if piece.pattern.startswith("{{")]
            return ".*".join([start, *rest[:2], ""])
        start += piece.pattern
    return start


def _some_lines(
    lines: Sequence[list[str]], samples: Sequence[Sample], before: str | None, counts: bool
) -> list[JsonObject]:
    """Of a listing whose length or order varies: its heading, and the lines about what the test made."""
    indexes = [
        {skeleton(tokens := sample.tokens(line), counts=counts): tokens for line in _telling(own, sample)}
        for sample, own in zip(samples, lines, strict=True)
    ]
    first = samples[0]
    old = {skeleton(first.tokens(line), counts=counts) for line in _telling((before or "").split("\n"), first)}
    checks: list[JsonObject] = []
    for key, tokens in indexes[0].items():
        if key in old or not all(key in index for index in indexes) or not re.search(r"\w\w|\ue000", key):
            continue
        row = merged([index[key] for index in indexes], samples, counts=counts)
        pattern = pattern_of(row) if len(tokens) < _LONGEST_LINE / 2 else _start_of(row)
        # In a list that is written as JSON, the last item has no comma.
        checks.append({"matches": f"(?m)^{pattern[:-1]},?$" if pattern.endswith(",") else f"(?m)^{pattern}$"})
    best = sorted(checks, key=lambda check: "{{" not in check["matches"])[:_MAX_LINES]
    checks = [check for check in checks if check in best]
    if before is None and not any("{{" in check["matches"] for check in checks):
        checks += own_words_in(["\n".join(own) for own in lines], samples)
    return checks


def _telling(lines: list[str], sample: Sample) -> Iterator[str]:
    """The lines that do not describe what another test made. A record goes on to the next blank line."""
    is_shared = sample.is_foreign(lines)
    owner = "heading"
    for line in lines[:2000]:
        if sample.is_foreign(line):
            owner = "other"
        elif sample.is_mine(line):
            owner = "me"
            yield line
        elif not line.strip():
            owner = "other"
        elif not is_shared or owner == "heading" or (owner == "me" and line[0].isspace()):
            owner = "other" if owner == "heading" else owner
            yield line
