"""Rules about what a model is told, and what the telling costs."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mcp_workbench.contract.audit.rule import SERVER, AuditedServer, Defect, Item, ParameterMessage, rule, schemas_in
from mcp_workbench.contract.audit.rules.names import words
from mcp_workbench.contract.cost import cost_of
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, estimate_tokens
from mcp_workbench.core.text import listing
from mcp_workbench.schema.references import branch_type, branches, choices, item_schema, resolve

MIN_DESCRIPTION_BYTES = 12
MAX_DESCRIPTION_LENGTH = 2000

_PLACEHOLDER = re.compile(r"(?:TODO|TBD|FIXME)\b|(?i:(?:no )?description(?: here| available| provided)?\.?$)")
_MAX_NESTING = 3


def _description(holder: JsonObject) -> str:
    text = holder.get("description")
    return text.strip() if isinstance(text, str) else ""


@rule(
    "warning",
    summary="A tool or prompt has no description",
    fix="Say what it does, when to use it and what it returns. A model chooses by the description.",
)
def missing_description(subject: AuditedServer) -> Iterator[Defect]:
    for item in subject.items("tools", "prompts"):
        if item.data and isinstance(item.data.get("description"), str | None) and not _description(item.data):
            yield Defect(item, "it has no description")


@rule(
    "warning",
    summary=f"A tool's description is a placeholder, only repeats its name, or has under {MIN_DESCRIPTION_BYTES} bytes",
    fix="Add what the name does not say: when to use the tool, and what it returns.",
)
def tiny_description(subject: AuditedServer) -> Iterator[Defect]:
    for tool in subject.items("tools"):
        text = _description(tool.data)
        if _PLACEHOLDER.match(text):
            flaw = "is a placeholder"
        elif text and set(words(text)) <= set(words(str(tool.name))):
            flaw = "only repeats its name"
        elif 0 < len(text.encode(errors="replace")) < MIN_DESCRIPTION_BYTES:
            flaw = "is too short to choose by"
        else:
            continue
        yield Defect(tool, f"its description {flaw}: {subject.quote(text)}", ("description",))


@rule(
    "warning",
    summary=f"The description of a tool or parameter has over {MAX_DESCRIPTION_LENGTH:,} characters",
    fix="Keep what is needed to choose and call the tool, and move the rest to a resource. Some hosts cut it off.",
)
def huge_description(subject: AuditedServer) -> Iterator[Defect]:
    for tool in subject.items("tools"):
        holders: list[tuple[str, KeyPath, JsonObject]] = [("its description", (), tool.data)]
        holders += [
            (f"the description of {part.label}", part.path, part.schema) for part in schemas_in(tool, "inputSchema")
        ]
        for what, inside, holder in holders:
            if len(text := _description(holder)) > MAX_DESCRIPTION_LENGTH:
                size = f"{len(text):,} characters, about {estimate_tokens(text):,} tokens"
                yield Defect(tool, f"{what} has {size}", (*inside, "description"))


@rule(
    "warning",
    summary="Two tools, or two prompts, have the same description",
    fix="Say in each description when to choose it over the other.",
)
def duplicate_description(subject: AuditedServer) -> Iterator[Defect]:
    alike: defaultdict[tuple[str, ...], dict[str | None, Item]] = defaultdict(dict)
    for item in subject.items("tools", "prompts"):
        if text := _description(item.data):
            alike[item.kind, *text.casefold().rstrip(".").split()].setdefault(item.name, item)
    for first, *others in (items.values() for items in alike.values()):
        for item in others:
            evidence = subject.quote(_description(first.data))
            yield Defect(item, f"its description is that of '{first.name}': {evidence}", ("description",))


@rule(
    "warning",
    summary="A parameter is explained neither in its schema nor in the tool's description",
    fix="Give it a 'description' with its meaning, its format or unit, and an example.",
)
def undocumented_parameter(subject: AuditedServer) -> Iterator[Defect]:
    for tool in subject.items("tools"):
        root = tool.data.get("inputSchema")
        members = {name: member for part in branches(root, root) for name, member in _members(part).items()}
        for name, member in members.items():
            if not (_explains_itself(member, root) or _mentions(_description(tool.data), name)):
                is_plain = name in _members(as_object(root))
                inside = ("inputSchema", "properties", name) if is_plain else ("inputSchema",)
                common = ParameterMessage(name, "there is no description")
                yield Defect(tool, f"the parameter '{name}' has no description", inside, common=common)
    for prompt in subject.items("prompts"):
        for index, argument in enumerate(map(as_object, as_list(prompt.data.get("arguments")))):
            key = argument.get("name")
            if isinstance(key, str) and not (_description(argument) or _mentions(_description(prompt.data), key)):
                common = ParameterMessage(key, "there is no description")
                yield Defect(prompt, f"the argument '{key}' has no description", ("arguments", index), common=common)


def _members(schema: JsonObject) -> JsonObject:
    return as_object(schema.get("properties"))


def _explains_itself(schema: Json, root: Json, depth: int = 0) -> bool:
    """By a description, by its values or format, or by what it holds. A switch's name says what it switches."""

    def explained(branch: JsonObject) -> bool:
        if _description(branch) or choices(branch) or "$ref" in branch:  # A dangling reference has its own rule.
            return True
        kind = branch_type(branch)
        if kind == "boolean" or (kind == "string" and "format" in branch) or branch.get("examples"):
            return True
        if kind == "array":
            return depth < _MAX_NESTING and _explains_itself(item_schema(branch, 0), root, depth + 1)
        return any(_description(resolve(member, root)) for member in _members(branch).values())

    options = [branch for branch in branches(schema, root) if branch_type(branch) != "null"]
    return bool(_description(resolve(schema, root))) or all(map(explained, options))


def _mentions(description: str, name: str) -> bool:
    """As a parameter, that is. An everyday word counts only in quotes or as the head of a docstring's entry."""
    word = re.escape(name)
    if len(words(name)) > 1:
        return bool(re.search(rf"(?<!\w){word}(?!\w)", description))
    return bool(re.search(rf"""[`'"]{word}[`'"]|(?<!\w){word}\**(?: \([^()\n]*\))?(?::|=| - )""", description))


@rule(
    "error",
    summary="The tools and instructions take more tokens than --max-tokens allows",
    fix="Shorten the dearest tools' descriptions and schemas, or offer fewer tools at once.",
)
def token_budget(subject: AuditedServer) -> Iterator[Defect]:
    if (limit := subject.max_tokens) is not None and (cost := cost_of(subject.catalog)).tokens > limit:
        ranked = sorted((*cost.tools, cost.instructions), key=lambda size: -size.tokens)
        dearest = listing(f"{size.name} ({size.tokens:,})" for size in ranked[:3] if size.tokens)
        over = f"{cost.tokens - limit:,} over the limit of {limit:,}"
        yield Defect(SERVER, f"it takes about {cost.tokens:,} tokens, {over}; the dearest: {dearest}")
