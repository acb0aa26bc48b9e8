"""What is measured. Each group times its programs in turn, and gives rows of the table."""

import json
import math
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench, BenchError, Command

_LOAD_CALLS = 20_000
_MOST_MEGABYTES = 141
_FILES = 20
_THREE_STEPS = """steps:
  - {tool: add_note, args: {title: Groceries}, capture: {note: $.id}}
  - {tool: get_note, args: {id: "{{note}}"}, expect: {path: $.title, equals: Groceries}}
  - {tool: delete_note, args: {id: "{{note}}"}}
"""


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    ratio: str
    target: str
    met: bool
    bare: str = ""


def format_time(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_size(megabytes: float) -> str:
    return f"{megabytes:.0f} MB" if megabytes >= 20 else f"{megabytes:.1f} MB"


def compared(
    work: str,
    ours: float,
    other: str,
    theirs: float,
    most: float,
    bare: float = 0,
    unit: Callable[[float], str] = format_time,
) -> Row:
    ratio = ours / theirs
    floor = unit(bare) if bare else ""
    return Row(work, unit(ours), f"{other}: {unit(theirs)}", f"{ratio:.2f}", f"≤ {most:g}", ratio <= most, floor)


def _clients(bench: Bench) -> list[Callable[[Sequence[str], int], Command]]:
    return [bench.bare, bench.rig, bench.run]


def _one_call(bench: Bench, where: str, server: Sequence[str], most: float) -> Row:
    bare, rig, ours = bench.medians(*(client(server, 1) for client in _clients(bench)))
    return compared(f"One checked call, {where}", ours.seconds, "mcp-rig", rig.seconds, most, bare.seconds)


def start(bench: Bench) -> Iterator[Row]:
    """One checked call, on three servers."""
    yield _one_call(bench, "trivial server", bench.trivial_server(), 0.2)
    yield _one_call(bench, "server-everything", bench.everything_server(), 0.4)
    with bench.trivial_url() as server:
        yield _one_call(bench, "over HTTP", server, 0.9)


def offline(bench: Bench) -> Iterator[Row]:
    """--help and validate."""
    server = bench.everything_server()
    rig, usage, validate = bench.medians(
        bench.rig(server, 1),
        Command([bench.workbench, "--help"], "Print versions"),
        Command([bench.workbench, "validate", bench.echoes(server, 20)], "no problems in 1 file"),
    )
    for work, cost in (("`--help`", usage), ("`validate` of 20 steps", validate)):
        yield compared(work, cost.seconds, "mcp-rig's one call", rig.seconds, 0.15)


def files(bench: Bench) -> Iterator[Row]:
    """Twenty files of three steps on the demo, beside the same with no server started early or shared."""

    def suite(name: str, head: str) -> Command:
        paths = [bench.write(f"{name}/{number}.yaml", head + _THREE_STEPS) for number in range(_FILES)]
        return Command([bench.workbench, "run", "--headless", str(Path(paths[0]).parent)], rf"\b{_FILES * 3} passed")

    demo = {"command": sys.executable, "args": ["-P", "-m", "mcp_workbench", "demo"], "start_early": False}
    in_turn, default, shared = bench.medians(
        suite("in-turn", f"server: {json.dumps(demo)}\n"),
        suite("default", "server: demo\n"),
        suite("shared", "server: demo\nisolation: suite\n"),
    )
    for how, cost, most in (("", default, 0.6), (", `isolation: suite`", shared, 0.15)):
        yield compared(f"{_FILES} files on the demo{how}", cost.seconds, "`start_early: false`", in_turn.seconds, most)


def many(bench: Bench) -> Iterator[Row]:
    """10,000 checked calls on the trivial server, and their memory."""
    server = bench.trivial_server()
    bare, rig, ours = bench.medians(*(client(server, 10_000) for client in _clients(bench)))
    yield compared("10,000 checked calls", ours.seconds, "mcp-rig", rig.seconds, 0.25, bare.seconds)
    size, beside = format_size(ours.megabytes), f"mcp-rig: {format_size(rig.megabytes)}"
    yield Row("The same, peak memory", size, beside, "", f"≤ {_MOST_MEGABYTES} MB", ours.megabytes <= _MOST_MEGABYTES)


def scaling(bench: Bench) -> Iterator[Row]:
    """Ten times the steps, rows and tools."""
    workbench, server = bench.workbench, bench.trivial_server()
    step = '  - {tool: echo, args: {message: "{{word}}"}, expect: {contains: "{{word}}"}}\n'

    def rows(count: int) -> Command:
        data = bench.write(f"rows-{count}.csv", "word\n" + "".join(f"w{number}\n" for number in range(count)))
        argv = [workbench, "run", "--headless", bench.collection("rows", server, step), "--data", data]
        return Command(argv, rf"\b{count} passed")

    def tools(count: int) -> Command:
        return Command([workbench, "inspect", "--", *bench.trivial_server("--tools", count)], f"tool_{count - 1}")

    sized: list[tuple[str, Callable[[int], Command], int]] = [
        ("steps", lambda count: bench.run(server, count), 1000),
        ("rows", rows, 10),
        ("tools inspected", tools, 500),
    ]
    for name, command, count in sized:
        few, more = bench.medians(command(count), command(count * 10))
        yield compared(f"{count * 10:,} {name}", more.seconds, f"{count:,}", few.seconds, 12)


def _load(bench: Bench, file: str, *flags: object) -> Command:
    argv = [bench.workbench, "load", file, "-q", "-o", "json", "--threshold", "failures==0", *map(str, flags)]
    return Command(argv, '"status": "passed"')


def _rate(bench: Bench, where: str, server: Sequence[str], calls: int, least: float) -> Row:
    ours = _load(bench, bench.echoes(server, 1), "--vus", 4, "--iterations", calls)
    bares, loads = bench.in_turn(lambda: bench.time(bench.bare(server, calls)), lambda: bench.time(ours))
    rate = statistics.median(json.loads(cost.output)["calls_per_s"] for cost in loads)
    bare = calls / statistics.median(cost.seconds for cost in bares)
    work, ratio = f"`load`, one process, {where}", rate / bare
    return Row(work, f"{rate:,.0f}/s", "bare client", f"{ratio:.2f}", f"≥ {least}", ratio >= least, f"{bare:,.0f}/s")


def load(bench: Bench) -> Iterator[Row]:
    """What one load process sustains with four users, and whether its memory is flat."""
    yield _rate(bench, "stdio", bench.trivial_server(), _LOAD_CALLS, 0.33)
    with bench.trivial_url() as server:
        yield _rate(bench, "HTTP", server, _LOAD_CALLS // 2, 0.25)
    file, counts = bench.echoes(bench.trivial_server(), 1), (_LOAD_CALLS // 10, _LOAD_CALLS)
    less, more = bench.medians(*(_load(bench, file, "--vus", 4, "--iterations", count) for count in counts))
    work = f"`load` of {_LOAD_CALLS:,} calls, peak memory"
    yield compared(work, more.megabytes, "a tenth", less.megabytes, 1.1, unit=format_size)


def accuracy(bench: Bench) -> Iterator[Row]:
    """Percentiles and the count, against what a server with delays of 40 to 139 ms says of itself."""
    log = bench.folder / "accounts"
    delays = bench.write("delays.csv", "ms\n" + "".join(f"{40 + number * 37 % 100}\n" for number in range(100)))
    step = '  - {tool: wait, args: {ms: "{{ms}}"}, expect: {contains: Echo}}\n'
    file = bench.collection("delays", bench.trivial_server("--log", log), step)
    command = _load(bench, file, "--vus", 4, "--processes", 2, "--duration", "3s", "--data", delays)

    def trial() -> dict[str, tuple[float, float]]:
        shutil.rmtree(log, ignore_errors=True)
        log.mkdir()
        report = json.loads(bench.time(command).output)
        accounts = [json.loads(path.read_text()) for path in log.iterdir()]
        waits = sorted(wait for account in accounts for wait in account["waits_ms"])
        if not waits:
            raise BenchError("the servers left no account of their calls")
        return {
            "calls": (report["calls"], sum(account["calls"] for account in accounts)),
            **{
                f"p{percent}": (report["latency_ms"][f"p{percent}"], waits[math.ceil(len(waits) * percent / 100) - 1])
                for percent in (50, 90, 95, 99)
            },
        }

    (rounds,) = bench.in_turn(trial)
    for name in rounds[0]:
        ours, theirs = max((figures[name] for figures in rounds), key=lambda pair: abs(pair[0] / pair[1] - 1))
        shown = [f"{value:,}" if name == "calls" else f"{value:.1f} ms" for value in (ours, theirs)]
        target, met = ("equal", ours == theirs) if name == "calls" else ("0.95 to 1.05", abs(ours / theirs - 1) <= 0.05)
        yield Row(
            f"`load` {name}, worst round", shown[0], f"the server: {shown[1]}", f"{ours / theirs:.3f}", target, met
        )


GROUPS = {group.__name__: group for group in (start, offline, many, files, scaling, load, accuracy)}
