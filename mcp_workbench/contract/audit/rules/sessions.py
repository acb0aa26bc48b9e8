"""Rules about how a running server takes a session. They only warn; `--conformance` has checks of the same names."""

from collections.abc import Iterator

from mcp_workbench.contract.audit.observing import EXIT_PATIENCE
from mcp_workbench.contract.audit.rule import SERVER, AuditedServer, Defect, rule
from mcp_workbench.core.durations import format_duration


@rule(
    "warning",
    summary="A server at a URL fails a second client",
    fix="Make a new transport and server object for each session. With one for all, only the first user gets in.",
    live=True,
)
def second_session(subject: AuditedServer) -> Iterator[Defect]:
    if failure := subject.observed.second_session:
        yield Defect(SERVER, f"a second client could not connect: {failure}")


@rule(
    "warning",
    summary="A notification is answered",
    fix="Send nothing for a message without an id. Over HTTP, answer 202 with an empty body.",
    live=True,
)
def notification_answered(subject: AuditedServer) -> Iterator[Defect]:
    if (response := subject.observed.acknowledgement) and response.status not in (202, 204):
        has_body = "content-type" in response.headers and response.headers.get("content-length") != "0"
        yield Defect(SERVER, f"a notification got HTTP {response.status}{' and a body' * has_body}, not an empty 202")


@rule(
    "warning",
    summary="A stdio server goes on running after its input has closed",
    fix="Exit at the end of the input, even while timers or threads are alive. Hosts otherwise leave it running.",
    live=True,
)
def outlives_input(subject: AuditedServer) -> Iterator[Defect]:
    if subject.observed.outlives_input:
        yield Defect(SERVER, f"it was still running {format_duration(EXIT_PATIENCE)} after its input was closed")
