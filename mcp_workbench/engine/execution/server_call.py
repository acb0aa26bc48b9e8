"""One attempt at a step that talks to a server."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from mcp_workbench.client.call import Answerer, Call, Question, TimedOutError, UnansweredError, sampling_answer
from mcp_workbench.client.cancelling import unless_cancelled
from mcp_workbench.client.catalog import LISTS, known_tools, read_list, tools_have_expired
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.precheck import (
    PrecheckError,
    check_arguments,
    check_required,
    format_warnings,
    is_read_only,
    output_fault,
    unknown_tool,
    wrong_reasons_to_fail,
)
from mcp_workbench.client.protocol.unhandled import sign_of_unhandled
from mcp_workbench.client.requests import request
from mcp_workbench.client.transport.http_exchange import HttpExchange
from mcp_workbench.collection.dialects.wording import CONVERT_FIRST
from mcp_workbench.collection.model import (
    ONLY_REQUIRED,
    Completion,
    Listening,
    Listing,
    PromptGet,
    RawRequest,
    ResourceRead,
    ServerAction,
    Step,
    ToolCall,
)
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_text, describe_type, to_json
from mcp_workbench.core.secrets import secrets_in_pairs
from mcp_workbench.core.wording import worded
from mcp_workbench.engine.answers import (
    Answer,
    answer_from_error,
    answer_from_refusal,
    answer_from_result,
    completion_answer,
    http_values,
    make_values,
    result_fault,
)
from mcp_workbench.engine.events import StepProgressed
from mcp_workbench.engine.execution.notifications import listen
from mcp_workbench.engine.execution.paging import Pages, PagingError
from mcp_workbench.engine.execution.state import Place, RunState
from mcp_workbench.engine.execution.time_limits import TimeLimits
from mcp_workbench.engine.execution.unused_answers import unused_answers
from mcp_workbench.engine.execution.verdicts import RefusedError, UnansweredQuestionError, UnmetError
from mcp_workbench.engine.expressions.optional_arguments import without_omitted
from mcp_workbench.engine.results import StepResult
from mcp_workbench.schema.coercion import LooseText, coerce
from mcp_workbench.schema.validation import UnusableSchemaError
from mcp_workbench.servers.errors import ConnectionLostError, NoAnswerError, RpcError
from mcp_workbench.servers.settings import require_sendable

_READING_METHODS = ("ping", "server/discover", "completion/complete", "resources/read", "prompts/get", "tasks/get")
_ANSWER_FORMS = {"elicitation": "{action: accept, content: {…}}", "sampling": "TEXT"}


class ServerCall:
    """The request of one step, which can be attempted many times.

    Templates are filled once, so that a retry sends the same `{{$uuid}}`.
    """

    def __init__(
        self, step: Step, action: ServerAction, limits: TimeLimits, place: Place, state: RunState, result: StepResult
    ) -> None:
        self._limits, self._safe_wording = limits, state.options.policy.safe_wording
        self._step, self._action, self._place, self._state, self._result = step, action, place, state, result
        self._target = result.request.target = str(as_text(place.scope.fill(action.target)))
        written = action.params if isinstance(action, RawRequest) else getattr(action, "args", None)
        if place.collection.params:
            written = without_omitted(written, place.collection, place.scope)
        self._arguments = None if written is None else _as_mapping(place.scope.fill(written))
        self._answers = place.scope.fill(step.answers) if step.answers else {}
        self._meta = _as_mapping(place.scope.fill_plain(step.meta)) if step.meta else None
        self._headers: dict[str, str | None] = {}
        if step.headers:
            filled = place.scope.fill_plain(step.headers).items()
            self._headers = {name: None if value is None else as_text(value).strip() for name, value in filled}
            state.masker.add(list(secrets_in_pairs({name: value for name, value in self._headers.items() if value})))
            require_sendable(self._headers)
        self._key = result.request.server = place.server or state.pool.default
        self._is_guarded = state.options.policy.safe and not place.allow_destructive
        self.tool: JsonObject | None = None
        self._list_may_be_old = False
        self.lost_outputs: list[Json] = []
        """What `fault` threw away."""
        self.finding: str | None = None
        """A fault in the last answer that fails the step although no check asked about it."""
        self.left_a_question = False
        """Whether that fault is a question that the step does not answer."""
        self._was_answered = False
        self._most_asked: Counter[str] = Counter()
        """By kind, the most questions of any attempt. Each attempt starts the script again."""
        self.raised: list[str] = []
        """If the last attempt went wrong, the exception that the server printed meanwhile, and its frames."""
        self.warnings: list[Problem] = []
        """Of every attempt."""
        self._host_checks: set[str] = set()
        """Those that have warned. Other attempts and pages would only repeat them with other figures."""
        result.request.args = self._arguments

    async def attempt(self) -> Answer:
        state, result = self._state, self._result
        tap = state.pool.tap(self._key)
        stderr_start, self.raised = tap.stderr_count, []
        call = Call(*self._limits, self._answerer(), self._report_progress, self._meta)
        try:
            retrying = result.timing.attempts > 1 or self._step.expects_refusal
            connection = await state.pool.connection(self._key, self._place.server_scope, try_again=retrying)
            tap = state.pool.tap(self._key)  # A shared connection brings its own.
            stderr_start = tap.stderr_count
            if connection.transport != "stdio":
                call.http = HttpExchange(self._headers)
            elif self._headers:
                raise WorkbenchError("'headers' needs HTTP, and this server is on stdio", "Give the server a 'url'.")
            if isinstance(self._action, ToolCall):
                await self._prepare_tool(connection, call.timeout)
                method, params = "tools/call", {"name": self._target, "arguments": result.request.args}
            else:
                method, params = await self._prepare_other(connection, call.timeout)
            ask = self._ask_for_pages if self._step.paginate else self._ask
            answer = await ask(connection, method, params, call)
            if answer.is_error:
                self.raised = tap.raised_since(stderr_start)
            return answer
        except NoAnswerError as error:
            state.pool.note_failure(self._key)
            response = error.refusal or (call.http and call.http.response)
            if response and response.is_refusal and self._step.expects_refusal:
                state.pool.forget_failure(self._key)
                self.finding = None
                return answer_from_refusal(response)
            self.raised = tap.raised_since(stderr_start)
            raise
        finally:
            result.activity.progress, result.activity.logs = call.progress, call.logs
            result.activity.questions = _questions(call)
            if self._answers:
                self._most_asked |= Counter(question.kind for question in call.questions)
            result.activity.stderr = tap.stderr_since(stderr_start)
            if call.left_out:
                flood = f"the server flooded the step with notifications: the last {call.left_out:,} were not kept"
                message = f"{flood}, and checks on 'logs' or 'progress' do not see them"
                self._warn(WarningCode.FLOODED, message, "Have the server send fewer, or raise its 'log_level'.")
            self.warnings += state.pool.take_warnings(self._key)

    def all_warnings(self) -> list[Problem]:
        """Once the last attempt is over: any attempt or page may have been the one to use an answer."""
        if not (self._answers and self._was_answered):
            return self.warnings
        return [*self.warnings, *unused_answers(self._step, self._answers, self._most_asked)]

    async def _ask(self, connection: Connection, method: str, params: JsonObject, call: Call) -> Answer:
        result = self._result
        answer = await self._exchange(connection, method, params, call)
        if self._step.fault and result.timing.attempts == 1:
            self.lost_outputs.append(answer.values["output"])
            await self._inject_fault(connection)
        self.finding = self._inspect(method, answer, call)
        if (
            self.tool
            and not (self.finding or answer.is_error or self._step.cancel_after)
            and self.tool.get("outputSchema") is not None
        ):
            self.finding = await self._output_fault(connection, answer.values["result"], call.timeout)
        if self._state.options.policy.hosts and method == "tools/call" and not self.finding:
            self._hold_against_hosts(params, answer)
        if answer.is_error and self._step.expects_error and (sign := sign_of_unhandled(answer.values)):
            hint = "Have the server refuse this call with a message that says why."
            self._warn(WarningCode.WRONG_ERROR, f"the error looks like an unhandled exception: {sign}", hint)
        return answer

    def _hold_against_hosts(self, params: JsonObject, answer: Answer) -> None:
        from mcp_workbench.hosts.answers import result_warnings

        tool, seconds = self.tool or {"name": params.get("name")}, answer.values["duration_ms"] / 1000
        found = result_warnings(self._state.options.policy.hosts, tool, answer.values["result"], seconds)
        self.warnings += [warning for check, warning in found.items() if check not in self._host_checks]
        self._host_checks |= found.keys()

    async def _ask_for_pages(self, connection: Connection, method: str, params: JsonObject, call: Call) -> Answer:
        """A page that is an error, or is malformed, is the answer."""
        paging, arguments, started = self._step.paginate, params["arguments"], time.perf_counter()
        assert paging is not None
        pages = Pages(paging, arguments, connection.settings.max_message_bytes)
        while True:
            page = await self._ask(connection, method, params, call)
            if page.is_error or self.finding:
                self.finding = self.finding and f"on page {pages.count + 1}, {self.finding}"
                return page
            try:
                cursor = pages.add(page)
            except PagingError as error:
                self.finding, self._result.hint = error.message, error.hint
                return page
            if cursor is None:
                self.warnings += pages.warnings
                answer = pages.gathered(page)
                self._result.timing.duration_ms = answer.values["duration_ms"]
                return answer
            if time.perf_counter() - started > call.deadline:
                message = f"the pages did not end within the deadline of {format_duration(call.deadline)}"
                raise TimedOutError(message, was_busy=True)
            self._result.request.last_page_args = arguments | {paging.arg: cursor}
            params = params | {"arguments": self._result.request.last_page_args}

    def _warn(self, code: WarningCode, message: str, hint: str) -> None:
        self.warnings.append(Problem.warning(code, message, hint))

    async def _prepare_other(self, connection: Connection, timeout: float) -> tuple[str, JsonObject]:
        arguments = self._arguments
        match self._action:
            case ResourceRead():
                return "resources/read", {"uri": self._target}
            case PromptGet():
                # The protocol takes only text here.
                self._result.request.args = {name: str(as_text(value)) for name, value in (arguments or {}).items()}
                return "prompts/get", {"name": self._target, "arguments": self._result.request.args}
            case action if isinstance(action, Listening):
                return "", {}
            case Completion(argument=argument):
                name, typed = next(iter(self._place.scope.fill_plain(argument).items()))
                is_template = "://" in self._target or "{" in self._target
                ref = (
                    {"type": "ref/resource", "uri": self._target}
                    if is_template
                    else {"type": "ref/prompt", "name": self._target}
                )
                known = {key: str(as_text(value)) for key, value in (arguments or {}).items()}
                asked = {"ref": ref, "argument": {"name": name, "value": as_text(typed)}}
                self._result.request.args = asked = asked | ({"context": {"arguments": known}} if known else {})
                return "completion/complete", asked
            case Listing():
                return LISTS[self._target].method, {}
        self._result.request.args = params = coerce(arguments, {})
        if self._is_guarded and self._target not in _READING_METHODS and not self._target.endswith("/list"):
            refresh = tools_have_expired(connection)
            tools = await known_tools(connection, timeout, refresh=refresh) if self._target == "tools/call" else {}
            if not is_read_only(tools.get(str(params.get("name")))):
                raise RefusedError(f"'{self._target}' is not known to be read-only", self._safe_wording)
        return self._target, params

    async def _prepare_tool(self, connection: Connection, timeout: float) -> None:
        refresh = self._is_guarded and tools_have_expired(connection)
        self._list_may_be_old = connection.known_tools is not None and not refresh
        try:
            tools = await known_tools(connection, timeout, refresh=refresh)
            try:
                self.warnings += self._hold_against(tools)
            except PrecheckError:
                if not self._list_may_be_old:
                    raise
                self._list_may_be_old = False
                # Not every server says when its tools change.
                self.warnings += self._hold_against(await known_tools(connection, timeout, refresh=True))
        except (RpcError, NoAnswerError) as error:
            if isinstance(error, ConnectionLostError):
                raise
            if self._step.expects_refusal and not self._is_guarded:  # The list is refused as the call will be.
                self._result.request.args = coerce(self._arguments, {})
                return
            if self._is_guarded:
                raise RefusedError(f"the tools could not be listed ({error.message})", self._safe_wording) from None
            message = f"the call was not prechecked, because the tools could not be listed: {error.message}"
            self._warn(WarningCode.NOT_CHECKED, message, "Have the server answer 'tools/list'.")
            self._result.request.args = coerce(self._arguments, {})

    def _hold_against(self, tools: dict[str, JsonObject]) -> list[Problem]:
        step = self._step
        self.tool = tool = tools.get(self._target)
        self._result.request.args = coerce(self._arguments, tool.get("inputSchema", {}) if tool else {})
        precheck = not (step.expects_error or step.expects_refusal) if step.precheck is None else step.precheck
        if precheck and tool is None:
            raise unknown_tool(self._target, tools)
        if self._is_guarded and not is_read_only(tool):
            raise RefusedError(f"'{self._target}' is not marked readOnlyHint: true", self._safe_wording)
        if step.precheck is None and not precheck and not step.expects_refusal:
            return wrong_reasons_to_fail(self._target, tools, self._result.request.args)
        if tool and precheck == ONLY_REQUIRED:
            check_required(tool, self._result.request.args)
            return []
        return check_arguments(tool, self._result.request.args, self._state.validators) if precheck and tool else []

    async def _exchange(self, connection: Connection, method: str, params: JsonObject, call: Call) -> Answer:
        self._result.request.sent = True
        started = time.perf_counter()
        try:
            if isinstance(self._action, Listing):
                answer = await self._list(connection, call)
            elif isinstance(self._action, Listening):
                answer = await listen(self._action, self._target, self._state.pool.inbox(self._key, connection), call)
            elif self._step.cancel_after:
                answer = await self._cancel(connection, method, params, call)
            else:
                result = await request(connection, method, params, call, self.tool)
                answer = (
                    completion_answer(result)
                    if isinstance(self._action, Completion)
                    else answer_from_result(method, result)
                )
        except RpcError as error:
            answer = answer_from_error(error.error)
        except NoAnswerError as error:
            if self._state.secret_sources:
                self._state.pool.tap(self._key).late_answers_hold_secrets = True
            if question := _unanswered(call):
                raise UnansweredQuestionError(_quoted(question), _answer_hint(question)) from None
            if isinstance(error, UnansweredError):
                raise UnansweredQuestionError(error.message, error.hint) from None
            raise
        finally:
            self._result.timing.duration_ms = (time.perf_counter() - started) * 1000
        values = answer.values
        values["duration_ms"], values["questions"] = self._result.timing.duration_ms, _questions(call)
        values["progress"], values["logs"] = call.progress, call.logs
        if call.http and call.http.response:
            values["http"] = http_values(call.http.response)
        return answer

    async def _cancel(self, connection: Connection, method: str, params: JsonObject, call: Call) -> Answer:
        asking = request(connection, method, params, call, self.tool)
        if (result := await unless_cancelled(asking, self._step.cancel_after or 0, call)) is not None:
            said = connection.tap.excerpt(answer_from_result(method, result).values["text"])
            hint = "Make the call take longer, or 'cancel_after' shorter."
            raise UnmetError(f"the call was answered before it could be cancelled: {said}", hint)
        return Answer(make_values(None, "", None))

    async def _list(self, connection: Connection, call: Call) -> Answer:
        items: list[Json] = []
        if warning := await read_list(connection, self._target, call, items):
            self._warn(WarningCode.INCOMPLETE_LIST, warning, "Mend the server's paging.")
        return Answer(make_values({LISTS[self._target].field: items}, to_json(items), items))

    async def _inject_fault(self, connection: Connection) -> None:
        if self._step.fault == "disconnect":
            await connection.close(politely=False)
        raise NoAnswerError(
            f"the answer was lost, as 'fault: {self._step.fault}' asks", "Add 'retry' to send it again."
        )

    def _inspect(self, method: str, answer: Answer, call: Call) -> str | None:
        question = _unanswered(call)
        self.left_a_question = question is not None
        if question:
            self._result.hint = _answer_hint(question)
            return _quoted(question)
        self._was_answered = True
        result = answer.values["result"]
        if result is None or isinstance(self._action, Listing):
            return None
        return result_fault(method, result)

    async def _output_fault(self, connection: Connection, result: JsonObject, timeout: float) -> str | None:
        assert self.tool is not None
        try:
            fault = output_fault(self.tool, result, self._state.validators)
            if fault and self._list_may_be_old:
                with contextlib.suppress(RpcError, NoAnswerError):
                    if latest := (await known_tools(connection, timeout, refresh=True)).get(self._target):
                        return output_fault(latest, result, self._state.validators)
            # A host that enforces formats gives this warning itself, with its name.
            if not fault and not any(host.has("output-format") for host in self._state.options.policy.hosts):
                structured = result["structuredContent"]
                self.warnings += format_warnings(self.tool, "outputSchema", structured, self._state.validators)
            return fault
        except UnusableSchemaError as error:
            message = f"the result was not checked, because the outputSchema is unusable: {error.message}"
            self._warn(WarningCode.NOT_CHECKED, message, "Mend the tool's outputSchema.")
            return None

    def _report_progress(self, report: JsonObject) -> None:
        self._state.emit(StepProgressed(self._state.result, self._result, report))

    def _answerer(self) -> Answerer | None:
        asker = self._state.options.asking.asker
        if not self._answers:
            return asker
        # A lone answer serves every question of its kind; a list serves one each, in turn.
        written = self._step.origin.child("answers").value
        scripts = {
            kind: _in_turn(answers, repeat=isinstance(written, dict) and not isinstance(written.get(kind), list))
            for kind, answers in self._answers.items()
        }

        async def answer(question: Question) -> JsonObject | None:
            scripted = next(scripts.get(question.kind, iter(())), None)
            if scripted is None:
                return await asker(question) if asker else None
            if question.kind == "sampling":
                return sampling_answer(str(as_text(scripted)))
            reply = {"action": scripted.get("action", "accept")}
            if reply["action"] == "accept" and question.params.get("mode") != "url":
                reply["content"] = coerce(
                    _as_mapping(scripted.get("content", {})), question.params.get("requestedSchema", {})
                )
            return reply

        return answer


def _in_turn(answers: list[Json], *, repeat: bool) -> Iterator[Json]:
    yield from answers
    while repeat and answers:
        yield answers[0]


def _as_mapping(value: Json) -> JsonObject:
    if isinstance(value, str):
        value = coerce(LooseText(value), {"type": "object"})
    if not isinstance(value, dict):
        raise WorkbenchError(f"the template gives {describe_type(value)} where a mapping is needed")
    return value


def _questions(call: Call) -> list[JsonObject]:
    return [question.as_json() for question in call.questions] if call.questions else []


def _unanswered(call: Call) -> Question | None:
    for question in call.questions:
        if question.answer is None:
            return question
    return None


def _answer_hint(question: Question) -> str:
    foreign = f"{CONVERT_FIRST} script it"
    fix = worded("Script it", orchestra=foreign, ocarina=foreign)
    return f"{fix} in the step: answers: {{{question.kind}: {_ANSWER_FORMS[question.kind]}}}."


def _quoted(question: Question) -> str:
    return f'the server asked a question ({question.kind}) that the step does not answer: "{question.text}"'
