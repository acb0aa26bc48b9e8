"""Verifying drafted tests by running them, and loosening them by what the runs show."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.authoring.drafting.bodies import failure_in
from mcp_workbench.authoring.drafting.draft import Draft
from mcp_workbench.collection.loader import load
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.answers import Answer, answer_from_result
from mcp_workbench.engine.events import RunEvent, RunStarted, TestStarted
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.rejudging import stored_answer
from mcp_workbench.engine.results import Cause, Status, StepResult, TestResult
from mcp_workbench.engine.run import Run

PASSES = 2
"""How many runs in a row a test must pass, as it will be written."""
_MAX_FAILURES = 3
_METHODS = {"tool": "tools/call", "resource": "resources/read", "prompt": "prompts/get"}


@dataclass(eq=False)
class DraftTest:
    """A draft with a name, and how its replays went."""

    name: str
    draft: Draft
    keys: JsonObject = field(default_factory=dict)
    """More keys for the test, such as `vars` and `tags`."""
    prelude: Sequence[JsonObject] = ()
    """Steps that go before the draft's."""
    new_values: Callable[[], JsonObject] = dict
    """Values for the draft's known names that differ in each run. They replace those in `vars`."""
    may_meet_itself: bool = False
    """It writes, and reads something that is not its own. The first run has it twice in a row."""
    passes: int = 0
    failures: int = 0
    ran_out_of_time: bool = False
    failure: str | None = None
    """What went wrong last."""

    @property
    def is_verified(self) -> bool:
        """If time ran out, one pass will do: the run without checks was on a fresh server too."""
        return self.passes >= (1 if self.ran_out_of_time else PASSES)

    def written(self, *, with_checks: bool = True) -> JsonObject:
        return {"name": self.name, **self.keys, "steps": [*self.prelude, *self.draft.steps(with_checks=with_checks)]}


class Replayer:
    """Runs tests under a collection's `head`, all of them on one fresh server, several times over.

    The first run has no checks, and only shows what varies. A test that fails later is loosened by what it got, and
    starts again. Each run takes the tests in another order, so none can lean on another.
    """

    def __init__(
        self,
        head: JsonObject,
        path: Path,
        options: RunOptions,
        masker: Masker,
        on_test: Callable[[DraftTest], None] = lambda test: None,
    ) -> None:
        """`path` is where the collection will be. Nothing is written there."""
        self._head, self._path, self._options, self._masker, self._on_test = head, path, options, masker, on_test
        self._run: Run | None = None
        self._ends_at = float("inf")
        self._run_ends_at = float("inf")
        self.runs = 0
        self.calls = 0

    def finish_within(self, seconds: float) -> None:
        """From now on, each run gets its share of the time that is left, and drops the tests that it does not reach."""
        self._ends_at = min(self._ends_at, time.monotonic() + seconds)
        self._run_ends_at = min(self._run_ends_at, time.monotonic() + seconds / 2)

    async def verify(self, tests: Sequence[DraftTest], seed: int = 0, more_orders: int = 0) -> None:
        """Afterwards each test `is_verified`, or has a `failure`. Raises if the server cannot be started.

        With `more_orders`, the first run repeats the tests in so many other orders, which shows more of what each
        leaves for the others.
        """
        tests, shuffler = list(tests), random.Random(seed)
        again = [test for _ in range(more_orders) for test in shuffler.sample(tests, len(tests))]
        first = [each for test in reversed(tests) for each in [test] * (1 + test.may_meet_itself)]
        reached = await self._replay([*first, *again], share=1 / (PASSES + 1), with_checks=False)
        tests = [test for test in tests if test in reached]
        while waiting := [test for test in tests if not test.is_verified and test.failures < _MAX_FAILURES]:
            left = PASSES - min(test.passes for test in waiting)
            order = waiting if left == 1 else shuffler.sample(waiting, len(waiting))
            reached = await self._replay(order, share=1 / left)
            for test in waiting:
                test.ran_out_of_time = test not in reached
            tests = [test for test in tests if test in reached]

    async def _replay(self, tests: Sequence[DraftTest], *, share: float, with_checks: bool = True) -> set[DraftTest]:
        """Returns the tests that ran to their end."""
        for test in tests:
            test.failure = test.failure or "there was no time left to verify it"
        if not tests or (now := time.monotonic()) >= self._ends_at:
            return set()
        self._run_ends_at = now + (self._ends_at - now) * share
        values = [test.new_values() for test in tests]
        known: JsonObject = {}

        def listen(event: RunEvent) -> None:
            if isinstance(event, TestStarted):
                self._on_test(tests[event.test.number])
            elif isinstance(event, RunStarted) and run.scope:
                names = {
                    name
                    for test, own in zip(tests, values, strict=True)
                    for name in test.draft.known
                    if name not in own
                }
                for name in names:
                    try:
                        known[name] = run.scope.fill_plain(f"{{{{{name}}}}}")
                    except WorkbenchError:  # It is one of a test's own `vars`.
                        continue

        text = to_json(self._data(tests, values, with_checks), indent=1)
        self._run = run = Run(load(self._path, text).valid(), self._options, listen, self._masker)
        self.runs += 1
        running = asyncio.create_task(run.execute())
        try:
            while not running.done() and time.monotonic() < self._run_ends_at:
                await asyncio.wait([running], timeout=0.1)
        finally:
            if not running.done():
                run.stop()
            result = await running
        if result.errors:
            raise WorkbenchError(result.errors[0].message, result.errors[0].hint)
        if not result.servers and (
            lost := next((s for s in result.steps if s.exit_code is ExitCode.UNREACHABLE), None)
        ):
            raise WorkbenchError(lost.message or "the server did not start", lost.hint)
        self.calls += sum(step.request.sent for step in result.steps)
        finished = [ran for ran in result.tests if ran.steps and not _was_cut_short(ran)]
        for ran in finished:
            self._take_in(tests[ran.number], ran, {**known, **values[ran.number]}, with_checks)
        return {tests[ran.number] for ran in finished}

    def _data(self, tests: Sequence[DraftTest], values: Sequence[JsonObject], with_checks: bool) -> JsonObject:
        written = [test.written(with_checks=with_checks) for test in tests]
        for number, (test, own) in enumerate(zip(written, values, strict=True)):
            test["name"] += f" ({number})" * (tests.index(tests[number]) < number)
            if "vars" in test:
                test["vars"] = {name: own.get(name, value) for name, value in as_object(test["vars"]).items()}
        secrets = [*as_list(self._head.get("secrets")), *(name for test in tests for name in test.draft.secrets)]
        return {**self._head, **({"secrets": list(dict.fromkeys(secrets))} if secrets else {}), "tests": written}

    def _take_in(self, test: DraftTest, ran: TestResult, known: JsonObject, with_checks: bool) -> None:
        steps = [step for step in ran.steps if step.type in _METHODS and step.address[:1] == ("tests",)]
        steps = [step for step in steps if step.reply.received]
        answers = [_whole_answer(step) for step in steps]
        wrong = next((step for step in ran.steps if step.went_wrong), None)
        failure = f"{wrong.name}: {wrong.message}" if wrong else None
        for call, answer in zip(test.draft.calls, answers, strict=False):
            if (message := failure_in(answer)) is not None and failure_in(call.answer) is None:
                failure = f"{call.name} failed: {message}"  # Perhaps only in prose, which a run lets pass.
                break
        if failure or not with_checks:
            sent = [step.request.target if step.type == "resource" else step.request.args for step in steps]
            test.draft.observe(answers, {**test.draft.known, **known}, sent)
        if with_checks:
            test.passes, test.failures = (0, test.failures + 1) if failure else (test.passes + 1, test.failures)
            test.failure = failure or test.failure
            if failure and (wrong is None or wrong.cause is not Cause.CHECK):
                test.failures += 1  # No loosening will help.


def _was_cut_short(ran: TestResult) -> bool:
    return ran.status is Status.SKIPPED or any(step.cause is Cause.INTERRUPTED for step in ran.steps)


def _whole_answer(step: StepResult) -> Answer:
    """As it came, before `gjson` narrowed it."""
    answer = stored_answer(step)
    if isinstance(step.reply.result, dict):
        whole = answer_from_result(_METHODS[step.type], step.reply.result).values
        answer.values |= {"output": whole["output"], "text": whole["text"]}
    return answer
