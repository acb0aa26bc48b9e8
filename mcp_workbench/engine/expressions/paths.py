"""Paths into a step's values. Plain ones are walked directly; the rest go to jsonpath-ng."""

import copy
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mcp_workbench.collection.dialects.wording import length_operator
from mcp_workbench.collection.model import VALUE_NAMES
from mcp_workbench.collection.templates import parse_keys
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, describe_type, format_path
from mcp_workbench.core.limits import OutOfTime, with_time_limit_for
from mcp_workbench.core.text import listing, nearest
from mcp_workbench.engine.expressions.path_syntax import QUOTED, for_jsonpath_ng

_ROOT = re.compile(r"\$|[A-Za-z_]\w*")
_PLAIN_KEYS = re.compile(r"""(?:\.[\w-]+|\[-?[0-9]{1,9}\]|\['(?:[^'\\]|\\['\\])*'\]|\["(?:[^"\\]|\\["\\])*"\])*""")
_QUOTED = re.compile(QUOTED)
_MANY = re.compile(r"[*?:,|]|\.\.|`keys`|\swhere")


class NoMatchError(WorkbenchError):
    """A path leads nowhere. The message says where it ends."""


@dataclass(frozen=True, slots=True)
class Path:
    text: str
    root: str
    keys: KeyPath
    """The plain keys after the root; `expression` covers these and whatever follows them."""
    expression: Any = None
    gives_many: bool = False

    def find(self, root_value: Callable[[str, KeyPath], Json], dollar: str = "$") -> Json:
        """The value, or the list of matches of a wildcard, slice or filter. Messages call $ `dollar`."""
        start = root_value(self.root, self.keys)
        reached = descend(start, self.keys, dollar if self.text.startswith("$") else self.root)
        if self.expression is None:
            return reached
        if self.gives_many and not isinstance(reached, dict | list):
            raise NoMatchError(f"there is nothing to look through in {describe_type(reached)}")
        try:
            matches = [match.value for match in with_time_limit_for(start, lambda: self.expression.find(start))]
        except OutOfTime:
            hint = "A repeat inside a repeat, such as (a+)+, can take for ever. Simplify its filter."
            raise WorkbenchError(f"following {self.text} takes too long", hint) from None
        except Exception as error:  # Filters compare and index whatever they meet.
            raise WorkbenchError(
                f"cannot follow {self.text}: {error}", "Check the types that its filter compares."
            ) from None
        if not matches and not self.gives_many:
            raise NoMatchError("it selects nothing")
        return matches if self.gives_many else matches[0]

    def replaced(self, value: Json, replacement: Json) -> Json:
        """A copy of `value` with every match replaced."""
        if self.expression is None and not self.keys:
            return replacement
        changed = copy.deepcopy(value)
        if self.expression is not None:
            try:
                return self.expression.update(changed, replacement)
            except NotImplementedError:
                hint = "Name a part of the output, not something that is computed from it."
                raise WorkbenchError(f"{self.text} cannot be left out", hint) from None
        try:
            descend(changed, self.keys)
        except NoMatchError:
            return changed
        descend(changed, self.keys[:-1])[self.keys[-1]] = replacement
        return changed


@lru_cache(maxsize=4096)
def parse_path(text: str) -> Path:
    text = text.strip()
    if "{{" in text:
        raise WorkbenchError("a path cannot hold a template", "Compare with a variable in a 'rule' instead.")
    root = _ROOT.match(text)
    if root is None or root[0] not in ("$", "steps", *VALUE_NAMES):
        similar = root and nearest(root[0], VALUE_NAMES)
        fixed = f"${text}" if text.startswith((".", "[")) else f"$.{text}"
        hint = f"Write {fixed} for a part of the output, or start at {similar or listing(VALUE_NAMES)}."
        raise WorkbenchError(f"the path '{text}' does not start with $ or the name of a value", hint)
    name, rest = "output" if root[0] == "$" else root[0], text[root.end() :]
    plain = _PLAIN_KEYS.match(rest)
    assert plain is not None
    if plain.end() == len(rest):
        return Path(text, name, parse_keys(rest))
    gives_many = bool(_MANY.search(_QUOTED.sub("", rest)))
    return Path(text, name, parse_keys(plain[0]), _compile(f"${rest}", text), gives_many)


def _compile(expression: str, written: str) -> Any:
    from jsonpath_ng.ext.parser import parse

    expression = for_jsonpath_ng(expression)
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse(expression)
    except Exception as error:  # Its lexer, its parser and `re` each have their own.
        if re.search(r"!\s*\(", _QUOTED.sub("", expression)):
            hint = "Write != in the filter; or drop it, and use 'each' or 'any' with 'not: true'."
            raise WorkbenchError("! before a test is valid JSONPath, but is not supported", hint) from None
        hint = "Put unusual keys in brackets, as in $['a key'], and write filters as $.items[?(@.id == 1)]."
        reason = re.sub(r"^(Parse error|Error)( at \d+:\d+| on line \d+, col \d+:)? ?", "", str(error))
        raise WorkbenchError(f"the path '{written}' is not valid JSONPath: {reason}", hint) from None


def descend(value: Json, keys: KeyPath, root: str = "$") -> Json:
    for depth, key in enumerate(keys):
        if (isinstance(key, str) and isinstance(value, dict) and key in value) or (
            isinstance(key, int) and isinstance(value, list) and -len(value) <= key < len(value)
        ):
            value = value[key]  # type: ignore[index]
        else:
            raise dead_end(format_path(keys[:depth], root), value, key)
    return value


def dead_end(place: str, value: Json, key: str | int) -> NoMatchError:
    if isinstance(value, dict) and isinstance(key, str):
        if isinstance(value.get("result"), dict | list) and len(value) == 1:
            hint = f"The server wraps this value in 'result': start at {place}.result."
        elif similar := nearest(key, value):
            hint = f"Did you mean '{similar}'?"
        else:
            hint = f"It has: {listing(value)}." if value else "It is empty."
        return NoMatchError(f"{place} has no '{key}'", hint)
    if isinstance(value, list) and isinstance(key, int):
        return NoMatchError(f"{place} has no item {key}: its length is {len(value)}")
    message = f"{place} is {describe_type(value)}, so it has no {key!r}"
    if key in ("length", "size", "count") and isinstance(value, list | str):
        return NoMatchError(message, f"Use {length_operator()} on {place}.")
    if isinstance(value, list):
        return NoMatchError(
            message, f"Write {place}[{key}]." if str(key).isdigit() else f"Write {place}[0].{key} or {place}[*].{key}."
        )
    return NoMatchError(
        message, "The text is not JSON; check it with 'contains' or 'matches'." if isinstance(value, str) else None
    )
