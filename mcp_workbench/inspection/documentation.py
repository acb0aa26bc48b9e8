"""A server's contract as a page to publish."""

import re
from collections import Counter
from collections.abc import Iterator

from mcp_workbench.authoring.starters import input_schema, starter_step
from mcp_workbench.client.catalog import LISTS, Catalog
from mcp_workbench.core.drawing.markdown import code, escape, fenced, paragraphs, table
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text, to_json
from mcp_workbench.core.text import one_line
from mcp_workbench.inspection.overview import HEADINGS, badges, server_title
from mcp_workbench.schema.parameters import Parameter, parameters, type_label
from mcp_workbench.yamlio.writer import item_lines

MARK = "<!-- Written by 'workbench inspect -o markdown', which replaces any edits. -->"

_MIN_FOR_AN_INDEX = 3
_SUMMARY_LENGTH = 120
_HOW_TO_RUN = (
    "Each example is a step for MCP Workbench, with arguments guessed from the schema. "
    "To run one, put it under `steps:` in a file, then `workbench run FILE --server TARGET`."
)


def documentation(catalog: Catalog, *, schemas: bool = False) -> str:
    """Markdown. Give it a masked catalog. `schemas` adds the raw ones."""
    identity, title = catalog.identity, server_title(catalog)
    blocks = [MARK, f"# {escape(title)}", paragraphs(as_text(identity.info.get("description") or ""))]
    if identity.protocol:
        blocks.append(f"Protocol revision {escape(identity.protocol)}.")
    blocks += [_HOW_TO_RUN] if any(catalog.items.values()) else ["It lists no tools, prompts or resources."]
    anchors = _Anchors()
    anchors.next(title)
    if identity.instructions:
        anchors.next("Instructions")
        blocks += ["## Instructions", paragraphs(as_text(identity.instructions))]
    for kind, heading in HEADINGS.items():
        items = [(name, item) for name, item in catalog.named(kind) if item.get(LISTS[kind].identifier) == name]
        if not items and kind not in catalog.incomplete:
            continue
        anchors.next(heading)
        blocks.append(f"## {heading}")
        if kind in catalog.incomplete:
            blocks.append(f"This list is incomplete: {escape(catalog.incomplete[kind])}")
        index = [[f"[{code(name)}](#{anchors.next(name)})", _summary(item)] for name, item in items]
        blocks += [table(["Name", "Summary"], index)] if len(index) >= _MIN_FOR_AN_INDEX else []
        blocks += [block for name, item in items for block in _item_blocks(kind, name, item, schemas)]
    return "\n\n".join(filter(None, blocks)) + "\n"


class _Anchors:
    """The ids that GitHub and most site generators give to headings, in the page's order."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def next(self, heading: str) -> str:
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        self._seen[anchor] += 1
        return anchor if self._seen[anchor] == 1 else f"{anchor}-{self._seen[anchor] - 1}"


def _summary(item: JsonObject) -> str:
    text = as_text(item.get("description") or item.get("title") or "").strip()
    first_sentence = re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s|\n\s*\n", text, maxsplit=1)[0]
    return escape(one_line(first_sentence, _SUMMARY_LENGTH))


def _item_blocks(kind: str, name: str, item: JsonObject, schemas: bool) -> Iterator[str]:
    yield f"### {code(name)}"
    title = item.get("title") or as_object(item.get("annotations")).get("title") or item.get("name")
    facts = [f"**{escape(as_text(title))}**"] if title and title != name and as_text(title).strip() else []
    yield " · ".join([*facts, *map(escape, badges(item))])
    yield paragraphs(as_text(item.get("description") or ""))
    yield _members_table("Parameter" if kind == "tools" else "Argument", input_schema(kind, name, item))
    if isinstance(output := item.get("outputSchema"), dict):
        fields = _members_table("Field", output)
        yield from ("Returns:", fields) if fields else (f"Returns {code(type_label(output, output))}.",)
    for key in ("inputSchema", "outputSchema") if schemas else ():
        if key in item:
            yield from (f"`{key}`:", fenced(to_json(item[key], indent=2), "json"))
    yield from ("Example:", fenced("\n".join(item_lines(starter_step(kind, name, item), 0, "steps")), "yaml"))


def _members_table(noun: str, schema: Json) -> str:
    rows, outer = [], list[str]()
    for member in parameters(schema):
        del outer[member.depth :]
        name = code(".".join([*outer, member.name]))
        rows.append([name, code(member.type), "yes" if member.required else "no", _explanation(member)])
        outer.append(member.name + "[]" * member.type.startswith("list"))
    columns = 4 if any(row[3] for row in rows) else 3
    return table([noun, "Type", "Required", "Description"][:columns], (row[:columns] for row in rows)) if rows else ""


def _explanation(member: Parameter) -> str:
    notes = ", ".join(map(_note, member.notes))
    return " ".join(filter(None, (escape(member.description), notes and f"({notes})")))


def _note(note: str) -> str:
    word, _, value = note.partition(" ")
    return f"{word} {code(value)}" if word in ("default", "matches") else escape(note)
