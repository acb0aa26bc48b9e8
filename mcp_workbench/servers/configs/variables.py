"""Turning the hosts' variables into values, or into our templates."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.collection.templates import escape
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.jsonvalue import Json, as_text
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.servers.configs.model import HostServer, Syntax
from mcp_workbench.servers.configs.places import home_of

_VARIABLE = re.compile(
    r"\$\{(?P<braced>(?:[^{}]|\$\{[^{}]+\})+)\}|\{(?P<opencode>(?:env|file):[^{}]+)\}|\$(?P<bare>[A-Za-z_]\w*)"
    r"|%[A-Z_][A-Z0-9_]{2,}%"
)
_SYNTAXES = {"braced": Syntax.BRACED, "opencode": Syntax.OPENCODE, "bare": Syntax.BARE}
_NAME = re.compile(r"[A-Za-z_]\w*")
_OF_THE_HOST = re.compile(r"(?:config|command|workspaceFolder|extensionInstallFolder):.+")


class Input(NamedTuple):
    """A value that the host would ask its user for."""

    default: Json = None
    is_secret: bool = False
    is_required: bool = True
    keeps_its_name: bool = False
    """It is an environment variable already."""


@dataclass
class Filler:
    """Fills the variables of one entry as its host would. What it leaves, it notes in the server's `unfilled`."""

    server: HostServer
    environ: Mapping[str, str]
    syntax: Syntax = Syntax.BRACED
    inputs: Mapping[str, Input] = field(default_factory=dict)
    """By their full names, such as `input:token` or `user_config.token`."""
    own: Mapping[str, str] = field(default_factory=dict)
    """More names with fixed values."""

    def fill(self, value: Json, *, for_a_shell: bool = False) -> Json:
        """A shell fills what is left itself."""
        if isinstance(value, dict):
            return {key: self.fill(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [word for item in value for word in self._words(item, for_a_shell)]
        if not isinstance(value, str):
            return value
        pieces, at = [], 0
        for match in _VARIABLE.finditer(value):
            pieces += [escape(value[at : match.start()]), self._replacement(match, for_a_shell)]
            at = match.end()
        return "".join([*pieces, escape(value[at:])])

    def _words(self, item: Json, for_a_shell: bool) -> list[Json]:
        """An input may stand for several arguments, or for none."""
        if isinstance(item, str) and item.startswith("${") and item[2:-1] in self.inputs:
            value = self._input(item[2:-1])
            return self.fill(value) if isinstance(value, list) else [] if value is None else [self.fill(item)]
        return [self.fill(item, for_a_shell=for_a_shell)]

    def _replacement(self, match: re.Match[str], for_a_shell: bool) -> str:
        kind = match.lastgroup
        if kind and _SYNTAXES[kind] in self.syntax and (value := self._value(match[kind])) is not None:
            return value
        # A lone $ in a password or a pattern is no variable.
        is_likely = kind != "bare" or (match[kind].isupper() and not match.string[: match.start()][-1:].isalnum())
        if is_likely and not for_a_shell:
            self.server.unfilled.append(match[0])
        return str(escape(match[0]))

    def _value(self, written: str) -> str | None:
        name, has_default, default = written.removeprefix("env:").partition(":-")
        if not written.startswith("env:") and (fixed := self._fixed().get(name)) is not None:
            return str(escape(fixed))
        if name.startswith(("input:", "user_config.")):
            value = self._input(name)
            return "" if value is None else str(self.fill(as_text(value)))
        if name.startswith("file:"):
            return str(escape(read_text(self.server.config.parent / os.path.expanduser(name[5:])).strip()))
        if _OF_THE_HOST.fullmatch(name):
            raise WorkbenchError(f"it uses ${{{written}}}, which only its host can fill")
        if not _NAME.fullmatch(name):
            return None
        return str(self.fill(default)) if has_default and not self.environ.get(name) else f"{{{{env.{name}}}}}"

    def _input(self, name: str) -> Json:
        """As a host would write it. It comes from the environment here; None if it is optional, and has no value."""
        declared = self.inputs.get(name, Input())
        variable = re.sub(r"\W", "_", re.sub(r"^(input:|user_config\.)", "", name)).upper()
        if declared.is_secret and not (declared.keeps_its_name or is_credential_name(variable)):
            variable += "_SECRET"  # So that it is masked.
        variable = name.removeprefix("input:") if declared.keeps_its_name else variable
        self.server.notes.append(f"${{{name}}} is read from the environment variable {variable}")
        is_needed = declared.default is None and declared.is_required
        return f"${{env:{variable}}}" if self.environ.get(variable) or is_needed else declared.default

    def _fixed(self) -> dict[str, str]:
        folder, own_folder = self.server.folder, home_of(self.server.config)
        is_plugin = os.path.isdir(own_folder / ".claude-plugin")
        return {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "workspacePath", "cwd"), str(folder)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": folder.name,
            "userHome": str(Path.home()),
            "extensionPath": str(own_folder),
            "CLAUDE_PLUGIN_ROOT": self.environ.get("CLAUDE_PLUGIN_ROOT") or str(own_folder),
            "CLAUDE_PROJECT_DIR": self.environ.get("CLAUDE_PROJECT_DIR") or str(Path.cwd() if is_plugin else folder),
            **self.own,
        }
