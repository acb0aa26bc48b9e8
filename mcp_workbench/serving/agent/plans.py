"""Plans: long work that an agent builds up, starts, and looks in on. A plan is a collection of one `parallel` step."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal

from mcp_workbench.collection.model import FORMAT_VERSION, Parallel
from mcp_workbench.core.durations import format_duration, parse_duration
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.jsonvalue import Json, JsonObject
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.events import RunEvent, RunStarted, SecretsKnown, StepFinished, StepStarted
from mcp_workbench.engine.results import Cause, RunResult, Status, StepResult
from mcp_workbench.engine.run import Run
from mcp_workbench.serving.agent.errors import STATUSES, AgentError
from mcp_workbench.serving.agent.outcomes import failure_json
from mcp_workbench.serving.agent.targets import Target
from mcp_workbench.serving.running import leaf_count
from mcp_workbench.yamlio.writer import to_yaml

MAX_PLANS = 100

State = Literal["draft", "running", "passed", "failed", "cancelled", "checked"]

# A step's address is ("steps", 0, "parallel", STREAM, "steps", STEP, …).
_STREAM, _STEP = 3, 5


@dataclass
class PlanStream:
    """One sequence of a plan's steps, and the streams that it waits for."""

    id: str
    description: str
    needs: list[str]
    steps: list[JsonObject]
    commands: list[JsonObject]
    """Each has `command` and `critical`. They follow the steps."""
    timeout: float

    def written(self) -> JsonObject:
        limit = format_duration(self.timeout)
        if parse_duration(limit) != self.timeout:
            limit = f"{self.timeout:.3f}s"
        # A command may be silent, or slow, for as long as its stream has.
        verifying = [
            {"exec": item["command"], "timeout": limit, "deadline": limit}
            | ({} if item.get("critical", True) else {"ignore_errors": True})
            for item in self.commands
        ]
        extras = {"x-description": self.description, "needs": self.needs}
        given = {key: value for key, value in extras.items() if value}
        return {"id": self.id, **given, "deadline": limit, "steps": [*self.steps, *verifying]}


@dataclass
class Plan:
    """Long work that an agent builds up and starts: its streams, and their run."""

    task: str
    targets: list[str]
    max_steps: int
    dry_run: bool
    id: str = field(default_factory=lambda: f"plan-{os.urandom(6).hex()}")
    streams: dict[str, PlanStream] = field(default_factory=dict)
    max_parallel: int | None = None
    servers: dict[str, Target] = field(default_factory=dict)
    """The targets as they were registered when it was executed."""
    run: Run | None = None
    work: asyncio.Task[RunResult] | None = None
    is_cancelled: bool = False
    touched: float = field(default_factory=monotonic)
    _under_way: list[StepResult] = field(default_factory=list)
    _may_show_secret: bool = False

    def text(self, servers: dict[str, Json], streams: Iterable[PlanStream]) -> str:
        """The collection that the plan is."""
        limit = {"max_parallel": self.max_parallel} if self.max_parallel else {}
        step = {"parallel": [stream.written() for stream in streams], **limit}
        head = {"workbench": FORMAT_VERSION, "name": one_line(self.task, 100)}
        return to_yaml({**head, **({"servers": servers} if servers else {}), "steps": [step]})

    @property
    def state(self) -> State:
        if self.work and not self.work.done():
            return "running"
        if self.run is None:
            return "cancelled" if self.is_cancelled else "draft"
        if self.work is None:
            return "checked"
        if self.run.result.interrupted:
            return "cancelled"
        return "passed" if self._fault is None and self.run.result.exit_code is ExitCode.PASSED else "failed"

    @property
    def _fault(self) -> BaseException | None:
        return self.work.exception() if self.work and self.work.done() and not self.work.cancelled() else None

    def on_event(self, event: RunEvent) -> None:
        self.touched = monotonic()
        match event:
            case RunStarted():
                self._may_show_secret = event.secrets_pending
            case SecretsKnown():
                self._may_show_secret = False
            case StepStarted(step=step):
                self._under_way.append(step)
            case StepFinished(step=step):
                self._under_way = [other for other in self._under_way if other is not step]

    def status(self) -> JsonObject:
        state = self.state
        streams = [self._stream_status(index, stream, state) for index, stream in enumerate(self.streams.values())]
        if state == "running":
            percent = min(99, 100 * sum(item["done"] for item in streams) // sum(item["steps"] for item in streams))
        else:
            percent = 100 if self.run else 0
        status: JsonObject = {"plan_id": self.id, "state": state, "percent": percent, "streams": streams}
        return status | self._failure(state) if self.run else status

    def _stream_status(self, index: int, stream: PlanStream, state: State) -> JsonObject:
        if self.run is None:
            waiting = "cancelled" if state == "cancelled" else "pending"
            return {"id": stream.id, "state": waiting, "steps": len(stream.steps) + len(stream.commands), "done": 0}
        parallel = self.run.collection.steps[0].action
        assert isinstance(parallel, Parallel)
        total = leaf_count(parallel.streams[index].steps)
        results = self._results_of(index)
        current = next((step for step in self._under_way if step.address[_STREAM] == index), None)
        done = min(total, len({step.address for step in results}))
        entry = {"id": stream.id, "steps": total, "done": done if state == "running" else total}
        if state == "checked":
            return entry | {"state": "checked"}
        if state == "running" and (current or done < total):
            at = {"current_step": current.name} if current and not self._may_show_secret else {}
            return entry | {"state": "running" if current or results else "pending", **at}
        return entry | _ending(results, state)

    def _results_of(self, index: int) -> list[StepResult]:
        return [step for step in self.run.result.steps if step.address[_STREAM] == index] if self.run else []

    def _failure(self, state: State) -> JsonObject:
        assert self.run is not None
        failures = (step for step in self.run.result.failures if step.exit_code is not ExitCode.INTERRUPTED)
        step = min(failures, key=lambda step: step.timing.started_ms + step.timing.elapsed_ms, default=None)
        found: JsonObject = {}
        if step and not (state == "running" and self._may_show_secret):
            stream = list(self.streams)[int(step.address[_STREAM])]
            found["failure"] = {"stream": stream, **failure_json(step)}
            del found["failure"]["at"]  # The line is of a text that the agent has not seen.
        if state == "failed":
            if step:
                reason = f"the step '{step.name}' of stream '{found['failure']['stream']}' did not pass"
            elif self._fault:
                reason = f"unexpected {type(self._fault).__name__} in MCP Workbench"
            else:
                reason = "; ".join(problem.message for problem in self.run.result.errors)
            found["error"] = {"code": "EXECUTION_FAILED", "status": STATUSES["EXECUTION_FAILED"], "message": reason}
        return found

    def commands(self) -> JsonObject:
        """The verifying commands, by how they ended."""
        ended: dict[str, list[JsonObject]] = {"passed": [], "failed": [], "not_run": []}
        for index, stream in enumerate(self.streams.values()):
            for step in self._results_of(index):
                if (place := int(step.address[_STEP]) - len(stream.steps)) >= 0:
                    entry = {"stream": stream.id, "command": step.request.target}
                    if step.went_wrong:
                        critical = stream.commands[place].get("critical", True)
                        ended["failed"].append(entry | {"critical": critical, "message": step.message})
                    else:
                        ended["passed" if step.status is Status.PASSED else "not_run"].append(entry)
        return ended


def _ending(results: list[StepResult], state: State) -> JsonObject:
    failures = [step for step in results if step.fails_run]
    if any(step.exit_code is not ExitCode.INTERRUPTED for step in failures):
        return {"state": "failed"}
    if failures or (
        state == "cancelled"
        and any(step.status is Status.SKIPPED and step.cause is Cause.INTERRUPTED for step in results)
    ):
        return {"state": "cancelled"}
    if all(step.status is Status.SKIPPED for step in results):
        return {"state": "skipped", **({"reason": results[0].message} if results else {})}
    return {"state": "passed"}


class Plans:
    """The plans that are open, by id."""

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._by_id: dict[str, Plan] = {}

    def add(self, plan: Plan) -> None:
        self._expire()
        if len(self._by_id) >= MAX_PLANS:
            raise AgentError("LIMIT_REACHED", f"there are {MAX_PLANS} plans", "End some with plan_complete.")
        self._by_id[plan.id] = plan

    def get(self, plan_id: str) -> Plan:
        self._expire()
        if plan_id not in self._by_id:
            hint = (
                f"A plan ends with plan_complete, or when it has been idle for {format_duration(self._idle_seconds)}. "
                "plan_init starts one."
            )
            raise AgentError("PLAN_NOT_FOUND", f"there is no plan '{one_line(plan_id, 100)}'", hint)
        self._by_id[plan_id].touched = monotonic()
        return self._by_id[plan_id]

    def remove(self, plan: Plan) -> None:
        del self._by_id[plan.id]

    def _expire(self) -> None:
        oldest = monotonic() - self._idle_seconds
        self._by_id = {
            key: plan for key, plan in self._by_id.items() if plan.touched > oldest or plan.state == "running"
        }
