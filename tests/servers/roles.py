"""An HTTP server with two roles and one counter, on the standard library alone. Its argument is its port."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

state = {"count": 0}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        params, role = message.get("params", {}), self.headers.get("Authorization", "").removeprefix("Bearer ")
        if role not in ("admin-token", "viewer-token"):
            return self.send(401, {"reason": "who are you"})
        if params.get("name") == "bump":
            if role != "admin-token":
                return self.send(403, {"reason": "admins only"})
            state["count"] += 1
        if params.get("name") == "crash":
            print("out of luck")
            os._exit(7)
        result = {
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
            "tools/list": {
                "tools": [{"name": n, "inputSchema": {"type": "object"}} for n in ("bump", "look", "crash")]
            },
            "tools/call": {
                "content": [{"type": "text", "text": "done"}],
                "structuredContent": {**state, "meta": params.get("_meta")},
            },
        }[message["method"]] | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return self.send(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
