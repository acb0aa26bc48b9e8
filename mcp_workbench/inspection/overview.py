"""A server's lists as `inspect` prints them."""

import textwrap

from mcp_workbench.authoring.starters import input_schema, starter_step
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text, to_json
from mcp_workbench.core.text import one_line
from mcp_workbench.schema.parameters import Parameter, parameters
from mcp_workbench.yamlio.writer import item_lines

_HINTS = {
    "readOnlyHint": "read-only",
    "destructiveHint": "destructive",
    "idempotentHint": "idempotent",
    "openWorldHint": "open world",
}
HEADINGS = {"tools": "Tools", "prompts": "Prompts", "resources": "Resources", "templates": "Resource templates"}


def badges(item: JsonObject) -> list[str]:
    annotations = as_object(item.get("annotations"))
    words = [word for hint, word in _HINTS.items() if annotations.get(hint) is True]
    return words + ([as_text(item["mimeType"])] if item.get("mimeType") else [])


def server_title(catalog: Catalog) -> str:
    info = catalog.identity.info
    return one_line(" ".join(as_text(info[key]) for key in ("name", "version") if info.get(key))) or "Unnamed server"


def overview_lines(catalog: Catalog, width: int, *, schemas: bool) -> list[Line]:
    identity, problems = catalog.identity, catalog.problems()
    lines = [[Styled(server_title(catalog), "bold"), Styled(f"  protocol {identity.protocol}", "dim")]]
    lines.append([Styled(f"capabilities: {', '.join(identity.capabilities) or 'none'}", "dim")])
    lines += wrapped(as_text(identity.instructions or ""), width, "dim")
    for kind, heading in HEADINGS.items():
        whole_list = [problem.message for problem in problems if problem.list == kind and problem.name is None]
        if catalog.items[kind] or whole_list or kind == "tools":
            lines += [
                [],
                [Styled(f"{heading} ({len(catalog.items[kind])})", "bold magenta")],
                *indented(_problems(whole_list), 2),
            ]
        for name, item in catalog.named(kind):
            own = [problem.message for problem in problems if (problem.list, problem.name) == (kind, name)]
            title = [Styled(f"  {one_line(name)}", "bold cyan"), Styled(f"  {', '.join(badges(item))}".rstrip(), "dim")]
            lines += [[], title, *indented(_problems(own) + _item_lines(kind, name, item, width - 4, schemas), 4)]
    return lines


def _problems(messages: list[str]) -> list[Line]:
    return [[Styled("problem: ", "bold red"), Styled(one_line(message, 400))] for message in messages]


def _item_lines(kind: str, name: str, item: JsonObject, width: int, schemas: bool) -> list[Line]:
    lines = wrapped(as_text(item.get("description") or item.get("title") or ""), width)
    lines += parameter_lines(input_schema(kind, name, item), width)
    for key in ("inputSchema", "outputSchema") if schemas else ():
        if key in item:
            lines += [[Styled(line, "dim")] for line in f"{key}: {to_json(item[key], indent=2)}".split("\n")]
    return [*lines, [], *([Styled(line, "green")] for line in item_lines(starter_step(kind, name, item), 0, "steps"))]


def parameter_lines(schema: JsonObject, width: int) -> list[Line]:
    listed = list(parameters(schema))
    column = min(max((2 * parameter.depth + len(parameter.name) for parameter in listed), default=0), 28) + 2
    return [line for parameter in listed for line in _parameter_lines(parameter, column, width)]


def _parameter_lines(parameter: Parameter, column: int, width: int) -> list[Line]:
    notes = ", ".join((*(["required"] if parameter.required else []), *parameter.notes))
    name = Styled(
        f"  {'  ' * parameter.depth}{one_line(parameter.name)}".ljust(column + 1) + " ",
        "bold" if parameter.required else "",
    )
    head = [name, Styled(one_line(parameter.type), "yellow"), Styled(f"  {one_line(notes)}".rstrip(), "dim")]
    return [head, *indented(wrapped(parameter.description, width - column - 2, "dim"), column + 2)]


def wrapped(text: str, width: int, style: str = "") -> list[Line]:
    paragraphs = (line for line in textwrap.dedent(text).strip().splitlines() if line.strip())
    return [[Styled(line, style)] for paragraph in paragraphs for line in textwrap.wrap(paragraph, max(width, 30))]
