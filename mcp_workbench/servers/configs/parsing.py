"""A config's text as data: JSON with comments and trailing commas, TOML or YAML."""

import json
import re
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.jsonvalue import Json, parse_json
from mcp_workbench.yamlio.source import Source, plain

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")


def parsed_config(path: Path) -> Json:
    text, name = read_text(path), display_path(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _parse_yaml(text, name)
    return _parse_toml(text, name) if path.suffix.lower() == ".toml" else parse_lenient_json(text, name)


def _parse_yaml(text: str, name: str) -> Json:
    from mcp_workbench.yamlio.reader import read_yaml

    return plain(read_yaml(Source(name, text)).value)


def _parse_toml(text: str, name: str) -> Json:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "Look for a missing or curly quote there. Put a Windows path in single quotes."
        raise WorkbenchError(f"{name} is not valid TOML: {error}", hint) from None


def parse_lenient_json(text: str, name: str) -> Json:
    """JSON with comments and trailing commas. They are blanked out, so that positions stay true."""
    stripped = text
    for pattern in (_COMMENT, _TRAILING_COMMA):
        stripped = pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), stripped)
    try:
        return parse_json(stripped) if stripped.strip() else {}
    except json.JSONDecodeError as error:
        position = Source(name, text).position(error.lineno - 1, error.colno - 1)
        if re.search("[“”]", position.source_line):
            hint = "Replace the curly quotes with straight ones."
        elif "\\" in stripped[max(error.pos - 1, 0) : error.pos + 1]:
            hint = "Double each backslash in a Windows path."
        else:
            hint = "Look for a missing comma, quote or bracket just before this place."
        raise WorkbenchError(f"invalid JSON: {error.msg}", hint, position) from None
    except ValueError as error:
        raise WorkbenchError(f"{name} is not valid JSON: {error}") from None
