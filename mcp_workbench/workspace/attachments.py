"""The images, sounds and blobs in a result."""

import base64
import mimetypes
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.jsonvalue import Json, as_object, as_text, leaves
from mcp_workbench.yamlio.editor import value_at

# Opening hands a file to whatever the system chooses, so only kinds that merely get displayed are opened.
_SAFE_TO_OPEN = (".png", ".jpg", ".gif", ".webp", ".bmp", ".wav", ".mp3", ".ogg", ".oga", ".pdf", ".txt")


class Attachment(NamedTuple):
    """An image, a sound or a blob from a result, still in base64."""

    mime_type: str
    encoded: str

    @property
    def suffix(self) -> str:
        known = {"audio/wav": ".wav", "image/webp": ".webp"}
        return known.get(self.mime_type) or mimetypes.guess_extension(self.mime_type) or ".bin"

    @property
    def is_safe_to_open(self) -> bool:
        return self.suffix in _SAFE_TO_OPEN

    def content(self) -> bytes:
        try:
            return base64.b64decode(self.encoded)
        except ValueError as error:
            raise WorkbenchError(f"the server's data is not base64: {error}") from None


def attachments_in(result: Json) -> list[Attachment]:
    blocks = {key: as_object(result).get(key) for key in ("content", "contents", "messages")}
    return [
        Attachment(as_text(value_at(blocks, (*path[:-1], "mimeType"), "")), value)
        for path, value in leaves(blocks)
        if path[-1] in ("data", "blob") and isinstance(value, str)
    ]


def open_with_system(attachment: Attachment) -> Path:
    """Write it to a temporary file and show it in the user's viewer, which may outlive us."""
    if not attachment.is_safe_to_open:
        raise WorkbenchError(f"a {attachment.suffix} file from a server is not opened", "Save it instead.")
    path = Path(tempfile.mkdtemp(prefix="workbench-"), f"result{attachment.suffix}")
    write_atomically(path, attachment.content())
    opener = {"darwin": "open", "win32": "explorer"}.get(sys.platform, "xdg-open")
    try:
        quiet = subprocess.DEVNULL
        subprocess.Popen([opener, path], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    except OSError:
        raise WorkbenchError(f"'{opener}' is not installed", f"The file is at {path}") from None
    return path
