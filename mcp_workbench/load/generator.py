"""The virtual users of one process."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from mcp_workbench.client.transport.process import happens_within
from mcp_workbench.core.collector import exempt_survivors, import_to_last
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.results import Status, StepResult
from mcp_workbench.load.causes import NOT_STARTED, UNFINISHED, cause_of
from mcp_workbench.load.plan import Schedule, Script
from mcp_workbench.load.stats import MAX_WARNINGS, TICK, Tally
from mcp_workbench.schema.validation import SchemaValidator
from mcp_workbench.servers.errors import UnreachableError

PAUSE_WHEN_UNREACHABLE = 0.1

_CONNECTING_AT_ONCE = 8
_TIMER_SLACK = 0.001  # An event loop wakes up to this much late, which is no fault of the server's.
_EXAMPLE_LENGTH = 300


def warm_up() -> None:
    """What is loaded on first use would hold up every user, and count as the server's time."""
    import_to_last("mcp")
    SchemaValidator({}).violations({})


def _starved_seconds() -> float:
    """How long this thread has waited for a core. Only Linux tells."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except (OSError, IndexError, ValueError):
        return 0.0


class _User:
    """Plays iterations, and writes what happens into the generator's current tally."""

    def __init__(self, number: int, generator: "Generator") -> None:
        self.number, self._generator = number, generator
        self._late_ms = 0.0
        self._has_called = False
        self.player = generator.script.player(number, self)

    def connected(self, milliseconds: float, failure: UnreachableError | None) -> None:
        tally = self._generator.tally
        tally.connect.calls += 1
        if failure:
            tally.connect.fail("connection", self._example(failure.message))
        else:
            tally.connect.passed += 1
            tally.connect.latency.record(milliseconds)
            tally.servers = self.player.servers

    def called(self, step: StepResult, milliseconds: float, *, repeated: bool) -> None:
        tally = self._generator.tally.steps[step.address]
        self._has_called = True
        tally.calls += 1
        tally.retries += repeated
        if step.status is Status.PASSED and not repeated:
            self._generator.tally.passed_calls += 1
        if not self._was_called_off(step):
            tally.latency.record(milliseconds + self._late_ms)

    async def iterate(self, number: int, late: float) -> None:
        self._late_ms, self._has_called = late * 1000, False
        started = time.perf_counter()
        steps = await self.player.play(self._generator.script.row(self.number, number))
        elapsed_ms = (time.perf_counter() - started) * 1000
        causes = [cause for step in steps if (cause := self._count(step))]
        iterations = self._generator.tally.iterations
        if not self._generator.interrupted and (causes or not self._generator.has_ended):
            iterations.calls += 1
            iterations.latency.record(elapsed_ms + self._late_ms)
            if causes:
                iterations.fail(causes[0], "")
            else:
                iterations.passed += 1
        if causes and any(step.exit_code is ExitCode.UNREACHABLE for step in steps):
            await self._generator.pause(PAUSE_WHEN_UNREACHABLE)
        elif not self._has_called:
            await asyncio.sleep(0)  # An iteration that never waits must not hold up the others.

    def _count(self, step: StepResult) -> str | None:
        """Only now is it known whether a failure was rescued, and which secrets its message may hold."""
        whole = self._generator.tally
        for warning in step.warnings if len(whole.warnings) < MAX_WARNINGS else ():
            whole.warnings[self._example(warning.message)] = None
        if step.status is Status.SKIPPED or step.is_aftermath or self._was_called_off(step):
            return None
        tally = whole.steps[step.address]
        if step.status is Status.PASSED:
            tally.passed += 1
        elif step.handled:
            tally.handled += 1
        else:
            cause = cause_of(step)
            message = self._generator.overtime_message if cause == UNFINISHED else step.message or ""
            tally.fail(cause, tally.examples.get(cause) or self._example(message))
            tally.unsent += bool(step.request.server) and not step.request.sent
            return cause
        return None

    def _was_called_off(self, step: StepResult) -> bool:
        """By Ctrl-C, or while it was only pausing: neither says anything about the server."""
        return step.exit_code is ExitCode.INTERRUPTED and (self._generator.interrupted or step.type == "sleep")

    def _example(self, message: str) -> str:
        return one_line(self.player.masked(message), _EXAMPLE_LENGTH)


class Generator:
    """The load generator of one process: it schedules its virtual users, and hands over a `Tally` at each tick."""

    def __init__(self, script: Script, schedule: Schedule, process: int, report: Callable[[Tally], None]) -> None:
        self.script = script
        self.tally = Tally(process)
        self.interrupted = False
        self.overtime_message = f"still running {format_duration(schedule.grace)} after the end, and cancelled"
        self._schedule, self._process, self._report = schedule, process, report
        self._users: list[_User] = []
        self._numbers = schedule.iterations_of(process)
        self._begun = 0
        self._active = 0
        self._ended = asyncio.Event()
        self._nothing_left = asyncio.Event()
        self._connecting: set[asyncio.Task[WorkbenchError | None]] = set()
        self._turns_to_connect = asyncio.Semaphore(_CONNECTING_AT_ONCE)
        self._zero = 0.0
        self._spent = (0.0, 0.0)

    @property
    def has_ended(self) -> bool:
        """Whatever was still running has been cut short."""
        return self._ended.is_set()

    async def connect(self) -> WorkbenchError | None:
        """Connect the users who are there from the start. Gives the reason if not one of them could."""
        warm_up()
        self._users = [_User(number, self) for number in self._schedule.users_of(self._process)]
        first = [user for user in self._users if not self._schedule.joins_at(user.number)]
        failures = await asyncio.gather(*map(self._connect, first))
        exempt_survivors()  # A full collection would stop every user for tens of milliseconds.
        self._flush(0.0)
        return failures[0] if failures and all(failures) else None

    async def run(self) -> None:
        self._zero, self._spent = time.perf_counter(), (time.process_time(), _starved_seconds())
        self._active = sum(not self._schedule.joins_at(user.number) for user in self._users)
        work = [asyncio.create_task(self._work(user)) for user in self._users]
        timers = [asyncio.create_task(self._tick()), asyncio.create_task(self._keep_time())]
        try:
            await asyncio.gather(*work)
        except BaseException:
            self.stop()
            await asyncio.wait(work)
            raise
        finally:
            for timer in timers:
                timer.cancel()
        schedule = self._schedule
        if schedule.rate and not self.interrupted:
            if missed := schedule.share_of(self._process) - self._begun:
                self.tally.steps[()].fail(NOT_STARTED, "no user became free for the iteration in time", missed)
                self.tally.steps[()].unsent += missed
            # The last arrival's own interval belongs to the test, or the rate would come out too high.
            await self.pause(min(schedule.planned_start(schedule.total or 0), schedule.duration or 1e9) - self._now())
        self._flush(self._now())

    def stop(self) -> None:
        self.interrupted = True
        self._end()

    async def close(self) -> None:
        await asyncio.gather(*(user.player.close() for user in self._users))

    async def pause(self, seconds: float) -> None:
        await happens_within(self._ended, seconds)

    def _now(self) -> float:
        return time.perf_counter() - self._zero

    def _end(self) -> None:
        self._ended.set()
        self._nothing_left.set()
        for task in self._connecting:
            task.cancel()
        for user in self._users:
            user.player.stop()

    async def _connect(self, user: _User) -> WorkbenchError | None:
        async def attempt() -> WorkbenchError | None:
            try:
                async with self._turns_to_connect:
                    await user.player.connect()
            except UnreachableError as failure:
                return failure
            return None

        if self._ended.is_set():
            return None
        task = asyncio.create_task(attempt())
        self._connecting.add(task)
        await asyncio.wait([task])
        self._connecting.remove(task)
        return None if task.cancelled() else task.result()

    async def _work(self, user: _User) -> None:
        schedule = self._schedule
        if joins_at := schedule.joins_at(user.number):
            if await happens_within(self._nothing_left, joins_at - self._now()):
                return
            await self._connect(user)
            self._active += 1
        for number in self._numbers:
            late = 0.0
            if schedule.rate:
                planned = schedule.planned_start(number)
                if (early := planned - self._now() - _TIMER_SLACK) > 0:
                    await self.pause(early)
                late = max(0.0, self._now() - planned)
            elif schedule.duration and self._now() >= schedule.duration:
                break
            if self._ended.is_set():
                break
            if schedule.rate:
                self.tally.waits.record(late * 1000)
            self._begun += 1
            await user.iterate(number, late)
        self._nothing_left.set()

    async def _keep_time(self) -> None:
        if self._schedule.duration:
            await asyncio.sleep(self._schedule.duration + self._schedule.grace)
            self._end()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK - self._now() % TICK)
            self._flush(self._now())

    def _flush(self, now: float) -> None:
        tally, self.tally = self.tally, Tally(self._process, start=now)
        spent = time.process_time(), _starved_seconds()
        tally.end, tally.users = now, self._active
        tally.processor_seconds, tally.starved_seconds = spent[0] - self._spent[0], spent[1] - self._spent[1]
        self._spent = spent
        self._report(tally)
