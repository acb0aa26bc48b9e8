"""What differs between two JSON values, place by place."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcp_workbench.core.jsonvalue import Json, KeyPath, format_path, json_equal, to_json
from mcp_workbench.core.text import clip

_MAX_ALIGNED_ITEMS = 2000
_VALUE_WIDTH = 200


class Difference(NamedTuple):
    """One place at which two JSON values differ."""

    path: KeyPath
    kind: Literal["changed", "missing", "unexpected"]
    expected: Json = None
    actual: Json = None


def differences(expected: Json, actual: Json, path: KeyPath = ()) -> Iterator[Difference]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from differences(value, actual[key], (*path, key))
            else:
                yield Difference((*path, key), "missing", value)
        yield from (Difference((*path, key), "unexpected", None, actual[key]) for key in actual if key not in expected)
    elif isinstance(expected, list) and isinstance(actual, list):
        yield from _list_differences(expected, actual, path)
    elif not json_equal(expected, actual):
        yield Difference(path, "changed", expected, actual)


def _list_differences(expected: list[Json], actual: list[Json], path: KeyPath) -> Iterator[Difference]:
    """Items are aligned first, so that one insertion is one difference."""
    from difflib import SequenceMatcher

    runs = [(0, len(expected), 0, len(actual))]
    if len(expected) != len(actual) and max(len(expected), len(actual)) <= _MAX_ALIGNED_ITEMS:
        matcher = SequenceMatcher(None, list(map(to_json, expected)), list(map(to_json, actual)), autojunk=False)
        runs = [opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
    for old_start, old_end, new_start, new_end in runs:
        paired = min(old_end - old_start, new_end - new_start)
        for offset in range(paired):
            yield from differences(
                expected[old_start + offset], actual[new_start + offset], (*path, new_start + offset)
            )
        yield from (Difference((*path, at), "missing", expected[at]) for at in range(old_start + paired, old_end))
        yield from (
            Difference((*path, at), "unexpected", None, actual[at]) for at in range(new_start + paired, new_end)
        )


def diff_lines(expected: Json, actual: Json, root: str = "$", limit: int = 40) -> list[str]:
    """Lines that start with `-` for what was expected, and `+` for what came."""
    lines: list[str] = []
    for path, kind, old, new in differences(expected, actual):
        if len(lines) > limit:
            break
        place = format_path(path, root)
        if isinstance(old, str) and isinstance(new, str) and (_is_long(old) or _is_long(new)):
            lines += [f"  {place}:", *_text_diff(old, new)]
            continue
        if kind != "unexpected":
            lines.append(f"- {place}: {clip(to_json(old), _VALUE_WIDTH)}")
        if kind != "missing":
            lines.append(f"+ {place}: {clip(to_json(new), _VALUE_WIDTH)}")
    return lines if len(lines) <= limit else [*lines[:limit], "  … more differences"]


def _is_long(text: str) -> bool:
    return "\n" in text.strip() or len(text) > _VALUE_WIDTH - 2


def _text_diff(old: str, new: str) -> list[str]:
    from difflib import unified_diff

    shared = old[: next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(new))]
    start = shared.rfind("\n") + 1
    if len(shared) - start > _VALUE_WIDTH // 2:  # The difference would be beyond the edge of a clipped line.
        cut = len(shared) - 30
        return [f"- …{clip(to_json(old[cut:])[1:], 120)}", f"+ …{clip(to_json(new[cut:])[1:], 120)}"]
    first = max(0, shared.count("\n") - 2)
    window = slice(first, first + _MAX_ALIGNED_ITEMS)
    changes = list(unified_diff(old.split("\n")[window], new.split("\n")[window], lineterm="", n=2))[3:]
    return ["  …" if line.startswith("@@") else f"{line[0]} {clip(line[1:], _VALUE_WIDTH)}" for line in changes]
