"""The command that the suite starts for each scenario. It hands the job to run.py, which has the SDK loaded already."""

import os
import socket
import sys

port, url = sys.argv[1:]
job = [url, *(os.environ.get(f"MCP_CONFORMANCE_{name}", "{}") for name in ("SCENARIO", "PROTOCOL_VERSION", "CONTEXT"))]
with socket.create_connection(("127.0.0.1", int(port))) as runner:
    runner.sendall("\t".join(job).encode() + b"\n")
    sys.exit(runner.recv(1) != b"0")
