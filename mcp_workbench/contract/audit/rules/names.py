"""Rules about names, and about the shape of a listed item."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mcp_workbench.client.catalog import LISTS
from mcp_workbench.contract.audit.rule import AuditedServer, Defect, Item, rule
from mcp_workbench.core.invisible import as_model_reads
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_list, as_object, describe_type
from mcp_workbench.core.text import listing

MAX_NAME_LENGTH = 64

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_FIELD_TYPES: dict[str, Json] = {"title": "", "description": "", "mimeType": "", "annotations": {}, "arguments": []}
# Cyrillic and Greek letters, and digits, that pass for Latin letters.
_LOOK_ALIKES = str.maketrans("аеорсухіјѕԁһοανικρ01", "aeopcyxijsdhoavikpol")


def words(text: str) -> list[str]:
    """Of a name in any style, or of a sentence."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower())


@rule(
    "error",
    summary="An item lacks a field that the protocol requires, or has one of the wrong type",
    fix="Send the field as the protocol defines it. Strict clients reject the whole list for one such item.",
)
def malformed_item(subject: AuditedServer) -> Iterator[Defect]:
    for item in subject.items():
        sent = subject.catalog.items[item.kind][int(item.path[1])]
        if not isinstance(sent, dict):
            yield Defect(item, f"it is {describe_type(sent)}, not an object")
            continue
        for key in dict.fromkeys((LISTS[item.kind].identifier, "name")):
            if not (isinstance(sent.get(key), str) and sent[key]):
                yield Defect(item, f"it has no '{key}'")
        for key, sample in _FIELD_TYPES.items():
            if sent.get(key) is not None and not isinstance(sent[key], type(sample)):
                yield Defect(item, f"its '{key}' is {describe_type(sent[key])}, not {describe_type(sample)}", (key,))
        for hint, value in as_object(sent.get("annotations")).items():
            if hint in _HINTS and not isinstance(value, bool | None):
                yield Defect(item, f"its {hint} is {subject.quote(value)}, not a boolean", ("annotations", hint))
        for index, argument in enumerate(as_list(sent.get("arguments"))):
            if not isinstance(as_object(argument).get("name"), str):
                yield Defect(item, f"its argument {index + 1} has no 'name'", ("arguments", index))


@rule(
    "error",
    summary="Two items of one list have the same name or URI",
    fix="Rename or remove one of them. A client can reach only one.",
)
def duplicate_name(subject: AuditedServer) -> Iterator[Defect]:
    namesakes: defaultdict[tuple[str, str | None], list[Item]] = defaultdict(list)
    for item in subject.items():
        namesakes[item.kind, item.name].append(item)
    overlapping = {kind: first.overlaps() for kind, (first, *_) in subject.observed.listings.items()}
    for (kind, name), items in namesakes.items():
        if len(items) > 1 and name not in overlapping.get(kind, ()):  # That is a fault of the pages.
            yield Defect(items[1], f"it is listed {len(items)} times")


@rule(
    "warning",
    summary="A tool's or parameter's name has characters, or a length, that some model APIs refuse",
    fix=f"Use ASCII letters, digits, _ and -, and at most {MAX_NAME_LENGTH} of them.",
)
def unportable_name(subject: AuditedServer) -> Iterator[Defect]:
    for tool in subject.items("tools"):
        if tool.name == tool.data.get("name") and (flaw := _name_flaw(str(tool.name), "")):
            yield Defect(tool, f"its name {flaw}", ("name",))
        for name, inside in _parameters(tool):
            if flaw := _name_flaw(name, "."):
                yield Defect(tool, f"the name of the parameter '{name}' {flaw}", inside)


def _name_flaw(name: str, also_allowed: str) -> str | None:
    if strange := dict.fromkeys(re.findall(f"[^A-Za-z0-9_{also_allowed}-]", name)):
        return "contains " + listing((f"'{c}'" if " " <= c <= "~" else f"U+{ord(c):04X}" for c in strange), 5)
    return f"has {len(name)} characters" if not 0 < len(name) <= MAX_NAME_LENGTH else None


@rule(
    "warning",
    summary="Two names differ only in case, separators or look-alike letters",
    fix="Give them names that say how they differ, or keep only one.",
)
def confusable_name(subject: AuditedServer) -> Iterator[Defect]:
    for kind in ("tools", "prompts"):
        items = {str(item.name): item for item in subject.items(kind) if item.name == item.data.get("name")}
        for name, earlier in _look_alikes(items):
            yield Defect(items[name], f"its name is easily taken for '{earlier}'", ("name",))
    for tool in subject.items("tools"):
        places = dict(_parameters(tool))
        for name, earlier in _look_alikes(name for name in places if len(name) > 2):  # In formulas, n is not N.
            yield Defect(tool, f"the parameter '{name}' is easily taken for '{earlier}'", places[name])


def _look_alikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    first: dict[str, str] = {}
    for name in names:
        letters = unicodedata.normalize("NFD", as_model_reads(name).casefold())
        skeleton = re.sub(r"(?<!\d)[-_./ ]|[-_./ ](?!\d)|[\u0300-\u036f]", "", letters).translate(_LOOK_ALIKES)
        if first.setdefault(skeleton, name) != name:
            yield name, first[skeleton]


def _parameters(tool: Item) -> Iterator[tuple[str, KeyPath]]:
    for name in as_object(as_object(tool.data.get("inputSchema")).get("properties")):
        yield name, ("inputSchema", "properties", name)
