"""A server that is sound for one careful call at a time. Its first argument names its one flaw, or is `none`."""

import argparse
import base64
import json
import os
import sys
import threading
import time

import scripted_http

parser = argparse.ArgumentParser()
parser.add_argument("flaw")
scripted_http.add_flags(parser)
flags = parser.parse_args()

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
PARAMETERS = {
    "n": {"type": "integer", "minimum": 1, "maximum": 3},
    "loud": {"type": "boolean"},
    "where": {"type": "object"},
}
SCHEMA = {"type": "object", "properties": PARAMETERS, "required": ["n"]}
TOOL = {"name": "look", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
lock, running, cancelled, shared = threading.Lock(), set(), set(), {}


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


def die(reason):
    print(reason, file=sys.stderr, flush=True)
    os._exit(5)


def understood(args):
    """As a lenient server reads them, or None to refuse."""
    n, loud, where = (args.get(name) for name in PARAMETERS)
    n = int(n) if n in ("1", "2", "3") else n
    loud = (flags.flaw == "truthy") if loud == "false" else loud
    if flags.flaw == "unparsed" and where == "{}":
        die("where.get is not a function")
    where = {} if where == "{}" else where
    fits = type(n) is int and 1 <= n <= 3 and type(loud) in (bool, type(None)) and isinstance(where, dict | None)
    return (n, bool(loud)) if fits else None


def look(request_id, args):
    if (read := understood(args)) is None:
        return text("The arguments do not fit.", isError=True)
    with lock:
        is_crowded = bool(running - cancelled)
        running.add(request_id)
    shared["read"] = read
    if is_crowded and flags.flaw == "overlap":
        die("the cursor is in use")
    time.sleep(0.1 if flags.flaw in ("overlap", "cancel", "shared", "locked", "drop", "busy") else 0.001)
    running.discard(request_id)
    if request_id in cancelled and flags.flaw == "cancel":
        die("the request has already been answered")
    n, loud = shared["read"] if flags.flaw == "shared" else read
    match flags.flaw:
        case "drop" if is_crowded:
            return None
        case "busy" if is_crowded:
            return text("One call at a time, please.", isError=True)
        case "locked" if is_crowded:
            return text("Internal error: the database is locked", isError=True)
        case "content" if n == 2:
            return text("KeyError: 'two'")
        case "content" if n == 3:
            return {"content": [], "structuredContent": {"n": 3}}
    label = "image/jpeg" if flags.flaw == "content" else "image/png"
    words = ("CAFÃ‰ cafÃ©" if flags.flaw == "content" else "café") * n + "!" * loud
    return {"content": [*text(words)["content"], {"type": "image", "data": PNG, "mimeType": label}]}


def handle(message, send, headers=None):
    method, params = message["method"], message.get("params", {})
    if method == "notifications/cancelled":
        cancelled.add(params["requestId"])
    if "id" not in message:
        return
    if method == "initialize":
        info = {"name": "fragile", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif method == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    elif method == "tools/call":
        reply = {"result": look(message["id"], params["arguments"])}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if reply != {"result": None}:
        send({"jsonrpc": "2.0", "id": message["id"], **reply})


def write(message):
    with lock:
        print(json.dumps(message), flush=True)


if flags.http:
    scripted_http.serve(flags, handle)
for line in sys.stdin.buffer:
    threading.Thread(target=handle, args=(json.loads(line), write), daemon=True).start()
