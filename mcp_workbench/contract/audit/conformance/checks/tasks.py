"""The tasks of 2025-11-25. Since then they are an extension."""

from collections.abc import AsyncIterator, Iterator

from mcp_workbench.client.handshake import META
from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND
from mcp_workbench.contract.audit.conformance.check import Requirement, breach, check, must_fail
from mcp_workbench.contract.audit.conformance.exchange import Exchange
from mcp_workbench.contract.audit.conformance.subject import NO_SUCH, Subject
from mcp_workbench.contract.audit.conformance.wire import NotChecked
from mcp_workbench.contract.audit.rule import Defect
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object

_REVISIONS = ["2025-11-25"]
_TASK = {"ttl": 60_000}
_FINAL = ("completed", "failed", "cancelled")


def _declared(subject: Subject) -> JsonObject:
    return as_object(subject.capabilities.get("tasks"))


def _runs_tools(subject: Subject) -> bool:
    return "call" in as_object(as_object(_declared(subject).get("requests")).get("tools"))


@check(
    "error",
    Requirement(
        "An unknown task, or a made-up cursor for the list of tasks, MUST get error -32602",
        "basic/utilities/tasks#protocol-errors",
    ),
    summary="A task that does not exist does not get error -32602",
    fix="Answer error -32602 for a task's id or a cursor that you did not give.",
    revisions=_REVISIONS,
)
async def unknown_task(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("tasks")
    task = {"taskId": f"{NO_SUCH}-task"}
    cases = {"get": task, "result": task, "cancel": task, "list": {"cursor": f"{NO_SUCH}-cursor"}}
    for verb, params in cases.items():
        if verb in ("get", "result") or verb in _declared(subject):
            what = f"'tasks/{verb}' with a made-up {next(iter(params))}"
            for defect in must_fail(what, await subject.wire.ask(f"tasks/{verb}", params), INVALID_PARAMS):
                yield defect


@check(
    "error",
    Requirement(
        "A task MUST begin as working, be listed, give its result with its id once it has ended, and then stay as it "
        "is. A tool that requires a task MUST refuse a plain call",
        "basic/utilities/tasks#behavior-requirements",
    ),
    summary="A read-only tool's task does not go through its states as it must",
    fix="Keep each task's state, and answer every 'tasks/' method from it.",
    revisions=_REVISIONS,
)
async def task_life_cycle(subject: Subject) -> AsyncIterator[Defect]:
    subject.require("tasks")
    if not _runs_tools(subject) or not (found := next(subject.callable_tools("required", "optional"), None)):
        raise NotChecked("no read-only tool runs as a task")
    (tool, arguments), wire = found, subject.wire
    if tool["execution"]["taskSupport"] == "required":
        plain = await wire.finish(subject.start_call(tool, arguments))
        for defect in must_fail(f"a plain call to '{tool['name']}'", plain, METHOD_NOT_FOUND, INVALID_REQUEST):
            yield defect
    created = await wire.finish(subject.start_call(tool, arguments, task=_TASK))
    if not (task := as_object(created.result.get("task"))):
        if not created.succeeded or created.result.get("isError"):
            raise NotChecked(f"'{tool['name']}' made no task of a call with made-up arguments")
        yield breach(f"'{tool['name']}' was asked for a task, and gave a plain result", created)
        return
    if task.get("status") != "working":
        yield breach(f"the task began as '{task.get('status')}', not 'working'", created)
    handle = {"taskId": task.get("taskId")}
    if "list" in _declared(subject):
        listed = await wire.ask("tasks/list")
        ids = [as_object(item).get("taskId") for item in as_list(listed.result.get("tasks"))]
        if handle["taskId"] not in ids and "nextCursor" not in listed.result:
            yield breach("'tasks/list' lacks a task that was just made", created, listed)
    result = await wire.ask("tasks/result", handle)
    state = await wire.ask("tasks/get", handle)
    for defect in _of_ending(handle, result, state):
        yield defect
    if "cancel" in _declared(subject):
        cancelled = await wire.ask("tasks/cancel", handle)
        if state.result.get("status") in _FINAL:
            for defect in must_fail("cancelling a task that has ended", cancelled, INVALID_PARAMS):
                yield defect
        elif cancelled.succeeded and cancelled.result.get("status") != "cancelled":
            yield breach(f"after 'tasks/cancel' the task is '{cancelled.result.get('status')}'", cancelled)


def _of_ending(handle: JsonObject, result: Exchange, state: Exchange) -> Iterator[Defect]:
    if not state.succeeded:
        yield breach(f"'tasks/get' for a task that was just made got {state.outcome}", state)
    elif result.replies and state.result.get("status") not in _FINAL:
        yield breach("'tasks/result' was answered before the task had ended", result, state)
    related = as_object(as_object(result.result.get("_meta")).get(f"{META}related-task"))
    if result.succeeded and related.get("taskId") != handle["taskId"]:
        yield breach(f"the result does not name its task in _meta, under '{META}related-task'", result)


@check(
    "error",
    Requirement(
        "A server that declares no tasks for a request MUST serve it as usual when it asks for one",
        "basic/utilities/tasks#task-support-and-handling",
    ),
    summary="A server without tasks does not ignore the request for one",
    fix="Ignore 'task' in a request's params, or declare the capability.",
    revisions=_REVISIONS,
)
async def undeclared_task(subject: Subject) -> AsyncIterator[Defect]:
    if _runs_tools(subject):
        return
    if not (sample := next((sample for sample in await subject.samples() if sample[2].succeeded), None)):
        raise NotChecked("no call to a read-only tool was answered")
    tool, arguments, _ = sample
    call = await subject.wire.finish(subject.start_call(tool, arguments, task=_TASK))
    if "task" in call.result and "content" not in call.result:
        yield breach(f"'{tool['name']}' made a task, but the server declares none", call)
    elif call.error:
        # The same page forbids clients to ask, and recommends an error where a tool has no tasks.
        yield breach(f"'{tool['name']}' got {call.outcome} once the call had 'task'", call, severity="note")
