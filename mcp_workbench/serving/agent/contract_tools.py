"""The tools that only look at what a server lists. None of them calls a tool."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import asdict

from mcp_workbench.authoring.starters import input_schema
from mcp_workbench.client.catalog import LISTS, Catalog, read_catalog
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.client.tap import Frame, Tap
from mcp_workbench.collection.model import DEFAULT_TIMEOUT
from mcp_workbench.contract.audit.auditing import AuditOptions, audit_catalog, audit_server
from mcp_workbench.contract.audit.findings import Audit
from mcp_workbench.contract.audit.reports.markdown import audit_markdown
from mcp_workbench.contract.cost import cost_of
from mcp_workbench.contract.diff.changes import changes_json
from mcp_workbench.contract.diff.compare import diff_catalogs
from mcp_workbench.contract.files import read_contract
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.core.text import one_line, suggest
from mcp_workbench.engine.servers import EVERY_QUESTION
from mcp_workbench.reports.github import job_summary
from mcp_workbench.schema.parameters import parameters
from mcp_workbench.serving.agent import tool as declare
from mcp_workbench.serving.agent.errors import AgentError
from mcp_workbench.serving.agent.sizes import page, shortened, text_page
from mcp_workbench.serving.agent.tool import Request, text, texts, whole

SOURCE = text("A registered target's name, or the path of a contract: a .lock or .json file.")

_MORE = {"next_offset": "integer?"}


@contextlib.asynccontextmanager
async def _connected(
    request: Request, name: str, on_frame: Callable[[Frame], None] = lambda frame: None
) -> AsyncIterator[Connection]:
    """Afresh each time, since the agent may just have changed the server's code."""
    targets, tap = request.bench.targets, Tap(request.masker)
    tap.listeners.append(on_frame)
    connection = Connection(targets.settings(targets.named(name), request.masker), tap, EVERY_QUESTION)
    try:
        await connection.open_to_look()
        yield connection
    finally:
        await asyncio.shield(connection.close())  # The SDK cancels a request again at every await.


def _stored(request: Request, source: str) -> Catalog | None:
    """None unless the source names a lock or contract file."""
    named = re.fullmatch(r"(.+?\.(?:lock|json))(?:#(.+))?", source, re.IGNORECASE)
    if named is None or "://" in source:
        return None
    return read_contract(request.bench.policy.file(named[1]), named[2])


async def catalog_of(request: Request, source: str) -> Catalog:
    """Masked."""
    if (catalog := _stored(request, source)) is None:
        async with _connected(request, source) as connection:
            catalog = await read_catalog(connection, DEFAULT_TIMEOUT)
            if connection.lost:
                raise connection.lost
    return catalog.masked(request.masker)


async def _audit_of(request: Request, source: str, options: AuditOptions) -> Audit:
    if (catalog := _stored(request, source)) is not None:
        return audit_catalog(catalog, request.masker, options)
    return await audit_server(lambda hear: _connected(request, source, hear), DEFAULT_TIMEOUT, options)


def _summary(kind: str, name: str, item: JsonObject) -> JsonObject:
    summary = {"kind": kind.removesuffix("s"), "name": name}
    entry: JsonObject = summary | {"description": one_line(as_text(item.get("description") or ""), 200)}
    if kind in ("tools", "prompts"):
        listed = parameters(input_schema(kind, name, item))
        entry["arguments"] = [f"{one.name}{'' if one.required else '?'}: {one.type}" for one in listed if not one.depth]
    return entry | ({"read_only": is_read_only(item)} if kind == "tools" else {})


@declare.tool(
    declare.LOOKS,
    {"server": "object", "counts": "object", "items": "object[]", "problems": "string[]", **_MORE},
    target=SOURCE,
    names=texts("Give the full definitions, with schemas, of the items with these names or URIs."),
    offset=declare.OFFSET,
)
async def inspect_target(request: Request, target: str, names: Sequence[str] = (), offset: int = 0) -> JsonObject:
    """Show a server's tools, prompts, resources and templates in brief, or some of them in full. It starts the target
    and calls none of its tools."""
    catalog = await catalog_of(request, target)
    everything = [(kind, name, item) for kind in LISTS for name, item in catalog.named(kind)]
    known = [name for _, name, _ in everything]
    if missing := next((name for name in names if name not in known), None):
        raise WorkbenchError(f"the server lists nothing named '{one_line(missing, 100)}'", suggest(missing, known))
    items = [
        {"kind": kind.removesuffix("s"), "name": name, "definition": item} if names else _summary(kind, name, item)
        for kind, name, item in everything
        if not names or name in names
    ]
    identity = catalog.identity
    server = {
        **{key: identity.info.get(key) for key in ("name", "version")},
        "protocol": identity.protocol,
        "capabilities": sorted(as_object(identity.capabilities)),
        "instructions": identity.instructions,
    }
    problems = [f"{problem.name or problem.list}: {problem.message}" for problem in catalog.problems()]
    return {
        "server": shortened(server, 3000)[0],
        "counts": {kind: len(listed) for kind, listed in catalog.items.items()},
        **page("items", items, offset),
        "problems": shortened(problems, 3000)[0],
    }


@declare.tool(
    declare.LOOKS,
    {"status": "string", "totals": "object", "findings": "object[]", "notes": "string[]", **_MORE},
    target=SOURCE,
    ignore=texts("Rules to leave out, each as RULE or RULE:ITEM."),
    offset=declare.OFFSET,
)
async def run_static_checks(request: Request, target: str, ignore: Sequence[str] = (), offset: int = 0) -> JsonObject:
    """Audit a server's contract for invalid schemas, poor descriptions, wrong annotations, hidden text and unstable
    lists. Each finding says where it is and how to fix it; errors come first. No tool is called."""
    audit = await _audit_of(request, target, AuditOptions(ignore))
    findings = [
        {key: asdict(item)[key] for key in ("severity", "rule", "where", "message", "fix")} for item in audit.findings
    ]
    return {
        "status": "passed" if audit.passed else "failed",
        "totals": {"error": audit.totals["error"], "warning": audit.totals["warning"], "ignored": audit.ignored},
        **page("findings", findings, offset),
        "notes": audit.notes,
    }


@declare.tool(
    declare.LOOKS,
    {
        "tokens": "integer",
        "bytes": "integer",
        "parts": "object",
        "tools": "object[]",
        "within_budget": "boolean?",
        **_MORE,
    },
    target=SOURCE,
    max_tokens=whole("A budget to hold the total against.", 1),
    offset=declare.OFFSET,
)
async def measure_context_cost(
    request: Request, target: str, max_tokens: int | None = None, offset: int = 0
) -> JsonObject:
    """Estimate how many tokens of a model's context a server's tools and instructions take (bytes / 4), in total, by
    part and by tool, the dearest first."""
    cost = cost_of(await catalog_of(request, target))
    verdict = {} if max_tokens is None else {"within_budget": cost.tokens <= max_tokens}
    tools = page("tools", [size._asdict() for size in cost.tools], offset)
    return {"tokens": cost.tokens, "bytes": cost.bytes, **verdict, "parts": cost.parts, **tools}


@declare.tool(
    declare.LOOKS,
    {"breaking": "boolean", "totals": "object", "changes": "object[]", **_MORE},
    old=text("The earlier contract: a registered target's name, or the path of a contract: a .lock or .json file."),
    new=text("The later contract, given likewise."),
    offset=declare.OFFSET,
)
async def diff_contract(request: Request, old: str, new: str, offset: int = 0) -> JsonObject:
    """Compare two contracts, and say which changes break existing clients. The worst come first."""
    before, after = [await catalog_of(request, source) for source in (old, new)]
    # Each side is masked with the other's secrets too, or a value that only one may have would show as a change.
    found = changes_json(diff_catalogs(before.masked(request.masker), after))
    changes = [{key: change[key] for key in ("severity", "where", "message")} for change in found["changes"]]
    return {
        "breaking": bool(found["totals"]["breaking"]),
        "totals": found["totals"],
        **page("changes", changes, offset),
    }


@declare.tool(
    declare.LOOKS,
    {"markdown": "string", **_MORE},
    target=text("A target or contract file whose audit and context cost the report is to have."),
    run_ids=texts("Runs to add, by the run_id from run_collection or plan_complete."),
    offset=declare.OFFSET,
)
async def build_report(request: Request, target: str = "", run_ids: Sequence[str] = (), offset: int = 0) -> JsonObject:
    """Write a Markdown report, with secrets redacted, of a target's findings and cost, of earlier runs, or of both."""
    reports = request.bench.reports
    if not target and not run_ids:
        raise WorkbenchError("there is nothing to report on", "Give 'target', 'run_ids' or both.")
    if missing := next((run_id for run_id in run_ids if run_id not in reports), None):
        hint = f"The last {declare.MAX_REPORTS} are kept. {suggest(missing, reversed(reports), 'They are') or ''}"
        raise AgentError("RUN_NOT_FOUND", f"there is no run '{one_line(missing, 100)}'", hint.strip())
    parts = [audit_markdown(await _audit_of(request, target, AuditOptions()))] if target else []
    parts += [job_summary(reports[run_id]) for run_id in dict.fromkeys(run_ids)]
    return text_page("markdown", "\n\n".join(part.strip() for part in parts) + "\n", offset)


TOOLS = (inspect_target, run_static_checks, measure_context_cost, diff_contract, build_report)
