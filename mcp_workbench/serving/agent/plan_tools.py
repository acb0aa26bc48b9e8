"""The tools that build, start, watch and end plans."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mcp_workbench.collection.model import Collection, Exec, Parallel, waves
from mcp_workbench.collection.templates import shell_misuse
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import mask_source_line
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.engine.results import Report, count_statuses
from mcp_workbench.reports.details import totals_text
from mcp_workbench.serving.agent import tool as declare
from mcp_workbench.serving.agent.confining import ConfinedRunner
from mcp_workbench.serving.agent.errors import AgentError, require_new
from mcp_workbench.serving.agent.plans import Plan, PlanStream
from mcp_workbench.serving.agent.sizes import shortened
from mcp_workbench.serving.agent.tool import Request, flag, of_type, record, text, texts, whole
from mcp_workbench.serving.running import leaf_count

_FILE = "plan.yaml"
_MAX_STREAMS = 100
_CANCEL_WAIT = 5.0
_PLAN = text("The plan_id from plan_init.")
_STATE = {"plan_id": "string", "state": "string"}
_STATUS = {**_STATE, "percent": "integer", "streams": "object[]", "failure": "object?", "error": "object?"}
_COMMAND = record(
    {
        "command": text("A command line. It is split into words; no shell is involved.", minLength=1),
        "critical": flag("Whether a non-zero exit fails the stream.") | {"default": True},
    },
    "command",
)


@declare.tool(
    declare.KEEPS,
    _STATE,
    task=text("What the plan is to achieve.", minLength=1, pattern=r"\S"),
    targets=texts(
        "The registered targets that its steps use. The first is the default; a step's server picks another."
    ),
    max_steps=whole("The most steps and commands that it may have.", 1, 10_000),
    dry_run=flag("Have plan_execute check the plan and run nothing."),
)
async def plan_init(
    request: Request, task: str, targets: Sequence[str] = (), max_steps: int = 100, dry_run: bool = False
) -> JsonObject:
    """Begin a plan, for work too long for one call. Then: plan_add_stream, plan_execute, plan_status until it ends,
    and plan_complete."""
    names = [request.bench.targets.named(name).name for name in dict.fromkeys(targets)]
    plan = Plan(task, names, max_steps, dry_run)
    request.bench.plans.add(plan)
    return {"plan_id": plan.id, "state": plan.state}


@declare.tool(
    declare.KEEPS,
    {**_STATE, "streams": "string[]", "steps": "integer"},
    plan_id=_PLAN,
    id=text("The stream's name. It replaces a stream of the same name.", pattern=declare.NAME_PATTERN),
    description=text("What the stream is for."),
    needs=texts("Streams that must pass first. It sees what they capture."),
    steps=of_type("array", "Steps as in a collection; see run_collection.", items={"type": "object"}),
    verify=of_type("array", "Commands to run after the steps. They need --allow-exec.", items=_COMMAND),
    timeout_seconds=declare.seconds("The longest that the stream may take, commands included."),
)
async def plan_add_stream(
    request: Request,
    plan_id: str,
    id: str,
    description: str = "",
    needs: Sequence[str] = (),
    steps: Sequence[JsonObject] = (),
    verify: Sequence[JsonObject] = (),
    timeout_seconds: float = 600,
) -> JsonObject:
    """Add a stream to a plan that has not been executed: steps that run in order and stop at the first failure."""
    plan = _draft(request, plan_id)
    if not steps and not verify:
        raise WorkbenchError(f"the stream '{id}' has nothing to do", "Give it 'steps', 'verify' or both.")
    stream = PlanStream(id, description, list(needs), list(steps), list(verify), timeout_seconds)
    streams = plan.streams | {id: stream}
    if len(streams) > _MAX_STREAMS:
        raise AgentError("LIMIT_REACHED", f"a plan has at most {_MAX_STREAMS} streams", "Join some.")
    # What a stream needs may be added later, so the order is checked when the plan is executed.
    unordered = [replace(stream, needs=[]) for stream in streams.values()]
    collection = _collection(request, request.runner(), plan, unordered)
    if misuse := next(filter(None, (shell_misuse(item["command"]) for item in verify)), None):
        raise misuse
    plan.streams = streams
    return {"plan_id": plan.id, "state": plan.state, "streams": list(streams), "steps": leaf_count(collection.steps)}


@declare.tool(
    declare.ACTS,
    {**_STATE, "order": "any"},
    plan_id=_PLAN,
    parallel=flag("Run streams at the same time where their needs allow; false runs one at a time, in order."),
    approve_side_effects=declare.APPROVAL,
)
async def plan_execute(
    request: Request, plan_id: str, parallel: bool = True, approve_side_effects: bool = False
) -> JsonObject:
    """Check a plan, start it in the background and return at once. order has the streams in groups, each needing only
    earlier groups."""
    bench, plan, runner = request.bench, _draft(request, plan_id), request.runner()
    if not plan.streams:
        raise _no_streams()
    plan.max_parallel = None if parallel else 1
    options = runner.options(approved=approve_side_effects)
    try:
        collection = _collection(request, runner, plan, plan.streams.values())
        rehearsal = runner.run(collection, options)
        runner.require_started(rehearsal.rehearse())
    except InvalidFileError as error:
        hint = "Nothing was run. Mend it with plan_add_stream, which replaces a stream of the same id."
        raise AgentError("EXECUTION_FAILED", "the plan cannot be run", hint, _without_lines(error)) from None
    plan.servers = {name: bench.targets.named(name) for name in plan.targets}
    if plan.dry_run:
        plan.run = rehearsal
    else:
        plan.run = runner.run(collection, options, plan.on_event)
        plan.work = bench.runs.start(plan.run, plan.run.execute())
    action = collection.steps[0].action
    assert isinstance(action, Parallel)
    order = [[stream.id for stream in wave] for wave in waves(action.streams)]
    return {"plan_id": plan.id, "state": plan.state, "order": order}


@declare.tool(
    declare.LOOKS,
    _STATUS,
    plan_id=_PLAN,
    wait_seconds=of_type("number", "Wait up to this long for a running plan to end.", minimum=0, maximum=600),
)
async def plan_status(request: Request, plan_id: str, wait_seconds: float = 0) -> JsonObject:
    """Say how far a plan and each stream have come, and which stream and step failed. state is draft, running, passed,
    failed, cancelled, or checked after a dry run."""
    plan = request.bench.plans.get(plan_id)
    if plan.work and wait_seconds:
        await asyncio.wait([plan.work], timeout=wait_seconds)
    return plan.status()


@declare.tool(declare.KEEPS | {"idempotentHint": True}, _STATUS, plan_id=_PLAN)
async def plan_cancel(request: Request, plan_id: str) -> JsonObject:
    """Stop a plan: calls and commands under way are cancelled, and its always steps still run. A plan that has ended
    stays as it is."""
    plan = request.bench.plans.get(plan_id)
    plan.is_cancelled = True
    if plan.run and plan.work and not plan.work.done():
        plan.run.stop()
        await asyncio.wait([plan.work], timeout=_CANCEL_WAIT)
    return plan.status()


@declare.tool(
    declare.KEEPS,
    {**_STATE, "summary": "string", "commands": "object", "run_id": "string?", "saved_as": "string?"},
    plan_id=_PLAN,
    save_as=text("A new file to save the plan in, as a collection.", pattern=r"\.ya?ml$"),
)
async def plan_complete(request: Request, plan_id: str, save_as: str = "") -> JsonObject:
    """Close a plan that has ended: sum it up, list the commands that passed and failed, and put it in the history."""
    bench = request.bench
    plan = bench.plans.get(plan_id)
    if plan.state == "running":
        raise AgentError("PLAN_LOCKED", "the plan is still running", "Wait with plan_status, or use plan_cancel.")
    if plan.state == "draft":
        hint = "Use plan_execute first, or plan_cancel to drop it."
        raise AgentError("PLAN_NOT_EXECUTED", "the plan has not been executed", hint)
    saved = _save(request, plan, bench.policy.file(save_as)) if save_as else {}
    status, commands = plan.status(), plan.commands()
    kept = bench.keep(Report([plan.run.result])) if plan.run and plan.work else {}
    bench.plans.remove(plan)
    return {
        "plan_id": plan.id,
        "state": plan.state,
        "summary": _summary(plan, status, commands),
        "commands": {key: shortened(entries, 6000)[0] for key, entries in commands.items()},
        **{key: status[key] for key in ("failure", "error") if key in status},
        **kept,
        **saved,
    }


def _draft(request: Request, plan_id: str) -> Plan:
    plan = request.bench.plans.get(plan_id)
    if plan.state != "draft":
        hint = "plan_status says how it stands. To do more, begin another with plan_init."
        raise AgentError(
            "PLAN_LOCKED", f"the plan can no longer be changed or started: its state is {plan.state}", hint
        )
    return plan


def _no_streams() -> AgentError:
    return AgentError("NO_STREAMS", "the plan has no streams", "Add one with plan_add_stream.")


def _collection(request: Request, runner: ConfinedRunner, plan: Plan, streams: Iterable[PlanStream]) -> Collection:
    policy = request.bench.policy
    try:
        collection = runner.load(policy.folder / _FILE, plan.text({name: name for name in plan.targets}, streams))
    except InvalidFileError as error:
        raise InvalidFileError(_without_lines(error)) from None
    if program := next((step for _, step in collection.walk() if isinstance(step.action, Exec)), None):
        policy.require_exec(f"the step '{program.label}'")
    if (count := leaf_count(collection.steps)) > plan.max_steps:
        message = f"the plan would have {plural(count, 'step')}, and its max_steps is {plan.max_steps}"
        raise AgentError("TOO_MANY_STEPS", message, "Do less, or begin a plan with a higher max_steps.")
    return collection


def _without_lines(error: InvalidFileError) -> list[Problem]:
    """The agent has not seen the plan's text, so a place in it is given by what stands there."""
    problems = []
    for problem in (problem for problem in error.problems if problem.severity == "error"):
        if (at := problem.position) and Path(at.file).name == _FILE:
            quoted = one_line(mask_source_line(at.source_line), 10_000).removeprefix("- ")
            problem = replace(problem, message=f"{problem.message}, in: {quoted}", position=None)
        problems.append(problem)
    return problems


def _save(request: Request, plan: Plan, path: Path) -> JsonObject:
    if not plan.streams:
        raise _no_streams()
    require_new(path)
    targets = plan.servers or {name: request.bench.targets.named(name) for name in plan.targets}
    text = plan.text({name: target.written(path.parent) for name, target in targets.items()}, plan.streams.values())
    collection = request.runner().load(path, text)
    write_atomically(path, text)
    moved = path.parent != request.bench.policy.folder and any(
        isinstance(step.action, Exec) for _, step in collection.walk()
    )
    note = "A collection runs its commands in its own folder, which is not where the plan ran them."
    return {"saved_as": display_path(path), **({"note": note} if moved else {})}


def _summary(plan: Plan, status: JsonObject, commands: JsonObject) -> str:
    streams = plural(len(plan.streams), "stream")
    if plan.work is None or plan.run is None:
        done = f"a dry run found no fault in {streams}" if plan.run else "cancelled before it began"
        return f"{one_line(plan.task)}: {done}. Nothing was run."
    result, passed = plan.run.result, sum(stream["state"] == "passed" for stream in status["streams"])
    sentences = [
        f"{one_line(plan.task)}: {plan.state} after {format_duration(result.duration_ms / 1000)}",
        f"{passed} of {streams} passed",
        f"Steps: {totals_text(count_statuses(result.steps))}",
    ]
    if any(commands.values()):
        sentences.append(f"Commands: {len(commands['passed'])} passed, {len(commands['failed'])} failed")
    return ". ".join(sentences) + "."


TOOLS = (plan_init, plan_add_stream, plan_execute, plan_status, plan_cancel, plan_complete)
