"""What a server lists, exactly as it was sent, and what is wrong with it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mcp_workbench.client.call import Call
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.handshake import Identity
from mcp_workbench.client.protocol.error_codes import METHOD_NOT_FOUND
from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, describe_type, is_number, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.wording import worded
from mcp_workbench.schema.references import dangling_references, subschemas
from mcp_workbench.schema.validation import schema_problem
from mcp_workbench.servers.errors import NoAnswerError, OAuthFailedError, RpcError, SignInNeededError, UnreachableError

MAX_PAGES = 10_000

_LONGEST_LIFETIME_MS = 86_400_000


class ListKind(NamedTuple):
    method: str
    field: str
    capability: str
    identifier: str


LISTS = {
    "tools": ListKind("tools/list", "tools", "tools", "name"),
    "resources": ListKind("resources/list", "resources", "resources", "uri"),
    "templates": ListKind("resources/templates/list", "resourceTemplates", "resources", "uriTemplate"),
    "prompts": ListKind("prompts/list", "prompts", "prompts", "name"),
}
NOUNS = {**{kind: kind.removesuffix("s") for kind in LISTS}, "server": "server"}


class CatalogProblem(NamedTuple):
    list: str
    name: str | None
    """The item at fault, or None when it is the whole list."""
    message: str


@dataclass
class Catalog:
    """A server's contract: what it says about itself, and its tools, resources, templates and prompts."""

    identity: Identity
    items: dict[str, list[Json]] = field(default_factory=lambda: {kind: [] for kind in LISTS})
    list_problems: list[CatalogProblem] = field(default_factory=list)
    incomplete: dict[str, str] = field(default_factory=dict)
    """The lists that could not be read to their end, and why."""

    def named(self, kind: str) -> Iterator[tuple[str, JsonObject]]:
        """Each item with its name or URI. One that has none is called by its place in the list."""
        for index, item in enumerate(self.items[kind]):
            name = as_object(item).get(LISTS[kind].identifier)
            yield name if isinstance(name, str) and name else f"#{index + 1}", as_object(item)

    def problems(self) -> list[CatalogProblem]:
        """Checks every schema, which takes some milliseconds a tool."""
        found = list(self.list_problems)
        for kind in LISTS:
            counts = Counter(name for name, _ in self.named(kind))
            found += [CatalogProblem(kind, name, f"it is listed {n} times") for name, n in counts.items() if n > 1]
            for name, item in self.named(kind):
                found += [CatalogProblem(kind, name, text) for text in item_problems(kind, item, self.identity)]
        return found

    def masked(self, masker: Masker) -> "Catalog":
        own = self.identity
        identity = Identity(own.protocol, masker.value(own.info), own.capabilities, masker.value(own.instructions))
        problems = [problem._replace(message=masker.text(problem.message)) for problem in self.list_problems]
        items = {kind: masker.value(items) for kind, items in self.items.items()}
        return Catalog(identity, items, problems, masker.value(self.incomplete))

    def as_json(self) -> JsonObject:
        return {
            "serverInfo": self.identity.info,
            "protocolVersion": self.identity.protocol,
            "capabilities": self.identity.capabilities,
            "instructions": self.identity.instructions,
            **{LISTS[kind].field: items for kind, items in self.items.items()},
            "problems": [problem._asdict() for problem in self.problems()],
            **({"incomplete": self.incomplete} if self.incomplete else {}),
        }

    @classmethod
    def from_json(cls, contract: JsonObject) -> "Catalog":
        identity = Identity(
            str(contract.get("protocolVersion", "")),
            as_object(contract.get("serverInfo")),
            as_object(contract.get("capabilities")),
            contract.get("instructions"),
        )
        lists = {kind: contract.get(listed.field) for kind, listed in LISTS.items()}
        incomplete = {kind: str(why) for kind, why in as_object(contract.get("incomplete")).items() if kind in LISTS}
        return cls(identity, {kind: as_list(items) for kind, items in lists.items()}, incomplete=incomplete)


def item_problems(kind: str, item: JsonObject, identity: Identity) -> Iterator[str]:
    if not isinstance(item.get(LISTS[kind].identifier), str):
        yield f"it has no '{LISTS[kind].identifier}'"
    if kind != "tools":
        return
    if "inputSchema" not in item:
        yield "it has no inputSchema"
    for key in ("inputSchema", "outputSchema"):
        schema = item.get(key)
        if key not in item or (schema is None and key == "outputSchema"):
            continue
        if not isinstance(schema, dict):
            yield f"its {key} is {describe_type(schema)}, not an object"
            continue
        if problem := schema_problem(schema):
            yield f"in its {key}, {problem}"
        elif schema.get("type") != "object" and (key == "inputSchema" or not identity.is_modern):
            yield f'its {key} lacks "type": "object"; strict clients reject the whole list for that'
        for name, member in as_object(schema.get("properties")).items():
            if isinstance(member, bool) and not identity.is_modern:
                yield f"in its {key}, '{name}' has a boolean schema; strict clients reject the whole list for that"
        for reference in dangling_references(schema):
            yield f"in its {key}, the reference '{reference}' leads nowhere"
    if identity.is_modern and (problem := header_problem(as_object(item.get("inputSchema")))):
        yield f"clients must reject it over HTTP: {problem}"


def header_problem(schema: JsonObject) -> str | None:
    """What is wrong with the schema's x-mcp-header annotations."""
    if not any("x-mcp-header" in inner for inner in subschemas(schema)):
        return None
    import_to_last("mcp")  # The package first: a thread may be loading it for another server.
    from mcp.shared.inbound import find_invalid_x_mcp_header

    return find_invalid_x_mcp_header(schema)


async def read_list(
    connection: Connection,
    kind: str,
    call: Call,
    items: list[Json],
    on_page: Callable[[JsonObject], None] | None = None,
) -> str | None:
    """Add every page to `items`, which keeps the earlier pages if a later one fails. Returns a warning, if any."""
    listed = LISTS[kind]
    params: JsonObject = {}
    seen: dict[str, None] = {}
    previous, size = None, 0
    async with call.timed(f"'{listed.method}'"):
        while len(seen) < MAX_PAGES:
            result = await connection.send(listed.method, params, call)
            call.heard()
            page, cursor = result.get(listed.field), result.get("nextCursor")
            if not isinstance(page, list):
                raise NoAnswerError(
                    f"the answer to '{listed.method}' has no list named '{listed.field}'",
                    worded("See --trace.", agent=""),
                )
            if on_page:
                on_page(result)
            is_repeat = bool(page) and page == previous
            if not is_repeat or cursor is None:
                items += page
            if cursor is None or (cursor == "" and "" in seen):
                return None
            if str(cursor) in seen:
                shown = connection.tap.excerpt(repr(cursor))
                return f"'{listed.method}' repeats the cursor {shown}, so the list may be incomplete"
            if is_repeat:
                return f"'{listed.method}' gives the same page for a new cursor, so the list may be incomplete"
            size += len(to_json([page, cursor], compact=True))
            if size > connection.settings.max_message_bytes:
                return f"the pages of '{listed.method}' add up to more than 'max_message_size'; the rest were not read"
            seen[str(cursor)] = None
            params, previous = {"cursor": cursor}, page
    return f"'{listed.method}' has more than {MAX_PAGES:,} pages; the rest were not read"


async def read_catalog(connection: Connection, timeout: float) -> Catalog:
    """The tools, and the other lists that the server declares. One that fails does not harm the rest."""
    catalog = Catalog(connection.identity)
    shut_out: list[NoAnswerError] = []

    async def read(kind: str) -> CatalogProblem | None:
        declared = LISTS[kind].capability in connection.identity.capabilities
        if not declared and kind != "tools":
            return None
        is_absent = False
        try:
            warning = await read_list(connection, kind, Call(timeout), catalog.items[kind])
        except RpcError as error:
            # Servers that have resources but no templates commonly leave that method out.
            expected = not declared or (kind == "templates" and error.code == METHOD_NOT_FOUND)
            is_absent = error.code == METHOD_NOT_FOUND and not catalog.items[kind]
            warning = None if expected else f"'{LISTS[kind].method}' failed with {error.message}"
        except NoAnswerError as error:
            warning = error.message
            if kind == "tools" and isinstance(error, SignInNeededError | OAuthFailedError):
                shut_out.append(error)
        if warning and not is_absent:
            catalog.incomplete[kind] = warning
        if kind == "tools" and not declared and catalog.items[kind]:
            warning = "the server lists tools but does not declare the 'tools' capability, so clients will not ask"
        return CatalogProblem(kind, None, warning) if warning else None

    catalog.list_problems = list(filter(None, await asyncio.gather(*map(read, LISTS))))
    if shut_out:  # Some servers let anyone shake hands.
        raise UnreachableError(shut_out[0].message, shut_out[0].hint)
    return catalog


def tools_have_expired(connection: Connection) -> bool:
    return connection.identity.is_modern and time.monotonic() >= connection.tools_expire_at


async def known_tools(connection: Connection, timeout: float, *, refresh: bool = False) -> dict[str, JsonObject]:
    """The tools by name, listed once until the server says that they changed.

    Most modern lists expire at once, and listing before each call would double the requests. Callers refresh when
    something hangs on it.
    """
    if connection.known_tools is not None and not refresh:
        return connection.known_tools
    items: list[Json] = []
    pages: list[JsonObject] = []
    if warning := await read_list(connection, "tools", Call(timeout), items, pages.append):
        connection.tap.warn(warning)
    lifetime_ms = min(page["ttlMs"] if is_number(page.get("ttlMs")) else 0 for page in pages)
    connection.tools_expire_at = time.monotonic() + min(max(lifetime_ms, 0), _LONGEST_LIFETIME_MS) / 1000
    connection.known_tools = {tool["name"]: tool for tool in items if isinstance(as_object(tool).get("name"), str)}
    return connection.known_tools
