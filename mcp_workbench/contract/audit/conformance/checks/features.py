"""Tools, resources, prompts, pages and logs."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator

from mcp_workbench.client.catalog import LISTS, NOUNS
from mcp_workbench.client.precheck import Validators, output_fault
from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS, MISSING_RESOURCE
from mcp_workbench.contract.audit.conformance.check import Requirement, breach, check, must_fail, should_fail, since
from mcp_workbench.contract.audit.conformance.exchange import Exchange
from mcp_workbench.contract.audit.conformance.subject import NO_SUCH, Subject
from mcp_workbench.contract.audit.conformance.wire import NotChecked
from mcp_workbench.contract.audit.rule import SERVER, Defect, Item
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object
from mcp_workbench.core.text import plural
from mcp_workbench.schema.validation import UnusableSchemaError

_MAX_ITEMS = 3
_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_META_KEY = re.compile(rf"(?P<prefix>{_LABEL}(?:\.{_LABEL})*/)?(?:[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?)?")


def _is_tool_success(call: Exchange) -> bool:
    result = call.result
    return call.succeeded and result.get("isError") is not True and result.get("resultType", "complete") == "complete"


@check(
    "note",
    Requirement(
        "A cursor that the server never gave SHOULD get error -32602", "server/utilities/pagination#error-handling"
    ),
    summary="A made-up cursor does not get error -32602",
    fix="Refuse a cursor that you did not give, with error -32602. A server without pages gives none.",
)
async def invalid_cursor(subject: Subject) -> AsyncIterator[Defect]:
    if not subject.served:
        raise NotChecked("it serves no list")
    told = set()
    for method in (LISTS[kind].method for kind in subject.served):
        asked = await subject.wire.ask(method, {"cursor": f"{NO_SUCH}-cursor"})
        for defect in should_fail(f"'{method}' with a made-up cursor", asked, INVALID_PARAMS):
            if asked.outcome not in told:
                told.add(asked.outcome)
                yield defect
        if subject.wire.lost:
            return


@check(
    "error",
    Requirement(
        "An unknown tool is a protocol error, such as -32602. A server MUST validate a call's input",
        "server/tools#error-handling",
    ),
    summary="A call to a tool that does not exist succeeds, or does not get error -32602",
    fix="Answer error -32602 for a name that is not listed.",
)
async def unknown_tool(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("tools")
    asked = await subject.wire.ask("tools/call", {"name": f"{NO_SUCH}-tool", "arguments": {}})
    if asked.result.get("isError") is True:
        yield breach(f"an unknown tool got a result with isError, not error {INVALID_PARAMS}", asked, severity="note")
    else:
        for defect in should_fail("an unknown tool", asked, INVALID_PARAMS, success="error"):
            yield defect


@check(
    "error",
    Requirement("A server MUST validate the input of every tool", "server/tools#security-considerations"),
    summary="A read-only tool succeeds without its required arguments",
    fix="Hold the arguments against the inputSchema before the tool runs, or stop calling them required.",
)
async def unchecked_input(subject: Subject) -> AsyncIterator[Defect]:
    tools = [tool for tool in subject.read_only_tools() if as_list(as_object(tool.get("inputSchema")).get("required"))]
    if not tools:
        raise NotChecked("no read-only tool has a required argument")
    for tool in tools[:_MAX_ITEMS]:
        call = await subject.wire.finish(subject.start_call(tool, {}))
        if _is_tool_success(call):
            yield breach(f"'{tool['name']}' succeeded without its required arguments", call)
        elif call.is_unanswered:
            yield breach(f"'{tool['name']}' without its required arguments got {call.outcome}", call)
            return


@check(
    "error",
    Requirement(
        "A call MUST be answered. From 2025-06-18 its structured result MUST fit the outputSchema", "server/tools"
    ),
    summary="A read-only tool stops the server, or its result breaks its outputSchema",
    fix="Return structuredContent that fits the schema, or correct the schema.",
)
async def tool_result(subject: Subject) -> AsyncIterator[Defect]:
    if not (samples := await subject.samples()):
        raise NotChecked("it has no read-only tool that can be called safely")
    if not any(_is_tool_success(call) for _, _, call in samples):
        raise NotChecked("no read-only tool succeeded with made-up arguments")
    for tool, _, call in samples:
        if not _is_tool_success(call) or subject.revision < "2025-06-18":
            continue
        try:
            if fault := output_fault(tool, call.result, Validators()):
                yield breach(fault, call)
        except UnusableSchemaError:  # The rules about schemas tell of that.
            continue


@check(
    "error",
    Requirement(
        "A missing resource SHOULD get error -32002. From 2026-07-28 it MUST get -32602, and never empty contents",
        "server/resources#error-handling",
    ),
    summary="Reading a resource that does not exist succeeds, or gets the wrong error",
    fix="Answer error -32602 in 2026-07-28, and -32002 before it.",
)
async def unknown_resource(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("resources")
    for uri, _ in list(subject.catalog.named("resources"))[:_MAX_ITEMS]:  # For the rules on every message.
        await subject.wire.ask("resources/read", {"uri": uri})
    await subject.when_free()
    what, asked = "an unknown resource", await subject.wire.ask("resources/read", {"uri": f"{NO_SUCH}://resource"})
    if asked.code != INVALID_PARAMS:  # Today's code is no fault in an earlier revision.
        judge = must_fail if subject.is_modern else should_fail
        for defect in judge(what, asked, INVALID_PARAMS if subject.is_modern else MISSING_RESOURCE):
            yield defect


@check(
    "note",
    Requirement(
        "An unknown prompt, or one that lacks a required argument, SHOULD get error -32602",
        "server/prompts#error-handling",
    ),
    summary="An unknown prompt, or one without its required arguments, does not get error -32602",
    fix="Check the prompt's name and its required arguments, and answer error -32602.",
)
async def invalid_prompt(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("prompts")
    asked = await subject.wire.ask("prompts/get", {"name": f"{NO_SUCH}-prompt"})
    for defect in should_fail("an unknown prompt", asked, INVALID_PARAMS):
        yield defect
    for name, prompt in list(subject.catalog.named("prompts"))[:_MAX_ITEMS]:
        asked = await subject.wire.ask("prompts/get", {"name": name, "arguments": {}})
        if any(as_object(argument).get("required") is True for argument in as_list(prompt.get("arguments"))):
            for defect in should_fail(f"'{name}' without its required arguments", asked, INVALID_PARAMS):
                yield defect
                return


@check(
    "note",
    Requirement("An unknown log level SHOULD get error -32602", "server/utilities/logging#error-handling"),
    summary="An unknown log level does not get error -32602",
    fix="Accept only the eight levels, from debug to emergency.",
)
async def invalid_log_level(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("logging")
    wire, level = subject.wire, f"{NO_SUCH}-level"
    if subject.is_modern:
        asked = await wire.ask(subject.plain_method, {"_meta": wire.meta(logLevel=level)})
    else:
        asked = await wire.ask("logging/setLevel", {"level": level})
    for defect in should_fail("an unknown log level", asked, INVALID_PARAMS):
        yield defect


@check(
    "error",
    Requirement(
        "A server that has resources, prompts, completions or logs MUST declare that capability",
        "basic/lifecycle#capability-negotiation",
        "server/discover",
    ),
    summary="Resources, prompts, completions or logs are served without their capability",
    fix="Declare the capability, or clients will never ask.",
)
async def undeclared_feature(subject: Subject) -> AsyncIterator[Defect]:
    wire, declared = subject.wire, subject.capabilities
    kinds = [kind for kind in ("resources", "prompts") if kind not in declared]
    for kind, asked in zip(kinds, await asyncio.gather(*(wire.ask(LISTS[k].method) for k in kinds)), strict=True):
        if items := as_list(asked.result.get(kind)):
            yield breach(f"it lists {plural(len(items), NOUNS[kind])} without declaring '{kind}'", asked)
    if "completions" not in declared and subject.revision >= "2025-03-26" and (params := _completion(subject)):
        asked = await wire.ask("completion/complete", params)
        if as_object(asked.result.get("completion")).get("values"):
            yield breach("it completes arguments without declaring 'completions'", asked)
    logs = (call for call in wire.calls.notifications if call["method"] == "notifications/message")
    if "logging" not in declared and not subject.is_modern and (log := next(logs, None)):  # Later, a violation.
        yield breach("it sends logs without declaring 'logging'", Exchange.of_received(log))


def _completion(subject: Subject) -> JsonObject | None:
    for name, prompt in subject.catalog.named("prompts"):
        for argument in map(as_object, as_list(prompt.get("arguments"))):
            return {
                "ref": {"type": "ref/prompt", "name": name},
                "argument": {"name": argument.get("name"), "value": ""},
            }
    return None


@check(
    "error",
    Requirement(
        "A key in _meta MUST begin and end with a letter or digit, after a prefix of dotted labels if it has one. "
        "An extension's name MUST have the prefix",
        "basic#_meta",
    ),
    summary="A key in a listed item's _meta, or an extension's name, is not well-formed",
    fix="Name it like com.example/my-key.",
    revisions=since("2025-06-18"),
)
async def meta_key(subject: Subject) -> AsyncIterator[Defect]:
    for defect in _ill_named(subject):
        yield defect


def _ill_named(subject: Subject) -> Iterator[Defect]:
    for kind, listed in LISTS.items():
        for index, (name, item) in enumerate(subject.catalog.named(kind)):
            for key in as_object(item.get("_meta")):
                if not _META_KEY.fullmatch(key):
                    at = Item(kind, name, item, (listed.field, index))
                    frames = tuple(Exchange.of_received({"_meta": {key: item["_meta"][key]}}).frames)
                    yield Defect(at, f"its _meta has the key '{key}'", ("_meta",), frames=frames)
    for key in as_object(subject.capabilities.get("extensions")) if subject.is_modern else ():
        if not ((parts := _META_KEY.fullmatch(key)) and parts["prefix"]):
            yield Defect(SERVER, f"it declares the extension '{key}'", frames=tuple(subject.wire.opening.frames))
