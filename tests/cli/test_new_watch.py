"""`workbench new`, `run --watch`, and the interface on a real terminal."""

import contextlib
import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import SERVERS, WORKBENCH, collection, scripted, scripted_line, survivors, workbench, write

from mcp_workbench.yamlio.editor import data_of

pytestmark = pytest.mark.slow

SHELLS_SCREEN = "\x1b[?1049l"
READY_FOR_KEYS = "\x1b[?2004h"
"""Textual asks for bracketed paste once it reads the terminal."""


def test_new_writes_a_valid_step_for_each_tool_and_tags_those_that_write():
    assert workbench("new", "sub/notes.yaml", "--server", "demo").returncode == 0
    steps = {step["tool"]: step for step in data_of(Path("sub/notes.yaml").read_text())["steps"]}
    assert (len(steps), steps["add_note"]["tags"], "tags" in steps["get_note"]) == (9, ["writes"], False)
    assert workbench("validate", "--live", "--strict", "sub/notes.yaml").returncode == 0
    assert "already exists" in workbench("new", "sub/notes.yaml", "--server", "demo").stderr
    assert "--server TARGET" in workbench("new").stderr


def test_new_keeps_the_flags_and_the_folder_of_a_server_with_templates(http_server, monkeypatch):
    url = http_server("--require-header", "X-Team", "blue")
    monkeypatch.setenv("ENDPOINT", url.partition("://")[2])
    assert workbench("new", "web.yaml", "--server", "http://{{env.ENDPOINT}}", "-H", "X-Team: blue").returncode == 0
    assert workbench("run", "web.yaml", "-k", "echo").returncode == 0

    write("lists.json", '{"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}')
    monkeypatch.setenv("LISTS", "lists.json")
    assert workbench("new", "sub/local.yaml", "--server", scripted_line("--lists", "{{env.LISTS}}")).returncode == 0
    assert workbench("run", "sub/local.yaml").returncode == 0


def test_new_writes_the_header_that_replaced_a_servers_auth(http_server):
    url = http_server("--require-header", "Authorization", "Bearer fresh-token")
    collection("steps: []", {"url": url, "auth": {"type": "bearer", "token": "stale-token"}})
    assert (
        workbench("new", "n.yaml", "--server", "test.yaml", "-H", "Authorization: Bearer fresh-token").returncode == 0
    )
    assert workbench("run", "n.yaml", "-k", "echo", env={**os.environ, "MCP_TOKEN": "fresh-token"}).returncode == 0


def test_new_carries_over_the_variables_that_its_server_uses():
    source = """
        params: [{name: a, default: from-a-parameter}]
        vars: {b: "{{c}}", c: unchosen, pin: 271828, unused: 1}
        environments: {staging: {c: from-staging}}
        secrets: [pin]
        steps: []
    """
    collection(source, scripted(env={"SEEN": "{{a}} {{b}} {{d}}", "P": "{{pin}}"}))
    result = workbench("new", "n.yaml", "--server", "test.yaml", "-E", "staging", "-e", "d=from-a-flag")
    assert "PIN from the environment" in result.stderr
    assert not any(word in Path("n.yaml").read_text() for word in ("271828", "unused"))
    called = workbench("call", "n.yaml", "env", env={**os.environ, "PIN": "271828"})
    seen = json.loads(called.stdout)["env"]
    assert (seen["SEEN"], seen["P"]) == ("from-a-parameter from-staging from-a-flag", "***")


def test_new_leaves_a_short_secret_that_is_part_of_another_value():
    collection("vars: {pin: '42'}\nsecrets: [pin]\nsteps: []", scripted(env={"P": "{{pin}}", "PORT": "4200"}))
    workbench("new", "n.yaml", "--server", "test.yaml")
    written = data_of(Path("n.yaml").read_text())
    assert (written["server"]["env"]["PORT"], written["vars"]) == ("4200", {"pin": "{{env.PIN}}"})


def test_new_proposes_a_command_that_runs_whatever_the_file_was_called():
    proposed = workbench("new", "my smoke", "--server", scripted_line()).stdout.splitlines()[-1]
    assert Path("my smoke.yaml").is_file()
    assert workbench(*shlex.split(proposed.partition("   to run")[0])[1:], "-k", "echo").returncode == 0


def test_new_keeps_a_leading_digit_in_a_steps_id():
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("2d-plot", "3d-plot")]
    workbench("new", "--server", scripted_line("--lists", write("lists.json", json.dumps({"tools": tools}))))
    assert [step["id"] for step in data_of(Path("tests.mcp.yaml").read_text())["steps"]] == ["_2d_plot", "_3d_plot"]


class Session:
    """The command on a terminal of its own."""

    def __init__(self, *arguments, program=WORKBENCH):
        environ = {name: value for name, value in os.environ.items() if name != "CI"} | {
            "TERM": "xterm",
            "COLUMNS": "100",
            "LINES": "30",
        }
        self.terminal, theirs = pty.openpty()
        self.process = subprocess.Popen(
            [program, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=environ, start_new_session=True
        )
        os.close(theirs)

    def after(self, words, keys=""):
        seen = b""
        while words.encode() not in seen:
            seen += os.read(self.terminal, 65536)
        os.write(self.terminal, keys.encode())

    def rest(self):
        seen = b""
        with contextlib.suppress(OSError):  # How Linux says that the other side has closed.
            while data := os.read(self.terminal, 65536):
                seen += data
        return seen

    def exit_code(self):
        self.rest()
        return self.process.wait()


def test_the_wizard_tests_the_connection_and_writes_no_secret(http_server):
    url = http_server("--require-header", "Authorization", "Bearer s3cret-token")
    session = Session("new")
    session.after("Name", "My server\n")
    session.after("File", "\n")
    for token, verdict in (("wrong", ("try again?", "\n")), ("s3cret-token", ("Tools to start from", "1, typed\n"))):
        for prompt, answer in (("Transport", "http"), ("URL", url), ("Auth", "bearer"), ("Token", token)):
            session.after(prompt, f"{answer}\n")
        session.after(*verdict)
    assert session.exit_code() == 0
    assert "s3cret" not in Path("my-server.mcp.yaml").read_text()
    result = workbench("run", "my-server.mcp.yaml", env={**os.environ, "MCP_TOKEN": "s3cret-token"})
    assert "2 passed" in result.stdout


@pytest.mark.parametrize(("check", "verdict", "code"), [("{}", "PASSED", 0), ("x", "FAILED", 1)])
def test_run_on_a_terminal_opens_the_view_and_exits_with_the_runs_code(check, verdict, code):
    collection(f"steps: [{{tool: echo, expect: {{equals: {check}}}}}]")
    session = Session("run", "test.yaml", "-R", "out")
    session.after(verdict, "\x11")
    assert (session.exit_code(), Path("out/junit.xml").exists()) == (code, True)


def test_a_target_connects_at_once_and_a_signal_leaves_nothing_behind():
    server = scripted("--log", "log.jsonl")
    session = Session("--", server["command"], *server["args"])
    session.after("typed")
    session.process.terminate()
    session.exit_code()
    assert survivors() == []


@pytest.mark.parametrize("signals", [(signal.SIGHUP, signal.SIGCONT), ()], ids=["with a signal", "without"])
def test_closing_the_terminal_ends_the_interface_and_its_server(signals):
    session = Session(scripted_line("--log", "log.jsonl"))
    session.after("echo")
    os.close(session.terminal)
    for number in signals:
        session.process.send_signal(number)
    session.process.wait()
    assert survivors() == []


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_the_interface_takes_keys_and_quits_after_it_was_stopped_and_continued(number):
    session = Session()
    session.after("Servers")
    session.process.send_signal(number)
    if number == signal.SIGTSTP:
        session.after(SHELLS_SCREEN)
    os.waitpid(session.process.pid, os.WUNTRACED)
    session.process.send_signal(signal.SIGCONT)
    session.after(READY_FOR_KEYS, "\x11")
    assert session.exit_code() == 0


def test_a_crash_shows_no_local_variables_and_rescues_unsaved_edits():
    collection("steps: [{tool: echo}, {sleep: 1s}]")
    script = """
        from mcp_workbench.cli.main import main
        from mcp_workbench.tui.app import WorkbenchApp

        def crash(self):
            local = "XYZ" + "ZY"
            raise RuntimeError(f"broken by {len(local)}")

        WorkbenchApp.action_help = crash
        main()
    """
    session = Session(write("crashing.py", script), "test.yaml", program=sys.executable)
    session.after("sleep 1s", "jx\x1bOP")
    shown = session.rest()
    assert (b"unexpected RuntimeError: broken by 5" in shown, b"XYZZY" in shown) == (True, False)
    (rescued,) = Path("../stored/data/unsaved").iterdir()
    assert data_of(rescued.read_text())["steps"] == [{"sleep": "1s"}]


def test_a_signal_rescues_the_edits_of_two_files_of_one_name():
    for folder, seconds in (("a", 1), ("b", 2)):
        collection(f"steps: [{{tool: echo}}, {{sleep: {seconds}s}}]", name=f"{folder}/test.yaml")
    session = Session()
    session.after("Servers", "\x1bOR")
    session.after("Collections", "ljljx" + "jjljljx" + "\x1bOP")
    session.after("Keys")
    session.process.terminate()
    session.exit_code()
    rescued = [data_of(path.read_text())["steps"] for path in sorted(Path("../stored/data/unsaved").iterdir())]
    assert rescued == [[{"sleep": "1s"}], [{"sleep": "2s"}]]


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_question_on_the_terminal_follows_references(wrapped):
    form = {"type": "object", "properties": {"size": {"$ref": "#/$defs/Size"}}, "required": ["size"]}
    schema = {**({"allOf": [form]} if wrapped else form), "$defs": {"Size": {"type": "integer", "enum": [1, 2]}}}
    question = {"method": "elicitation/create", "params": {"message": "How large?", "requestedSchema": schema}}
    session = Session("call", scripted_line(), "ask", f"questions:={json.dumps([question])}")
    session.after("Answer it?", "y\n")
    session.after("size (", "3\n")
    session.after("must be one of", "2\n")
    assert b'"size": 2' in session.rest()
    assert session.exit_code() == 0


def test_the_interface_needs_a_terminal():
    result = workbench()
    assert (result.returncode, "needs a terminal" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "changed", "old", "new"),
    [
        ([], "test.yaml", "equals: wanted", "equals: done"),
        ([], "server.py", 'text("done")', 'text("wanted")'),
        (["--watch-path", "."], "server.txt", 'text("done")', 'text("wanted")'),
    ],
)
def test_headless_watch_runs_again_after_a_change(flags, changed, old, new):
    script = write("server.txt" if flags else "server.py", Path(scripted()["args"][1]).read_text())
    collection(
        "steps: [{tool: wait, args: {seconds: 0}, expect: {equals: wanted}}]",
        {"command": sys.executable, "args": [script.name], "env": {"PYTHONPATH": str(SERVERS)}},
    )
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", WORKBENCH, "run", "--watch", "test.yaml", *flags]
    verdicts = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for line in process.stdout:
                verdicts += line.split()[:1] if line.startswith(("PASSED", "FAILED")) else []
                if line.startswith("Watching") and len(verdicts) > 1:
                    break
                if line.startswith("Watching"):
                    Path(changed).write_text(Path(changed).read_text().replace(old, new))
        finally:
            process.send_signal(signal.SIGINT)
    assert (verdicts, process.returncode) == (["FAILED", "PASSED"], 130)


def test_a_watch_that_cannot_start_says_so():
    code = """
        import asyncio, pathlib, resource, watchfiles
        from mcp_workbench.engine.watch import Watched

        async def first_change():
            async for _ in watchfiles.awatch(".", rust_timeout=1, yield_on_timeout=True):  # Loads all that it needs.
                break
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
            await anext(Watched(named={pathlib.Path.cwd()}).changes())

        asyncio.run(first_change())
    """
    done = subprocess.run([sys.executable, write("starved.py", code)], capture_output=True, text=True, timeout=60)
    assert "WorkbenchError: changes cannot be watched" in done.stderr
