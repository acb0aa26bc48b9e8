"""JSON-RPC itself: ids, notifications, unknown methods and malformed messages."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR
from mcp_workbench.contract.audit.conformance.check import JSON_RPC, Requirement, breach, check, must_fail, should_fail
from mcp_workbench.contract.audit.conformance.exchange import Exchange
from mcp_workbench.contract.audit.conformance.subject import NO_SUCH, Subject
from mcp_workbench.contract.audit.conformance.wire import StdioWire
from mcp_workbench.contract.audit.rule import Defect
from mcp_workbench.contract.audit.rules import sessions
from mcp_workbench.core.jsonvalue import Json, to_json

_STRAGGLER_SECONDS = 0.1


async def settled(subject: Subject, exchange: Exchange) -> Exchange:
    """For what may get no reply: wait until a later request has got one, and a little longer."""
    if subject.transport != "http":
        await subject.plain()
        await asyncio.sleep(_STRAGGLER_SECONDS)
    return exchange


@check(
    "error",
    Requirement(
        "A notification MUST get no reply. Over HTTP it MUST get 202 with no body, or an error status",
        "basic",
        "basic#notifications",
    ),
    summary=sessions.notification_answered.summary,
    fix=sessions.notification_answered.fix,
)
async def notification_answered(subject: Subject) -> AsyncIterator[Defect]:
    unknown = await settled(subject, await subject.wire.notify(f"notifications/{NO_SUCH}"))
    for what, sent in (("'notifications/initialized'", subject.wire.initialized), ("an unknown notification", unknown)):
        if sent.is_refused or not sent.frames:
            continue
        if subject.transport == "http" and (sent.status != 202 or sent.has_body):
            got = f"HTTP {sent.status}{' and a body' * sent.has_body}" if sent.status else "no HTTP response"
            yield breach(f"{what} got {got}, not an empty 202", sent)
            return
        if sent.replies:
            yield breach(f"a notification got {sent.outcome}", subject.wire.initialized, unknown)
            return


@check(
    "error",
    Requirement("A reply MUST have its request's id, which may be any text or integer", f"{JSON_RPC}#response_object"),
    summary="A request whose id is text, or 0, gets no reply or another id",
    fix="Copy the id unchanged, read and write UTF-8, and tell a notification by having no id, not by a false one.",
)
async def request_id(subject: Subject) -> AsyncIterator[Defect]:
    wire = subject.wire
    for sent in (0, "900001", "größe-1"):
        asked = await wire.finish(await wire.send_raw(wire.request(sent, subject.plain_method)))
        if not asked.replies:
            yield breach(f"a request with the id {to_json(sent)} got {asked.outcome}", asked)
        elif to_json(asked.reply.get("id")) != to_json(sent):
            yield breach(f"the id {to_json(sent)} came back as {to_json(asked.reply.get('id'))}", asked)
        if wire.lost:
            return


@check(
    "error",
    Requirement(
        "An unknown method MUST get an error, whose code is -32601. From 2026-07-28, over HTTP, that code and "
        "status 404 are a MUST too",
        f"{JSON_RPC}#error_object",
        "basic/transports/streamable-http#protocol-version-header",
    ),
    summary="An unknown method does not get error -32601",
    fix="Answer every method that is not served with error -32601. Clients try methods to learn what a server has.",
)
async def unknown_method(subject: Subject) -> AsyncIterator[Defect]:
    what, asked = "an unknown method", await subject.wire.ask(f"{NO_SUCH}/method")
    if subject.is_modern and subject.transport == "http":
        defects = must_fail(what, asked, METHOD_NOT_FOUND, status=404)
    else:
        defects = should_fail(what, asked, METHOD_NOT_FOUND, success="error")
    for defect in defects:
        yield defect


@check(
    "error",
    Requirement("A request with unusable params MUST get an error, whose code is -32602", f"{JSON_RPC}#error_object"),
    summary="A request that lacks a required parameter does not get error -32602",
    fix="Check a request's params before using them, and answer error -32602.",
)
async def invalid_params(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("tools")
    asked = await subject.wire.ask("tools/call", {"arguments": {}})
    what = "'tools/call' without a name"
    if asked.result.get("isError") is True:
        yield breach(f"{what} got a tool's error, not error {INVALID_PARAMS}", asked, severity="note")
    elif not (subject.is_modern and asked.status == 400):  # There it also lacks the header with the name.
        for defect in should_fail(what, asked, INVALID_PARAMS, success="error"):
            yield defect


@check(
    "error",
    Requirement(
        "Line ends, and nothing else, part the messages on stdio", "basic/transports#stdio", "basic/transports/stdio"
    ),
    summary="Messages that come together, or in pieces, are lost",
    fix="Collect the input and cut it at line ends. One read may hold several messages, or a part of one.",
    transports=["stdio"],
)
async def line_framing(subject: Subject) -> AsyncIterator[Defect]:
    wire = subject.wire
    assert isinstance(wire, StdioWire)
    requests = [wire.request(number, subject.plain_method) for number in (900011, 900012, 900013)]
    sent = await asyncio.gather(*map(wire.finish, await wire.send_in_pieces(requests, _STRAGGLER_SECONDS)))
    if missed := [asked for asked in sent if asked.reply.get("id") not in (asked.id, str(asked.id))]:
        yield breach(f"of three requests, written as two pieces, {len(missed)} got no reply", *sent)


@check(
    "error",
    Requirement("In 2025-03-26 alone, a server MUST accept a batch", "basic#batching"),
    summary="A batch of requests is not answered",
    fix="Answer each request of a JSON array, or stop agreeing to 2025-03-26: no other revision has batches.",
    revisions=["2025-03-26"],
)
async def batch(subject: Subject) -> AsyncIterator[Defect]:
    wire, ids = subject.wire, (900021, 900022)
    sent = await wire.send_raw([wire.request(number, subject.plain_method) for number in ids])
    await settled(subject, await wire.finish(sent))
    answered = [reply.get("id") for reply in sent.replies if "result" in reply]
    if not all(number in answered for number in ids):
        yield breach(f"a batch of two requests got {'only one result' if answered else sent.outcome}", sent)


def _of_malformed(what: str, sent: Exchange, codes: tuple[int, ...], transport: str) -> Iterator[Defect]:
    """No client may send these, so silence breaks only JSON-RPC's custom."""
    if sent.succeeded:
        yield breach(f"{what} got {sent.outcome}", sent)
    elif transport == "http" and sent.is_unanswered:
        yield breach(f"{what} got {sent.outcome}, not an error status", sent)
    elif sent.code not in codes and not (sent.status and 400 <= sent.status < 500):
        yield breach(f"{what} got {sent.outcome}, not error {codes[0]}", sent, severity="note")


@check(
    "error",
    Requirement(
        "Text that is not JSON gets error -32700. Over HTTP, what cannot be accepted MUST get an error status",
        f"{JSON_RPC}#error_object",
    ),
    summary="Text that is not JSON stops the server, or does not get error -32700",
    fix="Catch the parser's failure, answer error -32700 with a null id (over HTTP, with status 400), and read on.",
)
async def malformed_json(subject: Subject) -> AsyncIterator[Defect]:
    sent = await settled(subject, await subject.wire.send_raw('{"jsonrpc":"2.0","id":900031,"method":'))
    for defect in _of_malformed("a message that is cut short", sent, (PARSE_ERROR,), subject.transport):
        yield defect


@check(
    "error",
    Requirement(
        "JSON that is no request gets error -32600. Over HTTP, what cannot be accepted MUST get an error status",
        f"{JSON_RPC}#error_object",
    ),
    summary="JSON that is no request stops the server, is served, or does not get error -32600",
    fix="Check that a message is an object whose method is text, answer error -32600 if not, and read on.",
)
async def invalid_request(subject: Subject) -> AsyncIterator[Defect]:
    cases: dict[str, Json] = {
        "a request whose method is a number": {"jsonrpc": "2.0", "id": 900041, "method": 7},
        "a bare number": 7,
    }
    for what, message in cases.items():
        sent = await settled(subject, await subject.wire.send_raw(message))
        codes = (INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR)
        for defect in _of_malformed(what, sent, codes, subject.transport):
            yield defect
            return
