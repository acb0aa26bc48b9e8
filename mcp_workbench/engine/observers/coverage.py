"""Measuring a suite's coverage from the results of its runs."""

from collections.abc import Iterator, Sequence

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.coverage import Coverage, Use, coverage_of, use_of
from mcp_workbench.engine.results import Listed, RunResult


def uses_in_run(run: RunResult, key: str | None = None) -> Iterator[Use]:
    """What a run sent to the server with this key, or to any."""
    for step in run.steps:
        if (
            step.request.sent
            and key in (None, step.request.server)
            and (use := use_of(step.type, step.request.target, step.request.args))
        ):
            yield use


def measure(runs: Sequence[RunResult], minimum: float | None, masker: Masker) -> Coverage:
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
    coverage = Coverage(minimum=minimum, gaps=list(gaps))
    for group in groups:
        catalogs: list[Catalog] = []
        for *_, listed in group:
            catalogs += [listed.catalog] * (listed.catalog not in catalogs)
        uses = (use for run, key, _ in group for use in uses_in_run(run, key))
        server = coverage_of([catalog.masked(masker) for catalog in catalogs], uses)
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
