"""Everything that `validate` finds: in the file alone, and against its live servers."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mcp_workbench.client.catalog import Catalog, read_catalog
from mcp_workbench.client.tap import Frame
from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.loader import Loaded
from mcp_workbench.collection.model import DEFAULT_SERVER, DEFAULT_TIMEOUT, Collection, ServerSpec
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError, has_errors, in_file_order
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.assertions.baseline_file import BaselineFile
from mcp_workbench.engine.assertions.snapshots import unowned_keys, unowned_warning
from mcp_workbench.engine.cases import all_cases
from mcp_workbench.engine.expressions.scope import Scope, UnknownNameError
from mcp_workbench.engine.lint.against_lists import lint_against, steps_by_server
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import connected, effective_servers, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.servers.errors import UnreachableError


def static_problems_of_rows(loaded: Loaded, rows: Sequence[RunOptions], masker: Masker) -> list[Problem]:
    """Only the names of a row's variables matter here, so rows that have the same are checked once."""
    kinds = {frozenset(row.inputs.variables): row for row in reversed(rows)}
    return _told_apart([(row, static_problems(loaded, row, masker)) for row in reversed(kinds.values())])


def _told_apart(found: Sequence[tuple[RunOptions, list[Problem]]]) -> list[Problem]:
    """A problem that every row has is the file's. The others name their row."""
    common = set(found[0][1]).intersection(*(problems for _, problems in found))
    return in_file_order(
        [
            problem if problem in common else replace(problem, message=f"{problem.message} [{row.variant}]")
            for row, problems in found
            for problem in problems
        ]
    )


def static_problems(loaded: Loaded, options: RunOptions, masker: Masker, *, for_run: bool = False) -> list[Problem]:
    if loaded.collection is None:
        return loaded.problems
    problems = [*loaded.problems, *lint(loaded.collection, options, for_run=for_run)]
    if not has_errors(problems):
        baselines = BaselineFile(loaded.collection.path)
        problems += unowned_warning(baselines, unowned_keys(loaded.collection, baselines))
    # This also teaches the masker the secrets that source lines may show. What it cannot fill, the linter reports.
    with TemporaryFolder() as temporary, contextlib.suppress(WorkbenchError):
        scope = opening_scope(loaded.collection, options.inputs, masker, temporary)
        cases = () if has_errors(problems) else all_cases(loaded.collection, options.inputs)
        problems += [case.problem for case in cases if case.problem and not case.lacks_a_value]
        for spec in () if has_errors(problems) else effective_servers(loaded.collection, options.servers).values():
            problems += _missing_here(spec, scope, masker)
    return in_file_order(without_allowed(problems, loaded.collection))


def _missing_here(spec: ServerSpec, scope: Scope, masker: Masker) -> list[Problem]:
    """Only warnings: the machine that runs the file may have what this one lacks."""
    try:
        settings = settle_server(spec, scope, masker)
    except UnknownNameError:
        return []
    except WorkbenchError as error:
        return [spec.origin.warning(WarningCode.MISSING_HERE, error.message, error.hint)]
    if (
        settings.argv
        and settings.cwd
        and not settings.cwd.is_dir()
        and not has_template(spec.origin.child("cwd").value)
    ):
        return [
            spec.origin.child("cwd").warning(
                WarningCode.MISSING_HERE, f"the folder {settings.cwd} does not exist", "It starts at the file's folder."
            )
        ]
    return [replace(warning, position=spec.origin.position()) for warning in settings.warnings]


async def live_problems(
    collection: Collection,
    options: RunOptions,
    masker: Masker,
    on_frame: Callable[[Frame], None] | None = None,
    more_rows: Sequence[RunOptions] = (),
    stored: Mapping[str, Catalog] | None = None,
) -> tuple[list[Problem], bool]:
    """The problems, and whether a server was unreachable. `stored` contracts stand in for their servers."""
    specs = effective_servers(collection, options.servers)
    default = next(iter(specs), DEFAULT_SERVER)
    answers = collection.answer_kinds()
    problems: list[Problem] = []
    catalogs = dict(stored or {})
    unreachable = False
    with TemporaryFolder() as temporary:
        try:
            scopes = [(row, opening_scope(collection, row.inputs, masker, temporary)) for row in (options, *more_rows)]
        except WorkbenchError as error:
            return list(error.problems), False
        needed = {default, *(key for key, _ in steps_by_server(collection.steps_meant_to_work, default))}
        for key, spec in ((key, spec) for key, spec in specs.items() if key in needed - catalogs.keys()):
            try:
                async with connected(spec, scopes[0][1], masker, on_frame, answers) as connection:
                    catalog = await read_catalog(connection, options.policy.timeout or DEFAULT_TIMEOUT)
            except WorkbenchError as error:
                unreachable = unreachable or isinstance(error, UnreachableError)
                said = "".join(f"\n  │ {line}" for line in getattr(error, "stderr", ()))
                problems.append(Problem(error.message + said, error.hint, error.position or spec.origin.position()))
                continue
            catalogs[key] = catalog
            problems += [
                spec.origin.warning(WarningCode.INCOMPLETE_LIST, item.message, "Mend the server's list.")
                for item in catalog.list_problems
            ]
        problems += _told_apart(
            [
                (row, lint_against(collection, default, catalogs, scope.before_steps(collection)))
                for row, scope in scopes
            ]
        )
    return in_file_order(without_allowed(problems, collection)), unreachable
