"""Following a request to its real result, through the server's questions and through tasks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from mcp_workbench.client.call import Call, UnansweredError
from mcp_workbench.client.catalog import known_tools
from mcp_workbench.client.connection import REPORTS_PROGRESS, Connection
from mcp_workbench.client.protocol.error_codes import HEADER_MISMATCH
from mcp_workbench.core.jsonvalue import JsonObject, as_object, is_number, to_json
from mcp_workbench.core.wording import worded
from mcp_workbench.servers.errors import NoAnswerError, RpcError

MAX_INPUT_ROUNDS = 10

_TASK_TTL_MS = 3_600_000
_FINISHED = ("completed", "failed", "cancelled")


async def request(
    connection: Connection, method: str, params: JsonObject, call: Call, tool: JsonObject | None = None
) -> JsonObject:
    """The final result. `tool` is the listed definition of the tool that is called, if it is known."""
    what = f"'{params['name']}'" if method == "tools/call" and "name" in params else f"'{method}'"
    if connection.identity.is_modern:
        async with call.timed(what):
            with connection.attending(call):
                return await _modern_request(connection, method, params, call, tool)
    if call.answerer:
        await connection.question_turn.acquire()
    try:
        async with call.timed(what):
            if tool and _needs_task(tool, connection.identity.capabilities):
                with connection.attending(call):
                    return await _legacy_task(connection, method, params, call)
            return await connection.send(method, params, call)
    finally:
        if call.answerer:
            connection.question_turn.release()


async def _modern_request(
    connection: Connection, method: str, params: JsonObject, call: Call, tool: JsonObject | None
) -> JsonObject:
    if method != "tools/call" or connection.transport == "stdio":
        return await _with_input(connection, method, params, call, {})
    name = str(params.get("name"))
    headers = _checked_headers(tool or (connection.known_tools or {}).get(name, {}), params)
    try:
        return await _with_input(connection, method, params, call, headers)
    except RpcError as refusal:
        if refusal.code != HEADER_MISMATCH:
            raise
        # The tool has not run. It may not have been listed yet, or its annotations may have changed since.
        latest = headers
        with contextlib.suppress(RpcError):
            if tool := (await known_tools(connection, call.timeout, refresh=True)).get(name):
                latest = _checked_headers(tool, params)
        if latest == headers:
            raise
        return await _with_input(connection, method, params, call, latest)


async def _with_input(
    connection: Connection, method: str, params: JsonObject, call: Call, headers: dict[str, str]
) -> JsonObject:
    additions: JsonObject = {}
    for round_number in range(MAX_INPUT_ROUNDS + 1):
        result = await connection.send(method, {**params, **additions}, call, headers)
        if result.get("resultType") == "task":
            return await _modern_task(connection, result, call)
        if result.get("resultType") != "input_required":
            return _final(result, method, connection)
        if round_number == MAX_INPUT_ROUNDS:
            break
        additions = {"requestState": result["requestState"]} if "requestState" in result else {}
        if asked := as_object(result.get("inputRequests")):
            additions["inputResponses"] = await _answer_all(connection, asked, call)
        else:
            await asyncio.sleep(min(0.05 * 2**round_number, 0.25))
    raise NoAnswerError(
        f"the server still asked for input after {MAX_INPUT_ROUNDS} rounds",
        f"It may be ignoring the answers{worded('; see --trace', agent='')}.",
    )


def _final(result: JsonObject, method: str, connection: Connection) -> JsonObject:
    """An extension's own methods may have kinds of their own."""
    if method in REPORTS_PROGRESS and result.get("resultType") not in (None, "complete"):
        kind = connection.tap.excerpt(to_json(result["resultType"]), 60)
        raise NoAnswerError(f"the answer to '{method}' has the unknown resultType {kind}", 'A result is "complete".')
    return result


def _checked_headers(tool: JsonObject, params: JsonObject) -> dict[str, str]:
    from mcp.shared.inbound import find_invalid_x_mcp_header

    if fault := find_invalid_x_mcp_header(tool.get("inputSchema")):
        raise NoAnswerError(
            f"'{tool.get('name')}' was not called, since clients must reject it over HTTP: {fault}",
            "Mend the x-mcp-header annotation in its inputSchema.",
        )
    return parameter_headers(tool, params)


def parameter_headers(tool: JsonObject, params: JsonObject) -> dict[str, str]:
    from mcp.shared.inbound import find_invalid_x_mcp_header, mcp_param_headers, x_mcp_header_map

    schema = tool.get("inputSchema")
    if find_invalid_x_mcp_header(schema):
        return {}
    return mcp_param_headers(x_mcp_header_map(schema), as_object(params.get("arguments")))


async def _answer_all(connection: Connection, asked: JsonObject, call: Call) -> JsonObject:
    answers = {}
    for key, question in asked.items():
        method = str(as_object(question).get("method"))
        answers[key] = await connection.answer(method, as_object(as_object(question).get("params")), call)
        if answers[key] is None:
            hint = "Offer folders with 'roots' in the server's settings." if method == "roots/list" else None
            raise UnansweredError(f"the server asked for '{method}', and got no answer", hint)
    return answers


async def _modern_task(connection: Connection, task: JsonObject, call: Call) -> JsonObject:
    handle = {"taskId": task.get("taskId")}
    answered: set[str] = set()
    async with _cancelled_if_abandoned(connection, handle):
        while True:
            if task.get("status") == "completed" and isinstance(task.get("result"), dict):
                return as_object(task["result"])
            if task.get("status") in _FINISHED and task.get("resultType") != "task":
                break
            asked = {key: value for key, value in as_object(task.get("inputRequests")).items() if key not in answered}
            if asked:
                answers = await _answer_all(connection, asked, call)
                await _about_task(connection, "tasks/update", {**handle, "inputResponses": answers}, call)
                answered.update(asked)
            task = await _poll(connection, handle, task, call)
    if isinstance(task.get("error"), dict):
        raise RpcError(task["error"])
    raise _without_result(task)


def _needs_task(tool: JsonObject, capabilities: JsonObject) -> bool:
    """Without the server's capability, a client must not ask for a task, whatever the tool says."""
    if as_object(tool.get("execution")).get("taskSupport") != "required":
        return False
    return "call" in as_object(as_object(as_object(capabilities.get("tasks")).get("requests")).get("tools"))


async def _legacy_task(connection: Connection, method: str, params: JsonObject, call: Call) -> JsonObject:
    result = await connection.send(method, {**params, "task": {"ttl": _TASK_TTL_MS}}, call)
    task = as_object(result.get("task"))
    if not task:
        return result
    handle = {"taskId": task.get("taskId")}
    async with _cancelled_if_abandoned(connection, handle):
        while task.get("status") == "working":
            task = await _poll(connection, handle, task, call)
        if task.get("status") == "cancelled":
            raise _without_result(task)
        if task.get("status") == "completed":  # Then the tool gave a result, and an error is not its answer.
            return await _about_task(connection, "tasks/result", handle, call)
        # This waits for the end, and carries the task's questions. Polling on keeps the call from timing out.
        polling = asyncio.create_task(_poll_to_the_end(connection, handle, task, call))
        try:
            return await connection.send("tasks/result", handle, call)
        finally:
            polling.cancel()


async def _poll_to_the_end(connection: Connection, handle: JsonObject, task: JsonObject, call: Call) -> None:
    with contextlib.suppress(NoAnswerError):
        while task.get("status") not in _FINISHED:
            task = await _poll(connection, handle, task, call)


def _without_result(task: JsonObject) -> NoAnswerError:
    return NoAnswerError(
        f"the task ended as {task['status']} without a result: {task.get('statusMessage', 'no reason given')}"
    )


async def _about_task(connection: Connection, method: str, params: JsonObject, call: Call) -> JsonObject:
    try:
        return await connection.send(method, params, call)
    except RpcError as error:  # This is not the tool's answer, so it must not satisfy `is_error`.
        raise NoAnswerError(f"the server lost track of its task: '{method}' gave {error.message}") from None


async def _poll(connection: Connection, handle: JsonObject, task: JsonObject, call: Call) -> JsonObject:
    interval = task.get("pollIntervalMs", task.get("pollInterval"))
    await asyncio.sleep(min(max(interval, 10) / 1000 if is_number(interval) else 0.5, call.timeout / 2))
    latest = await _about_task(connection, "tasks/get", handle, call)
    call.heard()
    if latest.get("statusMessage") not in (None, task.get("statusMessage")):
        call.report_progress({"progress": len(call.progress) + 1, "message": latest["statusMessage"]})
    return latest


@contextlib.asynccontextmanager
async def _cancelled_if_abandoned(connection: Connection, handle: JsonObject) -> AsyncIterator[None]:
    try:
        yield
    except (asyncio.CancelledError, UnansweredError):
        if connection.identity.is_modern or "cancel" in as_object(connection.identity.capabilities.get("tasks")):
            with contextlib.suppress(TimeoutError, NoAnswerError, RpcError):
                async with asyncio.timeout(1):
                    await connection.send("tasks/cancel", handle, Call())
        raise
