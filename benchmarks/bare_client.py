"""The least that a client can do: `bare_client.py CALLS COMMAND...` writes JSON lines, and checks each echo."""

import json
import subprocess
import sys


def main() -> None:
    calls = int(sys.argv[1])
    with subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        requests, replies = server.stdin, server.stdout

        def send(message: dict[str, object]) -> None:
            requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            requests.flush()

        def ask(number: int, method: str, params: dict[str, object]) -> dict[str, list[dict[str, str]]]:
            send({"id": number, "method": method, "params": params})
            while "result" not in (reply := json.loads(replies.readline())):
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
        server.terminate()
    print(f"{calls} passed")


if __name__ == "__main__":
    main()
