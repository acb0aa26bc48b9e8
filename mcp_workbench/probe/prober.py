"""One probe of one server: which tools, in what order, within which bounds."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, repeat

from mcp_workbench.client.catalog import known_tools
from mcp_workbench.client.precheck import is_read_only, unknown_tool
from mcp_workbench.client.protocol.unhandled import reads_as_failure
from mcp_workbench.client.protocol.violations import ProtocolViolation
from mcp_workbench.client.tap import Tap, as_warning
from mcp_workbench.collection.model import DEFAULT_TIMEOUT
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, to_json
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.core.secrets import masked_problem
from mcp_workbench.core.text import clip, listing
from mcp_workbench.hosts.answers import result_warnings
from mcp_workbench.probe.cases import Case, CaseGenerator, CaseKind, round_robin
from mcp_workbench.probe.faults import Fault, FaultKind
from mcp_workbench.probe.mistakes import Mistake, is_misread, mistakes
from mcp_workbench.probe.model import Finding, ProbedTool, ProbeOptions, ProbeReport
from mcp_workbench.probe.probed_server import CallOutcome, ProbedServer
from mcp_workbench.probe.random_values import draw, require_extra
from mcp_workbench.probe.shrinking import Shrinker
from mcp_workbench.probe.timing import AT_ONCE, Sample, TimingProbe
from mcp_workbench.schema.references import dangling_references
from mcp_workbench.schema.validation import UnusableSchemaError, schema_problem
from mcp_workbench.servers.errors import NoAnswerError
from mcp_workbench.servers.settings import ServerSettings

NOT_READ_ONLY = "not marked read-only"

_RANDOM_CASES = 600
_RANDOM_CASES_EACH = (5, 30)
_LEAST_FIRST_ROUNDS = 10
_MAX_ALIKE = 5
_MAX_SERVER_WARNINGS = 20
_MAX_LEAD_UP = 200
_LONGEST_MODEL_ARGUMENTS = 2000
# Each of these costs a restart, and a hang its timeout too: how many a tool may cause, and how many a shrinking.
_TOLERATED = {FaultKind.CRASH: 6, FaultKind.HANG: 3}
_SHRINKING = {FaultKind.CRASH: 12, FaultKind.HANG: 3}


class _OutOfCallsError(Exception):
    pass


@dataclass(eq=False)
class _Tool:
    definition: JsonObject
    cases: CaseGenerator
    record: ProbedTool
    has_base: bool = False
    faults: list[tuple[Fault, KeyPath]] = field(default_factory=list)
    costly_places: set[KeyPath] = field(default_factory=set)
    """Where a change took a whole timeout. The empty place stands for the random cases."""
    is_given_up: bool = False
    host_checks: set[str] = field(default_factory=set)
    """Those that have warned of its results."""
    samples: list[Sample] = field(default_factory=list)
    """The first calls that showed no fault and got different answers, successes before refusals."""

    def keep_sample(self, case: Case, outcome: CallOutcome) -> None:
        is_sound = outcome.answer and not (outcome.fault or outcome.questions or case.violations)
        if is_sound and all(sample.alone.text != outcome.text for sample in self.samples):
            samples = [*self.samples, Sample(self.definition, self.record, case, outcome)]
            self.samples = sorted(samples, key=lambda sample: not sample.alone.succeeded)[:AT_ONCE]

    def has_shown(self, fault: Fault, place: KeyPath) -> bool:
        """Crashes, hangs and bare errors look alike whatever their cause, so another parameter is another bug."""
        places = {at[:1] for known, at in self.faults if _alike(fault, known)}
        if place and fault.kind in (FaultKind.CRASH, FaultKind.HANG, FaultKind.INTERNAL_ERROR):
            return not places.isdisjoint({(), place[:1]})
        return bool(places)

    def note(self, text: str) -> None:
        self.record.notes += [text] * (text not in self.record.notes)


class Probe:
    """One probe of one server, run by `execute`.

    The listener is given the report as it stands, before each call and after each finding. The probe opens a connection
    of its own. `stop` ends it early, and `execute` then returns what was found so far.
    """

    def __init__(
        self,
        settings: ServerSettings,
        tap: Tap,
        options: ProbeOptions,
        listener: Callable[[ProbeReport], None] = lambda report: None,
    ) -> None:
        require_extra()
        if not options.allow_remote:
            require_loopback(settings.url, "probing sends many malformed calls")
        self.report = ProbeReport(options)
        self._options, self._tap, self._listener = options, tap, listener
        self._subject = ProbedServer(settings, tap, options.timeout)
        self._tools: dict[str, _Tool] = {}
        self._told: set[object] = set()
        """What has been warned of, so that hundreds of calls give one warning."""
        self._server_warnings = 0
        self._work: asyncio.Task[None] | None = None
        self._started = time.monotonic()

    def stop(self) -> None:
        self.report.ended_by = "interrupt"
        if self._work:
            self._work.cancel()

    async def execute(self) -> ProbeReport:
        report = self.report
        self._work = work = asyncio.create_task(self._probe())
        if report.ended_by:
            work.cancel()
        try:
            await asyncio.wait([work])
        finally:
            work.cancel()
            await asyncio.wait([work])
            await self._subject.close(politely=report.ended_by is None)
        if not work.cancelled():
            work.result()
        for tool in self._tools.values():
            if not tool.record.calls:
                tool.record.skipped = tool.record.skipped or "the probe ended before its turn"
            elif not tool.record.succeeded:
                tool.note(
                    "no call succeeded, so little of it was reached; working 'examples' in its schema lead further"
                )
        self._take_warnings()
        report.warnings = [masked_problem(warning, self._tap.masker) for warning in report.warnings]
        self._tell("done")
        return report

    def _tell(self, activity: str) -> None:
        self.report.activity, self.report.seconds = activity, time.monotonic() - self._started
        self.report.restarts = max(self._subject.starts - 1, 0)
        self._listener(self.report)

    async def _probe(self) -> None:
        self._tell("connecting")
        connection = await self._subject.connection()
        self.report.server = self._tap.masker.value(connection.identity.info)
        self._choose(await known_tools(connection, max(self._options.timeout, DEFAULT_TIMEOUT)))
        tools = list(self._tools.values())
        self._started = time.monotonic()
        count = min(max(_RANDOM_CASES // len(tools), _RANDOM_CASES_EACH[0]), _RANDOM_CASES_EACH[1])
        drawing = asyncio.create_task(draw([tool.cases.schema for tool in tools], count, self._options.seed))
        try:
            async with asyncio.timeout(self._options.max_time):
                plans = {tool: self._planned(tool, tool.cases.plausible) for tool in tools}
                # The edges of a large server could use up every call, so they get only half at first.
                rounds = max(self._options.max_calls // (2 * len(tools)), _LEAST_FIRST_ROUNDS)
                await self._try_all({tool: islice(plan, rounds) for tool, plan in plans.items()})
                await self._try_timing(tools)
                await self._try_mistakes(tools)
                await self._try_all(plans)
                self._tell("generating arguments")
                drawn = list(zip(tools, await drawing, strict=True))
                for tool in (tool for tool, values in drawn if not values):
                    tool.note("no random arguments could be generated from its schema")
                await self._try_all(
                    {tool: self._planned(tool, partial(tool.cases.valid, values)) for tool, values in drawn}
                )
            for tool in tools:
                if not tool.has_base:
                    tool.record.skipped = tool.record.skipped or "no valid arguments were found that name no real host"
        except _OutOfCallsError:
            self.report.ended_by = "max-calls"
        except TimeoutError:
            self.report.ended_by = "max-time"
        except NoAnswerError as error:
            self.report.ended_by = "lost-server"
            self.report.warnings.append(
                Problem.warning(WarningCode.CUT_SHORT, f"the probe cannot go on: {error.message}", error.hint)
            )
        finally:
            drawing.cancel()
            await asyncio.gather(drawing, return_exceptions=True)

    def _choose(self, listed: dict[str, JsonObject]) -> None:
        options = self._options
        for name in (*options.allow, *options.only):
            if name not in listed:
                raise unknown_tool(name, listed)
        for name, definition in listed.items():
            if options.only and name not in options.only:
                continue
            record, schema = ProbedTool(self._tap.masker.text(name)), definition.get("inputSchema")
            self.report.tools.append(record)
            if not is_read_only(definition) and name not in options.allow:
                record.skipped = NOT_READ_ONLY
            elif not isinstance(schema, dict) or schema_problem(schema) or dangling_references(schema):
                record.skipped = "its inputSchema is unusable; 'workbench audit' says why"
            else:
                self._tools[name] = _Tool(definition, CaseGenerator(schema), record)
        if not self._tools:
            raise _nothing_to_probe(self.report.tools)

    def _planned(self, tool: _Tool, valid: Callable[[], list[Case]]) -> Iterator[Case]:
        """The valid cases; and the edges around the first one that a tool gets."""
        try:
            cases = valid()
            yield from tool.cases.fresh(cases)
            if cases and not tool.has_base:
                tool.has_base = True
                yield from tool.cases.fresh(tool.cases.around(cases[0]))
        except UnusableSchemaError as error:
            reason = self._tap.masker.text(f"its inputSchema is unusable: {error.message}")
            if tool.record.calls:
                tool.note(reason)
            else:
                tool.record.skipped = reason

    async def _try_all(self, plans: Mapping[_Tool, Iterable[Case]]) -> None:
        for tool, case in round_robin(zip(repeat(tool), cases, strict=False) for tool, cases in plans.items()):
            tool.keep_sample(case, await self._try(tool, case))

    async def _try(self, tool: _Tool, case: Case) -> CallOutcome:
        if tool.is_given_up or case.place in tool.costly_places:
            return CallOutcome()
        outcome = await self._call(tool, case, "probing")
        if outcome.was_slow:
            tool.costly_places.add(case.place)
            tool.note("a call was cancelled because it went on reporting progress")
        if outcome.fault:
            await self._follow_up(tool, Finding(tool.record.name, case, outcome.fault, questions=outcome.questions))
        return outcome

    async def _try_timing(self, tools: list[_Tool]) -> None:
        timing = TimingProbe(self._subject, self.report, self._spend)
        samples = [tool.samples for tool in tools if tool.samples and not tool.is_given_up]
        await timing.overlap(samples)
        await timing.cancel(samples)
        self._take_warnings()

    async def _try_mistakes(self, tools: list[_Tool]) -> None:
        for tool, mistake in round_robin(map(_mistakes_of, tools)):
            outcome = await self._try(tool, mistake.case)
            is_accepted = outcome.succeeded and not outcome.fault and not reads_as_failure(outcome.text)
            if is_accepted and is_read_only(tool.definition) and (tool, mistake.what) not in self._told:
                await self._compare(tool, mistake, outcome.text)

    async def _compare(self, tool: _Tool, mistake: Mistake, answer: str) -> None:
        meant = await self._try(tool, mistake.meant)
        if not meant.succeeded or not is_misread(mistake, answer, meant.text):
            return
        for case, before in ((mistake.case, answer), (mistake.meant, meant.text)):
            if (await self._try(tool, case)).text != before:  # The answers vary by themselves.
                return
        self._told.add((tool, mistake.what))
        written, right = (self._shown(case) for case in (mistake.case, mistake.meant))
        got, wanted = (self._tap.excerpt(text, 80) for text in (answer, meant.text))
        evidence = f"{written} gives {got}, but {right} gives {wanted}"
        message = f"'{tool.record.name}' accepts {mistake.what}, and misreads it: {evidence}"
        hint = "Models make this mistake. Convert the value, or refuse it with a message that says what to send."
        self.report.warnings.append(Problem.warning(WarningCode.MISREAD_ARGUMENT, message, hint))

    def _shown(self, case: Case) -> str:
        return clip(to_json(self._tap.masker.value(case.args)), 200)

    def _take_warnings(self, tool: _Tool | None = None, case: Case | None = None) -> None:
        """A flaw in content is told once for a tool, with the arguments that show it; anything else once in all."""
        for found in self._tap.take_findings():
            warning = as_warning(found)
            if isinstance(found, ProtocolViolation) and found.code is not WarningCode.PROTOCOL_VIOLATION:
                if tool and case and (tool, found.kind) not in self._told:
                    self._told.add((tool, found.kind))
                    self.report.warnings.append(replace(warning, message=f"with {self._shown(case)}, {found}"))
            elif (key := re.sub(r"\d+", "", str(found))) not in self._told:
                self._told.add(key)
                self._server_warnings += 1
                self.report.warnings += [warning] * (self._server_warnings <= _MAX_SERVER_WARNINGS)

    def _spend(self, record: ProbedTool, kind: CaseKind, doing: str) -> None:
        if self.report.calls >= self._options.max_calls:
            raise _OutOfCallsError
        self._tell(f"{doing} {record.name}")
        record.calls[kind] += 1

    async def _call(self, tool: _Tool, case: Case, doing: str) -> CallOutcome:
        if self.report.calls < self._options.max_calls:  # A call that cannot be sent is not counted.
            await self._subject.connection()
        self._spend(tool.record, case.kind, doing)
        outcome = await self._subject.call(tool.definition, case)
        is_trace = outcome.fault is not None and outcome.fault.kind is FaultKind.STACK_TRACE  # The finding says it all.
        self._take_warnings(None if is_trace else tool, case)
        if self._options.hosts and outcome.answer and not outcome.fault:
            self._hold_against_hosts(tool, case, outcome.answer.values["result"], outcome.seconds)
        tool.record.succeeded += outcome.succeeded
        return outcome

    def _hold_against_hosts(self, tool: _Tool, case: Case, result: Json, seconds: float) -> None:
        arguments = to_json(self._tap.masker.value(case.args))
        if len(arguments) > _LONGEST_MODEL_ARGUMENTS:  # A result that repeats them is large through our doing.
            return
        for check, warning in result_warnings(self._options.hosts, tool.definition, result, seconds).items():
            if check not in tool.host_checks:
                tool.host_checks.add(check)
                message = f"with {clip(arguments, 200)}, {warning.message}"
                self.report.warnings.append(replace(warning, message=message))

    async def _follow_up(self, tool: _Tool, finding: Finding) -> None:
        """The finding is in the report from the start, so that a limit or an interruption does not lose it."""
        fault, findings = finding.fault, self.report.findings
        is_known = tool.has_shown(fault, finding.case.place)
        tool.faults.append((fault, finding.case.place))
        if fault.kind is FaultKind.HANG and finding.case.place:
            tool.costly_places.add(finding.case.place)
        if sum(known.kind is fault.kind for known, _ in tool.faults) == _TOLERATED.get(fault.kind):
            tool.is_given_up = True
            tool.note(f"it was not probed to the end, because a {fault.kind} came {_TOLERATED[fault.kind]} times")
        others = [other for other in findings if (other.tool, other.fault.kind) == (finding.tool, fault.kind)]
        if is_known:
            return
        if len(others) == _MAX_ALIKE:
            tool.note(f"it has more findings of the kind {fault.kind} than the {_MAX_ALIKE} that are shown")
            return
        findings.append(finding)
        history = self._subject.history[:-1]
        finding.reproduced = await self._shows(tool, finding.case, fault, "repeating") is not None
        if finding.reproduced and finding.case.kind != "mistaken":
            await self._shrink(tool, finding)
        elif not finding.reproduced and fault.kind in _TOLERATED:
            await self._find_lead_up(tool, finding, history)
        if any(other.case.args == finding.case.args for other in others):
            findings.remove(finding)
        elif fault.kind is FaultKind.HANG and not finding.reproduced:  # The machine may have been busy.
            findings.remove(finding)
            tool.faults.pop()
            tool.costly_places.discard(finding.case.place)
            tool.note("a call timed out, but not when it was repeated")
        self._tell(f"probing {tool.record.name}")

    async def _shows(self, tool: _Tool, case: Case, fault: Fault, doing: str) -> Fault | None:
        seen = (await self._call(tool, case, doing)).fault
        return seen if seen and _alike(seen, fault) else None

    async def _shrink(self, tool: _Tool, finding: Finding) -> None:
        async def still_fails(args: JsonObject) -> bool:
            case = tool.cases.make(args, None if finding.case.kind == "valid" else finding.case.place)
            # Arguments that are wrong in a new way would show another bug.
            if case.args != args or not set(case.violations) <= set(finding.case.violations):
                return False
            if fault := await self._shows(tool, case, finding.fault, "shrinking a finding in"):
                finding.case, finding.fault = case, fault
            return fault is not None

        with contextlib.suppress(UnusableSchemaError):
            await Shrinker(finding.case.args, still_fails, _SHRINKING.get(finding.fault.kind, 100)).shrink()

    async def _find_lead_up(self, tool: _Tool, finding: Finding, history: list[tuple[JsonObject, Case]]) -> None:
        """A server that needs earlier calls to fail gets the last one again, then the tool's own, then all."""
        own = [call for call in history if call[0] is tool.definition]
        choices = [history[-1:], own[-_MAX_LEAD_UP:], history[-_MAX_LEAD_UP:]]
        for lead_up in (calls for index, calls in enumerate(choices) if calls and calls not in choices[:index]):
            await self._subject.close(politely=False)
            for definition, case in lead_up:
                await self._call(self._tools[definition["name"]], case, "repeating")
            if await self._shows(tool, finding.case, finding.fault, "repeating"):
                finding.reproduced = True
                finding.after = [(definition["name"], case.args) for definition, case in lead_up]
                return


def _mistakes_of(tool: _Tool) -> Iterator[tuple[_Tool, Mistake]]:
    with contextlib.suppress(UnusableSchemaError):  # The other cases have told of it.
        yield from zip(repeat(tool), mistakes(tool.cases), strict=False)


def _alike(one: Fault, other: Fault) -> bool:
    return (one.kind, one.cause) == (other.kind, other.cause)


def _nothing_to_probe(tools: list[ProbedTool]) -> WorkbenchError:
    if guarded := [tool.name for tool in tools if tool.skipped == NOT_READ_ONLY]:
        return WorkbenchError(
            f"there is nothing to probe: readOnlyHint is not true for {listing(guarded)}",
            f"Name the tools that may be called with any arguments, as in --allow {guarded[0]}.",
        )
    if tools:
        return WorkbenchError("there is nothing to probe: no tool has a usable inputSchema", "See 'workbench audit'.")
    return WorkbenchError("there is nothing to probe: the server lists no tools")
