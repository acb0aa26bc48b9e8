"""What the engine tells its listeners. Each event is masked on its way out, with the secrets known so far."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from mcp_workbench.client.tap import Frame
from mcp_workbench.collection.model import Collection, Step
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.secrets.records import UNMASKED, mask_record
from mcp_workbench.engine.results import RunResult, ServerInfo, StepResult, TestResult

if TYPE_CHECKING:
    from mcp_workbench.engine.cases import Case


@dataclass(slots=True)
class RunEvent:
    run: RunResult = field(metadata=UNMASKED)
    """Masked when it starts and ends, and each of its steps as that finishes."""


@dataclass(slots=True)
class RunStarted(RunEvent):
    secrets_pending: bool = False
    """A secret has yet to be captured, and may show up in output before then."""
    collection: Collection | None = field(default=None, metadata=UNMASKED)
    """None for a file that could not be read."""
    chosen: Set[Step] | None = field(default=None, metadata=UNMASKED)
    cases: "Sequence[Case]" = field(default=(), metadata=UNMASKED)
    """The tests to come. A `TestResult`'s `number` is its place here."""


@dataclass(slots=True)
class SecretsKnown(RunEvent):
    pass


@dataclass(slots=True)
class ServerStarting(RunEvent):
    key: str = field(metadata=UNMASKED)


@dataclass(slots=True)
class ServerConnected(RunEvent):
    server: ServerInfo


@dataclass(slots=True)
class FrameSeen(RunEvent):
    key: str = field(metadata=UNMASKED)
    frame: Frame = field(metadata=UNMASKED)
    """As it was on the wire. It is masked when it is shown, by which time more secrets may be known."""


@dataclass(slots=True)
class StepStarted(RunEvent):
    step: StepResult
    timeout: float = 0.0
    deadline: float = 0.0
    """Of each attempt, in seconds. Zero for a step that calls nothing."""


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
class TestEvent(RunEvent):
    __test__: ClassVar[bool] = False  # Not one of pytest's.

    test: TestResult


@dataclass(slots=True)
class TestStarted(TestEvent):
    pass


@dataclass(slots=True)
class TestRetrying(TestEvent):
    reason: str


@dataclass(slots=True)
class TestFinished(TestEvent):
    pass


@dataclass(slots=True)
class RunFinished(RunEvent):
    pass


Listener: TypeAlias = Callable[[RunEvent], None]


def masking(listener: Listener, masker: Callable[[], Masker]) -> Listener:
    """The one way out of the engine."""

    def emit(event: RunEvent) -> None:
        mask_record(event, masker())
        listener(event)

    return emit
