"""The servers that an agent has registered. A registration holds names of environment variables, never values."""

import asyncio
import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.client.sharing import SharedConnections
from mcp_workbench.collection.format.server_keys import PORT, checked_server
from mcp_workbench.collection.model import ServerSpec
from mcp_workbench.collection.templates import Reference, escape, fill, parse_template, split_command, texts_in
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import written_path
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.core.secrets import Masker, secrets_in_pairs
from mcp_workbench.core.text import one_line, suggest
from mcp_workbench.engine.servers import settle_server
from mcp_workbench.engine.variables import Scope, TemporaryFolder
from mcp_workbench.servers.saved import DEMO
from mcp_workbench.servers.settings import ServerSettings, literal_secrets
from mcp_workbench.servers.targets import command_settings, demo_spec
from mcp_workbench.serving.agent.errors import AgentError
from mcp_workbench.serving.agent.policy import Policy

MAX_TARGETS = 50

# A shorter value that is not named like a credential, such as `1` or `debug`, would shred what it is masked in.
_SHORTEST_HIDDEN = 8


def hide_values(variables: dict[str, str], masker: Masker) -> None:
    masker.add([*secrets_in_pairs(variables), *(text for text in variables.values() if len(text) >= _SHORTEST_HIDDEN)])


@dataclass
class Target:
    """A server that an agent has registered."""

    name: str
    keys: JsonObject
    """As in a collection's `server`, with `{{env.NAME}}` where a value goes, and without `cwd`."""
    folder: Path
    variables: Sequence[str]
    connections: SharedConnections = field(repr=False)
    """Keeps it running between calls of single tools."""

    def written(self, beside: Path) -> Json:
        """As a collection in that folder would give it, to run here or with `workbench run`."""
        if self.name == DEMO:
            return DEMO
        if "command" not in self.keys:
            return self.keys
        elsewhere = {} if beside == self.folder else {"cwd": escape(written_path(self.folder, beside))}
        return {**self.keys, **elsewhere, "inherit_env": list(self.variables) or False}

    def as_json(self, policy: Policy) -> JsonObject:
        keys = {"command": "workbench", "args": [DEMO]} if self.name == DEMO else self.keys
        where = {"cwd": str(self.folder)} if "command" in keys else {}
        unset = [name for name in self.variables if name not in policy.environ]
        return {"name": self.name, **keys, **where, "env": list(self.variables), **({"unset": unset} if unset else {})}


class Targets:
    """The registered servers, by name."""

    def __init__(self, policy: Policy, masker: Masker) -> None:
        self._policy = policy
        self._masker = masker
        demo = Target(DEMO, as_object(demo_spec().settings), policy.folder, (), SharedConnections(masker))
        self.by_name = {DEMO: demo}

    def named(self, name: str) -> Target:
        if name not in self.by_name:
            hint = f"{suggest(name, self.by_name, 'Registered')} register_target adds one."
            raise AgentError("TARGET_NOT_FOUND", f"no target is registered as '{one_line(name, 100)}'", hint)
        return self.by_name[name]

    async def register(self, name: str, keys: JsonObject, cwd: str, variables: Sequence[str], shown: Masker) -> Target:
        """Nothing is started. It replaces a target of the same name. `shown` learns what an error must not show."""
        if name == DEMO:
            raise WorkbenchError(f"the name '{DEMO}' belongs to the built-in server", "Choose another.")
        if name not in self.by_name and len(self.by_name) > MAX_TARGETS:
            raise AgentError("LIMIT_REACHED", f"{MAX_TARGETS} targets are registered", "Reuse one of their names.")
        folder = self._policy.inside(cwd)
        if "command" in keys and "args" not in keys and not os.path.isfile(folder / keys["command"]):
            keys = {**keys, **_split(keys["command"])}
        keys = checked_server(keys)
        if literal_secrets(keys) or "env" in keys:
            raise AgentError(
                "SECRET_NOT_ALLOWED",
                "the registration holds what looks like a credential",
                "Write {{env.NAME}} in its place, and add NAME to 'env'. The user sets the variable.",
            )
        _require_listed(keys, variables)
        if not os.path.isdir(folder):
            raise WorkbenchError(f"there is no folder {folder}", "Check 'cwd'.")
        masker = self._masker.fork()
        target = Target(name, keys, folder, list(dict.fromkeys(variables)), SharedConnections(masker))
        hide_values(self.values(target), masker)
        shown.learn_from(masker)
        if "url" in keys and all(variable in self._policy.environ for variable in variables):
            self.settings(target, shown)  # Otherwise it is judged when it is used, as it is each time.
        previous, self.by_name[name] = self.by_name.get(name), target
        if previous:
            await previous.connections.close()
        return target

    def values(self, target: Target) -> dict[str, str]:
        """Those of its variables that are set, apart from the ones that everything gets."""
        environ, basic = self._policy.environ, self._policy.basic_environ
        return {name: environ[name] for name in target.variables if name in environ and name not in basic}

    def spec(self, target: Target, masker: Masker) -> ServerSpec:
        """With its values filled in, so that it needs nothing from a collection's environment."""
        values = self.values(target)
        hide_values(values, masker)

        port = uuid.uuid4().hex  # It stands in while the rest is escaped, and no value can hold it.

        def look_up(reference: Reference) -> str:
            if _is_port(reference):
                return port
            name = str(reference.keys[0])
            if name not in self._policy.environ and not reference.may_be_unset:
                hint = "The user must set it where 'workbench mcp' is started, or give it with --env-file."
                raise WorkbenchError(f"the target '{target.name}' needs the variable {name}, which is not set", hint)
            return self._policy.environ.get(name, "")

        keys = fill(target.keys, look_up)
        if "command" in keys:
            keys |= {"env": values, "inherit_env": False}
        return ServerSpec(json.loads(json.dumps(escape(keys)).replace(port, PORT)), target.folder)

    def settings(self, target: Target, masker: Masker) -> ServerSettings:
        """Final, and admitted by the policy."""
        with TemporaryFolder() as temporary:
            scope = Scope(target.folder, self._policy.basic_environ, temporary.path)
            settings = settle_server(self.spec(target, masker), scope, masker)
            self._policy.admit(settings, scope)
        return settings

    async def close(self) -> None:
        await asyncio.gather(*(target.connections.close() for target in self.by_name.values()))


def _split(command: str) -> JsonObject:
    return command_settings(split_command(command)) if " " in command else {}


def _is_port(reference: Reference) -> bool:
    return reference.name == "$port" and not reference.keys


def _require_listed(keys: JsonObject, variables: Sequence[str]) -> None:
    for _, text in texts_in(keys):
        for part in parse_template(text):
            if not isinstance(part, Reference) or _is_port(part):
                continue
            if not (part.name == "env" and len(part.keys) == 1):
                hint = f"Only {{{{env.NAME}}}} and {PORT} can."
                raise WorkbenchError(f"{{{{{part.text}}}}} cannot be used in a registration", hint)
            if part.keys[0] not in variables:
                raise WorkbenchError(f"{{{{{part.text}}}}} is not among the target's variables", "Add it to 'env'.")
