"""What the person who started the server allows. No argument of a tool can widen it."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_text
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.core.text import listing, one_line
from mcp_workbench.engine.variables import Scope
from mcp_workbench.servers.settings import ALWAYS_INHERITED, ServerSettings
from mcp_workbench.serving.agent.errors import AgentError


def _restart_with(flag: str) -> str:
    return f"Only the user can allow it, by starting 'workbench mcp' with {flag}."


@dataclass(frozen=True)
class Policy:
    """The folders, variables, hosts and programs that an agent may use."""

    roots: Sequence[Path]
    """With symbolic links resolved. Relative paths start at the first."""
    environ: Mapping[str, str]
    """What registrations may name."""
    allow_remote: bool = False
    allow_exec: bool = False

    @property
    def folder(self) -> Path:
        return self.roots[0]

    @property
    def basic_environ(self) -> dict[str, str]:
        """PATH, HOME and the like, without which few programs start."""
        return {name: self.environ[name] for name in ALWAYS_INHERITED if name in self.environ}

    def inside(self, path: str | Path) -> Path:
        """The absolute path. It is refused if it leads outside the roots, whether or not anything is there."""
        absolute = Path(os.path.abspath(self.folder / os.path.expanduser(str(path).replace("\0", ""))))
        if not _leads_into(absolute, self.roots):
            link = "a symbolic link leads it" if any(map(absolute.is_relative_to, self.roots)) else "it is"
            raise AgentError(
                "PATH_NOT_ALLOWED",
                f"{one_line(str(path), 300)} is refused: {link} outside {listing(map(str, self.roots))}",
                _restart_with("--allow-root FOLDER"),
            )
        return absolute

    def file(self, path: str | Path) -> Path:
        """For a file that is read or written. Its folder counts too, since programs are run there."""
        absolute = self.inside(path)
        if os.path.exists(absolute) and not os.path.isfile(absolute):  # Reading a pipe would stop the server.
            raise WorkbenchError(f"{path} is not a file", "Name one file.")
        self.inside(absolute.parent)
        return absolute

    def read(self, path: Path) -> str:
        return read_text(self.file(path))

    def require_exec(self, what: str, does: str = "runs a program") -> None:
        if not self.allow_exec:
            raise AgentError("EXEC_NOT_ALLOWED", f"{what} {does}", _restart_with("--allow-exec"))

    def admit(self, settings: ServerSettings, scope: Scope) -> None:
        """Refuse a server whose final settings go too far. The run's own `{{$tmp}}` counts as inside."""
        if not self.allow_remote:
            self._require_local(settings)
        for path in filter(None, (settings.argv and settings.cwd, settings.ca_file, *(settings.roots or ()))):
            assert isinstance(path, Path)
            if not _leads_into(path, self.roots) and not _leads_into(path, [Path(scope.fill("{{$tmp}}"))]):
                self.inside(path)

    def _require_local(self, settings: ServerSettings) -> None:
        hint = _restart_with("--allow-remote")
        try:
            require_loopback(settings.url, "only servers on loopback are allowed")
        except WorkbenchError as error:
            raise AgentError("REMOTE_NOT_ALLOWED", error.message, hint) from None
        if settings.oauth:
            raise AgentError("REMOTE_NOT_ALLOWED", "OAuth follows a server's word to other hosts", hint)


def _leads_into(path: Path, roots: Sequence[Path]) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return any(map(Path(os.path.realpath(path)).is_relative_to, roots))
    return False
