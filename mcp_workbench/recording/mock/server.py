"""A server that stands in for another, from a recording or from a contract."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import mcp_types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from pydantic import ValidationError

from mcp_workbench.client.call import QUESTION_KINDS
from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.client.handshake import META
from mcp_workbench.client.protocol.error_codes import INTERNAL_ERROR, INVALID_PARAMS, MISSING_RESOURCE
from mcp_workbench.client.protocol.revisions import BLOCKS_SINCE, revision_named
from mcp_workbench.collection.format.server_keys import HANDSHAKE_REVISIONS, MODERN_REVISION
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.recording.mock.generated import GeneratedAnswers, refused, text_result
from mcp_workbench.recording.mock.playback import Playback
from mcp_workbench.recording.recording_file import CALL_KINDS, RecordedCall
from mcp_workbench.recording.traffic import LIST_METHODS
from mcp_workbench.serving.toolbox import Context, without_surrogates

_OF_THE_ENVELOPE = ("resultType", "ttlMs", "cacheScope")
_HANDSHAKES = ("initialize", "server/discover")
_WITH_NOTICES = ("tools", "prompts", "resources")
_UNVERSIONED = "mock"
"""A lock keeps no version, and clients want one."""


@dataclass(frozen=True)
class FaultInjection:
    """The delays and failures that the mock adds to calls. The handshake and the lists are spared."""

    latency: tuple[float, float] = (0.0, 0.0)
    """The shortest and the longest wait."""
    fail_rate: float = 0.0
    seed: int = 0


def build_mock(catalog: Catalog, calls: Sequence[RecordedCall], injection: FaultInjection) -> Server[Any]:
    """Without recorded results, answers are made up from the contract."""
    calls = [RecordedCall(**without_surrogates(vars(call))) for call in calls]
    identity = replace(catalog.identity, **without_surrogates(vars(catalog.identity)))
    catalog = _with_unlisted(replace(catalog, identity=identity, items=without_surrogates(catalog.items)), calls)
    texts = {key: value for key, value in identity.info.items() if isinstance(value, str)}
    server: Server[Any] = Server(
        texts.get("name") or "workbench-mock",
        version=texts.get("version") or _UNVERSIONED,
        title=texts.get("title"),
        description=texts.get("description"),
        website_url=texts.get("websiteUrl"),
        icons=_icons(identity.info.get("icons")),
        instructions=identity.instructions if isinstance(identity.instructions, str) else None,
    )
    offered = {*identity.capabilities, *(LISTS[kind].capability for kind, items in catalog.items.items() if items)}
    kinds = {**LIST_METHODS, **CALL_KINDS}
    methods = [method for method, kind in kinds.items() if LISTS[kind].capability in (offered or {"tools"})]
    methods += ["completion/complete"] if "completions" in offered else []
    methods += ["logging/setLevel"] if "logging" in offered else []
    if as_object(identity.capabilities.get("resources")).get("subscribe"):
        methods += ["resources/subscribe", "resources/unsubscribe"]
    if any(_notices(identity.capabilities, name) for name in _WITH_NOTICES):
        listen = ListenHandler(InMemorySubscriptionBus())  # Nothing changes, so nothing is ever published.
        server.add_request_handler("subscriptions/listen", mcp_types.SubscriptionsListenRequestParams, listen)
    mock = _Mock(server, catalog, calls, injection)
    for method in methods:  # The SDK derives the capabilities from the handlers.
        server.add_request_handler(method, mcp_types.RequestParams, mock.handle)
    server.middleware.append(mock.unsieved)
    return server


def _icons(icons: Json) -> list[mcp_types.Icon] | None:
    try:
        return [mcp_types.Icon.model_validate(icon) for icon in as_list(icons)] or None
    except ValidationError:
        return None


def _notices(capabilities: JsonObject, name: str) -> JsonObject:
    declared = as_object(capabilities.get(name))
    return {flag: True for flag in ("listChanged", "subscribe") if declared.get(flag) is True}


def _as_declared(served: JsonObject, declared: JsonObject) -> JsonObject:
    """The SDK's capabilities follow from its handlers. The server's own flags and extensions are put back."""
    capabilities = {
        name: _notices(declared, name) if name in _WITH_NOTICES else value for name, value in served.items()
    }
    for name in ("experimental", "extensions"):
        # The mock runs no tasks.
        if kept := {key: value for key, value in as_object(declared.get(name)).items() if key != f"{META}tasks"}:
            capabilities[name] = kept
    return capabilities


def _with_unlisted(catalog: Catalog, calls: Sequence[RecordedCall]) -> Catalog:
    """A client need not list what it uses."""
    items = {kind: list(listed) for kind, listed in catalog.items.items()}
    for kind, name in dict.fromkeys((call.kind, call.name) for call in calls if not call.is_error):
        if kind == "resources" and not (catalog.items[kind] or catalog.items["templates"]):
            items[kind].append({"uri": name, "name": name})
        elif kind != "resources" and name not in dict(catalog.named(kind)):
            items[kind].append({"name": name, **({"inputSchema": {"type": "object"}} if kind == "tools" else {})})
    return replace(catalog, items=items)


class _Mock:
    def __init__(
        self, server: Server[Any], catalog: Catalog, calls: Sequence[RecordedCall], injection: FaultInjection
    ) -> None:
        self._server, self._catalog, self._injection = server, catalog, injection
        answered = [call for call in calls if call.result is not None or call.error is not None]
        self._playback = Playback(answered) if answered else None
        self._recorded_methods = {call.method for call in answered}
        self._generated = GeneratedAnswers(catalog)
        # Two, so that adding --latency does not change which calls fail.
        self._waits, self._failures = random.Random(injection.seed + 1), random.Random(injection.seed)

    async def unsieved(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """What a handler returns goes through the SDK's models, which drop unknown fields and reject a whole list
        for one odd tool. A mock must send what the server did."""
        if ctx.method in _HANDSHAKES:
            if self._playback:
                self._playback.rewind()
            opening = as_object(await call_next(ctx))
            declared = self._catalog.identity.capabilities
            return {**opening, "capabilities": _as_declared(opening["capabilities"], declared)}
        if not _is_modern(ctx) and ctx.session.client_params is None:
            return await call_next(ctx)  # The SDK refuses what comes before `initialize`.
        is_offered = ctx.method in (*LIST_METHODS, *CALL_KINDS) and self._server.get_request_handler(ctx.method)
        if is_offered or ctx.method in self._recorded_methods:  # A server has its own words for what it lacks.
            return self._in_envelope(ctx, await self.handle(ctx, None))
        return await call_next(ctx)

    async def handle(self, ctx: Context, _: object) -> JsonObject:
        if kind := LIST_METHODS.get(ctx.method):
            items = self._catalog.items[kind]
            items = list(map(_without_task, items)) if kind == "tools" else items
            return {LISTS[kind].field: list(map(_older_tool, items)) if self._is_older(ctx) else items}
        if ctx.method == "completion/complete":
            return {"completion": {"values": []}, **({"resultType": "complete"} if _is_modern(ctx) else {})}
        if ctx.method not in CALL_KINDS:
            return {}
        params = dict(ctx.params or {})
        wanted = RecordedCall.requested(ctx.method, params)
        if wanted is None or not isinstance(params.get("arguments") or {}, dict):
            raise MCPError(INVALID_PARAMS, f"{ctx.method} needs a name or a URI, and its arguments as an object.")
        if "inputResponses" not in params:
            await self._suffer()
        call = await self._play(ctx, self._playback, wanted) if self._playback else self._generated.answer(wanted)
        if call.error is not None:
            code = call.error["code"]
            if code == MISSING_RESOURCE and call.kind == "resources" and _is_modern(ctx):
                code = INVALID_PARAMS
            raise MCPError(code, str(call.error.get("message", "")), call.error.get("data"))
        result = dict(call.result or {})
        if self._is_older(ctx) and not isinstance(result.get("structuredContent", {}), dict):
            del result["structuredContent"]
        is_earlier = ctx.protocol_version < self._catalog.identity.protocol
        return _with_known_content(result, ctx.protocol_version) if is_earlier else result

    async def _suffer(self) -> None:
        fails = self._failures.random() < self._injection.fail_rate
        await asyncio.sleep(self._waits.uniform(*self._injection.latency))
        if fails:
            raise MCPError(INTERNAL_ERROR, "The mock failed this call, as --fail-rate asks.")

    async def _play(self, ctx: Context, playback: Playback, wanted: RecordedCall) -> RecordedCall:
        call = playback.next_for(wanted)
        if call and call.questions and all(_can_answer(ctx, question) for question in call.questions):
            questions = {f"q{number}": question for number, question in enumerate(call.questions, 1)}
            answers = as_object((ctx.params or {}).get("inputResponses"))
            if not _is_modern(ctx):
                answers = {key: await _ask(ctx, question) for key, question in questions.items()}
            elif not answers.keys() >= questions.keys():
                requests = {key: _request(ctx, question) for key, question in questions.items()}
                return replace(wanted, result={"resultType": "input_required", "inputRequests": requests})
            wanted.questions = [{**question, "answer": answers[key]} for key, question in questions.items()]
            call = playback.next_for(wanted)
        if call:
            playback.mark_served(call)
            return call
        if wanted.kind == "tools":  # As a result, so that a model gets to read it.
            return replace(wanted, result=text_result(playback.mismatch_message(wanted), is_error=True))
        return refused(
            wanted,
            playback.mismatch_message(wanted),
            MISSING_RESOURCE if wanted.kind == "resources" else INVALID_PARAMS,
        )

    def _is_older(self, ctx: Context) -> bool:
        """Whether the client is of an earlier era than the server was."""
        return self._catalog.identity.is_modern and not _is_modern(ctx)

    def _in_envelope(self, ctx: Context, result: JsonObject) -> JsonObject:
        """The result as the client's era has it, whichever it was recorded in."""
        meta = {key: value for key, value in as_object(result.get("_meta")).items() if not key.startswith(META)}
        body = {key: value for key, value in result.items() if key not in (*_OF_THE_ENVELOPE, "_meta")}
        if _is_modern(ctx):
            meta[f"{META}serverInfo"] = self._server.server_info_stamp
            body["resultType"] = result.get("resultType", "complete")
            if body["resultType"] == "complete" and ctx.method not in ("tools/call", "prompts/get"):
                body |= {"ttlMs": 0, "cacheScope": "private"}
        return {**body, "_meta": meta} if meta else body


def _is_modern(ctx: Context) -> bool:
    return ctx.protocol_version == MODERN_REVISION


def _older_tool(tool: Json) -> Json:
    """Before 2026-07-28 structured results are objects, and clients reject a list that promises anything else."""
    if as_object(as_object(tool).get("outputSchema", {"type": "object"})).get("type") == "object":
        return tool
    return {key: value for key, value in tool.items() if key != "outputSchema"}


def _without_task(tool: Json) -> Json:
    """The mock runs no tasks, and clients will not call a tool that requires one."""
    if as_object(as_object(tool).get("execution")).get("taskSupport") != "required":
        return tool
    return {key: value for key, value in tool.items() if key != "execution"}


def _with_known_content(result: JsonObject, revision: str) -> JsonObject:
    """A client rejects a whole result for one block of a kind that came after its revision."""
    unknown = [kind for kind, since in BLOCKS_SINCE.items() if revision < since]

    def known(block: Json) -> Json:
        if as_object(block).get("type") not in unknown:
            return block
        return {"type": "text", "text": f"[{block['type']}: {block.get('uri') or block.get('mimeType')}]"}

    def in_message(message: Json) -> Json:
        return {**message, "content": known(message["content"])} if "content" in as_object(message) else message

    for name, convert in (("content", known), ("messages", in_message)):
        if unknown and isinstance(result.get(name), list):
            result = {**result, name: list(map(convert, result[name]))}
    return result


def _can_answer(ctx: Context, question: JsonObject) -> bool:
    kind = QUESTION_KINDS.get(str(question.get("method")))
    declared = getattr(ctx.session.client_capabilities, kind, None) if kind else None
    if declared is None or not (_is_modern(ctx) or ctx.session.can_send_request):
        return False
    params = _request(ctx, question)["params"]
    if kind == "elicitation":
        modes = [mode for mode in ("form", "url") if getattr(declared, mode) is not None] or ["form"]
        if params.get("mode", "form") not in modes:
            return False
    elif ("tools" in params or "toolChoice" in params) and declared.tools is None:
        return False
    # A question that was faulty when it was recorded is asked as it was.
    method = question["method"]
    return not revision_named(ctx.protocol_version).requests[method](params) or all(
        revision_named(name).requests[method](params) for name in (HANDSHAKE_REVISIONS[0], MODERN_REVISION)
    )


def _request(ctx: Context, question: JsonObject) -> JsonObject:
    params = as_object(question.get("params"))
    if params.get("mode") == "url" and not _is_modern(ctx):  # 2026-07-28 has no such id.
        params = {"elicitationId": f"mock-{ctx.request_id}", **params}
    return {"method": question["method"], "params": params}


async def _ask(ctx: Context, question: JsonObject) -> Json:
    """A question that cannot be asked counts as answered the way it was."""
    is_form = question["method"] == "elicitation/create"
    model = mcp_types.ElicitRequest if is_form else mcp_types.CreateMessageRequest
    try:
        request = model.model_validate(_request(ctx, question))
    except ValidationError:
        return question.get("answer")
    expected = mcp_types.ElicitResult if is_form else mcp_types.CreateMessageResultWithTools
    related = ServerMessageMetadata(related_request_id=ctx.request_id)
    try:
        answer = await ctx.session.send_request(request, expected, metadata=related)
    except (MCPError, ValidationError):
        return None
    return answer.model_dump(by_alias=True, mode="json", exclude_none=True)
