"""Servers that are one program behind one URL, reached with different credentials."""

import os
from dataclasses import replace

from mcp_workbench.collection.format.server_keys import CREDENTIAL_KEYS, STDIO_KEYS
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import JsonObject, as_object, to_json
from mcp_workbench.core.text import suggest
from mcp_workbench.yamlio.source import Map, plain


def written_program(spec: ServerSpec) -> str:
    """Equal for the servers that name the same process. Empty without both `command` and `url`."""
    keys = as_object(spec.settings)
    if "command" not in keys or "url" not in keys:
        return ""
    program = {key: keys.get(key) for key in STDIO_KEYS} | {"env": sorted(keys.get("env", {}).items())}
    return to_json([str(spec.folder), program])


def link_processes(servers: dict[str, ServerSpec], problems: list[Problem]) -> None:
    """Give each server that has `process` all the keys of the one that it names, but for the credentials."""
    written = dict(servers)
    for key, spec in written.items():
        own = as_object(spec.settings)
        if "process" not in own:
            continue
        name, at = own["process"], spec.origin.child("process")
        owner = written.get(name)
        if owner and written_program(owner):
            servers[key] = _linked(spec, owner)
            continue
        owners = [other for other, item in written.items() if written_program(item)]
        hint = suggest(name, owners, "Those that have both are") or "Name a server that has both 'command' and 'url'."
        if owner is None:
            problems.append(at.problem(f"the collection has no server '{name}'", hint))
        elif owner.settings:  # One that could not be read has been reported.
            problems.append(at.problem(f"the server '{name}' does not have both 'command' and 'url'", hint))
        servers[key] = replace(spec, settings={})


def _linked(spec: ServerSpec, owner: ServerSpec) -> ServerSpec:
    own: JsonObject = {key: value for key, value in as_object(spec.settings).items() if key != "process"}

    def located(path: str) -> str:
        return path if path.startswith(("{{", "~")) else os.path.join(spec.folder, path)

    if spec.folder != owner.folder:
        own |= {"roots": [*map(located, own["roots"])]} if "roots" in own else {}
        own |= {"ca_file": located(own["ca_file"])} if "ca_file" in own else {}
    taken = {key: value for key, value in as_object(owner.settings).items() if key not in CREDENTIAL_KEYS}
    origin = spec.origin
    if isinstance(origin.value, Map):  # What it takes over counts as written where it says 'process'.
        merged = Map()
        merged.update(plain(taken) | origin.value)
        merged.spans = dict.fromkeys(taken, origin.value.spans["process"]) | origin.value.spans
        origin = origin._replace(value=merged)
    return replace(spec, settings=taken | own, folder=owner.folder, origin=origin)
