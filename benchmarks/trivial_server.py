"""The least that an MCP server on stdio can do, so that what is timed is the client.

    trivial_server.py [--tools N] [--log FOLDER]

`echo` answers at once, `wait` after `ms` milliseconds, and `rows` with `count` rows of 100 bytes. With --log, the
process writes its own account on leaving: the number of calls, and how long each `wait` really took.
"""

import json
import os
import sys
import time


def flag(name: str, default: str) -> str:
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def tool(name: str, parameter: str, kind: str) -> dict[str, object]:
    schema = {"type": "object", "properties": {parameter: {"type": kind}}, "required": [parameter]}
    return {"name": name, "description": f"The tool {name}.", "inputSchema": schema}


def main() -> None:
    tools = [tool("echo", "message", "string"), tool("wait", "ms", "number"), tool("rows", "count", "integer")]
    tools += [tool(f"tool_{number}", "message", "string") for number in range(len(tools), int(flag("--tools", "0")))]
    calls, waits = 0, []
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request:
            continue
        method, params = request["method"], request.get("params") or {}
        reply: dict[str, object] = {"jsonrpc": "2.0", "id": request["id"]}
        if method == "tools/call":
            calls += 1
            arguments = params["arguments"]
            if params["name"] == "wait":
                started = time.perf_counter()
                time.sleep(arguments["ms"] / 1000)
                waits.append((time.perf_counter() - started) * 1000)
            if params["name"] == "rows":
                rows = [{"id": number, "text": "x" * 75} for number in range(arguments["count"])]
                reply["result"] = {"content": [], "structuredContent": {"rows": rows}}
            else:
                reply["result"] = {"content": [{"type": "text", "text": f"Echo: {arguments.get('message', '')}"}]}
        elif method == "initialize":
            info = {"name": "trivial", "version": "1"}
            reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        elif method == "tools/list":
            reply["result"] = {"tools": tools}
        else:
            reply["error"] = {"code": -32601, "message": "Method not found"}
        sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
        sys.stdout.buffer.flush()
    if folder := flag("--log", ""):
        with open(os.path.join(folder, f"{os.getpid()}.json"), "w") as file:
            json.dump({"calls": calls, "waits_ms": waits}, file)


if __name__ == "__main__":
    main()
