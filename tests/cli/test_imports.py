"""Which heavy modules each command may import, and that a server is started before any of them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import collection, scripted, scripted_argv, workbench, write

from mcp_workbench.cli.main import COMMANDS

pytestmark = pytest.mark.slow

SDK = {"mcp", "mcp_types", "pydantic", "anyio", "httpx2", "uvicorn", "opentelemetry", "watchfiles"}
"""With what it imports itself."""
SCHEMAS = {"jsonschema", "referencing"}
OTHERS = {"textual", "rich", "pygments", "jsonpath_ng", "cel_expr_python", "hypothesis", "locust"}
HEAVY = SDK | SCHEMAS | OTHERS | {"asyncio", "yaml"}

OFFLINE = {"asyncio", "yaml"}
CONNECTED = OFFLINE
"""On stdio, which needs nothing of the SDK."""
WHOLE_SDK = OFFLINE | SDK
SERVER = ["--", *scripted_argv()]
LINES = {
    "--help": (set(), []),
    "completion bash": (set(), []),
    "schema": (set(), []),
    "info": ({"asyncio"}, []),
    "servers list": ({"asyncio"}, []),
    "convert foreign.yaml": ({"yaml"}, []),
    "validate test.yaml": (OFFLINE, []),
    "run --dry-run test.yaml": (OFFLINE, []),
    "inspect contract.json": (OFFLINE | SCHEMAS, []),
    "lock contract.json": (OFFLINE, []),
    "diff contract.json contract.json": (OFFLINE, []),
    "audit contract.json": (OFFLINE | SCHEMAS, []),
    "new": (CONNECTED | SCHEMAS, SERVER),
    "logout http://127.0.0.1:1/mcp": ({"asyncio"}, []),
    "login --help": ({"asyncio"}, []),
    "open --help": ({"asyncio"}, []),
    "record out.yaml": (OFFLINE, SERVER),
    "run test.yaml": (CONNECTED, []),
    "call echo": (CONNECTED - {"yaml"}, SERVER),
    "probe --allow echo --max-calls 1": (CONNECTED | SCHEMAS | {"hypothesis"}, SERVER),
    "learn --allow echo": (CONNECTED | SCHEMAS, SERVER),
    "mutate test.yaml": (CONNECTED, []),
    "load test.yaml --iterations 1": (WHOLE_SDK | SCHEMAS, []),
    "demo": (WHOLE_SDK - {"yaml"} | {"rich"}, []),
    "mock contract.json": (WHOLE_SDK | SCHEMAS, []),
    "serve test.yaml": (WHOLE_SDK | SCHEMAS, []),
    "mcp": (WHOLE_SDK | SCHEMAS, []),
}
STARTS_ITS_SERVER_FIRST = ("run test.yaml", "call echo")

WATCHER = """
    import json, sys
    from mcp_workbench.cli.main import main

    seen = {}

    def note(moment):
        seen.setdefault(moment, [name for name, module in list(sys.modules.items()) if module])

    sys.addaudithook(lambda event, details: event == "subprocess.Popen" and note("starting a server"))
    try:
        main()
    finally:
        note("leaving")
        with open("seen.json", "w") as file:
            json.dump(seen, file)
"""
CONTRACT = {
    "serverInfo": {"name": "s", "version": "1"},
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "tools": [{"name": "echo", "description": "Says it back.", "inputSchema": {"type": "object"}}],
}


def test_every_command_has_an_allowance():
    assert {line.split()[0] for line in LINES} == {*COMMANDS, "--help"}


@pytest.mark.parametrize("line", LINES)
def test_a_command_imports_only_the_heavy_modules_that_it_needs(line):
    allowed, server = LINES[line]
    collection("steps: [{tool: echo, expect: {is_error: false}}]")
    write("contract.json", json.dumps(CONTRACT))
    write("foreign.yaml", "server: {command: s}\nrondo: [{tool: echo}]")
    argv = [sys.executable, write("watcher.py", WATCHER), *line.split(), *server]
    done = subprocess.run(argv, input="", capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    seen = {moment: HEAVY.intersection(names) for moment, names in json.loads(Path("seen.json").read_text()).items()}
    assert seen["leaving"] <= allowed
    if line in STARTS_ITS_SERVER_FIRST:
        assert seen["starting a server"] <= OFFLINE
        assert seen["leaving"] & SDK == set()


@pytest.mark.parametrize("at_once", [False, True])
def test_the_sdk_loads_when_a_run_first_reaches_a_server_over_http(http_server, at_once):
    steps = [{"tool": "echo", "server": name} for name in ("local", "remote", "local")]
    if at_once:
        steps = [{"parallel": [{"id": f"s{number}", "steps": [step]} for number, step in enumerate(steps)]}]
    write("both.yaml", json.dumps({"servers": {"local": scripted(), "remote": http_server()}, "steps": steps}))
    done = workbench("run", "both.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    assert "3 passed" in done.stdout
