"""Which calls of a suite are put to the test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from mcp_workbench.collection.model import FIXTURES, PromptGet, RawRequest, ResourceRead, ToolCall
from mcp_workbench.core.jsonvalue import canonical, leaves
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.results import Status
from mcp_workbench.mutation.changes import Change, changes_to, spread
from mcp_workbench.mutation.tape import Call, Tape

MAX_CALLS_PER_STEP = 5


@dataclass
class Subject:
    """Calls that ask the same and get the same. A bug would reach them all, so it is enough that one notices."""

    changes: list[Change]
    varying: int
    calls: list[Call] = field(default_factory=list)


def subjects_of(first: Sequence[Tape], second: Sequence[Tape], masker: Masker) -> tuple[list[Subject], int]:
    """From two clean runs. With them, how many calls only set up or clean up."""
    pairs = [
        (call, other)
        for tape, again in zip(first, second, strict=True)
        for key, call in tape.calls.items()
        if (other := again.calls.get(key)) and _decides_the_verdict(call) and _decides_the_verdict(other)
    ]
    tested = {_target(call) for call, _ in pairs if not _prepares(call) and not _cleans_up(call)}
    by_step: defaultdict[object, dict[object, list[tuple[Call, Call]]]] = defaultdict(dict)
    helpers = 0
    for call, other in pairs:
        if _cleans_up(call) or (_prepares(call) and _target(call) in tested):
            helpers += 1
        else:
            by_step[call.written_at].setdefault(_request(call, other), []).append((call, other))
    subjects: dict[object, Subject] = {}
    for requests in by_step.values():
        for request, alike in spread(list(requests.items()), MAX_CALLS_PER_STEP):
            for call, other in spread(alike, MAX_CALLS_PER_STEP):
                changes = changes_to(call.answer, other.answer, call.tool, masker)
                key = request, tuple(change.description for change in changes.found)
                subjects.setdefault(key, Subject(changes.found, changes.varying)).calls.append(call)
    return list(subjects.values()), helpers


def _decides_the_verdict(call: Call) -> bool:
    """Lists are left to `workbench lock`."""
    exchange, values = call.exchange, call.answer.values
    return (
        isinstance(exchange.step.action, ToolCall | ResourceRead | PromptGet | RawRequest)
        and (values["result"] is not None or values["error"] is not None)
        and exchange.result.status is Status.PASSED
        and not exchange.ignores_errors
        and not (exchange.test and exchange.test.expected_failure)
    )


def _has_checks(call: Call) -> bool:
    return bool(call.exchange.result.checks)


def _cleans_up(call: Call) -> bool:
    return not _has_checks(call) and not {*FIXTURES[2:], "always", "rescue"}.isdisjoint(call.exchange.result.address)


def _prepares(call: Call) -> bool:
    address = call.exchange.result.address
    is_early = address[0] == "tests" and address[3] != len(call.tape.collection.tests[int(address[1])].steps) - 1
    return not _has_checks(call) and (address[0] in FIXTURES or is_early)


def _target(call: Call) -> tuple[str, str, str]:
    spec = call.tape.collection.servers.get(call.exchange.result.request.server or "")
    step = call.exchange.step
    return canonical(spec.settings if spec else None), step.action.kind, step.target


def _request(call: Call, other: Call) -> object:
    """Without the arguments that are new in each run."""
    theirs = {(path, canonical(value)) for path, value in leaves(other.args)}
    return _target(call), frozenset(theirs.intersection((path, canonical(value)) for path, value in leaves(call.args)))
