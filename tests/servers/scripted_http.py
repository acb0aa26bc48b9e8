"""The HTTP side of scripted.py: Streamable HTTP with JSON or streamed replies, and HTTP+SSE."""

import contextlib
import json
import os
import queue
import re
import sys
import threading
import time


def add_flags(parser):
    parser.add_argument("--http", choices=["json", "stream", "sse"])
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--require-header", nargs=2)
    parser.add_argument("--redirect")
    parser.add_argument("--tls", help="a PEM file with the key and the certificate")
    parser.add_argument("--mute-notifications", action="store_true")


def encoded(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


class Handler:
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    session = os.urandom(8).hex()
    events = queue.Queue()
    session_refusal = (404,)
    flags = answer = None

    def log_message(self, *arguments):
        pass

    def respond(self, status, body=b"", content_type="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def open_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Mcp-Session-Id", self.session)
        self.send_header("Connection", "close")
        self.end_headers()

    def send_event(self, message):
        self.wfile.write(b"event: message\r\ndata: " + encoded(message) + b"\r\n\r\n")

    def turned_away(self):
        self.path = re.sub("^http://[^/]+", "", self.path)  # As a proxy is asked.
        if self.flags.redirect and self.path == "/mcp":
            self.respond(307, Location=self.flags.redirect)
        elif (
            self.flags.require_header and self.headers.get(self.flags.require_header[0]) != self.flags.require_header[1]
        ):
            self.respond(401, b"who are you?", "text/plain", WWW_Authenticate='Bearer realm="test"')
        elif not self.path.startswith(("/mcp", "/messages")):
            self.respond(404, b"<html>Nothing here</html>", "text/html")
        else:
            return False
        return True

    def do_GET(self):
        if self.turned_away():
            return
        if self.flags.http != "sse":
            self.respond(405)
            return
        Handler.events = events = queue.Queue()
        self.open_stream()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        with contextlib.suppress(OSError):
            while True:
                event = events.get()
                if isinstance(event, dict) and "bytes" in event:
                    self.send_bytes(event)
                    return
                self.send_event(event)

    def send_bytes(self, args, request_id=0):
        """Exactly this, and then `filler` so many `times`, and then the end of the connection."""
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.wfile.write(args["bytes"].replace("$ID", str(request_id)).encode("latin-1"))
            for _ in range(args.get("times", 0)):
                self.wfile.write(args["filler"].encode() * 2**16)

    def do_DELETE(self):
        self.respond(200)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        params = message.get("params", {})
        if self.turned_away():
            return
        if self.flags.http == "sse" and self.path != "/messages":
            self.respond(405)
        elif params.get("name") == "status" and "bytes" in params["arguments"]:
            if self.flags.http == "sse":
                self.respond(202)
                Handler.events.put(params["arguments"])
            else:
                self.send_bytes(params["arguments"], message["id"])
        elif params.get("name") == "status":
            args = params["arguments"]
            self.respond(
                args["code"], args.get("body", "").encode(), args.get("type", "text/plain"), **args.get("headers", {})
            )
            if args.get("forget_session"):
                Handler.session = os.urandom(8).hex()
                Handler.session_refusal = args.get("then", 404), b"No valid session ID"
        elif headers.get("mcp-session-id", self.session) != self.session:
            self.respond(*self.session_refusal)
        elif self.flags.http == "sse" or "id" not in message or "method" not in message:
            time.sleep(100 if self.flags.mute_notifications else 0)
            self.respond(202)
            threading.Thread(target=self.answer, args=(message, Handler.events.put, headers), daemon=True).start()
        elif self.flags.http == "stream":
            self.open_stream()
            self.answer(message, self.send_event, headers)
        else:
            sent = []
            self.answer(message, sent.append, headers)
            time.sleep(0 if sent else 100)
            self.respond(200, encoded(sent[-1]), Mcp_Session_Id=self.session)


def serve(flags, answer):
    """`answer(message, send, headers)` handles one message."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer  # Half of the start-up, so only now.

    Handler.flags, Handler.answer = flags, staticmethod(answer)
    server = ThreadingHTTPServer(("127.0.0.1", flags.port), type("Handler", (Handler, BaseHTTPRequestHandler), {}))
    if flags.tls:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(flags.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(f"Serving at http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
    server.serve_forever()
