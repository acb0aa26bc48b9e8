"""Where hosts keep their configs, and what a config's place says about it."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.servers.configs.model import Syntax

PROJECT_CONFIG = ".mcp.json"

_IN_A_PROJECT = (
    PROJECT_CONFIG,
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".zed/settings.json",
    "opencode.json",
    "opencode.jsonc",
)
_SETTINGS_FOLDERS = {*(name.partition("/")[0] for name in _IN_A_PROJECT if "/" in name), ".claude-plugin"}
_CLINE = "settings/cline_mcp_settings.json"


def claude_code_config() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"


def user_configs() -> list[Path]:
    """Whether they exist or not."""
    home, environ = Path.home(), os.environ
    dot_config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    apps = home / "Library" / "Application Support" if sys.platform == "darwin" else dot_config
    on_windows: list[Path] = []
    if sys.platform == "win32":
        apps = Path(environ.get("APPDATA") or home / "AppData" / "Roaming")
        on_windows = [apps / "Zed" / "settings.json", apps / "Block" / "goose" / "config" / "config.yaml"]
    # Installed as MSIX, Claude Desktop has a roaming folder of its own.
    packages = Path(environ.get("LOCALAPPDATA") or home / "AppData" / "Local") / "Packages"
    return [
        claude_code_config(),
        *sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json")),
        apps / "Claude" / "claude_desktop_config.json",
        home / ".cursor" / "mcp.json",
        apps / "Code" / "User" / "mcp.json",
        apps / "Code" / "User" / "settings.json",
        Path(environ.get("CODEX_HOME") or home / ".codex") / "config.toml",
        home / ".gemini" / "settings.json",
        *sorted((home / ".gemini" / "extensions").glob("*/gemini-extension.json")),
        Path(environ.get("COPILOT_HOME") or home / ".copilot") / "mcp-config.json",
        home / ".codeium" / "windsurf" / "mcp_config.json",
        apps / "Code" / "User" / "globalStorage" / "saoudrizwan.claude-dev" / _CLINE,
        home / ".cline" / "data" / _CLINE,
        dot_config / "zed" / "settings.json",
        dot_config / "opencode" / "opencode.json",
        dot_config / "opencode" / "opencode.jsonc",
        dot_config / "goose" / "config.yaml",
        *on_windows,
    ]


def project_folders(folder: Path) -> Iterator[Path]:
    """This folder and those above it, within the same repository and no higher than the home folder."""
    for parent in (folder, *folder.parents):
        yield parent
        if os.path.exists(parent / ".git") or parent == Path.home():
            return


def project_config(folder: Path, name: str = PROJECT_CONFIG) -> Path | None:
    return next((parent / name for parent in project_folders(folder) if os.path.isfile(parent / name)), None)


def known_configs() -> list[Path]:
    """The configs that exist in the usual places, the project's before the user's."""
    users = user_configs()
    projects = (path for name in _IN_A_PROJECT if (path := project_config(Path.cwd(), name)) and path not in users)
    return [path for path in dict.fromkeys([*projects, *users]) if os.path.isfile(path)]


def home_of(path: Path) -> Path:
    """The folder of the project, plugin or extension that a config belongs to."""
    return path.parent.parent if path.parent.name in _SETTINGS_FOLDERS else path.parent


def working_folder(path: Path) -> Path:
    """A user-wide config belongs to no project, so its host starts servers wherever it runs itself."""
    is_in_dot_folder = path.parent.parent == Path.home() and path.parent.name.startswith(".")
    is_users = home_of(path) == Path.home() or is_in_dot_folder or path.parent.name in ("Claude", "User")
    return Path.cwd() if is_users or path in user_configs() else home_of(path)


def syntax_of(path: Path, root: str, config: JsonObject) -> Syntax:
    """By the key that holds the servers, or else by the file's name. Most hosts have much the same syntax."""
    if root in ("mcp_servers", "context_servers"):
        return Syntax.NONE
    if root == "mcp":
        return Syntax.OPENCODE
    is_gemini = ".gemini" in path.parts or path.name == "gemini-extension.json"
    is_gemini |= path.name == "settings.json" and "mcpServers" in config
    return (
        Syntax.BRACED | Syntax.BARE
        if is_gemini or root == "extensions" or path.name == "mcp-config.json"
        else Syntax.BRACED
    )
