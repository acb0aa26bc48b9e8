"""Reading the files that stand in for a server: a lock, or what `inspect -o json` printed."""

import re
from collections.abc import Sequence
from pathlib import Path

from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.collection.model import DEFAULT_SERVER, LOCK_KEY
from mcp_workbench.core.errors import Position, WorkbenchError
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.jsonvalue import Json, as_object, describe_type, is_number, to_json
from mcp_workbench.core.text import suggest
from mcp_workbench.core.wording import worded
from mcp_workbench.servers.configs.parsing import parse_lenient_json
from mcp_workbench.servers.targets import contract_target

LOCK_VERSION = 1

_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)
_REWRITE = "Write it again with 'workbench lock TARGET --force'."


def read_contract(path: Path, server: str | None = None) -> Catalog:
    """One server of a lock or contract file: the one named, or else the first."""
    catalogs = read_contracts(path)
    if server and server not in catalogs:
        raise WorkbenchError(f"{display_path(path)} has no server '{server}'", suggest(server, catalogs))
    return catalogs[server or next(iter(catalogs))]


def stand_ins(target: str, keys: Sequence[str]) -> dict[str, Catalog]:
    """What `--server FILE` replaces, of a collection's servers: the default one, and any others that a lock has."""
    if (stored := contract_target(target)) is None:
        return {}
    default = keys[0] if keys else DEFAULT_SERVER
    if stored[1]:
        return {default: read_contract(*stored)}
    catalogs = read_contracts(stored[0])
    return {key: catalogs[key] for key in keys if key in catalogs} or {default: next(iter(catalogs.values()))}


def read_contracts(path: Path) -> dict[str, Catalog]:
    """Every server in the file, by its key in the collection. There is at least one."""
    name, text = display_path(path), read_text(path)
    if conflict := _CONFLICT.search(text):
        position = Position(name, text.count("\n", 0, conflict.start()) + 1)
        raise WorkbenchError("the file has an unresolved merge conflict", _REWRITE, position)
    document = as_object(parse_lenient_json(text, name))
    if LOCK_KEY not in document:
        if not any(isinstance(document.get(listed.field), list) for listed in LISTS.values()):
            is_config = bool(document.keys() & {"mcpServers", "servers", "mcp"})
            hint = (
                f"If it is a host's config, name one of its servers, as in {name}#NAME, where a live server will do."
                if is_config
                else worded(
                    "'workbench lock TARGET' and 'workbench inspect TARGET -o json' write contracts.",
                    agent="The user can write one with 'workbench lock TARGET'.",
                )
            )
            raise WorkbenchError(f"{name} is not a contract: it has no list of tools", hint)
        return {DEFAULT_SERVER: _catalog(document, name)}
    if document[LOCK_KEY] != LOCK_VERSION:
        raise WorkbenchError(
            f"{name} is a lock of format {to_json(document[LOCK_KEY])}, and this version reads format {LOCK_VERSION}",
            "Upgrade MCP Workbench." if is_number(document[LOCK_KEY]) else _REWRITE,
        )
    if not (servers := as_object(document.get("servers"))):
        raise WorkbenchError(f"{name} is a lock without servers", _REWRITE)
    return {key: _catalog(contract, f"{name}#{key}") for key, contract in servers.items()}


def _catalog(contract: Json, name: str) -> Catalog:
    if not isinstance(contract, dict):
        raise WorkbenchError(f"{name} is {describe_type(contract)}, not a contract", _REWRITE)
    for listed in LISTS.values():
        items = contract.get(listed.field)
        if items is not None and not isinstance(items, list):
            raise WorkbenchError(f"in {name}, '{listed.field}' is {describe_type(items)}", "Make it a list.")
    return Catalog.from_json(contract)
