"""The server that is being learnt: its scratch folder, its calls, and the bugs that they show."""

import base64
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mcp_workbench.authoring.drafting.bodies import failure_in
from mcp_workbench.client.call import Question, sampling_answer
from mcp_workbench.client.catalog import known_tools
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.model import DEFAULT_TIMEOUT, Collection
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.engine.answers import Answer, make_values
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.learning.exploring.episodes import Outcome
from mcp_workbench.learning.exploring.sample_files import WRITE
from mcp_workbench.learning.exploring.tools import Tool
from mcp_workbench.learning.model import LearnOptions
from mcp_workbench.probe.cases import Case
from mcp_workbench.probe.faults import FaultKind
from mcp_workbench.probe.model import Finding
from mcp_workbench.probe.probed_server import ANSWERS, ProbedServer
from mcp_workbench.probe.safe_values import with_safe_values
from mcp_workbench.schema.examples import example

# Each costs a restart, and a hang its timeout too.
_TOLERATED = {FaultKind.CRASH: 2, FaultKind.HANG: 1}
_MAX_FINDINGS_EACH = 2
_TOO_SLOW = "it was cancelled, as it took too long"


class Session:
    """One server at a time, started anew, on a new `{{$tmp}}`, by each `start`."""

    def __init__(
        self,
        collection: Collection,
        run_options: RunOptions,
        options: LearnOptions,
        tap: Tap,
        before_call: Callable[[Tool], None],
    ) -> None:
        """`before_call` may raise, to end the work."""
        self._collection, self._run_options, self._options = collection, run_options, options
        self._tap, self._before_call = tap, before_call
        self._temporary = TemporaryFolder()
        self._server: ProbedServer | None = None
        self._earlier_starts = 0
        self._costly: Counter[tuple[str, FaultKind]] = Counter()
        self.known: dict[str, Json] = {}
        """What `$tmp`, `$dir` and the templates in hints stand for. It changes in place."""
        self.findings: list[Finding] = []
        self.failing_in_prose: set[str] = set()
        self.calls: Counter[str] = Counter()
        self.seconds_calling = 0.0
        self.seconds_starting = 0.0
        """Of the last start."""

    @property
    def starts(self) -> int:
        return self._earlier_starts + (self._server.starts if self._server else 0)

    async def start(self) -> tuple[JsonObject, dict[str, JsonObject]]:
        """Who the server says it is, and its tools."""
        await self.close()
        self._temporary = TemporaryFolder()
        masker, began = self._tap.masker, time.monotonic()
        scope = opening_scope(self._collection, self._run_options.inputs, masker, self._temporary)
        self.settings = settle_server(default_server(self._collection, self._run_options.servers), scope, masker)
        if admit := self._run_options.servers.admit:
            admit(self.settings, scope)
        if not self._options.allow_remote:
            require_loopback(self.settings.url, "learning makes many calls with made-up arguments")
        for name in ("$tmp", "$dir", *self._options.hints.references):
            try:
                self.known[name] = scope.fill_plain(f"{{{{{name}}}}}")
            except WorkbenchError as error:
                raise WorkbenchError(f"the hints use {{{{{name}}}}}, but {error.message}", error.hint) from None
        self._server = ProbedServer(self.settings, self._tap, self._options.timeout, _consent)
        connection = await self._server.connection()
        tools = await known_tools(connection, max(self._options.timeout, DEFAULT_TIMEOUT))
        self.seconds_starting = time.monotonic() - began
        return connection.identity.info, tools

    async def close(self, *, politely: bool = True) -> None:
        if self._server:
            server, self._server, self._earlier_starts = self._server, None, self.starts
            await server.close(politely=politely)
        self._temporary.close()

    async def call(self, tool: Tool, args: JsonObject) -> Outcome:
        assert self._server is not None
        if tool is WRITE:
            return _written(args)
        if any(self._costly[tool.name, kind] >= most for kind, most in _TOLERATED.items()):
            said = (
                each.fault.message for each in self.findings if each.tool == tool.name and each.fault.kind in _TOLERATED
            )
            return Outcome(args, None, next(said, _TOO_SLOW))
        self._before_call(tool)
        self.calls[tool.name] += 1
        case, began = Case(args, "valid"), time.monotonic()
        outcome = await self._server.call(tool.definition, case)
        self._server.history.clear()
        if fault := outcome.fault:
            self._costly[tool.name, fault.kind] += 1
            own = [finding.fault for finding in self.findings if finding.tool == tool.name]
            same = [each for each in self.findings if each.tool == tool.name and each.fault.kind is fault.kind]
            if repeated := next((each for each in same if each.fault.cause == fault.cause), None):
                repeated.reproduced = True
            elif len(own) < _MAX_FINDINGS_EACH:
                self.findings.append(Finding(tool.name, case, fault, questions=outcome.questions))
            return Outcome(args, None, fault.evidence or fault.message)
        if outcome.answer is None:
            self._costly[tool.name, FaultKind.HANG] += outcome.was_slow
            return Outcome(args, None, _TOO_SLOW if outcome.was_slow else "no answer came")
        self.seconds_calling += time.monotonic() - began
        outcome.answer.values = self._tap.masker.value(outcome.answer.values)
        failure = failure_in(outcome.answer)
        if failure is not None and not outcome.answer.is_error:
            self.failing_in_prose.add(tool.name)
        return Outcome(args, outcome.answer, failure)


def _written(step: JsonObject) -> Outcome:
    path = Path(step["write"])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(base64.b64decode(step["base64"]) if "base64" in step else step["text"].encode())
    except OSError as error:
        return Outcome(step, None, f"a sample file could not be written: {error.strerror}")
    return Outcome(step, Answer(make_values(None, "", None)), None)


async def _consent(question: Question) -> JsonObject:
    """A tool is only called on what may be changed, so a request to confirm is granted. No page is opened."""
    if question.kind == "sampling":
        return sampling_answer(ANSWERS["sampling"])
    if question.params.get("mode") == "url":
        return {"action": "decline"}
    schema = as_object(question.params.get("requestedSchema"))
    content = with_safe_values(as_object(example({"type": "object", **schema})), schema, schema)
    flags = [
        name
        for name, member in as_object(schema.get("properties")).items()
        if as_object(member).get("type") == "boolean"
    ]
    return {"action": "accept", "content": content | dict.fromkeys(flags[:1], True)}
