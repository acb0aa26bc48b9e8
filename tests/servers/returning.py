"""A server whose read-only tools return what the JSON file in its argument says: by name, a `result` and other keys.

A tool without a result repeats its `text`.
"""

import json
import sys
from pathlib import Path

TOOLS = json.loads(Path(sys.argv[1]).read_text())
SOUND = {"inputSchema": {"type": "object", "properties": {}}, "annotations": {"readOnlyHint": True}}


def result_for(method, params):
    if method == "initialize":
        info = {"name": "returning", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        listed = ({key: value for key, value in tool.items() if key != "result"} for tool in TOOLS.values())
        return {"tools": [{"name": name, **SOUND, **tool} for name, tool in zip(TOOLS, listed, strict=True)]}
    if method == "tools/call":
        text = params.get("arguments", {}).get("text", "")
        echo = {"content": [{"type": "text", "text": str(text) * 10}], "isError": not isinstance(text, str)}
        return TOOLS[params["name"]].get("result", echo)
    return {} if method == "ping" else None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = result_for(request.get("method"), request.get("params", {}))
        outcome = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
