"""Learning one server: which tools, in which phases, within which bounds."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mcp_workbench.authoring.drafting.replay import PASSES, DraftTest, Replayer
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import Collection
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.core.text import one_line
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.learning.annotations import contradictions
from mcp_workbench.learning.composing import Composer, Scenario
from mcp_workbench.learning.drafts import draft_test, finished, opening_step
from mcp_workbench.learning.exploring.candidates import Knowledge
from mcp_workbench.learning.exploring.episodes import Episode
from mcp_workbench.learning.exploring.explorer import Explorer, Recipe, is_a_start
from mcp_workbench.learning.exploring.folders import folders_of
from mcp_workbench.learning.exploring.tools import Role, Tool, words_of
from mcp_workbench.learning.model import (
    LearnedTest,
    LearnEvent,
    LearnOptions,
    LearnReport,
    LeftOut,
    Phase,
    Progressed,
    Reach,
    TestVerified,
    ToolReached,
)
from mcp_workbench.learning.selection import choose_tools, doubts_about_hints
from mcp_workbench.learning.session import Session
from mcp_workbench.learning.suite_file import SuiteFile
from mcp_workbench.learning.unreached import explain
from mcp_workbench.servers.errors import NoAnswerError

GRACE = 10.0
"""How long verifying may go on after `stop`, in seconds."""

_EXPLORING_SHARE = 0.6
_MORE_ORDERS = 2


class _OutOfCallsError(Exception):
    pass


class _OutOfTimeError(Exception):
    pass


class Learner:
    """One learning of one server, run by `execute`. It starts servers of its own, and writes no file.

    `stop` ends the search; what was found is still verified, for a few seconds. Afterwards `report.tests` can be
    reviewed, and `text` gives the file with all of them, or with some.
    """

    def __init__(
        self,
        target: Collection | None,
        path: Path,
        run_options: RunOptions,
        options: LearnOptions,
        tap: Tap,
        listener: Callable[[LearnEvent], None] = lambda event: None,
    ) -> None:
        """`path` is where the file will be. `target` may be None if that is updated, and names its own server."""
        self._file = SuiteFile(path, target, run_options, options.hints, update=options.update)
        self.report = LearnReport(options, secret_variables=self._file.secret_variables)
        self._options, self._tap, self._listener = options, tap, listener
        self._session = Session(
            self._file.collection(),
            self._file.options,
            replace(options, hints=self._file.hints),
            tap,
            self._before_call,
        )
        self._phase, self._started = Phase.CONNECTING, time.monotonic()
        self._work: asyncio.Task[None] | None = None
        self._explorer: Explorer | None = None
        self._replayer: Replayer | None = None
        self._wanted: list[Tool] = []
        self._scenarios: dict[Tool, list[Scenario]] = {}
        self._secrets: list[str] = []
        self._tested: set[Tool] = set()

    def stop(self) -> None:
        self.report.ended_by = "interrupt"
        if self._replayer:
            self._replayer.finish_within(self._grace())
        elif self._work:
            self._work.cancel()

    @property
    def secrets(self) -> dict[str, str]:
        """The values of the environment variables that stand in the file for secrets."""
        return {name: self._file.options.inputs.environ[name] for name in self._file.secret_variables}

    def text(self, tests: Sequence[LearnedTest] | None = None) -> str:
        """The file's content."""
        chosen = [test.data for test in (self.report.tests if tests is None else tests)]
        used = {name for test in chosen for step in test["steps"] for name in step.get("capture", ())}
        return self._file.text(chosen, [name for name in self._secrets if name in used])

    async def execute(self) -> LearnReport:
        """Raises if the server cannot be started, or has no tool that may be called."""
        report, self._started = self.report, time.monotonic()
        self._work = work = asyncio.create_task(self._search())
        if report.ended_by:
            work.cancel()
        try:
            await asyncio.wait([work])
        finally:
            work.cancel()
            await asyncio.wait([work])
            await self._session.close(politely=report.ended_by is None)
        if not work.cancelled():
            work.result()
        if self._explorer:
            await self._verify(self._explorer)
            self._account_for_tools(self._explorer)
        report.findings, report.seconds = self._session.findings, time.monotonic() - self._started
        report.calls = self._calls()
        report.starts = self._session.starts + (self._replayer.runs if self._replayer else 0)
        warnings = dict.fromkeys([*report.warnings, *self._tap.take_warnings()])
        report.warnings = [masked_problem(warning, self._tap.masker) for warning in warnings]
        return report

    def _calls(self) -> int:
        return self._session.calls.total() + (self._replayer.calls if self._replayer else 0)

    def _tell(self, subject: str) -> None:
        reached = sum(tool in self._explorer.recipes for tool in self._wanted) if self._explorer else 0
        seconds = time.monotonic() - self._started
        subject = self._tap.masker.text(subject)
        self._listener(Progressed(self._phase, subject, self._calls(), reached, len(self._wanted), seconds))

    def _before_call(self, tool: Tool) -> None:
        share = _EXPLORING_SHARE if self._phase is Phase.EXPLORING else 1
        if self._session.calls.total() >= self._options.max_calls * share:
            raise _OutOfCallsError
        if time.monotonic() - self._started > (self._options.max_time - self._time_to_verify()) * share:
            raise _OutOfTimeError
        self._tell(tool.name)

    def _time_to_verify(self) -> float:
        """With some to spare for the tests that need loosening."""
        each_run = self._session.seconds_starting + self._time_for_all_steps()
        return min((PASSES + 1.5) * each_run, self._options.max_time * 0.65)

    def _time_for_all_steps(self) -> float:
        recipes = self._explorer.recipes.values() if self._explorer else ()
        session, steps = self._session, sum(len(recipe.calls) + 1.5 for recipe in recipes)
        return steps * (session.seconds_calling / max(session.calls.total(), 1) * 1.4 + 0.01)

    def _grace(self) -> float:
        return max(GRACE, (PASSES + 1) * (self._session.seconds_starting + 1))

    async def _search(self) -> None:
        self._tell("")
        info, definitions = await self._session.start()
        self.report.server = self._tap.masker.value(info)
        self._file.name_after(self.report.server)
        tools, self.report.tools = choose_tools(definitions, self._options, self._file.hints, self._file.called)
        self.report.warnings += doubts_about_hints(definitions, self._file.hints)
        self._wanted = [tool for tool in tools if tool.name not in self._file.called]
        if not self._wanted:
            return
        own_env = as_object(as_object(self._file.head.get("server")).get("env"))
        folders = folders_of(
            self._session.settings, own_env, self._session.known, allow_writes=self._options.allow_writes
        )
        makeable = frozenset(tool.subject for tool in tools if tool.role is Role.CREATE)
        knowledge = Knowledge(folders, self._file.hints, frozenset(self._options.allow), makeable)
        knowledge.asked_for = frozenset(word for tool in tools for name in tool.parameters for word in words_of(name))
        self._explorer = explorer = Explorer(tools, knowledge, self._new_episode, self._options.seed, self._reached)
        try:
            await self._within_bounds(Phase.EXPLORING, lambda: explorer.explore(self._wanted))
            await self._within_bounds(Phase.COMPOSING, lambda: self._compose(explorer))
        except NoAnswerError as error:
            self.report.ended_by = "lost-server"
            message = f"the server was lost: {error.message}"
            self.report.warnings.append(Problem.warning(WarningCode.CUT_SHORT, message, error.hint))

    async def _within_bounds(self, phase: Phase, work: Callable[[], Awaitable[None]]) -> None:
        self._phase = phase
        try:
            async with asyncio.timeout(self._options.max_time - (time.monotonic() - self._started)):
                await work()
        except _OutOfCallsError:
            self.report.ended_by = self.report.ended_by or "max-calls"
        except (_OutOfTimeError, TimeoutError):
            self.report.ended_by = self.report.ended_by or "max-time"

    def _new_episode(self) -> Episode:
        return Episode(self._session.call, dict(self._session.known))

    def _reached(self, recipe: Recipe) -> None:
        names = [self._tap.masker.text(call.tool.name) for call in recipe.calls]
        self._listener(ToolReached(names[-1], names[:-1]))

    async def _compose(self, explorer: Explorer) -> None:
        recipes = [explorer.recipes[tool] for tool in self._wanted if tool in explorer.recipes]
        has_written = any(not is_read_only(tool.definition) for tool in explorer.recipes)
        spare = self._options.max_time - self._time_to_verify() - (time.monotonic() - self._started)
        # What the search left in the server would hide what a test makes.
        if has_written and self._session.settings.argv and spare > 2 * self._session.seconds_starting:
            await self._session.start()
            for recipe in explorer.once:
                await self._new_episode().make(recipe.call)
        composer = Composer(explorer)
        # Those that start nothing come first, while nothing is open that they could lean on unnoticed.
        recipes.sort(key=lambda each: (any(map(is_a_start, each.rich_calls)), each.call.tool.role is Role.READ))
        for attempt in (composer.scenario, composer.opened_first):
            for recipe in (recipe for recipe in recipes if recipe.call.tool not in self._scenarios):
                if scenario := await attempt(recipe):
                    self._scenarios[recipe.call.tool] = [scenario]
        for recipe in recipes:
            if refusal := await composer.refusal(recipe):
                self._scenarios.setdefault(recipe.call.tool, [Scenario(recipe.calls, recipe.episode)]).append(refusal)
        firsts = [own[0] for own in self._scenarios.values()]
        for scenario in (each for each in firsts if each.tool.role is not Role.READ):
            self._scenarios[scenario.tool][0] = (
                await composer.deeper(scenario) or await composer.repeated(scenario) or scenario
            )
        async for found in contradictions(explorer, [self._scenarios[each.tool][0] for each in firsts]):
            self.report.contradictions.append(found)
        for scenario in (each for each in firsts if each.tool.role is Role.READ and has_written):
            self._scenarios[scenario.tool][0] = await composer.deeper(scenario) or scenario

    async def _verify(self, explorer: Explorer) -> None:
        folders = {name: value for name, value in self._session.known.items() if name.startswith("folder")}
        self._file.name_folders(folders)
        self._file.begin_with([opening_step(recipe) for recipe in explorer.once])
        effects = [own[0] for own in self._scenarios.values() if own[0].witnesses]
        for own in self._scenarios.values():
            if own[0].tool.role is Role.READ and any(effect.absorb(own[0]) for effect in effects):
                del own[0]
        tests: dict[DraftTest, Scenario] = {}
        for tool in (tool for tool in self._wanted if tool in explorer.recipes):
            recipe = explorer.recipes[tool]
            for scenario in self._scenarios.get(tool, [Scenario(recipe.calls, recipe.episode)]):
                test = draft_test(scenario, explorer.untouched.get(tool), self._file.own_vars)
                test.name += " (learned)" * (test.name in self._file.names)
                tests[test] = scenario
        self._phase = Phase.VERIFYING
        self._replayer = replayer = Replayer(
            self._file.head,
            self._file.path,
            self._file.options.with_servers(trace=False),
            self._tap.masker,
            lambda test: self._tell(test.name),
        )
        left = self._options.max_time - (time.monotonic() - self._started)
        # A limit that is too short for three starts would otherwise always give nothing.
        least = (PASSES + 1) * (self._session.seconds_starting * 1.5 + 0.5)
        replayer.finish_within(self._grace() if self.report.ended_by == "interrupt" else max(left, least))
        spare = 0 if self.report.ended_by == "interrupt" else left - self._time_to_verify()
        has_written = any(scenario.tool.role is not Role.READ for scenario in tests.values())
        more_orders = min(_MORE_ORDERS * has_written, max(0, int(spare / (2 * self._time_for_all_steps() + 0.1))))
        try:
            await replayer.verify(list(tests), self._options.seed, more_orders)
        except WorkbenchError as error:
            self.report.ended_by = self.report.ended_by or "lost-server"
            message = f"the tests could not be replayed: {error.message}"
            self.report.warnings.append(Problem.warning(WarningCode.CUT_SHORT, message, error.hint))
        for test, scenario in tests.items():
            if test.is_verified:
                learned = finished(test, scenario)
                self.report.tests.append(learned)
                self._secrets += test.draft.secrets
                self._tested.update(() if scenario.refusal else (scenario.tool, *scenario.also))
                self._listener(TestVerified(learned))
            else:
                reason = one_line(self._tap.masker.text(test.failure or "it was not replayed"), 300)
                self.report.left_out.append(LeftOut(test.name, scenario.tool.name, reason))

    def _account_for_tools(self, explorer: Explorer) -> None:
        tools = {tool.name: tool for tool in self._wanted}
        for record in self.report.tools:
            record.calls = self._session.calls[record.name]
            record.fails_in_prose = record.name in self._session.failing_in_prose
            if (tool := tools.get(record.name)) is None:
                continue
            if tool in self._tested:
                record.reach = Reach.TESTED
            elif any(recipe.call.tool is tool for recipe in explorer.once):
                record.reach, record.reason = Reach.SET_UP, "it succeeds only once on a server"
            elif tool in explorer.recipes:
                record.reach = Reach.UNVERIFIED
                reasons = (
                    each.reason for each in self.report.left_out if record.name in (each.tool, *each.name.split())
                )
                record.reason = next(reasons, None)
            else:
                failure = explorer.failures.get(tool) if tool in explorer.had_a_turn else None
                explain(record, tool, failure, self._options, self._tap.masker)
