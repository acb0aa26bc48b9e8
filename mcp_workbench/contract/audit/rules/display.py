"""Rules about what a host fetches to show its user: apps' pages, and icons."""

import re
from collections.abc import Iterator

from mcp_workbench.client.protocol.apps import SCHEME, is_page_uri, page_of
from mcp_workbench.contract.audit.rule import SERVER, AuditedServer, Defect, Item, rule
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_list, as_object
from mcp_workbench.core.text import one_line

# Plain HTTP is let through for a server that is being developed on this machine.
_SAFE_ICON = re.compile(r"https://|data:|http://(?:localhost|127\.0\.0\.1|\[::1\])[:/]", re.IGNORECASE)


@rule(
    "warning",
    summary="A tool names a ui:// resource that the server does not serve",
    fix="Serve that URI through 'resources/read', or correct it. A host shows an error or a blank frame in its place.",
)
def unserved_app(subject: AuditedServer) -> Iterator[Defect]:
    capabilities, read = subject.catalog.identity.capabilities, subject.observed.pages
    listed = {uri for uri, _ in subject.catalog.named("resources")}
    for tool in subject.items("tools"):
        if not (page := page_of(tool.data)):
            continue
        place, uri = page
        named = f"it names {subject.quote(uri, 200)}"
        if not is_page_uri(uri):
            yield Defect(tool, f"{named}, which does not start with {SCHEME}", place)
        elif uri in read:
            if failure := read[uri]:
                yield Defect(tool, f"{named}, but {one_line(subject.masker.text(failure))}", place)
        elif uri in listed:
            continue
        elif capabilities and "resources" not in capabilities:
            yield Defect(tool, f"{named}, but the server has no 'resources' capability", place)
        else:  # The extension lets a server leave its pages out of the list.
            yield Defect(tool, f"{named}, which is not listed and was not read, so it may be missing", place, "note")


@rule(
    "warning",
    summary="An icon's address is of a kind that clients must reject",
    fix="Give the icon an https: address, or embed it as a data: URI.",
)
def unsafe_icon(subject: AuditedServer) -> Iterator[Defect]:
    owners: list[tuple[Item, KeyPath, Json]] = [(SERVER, ("serverInfo",), subject.catalog.identity.info.get("icons"))]
    owners += [(item, (), item.data.get("icons")) for item in subject.items()]
    for item, place, icons in owners:
        for index, icon in enumerate(as_list(icons)):
            if isinstance(source := as_object(icon).get("src"), str) and not _SAFE_ICON.match(source):
                message = f"its icon {subject.quote(source)} is neither https: nor data:"
                yield Defect(item, message, (*place, "icons", index, "src"))
