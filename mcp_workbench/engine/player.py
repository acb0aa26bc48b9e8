"""One collection played again and again, over connections that stay open."""

import contextlib
import time
from collections import deque
from dataclasses import replace
from typing import Protocol, Self

from mcp_workbench.client.catalog import known_tools
from mcp_workbench.client.frame_queue import holding
from mcp_workbench.client.precheck import Validators
from mcp_workbench.collection.model import Collection, ToolCall
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.assertions.snapshots import Snapshots
from mcp_workbench.engine.cases import Case, chosen_cases, chosen_steps
from mcp_workbench.engine.events import RunEvent, StepFinished, StepRetrying, masking
from mcp_workbench.engine.execution.file_flow import FileFlow
from mcp_workbench.engine.execution.pool import ServerPool, _Slot, certain_servers
from mcp_workbench.engine.execution.secret_learning import LeftOutSteps
from mcp_workbench.engine.execution.state import RunState
from mcp_workbench.engine.expressions.scope import Absent, Scope
from mcp_workbench.engine.options import RunOptions, SnapshotOptions
from mcp_workbench.engine.results import RunResult, ServerInfo, StepResult
from mcp_workbench.engine.servers import effective_servers
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope, secret_names
from mcp_workbench.servers.errors import NoAnswerError, RpcError, UnreachableError

# A server that is listed anew has new schemas, and the validators of the old ones would pile up.
_PLAYS_PER_VALIDATOR = 200
_PLAYS_WITH_SECRETS_KEPT = 20


class Observer(Protocol):
    def connected(self, milliseconds: float, failure: UnreachableError | None) -> None: ...

    def called(self, step: StepResult, milliseconds: float, *, repeated: bool) -> None:
        """One attempt that reached a server is over. `repeated` says that another follows."""


class _LastingPool(ServerPool):
    observer: Observer
    lists_tools = False
    timeout = 0.0

    def fresh(self) -> Self:
        pool = super().fresh()
        pool.observer, pool.lists_tools, pool.timeout = self.observer, self.lists_tools, self.timeout
        return pool

    def forget_failures(self) -> None:
        for slot in self._slots.values():
            slot.failure = None

    async def _connect(self, key: str, slot: _Slot, scope: Scope) -> None:
        started = time.perf_counter()
        try:
            await super()._connect(key, slot, scope)
        except UnreachableError as failure:
            self.observer.connected((time.perf_counter() - started) * 1000, failure)
            raise
        if self.lists_tools and slot.connection:
            with contextlib.suppress(NoAnswerError, RpcError):  # The step that needs the list reports this.
                await known_tools(slot.connection, self.timeout)
        self.observer.connected((time.perf_counter() - started) * 1000, None)


class Player:
    """Plays one collection again and again on the same connections. It must have passed `Run.check`."""

    def __init__(self, collection: Collection, options: RunOptions, masker: Masker, observer: Observer) -> None:
        self._collection, self._lasting_masker, self._observer = collection, masker, observer
        self._temporary = TemporaryFolder()
        self._opening = opening_scope(collection, options.inputs, masker, self._temporary)
        self._earlier_maskers: deque[Masker] = deque(maxlen=_PLAYS_WITH_SECRETS_KEPT)
        self._plays = 0
        self._set_up: FileFlow | None = None
        """The play whose `before_all` passed. It holds for all that follow, and is torn down on closing."""
        self._cases: tuple[RunOptions, list[Case]] | None = None
        result = RunResult(collection.name, collection.file)
        answers = collection.answer_kinds()
        emit = masking(self._on_event, lambda: self._state.masker)
        self._pool = pool = _LastingPool(
            effective_servers(collection, options.servers), answers, options.servers, masker, result, emit
        )
        pool.observer, pool.timeout = observer, options.policy.timeout or collection.defaults.timeout
        pool.lists_tools = any(isinstance(step.action, ToolCall) for _, step in collection.walk())
        chosen = chosen_steps(collection, options)
        snapshots = Snapshots(
            collection, replace(options, snapshots=SnapshotOptions()), lambda: bool(self._state.secret_sources)
        )
        self._state: RunState = RunState(
            options, result, emit, masker.fork(), pool, snapshots, chosen, secret_names(collection)
        )
        self._secret_sources = self._state.steps_that_set_secrets(collection)
        self._certain_servers = certain_servers(collection, pool, chosen)

    @property
    def servers(self) -> list[ServerInfo]:
        return self._state.result.servers

    async def connect(self) -> None:
        """The other servers are connected to when a step first needs them."""
        for key in self._certain_servers:
            await self._pool.connection(key, self._opening)

    async def play(self, row: RunOptions) -> list[StepResult]:
        """Run the steps or the tests once, with fresh variables. A server that was unreachable is tried again."""
        self._start_over(row)
        with holding(row.servers.frames, self._state.masker):
            return await self._play(row)

    async def _play(self, row: RunOptions) -> list[StepResult]:
        state, collection = self._state, self._collection
        scope = self._opening.sibling(self._opening.folder)
        scope.start(collection, row.inputs.environment, row.inputs.variables)
        if self._cases is None or self._cases[0] is not row:
            self._cases = row, chosen_cases(collection, row)
        flow = FileFlow(collection, self._cases[1], state, scope)
        if self._set_up:
            flow.carry_on_from(self._set_up)
        for name in state.secret_names:
            state.masker.add(None if isinstance(value := scope.variables.get(name), Absent) else value)
        if not self._set_up:
            await flow.set_up()
            self._set_up = None if flow.is_blocked else flow
        await flow.run_body()
        if flow.is_blocked:
            await flow.tear_down()
        state.name_a_failure()
        return state.result.steps

    def masked(self, text: str) -> str:
        """Also without the secrets that the last plays captured."""
        for masker in (self._state.masker, *self._earlier_maskers, self._lasting_masker):
            text = masker.text(text)
        return text

    def stop(self) -> None:
        """Cancel the steps in flight. `always` steps still run, and `play` returns as usual."""
        self._state.interrupt()

    async def close(self) -> None:
        with self._temporary:
            try:
                if self._set_up:
                    await self._set_up.tear_down()
            finally:
                await self._pool.close()

    def _start_over(self, row: RunOptions) -> None:
        state = self._state
        self._plays += 1
        self._pool.forget_failures()
        state.result.steps, state.result.tests = [], []
        state.secret_sources, state.left_out = set(self._secret_sources), LeftOutSteps()
        state.snapshots.start_over(row.snapshots.row_label)
        if self._plays % _PLAYS_PER_VALIDATOR == 0:
            state.validators = Validators()
        # Each play may capture new secrets. One masker for all would grow, and slow down, without end.
        if len(state.masker) != len(self._lasting_masker):
            self._earlier_maskers.append(state.masker)
            state.masker = self._lasting_masker.fork()

    def _on_event(self, event: RunEvent) -> None:
        if (
            isinstance(event, (StepFinished, StepRetrying))
            and (step := event.step).request.server
            and step.request.sent
        ):
            repeated = isinstance(event, StepRetrying)
            self._observer.called(step, step.timing.duration_ms, repeated=repeated)
            step.request.sent = not repeated  # The next attempt may not get as far as sending.
