"""A server that is being explored: its connection, its state, and what it lists."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from mcp_workbench.collection.model import DEFAULT_TIMEOUT, Collection, ServerSpec
from mcp_workbench.connections.call import Call
from mcp_workbench.connections.catalog import Catalog, read_catalog
from mcp_workbench.connections.connection import Connection
from mcp_workbench.connections.requests import request
from mcp_workbench.connections.settings import ServerSettings
from mcp_workbench.connections.tap import Tap
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.connect import EVERY_QUESTION
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.runner import TemporaryFolder, opening_scope
from mcp_workbench.engine.servers import settle_server

_SETTLE_SECONDS = 0.2


class State(StrEnum):
    IDLE = "not connected"
    CONNECTING = "connecting"
    CONNECTED = "connected"
    FAILED = "failed"


class LiveServer:
    def __init__(self, name: str, source: str, spec: ServerSpec | None, masker: Masker) -> None:
        self.name, self.source, self.spec = name, source, spec
        self.collection: Collection | None = None
        """The file that it is written in, whose variables it may use."""
        self.key = "default"
        self.config: Path | None = None
        """The host's config that it is written in."""
        self.state = State.IDLE
        self.error: WorkbenchError | None = None
        self.catalog: Catalog | None = None
        self.connection: Connection | None = None
        self.settings: ServerSettings | None = None
        """As of the last attempt to connect."""
        self.tap = Tap(masker)
        self.on_change: Callable[[LiveServer], None] = lambda server: None
        self._temporary = TemporaryFolder()
        self._owner: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()

    @property
    def id(self) -> str:
        return f"{self.source}: {self.name}"

    @property
    def is_local(self) -> bool:
        return self.settings is not None and bool(self.settings.argv)

    async def connect(self, options: RunOptions) -> None:
        """Start connecting, afresh if it is connected. `on_change` tells how it goes."""
        await self.disconnect()
        self.error = None
        self._set(State.CONNECTING)
        self._owner = asyncio.create_task(self._live(options))

    async def disconnect(self) -> None:
        owner, self._owner = self._owner, None
        if owner:
            owner.cancel()
            await asyncio.wait([owner])
            if self._owner is None:
                self._set(State.IDLE)

    def _set(self, state: State) -> None:
        self.state = state
        self.on_change(self)

    async def _live(self, options: RunOptions) -> None:
        connection = None
        try:
            if self.spec is None:
                raise WorkbenchError("its settings cannot be read", "Mend them where they are written.")
            collection = self.collection or Collection("")
            environment = options.environment if options.environment in collection.environments else None
            scope = opening_scope(
                collection, replace(options, environment=environment), self.tap.masker, self._temporary
            )
            self.settings = settle_server(self.spec, scope, self.tap.masker)
            self.connection = connection = Connection(self.settings, self.tap, EVERY_QUESTION)
            connection.on_lost = connection.on_list_changed = self._wake.set
            await connection.open_to_look()
            connection.watch_lists()
            while connection.lost is None:
                self._wake.clear()
                catalog = await read_catalog(connection, options.timeout or DEFAULT_TIMEOUT)
                if connection.lost is None:
                    self.catalog = catalog
                    if not self._wake.is_set() and not any(
                        problem.list == "tools" for problem in catalog.list_problems
                    ):
                        connection.known_tools = {
                            name: tool for name, tool in catalog.named("tools") if tool.get("name") == name
                        }
                    self._set(State.CONNECTED)
                    await self._wake.wait()
                    await asyncio.sleep(0 if connection.lost else _SETTLE_SECONDS)  # Changes come in bursts.
            raise connection.lost
        except WorkbenchError as error:
            self.error = error
            self._set(State.FAILED)
        finally:
            self.connection = None
            if connection:
                await connection.close()
            self._temporary.close()

    async def completions(self, kind: str, name: str, argument: str, text: str, others: JsonObject) -> list[str]:
        """What the server proposes for an argument of a prompt or a template."""
        connection = self.connection
        if connection is None or self.state is not State.CONNECTED or kind not in ("prompts", "templates"):
            return []
        identity = connection.identity
        if "completions" not in identity.capabilities and identity.protocol != "2024-11-05":
            return []
        params = {
            "ref": {"type": "ref/prompt", "name": name} if kind == "prompts" else {"type": "ref/resource", "uri": name},
            "argument": {"name": argument, "value": text},
            "context": {"arguments": {key: value for key, value in others.items() if isinstance(value, str)}},
        }
        with contextlib.suppress(WorkbenchError):
            result = await request(connection, "completion/complete", params, Call(timeout=5))
            return [
                value for value in as_list(as_object(result.get("completion")).get("values")) if isinstance(value, str)
            ]
        return []
