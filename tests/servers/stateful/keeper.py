"""A stdio server that reads `state.txt` as it starts, and notes its start, its use and its end in the file LOG.

With SAVE it writes the state back as it ends. With LOCK, which needs POSIX, only one copy runs at a time.
"""

import json
import os
import sys
import time
from pathlib import Path

VERSION = "first"
LOG, STATE = Path(os.environ["LOG"]), Path("state.txt")


def log(event):
    with LOG.open("a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid()}) + "\n")


def result_for(message):
    params = message.get("params", {})
    if message["method"] == "initialize":
        log("used")
        info = {"name": "keeper", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if message["method"] == "tools/list":
        return {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]}
    if message["method"] != "tools/call":
        return None
    while LOG.read_text().count('"started"') < params.get("arguments", {}).get("after_starts", 0):
        time.sleep(0.01)
    seen = {"state": state, "version": VERSION, "arguments": sys.argv[1:]}
    return {"content": [{"type": "text", "text": json.dumps(seen)}]}


state = STATE.read_text() if STATE.exists() else ""
if "LOCK" in os.environ:
    import fcntl

    lock = os.open(os.environ["LOCK"], os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        print("another copy is running", flush=True)
        log("started")
        sys.exit(1)
print(os.environ.get("BANNER", ""), flush=True)
log("started")
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = result_for(message)
        answer = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
if "SAVE" in os.environ:
    STATE.write_text(state + "x")
log("ended")
