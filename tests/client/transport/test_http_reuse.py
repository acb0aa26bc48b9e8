"""Calls over HTTP share a connection, also when each reply is a stream that the SDK stops reading."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import run, statuses

RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s"}},
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": []},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = 1 << 16  # A reply leaves in one piece, so its end cannot be late on a busy machine.

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = ""
        if "id" in message:
            body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": RESULTS[message["method"]]})
            body = f"data: {body}\n\n" if self.server.content_type == "text/event-stream" else body
        if message["method"] == "tools/call":
            self.server.callers.append(self.client_address)
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", self.server.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_calls_do_not_each_open_a_connection(content_type):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content_type, server.callers = content_type, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            keys = {"url": f"http://127.0.0.1:{server.server_port}/mcp", "protocol": "2025-11-25"}
            result = run(f"steps: [{{tool: echo, loop: {list(range(30))}}}]", keys)
        finally:
            server.shutdown()
    assert statuses(result) == ["passed"] * 30
    assert len(set(server.callers)) <= 10
