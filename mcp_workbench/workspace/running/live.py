"""What is known of a step while it runs, and which frames are its own."""

import time
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from mcp_workbench.client.tap import Frame
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.engine.results import RunResult, StepResult

_FIRST_FRAMES, _MAX_FRAMES = 20, 100
_MAX_LOGS = 12
_MAX_RETRIES = 30
_MAX_CHARACTERS = 10_000_000
_HANDSHAKE = ("server/discover", "initialize", "notifications/initialized", "logging/setLevel", "subscriptions/listen")


class FailedAttempt(NamedTuple):
    number: int
    reason: str
    wait: float


@dataclass(eq=False, slots=True)
class Live:
    """The clocks, progress, attempts and frames of a step, or of a server's start. Frames are not masked."""

    run: RunResult
    step: StepResult
    timeout: float = 0.0
    deadline: float = 0.0
    connection: int | None = None
    """The test whose own servers it uses, where tests are isolated."""
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None
    attempt_began: float = field(default_factory=time.monotonic)
    """In the future during the wait for a retry."""
    heard: float = 0.0
    progress: JsonObject | None = None
    attempts: list[FailedAttempt] = field(default_factory=list)
    logs: list[Frame] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    frames_left_out: int = 0
    server: "Live | None" = None
    """The start of the server that it waits for."""

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.began

    @property
    def wait(self) -> float:
        """Until the next attempt."""
        return max(self.attempt_began - time.monotonic(), 0)

    def clock(self) -> tuple[float, float]:
        """How long this attempt has taken, and may take. Progress restarts the timeout, so then it is the deadline."""
        limit = self.deadline if self.progress else min(self.timeout, self.deadline)
        return max(time.monotonic() - self.attempt_began, 0), limit

    def progressed(self, report: JsonObject) -> None:
        self.progress, self.heard = report, time.monotonic()

    def retrying(self, reason: str, wait: float) -> None:
        self.attempts = [*self.attempts[1 - _MAX_RETRIES :], FailedAttempt(self.step.timing.attempts, reason, wait)]
        self.progress, self.attempt_began = None, time.monotonic() + wait

    def server_is_up(self) -> None:
        if self.server:
            self.server.ended = self.attempt_began = time.monotonic()
            self.server = None

    def keep(self, frame: Frame) -> int:
        """Of a flood, the start and the end. Gives how many characters more it now holds."""
        self.frames.append(frame)
        if frame.kind == "stderr" or frame.method == "notifications/message":
            self.logs = [*self.logs[1 - _MAX_LOGS :], frame]
        if len(self.frames) <= _MAX_FRAMES:
            return len(frame.text)
        self.frames_left_out += 1
        return len(frame.text) - len(self.frames.pop(_FIRST_FRAMES).text)


# Listeners are called in the task of the step, and the tasks that read a server's answers start from such a task.
_CURRENT: ContextVar[Live | None] = ContextVar("step", default=None)


class RunningSteps:
    """The steps in flight. It gives each its frames, also where several share a connection."""

    def __init__(self) -> None:
        self._running: dict[Live, None] = {}
        self._senders: dict[tuple[int, int | None, str, str], Live] = {}
        self._passed: deque[Live] = deque()
        self._characters = 0

    def start(self, live: Live) -> None:
        self._running[live] = None
        _CURRENT.set(live)

    @property
    def current(self) -> Live | None:
        """The step on whose behalf the engine is speaking."""
        live = _CURRENT.get()
        return live if live in self._running else None

    def finish(self, live: Live) -> None:
        """When there is no more room, the steps that passed longest ago lose their frames."""
        live.ended, live.logs = time.monotonic(), []
        self._running.pop(live, None)
        self._senders = {key: sender for key, sender in self._senders.items() if sender is not live}
        if not live.step.went_wrong:
            self._passed.append(live)
        while self._characters > _MAX_CHARACTERS and self._passed:
            old = self._passed.popleft()
            self._characters -= sum(len(frame.text) for frame in old.frames)
            old.frames_left_out, old.frames = old.frames_left_out + len(old.frames), []

    def hand_over(self, run: RunResult, key: str, frame: Frame) -> None:
        for live in self._owners(run, key, frame):
            if frame.kind == "sent" and frame.method and frame.method not in _HANDSHAKE:
                live.server_is_up()
            self._characters += (live.server or live).keep(frame)

    def _owners(self, run: RunResult, key: str, frame: Frame) -> list[Live]:
        """What names no request, such as a log, goes to every step that is using the server."""
        context, message = _CURRENT.get(), frame.message or {}
        connection, params = context.connection if context else None, as_object(message.get("params"))

        def slot(kind: str, name: object) -> tuple[int, int | None, str, str]:
            return id(run), connection, key, f"{kind} {as_text(name)}"

        if frame.kind == "sent" and "method" in message and (sender := self.current):
            self._senders[slot("id", message.get("id"))] = sender
            self._senders[slot("token", as_object(params.get("_meta")).get("progressToken"))] = sender
            return [sender]
        if frame.kind == "received" and message:
            named = slot("token", params["progressToken"]) if "progressToken" in params else None
            if sender := self._senders.get(slot("id", message.get("id")) if "method" not in message else named):  # type: ignore[arg-type]
                return [sender]
        return [
            live
            for live in self._running
            if live.run is run and live.step.request.server == key and live.connection == connection
        ]
