"""A run whose tests are asked for one at a time, for a test runner that has an order of its own."""

import asyncio
from collections.abc import AsyncIterator

from mcp_workbench.collection.model import Collection
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.cases import Case
from mcp_workbench.engine.events import RunEvent, TestFinished
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import RunResult, TestResult
from mcp_workbench.engine.run import Run


class StepwiseRun:
    """One run of a file of tests. The set-up comes with the first test, and the tear-down with `finish`."""

    def __init__(self, collection: Collection, options: RunOptions, masker: Masker) -> None:
        self._run = Run(collection, options, self._on_event, masker)
        self.result = self._run.result
        self._cases = {case.name: case for case in self._run.cases}
        self._asked: asyncio.Queue[Case | None] = asyncio.Queue()
        self._verdict: asyncio.Future[TestResult] | None = None
        self._task: asyncio.Task[RunResult] | None = None

    async def run_test(self, name: str) -> TestResult | None:
        """None if the file cannot run; the result's `errors` then say why. Cancelling this stops the run."""
        self._task = self._task or asyncio.create_task(self._run.execute(self._feed()))
        self._verdict = verdict = asyncio.get_running_loop().create_future()
        self._asked.put_nowait(self._cases[name])
        try:
            await asyncio.wait([self._task, verdict], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._run.stop()
            raise
        if not verdict.done():
            await self._task
        return verdict.result() if verdict.done() else None

    async def finish(self) -> RunResult:
        self._asked.put_nowait(None)
        return await self._task if self._task else self.result

    async def _feed(self) -> AsyncIterator[Case]:
        while case := await self._asked.get():
            yield case

    def _on_event(self, event: RunEvent) -> None:
        if isinstance(event, TestFinished) and self._verdict and not self._verdict.done():
            self._verdict.set_result(event.test)
