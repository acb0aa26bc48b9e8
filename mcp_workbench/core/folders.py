"""Where the workbench keeps things, and the versioned JSON files that it keeps there."""

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import read_text, write_atomically
from mcp_workbench.core.jsonvalue import JsonObject, parse_json, to_json

_APP = "mcp-workbench"
STORED_FORMAT = 1
_LOCK_WAIT_S = 30
_LOCK_FILES = 64


def config_folder() -> Path:
    """What the user chose: saved servers, settings and themes."""
    if home := os.environ.get("WORKBENCH_HOME"):
        return Path(home, "config")
    import platformdirs

    return platformdirs.user_config_path(_APP, appauthor=False)


def data_folder() -> Path:
    """What piles up in use: history and drafts."""
    if home := os.environ.get("WORKBENCH_HOME"):
        return Path(home, "data")
    import platformdirs

    return platformdirs.user_data_path(_APP, appauthor=False)


def bundled_folder(name: str) -> Path:
    """`collections` or `themes`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    inside = package / "bundled" / name
    return inside if inside.is_dir() else package.parent / name


def read_stored(path: Path) -> JsonObject:
    """A stored file's content; empty if there is none. A damaged or newer file is an error, so it is not replaced."""
    with contextlib.suppress(OSError):  # Reading says what is wrong.
        if not path.exists():
            return {}
    try:
        content = parse_json(read_text(path))
    except ValueError as error:
        raise WorkbenchError(f"{path} is damaged: {error}", "Mend the JSON, or move the file away.") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise WorkbenchError(f"{path} has no format number", "Mend the JSON, or move the file away.")
    if content["format"] > STORED_FORMAT:
        raise WorkbenchError(f"{path} was written by a newer MCP Workbench", "Upgrade to read it.")
    return content


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other instances out between reading a file and writing it back. Locks must not be nested."""
    from filelock import FileLock, Timeout

    # The lock stands apart, so that none litters a project. Files share a few, so that they do not pile up.
    name = f"{zlib.crc32(os.fsencode(os.path.realpath(path))) % _LOCK_FILES}.lock"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data_folder() / "locks" / name, timeout=_LOCK_WAIT_S))
        except Timeout:
            raise WorkbenchError(f"another workbench keeps {path} locked", "End it, and try again.") from None
        except OSError:
            pass  # A home that cannot be written must not stop the write itself.
        yield


@contextlib.contextmanager
def changing_stored(path: Path) -> Iterator[JsonObject]:
    """The file's content, written back unless the body raises."""
    with locked(path):
        content = read_stored(path)
        yield content
        write_stored(path, content)


def write_stored(path: Path, content: JsonObject) -> None:
    write_atomically(path, to_json({"format": STORED_FORMAT, **content}, indent=2) + "\n", private=True)
