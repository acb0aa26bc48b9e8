"""Accepting a value without `jsonschema`, when its schema is as plain as most tools' are.

Importing that library, and running it under a time limit, costs more than the call that it checks. A test made here
passes only values that the library passes too. What it does not pass is left to the library, which also says why.
"""

from collections.abc import Callable
from typing import TypeAlias

from mcp_workbench.core.jsonvalue import Json, JsonObject, is_number

Test: TypeAlias = Callable[[Json], bool]

_MAX_SUBSCHEMAS = 100
_DIALECTS = (
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
)
_ANNOTATIONS = {"$comment", "title", "description", "default", "examples", "deprecated", "format"}
_CLASSES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}


class _NotPlainError(Exception):
    pass


def surely_valid(schema: Json) -> Test:
    """A quick test whose True is certain, and whose False means nothing."""
    try:
        return _Compiler().test_of(schema)
    except _NotPlainError:
        return lambda value: False


def _are_texts(operand: Json) -> bool:
    return isinstance(operand, list) and all(isinstance(item, str) for item in operand)


def _all_of(tests: list[Test]) -> Test:
    first, *others = tests or [lambda value: True]
    if not others:
        return first
    rest = _all_of(others)
    return lambda value: first(value) and rest(value)


def _members(named: dict[str, Test]) -> Test:
    def test(value: Json) -> bool:
        for name, member in value.items() if isinstance(value, dict) else ():
            if name in named and not named[name](member):
                return False
        return True

    return test


class _Compiler:
    def __init__(self) -> None:
        self._subschemas = 0

    def test_of(self, schema: Json) -> Test:
        self._subschemas += 1
        if not isinstance(schema, dict | bool) or self._subschemas > _MAX_SUBSCHEMAS:
            raise _NotPlainError
        if isinstance(schema, bool):
            return lambda value: schema
        tests = [
            self._keyword(keyword, operand, schema)
            for keyword, operand in schema.items()
            if not (
                keyword in _ANNOTATIONS or keyword.startswith("x-") or (keyword == "$schema" and operand in _DIALECTS)
            )
        ]
        return _all_of(tests)

    def _keyword(self, keyword: str, operand: Json, schema: JsonObject) -> Test:
        match keyword:
            case "type" if _are_texts(names := operand if isinstance(operand, list) else [operand]):
                if _CLASSES.keys() >= set(names):
                    classes = {kind for name in names for kind in _CLASSES[name]}
                    return lambda value: type(value) in classes
            case "enum" if _are_texts(operand):
                choices = set(operand)
                return lambda value: isinstance(value, str) and value in choices
            case "minimum" if is_number(operand):
                return lambda value: not is_number(value) or value >= operand
            case "maximum" if is_number(operand):
                return lambda value: not is_number(value) or value <= operand
            case "minLength" if is_number(operand):
                return lambda value: not isinstance(value, str) or len(value) >= operand
            case "maxLength" if is_number(operand):
                return lambda value: not isinstance(value, str) or len(value) <= operand
            case "required" if _are_texts(operand):
                required = set(operand)
                return lambda value: not isinstance(value, dict) or value.keys() >= required
            case "properties" if isinstance(operand, dict):
                return _members({name: self.test_of(inner) for name, inner in operand.items()})
            case "additionalProperties":
                declared, other = schema.get("properties", {}), self.test_of(operand)
                return lambda value: (
                    not isinstance(value, dict)
                    or all(other(member) for name, member in value.items() if name not in declared)
                )
            case "items" if isinstance(operand, dict):
                item = self.test_of(operand)
                return lambda value: not isinstance(value, list) or all(map(item, value))
            case "anyOf" if isinstance(operand, list):
                alternatives = [self.test_of(inner) for inner in operand]
                return lambda value: any(test(value) for test in alternatives)
        raise _NotPlainError
