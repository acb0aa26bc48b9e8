"""The `write` step: a file for the server to work on."""

import base64
from pathlib import Path

from mcp_workbench.collection.model import Write
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import as_text
from mcp_workbench.engine.expressions.scope import Scope


def write_file(action: Write, scope: Scope) -> Path:
    """Outside `{{$tmp}}` it only makes new files, so that no test can destroy one of the user's."""
    path, content = scope.folder / str(as_text(scope.fill(action.target))), str(as_text(scope.fill(action.content)))
    try:
        data = base64.b64decode("".join(content.split()), validate=True) if action.is_base64 else content.encode()
    except ValueError as error:
        raise WorkbenchError(f"the file's content cannot be encoded: {error}", "Check 'text' or 'base64'.") from None
    try:
        if action.is_temporary and not path.resolve().is_relative_to(scope.fill_plain("{{$tmp}}")):
            raise WorkbenchError(f"{path} leads out of {{{{$tmp}}}}", "Name a place inside it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if action.is_temporary else "xb") as file:
            file.write(data)
    except (OSError, ValueError) as error:
        exists = isinstance(error, FileExistsError) and not action.is_temporary
        raise WorkbenchError(
            f"cannot write {display_path(path)}: {getattr(error, 'strerror', None) or error}",
            "Only files in {{$tmp}} are replaced. Put {{$unique}} in its name." if exists else "Check the path.",
        ) from None
    return path
