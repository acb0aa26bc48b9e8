"""Standing between the steps of a run and what they call."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from mcp_workbench.collection.model import Check, Step
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.expressions.scope import Scope
from mcp_workbench.engine.results import StepResult, TestResult


class Trial(NamedTuple):
    """What a step would have made of another answer."""

    passed: bool
    captures: JsonObject


class Judge(Protocol):
    def __call__(self, answer: Answer, more: Sequence[Check] = ()) -> Trial: ...


@dataclass(slots=True)
class Exchange:
    """One attempt at a step that calls a server, runs a program or sleeps. Its scope and answers are not masked."""

    step: Step
    result: StepResult
    """It has its verdict only once the step is over."""
    test: TestResult | None
    scope: Scope
    """As it was when the step began."""
    ignores_errors: bool
    send: Callable[[], Awaitable[Answer]]
    tool: Callable[[], JsonObject | None]
    """The definition of the tool, once it was sent."""
    judge: Judge
    """Gives the step's verdict on any answer, with `more` checks than it has. It changes nothing, and may be kept."""


Interceptor: TypeAlias = Callable[[Exchange], Awaitable[Answer]]
"""Gives the answer that the step is to see. It need not send anything."""
