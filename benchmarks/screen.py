"""The interface, on a real pseudo-terminal."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from benchmarks.bench import Bench
from benchmarks.rows import Row, compared, format_time
from benchmarks.terminal import CTRL_L, CTRL_R, DOWN, ENTER, RIGHT, Terminal, opened

_PRESSES = 15
_STEPS_ON_SCREEN = 10_000
_TYPED = "abcdefghijklmnopqrst"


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
    yield compared("The first frame", statistics.median(ours), "Posting", statistics.median(posting), 0.4)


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
            typical = f"median: {format_time(statistics.median(seconds for times in rounds for seconds in times))}"
            yield Row(f"The slowest key {name}", format_time(slowest), typical, "", "< 50 ms", slowest < 0.05)


def typing(bench: Bench) -> Iterator[Row]:
    """The processor time of a key typed into a field, with all that it sets off."""
    empty, server = bench.folder / "empty", bench.trivial_server()

    def typed(argv: Sequence[str], landmark: str, *keys: str) -> Callable[[], float]:
        def trial() -> float:
            with opened(argv, empty, bench.environ) as terminal:
                terminal.wait_for(landmark)
                terminal.type(*keys, "z")
                before = terminal.processor_seconds()
                terminal.type(*_TYPED)
                terminal.wait_for(_TYPED[-8:])
                return (terminal.processor_seconds() - before) / len(_TYPED)

        return trial

    explore, edit, posting = bench.in_turn(
        typed([bench.workbench, "--", *server], "The tool echo.", ENTER),
        typed([bench.workbench, bench.echoes(server, 20)], "echo 1", "/", "echo 1", ENTER),
        typed([bench.peer("posting"), "--collection", str(empty)], "Response"),
    )
    for view, ours in (("Explore", explore), ("Edit", edit)):
        yield compared(f"A key typed in {view}", statistics.median(ours), "Posting", statistics.median(posting), 1)


GROUPS = {group.__name__: group for group in (frame, typing, keys)}
