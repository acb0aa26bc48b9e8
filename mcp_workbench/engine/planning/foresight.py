"""Which servers the files and tests to come are going to start, and which of them may be started early."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mcp_workbench.collection.model import Collection, Exec, Isolation, ServerSpec, Step, Write
from mcp_workbench.core.errors import WorkbenchError, has_errors
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.cases import Case, chosen_steps
from mcp_workbench.engine.execution.case_scopes import made_from
from mcp_workbench.engine.execution.pool import server_keys, uses_any
from mcp_workbench.engine.execution.time_limits import time_limits
from mcp_workbench.engine.lint.offline import lint
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import effective_servers, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.servers.targets import is_demo

_NEW_EACH_TIME = frozenset({"$uuid", "$unique", "$now"})
_TIGHT_SECONDS = 10.0
"""A shorter time limit could be missed, or met, only because servers were started at another moment."""


class TurnName(NamedTuple):
    file: str
    variant: str | None
    test: str | None = None


class Turn(NamedTuple):
    """A run, or one of its isolated tests: whatever has servers of its own."""

    name: TurnName
    run: "Foresight"
    steps: list[Step]
    """Those that are sure to be begun."""


class Foresight:
    """What can be told of one run's servers before it begins. Nothing is worked out until it is asked for."""

    def __init__(self, collection: Collection, options: RunOptions, cases: Sequence[Case]) -> None:
        self._collection, self._options, self._cases = collection, options, cases

    def name_of(self, case: Case | None) -> TurnName:
        return TurnName(self._collection.file, self._options.variant, case.name if case else None)

    def turns(self) -> Iterator[Turn]:
        collection, given = self._collection, self._options.servers
        if self._options.intercept or given.admit or given.connections or given.running:
            return
        certain = list(filter(_is_certain, self._cases))
        before_all, before_each = collection.fixtures.get("before_all", []), collection.fixtures.get("before_each", [])
        if not collection.tests or collection.isolation is not Isolation.TEST:
            steps = [*collection.steps, *(step for case in certain for step in case.test.steps)]
            yield Turn(self.name_of(None), self, [*before_all, *before_each, *steps] if steps else [])
            return
        yield Turn(self.name_of(None), self, before_all if certain else [])
        for case in self._cases:
            yield Turn(self.name_of(case), self, [*before_each, *case.test.steps] if _is_certain(case) else [])

    def servers(
        self, turn: Turn, temporary: TemporaryFolder, after: Turn | None, *, is_next: bool
    ) -> list[ServerSettings]:
        """Those of the turn that may be started during `after`, or else before a watch's next run."""
        if not turn.steps or (self._options.servers.shared and (after or not is_next)):  # It may be running by then.
            return []
        follows_its_like = bool(turn.name.test and after and after.name.test and after.run is self)
        with contextlib.suppress(WorkbenchError):  # The turn itself will report it.
            # With another masker, a secret is learnt no sooner than without a head start.
            scope = opening_scope(self._collection, self._options.inputs, Masker(), temporary)
            needed = dict.fromkeys(server_keys(turn.steps, next(iter(self._specs), ""), self._chosen))
            specs = [self._specs[key] for key in needed if key in self._specs]
            settled = [settle_server(spec, scope, Masker()) for spec in specs if not uses_any(spec, self._unknown)]
            safe = [settings for settings in settled if self._is_safe(settings, temporary, follows_its_like)]
            return safe if safe and self._can_run else []
        return []

    def _is_safe(self, settings: ServerSettings, temporary: TemporaryFolder, follows_its_like: bool) -> bool:
        is_at_url = bool(settings.url)
        if not settings.argv or settings.uses_port != is_at_url or (is_at_url and self._options.servers.shared):
            return False
        if settings.connect_timeout < _TIGHT_SECONDS:
            return False
        if settings.start_early is not None or is_demo(settings):
            return settings.start_early is not False
        if not follows_its_like or len(self._specs) > 1:
            return False
        # Without a folder of its own, it may read as it starts what the one before it saves as it ends.
        return any(temporary.path() in text for text in (*settings.argv, str(settings.cwd), *settings.env.values()))

    @cached_property
    def may_prepare_for_servers(self) -> bool:
        """A step may write or remove what a server reads as it starts."""
        return any(isinstance(step.action, Exec | Write) for _, step in self._collection.walk())

    @cached_property
    def is_timed(self) -> bool:
        """A verdict may depend on how long something takes, so nothing else is to take the processor."""
        if any(test.deadline and test.deadline < _TIGHT_SECONDS for test in self._collection.tests):
            return True
        files = (self._collection, *self._collection.included())
        return any(
            min(min(time_limits(step, self._options.policy.timeout, file.defaults)) for file in files) < _TIGHT_SECONDS
            or step.cancel_after is not None
            or any("max_duration" in check.operators for check in step.expect)
            or "duration_ms" in repr(step.origin.value)
            for _, step in self._collection.walk()
        )

    @cached_property
    def _unknown(self) -> set[str]:
        """The variables that will have another value by the time of a turn."""
        collection = self._collection
        written = {**collection.vars, **collection.environments.get(self._options.inputs.environment or "", {})}
        of_tests = (name for test in collection.tests for name in ("item", *test.vars))
        return {*_NEW_EACH_TIME, *made_from(_NEW_EACH_TIME, written), *collection.assigned_names(), *of_tests}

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


def _is_certain(case: Case) -> bool:
    return not (case.test.skip or case.test.when or (case.test.loop is not None and case.turn is None))
