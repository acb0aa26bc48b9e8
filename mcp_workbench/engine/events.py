"""What the engine tells its listeners. Everything but frames is masked with the secrets known so far."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import TypeAlias

from mcp_workbench.client.tap import Frame
from mcp_workbench.collection.model import Collection, Step
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.results import RunResult, ServerInfo, StepResult


@dataclass(slots=True)
class RunEvent:
    run: RunResult


@dataclass(slots=True)
class RunStarted(RunEvent):
    secrets_pending: bool = False
    """A secret has yet to be captured, and may show up in output before then."""
    collection: Collection | None = None
    """None for a file that could not be read."""
    chosen: Set[Step] | None = None


@dataclass(slots=True)
class SecretsKnown(RunEvent):
    pass


@dataclass(slots=True)
class ServerStarting(RunEvent):
    key: str


@dataclass(slots=True)
class ServerConnected(RunEvent):
    server: ServerInfo


@dataclass(slots=True)
class FrameSeen(RunEvent):
    key: str
    frame: Frame


@dataclass(slots=True)
class StepStarted(RunEvent):
    step: StepResult


@dataclass(slots=True)
class StepProgressed(RunEvent):
    step: StepResult
    report: JsonObject


@dataclass(slots=True)
class StepRetrying(RunEvent):
    step: StepResult
    reason: str
    delay: float


@dataclass(slots=True)
class StepFinished(RunEvent):
    step: StepResult


@dataclass(slots=True)
class FailuresRescued(RunEvent):
    steps: list[StepResult]


@dataclass(slots=True)
class RunFinished(RunEvent):
    pass


Listener: TypeAlias = Callable[[RunEvent], None]
