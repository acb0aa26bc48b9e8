"""A result's text and images, laid out for a width."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.text import Text

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.text import one_line
from mcp_workbench.tui.widgets.text import hard_wrapped, markdown, text, wrapped
from mcp_workbench.workspace.previews import ContentBlock, Pixel, preview

_MAX_MARKDOWN = 30_000
_MAX_PREVIEWS = 12


def prose_lines(words: str, width: int) -> Sequence[Text | str]:
    is_markdown = len(words) <= _MAX_MARKDOWN and any(
        mark in f"\n{words}" for mark in ("\n#", "**", "```", "\n- ", "](", "\n|")
    )
    return markdown(words, width) if is_markdown else hard_wrapped(words, width)


def content_lines(blocks: Sequence[ContentBlock], width: int, height: int, background: Pixel) -> list[Text | str]:
    """In the server's order. An image is at most `height` lines high."""
    lines: list[Text | str] = []
    previews = 0
    for block in blocks:
        about, picture = "", []
        if block.image and (previews := previews + 1) <= _MAX_PREVIEWS:
            try:
                size, rows = preview(block.image, width, height * 2, background)
                about = f" {size[0]:,}×{size[1]:,}"
                picture = [_cells(upper, lower or []) for upper, lower in zip_longest(rows[::2], rows[1::2])]
            except WorkbenchError as error:
                about = f" No preview: {error.message}."
        lines += wrapped([text((one_line(block.label), "cyan"), (about, "dim"))], width) if block.label else []
        lines += [*picture, *(prose_lines(block.text, width) if block.text else ())]
    return lines


def _cells(upper: list[Pixel], lower: list[Pixel]) -> Text:
    """A cell is two pixels high."""

    def colour(pixel: Pixel) -> str:
        return f"#{bytes(pixel).hex()}"

    pairs = zip_longest(upper, lower)
    return text(*(("▀", colour(above) + (f" on {colour(below)}" if below else "")) for above, below in pairs))
