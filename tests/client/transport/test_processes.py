"""No child process outlives the workbench, on any way out."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    WORKBENCH,
    calls,
    collection,
    run,
    scripted,
    scripted_argv,
    statuses,
    stdio,
    survivors,
    wait_until,
    write,
)

from mcp_workbench.client.transport.process import windows_program

pytestmark = pytest.mark.slow

STUBBORN = stdio(["sh", "-c", shlex.join(scripted_argv("--stubborn", "--log", "log.jsonl")) + "; true"])
BUSY = "steps: [{tool: spawn}, {tool: wait, args: {seconds: 100}, timeout: 1h}, {tool: echo}]"


def test_a_stubborn_server_behind_a_shell_is_ended():
    assert statuses(run("steps: [{tool: spawn}]", STUBBORN)) == ["passed"]
    assert survivors() == []


@pytest.mark.parametrize("detached", ["false", "true"])
def test_the_children_of_a_server_that_leaves_promptly_are_ended(detached):
    assert statuses(
        run(f"steps: [{{tool: spawn, args: {{detached: {detached}}}}}]", scripted("--log", "log.jsonl"))
    ) == ["passed"]
    assert survivors() == []


def test_the_children_of_a_crashed_server_are_ended():
    result = run("steps: [{tool: spawn}, {tool: crash}, {tool: spawn}]", scripted("--log", "log.jsonl"))
    assert statuses(result) == ["passed", "error", "passed"]
    assert survivors() == []


def start_busy_run():
    collection(BUSY, STUBBORN)
    process = subprocess.Popen(
        [WORKBENCH, "run", "test.yaml", "-R", "out"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    wait_until(lambda: len(calls()) == 2)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_run_and_the_reports_are_still_written(number):
    process = start_busy_run()
    process.send_signal(number)
    output, _ = process.communicate()
    assert (process.returncode, survivors()) == (130, [])
    assert "INTERRUPTED" in output
    (report,) = (json.loads(path.read_text()) for path in Path("out").glob("*.json"))
    assert [step["status"] for step in report["runs"][0]["steps"]] == ["passed", "error", "skipped"]
    assert "<error" in Path("out/junit.xml").read_text()


def test_a_second_interrupt_leaves_at_once_without_orphans():
    process = start_busy_run()
    process.send_signal(signal.SIGINT)
    next(line for line in process.stdout if "interrupted" in line)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, survivors()) == (130, [])


def test_even_sigkill_leaves_no_orphan():
    process = start_busy_run()
    assert len(survivors()) == 2
    process.kill()
    process.communicate()
    wait_until(lambda: survivors() == [])


def test_on_windows_a_command_is_found_by_its_suffix_on_the_servers_own_path():
    for name in ("node/npx", "node/npx.cmd", "later/npx.exe", "app/bin/serve.bat", "app/npx.exe"):
        write(name, "")
    here = Path.cwd()
    env = {"Path": f'{here}/none;"{here}/node";{here}/later', "PATHEXT": ".EXE;.BAT;.CMD"}
    found = [windows_program(name, here / "app", env) for name in ("npx", "npx.cmd", "./bin/serve", "uvx")]
    assert found == [f"{here}/node/npx.cmd", f"{here}/node/npx.cmd", f"{here}/app/bin/serve.bat", "uvx"]
