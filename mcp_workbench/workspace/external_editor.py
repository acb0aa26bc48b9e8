"""The command that opens a file at a line, in the user's own editor."""

import os
import sys
from pathlib import Path

from mcp_workbench.client.transport.process import windows_program
from mcp_workbench.core.shell import split_words

_GOTO_EDITORS = ("code", "codium", "cursor")
_COLON_EDITORS = ("subl", "zed", "hx")


def editor_command(path: Path, line: int) -> list[str]:
    """Raises ValueError if the variable that names the editor is no command line."""
    named = (os.environ.get(name, "").strip() for name in ("VISUAL", "EDITOR"))
    given = next(filter(None, named), "notepad" if os.name == "nt" else "vi")
    program, *flags = [given] if os.path.isfile(given) else split_words(given)
    if sys.platform == "win32":
        program = windows_program(program, Path.cwd(), os.environ)
    name = Path(program).stem.lower()
    if name in _GOTO_EDITORS + _COLON_EDITORS:
        return [program, *flags, *(["--goto"] if name in _GOTO_EDITORS else []), f"{path}:{line}"]
    return [program, *flags, *([] if name == "notepad" else [f"+{line}"]), str(path)]
