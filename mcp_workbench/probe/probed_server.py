"""The server under a probe: one call at a time, on a connection that is made anew when it dies or hangs."""

from dataclasses import dataclass, replace

from mcp_workbench.client.call import Answerer, Call, Question, TimedOutError, UnansweredError, sampling_answer
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.precheck import Validators
from mcp_workbench.client.requests import request
from mcp_workbench.client.tap import Tap
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import JsonObject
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
        self.history.append((tool, case))
        call = Call(self._timeout, self._timeout * _BUSY_TIMEOUTS, self._answerer)
        stderr_start = self._tap.stderr_count
        try:
            params = {"name": tool["name"], "arguments": case.args}
            try:
                answer = answer_from_result("tools/call", await request(connection, "tools/call", params, call, tool))
            except RpcError as error:
                answer = answer_from_error(error.error)
            answer.values["questions"] = [question.as_json() for question in call.questions]
            outcome = CallOutcome(fault_in(answer, case, tool, self._validators), not answer.is_error, answer=answer)
        except NoAnswerError as error:
            outcome = self._without_answer(error, connection)
            if connection.lost or isinstance(error, TimedOutError | ConnectionLostError | UnreachableError):
                await self.close(politely=False)
        if fault := outcome.fault:
            message, evidence = map(self._tap.masker.text, (fault.message, fault.evidence))
            stderr = tuple(self._tap.stderr_since(stderr_start))
            outcome.fault = replace(fault, message=message, evidence=clip(evidence, _MAX_EVIDENCE), stderr=stderr)
        outcome.questions = frozenset(question.kind for question in call.questions)
        return outcome

    def _without_answer(self, error: NoAnswerError, connection: Connection) -> CallOutcome:
        if isinstance(error, HttpStatusError):
            if error.status in _TURNED_AWAY:
                raise error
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


async def _answer(question: Question) -> JsonObject:
    return sampling_answer(ANSWERS["sampling"]) if question.kind == "sampling" else dict(ANSWERS["elicitation"])
