"""A server that keeps the specification, but for the faults that are named.

Usage: nonconforming.py REVISION [FAULT...] [--http PORT | --sse PORT]
"""

import base64
import json
import os
import queue
import sys
import threading
import time

META = "io.modelcontextprotocol/"
MODERN = "2026-07-28"
INFO = {"name": "nonconforming", "version": "1"}
NUMBER = {"type": "integer", "description": "The room's number."}


def tool(name, description, read_only=True, required=(), **more):
    schema = {"type": "object", "properties": dict(required), "required": list(dict(required))}
    hints = {"readOnlyHint": read_only, "destructiveHint": False}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints, **more}


class Refusal(Exception):
    def __init__(self, code, status=200, **data):
        self.error, self.status = {"code": code, "message": "Refused.", **({"data": data} if data else {})}, status


def failure(request_id, refusal):
    return {"jsonrpc": "2.0", "id": request_id, "error": refusal.error}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


class Session:
    def __init__(self, revision, faults):
        self.revision, self.faults, self.is_modern = revision, faults, revision == MODERN
        self.has_tasks = revision == "2025-11-25" and "with-tasks" in faults
        self.is_open, self.cancelled, self.tasks, self.served = False, set(), {}, 0

    def has(self, fault):
        if f"dies-on-{fault}" in self.faults:
            print(f"RuntimeError: {fault}", file=sys.stderr, flush=True)
            os._exit(7)
        return fault in self.faults

    def refuse(self, fault, code, status=200, **data):
        """The right refusal, unless the fault says to serve the request."""
        if not self.has(fault):
            raise Refusal(code, status, **data)

    def capabilities(self):
        declared = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}, "logging": {}, "completions": {}}
        if self.has_tasks:
            declared["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
        if self.has("bare-extension"):
            declared["extensions"] = {"rooms": {}}
        return {name: value for name, value in declared.items() if not self.has(f"undeclared-{name}")}

    def tools(self):
        room = {**NUMBER, "x-mcp-header": "Room"} if self.is_modern else NUMBER
        output = {"type": "object", "properties": {"lux": {"type": "number"}}, "required": ["lux"]}
        address = {"type": "string", "description": "The address.", "examples": ["https://elsewhere.example/"]}
        tools = [
            tool("light", "Report the light in a room.", required={"room": room}, outputSchema=output),
            tool("fetch", "Read a page from the web.", required={"url": address}),
            tool("unlock", "Unlock the front door.", read_only=False),
        ]
        if self.has("with-slow"):
            tools.append(tool("measure", "Measure the noise, slowly."))
        if self.has("with-question"):
            tools.append(tool("consult", "Have a model judge the air."))
        if self.has_tasks:
            tools.append(tool("survey", "Survey the whole house.", execution={"taskSupport": "required"}))
        if self.has("bad-meta-key"):
            tools[0]["_meta"] = {"_private": 1}
        if self.has("list-grows") and self.served > 8:
            tools.append(tool("later", "Report what came later."))
        return tools

    def take(self, text, send, headers=None):
        """Gives the HTTP status, and the reply if there is one."""
        try:
            message = json.loads(text)
        except ValueError:
            return (202, None) if self.has("malformed") else (400, failure(None, Refusal(-32700)))
        if isinstance(message, list) and self.revision == "2025-03-26" and not self.has("no-batches"):
            return 200, [self.take(json.dumps(member), send)[1] for member in message]
        if isinstance(message, dict) and "method" not in message:
            return 202, None
        if not isinstance(message, dict) or not isinstance(message["method"], str):
            if self.has("non-request"):
                return 200, {"jsonrpc": "2.0", "id": None, "result": {}}
            return 400, failure(None, Refusal(-32600))
        with open("log.jsonl", "a") as log:
            print(json.dumps(message), file=log)
        request_id, params = message.get("id"), message.get("params", {})
        if request_id is None or (request_id == 0 and self.has("falsy-id")):
            return self.notice(message["method"], params)
        try:
            if self.is_modern:
                self.admit(message["method"], params, headers)
            result = self.serve(request_id, message["method"], params, send)
        except Refusal as refusal:
            return refusal.status, failure(request_id, refusal)
        if result is None:
            return 200, None
        if self.is_modern:
            meta = {} if self.has("anonymous") else {f"{META}serverInfo": INFO}
            result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "_meta": meta, **result}
        request_id = int(request_id) if self.has("numbered-id") and str(request_id).isdigit() else request_id
        return 200, {"jsonrpc": "2.0", "id": request_id, "result": result}

    def notice(self, method, params):
        if method == "notifications/cancelled":
            self.cancelled.add(params["requestId"])
            if params["requestId"] > 900000:
                self.has("unknown-cancellation")
        if self.has("answers-notifications"):
            return 200, {"jsonrpc": "2.0", "id": None, "error": {"code": -32601, "message": "Unknown."}}
        return 202, None

    def admit(self, method, params, headers):
        meta = params.get("_meta", {})
        if method == "initialize":
            raise Refusal(-32601, 404) if self.has("terse") else Refusal(-32022, 400, supported=[MODERN], requested="")
        if f"{META}protocolVersion" not in meta or f"{META}clientCapabilities" not in meta:
            self.refuse("lenient-meta", -32602, 400)
        if f"{META}clientInfo" not in meta and self.has("needs-client-info"):
            raise Refusal(-32602, 400)
        version = meta.get(f"{META}protocolVersion", MODERN)
        if headers is not None:
            name = headers.get("mcp-name")
            if name and name.startswith("=?base64?") and not self.has("no-base64"):
                name = base64.b64decode(name[9:-2]).decode()
            body = (version, method, params.get("name", params.get("uri")))
            if (headers.get("mcp-protocol-version"), headers.get("mcp-method"), name) != body:
                self.refuse("ignores-headers", -32020, 400)
            room = params.get("arguments", {}).get("room")
            if room is not None and headers.get("mcp-param-room") != str(room):
                self.refuse("ignores-parameter-header", -32020, 400)
        if version != MODERN:
            self.refuse("any-version", -32022, 400, supported=[MODERN], requested=version)
        if meta.get(f"{META}logLevel", "debug") != "debug":
            self.refuse("any-level", -32602)

    def serve(self, request_id, method, params, send):
        self.served += 1
        if method == "server/discover" and self.is_modern:
            self.is_open = True
            return {"supportedVersions": [MODERN], "capabilities": self.capabilities()}
        if method == "initialize":
            return self.initialize(params["protocolVersion"], send)
        if method == "ping" and not self.is_modern and not self.has("no-ping"):
            return {"pong": True} if self.has("wordy-ping") else {}
        if not self.is_open and (self.has("needs-discover") if self.is_modern else not self.has("serves-early")):
            raise Refusal(-32600)
        if "cursor" in params and not method.startswith("tasks/"):
            self.refuse("any-cursor", -32602)
        if method == "tools/call":
            return self.call(request_id, params, send)
        if method.startswith("tasks/") and self.has_tasks:
            return self.about_task(method, params)
        if method == "subscriptions/listen" and self.is_modern:
            promised = params["notifications"] | ({"promptsListChanged": True} if self.has("promises-more") else {})
            meta = {f"{META}subscriptionId": request_id}
            if not self.has("no-acknowledgement"):
                send(notification("subscriptions/acknowledged", notifications=promised, _meta=meta))
            return None
        return self.serve_feature(method, params)

    def initialize(self, offered, send):
        self.is_open = True
        if offered < "2024" and self.has("refuses-version"):
            raise Refusal(-32602)
        if self.has("asks-early"):
            send({"jsonrpc": "2.0", "id": "early", "method": "example/hello"})
        agreed = offered if self.has("echoes-version") and offered < "2024" else self.revision
        if offered < "2024" and self.has("false-counter"):
            agreed = "2024-11-05"
        return {"protocolVersion": agreed, "capabilities": self.capabilities(), "serverInfo": INFO}

    def serve_feature(self, method, params):
        if method == "resources/read":
            if params["uri"] != "room://plan":
                self.refuse("empty-contents", -32602 if self.is_modern else -32002)
                return {"contents": []}
            return {"contents": [{"uri": "room://plan", **({"blob": "?"} if self.has("bad-blob") else {"text": "A"})}]}
        if method == "prompts/get":
            if params["name"] != "greet" or "who" not in params.get("arguments", {}):
                self.refuse("any-prompt", -32602)
            return {"messages": []}
        if method == "logging/setLevel" and not self.is_modern:
            if params["level"] != "debug":
                self.refuse("any-level", -32602)
            return {}
        who = {"name": "who", "description": "The guest.", "required": True}
        served = {
            "tools/list": {"tools": self.tools()},
            "resources/list": {"resources": [{"uri": "room://plan", "name": "plan", "description": "The plan."}]},
            "resources/templates/list": {"resourceTemplates": []},
            "prompts/list": {"prompts": [{"name": "greet", "description": "Greet a guest.", "arguments": [who]}]},
            "completion/complete": {"completion": {"values": ["Ada"]}},
        }
        if method in served:
            return served[method]
        if method.startswith("workbench") and self.has("unknown-method"):
            return None
        self.refuse("serves-anything", -32603 if self.has("wrong-code") else -32601, 404 if self.is_modern else 200)
        return {}

    def call(self, request_id, params, send):
        done, name = {"content": [{"type": "text", "text": "Done."}]}, params.get("name")
        listed = next((item for item in self.tools() if item["name"] == name), None)
        if listed is None:
            self.refuse("nameless-call" if name is None else "any-tool", -32602)
            return done
        if set(listed["inputSchema"]["required"]) - set(params["arguments"]) and not self.has("unchecked"):
            return {**done, "isError": True}
        if self.has("undeclared-logging"):
            send(notification("message", level="info", data="Called."))
        if name == "measure":
            time.sleep(0.4)
            return None if request_id in self.cancelled and not self.has("ignores-cancellation") else done
        if name == "consult":
            self.refuse(
                "asks-anyway", -32021, 200 if self.has("mild-status") else 400, requiredCapabilities={"roots": {}}
            )
            return {"resultType": "input_required", "inputRequests": {"q": {"method": "roots/list"}}}
        if name == "survey" and "task" not in params:
            self.refuse("task-not-required", -32601)
        elif name == "survey" or ("task" in params and self.has("always-tasks")):
            stamp = "2030-01-01T00:00:00Z"
            task = {"taskId": f"t{request_id}", "createdAt": stamp, "lastUpdatedAt": stamp, "ttl": None}
            self.tasks[task["taskId"]] = {**task, "status": "completed"}
            return {"task": {**task, "status": "completed" if self.has("born-completed") else "working"}}
        return {**done, "structuredContent": {"lux": "bright" if self.has("wrong-output") else 3}}

    def about_task(self, method, params):
        if method == "tasks/list" and "cursor" not in params:
            return {"tasks": [] if self.has("unlisted-task") else list(self.tasks.values())}
        if (task := self.tasks.get(params.get("taskId"))) is None:
            raise Refusal(-32603 if self.has("task-code") else -32602)
        if method == "tasks/cancel":
            self.refuse("cancels-ended", -32602)
        if method == "tasks/result":
            meta = {} if self.has("unrelated-result") else {f"{META}related-task": params}
            return {"content": [], "_meta": meta}
        return task


def serve_stdio(revision, faults):
    session, turn = Session(revision, faults), threading.Lock()

    def send(message):
        with turn:
            sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
            sys.stdout.buffer.flush()

    def take(line):
        if (reply := session.take(line, send)[1]) is not None:
            send(reply)

    if "reads-chunks" in faults:  # It copes with several messages in one read, but not with a part of one.
        lines = (line for chunk in iter(lambda: os.read(0, 65536), b"") for line in chunk.splitlines())
    else:
        lines = sys.stdin.buffer
    for line in lines:
        threading.Thread(target=take, args=[line], daemon=True).start() if b'"measure"' in line else take(line)
    if "lingers" in faults:
        time.sleep(60)


def http_server(revision, faults, port=0, is_sse=False):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    sessions, streams, counter, shared = {}, {}, iter(range(1, 10**9)), Session(revision, faults)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *words):
            pass

        def answer(self, status, body=None, kind="application/json", **headers):
            self.send_response(status)
            for name, value in {**({"content-type": kind} if body is not None else {}), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body or "").encode())

        def turns_away(self):
            token = self.headers.get("authorization")
            if "origin" in self.headers and "any-origin" not in faults:
                self.answer(400 if "origin-400" in faults else 403, "Forbidden", "text/plain")
            elif "with-token" in faults and token != "Bearer s3cr3t-t0ken" and not (token and "any-token" in faults):
                self.answer(401)
            elif "with-redirect" in faults and self.path == "/mcp":
                self.answer(307, location="/mcp/")
            else:
                return False
            return True

        def do_GET(self):
            if self.turns_away():
                return
            if is_sse:
                name = str(next(counter))
                sessions[name], streams[name] = Session(revision, faults), queue.Queue()
                self.answer(200, f"event: endpoint\ndata: /messages?{name}\n\n", "text/event-stream")
                self.relay(streams[name])
            elif last := self.headers.get("last-event-id"):
                self.answer(200, f"data: {json.dumps(streams.pop(last))}\n\n", "text/event-stream")
            elif "broadcasts" in faults:
                streams[self.headers["mcp-session-id"]] = stream = queue.Queue()
                self.answer(200, "", "text/event-stream")
                self.relay(stream)
            else:
                self.answer(*((200, "<html>", "text/html") if "page-for-get" in faults else (405,)))

        def relay(self, stream):
            try:
                while True:
                    self.wfile.write(f"data: {json.dumps(stream.get(timeout=10))}\n\n".encode())
            except (OSError, queue.Empty):
                return

        def do_DELETE(self):
            if "immortal-session" not in faults:
                sessions.pop(self.headers.get("mcp-session-id"), None)
            self.answer(200)

        def do_POST(self):
            text = self.rfile.read(int(self.headers["content-length"]))
            if self.turns_away():
                return
            if is_sse:
                name = self.path.partition("?")[2]
                self.answer(202, "Accepted", "text/plain")
                if reply := sessions[name].take(text, streams[name].put)[1]:
                    streams[name].put(reply)
            elif revision == MODERN:
                self.reply(shared, text)
            elif b'"initialize"' in text:
                self.begin_session(text)
            elif (name := self.headers.get("mcp-session-id")) is None:
                self.reply(
                    next(iter(sessions.values())), text
                ) if "optional-session" in faults and sessions else self.answer(400)
            elif name not in sessions:
                self.answer(404)
            elif self.headers.get("mcp-protocol-version", revision) != revision and "any-version" not in faults:
                self.answer(400)
            else:
                self.reply(sessions[name], text)

        def begin_session(self, text):
            number = next(counter)
            if ("one-session" in faults and number > 1) or ("one-at-a-time" in faults and sessions):
                self.answer(500, "Already connected", "text/plain")
                return
            name = "same" if "same-session" in faults else f"s{' ' * ('spaced-session' in faults)}{number}"
            sessions[name] = Session(revision, faults)
            self.reply(sessions[name], text, **{"mcp-session-id": name})

        def reply(self, session, text, **headers):
            sent = []
            status, reply = session.take(text, sent.append, self.headers)
            if reply and b'"id"' in text and (stream := streams.get(self.headers.get("mcp-session-id"))):
                stream.put(reply)
            if status == 200 and reply and "with-polling" in faults and not headers:
                streams[event := f"e{next(counter)}"] = reply
                self.answer(200, f"id: {event}\nretry: 1\ndata:\n\n", "text/event-stream")
            elif status == 200 and (sent or not reply or "with-events" in faults):
                numbers = [1 if "same-event" in faults else next(counter) for _ in range(len(sent) + 1)]
                events = zip(numbers, filter(None, [*sent, reply]), strict=False)
                body = "".join(f"id: {n}\n" * bool(reply) + f"data: {json.dumps(item)}\n\n" for n, item in events)
                self.answer(200, body, "text/event-stream", **headers)
                if not reply:
                    self.rfile.read(1)  # Until the client leaves.
            else:
                self.answer(status, reply and json.dumps(reply), **headers)

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.handle_error = lambda *request: None  # Clients hang up on purpose.
    return server


if __name__ == "__main__":
    revision, *faults = sys.argv[1:]
    if {"--http", "--sse"} & set(faults):
        http_server(revision, faults, int(faults[-1]), "--sse" in faults).serve_forever()
    else:
        serve_stdio(revision, faults)
