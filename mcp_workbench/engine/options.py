"""What a front end can ask of a run."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from mcp_workbench.client.call import Answerer
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.frame_queue import FrameQueue
from mcp_workbench.client.sharing import SharedConnections
from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.interception import Interceptor
from mcp_workbench.engine.selection import Selection
from mcp_workbench.hosts.model import Host
from mcp_workbench.servers.settings import ServerSettings


class SafeWording(NamedTuple):
    """How a refusal under `safe` begins, and how it says that it can be lifted."""

    opening: str = "refused under --safe"
    hint: str | None = None


@dataclass(frozen=True)
class Inputs:
    """What a collection's templates are filled from, besides the file itself."""

    variables: JsonObject = field(default_factory=dict)
    """They win over the file's, and are never read as templates."""
    environment: str | None = None
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))


@dataclass(frozen=True)
class ServerOptions:
    """Which servers a run gets in place of its file's, and how it comes by its connections."""

    replacement: ServerSpec | None = None
    """For the default server."""
    overrides: JsonObject = field(default_factory=dict)
    """Server keys that adjust the default server."""
    protocol: str | None = None
    trace: bool = False
    """Whether frames are emitted as events."""
    frames: FrameQueue | None = None
    """Gets the frames, for a caller that listens to no run."""
    connections: Mapping[str, Connection] = field(default_factory=dict)
    """Open connections to use, by server key. The run leaves them open."""
    running: Mapping[str, int] = field(default_factory=dict)
    """The ports of the servers whose programs the caller has started, by server key."""
    shared: SharedConnections | None = None
    """Where to borrow connections that outlast the run, instead of making its own."""
    hears_shared: bool = False
    """A shared server's stderr, frames and warnings count as this run's. Not for runs of different callers."""
    admit: Callable[[ServerSettings, Scope], None] | None = None
    """Sees each server's final settings before it is started or reached, and raises to refuse it."""


@dataclass(frozen=True)
class Policy:
    """What steps may do, and what counts against them."""

    timeout: float | None = None
    """Replaces the file's default. A step's own still wins."""
    fail_fast: bool = False
    safe: bool = False
    safe_wording: SafeWording = field(default_factory=SafeWording)
    strict: bool = False
    """Warnings fail the run."""
    hosts: Sequence[Host] = ()
    """Each tool's result is held against these."""


@dataclass(frozen=True)
class SnapshotOptions:
    every_call: bool = False
    update: bool = False
    row_label: str | None = None
    """Keeps one data row's baselines apart from another's."""
    prune: bool = False
    """The baselines that belong to no step are dropped."""


@dataclass(frozen=True)
class Asking:
    """Who gets the server's questions that no `answers` cover, and which kinds the server is told it may ask."""

    asker: Answerer | None = None
    kinds: Set[str] = frozenset()


@dataclass(frozen=True)
class CoverageOptions:
    measure: bool = False
    minimum: float | None = None
    """In percent, as are the others."""
    min_succeeded: float | None = None
    min_checked: float | None = None


@dataclass(frozen=True)
class TestOptions:
    """In what order tests run, and how often."""

    __test__: ClassVar[bool] = False  # Not one of pytest's.

    retries: int = 0
    """How many more attempts a test that fails may have."""
    shuffle: int | None = None
    """The seed."""
    reverse: bool = field(default=False, kw_only=True)
    """Last first, where there is no seed."""
    repeat: int = 1
    """How many runs a `Suite` makes of each file."""
    repetition: int = 1
    """Which of those this is."""
    last_failed: bool = False
    """A `Suite` runs only what failed when it last ran."""
    remember_failures: bool = False
    """A `Suite` stores what fails, for a later `last_failed`."""


@dataclass(frozen=True)
class SuiteOptions:
    """How a `Suite` makes runs of files. A single `Run` never looks at these."""

    data: Path | None = None
    """A file of rows. Each collection runs once for each."""
    protocols: Sequence[str] = ()
    """Each collection runs once for each."""
    jobs: int = 1
    """How many runs and isolated tests may go on at once."""
    shard: tuple[int, int] | None = None
    """Which share of the tests, and of the files of steps, to run, counted from 1, and of how many."""
    mock: bool = False
    """Each file's default server is replaced with the mock of the file's recording."""
    unsaved: Mapping[Path, str] = field(default_factory=dict)
    """Text to run in place of a file's content, by absolute path."""


@dataclass(frozen=True)
class RunOptions:
    """Everything that a front end asks of a run, in groups. Each part of the engine is handed only its own."""

    inputs: Inputs = field(default_factory=Inputs)
    servers: ServerOptions = field(default_factory=ServerOptions)
    selection: Selection = field(default_factory=Selection)
    policy: Policy = field(default_factory=Policy)
    snapshots: SnapshotOptions = field(default_factory=SnapshotOptions)
    asking: Asking = field(default_factory=Asking)
    coverage: CoverageOptions = field(default_factory=CoverageOptions)
    tests: TestOptions = field(default_factory=TestOptions)
    suite: SuiteOptions = field(default_factory=SuiteOptions)
    variant: str | None = None
    """What sets this run apart from others of the same file."""
    intercept: "Callable[[Collection, RunOptions], Interceptor] | None" = None
    """Asked once by each run, for what is to stand between its steps and what they call."""

    def with_inputs(self, **changes: Any) -> Self:
        return replace(self, inputs=replace(self.inputs, **changes))

    def with_servers(self, **changes: Any) -> Self:
        return replace(self, servers=replace(self.servers, **changes))

    def with_policy(self, **changes: Any) -> Self:
        return replace(self, policy=replace(self.policy, **changes))

    def with_selection(self, **changes: Any) -> Self:
        return replace(self, selection=replace(self.selection, **changes))

    def with_tests(self, **changes: Any) -> Self:
        return replace(self, tests=replace(self.tests, **changes))

    def with_suite(self, **changes: Any) -> Self:
        return replace(self, suite=replace(self.suite, **changes))
