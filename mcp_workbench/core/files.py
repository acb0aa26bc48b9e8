"""Reading text however it was saved, and writing it without ever leaving half a file."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from mcp_workbench.core.encoding import decode
from mcp_workbench.core.errors import Position, WorkbenchError
from mcp_workbench.core.text import CURLY_QUOTES_HINT, format_size, in_curly_quotes

_SMALL_FILE_BYTES = 1 << 16
MAX_FILE_BYTES = 64_000_000

_WRITE_HINTS: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some disk space, and try again."),
    errno.EISDIR: "Name a file, not a folder.",
}


def display_path(path: Path) -> str:
    """Relative to the current folder when it is inside it."""
    absolute = Path(os.path.abspath(path))
    try:
        return str(absolute.relative_to(Path.cwd()))
    except (ValueError, OSError):
        return str(absolute)


def written_path(path: Path, folder: Path) -> str:
    """As a file in that folder names it, so that the file works on every system."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return Path(os.path.abspath(path)).as_posix()


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_SMALL_FILE_BYTES)
            if len(data) == _SMALL_FILE_BYTES:  # Room for the limit is slow to get on Windows, so few files ask for it.
                data += file.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        raise WorkbenchError(f"{display_path(path)} does not exist", similar_file(path) or "Check the path.") from None
    except OSError as error:
        raise WorkbenchError(f"cannot read {display_path(path)}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise WorkbenchError(f"{display_path(path)} is larger than {format_size(MAX_FILE_BYTES)}", "Split the file.")
    return data


def similar_file(path: Path) -> str | None:
    """A hint for a path that does not exist."""
    from mcp_workbench.core.text import nearest

    with contextlib.suppress(OSError):
        if name := nearest(path.name, os.listdir(path.parent)):
            return f"Did you mean {display_path(path.with_name(name))}?"
    return None


def read_text(path: Path) -> str:
    """The file's text without its byte order mark. Line ends are kept."""
    return decode(read_bytes(path), display_path(path))


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Replace the file in one step, keeping its mode and any symbolic link to it."""
    # A server can send half a surrogate pair, which UTF-8 cannot hold. Its escape means the same in JSON.
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data, private)
    except OSError as error:
        hint = _WRITE_HINTS.get(error.errno, "Check the path, and the permissions of the file and its folder.")
        raise WorkbenchError(f"cannot write {display_path(path)}: {error.strerror}", hint) from None


def _replace(target: Path, data: bytes, private: bool) -> None:
    old = target.stat() if target.exists() else None
    if old and not os.access(target, os.W_OK):  # Renaming over it would get round its owner's wish.
        raise PermissionError(errno.EACCES, "the file is read-only")
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(
            temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)
        ) as file:
            if old and hasattr(os, "chown"):
                with contextlib.suppress(OSError):  # Only root can, as when a container writes to a mounted folder.
                    os.chown(temporary, old.st_uid, old.st_gid)
            if old and not private:
                temporary.chmod(stat.S_IMODE(old.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def environ_with(env_files: Iterable[Path]) -> dict[str, str]:
    """This process's environment, with the files' variables laid over it."""
    return {**os.environ, **{name: value for path in env_files for name, value in read_env_file(path).items()}}


def read_env_file(path: Path) -> dict[str, str]:
    """The `NAME=value` lines of a `.env` file. Values are taken as written, without expansion."""
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(read_text(path), newline=None)):
        text = binding.original.string
        at = Position(display_path(path), binding.original.line + text[: len(text) - len(text.lstrip())].count("\n"))
        if binding.error or (binding.key and binding.value is None):
            raise WorkbenchError("this line sets no variable", "Write NAME=value, and close any quotes.", at)
        if binding.key and binding.value is not None:
            if in_curly_quotes(binding.value) and text.partition("=")[2].lstrip()[0] not in "'\"":
                raise WorkbenchError(f"the value of {binding.key} is in curly quotes", CURLY_QUOTES_HINT, at)
            values[binding.key] = binding.value
    return values
