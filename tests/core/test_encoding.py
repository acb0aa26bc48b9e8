"""Bytes to text, and back."""

import pytest

from mcp_workbench.core.encoding import decode, decode_export, encode_like
from mcp_workbench.core.errors import WorkbenchError

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
MARKS = {"unmarked": "", "marked": "\ufeff"}
MISLEADING = [
    "",
    "{}",
    "A=é",
    "name: 日本語 😀\r\n",
    'text: "\x1b[31mred\x1b[0m"\n',
    'html: <meta charset="windows-1252"> é\n',
    "GIF89a,Ã©\n",
]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("mark", MARKS)
def test_text_is_read_as_it_was_written(mark, encoding):
    assert [decode((MARKS[mark] + text).encode(encoding), "file") for text in MISLEADING] == MISLEADING


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("mark", MARKS)
def test_an_edit_keeps_the_encoding_the_byte_order_and_the_mark(mark, encoding):
    original = f"{MARKS[mark]}name: é\r\n".encode(encoding)
    assert encode_like(original, "name: 日\r\n") == f"{MARKS[mark]}name: 日\r\n".encode(encoding)


def test_a_new_file_is_plain_utf_8():
    assert encode_like(b"", "é") == b"\xc3\xa9"


DAMAGED = [
    ("é\nab".encode() + b"\xe9\n", "file:2:3: the byte 0xe9 is not valid UTF-8"),
    (b"\xef\xbb\xbfab\xe9\n", "file:1:3: the byte 0xe9 is not valid UTF-8"),
    ("\ufeffa\nbc".encode("utf-16-le")[:-1], "file:2:2: the byte 0x63 is not valid UTF-16-LE"),
    ("\ufeffab".encode("utf-16-be") + b"\xdc\x00", "file:1:3: the byte 0xdc is not valid UTF-16-BE"),
    (b"\x89PNG\r\n\x1a\n\x81", "file:1:1: the byte 0x89 is not valid UTF-8"),
]


@pytest.mark.parametrize(("data", "expected"), DAMAGED)
def test_damage_is_refused_with_its_place(data, expected):
    with pytest.raises(WorkbenchError) as raised:
        decode(data, "file")
    at = raised.value.position
    assert f"{at.file}:{at.line}:{at.column}: {raised.value.message}" == expected


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("text", ["title\nMilk", "題名\n日本語のテキスト\n", *MISLEADING[3:]])
def test_an_export_in_unicode_is_read_as_it_was_written(text, mark, encoding):
    assert decode_export((MARKS[mark] + text).encode(encoding), "file") == (text, False)


@pytest.mark.parametrize("text", ["title\n€5 café", "t\né", "title\n" + "x\n" * 200_000 + "é\n"], ids=len)
def test_an_export_may_be_windows_1252(text):
    assert decode_export(text.encode("cp1252"), "file") == (text, True)


@pytest.mark.parametrize("data", [data for data, _ in DAMAGED[2:]] + [b"title\nab\x81\n"])
def test_an_export_in_no_encoding_is_refused(data):
    with pytest.raises(WorkbenchError, match="is not valid UTF-"):
        decode_export(data, "file")


def test_no_other_file_may_be_windows_1252():
    with pytest.raises(WorkbenchError, match="0xe9 is not valid UTF-8"):
        decode(b"caf\xe9\n", "file")
