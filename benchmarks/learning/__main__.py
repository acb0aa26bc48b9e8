"""`python -m benchmarks.learning [SERVER]...` prints a Markdown table. It installs the servers with `uv` and `npm`."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.learning.servers import GROUPS, Server, install
from mcp_workbench.yamlio.editor import data_of

_RELAY = Path(__file__).with_name("relay.py")
_FAULTS = ("all", "one", "swallow")
_TESTS_EACH = 4
_READS = re.compile(r"(?:^|_)(?:get|list|read|search|find|describe|show|open|extract|validate)(?:_|$)")
_HEADINGS = (
    "Server", "Tools that succeed", "Green reruns", "Every value changed", "One value changed", "Write swallowed",
    "Tests", "Seconds", "Load",
)  # fmt: skip


class Share(NamedTuple):
    hit: list[str]
    of: list[str]

    def __str__(self) -> str:
        return f"{len(self.hit)} of {len(self.of)}"


class Trial:
    """One server, in a folder that is also its home."""

    def __init__(self, server: Server, programs: Path, folder: Path) -> None:
        self.server, self.programs, self.folder, self.data = server, programs, folder, folder / "data"
        self.log = folder / "relay.jsonl"

    def reset(self) -> None:
        for path in (self.data, self.folder / "home"):
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
        if self.server.is_repository:
            (self.data / "README.md").write_text("A small repository.\n")
            for line in (
                "init -b main",
                "config user.name T",
                "config user.email t@example.com",
                "add .",
                "commit -m First",
            ):
                subprocess.run(["git", *line.split()], cwd=self.data, check=True, capture_output=True)

    def workbench(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        self.log.unlink(missing_ok=True)
        env = {**os.environ, "HOME": str(self.folder / "home"), "RELAY_LOG": str(self.log)}
        env["PATH"] = f"{self.programs}{os.pathsep}{env['PATH']}"
        command = [sys.executable, "-m", "mcp_workbench", *arguments]
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, check=False)

    def logged(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def learn(self, flags: list[str]) -> list[dict[str, Any]]:
        """Returns the server's tools."""
        self.reset()
        words = [word.replace("DATA", str(self.data)) for word in self.server.command.split()]
        env = [f"--server-env={pair.replace('DATA', str(self.data))}" for pair in self.server.env]
        target = ["--", sys.executable, "-S", str(_RELAY), *words]
        done = self.workbench("learn", "--allow-writes", "--force", "--out", "suite.yaml", *flags, *env, *target)
        (self.folder / "learn.txt").write_text(done.stdout + done.stderr)
        if self.log.exists():
            shutil.copy(self.log, self.folder / "learn.jsonl")
        if done.returncode:
            sys.exit(f"learn failed on {self.server.packages}:\n{done.stdout}{done.stderr}")
        lists = (entry["result"]["tools"] for entry in self.logged() if entry["tool"] is None)
        return list({tool["name"]: tool for tools in lists for tool in tools}.values())

    def is_green(self, *flags: str) -> bool:
        done = self.workbench("run", "--headless", "suite.yaml", *flags)
        if done.returncode:
            print(done.stdout, file=sys.stderr)
        return done.returncode == 0

    def noticed(self, answers: dict[str, Any], writers: list[str]) -> dict[str, set[str]]:
        """By fault, the tools for which the suite turns red. To spare starts, all is done in one run."""
        suite = data_of((self.folder / "suite.yaml").read_text())
        faults = [(how, tool) for how in _FAULTS for tool in (writers if how == "swallow" else answers)]
        tests = [test for how, tool in faults for test in _under_fault(suite["tests"], how, tool, answers[tool])]
        # A test that is red without a fault, on all that the others left behind, proves nothing.
        tests += [_after_break(test, {"tool": "-", "how": "none"}, test["steps"]) for test in suite["tests"]]
        (self.folder / "broken.yaml").write_text(json.dumps({**suite, "tests": tests}, ensure_ascii=False))
        self.reset()
        report = json.loads(self.workbench("run", "--headless", "broken.yaml", "-o", "json").stdout)
        if len(report["runs"][0]["tests"]) != len(tests):
            sys.exit(f"the suite did not run under faults on {self.server.packages}: {report['runs'][0]['message']}")
        red = [test["name"].split(" ", 2) for test in report["runs"][0]["tests"] if test["status"] != "passed"]
        unsound = {name for how, _, name in red if how == "none"}
        for name in unsound:
            print(f"red without a fault, and not counted: {name}", file=sys.stderr)
        return {fault: {tool for how, tool, name in red if how == fault and name not in unsound} for fault in _FAULTS}


def _under_fault(tests: list[dict[str, Any]], how: str, tool: str, answer: Any) -> Iterator[dict[str, Any]]:
    """The first few tests that call the tool. Others might notice too, so the count is a lower bound."""
    calling = [test for test in tests if any(step.get("tool") == tool for step in test["steps"])]
    calling.sort(key=lambda test: not any(step.get("tool") == tool and "expect" in step for step in test["steps"]))
    for test in calling[:_TESTS_EACH]:
        steps, params = test["steps"], {"tool": tool, "how": how}
        if how == "swallow":
            # The answer is from another run, with other names in it. Only a later step may notice.
            params["answer"] = json.loads(json.dumps(answer).replace("{{", "{ {"))
            steps = [{k: v for k, v in step.items() if k != "expect" or step.get("tool") != tool} for step in steps]
        yield _after_break(test, params, steps)


def _after_break(test: dict[str, Any], fault: dict[str, Any], steps: list[dict[str, Any]]) -> dict[str, Any]:
    name = f"{fault['how']} {fault['tool']} {test['name']}"
    return {**test, "name": name, "steps": [{"request": "relay/break", "params": fault}, *steps]}


def _writes(tool: dict[str, Any]) -> bool:
    is_read_only = (tool.get("annotations") or {}).get("readOnlyHint")
    return not (_READS.search(tool["name"]) if is_read_only is None else is_read_only)


def measure(trial: Trial, flags: list[str]) -> tuple[list[Share], int, float]:
    started = time.monotonic()
    tools = trial.learn(flags)
    seconds = time.monotonic() - started
    reruns = {"on what learn left": trial.is_green()}
    trial.reset()
    reruns["on clean data"] = trial.is_green()
    answers = {entry["tool"]: entry["result"] for entry in trial.logged() if entry["tool"] and not entry["failed"]}
    reruns["shuffled"] = trial.is_green("--shuffle", "1")
    writers = [tool["name"] for tool in tools if tool["name"] in answers and _writes(tool)]
    noticed = trial.noticed(answers, writers)
    shares = [
        Share(list(answers), [tool["name"] for tool in tools]),
        Share([name for name, is_green in reruns.items() if is_green], list(reruns)),
        *(Share(sorted(noticed[how]), writers if how == "swallow" else list(answers)) for how in _FAULTS),
    ]
    return shares, len(data_of((trial.folder / "suite.yaml").read_text())["tests"]), seconds


def _line(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _total(group: str, rows: list[list[Share]]) -> None:
    mean = sum(len(row[0].hit) / len(row[0].of) for row in rows) / len(rows)
    sums = [(sum(len(row[at].hit) for row in rows), sum(len(row[at].of) for row in rows)) for at in range(1, 5)]
    _line(
        f"**{group}**", f"mean {mean:.0%}", *(f"{hit} of {of}, {hit / max(of, 1):.0%}" for hit, of in sums), *[""] * 3
    )


def main() -> None:
    servers = {name: server for group in GROUPS.values() for name, server in group.items()}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SERVER", help=f"of {', '.join(servers)} (default: all)")
    parser.add_argument("--max-time", default="2m", help="for each server (default: 2m)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the suites and learn's reports here")
    arguments = parser.parse_args()
    for name in arguments.names or servers:
        if name not in servers:
            parser.error(f"there is no server '{name}'; choose from {', '.join(servers)}")
    for installer in ("uv", "npm"):
        if not shutil.which(installer):
            parser.error(f"{installer} is not on PATH, and it installs the servers")
    _line(*_HEADINGS)
    _line(*["---"] * len(_HEADINGS))
    with tempfile.TemporaryDirectory() as scratch:
        for group, members in GROUPS.items():
            rows = []
            for name in (name for name in members if name in (arguments.names or servers)):
                folder = Path(arguments.keep or scratch).resolve() / name
                trial = Trial(members[name], install(name, members[name]), folder)
                shares, tests, seconds = measure(trial, ["--max-time", arguments.max_time])
                _line(name, *shares, tests, round(seconds), round(os.getloadavg()[0]))
                for heading, share in zip(_HEADINGS[1:], shares, strict=False):
                    if missed := [each for each in share.of if each not in share.hit]:
                        print(f"{name}, {heading.lower()}, missed: {', '.join(missed)}", file=sys.stderr)
                rows.append(shares)
            if rows:
                _total(group, rows)


if __name__ == "__main__":
    main()
