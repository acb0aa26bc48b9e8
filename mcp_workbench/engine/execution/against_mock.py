"""Running a recorded collection against the mock of its own recording."""

import sys

from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.collection.side_files import recording_path
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.secrets import MASK
from mcp_workbench.engine.options import RunOptions


def against_mock(collection: Collection, options: RunOptions) -> RunOptions:
    """The mock takes any value for a secret, so none needs to be set."""
    assert collection.path is not None
    path = recording_path(collection.path)
    if not path.exists():
        hint = "'workbench record' writes it beside the collection. Run this file without --mock."
        raise WorkbenchError(f"there is no recording {display_path(path)} to mock the server from", hint)
    # -P keeps the working folder's files from shadowing modules.
    server = {"command": sys.executable, "args": ["-P", "-m", "mcp_workbench", "mock", str(path)]}
    secrets = {name.removeprefix("env."): MASK for name in collection.secrets if name.startswith("env.")}
    mocked = options.with_servers(replacement=ServerSpec(escape(server)), overrides={})
    return mocked.with_inputs(environ={**secrets, **options.inputs.environ})
