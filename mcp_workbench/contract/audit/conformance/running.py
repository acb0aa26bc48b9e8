"""Running the checks against a server, one after another."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_workbench.client.tap import Frame
from mcp_workbench.contract.audit.conformance.check import Check, breach
from mcp_workbench.contract.audit.conformance.checks import features, http, life_cycle, messages, modern, tasks
from mcp_workbench.contract.audit.conformance.subject import Subject
from mcp_workbench.contract.audit.conformance.wire import NotChecked
from mcp_workbench.contract.audit.rule import Defect, Rule
from mcp_workbench.servers.errors import NoAnswerError, UnreachableError

DEFAULT_PATIENCE = 5.0

_WARMING_UP = (None, 502, 503, 504)
_WARMING_UP_PAUSE = 0.2
_LAST_FRAMES = 4
_ENDING_THE_SESSION = (http.ended_session, modern.statelessness)

_WRITTEN = {
    check.id: check
    for module in (messages, features, tasks, life_cycle, modern, http)
    for check in vars(module).values()
    if isinstance(check, Check)
}
CHECKS = dict(sorted(_WRITTEN.items(), key=lambda item: (item[1].is_alone, item[1] in _ENDING_THE_SESSION)))
"""Those that share a session come first, which spares starts of the server."""

CHECK_RULES = {
    check.id: Rule(check.id, check.severity, check.summary, check.fix, lambda server: (), live=True)
    for check in CHECKS.values()
}
"""They give a check's findings their words."""


@dataclass
class Trial:
    """What the checks made of a server. Nothing in it is masked."""

    transport: str
    found: dict[str, list[Defect]] = field(default_factory=dict)
    """By each check that ran."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The checks that apply, but could not judge, and why."""
    called: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def run_checks(
    subject: Subject, is_wanted: Callable[[str], bool], on_check: Callable[[str], None] = lambda name: None
) -> Trial:
    trial = Trial(subject.transport, notes=subject.notes)
    waiting = [check for check in CHECKS.values() if is_wanted(check.id) and _applies(check, subject)]
    try:
        while waiting:
            check = waiting[0]
            on_check(check.id)
            if not (check.is_alone or await _opens(subject)):
                _give_up(subject, trial, waiting)
                break
            try:
                trial.found[check.id] = _cited(check, await _run(check, subject), subject.revision)
            except NotChecked as reason:
                trial.skipped[check.id] = str(reason)
            del waiting[0]
    except NotChecked as reason:
        raise UnreachableError(f"the checks could not go on: {reason}", "Try again later.") from None
    finally:
        await subject.close()
    trial.called = list(subject.called)
    return trial


def _applies(check: Check, subject: Subject) -> bool:
    # Some servers speak the first revision over the transport that came with the second.
    is_early = subject.transport == "http" and subject.revision == "2024-11-05" and check.transports == ["http"]
    revision = "2025-03-26" if is_early else subject.revision
    return subject.transport in check.transports and revision in check.revisions


async def _opens(subject: Subject) -> bool:
    """The port of a program of ours may take connections before the server behind it answers."""
    deadline = time.monotonic() + subject.patience
    while not await subject.open():
        may_be_starting = subject.settings.starts_http_server and subject.wire.opening.status in _WARMING_UP
        if not may_be_starting or time.monotonic() > deadline:
            return False
        await asyncio.sleep(_WARMING_UP_PAUSE)
    return True


def _give_up(subject: Subject, trial: Trial, waiting: list[Check]) -> None:
    """The audit's own connection was the first, so this is a further client that is turned away."""
    opening = subject.wire.opening
    if opening.status is not None and http.second_session in waiting:
        waiting.remove(http.second_session)
        defect = breach(f"after the first client had left, another one's opening got {opening.outcome}", opening)
        trial.found[http.second_session.id] = _cited(http.second_session, [defect], subject.revision)
    elif not any(defect.severity == "error" for defects in trial.found.values() for defect in defects):
        message = f"the checks need a new connection, but its opening got {opening.outcome}"
        raise UnreachableError(message, "--trace shows what was sent.", subject.tap.stderr_since(0))
    trial.skipped |= dict.fromkeys((check.id for check in waiting), "no new connection could be opened")


def _cited(check: Check, defects: list[Defect], revision: str) -> list[Defect]:
    clause = check.requirement.clause(revision)
    return [defect._replace(severity=defect.severity or check.severity, clause=clause) for defect in defects]


async def _run(check: Check, subject: Subject) -> list[Defect]:
    """Whatever a check sends, the server must still answer afterwards."""
    sent, stderr_start, defects = deque[Frame](maxlen=_LAST_FRAMES), subject.tap.stderr_count, []

    def remember(frame: Frame) -> None:
        if frame.kind == "sent":
            sent.append(frame)

    subject.tap.listeners.append(remember)
    try:
        async for defect in check.act(subject):
            defects.append(defect)
    except NotChecked:
        if not (defects or (subject.is_open and subject.wire.lost)):
            raise
    except NoAnswerError as error:  # A program behind a URL did not start again.
        raise NotChecked(error.message) from None
    finally:
        subject.tap.listeners.remove(remember)
    if not subject.is_open or (after := await subject.when_free()).succeeded:
        return defects
    ending = await subject.give_up()
    if not any((defect.severity or check.severity) == "error" for defect in defects):
        stopped = breach(f"afterwards, {ending or f'a sound request got {after.outcome}'}", severity="error")
        defects = [stopped._replace(frames=(*(defects[-1].frames if defects else sent), *after.frames))]
    last_words = subject.tap.raised_since(stderr_start)[:1] or subject.tap.stderr_since(stderr_start)[-1:]
    frames = (*defects[-1].frames, *(Frame("stderr", line, time.time()) for line in last_words))
    return [*defects[:-1], defects[-1]._replace(frames=frames)]
