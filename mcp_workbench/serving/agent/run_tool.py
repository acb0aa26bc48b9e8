"""Running a collection for an agent."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from mcp_workbench.collection.model import Collection
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, InvalidFileError, Problem, WorkbenchError, has_errors
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.engine.cases import chosen_steps
from mcp_workbench.engine.options import RunOptions, SnapshotOptions
from mcp_workbench.engine.results import Cause, Report, Status, count_statuses
from mcp_workbench.engine.rows import DataRows
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.suite import nothing_selected, unknown_tags
from mcp_workbench.serving.agent import tool as declare
from mcp_workbench.serving.agent.confining import NEEDS_APPROVAL
from mcp_workbench.serving.agent.errors import AgentError, problem_text
from mcp_workbench.serving.agent.outcomes import case_brief, failure_json, step_brief, whose
from mcp_workbench.serving.agent.sizes import first_that_fit, shortened
from mcp_workbench.serving.agent.tool import Request, flag, of_type, text, texts
from mcp_workbench.serving.running import Progress

INLINE = "inline.yaml"


@declare.tool(
    declare.ACTS,
    {"status": "string", "totals": "object", "run_id": "string"}
    | dict.fromkeys(("failures", "steps", "tests"), "object[]"),
    path=text("A collection file."),
    yaml=text("A collection's text, in place of path."),
    target=text("A registered target, to replace the collection's default server."),
    variables=of_type("object", "Values for its variables and parameters."),
    environment=text("One of its named environments."),
    data=text("A CSV, JSON or YAML file of rows. It runs once for each."),
    env_files=texts("Files of NAME=value lines, for {{env.NAME}}."),
    only=texts("Run only tests whose name, or steps whose id, name or tool, contains one of these."),
    tags=texts("Run only tests or steps with one of these tags."),
    skip_tags=texts("Leave out tests or steps with one of these tags."),
    fail_fast=flag("Stop at the first failure."),
    show_output=flag("Also give the output of steps that pass."),
    update_snapshots=flag("Write the snapshots instead of comparing with them. Needs approve_side_effects."),
    approve_side_effects=declare.APPROVAL,
    timeout_seconds=declare.seconds("When to stop the whole run. Use a plan for long work."),
)
async def run_collection(
    request: Request,
    path: str = "",
    yaml: str = "",
    target: str = "",
    variables: JsonObject | None = None,
    environment: str = "",
    data: str = "",
    env_files: Sequence[str] = (),
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    skip_tags: Sequence[str] = (),
    fail_fast: bool = False,
    show_output: bool = False,
    update_snapshots: bool = False,
    approve_side_effects: bool = False,
    timeout_seconds: float = 300,
) -> JsonObject:
    """Run a test collection on freshly started servers, and say what failed and why. A collection is YAML such as:
    {server: TARGET, steps: [{tool: add, args: {a: 1}, capture: {id: $.id}, expect: [{path: $.a, equals: 1}]},
    {tool: get, args: {id: "{{id}}"}}]}. Checks: equals, contains, matches, exists, gt, lt, length, type, is_error.
    For a suite, write tests: [{name: N, steps: [...]}] in place of steps, with before_each: [...] for set-up."""
    bench, runner = request.bench, request.runner()
    if bool(path) == bool(yaml):
        raise WorkbenchError("give exactly one of 'path' and 'yaml'")
    if update_snapshots and not path:
        raise WorkbenchError("snapshots are kept beside a file", "Save the collection, and give its 'path'.")
    if update_snapshots and not approve_side_effects:
        raise AgentError("APPROVAL_REQUIRED", "update_snapshots rewrites files", NEEDS_APPROVAL.hint)
    default = bench.targets.named(target) if target else None
    collection = runner.load(bench.policy.file(path or INLINE), yaml or None)
    options = replace(
        runner.options(approved=approve_side_effects, env_files=env_files)
        .with_inputs(variables=variables or {}, environment=environment or None)
        .with_policy(fail_fast=fail_fast)
        .with_suite(data=bench.policy.file(data) if data else None),
        selection=Selection(frozenset(tags), frozenset(skip_tags), only),
        snapshots=SnapshotOptions(update=update_snapshots),
    )
    report = Report(warnings=_selection_warnings(collection, options))
    rows = [options]
    if data:
        table = DataRows([collection], options, request.masker)
        rows, report.warnings = table.options_for(collection), report.warnings + table.warnings
    progress = Progress(request.context, collection, len(rows))
    runs = [runner.run(collection, row, progress, default) for row in rows]
    async with progress.reported():
        await _execute(request, runs, report, timeout_seconds, fail_fast)
    if not report.steps:
        runner.require_started(report.runs[0])
    for run in report.runs:
        run.mask(request.masker)
    return _outcome(report, request, show_output) | bench.keep(report)


def _selection_warnings(collection: Collection, options: RunOptions) -> list[Problem]:
    problems = list(unknown_tags([collection], options))
    if (collection.steps or collection.tests) and chosen_steps(collection, options) == set():
        problems.append(nothing_selected([collection]))
    if has_errors(problems):
        raise InvalidFileError(problems)
    return problems


async def _execute(request: Request, runs: Sequence[Run], report: Report, limit: float, fail_fast: bool) -> None:
    def stop() -> None:
        for run in runs:
            run.stop()
        message = f"the run was stopped after {format_duration(limit)}"
        report.warnings.append(Problem.warning(WarningCode.CUT_SHORT, message, "Raise timeout_seconds, or use a plan."))

    timer = asyncio.get_running_loop().call_later(limit, stop)
    try:
        for run in runs:
            result = await request.bench.runs.execute(run)
            report.runs.append(result)
            if result.interrupted or (fail_fast and result.exit_code is not ExitCode.PASSED):
                break
    finally:
        timer.cancel()


def _outcome(report: Report, request: Request, show_output: bool) -> JsonObject:
    failures, steps, tests = [], [], []
    for run in report.runs:
        row = {"row": run.variant} if run.variant else {}
        failures += [row | whose(step, run) | failure_json(step) for step in run.failures]
        tests += [row | case_brief(test) for test in run.tests]
        steps += [
            row | whose(step, run) | step_brief(step, with_output=show_output)
            for step in run.steps
            if step.cause is not Cause.NOT_SELECTED and (show_output or not run.tests)
        ]
    problems = [*report.warnings, *(problem for run in report.runs for problem in run.problems)]
    said = list(dict.fromkeys(problem_text(masked_problem(problem, request.masker)) for problem in problems))
    shown_tests = first_that_fit(tests, 4000 if steps else 12_000)
    shown_failures, shown_steps = first_that_fit(failures, 14_000), first_that_fit(steps, 8000 if tests else 12_000)
    left_out = {"failures": len(failures) - len(shown_failures), "steps": len(steps) - len(shown_steps)}
    left_out |= {"tests": len(tests) - len(shown_tests)} if tests else {}
    ran_nothing = all(run.status is Status.SKIPPED for run in report.runs)
    return {
        "status": (Status.SKIPPED if ran_nothing else report.status).value,
        "totals": count_statuses(report.outcomes),
        "failures": shown_failures,
        "steps": shown_steps,
        "tests": shown_tests,
        **({"problems": shortened(said, 3000)[0]} if said else {}),
        **({"truncated": True, "left_out": left_out} if any(left_out.values()) else {}),
    }


TOOLS = (run_collection,)
