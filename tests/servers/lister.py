"""A server that only lists, and has the one fault that its argument names."""

import json
import sys
from pathlib import Path

fault = sys.argv[1]
TOOLS = [
    {
        "name": name,
        "description": f"Report the {name} of the room.",
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    }
    for name in ("light", "noise", "warmth")
]
PROMPT = {"name": "greet", "description": "Greet a guest.", "arguments": [{"name": "who", "description": "The guest."}]}
CAPABILITIES = {"tools": {"listChanged": True}, "prompts": {}, "resources": {"subscribe": True}}
CAPABILITIES |= {"logging": {}, "completions": {}}
if fault == "undeclared":
    del CAPABILITIES["tools"]
if fault == "null-title":
    TOOLS[0]["title"] = None
if fault == "untyped-schema":
    TOOLS[0]["inputSchema"] = {}
if "app" in sys.argv:
    TOOLS[0]["_meta"] = {"ui": {"resourceUri": "ui://room/light"}}
if fault == "order-by-start":
    TOOLS = TOOLS[::-1] if Path("started").exists() else TOOLS
if fault == "one-start" and Path("started").exists():
    sys.exit(4)
Path("started").touch()


def tools_page(cursor):
    start = int(cursor or 0)
    if fault == "order-by-request" and not start:
        TOOLS.reverse()
    if fault == "growing" and not start:
        TOOLS.insert(0, {**TOOLS[0], "name": f"t{len(TOOLS)}", "description": f"Report sensor {len(TOOLS)}."})
    if fault == "second-page-fails" and start:
        return None
    if fault == "stuck-cursor":
        return {"tools": TOOLS, "nextCursor": "0"}
    if fault == "empty-cursor":
        return {"tools": TOOLS, "nextCursor": ""}
    following = start + 1 if fault == "numeric-cursor" else str(start + 1)
    page = TOOLS[start : start + (2 if fault == "overlap" else 1)]
    return {"tools": page, **({"nextCursor": following} if start + 1 < len(TOOLS) else {})}


def result_for(method, params):
    info = {"name": "lister", "version": "1"}
    if fault == f"no-{method}":
        return None
    if fault == f"dies-on-{method}":
        sys.exit(5)
    if method == "server/discover" and "modern" in sys.argv:
        meta = {"io.modelcontextprotocol/serverInfo": info}
        return {"supportedVersions": ["2026-07-28"], "capabilities": CAPABILITIES, "_meta": meta}
    if method == "tools/list":
        return tools_page(params.get("cursor"))
    return {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "serverInfo": info},
        "prompts/list": {"prompts": [PROMPT]},
        "resources/list": {"resources": [{"uri": "room://plan", "name": "plan"}]},
        "resources/read": {"contents": [{"uri": params.get("uri"), "text": "" if fault == "empty-page" else "<p>"}]},
        "resources/subscribe": {},
        "logging/setLevel": {},
        "completion/complete": {"completion": {"values": []}},
    }.get(method)


if fault in ("banner", "glued-banner"):
    print("ready", end="\n" if fault == "banner" else "")
for request in map(json.loads, sys.stdin):
    method = request.get("method")
    if "id" not in request or (method == "subscriptions/listen" and fault != f"no-{method}"):
        continue
    result = result_for(method, request.get("params", {}))
    if result is not None and "modern" in sys.argv:
        result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    outcome = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    for _ in range(2 if fault == "answers-twice" and method == "prompts/list" else 1):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
