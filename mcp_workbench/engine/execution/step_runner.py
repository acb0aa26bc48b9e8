"""Running one step that holds no others: its attempts, its checks and its captures."""

import asyncio
import contextlib
import copy
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from mcp_workbench.client.call import Call
from mcp_workbench.client.protocol.error_codes import MISSING_CAPABILITY, VISIT_NEEDED
from mcp_workbench.client.transport.process import describe_exit
from mcp_workbench.collection.dialects.wording import expect_an_error, in_words_of
from mcp_workbench.collection.model import (
    Assign,
    Check,
    Exec,
    FromStep,
    Include,
    Outward,
    ResourceRead,
    Retry,
    ServerAction,
    Sleep,
    Step,
    Stream,
    Write,
)
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, as_text, to_json
from mcp_workbench.core.secrets import secrets_in_arguments
from mcp_workbench.core.text import plural
from mcp_workbench.engine.answers import Answer, make_values
from mcp_workbench.engine.assertions.answer_rest import rest_of
from mcp_workbench.engine.assertions.baselines import content_blocks
from mcp_workbench.engine.assertions.captures import take_captures
from mcp_workbench.engine.assertions.checks import evaluate_check
from mcp_workbench.engine.assertions.narrowing import narrowed
from mcp_workbench.engine.events import StepRetrying, StepStarted
from mcp_workbench.engine.execution.diagnosis import lead_with_exception, stderr_tail
from mcp_workbench.engine.execution.server_call import ServerCall
from mcp_workbench.engine.execution.state import Place, RunState
from mcp_workbench.engine.execution.time_limits import time_limits
from mcp_workbench.engine.execution.verdicts import OverdueError, RefusedError, fail_for_warnings, record_error
from mcp_workbench.engine.execution.written_files import write_file
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.scope import Absent, UnavailableError
from mcp_workbench.engine.expressions.uses import needs_of_checks
from mcp_workbench.engine.interception import Exchange, Interceptor, Trial
from mcp_workbench.engine.programs import STDERR_TAIL, run_program
from mcp_workbench.engine.results import Cause, CheckResult, Reply, Status, StepResult
from mcp_workbench.servers.errors import HttpStatusError, NoAnswerError

_NO_RETRY = Retry(retries=0)
_MAX_RETRY_AFTER = 60.0


def withhold(step: Step, place: Place, absent: Absent, *, overwrite: bool) -> None:
    """Mark what the step would have set, so that the steps that need it can say why they cannot run."""
    scope = place.scope
    for name in step.assigned_names:
        if overwrite or name not in scope.variables:
            scope.variables[name] = absent
    if step.id:
        scope.steps[step.id] = absent


class StepRunner:
    """Runs one turn of a step that holds no others: its attempts, its checks and its captures."""

    def __init__(self, step: Step, place: Place, state: RunState, included: Answer | None = None) -> None:
        """`included` is the outcome of the file that an `include` step has run."""
        self._step, self._place, self._state, self._included = step, place, state, included
        self._limits = time_limits(step, state.options.policy.timeout, place.collection.defaults)
        self._call: ServerCall | None = None
        self._argv: list[str] = []
        self._answer: Answer | None = None
        self._outputs: list[Json] = []
        """Of every attempt, while the run has secrets to find."""
        self._captures: JsonObject = {}
        self._snapshot_key: str | None = None
        self._compares_baseline = False
        self._baseline_check: CheckResult | None = None
        self._not_narrowed: CheckResult | None = None
        self._doubts: list[Problem] = []
        """The warnings of the last attempt's checks."""
        self.result = place.blank_result(step)

    async def run(self) -> StepResult:
        if dialect := self._place.collection.dialect:
            with in_words_of(dialect):
                return await self._run()
        return await self._run()

    async def _run(self) -> StepResult:
        result, state = self.result, self._state
        result.timing.started_ms = (time.perf_counter() - state.started) * 1000
        limits = self._limits if isinstance(self._step.action, Outward) else ()
        state.emit(StepStarted(state.result, result, *limits))
        task = asyncio.current_task()
        assert task is not None
        if not self._place.cleaning_up:
            state.interruptible.add(task)
        try:
            if not state.all_passed_so_far:
                self._require_what_checks_need()
            await (self._attempts(self._prepare()) if self._place.due is None else self._attempts_in_time())
        except WorkbenchError as error:
            record_error(result, error)
        except asyncio.CancelledError:
            if task in state.interruptible or not state.result.interrupted or self._place.cleaning_up:
                raise
            task.uncancel()
            result.conclude(Status.ERROR, Cause.INTERRUPTED, "interrupted", result.hint)
            result.exit_code = ExitCode.INTERRUPTED
        finally:
            state.interruptible.discard(task)
        if warnings := [*(self._call.all_warnings() if self._call else ()), *self._new_doubts()]:
            result.warnings = self._place.warnings_for(self._step, warnings)
            if state.options.policy.strict:
                fail_for_warnings(result)
        if result.went_wrong and not result.is_aftermath:
            lead_with_exception(result, self._call.raised if self._call else (), state.masker)
        if state.secret_sources:
            last = self._outputs.pop() if self._answer and self._outputs else None
            state.note_earlier_outputs([*(self._call.lost_outputs if self._call else ()), *self._outputs], last)
        self._publish()
        return state.finish(result)

    def _new_doubts(self) -> list[Problem]:
        """Without those of a place that lint has already warned of."""
        if not self._doubts:
            return []
        warned = {str(problem.position) for problem in self._state.result.problems if problem.position}
        return [doubt for doubt in self._doubts if str(doubt.position) not in warned]

    async def _attempts_in_time(self) -> None:
        assert self._place.due is not None
        due, holder = self._place.due
        if due > asyncio.get_running_loop().time():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    return await self._attempts(self._prepare())
        kind, name = ("stream", f"stream '{holder.id}'") if isinstance(holder, Stream) else ("test", "the test")
        raise OverdueError(
            f"{name} did not finish within {format_duration(holder.deadline or 0)}",
            f"It was cancelled. Give the {kind} longer if it needs it.",
        )

    def _require_what_checks_need(self) -> None:
        """A step that is going to be skipped must not act first."""
        scope = self._place.scope
        for kind, name in needs_of_checks(self._step):
            if isinstance(held := (scope.steps if kind == "step" else scope.variables).get(name), Absent):
                raise held.error("the answer" if kind == "step" else f"'{name}'")

    def _prepare(self) -> Callable[[], Awaitable[Answer]]:
        step, place, state = self._step, self._place, self._state
        action = step.action
        by_option = step.snapshot is None and isinstance(action, ServerAction)
        if step.baseline is not None and by_option:
            self._compares_baseline = state.options.snapshots.every_call or state.options.snapshots.update
        elif step.snapshot not in (None, False) or (by_option and state.options.snapshots.every_call):
            self._snapshot_key = state.snapshots.key(step, place.turns, state.masker, place.address, place.test)
        if isinstance(action, ServerAction):
            self._call = ServerCall(step, action, self._limits, place, state, self.result)
            return self._call.attempt
        if isinstance(action, Exec):
            if state.options.policy.safe and not place.allow_destructive:
                raise RefusedError("'exec' runs a program", state.options.policy.safe_wording)
            self.result.request.args = self._argv = [str(as_text(word)) for word in place.scope.fill(action.words)]
            state.masker.add(list(secrets_in_arguments(self._argv)))
            return self._exec
        is_lasting = isinstance(action, Write) and not action.is_temporary
        if is_lasting and state.options.policy.safe and not place.allow_destructive:
            raise RefusedError("'write' makes a file outside {{$tmp}}", state.options.policy.safe_wording)
        return self._local

    async def _exec(self) -> Answer:
        self.result.request.sent = True
        clock = Call(*self._limits)
        answer = await run_program(self._argv, self._place.scope.folder, self._place.scope.environ, clock)
        self.result.timing.duration_ms = answer.values["duration_ms"]
        stderr = self._state.masker.text(answer.values["result"]["stderr"]).splitlines()
        self.result.activity.stderr = stderr_tail(stderr) if answer.is_error else stderr[-STDERR_TAIL:]
        return answer

    async def _local(self) -> Answer:
        scope = self._place.scope
        match self._step.action:
            case FromStep(step_id):
                values = scope.step_values(step_id)
                return Answer(values, values["is_error"])
            case Sleep(seconds):
                await asyncio.sleep(seconds)
                self.result.timing.duration_ms = seconds * 1000
            case Write() as action:
                write_file(action, scope)
            case Assign(expressions):
                for name, expression in expressions.items():
                    scope.variables[name] = self._captures[name] = cel.evaluate(
                        expression, scope.cel_variables(expression, None)
                    )
                    self._state.learn_secret(name, self._captures[name])
                return Answer(make_values(dict(self._captures), to_json(self._captures), dict(self._captures)))
        return self._included or Answer(make_values(None, "", None))

    async def _attempts(self, attempt: Callable[[], Awaitable[Answer]]) -> None:
        result, state = self.result, self._state
        repeatable = isinstance(self._step.action, Outward)
        retry = self._step.retry or (self._place.collection.defaults.retry if repeatable else None) or _NO_RETRY
        if state.interceptor and (repeatable or isinstance(self._step.action, (Sleep, Write))):
            attempt = self._intercepted(attempt, state.interceptor)
        pause = retry.delay
        while True:
            result.timing.attempts += 1
            result.status, result.message, result.hint, result.exit_code = Status.PASSED, None, None, ExitCode.FAILED
            result.cause, result.checks, result.reply, self._answer = None, (), Reply(), None
            asked_for, self._doubts = 0.0, []
            try:
                self._judge(await attempt())
            except NoAnswerError as error:
                record_error(result, error)
                asked_for = (isinstance(error, HttpStatusError) and error.retry_after) or 0.0
            unmet = self._reason_to_repeat(retry)
            if unmet is None:
                return
            if result.timing.attempts > retry.retries or result.is_aftermath:
                if retry.until and self._answer:
                    also = f"; last time, {result.message}" if result.message not in (None, unmet) else ""
                    message = f"after {plural(result.timing.attempts, 'attempt')}, {unmet}{also}"
                    hint = result.hint or "Allow more 'retries', or a longer 'delay'."
                    result.conclude(Status.FAILED, Cause.UNTIL, message, hint)
                return
            pause = pause if retry.max_delay is None else min(pause, retry.max_delay)
            wait = max(pause, min(asked_for, _MAX_RETRY_AFTER if retry.max_delay is None else retry.max_delay))
            state.emit(StepRetrying(state.result, result, unmet, wait))
            await asyncio.sleep(wait)
            pause *= retry.backoff

    def _intercepted(
        self, send: Callable[[], Awaitable[Answer]], interceptor: Interceptor
    ) -> Callable[[], Awaitable[Answer]]:
        place, call = self._place._replace(scope=self._place.scope.fork()), self._call
        test = None if place.test is None else self._state.result.tests[place.test]
        tool, judge = lambda: call.tool if call else None, partial(self._try_out, place)
        exchange = Exchange(self._step, self.result, test, place.scope, place.ignore_errors, send, tool, judge)
        return partial(interceptor, exchange)

    def _try_out(self, place: Place, answer: Answer, more: Sequence[Check] = ()) -> Trial:
        """A stand-in judges, so that neither this step's result nor the run's secrets change."""
        twin = copy.copy(self)
        twin._step = replace(self._step, expect=[*self._step.expect, *more]) if more else self._step
        twin._place, twin._state = place, replace(self._state, secret_names=set(), secret_sources=set())
        twin._call, twin._captures, twin._doubts = None, {}, []
        twin.result = StepResult(self.result.name, self.result.type, request=self.result.request)
        until = self._step.retry and self._step.retry.until
        try:
            twin._judge(answer)
            return Trial(not (twin.result.went_wrong or (until and twin._unmet(until))), twin._captures)
        except WorkbenchError:
            return Trial(False, {})

    def _reason_to_repeat(self, retry: Retry) -> str | None:
        if retry.until and self._answer:
            return self._unmet(retry.until)
        is_worth_it = self.result.went_wrong and (retry.checks or self.result.cause is not Cause.CHECK)
        return self.result.message if is_worth_it else None

    def _unmet(self, until: str) -> str | None:
        assert self._answer is not None
        if self._not_narrowed:
            return self._not_narrowed.message
        try:
            variables = self._place.scope.cel_variables(until, self._answer.values)
            return None if cel.holds(until, variables) else f"'{until}' is still false"
        except UnavailableError:
            raise
        except WorkbenchError as error:  # What it looks at may not be in the answer yet.
            return error.message

    def _judge(self, whole: Answer) -> None:
        step, result, scope = self._step, self.result, self._place.scope
        if self._state.secret_sources:
            self._outputs.append(whole.values["output"])
        answer, self._not_narrowed = narrowed(step, whole, scope)
        self._answer, values = answer, answer.values
        is_answer = not isinstance(step.action, (Sleep, Write))
        result.reply = Reply(is_answer, values["output"], values["text"], values["result"], values["error"])
        unexpected_error = answer.is_error and not step.accepts_error(values["error"], values.get("http"))
        doubts = self._doubts
        if self._not_narrowed:  # Checks on the whole answer could pass wrongly.
            self._state.guess_secrets(step, values["output"])
            missed_captures, checks = [], [] if unexpected_error else [self._not_narrowed]
        else:
            missed_captures = self._capture(answer) if step.capture else []
            checks = [outcome for check in step.expect for outcome in evaluate_check(check, answer, scope, doubts)]
        is_comparable = not unexpected_error and not self._not_narrowed
        if self._compares_baseline and is_comparable:
            blocks = content_blocks(step, whole, answer)
            self._baseline_check = self._state.baselines.compare(
                step, blocks, self._state.masker, update=self._state.options.snapshots.update
            )
            checks.append(self._baseline_check)
        if self._snapshot_key and is_comparable:
            uri = result.request.target if isinstance(step.action, ResourceRead) else None
            kept = Baseline(values["output"], rest_of(values, uri) if answer is whole else {})
            checks.append(self._state.snapshots.compare(step, self._snapshot_key, kept, self._state.masker, doubts))
        # What an error makes fail has the same cause.
        result.checks = [check for check in checks if check.passed] if unexpected_error else [*checks, *missed_captures]
        finding = self._call.finding if self._call else None
        if finding and step.paginate:  # The checks met a page, and were written for the gathered items.
            result.checks = ()
        if finding or unexpected_error:
            doubts.clear()
        failed = [check for check in result.checks if not check.passed]
        if finding:
            cause = Cause.QUESTION if self._call and self._call.left_a_question else Cause.BAD_ANSWER
            result.conclude(Status.FAILED, cause, finding, result.hint)
        elif unexpected_error:
            result.conclude(Status.FAILED, Cause.ERROR_ANSWER, *self._describe_error(values))
        elif failed:
            status = Status.FAILED if any(check.status is Status.FAILED for check in failed) else Status.ERROR
            more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
            result.conclude(status, Cause.CHECK, failed[0].message + more)

    def _describe_error(self, values: JsonObject) -> tuple[str, str | None]:
        """A message and a hint."""
        if isinstance(self._step.action, Exec):
            return f"the program {describe_exit(values['result']['exit_code'])}", None
        error = values["error"]
        if error and error.get("code") == VISIT_NEEDED:
            visits = as_list(as_object(error.get("data")).get("elicitations"))
            urls = ", ".join(str(as_object(visit).get("url")) for visit in visits)
            hint = f"The server wants a person to visit {urls or 'a page'} first. Then call it again."
        elif (error and error.get("code") == MISSING_CAPABILITY) or any(
            word in values["text"].lower() for word in ("elicit", "sampling")
        ):
            hint = "If the server has a question to ask, script the reply with 'answers'."
        else:
            hint = f"If that is what should happen, {expect_an_error()}."
        what = f"the server answered with error {error.get('code')}" if error else "the tool reported an error"
        return f"{what}: {values['text']}" if values["text"] else what, hint

    def _capture(self, answer: Answer) -> list[CheckResult]:
        self._state.learn_captured_secrets(self._step, self._place.scope, answer.values)
        self._captures, missed = take_captures(self._step, self._place.scope, answer.values)
        return missed

    def _publish(self) -> None:
        step, place, result, scope = self._step, self._place, self.result, self._place.scope
        result.handled = result.went_wrong and place.ignore_errors and result.exit_code is not ExitCode.INTERRUPTED
        values = {**self._answer.values, "is_error": self._answer.is_error} if self._answer else None
        if result.status is Status.PASSED:
            scope.variables |= self._captures
            result.captures = self._captures or None
            for check in result.checks:
                if check is self._baseline_check:
                    self._state.baselines.keep(step, place.collection, check)
                elif check.operator == "snapshot" and self._snapshot_key:
                    self._state.snapshots.keep(self._snapshot_key)
            outcome: JsonObject | Absent = values or {}
        else:
            self._state.learn_secrets_of_skipped(step, scope)
            skipped = result.status is Status.SKIPPED
            outcome = Absent(result.name, "was skipped" if skipped else "failed", values=values)
            withhold(step, place, outcome, overwrite=True)
            if result.handled and values:
                outcome = values  # The failure was expected, so later steps may look at it.
        if step.id:
            scope.steps[step.id] = outcome
        if not isinstance(step.action, (Sleep, Write, Assign, Include)):
            scope.previous = outcome
