"""A server as a collection names it: writing one, and finding it again in a file."""

import os
from pathlib import Path

from mcp_workbench.collection.format.server_keys import is_url
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.collection.templates import has_template, split_command
from mcp_workbench.core.files import written_path
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.servers.saved import DEMO
from mcp_workbench.servers.targets import demo_spec, resolve_target


def written_server(spec: ServerSpec, folder: Path) -> Json:
    """The server as a file in `folder` should name it: spelled out, so that it also works on another machine."""
    target = spec.settings
    if isinstance(target, str) and has_template(target) and not is_url(target) and len(split_command(target)) == 1:
        return target  # Only its value tells whether it is a name, a URL or a program.
    resolved = resolve_target(target, spec.folder) if isinstance(target, str) else spec
    keys = dict(as_object(resolved.settings))
    if keys == demo_spec().settings and not spec.overrides:
        return DEMO
    for key, value in spec.overrides.items():
        keys[key] = {**keys.get(key, {}), **value} if isinstance(value, dict) else value
    if any(name.lower() == "authorization" for name in spec.overrides.get("headers", ())):
        keys.pop("auth", None)

    def moved(path: str) -> str:
        return (
            path
            if os.path.isabs(path) or path.startswith(("{{", "~"))
            else written_path(resolved.folder / path, folder)
        )

    if "command" in keys and (cwd := moved(keys.get("cwd", "."))) != ".":
        keys["cwd"] = cwd
    keys |= {"roots": [moved(root) for root in keys["roots"]]} if "roots" in keys else {}
    keys |= {"ca_file": moved(keys["ca_file"])} if "ca_file" in keys else {}
    return keys["url"] if list(keys) == ["url"] else keys


def servers_by_key(data: JsonObject) -> JsonObject:
    return {"default": data["server"]} if "server" in data else as_object(data.get("servers"))
