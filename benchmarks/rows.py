"""What is measured. Each group times its programs in turn, and gives rows of the table."""

import json
import math
import shutil
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchmarks.bench import Bench, BenchError, Command
from benchmarks.terminal import CTRL_L, CTRL_R, DOWN, ENTER, RIGHT, Terminal, opened

_PRESSES = 15
_LOAD_CALLS = 20_000
_STEPS_ON_SCREEN = 10_000


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    ratio: str
    target: str
    met: bool
    bare: str = ""


def _time(seconds: float) -> str:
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
    unit: Callable[[float], str] = _time,
) -> Row:
    ratio = ours / theirs
    floor = unit(bare) if bare else ""
    return Row(work, unit(ours), f"{other}: {unit(theirs)}", f"{ratio:.2f}", f"≤ {most:g}", ratio <= most, floor)


def _clients(bench: Bench) -> list[Callable[[Sequence[str], int], Command]]:
    return [bench.bare, bench.rig, bench.run]


def start(bench: Bench) -> Iterator[Row]:
    """One call, --help and validate."""
    server, workbench = bench.everything_server(), bench.workbench
    bare, rig, call, run, usage, validate = bench.medians(
        bench.bare(server, 1),
        bench.rig(server, 1),
        Command([workbench, "call", "echo", "message=hello", "--", *server], "Echo: hello"),
        bench.run(server, 1),
        Command([workbench, "--help"], "Print versions"),
        Command([workbench, "validate", bench.echoes(server, 20)], "no problems in 1 file"),
    )
    for name, cost in (("call", call), ("run", run)):
        yield compared(f"One call by `{name}`", cost.seconds, "mcp-rig", rig.seconds, 0.5, bare.seconds)
    for work, cost in (("`--help`", usage), ("`validate` of 20 steps", validate)):
        yield compared(work, cost.seconds, "mcp-rig's one call", rig.seconds, 0.15)


def calls(bench: Bench) -> Iterator[Row]:
    """1,000 checked calls on server-everything."""
    server = bench.everything_server()
    bare, rig, ours = bench.medians(*(client(server, 1000) for client in _clients(bench)))
    yield compared("1,000 checked calls", ours.seconds, "mcp-rig", rig.seconds, 0.5, bare.seconds)


def many(bench: Bench) -> Iterator[Row]:
    """10,000 checked calls on the trivial server, and their memory."""
    server = bench.trivial_server()
    bare, rig, ours = bench.medians(*(client(server, 10_000) for client in _clients(bench)))
    yield compared("10,000 checked calls", ours.seconds, "mcp-rig", rig.seconds, 0.4, bare.seconds)
    yield compared("10,000 checked calls, peak memory", ours.megabytes, "mcp-rig", rig.megabytes, 1, unit=format_size)


def frame(bench: Bench) -> Iterator[Row]:
    """The first frame, from the first line to the key bar."""
    empty = bench.folder / "empty"

    def first_frame(argv: Sequence[str], *landmarks: str) -> Callable[[], float]:
        def trial() -> float:
            with opened(argv, empty, bench.environ) as terminal:
                return terminal.wait_for(*landmarks) - terminal.started

        trial()  # Both write their settings when they first start.
        return trial

    ours, posting = bench.in_turn(
        first_frame([bench.workbench], "MCP Workbench", "Servers", "Help"),
        first_frame([bench.peer("posting"), "--collection", str(empty)], "Posting", "Collection", "Response"),
    )
    yield compared("The first frame", statistics.median(ours), "Posting", statistics.median(posting), 0.7)


def keys(bench: Bench) -> Iterator[Row]:
    """Key presses with much on screen. What is drawn last shows that each key was obeyed."""

    def go_down(terminal: Terminal, last: str) -> list[float]:
        times = [terminal.press(DOWN) for _ in range(_PRESSES)]
        terminal.wait_for(last)
        return times

    def explore() -> list[list[float]]:
        argv = [bench.workbench, "--", *bench.trivial_server("--tools", 5000)]
        with opened(argv, bench.folder / "empty", bench.environ) as terminal:
            terminal.wait_for("5,000", "The tool echo.")
            moving = go_down(terminal, f"The tool tool_{_PRESSES}.")
            terminal.type("/")
            filtering = [terminal.press(key) for key in "tool_4999"]
            terminal.wait_for("tool_4999")
            terminal.type("\x15", "rows", ENTER, "50000", CTRL_R)
            terminal.wait_for("50,000 items")
            terminal.type(CTRL_L, DOWN)
            unfolding = terminal.press(RIGHT)
            return [moving, filtering, [unfolding, *go_down(terminal, f"$.rows[{_PRESSES - 1}]")]]

    def run() -> list[list[float]]:
        argv = [bench.workbench, "run", bench.echoes(bench.trivial_server(), _STEPS_ON_SCREEN)]
        with opened(argv, bench.folder / "empty", bench.environ) as terminal:
            terminal.wait_for(f"{_STEPS_ON_SCREEN:,} passed")
            terminal.type(DOWN)  # From the file's row to its server's.
            return [go_down(terminal, f"hello {_PRESSES}")]

    for trial, names in (
        (explore, ("among 5,000 tools", "filtering 5,000 tools", "in a 5 MB result")),
        (run, (f"in a {_STEPS_ON_SCREEN:,}-step run",)),
    ):
        for name, rounds in zip(names, zip(*bench.in_turn(trial)[0], strict=True), strict=True):
            slowest = statistics.median(map(max, rounds))
            typical = f"median: {_time(statistics.median(seconds for times in rounds for seconds in times))}"
            yield Row(f"The slowest key {name}", _time(slowest), typical, "", "< 50 ms", slowest < 0.05)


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


def load(bench: Bench) -> Iterator[Row]:
    """What one load process sustains, and whether its memory is flat."""
    server = bench.trivial_server()
    file = bench.echoes(server, 1)
    short, long = (_load(bench, file, "--vus", 4, "--iterations", count) for count in (_LOAD_CALLS // 10, _LOAD_CALLS))
    trials = (lambda command=command: bench.time(command) for command in (bench.bare(server, _LOAD_CALLS), short, long))
    bares, shorts, longs = bench.in_turn(*trials)
    rate = statistics.median(json.loads(cost.output)["calls_per_s"] for cost in longs)
    bare = _LOAD_CALLS / statistics.median(cost.seconds for cost in bares)
    target, met = "≥ 3,000/s, or ≥ 0.33", rate >= min(3000, bare / 3)
    yield Row(
        "`load`, one process", f"{rate:,.0f}/s", "bare client", f"{rate / bare:.2f}", target, met, f"{bare:,.0f}/s"
    )
    less, more = (statistics.median(cost.megabytes for cost in costs) for costs in (shorts, longs))
    yield compared(f"`load` of {_LOAD_CALLS:,} calls, peak memory", more, "a tenth", less, 1.1, unit=format_size)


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


GROUPS = {group.__name__: group for group in (start, calls, many, frame, keys, scaling, load, accuracy)}
