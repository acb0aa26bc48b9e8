"""Masking a dataclass whole. Every field is masked unless it says otherwise, so a new one is safe as it stands."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, get_args

from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json
from mcp_workbench.core.secrets import Masker, masked_problem

UNMASKED = {"masked": False}
"""The `metadata` of a field that code decides by, or that is masked at another time."""

_FIGURES = (int, float, Enum, NoneType)

_is_record: Callable[[type], bool] = cache(is_dataclass)


def mask_record(record: object, masker: Masker) -> None:
    """In place, with the records inside it. Values are replaced by masked copies, and never changed."""
    if len(masker) and masker.would_change(contents(record)):
        _mask(record, masker)


def contents(record: object) -> list[Json]:
    """The values that may have come from a file, a variable or a server."""
    found: list[Json] = []
    pending = [record]
    for item in pending:
        for value in filter(None, _reader(type(item))(item)):  # type: ignore[arg-type]
            if isinstance(value, (str, dict)):
                found.append(value)
            elif isinstance(value, (list, tuple, set, frozenset)):
                if _is_record(type(next(iter(value)))):
                    pending += value
                else:
                    found.append(list(value))
            else:
                (pending if _is_record(type(value)) else found).append(value)
    return found


def _mask(record: Any, masker: Masker) -> Any:
    if isinstance(record, Problem):
        return masked_problem(record, masker)
    for name in _masked_names(type(record)):  # type: ignore[arg-type]
        if value := getattr(record, name):
            setattr(record, name, _masked(value, masker))
    return record


def _masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, (list, tuple, set, frozenset)):
        kind = next(kind for kind in (list, tuple, set, frozenset) if isinstance(value, kind))
        return kind(_masked(item, masker) for item in value)
    return _mask(value, masker) if is_dataclass(value) else masker.value(value)


@cache
def _masked_names(kind: type) -> tuple[str, ...]:
    """A line number or a duration is ours, even where a secret has the same digits."""
    return tuple(item.name for item in fields(kind) if item.metadata != UNMASKED and not all(_are_figures(item.type)))


def _are_figures(annotation: object) -> Iterator[bool]:
    for option in get_args(annotation) if isinstance(annotation, UnionType) else [annotation]:
        yield isinstance(option, type) and issubclass(option, _FIGURES)


@cache
def _reader(kind: type) -> Callable[[object], tuple[Any, ...]]:
    paths = list(_masked_paths(kind))
    return attrgetter(*paths) if len(paths) > 1 else lambda record: tuple(attrgetter(path)(record) for path in paths)


def _masked_paths(kind: type) -> Iterator[str]:
    """Such as `step.reply.text`: a field that can hold only one kind of record is read through."""
    for item in fields(kind):
        if item.name not in _masked_names(kind):
            continue
        inner = item.type
        if isinstance(inner, type) and is_dataclass(inner) and not inner.__subclasses__():
            yield from (f"{item.name}.{path}" for path in _masked_paths(inner))
        else:
            yield item.name
