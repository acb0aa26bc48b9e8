"""Watching how a live server lists and answers. No tool is called, no prompt got, and only apps' pages are read."""

import asyncio
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from mcp_workbench.client.call import Call
from mcp_workbench.client.catalog import LISTS, Catalog, read_list
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.protocol.apps import is_page_uri, page_of
from mcp_workbench.client.protocol.error_codes import METHOD_NOT_FOUND
from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.client.requests import request
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.servers.errors import HttpResponse, NoAnswerError, RpcError

_Remark = TypeVar("_Remark", bound=ProtocolViolation | str)

EXIT_PATIENCE = 5.0
"""How long a stdio server may take to exit once its input has closed."""

_REPEATS = 2
_MAX_REMARKS = 1000
_RECENT_REQUESTS = 20
_MAX_PAGES = 100


@dataclass
class Listing:
    """One reading of one list."""

    kind: str
    items: list[Json] = field(default_factory=list)
    pages: list[JsonObject] = field(default_factory=list)
    endless: str | None = None
    """Why the reading was given up, if the pages never ended."""
    failure: RpcError | NoAnswerError | None = None
    reconnected: bool = False

    @property
    def is_complete(self) -> bool:
        return not (self.endless or self.failure)

    def overlaps(self) -> dict[str, tuple[int, int]]:
        """The items that came again, unchanged, on a later page: by name, the numbers of both pages."""
        listed, found = LISTS[self.kind], dict[str, tuple[int, int]]()
        first_seen: dict[str, tuple[int, Json]] = {}
        for number, page in enumerate(self.pages, 1):
            for item in page[listed.field]:
                if isinstance(name := as_object(item).get(listed.identifier), str):
                    earlier, original = first_seen.setdefault(name, (number, item))
                    if earlier != number and original == item:
                        found.setdefault(name, (earlier, number))
        return found


@dataclass
class Observations:
    """What a live server was seen to do, for the rules about behaviour."""

    listings: dict[str, list[Listing]] = field(default_factory=dict)
    unserved: dict[str, str] = field(default_factory=dict)
    """By capability, how the request for it failed."""
    pages: dict[str, str | None] = field(default_factory=dict)
    """By the URI of each app's page that was read, what went wrong, if anything did."""
    stray_lines: list[str] = field(default_factory=list)
    violations: list[ProtocolViolation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    evidence: dict[ProtocolViolation | str, tuple[Frame, ...]] = field(default_factory=dict)
    """For each violation and stray line, its frame, after that of the request that it answers."""
    second_session: str | None = None
    """How a second client failed to connect."""
    acknowledgement: HttpResponse | None = None
    """The response that accepted a notification."""
    outlives_input: bool = False
    _sent: deque[Frame] = field(default_factory=lambda: deque(maxlen=_RECENT_REQUESTS))

    def on_frame(self, frame: Frame) -> None:
        if frame.kind == "sent":
            self._sent.append(frame)
        elif frame.kind == "stdout":
            self._note(self.stray_lines, frame.text, frame)
        elif frame.kind == "warning":
            _remark(self.warnings, frame.text)
        else:
            for violation in frame.violations:
                if violation.kind is ViolationKind.GLUED_OUTPUT:
                    self._note(self.stray_lines, frame.text.partition("{")[0], frame)
                else:
                    self._note(self.violations, violation, frame)

    def _note(self, remarks: list[_Remark], remark: _Remark, frame: Frame) -> None:
        _remark(remarks, remark)
        if len(self.evidence) < _MAX_REMARKS and remark not in self.evidence:
            reply_id = as_object(frame.message).get("id")
            asked = [sent for sent in self._sent if reply_id and as_object(sent.message).get("id") == reply_id]
            self.evidence[remark] = (*asked[-1:], frame)

    def orderable(self) -> list[str]:
        """The lists whose order is worth reading again."""
        return [kind for kind, (first, *_) in self.listings.items() if first.is_complete and len(first.items) > 1]


def _remark(remarks: list[_Remark], remark: _Remark) -> None:
    if len(remarks) < _MAX_REMARKS and remark not in remarks:
        remarks.append(remark)


async def observe(connection: Connection, timeout: float, observed: Observations) -> Catalog:
    capabilities = connection.identity.capabilities
    kinds = [kind for kind, listed in LISTS.items() if kind == "tools" or listed.capability in capabilities]
    catalog = Catalog(connection.identity)
    for listing in await asyncio.gather(*(_read(connection, kind, timeout) for kind in kinds)):
        observed.listings[listing.kind] = [listing]
        catalog.items[listing.kind] = listing.items
    if connection.lost:
        raise connection.lost
    # A subscription that is served never answers. One that is refused has been by the time the lists are read again.
    listening = asyncio.create_task(_listen(connection, observed))
    try:
        await asyncio.sleep(0)
        for kind in [kind for kind, (first,) in observed.listings.items() if first.is_complete] * _REPEATS:
            if observed.listings[kind][-1].is_complete and not connection.lost:
                observed.listings[kind].append(await _read(connection, kind, timeout))
    finally:
        listening.cancel()
        await asyncio.wait([listening])
    for capability, method, params in _harmless_requests(catalog, connection.log_level):
        if not connection.lost and (failure := await _failure(connection, method, params, Call(timeout))):
            observed.unserved[capability] = failure
    observed.acknowledgement = connection.http.acknowledgement
    return catalog


async def observe_again(connection: Connection, timeout: float, observed: Observations) -> None:
    """On a new connection. An order that comes from a hash set holds for as long as the process lives."""
    for kind in observed.orderable():
        listing = await _read(connection, kind, timeout)
        listing.reconnected = True
        observed.listings[kind].append(listing)


async def observe_second_client(first: Connection, timeout: float, observed: Observations) -> None:
    """While the first is connected. There is nothing to try on stdio, or in a revision without sessions."""
    if first.transport == "stdio" or first.identity.is_modern or first.lost:
        return
    known = replace(first.settings.without_program(), transport=first.transport, connect_timeout=timeout)
    second = Connection(known, Tap(first.tap.masker))
    try:
        await second.open()
    except NoAnswerError as error:
        note_second_client(error, observed)
    finally:
        await second.close()


def note_second_client(failure: NoAnswerError, observed: Observations) -> None:
    if not (failure.refusal and failure.refusal.status == 429):  # To limit the rate is a server's right.
        observed.second_session = observed.second_session or failure.message


async def read_pages(connection: Connection, catalog: Catalog, timeout: float, observed: Observations) -> None:
    """The ui:// resources that tools name. A host reads them unasked, so doing that is harmless."""
    named = (page[1] for _, tool in catalog.named("tools") if (page := page_of(tool)) and is_page_uri(page[1]))
    for uri in list(dict.fromkeys(named))[:_MAX_PAGES]:
        if connection.lost:
            return
        try:
            result = await request(connection, "resources/read", {"uri": uri}, Call(timeout))
        except RpcError as error:
            observed.pages[uri] = f"reading it failed with {error.message}"
        except NoAnswerError as error:
            observed.pages[uri] = f"reading it failed: {error.message}"
            return  # Each of the others might take as long.
        else:
            contents = map(as_object, as_list(as_object(result).get("contents")))
            has_content = any(content.get("text") or content.get("blob") for content in contents)
            observed.pages[uri] = None if has_content else "it is empty"


async def _read(connection: Connection, kind: str, timeout: float) -> Listing:
    listing = Listing(kind)
    try:
        listing.endless = await read_list(connection, kind, Call(timeout), listing.items, listing.pages.append)
    except (RpcError, NoAnswerError) as error:
        listing.failure = error
    return listing


async def _listen(connection: Connection, observed: Observations) -> None:
    capabilities = connection.identity.capabilities
    names = [name for name in ("tools", "prompts", "resources") if as_object(capabilities.get(name)).get("listChanged")]
    if connection.identity.is_modern and names:
        params = {"notifications": {f"{name}ListChanged": True for name in names}}
        if (failure := await _failure(connection, "subscriptions/listen", params, Call())) and not connection.lost:
            observed.unserved[f"{names[0]}.listChanged"] = failure


def _harmless_requests(catalog: Catalog, log_level: str) -> Iterator[tuple[str, str, JsonObject]]:
    """For each declared capability that has no list, a request that shows whether it is served."""
    capabilities, is_legacy = catalog.identity.capabilities, not catalog.identity.is_modern
    if "logging" in capabilities and is_legacy and log_level != "none":
        yield "logging", "logging/setLevel", {"level": log_level}
    if as_object(capabilities.get("resources")).get("subscribe") and is_legacy and catalog.items["resources"]:
        yield "resources.subscribe", "resources/subscribe", {"uri": next(catalog.named("resources"))[0]}
    if "completions" in capabilities and (completable := next(_completable(catalog), None)):
        reference, argument = completable
        yield "completions", "completion/complete", {"ref": reference, "argument": {"name": argument, "value": ""}}


def _completable(catalog: Catalog) -> Iterator[tuple[JsonObject, Json]]:
    for name, prompt in catalog.named("prompts"):
        for argument in as_list(prompt.get("arguments")):
            yield {"type": "ref/prompt", "name": name}, as_object(argument).get("name")
    for uri, _ in catalog.named("templates"):
        if variable := uri.partition("{")[2].partition("}")[0].partition(",")[0].strip("+#./;?&*"):
            yield {"type": "ref/resource", "uri": uri}, variable


async def _failure(connection: Connection, method: str, params: JsonObject, call: Call) -> str | None:
    """Any answer but "method not found" shows that something serves the method."""
    try:
        async with call.timed(f"'{method}'"):
            await connection.send(method, params, call)
    except RpcError as error:
        return f"'{method}' failed with {error.message}" if error.code == METHOD_NOT_FOUND else None
    except NoAnswerError as error:
        return f"'{method}' failed: {error.message}"
    return None
