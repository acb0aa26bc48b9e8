"""`allow_warnings`, for the warnings that are found before a run. A warning belongs to the step that it points into."""

from collections.abc import Iterator, Sequence

from mcp_workbench.collection.model import Collection, walk
from mcp_workbench.core.errors import Problem
from mcp_workbench.yamlio.source import Origin


def without_allowed(problems: Sequence[Problem], collection: Collection) -> list[Problem]:
    if all(problem.severity == "error" for problem in problems):
        return list(problems)
    in_file = {(code, file.file) for file in collection.included() for code in file.allow_warnings}
    in_step = {
        (code, *place)
        for _, step in collection.walk()
        if step.allow_warnings
        for _, inner in walk(step)
        for place in _places(inner.origin)
        for code in step.allow_warnings
    }

    def is_allowed(warning: Problem) -> bool:
        code, at = warning.code, warning.position
        if code in collection.allow_warnings:
            return True
        return at is not None and ((code, at.file) in in_file or (code, at.file, at.line, at.column) in in_step)

    return [problem for problem in problems if problem.severity == "error" or not is_allowed(problem)]


def _places(origin: Origin) -> Iterator[tuple[str, int, int]]:
    """Where each key and each value inside it starts."""
    for at in filter(None, (origin.position(), origin.position(key=True))):
        yield at.file, at.line, at.column
    value = origin.value
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from _places(origin.child(key))
