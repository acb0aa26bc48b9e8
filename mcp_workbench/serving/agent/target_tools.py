"""Registering targets, and calling one of their tools."""

import os
from collections.abc import Sequence

from mcp_workbench.collection.format.server_keys import PROTOCOLS
from mcp_workbench.collection.loader import from_data
from mcp_workbench.collection.model import DEFAULT_SERVER
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.results import Cause
from mcp_workbench.engine.servers import EVERY_QUESTION
from mcp_workbench.reports.details import attachments
from mcp_workbench.serving.agent import tool as declare
from mcp_workbench.serving.agent.errors import AgentError, problem_text
from mcp_workbench.serving.agent.sizes import MAX_PAYLOAD, page, shortened
from mcp_workbench.serving.agent.tool import Request, flag, of_type, text, texts
from mcp_workbench.serving.running import Progress

_STDERR_LINES = 10


@declare.tool(
    declare.KEEPS,
    {"target": "object"},
    name=text("What the other tools will call it.", pattern=declare.NAME_PATTERN),
    command=text("The program of a stdio server, or without args its command line. No shell is involved."),
    args=texts("The program's arguments."),
    cwd=text("The folder that it runs in."),
    url=text("The endpoint of an HTTP server. With command, that is started to serve it; {{$port}} is a free port."),
    headers=of_type(
        "object", "HTTP headers, such as Authorization: Bearer {{env.NAME}}.", additionalProperties={"type": "string"}
    ),
    env=texts(
        "Names of the environment variables that it gets, never values. args, url and headers may use {{env.NAME}}.",
        pattern="^[A-Za-z_][A-Za-z0-9_]*$",
    ),
    protocol=text("Pins the protocol revision.", enum=list(PROTOCOLS)),
)
async def register_target(
    request: Request,
    name: str,
    command: str = "",
    args: Sequence[str] = (),
    cwd: str = ".",
    url: str = "",
    headers: JsonObject | None = None,
    env: Sequence[str] = (),
    protocol: str = "",
) -> JsonObject:
    """Register an MCP server under a name, replacing any of that name. Nothing is started yet. A command will be run
    as the user, without a sandbox."""
    given = {"command": command, "args": list(args), "url": url, "headers": headers, "protocol": protocol}
    keys = {key: value for key, value in given.items() if value}
    target = await request.bench.targets.register(name, keys, cwd, env, request.masker)
    return {"target": target.as_json(request.bench.policy)}


@declare.tool(
    declare.LOOKS, {"targets": "object[]", "allowed": "object", "next_offset": "integer?"}, offset=declare.OFFSET
)
async def list_targets(request: Request, offset: int = 0) -> JsonObject:
    """List the registered servers, and what the user has allowed: folders, remote hosts and running programs."""
    policy = request.bench.policy
    targets = [target.as_json(policy) for target in request.bench.targets.by_name.values()]
    allowed = {"roots": list(map(os.fspath, policy.roots)), "remote": policy.allow_remote, "exec": policy.allow_exec}
    return {**page("targets", targets, offset), "allowed": allowed}


@declare.tool(
    declare.ACTS,
    {"status": "string", "output": "any", "duration_ms": "number", "message": "string?", "truncated": "boolean?"},
    target=declare.TARGET,
    tool=text("The name of the target's tool.", minLength=1),
    arguments=of_type("object", "The tool's arguments, sent as they are."),
    approve_side_effects=declare.APPROVAL,
    answers=of_type("object", "Replies to the tool's questions: {elicitation: {action, content}, sampling: TEXT}."),
    precheck=flag("Check the arguments against the tool's schema first. Turn it off to test bad input."),
    restart=flag("Start the target afresh first, as after changing its code."),
    timeout_seconds=declare.seconds("The longest silence; progress restarts it."),
)
async def run_target_tool(
    request: Request,
    target: str,
    tool: str,
    arguments: JsonObject | None = None,
    approve_side_effects: bool = False,
    answers: JsonObject | None = None,
    precheck: bool = True,
    restart: bool = False,
    timeout_seconds: float = 30,
) -> JsonObject:
    """Call one tool of a target and return its output. status is passed, failed (the tool reported an error or broke
    its outputSchema) or error (no answer). The target keeps running, with its state, for later calls."""
    bench, masker, confinement = request.bench, request.masker, request.runner()
    chosen = bench.targets.named(target)
    step = {"tool": tool, "args": arguments or {}, "precheck": precheck, **({"answers": answers} if answers else {})}
    collection = from_data({"steps": [escape(step)]})
    settings = bench.targets.settings(chosen, masker)
    if restart:
        await chosen.connections.close()
    connection = await chosen.connections.borrow(settings, frozenset(EVERY_QUESTION), masker)
    try:
        options = confinement.options(approved=approve_side_effects)
        options = options.with_policy(timeout=timeout_seconds).with_servers(connections={DEFAULT_SERVER: connection})
        progress = Progress(request.context, collection)
        async with progress.reported():
            result = await bench.runs.execute(confinement.run(collection, options, progress, chosen))
    finally:
        chosen.connections.give_back(connection, masker)
    result.mask(masker)
    confinement.require_started(result)
    (done,) = result.steps
    if not done.request.sent:
        message = done.message or "the call was not sent"
        if done.cause is Cause.REFUSED:
            raise AgentError("APPROVAL_REQUIRED", message, done.hint)
        if done.exit_code is ExitCode.UNREACHABLE:
            raise AgentError("TARGET_UNREACHABLE", message, done.hint)
        hint = "inspect_target shows what it takes; precheck: false sends it anyway."
        raise WorkbenchError(message, hint if done.cause is Cause.ARGUMENTS else done.hint)
    output, was_cut = shortened(done.reply.output, MAX_PAYLOAD)
    extras = {
        "message": shortened(done.message, 2000)[0],
        "error": shortened(done.reply.error, 1000)[0],
        "attachments": shortened(attachments(done.reply.result), 1000)[0],
        "warnings": shortened([warning.message for warning in done.warnings], 1500)[0],
        "problems": shortened([problem_text(warning) for warning in done.warnings], 1500)[0],
        "stderr": shortened(list(done.activity.stderr[-_STDERR_LINES:]), 2000)[0],
        "truncated": was_cut,
    }
    outcome = {"status": done.status.value, "output": output, "duration_ms": round(done.timing.duration_ms, 1)}
    return outcome | {key: value for key, value in extras.items() if value}


TOOLS = (register_target, list_targets, run_target_tool)
