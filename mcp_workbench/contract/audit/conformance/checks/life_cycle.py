"""A session from its opening to its end."""

import asyncio
from collections.abc import AsyncIterator

from mcp_workbench.client.router import CANCELLED
from mcp_workbench.client.transport.process import happens_within
from mcp_workbench.contract.audit.conformance.check import LEGACY, Requirement, breach, check
from mcp_workbench.contract.audit.conformance.checks.messages import settled
from mcp_workbench.contract.audit.conformance.exchange import Exchange
from mcp_workbench.contract.audit.conformance.subject import Subject
from mcp_workbench.contract.audit.conformance.wire import NotChecked, StdioWire
from mcp_workbench.contract.audit.observing import EXIT_PATIENCE
from mcp_workbench.contract.audit.rule import Defect
from mcp_workbench.contract.audit.rules import sessions
from mcp_workbench.core.durations import format_duration

UNKNOWN_REVISION = "1999-01-01"

_SLOW_SECONDS = 0.25
_PAUSE_SECONDS = 0.1
_NONE_IS_SLOW = "no read-only tool takes long enough to be cancelled"
_CANCELLATION_PAGES = ("basic/utilities/cancellation", "basic/patterns/cancellation")


@check(
    "error",
    Requirement("A ping MUST promptly get an empty result", "basic/utilities/ping#behavior-requirements"),
    summary="A ping does not get an empty result",
    fix="Answer 'ping' with {}. Clients take anything else for a dead connection.",
    revisions=LEGACY,
)
async def ping(subject: Subject) -> AsyncIterator[Defect]:
    asked = await subject.wire.ask("ping")
    if not asked.succeeded:
        yield breach(f"a ping got {asked.outcome}", asked)
    elif asked.result.keys() - {"_meta"}:
        yield breach("the result of a ping is not empty", asked)


@check(
    "error",
    Requirement(
        "A cancellation may come too late, which a server MUST cope with. One that is invalid SHOULD be ignored",
        *(f"{page}#timing-considerations" for page in _CANCELLATION_PAGES),
    ),
    summary="Cancelling a request that has ended, or never was, stops the server",
    fix="Ignore a cancellation whose request is not running.",
)
async def late_cancellation(subject: Subject) -> AsyncIterator[Defect]:
    if subject.is_modern and subject.transport == "http":
        raise NotChecked("over HTTP this revision cancels by closing the response")
    ended = await subject.plain()
    sent = [await subject.wire.notify(CANCELLED, {"requestId": request_id}) for request_id in (ended.id, 900051)]
    if not (after := await subject.plain()).replies:
        yield breach(f"after two such cancellations, a request got {after.outcome}", *sent, after)
    await settled(subject, sent[-1])


@check(
    "warning",
    Requirement(
        "A server SHOULD stop a request that is cancelled, and not answer it. From 2026-07-28, on stdio, it MUST NOT "
        "send anything more for it, unless it cannot be cancelled",
        f"{_CANCELLATION_PAGES[0]}#behavior-requirements",
        "basic/transports/stdio#cancellation",
    ),
    summary="A call that is cancelled stops the server, or is answered all the same",
    fix="Stop the work when its request is cancelled, and send neither progress nor a reply for it.",
)
async def cancelled_call(subject: Subject) -> AsyncIterator[Defect]:
    slow = [sample for sample in await subject.samples() if sample[2].seconds >= _SLOW_SECONDS]
    if not slow:
        raise NotChecked(_NONE_IS_SLOW)
    (tool, arguments, before), wire = max(slow, key=lambda sample: sample[2].seconds), subject.wire
    call = subject.start_call(tool, arguments)
    if await happens_within(call.ended, _PAUSE_SECONDS):
        raise NotChecked(_NONE_IS_SLOW)
    await wire.cancel(call)
    # What was under way when the server read the cancellation has come by the second reply after it.
    await subject.when_free()
    await subject.plain()
    seen = len(call.replies) + len(call.notifications)
    await happens_within(call.ended, before.seconds + 2 * _PAUSE_SECONDS)
    if len(call.replies) + len(call.notifications) > seen:
        what = "answered" if call.replies else "reported progress on"
        message = f"it {what} a call to '{tool['name']}' after it had read the cancellation"
        # The page on cancellation excuses a request that cannot be cancelled, and only the server knows which.
        yield breach(message, call, severity="warning" if subject.is_modern else "note")


@check(
    "warning",
    Requirement(
        "Closing its input is how a client ends a server. From 2026-07-28 the server SHOULD then exit promptly",
        "basic/lifecycle#shutdown",
        "basic/transports/stdio#shutdown",
    ),
    summary=sessions.outlives_input.summary,
    fix=sessions.outlives_input.fix,
    transports=["stdio"],
    alone=True,
)
async def outlives_input(subject: Subject) -> AsyncIterator[Defect]:
    patience = min(subject.patience, EXIT_PATIENCE)
    async with subject.fresh() as wire:  # One that has no work left over from another check.
        assert isinstance(wire, StdioWire)
        await wire.open()
        last = await wire.ask(subject.plain_method)
        lingers = await wire.outlives_input(patience)
    if lingers:
        last.show("sent", "the end of the input")
        yield breach(f"it was still running {format_duration(patience)} after its input was closed", last)


@check(
    "error",
    Requirement(
        "Offered a revision that it lacks, a server MUST answer with one that it has. Offered that, it MUST agree",
        "basic/lifecycle#version-negotiation",
    ),
    summary="An unknown revision is agreed to, or not countered",
    fix="Keep a list of the revisions that you speak. Agree to those, and answer any other with the latest.",
    revisions=LEGACY,
    alone=True,
)
async def version_negotiation(subject: Subject) -> AsyncIterator[Defect]:
    async with subject.fresh() as wire:
        offer = await wire.initialize(UNKNOWN_REVISION)
    countered = offer.result.get("protocolVersion")
    if not offer.succeeded:
        # The same page has an example of such an error.
        message = f"the offer of {UNKNOWN_REVISION} got {offer.outcome}, not another revision"
        yield breach(message, offer, severity="note" if offer.error else "error")
    elif countered == UNKNOWN_REVISION:
        yield breach(f"it agreed to {UNKNOWN_REVISION}, which is no revision", offer)
    elif countered != subject.revision and isinstance(countered, str):
        async with subject.fresh() as wire:
            again = await wire.initialize(countered)
        if again.result.get("protocolVersion") != countered:
            yield breach(f"it proposed {countered}, and then did not agree to it", offer, again)


@check(
    "note",
    Requirement(
        "'initialize' MUST come first. Until the client confirms it, a server SHOULD NOT send any request but ping",
        "basic/lifecycle#initialization",
    ),
    summary="The server serves, or asks, before the opening is over",
    fix="Refuse all but 'ping' until 'initialize', and ask nothing until 'notifications/initialized'.",
    revisions=LEGACY,
    alone=True,
)
async def before_initialize(subject: Subject) -> AsyncIterator[Defect]:
    async with subject.fresh() as wire:
        early = None
        if subject.transport != "http" and subject.served:  # Over HTTP, a server without sessions cannot tell.
            early = wire.start(subject.plain_method)
            await asyncio.sleep(_PAUSE_SECONDS)
        opening = await wire.initialize(subject.revision)
        await asyncio.sleep(_PAUSE_SECONDS)
        requests = [call for call in wire.calls.notifications if "id" in call and call["method"] != "ping"]
    if early and early.succeeded:
        yield breach(f"it served '{subject.plain_method}' before 'initialize'", early)
    if requests:
        asked = Exchange.of_received(requests[0])
        yield breach(f"it sent '{requests[0]['method']}' before 'notifications/initialized'", opening, asked)
