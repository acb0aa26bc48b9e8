"""A server as a host's config has it, and how hosts differ in spelling variables."""

from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path

from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject


class Syntax(Flag):
    """The spellings of a variable that a host fills."""

    NONE = 0
    BRACED = auto()
    """`${NAME}`, `${env:NAME}` and the like."""
    BARE = auto()
    """`$NAME`"""
    OPENCODE = auto()
    """`{env:NAME}` and `{file:PATH}`"""


@dataclass
class HostServer:
    """An entry of a host's config, in our server keys. `settings` is None if it was skipped; `notes` says why."""

    name: str
    config: Path
    folder: Path
    project: str | None = None
    settings: JsonObject | None = None
    notes: list[str] = field(default_factory=list)
    unfilled: list[str] = field(default_factory=list)
    """What looks like a variable, but is sent as it is written, as its host would send it."""
    is_one_of_several_ways: bool = False
    """To reach one server, as a registry's packages and remotes are."""

    @property
    def is_user_wide(self) -> bool:
        return self.project is None and self.config.name == ".claude.json"

    def spec(self, if_unusable: str | None = None) -> ServerSpec:
        if self.settings is None:
            message = f"the server '{self.name}' in {display_path(self.config)} cannot be used: {self.notes[0]}"
            raise WorkbenchError(message, if_unusable)
        hint = "Its host does not fill that spelling either. Write the value, or a variable in the host's own syntax."
        messages = (f"in {display_path(self.config)}, {text} is sent as it is written" for text in self.unfilled)
        warnings = [Problem.warning(WarningCode.UNFILLED_VARIABLE, text, hint) for text in dict.fromkeys(messages)]
        return ServerSpec(self.settings, self.folder, warnings=warnings)
