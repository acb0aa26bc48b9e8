"""An HTTP server in the test's own process, for the corners of the specification that no SDK's server goes into.

A test subclasses `Bending`, and overrides the methods that are named after what they answer.
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODERN = "2026-07-28"
CACHEABLE = {"ttlMs": 0, "cacheScope": "private"}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def log(data):
    return {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": data}}


class Bending(BaseHTTPRequestHandler):
    revision = "2025-11-25"
    capabilities = (("tools", {}),)
    tool = ()

    def log_message(self, *arguments):
        pass

    def respond(self, message, status=200, **headers):
        body = b"" if message is None else json.dumps(message).encode()
        self.send_response(status)
        for name, value in {"content_type": "application/json", "content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, *events):
        """Bytes are sent as they are."""
        if not hasattr(self, "is_streaming"):
            self.is_streaming = True
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
        for event in events:
            self.wfile.write(event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n".encode())

    def reply(self, result):
        kind = {"resultType": "complete"} if self.revision == MODERN else {}
        return {"jsonrpc": "2.0", "id": self.message["id"], "result": kind | result}

    def refuse(self, code, message, status=200, **more):
        error = {"code": code, "message": message, **more}
        self.respond({"jsonrpc": "2.0", "id": self.message["id"], "error": error}, status)

    def heard(self, method):
        return [message for message in self.server.messages if message.get("method") == method]

    def do_GET(self):
        self.respond(None, 405)

    def do_DELETE(self):
        self.respond(None)

    def do_POST(self):
        self.message = message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.messages.append(message)
        if "id" not in message or "method" not in message:
            self.acknowledge()
        elif result := getattr(self, message["method"].replace("/", "_"), self.unknown)(message.get("params", {})):
            self.answer(result)

    def acknowledge(self):
        self.respond(None, 202)

    def answer(self, result):
        self.respond(self.reply(result), **({} if self.revision == MODERN else {"mcp_session_id": "s"}))

    def unknown(self, params):
        self.refuse(-32601, "Method not found")

    def server_discover(self, params):
        if self.revision != MODERN:
            return self.unknown(params)
        return {"supportedVersions": [MODERN], "capabilities": dict(self.capabilities), **CACHEABLE}

    def initialize(self, params):
        if self.revision == MODERN:
            return self.refuse(-32020, "A header is missing", 400)
        info = {"name": "bending", "version": "1"}
        return {"protocolVersion": self.revision, "capabilities": dict(self.capabilities), "serverInfo": info}

    def tools_list(self, params):
        return {"tools": [{"name": "t", "inputSchema": {"type": "object"}, **dict(self.tool)}], **CACHEABLE}

    def tools_call(self, params):
        return text("ok")


@contextlib.contextmanager
def bending(handler, path="/mcp"):
    """The server has `url`, the `messages` that it got, and `is_over` for handlers to wait on."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}{path}"
        server.messages, server.is_over = [], threading.Event()
        server.handle_error = lambda *_: None  # Clients hang up on it.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_over.set()
            server.shutdown()
