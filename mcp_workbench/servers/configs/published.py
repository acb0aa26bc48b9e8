"""How a server is published: a registry's `server.json`, and a bundle's `manifest.json`. Both become config entries."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from mcp_workbench.collection.format.server_keys import checked_server
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, as_text
from mcp_workbench.servers.configs.entries import translated
from mcp_workbench.servers.configs.variables import Filler, Input

_RUNNERS = {"npm": "npx", "pypi": "uvx", "oci": "docker", "docker": "docker", "nuget": "dnx"}
_BEFORE_THE_PACKAGE = {"npx": ["-y"], "docker": ["run", "-i", "--rm"]}


def is_manifest(config: JsonObject) -> bool:
    return not {"mcp_config", "entry_point"}.isdisjoint(as_object(config.get("server")))


def is_registry_entry(config: JsonObject) -> bool:
    return "name" in config and any(isinstance(config.get(key), list) for key in ("packages", "remotes"))


def from_manifest(manifest: JsonObject, filler: Filler) -> JsonObject:
    server, home = as_object(manifest["server"]), Path.home()
    entry = as_object(server.get("mcp_config"))
    if not entry and server.get("type") == "uv":
        entry = {"command": "uv", "args": ["run", "--directory", "${__dirname}", server.get("entry_point")]}
    override = as_object(as_object(entry.get("platform_overrides")).get(sys.platform))
    env = as_object(entry.get("env")) | as_object(override.get("env"))
    entry = {key: value for key, value in (entry | override).items() if key != "platform_overrides"} | {"env": env}
    folders = {name.upper(): str(home / name) for name in ("Desktop", "Documents", "Downloads")}
    filler.own = {"__dirname": str(filler.server.config.parent), "HOME": str(home), **folders}
    asked = {f"user_config.{name}": as_object(item) for name, item in as_object(manifest.get("user_config")).items()}
    filler.inputs = {
        name: Input(item.get("default"), bool(item.get("sensitive")), bool(item.get("required")))
        for name, item in asked.items()
    }
    return translated(entry, filler)


def offers(config: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """Its packages and then its remotes, each under the name of its registry or transport."""
    seen: list[str] = []
    for offer in map(as_object, _camel([*as_list(config.get("packages")), *as_list(config.get("remotes"))])):
        seen.append(name := str(offer.get("registryType") or offer.get("type") or "package"))
        yield name + (f"-{seen.count(name)}" if seen.count(name) > 1 else ""), offer


def _camel(value: Json) -> Json:
    """The first schemas spelt their keys with underscores. The names of variables are the author's."""
    if isinstance(value, list):
        return [_camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_([a-z])", lambda match: match[1].upper(), key): (
            {name: _camel(declared) for name, declared in as_object(item).items()}
            if key == "variables"
            else _camel(item)
        )
        for key, item in value.items()
    }


class _Offer:
    """Spells one package or remote as an entry with `${input:…}`, and declares those inputs."""

    def __init__(self, filler: Filler) -> None:
        self._filler = filler
        self._inputs: dict[str, Input] = {}
        self._values: dict[str, str] = {}
        filler.inputs = self._inputs

    def remote(self, transport: JsonObject) -> JsonObject:
        url = self._text(str(transport.get("url", "")), transport)
        return {"type": transport.get("type"), "url": url, "headers": self._pairs(transport.get("headers"), False)}

    def package(self, package: JsonObject) -> JsonObject:
        kind, name, version = (package.get(key) for key in ("registryType", "identifier", "version"))
        if not name or kind not in _RUNNERS:
            raise WorkbenchError(f"a package of the kind '{kind}' cannot be started from here")
        runner = package.get("runtimeHint") or _RUNNERS[kind]
        env = self._pairs(package.get("environmentVariables"), True)
        own = self._arguments(package.get("runtimeArguments"))
        before = [word for word in _BEFORE_THE_PACKAGE.get(runner, []) if word not in own] + own
        if runner == "docker":
            before += [word for variable in env for word in ("-e", variable)]
            name += f":{version}" if version and not re.search(r"[:@][^/]*$", name) else ""
        elif version:
            name += f"@{version}"
        after = self._arguments(package.get("packageArguments"))
        between = ["--yes", *["--"] * bool(after)] if runner == "dnx" else []
        return {"command": runner, "args": [*before, name, *between, *after], "env": env}

    def _pairs(self, declared: Json, is_environment: bool) -> JsonObject:
        items = ((str(item.get("name")), item) for item in map(as_object, as_list(declared)))
        return {name: value for name, item in items if (value := self._value(name, item, is_environment)) is not None}

    def _arguments(self, declared: Json) -> list[str]:
        words = []
        for item in map(as_object, as_list(declared)):
            flag = [item["name"]] if item.get("type") == "named" and item.get("name") else []
            if (value := self._value(str(item.get("valueHint") or item.get("name")), item, False)) is not None:
                words += [*flag, value]
            elif flag and not {"valueHint", "format", "choices", "description"} & item.keys():
                words += flag
        return words

    def _value(self, name: str, item: JsonObject, keeps_its_name: bool) -> str | None:
        """None if it is optional, and has no value."""
        if "value" in item:
            self._values[name] = self._text(as_text(item["value"]), item)
            return self._values[name]
        declared = Input(item.get("default"), bool(item.get("isSecret")), bool(item.get("isRequired")), keeps_its_name)
        self._inputs[key := f"input:{name.lstrip('-')}"] = declared
        if not self._filler.fill([f"${{{key}}}"]):
            return None
        self._values[name] = f"${{{key}}}"
        return self._values[name]

    def _text(self, text: str, item: JsonObject) -> str:
        def replace(match: re.Match[str]) -> str:
            declared = as_object(item.get("variables")).get(match[1])
            if declared is None and match[1] in self._values:
                return self._values[match[1]]
            is_secret = {"isSecret": item.get("isSecret")}
            return self._value(match[1], is_secret | as_object(declared) | {"isRequired": True}, False) or ""

        return re.sub(r"(?<!\$)\{([\w-]+)\}", replace, text)


def from_offer(offer: JsonObject, filler: Filler) -> JsonObject:
    spelling = _Offer(filler)
    if "url" in offer:
        return translated(spelling.remote(offer), filler)
    keys, transport = translated(spelling.package(offer), filler), as_object(offer.get("transport"))
    return checked_server(keys | translated(spelling.remote(transport), filler)) if transport.get("url") else keys
