"""An issue tracker over HTTP, with two roles, pages, a long job and notifications. It needs only the standard library.

    issue_desk.py PORT [--bug NAME]

`/mcp` is Streamable HTTP in both protocol eras, and `/sse` is HTTP+SSE. --bug plants one of BUGS.
"""

import json
import queue
import select
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BUGS = ("reporter closes", "revoked token", "page skips", "labels repeat", "export ignores cancel", "silent close")
BUG = sys.argv[sys.argv.index("--bug") + 1] if "--bug" in sys.argv else "none"
ROLES = {"token-of-a-maintainer": "maintainer", "token-of-a-reporter": "reporter"}
if BUG == "revoked token":
    ROLES["token-that-was-revoked"] = "reporter"
MODERN, META = "2026-07-28", "io.modelcontextprotocol/"
CAPABILITIES = {"tools": {}, "resources": {"subscribe": True, "listChanged": True}, "completions": {}}
INFO = {"name": "issue-desk", "version": "1.0"}
TEXT, NUMBER = {"type": "string"}, {"type": "integer", "minimum": 1}
TEXTS = {"type": "array", "items": TEXT}
TOOLS, projects, issues, exports, sessions, listeners = {}, {}, {}, {}, {}, []


class Refused(Exception):
    """A tool's own error."""


class Fault(Exception):
    """A JSON-RPC error: its code and its message."""


class Listener:
    """A client's open stream, with the URIs that it follows."""

    def __init__(self, uris=(), lists=True, meta=None):
        self.uris, self.lists, self.meta = set(uris), lists, meta or {}
        self.outbox, self.cancelled, self.capabilities = queue.SimpleQueue(), set(), {}
        listeners.append(self)


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def announce(uri=None):
    for listener in list(listeners):
        if uri in listener.uris:
            listener.outbox.put(notification("resources/updated", uri=uri, **listener.meta))
        elif uri is None and listener.lists:
            listener.outbox.put(notification("resources/list_changed", **listener.meta))


def tool(required, optional=None, *, role=None, reads=False):
    def register(function):
        schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
        listed = {"name": function.__name__, "description": function.__doc__, "inputSchema": schema}
        TOOLS[function.__name__] = function, role, listed | {"annotations": {"readOnlyHint": reads}}

    return register


def find(table, key):
    if not isinstance(key, str) or key not in table:
        raise Refused(f"{key} does not exist")
    return table[key]


@tool({"key": TEXT}, role="maintainer")
def create_project(call, key):
    """Start a project."""
    if key in projects:
        raise Refused(f"{key} exists already")
    projects[key] = []
    announce()
    return {"key": key}


@tool({"key": TEXT}, role="maintainer")
def delete_project(call, key):
    """Delete a project and its issues."""
    for issue in find(projects, key):
        del issues[issue["key"]]
    del projects[key]
    announce()
    return f"Deleted {key}."


@tool({"project": TEXT, "title": TEXT}, {"labels": TEXTS})
def create_issue(call, project, title, labels=()):
    """Report an issue."""
    key = f"{project}-{len(find(projects, project)) + 1}"
    issues[key] = {"key": key, "title": title, "labels": sorted(labels), "state": "open", "author": call.role}
    projects[project].append(issues[key])
    announce(f"desk://projects/{project}")
    return issues[key]


@tool({"key": TEXT}, reads=True)
def get_issue(call, key):
    """Read an issue."""
    return find(issues, key)


@tool({"key": TEXT, "labels": TEXTS})
def add_labels(call, key, labels):
    """Give an issue more labels."""
    issue = find(issues, key)
    both = issue["labels"] + labels
    issue["labels"] = sorted(both if BUG == "labels repeat" else set(both))
    return issue


@tool({"key": TEXT}, role=None if BUG == "reporter closes" else "maintainer")
def close_issue(call, key):
    """Close an issue."""
    find(issues, key)["state"] = "closed"
    if BUG != "silent close":
        announce(f"desk://projects/{key.rpartition('-')[0]}")
    return f"Closed {key}, with the receipt {uuid.uuid4().hex[:8]}."


@tool({"project": TEXT}, {"state": {"enum": ["open", "closed"]}, "limit": NUMBER, "cursor": TEXT}, reads=True)
def list_issues(call, project, state=None, limit=20, cursor="0"):
    """List a project's issues, a page at a time."""
    found = [issue for issue in find(projects, project) if state in (None, issue["state"])]
    end = int(cursor) + limit
    following = str(end + (BUG == "page skips")) if end < len(found) else None
    return {"issues": found[int(cursor) : end], "next_cursor": following}


@tool({"project": TEXT}, reads=True)
def project_stats(call, project):
    """Count a project's issues and exports."""
    states = [issue["state"] for issue in find(projects, project)]
    return {"closed_share": states.count("closed") / max(len(states), 1), "export": exports.get(project)}


@tool({"project": TEXT}, {"milliseconds_each": NUMBER})
def export_project(call, project, milliseconds_each=1):
    """Export a project's issues, with progress."""
    found = find(projects, project)
    exports[project] = "running"
    for done in range(len(found)):
        call.progress(done, len(found))
        if call.cancelled_within(milliseconds_each / 1000) and BUG != "export ignores cancel":
            exports[project] = "cancelled"
            return None
    exports[project] = "done"
    return {"exported": len(found)}


class Call:
    """One request, with its caller's role and the way back to the caller."""

    def __init__(self, message, role, session, send, hung_up):
        self.id, self.method, self.params = message["id"], message["method"], message.get("params", {})
        self.role, self.session, self.send, self.hung_up = role, session, send, hung_up
        self.meta = self.params.get("_meta", {})

    def progress(self, done, total):
        if "progressToken" in self.meta:
            self.send(notification("progress", progressToken=self.meta["progressToken"], progress=done, total=total))

    def cancelled_within(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            if self.id in self.session.cancelled if self.session else self.hung_up():
                return True
            time.sleep(0.002)
        return False

    def answer(self):
        try:
            result = self.result()
        except Fault as fault:
            return {"jsonrpc": "2.0", "id": self.id, "error": {"code": fault.args[0], "message": fault.args[1]}}
        if result is not None and not self.session:
            result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return result if result is None else {"jsonrpc": "2.0", "id": self.id, "result": result}

    def result(self):
        params = self.params
        match self.method:
            case "server/discover" if not self.session:
                about = {META + "serverInfo": INFO}
                return {"supportedVersions": [MODERN], "capabilities": CAPABILITIES, "_meta": about}
            case "initialize":
                self.session.capabilities = params["capabilities"]
                return {"protocolVersion": params["protocolVersion"], "capabilities": CAPABILITIES, "serverInfo": INFO}
            case "tools/list":
                return {"tools": [listed for _, _, listed in TOOLS.values()] + self.boards()}
            case "tools/call":
                return self.call_tool(params["name"], params.get("arguments", {}))
            case "resources/list":
                return {"resources": [{"uri": f"desk://projects/{key}", "name": key} for key in list(projects)]}
            case "resources/templates/list":
                return {"resourceTemplates": [{"uriTemplate": "desk://projects/{key}", "name": "project"}]}
            case "resources/read":
                if (found := projects.get(params["uri"].rpartition("/")[2])) is None:
                    raise Fault(-32002 if self.session else -32602, "no such project")
                return {"contents": [{"uri": params["uri"], "text": json.dumps([issue["key"] for issue in found])}]}
            case "completion/complete":
                begun = params["argument"]["value"]
                return {"completion": {"values": [key for key in list(projects) if key.startswith(begun)]}}
            case "resources/subscribe" if self.session:
                self.session.uris.add(params["uri"])
            case "resources/unsubscribe" if self.session:
                self.session.uris.discard(params["uri"])
            case "ping" if self.session:
                pass
            case _:
                raise Fault(-32601, f"there is no {self.method}")
        return {}

    def boards(self):
        declared = self.session.capabilities if self.session else self.meta.get(META + "clientCapabilities", {})
        board = {"name": "show_board", "description": "Draw the board.", "inputSchema": {"type": "object"}}
        return [board] if META + "ui" in declared.get("extensions", {}) else []

    def call_tool(self, name, arguments):
        if name not in TOOLS:
            raise Fault(-32602, f"there is no tool {name}")
        try:
            value = TOOLS[name][0](self, **arguments)
        except (Refused, TypeError, ValueError) as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        if isinstance(value, dict):
            return {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}
        return value and {"content": [{"type": "text", "text": value}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    streaming = False

    def log_message(self, *args):
        pass

    def reply(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.begin(status, "application/json", Content_Length=len(data), **headers)
        self.wfile.write(data)

    def begin(self, status, kind, **headers):
        self.send_response(status)
        for name, value in {"Content_Type": kind, "X_Request_Id": self.headers["X-Request-Id"], **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def stream(self, message=None, start=""):
        """Sends an event, and first the headers if this is the first one."""
        try:
            if not self.streaming:
                self.streaming = True
                self.begin(200, "text/event-stream", Connection="close")
            self.wfile.write((f"event: message\ndata: {json.dumps(message)}\n\n" if message else start).encode())
        except OSError:
            pass

    def hung_up(self):
        return bool(select.select([self.connection], [], [], 0)[0])

    def relay(self, listener):
        while not self.hung_up():
            try:
                self.stream(listener.outbox.get(timeout=0.05))
            except queue.Empty:
                continue
        listeners.remove(listener)

    def role(self):
        role = ROLES.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if role is None:
            self.reply(401, {"error": "sign in first"}, WWW_Authenticate='Bearer realm="desk"')
        return role

    def do_GET(self):
        if not self.role():
            return
        if self.path == "/sse":
            sessions[key := uuid.uuid4().hex] = Listener()
            self.stream(start=f"event: endpoint\ndata: /messages/{key}\n\n")
        elif (key := self.headers["Mcp-Session-Id"]) in sessions:
            self.stream()
        else:
            self.reply(405)
            return
        self.relay(sessions[key])

    def do_DELETE(self):
        self.reply(200 if sessions.pop(self.headers["Mcp-Session-Id"], None) else 404)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (role := self.role()):
            return
        if self.path == "/sse":
            self.reply(405)
            return
        method, params = message.get("method"), message.get("params", {})
        over_sse = self.path.startswith("/messages/")
        key = self.path.removeprefix("/messages/") if over_sse else self.headers["Mcp-Session-Id"]
        if method == "initialize" and not over_sse:
            sessions[key := uuid.uuid4().hex] = Listener()
        session = sessions.get(key)
        if "id" not in message or method is None:
            if method == "notifications/cancelled" and session:
                session.cancelled.add(params["requestId"])
            self.reply(202)
            return
        if method == "tools/call" and params["name"] in TOOLS and TOOLS[params["name"]][1] not in (None, role):
            self.reply(403, {"error": "only a maintainer may do that"})
            return
        if method == "subscriptions/listen":
            self.listen(message["id"], params["notifications"])
            return
        send = session.outbox.put if over_sse else self.stream
        if over_sse:
            self.reply(202, Connection="close")  # This thread goes on working, and would not read the next request.
        answer = Call(message, role, session, send, self.hung_up).answer()
        if not over_sse and not self.streaming:
            self.reply(200, answer, Mcp_Session_Id=key)
        elif answer:
            send(answer)

    def listen(self, request, wanted):
        meta = {"_meta": {META + "subscriptionId": request}}
        listener = Listener(wanted.get("resourceSubscriptions", ()), wanted.get("resourcesListChanged"), meta)
        granted = {name: value for name, value in wanted.items() if name.startswith("resource")}
        self.stream(notification("subscriptions/acknowledged", notifications=granted, **meta))
        self.relay(listener)


if __name__ == "__main__":
    if BUG not in (*BUGS, "none"):
        sys.exit(f"there is no bug {BUG!r}")
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
