"""Hints name native keys. In another tool's file, they must name that tool's."""

from mcp_workbench.collection.dialects.detect import OCARINA, ORCHESTRA

_CONVERT = "Convert the file with 'workbench convert', then"
_WORDS = {
    ORCHESTRA: {
        "Raise 'deadline'": "Raise 'timeout_ms'",
        "expect 'is_error: true'": "add an assert with 'op: is_error'",
        "Use the 'length' operator": "Use 'jsonpath_len_eq'",
        "use the 'length' operator": "use 'jsonpath_len_eq'",
        "Add 'allow_destructive: true' to the step, or leave it out with --skip-tags": (
            f"{_CONVERT} add 'allow_destructive: true' to the step"
        ),
        "Script it": f"{_CONVERT} script it",
    },
    OCARINA: {
        "Raise 'deadline'": "Raise 'timeout'",
        "'vars', capture it in an earlier step": "'keys', set it with 'echo' in an earlier step",
        "Script it": f"{_CONVERT} script it",
    },
}


def reworded(hint: str | None, dialect: str | None) -> str | None:
    if hint and dialect:
        for native, foreign in _WORDS[dialect].items():
            hint = hint.replace(native, foreign)
    return hint
