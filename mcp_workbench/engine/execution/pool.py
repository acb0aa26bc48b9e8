"""The servers of one run: each starts on first use and stays up until the end."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from mcp_workbench.client.catalog import Catalog, read_catalog
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.inbox import Inbox
from mcp_workbench.client.server_process import ServerProcess, ServerProcesses
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.client.transport.process import ServerExitedError
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, ServerAction, ServerSpec, Step
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip
from mcp_workbench.engine.events import FrameSeen, Listener, ServerConnected, ServerStarting
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.expressions.uses import template_uses
from mcp_workbench.engine.options import ServerOptions
from mcp_workbench.engine.results import Listed, RunResult, ServerInfo
from mcp_workbench.engine.servers import same_process, settle_server
from mcp_workbench.servers.errors import NoAnswerError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.client.transport.early_program import EarlyProgram
    from mcp_workbench.engine.execution.head_start import HeadStart


class StillUnreachableError(UnreachableError):
    """An earlier step has already said why."""


@dataclass
class _Slot:
    tap: Tap
    settings: ServerSettings | None = None
    connection: Connection | None = None
    is_shared: bool = False
    was_connected: bool = False
    failure: UnreachableError | None = None
    reported_loss: NoAnswerError | None = None
    stderr_seen: int = 0
    warnings: list[Problem] = field(default_factory=list)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    own_tap: Tap | None = None
    """Set aside while `tap` is that of a shared connection."""

    def hear(self, shared: Tap) -> None:
        self.own_tap, self.tap, self.stderr_seen = self.tap, shared, shared.stderr_count
        shared.listeners += self.own_tap.listeners

    def stop_hearing(self) -> None:
        if self.own_tap:
            for listener in self.own_tap.listeners:
                self.tap.listeners.remove(listener)
            self.tap, self.own_tap = self.own_tap, None


def _exit_warnings(slot: _Slot, when: str = "") -> list[Problem]:
    """For a server that left while no step was waiting for it, so that no step has failed of it."""
    lost = slot.connection.lost if slot.connection else None
    if not isinstance(lost, ServerExitedError) or lost is slot.reported_loss:
        return []
    slot.reported_loss = lost
    evidence = slot.tap.raised_since(slot.stderr_seen)[:3] or lost.stderr[-3:]
    said = " | ".join(clip(line.strip(), 150) for line in evidence)
    message = f"{lost.message}{when}; " + (f"its stderr ends: {said}" if said else "it wrote nothing to stderr")
    hint = "A server should run until its input closes. What it held in memory is gone."
    return [Problem.warning(WarningCode.SERVER_EXITED, message, hint)]


class ServerPool:
    """The connections of one run, by server key."""

    def __init__(
        self,
        specs: Mapping[str, ServerSpec],
        answers: Set[str],
        options: ServerOptions,
        masker: Masker,
        run: RunResult,
        emit: Listener,
    ) -> None:
        self.specs = specs
        self._answers, self._options = answers, options
        self._borrowed = options.connections
        self._shared = options.shared
        self._admit = options.admit
        self._masker = masker
        self._run = run
        self._emit = emit
        self._processes = ServerProcesses(keep=True)
        self.head_start: HeadStart | None = None
        self._inboxes: dict[str, Inbox] = {}
        self._slots = {key: _Slot(Tap(masker)) for key in specs}
        if options.frames:
            for slot in self._slots.values():
                slot.tap.listeners.append(options.frames.add)
        if options.trace:
            for key, slot in self._slots.items():
                slot.tap.listeners.append(self._frame_listener(key))

    @property
    def default(self) -> str:
        return next(iter(self.specs), DEFAULT_SERVER)

    def fresh(self) -> Self:
        """The same servers, none of them started, and none shared with anyone."""
        options = replace(self._options, connections={}, shared=None)
        return type(self)(self.specs, self._answers, options, self._masker, self._run, self._emit)

    def is_open(self, key: str) -> bool:
        return key in self._borrowed or self._slots[key].was_connected

    def tap(self, key: str) -> Tap:
        return self._borrowed[key].tap if key in self._borrowed else self._slots[key].tap

    def waits_for(self, key: str, captured: Set[str]) -> bool:
        """Whether the server's settings use something that steps set."""
        return uses_any(self.specs[key], captured)

    def settle(self, key: str, scope: Scope) -> ServerSettings:
        slot = self._slots[key]
        if slot.settings is None:
            settings = settle_server(self.specs[key], scope, self._masker)
            try:
                if self._admit:
                    self._admit(settings, scope)
            except WorkbenchError as error:
                error.position = error.position or self.specs[key].origin.position()
                raise
            slot.warnings += settings.warnings
            port = self._options.running.get(key)
            slot.settings = settings.at_port(port).without_program() if port else settings
        return slot.settings

    async def connection(self, key: str, scope: Scope, *, try_again: bool = False) -> Connection:
        """The open connection. One that was lost is made anew; one that never came about is tried only on request."""
        if key in self._borrowed:
            return self._borrowed[key]
        slot = self._slots[key]
        if slot.connection and slot.connection.lost is None and not slot.lock.locked():
            return slot.connection
        async with slot.lock:
            if slot.failure and not try_again:
                raise StillUnreachableError(f"the server is not available: {slot.failure.message}")
            if slot.connection is None or slot.connection.lost:
                try:
                    await self._connect(key, slot, scope)
                except UnreachableError as failure:
                    slot.failure = failure
                    raise
            assert slot.connection is not None
            return slot.connection

    async def _connect(self, key: str, slot: _Slot, scope: Scope) -> None:
        again = slot.was_connected
        exited = _exit_warnings(slot, " between two steps, and was started again")
        slot.warnings += exited
        await self._release(slot, politely=False)
        self._emit(ServerStarting(self._run, key))
        slot.failure = None
        settings = self.settle(key, scope)
        connection = await self._open_early(key, slot, settings) or await self._open(key, slot, settings)
        slot.was_connected = True
        if self.head_start:
            self.head_start.on_connected()
        if again:
            what = "started again" if connection.transport == "stdio" else "connected to again"
            message = f"the server was {what}; what it held in memory or in its session may be gone"
            slot.tap.publish("warning", message)
            if not exited:
                hint = "Set up again what later steps need."
                slot.warnings.append(Problem.warning(WarningCode.RECONNECTED, message, hint))
        if any(server.key == key for server in self._run.servers):
            return
        info = connection.identity.info
        server = ServerInfo(
            key, info.get("name"), info.get("version"), connection.identity.protocol, connection.transport
        )
        self._run.servers.append(server)
        self._emit(ServerConnected(self._run, server))

    async def _open_early(self, key: str, slot: _Slot, settings: ServerSettings) -> Connection | None:
        """None if the server is yet to be started. A failure does not count: it may come of the early start."""
        if self.head_start is None:
            return None
        early = self.head_start.take(settings)
        if isinstance(early, ServerProcess) and not self._processes.adopt(settings, early, slot.tap):
            await early.stop()
            early = None
        if early is None:
            await self.head_start.before_fresh_start()
            return None
        try:
            return await self._open(key, slot, settings, None if isinstance(early, ServerProcess) else early)
        except UnreachableError as failure:
            if failure.refusal and failure.refusal.status in (401, 403):  # It is up, and a step may expect this.
                raise
        if isinstance(early, ServerProcess) and not early.leases:
            await early.stop()
        await self.head_start.on_failure()
        slot.tap.take_findings()
        slot.stderr_seen = slot.tap.stderr_count
        slot.tap.publish("note", "the early start came to nothing; starting the server again")
        return None

    async def _open(
        self, key: str, slot: _Slot, settings: ServerSettings, early: "EarlyProgram | None" = None
    ) -> Connection:
        if self._shared and not any(map(self._is_for_one_run, (key, *same_process(self.specs, key)))):
            # Its stderr and warnings are on a tap of its own, since they may be about another run's call.
            slot.connection = connection = await self._shared.borrow(settings, self._answers, self._masker, early)
            slot.is_shared = True
            if self._options.hears_shared:
                slot.hear(connection.tap)
        else:
            slot.connection = connection = Connection(settings, slot.tap, self._answers, self._processes, early)
            await connection.open()
        return connection

    async def listed(self, key: str, scope: Scope, timeout: float) -> Listed:
        """What a server that was used offers now, and the tools that it offered to the steps."""
        used = self._borrowed.get(key) or self._slots[key].connection
        assert used is not None
        earlier = list((used.known_tools or {}).values())
        try:
            catalog = await read_catalog(await self.connection(key, scope), timeout)
            gaps = list(catalog.incomplete.values())
        except UnreachableError as error:
            catalog, gaps = Catalog(used.identity), [f"the lists could not be read: {error.message}"]
        catalog.items["tools"] += [tool for tool in earlier if tool not in catalog.items["tools"]]
        return Listed(used.settings.address, catalog, gaps)

    def inbox(self, key: str, connection: Connection) -> Inbox:
        if key in self._inboxes and self._inboxes[key].connection is not connection:
            self._inboxes.pop(key).close()
        if key not in self._inboxes:
            self._inboxes[key] = Inbox(connection)
        return self._inboxes[key]

    def subscriptions(self) -> dict[str, frozenset[str]]:
        return {key: frozenset(inbox.topics) for key, inbox in self._inboxes.items()}

    async def keep_subscriptions(self, kept: Mapping[str, frozenset[str]]) -> None:
        """End all others, and forget the notifications that no step has taken."""
        for key, inbox in list(self._inboxes.items()):
            await inbox.keep_only(kept.get(key, frozenset()))

    def forget_failure(self, key: str) -> None:
        """A step expected the refusal, so the next must find out for itself."""
        self._slots[key].failure = None

    def note_failure(self, key: str) -> None:
        """A step got no answer. If its server is gone, that step says so, and no warning need."""
        slot = self._slots[key]
        slot.reported_loss = slot.connection.lost if slot.connection else None

    def take_warnings(self, key: str) -> list[Problem]:
        """What there is to say against a server since this was last asked."""
        slot = self._slots[key]
        own, slot.warnings, slot.stderr_seen = slot.warnings, [], slot.tap.stderr_count
        return own + self.tap(key).take_warnings()

    def unreported_violations(self) -> dict[str, list[Problem]]:
        """By server: those that came after its last step, and its exit."""
        found = {
            key: [warning for warning in slot.tap.take_warnings() if warning.code is WarningCode.PROTOCOL_VIOLATION]
            + _exit_warnings(slot)
            for key, slot in self._slots.items()
        }
        return {key: warnings for key, warnings in found.items() if warnings}

    async def close(self) -> None:
        try:
            for key, inbox in self._inboxes.items():
                if key in self._borrowed or self._slots[key].is_shared:
                    await inbox.keep_only(frozenset())
                inbox.close()
            self._inboxes.clear()
            await self._close_connections()
        finally:
            await self._processes.close()

    async def _close_connections(self) -> None:
        await asyncio.gather(*(self._release(slot) for slot in self._slots.values() if slot.connection))

    async def _release(self, slot: _Slot, *, politely: bool = True) -> None:
        if slot.connection and slot.is_shared and self._shared:
            slot.stop_hearing()
            self._shared.give_back(slot.connection, self._masker)
            slot.connection, slot.is_shared = None, False
        elif slot.connection:
            await slot.connection.close(politely=politely)

    def _is_for_one_run(self, key: str) -> bool:
        return any(name in to_json(self.specs[key].settings) for name in ("$tmp", "$uuid", "$unique", "$now"))

    def _frame_listener(self, key: str) -> Callable[[Frame], None]:
        return lambda frame: self._emit(FrameSeen(self._run, key, frame))


def uses_any(spec: ServerSpec, names: Set[str]) -> bool:
    """Whether the server's settings use one of these variables, or a step's answer."""
    uses = template_uses(spec.origin, [])
    return any(use.kind == "step" or (use.kind == "variable" and use.name in names) for use in uses)


def certain_servers(collection: Collection, pool: ServerPool, chosen: set[Step] | None) -> list[str]:
    """Those that are sure to be needed, and whose settings wait for no step."""
    captured = collection.assigned_names().union(*({"item", *test.vars} for test in collection.tests))
    doubtful = {step for test in collection.tests if test.skip or test.when for step in test.steps}
    steps = [step for step in collection.top_steps if step not in doubtful]
    keys = dict.fromkeys(server_keys(steps, pool.default, chosen))
    return [key for key in keys if not pool.waits_for(key, captured)]


def server_keys(steps: list[Step], default: str, chosen: set[Step] | None) -> Iterator[str]:
    for step in steps:
        if step.when is None and (chosen is None or step in chosen):
            if isinstance(step.action, ServerAction):
                yield step.server or default
            yield from server_keys([child for _, child in step.children()], step.server or default, chosen)
