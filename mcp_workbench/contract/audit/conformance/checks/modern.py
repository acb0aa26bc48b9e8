"""What 2026-07-28 adds: requests that stand alone, routing headers and subscriptions."""

import base64
from collections.abc import AsyncIterator

from mcp_workbench.client.catalog import LISTS
from mcp_workbench.client.handshake import META
from mcp_workbench.client.protocol.error_codes import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    MISSING_CAPABILITY,
    UNSUPPORTED_VERSION,
)
from mcp_workbench.client.requests import parameter_headers
from mcp_workbench.client.router import LISTEN
from mcp_workbench.client.transport.process import happens_within
from mcp_workbench.contract.audit.conformance.check import LEGACY, MODERN, Requirement, breach, check, must_fail
from mcp_workbench.contract.audit.conformance.checks.life_cycle import UNKNOWN_REVISION
from mcp_workbench.contract.audit.conformance.exchange import Exchange, Headers
from mcp_workbench.contract.audit.conformance.subject import NO_SUCH, Subject
from mcp_workbench.contract.audit.conformance.wire import NotChecked
from mcp_workbench.contract.audit.rule import Defect
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, to_json
from mcp_workbench.core.text import listing

_HTTP = "basic/transports/streamable-http"
_VERSION = "mcp-protocol-version"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


@check(
    "note",
    Requirement("Every result SHOULD name the server in its _meta", "basic#_meta"),
    summary="A result does not say which server gave it",
    fix=f"Put the server's name and version under '{META}serverInfo' in each result's _meta.",
    revisions=MODERN,
)
async def server_info(subject: Subject) -> AsyncIterator[Defect]:
    for method, asked in (("server/discover", subject.wire.opening), (subject.plain_method, await subject.plain())):
        if asked.succeeded and f"{META}serverInfo" not in as_object(asked.result.get("_meta")):
            yield breach(f"the result of '{method}' has no serverInfo", asked)
            return


@check(
    "error",
    Requirement(
        "A request whose _meta lacks the revision or the client's capabilities MUST get error -32602, and HTTP 400",
        "basic#_meta",
    ),
    summary="A request without a required field of _meta is not refused, or one without an optional field is",
    fix="Read the revision and the capabilities from each request, never from an earlier one. clientInfo is optional.",
    revisions=MODERN,
)
async def request_meta(subject: Subject) -> AsyncIterator[Defect]:
    wire = subject.wire
    for field in ("clientCapabilities", "protocolVersion"):
        asked = await wire.ask(subject.plain_method, {"_meta": wire.meta(**{field: None})})
        # A header that names a revision does not match a body that names none.
        codes = (INVALID_PARAMS, HEADER_MISMATCH) if field == "protocolVersion" else (INVALID_PARAMS,)
        for defect in must_fail(f"a request without {field}", asked, *codes, status=400):
            yield defect
    asked = await wire.ask(subject.plain_method, {"_meta": wire.meta(clientInfo=None)})
    if not asked.succeeded:
        yield breach(f"a request without clientInfo, which is optional, got {asked.outcome}", asked)


@check(
    "error",
    Requirement(
        "A revision that the server lacks MUST get error -32022 with those that it has, and HTTP 400",
        "basic/versioning#protocol-version-negotiation",
    ),
    summary="A request in an unknown revision does not get error -32022 with the supported ones",
    fix="Check the revision of every request, and list yours in the error's data.supported.",
    revisions=MODERN,
)
async def unsupported_version(subject: Subject) -> AsyncIterator[Defect]:
    wire, revision = subject.wire, "2999-01-01"
    headers = {_VERSION: revision} if subject.transport == "http" else None
    asked = await wire.ask(subject.plain_method, {"_meta": wire.meta(protocolVersion=revision)}, headers)
    for defect in must_fail(f"a request in the revision {revision}", asked, UNSUPPORTED_VERSION, status=400):
        yield defect
        return
    if subject.revision not in as_list(as_object(asked.error.get("data")).get("supported")):
        yield breach(f"the error's data.supported does not list {subject.revision}", asked)


@check(
    "error",
    Requirement(
        "A routing header that is missing, or differs from the body once it is decoded, MUST get HTTP 400 and "
        "error -32020",
        f"{_HTTP}#server-validation",
    ),
    summary="MCP-Protocol-Version, Mcp-Method or Mcp-Name is not held against the body",
    fix="Decode each header, compare it with the body, and refuse a difference. Gateways route by the headers alone.",
    revisions=MODERN,
    transports=["http"],
)
async def routing_header(subject: Subject) -> AsyncIterator[Defect]:
    wire, plain, name = subject.wire, subject.plain_method, f"{NO_SUCH}-item"
    cases: list[tuple[str, str, JsonObject, Headers]] = [
        ("a request without Mcp-Method", plain, {}, {"mcp-method": None}),
        ("an Mcp-Method that differs", plain, {}, {"mcp-method": "resources/templates/list"}),
        ("a revision that differs from its header", plain, {"_meta": wire.meta(protocolVersion=UNKNOWN_REVISION)}, {}),
    ]
    methods = {"tools": "tools/call", "prompts": "prompts/get"}
    named = next((method for capability, method in methods.items() if capability in subject.capabilities), None)
    if named:
        cases.append(("a request without Mcp-Name", named, {"name": name}, {"mcp-name": None}))
        cases.append(("an Mcp-Name that differs", named, {"name": name}, {"mcp-name": f"{NO_SUCH}-other"}))
    for what, method, params, headers in cases:
        asked = await wire.ask(method, params, headers)
        codes = (HEADER_MISMATCH,) if headers else (HEADER_MISMATCH, UNSUPPORTED_VERSION)  # Both are true of it.
        for defect in must_fail(what, asked, *codes, status=400):
            yield defect
    if named:
        encoded = f"=?base64?{base64.b64encode(name.encode()).decode()}?="
        if (asked := await wire.ask(named, {"name": name}, {"mcp-name": encoded})).code == HEADER_MISMATCH:
            yield breach("an Mcp-Name in Base64 was refused, though it matches", asked)


@check(
    "error",
    Requirement(
        "An Mcp-Param header that is missing, or differs from its argument, MUST get HTTP 400 and error -32020",
        f"{_HTTP}#server-behavior-for-custom-headers",
    ),
    summary="An Mcp-Param header is not held against its argument",
    fix="Compare each argument that has x-mcp-header with its header before the tool runs.",
    revisions=MODERN,
    transports=["http"],
)
async def parameter_header(subject: Subject) -> AsyncIterator[Defect]:
    for tool, arguments in subject.callable_tools():
        if headers := parameter_headers(tool, {"arguments": arguments}):
            name = next(iter(headers))
            for what, value in ((f"a call without {name}", None), (f"an {name} that differs", f"{NO_SUCH}-value")):
                call = await subject.wire.finish(subject.start_call(tool, arguments, {**headers, name: value}))
                for defect in must_fail(what, call, HEADER_MISMATCH, status=400):
                    yield defect
            return
    raise NotChecked("no read-only tool has a required argument with x-mcp-header")


@check(
    "error",
    Requirement(
        "A subscription MUST be acknowledged, with its id and with those of the wanted kinds that will be sent",
        "basic/patterns/subscriptions#acknowledgment",
    ),
    summary="A subscription is not acknowledged, or with more than was asked for",
    fix=f"Begin with '{_ACKNOWLEDGED}', with the request's id under '{META}subscriptionId' in _meta.",
    revisions=MODERN,
)
async def subscription(subject: Subject) -> AsyncIterator[Defect]:
    changing = (kind for kind in LISTS if as_object(subject.capabilities.get(kind)).get("listChanged"))
    if not (kind := next(changing, None)):
        raise NotChecked("it declares no list that changes")
    wanted = {f"{kind}ListChanged": True}
    stream = subject.wire.start(LISTEN, {"notifications": wanted})
    await happens_within(stream.heard, subject.patience)
    await subject.plain()
    await subject.wire.cancel(stream)
    if stream.error or stream.is_refused:
        raise NotChecked(f"'{LISTEN}' got {stream.outcome}")
    # The rules on every message judge the order, the ids and the kinds of what it carries.
    acknowledgement = next((item for item in stream.notifications if item["method"] == _ACKNOWLEDGED), None)
    promised = as_object(as_object(as_object(acknowledgement).get("params")).get("notifications"))
    if acknowledgement is None:
        yield breach("no acknowledgement came with the subscription's id", stream)
    elif more := [name for name, is_on in promised.items() if is_on and name not in wanted]:
        yield breach(f"the acknowledgement promises {listing(more)}, which was not asked for", stream)


@check(
    "error",
    Requirement("Over HTTP, error -32021 for a capability that the client lacks MUST have status 400", "basic#_meta"),
    summary="Error -32021 comes with another status than 400",
    fix="Look at the client's capabilities before the response begins, and answer HTTP 400.",
    revisions=MODERN,
    transports=["http"],
)
async def missing_capability(subject: Subject) -> AsyncIterator[Defect]:
    refused = [(tool, call) for tool, _, call in await subject.samples() if call.code == MISSING_CAPABILITY]
    if not refused:
        raise NotChecked("no read-only tool that was called needs a capability")
    for tool, call in refused:
        for defect in must_fail(f"a call to '{tool['name']}'", call, MISSING_CAPABILITY, status=400):
            yield defect


@check(
    "error",
    Requirement(
        "A server MUST NOT rely on earlier requests, and its lists MUST NOT vary by connection", "basic#statelessness"
    ),
    summary="A first request that is not 'server/discover' fails, or a list differs on another connection",
    fix="Keep nothing for a connection: each request carries all that is needed to answer it.",
    revisions=MODERN,
)
async def statelessness(subject: Subject) -> AsyncIterator[Defect]:
    if not subject.served:
        raise NotChecked("it serves no list")
    # Resources may rightly come and go, or be named after the process.
    kinds = [kind for kind in subject.served if kind in ("tools", "prompts")]
    used = {kind: await subject.wire.ask(LISTS[kind].method) for kind in kinds}
    async with subject.fresh() as wire:
        first = await wire.ask(subject.plain_method, patience=subject.settings.connect_timeout)
        if not first.succeeded:
            yield breach(f"'{subject.plain_method}' as a connection's first request got {first.outcome}", first)
            return
        for kind, before in used.items():
            after = await wire.ask(LISTS[kind].method)
            names = [_names(kind, asked) for asked in (before, after)]
            is_whole = all(asked.succeeded and "nextCursor" not in asked.result for asked in (before, after))
            if is_whole and (differing := sorted(names[0] ^ names[1])):
                yield breach(f"only one of two connections lists {listing(differing, 5)}", before, after)


def _names(kind: str, asked: Exchange) -> set[str]:
    return {str(as_object(item).get("name")) for item in as_list(asked.result.get(kind))}


@check(
    "note",
    Requirement(
        "A server that refuses 'initialize' SHOULD name its revisions in the error",
        "basic/versioning#backward-compatibility-with-initialization-based-versions",
    ),
    summary="A client of an earlier revision is turned away without being told why",
    fix="Name the revisions that you speak in the error. It is all that such a client can show its user.",
    revisions=MODERN,
    alone=True,
)
async def earlier_client(subject: Subject) -> AsyncIterator[Defect]:
    async with subject.fresh(revision=LEGACY[0]) as wire:
        opening = await wire.initialize(LEGACY[0])
    if (agreed := opening.result.get("protocolVersion")) in LEGACY:
        subject.notes.append(f"The server also speaks {agreed}, which --protocol {agreed} tests.")
    elif subject.revision not in to_json(opening.error):
        yield breach(f"'initialize' got {opening.outcome}, which does not name {subject.revision}", opening)
