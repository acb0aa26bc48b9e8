"""What changed between two contracts, and whether it breaks the clients of the older one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.client.protocol.apps import audiences, without_visibility
from mcp_workbench.contract.diff.changes import SEVERITIES, Change, Severity
from mcp_workbench.contract.diff.limits import Difference, Effect
from mcp_workbench.contract.diff.phrases import UNPROVED, text_change, value_change, value_text
from mcp_workbench.contract.diff.schemas import schema_differences
from mcp_workbench.contract.lock import without_volatile_fields
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, json_equal, leaves
from mcp_workbench.core.text import nearest

_UNNAMED = "(unnamed)"
_PROSE = ("title", "description", "name", "icons", "websiteUrl")
_MAX_RENAME_PAIRS = 10_000
_HINTS = {
    # The value that is a promise, and what a client must assume without it.
    "readOnlyHint": (True, "the tool may now write"),
    "destructiveHint": (False, "the tool may now destroy data"),
    "idempotentHint": (True, "repeating a call may no longer be safe"),
    "openWorldHint": (False, "the tool may now reach outside systems"),
}


def diff_servers(old: Mapping[str, Catalog], new: Mapping[str, Catalog]) -> list[Change]:
    """Servers are paired by their keys, unless each side has just one."""
    if len(old) == len(new) == 1:
        return diff_catalogs(*old.values(), *new.values())
    changes = []
    for key in {**old, **new}:
        if key in old and key in new:
            changes += [replace(change, server=key) for change in diff_catalogs(old[key], new[key])]
        else:
            changes.append(replace(_removal() if key in old else _addition(), server=key))
    return changes


def diff_catalogs(old: Catalog, new: Catalog) -> list[Change]:
    """The worst come first. Both catalogs must be masked already, because messages quote parts of texts."""
    changes = list(_server_changes(old, new))
    for kind in LISTS:
        changes += [replace(change, kind=kind) for change in _list_changes(kind, old, new)]
    return sorted(dict.fromkeys(changes), key=lambda change: SEVERITIES.index(change.severity))


def _removal(part: str = "", *place: str, to: str | None = None) -> Change:
    message = f"renamed to '{to}'" if to else "removed"
    return Change("breaking", message, part=part, place=place, topic="removal")


def _addition(part: str = "") -> Change:
    return Change("compatible", "added", part=part, topic="addition")


def _breaking_if(condition: object) -> Severity:
    return "breaking" if condition else "compatible"


def _transition(subject: str, old: Json, new: Json) -> str:
    return value_change(subject, *(None if value is None else value_text(value) for value in (old, new)))


def _changed(old: JsonObject, new: JsonObject) -> Iterator[tuple[str, Json, Json]]:
    """A field that is null is one that is not there."""
    return ((key, old.get(key), new.get(key)) for key in {**old, **new} if not json_equal(old.get(key), new.get(key)))


def _server_changes(old: Catalog, new: Catalog) -> Iterator[Change]:
    before, after = old.identity, new.identity
    if not json_equal(before.instructions or None, after.instructions or None):
        message = text_change("the instructions", before.instructions or None, after.instructions or None)
        yield Change("wording", message)
    # A contract that was written by hand may say nothing of these.
    if before.info and after.info:
        for key, was, now in _changed(before.info, after.info):
            if key != "version":
                yield Change("wording", text_change(f"the {key}", was, now))
    if before.protocol and after.protocol and before.protocol != after.protocol:
        message = value_change("the protocol revision", before.protocol, after.protocol)
        yield Change(_breaking_if(after.protocol < before.protocol), message)
    if all(side.capabilities or side.protocol for side in (before, after)):
        yield from _capability_changes(old, new)


def _capability_changes(old: Catalog, new: Catalog) -> Iterator[Change]:
    before, after = _offered(old.identity.capabilities), _offered(new.identity.capabilities)
    in_use = {listed.capability for kind, listed in LISTS.items() if old.items[kind]}
    unused = {listed.capability for listed in LISTS.values()} - in_use
    for path, value in before.items():
        if path not in after and (len(path) == 1 or path[:-1] in after):
            yield replace(_removal("capabilities", *path), severity=_breaking_if(path[0] not in unused))
        elif path in after and not json_equal(value, after[path]):
            message = f"{_transition('it', value, after[path])}{UNPROVED}"
            yield Change("breaking", message, part="capabilities", place=path)
    for path in after:
        if path not in before and (len(path) == 1 or path[:-1] in before):
            yield replace(_addition("capabilities"), place=path)


def _offered(capabilities: JsonObject) -> dict[tuple[str, ...], Json]:
    """Every capability and every feature of one. A flag that is off and an empty group offer nothing."""
    offered: dict[tuple[str, ...], Json] = {}
    for keys, value in leaves(capabilities):
        path = tuple(map(str, keys))
        offered.update({path[:size]: True for size in range(1, len(path))})
        if path and value is not False and value is not None and path not in (("experimental",), ("extensions",)):
            offered[path] = True if value == {} else value
    return offered


def _by_name(items: list[Json], identifier: str) -> dict[str, list[JsonObject]]:
    found = defaultdict(list)
    for item in map(as_object, items):
        name = item.get(identifier)
        found[name if isinstance(name, str) and name else _UNNAMED].append(item)
    return dict(sorted(found.items()))


def _list_changes(kind: str, old: Catalog, new: Catalog) -> Iterator[Change]:
    for side, catalog in (("old", old), ("new", new)):
        if kind in catalog.incomplete:
            yield Change("breaking", f"the {side} list is incomplete ({catalog.incomplete[kind]}){UNPROVED}")
    before, after = (_by_name(catalog.items[kind], LISTS[kind].identifier) for catalog in (old, new))
    removed = {name: items[0] for name, items in before.items() if name not in after and kind not in new.incomplete}
    added = {name: items[0] for name, items in after.items() if name not in before and kind not in old.incomplete}
    renamed = _renames(kind, removed, added)
    for name in {**before, **after}:
        changes: list[Change] = []
        if name in removed:
            changes = [_removal(to=renamed.get(name))]
            changes += _item_changes(kind, removed[name], added[renamed[name]]) if name in renamed else ()
        elif name in added and name not in renamed.values():
            changes = [_addition()]
        elif name in before and name in after:
            changes = _namesake_changes(kind, before[name], after[name])
        yield from (replace(change, name=name) for change in changes)


def _renames(kind: str, removed: dict[str, JsonObject], added: dict[str, JsonObject]) -> dict[str, str]:
    """A guess that only shapes the message: the same description, or the same parameters and a like name."""
    renamed: dict[str, str] = {}
    for name, item in removed.items() if len(removed) * len(added) <= _MAX_RENAME_PAIRS else ():
        free = {other: candidate for other, candidate in added.items() if other not in renamed.values()}
        described = [other for other in free if item.get("description") == (free[other].get("description") or False)]
        alike = [other for other in free if _parameters(item) == _parameters(free[other])]
        if len(described) == 1:
            renamed[name] = described[0]
        elif kind in ("tools", "prompts") and (match := nearest(name, alike)):
            renamed[name] = match
    return renamed


def _parameters(item: JsonObject) -> set[str]:
    properties = as_object(as_object(item.get("inputSchema")).get("properties"))
    return {*properties, *_by_name(as_list(item.get("arguments")), "name")}


def _namesake_changes(kind: str, olds: list[JsonObject], news: list[JsonObject]) -> list[Change]:
    if len(olds) == len(news) == 1:
        return list(_item_changes(kind, olds[0], news[0]))
    if len(olds) == len(news):
        same = [(old, new) for old in olds for new in news if not any(_item_changes(kind, old, new))]
        if all(any(item is one for pair in same for one in pair) for item in (*olds, *news)):
            return []
    counts = f"{len(olds)} before, {len(news)} now"
    return [Change("breaking", f"several entries have this name ({counts}), and they changed{UNPROVED}")]


def _item_changes(kind: str, old: JsonObject, new: JsonObject) -> Iterator[Change]:
    for key, was, now in _changed(without_volatile_fields(kind, old), without_volatile_fields(kind, new)):
        if key == LISTS[kind].identifier:
            continue
        if key == "inputSchema":
            yield from _schema_changes(True if was is None else was, True if now is None else now, "args")
        elif key == "outputSchema":
            yield from _output_changes(was, now)
        elif key == "annotations" and kind == "tools":
            yield from _annotation_changes(as_object(was), as_object(now))
        elif key == "arguments" and kind == "prompts":
            yield from _schema_changes(_arguments_schema(was), _arguments_schema(now), "args")
        elif key == "_meta" and kind == "tools":
            yield from _meta_changes(was, now)
        elif key == "execution":
            yield from _execution_changes(as_object(was), as_object(now))
        else:
            yield from _field_changes(key, was, now)


def _field_changes(key: str, was: Json, now: Json) -> Iterator[Change]:
    if was in (None, "", [], {}) and now in (None, "", [], {}):
        return
    if key in _PROSE:
        yield Change("wording", text_change(f"the {key}", was, now))
    elif key in ("_meta", "annotations") or was is None:
        yield Change("compatible", _transition(f"'{key}'", was, now))
    else:
        yield Change("breaking", _transition(f"'{key}'", was, now) + UNPROVED * (key != "mimeType"))


def _schema_changes(old: Json, new: Json, part: str) -> list[Change]:
    changes = [_judged(difference, part) for difference in schema_differences(old, new, arguments=part == "args")]
    # That the branches of a `oneOf` may overlap is worth a line only if it does harm, or if nothing else changed.
    return [change for change in changes if (change.topic, change.severity) != ("overlap", "compatible")] or changes


def _judged(difference: Difference, part: str) -> Change:
    """Arguments break callers by accepting less, and an output breaks its readers by allowing more."""
    if part == "args":
        breaks = Effect.NARROWS in difference.effect or difference.topic == "default"
    else:
        breaks = Effect.WIDENS in difference.effect
    severity = "wording" if difference.topic == "wording" else _breaking_if(breaks)
    is_explained = (Effect.NARROWS if part == "args" else Effect.WIDENS) in difference.effect & difference.reason_for
    message = difference.message + difference.reason * is_explained
    return Change(severity, message, part=part, place=difference.place, topic=difference.topic)


def _output_changes(was: Json, now: Json) -> Iterator[Change]:
    if was is None:
        yield Change("compatible", "an outputSchema was added", part="output", topic="addition")
    elif now is None:
        yield Change("breaking", "the outputSchema was removed", part="output")
    else:
        yield from _schema_changes(was, now, "output")


def _arguments_schema(arguments: Json) -> JsonObject:
    """A prompt's arguments, as the schema that they amount to."""
    named = {name: items[0] for name, items in _by_name(as_list(arguments), "name").items()}
    return {
        "properties": {
            name: {key: value for key, value in item.items() if key not in ("name", "required") and value is not None}
            for name, item in named.items()
        },
        "required": [name for name, item in named.items() if item.get("required")],
    }


def _annotation_changes(old: JsonObject, new: JsonObject) -> Iterator[Change]:
    def promises(annotations: JsonObject, key: str) -> bool:
        is_implied = key in ("destructiveHint", "idempotentHint") and annotations.get("readOnlyHint") is True
        return is_implied or annotations.get(key) is _HINTS[key][0]

    for key, was, now in _changed(old, new):
        if key in _HINTS:
            is_lost = was is _HINTS[key][0] and not promises(new, key)
            message = _transition(key, was, now) + f": {_HINTS[key][1]}" * is_lost
            yield Change(_breaking_if(is_lost), message, part="annotations")
        else:
            yield from (replace(change, part="annotations") for change in _field_changes(key, was, now))


def _meta_changes(old: Json, new: Json) -> Iterator[Change]:
    before, after = audiences(old), audiences(new)
    if before != after:
        lost = " and ".join(f"the {audience}" for audience in before if audience not in after)
        message = _transition("the visibility", before, after) + f": {lost} can no longer call it" * bool(lost)
        yield Change(_breaking_if(lost), message, part="_meta", place=("ui", "visibility"))
    if not json_equal(was := without_visibility(old), now := without_visibility(new)):
        yield from _field_changes("_meta", was or None, now or None)


def _execution_changes(old: JsonObject, new: JsonObject) -> Iterator[Change]:
    for key, was, now in _changed(*({"taskSupport": "forbidden", **side} for side in (old, new))):
        if key == "taskSupport":
            yield Change(_breaking_if(now != "optional"), _transition(key, was, now), part="execution")
        else:
            yield from (replace(change, part="execution") for change in _field_changes(key, was, now))
