"""A server with both `command` and `url` works wherever a server is taken, and is gone afterwards."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import SERVERS, WORKBENCH, run_file, workbench, write
from support.driving import asynchronous, opened

pytestmark = pytest.mark.slow

# Each start adds its process id to a file.
STARTER = "import os, runpy; print(os.getpid(), file=open('pids', 'a'), flush=True); runpy.run_path(%r, {}, '__main__')"
PROGRAM = {"command": sys.executable, "args": ["-S", "-c", STARTER % str(SERVERS / "issue_desk.py"), "{{$port}}"]}
URL, TOKEN = "http://127.0.0.1:{{$port}}/", "token-of-a-maintainer"
STEPS = [{"tool": "create_project", "args": {"key": "{{$unique}}"}, "expect": {"path": "$.key", "type": "string"}}]


def desk(endpoint="mcp"):
    server = PROGRAM | {"url": URL + endpoint, "auth": {"type": "bearer", "token": TOKEN}}
    return write("desk.yaml", json.dumps({"server": server, "steps": STEPS}))


def still_running(folder="."):
    """For each start."""
    return [psutil.pid_exists(int(pid)) for pid in Path(folder, "pids").read_text().split()]


@pytest.mark.parametrize(
    ("endpoint", "command", "said"),
    [
        ("mcp", ["inspect", "desk.yaml"], "create_project"),
        ("sse", ["call", "desk.yaml", "create_project", "key=WEB"], '"key": "WEB"'),
        ("mcp", ["lock", "desk.yaml"], "9 tools"),
        ("mcp", ["load", "desk.yaml", "--vus", "2", "--iterations", "4"], "4 calls"),
        ("mcp", ["call", f"{WORKBENCH} serve desk.yaml", "desk"], '"status": "passed"'),
    ],
    ids=["inspect", "call", "lock", "load", "serve"],
)
def test_commands(endpoint, command, said):
    desk(endpoint)
    done = workbench(*command)
    assert (done.returncode, said in done.stdout) == (0, True), done.all
    assert still_running() == [False]


def test_locust_starts_it_once_for_all_users():
    desk()
    write(
        "locustfile.py",
        """
        from mcp_workbench.load.locust import CollectionUser

        class Tester(CollectionUser):
            collection = "desk.yaml"

            def wait_time(self):
                if self.environment.stats.get("connect", "connect").num_requests == 3:
                    self.environment.runner.quit()
                return 0.05
        """,
    )
    command = [sys.executable, "-m", "locust", "--headless", "-u", "3", "-r", "3", "-t", "60s", "--only-summary"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert still_running() == [False]


def test_an_agent_registers_it_and_writes_tests_for_it(start_agent, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", TOKEN)
    Path("app").mkdir()
    agent, headers = start_agent(), {"Authorization": "Bearer {{env.DESK_TOKEN}}"}
    agent("register_target", name="desk", **PROGRAM, url=URL + "mcp", headers=headers, env=["DESK_TOKEN"], cwd="app")
    call = {"target": "desk", "tool": "create_project", "arguments": {"key": "WEB"}, "approve_side_effects": True}
    assert agent("run_target_tool", **call)["output"] == {"key": "WEB"}
    assert "exists already" in str(agent("run_target_tool", **call))
    agent("register_target", name="desk", **PROGRAM, url=URL + "mcp", headers=headers, env=["DESK_TOKEN"], cwd="app")
    assert still_running("app") == [False]
    run_file(write("written.yaml", agent("generate_scenarios", target="desk")["yaml"]))
    assert still_running("app") == [False] * 3


@asynchronous
async def test_the_interface():
    async with opened(file=desk()) as user:
        await user.press("f2", "enter")
        await user.connected()
        assert await user.run("f5") == ["passed"]
    assert set(still_running()) == {False}
