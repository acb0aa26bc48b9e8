"""Telling whether base64 data is of the type that it is labelled with, from its first bytes."""

import binascii
import re
from functools import cache

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/tiff": rb"II[*+]\0|MM\0[*+]",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/svg+xml": rb"\s*<svg\b",
    "audio/wav": rb"R(?:IF[FX]|F64)....WAVE",
    "audio/ogg": rb"OggS",
    "audio/flac": rb"fLaC",
    "audio/mpeg": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "application/pdf": rb"%PDF-",
    "application/zip": rb"PK(?:\x03\x04|\x05\x06)",
    "application/gzip": rb"\x1f\x8b",
}
_MAY_START_OTHERWISE = ("image/svg+xml", "image/bmp", "audio/mpeg", "audio/flac", "application/pdf", "application/zip")
_ALIASES = {
    "image/jpg": "image/jpeg",
    "audio/mp3": "audio/mpeg",
    **dict.fromkeys(("audio/x-wav", "audio/wave", "audio/vnd.wave"), "audio/wav"),
}
_HEAD = 64


def mislabelled(data: str, label: str) -> str | None:
    """What the bytes are instead. A label whose bytes are not known here is taken on trust."""
    label = label.partition(";")[0].strip().lower()
    if (label := _ALIASES.get(label, label)) not in _SIGNATURES:
        return None
    if not data:
        return "there are no bytes"
    if (head := _decoded(data[: 2 * _HEAD])) is None or (actual := _type_of(head)) == label:
        return None
    if actual and not (label == "audio/flac" and head.startswith(b"ID3")):
        return f"the bytes are {actual}"
    if head.startswith(b"data:") or _type_of(_decoded(head.decode("latin-1")) or b"") == label:
        return "the bytes were encoded twice"
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "the bytes are an HTML page"
    return None if label in _MAY_START_OTHERWISE else "the bytes do not start as that type does"


def _decoded(text: str) -> bytes | None:
    try:
        return binascii.a2b_base64("".join(text.split())[:_HEAD] + "==")
    except ValueError:
        return None


def _type_of(head: bytes) -> str | None:
    found = _signatures().match(head)
    return list(_SIGNATURES)[found.lastindex - 1] if found and found.lastindex else None


@cache
def _signatures() -> re.Pattern[bytes]:
    return re.compile(b"|".join(b"(%s)" % signature for signature in _SIGNATURES.values()), re.DOTALL)
