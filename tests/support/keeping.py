"""The server that tells when it was started, used and ended."""

import sys
from pathlib import Path

from support import SERVERS, logged, stdio

KEEPER = SERVERS / "stateful" / "keeper.py"
LOG = Path("..", "keeper.jsonl")
"""Outside the project, where a watch would take it for a change to the server."""


def keeper(*arguments, script=KEEPER, env=None, **keys):
    argv = [sys.executable, "-S", str(script), *arguments]
    return stdio(argv, env={"LOG": str(LOG.resolve()), **(env or {})}, **keys)


def pids(event):
    return [entry["pid"] for entry in logged(LOG) if entry["event"] == event]
