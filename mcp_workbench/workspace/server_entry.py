"""Entering a server: through a form, or by pasting what another program was given."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from mcp_workbench.collection.format.server_keys import (
    AUTH,
    AUTH_SECRETS,
    AUTH_TYPES,
    GRANTS,
    HTTP_KEYS,
    PROGRAM_KEYS,
    SERVER_MAPPING,
)
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object
from mcp_workbench.servers.configs.parsing import parse_lenient_json
from mcp_workbench.servers.host_configs import servers_in
from mcp_workbench.servers.targets import parse_target

_TRANSPORT_TITLES = {"stdio": "stdio", "http": "Streamable HTTP", "sse": "HTTP+SSE"}

_NOT_TEXT: dict[str, JsonObject] = {
    "grant": {"type": "string", "enum": list(GRANTS)},
    "allow_http": {"type": "boolean"},
    "scopes": {"type": "array", "items": {"type": "string"}},
}


def _auth_schema() -> JsonObject:
    def member(key: str) -> JsonObject:
        shape = _NOT_TEXT.get(key) or {"type": "string", "writeOnly": key in AUTH_SECRETS}
        return {**shape, "description": AUTH.keys[key].description}

    return {
        "oneOf": [
            {
                "type": "object",
                "properties": {"type": {"const": kind}, **{key: member(key) for key in needed + optional}},
                "required": ["type", *needed],
            }
            for kind, (needed, optional) in AUTH_TYPES.items()
        ]
    }


def server_schema() -> JsonObject:
    """A server's keys, with a branch for each transport."""
    published = SERVER_MAPPING.schema()["properties"] | {
        "auth": {"description": "How to authenticate.", **_auth_schema()}
    }
    branches = []
    for transport, title in _TRANSPORT_TITLES.items():
        own = PROGRAM_KEYS if transport == "stdio" else HTTP_KEYS
        members = {key: published[key] for key in (*own, "protocol", "log_level", "roots", "connect_timeout")}
        members |= {"transport": {"const": "sse"}} if transport == "sse" else {}
        required = [own[0], *(["transport"] if transport == "sse" else [])]
        branches.append({"type": "object", "title": title, "properties": members, "required": required})
    return {"anyOf": branches, "x-label": "transport"}


def parse_pasted(text: str) -> dict[str, JsonObject]:
    """The servers, by name, in a command line, a URL, or JSON from a host's config."""
    text = text.strip()
    if not text.startswith(("{", '"', "//")) or (text.startswith('"') and not re.match(r'"[^"]*"\s*:', text)):
        settings = parse_target(re.sub(r"\\\r?\n", " ", text))
        return {guess_name(settings): settings}
    config = as_object(parse_lenient_json(f"{{{text}\n}}" if text.startswith('"') else text, "the pasted text"))
    unnamed = isinstance(config.get("command"), str) or isinstance(config.get("url"), str)
    entries = servers_in({"": config} if unnamed else config, Path.cwd() / "pasted.json")
    usable = {entry.name or guess_name(entry.settings): entry.settings for entry in entries if entry.settings}
    if not usable:
        raise WorkbenchError(f"it cannot be used: {entries[0].notes[0]}" if entries else "it holds no servers")
    return usable


_SUBCOMMANDS = ("run", "exec", "mcp", "serve", "server", "start", "stdio")


def short_word(word: str) -> str:
    """The part of a path that says most: `…/server-memory/dist/index.js` is `server-memory`."""
    parts = Path(word).parts
    telling = (
        part for part in reversed(parts) if Path(part).stem not in ("index", "main", "__main__", "dist", "build", "src")
    )
    return next(telling, word)


def guess_name(settings: JsonObject) -> str:
    if "url" in settings:
        try:
            host = urlsplit(settings["url"]).hostname or ""
        except ValueError:
            host = ""
        if host in ("localhost", "::1") or host.startswith("127."):
            return "local"
        labels = host.split(".")
        is_address = ":" in host or labels[-1].isdigit()
        return "server" if is_address else labels[-2 if len(labels) > 1 else 0] or "server"
    words = [
        word
        for word in settings.get("args", [])
        if not word.startswith("-") and " " not in word and word not in _SUBCOMMANDS
    ]
    name = os.path.splitext(short_word(re.sub(r"(?<=.)@[^/]*$", "", next(iter(words), settings["command"]))))[0]
    return re.sub(r"^(mcp[-_])?server[-_]|[^\w-]", "", name) or "server"
