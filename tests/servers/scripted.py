"""An MCP server that does as it is told, right or wrong. It uses no SDK, so it starts fast and can break any rule.

Flags shape how it opens and lists; tool arguments shape each reply.
"""

import argparse
import base64
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import scripted_http
from scripted_http import encoded
from scripted_stdio import abuse

MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"

parser = argparse.ArgumentParser()
parser.add_argument("--revision", default="2025-11-25")
parser.add_argument("--probe", default="refuse", choices=["refuse", "ignore", "die", "wedge", "null-id", "slow"])
parser.add_argument("--startup-delay", type=float, default=0)
parser.add_argument("--banner", default="")
parser.add_argument("--lists", help="a JSON file with tools, prompts, resources or resourceTemplates to list instead")
parser.add_argument("--capabilities", default="{}", help="more of them, as JSON")
parser.add_argument("--page-size", type=int, default=100_000)
parser.add_argument("--stuck-cursor", action="store_true")
parser.add_argument("--endless", choices=["same", "new"], help="every page has a new cursor, and such items")
parser.add_argument("--broken-list", action="append", default=[])
parser.add_argument("--stubborn", action="store_true", help="ignore SIGTERM and the end of input")
parser.add_argument("--log", help="append every request, and the process ids, to this file")
parser.add_argument("--api-key", help="only so that a secret can stand on the command line")
scripted_http.add_flags(parser)
flags = parser.parse_args()

READ_ONLY = {"readOnlyHint": True}
TYPED = {
    "type": "object",
    "properties": {
        "zip": {"type": "string"},
        "count": {"type": "integer"},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "point": {"$ref": "#/$defs/Point"},
        "flags": {"type": "array", "items": {"type": "boolean"}},
    },
    "required": ["count"],
    "$defs": {"Point": {"type": "object", "properties": {"x": {"type": "number"}}}},
}
NAMES = ["reply", "raw", "wait", "crash", "ask", "env", "count", "barrier", "spawn", "grow", "task", "status", "big"]
NAMES += ["abuse"]
LISTS = {
    "tools": [
        {"name": "echo", "inputSchema": {"type": "object"}, "annotations": READ_ONLY},
        {"name": "typed", "inputSchema": TYPED, "annotations": READ_ONLY},
        {
            "name": "promised",
            "inputSchema": {"type": "object"},
            "outputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
        },
        *({"name": name, "inputSchema": {"type": "object"}} for name in NAMES),
    ],
    "resources": [{"uri": f"test://{number}", "name": f"r{number}"} for number in range(3)],
    "resourceTemplates": [{"uriTemplate": f"test://{number}/{{id}}", "name": f"t{number}"} for number in range(3)],
    "prompts": [{"name": f"p{number}"} for number in range(3)],
}
if flags.lists:
    LISTS |= json.loads(Path(flags.lists).read_text())
LIST_METHODS = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}

counters, barriers, answers, tasks = {}, {}, {}, {}
lock = threading.Lock()


class Refusal(Exception):
    pass


class Silence(Exception):
    pass


def log(entry):
    if flags.log:
        with lock, open(flags.log, "a") as file:
            file.write(json.dumps(entry) + "\n")


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def structured(value):
    return {**text(json.dumps(value)), "structuredContent": value}


def notify(send, method, params):
    send({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})


def call_tool(request, send, headers):
    params = request["params"]
    args = params.get("arguments", {})
    if "stderr" in args:
        print(args["stderr"], file=sys.stderr, flush=True)
    if "log" in args:
        notify(send, "message", {"level": "info", "data": args["log"]})
    match params["name"]:
        case "reply" | "promised":
            if "error" in args:
                raise Refusal(args["error"])
            return args["result"] if "result" in args else text(args["text"])
        case "raw":
            data = base64.b64decode(args["base64"]) if "base64" in args else args["line"].encode()
            send(data.replace(b"$ID", str(request["id"]).encode()))
            raise Silence
        case "abuse":
            abuse(request, **args)
            raise Silence
        case "wait":
            for step in range(args.get("steps", 1)):
                time.sleep(args["seconds"])
                if "steps" in args:
                    token = params["_meta"]["progressToken"]
                    notify(send, "progress", {"progressToken": token, "progress": step + 1, "total": args["steps"]})
            return text("done")
        case "crash":
            os._exit(args.get("code", 1))
        case "ask":
            return structured({"answers": [ask(question, send) for question in args["questions"]]})
        case "env":
            return structured({"env": dict(os.environ), "cwd": os.getcwd(), "argv": sys.argv, "headers": headers})
        case "count":
            with lock:
                counters[args.get("key")] = number = counters.get(args.get("key"), 0) + 1
            if "tokens" in args:  # As a login, which gives out the next line of a file each time.
                time.sleep(args.get("after", 0))
                tokens = Path(args["tokens"]).read_text().split()
                return structured({"token": tokens[number - 1], "left": len(tokens) - number})
            return {**structured({"n": number}), "isError": number < args.get("fail_below", 0)}
        case "barrier":
            with lock:
                barrier = barriers.setdefault(args["parties"], threading.Barrier(args["parties"]))
            barrier.wait()
            return text("released")
        case "spawn":
            sleeper = [sys.executable, "-c", "import time; time.sleep(100)"]
            child = subprocess.Popen(sleeper, start_new_session=args.get("detached", False))
            log({"pid": child.pid})
            return structured({"pid": child.pid})
        case "grow":
            LISTS["tools"].append({"name": args["name"], "inputSchema": {"type": "object"}})
            if args.get("announce"):
                notify(send, "tools/list_changed", {})
            return text("grown")
        case "task":
            tasks["t1"] = iter(args["states"])
            if "task" in params:
                tasks["outcome"] = {**request, "params": {**params, **args["then"]}}
                return {"task": {"taskId": "t1", "status": "working", "pollInterval": 10}}
            return {"resultType": "task", "taskId": "t1", "status": "working", "pollIntervalMs": 10}
        case "big":
            rows = [{"id": number, "text": "x" * args.get("width", 80)} for number in range(args["rows"])]
            return {"content": [], "structuredContent": {"rows": rows}}
    if not any(isinstance(tool, dict) and tool.get("name") == params["name"] for tool in LISTS["tools"]):
        raise Refusal({"code": -32602, "message": f"Unknown tool {params['name']}"})
    return structured(args)


def ask(question, send):
    key = os.urandom(8).hex()
    answers[key] = queue.Queue()
    send({"jsonrpc": "2.0", "id": key, **question})
    reply = answers[key].get()
    return reply.get("result", reply.get("error"))


def page(field, cursor):
    if flags.stuck_cursor:
        return {field: LISTS[field], "nextCursor": "a"}
    start = int(cursor or 0)
    if flags.endless:
        items = LISTS[field] if flags.endless == "same" else [{"name": f"{start}", "uri": f"test://{start}"}]
        return {field: items, "nextCursor": str(start + 1)}
    end = start + flags.page_size
    return {field: LISTS[field][start:end], **({"nextCursor": str(end)} if end < len(LISTS[field]) else {})}


def discover(send):
    if flags.revision == MODERN:
        time.sleep(1 if flags.probe == "slow" else 0)
        return {"supportedVersions": [MODERN], "capabilities": CAPABILITIES, "_meta": {f"{META}serverInfo": INFO}}
    if flags.probe == "die":
        os._exit(9)
    if flags.probe == "null-id":
        send({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Invalid request"}})
    if flags.probe != "refuse":
        raise Silence
    raise Refusal({"code": -32601, "message": "Method not found"})


INFO = {"name": "scripted", "version": "1.0"}
CAPABILITIES = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}} | json.loads(flags.capabilities)


def result_for(request, send, headers):
    method, params = request["method"], request.get("params", {})
    if method == "server/discover":
        return discover(send)
    if method == "initialize":
        if flags.revision == MODERN:
            raise Refusal({"code": -32022, "message": "Unsupported version", "data": {"supported": [MODERN]}})
        revision = min(flags.revision, params["protocolVersion"])
        return {"protocolVersion": revision, "capabilities": CAPABILITIES, "serverInfo": INFO}
    if method in flags.broken_list:
        raise Refusal({"code": -32603, "message": "this list is broken"})
    if method in LIST_METHODS:
        return page(LIST_METHODS[method], params.get("cursor"))
    if method == "tools/call":
        return call_tool(request, send, headers)
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": f"read {params['uri']}"}]}
    if method == "prompts/get":
        return {"messages": [{"role": "user", "content": {"type": "text", "text": json.dumps(params["arguments"])}}]}
    if method == "tasks/get":
        interval = "pollIntervalMs" if flags.revision == MODERN else "pollInterval"
        return {"taskId": "t1", interval: 10, **next(tasks["t1"], {"status": "working"})}
    if method == "tasks/result":
        return call_tool(tasks["outcome"], send, headers)
    if method in ("ping", "tasks/update", "tasks/cancel"):
        return {}
    raise Refusal({"code": -32601, "message": "Method not found"})


def completed(request, result):
    """With what the modern revision adds to every result, unless a test has dictated it."""
    if flags.revision != MODERN or "result" in request.get("params", {}).get("arguments", {}):
        return result
    cacheable = request["method"] in (*LIST_METHODS, "server/discover", "resources/read")
    return {"resultType": "complete", **({"ttlMs": 0, "cacheScope": "private"} if cacheable else {}), **result}


def handle(message, send, headers=None):
    log({**message, "headers": headers})
    if "method" not in message:
        answers.get(message["id"], queue.Queue()).put(message)
    elif "id" in message:
        try:
            result = completed(message, result_for(message, send, headers))
            send({"jsonrpc": "2.0", "id": message["id"], "result": result})
        except Refusal as refusal:
            send({"jsonrpc": "2.0", "id": message["id"], "error": refusal.args[0]})
        except Silence:
            pass


def serve_stdio():
    def send(message):
        with lock:
            sys.stdout.buffer.write(encoded(message) + b"\n")
            sys.stdout.buffer.flush()

    print(flags.banner.replace("\\n", "\n"), end="", flush=True)
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if flags.probe == "wedge" and message.get("method") == "server/discover":
            sys.stdin.buffer.read()
        elif message.get("params", {}).get("name") in ("wait", "ask", "barrier"):
            threading.Thread(target=handle, args=(message, send), daemon=True).start()
        else:
            handle(message, send)
    time.sleep(100 if flags.stubborn else 0)


log({"pid": os.getpid()})
if flags.stubborn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
time.sleep(flags.startup_delay)
if flags.http:
    scripted_http.serve(flags, handle)
else:
    serve_stdio()
