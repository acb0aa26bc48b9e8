"""Stands between the workbench and a server on stdio, logs each tool call, and breaks one tool when told to.

    relay.py COMMAND ARG...

It imports nothing of the workbench, and has its own idea of a failure. RELAY_LOG names the log. The request
`relay/break`, with `tool` and `how`, sets what happens to that tool from then on:

    all      every value of its answer is changed, and keeps its type
    one      one value is, or one word of a text
    swallow  the call does not reach the server, and gets the `answer` that came with the request
"""

import json
import os
import random
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

_FAILURE = re.compile(
    r"(?i)^\W*(error|failed|cannot|could not|unable|invalid|unknown)\b|\berror[: ]+[-\w]|not found|does not exist"
    r"|is required|must be|no \w+ (is )?(currently )?loaded|not available|錯誤|错误"
)


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def has_failed(reply: dict[str, Any]) -> bool:
    result = reply.get("result")
    if result is None or result.get("isError"):
        return True
    said = parsed("\n".join(block.get("text", "") for block in result.get("content", [])))
    if isinstance(said, dict):
        inner = list(said.values())
        said = inner[0] if len(inner) == 1 and isinstance(inner[0], dict) and "result" in inner[0] else said
        states = (said.get("status"), said.get("result"))
        return said.get("success") is False or said.get("ok") is False or bool(said.get("error")) or "error" in states
    return isinstance(said, str) and bool(_FAILURE.search(said.strip().partition("\n")[0]))


def atoms(value: Any) -> Iterator[Any]:
    """The numbers, the booleans and the words."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from atoms(item)
    elif isinstance(value, str):
        inner = parsed(value)
        yield from atoms(inner) if isinstance(inner, dict | list) else re.findall(r"[A-Za-z0-9]+", value)
    elif value is not None:
        yield value


def changed(value: Any, only: Any) -> Any:
    """With every atom changed, or unless `only` is None, those that equal it."""
    if isinstance(value, dict):
        return {key: changed(item, only) for key, item in value.items()}
    if isinstance(value, list):
        return [changed(item, only) for item in value]
    if isinstance(value, str):
        if isinstance(inner := parsed(value), dict | list):
            return json.dumps(changed(inner, only), indent=2)
        return re.sub(r"[A-Za-z0-9]+", lambda word: _other(word[0]) if only in (None, word[0]) else word[0], value)
    if value is None or not (only is None or (type(only) is type(value) and only == value)):
        return value
    return not value if isinstance(value, bool) else value + 1


def _other(word: str) -> str:
    last = word[-1]
    return word[:-1] + (str((int(last) + 1) % 10) if last.isdigit() else "b" if last == "a" else "a")


def broken(result: dict[str, Any], tool: str, how: str) -> dict[str, Any]:
    blocks = [block for block in result.get("content", []) if block.get("type") == "text"]
    found = list(atoms(result.get("structuredContent") or [block["text"] for block in blocks]))
    only = random.Random(tool).choice(found) if how == "one" and found else None
    for block in result.get("content", []):
        block.update({key: changed(block[key], only) for key in ("text", "resource", "data") if key in block})
    if "structuredContent" in result:
        result["structuredContent"] = changed(result["structuredContent"], only)
    return result


class Relay:
    def __init__(self, command: list[str]) -> None:
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.waiting: dict[Any, dict[str, Any]] = {}
        self.fault: dict[str, Any] = {}
        self.lock = threading.Lock()

    def send(self, line: bytes) -> None:
        with self.lock:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def reply(self, request: dict[str, Any], result: dict[str, Any]) -> None:
        self.send(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n")

    def forward_requests(self) -> None:
        assert self.server.stdin
        for line in sys.stdin.buffer:
            request = json.loads(line)
            params = request.get("params") or {}
            if request.get("method") == "relay/break":
                self.fault = params
                self.reply(request, {"resultType": "complete"})
            elif self.fault.get("how") == "swallow" and params.get("name") == self.fault["tool"]:
                self.reply(request, self.fault["answer"])
            else:
                if request.get("method") in ("tools/call", "tools/list"):
                    self.waiting[request["id"]] = params
                self.server.stdin.write(line)
                self.server.stdin.flush()
        self.server.stdin.close()

    def forward_replies(self) -> None:
        assert self.server.stdout
        with open(os.environ.get("RELAY_LOG", os.devnull), "a", buffering=1, encoding="utf-8") as log:
            for line in self.server.stdout:
                reply = parsed(line.decode(errors="replace"))
                is_reply = isinstance(reply, dict) and "method" not in reply
                call = self.waiting.pop(reply.get("id"), None) if is_reply else None
                if call is None:
                    self.send(line)
                    continue
                tool, result = call.get("name"), reply.get("result")
                entry = {"tool": tool, "args": call.get("arguments"), "failed": has_failed(reply), "result": result}
                print(json.dumps(entry), file=log)
                if tool and tool == self.fault.get("tool") and not has_failed(reply):
                    reply["result"] = broken(result, tool, self.fault["how"])
                self.send(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    relay = Relay(sys.argv[1:])
    threading.Thread(target=relay.forward_requests, daemon=True).start()
    relay.forward_replies()
    os._exit(relay.server.wait())  # The other thread may be blocked in reading.
