"""The one place where a file's bytes become text, and where edited text becomes that file's bytes again."""

import codecs
from json import detect_encoding  # For any text that has a byte order mark or starts with an ASCII character.

from mcp_workbench.core.errors import Position, WorkbenchError

_OF_EXPORTS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252")


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """The text of UTF-8, UTF-16 or UTF-32, without its byte order mark. Line ends are kept."""
    return _decoded(data, detect_encoding(data), name, errors)


def decode_export(data: bytes, name: str) -> tuple[str, bool]:
    """The text of a data file, and whether it was read as Windows-1252, as Excel's plain "CSV" is written."""
    import chardet  # It takes 0.1 s, which only a run with data pays.

    # One byte more than there is tells it that the last character is not merely cut off.
    found = chardet.detect(data, include_encodings=_OF_EXPORTS, max_bytes=len(data) + 1, no_match_encoding="utf-8")
    encoding = codecs.lookup(found["encoding"] or "utf-8").name
    text = _decoded(data, encoding, name).removeprefix("\ufeff")
    return text, encoding == "cp1252" and not text.isascii()


def _decoded(data: bytes, encoding: str, name: str, errors: str = "strict") -> str:
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding).split("\n")
        position = Position(name, len(before), len(before[-1]) + 1)
        message = f"the byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}"
        raise WorkbenchError(message, "Save the file as UTF-8.", position) from None


def encode_like(original: bytes, text: str) -> bytes:
    """The text in the encoding of the bytes that it replaces, with their byte order mark."""
    encoding = detect_encoding(original)
    if encoding in ("utf-16", "utf-32"):  # Under these names Python writes the machine's byte order, not the file's.
        order = "le" if original.startswith(codecs.BOM_UTF16_LE) else "be"
        return f"\ufeff{text}".encode(f"{encoding}-{order}")
    return text.encode(encoding)
