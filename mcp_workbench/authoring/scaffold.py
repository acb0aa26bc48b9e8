"""A first collection for a server."""

import re
import shlex
from collections.abc import Collection
from pathlib import Path

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.authoring.starters import starter_step
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, as_text, to_json
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.yamlio.writer import item_lines, to_yaml

DEFAULT_FILE = "tests.mcp.yaml"
WRITES = "writes"

# No list says which tools ask questions, but their descriptions often do. Declining is the answer that does no harm.
_LIKELY_QUESTIONS = (
    ("elicitation", r"\belicit|\b(ask|prompt)(s|ing)? the user (to|for)\b", {"action": "decline"}),
    ("sampling", r"\b(client|host)'s (model|LLM)\b|\b(LLM|MCP) sampling\b|\bsampling request", "A model's reply."),
)


def scaffold(path: Path, head: JsonObject, catalog: Catalog | None, tools: Collection[str] | None) -> str:
    """The file's text. `tools` of None means all."""
    word = shlex.quote(safe(path.name))
    lines = [
        "# The arguments are guesses: correct them, and add checks under 'expect'.",
        f"# To leave out the steps that may change something: workbench run {word} --skip-tags {WRITES}",
        to_yaml(head),
        "steps:",
    ]
    ids: set[str] = set()
    listed = dict(catalog.named("tools") if catalog else ())
    writers = {tool for tool, item in listed.items() if not is_read_only(item)}
    for tool, item in sorted(listed.items(), key=lambda entry: _destroys(entry[1])):
        if (tools is None or tool in tools) and item.get("name") == tool:
            step = {"id": unique_name(tool, ids), **starter_step("tools", tool, item), **_likely_answers(item)}
            summary = "".join(filter(str.isprintable, one_line(as_text(item.get("description") or ""), 100)))
            lines += [""] * bool(ids) + [f"  # {summary}"] * bool(summary)
            sources = listed.keys() & _named_by_arguments(item)
            needs_a_write = tool in writers or (sources and sources <= writers)
            lines += item_lines({**step, "tags": [WRITES]} if needs_a_write else step, 2, "steps")
            ids.add(step["id"])
    if not ids:
        lines += item_lines({"list": "tools", "expect": [{"length": {"gte": 1}}]}, 2, "steps")
    return "\n".join(lines) + "\n"


def _destroys(tool: JsonObject) -> bool:
    """Such a tool goes last, or it would remove what the others read."""
    return not is_read_only(tool) and as_object(tool.get("annotations")).get("destructiveHint") is True


def _likely_answers(tool: JsonObject) -> JsonObject:
    description = as_text(tool.get("description") or "")
    answers = {kind: answer for kind, sign, answer in _LIKELY_QUESTIONS if re.search(sign, description, re.IGNORECASE)}
    return {"answers": answers} if answers else {}


def _named_by_arguments(tool: JsonObject) -> list[str]:
    """What may be tools' names, where a required argument says that it comes from another tool."""
    schema = as_object(tool.get("inputSchema"))
    required = [
        value for name, value in as_object(schema.get("properties")).items() if name in as_list(schema.get("required"))
    ]
    return re.findall(
        r"\b[^\W_]+(?:[_-][^\W_]+)+", to_json([as_object(value).get("description") for value in required])
    )
