"""The lock file: contracts in one spelling, so that its text changes only when they do."""

import json
from collections.abc import Mapping
from pathlib import Path

from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.collection.model import LOCK_KEY, Collection
from mcp_workbench.contract.files import LOCK_VERSION
from mcp_workbench.core.invisible import escape_invisible
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, inert_json, is_number, to_json
from mcp_workbench.schema.references import subschemas

DEFAULT_LOCK = "mcp.lock"

_FIRST_KEYS = ("uri", "uriTemplate", "name", "title", "description", "type", "annotations", "inputSchema")
_UNORDERED_KEYWORDS = ("required", "type", "enum")


def lock_path(collection: Collection | None = None) -> Path:
    """Where the lock is unless the user says otherwise."""
    path = collection.path if collection else None
    return path.with_name(f"{path.name}.lock") if path else Path(DEFAULT_LOCK)


def lock_text(catalogs: Mapping[str, Catalog]) -> str:
    """The catalogs, by their servers' keys, must be masked already."""
    servers = {key: _contract(catalog) for key, catalog in catalogs.items()}
    text = inert_json({LOCK_KEY: LOCK_VERSION, "servers": servers})
    # Whoever reviews the file should see all that a model will read.
    return escape_invisible(text, lambda run: json.dumps(run)[1:-1]) + "\n"


def without_volatile_fields(kind: str, item: JsonObject) -> JsonObject:
    """An item without what follows a resource's content: its size and its date."""
    if kind not in ("resources", "templates"):
        return item
    kept = {key: value for key, value in item.items() if key not in ("size", "annotations")}
    annotations = {key: value for key, value in as_object(item.get("annotations")).items() if key != "lastModified"}
    return {**kept, "annotations": annotations} if annotations else kept


def _contract(catalog: Catalog) -> JsonObject:
    identity = catalog.identity
    return {
        # A release that leaves the contract alone leaves the lock alone.
        "serverInfo": _ordered({key: value for key, value in identity.info.items() if key != "version"}),
        "protocolVersion": identity.protocol,
        "capabilities": _ordered(identity.capabilities),
        "instructions": identity.instructions,
        **{listed.field: _items(catalog, kind) for kind, listed in LISTS.items()},
    }


def _items(catalog: Catalog, kind: str) -> list[Json]:
    items = [_ordered(without_volatile_fields(kind, as_object(item))) for item in catalog.items[kind]]
    for item in items:
        item.update({key: sorted_sets(item[key]) for key in ("inputSchema", "outputSchema") if key in item})
    return sorted(items, key=lambda item: (str(item.get(LISTS[kind].identifier)), to_json(item)))


def sorted_sets(schema: Json) -> Json:
    """A copy in which the lists whose order means nothing are sorted."""
    copy = _ordered(schema)
    for inner in subschemas(copy):
        for keyword in _UNORDERED_KEYWORDS:
            if isinstance(inner.get(keyword), list):
                inner[keyword].sort(key=lambda value: (0, value, "") if is_number(value) else (1, 0, to_json(value)))
    return copy


def _ordered(value: Json) -> Json:
    """A copy with the keys that a reader looks for first, and the rest in alphabetical order."""
    if isinstance(value, dict):
        keys = [key for key in _FIRST_KEYS if key in value] + sorted(value.keys() - _FIRST_KEYS)
        return {key: _ordered(value[key]) for key in keys}
    return [_ordered(item) for item in value] if isinstance(value, list) else value
