"""A server with a planted bug in each read-only tool. MENDED lists the tools that are rid of theirs, or is `all`."""

import argparse
import json
import os
import sys
import traceback

parser = argparse.ArgumentParser()
parser.add_argument("--log", help="append every request, and the process ids, to this file")
parser.add_argument("--api-key", help="only so that a secret can stand on the command line")
parser.add_argument("--bad-results", action="store_true", help="offer only the tools whose results are bad")
options = parser.parse_args()
MENDED = os.environ.get("MENDED", "").split(",")
TYPES = {"string": str, "integer": int, "array": list, "object": dict}
TOOLS = {}
seen = []


class RpcError(Exception):
    pass


def tool(output=None, read_only=True, **parameters):
    """The first parameter is required."""

    def register(function):
        schema = {"type": "object", "properties": parameters, "required": list(parameters)[:1]}
        listed = {"name": function.__name__, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}
        TOOLS[function.__name__] = (listed | ({"outputSchema": output} if output else {}), function)

    return register


def text(value, is_error=False):
    return {"content": [{"type": "text", "text": value}], "isError": is_error}


def fits(value, schema):
    if type(value) is not TYPES[schema["type"]]:
        return False
    if isinstance(value, dict):
        members = schema["properties"]
        given = all(name in value for name in schema["required"])
        return given and all(fits(item, members[name]) for name, item in value.items() if name in members)
    if isinstance(value, list):
        return all(fits(item, schema["items"]) for item in value)
    return not isinstance(value, int) or schema.get("minimum", value) <= value <= schema.get("maximum", value)


@tool(title={"type": "string"}, width={"type": "integer"})
def render(buggy, title, **rest):
    if buggy and len(title) > 300:
        print("buffer overrun", options.api_key, file=sys.stderr, flush=True)
        os._exit(70)
    return text("rendered")


@tool(steps={"type": "integer", "minimum": -5, "maximum": 5})
def countdown(buggy, steps, **rest):
    return None if buggy and steps < 0 else text("lift-off")


@tool(values={"type": "array", "items": {"type": "integer"}})
def average(buggy, values, **rest):
    if buggy and not values:
        raise RpcError({"code": -32603, "message": "division by zero"})
    return text("1") if values else text("Give at least one value.", True)


@tool(name={"type": "string"})
def slug(buggy, name, **rest):
    try:
        return text(str(len(name.encode("ascii"))))
    except UnicodeError:
        return text(traceback.format_exc() if buggy else "The name must be ASCII.", True)


@tool(key={"type": "string"})
def lookup(buggy, key, **rest):
    if key:
        return text("found")
    stack = "Error: no key\n    at lookup (/srv/index.js:10:3)"
    raise RpcError({"code": -32602, "message": "no key", "data": {"stack": stack} if buggy else {}})


@tool(
    {"type": "object", "properties": {"pages": {"type": "integer"}}, "required": ["pages"]},
    size={"type": "integer", "minimum": 0},
)
def paginate(buggy, size, **rest):
    return {**text("pages"), "structuredContent": {"pages": None if buggy and size == 0 else 1}}


@tool(limit={"type": "integer", "minimum": 1, "maximum": 100})
def top(buggy, **rest):
    return text("the top")


@tool(item={"type": "integer", "minimum": 0, "maximum": 1000})
def cache(buggy, item, **rest):
    seen.append(item)
    if buggy and len(seen) > 3:
        os._exit(9)
    return text("cached")


@tool(read_only=False, url={"type": "string"}, note={"type": "string"})
def erase(buggy, **rest):
    return text("erased")


if options.bad_results:
    TOOLS.clear()
    BIT = {"type": "integer", "minimum": 0, "maximum": 1}

    @tool(n=BIT)
    def garble(buggy, n, **rest):
        return {"content": "no list"} if buggy and n == 0 else text("fine")

    # These two answer as the TypeScript SDK does when it checks a handler's result.
    @tool(n=BIT)
    def garble_unsent(buggy, n, **rest):
        if buggy and n == 0:
            raise RpcError({"code": -32602, "message": "MCP error -32602: Invalid tools/call result: []"})
        return text("fine")

    @tool({"type": "object"}, n=BIT)
    def stray_unsent(buggy, n, **rest):
        if buggy and n == 0:
            return text("MCP error -32602: Output validation error: Invalid structured content", True)
        return {**text("fine"), "structuredContent": {}}


def result_for(method, params):
    if method == "initialize":
        info = {"name": "buggy", "version": "1.0"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [listed for listed, _ in TOOLS.values()]}
    if method != "tools/call":
        raise RpcError({"code": -32601, "message": "Method not found"})
    name, arguments = params["name"], params["arguments"]
    listed, function = TOOLS[name]
    buggy = name not in MENDED and "all" not in MENDED
    off_by_one = buggy and name == "top" and arguments.get("limit") == 101
    if not off_by_one and not fits(arguments, listed["inputSchema"]):
        return text("The arguments do not fit the schema.", True)
    return function(buggy, **arguments)


def log(entry):
    if options.log:
        with open(options.log, "a") as file:
            print(json.dumps(entry), file=file)


log({"pid": os.getpid()})
for line in sys.stdin.buffer:
    message = json.loads(line)
    log(message)
    if "id" in message:
        try:
            reply = {"result": result_for(message["method"], message.get("params"))}
        except RpcError as error:
            reply = {"error": error.args[0]}
        if reply != {"result": None}:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
