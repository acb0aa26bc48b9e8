"""Writing a suite for an agent, and scoring one: `learn` and `mutate`."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mcp_workbench.authoring.naming import collection_path
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, ServerSpec
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Report
from mcp_workbench.learning import report as learn_report
from mcp_workbench.learning.hints import hints_from
from mcp_workbench.learning.learner import Learner
from mcp_workbench.learning.model import LearnEvent, LearnOptions, LearnReport, Progressed, Reach
from mcp_workbench.mutation import report as mutation_report
from mcp_workbench.mutation.model import MutateOptions, MutationReport
from mcp_workbench.mutation.mutator import Mutator
from mcp_workbench.probe.report import finding_json
from mcp_workbench.serving.agent import tool as declare
from mcp_workbench.serving.agent.confining import NEEDS_APPROVAL
from mcp_workbench.serving.agent.errors import AgentError, problem_text, require_new
from mcp_workbench.serving.agent.sizes import first_that_fit, shortened
from mcp_workbench.serving.agent.targets import Target
from mcp_workbench.serving.agent.tool import Request, flag, of_type, text, texts, whole
from mcp_workbench.serving.running import ProgressNotes
from mcp_workbench.yamlio.editor import set_value
from mcp_workbench.yamlio.source import Origin


@declare.tool(
    declare.ACTS,
    {"status": "string", "saved_as": "string?", "totals": "object", "tests": "string[]", "notes": "string[]"}
    | dict.fromkeys(("untested_tools", "left_out", "findings", "contradictions"), "object[]"),
    target=declare.TARGET,
    save_as=text("The collection to write. It must not exist."),
    approve_side_effects=declare.APPROVAL,
    allow=texts("Tools to call although they may change what was there before. Needs approve_side_effects."),
    deny=texts("Tools never to call. * stands for any letters."),
    hints=of_type("object", "Values that cannot be guessed: {values: {PARAMETER: V}, tools: {TOOL: {PARAMETER: V}}}."),
    seed=whole("The same seed gives the same tests.", 0),
    max_seconds=declare.seconds("How long it may take in all.", 3600),
)
async def learn_target(
    request: Request,
    target: str,
    save_as: str,
    approve_side_effects: bool = False,
    allow: Sequence[str] = (),
    deny: Sequence[str] = (),
    hints: JsonObject | None = None,
    seed: int = 0,
    max_seconds: float = 50,
) -> JsonObject:
    """Explore a server and write a suite of tests that it passes, each verified by replay. Without approval only
    read-only tools are called; with it, things are made, changed and deleted, so use data that can be lost. It says
    which tools it could not reach and what hint would help. The suite pins what the server does, right or wrong."""
    bench = request.bench
    path, registered = bench.policy.file(collection_path(save_as)), bench.targets.named(target)
    require_new(path)
    if allow and not approve_side_effects:
        raise AgentError("APPROVAL_REQUIRED", "'allow' lets tools change what they did not make", NEEDS_APPROVAL.hint)
    asked = LearnOptions(
        allow_writes=approve_side_effects,
        allow=allow,
        deny=deny,
        allow_remote=bench.policy.allow_remote,
        hints=hints_from(Origin.unwritten(hints or {})),
        seed=seed,
        max_time=max_seconds,
    )
    progress = ProgressNotes(request.context, max_seconds)

    def listen(event: LearnEvent) -> None:
        if isinstance(event, Progressed):
            progress.note(min(int(event.seconds), max_seconds), learn_report.progress_text(event))

    bench.targets.settings(registered, request.masker)  # It is admitted, and its values are masked.
    options = request.runner().options(approved=approve_side_effects)
    options = options.with_inputs(environ={**options.inputs.environ, **bench.targets.values(registered)})
    spec = ServerSpec(registered.written(bench.policy.folder), bench.policy.folder)
    learner = Learner(Collection("", servers={DEFAULT_SERVER: spec}), path, options, asked, Tap(request.masker), listen)
    if not path.parent.is_dir():
        raise WorkbenchError(
            f"the folder of {display_path(path)} does not exist", "Create it, or choose another place."
        )
    async with progress.reported():
        report = await bench.runs.finish(learner, learner.execute())
    if report.tests:
        require_new(path)
        written = learner.text()
        if registered.variables:  # A run grants them only to a server that is spelled as it was registered.
            written = set_value(written, ("server",), registered.written(path.parent))
        write_atomically(path, written)
    return _learned(report, request) | ({"saved_as": display_path(path)} if report.tests else {})


def _learned(report: LearnReport, request: Request) -> JsonObject:
    untested = [tool for tool in report.tools if tool.reach is not Reach.TESTED]
    notes = [problem_text(warning) for warning in report.warnings]
    notes += ["The time ran out with more to try: raise max_seconds."] * (report.ended_by == "max-time")
    notes += [f"The file reads the variable {name} from the environment." for name in report.secret_variables]
    lists: JsonObject = {
        "tests": [test.name for test in report.tests],
        "untested_tools": [{key: value for key, value in asdict(tool).items() if value} for tool in untested],
        "left_out": list(map(asdict, report.left_out)),
        "findings": [finding_json(finding, request.masker) for finding in report.findings],
        "contradictions": list(map(asdict, report.contradictions)),
        "notes": notes,
    }
    shown = {name: first_that_fit((shortened(item, 2000)[0] for item in own), 5000) for name, own in lists.items()}
    totals = {"tests": len(report.tests), "tools": len(report.tools), "tested": len(report.tools) - len(untested)}
    cut = {"truncated": True} if shown != lists else {}
    return {"status": "passed" if report.tests else "failed", "totals": totals, **shown, **cut}


class _ConfinedFile:
    """One run of a file, under the policy. It is read anew each time, since `fix` changes it."""

    def __init__(self, request: Request, path: Path, default: Target | None, options: RunOptions) -> None:
        self._runner = request.runner()
        self._run = self._runner.run(self._runner.load(path), options, default=default)

    def stop(self) -> None:
        self._run.stop()

    async def execute(self) -> Report:
        result = await self._run.execute()
        self._runner.require_started(result)
        return Report(runs=[result])


@declare.tool(
    declare.ACTS,
    {"score": "number", "totals": "object", "survivors": "object[]", "notes": "string[]"},
    path=text("A collection file that passes."),
    target=text("A registered target, to replace the collection's default server."),
    variables=of_type("object", "Values for its variables and parameters."),
    environment=text("One of its named environments."),
    env_files=texts("Files of NAME=value lines, for {{env.NAME}}."),
    deep=flag("Also run tests again with one write swallowed."),
    fix=flag("Add the missing checks to the file. Needs approve_side_effects."),
    approve_side_effects=declare.APPROVAL,
    timeout_seconds=declare.seconds("When to give up."),
)
async def mutate_collection(
    request: Request,
    path: str,
    target: str = "",
    variables: JsonObject | None = None,
    environment: str = "",
    env_files: Sequence[str] = (),
    deep: bool = False,
    fix: bool = False,
    approve_side_effects: bool = False,
    timeout_seconds: float = 300,
) -> JsonObject:
    """Score a passing collection from 0 to 100: change the server's answers, and count the changes that it notices.
    Each survivor has its step, its line, the change, and the check that would catch it. It runs at least twice."""
    bench = request.bench
    if fix and not approve_side_effects:
        raise AgentError("APPROVAL_REQUIRED", "fix rewrites files", NEEDS_APPROVAL.hint)
    file, default = bench.policy.file(path), bench.targets.named(target) if target else None
    options = request.runner().options(approved=approve_side_effects, env_files=env_files)
    options = options.with_inputs(variables=variables or {}, environment=environment or None)
    progress = ProgressNotes(request.context)
    mutator = Mutator(
        [file],
        options,
        MutateOptions(deep=deep, fix=fix),
        request.masker,
        lambda report: progress.note(report.judged, mutation_report.progress_text(report)),
        lambda options: _ConfinedFile(request, file, default, options),
    )
    timer = asyncio.get_running_loop().call_later(timeout_seconds, mutator.stop)
    try:
        async with progress.reported():
            report = await bench.runs.finish(mutator, mutator.execute())
    finally:
        timer.cancel()
    if report.interrupted:
        message = f"there is no score, since it was stopped after {format_duration(timeout_seconds)}"
        raise WorkbenchError(message, "Raise timeout_seconds.")
    return _scored(report)


def _scored(report: MutationReport) -> JsonObject:
    survivors = [
        {key: value for key, value in survivor.items() if value and key != "address"}
        for survivor in mutation_report.mutation_json(report)["survivors"]
    ]
    shown = first_that_fit((shortened(survivor, 2000)[0] for survivor in survivors), 20_000)
    totals = {"changes": report.judged, "caught": report.caught, "survivors": len(survivors)}
    return {
        "score": report.score,
        "totals": totals | {"checks_added": report.checks_added},
        "survivors": shown,
        "notes": [problem_text(warning) for warning in report.warnings],
        **({"truncated": True} if shown != survivors else {}),
    }


TOOLS = (learn_target, mutate_collection)
