"""The folders that arguments may name: the scratch folder, and those that the server offers."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from urllib.parse import urlsplit

from mcp_workbench.core.loopback import is_loopback
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.servers.settings import ServerSettings

SCRATCH = "{{$tmp}}"

_ABSOLUTE = re.compile(r"""(?<![\w.:/-])(?:/|[A-Za-z]:\\)[^\s"',;<>|*?\])]+""")
_OFFERS = re.compile(r"(?i)\b(?:allow\w*|permitted|accessible|sandbox|workspace|roots?|inside|within)\b")
_REFUSES = re.compile(r"(?i)\boutside\b|\bnot (?:with)?in (?:the |an? )?(?:allowed|permitted)")
# After these, a folder holds the server's own code.
_LAUNCHER_FLAGS = ("--directory", "--project", "--prefix", "--from", "--with", "--with-editable", "-C", "--python")
_CODE_MARKERS = ("package.json", "pyproject.toml", "__main__.py")


def _in_settings(settings: ServerSettings, own_env: Mapping[str, str]) -> Iterator[Path]:
    """Those that the server was started on."""
    for index, (previous, argument) in enumerate(pairwise(settings.argv)):
        path = (settings.cwd or Path()) / os.path.expanduser(argument.rpartition("=")[2])
        is_program = index == 0 and any(os.path.exists(path / marker) for marker in _CODE_MARKERS)
        if argument and previous not in _LAUNCHER_FLAGS and os.path.isdir(path) and not is_program:
            yield Path(os.path.abspath(path))
    yield from settings.roots or ()
    for name in own_env:
        value = settings.env.get(name, "")
        is_about_the_program = re.search(r"^(?:PATH|HOME|TMP|TEMP|XDG_|PYTHON|NODE_|UV_|VIRTUAL_|LD_|JAVA_)", name)
        if not is_about_the_program and os.path.isabs(value) and os.path.isdir(value):
            yield Path(value)


@dataclass
class Folders:
    """Each as a template, so that a test that names it holds no path of this machine."""

    known: dict[str, str]
    """What `$tmp`, `$dir` and the variables for other folders stand for."""
    offered: list[str] = field(default_factory=list)
    proven: str | None = None
    """The one in which a write has succeeded."""
    takes_relative: bool = False
    """The server has said that it wants paths relative to a folder of its own."""
    refuses_scratch: bool = False
    is_confined: bool = False
    """It was given a folder, so a relative path will not land in the user's project."""
    writable: list[str] = field(default_factory=list)
    """Those in which `learn` may itself make a sample file. A server's word is not enough for that."""
    extensions: list[str] = field(default_factory=list)
    """Those of the files that it has accepted."""

    @property
    def usable(self) -> list[str]:
        if self.proven:
            return [self.proven]
        return self.offered if self.refuses_scratch and self.offered else [SCRATCH, *self.offered]

    def offer(self, path: Path) -> None:
        if path == Path(path.anchor):
            return
        self.is_confined = True
        name = next((name for name, value in self.known.items() if path.is_relative_to(value)), None)
        if name is None:
            name = next(name for n in range(99) if (name := f"folder_{n + 1}" if n else "folder") not in self.known)
            self.known[name] = str(path)
        template = f"{{{{{name}}}}}/{path.relative_to(self.known[name]).as_posix()}".removesuffix("/.")
        if template not in (SCRATCH, *self.offered):
            self.offered.append(template)

    def learn_from(self, message: str, sent: str) -> None:
        """A folder counts as offered when it follows a word such as "allowed", and we did not name it first."""
        if offer := _OFFERS.search(message[:2000]):
            for path in islice(_ABSOLUTE.findall(message[offer.end() : 2000]), 8):
                if path not in sent and os.path.isdir(path := path.rstrip(".:")):
                    self.offer(Path(path))
        names_another = any(str(self.resolve(folder)) in sent for folder in self.offered)
        if self.known["$tmp"] in sent and not names_another and _REFUSES.search(message[:500]):
            self.refuses_scratch = True
        if re.search(r"(?i)must be (?:a )?relative|absolute paths? (?:is |are )?not|relative to", message[:2000]):
            self.takes_relative = True

    def relative(self, template: str) -> str | None:
        """A path as it is seen from the innermost folder that holds it."""
        holders = [folder for folder in (SCRATCH, *self.offered) if template.startswith(f"{folder}/")]
        return template[len(max(holders, key=len)) + 1 :] if holders else None

    def resolve(self, template: str) -> Path:
        name, _, rest = template.removeprefix("{{").partition("}}")
        return Path(self.known[name] + rest)

    def files_in(self, template: str) -> list[str]:
        """The names of a few that are there already and look harmless to read."""
        try:
            files = [entry for entry in islice(os.scandir(self.resolve(template)), 200) if entry.is_file()]
            names = sorted(entry.name for entry in files if not entry.is_symlink() and entry.stat().st_size < 1e6)
        except OSError:
            return []
        plain = (name for name in names if re.fullmatch(r"\w[\w -]*\.(?!pem|key|env|p12)\w+", name))
        return [name for name in plain if not is_credential_name(name.rpartition(".")[0])]

    def allows(self, text: str) -> bool:
        """Whether the text, if it is a path, stays inside."""
        if re.search(r"(?:^|[/\\])\.\.(?:$|[/\\])|^~|^file:", text):
            return False
        if not re.match(r"[/\\]|[A-Za-z]:[/\\]", text):
            return True
        return any(Path(text).is_relative_to(self.resolve(folder)) for folder in (SCRATCH, *self.offered))


def folders_of(
    settings: ServerSettings, own_env: Mapping[str, str], known: dict[str, str], *, allow_writes: bool
) -> Folders:
    """`own_env` are the variables that the server's own settings add. `known` gains a name for each folder outside."""
    folders = Folders(known)
    for folder in _in_settings(settings, own_env):
        folders.offer(folder)
    folders.is_confined |= any(known["$tmp"] in word for word in (*settings.argv, *settings.env.values()))
    if not settings.url or is_loopback(urlsplit(settings.url).hostname or ""):
        own = (folder for folder in folders.offered if allow_writes or folder.startswith(SCRATCH))
        folders.writable = [SCRATCH, *own]
    return folders
