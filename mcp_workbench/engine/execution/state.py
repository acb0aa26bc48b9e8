"""What all steps of a run share, and where in the run one step stands."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcp_workbench.client.precheck import Validators
from mcp_workbench.client.transport.process import happens_within
from mcp_workbench.collection.model import Collection, Step, Stream, Test
from mcp_workbench.collection.templates import Reference, parse_template
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_text
from mcp_workbench.core.secrets import Masker, possible_secrets
from mcp_workbench.engine.assertions.baselines import InlineBaselines
from mcp_workbench.engine.assertions.captures import captured
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.events import Listener, SecretsKnown, StepFinished
from mcp_workbench.engine.execution.pool import ServerPool
from mcp_workbench.engine.execution.secret_learning import LeftOutSteps, calls_nothing, secrets_of_earlier
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.interception import Interceptor
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import RunResult, Status, StepResult

_LONGEST_NAME = 200


@dataclass
class RunState:
    """What all the steps of one run share: its options, its servers, its secrets and its result so far."""

    options: RunOptions
    result: RunResult
    emit: Listener
    masker: Masker
    pool: ServerPool
    snapshots: Snapshots
    chosen: set[Step] | None
    """None when every step is."""
    secret_names: set[str] = field(default_factory=set)
    secret_sources: set[Step] = field(default_factory=set)
    """The steps that have yet to set a secret variable."""
    interceptor: Interceptor | None = None
    left_out: LeftOutSteps = field(default_factory=LeftOutSteps)
    repeated: list[tuple[list[Json], Json]] = field(default_factory=list)
    """The earlier outputs, and the last, of each step that had several while secrets were yet to be set."""
    baselines: InlineBaselines = field(default_factory=InlineBaselines)
    validators: Validators = field(default_factory=Validators)
    started: float = field(default_factory=time.perf_counter)
    interruptible: set[asyncio.Task[object]] = field(default_factory=set)
    interruption: asyncio.Event = field(default_factory=asyncio.Event)
    all_passed_so_far: bool = True
    """Every step so far has passed, so no value is `Absent`."""

    async def pause(self, seconds: float) -> None:
        await happens_within(self.interruption, seconds)

    def interrupt(self) -> None:
        """Cancel the steps in flight. A task that is no longer in the set knows that this is what cancelled it."""
        self.result.interrupted, self.all_passed_so_far = True, False
        self.interruption.set()
        while self.interruptible:
            self.interruptible.pop().cancel()

    def steps_that_set_secrets(self, collection: Collection) -> set[Step]:
        """Also those left out that only look at earlier answers, since these are shown all the same."""
        steps = (step for _, step in collection.walk() if self.secret_names.intersection(step.assigned_names))
        return {step for step in steps if self.chosen is None or step in self.chosen or calls_nothing(step)}

    def learn_secret(self, name: str, value: object) -> None:
        if name in self.secret_names:
            self.masker.add(value)

    def learn_captured_secrets(self, step: Step, scope: Scope, values: JsonObject) -> None:
        """Whether or not the step passes, since its answer is shown. If a path misses, any word may be the secret."""
        for name in self.secret_names.intersection(step.capture):
            try:
                found = captured(step, name, scope, values)
            except WorkbenchError:
                found = []
            self.masker.add(list(possible_secrets(values["output"])) if found == [] else found)

    def guess_secrets(self, step: Step, output: Json) -> None:
        """For a step whose captures are never tried."""
        if not self.secret_names.isdisjoint(step.capture):
            self.masker.add(list(possible_secrets(output)))

    def learn_secrets_of_skipped(self, step: Step, scope: Scope) -> None:
        if self.secret_sources:
            self.masker.add(self.left_out.secrets_of(step, scope, self.secret_names))

    def note_earlier_outputs(self, earlier: list[Json], last: Json) -> None:
        if earlier:
            self.repeated.append((earlier, last))

    def finish(self, step: StepResult) -> StepResult:
        if step.timing.started_ms:
            step.timing.elapsed_ms = (time.perf_counter() - self.started) * 1000 - step.timing.started_ms
        if step.status is not Status.PASSED:
            self.all_passed_so_far = False
        self.result.steps.append(step)
        self.emit(StepFinished(self.result, step))
        return step

    def name_a_failure(self) -> None:
        """After the last step. If the one that found a server unreachable was handled, the next must answer for it."""
        if (self.result.tests or not self.all_passed_so_far) and not self.result.failures:
            for step in self.result.steps:
                if step.fails_run:
                    step.is_aftermath = False
                    if step.test is not None:
                        self.result.tests[step.test].is_aftermath = False
                    return

    def capturing_done(self, step: Step) -> None:
        if step in self.secret_sources:
            self.secret_sources.remove(step)
            if not self.secret_sources:
                while self.repeated:
                    self.masker.add(secrets_of_earlier(*self.repeated.pop(), self.masker))
                self.emit(SecretsKnown(self.result))


class Place(NamedTuple):
    """Where in a run one step stands, and what it inherits from the steps around it."""

    collection: Collection
    """The file that the step is written in."""
    scope: Scope
    server_scope: Scope
    """The outermost file's, which its servers' templates are filled from."""
    address: KeyPath = ()
    order: tuple[int, ...] = ()
    turns: tuple[str, ...] = ()
    """The item of each loop around the step."""
    loop: Step | None = None
    """The innermost of those loops."""
    before_loop: frozenset[str] | None = None
    """The variables that there were before the innermost loop began."""
    stream: str | None = None
    server: str | None = None
    allow_destructive: bool = False
    ignore_errors: bool = False
    allowed_warnings: frozenset[str] = frozenset()
    stop_on_failure: bool = False
    cleaning_up: bool = False
    """Inside `always`, where an interruption stops nothing."""
    due: tuple[float, Stream | Test] | None = None
    """The event loop's time by which the step must end, and the stream or test whose deadline that is."""
    test: int | None = None
    attempt: int = 1
    """The number of the test around the step, and of the attempt at it."""

    def enter(self, *keys: str | int, order: int) -> "Place":
        return self._replace(address=self.address + keys, order=(*self.order, order))

    def warnings_for(self, step: Step, found: Iterable[Problem]) -> list[Problem]:
        """Without repeats and those that are allowed. One that has no position gets the step's."""
        allowed, here = self.allowed_warnings.union(self.collection.allow_warnings), step.origin.position()
        placed = (
            (warning, warning.position or here) for warning in dict.fromkeys(found) if warning.code not in allowed
        )
        return [replace(warning, position=at and replace(at, source_line="")) for warning, at in placed]

    def _filled_name(self, step: Step) -> tuple[str, bool] | None:
        """The name with its variables filled in, and whether `item` is one. None leaves it as it is written."""
        try:
            names = {part.name for part in parse_template(step.label) if isinstance(part, Reference)}
            has_no_turn = step.loop is not None and self.loop is not step
            if not names or not names <= self.scope.variables.keys() or ("item" in names and has_no_turn):
                return None
            name = str(as_text(self.scope.fill(step.label)))
        except WorkbenchError:
            return None
        # It is never cut or reflowed, since a piece of a secret cannot be masked.
        return (name, "item" in names) if 0 < len(name) <= _LONGEST_NAME and name.isprintable() else None

    def blank_result(self, step: Step) -> StepResult:
        name, turns = step.label, self.turns
        if step.name and "{{" in step.name and (filled := self._filled_name(step)):
            name, names_its_item = filled
            turns = turns[:-1] if names_its_item else turns
        if turns:
            name += "".join(f" [{turn}]" for turn in turns)
        file, line = step.origin.source.name or self.collection.file, step.origin.line
        result = StepResult(name, step.action.kind, step.id, file, line, self.address, self.order, self.stream)
        result.request.target, result.test, result.test_attempt = step.target, self.test, self.attempt
        return result
