"""A bare stdio server whose tool `list` gives the numbers 0 to 6 in pages, with the fault that `bug` names."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"cursor": {"type": "string"}, "bug": {}, "since": {"format": "date"}}}
OUTPUT = {"properties": {"at": {"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}]}}}


def page(cursor="0", bug=None, **others):
    start = int(cursor)
    end = min(start + 3, 7)
    if bug in ("planned", "crash") and start:
        text = "no such page" if bug == "planned" else "KeyError: 'page'"
        return {"content": [{"type": "text", "text": text}], "isError": True}
    following = str(end) if end < 7 or bug == "endless" else None
    at = {"naive": "2030-01-02T03:04:05", "schema": 5}.get(bug if start else None, "2030-01-02T03:04:05Z")
    body = {"items": list(range(start, end)), "next": following, "more": end < 7, "at": at}
    return {"content": [{"type": "text", "text": json.dumps(body)}], "structuredContent": body}


for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    match message["method"]:
        case "initialize":
            info = {"name": "paged", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        case "tools/list":
            tool = {"inputSchema": SCHEMA, "outputSchema": {"type": "object", **OUTPUT}}
            reply = {"result": {"tools": [{"name": name, **tool} for name in ("list", "b", "c", "d")]}}
        case "tools/call":
            reply = {"result": page(**message["params"].get("arguments", {}))}
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
