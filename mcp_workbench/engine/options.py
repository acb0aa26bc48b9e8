"""What a front end can ask of a run."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.client.call import Answerer
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.sharing import SharedConnections
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.selection import Selection
from mcp_workbench.servers.settings import ServerSettings


class SafeWording(NamedTuple):
    """How a refusal under `safe` begins, and how it says that it can be lifted."""

    opening: str = "refused under --safe"
    hint: str = "Add 'allow_destructive: true' to the step, or leave it out with --skip-tags."


@dataclass(frozen=True)
class RunOptions:
    variables: JsonObject = field(default_factory=dict)
    """They win over the file's, and are never read as templates."""
    environment: str | None = None
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    server: ServerSpec | None = None
    """Replaces the default server."""
    mock: bool = False
    """A suite replaces each file's default server with the mock of the file's recording."""
    server_overrides: JsonObject = field(default_factory=dict)
    """Server keys that adjust the default server."""
    protocol: str | None = None
    timeout: float | None = None
    selection: Selection = field(default_factory=Selection)
    fail_fast: bool = False
    safe: bool = False
    safe_wording: SafeWording = field(default_factory=SafeWording)
    strict: bool = False
    """A protocol violation fails the step during which it happened."""
    coverage: bool = False
    min_coverage: float | None = None
    """In percent."""
    snapshot_all: bool = False
    update_snapshots: bool = False
    data: Path | None = None
    """A file of rows. A suite runs each collection once for each."""
    protocols: Sequence[str] = ()
    """A suite runs each collection once for each, in place of `protocol`."""
    jobs: int = 1
    """How many of a suite's runs may go on at once."""
    shard: tuple[int, int] | None = None
    """Which share of a suite's files to run, counted from 1, and of how many."""
    row_label: str | None = None
    """Keeps one data row's baselines apart from another's."""
    variant: str | None = None
    unsaved: Mapping[Path, str] = field(default_factory=dict)
    """Text to run in place of a file's content, by absolute path."""
    trace: bool = False
    """Whether frames are emitted as events."""
    asker: Answerer | None = None
    """Asks a person the questions that no `answers` cover."""
    asks: Set[str] = frozenset()
    connections: Mapping[str, Connection] = field(default_factory=dict)
    """Open connections to use, by server key. The run leaves them open."""
    shared: SharedConnections | None = None
    """Where to borrow connections that outlast the run, instead of making its own."""
    admit: Callable[[ServerSettings, Scope], None] | None = None
    """Sees each server's final settings before it is started or reached, and raises to refuse it."""
