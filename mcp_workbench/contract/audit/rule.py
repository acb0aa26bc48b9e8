"""What a rule is, what it is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.client.protocol.violations import ProtocolViolation
from mcp_workbench.client.tap import Frame
from mcp_workbench.contract.audit.observing import Observations
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, one_line
from mcp_workbench.schema.walking import Subschema, walk

Severity: TypeAlias = Literal["error", "warning", "note"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
"""The worst comes first. A note never fails an audit."""
SCHEMA_KEYS = ("inputSchema", "outputSchema")


class Item(NamedTuple):
    """One entry of a list; without a name, the whole list; with the kind "server", the server itself."""

    kind: str
    name: str | None
    data: JsonObject
    path: KeyPath = ()
    """Where it stands in `inspect -o json`."""


SERVER = Item("server", None, {})


def whole_list(kind: str) -> Item:
    return Item(kind, None, {}, (LISTS[kind].field,))


def schemas_in(tool: Item, *keys: str) -> Iterator[Subschema]:
    for key in keys or SCHEMA_KEYS:
        if isinstance(tool.data.get(key), dict):
            yield from walk(Subschema(tool.data[key], (key,)))


class ParameterMessage(NamedTuple):
    """A message about a parameter, taken apart, so that the same fault in many parameters is shown once."""

    parameter: str
    message: str


class Clause(NamedTuple):
    """What the specification asks, in our words, and the address of its own."""

    text: str
    url: str


class Defect(NamedTuple):
    """One thing that a rule found wrong with an item. The audit makes a `Finding` of it."""

    item: Item
    message: str
    """It leaves out the item's name, so that the same fault in many items is shown once."""
    inside: KeyPath = ()
    severity: Severity | None = None
    """Where this case is milder than its rule."""
    common: ParameterMessage | None = None
    violation: ProtocolViolation | None = None
    """The breach that the client saw, if that is what this tells of."""
    clause: Clause | None = None
    frames: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class AuditedServer:
    """The server under audit. Nothing in it is masked, since that would change what the rules see."""

    catalog: Catalog
    observed: Observations
    masker: Masker
    max_tokens: int | None = None

    def items(self, *kinds: str) -> Iterator[Item]:
        for kind in kinds or LISTS:
            for index, (name, data) in enumerate(self.catalog.named(kind)):
                yield Item(kind, name, data, (LISTS[kind].field, index))

    def quote(self, value: Json, limit: int = 80) -> str:
        """A value as evidence. It is masked before it is shortened."""
        masked = self.masker.value(value)
        return f'"{one_line(masked, limit)}"' if isinstance(masked, str) else clip(to_json(masked), limit)

    def excerpt(self, text: str, start: int, limit: int = 100) -> str:
        """The same, for a text from some place on."""
        rest = self.masker.text(text)[len(self.masker.text(text[: max(start, 0)])) :]
        return f'"{"…" * (start > 0)}{one_line(rest, limit)}"'


Check: TypeAlias = Callable[[AuditedServer], Iterable[Defect]]


@dataclass(frozen=True)
class Rule:
    """One rule of the audit: its check, and the words that report it."""

    id: str
    severity: Severity
    summary: str
    fix: str
    check: Check
    live: bool = False
    """Whether it needs a running server."""


def rule(severity: Severity, *, fix: str, summary: str, live: bool = False) -> Callable[[Check], Rule]:
    """Make a rule of a function. Its name, with hyphens, is the id that users write, so it must never change."""
    return lambda check: Rule(check.__name__.replace("_", "-"), severity, summary, fix, check, live)
