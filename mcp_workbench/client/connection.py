"""A live connection to one server, in whichever revision and over whichever transport it turned out to speak."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from mcp_workbench.client.call import QUESTION_KINDS, Call, Question
from mcp_workbench.client.handshake import (
    META,
    Handshake,
    Identity,
    Opening,
    StartOver,
    modern_meta,
    routing_headers,
    with_added,
)
from mcp_workbench.client.protocol.error_codes import METHOD_NOT_FOUND
from mcp_workbench.client.router import PROBE
from mcp_workbench.client.server_process import Lease, ServerProcess, ServerProcesses, free_port
from mcp_workbench.client.session import Session
from mcp_workbench.client.tap import Tap
from mcp_workbench.client.transport.http_diagnosis import with_challenge
from mcp_workbench.client.transport.http_exchange import HttpExchanges
from mcp_workbench.client.transport.stdio import StdioTransport
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.jsonvalue import JsonObject, as_object
from mcp_workbench.core.wording import worded
from mcp_workbench.servers.errors import (
    ConnectionLostError,
    HttpResponse,
    HttpStatusError,
    NoAnswerError,
    OAuthFailedError,
    RpcError,
    SignInNeededError,
    UnreachableError,
)
from mcp_workbench.servers.settings import ServerSettings

if TYPE_CHECKING:
    from mcp_workbench.client.transport.early_program import EarlyProgram
REPORTS_PROGRESS = ("tools/call", "resources/read", "prompts/get")

NOT_THIS_TRANSPORT = (400, 404, 405, 406, 415)

_ENDPOINT_PATIENCE = 2.0
_EXIT_PATIENCE = 0.3
_WARMING_UP = (502, 503, 504)
_WARMING_UP_PAUSE = 0.1
_RELATED_TASK = f"{META}related-task"


class Connection:
    """A connection to one server. It finds the transport that works, and addresses requests in the agreed revision.

    It gives each `Call` the progress, logs and questions that belong to it.
    """

    def __init__(
        self,
        settings: ServerSettings,
        tap: Tap,
        answers: Collection[str] = (),
        processes: ServerProcesses | None = None,
        early: "EarlyProgram | None" = None,
    ) -> None:
        """`answers` names the kinds of question that the client declares it can answer.

        A program behind the URL comes from `processes`. Without them it is this connection's own, and ends with it.
        `early` is the stdio program, if it has been started already. No other is then started in its place.
        """
        self.given_settings = settings
        self.settings = settings
        """With the port and the path that turned out to work."""
        self.tap = tap
        self.identity = Identity("")
        self.transport = ""
        self.known_tools: dict[str, JsonObject] | None = None
        self.tools_expire_at = 0.0
        """By the monotonic clock. Only the modern revision gives a list a lifetime."""
        self.on_lost: Callable[[], None] = lambda: None
        self.notification_listeners: list[Callable[[str, JsonObject], None]] = []
        self.subscribers: Counter[str] = Counter()
        """By URI. Before 2026-07-28 a session has one subscription to each, however many want it."""
        self.http = HttpExchanges()
        self._processes = processes
        self._early = early
        self._lease: Lease | None = None
        self.log_level = settings.log_level
        self.sign_in_needed: SignInNeededError | None = None
        """The last failure that signing in would mend, in opening or in any request."""
        self._capabilities: JsonObject = {kind: {} for kind in sorted(answers)}
        if settings.roots is not None:
            self._capabilities["roots"] = {}
        self._capabilities = with_added(self._capabilities, settings.capabilities)
        self._meta = modern_meta(self._capabilities)
        self._session: Session | None = None
        self._handshake: Handshake | None = None
        self._calls: dict[Call, list[str]] = {}
        """The calls under way, each with its progress tokens."""
        self._by_progress_token: dict[object, Call] = {}
        self.question_turn = asyncio.Lock()

    @property
    def lost(self) -> NoAnswerError | None:
        return self._session.router.lost if self._session else None

    async def open(self) -> None:
        stderr_start = self.tap.stderr_count
        try:
            if self.settings.starts_http_server:
                await self._start_and_open()
            else:
                self.settings = self.settings.at_port(free_port()) if self.settings.uses_port else self.settings
                async with asyncio.timeout(None) as self._clock:
                    await self._open_any_transport()
        except BaseException as error:
            failure = self._silence(stderr_start) if isinstance(error, TimeoutError) else error
            await self.close(politely=False)
            if not isinstance(failure, NoAnswerError):
                raise
            if isinstance(failure, SignInNeededError):
                self.sign_in_needed = failure
            stderr = failure.stderr or self.tap.stderr_since(stderr_start)
            unreachable = UnreachableError(failure.message, failure.hint, stderr)
            unreachable.refusal = self._refusal_behind(failure)
            raise unreachable from None
        self.tap.publish("note", f"connected over {self.transport}, protocol {self.identity.protocol}")

    async def close(self, *, politely: bool = True) -> None:
        try:
            await self._end_session(politely=politely)
        finally:
            if self._lease:
                await self._lease.release()
            if self._early and self._session is None:
                await self._early.stop()

    async def outlives_input(self, seconds: float) -> bool:
        """Close the connection, and tell whether a stdio server was still running that long after its input closed."""
        if self._session is None or not isinstance(self._session.transport, StdioTransport) or self.lost:
            return False
        self._session.transport.exit_grace = seconds
        await self._end_session(politely=True)
        return self._session.transport.outlived_input

    async def _end_session(self, *, politely: bool) -> None:
        if self._session:
            await self._session.close(politely=politely)

    def _refusal_behind(self, failure: NoAnswerError) -> HttpResponse | None:
        if isinstance(failure, HttpStatusError):
            return self.http.refusals.get(failure.status)
        # A JSON-RPC error may have come with a status of its own.
        is_worded = isinstance(failure, UnreachableError) and not isinstance(failure, OAuthFailedError)
        return self.http.last if is_worded and self.http.last and self.http.last.is_refusal else None

    async def _start_and_open(self) -> None:
        """A port may take connections before the server behind it answers, as a container's does."""
        process = self._processes.of(self.settings) if self._processes else ServerProcess()
        self._lease = Lease(process, self.tap)
        self._lease.on_exit = lambda failure: self._session.router.lose(failure) if self._session else None
        settings = await process.listening(self.settings, self.tap)
        not_ready: NoAnswerError | None = None
        try:
            async with asyncio.timeout(None) as self._clock:
                while True:
                    self.settings = settings
                    try:
                        await self._open_any_transport()
                        break
                    except (ConnectionLostError, HttpStatusError) as error:
                        if isinstance(error, HttpStatusError) and error.status not in _WARMING_UP:
                            raise
                        not_ready = error
                    if ending := await process.exit_within(
                        _EXIT_PATIENCE if process.has_answered else _WARMING_UP_PAUSE
                    ):
                        raise ending
                    if process.has_answered:
                        raise not_ready
        except TimeoutError as timeout:
            raise not_ready or timeout from None
        process.has_answered = True

    async def _open_any_transport(self) -> None:
        settings = self.settings
        if (
            not settings.url
            or settings.transport == "http"
            or (settings.transport and _path(settings.url).endswith("/sse"))
        ):
            await self._open(settings.transport or "stdio")
            return
        first, second = (
            ("sse", "http") if _path(settings.url).endswith("/sse") else (settings.transport or "http", "sse")
        )
        try:
            await (self._open_either_stream() if first == "sse" and not settings.transport else self._open(first))
        except HttpStatusError as refusal:
            if settings.transport and refusal.status in (200, *NOT_THIS_TRANSPORT):  # The URL may lack its /sse.
                parts = urlsplit(settings.url)
                url = parts._replace(path=f"{_path(settings.url)}/sse").geturl()
                self.settings = replace(settings, url=url, target=())
            elif refusal.status not in NOT_THIS_TRANSPORT:
                raise
            self.tap.publish("note", f"trying the {second} transport")
            try:
                await self._open(second)
            except NoAnswerError as other:
                wants_credentials = isinstance(other, HttpStatusError) and other.status in (401, 403)
                raise (other if wants_credentials else refusal) from None

    async def _open_either_stream(self) -> None:
        """A path that ends in /sse may be Streamable HTTP, whose stream names no endpoint and stays silent."""
        try:
            await self._open("sse", patience=_ENDPOINT_PATIENCE)
        except TimeoutError:
            self.tap.publish("note", "no endpoint was named; trying the http transport")
            try:
                await self._open("http")
            except HttpStatusError as refusal:
                if refusal.status in (401, 403):
                    raise
                await self._open("sse")

    async def _open(self, transport: str, opening: Opening = "probe", patience: float | None = None) -> None:
        """Raises TimeoutError if the transport is not ready for the handshake within `patience`."""
        await self._end_session(politely=False)
        self.transport = transport
        session = Session(self.settings, transport, self.tap, self._answer, self._notice, self.http, self._early)
        self._session = session
        self._handshake = Handshake(session, self.settings, self._capabilities)

        def start_clocks() -> None:
            _start(self._clock, self.settings.connect_timeout)
            _start(getting_ready, patience)

        async with asyncio.timeout(None) as getting_ready:
            await session.open(start_clocks)
        try:
            self.identity = await self._handshake.run(opening)
        except StartOver as again:
            if self._early:  # The early start may be at fault, so it must not decide how the server is addressed.
                raise NoAnswerError("the server that was started early did not answer") from None
            self.tap.publish("note", f"starting over with {again.opening}")
            await self._open(transport, again.opening)
        else:
            session.router.on_lost = lambda: self.on_lost()

    async def open_to_look(self) -> None:
        """Without a step to carry its warnings, a failure tells what came on stdout."""
        try:
            await self.open()
        except UnreachableError as error:
            raise UnreachableError(
                "; ".join([error.message, *map(str, self.tap.take_findings()[:3])]), error.hint, error.stderr
            ) from None

    def _silence(self, stderr_start: int) -> NoAnswerError:
        phase = self._handshake.phase if self._handshake else "starting"
        limit = format_duration(self.settings.connect_timeout)
        if self._handshake and (refusal := self._handshake.refusal):
            message = f"{refusal.message}; '{PROBE}' got no answer within {limit}"
            return NoAnswerError(message, refusal.hint, self.tap.stderr_since(stderr_start))
        message = f"no answer to {phase} within {limit}"
        if self.transport != "stdio":
            return NoAnswerError(f"{self.settings.url} gave {message}", "Check the URL, or raise 'connect_timeout'.")
        if self._session and self._session.transport.is_listening() is False:
            message += ": it never read its standard input"
        hint = (
            "Check that the command serves MCP on stdio, not HTTP. "
            f"If it is just slow to start, raise 'connect_timeout'{worded(' or --timeout', agent='')}."
        )
        return NoAnswerError(f"the server gave {message}", hint, self.tap.stderr_since(stderr_start))

    def next_id(self) -> int:
        assert self._session is not None, "open the connection first"
        return self._session.router.next_id()

    async def send(
        self,
        method: str,
        params: JsonObject,
        call: Call,
        headers: dict[str, str] | None = None,
        request_id: int | None = None,
    ) -> JsonObject:
        """One request and its raw result. The caller keeps the time."""
        assert self._session is not None, "open the connection first"
        request_id = request_id or self._session.router.next_id()
        meta = dict(self._meta) if self.identity.is_modern else {}
        if meta and self.log_level != "none":
            meta[f"{META}logLevel"] = self.log_level
        if method in REPORTS_PROGRESS:
            meta["progressToken"] = request_id
        if "_meta" in params:
            meta |= as_object(params["_meta"])
        if call.meta:
            meta |= call.meta
        if self.transport != "stdio":
            headers = {**routing_headers(self.identity.protocol, method, params), **(headers or {})}
            if call.http:
                call.http.response, self.http.by_request[request_id] = None, call.http
        with self.attending(call) as tokens:
            if "progressToken" in meta:
                self._by_progress_token[token := str(meta["progressToken"])] = call
                tokens.append(token)
            try:
                sent = {**params, "_meta": meta}
                return await self._session.router.request(method, sent, headers, request_id, call.report_log)
            except SignInNeededError as error:
                error.hint = with_challenge(error, self.settings)
                self.sign_in_needed = error
                raise
            except ConnectionLostError as error:
                # The socket tells of a crash before the process does, and tells less.
                raise (self._lease and await self._lease.process.exit_within(_EXIT_PATIENCE)) or error from None
            finally:
                self.http.by_request.pop(request_id, None)

    def attending(self, call: Call) -> "_CallUnderWay":
        """Give the call its progress, logs and questions, also between its requests: a task goes on meanwhile."""
        return _CallUnderWay(self, call)

    async def set_log_level(self, level: str) -> None:
        """From 2026-07-28 on, each request carries it."""
        if not self.identity.is_modern:
            call = Call()
            async with call.timed("'logging/setLevel'"):
                await self.send("logging/setLevel", {"level": level}, call)
        self.log_level = level

    async def answer(self, method: str, params: JsonObject, call: Call | None) -> JsonObject | None:
        """The reply to something that the server asks of the client, or None if there is none."""
        if method == "ping":
            return {}
        if method == "roots/list" and self.settings.roots is not None:
            return {"roots": [{"uri": root.as_uri(), "name": root.name} for root in self.settings.roots]}
        if method in QUESTION_KINDS and call is not None:
            question = Question(QUESTION_KINDS[method], params)
            if (answer := await call.ask(question)) and question.kind == "elicitation":
                question.answer = _with_defaults(answer, params)
            return question.answer
        return None

    async def _answer(self, method: str, params: JsonObject) -> JsonObject:
        # These requests do not say which call they belong to. Calls that can answer take turns, so there is one.
        call = next((call for call in self._calls if call.answerer), next(reversed(self._calls), None))
        answer = await self.answer(method, params, call)
        if answer is None:
            raise RpcError({"code": METHOD_NOT_FOUND, "message": f"The client has no answer to {method}"})
        if task := as_object(params.get("_meta")).get(_RELATED_TASK):
            return {**answer, "_meta": {_RELATED_TASK: task}}
        return answer

    def _notice(self, method: str, params: JsonObject) -> None:
        if method == "notifications/progress":
            if call := self._by_progress_token.get(str(params.pop("progressToken", None))):
                call.report_progress(params)
        elif method == "notifications/message":
            for call in self._calls:
                call.report_log(params)
        else:
            if method.endswith("/list_changed"):
                self.known_tools = None
            for listener in list(self.notification_listeners):
                listener(method, params)


class _CallUnderWay:
    """The time in which a call is given its notifications. It yields the progress tokens; the outermost ends it."""

    __slots__ = ("_call", "_connection", "_is_outermost")

    def __init__(self, connection: Connection, call: Call) -> None:
        self._connection, self._call = connection, call

    def __enter__(self) -> list[str]:
        calls = self._connection._calls
        self._is_outermost = self._call not in calls
        return calls.setdefault(self._call, [])

    def __exit__(self, *exception: object) -> None:
        if self._is_outermost:
            for token in self._connection._calls.pop(self._call):
                self._connection._by_progress_token.pop(token, None)


def _start(clock: asyncio.Timeout, seconds: float | None) -> None:
    if seconds is not None and clock.when() is None:
        with contextlib.suppress(RuntimeError):  # The opening was cancelled meanwhile.
            clock.reschedule(asyncio.get_running_loop().time() + seconds)


def _with_defaults(answer: JsonObject, params: JsonObject) -> JsonObject:
    """A form that is accepted has the defaults in the fields that were left alone."""
    if answer.get("action") != "accept" or params.get("mode") == "url":
        return answer
    fields = as_object(as_object(params.get("requestedSchema")).get("properties"))
    defaults = {name: field["default"] for name, field in fields.items() if as_object(field).get("default") is not None}
    return {**answer, "content": defaults | as_object(answer.get("content"))}


def _path(url: str) -> str:
    try:
        return urlsplit(url).path.rstrip("/")
    except ValueError:
        return ""
