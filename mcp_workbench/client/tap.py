"""The one place that everything to and from a server passes."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from mcp_workbench.client.library_logs import mask_logs
from mcp_workbench.client.protocol.broken_text import damage_in
from mcp_workbench.client.protocol.violations import ProtocolViolation
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import JsonObject, leaves
from mcp_workbench.core.secrets import Masker, possible_secrets
from mcp_workbench.core.text import clip, one_line, plural

if TYPE_CHECKING:
    from mcp_workbench.core.tracebacks.condensing import Condensed

FrameKind: TypeAlias = Literal["sent", "received", "stderr", "stdout", "warning", "note"]

_STDERR_LINES = 40
_TRACEBACK_LINES = 1000
_STDERR_LINE_LENGTH = 2000
_MAX_WARNINGS = 10


class Frame(NamedTuple):
    """One message, one line of stderr or stray stdout, or a remark of ours. It is not masked."""

    kind: FrameKind
    text: str
    time: float
    message: JsonObject | None = None
    method: str | None = None
    """For a reply, the method that it answers."""
    latency: float | None = None
    violations: Sequence[ProtocolViolation] = ()
    """How a message, or a line of stray stdout, breaks the protocol."""


Finding: TypeAlias = ProtocolViolation | str
"""Something to say against a server: a breach of the protocol, or the text of any other trouble."""


def as_warning(finding: Finding) -> Problem:
    if isinstance(finding, ProtocolViolation):
        return Problem.warning(finding.code, finding.message, finding.hint)
    return Problem.warning(WarningCode.SERVER_TROUBLE, finding, "--trace shows what the server sent.")


class Tap:
    """The traffic log of one server: it passes each frame to its listeners, and keeps warnings and recent stderr."""

    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        mask_logs(masker)
        self.listeners: list[Callable[[Frame], object]] = []
        self.stderr_count = 0
        self.late_answers_hold_secrets = False
        """Nobody captures from an answer that comes after its call was given up, so any word may be the secret."""
        self.sent_damage: set[str] = set()
        """The kinds of broken text that the server was sent, and may give back in any later answer."""
        self._stderr: deque[str] = deque(maxlen=_TRACEBACK_LINES)
        self._findings: dict[Finding, None] = {}
        self._left_out = 0

    def publish(
        self,
        kind: FrameKind,
        text: str,
        message: JsonObject | None = None,
        method: str | None = None,
        latency: float | None = None,
        violations: Sequence[ProtocolViolation] = (),
    ) -> None:
        if self.late_answers_hold_secrets and kind == "received" and message and method is None:
            self.masker.add(list(possible_secrets(message.get("result"))))
        elif kind == "sent" and (not text.isascii() or "\\u" in text):
            texts = (leaf for _, leaf in leaves(message) if isinstance(leaf, str))
            self.sent_damage.update(damage for sent in texts for damage, _ in damage_in(sent))
        for listener in self.listeners:
            listener(Frame(kind, text, time.time(), message, method, latency, violations))

    def excerpt(self, text: str, limit: int = 160) -> str:
        """The start of a server's text, for a message."""
        return one_line(self.masker.text(text[:100_000]), limit)

    def stderr(self, line: str) -> None:
        self.stderr_count += 1
        self._stderr.append(line)
        # The older lines are kept only for a traceback's sake, so they need not be kept at any size.
        if len(self._stderr) > _STDERR_LINES and len(self._stderr[-_STDERR_LINES - 1]) > _STDERR_LINE_LENGTH:
            self._stderr[-_STDERR_LINES - 1] = "…"
        self.publish("stderr", line)

    def stderr_since(self, count: int) -> list[str]:
        """The last lines written since `stderr_count` had this value. Of a traceback, what its author needs."""
        if self.stderr_count == count:
            return []
        lines = self._condensed_since(count).lines
        left_out = max(self.stderr_count - count - len(self._stderr), 0) + max(len(lines) - _STDERR_LINES, 0)
        return [f"… {left_out:,} earlier lines"] * bool(left_out) + self._shown(lines[-_STDERR_LINES:])

    def raised_since(self, count: int) -> list[str]:
        """The last exception among those lines, and then its author's frames."""
        return self._shown(self._condensed_since(count).raised) if self.stderr_count > count else []

    def _condensed_since(self, count: int) -> "Condensed":
        from mcp_workbench.core.tracebacks.condensing import condense

        return condense(list(self._stderr)[count - self.stderr_count :])

    def _shown(self, lines: list[str]) -> list[str]:
        return [clip(self.masker.text(line), _STDERR_LINE_LENGTH) for line in lines]

    def warn(self, warning: str) -> None:
        self.publish("warning", warning)
        self._remember(warning)

    def violation(self, violation: ProtocolViolation) -> None:
        """A breach of the protocol that belongs to no frame."""
        self.publish("warning", violation.message)
        self.remember_violations([violation])

    def flag(self, kind: FrameKind, text: str, violation: ProtocolViolation, message: JsonObject | None = None) -> None:
        """Publish a frame that breaks the protocol."""
        self.publish(kind, text, message, violations=[violation])
        self.remember_violations([violation])

    def remember_violations(self, violations: Sequence[ProtocolViolation]) -> None:
        """For those that were published with their frame."""
        for violation in violations:
            self._remember(violation)

    def take_findings(self) -> list[Finding]:
        """What nobody has reported yet."""
        if not self._findings:
            return []
        findings, self._findings = self._findings, {}
        left_out, self._left_out = self._left_out, 0
        more = [f"{plural(left_out, 'more warning')} left out; --trace shows all"] if left_out else []
        return [*findings, *more]

    def take_warnings(self) -> list[Problem]:
        return [as_warning(finding) for finding in self.take_findings()]

    def _remember(self, finding: Finding) -> None:
        # Counted apart, so that a flood of one sort cannot hide the other.
        if finding in self._findings or sum(type(seen) is type(finding) for seen in self._findings) < _MAX_WARNINGS:
            self._findings[finding] = None
        else:
            self._left_out += 1
