"""The one place where a file's bytes become text, and where edited text becomes that file's bytes again."""

import codecs
from collections.abc import Callable
from json import detect_encoding  # For any text that has a byte order mark or starts with an ASCII character.

from mcp_workbench.core.errors import Position, WorkbenchError


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """The text of UTF-8, UTF-16 or UTF-32, without its byte order mark. Line ends are kept."""
    encoding = detect_encoding(data)
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding).split("\n")
        position = Position(name, len(before), len(before[-1]) + 1)
        message = f"the byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}"
        raise WorkbenchError(message, "Save the file as UTF-8.", position) from None


def decode_export(data: bytes, name: str, on_windows_1252: Callable[[int], None]) -> str:
    """`decode`, or Windows-1252: Excel's plain "CSV" is in a code page that the file does not name.

    The callback gets the first line that is not UTF-8. A file with any UTF-8 sequence in it is damaged instead,
    and is refused: the detector libraries would garble it.
    """
    try:
        return decode(data, name)
    except WorkbenchError as error:
        if detect_encoding(data) != "utf-8" or not data.decode(errors="ignore").isascii():
            raise
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            raise error from None
        on_windows_1252(error.position.line if error.position else 1)
        return text


def encode_like(original: bytes, text: str) -> bytes:
    """The text in the encoding of the bytes that it replaces, with their byte order mark."""
    encoding = detect_encoding(original)
    if encoding in ("utf-16", "utf-32"):  # Under these names Python writes the machine's byte order, not the file's.
        order = "le" if original.startswith(codecs.BOM_UTF16_LE) else "be"
        return f"\ufeff{text}".encode(f"{encoding}-{order}")
    return text.encode(encoding)
