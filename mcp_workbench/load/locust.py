"""A Locust user that plays a collection. Importing Locust patches the standard library: only a locustfile may."""

try:
    import gevent
    from locust import User, events, task
    from locust.env import Environment
    from locust.exception import StopUser
    from locust.runners import WorkerRunner
except ModuleNotFoundError as missing:
    from mcp_workbench.core.extras import extra_hint

    raise ModuleNotFoundError(f"Locust is not installed. {extra_hint('locust')}", name=missing.name) from None

import asyncio
import concurrent.futures
import contextlib
import functools
import itertools
import logging
import os
import sys
from collections.abc import Coroutine, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from mcp_workbench.client.server_process import ServerProcesses
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.engine.options import Inputs, RunOptions, ServerOptions, SuiteOptions
from mcp_workbench.engine.player import Player
from mcp_workbench.engine.results import StepResult
from mcp_workbench.engine.variables import TemporaryFolder
from mcp_workbench.load.causes import cause_of
from mcp_workbench.load.generator import PAUSE_WHEN_UNREACHABLE, warm_up
from mcp_workbench.load.plan import Script, read_script
from mcp_workbench.servers.errors import UnreachableError

Result = TypeVar("Result")

_log = logging.getLogger(__name__)

# Now, before a worker reports as ready. Later it would hold up the heartbeats, and the master would stop the test.
warm_up()


@events.init.add_listener  # type: ignore[untyped-decorator]
def _prepare(environment: Environment, **_: object) -> None:
    # gevent's clock stood still during the imports, and --run-time would count from before them.
    gevent.get_hub().loop.update_now()
    tests: list[bool] = []

    def require_a_call(**_: object) -> None:
        calls = sum(entry.num_requests for entry in environment.stats.entries.values() if entry.method != "connect")
        was_asked = tests or getattr(environment.parsed_options, "headless", False)
        if was_asked and not (calls or environment.stats.errors or environment.process_exit_code):
            _log.error("No call was made, so nothing was tested. Allow a longer --run-time, or check the steps.")
            environment.process_exit_code = int(ExitCode.FAILED)

    plays_collections = any(issubclass(user, CollectionUser) for user in environment.user_classes)
    if plays_collections and not isinstance(environment.runner, WorkerRunner):
        environment.events.test_start.add_listener(lambda **_: tests.append(True))  # type: ignore[no-untyped-call]
        environment.events.quitting.add_listener(require_a_call)  # type: ignore[no-untyped-call]


class StepFailedError(Exception):
    """A step's failure, for Locust. Its message is the cause alone, since Locust keeps a row for each message."""


if sys.platform == "win32":

    class _YieldingProactor(asyncio.IocpProactor):
        """gevent cannot patch the wait for a completion port, which would hold up every other greenlet."""

        def select(self, timeout: float | None = None) -> list[asyncio.Future[Any]]:
            gevent.sleep(0 if timeout == 0 else 0.001)
            return super().select(0)

    def _new_loop() -> asyncio.AbstractEventLoop:
        return asyncio.ProactorEventLoop(_YieldingProactor())
else:
    _new_loop = asyncio.new_event_loop


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, in a greenlet: a thread can run only one, and all greenlets share a thread."""
    loop = _new_loop()
    gevent.spawn(loop.run_forever)
    return loop


def _start(work: Coroutine[Any, Any, Result]) -> concurrent.futures.Future[Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


class _Shared:
    """What the users of one class have in common, in one process."""

    def __init__(self, script: Script, worker: int, workers: int) -> None:
        self.script = script
        self.users: Iterator[int] = itertools.count(worker, workers)
        self.iterations: Iterator[int] = itertools.count(worker, workers)
        self.names = {address: safe(script.label(address, step)) for address, step in script.steps().items()}
        self.logged: set[tuple[str, str]] = set()
        self._processes, self._temporary = ServerProcesses(keep=True), TemporaryFolder()
        self.starting = _start(self._start_servers())
        """Of the programs behind a URL, which serve all of these users."""

    async def _start_servers(self) -> None:
        with contextlib.suppress(UnreachableError):  # Each user then tries for itself, which is counted.
            await self.script.start_servers(self._processes, self._temporary)

    def stop_servers(self, **_: object) -> None:
        self.starting.cancel()
        with self._temporary:
            _start(self._processes.close()).result()


class CollectionUser(User):
    """A Locust user that plays the whole collection as its one task, over connections of its own."""

    abstract = True

    collection: ClassVar[str | os.PathLike[str]] = ""
    variables: ClassVar[Mapping[str, Json]] = {}
    collection_environment: ClassVar[str | None] = None
    data: ClassVar[str | os.PathLike[str] | None] = None
    workers: ClassVar[int] = 1
    """With it, no two workers take the same rows of `data`."""
    allow_remote: ClassVar[bool] = False

    _shared: ClassVar[dict[tuple[type, str | None], _Shared]] = {}

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._player: Player | None = None
        self._work: concurrent.futures.Future[Any] | None = None
        self._playing: concurrent.futures.Future[None] | None = None
        self._attempts: list[tuple[StepResult, float, bool]] = []

    def on_start(self) -> None:
        masker = Masker()
        try:
            self._common = common = self._read(masker)
            common.starting.result()
            self._number = next(common.users)
            self._player = common.script.player(self._number, self)
            self._work = _start(self._player.connect())
            self._work.result()
        except UnreachableError:
            pass  # It is counted, and each iteration tries again.
        except WorkbenchError as error:
            lines = [line for problem in error.problems for line in problem_lines(masked_problem(problem, masker))]
            _log.error("%s", plain_text(lines))
            self._fire("collection", str(self.collection), None, StepFailedError(masker.text(error.message)))
            raise StopUser from None

    @task
    def play(self) -> None:
        self._playing = _start(self._iterate())
        self._playing.result()

    def on_stop(self) -> None:
        if self._player:
            # Locust may kill this greenlet too, so the whole of it is left to the loop.
            _start(self._close(self._player)).result()

    def connected(self, milliseconds: float, failure: UnreachableError | None) -> None:
        self._fire(
            "connect", "connect", milliseconds, failure and self._error("connect", "connection", failure.message)
        )

    def called(self, step: StepResult, milliseconds: float, *, repeated: bool) -> None:
        self._attempts.append((step, milliseconds, repeated))

    def _read(self, masker: Masker) -> _Shared:
        key = type(self), self.host
        if key not in self._shared:
            if not self.collection:
                raise WorkbenchError(f"{type(self).__name__} names no collection", 'Set collection = "FILE" in it.')
            options = RunOptions(
                Inputs(dict(self.variables), self.collection_environment),
                ServerOptions(ServerSpec(self.host) if self.host else None),
                suite=SuiteOptions(data=Path(self.data) if self.data else None),
            )
            script = read_script(Path(self.collection), options, masker, allow_remote=self.allow_remote)
            worker = max(getattr(self.environment.runner, "worker_index", 0), 0)
            if key not in self._shared:  # Another user may have read it meanwhile.
                self._shared[key] = shared = _Shared(script, worker, self.workers)
                self.environment.events.quit.add_listener(shared.stop_servers)
        return self._shared[key]

    async def _iterate(self) -> None:
        assert self._player is not None
        common, self._attempts = self._common, []
        steps = await self._player.play(common.script.row(self._number, next(common.iterations)))
        unsent = [
            (step, None, False)
            for step in steps
            if _counts_as_failure(step) and not (step.request.server and step.request.sent)
        ]
        for step, milliseconds, repeated in (*self._attempts, *unsent):
            name, failed = common.names.get(step.address) or safe(step.name), _counts_as_failure(step) and not repeated
            error = self._error(name, cause_of(step), step.message or "") if failed else None
            self._fire(step.type, name, None if step.exit_code is ExitCode.INTERRUPTED else milliseconds, error)
        if any(step.went_wrong and step.exit_code is ExitCode.UNREACHABLE for step in steps):
            await asyncio.sleep(PAUSE_WHEN_UNREACHABLE)

    async def _close(self, player: Player) -> None:
        player.stop()
        if self._work:
            self._work.cancel()
        if self._playing:
            await asyncio.wait([asyncio.wrap_future(self._playing)])
        await player.close()

    def _error(self, name: str, cause: str, message: str) -> StepFailedError:
        if self._player and (name, cause) not in self._common.logged:
            self._common.logged.add((name, cause))
            _log.warning("%s in %s: %s", cause, name, safe(one_line(self._player.masked(message), 300)))
        return StepFailedError(cause)

    def _fire(self, kind: str, name: str, milliseconds: float | None, error: Exception | None) -> None:
        self.environment.events.request.fire(
            request_type=kind, name=name, response_time=milliseconds, response_length=0, exception=error, context={}
        )


def _counts_as_failure(step: StepResult) -> bool:
    return step.fails_run and not step.is_aftermath and step.exit_code is not ExitCode.INTERRUPTED
