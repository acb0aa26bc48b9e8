"""What only Windows can show. `make test-windows` runs these under Wine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import WORKBENCH, calls, collection, run, scripted, scripted_argv, statuses, survivors, wait_until, write

from mcp_workbench.collection.templates import split_command
from mcp_workbench.core.shell import joined
from mcp_workbench.workspace.external_editor import editor_command

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

LOGGING = scripted("--stubborn", "--log", "log.jsonl")
BUSY = "steps: [{tool: spawn}, {tool: wait, args: {seconds: 100}, timeout: 1h}]\n"


def piped(*arguments):
    return subprocess.run([WORKBENCH, *arguments], stdin=subprocess.PIPE, capture_output=True, check=False)


def test_piped_output_is_utf8():
    collection("steps: [{tool: echo, args: {a: 日本}}, {name: 日本, tool: echo, expect: {path: $.a, exists: true}}]")
    console = piped("run", "test.yaml").stdout.decode()
    assert "✓ echo" in console
    assert "✗ 日本" in console
    assert json.loads(piped("call", "test.yaml", "echo", "a=日本").stdout) == {"a": "日本"}
    assert "日本" in piped("call", "test.yaml", "日本").stderr.decode()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"python C:\Users\O'Brien\s.py", ["python", r"C:\Users\O'Brien\s.py"]),
        (r'"C:\Program Files\O\'s\x.exe" \\host\share', [r"C:\Program Files\O\'s\x.exe", r"\\host\share"]),
        (r"A='x y' python -c 'print(1)' 'C:\a b' #1", ["A=x y", "python", "-c", "print(1)", r"C:\a b", "#1"]),
    ],
)
def test_a_command_keeps_its_backslashes_and_apostrophes(line, words):
    assert split_command(line) == words
    assert split_command(joined(words)) == words


def test_the_editor_keeps_its_backslashes_and_spaces(monkeypatch):
    editor = str(write("My Tools/Code.exe", "").absolute())
    for variable, words in [
        (r"C:\Tools\vim.exe -n", [r"C:\Tools\vim.exe", "-n", "+3", "a.yaml"]),
        (editor, [editor, "--goto", "a.yaml:3"]),
        (f'"{editor}" --wait', [editor, "--wait", "--goto", "a.yaml:3"]),
    ]:
        monkeypatch.setenv("EDITOR", variable)
        assert editor_command(Path("a.yaml"), 3) == words


def test_a_batch_file_in_a_folder_with_an_apostrophe_is_a_server():
    script = write("O'Brien/serve.cmd", f"@{joined(scripted_argv())}\n")
    assert json.loads(piped("call", str(script.absolute().with_suffix("")), "echo", "a=b").stdout) == {"a": "b"}


@pytest.mark.parametrize("ending", ["{tool: echo}", "{tool: crash}"])
def test_a_stubborn_server_and_its_children_are_ended(ending):
    assert statuses(run(f"steps: [{{tool: spawn}}, {ending}]", LOGGING))[0] == "passed"
    assert survivors() == []


def test_a_killed_workbench_leaves_no_orphan():
    collection(BUSY, LOGGING)
    with subprocess.Popen(
        [sys.executable, "-m", "mcp_workbench", "run", "test.yaml"], stdout=subprocess.PIPE
    ) as process:
        wait_until(lambda: len(calls()) == 2)
        assert len(survivors()) == 2
        process.kill()
    wait_until(lambda: survivors() == [])


CTRL_C = """
import ctypes, os, signal, subprocess, sys, time
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # It may be inherited as ignored.
with open("out.txt", "wb") as out:
    process = subprocess.Popen([sys.executable, "-m", "mcp_workbench", "run", "test.yaml"], stdout=out, stderr=out)
signal.signal(signal.SIGINT, lambda *_: None)
while not (os.path.exists("log.jsonl") and '"name": "wait"' in open("log.jsonl").read()):
    time.sleep(0.05)
os.kill(0, signal.CTRL_C_EVENT)
sys.exit(process.wait())
"""


def test_ctrl_c_spares_the_server_until_the_clean_up_has_run():
    always = "always: [{tool: count, expect: {path: $.n, equals: 2}}]"
    steps = "[{tool: count}, {tool: wait, args: {seconds: 100}, timeout: 1h}]"
    collection(f"steps: [{{steps: {steps}, {always}}}]", scripted("--log", "log.jsonl"))
    on_its_own_console = subprocess.run([sys.executable, "-c", CTRL_C], creationflags=subprocess.CREATE_NO_WINDOW)
    output = Path("out.txt").read_text(encoding="utf-8")
    assert (on_its_own_console.returncode, output.count("✓ count")) == (130, 2), output
    assert survivors() == []


def test_locust_plays_a_collection_over_stdio():
    collection("steps: [{tool: echo}]", scripted("--log", "log.jsonl"))
    user = "class Player(CollectionUser):\n    collection = 'test.yaml'\n"
    write("locustfile.py", f"from mcp_workbench.load.locust import CollectionUser\n{user}")
    command = [sys.executable, "-m", "locust", "--headless", "-u", "2", "-r", "2", "-t", "8s", "--only-summary"]
    result = subprocess.run(command, stdin=subprocess.PIPE, capture_output=True, text=True, env=os.environ)
    assert result.returncode == 0, result.stderr
    assert len(calls()) > 2
    assert survivors() == []
