"""A program of its own: reads a job's file, and prints a line of random values for each schema in it.

It imports nothing of ours. Hypothesis mixes the literals of the imported modules into what it draws, so the values of
a seed would depend on the front end.
"""

import contextlib
import json
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis_jsonschema import from_schema

PROCESSOR_SECONDS = 3


class TooSlow(BaseException):
    """The signal that a draw took too long. It is not an Exception, which Hypothesis would catch."""


def draw(schema: Any, count: int, number: int) -> list[Any]:
    values: list[Any] = []

    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def collect(value: Any) -> None:
        values.append(value)

    with contextlib.suppress(Exception, TooSlow):  # A schema that it cannot serve yields what there is so far.
        try:
            _limit(PROCESSOR_SECONDS)
            # With a codec, Hypothesis spends seconds on a table of its characters.
            seed(number)(given(from_schema(schema, codec=None))(collect))()
        finally:
            _limit(0)
    return values


def _limit(seconds: float) -> None:
    def give_up(number: int, frame: object) -> None:
        raise TooSlow

    if sys.platform != "win32":
        signal.signal(signal.SIGVTALRM, give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    for each in job["schemas"]:
        line = json.dumps(draw(each, job["count"], job["seed"]), ensure_ascii=False)
        sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))  # No collection could hold a lone surrogate.
        sys.stdout.flush()
