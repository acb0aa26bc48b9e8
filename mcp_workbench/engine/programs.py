"""Running the program of an `exec` step."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcp_workbench.client.call import Call
from mcp_workbench.client.transport.process import ChildProcess
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.answers import Answer, make_values, parse_text
from mcp_workbench.servers.errors import NoAnswerError
from mcp_workbench.servers.settings import MAX_MESSAGE_BYTES

STDERR_TAIL = 20


async def run_program(argv: Sequence[str], folder: Path, environ: Mapping[str, str], clock: Call) -> Answer:
    """Any output restarts the clock's timeout. A non-zero exit is an error answer."""
    outputs = {1: bytearray(), 2: bytearray()}

    def collect(descriptor: int, data: bytes) -> None:
        clock.heard()
        if len(outputs[descriptor]) <= MAX_MESSAGE_BYTES:
            outputs[descriptor] += data

    process = ChildProcess(collect)
    started = time.perf_counter()
    try:
        async with clock.timed(f"'{argv[0]}'"):
            await process.start(argv, folder, environ)
            process.close_input()
            await process.exited.wait()
        took = time.perf_counter() - started
    except NoAnswerError as error:
        error.stderr = outputs[2].decode(errors="replace").splitlines()[-STDERR_TAIL:]
        raise
    except WorkbenchError as error:
        if " " in argv[0] and not os.path.exists(folder / argv[0]):
            error.hint = "A template or a list item is one argument, never split. Give the program a word of its own."
        raise
    finally:
        await process.stop()
    if len(outputs[1]) > MAX_MESSAGE_BYTES:
        raise WorkbenchError(f"'{argv[0]}' printed more than {MAX_MESSAGE_BYTES >> 20} MiB", "Have it write to a file.")
    stdout, stderr = (output.decode(errors="replace") for output in outputs.values())
    values = make_values(
        {"exit_code": process.exit_code, "stdout": stdout, "stderr": stderr}, stdout, parse_text(stdout)
    )
    return Answer(values | {"duration_ms": took * 1000}, is_error=process.exit_code != 0)
