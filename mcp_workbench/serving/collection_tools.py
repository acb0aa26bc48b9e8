"""Collections as tools: what `workbench serve` offers."""

import asyncio
import contextlib
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mcp.server import Server
from mcp_types import CallToolRequestParams, CallToolResult

from mcp_workbench.client.sharing import SharedConnections
from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Collection, Param
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import InvalidFileError, Position, Problem, WorkbenchError, has_errors
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import JsonObject, as_text, describe_type, has_type
from mcp_workbench.core.secrets import Masker, masked_problem
from mcp_workbench.core.text import clip, listing, plural
from mcp_workbench.engine.events import RunEvent, StepFinished, StepStarted
from mcp_workbench.engine.options import RunOptions, SafeWording
from mcp_workbench.engine.results import RunResult, Status, StepResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.servers import effective_servers, settle_server
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.engine.variables import Absent, TemporaryFolder, opening_scope, secret_names
from mcp_workbench.schema.examples import example
from mcp_workbench.serving.running import ActiveRuns, Progress
from mcp_workbench.serving.toolbox import Context, ServedTool, tool_result, tool_server

_MAX_NAME = 64
_MAX_MESSAGE = 4000


@dataclass(frozen=True)
class Limits:
    """How long a served collection may run, and how many may run at once."""

    timeout: float
    """For a whole call, with its wait for a turn."""
    max_concurrent: int


def load_tools(
    paths: Sequence[Path], options: RunOptions, masker: Masker
) -> tuple[dict[str, Collection], list[Problem]]:
    """The collections by tool name, and warnings. What would fail every call is an error now."""
    collections: dict[str, Collection] = {}
    problems: list[Problem] = []
    for file in find_collections(paths):
        loaded = load(file)
        if (collection := loaded.collection) is None:
            problems += loaded.problems
            continue
        stand_ins = {param.name: example({"type": param.type}) for param in collection.params if param.required}
        as_called = options.with_inputs(variables=stand_ins | options.inputs.variables)
        own = masker.fork()
        problems += [masked_problem(item, own) for item in static_problems(loaded, as_called, own, for_run=True)]
        _learn_secrets(collection, options, masker)
        problems += _faults_of_params(collection)
        name = tool_name(collection)
        if (other := collections.setdefault(name, collection)) is not collection:
            message = f"this collection and {other.file} would both be the tool '{name}'"
            problems.append(collection.origin.child("name").problem(message, "Give one of them another 'name'."))
    if has_errors(problems):
        raise InvalidFileError(problems)
    if not collections:
        where = listing(map(display_path, paths))
        raise WorkbenchError(f"no collections in {where}", "A collection is a .yaml or .yml file with 'steps'.")
    return collections, problems


def _learn_secrets(collection: Collection, options: RunOptions, masker: Masker) -> None:
    """Those that do not depend on a caller, so that no other collection's call can return them either."""
    without_caller = replace(collection, params=[param for param in collection.params if param.default is not None])
    with TemporaryFolder() as temporary, contextlib.suppress(WorkbenchError):
        scope = opening_scope(without_caller, options.inputs, masker, temporary)
        for spec in effective_servers(collection, options.servers).values():
            with contextlib.suppress(WorkbenchError):
                settle_server(spec, scope, masker)


def tool_name(collection: Collection) -> str:
    """The collection's name, in the characters that every host accepts."""
    for name in (collection.name, collection.path.stem if collection.path else ""):
        if re.fullmatch(r"[A-Za-z0-9_-]+", name):
            return name[:_MAX_NAME]
        unaccented = unicodedata.normalize("NFKD", name.lower()).encode("ascii", "ignore").decode()
        if words := re.findall(r"[a-z0-9]+", unaccented):
            return "_".join(words)[:_MAX_NAME]
    return "collection"


def _faults_of_params(collection: Collection) -> list[Problem]:
    problems = []
    for index, param in enumerate(collection.params):
        at = collection.origin.child("params", index)
        if any(other.name == param.name for other in collection.params[:index]):
            problems.append(at.problem(f"there are two parameters named '{param.name}'", "Remove one."))
        if param.default is not None and not has_type(param.default, param.type):
            message = f"the default of '{param.name}' is {describe_type(param.default)}, but its type is {param.type}"
            problems.append(at.child("default").warning(WarningCode.DEFAULT_TYPE, message, "Set 'type' to fit it."))
    return problems


class CollectionTools:
    """Collections that are served as tools, each call being one run."""

    def __init__(
        self, options: RunOptions, limits: Limits, masker: Masker, on_failure: Callable[[str, Problem], None]
    ) -> None:
        """`on_failure` is for whoever runs the server. It gets the position and the hint, which callers do not."""
        self._connections = SharedConnections(masker, options.servers.frames)
        wording = SafeWording(hint="Add 'allow_destructive: true' to the step.")
        self._options = options.with_policy(fail_fast=True, safe_wording=wording).with_servers(shared=self._connections)
        self._limits = limits
        self._masker = masker
        self._on_failure = on_failure
        self._turns = asyncio.Semaphore(limits.max_concurrent)
        self._runs = ActiveRuns()

    def server(self, collections: dict[str, Collection]) -> Server[Any]:
        tools = [
            ServedTool(self._definition(name, collection), partial(self._call, name, collection))
            for name, collection in collections.items()
        ]
        return tool_server(
            "workbench-serve",
            "Each tool runs a fixed series of steps. If one fails, the result names it, and the rest are not run.",
            tools,
            reject=lambda reason: tool_result(reason, is_error=True),
            close=self._close,
        )

    async def _close(self) -> None:
        await self._runs.close()
        await self._connections.close()

    def _definition(self, name: str, collection: Collection) -> JsonObject:
        params = [param for param in collection.params if param.name not in self._options.inputs.variables]
        schema = {
            "type": "object",
            "properties": {param.name: self._property(param, collection) for param in params},
            "required": [param.name for param in params if param.required],
            "additionalProperties": False,
        }
        only_reads = self._options.policy.safe and not any(step.allow_destructive for _, step in collection.walk())
        title = self._masker.text(collection.name)
        return {
            "name": name,
            **({"title": title} if title != name else {}),
            "description": self._masker.text(collection.description.strip()) or f"Runs the steps of '{title}'.",
            "inputSchema": schema,
            "annotations": {"readOnlyHint": only_reads},
        }

    def _property(self, param: Param, collection: Collection) -> JsonObject:
        schema: JsonObject = {"type": param.type}
        if param.description:
            schema["description"] = self._masker.text(param.description)
        overridden = param.name in {
            **collection.vars,
            **collection.environments.get(self._options.inputs.environment or "", {}),
        }
        is_secret = param.name in secret_names(collection) or self._masker.value(param.default) != param.default
        if has_type(param.default, param.type) and not (param.required or overridden or is_secret):
            schema["default"] = param.default
        return schema

    async def _call(
        self, name: str, collection: Collection, context: Context, params: CallToolRequestParams
    ) -> CallToolResult:
        masker, progress = self._masker.fork(), Progress(context, collection)
        under_way: list[StepResult] = []

        def listen(event: RunEvent) -> None:
            progress(event)
            if isinstance(event, StepStarted):
                under_way.append(event.step)
            elif isinstance(event, StepFinished):
                under_way[:] = [step for step in under_way if step is not event.step]

        options = self._options.with_inputs(variables={**(params.arguments or {}), **self._options.inputs.variables})
        if any(step.fault == "disconnect" for _, step in collection.walk()):
            options = options.with_servers(shared=None)
        run = Run(collection, options, listen, masker)
        try:
            async with asyncio.timeout(self._limits.timeout), progress.reported():
                await self._execute_in_turn(run)
        except TimeoutError:
            return self._failure(name, *self._lateness(run, under_way))
        if run.result.errors:
            return self._failure(name, run.result.errors[0])
        if step := next((step for step in run.result.steps if step.fails_run), None):
            step = next(iter(run.result.failures), step)
            verb = "failed" if step.status is Status.FAILED else "could not be done"
            return self._failure(name, _at(step, f"step '{step.name}' {verb}: {step.message}", step.hint), step)
        if run.result.interrupted:
            return self._failure(name, Problem("the server was stopped before the steps were done"))
        return self._returned(name, run, masker)

    async def _execute_in_turn(self, run: Run) -> None:
        async def execute() -> RunResult:
            try:
                return await run.execute()
            finally:  # Not before: a run that is cleaning up still counts.
                self._turns.release()

        await self._turns.acquire()
        await self._runs.execute(run, execute())

    def _lateness(self, run: Run, under_way: list[StepResult]) -> tuple[Problem, StepResult | None]:
        limit = format_duration(self._limits.timeout)
        if run.scope is None:
            message = f"the call waited {limit} for its turn, and nothing was run"
            return Problem(message, "Raise --max-concurrent or --timeout."), None
        message = f"the call did not finish within {limit}, and was cancelled"
        if not under_way:
            return Problem(message, "Raise --timeout."), None
        return _at(under_way[0], f"{message} in step '{under_way[0].name}'", "Raise --timeout."), under_way[0]

    def _returned(self, name: str, run: Run, masker: Masker) -> CallToolResult:
        wanted = run.collection.returns
        if wanted is None:
            passed = sum(step.status is Status.PASSED for step in run.result.steps)
            return tool_result(f"Done: {plural(passed, 'step')} passed.", {"status": "passed", "steps": passed})
        assert run.scope is not None
        value = run.scope.variables.get(wanted, Absent("", ""))
        if isinstance(value, Absent):
            reason = f"step '{value.step}' {value.reason}" if value.step else "no step set it"
            at = run.collection.origin.child("return")
            problem = at.problem(f"there is no '{wanted}' to return: {reason}", "Give it a default under 'vars'.")
            return self._failure(name, problem)
        value = masker.value(value)
        return tool_result(as_text(value), value if isinstance(value, dict) else {"result": value})

    def _failure(self, name: str, problem: Problem, step: StepResult | None = None) -> CallToolResult:
        self._on_failure(name, problem)
        message = clip(problem.message, _MAX_MESSAGE)
        return tool_result(message, {"step": step and step.name, "message": message}, is_error=True)


def _at(step: StepResult, message: str, hint: str | None) -> Problem:
    return Problem(message, hint, Position(step.file, step.line or 1))
