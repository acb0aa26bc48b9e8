"""One request from start to end: its clocks, and what the server sends while it waits."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from mcp_workbench.client.transport.http_exchange import HttpExchange
from mcp_workbench.collection.model import DEFAULT_DEADLINE, DEFAULT_TIMEOUT
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, as_text, to_json
from mcp_workbench.core.wording import worded
from mcp_workbench.servers.errors import NoAnswerError

QUESTION_KINDS: dict[str, Literal["elicitation", "sampling"]] = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
}
MAX_NOTIFICATIONS = 10_000
MAX_NOTIFICATION_CHARACTERS = 20_000_000


@dataclass(slots=True)
class Question:
    """Something that a server asks in the middle of a call, and the answer that it was given."""

    kind: Literal["elicitation", "sampling"]
    params: JsonObject
    answer: JsonObject | None = None

    @property
    def text(self) -> str:
        if self.kind == "elicitation":
            return as_text(self.params.get("message", ""))
        contents = (as_object(message).get("content") for message in as_list(self.params.get("messages")))
        blocks = (block for content in contents for block in (content if isinstance(content, list) else [content]))
        return "\n".join(as_text(block["text"]) for block in map(as_object, blocks) if "text" in block)

    def as_json(self) -> JsonObject:
        return {"kind": self.kind, "message": self.text, "params": self.params, "answer": self.answer}


Answerer: TypeAlias = Callable[[Question], Awaitable[JsonObject | None]]
"""Gives the protocol's result for a question, or None to leave it unanswered."""


def sampling_answer(text: str) -> JsonObject:
    return {
        "role": "assistant",
        "content": {"type": "text", "text": text},
        "model": "mcp-workbench",
        "stopReason": "endTurn",
    }


class UnansweredError(NoAnswerError):
    """The call cannot go on without an answer that nobody gave."""


class TimedOutError(NoAnswerError):
    """A call was silent for its timeout, or ran into its deadline."""

    def __init__(self, message: str, *, was_busy: bool) -> None:
        """A call that `was_busy` gave signs of life until its deadline."""
        if was_busy:
            in_a_step = "Make the call a step of a collection, and raise its 'deadline'"
            fix = worded("Raise 'deadline'", call=in_a_step, orchestra="Raise 'timeout_ms'", ocarina="Raise 'timeout'")
        else:
            fix = worded("Raise 'timeout'", call="Raise --timeout")
        super().__init__(message, f"It was cancelled. {fix} if it needs longer.")
        self.was_busy = was_busy


@dataclass(eq=False, slots=True)
class Call:
    """One call to a server, which may take several requests: its time limits, and its progress, logs and questions."""

    timeout: float = DEFAULT_TIMEOUT
    deadline: float = DEFAULT_DEADLINE
    answerer: Answerer | None = None
    on_progress: Callable[[JsonObject], None] | None = None
    meta: JsonObject | None = None
    """Added to the `_meta` of each of its requests."""
    http: HttpExchange | None = None
    progress: list[JsonObject] = field(default_factory=list)
    logs: list[JsonObject] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    left_out: int = 0
    """How many notifications came after there was no room for more."""
    _characters_kept: int = 0
    _clock: asyncio.Timeout | None = None
    _ends_at: float = 0.0
    _open_questions: int = 0

    def timed(self, what: str) -> "_TimeLimit":
        """Ends the body when it is silent for `timeout`, or has taken `deadline`."""
        return _TimeLimit(self, what)

    def heard(self) -> None:
        """A sign of life restarts the timeout."""
        if self._clock and not self._clock.expired():
            ends_at = min(asyncio.get_running_loop().time() + self.timeout, self._ends_at)
            self._clock.reschedule(None if self._open_questions else ends_at)

    def report_progress(self, report: JsonObject) -> None:
        self.heard()
        self._keep(self.progress, report)
        if self.on_progress:
            self.on_progress(report)

    def report_log(self, entry: JsonObject) -> None:
        self._keep(self.logs, entry)

    def _keep(self, kept: list[JsonObject], params: JsonObject) -> None:
        if len(kept) < MAX_NOTIFICATIONS and self._characters_kept < MAX_NOTIFICATION_CHARACTERS:
            self._characters_kept += len(to_json(params))
            kept.append(params)
        else:
            self.left_out += 1

    async def ask(self, question: Question) -> JsonObject | None:
        """The clocks stand still while a person thinks."""
        if len(self.questions) >= MAX_NOTIFICATIONS:
            return None
        self.questions.append(question)
        if self.answerer is None:
            return None
        loop = asyncio.get_running_loop()
        asked_at = loop.time()
        self._open_questions += 1
        self.heard()
        try:
            question.answer = await self.answerer(question)
        finally:
            self._open_questions -= 1
            self._ends_at += loop.time() - asked_at
            self.heard()
        return question.answer


class _TimeLimit:
    """A call's timeout and deadline. A class, since a generator's context manager would cost each request double."""

    __slots__ = ("_call", "_clock", "_what")

    def __init__(self, call: Call, what: str) -> None:
        self._call, self._what = call, what

    async def __aenter__(self) -> None:
        call, now = self._call, asyncio.get_running_loop().time()
        call._ends_at = now + call.deadline
        call._clock = self._clock = asyncio.timeout_at(now + min(call.timeout, call.deadline))
        await self._clock.__aenter__()

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        call = self._call
        call._clock = None
        try:
            await self._clock.__aexit__(kind, error, traceback)
        except TimeoutError as timeout:
            error = timeout
        if not isinstance(error, TimeoutError):
            return
        if (self._clock.when() or 0) >= call._ends_at - 0.001:
            message = f"{self._what} did not finish within its deadline of {format_duration(call.deadline)}"
            raise TimedOutError(message, was_busy=True) from None
        message = f"{self._what} timed out: no answer or progress for {format_duration(call.timeout)}"
        raise TimedOutError(message, was_busy=False) from None
