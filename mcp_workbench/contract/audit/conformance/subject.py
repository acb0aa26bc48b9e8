"""The server under test, as the checks get it."""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, cast

from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.client.requests import parameter_headers
from mcp_workbench.client.router import PROBE
from mcp_workbench.client.server_process import Lease, ServerProcess, free_port
from mcp_workbench.client.tap import Tap
from mcp_workbench.contract.audit.conformance.exchange import Exchange, Headers
from mcp_workbench.contract.audit.conformance.wire import NotChecked, StdioWire, Wire
from mcp_workbench.core.jsonvalue import JsonObject, as_object, leaves
from mcp_workbench.schema.examples import example
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.contract.audit.conformance.http_wire import HttpWire

NO_SUCH = "workbench-no-such"
"""The start of every name that is meant to be unknown."""

_MAX_TOOLS = 5
_SLACK = 6
_EXIT_PATIENCE = 1.0
_TOOL_PATIENCE = 3.0
_MAY_BE_AN_ADDRESS = re.compile(r"[.:@\\]|^[/~]|localhost", re.IGNORECASE)


class Subject:
    """A server whose contract is known. It has one wire that the checks share, and makes fresh ones."""

    wire: Wire

    def __init__(
        self, settings: ServerSettings, transport: str, catalog: Catalog, served: list[str], tap: Tap, patience: float
    ) -> None:
        """`served` names the lists that it was seen to serve."""
        self.settings, self.transport, self.catalog, self.tap = settings, transport, catalog, tap
        self.patience = patience
        self.revision, self.is_modern = catalog.identity.protocol, catalog.identity.is_modern
        self.capabilities = catalog.identity.capabilities
        self.served = [kind for kind in served if LISTS[kind].capability in self.capabilities]
        self.plain_method = LISTS[self.served[0]].method if self.served else PROBE if self.is_modern else "ping"
        """That of a request which it is known to answer, and which changes nothing."""
        self.called: dict[str, None] = {}
        """The tools that were called."""
        self.notes: list[str] = []
        self._open: Wire | None = None
        self._is_timed = False
        self._samples: list[tuple[JsonObject, JsonObject, Exchange]] | None = None
        self._lease = Lease(ServerProcess(), tap) if settings.starts_http_server else None

    @property
    def is_open(self) -> bool:
        return self._open is not None

    @property
    def http(self) -> "HttpWire":
        assert self.transport != "stdio"
        return cast("HttpWire", self.wire)

    async def open(self) -> bool:
        """Make sure of the shared wire. If that fails, `wire.opening` shows how."""
        if self._open is None:
            self._open = self.wire = await self._connected()
            if not await self.wire.open():
                await self.drop()
            elif not self._is_timed:  # A server that is slow throughout is not silent.
                self._is_timed, usual = True, await self.when_free()
                self.wire.patience = self.patience = max(self.patience, _SLACK * usual.seconds * usual.succeeded)
        return self.is_open

    async def drop(self) -> None:
        """End the shared wire."""
        wire, self._open = self._open, None
        if wire:
            await wire.close()

    async def give_up(self) -> str | None:
        """For a server that has stopped answering. If a program behind the URL has exited, it tells how."""
        await self.drop()
        if self._lease is None:
            return None
        ending = await self._lease.process.exit_within(_EXIT_PATIENCE)  # The socket tells of a crash first.
        await self._lease.process.stop()
        return ending.message if ending else None

    async def close(self) -> None:
        try:
            await self.drop()
        finally:
            if self._lease:
                await self._lease.release()

    @contextlib.asynccontextmanager
    async def fresh(self, *, beside: bool = False, revision: str | None = None) -> AsyncIterator[Wire]:
        """A wire on which nothing was said yet. Unless it is `beside` it, the shared one ends first."""
        if not beside:
            await self.drop()
        wire = await self._connected(revision)
        try:
            yield wire
        finally:
            await wire.close()

    async def _connected(self, revision: str | None = None) -> Wire:
        settings = self.settings
        if self._lease:
            settings = (await self._lease.process.listening(settings, self.tap)).without_program()
        elif settings.uses_port:
            settings = settings.at_port(free_port())
        kind: type[Wire] = StdioWire
        if self.transport != "stdio":
            from mcp_workbench.contract.audit.conformance.http_wire import HttpWire, SseWire

            kind = SseWire if self.transport == "sse" else HttpWire
        wire = kind(settings, self.tap, revision or self.revision, self.patience)
        await wire.connect()
        return wire

    async def plain(self, headers: Headers | None = None) -> Exchange:
        """A harmless request. Its reply also shows that the server has read all that went before."""
        return await self.wire.ask(self.plain_method, headers=headers)

    async def when_free(self) -> Exchange:
        """The same, with more patience: a server that does one thing at a time may be busy with a slow tool."""
        return await self.wire.ask(self.plain_method, patience=_SLACK * self.patience)

    def require(self, capability: str) -> None:
        if capability not in self.capabilities:
            raise NotChecked(f"it declares no {capability}")

    def read_only_tools(self, *task_support: str) -> Iterator[JsonObject]:
        """Those whose name no other tool has, and whose `taskSupport` is one of those given, or not "required"."""
        tools = [tool for _, tool in self.catalog.named("tools") if isinstance(tool.get("name"), str)]
        writers = {tool["name"] for tool in tools if not is_read_only(tool)}
        for tool in tools:
            support = as_object(tool.get("execution")).get("taskSupport")
            if tool["name"] not in writers and (support in task_support if task_support else support != "required"):
                yield tool

    def callable_tools(self, *task_support: str) -> Iterator[tuple[JsonObject, JsonObject]]:
        """Read-only tools, each with its least arguments. None of those may look like an address or a file's name."""
        for tool in self.read_only_tools(*task_support):
            arguments = as_object(example(as_object(tool.get("inputSchema"))))
            texts = (value for _, value in leaves(arguments) if isinstance(value, str))
            if not any(map(_MAY_BE_AN_ADDRESS.search, texts)):
                yield tool, arguments

    def start_call(
        self, tool: JsonObject, arguments: JsonObject, headers: Headers | None = None, **params: JsonObject
    ) -> Exchange:
        """The one place where a listed tool is called."""
        assert is_read_only(tool)
        self.called[tool["name"]] = None
        sent = {"name": tool["name"], "arguments": arguments, **params}
        if headers is None and self.is_modern and self.transport == "http":
            headers = parameter_headers(tool, sent)
        return self.wire.start("tools/call", sent, headers)

    async def samples(self) -> list[tuple[JsonObject, JsonObject, Exchange]]:
        """One call to each of a few read-only tools. One that takes long is given up, which is no fault."""
        if self._samples is None:
            self._samples = []
            by_need = sorted(self.callable_tools(), key=lambda pair: len(pair[1]))
            for tool, arguments in by_need[:_MAX_TOOLS]:
                if not self.wire.lost:
                    call = await self.wire.finish(self.start_call(tool, arguments), min(self.patience, _TOOL_PATIENCE))
                    self._samples.append((tool, arguments, call))
                    if call.is_unanswered and not (await self.when_free()).replies and not self.wire.lost:
                        await self.give_up()
                        raise NotChecked(f"'{tool['name']}' keeps the server busy")
        return self._samples
