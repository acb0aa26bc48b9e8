"""Themes: the bundled ones and the user's own, as YAML."""

from pathlib import Path

from rich.terminal_theme import TerminalTheme
from textual.color import Color, ColorParseError
from textual.theme import Theme

from mcp_workbench.collection.format.shapes import Flag, Key, Number, Record, Text
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.folders import STORED_FORMAT, bundled_folder, config_folder
from mcp_workbench.core.jsonvalue import as_object, is_number
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Source

DEFAULT_THEME = "dark"

_COLOURS = (
    "background",
    "surface",
    "panel",
    "foreground",
    "primary",
    "secondary",
    "accent",
    "success",
    "warning",
    "error",
)
_THEME = Record(
    {
        **{
            name: Key(Text(), 'A colour such as "#7ea6ff", in quotes.', required=name == "primary") for name in _COLOURS
        },
        "format": Key(Number(whole=True, minimum=1), "The format's version. Default: 1."),
        "dark": Key(Flag(), "Whether the background is dark."),
    }
)


def read_theme(path: Path) -> Theme:
    problems: list[Problem] = []
    root = read_yaml(Source(str(path), read_text(path)))
    if is_number(version := as_object(root.value).get("format")) and version > STORED_FORMAT:
        message = "the theme was written for a newer MCP Workbench"
        raise InvalidFileError([root.child("format").problem(message, "Upgrade to read it.")])
    values = _THEME.read(root, "the theme", problems)
    for name in () if problems else filter(values.__contains__, _COLOURS):
        try:
            Color.parse(values[name])
        except ColorParseError:
            problems.append(root.child(name).problem(f"'{values[name]}' is not a colour", 'Write it like "#7ea6ff".'))
    if problems:
        raise InvalidFileError(problems)
    values.pop("format", None)
    return Theme(name=path.stem, **values)


def all_themes() -> tuple[dict[str, Theme], list[WorkbenchError]]:
    """By name, and why some files could not be read."""
    themes, errors = {}, []
    for folder in (bundled_folder("themes"), config_folder() / "themes"):
        for path in sorted(folder.glob("*.y*ml")):
            try:
                themes[path.stem] = read_theme(path)
            except WorkbenchError as error:
                errors.append(error)
    return themes, errors


def terminal_palette(theme: Theme) -> TerminalTheme:
    """Text names its colours "red", "green" and so on, as on the console. This makes them the theme's."""
    colours = theme.to_color_system().generate()

    def rgb(name: str) -> tuple[int, int, int]:
        return Color.parse(colours[name]).rgb

    eight = [
        rgb(name) for name in ("panel", "error", "success", "warning", "primary", "accent", "secondary", "foreground")
    ]
    return TerminalTheme(rgb("background"), rgb("foreground"), eight, eight)
