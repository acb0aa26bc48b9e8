"""Which servers the files and tests to come are going to start, and which of them may be started early."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from mcp_workbench.collection.model import Collection, Exec, Isolation, ServerSpec, Step, Write
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.cases import Case, chosen_steps
from mcp_workbench.engine.execution.case_scopes import made_from
from mcp_workbench.engine.execution.head_start import Moment, Turn, TurnName
from mcp_workbench.engine.execution.pool import server_keys, uses_any
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import effective_servers, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.servers.targets import is_demo

_NEW_EACH_TIME = frozenset({"$uuid", "$unique", "$now"})


class Foresight:
    """What can be told of one run's servers before it begins. Nothing is worked out until it is asked for."""

    def __init__(self, collection: Collection, options: RunOptions, cases: Sequence[Case]) -> None:
        self._collection, self._options, self._cases = collection, options, cases
        self._name = TurnName(collection.file, options.variant)
        self._has_isolated_tests = bool(collection.tests) and collection.isolation is Isolation.TEST

    def turns(self) -> Iterator[Turn]:
        fixtures, given = self._collection.fixtures, self._options.servers
        if self._options.intercept or given.admit or given.connections or given.running:
            return
        certain = list(filter(_is_certain, self._cases))
        before_all, before_each = fixtures.get("before_all", []), fixtures.get("before_each", [])
        if not self._has_isolated_tests:
            steps = [*self._collection.steps, *(step for case in certain for step in case.test.steps)]
            yield self._turn(self._name, [*before_all, *before_each, *steps] if steps else [])
            return
        yield self._turn(self._name, before_all if certain else [])
        for case in self._cases:
            steps = [*before_each, *case.test.steps] if _is_certain(case) else []
            yield self._turn(self._name._replace(test=case.name), steps)

    def _turn(self, name: TurnName, steps: list[Step]) -> Turn:
        return Turn(name, partial(self._servers, name, steps), lambda: self._is_timed)

    def _servers(
        self, name: TurnName, steps: list[Step], temporary: TemporaryFolder, moment: Moment
    ) -> list[ServerSettings]:
        if not steps or (self._options.servers.shared and moment != Moment(None, 0)):  # It may be running by then.
            return []
        with contextlib.suppress(WorkbenchError):  # The turn itself will report it.
            # With another masker, a secret is learnt no sooner than without a head start.
            scope = opening_scope(self._collection, self._options.inputs, Masker(), temporary)
            needed = dict.fromkeys(server_keys(steps, next(iter(self._specs), ""), self._chosen))
            specs = [self._specs[key] for key in needed if key in self._specs and self._is_known(self._specs[key])]
            settled = [(spec, settle_server(spec, scope, Masker())) for spec in specs]
            safe = [settings for spec, settings in settled if self._is_safe(spec, settings, name, moment)]
            return safe if safe and self._can_run else []
        return []

    def _is_safe(self, spec: ServerSpec, settings: ServerSettings, name: TurnName, moment: Moment) -> bool:
        is_at_url = bool(settings.url)
        if not settings.argv or settings.uses_port != is_at_url or (is_at_url and self._options.servers.shared):
            return False
        if settings.start_early is not None or is_demo(settings):
            return settings.start_early is not False
        follows_its_like = moment.after and moment.after.test and moment.after[:2] == name[:2]
        if not (name.test and follows_its_like) or len(self._specs) > 1 or self._may_prepare_for_servers:
            return False
        # Copies without a folder each may want one lock. Two that start together could take it out of turn.
        return uses_any(spec, self._made_from(frozenset({"$tmp"}))) or (moment.distance == 0 and not is_at_url)

    def _is_known(self, spec: ServerSpec) -> bool:
        return not uses_any(spec, self._unknown_names)

    def _made_from(self, names: frozenset[str]) -> set[str]:
        picked = self._collection.environments.get(self._options.inputs.environment or "", {})
        return {*names, *made_from(names, {**self._collection.vars, **picked})}

    @cached_property
    def _unknown_names(self) -> set[str]:
        of_tests = (name for test in self._collection.tests for name in ("item", *test.vars))
        return {*self._made_from(_NEW_EACH_TIME), *self._collection.assigned_names(), *of_tests}

    @cached_property
    def _specs(self) -> dict[str, ServerSpec]:
        return effective_servers(self._collection, self._options.servers)

    @cached_property
    def _chosen(self) -> set[Step] | None:
        return chosen_steps(self._collection, self._options)

    @cached_property
    def _can_run(self) -> bool:
        problems = lint(self._collection, self._options, for_run=True, chosen=self._chosen)
        return not (has_errors(problems) or any(case.problem for case in self._cases))

    @cached_property
    def _may_prepare_for_servers(self) -> bool:
        """A step may write or remove what the next server reads as it starts."""
        return any(isinstance(step.action, Exec | Write) for _, step in self._collection.walk())

    @cached_property
    def _is_timed(self) -> bool:
        return any("max_duration" in check.operators for _, step in self._collection.walk() for check in step.expect)


def _is_certain(case: Case) -> bool:
    return not (case.test.skip or case.test.when or (case.test.loop is not None and case.turn is None))
