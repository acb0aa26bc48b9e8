"""Writing styled lines. All text passes `safe`, so the only escape codes that reach a terminal are ours."""

import contextlib
import os
import re
import shutil
from typing import NamedTuple, TextIO, TypeAlias

from mcp_workbench.core.text import clip, safe

_CODES = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
}


class Styled(NamedTuple):
    """A piece of text with its style."""

    text: str
    style: str = ""
    """Words such as "bold red", which Rich understands too."""


Line: TypeAlias = list[Styled]


def plain_text(lines: list[Line]) -> str:
    return "\n".join(safe("".join(part.text for part in line)) for line in lines)


def indented(lines: list[Line], width: int) -> list[Line]:
    return [[Styled(" " * width), *line] if line else line for line in lines]


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


class Terminal:
    """An output stream that takes styled lines, and shows colour and a status line where it can."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_interactive = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colour = self.is_interactive and not os.environ.get("NO_COLOR")
        self._in_github_actions = in_github_actions()
        self._has_status = False

    @property
    def width(self) -> int:
        return shutil.get_terminal_size((100, 24)).columns

    def print(self, *parts: str | Styled) -> None:
        self.print_lines([[Styled(part) if isinstance(part, str) else part for part in parts]])

    def print_lines(self, lines: list[Line]) -> None:
        text = "".join(map(self._render_line, lines))
        if self._in_github_actions:  # Its runner would take these for commands, whoever wrote them.
            text = re.sub(r"(?m)^([^\S\n]*)::", r"\1: :", text).replace("##[", "## [")
        self._write(text)

    def print_commands(self, text: str) -> None:
        """For a CI system to obey. The caller has escaped what is in them."""
        self._write(text)

    def status(self, text: str) -> None:
        """A line that the next output replaces. Only a terminal shows it."""
        if self.is_interactive and (text or self._has_status):
            self._write(self._render(Styled(clip(safe(text).replace("\n", " "), self.width - 2), "dim")))
            self._has_status = bool(text)

    def _render_line(self, line: Line) -> str:
        if self._colour:
            return "".join(map(self._render, line)) + "\n"
        return safe("".join([part.text for part in line])) + "\n"

    def _render(self, part: Styled) -> str:
        text = safe(part.text)
        if not (self._colour and part.style and text):
            return text
        return f"\x1b[{';'.join(_CODES[word] for word in part.style.split())}m{text}\x1b[0m"

    def _write(self, text: str) -> None:
        # A reader that has left, such as `head`, is no reason to abandon a run.
        with contextlib.suppress(OSError):
            self._stream.write(("\r\x1b[2K" if self._has_status else "") + text)
            self._stream.flush()
        self._has_status = False
