"""Measuring a suite's coverage from the results of its runs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.coverage import DEPTHS, Coverage, Item, Use, coverage_of, use_of
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.options import CoverageOptions
from mcp_workbench.engine.results import Cause, CheckResult, Listed, RunResult, Status, StepResult

_NOT_ABOUT_CONTENT = ("is_error", "max_duration", "max_tokens", "http_status", "capture", "select", "gjson")
_NOT_CONTENT = re.compile(r"duration_ms|error|result\.isError|response|logs|progress|questions")
_OF_EARLIER_STEP = re.compile(r"""steps(?:\.|\[['"])([\w-]+)""")


def uses_in_run(run: RunResult, key: str | None = None) -> Iterator[Use]:
    """What a run sent to the server with this key, or to any."""
    checked = _checked_steps(run)
    for step in run.steps:
        if (
            step.request.sent
            and key in (None, step.request.server)
            and (use := use_of(step.type, step.request.target, step.request.last_page_args or step.request.args))
        ):
            yield use._replace(depths=DEPTHS[: 1 + (id(step) in checked)] if _has_succeeded(step) else ())


def _has_succeeded(step: StepResult) -> bool:
    reply = step.reply
    is_error = reply.error is not None or as_object(reply.result).get("isError")
    return (
        reply.received
        and reply.result is not None
        and not is_error
        and step.cause not in (Cause.BAD_ANSWER, Cause.QUESTION)
    )


def _checked_steps(run: RunResult) -> set[int]:
    """The identities of the steps whose content a check looked at: their own, or a later step's."""
    checked: set[int] = set()
    by_id: dict[tuple[str, str], StepResult] = {}
    for step in run.steps:
        own = by_id.get((step.file, step.request.target), step) if step.type == "from" else step
        for check in filter(_can_find_a_bug, () if step.handled else step.checks):
            for step_id in _steps_read(check):
                checked.add(id(by_id.get((step.file, step_id)) if step_id else own))
        if step.id and step.status is not Status.SKIPPED:
            by_id[step.file, step.id] = own
    return checked


def _can_find_a_bug(check: CheckResult) -> bool:
    is_real = check.could_fail and not check.was_stored and check.status is not Status.ERROR
    return is_real and check.operator not in _NOT_ABOUT_CONTENT


def _steps_read(check: CheckResult) -> list[str | None]:
    """Their ids, with None for the check's own step."""
    if check.operator == "rule":
        mentioned = cel.mentions(str(check.expected))
        own = any(name in ("output", "text", "result", "value") for name, _ in mentioned)
        return [*(member for name, member in mentioned if name == "steps" and member), *[None] * own]
    if check.operator == "snapshot":
        return [None] if check.passed or check.expected is not None else []  # Else there is no baseline yet.
    if earlier := _OF_EARLIER_STEP.match(check.subject):
        return [earlier[1]]
    return [] if _NOT_CONTENT.match(check.subject) else [None]


def measure(runs: Sequence[RunResult], options: CoverageOptions, masker: Masker) -> Coverage:
    """Over the servers that the runs reached. A server that several runs reached counts once."""
    groups: list[list[tuple[RunResult, str, Listed]]] = []
    gaps: dict[str, None] = {}
    for run in runs:
        for key, listed in run.listed.items():
            group = next((group for group in groups if any(_is_same(listed, met) for *_, met in group)), None)
            if group is None:
                groups.append(group := [])
            group.append((run, key, listed))
            gaps |= dict.fromkeys(masker.text(f"in {run.file}, {gap}") for gap in listed.gaps)
    minimums = dict(zip(DEPTHS, (options.min_succeeded, options.min_checked), strict=True))
    gates = {depth: minimum for depth, minimum in minimums.items() if minimum is not None}
    coverage = Coverage([], options.minimum, list(gaps), gates)
    for group in groups:
        catalogs: list[Catalog] = []
        for *_, listed in group:
            catalogs += [listed.catalog] * (listed.catalog not in catalogs)
        uses = [use for run, key, _ in group for use in uses_in_run(run, key)]
        server = coverage_of([catalog.masked(masker) for catalog in catalogs], uses)
        calls = [use for use in uses if use.type == "tool" and Item("tool", use.name) in server.uses]
        server.depths = {depth: Counter(use.name for use in calls if depth in use.depths) for depth in DEPTHS}
        run, key, _ = group[0]
        if not server.name or any(other.name == server.name for other in coverage.servers):
            server.name = f"{server.name} ({run.file}#{key})".lstrip()
        coverage.servers.append(server)
    return coverage


def _is_same(one: Listed, other: Listed) -> bool:
    """A name alone will not do, since many servers keep their framework's."""
    names, other_names = ({name for name, _ in listed.catalog.named("tools")} for listed in (one, other))
    same_name = one.catalog.identity.info.get("name") == other.catalog.identity.info.get("name")
    return same_name and (one.address == other.address or names == other_names)
