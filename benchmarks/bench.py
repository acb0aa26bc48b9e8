"""The place where things are timed: the programs, their files, and a stopwatch that insists on success."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

Sample = TypeVar("Sample")

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PEERS = {"mcp-rig": "0.4.1", "posting": "2.11.1"}
PATIENCE = 180.0

_EVERYTHING = ROOT / "tests/servers/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"


class BenchError(Exception):
    """Something could not be timed, or did not do its work."""


class Command(NamedTuple):
    argv: Sequence[str]
    proof: str
    """A pattern that its output matches only if all the work was done."""
    removed_first: Path | None = None


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    processor_seconds: float
    """With those of its children."""
    output: str = ""


class Bench:
    def __init__(self, folder: Path, peers: Path, rounds: int) -> None:
        self.folder, self.rounds, self._peers = folder, rounds, peers
        self._programs: dict[str, str] = {}
        for name in ("home", "empty"):
            (folder / name).mkdir()
        self.environ = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(folder / "home"),
            "WORKBENCH_HOME": str(folder / "home" / "workbench"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SERVICE_API_TOKEN": "a-secret-so-that-masking-has-work",
        }

    @cached_property
    def workbench(self) -> str:
        program = shutil.which("workbench", path=Path(sys.executable).parent)
        if program is None:
            raise BenchError(f"the workbench is not installed for {sys.executable}; use 'make bench'")
        _compile(sys.executable, ROOT / "mcp_workbench", sysconfig.get_path("purelib"))
        self.time(Command([program, "call", "demo", "list_notes"], "total"))  # Fills the system's file cache.
        return program

    def peer(self, name: str) -> str:
        """Installed on first use, in an environment of its own."""
        if name not in self._programs:
            home = self._peers / f"{name}-{PEERS[name]}"
            python, ready = home / "bin" / "python", home / ".installed"
            if not ready.exists():
                print(f"installing {name} {PEERS[name]} in {home}", file=sys.stderr)
                _prepare(sys.executable, "-m", "venv", "--clear", home)
                _prepare(python, "-m", "pip", "install", "--quiet", f"{name}=={PEERS[name]}")
                _compile(python, home / "lib")
                ready.touch()
            self.time(Command([str(home / "bin" / name), "--help"], "(?i)usage"))
            self._programs[name] = str(home / "bin" / name)
        return self._programs[name]

    def everything_server(self) -> list[str]:
        if not ((node := shutil.which("node")) and _EVERYTHING.exists()):
            raise BenchError("server-everything needs Node, and 'make node-servers'")
        return [node, str(_EVERYTHING), "stdio"]

    def trivial_server(self, *flags: object) -> list[str]:
        return [sys.executable, "-S", str(HERE / "trivial_server.py"), *map(str, flags)]

    @contextlib.contextmanager
    def trivial_url(self) -> Iterator[list[str]]:
        """It stands wherever a server's command line does."""
        with subprocess.Popen(self.trivial_server("--http"), stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            try:
                yield [server.stdout.readline().strip()]
            finally:
                server.kill()

    def write(self, name: str, text: str) -> str:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    def collection(self, name: str, server: Sequence[str], steps: str) -> str:
        return self.write(f"{name}/collection.yaml", f"{_server_line(server)}steps:\n{steps}")

    def echoes(self, server: Sequence[str], calls: int) -> str:
        """A collection of so many different calls, each with a check."""
        steps = _echo_cases("tool", calls)
        return self.collection(f"{Path(server[0]).name}-{calls}", server, steps)

    def run(self, server: Sequence[str], calls: int) -> Command:
        return Command([self.workbench, "run", "--headless", self.echoes(server, calls)], rf"\b{calls:,} passed")

    def rig(self, server: Sequence[str], calls: int) -> Command:
        text = f"{_server_line(server)}tests:\n{_echo_cases('call', calls)}"
        file = self.write(f"rig/{Path(server[0]).name}-{calls}.yaml", text)
        return Command([self.peer("mcp-rig"), "run", file], rf"\b{calls} passed, 0 failed")

    def bare(self, server: Sequence[str], calls: int) -> Command:
        return Command([sys.executable, str(HERE / "bare_client.py"), str(calls), *server], rf"\b{calls} passed")

    def in_turn(self, *trials: Callable[[], Sample]) -> list[list[Sample]]:
        """The samples of each. They alternate, so that a slow minute of the machine's falls on all alike."""
        rounds = [[trial() for trial in trials] for _ in range(self.rounds)]
        return [list(samples) for samples in zip(*rounds, strict=True)]

    def medians(self, *commands: Command) -> list[Cost]:
        return [
            Cost(*(statistics.median(cost[field] for cost in costs) for field in (0, 1, 2)), costs[-1].output)
            for costs in self.in_turn(*(lambda command=command: self.time(command) for command in commands))
        ]

    def time(self, command: Command) -> Cost:
        """From before the process starts until it has ended. Memory is the peak of it or of one of its children."""
        if command.removed_first:
            command.removed_first.unlink(missing_ok=True)
        stdout, stderr = self.folder / "stdout", self.folder / "stderr"
        with stdout.open("wb") as results, stderr.open("wb") as diagnostics:
            started = time.perf_counter()
            process = subprocess.Popen(
                command.argv,
                stdin=subprocess.DEVNULL,
                stdout=results,
                stderr=diagnostics,
                cwd=self.folder / "empty",
                env=self.environ,
            )
            watchdog = threading.Timer(PATIENCE, os.kill, (process.pid, signal.SIGKILL))
            watchdog.start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
            finally:
                watchdog.cancel()
            seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output = stdout.read_text()
        if process.returncode or not re.search(command.proof, output):
            what = f"exited with {process.returncode}" if process.returncode else f"did not print /{command.proof}/"
            what = f"was stopped after {PATIENCE:g} s" if seconds >= PATIENCE else what
            raise BenchError(f"{shlex.join(command.argv)} {what}:\n{output[-600:]}{stderr.read_text()[-600:]}")
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Cost(seconds, megabytes, usage.ru_utime + usage.ru_stime, output)


def _server_line(server: Sequence[str]) -> str:
    keys = {"url": server[0]} if server[0].startswith("http://") else {"command": server[0], "args": list(server[1:])}
    return f"server: {json.dumps(keys)}\n"


def _echo_cases(key: str, calls: int) -> str:
    """The two formats differ in one key."""
    case = "  - name: echo {0}\n    {1}: echo\n    args: {{message: hello {0}}}\n    expect: {{contains: hello {0}}}\n"
    return "".join(case.format(number, key) for number in range(1, calls + 1))


def _prepare(*argv: object) -> None:
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{shlex.join(map(str, argv))} failed:\n{done.stderr[-1000:]}")


def _compile(python: object, *folders: object) -> None:
    """Its status is ignored: some packages ship files that are not meant to compile."""
    subprocess.run(list(map(str, (python, "-m", "compileall", "-qq", *folders))), check=False)
