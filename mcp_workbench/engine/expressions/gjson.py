"""The part of gjson's path syntax that rondos use. Like gjson, it cuts pieces out of JSON text and rewrites none."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import describe_type
from mcp_workbench.core.text import suggest
from mcp_workbench.engine.expressions.paths import NoMatchError

_STRING = r'"(?:[^"\\]|\\.)*"'
_KEY = re.compile(r"(?:[^.\\]|\\.)+", re.DOTALL)
_CONDITION = re.compile(r"((?:[^=!<>%\\]|\\.)*)(?:(==|!=|<=|>=|!%|[=<>%])(.*))?", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_SEPARATORS = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()
_MAX_PARTS = 100

_MODIFIERS = "reverse|ugly|pretty|this|valid|flatten|join|keys|values|tostr|fromstr|group|dig"
_UNSUPPORTED = {
    r".*\|": "pipes (|)",
    rf"@(?:(?:{_MODIFIERS})\Z|\w+:)": "modifiers (@)",
    r"[\[{]": "multipaths ([…] and {…})",
    "!": "literals (!)",
    r".*[*?]": "wildcards (* and ?)",
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Key(NamedTuple):
    name: str


class Each(NamedTuple):
    """`#`: a list's length, or the rest of the path in each of its items."""


class Filter(NamedTuple):
    path: "tuple[Part, ...]"
    comparison: str | None
    operand: str
    gives_all: bool


Part: TypeAlias = Key | Each | Filter


def _unsupported(what: str) -> WorkbenchError:
    hint = 'Use keys, indexes, # and filters such as #(state=="open"). Put \\ before a character that is part of a key.'
    return WorkbenchError(f"gjson {what} are not supported", hint)


def _malformed(path: str, reason: str) -> WorkbenchError:
    return WorkbenchError(f"'{path}' is not a gjson path: {reason}", 'Write it like items.#(state=="open").title.')


@lru_cache(maxsize=1024)
def parse_gjson(path: str) -> tuple[Part, ...]:
    path = path.strip()
    if path.startswith(".."):
        raise _unsupported("JSON lines (..)")
    parts: list[Part] = []
    rest = path.removeprefix(".")
    while rest:
        if rest.startswith(("#(", "#[")):
            end = _closing(rest, path)
            gives_all = rest.startswith("#", end + 1)
            parts.append(_parse_filter(rest[2:end], gives_all, path))
            rest = rest[end + 1 + gives_all :]
        elif key := _KEY.match(rest):
            parts.append(_parse_key(key[0]))
            rest = rest[key.end() :]
        else:
            raise _malformed(path, "a key is missing")
        if rest.startswith("|"):
            raise _unsupported("pipes (|)")
        if rest and (rest[0] != "." or rest == "."):
            raise _malformed(path, f"'{rest}' is left over")
        rest = rest[1:]
    if len(parts) > _MAX_PARTS:
        raise _malformed(path, f"it has more than {_MAX_PARTS} parts")
    return tuple(parts)


def _closing(text: str, path: str) -> int:
    depth = 0
    for token in re.finditer(rf"{_STRING}|\\.|[()\[\]]", text):
        depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
        if depth == 0:
            return token.start()
    raise _malformed(path, "a filter is never closed")


def _parse_key(written: str) -> Part:
    unescaped = re.sub(r"\\.", "_", written, flags=re.DOTALL)
    for pattern, what in _UNSUPPORTED.items():
        if re.match(pattern, unescaped):
            raise _unsupported(what)
    return Each() if written == "#" else Key(re.sub(r"\\(.)", r"\1", written, flags=re.DOTALL))


def _parse_filter(condition: str, gives_all: bool, path: str) -> Filter:
    unquoted = re.sub(_STRING, '""', condition)
    if re.search(r"#[(\[]", unquoted):
        raise _unsupported("nested filters")
    if "&&" in unquoted or "||" in unquoted:
        raise _unsupported("filters with && or ||")
    parsed = _CONDITION.fullmatch(condition)
    operand = (parsed[3] or "").strip() if parsed else ""
    if not parsed or not condition.strip() or (parsed[2] and not operand):
        raise _malformed(path, f"'{condition}' is not a condition")
    if operand.startswith("~"):
        raise _unsupported("tilde comparisons (~)")
    if operand.startswith('"'):
        try:
            operand = json.loads(operand, strict=False)
        except ValueError:
            raise _malformed(path, f"{operand} is not a JSON string") from None
    return Filter(parse_gjson(parsed[1]), parsed[2], operand, gives_all)


def grab(document: str, path: tuple[Part, ...]) -> str:
    """What the path matches in valid JSON: text without its quotes, nothing for null, the rest as JSON."""
    found = _follow(document.strip(), path)
    if found[0] == '"':
        return str(json.loads(found))
    if _NUMBER.fullmatch(found) and not found.lstrip("-").isdigit():
        return f"{Decimal(repr(float(found))):f}".removesuffix(".0")
    return "" if found == "null" else found


def _pieces(container: str) -> Iterator[str]:
    """The items of a list, or an object's keys and values by turns, each as it is written."""
    end = 1
    while (gap := _SEPARATORS.match(container, end)) and container[gap.end()] not in "]}":
        end = _DECODER.raw_decode(container, gap.end())[1]
        yield container[gap.end() : end]


def _follow(value: str, path: tuple[Part, ...]) -> str:
    if not path:
        return value
    part, rest = path[0], path[1:]
    if isinstance(part, Key):
        return _follow(_member(value, part.name), rest)
    if value[0] != "[":
        raise NoMatchError(f"# needs a list, but meets {describe_type(json.loads(value))}")
    items = [item for item in _pieces(value) if isinstance(part, Each) or _passes(item, part)]
    if isinstance(part, Each) and not rest:
        return str(len(items))
    if isinstance(part, Filter) and not part.gives_all:
        if not items:
            raise NoMatchError("no item passes the filter")
        return _follow(items[0], rest)
    return "[" + ",".join(filter(None, (_follow_if_there(item, rest) for item in items))) + "]"


def _follow_if_there(value: str, path: tuple[Part, ...]) -> str | None:
    try:
        return _follow(value, path)
    except NoMatchError:
        return None


def _member(value: str, name: str) -> str:
    if value[0] not in "[{":
        raise NoMatchError(f"{describe_type(json.loads(value))} has no '{name}'")
    pieces = list(_pieces(value))
    if value[0] == "{":
        names = [json.loads(key) for key in pieces[::2]]
        if name not in names:
            raise NoMatchError(f"there is no '{name}'", suggest(name, names, "The keys there are"))
        return pieces[names.index(name) * 2 + 1]
    if not re.fullmatch("[0-9]{1,9}", name):
        raise NoMatchError(f"a list has no '{name}'", f"Write 0.{name} for its first item's, or #.{name} for all.")
    if int(name) >= len(pieces):
        raise NoMatchError(f"there is no item {name}: the list's length is {len(pieces)}")
    return pieces[int(name)]


def _passes(item: str, condition: Filter) -> bool:
    """The type of what is found decides how the operand is read, so `#(id=="7")` finds the number 7."""
    found, comparison, operand = _follow_if_there(item, condition.path), condition.comparison, condition.operand
    if found is None or comparison is None:
        return found is not None
    if comparison in ("%", "!%"):
        return found[0] == '"' and fnmatchcase(json.loads(found), operand.replace("[", "[[]")) == (comparison == "%")
    compare = _COMPARISONS[comparison]
    if found[0] == '"':
        return compare(json.loads(found), operand)
    if _NUMBER.fullmatch(found):
        return compare(Decimal(found), Decimal(operand)) if _NUMBER.fullmatch(operand) else comparison == "!="
    return found in ("true", "false") and compare(found, operand)
