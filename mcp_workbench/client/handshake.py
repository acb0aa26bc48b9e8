"""Agreeing on a protocol revision, and addressing requests in it."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from mcp_workbench import __version__
from mcp_workbench.client.protocol.error_codes import UNSUPPORTED_VERSION
from mcp_workbench.client.router import PROBE
from mcp_workbench.client.session import Session
from mcp_workbench.collection.format.server_keys import HANDSHAKE_REVISIONS, MODERN_REVISION
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.servers.errors import HttpStatusError, NoAnswerError, OAuthFailedError, RpcError, UnreachableError
from mcp_workbench.servers.settings import ServerSettings

META = "io.modelcontextprotocol/"
CLIENT_INFO = {"name": "mcp-workbench", "version": __version__}

# How long a server that is reading its input may stay silent before the next way in is tried.
_PROBE_PATIENCE = 0.6
_HTTP_PROBE_PATIENCE = 2.0
_HANDSHAKE_PATIENCE = 1.0
_BLIND_PATIENCE = 10.0
_HTTP_LOGGING_PATIENCE = 5.0
_ELICITATION_MODES_SINCE = "2025-11-25"

Opening: TypeAlias = Literal["probe", "initialize", "discover"]


class StartOver(Exception):
    """The server may work if it is started afresh and addressed differently."""

    def __init__(self, opening: Opening) -> None:
        self.opening = opening


@dataclass
class Identity:
    """The agreed revision, and what the server said about itself."""

    protocol: str
    info: JsonObject = field(default_factory=dict)
    capabilities: JsonObject = field(default_factory=dict)
    instructions: Json = None

    @property
    def is_modern(self) -> bool:
        return self.protocol == MODERN_REVISION


def _declared(capabilities: JsonObject, revision: str) -> JsonObject:
    """An empty `elicitation` means forms only."""
    if capabilities.get("elicitation") == {} and revision >= _ELICITATION_MODES_SINCE:
        return {**capabilities, "elicitation": {"form": {}, "url": {}}}
    return capabilities


def with_added(capabilities: JsonObject, added: JsonObject) -> JsonObject:
    merged = dict(capabilities)
    for name, value in added.items():
        is_nested = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = with_added(merged[name], value) if is_nested else value
    return merged


def modern_meta(capabilities: JsonObject) -> JsonObject:
    return {
        f"{META}protocolVersion": MODERN_REVISION,
        f"{META}clientInfo": CLIENT_INFO,
        f"{META}clientCapabilities": with_added(
            _declared(capabilities, MODERN_REVISION), {"extensions": {f"{META}tasks": {}}}
        ),
    }


def routing_headers(protocol: str, method: str, params: JsonObject) -> dict[str, str]:
    headers = {"mcp-protocol-version": protocol}
    if protocol == MODERN_REVISION:
        from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value

        headers["mcp-method"] = encode_header_value(method)
        name = params.get("taskId" if method.startswith("tasks/") else NAME_BEARING_METHODS.get(method, ""))
        if isinstance(name, str):
            headers["mcp-name"] = encode_header_value(name)
    return headers


class Handshake:
    """The opening of one session: `server/discover` or `initialize`, whichever the server turns out to take."""

    def __init__(self, session: Session, settings: ServerSettings, capabilities: JsonObject) -> None:
        self._router = session.router
        self._transport = session.transport
        self._protocol = settings.protocol
        self._log_level = settings.log_level
        self._capabilities = capabilities
        self._is_local = session.transport.name == "stdio"
        self._time_to_start = settings.connect_timeout / 2
        self.phase = "opening the connection"
        self.refusal: WorkbenchError | None = None
        """Why `initialize` failed, while the probe is given more time."""

    async def run(self, opening: Opening) -> Identity:
        try:
            if self._protocol == MODERN_REVISION or opening == "discover":
                return await self._discover()
            if self._protocol != "auto" or self._transport.name == "sse":
                return await self._finish(await self._initialize())
            return await (self._initialize_first() if opening == "initialize" else self._probe())
        except RpcError as refusal:
            raise self._worded(refusal) from None

    def _worded(self, refusal: RpcError) -> UnreachableError:
        supported = _supported(refusal)
        offer = f" It speaks {', '.join(map(str, supported))}." if supported else ""
        hint = "Its log should say why." if self._protocol == "auto" else "Remove 'protocol' to let the server choose."
        return UnreachableError(f"the server refused {self.phase} with {refusal.message}", hint + offer)

    def _keep(self, failure: BaseException | None) -> None:
        if isinstance(failure, WorkbenchError):
            self.refusal = self._worded(failure) if isinstance(failure, RpcError) else failure

    async def _probe(self) -> Identity:
        """Ask for the modern revision, and fall back without waiting long for servers that ignore the question."""
        probe = asyncio.create_task(self._discover())
        initialize: asyncio.Task[Identity] | None = None
        try:
            patience = _PROBE_PATIENCE if self._is_local else _HTTP_PROBE_PATIENCE
            await self._wait_while_starting(probe, patience, blind=patience)
            if _succeeded(probe) or (probe.done() and _offers_only_strangers(probe.exception())):
                return probe.result()
            initialize = asyncio.create_task(self._initialize())
            if self._is_local:
                await self._wait_while_starting(initialize, _HANDSHAKE_PATIENCE, blind=self._time_to_start)
                if not initialize.done() and (not probe.done() or _succeeded(probe)):
                    raise StartOver("discover" if probe.done() else "initialize")  # The probe has wedged it.
            await asyncio.wait([initialize])
            if not _succeeded(initialize):  # A modern server may refuse it in any way, and only be slow.
                self._keep(initialize.exception())
                await asyncio.wait([probe], timeout=_BLIND_PATIENCE)
            if _succeeded(probe):
                if _succeeded(initialize) and not initialize.result().is_modern:
                    raise StartOver("discover")  # It was only slow, and has now been told two things.
                return probe.result()
            if self._router.lost and self._is_local:
                raise StartOver("initialize")
            refusal = probe.exception() if probe.done() else None
            if isinstance(refusal, OAuthFailedError) and not _succeeded(initialize):
                raise refusal  # The second attempt only hears that the first has failed.
            turned_away = isinstance(refusal, HttpStatusError) and refusal.status in (401, 403, 429)
            if refusal and turned_away and isinstance(initialize.exception(), RpcError):
                # A modern server refuses `initialize` as a matter of course; this is what stood in the way.
                raise refusal
            return await self._finish(initialize.result())
        finally:
            for task in filter(None, (probe, initialize)):
                task.cancel()
                task.add_done_callback(_succeeded)

    async def _initialize_first(self) -> Identity:
        """For a server that did not get over the probe. If it refuses this, it may have been modern and slow."""
        try:
            return await self._finish(await self._initialize())
        except RpcError as refusal:
            phase = self.phase
            self._keep(refusal)
            with contextlib.suppress(TimeoutError, WorkbenchError):
                async with asyncio.timeout(_BLIND_PATIENCE):
                    return await self._discover()
            self.phase = phase
            raise refusal

    async def _wait_while_starting(self, task: asyncio.Task[Identity], patience: float, *, blind: float) -> None:
        """Wait for the answer: `patience` once the server has begun to read, or `blind` while that is unknown."""
        clock = asyncio.get_running_loop().time
        given_up_at = clock() + blind
        while not (await asyncio.wait([task], timeout=0.05))[0]:
            if listening := self._transport.is_listening():
                await asyncio.wait([task], timeout=patience)
                return
            if listening is None and clock() >= given_up_at:
                return

    async def _discover(self) -> Identity:
        self.phase = f"'{PROBE}'"
        params = {"_meta": modern_meta(self._capabilities)}
        headers = None if self._is_local else routing_headers(MODERN_REVISION, PROBE, params)
        try:
            result = await self._router.request(PROBE, params, headers)
        except RpcError as refusal:
            if refusal.code != UNSUPPORTED_VERSION or MODERN_REVISION not in _supported(refusal):
                raise
            result = await self._router.request(PROBE, params, headers)  # As in the middle of an upgrade.
        versions = as_list(result.get("supportedVersions"))
        if MODERN_REVISION not in versions:
            offer = ", ".join(map(str, versions)) or "no revision"
            raise UnreachableError(f"the server offers {offer}, not {MODERN_REVISION}", "Remove 'protocol'.")
        info = as_object(result.get("_meta")).get(f"{META}serverInfo") or result.get("serverInfo")
        return Identity(
            MODERN_REVISION, as_object(info), as_object(result.get("capabilities")), result.get("instructions")
        )

    async def _initialize(self) -> Identity:
        self.phase = "'initialize'"
        offered = HANDSHAKE_REVISIONS[0] if self._protocol == "auto" else self._protocol
        for revision in HANDSHAKE_REVISIONS[HANDSHAKE_REVISIONS.index(offered) :]:
            capabilities = _declared(self._capabilities, revision)
            params = {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": CLIENT_INFO}
            try:
                return self._accept(await self._router.request("initialize", params))
            except RpcError as refusal:
                supported = _supported(refusal)
                if self._protocol == "auto" and refusal.code == UNSUPPORTED_VERSION and MODERN_REVISION in supported:
                    return await self._discover()
                # A server should counter with a revision of its own, but some only refuse, and with no code for it.
                about_version = supported or "version" in refusal.message.lower()
                if self._protocol != "auto" or not about_version or revision == HANDSHAKE_REVISIONS[-1]:
                    raise
        raise AssertionError("the last revision returns or raises")

    def _accept(self, result: JsonObject) -> Identity:
        revision = result.get("protocolVersion")
        if revision not in HANDSHAKE_REVISIONS:
            hint = f"A handshake must settle on one of {', '.join(HANDSHAKE_REVISIONS)}."
            raise UnreachableError(f"the server chose the unknown protocol revision {revision!r}", hint)
        if self._protocol not in ("auto", revision):
            message = f"the server does not speak {self._protocol}; it offered {revision}"
            raise UnreachableError(message, "Remove 'protocol' to let the server choose.")
        info, capabilities = as_object(result.get("serverInfo")), as_object(result.get("capabilities"))
        return Identity(revision, info, capabilities, result.get("instructions"))

    async def _finish(self, identity: Identity) -> Identity:
        if identity.is_modern:
            return identity
        headers = routing_headers(identity.protocol, "", {})
        self._router.notify("notifications/initialized", headers=headers)
        if "logging" in identity.capabilities and self._log_level != "none":
            await self._ask_for_logs(headers)
        if self._router.lost:
            raise self._router.lost
        return identity

    async def _ask_for_logs(self, headers: dict[str, str]) -> None:
        """Logs are a courtesy: a server that declares them and cannot deliver still gets tested."""
        try:
            async with asyncio.timeout(_HANDSHAKE_PATIENCE if self._is_local else _HTTP_LOGGING_PATIENCE):
                with contextlib.suppress(RpcError, NoAnswerError):
                    await self._router.request("logging/setLevel", {"level": self._log_level}, headers)
        except TimeoutError:
            self._router.tap.warn("the server has not answered 'logging/setLevel', so logs may be missing")


def _offers_only_strangers(error: BaseException | None) -> bool:
    """Whether a modern server has named its revisions, and we speak none of them."""
    offered = _supported(error) if isinstance(error, RpcError) and error.code == UNSUPPORTED_VERSION else []
    return bool(offered) and not any(revision in offered for revision in (MODERN_REVISION, *HANDSHAKE_REVISIONS))


def _supported(refusal: RpcError) -> list[Json]:
    return as_list(as_object(refusal.error.get("data")).get("supported"))


def _succeeded(task: asyncio.Task[Identity]) -> bool:
    if not task.done() or task.cancelled():
        return False
    if (error := task.exception()) and not isinstance(error, WorkbenchError):
        raise error
    return error is None
