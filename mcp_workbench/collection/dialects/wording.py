"""Hints name native keys. In another tool's file, they must name that tool's."""

from contextlib import AbstractContextManager

from mcp_workbench.collection.dialects.detect import OCARINA, ORCHESTRA
from mcp_workbench.core.wording import Reader, addressing, worded

CONVERT_FIRST = "Convert the file with 'workbench convert', then"
_READERS: dict[str | None, Reader] = {ORCHESTRA: "orchestra", OCARINA: "ocarina"}


def in_words_of(dialect: str | None) -> AbstractContextManager[None]:
    return addressing(_READERS.get(dialect))


def length_operator() -> str:
    return worded("the 'length' operator", orchestra="'jsonpath_len_eq'")


def expect_an_error() -> str:
    return worded("expect 'is_error: true'", orchestra="add an assert with 'op: is_error'")
