"""The small project that the golden files show: a shop's server, and collections that pass, fail and are broken."""

import copy
import json
import os
import shutil
import sys
from pathlib import Path

from support import SERVERS, write

# Relative, so that no path of the machine is shown, wrapped or cut short.
COMMAND = "python -S server/scripted.py --lists shop.json"
NEXT_COMMAND = COMMAND.replace("shop.json", "shop-next.json")


def _tool(name, description, properties, required=(), **hints):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    tool = {"name": name, "description": description, "inputSchema": schema}
    return tool | ({"annotations": hints} if hints else {})


_ORDER = {
    "item": {"type": "string", "description": "What to order.", "minLength": 1},
    "count": {"type": "integer", "description": "How many.", "minimum": 1, "default": 1},
    "size": {"enum": ["small", "medium", "large"], "description": "The size of the cup."},
    "gift": {"type": "boolean", "description": "Whether to wrap it."},
    "extras": {"type": "array", "items": {"type": "string"}, "description": "What to add."},
    "address": {"type": "object", "description": "Where to.", "properties": {"city": {"type": "string"}}},
}
_QUERY = {"query": {"type": "string", "description": "Words of the name."}}
LISTS = {
    "tools": [
        _tool("search", "Find the items whose names hold these words.", _QUERY, ["query"], readOnlyHint=True),
        _tool("place_order", "Order an item, and return the order.", _ORDER, ["item"], destructiveHint=False),
        _tool("cancel_order", "", {"id": {"type": "integer"}}, ["id", "reason"]),
        _tool("reply", "Answer with the result or the error that is given.", {}, readOnlyHint=True),
        _tool("ask", "Put the given questions to the client.", {}, readOnlyHint=True),
    ],
    "resources": [{"uri": "shop://menu", "name": "menu", "description": "What is on sale.", "mimeType": "text/plain"}],
    "resourceTemplates": [{"uriTemplate": "shop://orders/{id}", "name": "order", "description": "One order."}],
    "prompts": [{"name": "recommend", "description": "Suggest a drink.", "arguments": [{"name": "mood"}]}],
}

_HEAD = """\
workbench: 1
name: {}
server: {{command: python, args: [-S, server/scripted.py, --lists, shop.json]}}
"""
_PASSING = """\
vars: {drink: tea}
environments:
  staging: {drink: coffee}
steps:
  - name: a drink can be found
    tool: search
    args: {query: "{{drink}}"}
    capture: {found: $.query}
    expect:
      - {path: $.query, type: string}
  - name: it can be ordered
    tool: place_order
    args: {item: "{{found}}", size: small, extras: [milk]}
    expect:
      - {path: $.extras, equals: [milk]}
  - name: the menu can be read
    resource: shop://menu
"""
_FAILING = """\
steps:
  - name: tea can be found
    tool: search
    args: {query: tea}
  - name: the order is as placed
    tool: place_order
    args: {item: tea, count: 2, extras: [milk, honey]}
    expect:
      - {path: $.count, equals: 3}
      - {path: $.extras, equals: [milk, sugar]}
      - {path: $.itme, equals: tea}
  - name: the till is open
    tool: reply
    args: {result: {isError: true, content: [{type: text, text: The till is closed.}]}}
  - name: the shop is tidied
    tool: reply
    args: {error: {code: -32603, message: No broom.}}
"""
_BROKEN = """\
steps:
  - tool: search
    arg: {query: tea}
  - tool: search
    timeout: soon
    expect:
      - {path: $.query, equal: tea}
"""


def open_shop(monkeypatch):
    """Writes the project into the working folder."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    Path("server").mkdir()
    for script in SERVERS.glob("scripted*.py"):
        shutil.copy(script, "server")
    write("shop.json", json.dumps(LISTS))
    write("shop-next.json", json.dumps(_next_release()))
    for name, steps in {"passing": _PASSING, "failing": _FAILING, "broken": _BROKEN}.items():
        write(f"{name}.yaml", _HEAD.format(f"A {name} shop") + steps)
    write("server/dies.py", "raise SystemExit('The database is locked.')\n")
    write("dead.yaml", "workbench: 1\nserver: {command: python, args: [server/dies.py]}\nsteps:\n  - tool: search\n")


def _next_release():
    lists = copy.deepcopy(LISTS)
    search, order, _, *others = lists["tools"]
    search["description"] = "Find items."
    order["inputSchema"]["properties"]["size"]["enum"] = ["medium", "large", "huge"]
    order["inputSchema"]["required"].append("address")
    lists["tools"] = [search, order, *others, _tool("refund", "Pay an order back in full.", {})]
    return lists
