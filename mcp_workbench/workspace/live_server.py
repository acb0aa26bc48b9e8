"""A server that is being explored: its connection, its state, and what it lists."""

import asyncio
import contextlib
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from mcp_workbench.client.auth import signing_in
from mcp_workbench.client.call import Call
from mcp_workbench.client.catalog import Catalog, read_catalog
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.requests import request
from mcp_workbench.client.server_process import ServerProcesses
from mcp_workbench.client.subscriptions import Subscriptions
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import DEFAULT_TIMEOUT, Collection, ServerSpec
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import EVERY_QUESTION, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.servers.directory import masked_address
from mcp_workbench.servers.settings import ServerSettings

_SETTLE_SECONDS = 0.2


class State(StrEnum):
    """How far a server's connection is."""

    IDLE = "not connected"
    CONNECTING = "connecting"
    CONNECTED = "connected"
    FAILED = "failed"


def _not_connected() -> WorkbenchError:
    return WorkbenchError("the server is not connected", "Connect to it first.")


class LiveServer:
    """A server in the interface: its connection, its state, and what it lists."""

    _processes: ClassVar[ServerProcesses] = ServerProcesses(keep=False)
    _on_processes: ClassVar[set["LiveServer"]] = set()
    """Those that hold one of the processes."""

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
        self.on_resource_updated: Callable[[LiveServer, str], None] = lambda server, uri: None
        """Gets the URI of a resource that was subscribed to, or of one below it. Updates may come in floods."""
        self._subscriptions: Subscriptions | None = None
        self._last_connection: Connection | None = None
        self._temporary = TemporaryFolder()
        self._owner: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._switching = asyncio.Lock()

    @property
    def id(self) -> str:
        return f"{self.source}: {self.name}"

    @property
    def target(self) -> str:
        """What a command line would call it. It may hold a secret."""
        if self.collection and self.collection.path:
            return display_path(self.collection.path) + (f"#{self.key}" if len(self.collection.servers) > 1 else "")
        if self.source in ("built in", "saved", "imported", "project"):
            return self.name
        written = self.spec.settings if self.spec else ""
        return written if isinstance(written, str) else masked_address(written)

    @property
    def is_local(self) -> bool:
        return self.settings is not None and bool(self.settings.argv)

    @property
    def needs_sign_in(self) -> bool:
        """Whether connecting, or a call since, has failed in a way that signing in would mend."""
        return bool(self._last_connection and self._last_connection.sign_in_needed)

    @property
    def is_signed_in(self) -> bool:
        """It reads a file, and is false before the first attempt to connect."""
        with contextlib.suppress(WorkbenchError):
            return self.settings is not None and signing_in.is_signed_in(self.settings)
        return False

    async def sign_in(self, options: RunOptions, on_url: Callable[[str], object], *, browser: bool = True) -> None:
        """Hand `on_url` the address to visit, wait for the person, then start connecting. Cancel it to give up."""
        because = self._last_connection.sign_in_needed if self._last_connection else None
        challenge = because.challenge if because else None
        await signing_in.sign_in(self._settle(options), self.tap, on_url, browser=browser, challenge=challenge)
        await self.connect(options)

    async def sign_out(self, options: RunOptions) -> str:
        """Disconnect, and delete the tokens. Returns what to tell the user."""
        settings = self._settle(options)
        await self.disconnect()
        return await signing_in.sign_out(settings, self.tap)

    @property
    def can_subscribe(self) -> bool:
        return self._subscriptions is not None and self._subscriptions.offers_resources

    @property
    def subscribed(self) -> frozenset[str]:
        """The URIs. They end with the connection."""
        return self._subscriptions.uris if self._subscriptions else frozenset()

    async def subscribe(self, uri: str) -> None:
        if self._subscriptions is None:
            raise _not_connected()
        await self._subscriptions.subscribe(uri, Call())

    async def unsubscribe(self, uri: str) -> None:
        if self._subscriptions:
            await self._subscriptions.unsubscribe(uri, Call())

    async def set_log_level(self, level: str) -> None:
        """One of `LOG_LEVELS`, for as long as the connection lasts."""
        if self.connection is None or self.state is not State.CONNECTED:
            raise _not_connected()
        await self.connection.set_log_level(level)

    async def connect(self, options: RunOptions) -> None:
        """Start connecting, afresh if it is connected. `on_change` tells how it goes.

        Starting afresh restarts its process, so the servers that share it are connected afresh too.
        """
        program = self.settings.written_program if self.settings and self in self._on_processes else ""
        others = [
            other
            for other in self._on_processes - {self}
            if program and other.settings and other.settings.written_program == program
        ]
        for other in others:
            await other.disconnect()
        for server in (self, *others):
            await server._connect(options)

    async def _connect(self, options: RunOptions) -> None:
        async with self._switching:
            if self._owner:
                self._set(State.CONNECTING)
            await self._end()
            self.error = self._last_connection = None
            self._set(State.CONNECTING)
            self._owner = asyncio.create_task(self._live(options))

    async def disconnect(self) -> None:
        async with self._switching:
            if self._owner:
                self._set(State.IDLE)
            await self._end()

    async def _end(self) -> None:
        if self._owner:
            if not self._owner.cancelling():  # A second cancellation would cut its clean-up short.
                self._owner.cancel()
            await asyncio.wait([self._owner])
            self._owner = None

    def _set(self, state: State) -> None:
        self.state = state
        self.on_change(self)

    def _settle(self, options: RunOptions) -> ServerSettings:
        if self.spec is None:
            raise WorkbenchError("its settings cannot be read", "Mend them where they are written.")
        collection = self.collection or Collection("")
        environment = options.inputs.environment if options.inputs.environment in collection.environments else None
        scope = opening_scope(
            collection, options.with_inputs(environment=environment).inputs, self.tap.masker, self._temporary
        )
        self.settings = settle_server(self.spec, scope, self.tap.masker)
        for warning in self.settings.warnings:
            self.tap.publish("warning", warning.message)
        return self.settings

    async def _live(self, options: RunOptions) -> None:
        connection = None
        try:
            connection = Connection(self._settle(options), self.tap, EVERY_QUESTION, self._processes)
            self.connection = self._last_connection = connection
            connection.on_lost = self._wake.set
            if connection.settings.starts_http_server:
                self._on_processes.add(self)
            await connection.open_to_look()
            self._subscriptions = Subscriptions(
                connection, self._wake.set, lambda uri: self.on_resource_updated(self, uri)
            )
            self._subscriptions.watch_lists()
            while connection.lost is None:
                self._wake.clear()
                catalog = await read_catalog(connection, options.policy.timeout or DEFAULT_TIMEOUT)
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
            if self._subscriptions:
                self._subscriptions.close()
            self.connection = self._subscriptions = None
            self._on_processes.discard(self)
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
