"""Durations as people write them: `250ms`, `2s`, `1m30s`."""

import re

from mcp_workbench.core.errors import WorkbenchError

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_YEAR = 366 * 24 * 3600
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|s|m|h)"
DURATION_PATTERN = rf"^(?:{_PART} ?)+$"


def parse_duration(value: object) -> float:
    """The duration in seconds."""
    text = str(value).strip()
    if text == "0":
        return 0.0
    if re.match(DURATION_PATTERN, text):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_PART, text))
        if seconds > _YEAR:
            raise WorkbenchError(f"the duration {text} is longer than a year", "Check its unit.")
        return seconds
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise WorkbenchError(f"the duration {text} has no unit", f"Write {text}s or {text}ms.")
    raise WorkbenchError(f"'{text}' is not a duration", "Write it like 250ms, 2s or 1m30s.")


def format_duration(seconds: float) -> str:
    if seconds < 0.00995:
        return f"{round(seconds * 1000, 1):g}ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.995:
        return f"{round(seconds, 2):g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest}s" if rest else f"{minutes}m"
