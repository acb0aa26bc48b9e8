"""A generator in a process of its own. Both ends exchange pickles, one on a line, over the worker's pipes."""

import asyncio
import base64
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_workbench.client.transport.process import ChildProcess, describe_exit
from mcp_workbench.client.transport.stdio import LineSplitter
from mcp_workbench.core import collector
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.load.generator import Generator
from mcp_workbench.load.plan import Schedule, Script
from mcp_workbench.load.stats import Tally
from mcp_workbench.servers.errors import UnreachableError

_CLOSING_SECONDS = 15.0


def _encoded(message: object) -> bytes:
    return base64.b64encode(pickle.dumps(message)) + b"\n"


def _decoded(line: bytes) -> Any:
    return pickle.loads(base64.b64decode(line))


class Worker:
    """The stand-in for a `Generator` that runs in another process."""

    def __init__(self, script: Script, schedule: Schedule, process: int, report: Callable[[Tally], None]) -> None:
        self._job, self._report = (script, schedule, process), report
        self._child = ChildProcess(self._on_output)
        self._lines = LineSplitter()
        self._replies: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self._stderr = b""
        self._stopped = False
        self._watcher: asyncio.Task[None] | None = None

    async def connect(self) -> WorkbenchError | None:
        # -P keeps the user's folder off the module path.
        await self._child.start([sys.executable, "-P", "-m", __name__], Path.cwd(), os.environ)
        self._watcher = asyncio.create_task(self._report_exit())
        self._child.write(_encoded(self._job))
        if self._stopped:
            self.stop()
        failure = await self._reply()
        return UnreachableError(*failure) if failure else None

    async def run(self) -> None:
        self._child.write(_encoded("run"))
        await self._reply()

    def stop(self) -> None:
        self._stopped = True
        if self._watcher:  # The job must come first.
            self._child.write(_encoded("stop"))

    async def close(self) -> None:
        await self._child.stop(_CLOSING_SECONDS)
        if self._watcher:
            self._watcher.cancel()

    async def _reply(self) -> Any:
        kind, content = await self._replies.get()
        if kind == "error":
            raise WorkbenchError(*content)
        return content

    async def _report_exit(self) -> None:
        await self._child.exited.wait()
        await self._child.last_output()
        said = self._stderr.decode(errors="replace").strip().rpartition("\n")[2]
        message = f"a load process {describe_exit(self._child.exit_code)}" + (f": {said}" if said else "")
        self._replies.put_nowait(("error", (message, "If the machine ran out of memory, use fewer --vus.")))

    def _on_output(self, descriptor: int, data: bytes) -> None:
        if descriptor == 2:
            self._stderr = (self._stderr + data)[-100_000:]
            return
        for message in map(_decoded, self._lines.feed(data)):
            if isinstance(message, Tally):
                self._report(message)
            else:
                self._replies.put_nowait(message)


async def _serve() -> None:
    orders, replies = (os.fdopen(os.dup(descriptor), mode) for descriptor, mode in ((0, "rb"), (1, "wb")))
    os.dup2(2, 1)  # Whatever a library prints must not be taken for a message.
    loop = asyncio.get_running_loop()

    def send(message: object) -> None:
        replies.write(_encoded(message))
        replies.flush()

    script, schedule, process = _decoded(orders.readline())
    generator = Generator(script, schedule, process, send)
    may_run, dismissed = asyncio.Event(), asyncio.Event()

    def dismiss() -> None:
        generator.stop()
        dismissed.set()
        may_run.set()

    def listen() -> None:
        for order in map(_decoded, orders):
            loop.call_soon_threadsafe(may_run.set if order == "run" else generator.stop)
        loop.call_soon_threadsafe(dismiss)

    threading.Thread(target=listen, daemon=True).start()
    try:
        failure = await generator.connect()
        send(("connected", failure and (failure.message, failure.hint, getattr(failure, "stderr", []))))
        await may_run.wait()
        if not dismissed.is_set():
            await generator.run()
            send(("finished", None))
    except WorkbenchError as error:
        send(("error", (error.message, error.hint, error.position)))
    except Exception as error:
        fault = traceback.format_exception_only(error)[-1].strip()
        send(("error", (f"unexpected {fault}", "This is a fault in MCP Workbench. Try --headless --debug.")))
    finally:
        await dismissed.wait()  # Stopping servers would take cores from the processes that are still measuring.
        await generator.close()


if __name__ == "__main__":
    collector.take_charge()
    asyncio.run(_serve())
