"""The least that an MCP server can do, so that what is timed is the client.

    trivial_server.py [--tools N] [--log FOLDER] [--http]

`echo` answers at once, `wait` after `ms` milliseconds, and `rows` with `count` rows of 100 bytes. With --log, the
process writes its own account on leaving: the number of calls, and how long each `wait` really took. With --http, it
prints its URL and serves there instead of on stdio.
"""

import json
import os
import sys
import time


def flag(name: str, default: str) -> str:
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def tool(name: str, parameter: str, kind: str) -> dict[str, object]:
    schema = {"type": "object", "properties": {parameter: {"type": kind}}, "required": [parameter]}
    return {"name": name, "description": f"The tool {name}.", "inputSchema": schema}


class Server:
    def __init__(self) -> None:
        self.tools = [tool("echo", "message", "string"), tool("wait", "ms", "number"), tool("rows", "count", "integer")]
        more = range(len(self.tools), int(flag("--tools", "0")))
        self.tools += [tool(f"tool_{number}", "message", "string") for number in more]
        self.calls = 0
        self.waits: list[float] = []

    def answer(self, message: bytes) -> bytes:
        """Nothing, to a notification."""
        request = json.loads(message)
        if "id" not in request:
            return b""
        method, params = request["method"], request.get("params") or {}
        reply: dict[str, object] = {"jsonrpc": "2.0", "id": request["id"]}
        if method == "tools/call":
            self.calls += 1
            arguments = params["arguments"]
            if params["name"] == "wait":
                started = time.perf_counter()
                time.sleep(arguments["ms"] / 1000)
                self.waits.append((time.perf_counter() - started) * 1000)
            if params["name"] == "rows":
                rows = [{"id": number, "text": "x" * 75} for number in range(arguments["count"])]
                reply["result"] = {"content": [], "structuredContent": {"rows": rows}}
            else:
                reply["result"] = {"content": [{"type": "text", "text": f"Echo: {arguments.get('message', '')}"}]}
        elif method == "initialize":
            info = {"name": "trivial", "version": "1"}
            reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        elif method == "tools/list":
            reply["result"] = {"tools": self.tools}
        else:
            reply["error"] = {"code": -32601, "message": "Method not found"}
        return json.dumps(reply).encode()


def serve_http(server: Server) -> None:
    """`http.server` would take longer to parse the headers than the clients take to make a call."""
    import socketserver

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            while first_line := self.rfile.readline():
                length = 0
                while header := self.rfile.readline().strip():
                    if header[:15].lower() == b"content-length:":
                        length = int(header[15:])
                is_post = first_line.startswith(b"POST")
                body = server.answer(self.rfile.read(length)) if is_post else b""
                status = b"200 OK" if body else b"202 Accepted" if is_post else b"405 Method Not Allowed"
                head = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
                self.wfile.write(head % (status, len(body)) + body)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        print(f"http://127.0.0.1:{listener.server_address[1]}/mcp", flush=True)
        listener.serve_forever()


def main() -> None:
    server = Server()
    if "--http" in sys.argv:
        serve_http(server)
    for line in sys.stdin.buffer:
        if reply := server.answer(line):
            sys.stdout.buffer.write(reply + b"\n")
            sys.stdout.buffer.flush()
    if folder := flag("--log", ""):
        with open(os.path.join(folder, f"{os.getpid()}.json"), "w") as file:
            json.dump({"calls": server.calls, "waits_ms": server.waits}, file)


if __name__ == "__main__":
    main()
