"""A small stateful server without the SDK, so that it starts at once. It logs each call to calls.log."""

import json
import sys
import uuid
from datetime import date

items = {}
STATE = {"type": "object", "required": ["state"], "properties": {"state": {"enum": ["open", "closed"]}}}


def add(name):
    number = len(items) + 1
    items[number] = {"id": number, "name": name}
    return items[number]


def rename(id, name):
    items[id]["name"] = name
    return {"ok": True}


def list_items():
    return {"items": list(items.values())}


def get(id):
    if id not in items:
        raise LookupError("no such item")
    return items[id]


def stamp():
    return {"token": uuid.uuid4().hex, "nonce": str(uuid.uuid4()), "day": str(date.today()), "kind": "stamp"}


def colours():
    with open("calls.log") as log:
        turn = log.read().count("colours")
    return {"colours": ["red", "green"][:: 1 if turn % 2 else -1]}


def story():
    return f"Run {uuid.uuid4()} took the long road\nFound 3 apples"


def state():
    return {"state": "open"}


def echo(**arguments):
    return arguments


def canned(**arguments):
    """The result is in canned.json, so nothing of it was sent."""
    with open("canned.json") as file:
        return json.load(file)


def call(name, arguments):
    with open("calls.log", "a") as log:
        print(name, json.dumps(arguments), file=log)
    try:
        value = TOOLS[name](**arguments)
    except LookupError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    if name == "canned":
        return value
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return {"content": [{"type": "text", "text": text}], **({"structuredContent": value} if name == "state" else {})}


TOOLS = {tool.__name__: tool for tool in (add, rename, list_items, get, stamp, colours, story, state, echo, canned)}
LISTED = [
    {"name": name, "inputSchema": {"type": "object"}, **({"outputSchema": STATE} if name == "state" else {})}
    for name in TOOLS
]

for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            info = {"name": "ledger", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        case "tools/list":
            reply = {"result": {"tools": LISTED}}
        case "tools/call":
            reply = {"result": call(request["params"]["name"], request["params"].get("arguments") or {})}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
