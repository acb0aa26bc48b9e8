"""A shared flag works in every command where it makes sense."""

import asyncio
import json
import subprocess
import sys

import click
import pytest
from support import WORKBENCH, collection, scripted_argv, workbench

from mcp_workbench.cli.main import COMMANDS
from mcp_workbench.cli.main import workbench as root

LOGIN = """
    secrets: [session]
    steps:
      - {tool: count, args: {tokens: tokens.txt}, capture: {session: $.token}}
      - {tool: echo, args: {a: marker, b: "{{session}}"}, expect: {path: $.a, equals: marker}}
"""


@pytest.fixture
def login():
    with open("tokens.txt", "w") as tokens:
        tokens.write("hunter2-XYZZY\n" * 9)
    return collection(LOGIN)


def assert_traced_and_masked(stderr):
    assert '"name":"echo","arguments":{"a":"marker","b":"***"}' in stderr
    assert "hunter2" not in stderr


def test_every_command_that_takes_variables_can_trace_and_time_out():
    for name in COMMANDS:
        flags = {flag for option in root.get_command(click.Context(root), name).params for flag in option.opts}
        assert "--var" not in flags or {"--trace", "--timeout"} <= flags, name


@pytest.mark.parametrize("line", ["load test.yaml --vus 2 --iterations 3", "mutate test.yaml"])
def test_frames_are_traced_without_a_secret_that_is_captured_later(line, login):
    assert_traced_and_masked(workbench(*line.split(), "--trace").stderr)


@pytest.mark.slow
def test_serve_traces_the_servers_behind_it(login):
    from mcp import Client, StdioServerParameters, stdio_client

    async def call(log):
        served = StdioServerParameters(command=WORKBENCH, args=["serve", "test.yaml", "--trace"])
        async with Client(stdio_client(served, errlog=log)) as client:
            assert not (await client.call_tool("test", {})).is_error

    with open("stderr.txt", "w+", encoding="utf-8") as log:
        asyncio.run(call(log))
        log.seek(0)
        assert_traced_and_masked(log.read())


def test_several_load_processes_cannot_be_traced(login):
    result = workbench("load", "test.yaml", "--processes", 2, "--trace")
    assert (result.returncode, "Leave out --processes" in result.stderr) == (2, True)


@pytest.mark.parametrize(("server", "code"), [([sys.executable, "-c", "input(); input()"], 3), (scripted_argv(), 0)])
def test_record_gives_up_on_a_server_that_never_answers(server, code):
    argv = [WORKBENCH, "record", "out.yaml", "--timeout", "1s" if code else "1m", "--", *server]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        recorder.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode() + b"\n")
        recorder.stdin.flush()
        was_answered = bool(recorder.stdout.readline())
        stderr = recorder.communicate()[1].decode()
    assert (recorder.returncode, was_answered, "did not answer within 1s" in stderr) == (code, not code, bool(code))
