"""The least that a client can do: `bare_client.py CALLS COMMAND...|URL` sends JSON, and checks each echo."""

import json
import subprocess
import sys
from collections.abc import Callable


def make_calls(calls: int, write: Callable[[bytes], object], read: Callable[[], bytes]) -> None:
    def send(message: dict[str, object]) -> None:
        write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def ask(number: int, method: str, params: dict[str, object]) -> dict[str, list[dict[str, str]]]:
        send({"id": number, "method": method, "params": params})
        while "result" not in (reply := json.loads(read())):
            if "error" in reply:
                sys.exit(f"{method} failed: {reply['error']}")
        return dict(reply["result"])

    info = {"name": "bare", "version": "1"}
    ask(0, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info})
    send({"method": "notifications/initialized"})
    for number in range(1, calls + 1):
        result = ask(number, "tools/call", {"name": "echo", "arguments": {"message": f"hello {number}"}})
        if f"hello {number}" not in result["content"][0]["text"]:
            sys.exit(f"call {number} gave {result}")


def over_stdio(calls: int, argv: list[str]) -> None:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        requests = server.stdin

        def write(message: bytes) -> None:
            requests.write(message + b"\n")
            requests.flush()

        make_calls(calls, write, server.stdout.readline)
        server.terminate()


def over_http(calls: int, url: str) -> None:
    import http.client

    _, _, address, path = url.split("/", 3)
    connection, reply = http.client.HTTPConnection(address), b""
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

    def post(message: bytes) -> None:
        nonlocal reply
        connection.request("POST", f"/{path}", message, headers)
        reply = connection.getresponse().read()

    make_calls(calls, post, lambda: reply)


def main() -> None:
    calls, server = int(sys.argv[1]), sys.argv[2:]
    if server[0].startswith("http://"):
        over_http(calls, server[0])
    else:
        over_stdio(calls, server)
    print(f"{calls} passed")


if __name__ == "__main__":
    main()
