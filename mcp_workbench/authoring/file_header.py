"""What stands above the steps of a collection that is written for a server."""

import re
from pathlib import Path

from mcp_workbench.authoring.secret_extraction import LiteralSecret, extract_secrets, literal_secrets_in
from mcp_workbench.authoring.written_servers import written_server
from mcp_workbench.collection.model import FORMAT_VERSION, Collection, ServerSpec
from mcp_workbench.collection.templates import escape, texts_in
from mcp_workbench.core.jsonvalue import Json, JsonObject, is_number
from mcp_workbench.engine.options import RunOptions


def collection_header(
    path: Path, name: str, spec: ServerSpec, source: Collection, options: RunOptions
) -> tuple[JsonObject, list[LiteralSecret]]:
    """With the variables of `source` and `options` that the server uses, and its secrets moved to the environment."""
    server = written_server(spec, path.absolute().parent)
    offered = {
        **escape({param.name: param.default for param in source.params if not param.required}),
        **source.vars,
        **source.environments.get(options.inputs.environment or "", {}),
        **escape(options.inputs.variables),
    }
    needed = _needed_variables(server, offered)
    needed |= {key: str(value) for key, value in needed.items() if key in source.secrets and is_number(value)}
    head: JsonObject = {"workbench": FORMAT_VERSION, "name": name, "server": server}
    head |= {"vars": needed} if needed else {}
    secrets = literal_secrets_in(head, options.inputs.environ, source.secrets)
    head = extract_secrets(head, secrets)
    declared = {*needed, *environment_references(head)}.intersection(source.secrets).union(head.get("secrets", ()))
    return head | ({"secrets": sorted(declared)} if declared else {}), secrets


def environment_references(value: Json) -> set[str]:
    """Each as `env.NAME`."""
    return _names_used(value, r"env\.\w+")


def _names_used(value: Json, pattern: str) -> set[str]:
    return {name for _, text in texts_in(value) for name in re.findall(rf"\{{\{{\s*({pattern})", text)}


def _needed_variables(server: Json, offered: JsonObject) -> JsonObject:
    """Those that the server uses, directly or through one another. Each comes after those it uses, as lint demands."""
    unseen, needed = dict(offered), {}

    def take(value: Json) -> None:
        for name in sorted(_names_used(value, r"[\w-]+")):
            if name in unseen:
                take(unseen.pop(name))
                needed[name] = offered[name]

    take(server)
    return needed
