"""What a check is, and what it gives back."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mcp_workbench.collection.format.server_keys import HANDSHAKE_REVISIONS, MODERN_REVISION
from mcp_workbench.contract.audit.conformance.exchange import Exchange
from mcp_workbench.contract.audit.conformance.subject import Subject
from mcp_workbench.contract.audit.rule import SERVER, Clause, Defect, Severity

LEGACY = HANDSHAKE_REVISIONS
MODERN = (MODERN_REVISION,)
REVISIONS = (*MODERN, *LEGACY)
JSON_RPC = "https://www.jsonrpc.org/specification"

Act: TypeAlias = Callable[[Subject], AsyncIterator[Defect]]


def since(first: str, among: Sequence[str] = REVISIONS) -> tuple[str, ...]:
    return tuple(revision for revision in among if revision >= first)


@dataclass(frozen=True)
class Requirement:
    """What the specification asks, in our words, and where."""

    text: str
    page: str
    """Below the revision's address, or an address of its own."""
    modern_page: str | None = None
    """Where 2026-07-28 has moved it."""

    def clause(self, revision: str) -> Clause:
        page = (self.modern_page if revision == MODERN_REVISION else None) or self.page
        is_elsewhere = page.startswith("https://")
        return Clause(
            self.text, page if is_elsewhere else f"https://modelcontextprotocol.io/specification/{revision}/{page}"
        )


@dataclass(frozen=True)
class Check:
    """One way of trying a server, and the words that report it."""

    id: str
    severity: Severity
    """That of its usual finding. A server that stops or falls silent is an error in any check."""
    summary: str
    fix: str
    requirement: Requirement
    revisions: Sequence[str]
    transports: Sequence[str]
    is_alone: bool
    """Whether it makes its own wires, and needs no shared one."""
    act: Act


def check(
    severity: Severity,
    requirement: Requirement,
    *,
    summary: str,
    fix: str,
    revisions: Sequence[str] = REVISIONS,
    transports: Sequence[str] = ("stdio", "http", "sse"),
    alone: bool = False,
) -> Callable[[Act], Check]:
    """Make a check of a function. Its name, with hyphens, is the id that users write, so it must never change."""
    return lambda act: Check(
        act.__name__.replace("_", "-"), severity, summary, fix, requirement, revisions, transports, alone, act
    )


def breach(message: str, *exchanges: Exchange, severity: Severity | None = None) -> Defect:
    frames = tuple(frame for exchange in exchanges for frame in exchange.frames)
    return Defect(SERVER, message, severity=severity, frames=frames)


def must_fail(what: str, exchange: Exchange, *codes: int, status: int | None = None) -> Iterator[Defect]:
    """Where the specification demands an error, its code and, over HTTP, its status."""
    has_wrong_status = status is not None and exchange.status not in (None, status)
    if exchange.code not in codes or has_wrong_status:
        wanted = f"HTTP {status} and error {codes[0]}" if status and exchange.status else f"error {codes[0]}"
        yield breach(f"{what} got {exchange.outcome}, not {wanted}", exchange)


def should_fail(what: str, exchange: Exchange, code: int, *, success: Severity = "note") -> Iterator[Defect]:
    """Where it only recommends the error. Some answer is due all the same."""
    if exchange.is_unanswered:
        yield breach(f"{what} got {exchange.outcome}", exchange, severity="error")
    elif exchange.code != code:
        severity = success if exchange.succeeded else "note"
        yield breach(f"{what} got {exchange.outcome}, not error {code}", exchange, severity=severity)
