"""One load test, from connecting to the verdict."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from mcp_workbench.client.server_process import ServerProcesses
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.variables import TemporaryFolder
from mcp_workbench.load.generator import Generator
from mcp_workbench.load.outcome import Outcome
from mcp_workbench.load.plan import Schedule, Script
from mcp_workbench.load.stats import Tally
from mcp_workbench.load.thresholds import Threshold
from mcp_workbench.load.worker import Worker

Result = TypeVar("Result")

_FILES_PER_USER = 16


class LoadTest:
    """One load test: it starts the generators, and adds up their tallies."""

    def __init__(
        self,
        script: Script,
        schedule: Schedule,
        thresholds: Sequence[Threshold] = (),
        on_progress: Callable[[Outcome], None] = lambda outcome: None,
        *,
        apart: bool = False,
    ) -> None:
        """`apart` moves even a lone generator to another process, so that slow drawing cannot count as latency."""
        self.outcome = Outcome(script, schedule, thresholds)
        self._on_progress = on_progress
        kind = Worker if apart or schedule.processes > 1 else Generator
        self._generators = [kind(script, schedule, process, self._add) for process in range(schedule.processes)]

    def stop(self) -> None:
        """Cancel the calls in flight. `always` steps still run, and `execute` returns as usual."""
        self.outcome.interrupted = True
        self._stop_generators()

    async def execute(self) -> Outcome:
        outcome, generators = self.outcome, self._generators
        _allow_open_files(outcome.schedule.vus * _FILES_PER_USER)
        processes, temporary = ServerProcesses(keep=True), TemporaryFolder()
        try:
            await outcome.script.start_servers(processes, temporary)
            failures = await self._together(generator.connect() for generator in generators)
            if not outcome.totals.connect.passed:
                outcome.error = outcome.error or next(filter(None, failures), None)
            if outcome.error is None and not outcome.interrupted:
                await self._together(generator.run() for generator in generators)
        finally:
            try:
                await asyncio.gather(*(generator.close() for generator in generators))
            finally:
                with temporary:
                    await processes.close()
        return outcome

    async def _together(self, jobs: Iterable[Awaitable[Result]]) -> list[Result | None]:
        """An error in one stops the others, which still report what they saw."""

        async def guarded(job: Awaitable[Result]) -> Result | None:
            try:
                return await job
            except WorkbenchError as error:
                self.outcome.error = self.outcome.error or error
                self._stop_generators()
                return None

        return await asyncio.gather(*map(guarded, jobs))

    def _stop_generators(self) -> None:
        for generator in self._generators:
            generator.stop()

    def _add(self, tally: Tally) -> None:
        self.outcome.totals.add(tally)
        self._on_progress(self.outcome)


def _allow_open_files(more: int) -> None:
    """The usual limit of 256 or 1,024 is soon reached, and would look like a server that refuses connections."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 256 + more if hard == resource.RLIM_INFINITY else min(256 + more, hard)
        if soft != resource.RLIM_INFINITY and wanted > soft:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
