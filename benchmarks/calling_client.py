"""A client for `record` and `mock`: `calling_client.py CALLS COMMAND...` makes so many different calls to `echo`.

On Linux it prints the megabytes that the command wrote.
"""

import contextlib
import json
import subprocess
import sys
from pathlib import Path


def main() -> None:
    calls = int(sys.argv[1])
    with subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin and server.stdout

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        send(id="hello", method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        for number in range(calls):
            send(id=number, method="tools/call", params={"name": "echo", "arguments": {"message": f"hello {number}"}})
            if f"Echo: hello {number}" not in server.stdout.readline():
                sys.exit(f"call {number} was not answered")
        with contextlib.suppress(OSError):
            print(int(Path(f"/proc/{server.pid}/io").read_text().split()[3]) / 1e6, "MB written")
    print(calls, "answered")


if __name__ == "__main__":
    main()
