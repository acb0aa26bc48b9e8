"""The only ways in which text reaches a widget. Nothing is markup, and no escape code gets through."""

import io
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.text import clip, safe

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_MAX_WRAPPED = 4000
_CARET = re.compile(r"( {6}│ ) *\^")
_TOKEN_STYLES = {
    "Token.Name.Tag": "blue",
    "Token.Literal.String": "green",
    "Token.Literal.Number": "yellow",
    "Token.Keyword": "magenta",
    "Token.Comment": "dim italic",
    "Token.Punctuation": "dim",
    "Token.Name.Label": "magenta",
    "Token.Name.Variable": "magenta",
}
_CONSOLE = Console(file=io.StringIO(), color_system="truecolor", legacy_windows=False)


def text(*parts: str | tuple[str, str] | Text) -> Text:
    """Parts are plain strings, or pairs of a string and its style."""
    joined = Text(end="")
    for part in parts:
        if isinstance(part, Text):
            joined.append_text(part)
        else:
            words, style = (part, "") if isinstance(part, str) else part
            joined.append(safe(words).replace("\t", "  "), style)
    return joined


def left_and_right(left: Text, right: Text, width: int) -> Text:
    """One line with `right` at its right edge. `left` gives way."""
    left = left.copy()
    left.truncate(max(width - right.cell_len - bool(right), 1), overflow="ellipsis", pad=True)
    return text(left, " " * bool(right), right)


def _first_difference(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))


def shortened(name: str, others: Iterable[str], width: int) -> str:
    """Cut to fit. Where others begin alike, the cut spares the part that tells them apart."""
    if cell_len(name) <= width:
        return name
    head = set_cell_size(name, width - 1).rstrip()
    alike = (_first_difference(name, other) for other in others if other != name and other.startswith(head))
    if (differs_at := max(alike, default=None)) is None or width < 8:
        return head + "…"
    head = set_cell_size(name, width // 3).rstrip() + "…"
    room = width - cell_len(head)
    tail = set_cell_size(name[::-1], room).rstrip()[::-1]
    if len(name) - len(tail) <= differs_at:
        return head + tail
    return head + set_cell_size(name[differs_at - 1 :], room - 1).rstrip() + "…"


def padded(words: str, width: int) -> str:
    """By cells, of which a wide character takes two."""
    return words + " " * (width - cell_len(words))


def wrapped(lines: Iterable[Line | Text], width: int) -> list[Text]:
    """Continuation lines keep the indentation and the bar of a quotation, and hang under a verdict's words."""
    wholes = [
        line if isinstance(line, Text) else text(*(Styled(clip(part.text, _MAX_WRAPPED), part.style) for part in line))
        for line in lines
    ]
    for at in range(1, len(wholes)):
        if caret := _CARET.fullmatch(wholes[at].plain):
            wholes[at - 1 : at + 1] = _around_caret(wholes[at - 1], wholes[at], len(caret[1]), width)
    result: list[Text] = []
    for piece in (piece for whole in wholes for piece in whole.split("\n", allow_blank=True)):
        if piece.cell_len <= width:
            result.append(piece)
            continue
        indent = min(len(piece) - len(piece.plain.lstrip(" │")), width // 2)
        hang = 2 * piece.plain.startswith(("✓ ", "✗ ", "! "), indent)
        first, *rest = piece[indent + hang :].wrap(_CONSOLE, max(width - indent - hang, 4))
        result += [text(piece[: indent + hang], first), *(text(piece[:indent], " " * hang, part) for part in rest)]
    return result


def _around_caret(source: Text, caret: Text, gutter: int, width: int) -> list[Text]:
    """A quoted line of a file is cut around the place that is meant. Wrapped, the caret would point elsewhere."""
    source = source.copy()
    if source.cell_len > width and (surplus := len(caret) - gutter - max(width - gutter, 3) * 2 // 3) > 1:
        source = text(source[:gutter], ("…", "dim"), source[gutter + surplus :])
        caret = text(caret[:gutter], caret[gutter + surplus - 1 :])
    source.truncate(width, overflow="ellipsis")
    return [source, caret]


def hard_wrapped(source: str, width: int) -> list[str]:
    """Megabytes of text as lines that fit, without looking for word breaks."""
    lines: list[str] = []
    for line in safe(source).replace("\t", "  ").split("\n"):
        size = max(width if line.isascii() or max(line) < "\u1100" else width // 2, 4)
        lines += [line] if len(line) <= size else [line[at : at + size] for at in range(0, len(line), size)]
    return lines


@cache
def _lexer(language: str) -> "Lexer":
    from pygments.lexers.data import JsonLexer, YamlLexer

    return (JsonLexer if language == "json" else YamlLexer)(stripnl=False, ensurenl=False)


def highlighted(line: str, language: str) -> Text:
    """Lines are highlighted one by one, so that only those on screen cost anything."""
    parts = []
    for token, words in _lexer(language).get_tokens(line):
        parts.append(
            (words, next((style for prefix, style in _TOKEN_STYLES.items() if str(token).startswith(prefix)), ""))
        )
    return text(*parts)


def markdown(source: str, width: int) -> Sequence[Text]:
    """Links are shown, never opened."""
    from rich.markdown import Markdown
    from rich.theme import Theme

    styles = {"code": "cyan", "link": "blue", "link_url": "blue underline", "h1": "bold magenta", "h2": "bold magenta"}
    # HTML is dropped by the renderer, and descriptions often say things like <path>.
    document = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    from markdown_it import MarkdownIt

    document.parsed = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).parse(safe(source))
    with _CONSOLE.use_theme(Theme({f"markdown.{name}": style for name, style in styles.items()})):
        rendered = _CONSOLE.render_lines(document, _CONSOLE.options.update(width=max(width, 10)), pad=False)
    lines = [Text.assemble(*((safe(segment.text), segment.style or "") for segment in line)) for line in rendered]
    for line in lines:
        line.rstrip()
    return lines[next((at for at, line in enumerate(lines) if line), 0) :]


def bar(fraction: float, width: int, style: str = "blue") -> Text:
    filled = round(min(max(fraction, 0), 1) * width)
    return text(("━" * filled, style), ("─" * (width - filled), "dim"))
