"""Finding the collections among the files that the user pointed at."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcp_workbench.collection.format.file_keys import COLLECTION
from mcp_workbench.collection.format.step_keys import ACTIONS
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import FIXTURES, LOCK_KEY
from mcp_workbench.core.codes import ErrorCode, WarningCode
from mcp_workbench.core.encoding import decode
from mcp_workbench.core.errors import Position, Problem, WorkbenchError, has_errors
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.text import nearest

SUFFIXES = (".yaml", ".yml")

_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "venv", "site-packages"})
_TOP_LEVEL_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_KEY = r"""(?:^[ \t-]*|[{,]\s*)["']?(?:%s)["']?\s*:"""
_ACTION_KEY = re.compile(_KEY % "|".join((*ACTIONS, "motif", "list_resources")), re.MULTILINE)
_RONDO_CALL = _KEY % "tool|resource|motif|list_resources"
_INCLUDED_NAME = re.compile(_KEY % "include|motif" + r"""[ \t]*["']?([^"'\n\0,{}#]+)""", re.MULTILINE)
_LOCK_START = re.compile(rf'\s*\{{\s*"{LOCK_KEY}"')
_KNOWN_KEYS = {*COLLECTION.keys, "version", "env", "keys", "llm"}


def yaml_files(folder: Path) -> list[Path]:
    """Every YAML file below the folder, in name order, leaving out hidden and installed things.

    Each folder is read once, under its own name rather than a link's where it has both.
    """
    found: list[Path] = []
    seen: set[Path] = set()
    tops = [folder]
    for top in tops:
        for parent, folders, files in os.walk(top):
            real = Path(parent).resolve()
            if real in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS)
            links = [path for name in folders if (path := Path(parent, name)).is_symlink()]
            # A link that leads upwards is a loop, and would bring in all that lies beside the suite.
            above = (*real.parents, *folder.resolve().parents)
            tops += [link for link in links if link.resolve() not in above]
            found += [Path(parent, name) for name in files if name.lower().endswith(SUFFIXES) and name[0] != "."]
    return sorted(found, key=lambda path: (path.parent.parts, path.name))


def is_lock(path: Path) -> bool:
    """Whether `workbench lock` wrote the file, whatever it is called."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return _LOCK_START.match(decode(file.read(256), path.name, errors="replace")) is not None
    return False


def is_collection(path: Path) -> bool:
    """Judged from the text alone, and generously: a broken collection must not drop out of a run unseen."""
    try:
        text = read_text(path)
    except WorkbenchError:
        return True
    if _LOCK_START.match(text):
        return False
    keys = set(_TOP_LEVEL_KEY.findall(text))
    has_action = bool(_ACTION_KEY.search(text))
    if keys & {"workbench", "rondo"} or path.stem.endswith(".mcp") or not text.strip():
        return True
    if not keys:
        return has_action and any(word in text for word in ("steps", "tests", "rondo", "tasks"))
    if "tasks" in keys and "steps" not in keys:  # Task runners use this key too.
        return "version" not in keys and bool(
            keys & {"server", "servers"} or re.search(_RONDO_CALL, text, re.MULTILINE)
        )
    if keys & {"extends", "tests", *FIXTURES} and "steps" not in keys:  # Linters and CI systems use these too.
        is_ours = keys <= COLLECTION.keys.keys() and keys != {"extends"} and keys != {"tests"}
        has_steps = re.search(_KEY % "steps", text, re.MULTILINE) and "tests" in keys
        if (is_ours and "tests" in keys) or (has_action and (is_ours or (has_steps and len(keys - _KNOWN_KEYS) <= 1))):
            return True
    if "steps" in keys:
        return bool(keys & {"server", "servers"}) or has_action or keys <= COLLECTION.keys.keys()
    meant = {nearest(key, _KNOWN_KEYS) for key in keys}
    if has_action and meant & {"steps", "tests"} and None not in meant:
        return True
    return bool(keys & {"server", "servers"}) and has_action and len(keys - _KNOWN_KEYS) <= 1


def find_collections(
    paths: Sequence[Path], *, fragments: bool = False, warn: Callable[[Problem], None] = lambda warning: None
) -> list[Path]:
    """Named files as they are; from folders, the collections that no other one includes or extends."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = list(_collections_in(path, warn)) if path.is_dir() else [path]
        if path.is_dir() and not fragments:
            included = {fragment for file in files for fragment in _used_by(file, "include|motif|extends")}
            files = [file for file in files if file.resolve() not in included]
        for file in files:
            found.setdefault(Path(os.path.realpath(file.parent), file.name), file)
    # A shell's `*.yaml` names the file that the others extend along with them.
    named = list(found.values()) if len(paths) > 1 and not fragments else []
    extended = {base for file in named for base in _used_by(file, "extends", includes=False)}
    return [file for file in found.values() if not extended or file.resolve() not in extended]


def _collections_in(folder: Path, warn: Callable[[Problem], None]) -> Iterator[Path]:
    for file in yaml_files(folder):
        if os.path.exists(file) and not os.path.isfile(file):  # Reading a pipe would wait for ever.
            message = "this is a pipe, a socket or a device, so it is left out"
            hint = "Move it out of the folder, or give it a name that does not end in .yaml or .yml."
            warn(Problem.warning(WarningCode.NOT_A_FILE, message, hint, Position(display_path(file))))
        elif is_collection(file):
            yield file


def _used_by(path: Path, sign: str, *, includes: bool = True) -> Iterator[Path]:
    """The files that it extends or includes. It is loaded only if its text has the `sign`."""
    try:
        if not re.search(sign, text := read_text(path)):
            return
    except WorkbenchError:
        return
    loaded = load(path)
    if any(problem.code in (ErrorCode.INCLUDE_CYCLE, ErrorCode.EXTENDS_CYCLE) for problem in loaded.problems):
        return  # The files of a cycle would hide each other.
    if loaded.collection:
        lineage = loaded.collection.lineage()
        included = [inner for file in lineage for inner in file.included()] if includes else []
        files = [*lineage[1:], *(file for inner in included for file in inner.lineage())]
        yield from (file.path.resolve() for file in files if file.path)
    if includes and has_errors(
        loaded.problems
    ):  # Its steps may be lost, but a clean-up fragment must still not run by itself.
        named = (Path(os.path.realpath(path.parent / name.strip())) for name in _INCLUDED_NAME.findall(text))
        yield from (file for file in named if file != path.resolve() and _is_sound(file))


def _is_sound(path: Path) -> bool:
    """Two broken files that name each other must not both drop out."""
    return path.is_file() and not has_errors(load(path).problems)
