"""Rules about what a running server did while it was observed."""

import re
from collections.abc import Iterator

from mcp_workbench.client.catalog import LISTS
from mcp_workbench.client.protocol.error_codes import METHOD_NOT_FOUND
from mcp_workbench.client.protocol.violations import ProtocolViolation, ViolationKind
from mcp_workbench.contract.audit.observing import Listing
from mcp_workbench.contract.audit.rule import SERVER, AuditedServer, Defect, rule, whole_list
from mcp_workbench.core.jsonvalue import Json, as_list, as_object, describe_type
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.servers.errors import RpcError

_LIST_FIELDS = {listed.method: listed.field for listed in LISTS.values()}
_JUDGED_KEYS = ("name", "uri", "uriTemplate", "title", "description", "mimeType", "inputSchema", "outputSchema")


def _names(kind: str, items: Json) -> list[str]:
    names = (as_object(item).get(LISTS[kind].identifier) for item in as_list(items))
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _why(subject: AuditedServer, listing: Listing) -> str:
    assert listing.failure
    reason = one_line(subject.masker.text(listing.failure.message))
    return f"failed with {reason}" if isinstance(listing.failure, RpcError) else f"failed: {reason}"


@rule(
    "error",
    summary="A list's pages never end, overlap or fail",
    fix="Give each page a new 'nextCursor' that is text and leads to the items after it. Leave it out on the last.",
    live=True,
)
def broken_pagination(subject: AuditedServer) -> Iterator[Defect]:
    for kind, listings in subject.observed.listings.items():
        flaws = (flaw for listing in listings for flaw in _page_flaws(subject, listing))
        if flaw := next(flaws, None):
            yield Defect(whole_list(kind), flaw)


def _page_flaws(subject: AuditedServer, listing: Listing) -> Iterator[str]:
    listed = LISTS[listing.kind]
    if listing.endless:
        yield one_line(subject.masker.text(listing.endless))
    for number, page in enumerate(listing.pages, 1):
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str | None):
            yield f"the cursor on page {number} of '{listed.method}' is {describe_type(cursor)}, not text"
        if cursor == "" and number == len(listing.pages):
            yield f"'{listed.method}' ends with an empty cursor, which clients may follow for ever"
    for name, (first, second) in listing.overlaps().items():
        yield f"pages {first} and {second} of '{listed.method}' both hold '{name}'"
    if listing.failure and listing.pages:
        yield f"page {len(listing.pages) + 1} of '{listed.method}' {_why(subject, listing)}"


@rule(
    "warning",
    summary="A list comes in a different order each time, or after a restart",
    fix="Sort it, or keep the order of registration. Each new order spoils the hosts' prompt caches.",
    live=True,
)
def unstable_order(subject: AuditedServer) -> Iterator[Defect]:
    for kind, (first, *later) in subject.observed.listings.items():
        for listing in (listing for listing in later if listing.is_complete):
            before, after = _names(kind, first.items), _names(kind, listing.items)
            common = set(before) & set(after)  # Items may come and go.
            pairs = zip(*([name for name in names if name in common] for names in (before, after)), strict=True)
            if swapped := next((pair for pair in pairs if pair[0] != pair[1]), None):
                when = "on a new connection" if listing.reconnected else "when asked again"
                order = f"'{swapped[0]}' before '{swapped[1]}', and after it {when}"
                yield Defect(whole_list(kind), f"'{LISTS[kind].method}' gave {order}")
                break


@rule(
    "error",
    summary="The server writes something other than protocol messages to stdout",
    fix="Log to stderr. Over stdio, many clients fail on the first line that is not a message.",
    live=True,
)
def stray_stdout(subject: AuditedServer) -> Iterator[Defect]:
    if lines := subject.observed.stray_lines:
        others = f", and {plural(len(lines) - 1, 'other line')}" if len(lines) > 1 else ""
        yield Defect(SERVER, f"it wrote to stdout: {subject.quote(lines[0], 160)}{others}")


@rule(
    "error",
    summary="A capability is declared, but its requests fail",
    fix="Serve the method, or stop declaring the capability.",
    live=True,
)
def unserved_capability(subject: AuditedServer) -> Iterator[Defect]:
    for kind, listings in subject.observed.listings.items():
        listed = LISTS[kind]
        failed = next((listing for listing in listings if listing.failure and not listing.pages), None)
        if failed is None or (listed.capability not in subject.catalog.identity.capabilities and _is_refused(failed)):
            continue
        # Servers that have resources but no templates commonly leave that method out, and clients expect it.
        if not (kind == "templates" and getattr(failed.failure, "code", None) == METHOD_NOT_FOUND):
            again = "" if failed is listings[0] else ", asked again,"
            yield Defect(whole_list(kind), f"'{listed.method}'{again} {_why(subject, failed)}")
    for capability, failure in subject.observed.unserved.items():
        yield Defect(SERVER, f"it declares '{capability}', but {one_line(subject.masker.text(failure))}")


def _is_refused(listing: Listing) -> bool:
    return isinstance(listing.failure, RpcError)


@rule(
    "error",
    summary="The server has tools, but does not declare the capability",
    fix="Declare 'tools' among the capabilities, or clients will never ask for them.",
    live=True,
)
def undeclared_capability(subject: AuditedServer) -> Iterator[Defect]:
    tools = subject.catalog.items["tools"]
    if subject.observed.listings and tools and "tools" not in subject.catalog.identity.capabilities:
        yield Defect(whole_list("tools"), f"it lists {plural(len(tools), 'tool')} without declaring 'tools'")


@rule(
    "error",
    summary="A message breaks the protocol in a way that no other rule names",
    fix="Correct the message; --trace shows it.",
    live=True,
)
def protocol_fault(subject: AuditedServer) -> Iterator[Defect]:
    # Each list is read several times, and the same slip is told once.
    slips: dict[object, Defect] = {}
    for violation in subject.observed.violations:
        if not _has_its_own_rule(violation):
            defect = Defect(
                SERVER, violation.message, severity=None if violation.is_grave else "warning", violation=violation
            )
            slips.setdefault(_unnumbered(violation), defect)
    for text in subject.observed.warnings:
        slips.setdefault(_unnumbered(text), Defect(SERVER, text, severity="warning"))
    yield from slips.values()


def _unnumbered(remark: ProtocolViolation | str) -> str:
    """Without the ids that its repeats differ in."""
    return re.sub(r"\d+", "", str(remark))


def _has_its_own_rule(violation: ProtocolViolation) -> bool:
    # The other rules take a null for a field that was left out, so that is told here.
    if violation.kind is not ViolationKind.WRONG_FIELD or violation.is_null or violation.method not in _LIST_FIELDS:
        return False
    match violation.path:
        case ("result", "nextCursor"):
            return True
        case ("result", field, *_) if field != _LIST_FIELDS[violation.method]:
            return False
        case ("result", _) | ("result", _, _) | ("result", _, _, "arguments" | "annotations"):
            return True
        case ("result", _, _, "arguments", _, "name"):
            return True
        case ("result", _, _, "annotations", str(key)):
            return key.endswith("Hint")
        case ("result", _, _, key, *_):
            return key in _JUDGED_KEYS
    return False
