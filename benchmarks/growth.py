"""Whether ten times the work takes at most twelve times the processor time."""

import re
import sys
from collections.abc import Callable, Iterator

from benchmarks.bench import HERE, Bench, Command, Cost
from benchmarks.rows import Row, compared, format_size

_MOST = 12
_MOST_MEGABYTES = 120


def growth(bench: Bench) -> Iterator[Row]:
    """Ten times the secrets, rows, snapshots, recorded calls and mocked calls, in processor time."""
    workbench, server = bench.workbench, bench.trivial_server()

    def run(file: str, count: int, *flags: str) -> Command:
        return Command([workbench, "run", "--headless", file, *flags], rf"\b{count:,} passed")

    def secrets(count: int) -> Command:
        step = '  - {{tool: echo, args: {{message: "{{{{$uuid}}}}"}}, capture: {{t{}: $}}}}\n'
        names = ", ".join(f"t{number}" for number in range(count))
        steps = "".join(map(step.format, range(count))) + f"secrets: [{names}]\n"
        return run(bench.collection(f"secrets-{count}", server, steps), count)

    def snapshots(count: int, *flags: str) -> Command:
        step = "  - {{tool: echo, args: {{message: hello {}}}, snapshot: true}}\n"
        file = bench.collection(f"snapshots-{count}", server, "".join(map(step.format, range(count))))
        return updating(f"snapshots-{count}", run(file, count, *flags))

    def rows(count: int, *flags: str) -> Command:
        data = bench.write(f"words-{count}.csv", "word\n" + "".join(f"w{number}\n" for number in range(count)))
        step = '  - {tool: echo, args: {message: "{{word}}"}, snapshot: true}\n'
        file = bench.collection(f"rows-{count}", server, step)
        return updating(f"rows-{count}", run(file, count, "--data", data, *flags))

    def updating(folder: str, command: Command) -> Command:
        """Each round of -u starts without baselines, or it would have nothing to write."""
        stale = bench.folder / folder / "collection.snap.json"
        return command._replace(removed_first=stale) if "-u" in command.argv else command

    def client(count: int, *arguments: str) -> Command:
        return Command([sys.executable, str(HERE / "calling_client.py"), str(count), workbench, *arguments], "answered")

    def recorded(count: int) -> Command:
        return client(count, "record", str(bench.folder / f"recorded-{count}.yaml"), "--force", "--", *server)

    def mocked(count: int) -> Command:
        return client(count, "mock", str(bench.folder / f"recorded-{count}.yaml"))

    # In this order, since some read what the one before wrote.
    sized: list[tuple[str, Callable[[int], Command], int]] = [
        ("captured secrets", secrets, 200),
        ("snapshots, `-u`", lambda count: snapshots(count, "-u"), 1000),
        ("snapshots", snapshots, 1000),
        ("rows with snapshots, `-u`", lambda count: rows(count, "-u"), 100),
        ("rows with snapshots", rows, 100),
        ("recorded calls", recorded, 500),
        ("mocked calls", mocked, 500),
    ]
    for name, command, count in sized:
        few, more = bench.medians(command(count), command(count * 10))
        work = f"{count * 10:,} {name}"
        yield compared(work, more.processor_seconds, f"{count:,}", few.processor_seconds, _MOST)
        if name.startswith("rows"):
            target, met = f"< {_MOST_MEGABYTES} MB", more.megabytes < _MOST_MEGABYTES
            beside = f"{count:,}: {format_size(few.megabytes)}"
            yield Row(f"{work}, peak memory", format_size(more.megabytes), beside, "", target, met)
        if command is recorded and _written(few):
            yield compared(f"{work}, written", _written(more), f"{count:,}", _written(few), _MOST, unit=format_size)


def _written(cost: Cost) -> float:
    found = re.search(r"([\d.]+) MB written", cost.output)
    return float(found[1]) if found else 0.0
