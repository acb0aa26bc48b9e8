"""Runs on behalf of a caller: their progress, and their end when the caller has gone."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterable
from typing import Any, Protocol, TypeVar

from mcp_workbench.collection.model import Collection, Step, walk
from mcp_workbench.core.jsonvalue import is_number
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.events import RunEvent, RunStarted, SecretsKnown, StepFinished, StepProgressed
from mcp_workbench.engine.results import RunResult
from mcp_workbench.engine.run import Run
from mcp_workbench.serving.toolbox import Context, without_surrogates

Result = TypeVar("Result")


class Stoppable(Protocol):
    def stop(self) -> None: ...


def leaf_count(steps: Iterable[Step]) -> int:
    """How many results the steps give, if each loop turns once."""
    return sum(not any(step.children()) or step.judges_its_include for outer in steps for _, step in walk(outer))


class ActiveRuns:
    """The runs that callers have started.

    Each run has a task of its own, so that its `always` steps are done even when the request is cancelled.
    """

    def __init__(self) -> None:
        self._going: dict[asyncio.Task[Any], Stoppable] = {}

    def start(self, run: Stoppable, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """`work` executes the run."""
        task = asyncio.create_task(work)
        self._going[task] = run
        task.add_done_callback(self._going.pop)
        return task

    async def execute(self, run: Run, work: Coroutine[Any, Any, RunResult] | None = None) -> RunResult:
        return await self.finish(run, work or run.execute())

    async def finish(self, run: Stoppable, work: Coroutine[Any, Any, Result]) -> Result:
        """Cancelling this stops the run, without waiting for it."""
        task = self.start(run, work)
        try:
            return await asyncio.shield(task)
        finally:
            if not task.done():
                run.stop()

    async def close(self) -> None:
        for run in self._going.values():
            run.stop()
        if self._going:
            await asyncio.wait(self._going)


class ProgressNotes:
    """What is told to a caller while it waits. The oldest notes are dropped if it cannot keep up."""

    def __init__(self, context: Context, total: float | None = None) -> None:
        self._context, self._total = context, total
        self._reached = 0.0
        self._may_hold_secret = False
        self._unsent: asyncio.Queue[tuple[float, str | None]] = asyncio.Queue(100)

    def note(self, reached: float, message: str) -> None:
        if reached > self._reached:  # The protocol wants it to grow.
            self._reached = reached
            if self._unsent.full():
                self._unsent.get_nowait()
                self._unsent.task_done()
            self._unsent.put_nowait((reached, None if self._may_hold_secret else without_surrogates(one_line(message))))

    @contextlib.asynccontextmanager
    async def reported(self) -> AsyncIterator[None]:
        """Everything that was noted in the body is sent before it is left, unless it is left by an exception."""

        async def send() -> None:
            while True:
                reached, message = await self._unsent.get()
                with contextlib.suppress(Exception):  # A caller that no longer listens.
                    await self._context.session.report_progress(reached, self._total, message)
                self._unsent.task_done()

        sender = asyncio.create_task(send())
        try:
            yield
            await self._unsent.join()
        finally:
            sender.cancel()


class Progress(ProgressNotes):
    """A listener that tells the caller how many steps are done. A step's own progress counts as part of one."""

    def __init__(self, context: Context, collection: Collection, runs: int = 1) -> None:
        has_loop = any(step.loop is not None for _, step in collection.walk())
        super().__init__(context, None if has_loop or collection.tests else leaf_count(collection.top_steps) * runs)
        self._finished = 0

    def __call__(self, event: RunEvent) -> None:
        match event:
            case RunStarted():
                self._may_hold_secret = event.secrets_pending
            case SecretsKnown():
                self._may_hold_secret = False
            case StepFinished(step=step):
                self._finished += 1
                self.note(self._finished, f"{step.name}: {step.status.value}")
            case StepProgressed(step=step, report=report):
                done, total, said = report.get("progress"), report.get("total"), report.get("message")
                if is_number(done) and done >= 0:
                    share = min(done / total, 0.99) if is_number(total) and total > 0 else done / (done + 1)
                    self.note(self._finished + share, f"{step.name}: {said}" if said else step.name)
