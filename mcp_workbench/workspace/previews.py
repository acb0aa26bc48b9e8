"""A result's content in its own order, and an image as a few coloured cells."""

import io
import warnings
from typing import NamedTuple, TypeAlias

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, as_list, as_object, as_text
from mcp_workbench.reports.details import attachments
from mcp_workbench.workspace.attachments import Attachment, attachments_in

Pixel: TypeAlias = tuple[int, int, int]

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_MAX_PIXELS = 25_000_000
_SMALLEST = 8


class ContentBlock(NamedTuple):
    """One part of a result. `label` says what it is, unless it is plain text."""

    label: str
    text: str
    image: Attachment | None


class Preview(NamedTuple):
    size: tuple[int, int]
    """Of the image itself."""
    rows: list[list[Pixel]]


def content_blocks(result: Json) -> list[ContentBlock]:
    result = as_object(result)
    messages = (as_object(message).get("content") for message in as_list(result.get("messages")))
    blocks = []
    for block in map(as_object, (*as_list(result.get("content")), *as_list(result.get("contents")), *messages)):
        alone = {"content": [block]}
        words = (as_object(block.get("resource")) or block).get("text", "")
        images = (found for found in attachments_in(alone) if found.mime_type.lower().startswith("image/"))
        blocks.append(ContentBlock("".join(attachments(alone)), as_text(words), next(images, None)))
    return blocks


def preview(image: Attachment, width: int, height: int, background: Pixel) -> Preview:
    """Fitted into so many pixels, and laid on the background."""
    from PIL import Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(image.content()), formats=_FORMATS) as whole,
        ):
            size = whole.size
            if size[0] * size[1] > _MAX_PIXELS:
                raise WorkbenchError(f"it has more than {_MAX_PIXELS // 10**6} million pixels")
            scale = min(width / size[0], height / size[1], max(_SMALLEST // max(size), 1))
            wanted = max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
            whole.draft(None, wanted)
            small = whole.convert("RGBA").resize(wanted, Image.Resampling.BOX)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise WorkbenchError("it is not a whole PNG, JPEG, GIF, WebP or BMP image of a fair size") from None
    flat = Image.alpha_composite(Image.new("RGBA", wanted, background), small).convert("RGB").tobytes()
    pixels = list(zip(flat[::3], flat[1::3], flat[2::3], strict=True))
    return Preview(size, [pixels[at : at + wanted[0]] for at in range(0, len(pixels), wanted[0])])
