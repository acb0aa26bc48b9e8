"""How long one attempt may take. `StepRunner` asks here once, and hands the answer down to each `Call`."""

from typing import NamedTuple

from mcp_workbench.collection.model import Defaults, Step


class TimeLimits(NamedTuple):
    timeout: float
    """The longest silence."""
    deadline: float
    """The longest time in all."""


def time_limits(step: Step, flag: float | None, defaults: Defaults) -> TimeLimits:
    """The step's own limits win over `--timeout`, and that over the file's defaults."""
    timeout = flag or defaults.timeout
    # Equal limits are one total, which --timeout could otherwise only shorten.
    deadline = timeout if defaults.deadline == defaults.timeout else defaults.deadline
    return TimeLimits(step.timeout or timeout, step.deadline or deadline)
