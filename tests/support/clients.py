"""Clients for the commands that are servers."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import threading

from support import SERVERS, WORKBENCH, node_server

ERAS = ["2025-11-25", "2026-07-28"]


def with_sdk_client(server, conversation, **options):
    """`server` is the arguments of a `workbench` command, a URL, or a server of the SDK's."""
    from mcp import Client, StdioServerParameters

    if isinstance(server, list):
        server = StdioServerParameters(command=WORKBENCH, args=list(map(str, server)), env=dict(os.environ))

    async def talk():
        async with Client(server, cache=None, **options) as client:
            return await conversation(client)

    return asyncio.run(talk())


def ts_client(server, calls=(), **options):
    """The TypeScript SDK's `tools`, `results` and `progress`. `server` is an argv or a URL; a call is (name, args)."""
    node_server("memory")  # Skips without Node and its packages.
    order = json.dumps({"server": server, "calls": calls, **options})
    client = subprocess.run(["node", SERVERS / "node" / "client.mjs", order], capture_output=True, text=True)
    assert client.returncode == 0, client.stderr
    return json.loads(client.stdout)


@contextlib.contextmanager
def listening(*arguments, **keywords):
    """The `workbench` process, with its `url` and the lines of stderr that it has `said`."""
    argv = [WORKBENCH, *map(str, arguments)]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **keywords) as process:
        try:
            process.said = []
            for line in process.stderr:
                process.said.append(line)
                if found := re.search(r"^Serving .* at (\S+)$", line):
                    process.url = found[1]
                    break
            else:
                raise AssertionError("".join(process.said))
            threading.Thread(target=lambda: [process.said.append(line) for line in process.stderr], daemon=True).start()
            yield process
        finally:
            process.terminate()
