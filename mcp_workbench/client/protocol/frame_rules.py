"""Small rules for the shape of a JSON value, from which `revisions.py` describes the protocol.

A rule gives None for a good value and builds nothing on the way, so that checking every frame costs microseconds.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from mcp_workbench.client.protocol.violations import ViolationKind
from mcp_workbench.core.jsonvalue import Json, KeyPath, describe_type, has_type, to_json

MAX_FAULTS = 20


class Mismatch(NamedTuple):
    path: KeyPath
    complaint: str
    found: str = ""
    """What was there instead. It is the server's text, neither masked nor shortened."""
    kind: ViolationKind = ViolationKind.WRONG_FIELD


Rule: TypeAlias = Callable[[Json], list[Mismatch] | None]


def wrong(wanted: str, value: Json) -> list[Mismatch]:
    found = describe_type(value) if isinstance(value, dict | list) else to_json(value)
    return [Mismatch((), f"must be {wanted}", found)]


def such_that(wanted: str, holds: Callable[[Json], object]) -> Rule:
    return lambda value: None if holds(value) else wrong(wanted, value)


def _of_type(wanted: str, *types: type) -> Rule:
    return lambda value: None if type(value) in types else wrong(wanted, value)


def anything(value: Json) -> None:
    return None


TEXT = _of_type("text", str)
FLAG = _of_type("true or false", bool)
NUMBER = _of_type("a number", int, float)
OBJECT = _of_type("an object", dict)
INTEGER = such_that("an integer", lambda value: has_type(value, "integer"))
FRACTION = such_that("a number from 0 to 1", lambda value: type(value) in (int, float) and 0 <= value <= 1)
IDENTIFIER = _of_type("text or an integer", str, int)

_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]*+={0,2}\s*")
BASE64 = such_that("base64", lambda value: isinstance(value, str) and _BASE64.fullmatch(value))


def _address(wanted: str, pattern: str) -> Rule:
    def check(value: Json) -> list[Mismatch] | None:
        if type(value) is not str:
            return wrong("text", value)
        fits = re.match(pattern, value)
        return None if fits else [Mismatch((), f"must be {wanted}", to_json(value), ViolationKind.NOT_A_URI)]

    return check


_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*:"
URI = _address("a URI", _SCHEME + r"[^\x00-\x20\\]*\Z")
LOOSE_URI = _address("a URI", _SCHEME)
"""For one that may repeat what the client wrote, or hold an image."""
URI_TEMPLATE = _address("a URI template", r"(?:[^{}\x00-\x20]|\{[^{}\s]+\})++\Z")


def one_of(*choices: str) -> Rule:
    *first, last = map(to_json, choices)
    return such_that(f"{', '.join(first)} or {last}" if first else last, lambda value: value in choices)


def below(key: str | int, faults: list[Mismatch]) -> list[Mismatch]:
    return [fault._replace(path=(key, *fault.path)) for fault in faults]


def _each(rule: Rule, members: Iterable[tuple[str | int, Json]]) -> list[Mismatch] | None:
    found: list[Mismatch] = []
    for key, member in members:
        if faults := rule(member):
            found += below(key, faults)
            if len(found) >= MAX_FAULTS:
                break
    return found or None


def list_of(rule: Rule, most: int | None = None) -> Rule:
    def check(value: Json) -> list[Mismatch] | None:
        if type(value) is not list:
            return wrong("a list", value)
        if most is not None and len(value) > most:
            return [Mismatch((), f"must have at most {most} items", f"{len(value):,} long")]
        return _each(rule, enumerate(value))

    return check


def map_of(rule: Rule) -> Rule:
    return lambda value: _each(rule, value.items()) if type(value) is dict else wrong("an object", value)


def record(required: Mapping[str, Rule] | None = None, /, **optional: Rule) -> Rule:
    """An object. Members that are not named are allowed, as the protocol allows them everywhere."""
    needed = dict(required or {})
    rules = optional | needed

    def check(value: Json) -> list[Mismatch] | None:
        if type(value) is not dict:
            return wrong("an object", value)
        found = None
        for name, member in value.items():
            if name in rules and (faults := rules[name](member)):
                if member is None and name not in needed:
                    faults = wrong("left out when it has no value", None)
                found = (found or []) + below(name, faults)
        for name in needed:
            if name not in value:
                found = [*(found or []), Mismatch((name,), "is missing")]
        return found

    return check


def tagged(tag: str, rules: Mapping[str, Rule]) -> Rule:
    """An object whose `tag` member says which rule applies."""
    untagged = record({tag: one_of(*rules)})

    def check(value: Json) -> list[Mismatch] | None:
        kind = value.get(tag) if type(value) is dict else None
        return (rules.get(kind, untagged) if type(kind) is str else untagged)(value)

    return check


def depending_on(test: Callable[[Json], bool], then: Rule, otherwise: Rule) -> Rule:
    return lambda value: then(value) if test(value) else otherwise(value)


def having(name: str, value: str | None = None) -> Callable[[Json], bool]:
    """For `depending_on`: whether an object has this member, or has it with this value."""
    return lambda item: type(item) is dict and name in item and (value is None or item[name] == value)
