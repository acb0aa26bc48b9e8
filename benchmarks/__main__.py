"""`python -m benchmarks [GROUP]...` prints a Markdown table. It fails if something could not be measured."""

import argparse
import contextlib
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

if sys.platform == "win32":
    sys.exit("The benchmarks need Linux or macOS.")

from benchmarks.bench import PEERS, ROOT, Bench, BenchError
from benchmarks.growth import growth
from benchmarks.rows import GROUPS as TIMED_GROUPS
from benchmarks.rows import Row
from benchmarks.screen import GROUPS as SCREEN_GROUPS

GROUPS = {**TIMED_GROUPS, **SCREEN_GROUPS, "growth": growth}

_HEADINGS = ("Work", "Workbench", "Bare client", "Beside", "Ratio", "Target", "Met")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time the workbench beside a bare client, mcp-rig and Posting.",
        epilog="groups:\n" + "\n".join(f"  {name:10}{group.__doc__}" for name, group in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="what to measure (default: everything)")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="take the median of N (default: 3)")
    parser.add_argument("--peers", type=Path, default=ROOT / ".peers", metavar="DIR", help="where they are installed")
    arguments = parser.parse_args()
    for name in set(arguments.groups) - GROUPS.keys():
        parser.error(f"there is no group '{name}'; choose from {', '.join(GROUPS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def _hardware() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = model[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{processor}, {cores} cores, {memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> int:
    arguments = _arguments()
    busy = os.getloadavg()[0]
    rows: list[Row] = []
    unmeasured = []
    with tempfile.TemporaryDirectory(prefix="workbench-bench-", ignore_cleanup_errors=True) as folder:
        bench = Bench(Path(folder), arguments.peers.resolve(), arguments.rounds)
        for name in dict.fromkeys(arguments.groups or GROUPS):
            print(f"{name}: {GROUPS[name].__doc__}", file=sys.stderr)
            try:
                for row in GROUPS[name](bench):
                    rows.append(row)
            except BenchError as error:
                print(f"error: {error}", file=sys.stderr)
                unmeasured.append(name)
    print(_line(*_HEADINGS), "|---|--:|--:|---|--:|---|---|", sep="\n")
    for row in rows:
        met = "yes" if row.met else "**no**"
        print(_line(row.work, row.ours, row.bare, row.beside, row.ratio, row.target, met))
    peers = ", ".join(f"{name} {version}" for name, version in PEERS.items())
    method = f"Medians of {arguments.rounds} rounds" if arguments.rounds > 1 else "One round"
    print(f"\n{method}; {peers}. {_hardware()}; load average {busy:.1f} at the start.")
    if unmeasured:
        print(f"Not measured: {', '.join(unmeasured)}.")
    return 1 if unmeasured else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
