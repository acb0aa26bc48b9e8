"""The least that a client can do with the SDK: `sdk_client.py CALLS COMMAND...` is the bare client on its dispatcher.

Like the workbench, it starts the server first, imports only the dispatcher, and lets the server leave by itself. It
keeps the collector off.
"""

import asyncio
import gc
import importlib.machinery
import importlib.util
import json
import os
import subprocess
import sys


class Pipes:
    """Both of the streams that the dispatcher expects."""

    def __init__(self, server):
        import mcp_types
        from mcp.shared.message import SessionMessage

        self._server, self._lines, self._rest = server, asyncio.Queue(), b""
        self._wrap = lambda reply: SessionMessage(mcp_types.JSONRPCResponse(**reply))
        asyncio.get_running_loop().add_reader(server.stdout, self._read)

    def _read(self):
        *lines, self._rest = (self._rest + os.read(self._server.stdout.fileno(), 1 << 16)).split(b"\n")
        for line in lines:
            self._lines.put_nowait(line)

    async def send(self, item):
        self._server.stdin.write(item.message.model_dump_json(exclude_unset=True).encode() + b"\n")

    async def __anext__(self):
        while "result" not in (reply := json.loads(await self._lines.get())):
            if "error" in reply:
                sys.exit(f"a request failed: {reply['error']}")
        return self._wrap(reply)

    def __aiter__(self):
        return self

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        pass


async def call(server, calls):
    import anyio

    folders = importlib.util.find_spec("mcp").submodule_search_locations
    shared = importlib.machinery.PathFinder.find_spec("mcp.shared", folders)
    sys.modules["mcp.shared"] = importlib.util.module_from_spec(shared)
    from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

    async def ignore(*message):
        pass

    pipes = Pipes(server)
    dispatcher = JSONRPCDispatcher(pipes, pipes)
    async with anyio.create_task_group() as tasks:
        await tasks.start(dispatcher.run, ignore, ignore)
        info = {"name": "sdk", "version": "1"}
        greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}
        await dispatcher.send_raw_request("initialize", greeting)
        await dispatcher.notify("notifications/initialized", None)
        for number in range(1, calls + 1):
            params = {"name": "echo", "arguments": {"message": f"hello {number}"}}
            result = await dispatcher.send_raw_request("tools/call", params)
            if f"hello {number}" not in result["content"][0]["text"]:
                sys.exit(f"call {number} gave {result}")
        tasks.cancel_scope.cancel()


def main():
    gc.disable()
    calls = int(sys.argv[1])
    with subprocess.Popen(sys.argv[2:], bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        asyncio.run(call(server, calls))
    print(f"{calls} passed")
    gc.freeze()


if __name__ == "__main__":
    main()
