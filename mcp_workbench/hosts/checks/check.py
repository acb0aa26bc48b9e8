"""What a check is, what it is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from mcp_workbench.collection.format.shapes import Key, ListOf, Number, Text
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip
from mcp_workbench.schema.walking import Subschema, walk

MAX = Key(Number(whole=True, minimum=1), "The most that the host takes.", required=True)
WORDS = ListOf(Text(), one_will_do=True, may_be_empty=False)


@dataclass
class Tool:
    """One tool on its way to the model. Checks change `name`, `description` and `schema` in place."""

    index: int
    listed: JsonObject
    """As the server sent it."""
    own_name: str
    server: str
    masker: Masker
    name: str
    description: str
    schema: JsonObject
    is_left_out: bool = False

    def parts(self) -> Iterator[Subschema]:
        """Lazily, so what a check removes from one part is not walked."""
        return walk(Subschema(self.schema, ("inputSchema",)))

    @property
    def parameters(self) -> JsonObject:
        return as_object(self.schema.get("properties"))

    def quote(self, value: Json) -> str:
        return clip(to_json(self.masker.value(value)), 80)


@dataclass
class Offer:
    """All that a server offers a model before anything is called."""

    tools: list[Tool]
    instructions: str
    masker: Masker

    @property
    def kept(self) -> list[Tool]:
        return [tool for tool in self.tools if not tool.is_left_out]


@dataclass
class Result:
    """One tool's result on its way to the model."""

    tool: JsonObject
    sent: JsonObject
    seconds: float
    text: str
    """What the model would read. A check may replace it."""


class Flaw(NamedTuple):
    """One thing that a check found."""

    message: str
    inside: KeyPath = ()
    """Its place in the tool."""
    lost: Json = None
    """What the model does not get, where that is a value."""
    is_harmless: bool = False
    """Whatever its rule's effect."""
    tool: Tool | None = None
    """For a check of the whole list."""
    limit: str = ""
    """For a check of a result: the host's own figure, kept apart so that hosts can share the message."""


Subject: TypeAlias = Literal["tool", "list", "result"]
Function: TypeAlias = Callable[..., Iterable[Flaw]]


@dataclass(frozen=True)
class Check:
    """One kind of demand that hosts make. A rule gives the values of its `settings`."""

    name: str
    subject: Subject
    """Whether `apply` takes a `Tool`, an `Offer` or a `Result`."""
    summary: str
    fix: str
    settings: Mapping[str, Key]
    apply: Function


def check(subject: Subject, summary: str, fix: str, **settings: Key) -> Callable[[Function], Check]:
    """Make a check of a function. Its name, with hyphens, is what users write, so it must never change."""
    return lambda apply: Check(apply.__name__.replace("_", "-"), subject, summary, fix, settings, apply)
