"""The ways in which scripted.py abuses its pipes. The tool `abuse` picks one with `how`."""

import json
import os
import sys
import time


def line(**members):
    return json.dumps({"jsonrpc": "2.0", **members}).encode() + b"\n"


def write(data, times=1, descriptor=1):
    with open(descriptor, "wb", closefd=False) as pipe:
        for _ in range(times):
            pipe.write(data)


def abuse(request, how, times=1, text="", then="reply"):
    """Afterwards it may `reply`, `hang` without reading, `reply and hang`, `exit`, or just `listen`."""
    reply = line(id=request["id"], result={"content": [], "resultType": "complete"})
    match how:
        case "write":
            write(text.replace("$ID", str(request["id"])).encode(), times)
        case "stderr":
            write(text.encode(), times, descriptor=2)
        case "logs":
            write(line(method="notifications/message", params={"level": "info", "data": text}), times)
        case "pings":
            write(line(id=text, method="ping"), times)
        case "after_file":
            write(reply)
            while not os.path.exists("go"):
                time.sleep(0.01)
            write(text.encode())
            open("go", "w").close()
        case "close_input":
            os.close(0)
    if then.startswith("reply"):
        write(reply)
    if then == "exit":
        sys.exit(4)
    if then.endswith("hang"):
        time.sleep(100)
