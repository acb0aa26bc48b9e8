"""The server under a probe: calls alone, together or cancelled, and a new connection when it dies or hangs."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcp_workbench.client.call import Answerer, Call, Question, TimedOutError, UnansweredError, sampling_answer
from mcp_workbench.client.cancelling import unless_cancelled
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.precheck import Validators
from mcp_workbench.client.requests import request
from mcp_workbench.client.tap import Tap
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import JsonObject, to_json
from mcp_workbench.core.text import clip
from mcp_workbench.engine.answers import Answer, answer_from_error, answer_from_result
from mcp_workbench.engine.servers import EVERY_QUESTION
from mcp_workbench.probe.cases import Case
from mcp_workbench.probe.faults import Fault, FaultKind, fault_in, message_signature
from mcp_workbench.servers.errors import ConnectionLostError, HttpStatusError, NoAnswerError, RpcError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

ANSWERS: JsonObject = {"elicitation": {"action": "decline"}, "sampling": "An example answer."}
"""A probe never consents to anything."""

_TURNED_AWAY = (401, 403, 429)
_TOO_BUSY = (429, 503)
_AFTERMATH = 0.03
_MAX_EVIDENCE = 4000
_BUSY_TIMEOUTS = 2


@dataclass
class CallOutcome:
    """What came of one call."""

    fault: Fault | None = None
    succeeded: bool = False
    was_slow: bool = False
    """It was cancelled while it still reported progress."""
    questions: frozenset[str] = frozenset()
    answer: Answer | None = None
    """It is not masked."""
    seconds: float = 0.0
    needs_restart: bool = False

    @property
    def text(self) -> str:
        """What the model is told, not masked."""
        return (self.answer.values["text"] or to_json(self.answer.values["output"])) if self.answer else ""


class ProbedServer:
    """The server under a probe. It is connected anew when it dies or hangs."""

    def __init__(self, settings: ServerSettings, tap: Tap, timeout: float, answerer: Answerer | None = None) -> None:
        """Without an `answerer`, every request for consent is declined."""
        self._answerer = answerer or _answer
        self._settings, self._tap, self._timeout = settings, tap, timeout
        self._connection: Connection | None = None
        self._validators = Validators()
        self.starts = 0
        self.history: list[tuple[JsonObject, Case]] = []
        """The calls since the last start."""

    async def connection(self) -> Connection:
        if self._connection is None:
            self._connection = Connection(self._settings, self._tap, EVERY_QUESTION)
            await self._connection.open_to_look()
            # A timeout that was shortened to find hangs sooner must not make a restart fail.
            patience = max(self._settings.connect_timeout, ServerSettings.connect_timeout)
            self._settings = replace(self._settings, connect_timeout=patience)
            self.starts += 1
            self.history = []
        return self._connection

    async def close(self, *, politely: bool = True) -> None:
        if self._connection:
            await self._connection.close(politely=politely)
            self._connection = None

    async def call(self, tool: JsonObject, case: Case) -> CallOutcome:
        """Raises if the server cannot be brought back, or turns the client away."""
        connection = await self.connection()
        outcome = await self._exchange(connection, tool, case, self._new_call(), self._tap.stderr_count)
        await self._recover([outcome])
        return outcome

    async def call_together(self, calls: Sequence[tuple[JsonObject, Case]], seconds: float) -> list[CallOutcome]:
        """`seconds` is what they take one after another, which is how a server may rightly serve them.

        They ask for no logs, which shows a server that logs unasked.
        """
        connection = await self.connection()
        level, connection.log_level = connection.log_level, "none"
        stderr_start = self._tap.stderr_count
        tasks = [asyncio.create_task(self._crowding(connection, *call, seconds, stderr_start)) for call in calls]
        try:
            outcomes = await asyncio.gather(*tasks)
        finally:
            connection.log_level = level
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self._recover(outcomes)
        return outcomes

    async def call_after_cancelling(self, tool: JsonObject, case: Case, after: float, seconds: float) -> CallOutcome:
        """Cancels the call, which takes `seconds`, gives it time to finish all the same, and makes it again."""
        connection = await self.connection()
        stderr_start, call = self._tap.stderr_count, self._new_call()
        self.history.append((tool, case))
        with contextlib.suppress(RpcError, NoAnswerError):  # The next call shows what became of the server.
            await unless_cancelled(request(connection, "tools/call", _params(tool, case), call, tool), after, call)
        await asyncio.sleep(seconds * 1.5 + _AFTERMATH)
        outcome = await self._crowding(connection, tool, case, seconds, stderr_start)
        await self._recover([outcome])
        return outcome

    def _new_call(self) -> Call:
        return Call(self._timeout, self._timeout * _BUSY_TIMEOUTS, self._answerer)

    async def _crowding(
        self, connection: Connection, tool: JsonObject, case: Case, seconds: float, stderr_start: int
    ) -> CallOutcome:
        """A call that may have to wait for others, or be refused for their sake."""
        timeout = self._timeout + 2 * seconds
        call = Call(timeout, timeout * _BUSY_TIMEOUTS)  # Calls that can answer questions would take turns.
        try:
            return await self._exchange(connection, tool, case, call, stderr_start, _TOO_BUSY)
        except HttpStatusError as refusal:
            if refusal.status not in _TOO_BUSY:
                raise
            return CallOutcome()

    async def _recover(self, outcomes: Sequence[CallOutcome]) -> None:
        if any(outcome.needs_restart for outcome in outcomes):
            await self.close(politely=False)

    async def _exchange(
        self,
        connection: Connection,
        tool: JsonObject,
        case: Case,
        call: Call,
        stderr_start: int,
        raised_statuses: Sequence[int] = (),
    ) -> CallOutcome:
        self.history.append((tool, case))
        started = time.monotonic()
        try:
            try:
                result = await request(connection, "tools/call", _params(tool, case), call, tool)
                answer = answer_from_result("tools/call", result)
            except RpcError as error:
                answer = answer_from_error(error.error)
            answer.values["questions"] = [question.as_json() for question in call.questions]
            outcome = CallOutcome(fault_in(answer, case, tool, self._validators), not answer.is_error, answer=answer)
        except NoAnswerError as error:
            if isinstance(error, HttpStatusError) and error.status in (*_TURNED_AWAY, *raised_statuses):
                raise
            outcome = self._without_answer(error, connection)
            is_broken = isinstance(error, TimedOutError | ConnectionLostError | UnreachableError)
            outcome.needs_restart = is_broken or connection.lost is not None
        outcome.seconds = time.monotonic() - started
        if fault := outcome.fault:
            message, evidence = map(self._tap.masker.text, (fault.message, fault.evidence))
            stderr = tuple(self._tap.stderr_since(stderr_start))
            outcome.fault = replace(fault, message=message, evidence=clip(evidence, _MAX_EVIDENCE), stderr=stderr)
        outcome.questions = frozenset(question.kind for question in call.questions)
        return outcome

    def _without_answer(self, error: NoAnswerError, connection: Connection) -> CallOutcome:
        if isinstance(error, HttpStatusError):
            broke = error.status >= 500
            return CallOutcome(Fault(FaultKind.INTERNAL_ERROR, error.message, str(error.status)) if broke else None)
        if connection.lost or isinstance(error, ConnectionLostError | UnreachableError):
            return CallOutcome(Fault(FaultKind.CRASH, error.message, message_signature(error.message)))
        if isinstance(error, TimedOutError):
            if error.was_busy:
                return CallOutcome(was_slow=True)
            return CallOutcome(Fault(FaultKind.HANG, f"no answer or progress for {format_duration(self._timeout)}"))
        if isinstance(error, UnansweredError):
            return CallOutcome()
        return CallOutcome(Fault(FaultKind.MALFORMED_ANSWER, error.message, message_signature(error.message)))


def _params(tool: JsonObject, case: Case) -> JsonObject:
    return {"name": tool["name"], "arguments": case.args}


async def _answer(question: Question) -> JsonObject:
    return sampling_answer(ANSWERS["sampling"]) if question.kind == "sampling" else dict(ANSWERS["elicitation"])
