"""What HTTP adds in every revision: origins, tokens, streams and sessions."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, cast

from mcp_workbench.contract.audit.conformance.check import LEGACY, Requirement, breach, check, since
from mcp_workbench.contract.audit.conformance.checks.life_cycle import UNKNOWN_REVISION
from mcp_workbench.contract.audit.conformance.exchange import Exchange
from mcp_workbench.contract.audit.conformance.subject import NO_SUCH, Subject
from mcp_workbench.contract.audit.conformance.wire import NotChecked
from mcp_workbench.contract.audit.rule import Defect
from mcp_workbench.contract.audit.rules import sessions

if TYPE_CHECKING:
    from mcp_workbench.contract.audit.conformance.http_wire import HttpWire

_SESSION = "mcp-session-id"
_STREAMABLE = since("2025-03-26", LEGACY)
_LISTENING_SECONDS = 0.1


def _session_of(subject: Subject) -> str:
    if subject.http.session is None:
        raise NotChecked("it keeps no sessions")
    return subject.http.session


@check(
    "error",
    Requirement(
        "A server MUST validate the Origin header. From 2025-11-25 a foreign one MUST get HTTP 403",
        "basic/transports#security-warning",
        "basic/transports/streamable-http#security-&-endpoint",
    ),
    summary="A request from another site's page is served",
    fix="Answer HTTP 403 when Origin is present and not one of yours. Without that, any web page can reach the server.",
    transports=["http", "sse"],
)
async def foreign_origin(subject: Subject) -> AsyncIterator[Defect]:
    asked = await subject.plain({"origin": f"https://{NO_SUCH}.example"})
    if not asked.is_refused:
        yield breach(f"a request with a foreign Origin got {asked.outcome}", asked)
    elif asked.status != 403 and subject.revision >= "2025-11-25" and subject.transport == "http":
        yield breach(f"a request with a foreign Origin got HTTP {asked.status}, not 403", asked)


@check(
    "error",
    Requirement("A token that is not valid MUST get HTTP 401", "basic/authorization#token-handling"),
    summary="A server that wants a token takes a made-up one, or does not answer it with 401",
    fix="Verify the token on every request, also within a session, and answer HTTP 401 if that fails.",
    revisions=since("2025-03-26"),
    transports=["http", "sse"],
)
async def invalid_token(subject: Subject) -> AsyncIterator[Defect]:
    if not subject.http.has_credentials:
        raise NotChecked("no bearer token is in use")
    if not (await subject.plain({"authorization": None})).is_refused:
        raise NotChecked("it also serves without a token")
    asked = await subject.plain({"authorization": f"Bearer {NO_SUCH}-token"})
    if asked.status != 401:
        yield breach(f"a made-up token got {asked.outcome}, not HTTP 401", asked)


@check(
    "error",
    Requirement(
        "An unknown revision in MCP-Protocol-Version MUST get HTTP 400", "basic/transports#protocol-version-header"
    ),
    summary="An unknown revision in the MCP-Protocol-Version header does not get HTTP 400",
    fix="Hold the header against the revisions that you speak, and answer HTTP 400 for any other.",
    revisions=since("2025-06-18", LEGACY),
    transports=["http"],
)
async def version_header(subject: Subject) -> AsyncIterator[Defect]:
    asked = await subject.plain({"mcp-protocol-version": UNKNOWN_REVISION})
    if asked.status != 400:
        yield breach(f"the revision {UNKNOWN_REVISION} got {asked.outcome}, not HTTP 400", asked)


@check(
    "error",
    Requirement(
        "A GET MUST get an event stream or HTTP 405. That stream MUST NOT carry replies, nor a message that "
        "another stream has",
        "basic/transports#listening-for-messages-from-the-server",
    ),
    summary="A GET gets neither an event stream nor HTTP 405, or its stream carries replies",
    fix="Answer GET with 405 unless you stream on it, and send each reply only in the response to its request.",
    revisions=_STREAMABLE,
    transports=["http"],
)
async def get_stream(subject: Subject) -> AsyncIterator[Defect]:
    stream = await subject.http.without_body("GET")
    if stream.status is None and not subject.wire.lost:
        raise NotChecked("a GET got no response, as when a stream holds its head back until the first event")
    if stream.status == 200 and stream.content_type == "text/event-stream":
        asked = await subject.plain()
        await asyncio.sleep(_LISTENING_SECONDS)
        await subject.wire.cancel(stream)
        if stream.replies:
            yield breach("a reply came on the stream that GET opened", asked, stream)
    elif stream.status != 405:
        yield breach(f"a GET got {stream.outcome}, not an event stream or HTTP 405", stream)


@check(
    "error",
    Requirement(
        "An event's id MUST be unique among all streams of its session", "basic/transports#resumability-and-redelivery"
    ),
    summary="Two events of one session have the same id",
    fix="Count events for the whole session, or put the stream's own name into each id.",
    revisions=_STREAMABLE,
    transports=["http"],
)
async def event_id(subject: Subject) -> AsyncIterator[Defect]:
    await subject.plain()
    await subject.plain()
    if not subject.http.event_ids:
        raise NotChecked("it sends no events with ids")
    first: dict[bytes, Exchange] = {}
    for name, exchange in subject.http.event_ids:
        if first.setdefault(name, exchange) is not exchange:
            yield breach(f"two streams have an event '{name.decode(errors='replace')}'", first[name], exchange)
            return


@check(
    "error",
    Requirement(
        "A session's id MUST be visible ASCII. A request that lacks it SHOULD get HTTP 400",
        "basic/transports#session-management",
    ),
    summary="The session's id is not visible ASCII, or a request without it does not get HTTP 400",
    fix="Use a random UUID as the id, and answer HTTP 400 to all but 'initialize' without it.",
    revisions=_STREAMABLE,
    transports=["http"],
)
async def session_id(subject: Subject) -> AsyncIterator[Defect]:
    if stranger := re.search(r"[^!-~]", _session_of(subject)):
        yield breach(f"the session's id holds the byte 0x{ord(stranger[0]):02X}", subject.wire.opening)
    asked = await subject.plain({_SESSION: None})
    if asked.status != 400:
        yield breach(f"a request without the id got {asked.outcome}, not HTTP 400", asked, severity="note")


@check(
    "error",
    Requirement(
        "A server at a URL serves many clients, and MUST answer the opening of each",
        "basic/transports",
        "basic/transports/streamable-http",
    ),
    summary=sessions.second_session.summary,
    fix=sessions.second_session.fix,
    transports=["http", "sse"],
)
async def second_session(subject: Subject) -> AsyncIterator[Defect]:
    async with subject.fresh(beside=True) as second:
        if not await second.open():
            yield breach(f"a second client's opening got {second.opening.outcome}", second.opening)
            return
        if subject.http.session and cast("HttpWire", second).session == subject.http.session:
            yield breach("two clients were given the same session id", subject.wire.opening, second.opening)
            cast("HttpWire", second).session = None  # Ending it would end the first.
            return
        for which, wire in (("second", second), ("first", subject.wire)):
            if not (asked := await wire.ask(subject.plain_method)).succeeded:
                yield breach(f"with two clients, the {which} one's request got {asked.outcome}", asked)
                return


@check(
    "error",
    Requirement("Once a session has ended, a request in it MUST get HTTP 404", "basic/transports#session-management"),
    summary="A request in a session that has ended does not get HTTP 404",
    fix="Answer HTTP 404 for a session that you no longer have. Only that tells a client to open a new one.",
    revisions=_STREAMABLE,
    transports=["http"],
)
async def ended_session(subject: Subject) -> AsyncIterator[Defect]:
    _session_of(subject)
    ending = await subject.http.without_body("DELETE")
    if ending.status is None or ending.status >= 300:
        raise NotChecked(f"it lets no client end its session: DELETE got {ending.outcome}")
    asked = await subject.plain()
    subject.http.session = None
    await subject.drop()
    if asked.status != 404:
        yield breach(f"after DELETE, a request in the session got {asked.outcome}, not HTTP 404", ending, asked)
