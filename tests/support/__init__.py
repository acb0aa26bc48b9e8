"""What the tests share: real servers, the real command, and the engine run in this process."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import threading
import time
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import psutil
import pytest

from mcp_workbench.collection.loader import load
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.yamlio.editor import data_of

ROOT = Path(__file__).parents[2]
SERVERS = ROOT / "tests" / "servers"
WORKBENCH = shutil.which("workbench", path=sysconfig.get_path("scripts"))
APP_SETTINGS = {"win32": "AppData/Roaming", "darwin": "Library/Application Support"}.get(sys.platform, ".config")
_COMMAND_SECONDS = 400 if sys.platform == "win32" else 100  # Under Wine, the demo alone takes seconds to start.

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a shell, signals, links, pipes or a pseudo-terminal")


def scripted_argv(*flags):
    return [sys.executable, "-S", str(SERVERS / "scripted.py"), *map(str, flags)]


def scripted_line(*flags):
    return shlex.join(scripted_argv(*flags))


def stdio(argv, **keys):
    return {"command": argv[0], "args": argv[1:], **keys}


def scripted(*flags, **keys):
    return stdio(scripted_argv(*flags), **keys)


def node_server(name, *arguments):
    script = SERVERS / "node" / "node_modules" / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    if not (shutil.which("node") and script.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"server-{name} needs Node and 'make test'")
    return ["node", str(script), *map(str, arguments)]


def contracts():
    folder = os.environ.get("WORKBENCH_CONTRACTS")
    if not folder:
        pytest.skip("WORKBENCH_CONTRACTS does not name a folder of 'inspect -o json' files")
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(Path(folder).glob("*.json"))}


@contextlib.contextmanager
def serving(argv):
    """Start a server that names its URL on stderr."""
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://127\S+", line)))
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield url
        finally:
            process.kill()


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def collection(text, server=None, name="test.yaml"):
    """The server goes last, so that the text keeps its line numbers."""
    tail = "" if server is False else f"\nserver: {json.dumps(server or scripted())}\n"
    return write(name, textwrap.dedent(text).rstrip() + tail)


def run_options(**flags):
    """`RunOptions` from the names of its groups' fields."""
    renamed = {
        "server": "replacement",
        "server_overrides": "overrides",
        "snapshot_all": "every_call",
        "update_snapshots": "update",
        "asks": "kinds",
        "coverage": "measure",
        "min_coverage": "minimum",
    }
    flags = {renamed.get(name, name): value for name, value in flags.items()}
    options = RunOptions(**{name: flags.pop(name) for name in ("selection", "variant") if name in flags})
    for group in fields(options):
        if is_dataclass(held := getattr(options, group.name)):
            own = {item.name: flags.pop(item.name) for item in fields(held) if item.name in flags}
            options = replace(options, **{group.name: replace(held, **own)})
    assert not flags
    return options


def warned(step):
    return [warning.message for warning in step.warnings]


def run_file(path, listener=lambda event: None, **options):
    return asyncio.run(Run(load(Path(path)).valid(), run_options(**options), listener).execute())


def run(text, server=None, **options):
    return run_file(collection(text, server), **options)


def step(text, server=None, **options):
    """Run one step, written as a flow mapping."""
    result = run(f"steps:\n  - {text}", server, **options)
    assert not result.errors, result.errors
    return result.steps[0]


def statuses(result):
    assert not result.errors, result.errors
    return [step.status.value for step in result.steps]


def assert_passed(result):
    assert not result.errors, result.errors
    assert result.steps
    assert [(step.name, step.message) for step in result.steps if step.status != "passed"] == []


def problems(text, server="demo", **options):
    return static_problems(load(collection(text, server)), run_options(**options), Masker())


def workbench(*arguments, input="", **keywords):
    result = subprocess.run(
        [WORKBENCH, *map(str, arguments)],
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=_COMMAND_SECONDS,
        **keywords,
    )
    result.all = result.stdout + result.stderr
    assert "Traceback" not in result.all or "--debug" in arguments, result.all
    assert "error: unexpected" not in result.stderr, result.all
    return result


def logged(path="log.jsonl"):
    path = Path(path)
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n")[:-1]] if path.exists() else []


def calls(path="log.jsonl"):
    return [entry["params"] for entry in logged(path) if entry.get("method") == "tools/call"]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(path="log.jsonl"):
    pids = [entry["pid"] for entry in logged(path) if "pid" in entry]
    assert pids
    return [pid for pid in pids if is_alive(pid)]


def wait_until(condition):
    """The suite's timeout ends a wait that never would."""
    while not condition():
        time.sleep(0.02)


def action_step(index, inputs, env=os.environ, **outputs):
    """Run one step of the GitHub Action as its runner would."""
    action = data_of((ROOT / "action.yml").read_text())
    values = {name: entry["default"] for name, entry in action["inputs"].items()} | inputs | outputs
    step = action["runs"]["steps"][index]
    variables = {name: values[re.fullmatch(r"\$\{\{ .*\.([\w-]+) \}\}", text)[1]] for name, text in step["env"].items()}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, capture_output=True, text=True, env={**env, **variables})
