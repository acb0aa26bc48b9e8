"""Values as they are given on a command line."""

import re
from collections.abc import Callable, Iterable

from mcp_workbench.collection.templates import NAME_PATTERN
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, parse_json


def parse_assignment(text: str, loose: Callable[[str], Json] = str) -> tuple[str, Json]:
    """`name=text` or `name:=JSON`."""
    name, equals, value = text.partition("=")
    if not equals or not name.removesuffix(":"):
        raise WorkbenchError(f"'{text}' is not an assignment", "Write name=text or name:=JSON.")
    if not name.endswith(":"):
        return name, loose(value)
    try:
        return name[:-1], parse_json(value)
    except ValueError as error:
        hint = f"Put it in single quotes for the shell, or write {name[:-1]}=… for text."
        raise WorkbenchError(f"the value of '{name[:-1]}' is not JSON: {error}", hint) from None


def parse_variables(texts: Iterable[str]) -> JsonObject:
    variables = dict(map(parse_assignment, texts))
    for name in variables:
        if not re.fullmatch(NAME_PATTERN, name):
            raise WorkbenchError(f"'{name}' cannot be a variable's name", "Use letters, digits, _ and -.")
    return variables
