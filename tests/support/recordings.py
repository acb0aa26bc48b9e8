"""Making recordings: through the real command with the SDK's client, or in this process from given calls."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path

from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.execution.against_mock import against_mock
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.run import Run
from mcp_workbench.recording.recorder import Recorder
from support import WORKBENCH, run_options, scripted

OUT = Path("out.yaml")


@contextlib.contextmanager
def recording(*arguments):
    """The recorder's process. `ask` sends a request and gives the next line that comes back."""
    argv = [WORKBENCH, "record", OUT, *map(str, arguments)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:

        def send(**message):
            process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            process.stdin.flush()

        def ask(id, method, **params):
            send(id=id, method=method, params=params)
            return json.loads(process.stdout.readline())

        process.send, process.ask = send, ask
        yield process


def recorder(server=None, *, with_results=True, **options):
    target = Collection("", servers={"default": ServerSpec(server or scripted())})
    return Recorder(OUT, target, run_options(**options), Masker(), with_results=with_results)


def exchange(recorder, method, params, result=None, error=None):
    recorder.traffic.from_client({"id": 1, "method": method, "params": params})
    recorder.traffic.from_server({"id": 1, **({"error": error} if error else {"result": result})})


def result_of(output):
    if isinstance(output, str):
        return {"content": [{"type": "text", "text": output}]}
    return {"content": [{"type": "text", "text": json.dumps(output)}], "structuredContent": output}


def record(*calls, **options):
    """Each call is a tool, its arguments and its output. Returns the steps as they were written."""
    made = recorder(**options)
    for name, arguments, output in calls:
        exchange(made, "tools/call", {"name": name, "arguments": arguments}, result_of(output))
    return written()["steps"]


def written():
    return load(OUT).valid().origin.value


def run_against_mock():
    collection = load(OUT).valid()
    return asyncio.run(Run(collection, against_mock(collection, RunOptions())).execute())


def everything_written():
    return "\n".join(path.read_text() for path in Path().glob("out.*"))
