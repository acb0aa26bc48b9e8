"""Which of a server's tools, parameters, enum values, prompts and resources a suite uses."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.model import (
    DEFAULT_SERVER,
    Collection,
    PromptGet,
    RawRequest,
    ResourceRead,
    Step,
    ToolCall,
)
from mcp_workbench.collection.templates import Reference, fill
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    as_list,
    as_object,
    canonical,
    format_path,
)
from mcp_workbench.schema.references import branch_type, branches, choices

KINDS = ("tools", "parameters", "values", "prompts", "resources")
DEPTHS = ("succeeded", "checked")
"""How far beyond being used a tool was tested. A tool that was checked has also succeeded."""

_MAX_DEPTH = 6
_METHODS = {"tools/call": ("tool", "name"), "prompts/get": ("prompt", "name"), "resources/read": ("resource", "uri")}
_SHARES = {None: "coverage is {}", "succeeded": "{} of the tools succeeded", "checked": "{} of the tools were checked"}
_URI_VARIABLE = {"": "[^/?#]*", "+": ".*"}

Place: TypeAlias = tuple[str | None, ...]
"""The keys that lead to an argument. None stands for every item of a list."""


class Use(NamedTuple):
    type: str
    """`tool`, `prompt` or `resource`."""
    name: str
    args: Json = None
    depths: tuple[str, ...] = ()


class Item(NamedTuple):
    """One thing that can be covered."""

    type: str
    """`tool`, `prompt`, `resource` or `template`."""
    name: str
    parameter: str | None = None
    value: str | None = None
    """As JSON."""

    @property
    def kind(self) -> str:
        if self.parameter is not None:
            return "parameters" if self.value is None else "values"
        return "resources" if self.type == "template" else f"{self.type}s"


class Tally(NamedTuple):
    used: int
    total: int

    @property
    def percent(self) -> float:
        """Rounded down, so that 100 means everything."""
        return self.used * 1000 // self.total / 10 if self.total else 0.0


@dataclass
class ServerCoverage:
    name: str
    version: str = ""
    uses: dict[Item, int] = field(default_factory=dict)
    """How many steps used each item, in the server's order."""
    depths: dict[str, Counter[str]] = field(default_factory=dict)
    """How many calls of each tool reached each of `DEPTHS`. Empty if nothing was run."""

    def tally(self, kind: str | None = None) -> Tally:
        """Of everything, of one of `KINDS`, or of the tools at one of `DEPTHS`."""
        if kind in DEPTHS:
            counts = [self.depths[kind][name] for name in self._tools()] if self.depths else []
        else:
            counts = [count for item, count in self.uses.items() if kind in (None, item.kind)]
        return Tally(sum(map(bool, counts)), len(counts))

    def unused(self, kind: str | None = None) -> list[Item]:
        return [item for item, count in self.uses.items() if not count and kind in (None, item.kind)]

    def stopped_short_of(self, depth: str) -> list[str]:
        """The tools that got as far as the stage before it, and no further."""
        if not self.depths:
            return []
        used = [name for name in self._tools() if self.uses[Item("tool", name)]]
        before = DEPTHS[: DEPTHS.index(depth)]
        return [name for name in used if all(self.depths[met][name] for met in before) and not self.depths[depth][name]]

    def _tools(self) -> list[str]:
        return [item.name for item in self.uses if item.kind == "tools"]


@dataclass
class Coverage:
    servers: list[ServerCoverage] = field(default_factory=list)
    minimum: float | None = None
    gaps: list[str] = field(default_factory=list)
    """Why some of what there is to cover is not known."""
    depth_minimums: dict[str, float] = field(default_factory=dict)
    """By each of `DEPTHS` that has one, in percent of the tools."""

    def tally(self, kind: str | None = None) -> Tally:
        tallies = [server.tally(kind) for server in self.servers]
        return Tally(sum(tally.used for tally in tallies), sum(tally.total for tally in tallies))

    @property
    def shortfall(self) -> str | None:
        """Why a minimum is not met. A share of an incomplete list proves nothing, so it does not meet it."""
        reasons = []
        for depth, minimum in ((None, self.minimum), *self.depth_minimums.items()):
            if not minimum:
                continue
            tally = self.tally(depth)
            if self.gaps or not tally.total:
                nothing = f"no server listed {'a tool' if depth else 'anything'}"
                return f"coverage could not be measured: {next(iter(self.gaps), nothing)}"
            if round(tally.used * 100 / tally.total, 9) < minimum:
                share = _SHARES[depth].format(f"{tally.percent:g}%")
                reasons.append(f"{share}, below the minimum of {minimum:g}%")
        return "; ".join(reasons) or None


def uses_in_collection(collection: Collection, key: str | None = None) -> Iterator[Use]:
    """What the steps would send, as far as the file and its `vars` tell. The key defaults to the first server's."""
    default = next(iter(collection.servers), DEFAULT_SERVER)

    def look_up(reference: Reference) -> Json:
        return collection.vars[reference.name] if reference.text in collection.vars else "…"

    def walk(steps: Iterable[Step], outer: str) -> Iterator[Use | None]:
        for step in steps:
            server, action = step.server or outer, step.action
            if server == (key or default) and isinstance(action, ToolCall | PromptGet | ResourceRead | RawRequest):
                written = action.params if isinstance(action, RawRequest) else getattr(action, "args", None)
                try:
                    yield use_of(action.kind, str(fill(action.target, look_up)), fill(written, look_up))
                except WorkbenchError:  # A malformed template, which lint reports.
                    yield use_of(action.kind, action.target, written)
            yield from walk((child for _, child in step.children()), server)

    return filter(None, walk(collection.steps_meant_to_work, default))


def use_of(kind: str, target: str, args: Json) -> Use | None:
    if kind == "request" and target in _METHODS:
        kind, identifier = _METHODS[target]
        return Use(kind, str(as_object(args).get(identifier)), as_object(args).get("arguments"))
    return Use(kind, target, args) if kind in ("tool", "prompt", "resource") else None


def coverage_of(catalogs: Catalog | Sequence[Catalog], uses: Iterable[Use]) -> ServerCoverage:
    """Of one server. Several catalogs are what it listed at different times."""
    catalogs = [catalogs] if isinstance(catalogs, Catalog) else catalogs
    items = dict.fromkeys(item for catalog in catalogs for item in _items(catalog))
    templates = {item: _uri_pattern(item.name) for item in items if item.type == "template"}
    counts: Counter[Item] = Counter()
    for use in uses:
        touched = {Item(use.type, use.name)}
        if use.type == "resource" and touched.isdisjoint(items):
            touched = {item for item, pattern in templates.items() if pattern.fullmatch(use.name)}
        for place, value in _arguments(as_object(use.args)):
            touched.add(Item(use.type, use.name, _label(place)))
            touched.add(Item(use.type, use.name, _label(place), canonical(value)))
        counts.update(touched)
    info = catalogs[0].identity.info
    name, version = (str(info.get(key) or "") for key in ("name", "version"))
    return ServerCoverage(name, version, {item: counts[item] for item in items})


def _items(catalog: Catalog) -> Iterator[Item]:
    for name, tool in catalog.named("tools"):
        yield Item("tool", name)
        schema = tool.get("inputSchema")
        for place, values in _places(schema, schema):
            if place[-1] is not None:
                yield Item("tool", name, _label(place))
            # A lone constant leaves nothing to choose.
            yield from (Item("tool", name, _label(place), value) for value in values if len(values) > 1)
    for name, prompt in catalog.named("prompts"):
        yield Item("prompt", name)
        arguments = (as_object(argument).get("name") for argument in as_list(prompt.get("arguments")))
        yield from (Item("prompt", name, _label((text,))) for text in arguments if isinstance(text, str))
    for kind in ("resource", "template"):
        yield from (Item(kind, name) for name, _ in catalog.named(f"{kind}s"))


def _places(
    schema: Json, root: Json, place: Place = (), within: tuple[JsonObject, ...] = ()
) -> Iterator[tuple[Place, list[str]]]:
    """Every place that a schema describes, with the values that it lists for it."""
    options = branches(schema, root)
    if place:
        listed = (value for option in options for value in choices(option) or () if value is not None)
        yield place, list(dict.fromkeys(map(canonical, listed)))
    if len(place) >= _MAX_DEPTH:
        return
    inner: dict[str | None, list[Json]] = {}
    members = [as_object(option.get("properties")) for option in options]
    for named in members:
        for name, member in () if named in within else named.items():  # A schema may contain itself.
            inner.setdefault(name, []).extend([member] if member is not False else [])
    for option in options:
        if place and branch_type(option) == "array":
            items = option.get("items", {})
            inner.setdefault(None, []).extend([*as_list(option.get("prefixItems")), *(as_list(items) or [items])])
    for key, schemas in inner.items():
        if schemas:
            yield from _places({"anyOf": schemas}, root, (*place, key), (*within, *members))


def _arguments(value: Json, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    if place:
        yield place, value
    if len(place) < _MAX_DEPTH:
        for key, item in (*as_object(value).items(), *((None, item) for item in as_list(value))):
            yield from _arguments(item, (*place, key))


def _label(place: Place) -> str:
    return "".join("[]" if key is None else format_path([key], "$")[1:] for key in place).removeprefix(".")


def _uri_pattern(template: str) -> re.Pattern[str]:
    def expression(text: str) -> str:
        operator = text[1] if text[1] in "+#./;?&" else ""
        return _URI_VARIABLE.get(operator) or f"(?:{re.escape(operator)}.*)?"

    pieces = re.split(r"(\{[^{}]+\})", template)
    return re.compile("".join(expression(text) if index % 2 else re.escape(text) for index, text in enumerate(pieces)))
