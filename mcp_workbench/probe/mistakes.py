"""The mistakes that models make in arguments. A server may refuse them or understand them, but not misread them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, is_number, to_json
from mcp_workbench.probe.cases import Case, CaseGenerator, round_robin
from mcp_workbench.schema.references import branches, child_schema, choices, required_names
from mcp_workbench.yamlio.editor import with_value

_MAX_MISTAKES = 40
_MAX_DEPTH = 3


class Mistake(NamedTuple):
    what: str
    """As in "a number as text"."""
    case: Case
    meant: Case
    """The same call, made rightly."""


class _Slip(NamedTuple):
    what: str
    place: KeyPath
    written: Json
    meant: Json


def mistakes(cases: CaseGenerator) -> Iterator[Mistake]:
    """Each has one mistake, and only the arguments that it needs, so it has nothing to shrink."""
    if not (plausible := cases.plausible()):
        return
    least, most, root = plausible[0].args, plausible[-1].args, cases.schema

    def of_parameter(name: str, value: Json) -> Iterator[Mistake]:
        args = {**least, name: value}
        slips = _slips(value, child_schema(root, root, name), root, (name,))
        whole = [
            slip._replace(
                written=with_value(args, slip.place, slip.written), meant=with_value(args, slip.place, slip.meant)
            )
            for slip in slips
        ]
        for what, place, written, meant in whole + _nulls(args, name, root):
            case, right = cases.make(written, place), cases.make(meant, place)
            # What the schema allows is no mistake, and what had to be made harmless is another one.
            if case.violations and not right.violations and case.args == written:
                yield Mistake(what, replace(case, kind="mistaken", must_be_refused=False), right)

    yield from itertools.islice(round_robin(itertools.starmap(of_parameter, most.items())), _MAX_MISTAKES)


def _slips(value: Json, schema: Json, root: Json, place: KeyPath) -> Iterator[_Slip]:
    if isinstance(value, bool):  # Most languages take the text "false" as true.
        yield _Slip("a boolean as text", place, "false", False)
    elif is_number(value):
        yield _Slip("a number as text", place, to_json(value), value)
    elif isinstance(value, str):
        if value != value.swapcase() and any(choices(branch) for branch in branches(schema, root)):
            yield _Slip("a choice in the wrong case", place, value.upper() if value.islower() else value.lower(), value)
    elif isinstance(value, dict | list):
        yield _Slip(
            f"{'a list' if isinstance(value, list) else 'an object'} as JSON text", place, to_json(value), value
        )
        if isinstance(value, list) and value:
            yield _Slip("an item without its list", place, value[0], value[:1])
        if len(place) < _MAX_DEPTH:
            for key, member in value.items() if isinstance(value, dict) else enumerate(value[:1]):
                yield from _slips(member, child_schema(schema, root, key), root, (*place, key))


def _nulls(args: JsonObject, name: str, root: JsonObject) -> list[_Slip]:
    if name in required_names(branches(root, root)[0]):
        return []
    without = {key: value for key, value in args.items() if key != name}
    return [_Slip("null for an optional parameter", (name,), {**without, name: None}, without)]


def is_misread(mistake: Mistake, answer: str, meant_answer: str) -> bool:
    """An answer that only repeats the arguments as they were written is no other answer."""
    given, name = _bare(answer), _bare(str(mistake.case.place[-1]))
    return given != _bare(meant_answer) and not re.search(f"{re.escape(name)}[:=](?:null|none)", given)


def _bare(text: str) -> str:
    return re.sub(r"""[\s"'\\\[\]]""", "", text).lower()
