"""Tracebacks that Rich has laid out, as Python prints them.

The Python SDKs log through Rich where it is installed. On a pipe it folds a traceback into a column some 37
characters wide, breaking paths and words, or draws it in a box.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

_HEADER = "Traceback (most recent call last):"
_LINK = "During handling of the above exception, another exception occurred:"
_START = re.compile(r"( {8,})(╭─+ |  \+ Exception Group )?Traceback( \(most|$)|╭─+ Traceback \(most")
_OPENING = re.compile(r"Traceback \(most|The above exception was|During handling of the above|╭─")
_EXCEPTION = re.compile(r"([\w<>]+\.)*_?[A-Z]\w*(: |:?$)")
_GOES_ON = re.compile(r" +[|+]|  File(?!.*, in \S)")
_CARETS = re.compile(r"\s*[~^]+$")
_BOXED_FRAME = re.compile(r"(?P<file>.+):(?P<line>\d+) ?in ?(?P<function>\S+)$")
_BOXED_CODE = re.compile(r"(?P<mark>❱| ) +\d+ (?P<code>.*)")


def unwrapped(lines: Sequence[str]) -> list[str]:
    result: list[str] = []
    index = 0
    while index < len(lines):
        if not (found := _START.match(lines[index])):
            result.append(lines[index])
            index += 1
            continue
        margin = found[1] or ""
        end = next((at for at in range(index, len(lines)) if not lines[at].startswith(margin)), len(lines))
        pieces = [line[len(margin) :] for line in lines[index:end]]
        width = max(map(len, pieces))
        result += _joined(list(_unboxed(pieces)), width) if margin else _unboxed(pieces)
        index = end
    return result


def _unboxed(pieces: list[str]) -> Iterator[str]:
    place = ""
    in_box = False
    rest = iter(pieces)
    for piece in rest:
        if piece.startswith("╭─") and " Sub-exception " in piece:  # A member of a group has a box around its box.
            inner = [row[2:].removesuffix("│").rstrip() for row in takewhile(lambda row: row.startswith("│"), rest)]
            yield from (_LINK, *_joined(list(_unboxed(list(filter(None, inner)))), len(piece) - 4))
        elif piece.startswith(("╭─", "╰─")):
            yield from _frame(place)
            in_box, place = piece.startswith("╭"), ""
            yield from [_HEADER] * in_box
        elif not in_box:
            yield piece
        else:
            text = piece[2:].removesuffix("│").rstrip()
            code = _BOXED_CODE.match(text)
            if not text or code or text.startswith((" ", "╭", "│", "╰")):
                yield from _frame(place)
                place = ""
                if code and code["mark"] == "❱":
                    yield "    " + code["code"].lstrip("│ ")
            else:
                place += text


def _frame(place: str) -> Iterator[str]:
    if frame := _BOXED_FRAME.match(place):
        yield f'  File "{frame["file"]}", line {frame["line"]}, in {frame["function"]}'


def _joined(pieces: list[str], width: int) -> list[str]:
    """Rich breaks between words, and within a word only if that is wider than the column."""
    words_whole: list[tuple[str, int]] = []  # With the width of the last row that each took.
    is_cut = False
    for piece in pieces:
        if _CARETS.match(piece):
            is_cut = False
            continue
        if is_cut and not piece.startswith(" "):
            words_whole[-1] = (words_whole[-1][0] + piece, len(piece))
        else:
            words_whole.append((piece, len(piece)))
        is_cut = len(piece) == width and " " not in piece and not piece.endswith((":", ","))
    lines: list[str] = []
    taken = 0
    for piece, last_row in words_whole:
        in_frame = bool(lines) and lines[-1].startswith(" ")
        is_exception = in_frame and _EXCEPTION.match(piece) and not _GOES_ON.match(lines[-1])
        if not lines or piece.startswith(" ") or _OPENING.match(piece) or is_exception:
            lines.append(piece)
        elif lines[-1].strip() == "|" and not _EXCEPTION.match(piece):  # A line of code, which lost its indent.
            lines[-1] += f"     {piece}"
        elif in_frame or taken + 1 + len(piece.split(" ")[0]) > width:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
        taken = last_row
    return lines
