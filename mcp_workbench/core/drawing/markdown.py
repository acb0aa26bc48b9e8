"""Writing Markdown in which a server's text stays text: no markup, HTML, link, image, mention or formula."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.text import safe

# No escape keeps a forge from linking an address, a mention or an issue's number, so such a word is set as code.
_LINKED = re.compile(r"(?i)://|www\.|@\w|#\d|\bGH-\d|(?<!\w):[a-z0-9_+-]+:")
_PIECE = re.compile(r"`[^`]+`|[^\s`]+|.")
_AROUND_A_WORD = re.compile(r"""([(\['"]*+)(.*[^)\]'".,;:!?])?(.*)""")
# After a brace, site generators look for templates and attributes.
_MARKUP = re.compile(r"[\\*\[\]~$#]|(?<=\{)[{%:]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;", "`": "&#96;"})
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=:])")
_FENCED = re.compile(r"^[ \t]*```[\w-]*[ \t]*\n((?:(?![ \t]*```).*\n)++)[ \t]*```[ \t]*$", re.MULTILINE)
_LINE = re.compile(r"(?:([-*+•]|[0-9]{1,3}\.) +(?=\S))?(?:\*\*([^*\s][^*]*)\*\*(?= |$))?(.*)")


def escape(text: str) -> str:
    """One line, fit for a sentence, a heading or a cell. What the text put in backticks is still set as code."""
    runs: list[tuple[bool, list[str]]] = []
    for is_code, piece in (part for word in _PIECE.findall(_one_line(text)) for part in _parts(word) if part[1]):
        if not runs or runs[-1][0] != is_code:  # Two spans that touched would be read as something else.
            runs.append((is_code, []))
        runs[-1][1].append(piece)
    line = "".join(code("".join(pieces)) if is_code else _literal("".join(pieces)) for is_code, pieces in runs)
    return _BLOCK_START.sub(r"\1\\\2", line)


def _parts(piece: str) -> list[tuple[bool, str]]:
    if piece.startswith("`"):
        return [(True, piece[1:-1])] if piece.strip("` ") else [(False, piece)]
    if _LINKED.search(piece) and (word := _AROUND_A_WORD.fullmatch(piece)) and word[2]:
        return [(False, word[1]), (True, word[2]), (False, word[3])]
    return [(False, piece)]


def _literal(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)


def code(text: str) -> str:
    """One line, as it is, in a code span."""
    text = _shown(text).replace("\n", " ")
    if not text.strip():
        return "` `"
    ticks, space = _backticks(text, 1), " " * (text[0] in "` " or text[-1] in "` ")
    return f"{ticks}{space}{text}{space}{ticks}"


def fenced(text: str, language: str = "text") -> str:
    """Any text, as it is, in a block. `language` must be ours."""
    fence = _backticks(text := _shown(text), 3)
    return f"{fence}{language}\n{text}\n{fence}"


def paragraphs(text: str) -> str:
    """A longer text that keeps its lines, its lists, its blocks of code and the bold words that lead a line."""
    blocks = []
    for index, piece in enumerate(_FENCED.split(_shown(text))):
        if index % 2:
            blocks.append(fenced(textwrap.dedent(piece).rstrip()))
            continue
        for paragraph in re.split(r"\n\s*\n", piece):
            lines = [_line(line.strip()) for line in paragraph.splitlines() if line.strip()]
            blocks += ["  \n".join(lines)] if lines else []
    return "\n\n".join(blocks)


def _line(line: str) -> str:
    match = _LINE.fullmatch(line)
    assert match, "every part is optional"
    marker, lead, rest = match.groups("")
    marker = marker if marker.endswith(".") else marker and "-"
    return " ".join(filter(None, (marker, lead and f"**{escape(lead)}**", escape(rest))))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, right: Sequence[int] = ()) -> str:
    """Of cells that came from `escape` or `code`. `right` are the columns of numbers."""
    rule = ["--:" if index in right else "---" for index in range(len(header))]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in (header, rule, *rows))


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


def _shown(text: str) -> str:
    return safe(escape_invisible(text))


def _one_line(text: str) -> str:
    return " ".join(_shown(text).split())


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
