"""A first collection for a server."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.authoring.starters import starter_step
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import JsonObject, as_list, as_object, as_text, to_json
from mcp_workbench.core.shell import quoted
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.yamlio.writer import item_lines, to_yaml

DEFAULT_FILE = "tests.mcp.yaml"
WRITES = "writes"

# No list says which tools ask questions, but their descriptions often do. Declining is the answer that does no harm.
_LIKELY_QUESTIONS = (
    ("elicitation", r"\belicit|\b(ask|prompt)(s|ing)? the user (to|for)\b", {"action": "decline"}),
    ("sampling", r"\b(client|host)'s (model|LLM)\b|\b(LLM|MCP) sampling\b|\bsampling request", "A model's reply."),
)


@dataclass
class Verified:
    """Steps that have passed their replays, and what kept other tools from having one."""

    steps: list[JsonObject] = field(default_factory=list)
    tools: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)


def scaffold(
    path: Path, head: JsonObject, catalog: Catalog | None, tools: Collection[str] | None, verified: Verified
) -> str:
    """The file's text: the verified steps, and a guess for each other tool. `tools` of None means all."""
    listed = dict(catalog.named("tools") if catalog else ())
    ids = {step["id"] for step in verified.steps if "id" in step}
    guesses = list(_guesses(listed, set(listed if tools is None else tools) - verified.tools, ids))
    word = quoted(safe(path.name))
    lines = ["# The steps with checks pin what the server answered, on the data that it had then."] * bool(
        verified.steps
    )
    if guesses:
        which = "The others' arguments" if verified.steps else "The arguments"
        lines.append(f"# {which} are guesses: correct them, and add checks under 'expect'.")
    lines += [f"# To leave out the steps that may change something: workbench run {word} --skip-tags {WRITES}"]
    lines += [to_yaml(head), "steps:"]
    steps = [*verified.steps, *guesses] or [{"list": "tools", "expect": [{"length": {"gte": 1}}]}]
    names = {escape(name): name for name in listed}
    for index, step in enumerate(steps):
        tool = names.get(step.get("tool"), "")
        remarks = [as_text(listed.get(tool, {}).get("description") or "")]
        remarks += [f"No call of it succeeded: {verified.failures[tool]}"] if tool in verified.failures else []
        comments = ("".join(filter(str.isprintable, one_line(remark, 100))) for remark in remarks)
        lines += [""] * bool(index) + [f"  # {comment}" for comment in comments if comment]
        lines += item_lines(step, 2, "steps")
    return "\n".join(lines) + "\n"


def _guesses(listed: dict[str, JsonObject], wanted: set[str], ids: set[str]) -> Iterator[JsonObject]:
    writers = {tool for tool, item in listed.items() if not is_read_only(item)}
    for tool, item in sorted(listed.items(), key=lambda entry: _destroys(entry[1])):
        if tool in wanted and item.get("name") == tool:
            step = {"id": unique_name(tool, ids), **starter_step("tools", tool, item), **_likely_answers(item)}
            sources = listed.keys() & _named_by_arguments(item)
            needs_a_write = tool in writers or (sources and sources <= writers)
            ids.add(step["id"])
            yield {**step, "tags": [WRITES]} if needs_a_write else step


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
