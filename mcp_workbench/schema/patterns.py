"""A short text that a simple regular expression matches."""

import re
import string
import warnings

from mcp_workbench.core.limits import processor_limit

_TOKEN = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\((?:\?:)?|.", re.DOTALL)
_REPEAT = re.compile(r"(?:([*?])|\+|\{(\d{1,3})(?:,\d*)?\})\??")
_ALPHABET = "aA1" + string.ascii_letters + string.digits + string.punctuation + " "


def text_matching(pattern: str, preferred: str) -> str:
    """`preferred` if it matches or nothing better is found. Classes, groups, repeats and `|` are understood."""
    try:
        with processor_limit(0.1, TimeoutError()), warnings.catch_warnings(action="ignore"):
            if re.search(pattern, preferred):
                return preferred
            candidate, _ = _first_alternative(pattern, 0)
            return candidate if re.search(pattern, candidate) else preferred
    except (re.error, RecursionError, OverflowError, TimeoutError):
        return preferred


def _first_alternative(pattern: str, at: int) -> tuple[str, int]:
    """The text for the group that starts at `at`, and where that group ends."""
    alternatives = [""]
    while token := _TOKEN.match(pattern, at):
        at = token.end()
        if token[0] == ")":
            break
        if token[0] == "|":
            alternatives.append("")
            continue
        if token[0].startswith("("):
            piece, at = _first_alternative(pattern, at)
        else:
            piece = next((letter for letter in _ALPHABET if re.fullmatch(token[0], letter)), "")
        if repeat := _REPEAT.match(pattern, at):
            piece *= 0 if repeat[1] else int(repeat[2] or 1)
            at = repeat.end()
        alternatives[-1] += piece[:1000]
    return alternatives[0], at
