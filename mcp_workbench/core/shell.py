"""Command lines, as this system's shell splits and quotes them."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable

_QUOTED_OR_APOSTROPHE = re.compile(r""""[^"]*"|(?<!\w)'[^']*'|(')""")


def split_words(line: str) -> list[str]:
    """Expands nothing. On Windows, a backslash is a character, and so is the apostrophe within a word."""
    if os.name != "nt":
        return shlex.split(line)
    lexer = shlex.shlex(_QUOTED_OR_APOSTROPHE.sub(lambda match: '"\'"' if match[1] else match[0], line), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return list(lexer)


def joined(words: Iterable[str]) -> str:
    """For the user to paste. Windows' own shell knows no single quotes."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def quoted(word: str) -> str:
    return joined([word])
